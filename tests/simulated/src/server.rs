//! One life of a server: the real engine, and the host that stands in for the `amberkv` binary.

use std::sync::Arc;
use std::time::Duration;

use amber_commands::group::{GroupAnswer, GroupRequest, GroupView, Standing};
use amber_commands::{
    Address, Batch, ClientId, ClockHost, ConfigHost, Endpoints, Engine, EngineData, Error,
    FitnessRecord, History, LoadedData, MemoryHost, Output, PersistenceHost, ProcessHost,
    ReplayError, Settings, Shutdown, StatsHost, Synced,
};
use amber_disk::{Disk, FaultyDisk};
use amber_group::{Duty, Holdings, Member};
use amber_persist::{FitnessFile, Layout, Mode, Policy, Refusal, Runtime, ShutdownOptions, Start};
use amber_replay::Replayer;
use amber_resp::EffectOffset;
use amber_resp::client::Value;
use amber_time::Now;

use crate::folder::Folder;

pub const DATABASES: usize = 2;
const NOT_NOW: Error = Error::fixed("ERR not now");

/// A server's config file.
#[derive(Clone)]
pub struct Config {
    pub primary: Option<Address>,
    /// For a server with `group-name`.
    pub group_timeout: Option<Duration>,
    pub is_logging: bool,
    pub persist: amber_persist::Settings,
    pub engine: Settings,
}

pub struct Server {
    pub engine: Engine,
    pub host: Host,
    /// What a member has last told the engine.
    standing: Standing,
    /// Why it has exited, if it could not apply an entry.
    apply_error: Option<ReplayError>,
}

pub struct Host {
    pub policy: Policy,
    pub folder: Folder,
    pub primary: Option<Address>,
    /// A link ends when this changes.
    pub primary_changes: u64,
}

impl Server {
    pub fn start(disk: &FaultyDisk, config: &Config, now: Now) -> Result<Self, Refusal> {
        Self::start_through(Arc::new(disk.clone()), disk, config, now)
    }

    /// The steps of `persistence/start.rs` in the real server. The keeper reaches `disk` through
    /// `front`.
    pub fn start_through(
        front: Arc<dyn Disk>,
        disk: &FaultyDisk,
        config: &Config,
        now: Now,
    ) -> Result<Self, Refusal> {
        let layout = Layout {
            folder: "/".into(),
            log_folder: "log".into(),
            log_name: "aof".into(),
            ..Layout::default()
        };
        let start = Start {
            disk: front,
            layout: layout.clone(),
            settings: amber_persist::Settings {
                is_member: config.group_timeout.is_some(),
                ..config.persist.clone()
            },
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
        let holdings = Holdings {
            has_keys: replayer.store().key_count() > 0,
            data_set: replayer.identity().map(|identity| identity.data_set),
        };
        let member = config.group_timeout.map(|timeout| {
            Member::start(&mut keeper, timeout, DATABASES, holdings, fastrand::u64(..), now.uptime)
        });
        let folder = Folder::new(keeper, member.transpose()?, fitness, disk.clone(), now);
        let host = Host { policy, folder, primary: None, primary_changes: 0 };
        let mut engine = Engine::new(DATABASES, config.engine.clone());
        if config.group_timeout.is_some() {
            engine.join_group("main".into());
        }
        let mut server = Self { engine, host, standing: Standing::Loading, apply_error: None };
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
        if config.group_timeout.is_some() {
            server.attend();
        }
        Ok(server)
    }

    /// One hold of the lock on the data.
    pub fn hold<T>(&mut self, work: impl FnOnce(&mut Engine, &mut Host) -> T) -> T {
        let Self { engine, host, .. } = self;
        let result = work(engine, host);
        engine.feed_replicas();
        if host.policy.has_deferred() && !host.folder.has_ended() {
            host.policy.catch_up(&mut host.folder.with(engine.data()));
        }
        result
    }

    pub fn has_ended(&self) -> bool {
        self.host.folder.has_ended()
    }

    /// How far replies and the feed may go.
    pub fn secured(&self) -> EffectOffset {
        self.host.folder.secured()
    }

    pub fn is_stuck(&self) -> bool {
        self.host.folder.keeper.progress().stuck
    }

    /// The commit task takes the effects so far.
    pub fn commit(&mut self) {
        self.host.folder.with(self.engine.data()).request_commit();
    }

    /// What the server does every 100 ms.
    pub fn tick(&mut self, elapsed: Duration) {
        self.host.folder.pass(elapsed);
        self.hold(|engine, host| {
            engine.tend_replication(host);
            host.policy.defer();
        });
    }

    pub fn connect(&mut self) -> ClientId {
        let endpoints = Endpoints { remote: "host:1".into(), ..Endpoints::default() };
        self.engine.connect(endpoints, Box::new(|| {}), self.host.uptime())
    }

    /// Runs requests, whose words are set apart by spaces. Returns how many have been taken.
    pub fn send(&mut self, client: ClientId, requests: &[&str]) -> usize {
        let mut batch = Batch::default();
        for request in requests {
            batch.words().extend(request.split(' ').map(str::as_bytes));
            batch.end_request();
        }
        self.hold(|engine, host| engine.execute(client, &batch, host))
    }

    /// The last reply to the requests of a new client, whether or not it is secured.
    pub fn call(&mut self, requests: &[&str]) -> Option<Value> {
        let (client, mut output) = (self.connect(), Output::default());
        self.send(client, requests);
        self.engine.collect(client, &mut output);
        self.engine.disconnect(client);
        let mut bytes = output.sendable(EffectOffset::MAX);
        std::iter::from_fn(|| Value::read(&mut bytes).ok()).last()
    }

    pub fn replayer(&mut self) -> Replayer {
        Replayer::new(DATABASES, self.engine.data().settings.clone())
    }

    pub fn data_set(&mut self) -> Option<u128> {
        self.engine.data().identity().map(|identity| identity.data_set)
    }
}

/// For a server with `group-name`. It stands in for `server/src/group/duties.rs`.
impl Server {
    pub fn standing(&self) -> Standing {
        self.standing
    }

