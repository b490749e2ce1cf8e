//! Cuckoo filters (Fan et al., 2014), with the same slots as RedisBloom's. Nothing is random.
//!
//! An item is a fingerprint of one byte, in either of two buckets. When neither has room, and
//! none can be made by moving other fingerprints, a further table is added.

mod chunks;
mod table;
mod value;

use table::{Probe, Table};

use super::sketch::zeros;

/// RedisBloom counts them in 16 bits.
const MAX_TABLES: usize = u16::MAX as usize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum CuckooError {
    #[error("the filter is full, and does not grow")]
    Full,
    #[error("there is no room for a filter of that size")]
    TooLarge,
    #[error("that does not describe a filter")]
    Invalid,
    #[error("the chunk does not lie within one table")]
    ChunkOutside,
}

/// What a new filter is to be like.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Plan {
    pub capacity: u64,
    pub bucket_size: u8,
    pub max_iterations: u16,
    pub expansion: u16,
}

impl Default for Plan {
    fn default() -> Self {
        Self { capacity: 1024, bucket_size: 2, max_iterations: 20, expansion: 1 }
    }
}

/// Where a method takes `room`, that is the most bytes that it may allocate.
#[derive(Clone)]
pub struct Cuckoo(Box<CuckooParts>);

/// All that a filter holds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CuckooParts {
    /// Oldest first, and never empty. Each has a byte for a slot, bucket after bucket; 0 is free.
    /// The number of buckets is a power of two.
    pub tables: Vec<Box<[u8]>>,
    pub items: u64,
    /// Since the last compaction.
    pub deletes: u64,
    pub bucket_size: u8,
    /// How many fingerprints an add may move.
    pub max_iterations: u16,
    /// How many times the size of the last table a new one has: a power of two, or 0 for never.
    pub expansion: u16,
}

impl Cuckoo {
    pub fn new(plan: Plan, room: u64) -> Result<Self, CuckooError> {
        let Plan { capacity, bucket_size, max_iterations, expansion } = plan;
        let buckets = capacity.checked_div(bucket_size.into()).ok_or(CuckooError::Invalid)?;
        let buckets = buckets.checked_next_power_of_two().ok_or(CuckooError::TooLarge)?;
        let table = zeros(buckets.saturating_mul(bucket_size.into()), room);
        let tables = vec![table.ok_or(CuckooError::TooLarge)?];
        let expansion = match expansion {
            0 => 0,
            factor => factor.checked_next_power_of_two().ok_or(CuckooError::Invalid)?,
        };
        let parts =
            CuckooParts { tables, items: 0, deletes: 0, bucket_size, max_iterations, expansion };
        Self::from_parts(parts)
    }

    pub fn from_parts(parts: CuckooParts) -> Result<Self, CuckooError> {
        let CuckooParts { tables, bucket_size, max_iterations, expansion, .. } = &parts;
        let bucket_size = usize::from(*bucket_size);
        let has_whole_buckets =
            |len: usize| len.is_multiple_of(bucket_size) && (len / bucket_size).is_power_of_two();
        let grows = |pair: &[Box<[u8]>]| {
            pair[0].len().checked_mul((*expansion).into()) == Some(pair[1].len())
        };
        let is_sound = (1..=MAX_TABLES).contains(&tables.len())
            && bucket_size > 0
            && *max_iterations > 0
            && (*expansion == 0 || expansion.is_power_of_two())
            && tables.iter().all(|table| has_whole_buckets(table.len()))
            && tables.windows(2).all(grows);
        is_sound.then(|| Self(Box::new(parts))).ok_or(CuckooError::Invalid)
    }

    pub fn parts(&self) -> &CuckooParts {
        &self.0
    }

    /// Of the first table.
    pub fn buckets(&self) -> u64 {
        (self.0.tables[0].len() / usize::from(self.0.bucket_size)) as u64
    }

    /// The memory that it takes.
    pub fn byte_len(&self) -> usize {
        let slots: usize = self.0.tables.iter().map(|table| table.len()).sum();
        size_of::<CuckooParts>() + size_of_val(&*self.0.tables) + slots
    }

    /// Never false for an item that was added and not deleted.
    pub fn contains(&self, item: &[u8]) -> bool {
        let probe = Probe::of(item);
        self.tables().any(|table| table.count(probe) > 0)
    }

    /// At least how often the item is there.
    pub fn count(&self, item: &[u8]) -> usize {
        let probe = Probe::of(item);
        self.tables().map(|table| table.count(probe)).sum()
    }

    /// Takes what it allocates from `room`. After an error the filter is as it was.
    pub fn add(&mut self, item: &[u8], room: &mut u64) -> Result<(), CuckooError> {
        let probe = Probe::of(item);
        let moves = self.0.max_iterations;
        let is_placed = self.tables_mut().rev().any(|mut table| table.insert(probe))
            || self.newest().insert_by_moving(probe, moves);
        if !is_placed {
            self.grow(room)?;
            self.newest().insert(probe);
        }
        self.0.items = self.0.items.saturating_add(1);
        Ok(())
    }

    /// Removes the item once, and tells whether it was there.
    pub fn delete(&mut self, item: &[u8]) -> bool {
        let probe = Probe::of(item);
        if !self.tables_mut().rev().any(|mut table| table.remove(probe)) {
            return false;
        }
        self.0.items = self.0.items.saturating_sub(1);
        self.0.deletes = self.0.deletes.saturating_add(1);
        if self.0.tables.len() > 1 && self.0.deletes > self.0.items / 10 {
            while self.0.tables.len() > 1 && self.drain(self.0.tables.len() - 1) {}
            self.0.deletes = 0;
        }
        true
    }

    /// Moves fingerprints to older tables, and drops the newest ones if that empties them.
    pub fn pack(&mut self) {
        for index in (1..self.0.tables.len()).rev() {
            self.drain(index);
        }
        self.0.deletes = 0;
    }

    /// Moves what it can from one table to older ones. Tells whether the table was dropped.
    fn drain(&mut self, index: usize) -> bool {
        let bucket_size = self.0.bucket_size;
        let (older, newer) = self.0.tables.split_at_mut(index);
        let is_empty = Table::new(&mut *newer[0], bucket_size).offer_all(|probe| {
            older.iter_mut().any(|slots| Table::new(&mut **slots, bucket_size).insert(probe))
        });
        let is_dropped = is_empty && newer.len() == 1;
        if is_dropped {
            self.0.tables.pop();
        }
        is_dropped
    }

    fn grow(&mut self, room: &mut u64) -> Result<(), CuckooError> {
        let CuckooParts { tables, expansion, .. } = &mut *self.0;
        if *expansion == 0 || tables.len() == MAX_TABLES {
            return Err(CuckooError::Full);
        }
        let len = (tables[tables.len() - 1].len() as u64).saturating_mul((*expansion).into());
        tables.push(zeros(len, *room).ok_or(CuckooError::TooLarge)?);
        *room -= len;
        Ok(())
    }

    fn tables(&self) -> impl Iterator<Item = Table<&[u8]>> {
        self.0.tables.iter().map(|slots| Table::new(&**slots, self.0.bucket_size))
    }

    fn tables_mut(&mut self) -> impl DoubleEndedIterator<Item = Table<&mut [u8]>> {
        let bucket_size = self.0.bucket_size;
        self.0.tables.iter_mut().map(move |slots| Table::new(&mut **slots, bucket_size))
    }

    fn newest(&mut self) -> Table<&mut [u8]> {
        self.tables_mut().next_back().expect("a filter has a table")
    }
}
