//! A walk over all the data, in short steps, that lets the allocator move each block.
//!
//! It changes no value and no order, so nothing is logged. The data may change between steps: a
//! block that is missed or met twice is no harm.

mod relocate;

use std::collections::VecDeque;

use amber_rdb::intset::Intset;
use amber_rdb::listpack::{Listpack, ListpackDeque};
pub(crate) use relocate::{Relocate, relocate_block};

use crate::entry::Entry;
use crate::keyspace::Keyspace;
use crate::{Object, Store};

/// About how many keys, members or nodes a step visits.
pub(crate) const STEP_LEN: usize = 16;
/// A B-tree of the standard library does not show its blocks, so it is copied whole in their place.
/// One of more items than this would take too long, and stays.
pub(crate) const MAX_COPIED_LEN: usize = 4096;

/// Where the walk over one value goes on. It begins at 0.
pub(crate) type Cursor = u64;

pub(crate) trait Compact {
    /// Relocates a few of the blocks that it owns, from `cursor` on. Returns where to go on, if any are
    /// left. A cursor that came from another value, or from before a change, is safe to use.
    fn compact(&mut self, cursor: Cursor) -> Option<Cursor>;
}

/// One pass over a store.
#[derive(Default)]
pub struct Compaction {
    db: usize,
    stage: Stage,
    /// The keys of `db` whose values take more than one step.
    unfinished: Vec<(Box<[u8]>, Cursor)>,
}

#[derive(Clone, Copy)]
enum Stage {
    Keys(Cursor),
    SlotIndex(Cursor),
}

impl Default for Stage {
    fn default() -> Self {
        Self::Keys(0)
    }
}

impl Compaction {
    /// Tells whether there is more to do.
    pub fn step(&mut self, store: &mut Store) -> bool {
        let Some(keyspace) = store.keyspaces.get_mut(self.db) else { return false };
        if let Some((key, cursor)) = self.unfinished.pop() {
            let next = compact_value(keyspace, &key, cursor);
            self.unfinished.extend(next.map(|cursor| (key, cursor)));
            return true;
        }
        match self.stage {
            Stage::Keys(cursor) => {
                let next = keyspace.table.compact(cursor, |entry| self.compact_entry(entry));
                self.stage = next.map_or(Stage::SlotIndex(0), Stage::Keys);
            }
            Stage::SlotIndex(cursor) => {
                let index = keyspace.by_slot.as_mut().filter(|_| keyspace.table.len() > 0);
                let next = index.and_then(|index| index.compact(cursor));
                self.stage = next.map_or(Stage::Keys(0), Stage::SlotIndex);
                self.db += usize::from(next.is_none());
            }
        }
        true
    }

    fn compact_entry(&mut self, entry: &mut Entry<Object>) {
        entry.relocate();
        if let Some(cursor) = entry.object_mut().and_then(|object| object.compact(0)) {
            self.unfinished.push((entry.key().into(), cursor));
        }
    }
}

fn compact_value(keyspace: &mut Keyspace, key: &[u8], cursor: Cursor) -> Option<Cursor> {
    let slot = keyspace.table.find(keyspace.table.hash(key), key)?;
    keyspace.table.at_mut(slot).object_mut()?.compact(cursor)
}

/// [`Compact::compact`] for a deque of nodes.
pub(crate) fn compact_nodes<T>(
    nodes: &mut VecDeque<T>,
    cursor: Cursor,
    relocate: impl FnMut(&mut T),
) -> Option<Cursor> {
    if cursor == 0 {
        nodes.relocate();
    }
    let start = nodes.len().min(cursor as usize);
    let end = nodes.len().min(start + STEP_LEN);
    nodes.range_mut(start..end).for_each(relocate);
    (end < nodes.len()).then_some(end as Cursor)
}

impl Relocate for Listpack {
    fn relocate(&mut self) {
        self.move_buffer(Relocate::relocate);
    }
}

impl Relocate for ListpackDeque {
    fn relocate(&mut self) {
        self.move_buffer(Relocate::relocate);
    }
}

impl Relocate for Intset {
    fn relocate(&mut self) {
        self.move_buffer(Relocate::relocate);
    }
}
