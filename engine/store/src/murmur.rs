//! Austin Appleby's MurmurHash2 in 64 and 32 bits, which Redis's probabilistic types are defined by.

const MULTIPLIER: u64 = 0xc6a4_a793_5bd1_e995;

pub(crate) fn murmur64a(bytes: &[u8], seed: u64) -> u64 {
    let spread = |word: u64| word ^ (word >> 47);
    let (words, rest) = bytes.as_chunks();
    let mut hash = seed ^ (bytes.len() as u64).wrapping_mul(MULTIPLIER);
    for word in words {
        let word = spread(u64::from_le_bytes(*word).wrapping_mul(MULTIPLIER));
        hash = (hash ^ word.wrapping_mul(MULTIPLIER)).wrapping_mul(MULTIPLIER);
    }
    if !rest.is_empty() {
        let word = rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        hash = (hash ^ word).wrapping_mul(MULTIPLIER);
    }
    spread(spread(hash).wrapping_mul(MULTIPLIER))
}

pub(crate) fn murmur32(bytes: &[u8], seed: u32) -> u32 {
    const MULTIPLIER: u32 = 0x5bd1_e995;
    let (words, rest) = bytes.as_chunks();
    let mut hash = seed ^ bytes.len() as u32;
    for word in words {
        let word = u32::from_le_bytes(*word).wrapping_mul(MULTIPLIER);
        hash = hash.wrapping_mul(MULTIPLIER) ^ (word ^ (word >> 24)).wrapping_mul(MULTIPLIER);
    }
    if !rest.is_empty() {
        let word = rest.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte));
        hash = (hash ^ word).wrapping_mul(MULTIPLIER);
    }
    hash = (hash ^ (hash >> 13)).wrapping_mul(MULTIPLIER);
    hash ^ (hash >> 15)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// SMHasher's check: the hash of the hashes of 256 keys, each under its own seed.
    #[test]
    fn gives_the_published_verification_values() {
        let key: Vec<u8> = (0..=255).collect();
        let hash = |len: usize| murmur64a(&key[..len], 256 - len as u64).to_le_bytes();
        let hashes: Vec<u8> = (0..256).flat_map(hash).collect();
        assert_eq!(murmur64a(&hashes, 0) as u32, 0x1f0d_3804);

        let hash = |len: usize| murmur32(&key[..len], 256 - len as u32).to_le_bytes();
        let hashes: Vec<u8> = (0..256).flat_map(hash).collect();
        assert_eq!(murmur32(&hashes, 0), 0x2786_4c1e);
    }
}
