//! A selection of a log in memory, loaded by the replayer that the server starts with.

use std::ops::Range;
use std::path::Path;

use amber_aof::{Expired, Kind, Loader, Rdb};
use amber_cli::{DataFolder, Failure, Terminal};
use amber_commands::{ReplayError, Settings};
use amber_convert::Dump;
use amber_disk::File;
use amber_rdb::envelope;
use amber_rdb::support::{DEFAULT_DATABASES, MAX_DATABASES, Remedy, Unloadable, Unsupported};
use amber_replay::Replayer;
use amber_store::{Store, Stored};
use amber_text::Time;

pub(crate) use amber_replay::printable;

use crate::{Entry, Player, shown};

/// As of this time, all that is held counts.
pub(crate) const BEFORE_ANY_EXPIRY: Time = Time(0);

/// A command may have run this long before the time of its commit.
const COMMIT_DELAY_MS: i64 = 1000;

/// The one setting of a server that decides whether it can load a log.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Databases {
    /// The server's `databases` setting
    #[arg(long = "databases", value_name = "N", default_value_t = DEFAULT_DATABASES)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_DATABASES)))]
    count: u32,
}

impl Default for Databases {
    fn default() -> Self {
        Self { count: DEFAULT_DATABASES }
    }
}

impl Databases {
    pub(crate) fn new(count: u32) -> Self {
        Self { count }
    }

    pub fn count(self) -> usize {
        self.count as usize
    }

    pub(crate) fn all(self) -> Range<u32> {
        0..self.count
    }

    /// For a replay that passes over most commands, and so would not notice.
    pub(crate) fn require(self, entry: &Entry<'_>) -> Result<(), Failure> {
        if entry.db < self.count {
            return Ok(());
        }
        let (command, needed) = (entry.brief(), u64::from(entry.db) + 1);
        Err(Failure::Unable(format!("{command} needs --databases {needed} or more")))
    }

    /// Those of the folder's server, if its config was read and no other number was given.
    pub(crate) fn or_those_of(self, folder: &DataFolder) -> Self {
        let configured = folder.databases().filter(|_| self == Self::default());
        configured.map_or(self, |count| Self { count: count.min(MAX_DATABASES) })
    }

    /// An empty data set, which may come to take as much memory as a server's.
    pub(crate) fn replayer(self) -> Replayer {
        // If memory runs out, the kernel is to end this tool and not a server beside it. Where it
        // cannot be asked, the tool works all the same.
        std::fs::write("/proc/self/oom_score_adj", "1000").ok();
        Replayer::new(self.count(), Settings::default())
    }
}

/// Something sound in a base that a server would refuse.
#[derive(Debug)]
pub(crate) struct Obstacle(Unsupported);

impl Obstacle {
    pub(crate) fn into_failure(self, path: &Path) -> Failure {
        let Self(unsupported) = self;
        let next_step = match &unsupported.remedy {
            Remedy::MoreDatabases { .. } => format!("Pass --databases {}", unsupported.databases),
            Remedy::Drop(words) => format!("To leave that out, pass --drop {words}"),
            _ => unsupported.way_out_of_log(path),
        };
        Failure::Unable(format!("{}: {unsupported}. {next_step}", shown(path)))
    }
}

pub struct Data(Replayer);

impl Data {
    pub fn new(databases: Databases) -> Self {
        Self(databases.replayer())
    }

    pub fn store(&mut self) -> &mut Store {
        self.0.store()
    }

