//! Finds the keys that a mistake may have changed, by itself or through later writes.

use std::collections::BTreeSet;

use amber_cli::Failure;

use super::journal::is_marker;
use super::mistake::Mistake;
use crate::partial::{Action, Links, Scope, Write};
use crate::{Databases, Entry, Player};

pub(super) struct Survey<'a> {
    mistake: &'a Mistake,
    databases: Databases,
    affected: Scope,
    links: Links,
    /// The earlier undos that wrote to an affected key.
    pub(super) overwriters: BTreeSet<String>,
    /// How many commands were read. The log may have more by the time that it is run.
    pub(super) commands: u64,
}

impl<'a> Survey<'a> {
    /// The keys in `affected` count as such from the start.
    pub(super) fn new(mistake: &'a Mistake, databases: Databases, affected: Scope) -> Self {
        let (links, overwriters) = Default::default();
        Self { mistake, databases, affected, links, overwriters, commands: 0 }
    }

    /// The affected keys, and all that they were made from.
    pub(super) fn into_scope(mut self) -> Result<Scope, Failure> {
        self.links.add_sources(&mut self.affected)?;
        Ok(self.affected)
    }

    fn take(&mut self, entry: &Entry<'_>, write: &Write<'_>) {
        self.links.note(write);
        if self.mistake.includes(entry.id, write) {
            self.mistake.add_keys(entry.id, write, self.databases, &mut self.affected);
        } else if let Action::Swap(one, other) = write.action {
            self.affected.add_swap(one, other);
        } else if write.links_keys() && self.depends_on_affected(write) {
            write.written().for_each(|key| _ = self.affected.add(key.db, key.name));
        } else if let Some(run) = self.mistake.kept_run_of(entry.id)
            && self.affected.is_changed_by(write)
            && !self.overwriters.contains(&run.id)
        {
            self.overwriters.insert(run.id.clone());
        }
    }

    fn depends_on_affected(&self, write: &Write<'_>) -> bool {
        let mut decisive = write.keys.iter().filter(|key| !key.is_replaced);
        decisive.any(|key| self.affected.contains(key.db, key.name))
            || (write.source_prefixes().next().is_some() && !self.affected.is_empty())
    }
}

impl Player for Survey<'_> {
    fn commands(&mut self, entries: &[Entry<'_>]) -> Result<(), Failure> {
        self.commands += entries.len() as u64;
        for entry in entries.iter().filter(|entry| !is_marker(entry)) {
            Write::each_of(entry, |write| self.take(entry, write));
        }
        self.links.spill()
    }
}
