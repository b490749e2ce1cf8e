//! Which writes are left out of the data that is wanted.
//!
//! They are the selected ones, and those of some earlier undos. An undo writes whole values, which
//! hold every write that it did not take back. If this mistake is among those, the value cannot
//! stand. That undo is then *redone*: its writes are left out, and so are those that it took back.

use std::collections::HashSet;

use amber_convert::NameFilter;

use super::journal::{Record, Run};
use crate::partial::{Action, Scope, Write};
use crate::{CommandId, Databases, Selected};

/// What the user has selected.
pub(super) struct Choice {
    pub(super) selected: Selected,
    /// Of a flush, or a command such as `MSET`, only the share of these keys.
    pub(super) keys: NameFilter,
}

pub(super) struct Mistake {
    record: Record,
    keys: NameFilter,
    /// The earlier undos that nothing has taken back.
    standing: Vec<Run>,
    /// Places in `standing`.
    redone: Vec<usize>,
}

impl Mistake {
    /// `redone` has the ids of the runs that are known to need it.
    pub(super) fn new(choice: &Choice, runs: Vec<Run>, redone: &HashSet<String>) -> Self {
        let overlap = |one: &Selected, other: &Selected| one.ids().any(|id| other.contains(id));
        // A selection that is given again may well cover the writes that it caused the last time.
        let is_repeated = |run: &Run| {
            run.record.as_ref().is_some_and(|it| overlap(&it.selected, &choice.selected))
        };
        let repeated = Vec::from_iter(runs.iter().filter(|run| is_repeated(run)));
        let mut selected = Selected::default();
        for id in choice.selected.ids() {
            if !repeated.iter().any(|run| run.writes.contains(id)) {
                selected.insert(id);
            }
        }

        let mut standing = Vec::<Run>::new();
        for run in runs.into_iter().rev() {
            let later = standing.iter().filter_map(|later| Some(&later.record.as_ref()?.selected));
            if !later.chain([&selected]).any(|taken_back| overlap(&run.writes, taken_back)) {
                standing.push(run);
            }
        }
        let redone = (0..standing.len()).filter(|&at| redone.contains(&standing[at].id)).collect();
        let record = Record { selected, is_partial: choice.keys.is_active() };
        Self { record, keys: choice.keys.clone(), standing, redone }
    }

    /// What this undo takes back.
    pub(super) fn record(&self) -> &Record {
        &self.record
    }

    /// The standing undo that the command belongs to, unless it is redone.
    pub(super) fn kept_run_of(&self, id: CommandId) -> Option<&Run> {
        let place = self.standing.iter().position(|run| run.writes.contains(id))?;
        (!self.redone.contains(&place)).then(|| &self.standing[place])
    }

    pub(super) fn standing_run(&self, id: &str) -> Option<&Run> {
        self.standing.iter().find(|run| run.id == id)
    }

    fn redone(&self) -> impl Iterator<Item = &Run> {
        self.redone.iter().map(|&place| &self.standing[place])
    }

    /// The redone undos that took the command back, each with whether that was only in part.
    fn takers_of(&self, id: CommandId) -> impl Iterator<Item = (&Run, bool)> {
        self.redone().filter_map(move |run| {
            let record = run.record.as_ref().filter(|record| record.selected.contains(id))?;
            Some((run, record.is_partial))
        })
    }

    /// Whether the write is left out. Of a flush, that may be only some keys' share.
    pub(super) fn includes(&self, id: CommandId, write: &Write<'_>) -> bool {
        match (write.action, &write.keys[..]) {
            (Action::OnOneOfSeveral, [key]) => self.includes_share(id, key.db, key.name),
            _ => {
                self.record.selected.contains(id)
                    || self.redone().any(|run| run.writes.contains(id))
                    || self.takers_of(id).next().is_some()
            }
        }
    }

    /// Whether one key's share of a flush, or of a command such as `MSET`, is left out.
    pub(super) fn includes_share(&self, id: CommandId, db: u32, name: &[u8]) -> bool {
        (self.record.selected.contains(id) && self.keys.selects(db, name))
            || self.takers_of(id).any(|(run, is_partial)| !is_partial || run.has_written(name))
    }

    /// Adds the keys that an included write has changed.
    pub(super) fn add_keys(
        &self,
        id: CommandId,
        write: &Write<'_>,
        databases: Databases,
        scope: &mut Scope,
    ) {
        match write.action {
            Action::Flush(db) => {
                let flushed = databases.all().filter(|&each| db.is_none_or(|db| db == each));
                match self.takers_of(id).next() {
                    Some(_) => scope.add_databases(flushed),
                    None => scope.add_matching(&self.keys, flushed),
                }
            }
            Action::Swap(one, other) => scope.add_databases([one, other]),
            _ => write.written().for_each(|key| _ = scope.add(key.db, key.name)),
        }
    }
}
