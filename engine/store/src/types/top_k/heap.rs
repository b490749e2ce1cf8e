//! The top items, in a heap with the lowest count at its root. Ties fall as in RedisBloom, since
//! they decide which item is pushed out.

use crate::compaction::{Compact, Cursor, Relocate, STEP_LEN};

/// One place of the heap.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Leader {
    /// `None` while the place is free.
    pub item: Option<Box<[u8]>>,
    pub fingerprint: u32,
    pub count: u32,
}

impl Leader {
    pub(super) fn name(&self) -> &[u8] {
        self.item.as_deref().unwrap_or_default()
    }

    /// Redis saves an item only up to its first zero byte, but keeps the fingerprint of the whole.
    fn is(&self, item: &[u8], fingerprint: u32) -> bool {
        let is_named = |name: &[u8]| matches!(item.strip_prefix(name), Some([] | [0, ..]));
        self.fingerprint == fingerprint && self.item.as_deref().is_some_and(is_named)
    }
}

/// Never empty.
#[derive(Clone)]
pub(super) struct Heap(Box<[Leader]>);

impl Heap {
    pub(super) fn new(places: Box<[Leader]>) -> Self {
        Self(places)
    }

    pub(super) fn places(&self) -> &[Leader] {
        &self.0
    }

    pub(super) fn lowest_count(&self) -> u32 {
        self.0[0].count
    }

    pub(super) fn find(&self, item: &[u8], fingerprint: u32) -> Option<usize> {
        // The frequent items are towards the end.
        self.0.iter().rposition(|leader| leader.is(item, fingerprint))
    }

    /// Takes note of an item's count. Returns the item whose place it has taken.
    pub(super) fn offer(&mut self, item: &[u8], fingerprint: u32, count: u32) -> Option<Box<[u8]>> {
        if count < self.lowest_count() {
            return None;
        }
        let found = self.find(item, fingerprint);
        let place = found.unwrap_or(0);
        let leader = &mut self.0[place];
        leader.fingerprint = fingerprint;
        leader.count = count;
        let has_name = found.is_some() && leader.name().len() == item.len();
        let replaced = if has_name { None } else { leader.item.replace(item.into()) };
        self.sink(place);
        replaced.filter(|_| found.is_none())
    }

    fn sink(&mut self, start: usize) {
        let count = self.0[start].count;
        let mut place = start;
        while let Some(child) = self.lower_child(place) {
            let below = self.0[child].count;
            if below > count || (below == count && place != start) {
                break;
            }
            self.0.swap(place, child);
            place = child;
        }
    }

    /// The left one on a tie.
    fn lower_child(&self, place: usize) -> Option<usize> {
        (2 * place + 1..self.0.len()).take(2).min_by_key(|&child| self.0[child].count)
    }
}

impl Compact for Heap {
    fn compact(&mut self, cursor: Cursor) -> Option<Cursor> {
        if cursor == 0 {
            self.0.relocate();
        }
        let step = self.0.get_mut(cursor as usize..)?.iter_mut().take(STEP_LEN);
        step.filter_map(|leader| leader.item.as_mut()).for_each(Relocate::relocate);
        Some(cursor + STEP_LEN as Cursor).filter(|&next| next < self.0.len() as Cursor)
    }
}
