//! What crosses the engine's border: its data on the way out, and other data on the way in.

use std::time::Duration;

use amber_cluster::Cluster;
use amber_rdb::support::Module;
use amber_replication::group::Standing;
use amber_replication::{Features, FitnessRecord, Replication};
use amber_resp::{Identity, Position};
use amber_store::{RareValue, Store};
use amber_time::Now;

use crate::access::Access;
use crate::{Effects, Error, Settings, Shutdown, Taken, slot_notices};

/// What the log and snapshots need, lent for one call. It leads to no client and runs no command,
/// so a host that has it never calls back into the engine.
pub struct EngineData<'a> {
    pub store: &'a mut Store,
    pub settings: &'a Settings,
    /// How many changes there have been since start-up.
    pub changes: u64,
    /// How long the commands that made them have run.
    pub write_time: Duration,
    /// Inside a transaction or script, which a snapshot or a cut of the log must not split.
    pub is_nested: bool,
    pub(crate) effects: &'a mut Effects,
    pub(crate) replication: &'a Replication<Shutdown>,
    pub(crate) access: &'a Access,
    pub(crate) cluster: Option<&'a Cluster>,
    pub(crate) standing: Option<Standing>,
    pub(crate) now: Now,
}

impl EngineData<'_> {
    /// Replaces the content of `buffer` with the effects that wait for the log.
    #[inline]
    pub fn take_effects(&mut self, buffer: &mut Vec<u8>) -> Taken {
        self.effects.take(buffer)
    }

    /// See [`Effects::restart`].
    pub fn record_effects(&mut self, is_logging: bool) {
        self.effects.restart(is_logging);
    }

    /// `None` only on a replica whose primary has given it none.
    pub fn identity(&self) -> Option<Identity> {
        self.replication.identity()
    }

    /// Where the data stands, unless it has never been replicated.
    #[inline]
    pub fn position(&self) -> Option<Position> {
        self.replication.feed().position()
    }

    /// See [`Replication::behind_since`]. A member without a leader cannot tell what it lacks.
    pub fn behind_since(&self) -> Option<u64> {
        match self.standing {
            Some(Standing::Outside | Standing::CutOff | Standing::Loading) => Some(0),
            _ => self.replication.behind_since(self.now),
        }
    }

    /// See [`Replication::fitness_record`].
    pub fn fitness_record(&self) -> Option<&FitnessRecord> {
        self.replication.fitness_record()
    }

    /// Whether a replica's halt has left part of a transaction in the data, or a deposed leader's
    /// writes that may never be committed.
    pub fn is_torn(&self) -> bool {
        self.replication.check_whole().is_err() || self.standing == Some(Standing::Loading)
    }

    /// The aux field that tells a replica which slots are moving, if any are.
    pub fn moving_slots_field(&self) -> Option<(&'static str, String)> {
        slot_notices::aux_field(self.cluster?)
    }

    /// The lines that define the users as they are now.
    pub fn describe_users(&self) -> Result<Vec<u8>, Error> {
        self.access.to_file(self.settings)
    }
}

/// What it takes for a replica to hold all of the store.
pub(crate) fn needs_of(store: &mut Store) -> Features {
    let has_field_ttls = (0..store.databases()).any(|db| store.counts(db).with_expiring_parts > 0);
    let of_keys = Features::FIELD_TTLS.when(has_field_ttls)
        | Features::REDIS_8_8.when(store.holds_any(RareValue::Array))
        | Features::REDIS_8_6.when(store.holds_any(RareValue::IdempotentStream));
    let mut modules = Vec::from(Module::ALL);
    modules.retain(|&module| store.holds_any(RareValue::OfModule(module)));
    modules.extend(store.module_records().iter().map(|record| Module::of_id(record.module())));
    let of_modules = Features::from_iter(modules.into_iter().map(Features::of_module));
    let libraries = store.libraries().values();
    libraries.fold(of_keys | of_modules, |needed, source| needed | Features::for_library(source))
}

/// Data that was loaded on the side, and is to take the place of the engine's.
pub struct LoadedData {
    /// It has as many databases as the engine.
    pub store: Store,
    pub identity: Option<Identity>,
    pub history: History,
    /// How many changes it counts as, for the `save` rules.
    pub changes: u64,
}

/// How loaded data relates to the stream of replication.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum History {
    /// It is the data that was there.
    Continues,
    /// No stream leads to it, so nobody may resume from it.
    Unknown,
    /// It is that of a file or a snapshot which was made at this position.
    At(Position),
}