    pub fn view(&self) -> GroupView {
        self.host.group()
    }

    pub fn apply_error(&self) -> Option<&ReplayError> {
        self.apply_error.as_ref()
    }

    /// Does the member's duties, in one hold of the lock.
    pub fn attend(&mut self) {
        let mut last_standing = self.standing;
        let outcome = self.hold(|engine, host| {
            while let Some(duty) = host.folder.with(engine.data()).next_duty() {
                match duty {
                    Duty::CloseClients { has_lost_writes } => engine.close_clients(has_lost_writes),
                    Duty::Stand(standing) => {
                        last_standing = standing;
                        host.policy.defer();
                        engine.set_standing(standing, host);
                        note_holdings(engine, host);
                    }
                    Duty::AnnounceLeader { old, new } => engine.announce_leader(&old, &new, host),
                    Duty::WakeWaiters => engine.log_synced(host),
                    Duty::CatchUp => host.policy.catch_up(&mut host.folder.with(engine.data())),
                    Duty::Apply(entries) => {
                        for entry in entries {
                            amber_replay::apply_entry(engine, &entry, host)
                                .inspect_err(|_| host.folder.exit())?;
                        }
                        host.folder.with(engine.data()).request_commit();
                        break;
                    }
                }
            }
            Ok(())
        });
        self.standing = last_standing;
        if let Err(error) = outcome {
            self.apply_error = Some(error);
        }
    }

    /// A load has ended, and may have replaced the data.
    pub(crate) fn note_load(&mut self) {
        note_holdings(&mut self.engine, &mut self.host);
        self.attend();
    }
}

fn note_holdings(engine: &mut Engine, host: &mut Host) {
    let data = engine.data();
    let data_set = data.identity().map(|identity| identity.data_set);
    let holdings = Holdings { has_keys: data.store.key_count() > 0, data_set };
    host.folder.with_member(|member, _, _| member.note_holdings(holdings));
}

pub fn loaded(mut replayer: Replayer, history: History) -> LoadedData {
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

    fn has_lease(&self) -> bool {
        self.folder.now.uptime < self.folder.lease_end
    }

    fn group(&self) -> GroupView {
        self.folder.member().view(&self.folder.keeper, self.folder.now.uptime)
    }

    fn ask_group(&mut self, client: ClientId, request: GroupRequest) -> Option<GroupAnswer> {
        let client = i64::from(client).cast_unsigned();
        self.folder.with_member(|member, keeper, now| member.request(client, request, keeper, now))
    }

    fn take_group_answer(&mut self, client: ClientId) -> Option<GroupAnswer> {
        self.folder
            .with_member(|member, _, _| member.take_answer(i64::from(client).cast_unsigned()))
    }
}
