//! How much a connection has buffered, and how much output it may have waiting.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

/// Of a buffer's spare room, only so much counts as its client's memory. The rest comes from
/// growing by doubling, and is never touched.
const COUNTED_ROOM: usize = 16 * 1024;

/// Kept up to date by the connection, without the lock.
#[derive(Debug, Default)]
pub struct Buffers {
    pub input: Fill,
    pub output: Fill,
    /// The input's length once the large word on its way is whole. Its room is allocated early.
    expected_input: AtomicUsize,
    had_traffic: AtomicBool,
}

impl Buffers {
    #[inline]
    pub fn note_traffic(&self) {
        self.had_traffic.store(true, Ordering::Relaxed);
    }

    #[inline]
    pub fn expect_input(&self, len: usize) {
        self.expected_input.store(len, Ordering::Relaxed);
    }

    #[inline]
    pub fn memory(&self) -> usize {
        let expected = self.expected_input.load(Ordering::Relaxed);
        self.input.memory().max(expected) + self.output.memory()
    }

    pub(crate) fn sizes(&self) -> BufferSizes {
        BufferSizes { input: self.input.len(), output: self.output.len() }
    }

    /// Whether any byte has come or gone since the last call.
    pub(crate) fn take_traffic(&self) -> bool {
        self.had_traffic.swap(false, Ordering::Relaxed)
    }
}

#[derive(Debug, Default)]
pub struct Fill {
    len: AtomicUsize,
    capacity: AtomicUsize,
}

impl Fill {
    #[inline]
    pub fn set(&self, len: usize, capacity: usize) {
        self.len.store(len, Ordering::Relaxed);
        self.capacity.store(capacity, Ordering::Relaxed);
    }

    pub(crate) fn len(&self) -> usize {
        self.len.load(Ordering::Relaxed)
    }

    #[inline]
    pub(crate) fn memory(&self) -> usize {
        self.capacity().min(self.len() + COUNTED_ROOM)
    }

    pub(crate) fn capacity(&self) -> usize {
        self.capacity.load(Ordering::Relaxed)
    }
}

/// The bytes in a client's two buffers.
#[derive(Debug, Clone, Copy, Default)]
pub struct BufferSizes {
    pub input: usize,
    pub output: usize,
}

impl BufferSizes {
    /// The larger of each.
    pub fn max(self, other: Self) -> Self {
        Self { input: self.input.max(other.input), output: self.output.max(other.output) }
    }
}

/// How many bytes may wait to be sent to a client. Zero is no limit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct OutputLimit {
    pub hard: usize,
    /// May be exceeded for `soft_seconds` at a time.
    pub soft: usize,
    pub soft_seconds: u64,
}

impl OutputLimit {
    pub(crate) fn at_least(self, bytes: usize) -> Self {
        let raised = |limit: usize| if limit == 0 { 0 } else { limit.max(bytes) };
        Self { hard: raised(self.hard), soft: raised(self.soft), ..self }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct OutputLimits {
    pub normal: OutputLimit,
    pub replica: OutputLimit,
    pub pubsub: OutputLimit,
}

impl Default for OutputLimits {
    fn default() -> Self {
        Self {
            normal: OutputLimit::default(),
            replica: OutputLimit { hard: 256 << 20, soft: 64 << 20, soft_seconds: 60 },
            pubsub: OutputLimit { hard: 32 << 20, soft: 8 << 20, soft_seconds: 60 },
        }
    }
}
