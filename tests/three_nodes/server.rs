//! One life of a server: the real engine, and the host that stands in for the `amberkv` binary.

use std::sync::Arc;
use std::time::Duration;

use amber_commands::{
    Address, Batch, ClientId, ClockHost, ConfigHost, Endpoints, Engine, EngineData, Error,
    FitnessRecord, History, LoadedData, MemoryHost, Output, PersistenceHost, ProcessHost, Settings,
    Shutdown, StatsHost, Synced,
};
use amber_disk::FaultyDisk;
use amber_persist::{FitnessFile, Layout, Mode, Policy, Refusal, Runtime, ShutdownOptions, Start};
use amber_replay::Replayer;
use amber_resp::EffectOffset;
use amber_resp::client::Value;
use amber_time::{Now, Uptime};

use crate::folder::Folder;

const DATABASES: usize = 2;
const NOT_NOW: Error = Error::fixed("ERR not now");

/// A server's config file.
#[derive(Clone)]
pub(crate) struct Config {
    pub(crate) primary: Option<Address>,
    pub(crate) is_logging: bool,
    pub(crate) persist: amber_persist::Settings,
    pub(crate) engine: Settings,
}

pub(crate) struct Server {
    pub(crate) engine: Engine,
    pub(crate) host: Host,
}

pub(crate) struct Host {
    pub(crate) policy: Policy,
    pub(crate) folder: Folder,
    pub(crate) primary: Option<Address>,
    /// A link ends when this changes.
    pub(crate) primary_changes: u64,
}

impl Server {
    /// The steps of `persistence/start.rs` in the real server.
    pub(crate) fn start(
        disk: &FaultyDisk,
        config: &Config,
        unix_micros: i64,
    ) -> Result<Self, Refusal> {
        let now = Now { uptime: Uptime::START, unix_micros };
        let layout = Layout {
            folder: "/".into(),
            log_folder: "log".into(),
            log_name: "aof".into(),
            ..Layout::default()
        };
        let start = Start {
            disk: Arc::new(disk.clone()),
            layout: layout.clone(),
            settings: config.persist.clone(),
            log_on: config.is_logging,
            accept_torn_tail: true,
            preload: None,
            seed: fastrand::u64(..),
        };
        let mut replayer = Replayer::new(DATABASES, config.engine.clone());
        replayer.set_for_replica(config.primary.is_some());
        let mut keeper = amber_persist::recover(start, &mut replayer, now)?;
        keeper.note_saved(0, now);
        let is_logging = keeper.mode() == Mode::On;
        let policy = Policy::new(&keeper, replayer.stored_identity(), now);
        let fitness = FitnessFile::open(Arc::new(disk.clone()), &layout.folder)?;
        let record = fitness.lines().and_then(FitnessRecord::parse);
        let folder = Folder::new(keeper, fitness, disk.clone(), now);
        let host = Host { policy, folder, primary: None, primary_changes: 0 };
        let mut server = Self { engine: Engine::new(DATABASES, config.engine.clone()), host };
        server.hold(|engine, host| {
            if let Some(primary) = &config.primary {
                engine.core().follow(primary.clone(), host);
            }
            let history = replayer.position().map_or(History::Continues, History::At);
            engine.core().serve(loaded(replayer, history));
            engine.core().ensure_identity();
            if let Some(record) = record {
                engine.core().restore_fitness(record);
            }
            engine.effects().restart(is_logging);
            host.policy.set_log(&mut host.folder.with(engine.data()), config.is_logging);
        });
        Ok(server)
    }

    /// One hold of the lock on the data.
    pub(crate) fn hold<T>(&mut self, work: impl FnOnce(&mut Engine, &mut Host) -> T) -> T {
        let Self { engine, host } = self;
        let result = work(engine, host);
        engine.feed_replicas();
        if host.policy.has_deferred() && !host.folder.has_ended() {
            host.policy.catch_up(&mut host.folder.with(engine.data()));
        }
        result
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.host.folder.has_ended()
    }

