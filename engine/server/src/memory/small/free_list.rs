//! Unused blocks, linked through their own bytes.

use std::ptr::NonNull;

pub(super) type Block = NonNull<u8>;

/// A stack of unused blocks, each of which begins with the address of the next.
pub(super) struct FreeList(Option<Block>);

impl FreeList {
    pub(super) const fn new() -> Self {
        Self(None)
    }

    /// # Safety
    /// The block has room for a pointer, and belongs to the list from now on.
    #[inline]
    pub(super) unsafe fn push(&mut self, block: Block) {
        // SAFETY: the caller's promise.
        unsafe { block.cast().write_unaligned(self.0.replace(block)) };
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<Block> {
        let block = self.0?;
        // SAFETY: `push` wrote it, and the block has been the list's since.
        self.0 = unsafe { block.cast().read_unaligned() };
        Some(block)
    }
}
