//! What a server does with its [`Keeper`] for each command and each tick: the decisions that need
//! the data to stand still. The server and the crash simulation each run this with a [`Runtime`].

mod backups;
mod runtime;
mod shutdown;
mod snapshots;
mod staging;

use std::mem;
use std::time::Duration;

use amber_resp::Identity;
use amber_time::{Now, Uptime};

use crate::{Dataset, EffectOffset, Keeper, Mode, NotNow, SnapshotError, SnapshotKind};
pub use runtime::{Runtime, ServedData};
pub use shutdown::{ShutdownOptions, shut_down};
pub use staging::{LoadError, StagedBase};

/// Without writes, the position is logged once it is so many bytes behind, and at most so often.
const MAX_POSITION_LAG: u64 = 1024;
const POSITION_PERIOD: Duration = Duration::from_secs(1);

/// It lives under the lock on the data, so a request can ask it without the keeper's lock.
pub struct Policy {
    /// `appendonly`, which takes effect between transactions.
    wants_log: bool,
    /// A `FLUSHALL` has yet to reach the dump.
    owes_save: bool,
    /// A primary's snapshot has become the data, and the folder has yet to hear of it.
    has_adopted: bool,
    /// Something was asked for inside a command, and waits for its end.
    has_deferred: bool,
    position_logged_at: Uptime,
    /// The one that a restart would find.
    stored_identity: Option<Identity>,
}

/// What became of a request for a background snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Accepted {
    Started,
    Scheduled,
}

#[derive(Clone, Copy, Debug)]
pub struct ReloadOptions {
    pub saves_first: bool,
    /// The dump is added to the data, and does not replace it.
    pub keeps_data: bool,
}

/// What a reload has staged. The caller must serve it in the same hold of the lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reloaded {
    SameData,
    /// The stream of replication does not lead to it.
    OtherData,
}

/// After any of these the data is as it was.
#[derive(Debug, thiserror::Error)]
pub enum ReloadError {
    #[error("it would split a transaction that is being logged")]
    InTransaction,
    #[error(transparent)]
    Save(SnapshotError),
    #[error(transparent)]
    Load(LoadError),
    #[error(transparent)]
    Rewrite(SnapshotError),
}

impl Policy {
    /// For a keeper that [`recover`](crate::recover) has just returned.
    pub fn new(keeper: &Keeper, stored_identity: Option<Identity>, now: Now) -> Self {
        Self {
            wants_log: keeper.mode() == Mode::On,
            owes_save: false,
            has_adopted: false,
            has_deferred: false,
            position_logged_at: now.uptime,
            stored_identity,
        }
    }

    /// Whether [`catch_up`](Self::catch_up) must run before the lock on the data is let go.
    #[inline]
    pub fn has_deferred(&self) -> bool {
        self.has_deferred
    }

    /// Something has changed that the folder must show at the end of this hold of the lock.
    pub fn defer(&mut self) {
        self.has_deferred = true;
    }

    /// `appendonly`. It takes effect at once, or at the end of the transaction.
    pub fn set_log(&mut self, runtime: &mut impl Runtime, is_on: bool) {
        self.wants_log = is_on;
        self.catch_up(runtime);
    }

