//! The header of an entry, and where it places the other parts.
//!
//! ```text
//! | 16 bits: inline length (9), key length (6), has expiry (1) | access: 24 bits | lengths? |
//! ```
//!
//! The highest inline length says that there is an object. The highest key length says that the
//! real lengths follow in 32 bits: the key's, or without an object the key's and the value's.

use std::alloc::Layout;

use crate::Millis;

pub(super) const ACCESS_AT: usize = 2;
pub(super) const LENGTHS_AT: usize = 5;
const OBJECT_MARK: usize = 0x1ff;
const LONG_MARK: usize = 0x3f;

#[derive(Clone, Copy)]
pub(super) struct Header {
    pub(super) has_object: bool,
    pub(super) has_expiry: bool,
    is_long: bool,
    pub(super) key_len: usize,
    /// 0 if there is an object.
    pub(super) inline_len: usize,
}

impl Header {
    /// No `inline_len` stands for an object. Panics if the lengths need more than 32 bits.
    #[inline]
    pub(super) fn new(key_len: usize, inline_len: Option<usize>, has_expiry: bool) -> Self {
        let (has_object, inline_len) = (inline_len.is_none(), inline_len.unwrap_or(0));
        let longest = if has_object { u32::MAX as usize } else { 0xffff };
        assert!(key_len.max(inline_len) <= longest, "a key is shorter than 4 GiB");
        let is_long = key_len >= LONG_MARK || inline_len >= OBJECT_MARK;
        Self { has_object, has_expiry, is_long, key_len, inline_len }
    }

    /// The first 16 bits, and the lengths if they do not fit in those.
    #[inline]
    pub(super) fn encode(self) -> (u16, Option<u32>) {
        let (key, inline) =
            if self.is_long { (LONG_MARK, 0) } else { (self.key_len, self.inline_len) };
        let inline = if self.has_object { OBJECT_MARK } else { inline };
        let bits = inline << 7 | key << 1 | usize::from(self.has_expiry);
        (bits as u16, self.is_long.then_some((self.key_len | self.inline_len << 16) as u32))
    }

    /// Asks for `lengths` only if `encode` gave some.
    #[inline]
    pub(super) fn decode(bits: u16, lengths: impl FnOnce() -> u32) -> Self {
        let (key, inline) = (usize::from(bits >> 1) & LONG_MARK, usize::from(bits >> 7));
        let (has_object, is_long) = (inline == OBJECT_MARK, key == LONG_MARK);
        let (key_len, inline_len) = match (is_long.then(lengths), has_object) {
            (None, false) => (key, inline),
            (None, true) => (key, 0),
            (Some(lengths), false) => (lengths as usize & 0xffff, lengths as usize >> 16),
            (Some(lengths), true) => (lengths as usize, 0),
        };
        Self { has_object, has_expiry: bits & 1 != 0, is_long, key_len, inline_len }
    }

    pub(super) fn with_expiry(self, has_expiry: bool) -> Self {
        Self { has_expiry, ..self }
    }

    /// How many bytes of the allocation precede the header. The other offsets count from there.
    #[inline]
    pub(super) fn lead<O>(self) -> usize {
        usize::from(self.has_object) * size_of::<O>()
    }

    #[inline]
    pub(super) fn expiry_at(self) -> usize {
        LENGTHS_AT + usize::from(self.is_long) * size_of::<u32>()
    }

    #[inline]
    pub(super) fn key_at(self) -> usize {
        self.expiry_at() + usize::from(self.has_expiry) * size_of::<Millis>()
    }

    /// Only an object needs alignment, so a string takes no padding.
    #[inline]
    pub(super) fn layout<O>(self) -> Layout {
        let size = self.lead::<O>() + self.key_at() + self.key_len + self.inline_len;
        let align = if self.has_object { align_of::<O>() } else { 1 };
        Layout::from_size_align(size, align).expect("lengths fit in 32 bits")
    }
}
