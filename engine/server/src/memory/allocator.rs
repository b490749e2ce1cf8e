//! The global allocator: `small` for small blocks and jemalloc for the rest, with a count of the
//! bytes in use that is cheap enough to read before every request.
//!
//! It is safe to use in a forked child: both take and reset their locks around the fork, and
//! counting takes none.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::io;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

// AddressSanitizer watches only the system's allocator.
#[cfg(sanitized)]
use std::alloc::System as Jemalloc;
#[cfg(not(sanitized))]
use tikv_jemallocator::Jemalloc;

use super::medium;
use super::small::{self, Class};

/// Threads count in different cache lines, so that those which load a dump do not slow each other.
const SHARDS: usize = 8;
const PAGE: usize = 4096;
/// The least step between jemalloc's sizes.
const QUANTUM: usize = tikv_jemalloc_sys::MALLOC_ALIGNMENT;

/// jemalloc reads its options from this symbol. Free pages go back to the system promptly. A large
/// block gets no extra page to vary its alignment, as most are segments of tables, and no thread
/// keeps a freed one. There is one arena
/// beside that of the slabs, as each has a huge page that is partly used.
#[unsafe(export_name = "_rjem_malloc_conf")]
static OPTIONS: &u8 =
    &c"thp:always,dirty_decay_ms:50,cache_oblivious:false,narenas:1,tcache_max:16384"
        .to_bytes_with_nul()[0];

/// It wraps, as a thread may free more than it has allocated. The sum of all is right.
#[repr(align(128))]
struct Shard(AtomicUsize);

static USED: [Shard; SHARDS] = [const { Shard(AtomicUsize::new(0)) }; SHARDS];
static THREADS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// Has no destructor, so it can be used at any point of a thread's life without allocating.
    static SHARD: Cell<Option<&'static Shard>> = const { Cell::new(None) };
    /// What has been moved so far, while the thread is in [`compacting`].
    static MOVES: Cell<Option<Moves>> = const { Cell::new(None) };
}

#[derive(Clone, Copy, Default)]
pub(super) struct Moves {
    pub(super) blocks: u64,
    pub(super) bytes: usize,
    /// The blocks that were offered, and stayed.
    pub(super) misses: u64,
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: a block's layout alone decides which allocator has it, so it goes back to the one that
// it came from. Counting neither allocates nor unwinds.
unsafe impl GlobalAlloc for Counting {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let block = match slab_class(layout) {
            Some(class) => small::allocate(class).map_or(ptr::null_mut(), NonNull::as_ptr),
            // SAFETY: the caller's promises are those that jemalloc needs.
            None => unsafe { Jemalloc.alloc(layout) },
        };
        counted(block, footprint(layout))
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as in `alloc`, and a block has at least the size that was asked for.
        unsafe {
            if slab_class(layout).is_none() {
                return counted(Jemalloc.alloc_zeroed(layout), footprint(layout));
            }
            let block = self.alloc(layout);
            if !block.is_null() {
                block.write_bytes(0, layout.size());
            }
            block
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller promises that the block has `layout` and that the new one is valid.
        unsafe {
            if new_size == layout.size() {
                return relocate(NonNull::new_unchecked(block), layout).as_ptr();
            }
            let new = Layout::from_size_align_unchecked(new_size, layout.align());
            match (slab_class(layout), slab_class(new)) {
                (None, None) => {
                    let growth = footprint(new).wrapping_sub(footprint(layout));
                    counted(Jemalloc.realloc(block, layout, new_size), growth)
                }
                (old_class, new_class) if old_class == new_class => block,
                _ => {
                    let moved = self.alloc(new);
                    if !moved.is_null() {
                        moved.copy_from_nonoverlapping(block, layout.size().min(new_size));
                        self.dealloc(block, layout);
                    }
                    moved
                }
            }
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller promises that the block was allocated with this layout.
        unsafe {
            match slab_class(layout) {
                Some(class) => small::free(class, NonNull::new_unchecked(block)),
                None => Jemalloc.dealloc(block, layout),
            }
        }
        count(footprint(layout).wrapping_neg());
    }
}

/// During `work`, this thread's `realloc` to an unchanged size moves a block out of a sparse slab.
pub(super) fn compacting(work: impl FnOnce()) -> Moves {
    MOVES.set(Some(Moves::default()));
    work();
    MOVES.take().unwrap_or_default()
}

/// Returns where the block is now.
///
/// # Safety
/// The block was allocated with this layout, and only the result is used from now on.
#[cold]
unsafe fn relocate(block: NonNull<u8>, layout: Layout) -> NonNull<u8> {
    let Some(mut moves) = MOVES.get().filter(|_| !cfg!(sanitized)) else { return block };
    // SAFETY: the caller's promise, and the layout says which allocator has the block.
    let moved = unsafe {
        match slab_class(layout) {
            Some(class) => small::relocate(class, block),
            None => medium::relocate(block, layout),
        }
    };
    if moved.is_some() {
        moves.blocks += 1;
        moves.bytes += layout.size();
    } else {
        moves.misses += 1;
    }
    MOVES.set(Some(moves));
    moved.unwrap_or(block)
}

/// AddressSanitizer would see a slab as one block, so under it there are none.
#[inline]
fn slab_class(layout: Layout) -> Option<Class> {
    Class::of(layout).filter(|_| !cfg!(sanitized))
}

#[inline]
fn footprint(layout: Layout) -> usize {
    Class::of(layout).map_or_else(|| size_class(layout.size()), Class::size)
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
    small::release_cache();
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
