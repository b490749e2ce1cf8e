//! An open array. It is typed from its first element on if that is a number, widens to hold the
//! others, and once it is plain stays so until it is empty.

use std::collections::VecDeque;
use std::ops::Range;

use super::node::Node;
use super::number::{ElementType, Number};
use super::typed_array::TypedArray;
use crate::compaction::Relocate;

/// To remove more elements than this, one pass over all is quicker than moving the rest each time.
const MAX_REMOVED_SINGLY: usize = 16;

pub(super) enum Array {
    /// `held` is the sum of the items' heap bytes.
    Plain { items: VecDeque<Node>, held: usize },
    /// Never empty.
    Typed(TypedArray),
}

impl Default for Array {
    fn default() -> Self {
        Self::plain([])
    }
}

impl Clone for Array {
    /// Counts anew, as copies have no spare capacity.
    fn clone(&self) -> Self {
        match self {
            Self::Plain { items, .. } => Self::plain(items.iter().cloned()),
            Self::Typed(numbers) => Self::Typed(numbers.clone()),
        }
    }
}

impl Array {
    pub(super) fn plain(items: impl IntoIterator<Item = Node>) -> Self {
        let items: VecDeque<Node> = items.into_iter().collect();
        Self::Plain { held: items.iter().map(Node::heap_bytes).sum(), items }
    }

    pub(super) fn len(&self) -> usize {
        match self {
            Self::Plain { items, .. } => items.len(),
            Self::Typed(numbers) => numbers.len(),
        }
    }

    pub(super) fn element_type(&self) -> Option<ElementType> {
        match self {
            Self::Plain { .. } => None,
            Self::Typed(numbers) => Some(numbers.kind()),
        }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        match self {
            Self::Plain { items, held } => items.capacity() * size_of::<Node>() + held,
            Self::Typed(numbers) => numbers.heap_bytes(),
        }
    }

    pub(super) fn push(&mut self, item: Node) {
        match item.value().as_number() {
            Some(number) => self.push_number(number, None),
            None => self.push_plain(item),
        }
    }

    /// An empty array takes the type `first`, which must hold the number, or else the narrowest.
    pub(super) fn push_number(&mut self, number: Number, first: Option<ElementType>) {
        if self.len() == 0 {
            let kind = first.unwrap_or_else(|| ElementType::of(number));
            *self = Self::Typed(TypedArray::new(kind, [number]));
            return;
        }
        self.widen_for(Some(number));
        match self {
            Self::Typed(numbers) => numbers.push(number),
            Self::Plain { .. } => self.push_plain(Node::number(number)),
        }
    }

    /// `index` is at most the length.
    pub(super) fn insert(&mut self, index: usize, new: Vec<Node>) {
        if index == self.len() {
            return new.into_iter().for_each(|item| self.push(item));
        }
        new.iter().for_each(|item| self.widen_for(item.value().as_number()));
        match self {
            Self::Typed(numbers) => {
                numbers.insert(index, new.iter().filter_map(|item| item.value().as_number()));
            }
            Self::Plain { items, held } => {
                *held += new.iter().map(Node::heap_bytes).sum::<usize>();
                items.rotate_left(index);
                new.into_iter().rev().for_each(|item| items.push_front(item));
                items.rotate_right(index);
            }
        }
    }

    /// Lends an element to `change`. That of a typed array is stored again as if it were new.
    pub(super) fn change<R>(
        &mut self,
        index: usize,
        change: impl FnOnce(&mut Node) -> R,
    ) -> Option<R> {
        match self {
            Self::Plain { items, held } => Some(items.get_mut(index)?.counted_in(held, change)),
            Self::Typed(numbers) => {
                let mut item = Node::number(numbers.get(index)?);
                let result = change(&mut item);
                self.store(index, item);
                Some(result)
            }
        }
    }

    /// Hands each element in `range` to `removed`, unless the array is typed.
    pub(super) fn remove(&mut self, range: Range<usize>, mut removed: impl FnMut(Node)) {
        match self {
            Self::Typed(numbers) if range.len() == numbers.len() => *self = Self::default(),
            Self::Typed(numbers) => numbers.remove(range),
            Self::Plain { items, held } => {
                for item in items.drain(range) {
                    *held -= item.heap_bytes();
                    removed(item);
                }
                if items.len() < items.capacity() / 4 {
                    items.shrink_to_fit();
                }
            }
        }
    }

    /// Removes at each of `indexes`, which ascend, from the highest down.
    /// So an index that is repeated also removes the element that takes its place.
    pub(super) fn remove_each(&mut self, indexes: &[usize], mut removed: impl FnMut(Node)) {
        if indexes.len() <= MAX_REMOVED_SINGLY {
            for &index in indexes.iter().rev() {
                self.remove(index.min(self.len())..self.len().min(index + 1), &mut removed);
            }
            return;
        }
        let mut position = 0;
        let mut pending = indexes.iter().peekable();
        let mut goes = || {
            position += 1;
            pending.next_if(|&&index| index < position).is_some()
        };
        match std::mem::take(self) {
            Self::Typed(numbers) => {
                let kept = numbers.iter().filter(|_| !goes());
                kept.for_each(|number| self.push_number(number, Some(numbers.kind())));
            }
            Self::Plain { items, .. } => {
                for item in items {
                    if goes() { removed(item) } else { self.push_plain(item) }
                }
            }
        }
        self.shrink_to_fit();
    }

    pub(super) fn shrink_to_fit(&mut self) {
        match self {
            Self::Plain { items, .. } => items.shrink_to_fit(),
            Self::Typed(numbers) => numbers.shrink_to_fit(),
        }
    }

    pub(super) fn push_plain(&mut self, item: Node) {
        self.widen_for(None);
        if let Self::Plain { items, held } = self {
            *held += item.heap_bytes();
            items.push_back(item);
        }
    }

    fn store(&mut self, index: usize, item: Node) {
        if self.len() == 1 {
            *self = Self::default();
            return self.push(item);
        }
        let number = item.value().as_number();
        self.widen_for(number);
        match (self, number) {
            (Self::Typed(numbers), Some(number)) => numbers.set(index, number),
            (Self::Plain { items, held }, _) => items[index].counted_in(held, |old| *old = item),
            (Self::Typed(_), None) => unreachable!("it was made plain"),
        }
    }

    /// Makes it able to take `number`, or with `None` any value.
    fn widen_for(&mut self, number: Option<Number>) {
        let Self::Typed(numbers) = self else { return };
        match number.and_then(|number| numbers.kind().widened_for(number)) {
            Some(kind) if kind == numbers.kind() => {}
            Some(kind) => *numbers = TypedArray::new(kind, numbers.iter()),
            None => *self = Self::plain(numbers.iter().map(Node::number)),
        }
    }
}

impl Relocate for Array {
    fn relocate(&mut self) {
        match self {
            Self::Plain { items, .. } => items.relocate(),
            Self::Typed(numbers) => numbers.relocate(),
        }
    }
}