    /// Does all that is due and needs a cut between two transactions. Call it about every 100 ms.
    pub fn catch_up(&mut self, runtime: &mut impl Runtime) {
        self.has_deferred = runtime.is_nested();
        if self.has_deferred {
            return;
        }
        if mem::take(&mut self.has_adopted) {
            runtime.change(|keeper, data, _| note_adoption(keeper, data));
        }
        match (self.wants_log, runtime.look(Keeper::mode)) {
            (true, Mode::Off) => runtime.change(|keeper, _, _| keeper.turn_on()),
            (false, Mode::Starting | Mode::On) => {
                runtime.change(|keeper, data, _| keeper.turn_off(data));
            }
            _ => {}
        }
        self.store_identity(runtime);
        self.log_position(runtime);
        runtime.show_signs(runtime.look(Keeper::mode));
        if mem::take(&mut self.owes_save) {
            // The failure has been logged, and FLUSHALL has done its own job.
            drop(snapshots::save_now(runtime));
        }
        if runtime.look(Keeper::records_in_vain) {
            runtime.change(|keeper, data, _| keeper.stop_recording_in_vain(data));
        }
        if runtime.look(Keeper::has_reached_base)
            && let Some(order) = runtime.change(|keeper, _, _| keeper.take_reached_base())
        {
            // The keeper has logged the failure, and tries again later.
            drop(snapshots::fork_for(runtime, &order));
        }
        if runtime.look(Keeper::is_backup_due) {
            let order = runtime.change(|keeper, data, now| keeper.begin_backup(data, now));
            // The backup's state tells of the failure.
            drop(snapshots::fork_for(runtime, &order));
        }
        let changes = runtime.dataset().changes();
        let write_time = runtime.dataset().write_time();
        if let Some(kind) = runtime.look(|keeper| keeper.due(changes, write_time, runtime.now())) {
            // The keeper has logged the failure, and tries again later.
            drop(snapshots::fork(runtime, kind));
        }
    }

    /// Waits for the disk, so that nobody is shown an identity that a crash would take back.
    fn store_identity(&mut self, runtime: &mut impl Runtime) {
        let stored = mem::replace(&mut self.stored_identity, runtime.identity());
        let Some(identity) = self.stored_identity.filter(|now| Some(*now) != stored) else {
            return;
        };
        // A save that is under way lacks it.
        snapshots::postpone(runtime, SnapshotKind::Save);
        if let Some(note) = runtime.change(|keeper, data, _| keeper.keep_identity(identity, data))
            && let Err(error) = runtime.when(|keeper| !keeper.is_doing_chore(), |_| note.write())
        {
            tracing::warn!("Until it is saved, a restart gives the data a new identity: {error}");
        }
        runtime.wait_until(|keeper| keeper.is_log_idle() || keeper.progress().stuck);
    }

    /// A new history, a `PING` or a `PUBLISH` moves the position, and no write brings it to the log.
    fn log_position(&mut self, runtime: &mut impl Runtime) {
        let is_due = match (runtime.look(Keeper::position), runtime.position()) {
            (Some(logged), Some(now)) if logged.id == now.id => {
                now.offset > logged.offset + MAX_POSITION_LAG
                    && runtime.now().uptime - self.position_logged_at > POSITION_PERIOD
            }
            (logged, now) => logged != now,
        };
        if is_due && runtime.look(Keeper::logs_positions) {
            self.position_logged_at = runtime.now().uptime;
            runtime.request_commit();
        }
    }

    /// Waits until the log has secured the effects up to `needed`, or is stuck.
    pub fn secure(&self, runtime: &mut impl Runtime, needed: EffectOffset) {
        // The effects of a transaction cannot be logged before its end.
        if runtime.is_nested() {
            return;
        }
        let end = runtime.change(|keeper, data, _| keeper.collect(data));
        let has_ended = |keeper: &Keeper| {
            let progress = keeper.progress();
            progress.released >= needed.min(end) || progress.stuck
        };
        // A harmed log waits for a base, which only the holder of the lock can begin.
        let needs_base = |keeper: &Keeper| {
            keeper.status().is_mending && !keeper.is_running(SnapshotKind::Rewrite)
        };
        while !runtime.when(|keeper| has_ended(keeper) || needs_base(keeper), has_ended) {
            if snapshots::rewrite_now(runtime).is_err() {
                return runtime.wait_until(has_ended);
            }
        }
    }

    /// `SAVE`
    pub fn save(&self, runtime: &mut impl Runtime) -> Result<(), SnapshotError> {
        if snapshots::is_running(runtime, SnapshotKind::Save) {
            return Err(NotNow::Saving.into());
        }
        snapshots::save_now(runtime)
    }

