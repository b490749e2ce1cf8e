//! What a digest's centroids say about the values.
//!
//! Laid end to end, they reach from position 0 to the whole weight. A single value holds over all
//! of its span, and a heavier centroid has its mean at its middle. Straight lines join those
//! corners.

use super::centroids::{Centroid, mean_of, weight_of};

#[derive(Clone, Copy)]
pub struct Distribution<'a> {
    /// Never empty.
    centroids: &'a [Centroid],
    weight: f64,
    min: f64,
    max: f64,
}

#[derive(Clone, Copy)]
struct Corner {
    position: f64,
    value: f64,
}

impl<'a> Distribution<'a> {
    pub(super) fn new(centroids: &'a [Centroid], min: f64, max: f64) -> Self {
        Self { centroids, weight: weight_of(centroids), min, max }
    }

    /// The value below which that `share` of all values lies.
    pub fn quantile(self, share: f64) -> f64 {
        let position = share * self.weight;
        let Some((left, right)) = self.line_to(|corner| corner.position > position) else {
            return self.max;
        };
        let ends = [
            Centroid { mean: left.value, weight: right.position - position },
            Centroid { mean: right.value, weight: position - left.position },
        ];
        mean_of(ends.into_iter()).max(left.value).min(right.value)
    }

    /// The share of all values that is below `value`, with half of those that equal it.
    pub fn cdf(self, value: f64) -> f64 {
        if value < self.min {
            return 0.0;
        }
        let first = self.centroids.partition_point(|centroid| centroid.mean < value);
        let end = self.centroids.partition_point(|centroid| centroid.mean <= value);
        if first < end {
            let equal = weight_of(&self.centroids[first..end]);
            return (weight_of(&self.centroids[..first]) + equal / 2.0) / self.weight;
        }
        let Some((left, right)) = self.line_to(|corner| corner.value > value) else { return 1.0 };
        // Unlike their difference, that of their halves cannot overflow.
        let scale = if (right.value - left.value).is_finite() { 1.0 } else { 0.5 };
        let along =
            (value * scale - left.value * scale) / (right.value * scale - left.value * scale);
        (left.position + (right.position - left.position) * along) / self.weight
    }

    /// How many values are below `value`; -1 if it is below all.
    pub fn rank(self, value: f64) -> i64 {
        if value < self.min {
            return -1;
        }
        // Halves are rounded down.
        (self.cdf(value) * self.weight - 0.5).ceil() as i64
    }

    /// How many values are above `value`; -1 if it is above all.
    pub fn reverse_rank(self, value: f64) -> i64 {
        if value > self.max {
            return -1;
        }
        (self.weight - (self.cdf(value) * self.weight).round()) as i64
    }

    /// The value that has `rank` others below it.
    pub fn by_rank(self, rank: u64) -> f64 {
        match rank as f64 {
            0.0 => self.min,
            rank if rank >= self.weight => f64::INFINITY,
            rank => self.quantile(rank / self.weight),
        }
    }

    /// The value that has `rank` others above it.
    pub fn by_reverse_rank(self, rank: u64) -> f64 {
        match rank as f64 {
            0.0 => self.max,
            rank if rank >= self.weight => f64::NEG_INFINITY,
            rank => self.quantile((self.weight - rank - 1.0) / self.weight),
        }
    }

    /// The mean of the values between two quantiles.
    pub fn trimmed_mean(self, low: f64, high: f64) -> f64 {
        let low = (low * self.weight).floor();
        let high = (high * self.weight).ceil();
        mean_of(self.spans().map(|(start, Centroid { mean, weight })| {
            let within = (start + weight).min(high) - start.max(low);
            Centroid { mean, weight: within.max(0.0) }
        }))
    }

    /// Each centroid, with the position at which it begins.
    fn spans(self) -> impl Iterator<Item = (f64, Centroid)> + Clone {
        self.centroids.iter().scan(0.0, |end, &centroid| {
            let start = *end;
            *end += centroid.weight;
            Some((start, centroid))
        })
    }

    /// The ends of the line that leads to the first corner that `is_beyond`.
    fn line_to(self, is_beyond: impl Fn(Corner) -> bool) -> Option<(Corner, Corner)> {
        let mut left = Corner { position: 0.0, value: self.min };
        for right in self.corners() {
            if is_beyond(right) {
                return Some((left, right));
            }
            left = right;
        }
        None
    }

    /// The lowest and the highest value are known, even if heavier centroids have taken them in.
    fn corners(self) -> impl Iterator<Item = Corner> {
        let is_heavy = |end: Option<&Centroid>| end.is_some_and(|centroid| centroid.weight > 1.0);
        let lowest = Corner { position: 1.0, value: self.min };
        let highest = Corner { position: self.weight - 1.0, value: self.max };
        let inner = self.spans().flat_map(|(start, Centroid { mean, weight })| {
            let offsets = if weight == 1.0 { [0.0, 1.0] } else { [weight / 2.0; 2] };
            offsets.map(|offset| Corner { position: start + offset, value: mean })
        });
        let first = is_heavy(self.centroids.first()).then_some(lowest);
        let last = is_heavy(self.centroids.last()).then_some(highest);
        first.into_iter().chain(inner).chain(last)
    }
}
