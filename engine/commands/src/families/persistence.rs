//! Saving, rewriting the log, waiting for it and shutting down. The host does the work.

use super::prelude::*;
use crate::blocking::Wait;
use crate::origin::Origin;
use crate::{SaveOnShutdown, Shutdown, Synced};

pub(super) fn family() -> Family {
    let job = ADMIN | NOSCRIPT | Flags::NO_ASYNC_LOADING;
    let last_resort = ADMIN | NOSCRIPT | LOADING | STALE | Flags::NO_MULTI | Flags::ALLOW_BUSY;
    let commands = vec![
        Row::new("save", Exactly(1), job | Flags::NO_MULTI, save),
        Row::new("bgsave", AtLeast(1), job, bgsave),
        Row::new("bgrewriteaof", Exactly(1), job, bgrewriteaof),
        Row::new("lastsave", Exactly(1), LOADING | STALE | FAST, lastsave)
            .tips(Tips::VARIES)
            .acl(Categories::ADMIN | Categories::DANGEROUS),
        Row::new("shutdown", AtLeast(1), last_resort, shutdown),
        Row::new("waitaof", Exactly(4), BLOCKING, waitaof)
            .tips(Tips::ALL_SHARDS | Tips::AGG_MIN)
            .acl(Categories::CONNECTION),
    ];
    Family { group: "server", category: Categories::empty(), commands }
}

fn save(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let (host, data) = cx.host_and_data();
    host.save(data)?;
    cx.reply.ok();
    Ok(())
}

fn bgsave(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let schedule = match args[1..] {
        [] => false,
        [option] if option.eq_ignore_ascii_case(b"SCHEDULE") => true,
        _ => return Err(Error::SYNTAX),
    };
    let (host, data) = cx.host_and_data();
    let status = host.save_in_background(data, schedule)?;
    cx.reply.simple(status);
    Ok(())
}

fn bgrewriteaof(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let (host, data) = cx.host_and_data();
    let status = host.rewrite_log(data)?;
    cx.reply.simple(status);
    Ok(())
}

fn lastsave(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.reply.int(cx.host.last_save());
    Ok(())
}

fn shutdown(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let is_under_way = cx.shared.is_shutting_down();
    let (mut how, mut is_urgent) = (Shutdown::default(), false);
    for arg in &args[1..] {
        match Keyword::new(arg).as_bytes() {
            b"SAVE" if how.save != SaveOnShutdown::Never => how.save = SaveOnShutdown::Always,
            b"NOSAVE" if how.save != SaveOnShutdown::Always => how.save = SaveOnShutdown::Never,
            b"FORCE" => how.force = true,
            b"NOW" => is_urgent = true,
            b"ABORT" if args.len() == 2 && is_under_way => {
                cx.shared.replication.abort_shutdown();
                cx.shared.group.iter_mut().for_each(|group| group.shutdown = None);
                cx.shared.waiters.note_log_news();
                cx.audit_command(args);
                cx.reply.ok();
                return Ok(());
            }
            b"ABORT" if args.len() == 2 => {
                return Err(Error::fixed("ERR No shutdown in progress."));
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    // A dump taken now would hold half of the script's writes.
    if let Some(script) =
        cx.shared.scripts.busy.as_ref().filter(|_| how.save != SaveOnShutdown::Never)
    {
        return Err(script.refusal());
    }
    let is_first_run = cx.origin == Origin::Client;
    if is_first_run {
        cx.audit_command(args);
    }
    let (host, mut core) = cx.host();
    if is_urgent {
        return Err(core.shut_down_now(how, host));
    } else if is_first_run && !is_under_way {
        core.shut_down_in_order(how, host)?;
    }
    if (is_first_run || is_under_way) && cx.block(args, Wait::Log, None) {
        return Ok(());
    }
    Err(Error::fixed("ERR Errors trying to SHUTDOWN. Check logs."))
}

fn waitaof(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let wants_local = args::int_in(args[1], 0..=1)? == 1;
    let replicas = args::count(args[2])?;
    let deadline = args::deadline_in_millis(args[3], cx.shared.now)?;
    if cx.shared.follows() {
        return Err(Error::fixed("ERR WAITAOF cannot be used with replica instances."));
    }
    let synced = cx.host.synced();
    if wants_local && synced == Synced::LogIsOff {
        return Err(Error::fixed(
            "ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.",
        ));
    }
    let is_synced = matches!(synced, Synced::UpTo(offset) if offset >= cx.session.write_offset);
    let count = cx.shared.replication.replicas().count_synced(cx.session.feed_offset);
    let count = count + cx.host.count_members_holding(cx.session.write_offset);
    let is_met = (is_synced || !wants_local) && count >= replicas;
    if is_met || !cx.block(args, Wait::Log, deadline) {
        cx.reply.array(2);
        cx.reply.flag(is_synced);
        cx.reply.count(count);
    } else if count < replicas {
        cx.ask_for_acks();
    }
    Ok(())
}
