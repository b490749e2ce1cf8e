//! Gives `amber-persist` its data, its threads and its clock. The decisions are its [`Policy`]'s.
//!
//! The [`Keeper`](amber_persist::Keeper) has a lock of its own, which is taken after the lock on the
//! data. The threads that do its I/O take only that one, so a command may wait for them.

mod commit;
mod data;
mod driver;
mod info;
mod replacement;
mod replies;
mod running_redis;
mod runtime;
mod signs;
mod start;
mod sync_times;

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use amber_aof::MemberLog;
use amber_commands::{
    BackupAction, BackupReport, ClientId, Engine, EngineData, Error, History, LoadedData, Reload,
    SaveOnShutdown, Shutdown, Synced,
};
use amber_group::{Duty, Member, SnapshotPoint};
use amber_persist::fork::{self, Child};
use amber_persist::{
    Dataset, EffectOffset, Keeper, Mode, Policy, ReloadOptions, Reloaded, ShutdownOptions,
    SnapshotError,
};
use amber_rdb::Version;
use amber_replay::Replayer;
use amber_resp::{HistoryId, Position};
use amber_time::Uptime;

use crate::config::Config;
pub(crate) use data::replayer_for;
pub(crate) use driver::Driver;
use replacement::Replacement;
use runtime::Workers;
use start::LoadProgress;
pub(crate) use start::start;

/// More than so many are described for backups at the next tick, rather than after every change.
const FEW_USERS: usize = 100;

/// The part that lives under the lock on the data.
#[derive(Default)]
pub(crate) struct Persistence {
    load: Arc<LoadProgress>,
    /// `None` until the folder is loaded.
    open: Option<OpenFolder>,
}

pub(crate) struct OpenFolder {
    policy: Policy,
    workers: Workers,
}

impl Persistence {
    pub(crate) fn open(&mut self) -> Result<&mut OpenFolder, Error> {
        self.open.as_mut().ok_or(replies::LOADING)
    }

    /// For what runs only after start-up.
    pub(crate) fn loaded(&mut self) -> &mut OpenFolder {
        self.open.as_mut().expect("the folder has been loaded")
    }

    #[inline]
    pub(crate) fn before_batch(&mut self, client: ClientId) {
        if let Some(open) = &mut self.open {
            open.workers.commits.note_batch(client);
        }
    }

    /// To be called at the end of every hold of the lock.
    #[inline]
    pub(crate) fn before_unlock(&mut self, engine: &mut Engine) {
        let Some(open) = &mut self.open else { return };
        if open.policy.has_deferred() {
            open.catch_up(engine.data());
        }
        if engine.effects().pending() > 0 {
            open.workers.commits.request();
        }
    }

    /// The role or the link has changed, which the folder must show at the end of this hold.
    pub(crate) fn note_news(&mut self) {
        if let Some(open) = &mut self.open {
            open.policy.defer();
        }
    }

    pub(crate) fn note_users_changed(&mut self, users: usize) {
        if let Some(open) = &mut self.open {
            open.workers.signs.note_users_changed();
            if users <= FEW_USERS {
                open.policy.defer();
            }
        }
    }

    #[inline]
    pub(crate) fn write_refusal(&self) -> Option<Error> {
        self.open.as_ref()?.workers.driver.write_refusal().map(replies::write_refused)
    }

    #[inline]
    pub(crate) fn buffer_bytes(&self) -> usize {
        self.open.as_ref().map_or(0, |open| open.workers.driver.buffer_bytes())
    }

    pub(crate) fn synced(&self) -> Synced {
        self.open.as_ref().map_or(Synced::Nothing, |open| open.workers.driver.watch_synced())
    }

    /// `None` without `group-name`, and until the folder is loaded.
    pub(crate) fn with_member<R>(
        &self,
        change: impl FnOnce(&mut Member, &mut Keeper, Uptime) -> R,
    ) -> Option<R> {
        let driver = self.open.as_ref()?.workers.driver;
        driver.is_member().then(|| driver.with_member(change))
    }

