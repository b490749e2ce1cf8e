//! One value of an array, with its place in its slice.

use amber_rdb::Element;

use crate::compaction::Relocate;

const INLINE_LEN: usize = 12;

#[derive(Clone)]
pub(super) enum Slot {
    Integer { offset: u16, number: i64 },
    Inline { offset: u16, len: u8, bytes: [u8; INLINE_LEN] },
    // The second box makes the pointer thin.
    Long { offset: u16, bytes: Box<Box<[u8]>> },
}

const _: () = assert!(size_of::<Slot>() == 16);

impl Slot {
    pub(super) fn new(offset: u16, value: Element<'_>) -> Self {
        if let Some(number) = value.as_int() {
            return Self::Integer { offset, number };
        }
        let text = value.text();
        let mut bytes = [0; INLINE_LEN];
        match bytes.get_mut(..text.len()) {
            Some(room) => {
                room.copy_from_slice(&text);
                Self::Inline { offset, len: text.len() as u8, bytes }
            }
            None => Self::Long { offset, bytes: Box::new(Box::from(&*text)) },
        }
    }

    pub(super) fn offset(&self) -> u16 {
        match *self {
            Self::Integer { offset, .. }
            | Self::Inline { offset, .. }
            | Self::Long { offset, .. } => offset,
        }
    }

    pub(super) fn value(&self) -> Element<'_> {
        match self {
            Self::Integer { number, .. } => Element::Int(*number),
            Self::Inline { len, bytes, .. } => Element::Bytes(&bytes[..usize::from(*len)]),
            Self::Long { bytes, .. } => Element::Bytes(bytes),
        }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        match self {
            Self::Long { bytes, .. } => size_of::<Box<[u8]>>() + bytes.len(),
            _ => 0,
        }
    }
}

impl Relocate for Slot {
    fn relocate(&mut self) {
        if let Self::Long { bytes, .. } = self {
            bytes.relocate();
            (**bytes).relocate();
        }
    }
}
