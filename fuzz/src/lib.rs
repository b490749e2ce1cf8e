//! What the targets share: a bound on memory, an engine without a server, and a group.

pub mod group;
mod session;

use amber_rdb::{Reader, Record};
use peak_alloc::PeakAlloc;

pub use session::Session;

#[global_allocator]
static ALLOCATOR: PeakAlloc = PeakAlloc;

/// Buffers and empty tables, which any input may need.
const BASE_BYTES: usize = 16 << 20;
/// LZF expands up to 88 times, and each two of those bytes may become an element in a table.
const BYTES_PER_INPUT_BYTE: usize = 4096;

/// Runs `work`, and fails if it takes more memory than the size of `input` justifies.
pub fn within_memory(input: &[u8], work: impl FnOnce()) {
    ALLOCATOR.reset_peak_usage();
    let before = ALLOCATOR.current_usage();
    work();
    let taken = ALLOCATOR.peak_usage().saturating_sub(before);
    let justified = BASE_BYTES + input.len() * BYTES_PER_INPUT_BYTE;
    assert!(taken <= justified, "{taken} bytes were allocated for an input of {}", input.len());
}

/// Whether a dump has Roaring bitmaps that rightly take far more memory as strings than as input.
pub fn has_long_bitmaps(input: &[u8]) -> bool {
    let Ok(mut reader) = Reader::new(input) else { return false };
    let mut total = 0_u64;
    while let Ok(Some(record)) = reader.next_record() {
        if let Record::Key(_, value) = record {
            total = total.saturating_add(value.bitmap_len().unwrap_or(0));
        }
    }
    total > 1 << 16
}
