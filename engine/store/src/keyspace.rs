//! One database's table, with the counts that must follow each change to it.

use crate::entry::{Entry, Payload};
use crate::label_index::LabelIndex;
use crate::rare::Examples;
use crate::slot_index::SlotIndex;
use crate::table::{KeyHash, Slot, Table};
use crate::{Millis, NEVER, Object, Settings, Stored};

pub(crate) struct Keyspace {
    /// Inserts, removals and changes of expiry go through the methods here.
    pub(crate) table: Table<Entry<Object>>,
    pub(crate) expiries: Expiries,
    pub(crate) by_slot: Option<SlotIndex>,
    pub(crate) by_label: LabelIndex,
    /// Spares a snapshot the search for such values where there have never been any.
    pub(crate) may_need_newer_version: bool,
    pub(crate) rare: Examples,
}

/// The keys that have an expiry.
#[derive(Default)]
pub(crate) struct Expiries {
    pub(crate) count: usize,
    sum: i128,
    /// The keys that have one on a part of their value.
    pub(crate) with_parts: usize,
}

/// What [`Expiries`] counts of one key. The default is that of no key.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Timing {
    expiry: Option<Millis>,
    has_parts: bool,
}

impl Timing {
    #[inline]
    pub(crate) fn of(entry: &Entry<Object>) -> Self {
        let has_parts = entry.object().is_some_and(|object| object.next_expiry() != NEVER);
        Self { expiry: entry.expiry(), has_parts }
    }
}

impl Expiries {
    #[inline]
    pub(crate) fn replace(&mut self, old: Timing, new: Timing) {
        if old != new {
            self.with_parts =
                self.with_parts + usize::from(new.has_parts) - usize::from(old.has_parts);
            let (old, new) = (old.expiry, new.expiry);
            self.count = self.count + usize::from(new.is_some()) - usize::from(old.is_some());
            self.sum += i128::from(new.unwrap_or(0)) - i128::from(old.unwrap_or(0));
        }
    }

    pub(crate) fn mean(&self) -> Option<Millis> {
        self.sum.checked_div(self.count as i128).map(|mean| mean as Millis)
    }
}

impl Keyspace {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self {
            table: Table::default(),
            expiries: Expiries::default(),
            by_slot: settings.indexes_slots.then(SlotIndex::new),
            by_label: LabelIndex::default(),
            may_need_newer_version: false,
            rare: Examples::default(),
        }
    }

    #[inline]
    pub(crate) fn insert_new(&mut self, hash: KeyHash, mut entry: Entry<Object>) -> Slot {
        self.by_label.enter(&mut entry);
        self.expiries.replace(Timing::default(), Timing::of(&entry));
        self.may_need_newer_version |= Stored(&entry).newer_version().is_some();
        self.rare.note(Stored(&entry));
        if let Some(index) = &mut self.by_slot {
            index.add(hash, entry.key());
        }
        self.table.insert_new(hash, entry)
    }

    pub(crate) fn remove_at(&mut self, slot: Slot) -> Entry<Object> {
        let entry = self.table.remove_at(slot);
        self.by_label.leave(&entry);
        self.expiries.replace(Timing::of(&entry), Timing::default());
        if let Some(index) = &mut self.by_slot {
            index.remove(self.table.hash(entry.key()), entry.key());
        }
        entry
    }

    /// Puts another entry of the same key in the place of one, and returns that.
    pub(crate) fn replace_at(&mut self, slot: Slot, mut entry: Entry<Object>) -> Entry<Object> {
        self.by_label.leave(self.table.at(slot));
        self.by_label.enter(&mut entry);
        self.update(slot, |old| std::mem::replace(old, entry))
    }

    /// Changes an entry in a way that may move its expiry, or that of a part of its value.
    #[inline]
    pub(crate) fn update<R>(
        &mut self,
        slot: Slot,
        change: impl FnOnce(&mut Entry<Object>) -> R,
    ) -> R {
        let entry = self.table.at_mut(slot);
        let old = Timing::of(entry);
        let result = change(entry);
        self.expiries.replace(old, Timing::of(entry));
        self.note_value(slot);
        self.table.reschedule(slot);
        result
    }

    /// Must follow a change that may have put a value beyond some servers.
    #[inline]
    pub(crate) fn note_value(&mut self, slot: Slot) {
        let stored = Stored(self.table.at(slot));
        self.may_need_newer_version |= stored.newer_version().is_some();
        self.rare.note(stored);
    }
}
