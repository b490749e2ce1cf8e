//! The tools' allocator: the system's, but for how it fails.
//!
//! A value is held whole, and a small file can decompress to a huge one. Rust would abort when
//! memory is refused. An error from the reader would be worse, as it could pass for damage.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

use crate::warn;

/// Ends the tool with a message and exit code 2 when the system gives no more memory.
pub struct ExitWhenExhausted;

// SAFETY: every call goes to the system's allocator unchanged, and `granted` does not unwind.
unsafe impl GlobalAlloc for ExitWhenExhausted {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are those that the system's allocator needs.
        granted(unsafe { System.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as in `alloc`.
        granted(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: as in `alloc`.
        granted(unsafe { System.realloc(block, layout, new_size) }, new_size)
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as in `alloc`.
        unsafe { System.dealloc(block, layout) }
    }
}

#[inline]
fn granted(block: *mut u8, size: usize) -> *mut u8 {
    if block.is_null() { exit(size) } else { block }
}

/// Allocates nothing.
#[cold]
fn exit(size: usize) -> ! {
    warn(format_args!(
        "out of memory: the system refused {size} bytes. The input may hold, or decompress to, a \
         value that large. If it should, raise `ulimit -d` or use a machine with more memory"
    ));
    // SAFETY: it only ends the process. Unlike `exit`, it runs nothing that might allocate.
    unsafe { libc::_exit(2) }
}
