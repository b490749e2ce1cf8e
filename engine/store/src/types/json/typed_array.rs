//! An array of numbers of one type, side by side.

use std::ops::Range;

use super::number::{ElementType, Number};
use crate::compaction::Relocate;

/// A number that a method is given must be one that the type holds.
#[derive(Clone)]
pub(super) struct TypedArray {
    kind: ElementType,
    bytes: Vec<u8>,
    /// The bytes before this were removed, so that taking from the front moves nothing.
    start: usize,
}

impl TypedArray {
    pub(super) fn new(kind: ElementType, numbers: impl IntoIterator<Item = Number>) -> Self {
        let bytes = numbers.into_iter().flat_map(|number| kind.encode(number));
        Self::from_bytes(kind, bytes.collect())
    }

    pub(super) fn from_bytes(kind: ElementType, bytes: Vec<u8>) -> Self {
        Self { kind, bytes, start: 0 }
    }

    pub(super) fn kind(&self) -> ElementType {
        self.kind
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    pub(super) fn len(&self) -> usize {
        self.as_bytes().len() / self.kind.width()
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.bytes.capacity()
    }

    pub(super) fn get(&self, index: usize) -> Option<Number> {
        let bytes = self.as_bytes().chunks_exact(self.kind.width()).nth(index)?;
        Some(self.kind.decode(bytes))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Number> {
        self.as_bytes().chunks_exact(self.kind.width()).map(|bytes| self.kind.decode(bytes))
    }

    pub(super) fn push(&mut self, number: Number) {
        self.bytes.extend(self.kind.encode(number));
    }

    pub(super) fn set(&mut self, index: usize, number: Number) {
        let offset = self.offset(index);
        for (place, byte) in self.bytes[offset..].iter_mut().zip(self.kind.encode(number)) {
            *place = byte;
        }
    }

    pub(super) fn insert(&mut self, index: usize, numbers: impl Iterator<Item = Number>) {
        let offset = self.offset(index);
        self.bytes.splice(offset..offset, Self::new(self.kind, numbers).bytes);
    }

    pub(super) fn remove(&mut self, range: Range<usize>) {
        let removed = self.offset(range.start)..self.offset(range.end);
        if range.start == 0 {
            self.start = removed.end;
        } else {
            self.bytes.drain(removed);
        }
        if self.as_bytes().len() < self.bytes.capacity() / 4 {
            self.shrink_to_fit();
        }
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.bytes.drain(..self.start);
        self.start = 0;
        self.bytes.shrink_to_fit();
    }

    fn offset(&self, index: usize) -> usize {
        self.start + index * self.kind.width()
    }
}

impl Relocate for TypedArray {
    fn relocate(&mut self) {
        self.bytes.relocate();
    }
}
