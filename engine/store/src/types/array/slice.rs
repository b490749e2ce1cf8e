//! The values of an array whose indexes differ only in their lowest bits.

use std::collections::VecDeque;
use std::ops::{Range, RangeInclusive};

use super::slot::Slot;
use crate::compaction::Relocate;

/// Sorted by offset. A gap takes no memory, and either end changes without moving the rest.
#[derive(Clone)]
pub(super) struct Slice(VecDeque<Slot>);

impl Slice {
    pub(super) fn new() -> Self {
        Self(VecDeque::with_capacity(1))
    }

    /// Leaves an empty one, which has no block.
    pub(super) fn take(&mut self) -> Self {
        Self(std::mem::take(&mut self.0))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn capacity(&self) -> usize {
        self.0.capacity()
    }

    pub(super) fn get(&self, offset: u16) -> Option<&Slot> {
        self.0.get(self.place_of(offset)).filter(|slot| slot.offset() == offset)
    }

    pub(super) fn range(
        &self,
        offsets: RangeInclusive<u16>,
    ) -> impl DoubleEndedIterator<Item = &Slot> {
        self.0.range(self.places_of(offsets))
    }

    /// Tells whether its offset was free.
    pub(super) fn put(&mut self, slot: Slot) -> bool {
        let place = self.place_of(slot.offset());
        match self.0.get_mut(place) {
            Some(old) if old.offset() == slot.offset() => {
                *old = slot;
                false
            }
            _ => {
                self.0.insert(place, slot);
                true
            }
        }
    }

    /// Returns how many values went.
    pub(super) fn remove(&mut self, offsets: RangeInclusive<u16>) -> usize {
        let removed = self.0.drain(self.places_of(offsets)).count();
        if self.0.len() < self.0.capacity() / 4 {
            self.0.shrink_to(self.0.len() * 2);
        }
        removed
    }

    /// Relocates up to `count` values from `offset` on. Returns the offset of the next.
    pub(super) fn relocate_from(&mut self, offset: u16, count: usize) -> Option<u16> {
        let place = self.place_of(offset);
        if place == 0 {
            self.0.relocate();
        }
        self.0.range_mut(place..).take(count).for_each(Slot::relocate);
        self.0.get(place + count).map(Slot::offset)
    }

    /// How many values have a lower offset.
    fn place_of(&self, offset: u16) -> usize {
        let (Some(first), Some(last)) = (self.0.front(), self.0.back()) else { return 0 };
        let has_no_gap = usize::from(last.offset() - first.offset()) + 1 == self.0.len();
        if has_no_gap {
            return usize::from(offset.saturating_sub(first.offset())).min(self.0.len());
        }
        self.0.partition_point(|slot| slot.offset() < offset)
    }

    fn places_of(&self, offsets: RangeInclusive<u16>) -> Range<usize> {
        self.place_of(*offsets.start())..self.place_of(offsets.end() + 1)
    }
}
