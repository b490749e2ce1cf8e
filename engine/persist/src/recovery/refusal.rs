//! Why a server does not start, and what its operator can do about it.

use std::path::PathBuf;

use amber_aof::{Damage, DataNames, Process, Torn};
use amber_disk::DiskError;
use amber_rdb::support::shell_word;

use super::differences::Differences;
use crate::Preload;

/// Every refusal that is about the data comes before the first change to the folder.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    #[error("{0}. Stop that server first, or give this one a --dir of its own.")]
    InUse(DiskError),

    #[error(
        "{folder} is in use by {process}, and two servers would lose each other's writes. Nothing was \
         changed. Stop that server first, as with `redis-cli SHUTDOWN SAVE`, or give this one a --dir \
         of its own."
    )]
    OpenInRedis { folder: PathBuf, process: Process },

    #[error(
        "{0}. The log needs a folder that the server can write to: mend that, or give another with \
         --dir. To serve the dump that is there without writing anything, start with \
         `--appendonly no --save ''`."
    )]
    ReadOnly(DiskError),

    #[error("{0}. Mend that, and start the server again.")]
    Disk(#[from] DiskError),

    #[error(
        "{damage}. Nothing was changed. Run `aof-tools check {log}` for the details, then put back a \
         good copy, or see what `aof-tools repair {log} --in-place --dry-run` would keep. \
         To start without the log, from the dump if there is one, run `mv {log} {log}.aside`.",
        log = shell_word(log)
    )]
    DamagedLog { damage: Box<Damage>, log: PathBuf },

    #[error(
        "{}: the log's tail is torn at byte {}: {}. Nothing was changed, as aof-load-truncated is no. \
         Start with `--aof-load-truncated yes` to move the tail to a side file.",
        torn.path.display(), torn.keep, torn.cause
    )]
    TornLog { torn: Box<Torn> },

    #[error(
        "{path}: damaged at byte {offset}: {problem}. Nothing was changed. Run `rdb-tools check {path}` \
         for the details, then put back a good copy, or save its whole keys with \
         `rdb-tools repair {path} -o repaired.rdb`. To start without it, run `mv {path} {path}.aside`.",
        path = shell_word(path)
    )]
    DamagedDump { path: PathBuf, offset: u64, problem: String },

    #[error(
        "{path}: cannot load what is at byte {offset}: {problem}. Nothing was changed. {way_out}"
    )]
    Unsupported { path: PathBuf, offset: u64, problem: String, way_out: String },

    #[error(
        "{dump} and the log in {log} hold different data, and the dump was not saved beside this log. \
         They differ in {differences}. Nothing was changed. To use the dump, run \
         `mv {log} {log}.aside`. To use the log, run `mv {dump} {dump}.aside` and start with \
         `--appendonly yes`.",
        dump = shell_word(dump), log = shell_word(log)
    )]
    Conflict { dump: PathBuf, log: PathBuf, differences: Differences },

    #[error(
        "The log in {log} ends before the point that it had reached when {dump} was saved: it was cut, \
         or is an older copy or another server's. They differ in {differences}. Nothing was changed. \
         To use the dump, run `mv {log} {log}.aside`. To use the log, run `mv {dump} {dump}.aside` \
         and start with `--appendonly yes`."
    )]
    LogIsShort { dump: PathBuf, log: PathBuf, differences: Differences },

    #[error(
        "appendonly is no, but the log in {log} has writes that are not in {dump}. Nothing was changed. \
         To keep them, start with `--appendonly yes`, then run CONFIG SET appendonly no and SAVE. \
         To start without them, run `mv {log} {log}.aside`.",
        log = shell_word(log)
    )]
    LogIsAhead { dump: PathBuf, log: PathBuf },

    #[error(
        "A restore into this folder was cut short, so it may hold some old files and some new ones. \
         Nothing was changed. Run the restore again with --force. Or move the earlier data back \
         from the `replaced-` folders, here and in the log's folder, and run `rm {}`.",
        shell_word(mark)
    )]
    UnfinishedRestore { mark: PathBuf },

    #[error(
        "This server has no data under its file names, but a restore has left some in its folder \
         under other names. Nothing was changed. Run the restore again with `--config` and this \
         server's config file, or start with `--dbfilename {} --appenddirname {} --appendfilename {}`. \
         If that data is another server's, start that one first, or run `rm {}`.",
        shell_word(names.dump.as_ref()), shell_word(names.log_folder.as_ref()),
        shell_word(names.log.as_ref()), shell_word(mark)
    )]
    RestoredUnderOtherNames { mark: PathBuf, names: Box<DataNames> },

    #[error(
        "preload-file {preload} cannot be loaded: {problem}. Nothing was changed. Name a sound copy, \
         or remove the directive to start on the folder's own data."
    )]
    UnusablePreload { preload: Preload, problem: String },

    #[error(
        "An earlier start has loaded preload-file {preload}, and that file has other content now. \
         Loading it would replace the data, with all the writes since. Nothing was changed. To go on \
         with the folder's data, remove the directive. To load the file, run `rm {}`.",
        shell_word(record)
    )]
    ChangedPreload { preload: Preload, record: PathBuf },

    #[error(
        "{record} is damaged or of a later release, so there is no telling whether an earlier start \
         has loaded preload-file. Nothing was changed. To go on with the folder's data, remove the \
         directive. To load the file in its place, run `rm {record}`.",
        record = shell_word(record)
    )]
    DamagedPreloadRecord { record: PathBuf },

    #[error(
        "A start with preload-file {directive} was cut short, so this folder may have only a part of \
         its data. Nothing was changed. Start again with that directive, and make sure that its file \
         is there. Or move the earlier data back from the `replaced-` folder, and run `rm {}`.",
        shell_word(record)
    )]
    UnfinishedPreload { directive: String, record: PathBuf },

    #[error("The data of preload-file could not be saved: {0}. Mend that, and start again.")]
    PreloadNotSaved(String),

    #[error("The log could not be started: {0}. Mend that, or start with `--appendonly no`.")]
    NoNewLog(String),
}
