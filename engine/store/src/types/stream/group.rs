//! A consumer group: how far it has read, and who has yet to acknowledge what.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use amber_rdb::stream as file;

use super::{MAX_COUNT, Progress, StreamId};
use crate::Millis;
use crate::digest::Digest;
use crate::types::estimate_total;

/// A pending entry is listed by the consumer that its delivery names, and by no other.
#[derive(Clone, Default)]
pub struct Group {
    pub progress: Progress,
    pending: BTreeMap<StreamId, Delivery>,
    consumers: BTreeMap<Arc<[u8]>, Consumer>,
    /// How many of the pending entries have no consumer.
    released: usize,
    last_turn: u64,
    /// Every pending entry, from the first call of [`Self::index_by_age`] on.
    by_age: Option<BTreeSet<(Age, StreamId)>>,
}

/// The time of a delivery, and the turn of a release.
type Age = (Millis, u64);

/// The last delivery of a pending entry.
#[derive(Clone)]
pub struct Delivery {
    owner: Owner,
    pub at: Millis,
    /// How many there have been.
    pub count: u64,
}

#[derive(Clone)]
enum Owner {
    Consumer(Arc<[u8]>),
    /// `XNACK` has released it. Such entries are claimed in turn.
    Nobody {
        turn: u64,
    },
}

impl Delivery {
    /// `None` if the entry was released.
    pub fn consumer(&self) -> Option<&[u8]> {
        match &self.owner {
            Owner::Consumer(name) => Some(name),
            Owner::Nobody { .. } => None,
        }
    }

    fn age(&self) -> Age {
        match self.owner {
            Owner::Consumer(_) => (self.at, 0),
            Owner::Nobody { turn } => (self.at, turn),
        }
    }
}

#[derive(Clone)]
pub struct Consumer {
    /// When it last asked for entries.
    pub seen_at: Millis,
    /// When it last got any.
    pub active_at: Option<Millis>,
    pending: BTreeSet<StreamId>,
}

impl Consumer {
    pub fn pending(&self) -> &BTreeSet<StreamId> {
        &self.pending
    }
}

impl Group {
    pub fn new(progress: Progress) -> Self {
        Self { progress, ..Self::default() }
    }

    pub fn pending(&self) -> &BTreeMap<StreamId, Delivery> {
        &self.pending
    }

    /// Itself, its consumers and its pending entries.
    pub(super) fn item_count(&self) -> usize {
        1 + self.consumers.len() + self.pending.len()
    }

    pub fn consumers(&self) -> &BTreeMap<Arc<[u8]>, Consumer> {
        &self.consumers
    }

    pub fn consumer_mut(&mut self, name: &[u8]) -> Option<&mut Consumer> {
        self.consumers.get_mut(name)
    }

    /// Tells whether the consumer is new.
    pub fn add_consumer(&mut self, name: &[u8], now: Millis) -> bool {
        let is_new = !self.consumers.contains_key(name);
        if is_new {
            let consumer = Consumer { seen_at: now, active_at: None, pending: BTreeSet::new() };
            self.consumers.insert(name.into(), consumer);
        }
        is_new
    }

    /// Drops its pending entries too, and returns their number.
    pub fn remove_consumer(&mut self, name: &[u8]) -> Option<usize> {
        let pending = std::mem::take(&mut self.consumers.get_mut(name)?.pending);
        for &id in &pending {
            self.acknowledge(id);
        }
        self.consumers.remove(name);
        Some(pending.len())
    }

    /// Makes an entry pending for a consumer, who must exist, and for no other.
    pub fn deliver(&mut self, id: StreamId, consumer: &[u8], at: Millis, count: u64) {
        let (name, _) = self.consumers.get_key_value(consumer).expect("the consumer was added");
        self.insert(id, Delivery { owner: Owner::Consumer(Arc::clone(name)), at, count });
        self.list_of(consumer).insert(id);
    }

    /// Makes an entry pending for no consumer, as delivered at time zero.
    pub fn release(&mut self, id: StreamId, count: u64) {
        self.last_turn += 1;
        let owner = Owner::Nobody { turn: self.last_turn };
        self.insert(id, Delivery { owner, at: 0, count: count.min(MAX_COUNT) });
        self.released += 1;
    }

    /// Tells whether the entry was pending.
    pub fn acknowledge(&mut self, id: StreamId) -> bool {
        self.pending.remove(&id).map(|delivery| self.unlist(id, &delivery)).is_some()
    }

    pub fn released_count(&self) -> usize {
        self.released
    }

    /// The entries that have no consumer, in the order of their release.
    pub fn released(&self) -> Vec<StreamId> {
        let all = self.pending.iter().filter(|(_, delivery)| delivery.consumer().is_none());
        let mut released = Vec::from_iter(all.take(self.released));
        released.sort_unstable_by_key(|(_, delivery)| delivery.age());
        released.into_iter().map(|(&id, _)| id).collect()
    }

