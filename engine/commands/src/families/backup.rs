//! `BACKUP`. The host does the work.

use super::prelude::*;
use crate::BackupAction;

pub(super) fn family() -> Family {
    let job = ADMIN | NOSCRIPT;
    let report = ADMIN | STALE;
    let commands = vec![
        Row::new("backup|start", Exactly(2), job, |cx, _| act(cx, BackupAction::Start))
            .help("", "Begin a backup in backupdirname: a base, and then every write."),
        Row::new("backup|seal", Exactly(2), job, |cx, _| act(cx, BackupAction::Seal))
            .help("", "End the backup at the data as it is now, and write its manifest."),
        Row::new("backup|abort", Exactly(2), job, |cx, _| act(cx, BackupAction::Abort))
            .help("", "Give up a backup that is not sealed."),
        Row::new("backup|cleanup", Exactly(2), job, |cx, _| act(cx, BackupAction::CleanUp))
            .help("", "Remove the files of a sealed or failed backup."),
        Row::new("backup|status", Exactly(2), report, status)
            .help("", "Give the backup's state, its error, and when it began and was sealed."),
        Row::new("backup|list", Exactly(2), report, list)
            .help("", "Give the paths of the backup's files that are ready to be copied."),
    ];
    Family { group: "server", category: Categories::empty(), commands }
}

fn act(cx: &mut Context<'_>, action: BackupAction) -> Outcome {
    let (host, data) = cx.host_and_data();
    host.change_backup(data, action)?;
    cx.reply.ok();
    Ok(())
}

fn status(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let backup = cx.host.backup()?;
    cx.reply.map(4);
    cx.reply.bulk("state");
    cx.reply.bulk(backup.state);
    cx.reply.bulk("error");
    cx.reply.bulk(backup.error);
    cx.reply.bulk("start_time");
    cx.reply.int(backup.start_time);
    cx.reply.bulk("end_time");
    cx.reply.int(backup.end_time);
    Ok(())
}

fn list(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let files = cx.host.backup()?.files;
    cx.reply.bulks(files.iter().map(|path| path.as_os_str().as_encoded_bytes()));
    Ok(())
}
