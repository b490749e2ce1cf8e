//! Gives the [`Policy`](amber_persist::Policy) the engine's data, real threads and real children.

use std::fs::File;
use std::process;
use std::time::{Duration, Instant};

use amber_commands::{EngineData, History, LoadedData};
use amber_group::{Member, MemberRuntime};
use amber_persist::fork::{self, Child};
use amber_persist::{
    Dataset, FitnessFile, Keeper, Mode, Order, Runtime, ServedData, SnapshotError, SnapshotKind,
};
use amber_replay::{Replayer, Tally};
use amber_resp::{Identity, Position};
use amber_time::{Now, Uptime};

use super::commit::Commits;
use super::data::{Data, for_each_key, log_expired_keys};
use super::driver::{Driver, now};
use super::info::Forks;
use super::signs::Signs;
use crate::memory::huge_pages;

/// The threads and tasks that work on the folder, and their figures.
pub(super) struct Workers {
    pub(super) driver: &'static Driver,
    pub(super) commits: Commits,
    pub(super) signs: Signs,
    pub(super) fitness: FitnessFile,
    pub(super) forks: Forks,
    pub(super) last_load: Tally,
    pub(super) key_save_delay: Duration,
    pub(super) key_load_delay: Duration,
}

/// It lasts for one call of the policy.
pub(super) struct ServerRuntime<'a> {
    pub(super) workers: &'a mut Workers,
    pub(super) data: Data<'a>,
}

impl Workers {
    #[inline]
    pub(super) fn data<'a>(&self, engine: EngineData<'a>) -> Data<'a> {
        Data { engine, key_save_delay: self.key_save_delay, version: None, point: None }
    }

    pub(super) fn with<'a>(&'a mut self, engine: EngineData<'a>) -> ServerRuntime<'a> {
        ServerRuntime { data: self.data(engine), workers: self }
    }

    fn keep_fitness(&mut self, engine: &EngineData<'_>) {
        if let Some(record) = engine.fitness_record() {
            self.fitness.keep(record.to_string(), now().uptime);
        }
    }

    /// Makes what `staged` has loaded ready for the engine.
    pub(super) fn finish_load(&mut self, mut staged: Replayer, history: History) -> LoadedData {
        let identity = staged.identity();
        let (store, tally) = staged.into_parts();
        std::thread::sleep(for_each_key(&store, self.key_load_delay));
        log_expired_keys(tally);
        self.last_load = tally;
        LoadedData { store, identity, history, changes: 0 }
    }
}

impl ServerRuntime<'_> {
    /// Runs `work` in a child, in which `kept` stays open.
    pub(super) fn spawn(
        &mut self,
        kept: Option<&File>,
        work: impl FnOnce(&mut Data<'_>) -> Result<(), SnapshotError>,
    ) -> Result<Child, SnapshotError> {
        let began = Instant::now();
        let child = fork::spawn_keeping(kept, || work(&mut self.data))?;
        self.workers.forks.note(began.elapsed());
        huge_pages::note_fork();
        self.data.engine.store.set_shared(true);
        Ok(child)
    }
}

impl ServedData for ServerRuntime<'_> {
    type Staged = Replayer;

    fn dataset(&mut self) -> &mut dyn Dataset {
        &mut self.data
    }

    fn is_nested(&self) -> bool {
        self.data.engine.is_nested
    }

    fn is_torn(&self) -> bool {
        self.data.engine.is_torn()
    }

    fn identity(&self) -> Option<Identity> {
        self.data.engine.identity()
    }

    fn position(&self) -> Option<Position> {
        self.data.engine.position()
    }

    fn offer_identity(&self, staged: &mut Replayer) {
        staged.offer_identity(self.identity());
    }

    fn stored_identity(staged: &Replayer) -> Option<Identity> {
        staged.stored_identity()
    }
}

impl Runtime for ServerRuntime<'_> {
    fn now(&self) -> Now {
        now()
    }

    fn look<T>(&self, read: impl FnOnce(&Keeper) -> T) -> T {
        self.workers.driver.look(|state| read(&state.keeper))
    }

    fn change<T>(&mut self, change: impl FnOnce(&mut Keeper, &mut dyn Dataset, Now) -> T) -> T {
        self.workers.driver.change(|state| change(&mut state.keeper, &mut self.data, now()))
    }

    fn when<T>(
        &mut self,
        condition: impl Fn(&Keeper) -> bool,
        read: impl FnOnce(&Keeper) -> T,
    ) -> T {
        self.workers.driver.when(condition, read)
    }

    fn fork(&mut self, order: &Order) -> Result<(), SnapshotError> {
        let child = self.spawn(None, |data| order.write(data, process::id()))?;
        let work = if order.kind() == SnapshotKind::Save {
            "saving"
        } else {
            "append only file rewriting"
        };
        tracing::info!("Background {work} started by pid {}", child.id());
        self.workers.driver.adopt_child(order.clone(), child);
        Ok(())
    }

    fn await_children(&mut self) {
        self.workers.driver.await_children();
    }

    fn request_commit(&mut self) {
        self.workers.commits.request();
    }

    fn show_signs(&mut self, mode: Mode) {
        self.workers.keep_fitness(&self.data.engine);
        let signs = &mut self.workers.signs;
        signs.show_log_off(mode != Mode::On);
        signs.show_behind(self.data.engine.behind_since());
        signs.show_config(&self.data.engine);
    }
}

impl MemberRuntime for ServerRuntime<'_> {
    fn with_member<T>(&mut self, change: impl FnOnce(&mut Member, &mut Keeper, Uptime) -> T) -> T {
        self.workers.driver.with_member(change)
    }
}