    /// `BGSAVE`. With `may_schedule` it waits its turn behind a rewrite, and is not refused.
    pub fn save_in_background(
        &mut self,
        runtime: &mut impl Runtime,
        may_schedule: bool,
    ) -> Result<Accepted, SnapshotError> {
        let is_rewriting = snapshots::is_running(runtime, SnapshotKind::Rewrite);
        if snapshots::is_running(runtime, SnapshotKind::Save) {
            Err(NotNow::Saving.into())
        } else if runtime.is_nested() || (is_rewriting && may_schedule) {
            Ok(self.schedule(runtime, SnapshotKind::Save))
        } else if is_rewriting {
            Err(NotNow::Rewriting.into())
        } else {
            snapshots::fork(runtime, SnapshotKind::Save).map(|()| Accepted::Started)
        }
    }

    /// `BGREWRITEAOF`
    pub fn rewrite_log(&mut self, runtime: &mut impl Runtime) -> Result<Accepted, SnapshotError> {
        let is_for_backup = runtime.look(Keeper::is_writing_backup_base);
        if snapshots::is_running(runtime, SnapshotKind::Rewrite) && !is_for_backup {
            Err(NotNow::Rewriting.into())
        } else if runtime.is_nested() || runtime.look(Keeper::is_busy) {
            Ok(self.schedule(runtime, SnapshotKind::Rewrite))
        } else {
            snapshots::fork(runtime, SnapshotKind::Rewrite).map(|()| Accepted::Started)
        }
    }

    fn schedule(&mut self, runtime: &mut impl Runtime, kind: SnapshotKind) -> Accepted {
        runtime.change(|keeper, _, _| keeper.schedule(kind));
        self.has_deferred = true;
        Accepted::Scheduled
    }

    /// `FLUSHALL`. As in Redis, a dump that is saved by rules does not outlive the data in it.
    pub fn flushed_all(&mut self, keeper: &mut Keeper) {
        keeper.abort(SnapshotKind::Save);
        self.owes_save = keeper.has_save_rules();
        // A snapshot inside the command would hold its effect, and not count it in its position.
        self.has_deferred = true;
    }

    /// `DEBUG RELOAD`. `staged` is empty.
    pub fn reload_dump<R: Runtime>(
        &mut self,
        runtime: &mut R,
        staged: &mut R::Staged,
        how: ReloadOptions,
    ) -> Result<Reloaded, ReloadError> {
        let is_logging = runtime.look(Keeper::mode) != Mode::Off;
        if is_in_recorded_transaction(runtime) {
            return Err(ReloadError::InTransaction);
        }
        if how.saves_first {
            snapshots::save_now(runtime).map_err(ReloadError::Save)?;
        }
        staging::load_dump(runtime, staged, how.keeps_data, is_logging)
            .map_err(ReloadError::Load)?;
        if how.saves_first {
            if !is_logging {
                // The keys that had expired have left without an effect.
                note_replacement(runtime);
            }
            self.note_staged::<R>(staged);
            return Ok(Reloaded::SameData);
        }
        // Neither the log nor the history of replication leads to this data.
        let mut base = runtime.change(|keeper, _, now| StagedBase::order(keeper, now));
        let written = base.as_ref().map_or(Ok(()), |base| base.write(staged));
        let replaced = written.and_then(|()| self.replace(runtime, staged, &mut base));
        hand_in(runtime, base);
        replaced.map_err(ReloadError::Rewrite)?;
        Ok(Reloaded::OtherData)
    }

    /// `DEBUG LOADAOF`. `staged` is empty.
    pub fn reload_log<R: Runtime>(
        &mut self,
        runtime: &mut R,
        staged: &mut R::Staged,
    ) -> Result<Reloaded, ReloadError> {
        if is_in_recorded_transaction(runtime) {
            return Err(ReloadError::InTransaction);
        }
        staging::load_log(runtime, staged).map_err(ReloadError::Load)?;
        self.note_staged::<R>(staged);
        let is_logging = runtime.look(Keeper::mode) == Mode::On;
        if !is_logging {
            note_replacement(runtime);
        }
        Ok(if is_logging { Reloaded::SameData } else { Reloaded::OtherData })
    }

