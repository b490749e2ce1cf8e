//! What a log and a dump need of the data in memory.

use std::io;
use std::time::Duration;

use amber_rdb::support::{Unloadable, Unsupported};
use amber_resp::{EffectOffset, Identity, Position};

use crate::{BaseLabel, Command, Kind, Run};

/// The data, and the stream of effects that its changes leave. Borrowed between two transactions.
pub trait Dataset {
    /// Swaps the effects recorded since the last call into `buffer`, which is empty.
    fn take_effects(&mut self, buffer: &mut Vec<u8>) -> Taken;

    /// Turns recording on or off. Either way, the next effect begins with `SELECT`.
    fn record_effects(&mut self, on: bool);

    /// A running count of changes, for the `save` rules.
    fn changes(&mut self) -> u64;

    /// A running total of the time that commands with effects have taken to serve.
    fn write_time(&mut self) -> Duration {
        Duration::ZERO
    }

    /// Whether commands can rebuild all of it. If not, a base is RDB whatever is configured.
    fn can_be_commands(&mut self) -> bool {
        true
    }

    /// Writes all the data as RDB: a base of the log if there is a label, or else a dump.
    /// It may run in a forked child, so it must take no lock and log nothing.
    fn write_snapshot(
        &mut self,
        sink: &mut dyn io::Write,
        label: Option<BaseLabel>,
    ) -> io::Result<()>;
}

/// Data that is being loaded, and that no client sees yet.
pub trait Loader: Dataset {
    /// Adds the RDB data at the start of `bytes`, and returns its length.
    fn load_snapshot(&mut self, bytes: &[u8], expired: Expired) -> Result<u64, Unloadable>;

    /// Whether a dump that we saved beside a log says that it lacks nothing of the data, and this
    /// loader could also replay that log.
    fn can_stand_in_for_log(&mut self, _dump: &[u8]) -> bool {
        false
    }

    /// What loading has taken since the last [`clear`](Self::clear).
    fn load_times(&self) -> LoadTimes {
        LoadTimes::default()
    }

    /// Runs one logged command other than `SELECT`, `MULTI` and `EXEC`, with nothing expiring.
    fn apply(&mut self, command: &Command<'_>) -> Result<(), Unsupported>;

    /// Applies the commands of a run, up to the first that fails.
    fn replay(&mut self, run: &Run<'_>) -> Result<(), Unsupported> {
        let mut writes = run.iter().filter(|command| command.kind == Kind::Other);
        writes.try_for_each(|command| self.apply(&command))
    }

    /// The keys that a command may change. By default that is its first argument.
    fn written_keys<'a>(&self, args: &'a [&'a [u8]]) -> Vec<&'a [u8]> {
        Vec::from_iter(args.get(1).copied())
    }

    /// Equal for equal data, leaving out what has expired by `unix_ms`.
    fn digest(&mut self, unix_ms: u64) -> u128;

    /// Shows `visit` each key and function library, also a key that has expired by `unix_ms`.
    fn visit_keys(
        &mut self,
        strictness: Strictness,
        unix_ms: u64,
        visit: &mut dyn FnMut(KeyDigest<'_>),
    );

    fn clear(&mut self);

    /// `done` of `total` bytes of a log have been loaded.
    fn loading(&mut self, _done: u64, _total: u64) {}

    /// A log has been loaded, which leaves the data here in its stream of replication.
    fn reached(&mut self, _position: Option<Position>) {}

    /// A log has been loaded, which gives the data this identity.
    fn identified(&mut self, _identity: Identity) {}

    /// Start-up has loaded all that it will. `noted` is for data that has brought no identity.
    fn settle_identity(&mut self, _noted: Option<Identity>) {}
}

#[derive(Clone, Copy, Debug, Default)]
pub struct LoadTimes {
    pub snapshot: Duration,
    pub commands: Duration,
}

#[derive(Clone, Copy, Debug)]
pub struct Taken {
    /// The database that is selected before the effects.
    pub first_db: u32,
    /// The database that is selected after them.
    pub last_db: u32,
    /// Just past the last of them.
    pub end: EffectOffset,
    /// Where the data now stands in its stream of replication, if it has one.
    pub position: Option<Position>,
}

/// A key or a function library, as it is compared.
pub struct KeyDigest<'a> {
    /// `None` for a library.
    pub db: Option<u32>,
    pub name: &'a [u8],
    /// Equal for equal values.
    pub value: u64,
    /// In Unix milliseconds.
    pub expiry: Option<i64>,
}

/// What of two values must be equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strictness {
    Everything,
    /// Not the bookkeeping that a log of Redis does not give back, as a stream's counters.
    WhatRedisLogs,
}

/// What to do with a loaded key whose time has passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expired {
    /// A log follows, or goes on, and it says by itself when each key went.
    Keep,
    Drop,
}
