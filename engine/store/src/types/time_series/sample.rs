//! A value at a time, and the two orders in which samples are read.

use std::ops::RangeInclusive;

/// Times in milliseconds, with both ends.
pub type Span = RangeInclusive<u64>;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Sample {
    pub time: u64,
    pub value: f64,
}

/// The bits of a NaN that arithmetic gives depend on the processor. Only this one is stored.
pub(super) fn canonical(value: f64) -> f64 {
    if value.is_nan() { f64::from_bits(0x7ff8 << 48) } else { value }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Backward,
}

impl Direction {
    /// A number that grows with the times that are met in this direction, by the same steps.
    pub fn position(self, time: u64) -> u64 {
        match self {
            Self::Forward => time,
            Self::Backward => u64::MAX - time,
        }
    }

    /// Turns an earlier and a later thing into the one met first and the one met last, or back.
    pub(super) fn order<T>(self, earlier: T, later: T) -> (T, T) {
        match self {
            Self::Forward => (earlier, later),
            Self::Backward => (later, earlier),
        }
    }
}