    /// A replica has stopped applying its primary's stream. If that has torn the data, this loads the
    /// log into `staged`, which is empty, as the log has only whole transactions.
    pub fn mend_after_halt<R: Runtime>(
        &mut self,
        runtime: &mut R,
        staged: &mut R::Staged,
    ) -> Option<Reloaded> {
        let mode = runtime.look(Keeper::mode);
        // The load may take long, and a crash in it must find the halt.
        runtime.show_signs(mode);
        if !runtime.is_torn() {
            return None;
        }
        runtime.change(|keeper, _, _| keeper.break_backup(&SnapshotError::Torn.to_string()));
        if mode != Mode::On {
            return None;
        }
        tracing::warn!("Loading the log again, to take back the part of the transaction that ran");
        let reloaded = self.reload_log(runtime, staged);
        reloaded.inspect_err(|error| tracing::error!("The log was not loaded: {error}")).ok()
    }

    /// A full sync: `base`, which has been written of the primary's snapshot, begins a new log.
    /// After `Ok` the caller must serve `staged`, in the same hold of the lock.
    pub fn adopt_snapshot<R: Runtime>(
        &mut self,
        runtime: &mut R,
        staged: &mut R::Staged,
        mut base: Option<StagedBase>,
    ) -> Result<(), SnapshotError> {
        let replaced = self.replace(runtime, staged, &mut base);
        hand_in(runtime, base);
        replaced?;
        self.has_adopted = true;
        Ok(())
    }

    /// After an error the data is as it was, and so is what a restart would find. It takes `base`
    /// if it uses it.
    fn replace<R: Runtime>(
        &mut self,
        runtime: &mut R,
        staged: &mut R::Staged,
        base: &mut Option<StagedBase>,
    ) -> Result<(), SnapshotError> {
        // Closing a log drops what it cannot take, and the old data may yet have to stay.
        self.secure(runtime, EffectOffset::MAX);
        snapshots::stop_all(runtime);
        if runtime.look(Keeper::mode) != Mode::Off {
            let order = &base.as_ref().ok_or(SnapshotError::LogTurnedOn)?.order;
            runtime.change(|keeper, data, now| keeper.replace_log(order, data, now))?;
            hand_in(runtime, base.take());
            snapshots::await_publication(runtime, SnapshotKind::Rewrite)
                .inspect_err(|_| runtime.change(|keeper, _, _| keeper.note_failed_replacement()))?;
        }
        note_replacement(runtime);
        self.note_staged::<R>(staged);
        Ok(())
    }

    fn note_staged<R: Runtime>(&mut self, staged: &R::Staged) {
        self.stored_identity = R::stored_identity(staged);
        self.has_deferred = true;
    }
}

fn note_replacement(runtime: &mut impl Runtime) {
    runtime.change(|keeper, _, _| keeper.break_backup("a full sync or a reload replaced the data"));
}

/// The log learns the new position, and without a log the dump has to follow.
fn note_adoption(keeper: &mut Keeper, data: &mut dyn Dataset) {
    keeper.note_dump_superseded();
    keeper.collect(data);
    if keeper.mode() == Mode::Off && keeper.has_save_rules() {
        keeper.schedule(SnapshotKind::Save);
    }
}

fn is_in_recorded_transaction(runtime: &impl Runtime) -> bool {
    runtime.is_nested() && runtime.look(Keeper::records_effects)
}

fn hand_in(runtime: &mut impl Runtime, base: Option<StagedBase>) {
    if let Some(base) = base {
        runtime.change(|keeper, _, now| base.hand_in(keeper, now));
    }
}
