//! One listpack of a list, and how large it may grow.

use amber_rdb::Element;
use amber_rdb::listpack::{FIRST_OFFSET, Listpack, ListpackDeque, ListpackRef, encoded_len};

use super::End;
use crate::Limits;

/// What a node may hold, unless that is a single element.
#[derive(Clone, Copy)]
pub(super) struct NodeLimit {
    elements: usize,
    pub(super) bytes: usize,
}

impl NodeLimit {
    #[inline]
    pub(super) fn new(limits: &Limits) -> Self {
        match limits.list_max_listpack_size {
            count @ 0.. => Self { elements: count.max(1) as usize, bytes: 8192 },
            level => Self { elements: usize::MAX, bytes: 2048 << level.unsigned_abs().min(5) },
        }
    }

    pub(super) fn half(self) -> Self {
        Self { elements: self.elements / 2, bytes: self.bytes / 2 }
    }

    #[inline]
    pub(super) fn allows(self, pack: ListpackRef<'_>) -> bool {
        self.allows_more(pack, 0, 0)
    }

    #[inline]
    pub(super) fn allows_adding(self, pack: ListpackRef<'_>, element: Element<'_>) -> bool {
        self.allows_more(pack, 1, encoded_len(element))
    }

    pub(super) fn allows_joining(self, pack: ListpackRef<'_>, other: ListpackRef<'_>) -> bool {
        self.allows_more(pack, other.len(), other.end_offset() - FIRST_OFFSET)
    }

    #[inline]
    fn allows_more(self, pack: ListpackRef<'_>, elements: usize, bytes: usize) -> bool {
        pack.byte_len() + bytes <= self.bytes && pack.len() + elements <= self.elements
    }
}

/// A listpack that gives back its buffer as it empties.
#[derive(Clone, Default)]
pub(super) struct Node(pub(super) ListpackDeque);

impl Node {
    pub(super) fn of(element: Element<'_>) -> Self {
        let mut node = Self::default();
        node.0.insert(FIRST_OFFSET, element, 0);
        node
    }

    /// What pushing `words` at `end` makes of an empty node, unless they may be too many for one.
    pub(super) fn of_pushed(end: End, words: &[&[u8]], limit: NodeLimit) -> Option<Self> {
        // This bounds the work that is lost if the listpack turns out too large.
        if words.iter().map(|word| word.len() + 1).sum::<usize>() > limit.bytes {
            return None;
        }
        let mut elements = Vec::from_iter(words.iter().map(|word| Element::new(word)));
        if end == End::Front {
            elements.reverse();
        }
        let pack = Listpack::from_elements(&elements);
        limit.allows(pack.view()).then(|| Self(pack.view().into()))
    }

    #[inline]
    pub(super) fn view(&self) -> ListpackRef<'_> {
        self.0.view()
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.view().len()
    }

    #[inline]
    pub(super) fn push(&mut self, end: End, element: Element<'_>, spare: usize) {
        let offset = match end {
            End::Front => FIRST_OFFSET,
            End::Back => self.view().end_offset(),
        };
        self.0.insert(offset, element, spare);
    }

    /// Removes `count` elements from number `index` on. They must be there.
    #[inline]
    pub(super) fn remove(&mut self, index: usize, count: usize) {
        let view = self.view();
        self.0.remove(view.offset_of(index)..view.offset_of(index + count), count);
        self.release_if_mostly_empty();
    }

    /// Removes up to `most` elements equal to `needle`, those nearest to `end`, and counts them.
    pub(super) fn remove_equal(&mut self, needle: Element<'_>, end: End, most: usize) -> usize {
        let matches = self.view().iter().filter(|&element| element == needle).count();
        let removed = matches.min(most);
        if removed > 0 {
            let first = if end == End::Front { 0 } else { matches - removed };
            let mut seen = 0;
            self.0.retain(|element| {
                let is_match = element == needle;
                seen += usize::from(is_match);
                !(is_match && (first..first + removed).contains(&(seen - 1)))
            });
            self.release_if_mostly_empty();
        }
        removed
    }

    /// For a node that is not expected to grow any more.
    pub(super) fn release_room(&mut self) {
        let size = self.view().byte_len();
        self.release_above(size + size / 16);
    }

    #[inline]
    fn release_if_mostly_empty(&mut self) {
        self.release_above(self.view().byte_len() * 3);
    }

    #[inline]
    fn release_above(&mut self, capacity: usize) {
        /// Less is not worth a new allocation.
        const TRIFLE: usize = 64;
        if self.0.capacity() > capacity + TRIFLE {
            self.0.shrink_to_fit();
        }
    }
}
