//! One table of a cuckoo filter. Slots are always searched in the same order, as the bytes that
//! RedisBloom would have depend on it.

use std::mem;
use std::ops::{Deref, Range};

use crate::murmur::murmur64a;

const FREE: u8 = 0;

/// A fingerprint, and a hash whose low bits name one of its buckets in a table of any size.
#[derive(Clone, Copy)]
pub(super) struct Probe {
    fingerprint: u8,
    hash: u64,
}

impl Probe {
    pub(super) fn of(item: &[u8]) -> Self {
        let hash = murmur64a(item, 0);
        Self { fingerprint: (hash % 255 + 1) as u8, hash }
    }

    /// The same fingerprint at its other bucket. Done twice, this leads back.
    fn other(self) -> Self {
        Self { hash: self.hash ^ (u64::from(self.fingerprint) * 0x5bd1_e995), ..self }
    }
}

pub(super) struct Table<S> {
    slots: S,
    bucket_size: usize,
    /// The number of buckets, less one.
    mask: u64,
}

impl<S: Deref<Target = [u8]>> Table<S> {
    pub(super) fn new(slots: S, bucket_size: u8) -> Self {
        let bucket_size = usize::from(bucket_size);
        let mask = (slots.len() / bucket_size - 1) as u64;
        Self { slots, bucket_size, mask }
    }

    /// As in RedisBloom, a bucket that is both of the item's counts twice.
    pub(super) fn count(&self, probe: Probe) -> usize {
        self.both_buckets(probe).filter(|&slot| self.slots[slot] == probe.fingerprint).count()
    }

    fn bucket(&self, probe: Probe) -> Range<usize> {
        let start = (probe.hash & self.mask) as usize * self.bucket_size;
        start..start + self.bucket_size
    }

    fn both_buckets(&self, probe: Probe) -> impl Iterator<Item = usize> + use<S> {
        self.bucket(probe).chain(self.bucket(probe.other()))
    }
}

impl Table<&mut [u8]> {
    /// Tells whether one of its buckets had a free slot.
    pub(super) fn insert(&mut self, probe: Probe) -> bool {
        self.replace_first(self.both_buckets(probe), FREE, probe.fingerprint)
    }

    pub(super) fn remove(&mut self, probe: Probe) -> bool {
        self.replace_first(self.both_buckets(probe), probe.fingerprint, FREE)
    }

    /// Makes room by sending fingerprints to their other buckets. If so many `moves` do not
    /// reach a free slot, it takes them all back.
    pub(super) fn insert_by_moving(&mut self, mut carried: Probe, moves: u16) -> bool {
        for step in 0..moves {
            self.swap(&mut carried, step);
            carried = carried.other();
            if self.replace_first(self.bucket(carried), FREE, carried.fingerprint) {
                return true;
            }
        }
        for step in (0..moves).rev() {
            carried = carried.other();
            self.swap(&mut carried, step);
        }
        false
    }

    /// Clears each fingerprint that `take` accepts. Tells whether that was all of them.
    pub(super) fn offer_all(&mut self, mut take: impl FnMut(Probe) -> bool) -> bool {
        let mut is_empty = true;
        for (hash, bucket) in (0..).zip(self.slots.chunks_mut(self.bucket_size)) {
            for slot in bucket.iter_mut().filter(|slot| **slot != FREE) {
                if take(Probe { fingerprint: *slot, hash }) {
                    *slot = FREE;
                } else {
                    is_empty = false;
                }
            }
        }
        is_empty
    }

    fn swap(&mut self, carried: &mut Probe, step: u16) {
        let slot = self.bucket(*carried).start + usize::from(step) % self.bucket_size;
        mem::swap(&mut self.slots[slot], &mut carried.fingerprint);
    }

    fn replace_first(&mut self, mut slots: impl Iterator<Item = usize>, old: u8, new: u8) -> bool {
        let Some(slot) = slots.find(|&slot| self.slots[slot] == old) else { return false };
        self.slots[slot] = new;
        true
    }
}
