//! Bytes that need no allocation if they are few, as most names and scalars are.

use std::ops::Deref;

use crate::compaction::Relocate;

const MAX_INLINE: usize = 22;

#[derive(Debug, Clone)]
pub(super) enum SmallBytes {
    Inline { len: u8, bytes: [u8; MAX_INLINE] },
    Boxed(Box<[u8]>),
}

impl SmallBytes {
    pub(super) fn concat(parts: &[&[u8]]) -> Self {
        if parts.iter().map(|part| part.len()).sum::<usize>() > MAX_INLINE {
            return Self::Boxed(parts.concat().into());
        }
        let mut bytes = [0; MAX_INLINE];
        let mut len = 0;
        for part in parts {
            bytes[len..][..part.len()].copy_from_slice(part);
            len += part.len();
        }
        Self::Inline { len: len as u8, bytes }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        match self {
            Self::Inline { .. } => 0,
            Self::Boxed(bytes) => bytes.len(),
        }
    }
}

impl From<&[u8]> for SmallBytes {
    fn from(bytes: &[u8]) -> Self {
        Self::concat(&[bytes])
    }
}

impl From<Vec<u8>> for SmallBytes {
    fn from(bytes: Vec<u8>) -> Self {
        if bytes.len() > MAX_INLINE { Self::Boxed(bytes.into()) } else { bytes[..].into() }
    }
}

impl Deref for SmallBytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Inline { len, bytes } => &bytes[..usize::from(*len)],
            Self::Boxed(bytes) => bytes,
        }
    }
}

impl PartialEq for SmallBytes {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Relocate for SmallBytes {
    fn relocate(&mut self) {
        if let Self::Boxed(bytes) = self {
            bytes.relocate();
        }
    }
}