    pub(crate) fn configure(&mut self, data: EngineData<'_>, config: &Config) {
        let Some(OpenFolder { policy, workers }) = &mut self.open else { return };
        workers.signs.note_settings(config.portable_settings());
        workers.key_save_delay = Duration::from_micros(config.key_save_delay_micros);
        workers.key_load_delay = Duration::from_micros(config.key_load_delay_micros);
        let settings = config.persist.clone();
        workers.driver.change(|state| state.keeper.configure(settings, driver::now()));
        policy.set_log(&mut workers.with(data), config.append_only);
    }

    /// After `Ok` the process must exit. A load that is under way can be cut short at any point.
    pub(crate) fn close(&mut self, data: EngineData<'_>, how: Shutdown) -> Result<(), Error> {
        let Some(open) = &mut self.open else { return Ok(()) };
        let save = match how.save {
            SaveOnShutdown::IfConfigured => None,
            SaveOnShutdown::Always => Some(true),
            SaveOnShutdown::Never => Some(false),
        };
        let how = ShutdownOptions { save, force: how.force };
        // The cause has been logged.
        amber_persist::shut_down(&mut open.workers.with(data), how)
            .map_err(|_| replies::NOT_SHUT_DOWN)
    }
}

impl OpenFolder {
    pub(crate) fn catch_up(&mut self, data: EngineData<'_>) {
        let runtime = &mut self.workers.with(data);
        self.policy.catch_up(runtime);
        runtime.data.engine.store.set_shared(fork::has_children());
    }

    /// Waits, with the lock held, until the log has secured `needed` or is stuck.
    pub(crate) fn secure(&mut self, data: EngineData<'_>, needed: EffectOffset) {
        self.policy.secure(&mut self.workers.with(data), needed);
    }

    pub(crate) fn is_logging(&self) -> bool {
        self.workers.driver.look(|state| state.keeper.mode()) == Mode::On
    }

    pub(crate) fn save(&mut self, data: EngineData<'_>) -> Result<(), Error> {
        self.policy.save(&mut self.workers.with(data)).map_err(replies::save_failed)
    }

    pub(crate) fn save_in_background(
        &mut self,
        data: EngineData<'_>,
        may_schedule: bool,
    ) -> Result<&'static str, Error> {
        let answer = self.policy.save_in_background(&mut self.workers.with(data), may_schedule);
        answer.map(replies::save_accepted).map_err(replies::save_failed)
    }

    pub(crate) fn rewrite_log(&mut self, data: EngineData<'_>) -> Result<&'static str, Error> {
        let answer = self.policy.rewrite_log(&mut self.workers.with(data));
        answer.map(replies::rewrite_accepted).map_err(replies::rewrite_failed)
    }

    pub(crate) fn change_backup(
        &mut self,
        data: EngineData<'_>,
        action: BackupAction,
    ) -> Result<(), Error> {
        let runtime = &mut self.workers.with(data);
        let outcome = match action {
            BackupAction::Start => self.policy.start_backup(runtime),
            BackupAction::Seal => self.policy.seal_backup(runtime),
            BackupAction::Abort => self.policy.abort_backup(runtime),
            BackupAction::CleanUp => self.policy.remove_backup(runtime),
        };
        outcome.map_err(|error| replies::backup_failed(action, error))
    }

    pub(crate) fn backup(&self) -> BackupReport {
        replies::backup_report(self.workers.driver.look(|state| state.keeper.backup_status()))
    }

    pub(crate) fn flushed_all(&mut self) {
        self.workers.driver.change(|state| self.policy.flushed_all(&mut state.keeper));
    }

    pub(crate) fn reload_dump(
        &mut self,
        data: EngineData<'_>,
        how: Reload,
    ) -> Result<LoadedData, Error> {
        let mut staged = replayer_for(&data);
        staged.set_replaces_keys(how.merge);
        let how = ReloadOptions { saves_first: how.save, keeps_data: !how.flush };
        let reloaded = self.policy.reload_dump(&mut self.workers.with(data), &mut staged, how);
        let reloaded = reloaded.map_err(|error| replies::reload_failed(error, "RDB dump"))?;
        Ok(self.workers.finish_load(staged, history_after(reloaded)))
    }

    pub(crate) fn reload_log(&mut self, data: EngineData<'_>) -> Result<LoadedData, Error> {
        let mut staged = replayer_for(&data);
        let reloaded = self.policy.reload_log(&mut self.workers.with(data), &mut staged);
        let reloaded = reloaded.map_err(|error| replies::reload_failed(error, "AOF files"))?;
        Ok(self.workers.finish_load(staged, history_after(reloaded)))
    }

    /// Returns the data to serve in place of what a halt has torn.
    pub(crate) fn mend_after_halt(&mut self, data: EngineData<'_>) -> Option<LoadedData> {
        let mut staged = replayer_for(&data);
        let reloaded = self.policy.mend_after_halt(&mut self.workers.with(data), &mut staged)?;
        Some(self.workers.finish_load(staged, history_after(reloaded)))
    }

    pub(crate) fn replacement(&self, data: &EngineData<'_>) -> Replacement {
        Replacement::new(self.workers.driver, data)
    }

    /// The primary's snapshot, of `offset` bytes of its history `id`, begins a new log. The engine must
    /// serve the result in this hold of the lock.
    pub(crate) fn adopt_snapshot(
        &mut self,
        data: EngineData<'_>,
        replacement: Replacement,
        id: HistoryId,
        offset: u64,
    ) -> Result<LoadedData, SnapshotError> {
        let (mut staged, base) = replacement.into_parts();
        let db = staged.position().map_or(0, |position| position.db);
        self.policy.adopt_snapshot(&mut self.workers.with(data), &mut staged, base)?;
        let loaded = self.workers.finish_load(staged, History::At(Position { id, offset, db }));
        Ok(LoadedData { changes: self.workers.last_load.loaded.max(1) as u64, ..loaded })
    }

    /// Forks a child that writes a dump to `sink`, for a replica or for a member.
    pub(crate) fn fork_dump(
        &mut self,
        data: EngineData<'_>,
        version: Option<Version>,
        is_for_member: bool,
        mut sink: &File,
    ) -> Result<Child, SnapshotError> {
        let driver = self.workers.driver;
        let mut runtime = self.workers.with(data);
        runtime.data.version = version;
        if is_for_member && driver.is_member() {
            let data = &mut runtime.data;
            data.point =
                driver.with_member(|member, keeper, now| member.snapshot_point(keeper, data, now));
        }
        runtime.spawn(Some(sink), |data| Ok(data.write_snapshot(&mut sink, None)?))
    }
}

