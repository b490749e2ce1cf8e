//! One plain Bloom filter of a fixed size.

use std::f64::consts::LN_2;

use super::BloomError;
use crate::murmur::murmur64a;
use crate::types::sketch::zeros;

const SEED: u64 = 0xc6a4_a793_5bd1_e995;
/// RedisBloom's rounding of ln(2)². The sizes of layers depend on its last digit.
const LN_2_SQUARED: f64 = 0.480_453_013_918_201;
/// More than the smallest error rate calls for.
const MAX_HASHES: u32 = 2048;

/// The two hashes from which all of an item's bits follow.
#[derive(Clone, Copy)]
pub(super) struct Probe {
    first: u64,
    step: u64,
}

impl Probe {
    pub(super) fn of(item: &[u8]) -> Self {
        let first = murmur64a(item, SEED);
        Self { first, step: murmur64a(item, first) }
    }
}

/// What is fixed when a layer is made.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Shape {
    pub capacity: u64,
    pub error_rate: f64,
    pub hashes: u32,
    pub bits_per_item: f64,
    pub bits: u64,
    /// If not 0, two to this power stands in for `bits`. Older RedisBlooms made such layers.
    pub power: u8,
}

impl Shape {
    /// The smallest, in whole 64-bit words, that keeps to `error_rate` when it is full.
    pub(super) fn new(capacity: u64, error_rate: f64) -> Result<Self, BloomError> {
        let bits_per_item = -error_rate.ln() / LN_2_SQUARED;
        let bits = ((capacity as f64 * bits_per_item) as u64).max(1);
        let bits = bits.checked_next_multiple_of(64).ok_or(BloomError::TooLarge)?;
        let hashes = (LN_2 * bits_per_item).ceil() as u32;
        Ok(Self { capacity, error_rate, hashes, bits_per_item, bits, power: 0 })
    }

    fn modulus(&self) -> u64 {
        match self.power {
            0 => self.bits,
            power => 1_u64.checked_shl(power.into()).unwrap_or(0),
        }
    }

    /// Whether it makes sense, and every bit that it can name lies within `len` bytes.
    fn fits(&self, len: usize) -> bool {
        self.capacity > 0
            && (self.error_rate > 0.0 && self.error_rate < 1.0)
            && (1..=MAX_HASHES).contains(&self.hashes)
            && (1..=len as u64).contains(&self.modulus().div_ceil(8))
    }

    /// The byte and mask of each of an item's bits.
    fn places(&self, Probe { first, step }: Probe) -> impl Iterator<Item = (usize, u8)> + use<> {
        let modulus = self.modulus();
        (0..u64::from(self.hashes)).map(move |round| {
            let bit = first.wrapping_add(step.wrapping_mul(round)) % modulus;
            ((bit / 8) as usize, 1 << (bit % 8))
        })
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Layer {
    pub shape: Shape,
    pub items: u64,
    pub bytes: Box<[u8]>,
}

impl Layer {
    pub(super) fn empty(capacity: u64, error_rate: f64, room: u64) -> Result<Self, BloomError> {
        let shape = Shape::new(capacity, error_rate)?;
        let bytes = zeros(shape.bits / 8, room).ok_or(BloomError::TooLarge)?;
        Some(Self { shape, items: 0, bytes }).filter(Self::is_sound).ok_or(BloomError::Invalid)
    }

    pub(super) fn is_sound(&self) -> bool {
        self.shape.fits(self.bytes.len())
    }

    pub(super) fn is_full(&self) -> bool {
        self.items >= self.shape.capacity
    }

    pub(super) fn contains(&self, probe: Probe) -> bool {
        self.shape.places(probe).all(|(byte, mask)| self.bytes[byte] & mask != 0)
    }

    /// It must not be full.
    pub(super) fn insert(&mut self, probe: Probe) {
        self.shape.places(probe).for_each(|(byte, mask)| self.bytes[byte] |= mask);
        self.items += 1;
    }
}
