//! Scalable Bloom filters (Almeida et al., 2007), with the same bits as RedisBloom's.
//!
//! When the newest layer is full, a larger one with half its error rate is added. The first has
//! half the rate that was asked for, so together they stay below that.

mod chunks;
mod layer;
mod value;

use layer::Probe;
pub use layer::{Layer, Shape};

/// Commands and settings lower a higher rate to this.
pub const MAX_ERROR_RATE: f64 = 0.25;

/// Bits of a filter's options.
const UNROUNDED: u32 = 1;
const WIDE_HASH: u32 = 4;
const NOT_SCALING: u32 = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum BloomError {
    #[error("the filter is full, and does not scale")]
    Full,
    #[error("there is no room for a filter of that size")]
    TooLarge,
    #[error("that does not describe a filter")]
    Invalid,
    #[error("the chunk begins outside the filter")]
    ChunkOutside,
    #[error("the chunk runs past the end of its layer")]
    ChunkTooLong,
}

/// What a new filter is to be like.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Plan {
    pub capacity: u64,
    pub error_rate: f64,
    /// How many times the capacity of the last layer a new one has.
    pub expansion: u32,
    pub scales: bool,
}

impl Default for Plan {
    fn default() -> Self {
        Self { capacity: 100, error_rate: 0.01, expansion: 2, scales: true }
    }
}

/// Where a method takes `room`, that is the most bytes that it may allocate.
#[derive(Clone)]
pub struct Bloom(Box<Chain>);

/// All that a filter holds.
#[derive(Debug, Clone, PartialEq)]
pub struct Chain {
    /// Oldest first, and never empty.
    pub layers: Vec<Layer>,
    pub items: u64,
    /// Bits: 1 sizes are not rounded to powers of two, 4 the hash has 64 bits, 8 it does not scale.
    pub options: u32,
    pub expansion: u32,
}

impl Bloom {
    pub fn new(plan: Plan, room: u64) -> Result<Self, BloomError> {
        let (error_rate, scaling) = match plan.scales && plan.expansion > 0 {
            true => (plan.error_rate / 2.0, 0),
            false => (plan.error_rate, NOT_SCALING),
        };
        let layers = vec![Layer::empty(plan.capacity, error_rate, room)?];
        let options = UNROUNDED | WIDE_HASH | scaling;
        Self::from_parts(Chain { layers, items: 0, options, expansion: plan.expansion })
    }

    pub fn from_parts(chain: Chain) -> Result<Self, BloomError> {
        let is_sound = !chain.layers.is_empty()
            && chain.layers.iter().all(Layer::is_sound)
            && chain.options & WIDE_HASH != 0;
        is_sound.then(|| Self(Box::new(chain))).ok_or(BloomError::Invalid)
    }

    pub fn parts(&self) -> &Chain {
        &self.0
    }

    /// Never false for an item that was added.
    pub fn contains(&self, item: &[u8]) -> bool {
        self.matches(Probe::of(item))
    }

    /// Tells whether the item was new. After an error the filter is as it was.
    pub fn add(&mut self, item: &[u8], room: u64) -> Result<bool, BloomError> {
        let probe = Probe::of(item);
        if self.matches(probe) {
            return Ok(false);
        }
        self.open_layer(room)?.insert(probe);
        self.0.items = self.0.items.saturating_add(1);
        Ok(true)
    }

    /// How many items were added that did not seem to be there already.
    pub fn items(&self) -> u64 {
        self.0.items
    }

    pub fn capacity(&self) -> u64 {
        self.0.layers.iter().map(|layer| layer.shape.capacity).fold(0, u64::saturating_add)
    }

    /// `None` if it does not scale.
    pub fn expansion(&self) -> Option<u32> {
        (self.0.options & NOT_SCALING == 0).then_some(self.0.expansion)
    }

    /// The memory that it takes.
    pub fn byte_len(&self) -> usize {
        let bits: usize = self.0.layers.iter().map(|layer| layer.bytes.len()).sum();
        size_of::<Chain>() + size_of_val(&*self.0.layers) + bits
    }

    fn matches(&self, probe: Probe) -> bool {
        // The newest layer is the largest, and so the likeliest.
        self.0.layers.iter().rev().any(|layer| layer.contains(probe))
    }

    /// The newest layer, after adding one if that was full.
    fn open_layer(&mut self, room: u64) -> Result<&mut Layer, BloomError> {
        if let Some(full) = self.0.layers.last().filter(|layer| layer.is_full()) {
            let expansion = self.expansion().ok_or(BloomError::Full)?;
            let capacity = full.shape.capacity.saturating_mul(expansion.into());
            let next = Layer::empty(capacity, full.shape.error_rate / 2.0, room)?;
            self.0.layers.push(next);
        }
        self.0.layers.last_mut().ok_or(BloomError::Invalid)
    }
}
