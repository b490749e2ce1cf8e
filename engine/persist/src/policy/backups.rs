//! The `BACKUP` commands. Each returns once the backup's folder shows what it has done.

use super::{Policy, Runtime};
use crate::{BackupError, BackupState, EffectOffset, Keeper, NotNow};

impl Policy {
    /// `BACKUP START`. The base is cut at once, or as soon as a snapshot can begin.
    pub fn start_backup(&mut self, runtime: &mut impl Runtime) -> Result<(), BackupError> {
        match runtime.when(Keeper::is_backup_settled, Keeper::backup_state) {
            BackupState::Idle | BackupState::Failed => {}
            BackupState::Sealed => return Err(BackupError::AlreadySealed),
            _ => return Err(BackupError::InProgress),
        }
        runtime.look(Keeper::backup_folder).prepare()?;
        runtime.change(|keeper, _, now| keeper.request_backup(now));
        self.catch_up(runtime);
        Ok(())
    }

    /// `BACKUP SEAL`. While the log is stuck it fails, and may be tried again.
    pub fn seal_backup(&mut self, runtime: &mut impl Runtime) -> Result<(), BackupError> {
        if runtime.look(Keeper::backup_state) != BackupState::Incrementing {
            return Err(BackupError::NotReady);
        } else if runtime.is_nested() {
            return Err(BackupError::InTransaction);
        }
        // A backup must have no write that a crash could take back.
        let end = runtime.change(|keeper, data, _| keeper.flush(data));
        self.secure(runtime, EffectOffset::MAX);
        let is_synced = |keeper: &Keeper| keeper.is_synced_to(end);
        if !runtime.when(|keeper| is_synced(keeper) || keeper.progress().stuck, is_synced) {
            return Err(NotNow::LogStuck.into());
        }
        runtime.change(|keeper, _, _| keeper.seal_backup());
        self.defer();
        await_outcome(runtime)
    }

    /// `BACKUP ABORT`
    pub fn abort_backup(&mut self, runtime: &mut impl Runtime) -> Result<(), BackupError> {
        if !runtime.look(Keeper::backup_state).is_in_progress() {
            return Err(BackupError::NotInProgress);
        }
        runtime.change(|keeper, _, _| keeper.fail_backup("aborted by user"));
        self.defer();
        runtime.wait_until(Keeper::is_backup_settled);
        Ok(())
    }

    /// `BACKUP CLEANUP`
    pub fn remove_backup(&self, runtime: &mut impl Runtime) -> Result<(), BackupError> {
        if runtime.look(Keeper::backup_state).is_in_progress() {
            return Err(BackupError::InProgress);
        }
        runtime.look(Keeper::backup_folder).require_own()?;
        runtime.wait_until(Keeper::is_backup_settled);
        runtime.change(|keeper, _, _| keeper.remove_backup());
        await_outcome(runtime)
    }
}

fn await_outcome(runtime: &mut impl Runtime) -> Result<(), BackupError> {
    let status = runtime.when(Keeper::is_backup_settled, Keeper::backup_status);
    status.error.map_or(Ok(()), |cause| Err(BackupError::Failed(cause)))
}
