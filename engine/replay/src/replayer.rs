//! An engine that is being loaded.

use std::io;
use std::time::Instant;

use amber_aof::{
    BaseLabel, Command, Dataset, Expired, KeyDigest, Kind, LoadTimes, Loader, Run, Strictness,
    Taken,
};
use amber_commands::{Engine, ReplayError, Settings, logged};
use amber_rdb::support::{Unloadable, Unsupported};
use amber_resp::{Identity, Position, parse_i64};
use amber_store::snapshot::{self, LoadOptions};
use amber_store::{Coverage, Store};

use crate::admission::admit;
use crate::dataset::{LOSSLESS_FIELD, header_of, take_effects, write_snapshot};
use crate::{refusal, unix_millis};

/// The keys of the last dump or base that was loaded.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub loaded: usize,
    /// Left out, as their time had passed.
    pub expired: usize,
    /// Loaded although their time had passed, as logged commands may still use them.
    pub overdue: usize,
}

/// It has an engine of its own, so that a server answers clients meanwhile, and a failed load
/// changes nothing.
pub struct Replayer {
    engine: Engine,
    /// Otherwise it keeps nothing, and only looks for what would be refused.
    runs: bool,
    replaces_keys: bool,
    is_for_replica: bool,
    report: Box<dyn Fn(u64, u64) + Send + Sync>,
    expect_bytes: fn(usize),
    /// The size of the log that is being loaded, whose progress is reported as a whole.
    log_len: Option<u64>,
    tally: Tally,
    times: LoadTimes,
    position: Option<Position>,
    stored_identity: Option<Identity>,
}

impl Replayer {
    pub fn new(databases: usize, settings: Settings) -> Self {
        Self {
            engine: Engine::new(databases, settings),
            runs: true,
            replaces_keys: false,
            is_for_replica: false,
            report: Box::new(|_, _| {}),
            expect_bytes: |_| {},
            log_len: None,
            tally: Tally::default(),
            times: LoadTimes::default(),
            position: None,
            stored_identity: None,
        }
    }

    /// One that decodes values and looks commands up, in flat memory. It stays empty, so it misses
    /// repeated keys and members, and commands that fail.
    pub fn without_running(databases: usize) -> Self {
        Self { runs: false, ..Self::new(databases, Settings::default()) }
    }

    /// `report` is told how many of how many bytes are done, from any thread.
    pub fn report_to(&mut self, report: impl Fn(u64, u64) + Send + Sync + 'static) {
        self.report = Box::new(report);
    }

    /// `expect_bytes` is told a snapshot's size before that is loaded, and 0 afterwards.
    pub fn announce_snapshots_to(&mut self, expect_bytes: fn(usize)) {
        self.expect_bytes = expect_bytes;
    }

    /// Whether a key of a dump replaces one that is there, instead of being an error.
    pub fn set_replaces_keys(&mut self, replaces_keys: bool) {
        self.replaces_keys = replaces_keys;
    }

    /// A replica goes on with the history that a dump names, whoever wrote the dump.
    pub fn set_for_replica(&mut self, is_for_replica: bool) {
        self.is_for_replica = is_for_replica;
    }

    /// Where the data stands in its stream of replication, if that is known.
    pub fn position(&self) -> Option<Position> {
        self.position
    }

    pub fn identity(&mut self) -> Option<Identity> {
        self.engine.data().identity()
    }

    /// The one in the files that the data was loaded from, or has been written to since.
    pub fn stored_identity(&self) -> Option<Identity> {
        self.stored_identity
    }

    /// For data that has brought none.
    pub fn offer_identity(&mut self, offered: Option<Identity>) {
        let identity = self.identity().or(offered);
        self.engine.core().set_identity(identity);
    }

    pub fn store(&mut self) -> &mut Store {
        self.engine.core().store
    }

    pub fn into_parts(self) -> (Store, Tally) {
        (self.engine.into_store(), self.tally)
    }