    /// The pending entries, the longest idle first. Only a group that is asked pays for the order.
    pub fn index_by_age(&mut self) -> impl Iterator<Item = (Millis, StreamId)> {
        let all = || self.pending.iter().map(|(&id, delivery)| (delivery.age(), id)).collect();
        self.by_age.get_or_insert_with(all).iter().map(|&((at, _), id)| (at, id))
    }

    fn insert(&mut self, id: StreamId, delivery: Delivery) {
        let age = delivery.age();
        if let Some(previous) = self.pending.insert(id, delivery) {
            self.unlist(id, &previous);
        }
        if let Some(by_age) = &mut self.by_age {
            by_age.insert((age, id));
        }
    }

    fn unlist(&mut self, id: StreamId, delivery: &Delivery) {
        match delivery.consumer() {
            Some(consumer) => _ = self.list_of(consumer).remove(&id),
            None => self.released -= 1,
        }
        if let Some(by_age) = &mut self.by_age {
            by_age.remove(&(delivery.age(), id));
        }
    }

    fn list_of(&mut self, consumer: &[u8]) -> &mut BTreeSet<StreamId> {
        &mut self.consumers.get_mut(consumer).expect("a delivery names a consumer").pending
    }
}

/// What the keyspace asks.
impl Group {
    /// The reader has checked that the pending entries are those of the consumers.
    pub(super) fn load(saved: &file::Group) -> Self {
        let file::Group { last_delivered, entries_read, .. } = *saved;
        let entries_read = entries_read.map(|read| read.min(MAX_COUNT));
        let mut group = Self::new(Progress { last_delivered, entries_read });
        for consumer in &saved.consumers {
            let name: Arc<[u8]> = consumer.name.as_slice().into();
            for &id in &consumer.pending {
                let entry = saved.pending[saved.pending.partition_point(|entry| entry.id < id)];
                let (at, count) = (entry.delivered_at, entry.deliveries.min(MAX_COUNT));
                if consumer.holds_released() {
                    group.release(id, count);
                } else {
                    let owner = Owner::Consumer(Arc::clone(&name));
                    group.pending.insert(id, Delivery { owner, at, count });
                }
            }
            if consumer.holds_released() {
                continue;
            }
            let loaded = Consumer {
                seen_at: consumer.seen_at,
                active_at: Some(consumer.active_at).filter(|&at| at != -1),
                pending: consumer.pending.iter().copied().collect(),
            };
            group.consumers.insert(name, loaded);
        }
        group
    }

    pub(super) fn saved(&self, name: &[u8]) -> file::Group {
        let pending = self.pending.iter().map(|(&id, delivery)| file::PendingEntry {
            id,
            delivered_at: delivery.at,
            deliveries: delivery.count,
        });
        let consumers = self.consumers.iter().map(|(name, consumer)| file::Consumer {
            name: name.to_vec(),
            seen_at: consumer.seen_at,
            active_at: consumer.active_at.unwrap_or(-1),
            pending: consumer.pending.iter().copied().collect(),
        });
        let mut saved = file::Group {
            name: name.to_vec(),
            last_delivered: self.progress.last_delivered,
            entries_read: self.progress.entries_read,
            pending: pending.collect(),
            consumers: consumers.collect(),
        };
        saved.add_released(self.released());
        saved
    }

    pub(super) fn heap_bytes(&self, samples: usize) -> usize {
        let in_index = self.by_age.as_ref().map_or(0, |_| size_of::<(Age, StreamId)>());
        let per_pending = 2 * size_of::<StreamId>() + size_of::<Delivery>() + in_index;
        let sizes = self.consumers.keys().map(|name| name.len() + size_of::<Consumer>());
        let used =
            self.pending.len() * per_pending + estimate_total(sizes, self.consumers.len(), samples);
        // A B-tree that is filled in order leaves its nodes about half empty.
        size_of::<Self>() + 2 * used
    }

    /// Leaves out the consumers' clocks, which the log does not record.
    pub(super) fn digest(&self, digest: &mut Digest) {
        digest.push(&self.progress.last_delivered.to_be_bytes());
        digest.push(&self.progress.entries_read.unwrap_or(u64::MAX).to_le_bytes());
        for name in self.consumers.keys() {
            digest.include(|digest| digest.push(name));
        }
        for (id, delivery) in &self.pending {
            digest.push(&id.to_be_bytes());
            match delivery.consumer() {
                Some(consumer) => digest.push(consumer),
                None => digest.include(|digest| digest.push(&id.to_be_bytes())),
            }
            digest.push(&delivery.at.to_le_bytes());
            digest.push(&delivery.count.to_le_bytes());
        }
    }
}
