//! The policy's answers in Redis's words.

use amber_commands::{BackupAction, BackupReport, Error};
use amber_persist::{
    Accepted, BackupError, BackupState, BackupStatus, NotNow, ReloadError, SnapshotError,
    WriteRefusal,
};

pub(super) const LOADING: Error = Error::fixed("LOADING Redis is loading the dataset in memory");
pub(super) const NOT_SHUT_DOWN: Error = Error::fixed("ERR Errors trying to SHUTDOWN. Check logs.");

pub(super) fn write_refused(refusal: WriteRefusal) -> Error {
    match refusal {
        WriteRefusal::LogFailed(cause) => log_failed(&cause),
        WriteRefusal::SaveFailed => Error::fixed(
            "MISCONF Redis is configured to save RDB snapshots, but it's currently unable to \
             persist to disk. Writes are refused until a save succeeds, as \
             stop-writes-on-bgsave-error is yes. The server's log has the cause.",
        ),
        WriteRefusal::LogClosed => Error::fixed(
            "MISCONF The log is closed, and a new one could not be begun yet. The server's log has \
             the cause.",
        ),
    }
}

pub(super) fn log_failed(cause: &str) -> Error {
    Error::new(format!("MISCONF Errors writing to the AOF file: {cause}"))
}

pub(super) fn save_accepted(accepted: Accepted) -> &'static str {
    match accepted {
        Accepted::Started => "Background saving started",
        Accepted::Scheduled => "Background saving scheduled",
    }
}

pub(super) fn save_failed(error: SnapshotError) -> Error {
    match error {
        SnapshotError::NotNow(NotNow::Saving) => {
            Error::fixed("ERR Background save already in progress")
        }
        SnapshotError::NotNow(NotNow::Rewriting) => Error::fixed(
            "ERR Another child process is active (AOF?): can't BGSAVE right now. Use BGSAVE \
             SCHEDULE in order to schedule a BGSAVE whenever possible.",
        ),
        cause => Error::new(format!("ERR the save failed: {cause}")),
    }
}

pub(super) fn rewrite_accepted(accepted: Accepted) -> &'static str {
    match accepted {
        Accepted::Started => "Background append only file rewriting started",
        Accepted::Scheduled => "Background append only file rewriting scheduled",
    }
}

pub(super) fn rewrite_failed(error: SnapshotError) -> Error {
    match error {
        SnapshotError::NotNow(NotNow::Rewriting) => {
            Error::fixed("ERR Background append only file rewriting already in progress")
        }
        cause => Error::new(format!("ERR the rewrite failed: {cause}")),
    }
}

pub(super) fn backup_failed(action: BackupAction, error: BackupError) -> Error {
    match error {
        BackupError::InProgress if action == BackupAction::Start => {
            Error::fixed("ERR A backup is already in progress, ABORT it first")
        }
        BackupError::InProgress => Error::fixed("ERR Backup is in progress"),
        BackupError::NotInProgress => Error::fixed("ERR No backup in progress"),
        BackupError::AlreadySealed => Error::fixed("ERR A sealed backup exists, CLEANUP it first"),
        BackupError::NotReady => {
            Error::fixed("ERR No backup ready to seal (must be in the incrementing state)")
        }
        cause => Error::new(format!("ERR {cause}")),
    }
}

pub(super) fn backup_report(status: BackupStatus) -> BackupReport {
    let state = match status.state {
        BackupState::Idle => "idle",
        BackupState::Pending => "pending",
        BackupState::Snapshotting => "snapshotting",
        BackupState::Incrementing => "incrementing",
        BackupState::Sealed => "sealed",
        BackupState::Failed => "failed",
    };
    BackupReport {
        state,
        error: status.error.unwrap_or_default(),
        start_time: status.began as i64,
        end_time: status.sealed as i64,
        files: status.files,
    }
}

/// `files` names what was to be loaded.
pub(super) fn reload_failed(error: ReloadError, files: &str) -> Error {
    match error {
        ReloadError::InTransaction => {
            Error::fixed("ERR the data cannot be reloaded inside a logged transaction")
        }
        ReloadError::Save(cause) => save_failed(cause),
        ReloadError::Rewrite(cause) => rewrite_failed(cause),
        ReloadError::Load(cause) => {
            tracing::warn!("{cause}");
            Error::new(format!("ERR Error trying to load the {files}, check server logs."))
        }
    }
}
