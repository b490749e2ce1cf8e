//! t-digests (Dunning and Ertl, 2019), with the same centroids as RedisBloom's.
//!
//! New values wait until there are enough of them, and are then compressed into the centroids.
//! Only writes do that. A read or a save works on a compressed copy, so what a digest becomes
//! does not depend on when it was read or saved.

mod centroids;
mod distribution;
mod value;

use std::borrow::Cow;
use std::sync::OnceLock;

pub use centroids::Centroid;
use centroids::{Compressed, weight_of};
pub use distribution::Distribution;

/// RedisBloom keeps the capacity in 31 bits.
const MAX_COMPRESSION: u64 = (i32::MAX as u64 - 10) / 6;
/// RedisBloom keeps weights in 63 bits.
const MAX_WEIGHT: f64 = i64::MAX as f64;
/// A double this large has no room for the fraction that marks a saved point as waiting.
const MAX_WAITING_WEIGHT: f64 = (1_u64 << 52) as f64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum TDigestError {
    #[error("there is no room for a digest of that compression")]
    TooLarge,
    #[error("that does not describe a t-digest")]
    Invalid,
    #[error("the digest would hold too many observations")]
    Overflow,
}

#[derive(Clone)]
pub struct TDigest(Box<State>);

#[derive(Clone)]
struct State {
    parts: TDigestParts,
    /// Of the centroids and the waiting points.
    weight: f64,
    /// The compressed copy, from the first read until the next write.
    for_reads: OnceLock<Compressed>,
}

/// All that a digest holds.
#[derive(Debug, Clone, PartialEq)]
pub struct TDigestParts {
    pub compression: u64,
    /// While the digest is empty, this is the highest double, and `max` the lowest.
    pub min: f64,
    pub max: f64,
    /// In the order of their means.
    pub centroids: Vec<Centroid>,
    /// Points that are yet to be compressed.
    pub waiting: Vec<Centroid>,
    /// How often that has been done.
    pub compressions: u64,
}

/// How far compression has come, as `TDIGEST.INFO` tells it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Progress {
    pub centroids: usize,
    pub waiting: usize,
    pub waiting_weight: f64,
    pub compressions: u64,
}

impl TDigest {
    /// Refuses a digest that could grow beyond `room` bytes.
    pub fn new(compression: u64, room: u64) -> Result<Self, TDigestError> {
        let most_bytes = || capacity(compression) * size_of::<Centroid>() as u64;
        if compression > MAX_COMPRESSION || most_bytes() > room {
            return Err(TDigestError::TooLarge);
        }
        Self::from_parts(TDigestParts {
            compression,
            min: f64::MAX,
            max: f64::MIN,
            centroids: Vec::new(),
            waiting: Vec::new(),
            compressions: 0,
        })
    }

    pub fn from_parts(parts: TDigestParts) -> Result<Self, TDigestError> {
        let TDigestParts { compression, min, max, centroids, waiting, .. } = &parts;
        let weight = weight_of(centroids) + weight_of(waiting);
        // Sums are rounded, and whatever compressing makes of a sound digest must be sound.
        let most_weight = MAX_WEIGHT * if waiting.is_empty() { 4.0 } else { 2.0 };
        let is_sound = (1..=MAX_COMPRESSION).contains(compression)
            && (min.is_finite() && max.is_finite() && (weight == 0.0 || min <= max))
            && centroids.iter().chain(waiting).all(Centroid::is_sound)
            && centroids.is_sorted_by_key(|centroid| centroid.mean)
            && waiting.iter().all(|point| point.weight < MAX_WAITING_WEIGHT)
            && weight <= most_weight;
        let state = State { parts, weight, for_reads: OnceLock::new() };
        is_sound.then(|| Self(Box::new(state))).ok_or(TDigestError::Invalid)
    }

    pub fn parts(&self) -> &TDigestParts {
        &self.0.parts
    }

    /// How many centroids and waiting points it has room for.
    pub fn capacity(&self) -> u64 {
        capacity(self.parts().compression)
    }

    /// How many values it has been given.
    pub fn weight(&self) -> f64 {
        self.0.weight
    }

