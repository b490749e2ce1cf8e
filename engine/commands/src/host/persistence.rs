//! The log and the dump.

use std::path::PathBuf;

use amber_resp::EffectOffset;

use crate::{EngineData, Error, LoadedData};

pub trait PersistenceHost {
    /// Why writes cannot be taken now, as an error reply.
    fn write_refusal(&self) -> Option<Error> {
        None
    }

    /// How far the log has secured the effects, if there is a log to wait for.
    fn secured(&self) -> Option<EffectOffset> {
        None
    }

    fn synced(&self) -> Synced {
        Synced::LogIsOff
    }

    fn save(&mut self, _data: EngineData<'_>) -> Result<(), Error> {
        Err(Error::OFFLINE)
    }

    /// Returns the status reply.
    fn save_in_background(
        &mut self,
        _data: EngineData<'_>,
        _schedule: bool,
    ) -> Result<&'static str, Error> {
        Err(Error::OFFLINE)
    }

    /// Returns the status reply.
    fn rewrite_log(&mut self, _data: EngineData<'_>) -> Result<&'static str, Error> {
        Err(Error::OFFLINE)
    }

    fn change_backup(&mut self, _data: EngineData<'_>, _action: BackupAction) -> Result<(), Error> {
        Err(Error::OFFLINE)
    }

    fn backup(&mut self) -> Result<BackupReport, Error> {
        Err(Error::OFFLINE)
    }

    /// In Unix seconds.
    fn last_save(&self) -> i64 {
        0
    }

    /// `FLUSHALL` has just emptied every database.
    fn flushed_all(&mut self) {}

    fn reload_dump(&mut self, _data: EngineData<'_>, _how: Reload) -> Result<LoadedData, Error> {
        Err(Error::OFFLINE)
    }

    fn reload_log(&mut self, _data: EngineData<'_>) -> Result<LoadedData, Error> {
        Err(Error::OFFLINE)
    }
}

/// How much of the effects would survive a power cut.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Synced {
    LogIsOff,
    /// The log has been turned on, and has no base yet.
    Nothing,
    UpTo(EffectOffset),
}

/// The subcommands of `BACKUP` that change its state.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BackupAction {
    Start,
    Seal,
    Abort,
    CleanUp,
}

/// What `BACKUP STATUS` and `BACKUP LIST` tell.
#[derive(Debug, Clone)]
pub struct BackupReport {
    pub state: &'static str,
    /// Empty unless it has failed.
    pub error: String,
    /// In Unix seconds, and 0 until it has happened.
    pub start_time: i64,
    pub end_time: i64,
    pub files: Vec<PathBuf>,
}

/// The options of `DEBUG RELOAD`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Reload {
    pub save: bool,
    pub flush: bool,
    /// A key of the dump replaces one that is there.
    pub merge: bool,
}
