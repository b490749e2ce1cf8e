//! The memory that a large request arrived in, which its value may keep instead of a copy.

use bytes::Bytes;

/// By default there is none, and every value is copied.
#[derive(Clone, Default)]
pub struct InputBlock(Option<Bytes>);

impl InputBlock {
    pub fn new(block: Bytes) -> Self {
        Self(Some(block))
    }

    /// Whether keeping a block of `block_len` bytes for the sake of `len` wastes little.
    #[inline]
    pub fn is_worth_keeping(len: usize, block_len: usize) -> bool {
        len >= block_len - block_len / 64
    }

    /// The word itself, if it lies in the block and nearly fills it.
    #[inline]
    pub(crate) fn keep(&self, word: &[u8]) -> Option<Bytes> {
        let block = self.0.as_ref()?;
        let is_inside = block.as_ptr_range().contains(&word.as_ptr());
        let is_kept = is_inside && Self::is_worth_keeping(word.len(), block.len());
        is_kept.then(|| block.slice_ref(word))
    }
}
