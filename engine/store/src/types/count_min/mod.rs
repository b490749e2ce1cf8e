//! Count-min sketches (Cormode and Muthukrishnan, 2005), with the same counters as RedisBloom's.
//!
//! An item has one counter in each row. Other items can only raise those, so the lowest is the
//! best estimate.

mod value;

use super::sketch::zeros;
use crate::murmur::murmur32;

/// Little-endian, so that a save need not copy them.
type Counter = [u8; 4];

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum CountMinError {
    #[error("there is no room for a sketch of that size")]
    TooLarge,
    #[error("the counters do not fill that width and depth")]
    Invalid,
    #[error("the sketches differ in width or depth")]
    Unequal,
    #[error("a counter would be negative or too large")]
    Overflow,
}

#[derive(Clone)]
pub struct CountMin(Box<Grid>);

#[derive(Clone)]
struct Grid {
    width: usize,
    total: u64,
    /// At least one row.
    counters: Box<[Counter]>,
}

impl CountMin {
    /// Allocates at most `room` bytes.
    pub fn new(width: u64, depth: u64, room: u64) -> Result<Self, CountMinError> {
        let counters = zeros(width.saturating_mul(depth), room).ok_or(CountMinError::TooLarge)?;
        Self::checked(width, depth, 0, counters)
    }

    /// `counters` come row after row.
    pub fn from_parts(
        width: u64,
        depth: u64,
        total: u64,
        counters: impl IntoIterator<Item = u32>,
    ) -> Result<Self, CountMinError> {
        Self::checked(width, depth, total, counters.into_iter().map(u32::to_le_bytes).collect())
    }

    fn checked(
        width: u64,
        depth: u64,
        total: u64,
        counters: Box<[Counter]>,
    ) -> Result<Self, CountMinError> {
        if counters.is_empty() || width.checked_mul(depth) != Some(counters.len() as u64) {
            return Err(CountMinError::Invalid);
        }
        Ok(Self(Box::new(Grid { width: width as usize, total, counters })))
    }

    pub fn width(&self) -> u64 {
        self.0.width as u64
    }

    pub fn depth(&self) -> u64 {
        (self.0.counters.len() / self.0.width) as u64
    }

    /// The sum of all increments.
    pub fn total(&self) -> u64 {
        self.0.total
    }

    /// Row after row.
    pub fn counters(&self) -> impl ExactSizeIterator<Item = u32> {
        self.0.counters.iter().copied().map(u32::from_le_bytes)
    }

    pub fn count(&self, item: &[u8]) -> u32 {
        let rows = self.0.counters.chunks(self.0.width).enumerate();
        let counters = rows.map(|(number, row)| row[column(item, number, row.len())]);
        counters.map(u32::from_le_bytes).fold(u32::MAX, u32::min)
    }

    /// Returns the item's new count. Counters stop at their highest value.
    pub fn add(&mut self, item: &[u8], increment: u64) -> u32 {
        let Grid { width, total, counters } = &mut *self.0;
        *total = total.saturating_add(increment);
        let increment = u32::try_from(increment).unwrap_or(u32::MAX);
        let mut lowest = u32::MAX;
        for (number, row) in counters.chunks_mut(*width).enumerate() {
            let counter = &mut row[column(item, number, *width)];
            let count = u32::from_le_bytes(*counter).saturating_add(increment);
            *counter = count.to_le_bytes();
            lowest = lowest.min(count);
        }
        lowest
    }

    /// The sum of `sources`, each times its weight. All must have this one's dimensions.
    pub fn weighted_sum(&self, sources: &[(&Self, i64)]) -> Result<Self, CountMinError> {
        let dimensions = |sketch: &Self| (sketch.width(), sketch.depth());
        if sources.iter().any(|(source, _)| dimensions(source) != dimensions(self)) {
            return Err(CountMinError::Unequal);
        }
        let mut sum = Self::new(self.width(), self.depth(), u64::MAX)?;
        sum.0.total = weigh(sources, Self::total)?;
        for (index, counter) in sum.0.counters.iter_mut().enumerate() {
            let count_in = |source: &Self| u32::from_le_bytes(source.0.counters[index]).into();
            *counter = weigh::<u32>(sources, count_in)?.to_le_bytes();
        }
        Ok(sum)
    }
}

/// An item's place in a row. A top-k sketch has the same.
pub(super) fn column(item: &[u8], row: usize, width: usize) -> usize {
    murmur32(item, row as u32) as usize % width
}

fn weigh<T: TryFrom<i128>>(
    sources: &[(&CountMin, i64)],
    count_in: impl Fn(&CountMin) -> u64,
) -> Result<T, CountMinError> {
    let sum = sources.iter().try_fold(0_i128, |sum, &(source, weight)| {
        sum.checked_add(i128::from(count_in(source)) * i128::from(weight))
    });
    sum.and_then(|sum| sum.try_into().ok()).ok_or(CountMinError::Overflow)
}
