//! The idempotency keys by which a stream recognises a repeated `XADD`.
//!
//! A key's age is that of its entry's ID. Old keys are dropped by the IDs of later entries, not by
//! the clock, so that a replay drops the same ones.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use amber_rdb::stream::{self as file, Idempotency};

use super::{StreamId, Window};
use crate::Millis;
use crate::types::estimate_total;

#[derive(Clone, Default)]
pub struct Producers {
    window: Window,
    by_name: BTreeMap<Box<[u8]>, Producer>,
    /// In Unix milliseconds.
    next_sweep: u64,
    /// How many keys were recorded, loaded ones included.
    added: u64,
    /// How many repeats were recognised since it was loaded.
    duplicates: u64,
}

#[derive(Clone, Default)]
struct Producer {
    entries: BTreeMap<Arc<[u8]>, StreamId>,
    oldest_first: VecDeque<Arc<[u8]>>,
}

impl Producers {
    pub fn window(&self) -> Window {
        self.window
    }

    /// A change forgets all keys, as in Redis.
    pub fn set_window(&mut self, window: Window) {
        if window != self.window {
            self.window = window;
            self.by_name.clear();
            self.next_sweep = 0;
        }
    }

    /// The entry that a key added, however long ago.
    pub fn get(&self, producer: &[u8], key: &[u8]) -> Option<StreamId> {
        self.by_name.get(producer)?.entries.get(key).copied()
    }

    /// The entry that a key added within the window. Finding one counts as a duplicate.
    pub fn recognise(&mut self, producer: &[u8], key: &[u8], now: Millis) -> Option<StreamId> {
        let original = self.get(producer, key).filter(|&id| end_of(self.window, id) > now as u64);
        self.duplicates += u64::from(original.is_some());
        original
    }

    /// For each producer that has any, how many of its keys are within the window.
    pub fn recent_counts(&self, now: Millis) -> impl Iterator<Item = usize> {
        let count = move |Producer { entries, oldest_first }: &Producer| {
            let is_old = |key: &Arc<[u8]>| end_of(self.window, entries[key]) <= now as u64;
            oldest_first.len() - oldest_first.partition_point(is_old)
        };
        self.by_name.values().map(count).filter(|&count| count > 0)
    }

    pub fn added(&self) -> u64 {
        self.added
    }

    pub fn duplicates(&self) -> u64 {
        self.duplicates
    }

    pub fn record(&mut self, producer: &[u8], key: &[u8], id: StreamId) {
        self.added += 1;
        let Producer { entries, oldest_first } = self.by_name.entry(producer.into()).or_default();
        let key: Arc<[u8]> = key.into();
        if entries.insert(Arc::clone(&key), id).is_some()
            && let Some(place) = oldest_first.iter().position(|held| *held == key)
        {
            oldest_first.remove(place);
        }
        oldest_first.push_back(key);
        if oldest_first.len() as u64 > self.window.keys
            && let Some(oldest) = oldest_first.pop_front()
        {
            entries.remove(&oldest);
        }
    }

    /// Frees the keys that were too old when `newest` was added. It looks once in each window.
    #[inline]
    pub fn forget_old(&mut self, newest: StreamId) {
        if self.by_name.is_empty() || newest.ms < self.next_sweep {
            return;
        }
        self.next_sweep = end_of(self.window, newest);
        self.by_name.retain(|_, Producer { entries, oldest_first }| {
            entries.retain(|_, &mut id| end_of(self.window, id) > newest.ms);
            oldest_first.retain(|key| entries.contains_key(key));
            !entries.is_empty()
        });
    }

    pub(super) fn is_in_use(&self) -> bool {
        !self.by_name.is_empty() || self.window != Window::default()
    }

    pub(super) fn load(saved: &Idempotency) -> Self {
        let mut producers = Self { window: saved.window, ..Self::default() };
        for producer in &saved.producers {
            for (key, id) in &producer.keys {
                producers.record(&producer.name, key, *id);
            }
        }
        producers
    }

    pub(super) fn saved(&self) -> Idempotency {
        let producers = self.by_name.iter().map(|(name, Producer { entries, oldest_first })| {
            let keys = oldest_first.iter().map(|key| (key.to_vec(), entries[key]));
            file::Producer { name: name.to_vec(), keys: keys.collect() }
        });
        Idempotency { window: self.window, producers: producers.collect() }
    }

    pub(super) fn heap_bytes(&self, samples: usize) -> usize {
        let per_key = 3 * size_of::<Arc<[u8]>>() + size_of::<StreamId>();
        let sizes = self.by_name.iter().map(|(name, Producer { oldest_first: keys, .. })| {
            let sizes = keys.iter().map(|key| key.len() + per_key);
            name.len() + size_of::<Producer>() + estimate_total(sizes, keys.len(), samples)
        });
        estimate_total(sizes, self.by_name.len(), samples)
    }
}

/// When the key of entry `id` stops counting.
fn end_of(window: Window, id: StreamId) -> u64 {
    id.ms.saturating_add(window.seconds.saturating_mul(1000))
}
