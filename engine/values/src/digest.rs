//! The hash from which digests of values are made.

use amber_rdb::Element;
use amber_rdb::stream::StreamId;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A chain of hashes, each the seed of the next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Digest(pub u64);

impl Digest {
    pub fn bytes(self, bytes: &[u8]) -> Self {
        self.number(xxh3_64_with_seed(bytes, self.0))
    }

    pub fn number(self, number: u64) -> Self {
        Self(xxh3_64_with_seed([self.0, number].map(u64::to_le_bytes).as_flattened(), 0))
    }

    pub fn unordered(self, all: impl IntoIterator<Item = Self>) -> Self {
        self.number(all.into_iter().fold(0, |sum, one| sum.wrapping_add(one.0)))
    }

    pub fn expiry(self, expires_at: Option<i64>) -> Self {
        expires_at.map_or(self, |at| self.number(at.cast_unsigned()))
    }

    pub fn element(self, element: Element<'_>) -> Self {
        self.bytes(&element.text())
    }

    /// Adding zero turns -0 into 0, as a listpack does.
    pub fn score(self, score: f64) -> Self {
        self.number((score + 0.0).to_bits())
    }

    pub fn id(self, id: StreamId) -> Self {
        self.number(id.ms).number(id.seq)
    }
}
