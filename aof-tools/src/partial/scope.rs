//! The keys that a partial replay holds.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use amber_convert::NameFilter;
use amber_store::Stored;

use super::{Action, Write, partners};
use crate::Databases;

pub(crate) type KeyName = Box<[u8]>;

/// A name counts in every database, so that `MOVE` and `SWAPDB` never take a key out of it.
#[derive(Clone, Default)]
pub(crate) struct Scope {
    names: HashSet<KeyName>,
    prefixes: BTreeSet<KeyName>,
    shares: BTreeMap<u32, Share>,
    filter: NameFilter,
    /// Names that count no longer, whatever else says so.
    given_up: HashSet<KeyName>,
    /// Keys that turned out to be needed while the log was run.
    missed: HashSet<KeyName>,
}

/// How much of a database is in a scope, besides the keys that it names.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Share {
    /// The keys whose names pass the filter.
    Matching,
    All,
}

impl Scope {
    pub(crate) fn of_names(names: impl IntoIterator<Item = KeyName>) -> Self {
        Self { names: names.into_iter().collect(), ..Self::default() }
    }

    /// The keys that the filter selects.
    pub(crate) fn matching(filter: &NameFilter, databases: Databases) -> Self {
        let mut scope = Self::default();
        scope.add_matching(filter, databases.all());
        scope
    }

    pub(crate) fn contains(&self, db: u32, name: &[u8]) -> bool {
        let is_in_share = || match self.shares.get(&db) {
            Some(Share::All) => true,
            Some(Share::Matching) => self.filter.selects_name(name),
            None => false,
        };
        let has_prefix = || self.prefixes.iter().any(|prefix| name.starts_with(prefix));
        (self.names.contains(name) || is_in_share() || has_prefix())
            && !self.given_up.contains(name)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.names.is_empty() && self.prefixes.is_empty() && self.shares.is_empty()
    }

    /// Whether the write can change anything in the scope.
    pub(crate) fn is_changed_by(&self, write: &Write<'_>) -> bool {
        write.keys.is_empty() || write.written().any(|key| self.contains(key.db, key.name))
    }

    /// Whether all is in the scope from which the write makes keys.
    pub(crate) fn has_sources_of(&self, write: &Write<'_>) -> bool {
        match write.action {
            Action::Swap(one, other) => self.shares.get(&one) == self.shares.get(&other),
            _ => {
                write.sources().all(|key| self.contains(key.db, key.name))
                    && write.source_prefixes().all(|prefix| self.prefixes.contains(prefix))
            }
        }
    }

    /// This and the next three tell whether the scope has grown.
    pub(crate) fn add(&mut self, db: u32, name: &[u8]) -> bool {
        !self.contains(db, name) && self.names.insert(name.into())
    }

    pub(crate) fn add_names(&mut self, names: impl IntoIterator<Item = KeyName>) -> bool {
        let before = self.names.len();
        self.names.extend(names);
        self.names.len() > before
    }

    pub(super) fn add_prefix(&mut self, prefix: &[u8]) -> bool {
        self.prefixes.insert(prefix.into())
    }

    /// Gives two databases that are swapped the larger of their shares.
    pub(crate) fn add_swap(&mut self, one: u32, other: u32) -> bool {
        let shares = [one, other].map(|db| self.shares.get(&db).copied());
        if let Some(larger) = shares[0].max(shares[1]) {
            self.shares.extend([(one, larger), (other, larger)]);
        }
        shares[0] != shares[1]
    }

    pub(crate) fn add_databases(&mut self, databases: impl IntoIterator<Item = u32>) {
        self.shares.extend(databases.into_iter().map(|db| (db, Share::All)));
    }

    /// Adds what the filter selects in these databases. A scope has one filter only.
    pub(crate) fn add_matching(
        &mut self,
        filter: &NameFilter,
        databases: impl IntoIterator<Item = u32>,
    ) {
        self.filter = filter.clone();
        for db in databases.into_iter().filter(|&db| filter.selects_db(db)) {
            self.shares.entry(db).or_insert(Share::Matching);
        }
    }

    pub(crate) fn give_up(&mut self, name: &[u8]) {
        self.given_up.insert(name.into());
    }

    /// The time series that share rules must all be in the scope, or none.
    pub(super) fn note_partners(&mut self, db: u32, stored: Stored<'_>) {
        for name in partners(stored).flat_map(|partner| [&**partner, stored.key()]) {
            if !self.contains(db, name) {
                self.missed.insert(name.into());
            }
        }
    }

    /// If so, the replay was wrong, and must be done again with the missed keys.
    pub(crate) fn has_missed(&self) -> bool {
        !self.missed.is_empty()
    }

    pub(crate) fn take_missed(&mut self) -> HashSet<KeyName> {
        std::mem::take(&mut self.missed)
    }
}
