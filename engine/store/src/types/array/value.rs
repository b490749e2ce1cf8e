//! An array as the value of a key.

use std::io::Write;

use amber_rdb::{ArrayValue, Element, Part, ValueReader, ValueWriter, WriteError};

use super::slice::Slice;
use super::slot::Slot;
use super::{Array, Contents, SLICE_LEN, split};
use crate::compaction::{Compact, Cursor, MAX_COPIED_LEN, Relocate, STEP_LEN};
use crate::digest::Digest;
use crate::types::estimate_total;
use crate::value::{Loaded, ValueType};
use crate::{Limits, Millis};

/// The standard library's B-tree has room for so many entries in a node.
const NODE_LEN: usize = 11;

/// No index is this high. The tree is copied in a step of its own, as within a step the next array
/// would be given the place that this one has just left.
const TREE_STEP: Cursor = Cursor::MAX;

impl Compact for Array {
    /// The cursor is an index, and at last [`TREE_STEP`].
    fn compact(&mut self, cursor: Cursor) -> Option<Cursor> {
        if cursor == TREE_STEP {
            if self.0.slices.len() <= MAX_COPIED_LEN {
                // The old nodes are freed last, or the new ones would be given their places.
                let old = self.0.slices.iter_mut();
                self.0.slices = old.map(|(&base, slice)| (base, slice.take())).collect();
            }
            return None;
        }
        if cursor == 0 {
            self.0.relocate();
        }
        let mut slices = self.0.slices.range_mut(split(cursor).0..);
        let (&base, slice) = slices.next()?;
        match slice.relocate_from(cursor.saturating_sub(base) as u16, STEP_LEN) {
            Some(offset) => Some(base + u64::from(offset)),
            None => Some(slices.next().map_or(TREE_STEP, |(&next, _)| next)),
        }
    }
}

impl ValueType for Array {
    fn size(&self) -> usize {
        self.count()
    }

    fn encoding(&self) -> &'static str {
        "sliced-array"
    }

    fn heap_bytes(&self, samples: usize) -> usize {
        let slices = &self.0.slices;
        let tree = slices.len().next_multiple_of(NODE_LEN) * size_of::<(u64, Slice)>();
        let capacity = estimate_total(slices.values().map(Slice::capacity), slices.len(), samples);
        let slots = slices.values().flat_map(|slice| slice.range(0..=SLICE_LEN as u16 - 1));
        let long_values = estimate_total(slots.map(Slot::heap_bytes), self.count(), samples);
        size_of::<Contents>() + tree + capacity.max(self.count()) * size_of::<Slot>() + long_values
    }

    fn digest(&self, digest: &mut Digest, _now: Millis) {
        digest.push(&self.next_index().to_le_bytes());
        for (index, value) in self.iter() {
            digest.push(&index.to_le_bytes());
            digest.push(&value.text());
        }
    }

    fn save<W: Write>(&self, writer: ValueWriter<'_, W>) -> Result<(), WriteError> {
        writer.array(self.cursor(), self.count(), self.iter())
    }

    /// As in Redis, the slots may come in any order, and the last for an index counts.
    fn load(reader: &mut ValueReader<&[u8]>, _limits: &Limits) -> Loaded<Self> {
        let mut array = Self::default();
        while let Some(part) = reader.next_part()? {
            match part {
                Part::ArrayCursor(cursor) => array.0.cursor = Some(cursor),
                Part::ArraySlot(index, ArrayValue::Element(value)) => _ = array.set(index, value),
                Part::ArraySlot(index, double) => {
                    array.set(index, Element::Bytes(&double.text()));
                }
                _ => {}
            }
        }
        Ok(Some(array))
    }
}
