//! jemalloc, with a count of the bytes in use that is cheap enough to read before every request.
//!
//! It is safe to use in a forked child: jemalloc takes and resets its locks around the fork, and
//! counting takes none.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{io, ptr};

// AddressSanitizer watches only the system's allocator.
#[cfg(sanitized)]
use std::alloc::System as Jemalloc;
#[cfg(not(sanitized))]
use tikv_jemallocator::Jemalloc;

/// Threads count in different cache lines, so that those which load a dump do not slow each other.
const SHARDS: usize = 8;
const PAGE: usize = 4096;
/// The least step between sizes, which `.cargo/config.toml` sets.
const QUANTUM: usize = tikv_jemalloc_sys::MALLOC_ALIGNMENT;

/// jemalloc reads its options from this symbol. Free pages go back to the system promptly. A large
/// block gets no extra page to vary its alignment, as most are segments of tables. Arenas are few,
/// as each has a huge page that is partly used.
#[unsafe(export_name = "_rjem_malloc_conf")]
static OPTIONS: &u8 =
    &c"thp:always,dirty_decay_ms:50,cache_oblivious:false,narenas:2".to_bytes_with_nul()[0];

/// It wraps, as a thread may free more than it has allocated. The sum of all is right.
#[repr(align(128))]
struct Shard(AtomicUsize);

static USED: [Shard; SHARDS] = [const { Shard(AtomicUsize::new(0)) }; SHARDS];
static THREADS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// Has no destructor, so it can be used at any point of a thread's life without allocating.
    static SHARD: Cell<Option<&'static Shard>> = const { Cell::new(None) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to jemalloc as it came, and counting neither allocates nor unwinds.
unsafe impl GlobalAlloc for Counting {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are those that jemalloc needs.
        counted(unsafe { Jemalloc.alloc(layout) }, size_class(layout.size()))
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as in `alloc`.
        counted(unsafe { Jemalloc.alloc_zeroed(layout) }, size_class(layout.size()))
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        let growth = size_class(new_size).wrapping_sub(size_class(layout.size()));
        // SAFETY: as in `alloc`.
        counted(unsafe { Jemalloc.realloc(block, layout, new_size) }, growth)
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as in `alloc`.
        unsafe { Jemalloc.dealloc(block, layout) };
        count(size_class(layout.size()).wrapping_neg());
    }
}

#[inline]
fn counted(block: *mut u8, growth: usize) -> *mut u8 {
    if !block.is_null() {
        count(growth);
    }
    block
}

#[inline]
fn count(growth: usize) {
    let shard = SHARD.get().unwrap_or_else(|| {
        let shard = &USED[THREADS.fetch_add(1, Relaxed) % SHARDS];
        SHARD.set(Some(shard));
        shard
    });
    shard.0.fetch_add(growth, Relaxed);
}

/// What jemalloc sets aside for `size` bytes: it has four sizes to each doubling, and then one to
/// each page.
#[inline]
fn size_class(size: usize) -> usize {
    let step = if size <= 8 { 8 } else { (1 << (size - 1).ilog2() >> 2).clamp(QUANTUM, PAGE) };
    (size + step - 1) & !(step - 1)
}

/// The bytes in use.
#[inline]
pub(crate) fn used() -> usize {
    let sum = USED.iter().map(|shard| shard.0.load(Relaxed)).fold(0, usize::wrapping_add);
    // A free may be seen without its allocation, if that was counted in a shard already read.
    sum.cast_signed().max(0).cast_unsigned()
}

/// Gives all unused pages back to the system.
pub(crate) fn purge() -> io::Result<()> {
    // 4096 stands for every arena.
    let (name, none) = (c"arena.4096.purge", ptr::null_mut());
    // SAFETY: the name is a C string, and this control reads and writes no value.
    match unsafe { tikv_jemalloc_sys::mallctl(name.as_ptr(), none, none.cast(), none, 0) } {
        0 => Ok(()),
        code => Err(io::Error::from_raw_os_error(code)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn size_classes_are_the_allocators_own() {
        for size in (1..5000).chain((12..32).flat_map(|power| [1 << power, (1 << power) + 1])) {
            // SAFETY: this only computes, and the size is not 0.
            assert_eq!(size_class(size), unsafe { tikv_jemalloc_sys::nallocx(size, 0) }, "{size}");
        }
    }
}
