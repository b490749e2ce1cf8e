//! The division of time into spans of one length.

use std::num::NonZeroU64;

use super::{Direction, Span};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Buckets {
    pub duration: NonZeroU64,
    /// A time at which one of them starts.
    pub alignment: u64,
}

impl Buckets {
    pub(super) fn around(self, time: u64) -> Bucket {
        let duration = i128::from(self.duration.get());
        let time = i128::from(time);
        let start = time - (time - i128::from(self.alignment)).rem_euclid(duration);
        Bucket { start, duration }
    }
}

/// The first and the last one may reach beyond the times that there are, and are cut off there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Bucket {
    start: i128,
    duration: i128,
}

impl Bucket {
    pub(super) fn start(self) -> u64 {
        self.time_at(0)
    }

    pub(super) fn middle(self) -> u64 {
        self.time_at(self.duration / 2)
    }

    /// Where the next one starts.
    pub(super) fn end(self) -> u64 {
        self.time_at(self.duration)
    }

    pub(super) fn span(self) -> Span {
        self.start()..=self.time_at(self.duration - 1)
    }

    pub(super) fn next(self, direction: Direction) -> Self {
        let (step, _) = direction.order(self.duration, -self.duration);
        Self { start: self.start + step, ..self }
    }

    /// How many there are from this one to `other`, with both.
    pub(super) fn count_to(self, other: Self) -> u64 {
        let count = (other.start - self.start).abs() / self.duration + 1;
        count.try_into().unwrap_or(u64::MAX)
    }

    fn time_at(self, offset: i128) -> u64 {
        (self.start + offset).clamp(0, u64::MAX.into()) as u64
    }
}