    /// The lowest and the highest of them.
    pub fn range(&self) -> Option<(f64, f64)> {
        (self.weight() > 0.0).then_some((self.parts().min, self.parts().max))
    }

    /// The memory that it takes.
    pub fn byte_len(&self) -> usize {
        let copied = self.0.for_reads.get().map_or(0, |copy| copy.centroids.capacity());
        let nodes = self.parts().centroids.capacity() + self.parts().waiting.capacity() + copied;
        size_of::<State>() + nodes * size_of::<Centroid>()
    }

    /// After a read this describes the compressed copy, which is what Redis would then hold.
    pub fn progress(&self) -> Progress {
        let TDigestParts { centroids, waiting, compressions, .. } = self.parts();
        let (centroids, waiting, compressions) = match self.0.for_reads.get() {
            Some(copy) => (&copy.centroids, &[][..], copy.compressions),
            None => (centroids, &waiting[..], *compressions),
        };
        Progress {
            centroids: centroids.len(),
            waiting: waiting.len(),
            waiting_weight: weight_of(waiting),
            compressions,
        }
    }

    /// `None` while it is empty.
    pub fn distribution(&self) -> Option<Distribution<'_>> {
        let (min, max) = self.range()?;
        let centroids = match self.parts().waiting.is_empty() {
            true => &self.parts().centroids,
            false => &self.0.for_reads.get_or_init(|| Compressed::of(self.parts())).centroids,
        };
        Some(Distribution::new(centroids, min, max))
    }

    /// Adds all of `values`, which must be finite, or none.
    pub fn add(&mut self, values: &[f64]) -> Result<(), TDigestError> {
        self.check_room_for(values.len() as f64)?;
        if !values.iter().all(|value| value.is_finite()) {
            return Err(TDigestError::Invalid);
        }
        values.iter().for_each(|&mean| self.push(Centroid { mean, weight: 1.0 }));
        Ok(())
    }

    /// Adds the centroids that `source` has once it is compressed, as points.
    pub fn merge(&mut self, source: &Self) -> Result<(), TDigestError> {
        self.check_room_for(source.weight())?;
        self.compress();
        source.compressed().centroids.iter().for_each(|&centroid| self.push(centroid));
        if self.weight() >= MAX_WAITING_WEIGHT {
            self.compress();
        }
        Ok(())
    }

    pub fn reset(&mut self) {
        *self = Self::new(self.parts().compression, u64::MAX).expect("the compression is valid");
    }

    /// Changes no answer, but later values will meet other centroids.
    pub fn compress(&mut self) {
        if self.parts().waiting.is_empty() {
            return;
        }
        let State { parts, weight, for_reads } = &mut *self.0;
        let compressed = for_reads.take().unwrap_or_else(|| Compressed::of(parts));
        parts.centroids = compressed.centroids;
        parts.compressions = compressed.compressions;
        parts.waiting.clear();
        *weight = weight_of(&parts.centroids);
    }

    /// Unlike a read, this leaves no copy behind.
    fn compressed(&self) -> Cow<'_, Compressed> {
        self.0
            .for_reads
            .get()
            .map_or_else(|| Cow::Owned(Compressed::of(self.parts())), Cow::Borrowed)
    }

    fn check_room_for(&self, weight: f64) -> Result<(), TDigestError> {
        if self.weight() + weight < MAX_WEIGHT { Ok(()) } else { Err(TDigestError::Overflow) }
    }

    fn push(&mut self, point: Centroid) {
        let nodes = self.parts().centroids.len() + self.parts().waiting.len();
        if nodes as u64 >= self.capacity() - 1 {
            self.compress();
        }
        let State { parts, weight, for_reads } = &mut *self.0;
        for_reads.take();
        *weight += point.weight;
        // `f64::min` may give either of two zeros.
        if point.mean < parts.min {
            parts.min = point.mean;
        }
        if point.mean > parts.max {
            parts.max = point.mean;
        }
        parts.waiting.push(point);
    }
}

fn capacity(compression: u64) -> u64 {
    6 * compression + 10
}