    /// The key, also if it has expired.
    pub(crate) fn peek(&mut self, db: u32, name: &[u8]) -> Option<Stored<'_>> {
        let (store, db) = (self.store(), db as usize);
        if db < store.databases() { store.peek(db, name) } else { None }
    }

    pub(crate) fn remove(&mut self, db: u32, name: &[u8]) {
        if self.peek(db, name).is_some() {
            self.store().db(db as usize, BEFORE_ANY_EXPIRY.0).remove(name);
        }
    }

    /// Removes each key for whose database and name `keeps` is false.
    pub(crate) fn retain(&mut self, keeps: impl Fn(u32, &[u8]) -> bool) {
        for db in 0..self.store().databases() as u32 {
            let names = self.store().keys(db as usize).map(Stored::key);
            let unwanted = Vec::from_iter(names.filter(|name| !keeps(db, name)).map(Vec::from));
            unwanted.iter().for_each(|name| self.remove(db, name));
        }
    }

    /// Empties that database, or else all, but for the keys that `keeps` is true of.
    pub(crate) fn flush_except(
        &mut self,
        flushed: Option<u32>,
        keeps: impl Fn(u32, &[u8]) -> bool,
    ) {
        self.retain(|db, name| flushed.is_some_and(|flushed| flushed != db) || keeps(db, name));
    }

    /// A copy, in which the databases that pass `is_left_empty` have no keys.
    pub(crate) fn copy_without(
        &mut self,
        databases: Databases,
        is_left_empty: impl Fn(u32) -> bool,
    ) -> Self {
        let (own, mut copy) = (self.store(), Self::new(databases));
        copy.store().libraries_mut().clone_from(own.libraries());
        for db in databases.all().filter(|&db| !is_left_empty(db)) {
            let mut target = copy.store().db(db as usize, BEFORE_ANY_EXPIRY.0);
            own.keys(db as usize).for_each(|stored| target.insert_copy(stored));
        }
        copy
    }

    /// Removes the keys and fields that had expired by `moment`, and counts the keys.
    pub fn expire(&mut self, Time(moment): Time) -> u64 {
        let store = self.store();
        let before = key_count(store);
        for db in 0..store.databases() {
            while store.sweep(db, moment).is_some() {
                store.take_events();
            }
        }
        before - key_count(store)
    }

    pub(crate) fn load(&mut self, bytes: &[u8]) -> Result<Rdb, Obstacle> {
        match self.0.load_snapshot(bytes, Expired::Keep) {
            Ok(len) => Ok(Rdb::Read { len }),
            Err(Unloadable::Damaged { offset, problem }) => Ok(Rdb::Damaged { offset, problem }),
            Err(Unloadable::Unsupported(unsupported)) => Err(Obstacle(unsupported)),
        }
    }

    /// An error comes with the number of commands before the one that failed.
    pub(crate) fn run<'a>(
        &mut self,
        commands: impl IntoIterator<Item = (u32, &'a [&'a [u8]])>,
    ) -> Result<(), (usize, ReplayError)> {
        self.0.run(commands)
    }

    /// The error is fit to be shown.
    pub(crate) fn run_one(&mut self, db: u32, args: &[&[u8]]) -> Result<(), String> {
        self.run([(db, args)]).map_err(|(_, error)| printable(&error))
    }
}

/// The `len` bytes of RDB data at the start of a base, without the commands that may follow.
pub(crate) fn as_dump(base: &dyn File, len: u64) -> Result<Dump, Failure> {
    let whole = base.map()?;
    let bytes = if envelope::is_envelope(&whole) {
        let unread = |error| Failure::Unable(format!("{}: {error}", shown(base.path())));
        envelope::open(&whole).map_err(unread)?.into_owned().into()
    } else if whole.len() as u64 == len {
        whole
    } else {
        whole[..len as usize].to_vec().into()
    };
    let dump = Dump::from_mapping(base.path(), bytes, &Terminal);
    dump.note_later_version();
    Ok(dump)
}

/// A key with an earlier expiry had gone when the command ran.
///
/// The log tells when each key expired, but not for one that only a skip has kept. A later write to
/// that name must not land on the dead value, and die with it.
pub(crate) fn surely_expired_before(entry: &Entry<'_>) -> Option<i64> {
    // A stamp may have run ahead.
    Some(entry.time?.min(Time::now()).0.saturating_sub(COMMIT_DELAY_MS))
}

pub(crate) fn key_count(store: &Store) -> u64 {
    (0..store.databases()).map(|db| store.counts(db).keys as u64).sum()
}

impl Player for Data {
    fn base(&mut self, file: &dyn File) -> Result<Rdb, Failure> {
        self.load(&file.map()?).map_err(|obstacle| obstacle.into_failure(file.path()))
    }

    fn commands(&mut self, entries: &[Entry<'_>]) -> Result<(), Failure> {
        let writes = || entries.iter().filter(|entry| entry.kind == Kind::Other);
        self.run(writes().map(|entry| (entry.db, entry.args))).map_err(|(place, error)| {
            let command = writes().nth(place).map(Entry::brief).unwrap_or_default();
            Failure::Unable(format!("{command}: {}", printable(&error)))
        })
    }
}