    /// Runs logged commands, each in its database. An error comes with the number of commands
    /// before the one that failed.
    pub fn run<'a>(
        &mut self,
        commands: impl IntoIterator<Item = (u32, &'a [&'a [u8]])>,
    ) -> Result<(), (usize, ReplayError)> {
        self.engine.replay(commands, unix_millis())
    }

    fn run_or_refuse<'a>(
        &mut self,
        mut commands: impl Iterator<Item = Command<'a>> + Clone,
    ) -> Result<(), Unsupported> {
        let databases = self.store().databases();
        if !self.runs {
            let foreseen = commands.find_map(|command| refusal::foreseen(&command, databases));
            return foreseen.map_or(Ok(()), Err);
        }
        let logged = commands.clone().map(|command| (command.db, command.args));
        self.run(logged).map_err(|(place, error)| {
            let command = commands.nth(place).expect("one of them failed");
            refusal::of_failure(&command, &error, databases)
        })
    }

    fn inspect_snapshot(&mut self, bytes: &[u8]) -> Result<u64, Unloadable> {
        let inspected = snapshot::inspect(bytes)?;
        match inspected.needs.refusal(self.store().databases()) {
            Some(unsupported) => Err(unsupported.into()),
            None => Ok(inspected.len),
        }
    }

    fn load_dump(&mut self, bytes: &[u8], expired: Expired) -> Result<u64, Unloadable> {
        if !self.runs {
            return self.inspect_snapshot(bytes);
        }
        let header = header_of(bytes);
        let field = |name: &str| header.get(name.as_bytes()).map(Vec::as_slice);
        let position = Position::from_aux(field);
        // Who goes on with a history must let each key go by a command of that history.
        let resumes = position.is_some() && (self.is_for_replica || field("amberkv-ver").is_some());
        let keep_expired = expired == Expired::Keep || resumes;
        let options = LoadOptions {
            now: unix_millis(),
            keep_expired,
            replace: self.replaces_keys,
            takes_slot_imports: self.is_for_replica,
        };
        let total = self.log_len.unwrap_or(bytes.len() as u64);
        let report = &self.report;
        report(0, total);

        let began = Instant::now();
        (self.expect_bytes)(bytes.len());
        let store = self.engine.core().store;
        let loaded = snapshot::load(bytes, store, options, &|done| report(done, total));
        (self.expect_bytes)(0);
        self.times.snapshot += began.elapsed();
        let loaded = loaded?;

        self.tally = match keep_expired {
            true => Tally { loaded: loaded.keys, expired: 0, overdue: loaded.expired },
            false => Tally { loaded: loaded.keys, expired: loaded.expired, overdue: 0 },
        };
        self.position = position.filter(|_| self.tally.expired == 0);
        self.stored_identity = Identity::from_aux(field);
        // A dump that is merged into other data does not rename that.
        self.offer_identity(self.stored_identity);
        Ok(loaded.len)
    }
}

impl Loader for Replayer {
    fn load_snapshot(&mut self, bytes: &[u8], expired: Expired) -> Result<u64, Unloadable> {
        admit(bytes, |dump| self.load_dump(dump, expired))
    }

    /// With fewer databases the dump may load and the log not, which only a crash would show.
    fn can_stand_in_for_log(&mut self, dump: &[u8]) -> bool {
        let needed = header_of(dump).get(LOSSLESS_FIELD.as_bytes()).and_then(|n| parse_i64(n));
        needed.is_some_and(|needed| needed <= self.store().databases() as i64)
    }

    fn load_times(&self) -> LoadTimes {
        self.times
    }

    fn apply(&mut self, command: &Command<'_>) -> Result<(), Unsupported> {
        self.run_or_refuse([*command].into_iter())
    }

    fn replay(&mut self, run: &Run<'_>) -> Result<(), Unsupported> {
        let began = Instant::now();
        let outcome = self.run_or_refuse(run.iter().filter(|command| command.kind == Kind::Other));
        self.times.commands += began.elapsed();
        outcome
    }

    fn written_keys<'a>(&self, args: &'a [&'a [u8]]) -> Vec<&'a [u8]> {
        logged::written_keys(args).collect()
    }

    fn digest(&mut self, unix_ms: u64) -> u128 {
        self.store().digest(unix_ms as i64)
    }

    fn visit_keys(
        &mut self,
        strictness: Strictness,
        unix_ms: u64,
        visit: &mut dyn FnMut(KeyDigest<'_>),
    ) {
        let coverage = match strictness {
            Strictness::Everything => Coverage::Everything,
            Strictness::WhatRedisLogs => Coverage::WhatRedisLogs,
        };
        let store = &*self.store();
        for (name, value) in store.library_digests() {
            visit(KeyDigest { db: None, name, value, expiry: None });
        }
        for db in 0..store.databases() {
            for stored in store.keys(db) {
                if let Some(value) = stored.value_digest(coverage, unix_ms as i64) {
                    let db = Some(db as u32);
                    visit(KeyDigest { db, name: stored.key(), value, expiry: stored.expiry() });
                }
            }
        }
    }

    fn clear(&mut self) {
        let data = self.engine.data();
        self.engine = Engine::new(data.store.databases(), data.settings.clone());
        self.log_len = None;
        self.tally = Tally::default();
        self.times = LoadTimes::default();
        self.position = None;
        self.stored_identity = None;
    }

    fn loading(&mut self, done: u64, total: u64) {
        self.log_len = Some(total);
        (self.report)(done, total);
    }

    fn reached(&mut self, position: Option<Position>) {
        self.position = position;
    }

    fn identified(&mut self, identity: Identity) {
        self.stored_identity = Some(identity);
        self.engine.core().set_identity(Some(identity));
    }

    fn settle_identity(&mut self, noted: Option<Identity>) {
        self.offer_identity(noted);
        if !self.is_for_replica {
            self.engine.core().ensure_identity();
        }
    }
}

impl Dataset for Replayer {
    fn take_effects(&mut self, buffer: &mut Vec<u8>) -> Taken {
        take_effects(&mut self.engine.data(), buffer)
    }

    fn record_effects(&mut self, on: bool) {
        self.engine.effects().restart(on);
    }

    fn can_be_commands(&mut self) -> bool {
        self.store().module_records().is_empty()
    }

    fn changes(&mut self) -> u64 {
        self.engine.data().changes
    }

    fn write_snapshot(
        &mut self,
        sink: &mut dyn io::Write,
        base: Option<BaseLabel>,
    ) -> io::Result<()> {
        self.stored_identity = self.identity();
        write_snapshot(&self.engine.data(), None, base, sink)
    }
}
