//! A log loaded into memory, by the code that the server starts with.

use std::path::Path;

use amber_aof::{Kind, Rdb};
use amber_cli::{Failure, Time};
use amber_commands::{Engine, ReplayError, Settings};
use amber_disk::File;
use amber_store::Store;
use amber_store::snapshot::{self, LoadError, LoadOptions};
use rdb_tools::Dump;

use crate::{Entry, Player, shown};

const DEFAULT_DATABASES: u32 = 16;

/// The one setting of a server that decides whether it can load a log.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Databases {
    /// The server's `databases` setting
    #[arg(long = "databases", value_name = "N", default_value_t = DEFAULT_DATABASES)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1 << 16))]
    count: u32,
}

impl Default for Databases {
    fn default() -> Self {
        Self { count: DEFAULT_DATABASES }
    }
}

impl Databases {
    pub fn count(self) -> usize {
        self.count as usize
    }
}

/// Something sound that a server would refuse, and where it is in its file.
#[derive(Debug)]
pub(crate) struct Obstacle {
    pub(crate) offset: u64,
    pub(crate) problem: String,
}

impl Obstacle {
    pub(crate) fn into_failure(self, path: &Path) -> Failure {
        let Self { offset, problem } = self;
        Failure::Unable(format!("{}: cannot load what is at byte {offset}: {problem}", shown(path)))
    }
}

pub struct Data {
    engine: Engine,
    /// What the relative times in old logs count from.
    now: Time,
}

impl Data {
    pub fn new(databases: Databases) -> Self {
        let engine = Engine::new(databases.count(), Settings::default());
        Self { engine, now: Time::now() }
    }

    pub fn store(&mut self) -> &mut Store {
        self.engine.core().store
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
        let options = LoadOptions { now: self.now.0, keep_expired: true, replace: false };
        match snapshot::load(bytes, self.store(), options, &|_| {}) {
            Ok(loaded) => Ok(Rdb::Read { len: loaded.len }),
            Err(LoadError::Damaged(error)) => {
                Ok(Rdb::Damaged { offset: error.offset(), problem: error.cause().to_string() })
            }
            Err(LoadError::CannotHold { offset, what }) => Err(Obstacle { offset, problem: what }),
        }
    }

    /// An error comes with the number of commands before the one that failed.
    pub(crate) fn run<'a>(
        &mut self,
        commands: impl IntoIterator<Item = (u32, &'a [&'a [u8]])>,
    ) -> Result<(), (usize, ReplayError)> {
        self.engine.replay(commands, self.now.0)
    }
}

/// The `len` bytes of RDB data at the start of a base, without the commands that may follow.
pub(crate) fn as_dump(base: &dyn File, len: u64) -> Result<Dump, Failure> {
    let whole = base.map()?;
    let bytes =
        if whole.len() as u64 == len { whole } else { whole[..len as usize].to_vec().into() };
    Ok(Dump::from_mapping(base.path(), bytes))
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

/// A command's error may quote its arguments.
pub(crate) fn printable(error: &ReplayError) -> String {
    error.to_string().replace(char::is_control, "?")
}
