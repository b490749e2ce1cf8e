//! Finding items without their keys, for eviction and for sorted sets.

use super::{Item, KeyHash, Slot, Table};
use crate::NEVER;

impl<T: Item> Table<T> {
    pub(crate) fn hash_at(&self, slot: Slot) -> KeyHash {
        KeyHash(self.segments[slot.segment].hash_at(slot.index, &self.hasher))
    }

    /// The items that have this hash, of which there is seldom more than one.
    #[inline]
    pub(crate) fn slots_of(&self, KeyHash(hash): KeyHash) -> impl Iterator<Item = Slot> {
        let segment = self.segment_of(hash);
        self.segments[segment]
            .candidates(hash)
            .map(move |index| Slot { segment, index })
            .filter(move |&slot| self.hash_at(slot) == KeyHash(hash))
    }

    /// Shows `accept` the items that have a deadline, from a random segment on, and
    /// stops after the first segment in which it accepted any.
    pub(crate) fn visit_some_scheduled(&mut self, mut accept: impl FnMut(KeyHash, &T) -> bool) {
        let start = fastrand::usize(..self.segments.len());
        let (before, after) = self.segments.split_at_mut(start);
        for segment in after.iter_mut().chain(before).filter(|segment| segment.due != NEVER) {
            let (mut due, mut has_accepted) = (NEVER, false);
            for (slot, item) in segment.iter_from(0).filter(|(_, item)| item.deadline() != NEVER) {
                due = due.min(item.deadline());
                has_accepted |= accept(KeyHash(segment.hash_at(slot, &self.hasher)), item);
            }
            // So a segment whose deadlines have all gone is searched only once.
            segment.due = due;
            if has_accepted {
                return;
            }
        }
    }
}
