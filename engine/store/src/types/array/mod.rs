//! Redis 8.8's arrays: values by 64-bit index, with a cursor for appending.
//!
//! Memory and time follow the number of values, not the indexes. The values are in slices of
//! [`SLICE_LEN`] indexes, and only a slice that has a value exists.

mod ring;
mod slice;
mod slot;
#[cfg(test)]
mod tests;
mod value;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use amber_rdb::{Element, MAX_ARRAY_INDEX};

use slice::Slice;
use slot::Slot;

/// An insertion in the middle of a slice moves at most half of it, which is 32 KiB.
pub const SLICE_LEN: u64 = 4096;

/// No index is above [`MAX_ARRAY_INDEX`]. The caller removes the key of an array without values.
#[derive(Clone, Default)]
pub struct Array(Box<Contents>);

#[derive(Clone, Default)]
struct Contents {
    /// By their first index. None is empty.
    slices: BTreeMap<u64, Slice>,
    count: usize,
    cursor: Option<u64>,
}

impl Array {
    /// How many indexes have a value.
    pub fn count(&self) -> usize {
        self.0.count
    }

    /// One more than the highest index that has a value.
    pub fn span(&self) -> u64 {
        self.iter().next_back().map_or(0, |(index, _)| index + 1)
    }

    /// The index of the last insertion.
    pub fn cursor(&self) -> Option<u64> {
        self.0.cursor
    }

    /// Where the next insertion goes. It is past [`MAX_ARRAY_INDEX`] once the indexes are used up.
    pub fn next_index(&self) -> u64 {
        self.0.cursor.map_or(0, |cursor| cursor + 1)
    }

    pub fn seek(&mut self, next_index: u64) {
        self.0.cursor = next_index.checked_sub(1);
    }

    pub fn get(&self, index: u64) -> Option<Element<'_>> {
        let (base, offset) = split(index);
        self.0.slices.get(&base)?.get(offset).map(Slot::value)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (u64, Element<'_>)> {
        self.range(0..=MAX_ARRAY_INDEX)
    }

    /// The values at these indexes, of which the first is not above the last.
    pub fn range(
        &self,
        indexes: RangeInclusive<u64>,
    ) -> impl DoubleEndedIterator<Item = (u64, Element<'_>)> {
        self.0.slices.range(bases_of(&indexes)).flat_map(move |(&base, slice)| {
            let slots = slice.range(offsets_of(&indexes, base));
            slots.map(move |slot| (base + u64::from(slot.offset()), slot.value()))
        })
    }

    /// Tells whether the index had no value.
    pub fn set(&mut self, index: u64, value: Element<'_>) -> bool {
        assert!(index <= MAX_ARRAY_INDEX);
        let (base, offset) = split(index);
        let slice = self.0.slices.entry(base).or_insert_with(Slice::new);
        let is_new = slice.put(Slot::new(offset, value));
        self.0.count += usize::from(is_new);
        is_new
    }

    /// Empties these indexes, of which the first is not above the last. Returns how many had a value.
    pub fn remove(&mut self, indexes: RangeInclusive<u64>) -> usize {
        let mut removed = 0;
        let emptied = self.0.slices.extract_if(bases_of(&indexes), |&base, slice| {
            removed += slice.remove(offsets_of(&indexes, base));
            slice.is_empty()
        });
        emptied.for_each(drop);
        self.0.count -= removed;
        removed
    }

    pub fn slice_count(&self) -> usize {
        self.0.slices.len()
    }

    /// How many values the slices have room for.
    pub fn capacity(&self) -> usize {
        self.0.slices.values().map(Slice::capacity).sum()
    }
}

/// The first index of a slice, and the offset in it.
fn split(index: u64) -> (u64, u16) {
    (index - index % SLICE_LEN, (index % SLICE_LEN) as u16)
}

fn bases_of(indexes: &RangeInclusive<u64>) -> RangeInclusive<u64> {
    split(*indexes.start()).0..=*indexes.end()
}

/// The part of `indexes` that lies in the slice at `base`.
fn offsets_of(indexes: &RangeInclusive<u64>, base: u64) -> RangeInclusive<u16> {
    let offset = |index: u64| index.saturating_sub(base).min(SLICE_LEN - 1) as u16;
    offset(*indexes.start())..=offset(*indexes.end())
}
