//! The sizes of small blocks: each from 8 to 64 bytes, then 32 to each doubling.

use std::alloc::Layout;

/// A free block holds a pointer while it is in a list.
const SMALLEST: usize = 8;
pub(super) const LARGEST: usize = 2048;
pub(super) const MAX_ALIGN: usize = 16;
const STEPS: usize = 32;
pub(super) const CLASSES: usize = Class::holding(LARGEST).0 + 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::memory) struct Class(usize);

impl Class {
    /// `None` if the block is not small. Steps are powers of two, so the size of the class is a
    /// multiple of the layout's alignment.
    #[inline]
    pub(in crate::memory) fn of(layout: Layout) -> Option<Self> {
        let is_small = layout.size() <= LARGEST && layout.align() <= MAX_ALIGN;
        is_small.then(|| Self::holding(layout.pad_to_align().size()))
    }

    #[inline]
    const fn holding(size: usize) -> Self {
        let last = if size < SMALLEST { SMALLEST } else { size } - 1;
        let shift = (last | STEPS).ilog2() - STEPS.ilog2();
        Self(shift as usize * STEPS + (last >> shift) - (SMALLEST - 1))
    }

    pub(super) fn all() -> impl Iterator<Item = Self> {
        (0..CLASSES).map(Self)
    }

    #[inline]
    pub(super) fn index(self) -> usize {
        self.0
    }

    #[inline]
    pub(in crate::memory) fn size(self) -> usize {
        let rank = self.0 + (SMALLEST - 1);
        let shift = (rank / STEPS).saturating_sub(1);
        (rank - shift * STEPS + 1) << shift
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_layout_gets_the_least_class_that_holds_and_aligns_it() {
        for align in [1, 2, 4, 8, MAX_ALIGN] {
            for size in 1..=LARGEST {
                let class = Class::of(Layout::from_size_align(size, align).unwrap());
                let suits =
                    |class: &Class| class.size() >= size && class.size().is_multiple_of(align);
                assert_eq!(class.map(Class::size), Class::all().find(suits).map(Class::size));
                assert!(class.is_some());
            }
        }
    }
}
