//! An array as a ring: the cursor goes round the indexes below a size that each insertion names.

use amber_rdb::Element;

use super::Array;

impl Array {
    /// Inserts into a ring of `size` indexes, which is at least one.
    pub fn insert_in_ring<'a>(&mut self, size: u64, values: impl IntoIterator<Item = Element<'a>>) {
        let span = self.span();
        let has_wrapped = self.cursor().is_some() && self.next_index() < span;
        if size < span || (size > span && has_wrapped) {
            *self = self.renumbered(size.min(span));
        }
        for value in values {
            let index = self.next_index() % size;
            self.set(index, value);
            self.seek(index + 1);
        }
    }

    /// What is at the last `count` indexes up to the cursor, the oldest first. Without a cursor
    /// they end at the highest index. It gives no more of them than the array has values.
    pub fn last_items(&self, count: u64) -> Vec<Option<Element<'_>>> {
        let count = count.min(self.count() as u64) as usize;
        let mut items = Vec::from_iter(self.backwards_from(self.cursor()).take(count));
        items.reverse();
        items
    }

    /// The newest values, from index 0 on. They end at a gap, or when there are `most` of them.
    fn renumbered(&self, most: u64) -> Self {
        let span = self.span();
        let newest = self.cursor().map(|cursor| cursor % span);
        let most = most.min(self.count() as u64) as usize;
        let kept = Vec::from_iter(self.backwards_from(newest).take(most).map_while(|item| item));
        let mut array = Self::default();
        array.seek(kept.len() as u64);
        for (index, value) in (0..).zip(kept.into_iter().rev()) {
            array.set(index, value);
        }
        array
    }

    /// Goes down from `start`, and round and round.
    fn backwards_from(&self, start: Option<u64>) -> impl Iterator<Item = Option<Element<'_>>> {
        let highest = self.span().saturating_sub(1);
        let before = move |index: &u64| Some(index.checked_sub(1).unwrap_or(highest));
        std::iter::successors(start.or(Some(highest)), before).map(|index| self.get(index))
    }
}