    /// How far replies and the feed may go.
    pub(crate) fn secured(&self) -> EffectOffset {
        self.host.folder.keeper.progress().released
    }

    pub(crate) fn is_stuck(&self) -> bool {
        self.host.folder.keeper.progress().stuck
    }

    /// The commit task takes the effects so far.
    pub(crate) fn commit(&mut self) {
        self.host.folder.with(self.engine.data()).request_commit();
    }

    /// What the server does every 100 ms.
    pub(crate) fn tick(&mut self, elapsed: Duration) {
        self.host.folder.pass(elapsed);
        self.hold(|engine, host| {
            engine.tend_replication(host);
            host.policy.defer();
        });
    }

    pub(crate) fn connect(&mut self) -> ClientId {
        let endpoints = Endpoints { remote: "host:1".into(), ..Endpoints::default() };
        self.engine.connect(endpoints, Box::new(|| {}), self.host.uptime())
    }

    /// Runs requests, whose words are set apart by spaces.
    pub(crate) fn send(&mut self, client: ClientId, requests: &[&str]) {
        let mut batch = Batch::default();
        for request in requests {
            batch.words().extend(request.split(' ').map(str::as_bytes));
            batch.end_request();
        }
        self.hold(|engine, host| engine.execute(client, &batch, host));
    }

    /// The last reply to the requests of a new client, whether or not it is secured.
    pub(crate) fn call(&mut self, requests: &[&str]) -> Option<Value> {
        let (client, mut output) = (self.connect(), Output::default());
        self.send(client, requests);
        self.engine.collect(client, &mut output);
        self.engine.disconnect(client);
        let mut bytes = output.sendable(EffectOffset::MAX);
        std::iter::from_fn(|| Value::read(&mut bytes).ok()).last()
    }

    pub(crate) fn replayer(&mut self) -> Replayer {
        Replayer::new(DATABASES, self.engine.data().settings.clone())
    }

    pub(crate) fn data_set(&mut self) -> Option<u128> {
        self.engine.data().identity().map(|identity| identity.data_set)
    }
}

pub(crate) fn loaded(mut replayer: Replayer, history: History) -> LoadedData {
    let identity = replayer.identity();
    LoadedData { store: replayer.into_parts().0, identity, history, changes: 1 }
}

impl ClockHost for Host {
    fn now(&self) -> Now {
        self.folder.now
    }
}

impl MemoryHost for Host {}
impl StatsHost for Host {}
impl ConfigHost for Host {}

impl PersistenceHost for Host {
    fn write_refusal(&self) -> Option<Error> {
        self.folder.keeper.write_refusal().map(|_| NOT_NOW)
    }

    fn synced(&self) -> Synced {
        self.folder.synced()
    }

    fn save(&mut self, data: EngineData<'_>) -> Result<(), Error> {
        self.policy.save(&mut self.folder.with(data)).map_err(|_| NOT_NOW)
    }

    fn save_in_background(
        &mut self,
        data: EngineData<'_>,
        schedule: bool,
    ) -> Result<&'static str, Error> {
        let begun = self.policy.save_in_background(&mut self.folder.with(data), schedule);
        begun.map(|_| "OK").map_err(|_| NOT_NOW)
    }

    fn rewrite_log(&mut self, data: EngineData<'_>) -> Result<&'static str, Error> {
        self.policy.rewrite_log(&mut self.folder.with(data)).map(|_| "OK").map_err(|_| NOT_NOW)
    }

    fn flushed_all(&mut self) {
        self.policy.flushed_all(&mut self.folder.keeper);
    }
}

impl ProcessHost for Host {
    fn shut_down(&mut self, data: EngineData<'_>, _: Shutdown) -> Error {
        let how = ShutdownOptions { save: None, force: false };
        if amber_persist::shut_down(&mut self.folder.with(data), how).is_ok() {
            self.folder.exit();
        }
        NOT_NOW
    }

    fn primary_changed(&mut self, primary: Option<&Address>) {
        self.primary = primary.cloned();
        self.primary_changes += 1;
        self.policy.defer();
    }
}
