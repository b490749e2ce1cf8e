//! The most frequent items of a stream, by HeavyKeeper (Gong et al., 2018), with RedisBloom's
//! cells and heap.
//!
//! An item has one cell in each row. A cell counts for one item, and other items wear it down.
//! The `k` items with the highest counts are kept by name.

mod decay;
mod heap;
mod value;

use decay::Decay;
use heap::Heap;
pub use heap::Leader;

use super::count_min::column;
use super::sketch::zeros;
use crate::murmur::murmur32;

/// Little-endian, so that a save need not copy them.
type PackedCell = [u8; 8];

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum TopKError {
    #[error("there is no room for a sketch of that size")]
    TooLarge,
    #[error("that does not describe a top-k sketch")]
    Invalid,
}

/// What is fixed when a sketch is made.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Shape {
    pub k: u32,
    pub width: u32,
    pub depth: u32,
    /// Another item takes one from a cell's count with this probability, to the power of the count.
    pub decay: f64,
}

impl Shape {
    fn cells(self) -> u64 {
        u64::from(self.width) * u64::from(self.depth)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cell {
    pub fingerprint: u32,
    pub count: u32,
}

impl Cell {
    fn unpack(packed: PackedCell) -> Self {
        let word = u64::from_le_bytes(packed);
        Self { fingerprint: word as u32, count: (word >> 32) as u32 }
    }

    fn pack(self) -> PackedCell {
        (u64::from(self.count) << 32 | u64::from(self.fingerprint)).to_le_bytes()
    }
}

#[derive(Clone)]
pub struct TopK(Box<Keeper>);

#[derive(Clone)]
struct Keeper {
    width: usize,
    /// At least one row.
    cells: Box<[PackedCell]>,
    heap: Heap,
    decay: Decay,
}

impl TopK {
    /// Allocates at most `room` bytes.
    pub fn new(shape: Shape, room: u64) -> Result<Self, TopKError> {
        let leaders: Box<[Leader]> = zeros(shape.k.into(), room).ok_or(TopKError::TooLarge)?;
        let room = room - size_of_val(&*leaders) as u64;
        let cells = zeros(shape.cells(), room).ok_or(TopKError::TooLarge)?;
        Self::checked(shape, cells, leaders, 0)
    }

    /// Takes what [`Self::shape`], [`Self::cells`], [`Self::heap`] and [`Self::draws`] give.
    pub fn from_parts(
        shape: Shape,
        cells: impl IntoIterator<Item = Cell>,
        heap: Vec<Leader>,
        draws: u64,
    ) -> Result<Self, TopKError> {
        Self::checked(shape, cells.into_iter().map(Cell::pack).collect(), heap.into(), draws)
    }

    fn checked(
        shape: Shape,
        cells: Box<[PackedCell]>,
        leaders: Box<[Leader]>,
        draws: u64,
    ) -> Result<Self, TopKError> {
        let is_sound = (shape.k > 0 && leaders.len() == shape.k as usize)
            && (shape.cells() > 0 && cells.len() as u64 == shape.cells())
            && (shape.decay > 0.0 && shape.decay <= 1.0);
        if !is_sound {
            return Err(TopKError::Invalid);
        }
        let decay = Decay::new(shape.decay, draws);
        let heap = Heap::new(leaders);
        Ok(Self(Box::new(Keeper { width: shape.width as usize, cells, heap, decay })))
    }

    pub fn shape(&self) -> Shape {
        Shape {
            k: self.heap().len() as u32,
            width: self.0.width as u32,
            depth: (self.0.cells.len() / self.0.width) as u32,
            decay: self.0.decay.base(),
        }
    }

    /// Row after row.
    pub fn cells(&self) -> impl ExactSizeIterator<Item = Cell> {
        self.0.cells.iter().copied().map(Cell::unpack)
    }

    /// All `k` places, free ones too, in the order of the heap.
    pub fn heap(&self) -> &[Leader] {
        self.0.heap.places()
    }

    /// The counter from which the next random draw follows.
    pub fn draws(&self) -> u64 {
        self.0.decay.draws()
    }

    /// The top items with their counts, highest first.
    pub fn list(&self) -> Vec<(&[u8], u32)> {
        let counted = self.heap().iter().filter(|leader| leader.count > 0);
        let mut list = Vec::from_iter(counted.map(|leader| (leader.name(), leader.count)));
        list.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        list
    }

    /// Whether the item is among the top ones.
    pub fn contains(&self, item: &[u8]) -> bool {
        self.0.heap.find(item, fingerprint_of(item)).is_some()
    }

    pub fn count(&self, item: &[u8]) -> u32 {
        let Keeper { width, cells, heap, .. } = &*self.0;
        let fingerprint = fingerprint_of(item);
        let least = heap.find(item, fingerprint).map_or(0, |_| heap.lowest_count());
        let rows = cells.chunks(*width).enumerate();
        let cells = rows.map(|(number, row)| Cell::unpack(row[column(item, number, *width)]));
        let own = cells.filter(|cell| cell.fingerprint == fingerprint && cell.count >= least);
        own.map(|cell| cell.count).max().unwrap_or(0)
    }

    /// Returns the item that this one has pushed out of the top.
    pub fn add(&mut self, item: &[u8], increment: u32) -> Option<Box<[u8]>> {
        let Keeper { width, cells, heap, decay } = &mut *self.0;
        let fingerprint = fingerprint_of(item);
        let mut highest = 0;
        for (number, row) in cells.chunks_mut(*width).enumerate() {
            let packed = &mut row[column(item, number, *width)];
            let mut cell = Cell::unpack(*packed);
            if cell.count == 0 || cell.fingerprint == fingerprint {
                cell = Cell { fingerprint, count: cell.count.saturating_add(increment) };
            } else if let Some(count) = decay.wear_down(&mut cell.count, increment) {
                cell = Cell { fingerprint, count };
            }
            if cell.fingerprint == fingerprint {
                highest = highest.max(cell.count);
            }
            *packed = cell.pack();
        }
        heap.offer(item, fingerprint, highest)
    }
}

fn fingerprint_of(item: &[u8]) -> u32 {
    murmur32(item, 1919)
}