/// For a server with `group-name`.
impl OpenFolder {
    pub(crate) fn driver(&self) -> &'static Driver {
        self.workers.driver
    }

    pub(crate) fn next_duty(&mut self, data: EngineData<'_>) -> Option<Duty> {
        let data = &mut self.workers.data(data);
        self.workers.driver.with_member(|member, keeper, now| member.next_duty(keeper, data, now))
    }

    /// Lets out the replies that show the entries which were just applied.
    pub(crate) fn note_applied(&mut self, data: EngineData<'_>) {
        let data = &mut self.workers.data(data);
        self.workers.driver.with_member(|_, keeper, _| keeper.collect(data));
    }

    /// The engine must serve the result in this hold of the lock.
    pub(crate) fn finish_reload(
        &mut self,
        data: EngineData<'_>,
        mut staged: Replayer,
        log: Result<MemberLog, String>,
    ) -> Option<LoadedData> {
        staged.offer_identity(data.identity());
        let is_resumed = self
            .workers
            .driver
            .with_member(|member, keeper, now| member.finish_reload(log, keeper, now));
        is_resumed.then(|| self.workers.finish_load(staged, History::Unknown))
    }

    /// The engine must serve the result in this hold of the lock.
    pub(crate) fn install_snapshot(
        &mut self,
        data: EngineData<'_>,
        replacement: Replacement,
        point: &SnapshotPoint,
    ) -> Option<LoadedData> {
        let (mut staged, base) = replacement.into_parts();
        let base = base.expect("a member's log is on");
        let runtime = &mut self.workers.with(data);
        let is_installed =
            amber_group::install_snapshot(runtime, &mut self.policy, &mut staged, base, point);
        let loaded = is_installed.then(|| self.workers.finish_load(staged, History::Unknown))?;
        Some(LoadedData { changes: self.workers.last_load.loaded.max(1) as u64, ..loaded })
    }
}

fn history_after(reloaded: Reloaded) -> History {
    match reloaded {
        Reloaded::SameData => History::Continues,
        Reloaded::OtherData => History::Unknown,
    }
}
