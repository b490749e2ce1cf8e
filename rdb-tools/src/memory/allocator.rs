//! The allocators' size classes, which are what `used_memory` counts.

/// jemalloc's, as Redis and Valkey build it: steps of 8 bytes up to 64, then four sizes to each doubling.
pub(super) fn block(size: u64) -> u64 {
    let size = size.max(8);
    size.next_multiple_of(((1 << (size - 1).ilog2()) / 4).max(8))
}

/// AmberKV's: steps of 1 byte up to 64, 32 sizes to each doubling up to 2 KiB, and then jemalloc's.
pub(super) fn fine_block(size: u64) -> u64 {
    match size.max(8) {
        size @ ..=2048 => size.next_multiple_of(((1 << (size - 1).ilog2()) / 32).max(1)),
        size => block(size),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_round_up_to_their_class() {
        let sizes = [1, 8, 17, 50, 64, 65, 129, 4097, 1 << 20];
        assert_eq!(sizes.map(block), [8, 8, 24, 56, 64, 80, 160, 5120, 1 << 20]);
        assert_eq!(sizes.map(fine_block), [8, 8, 17, 50, 64, 66, 132, 5120, 1 << 20]);
    }
}
