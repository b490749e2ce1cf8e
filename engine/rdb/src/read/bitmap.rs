//! Roaring bitmaps, in the 64-bit portable form of RoaringFormatSpec, as the strings that `SETBIT`
//! would make of their offsets.

use std::ops::RangeInclusive;

use roaring::RoaringBitmap;

use crate::Malformed;

/// The longest string that a server takes by default. Its bits have offsets of 32 bits.
pub(super) const MAX_STRING_LEN: u64 = 512 << 20;

const BROKEN: Malformed = Malformed("a Roaring bitmap is broken");

/// Validates a bitmap that is `len` bytes long as a string, and returns its offsets below 2³².
pub(super) fn parse(stored: &[u8], len: u64) -> Result<RoaringBitmap, Malformed> {
    // `RoaringTreemap` would let a repeated bucket replace the earlier one.
    let (count, mut rest) = stored.split_first_chunk().ok_or(BROKEN)?;
    let mut lowest = RoaringBitmap::new();
    let mut previous = None;
    for _ in 0..u64::from_le_bytes(*count) {
        let (high, bucket) = rest.split_first_chunk().ok_or(BROKEN)?;
        let high = u32::from_le_bytes(*high);
        if previous.replace(high) >= Some(high) {
            return Err(BROKEN);
        }
        rest = bucket;
        let bucket = RoaringBitmap::deserialize_from(&mut rest).map_err(|_| BROKEN)?;
        let last_offset = bucket.max().map(|low| u64::from(high) << 32 | u64::from(low));
        if last_offset.is_some_and(|offset| offset / 8 >= len) {
            return Err(Malformed("a Roaring bitmap has a bit past its length"));
        }
        if high == 0 {
            lowest = bucket;
        }
    }
    if rest.is_empty() { Ok(lowest) } else { Err(BROKEN) }
}

/// The string of `len` bytes that has these bits, all of which lie within it.
pub(super) fn expand(offsets: &RoaringBitmap, len: usize) -> Vec<u8> {
    let mut string = vec![0; len];
    let mut offsets = offsets.iter();
    while let Some(run) = offsets.next_range() {
        set_run(&mut string, run);
    }
    string
}

/// Offset 0 is the highest bit of the first byte.
fn set_run(string: &mut [u8], run: RangeInclusive<u32>) {
    let from_first = 0xFF_u8 >> (run.start() % 8);
    let up_to_last = 0xFF_u8 << (7 - run.end() % 8);
    match &mut string[*run.start() as usize / 8..=*run.end() as usize / 8] {
        [only] => *only |= from_first & up_to_last,
        [first, between @ .., last] => {
            *first |= from_first;
            between.fill(0xFF);
            *last |= up_to_last;
        }
        [] => {}
    }
}
