//! Chooses keys to give up when memory is short.
//!
//! Keys are in no order of use, which would cost each two pointers and each read a write. Instead
//! every eviction looks at a few random keys, and the worst that were seen wait in a small pool.

use crate::access::{AccessPolicy, AccessRecorder};
use crate::keyspace::Keyspace;
use crate::table::{KeyHash, Slot};
use crate::{Access, Event, EventKind, Millis, Store, Stored};

const POOL_LEN: usize = 16;
/// Where fewer keys than one in this many may go, a search beats drawing until one comes up.
const RARE: usize = 8;
/// How many places such a search looks in for one eviction.
const MAX_SEARCHES: usize = 64;
/// How many of a large value's elements its size is estimated from.
const SIZE_SAMPLES: usize = 16;

/// Which keys may be evicted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Victims {
    All,
    /// Those with an expiry.
    Volatile,
}

/// Which of them go first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    LeastRecent,
    LeastRecentlyModified,
    LeastFrequent,
    SoonestExpiry,
    Random,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Eviction {
    /// `None` evicts nothing.
    pub policy: Option<(Victims, Order)>,
    /// How many keys each eviction looks at.
    pub samples: usize,
    pub lfu_log_factor: u32,
    pub lfu_decay_minutes: u32,
    /// The sum of the wall clock's steps, which are no part of any key's idle time.
    pub(crate) clock_steps: Millis,
}

impl Default for Eviction {
    fn default() -> Self {
        Self { policy: None, samples: 5, lfu_log_factor: 10, lfu_decay_minutes: 1, clock_steps: 0 }
    }
}

impl Eviction {
    /// The policies under Redis's names.
    pub const POLICIES: &[(&str, Option<(Victims, Order)>)] = &[
        ("volatile-lru", Some((Victims::Volatile, Order::LeastRecent))),
        ("volatile-lfu", Some((Victims::Volatile, Order::LeastFrequent))),
        ("volatile-random", Some((Victims::Volatile, Order::Random))),
        ("volatile-ttl", Some((Victims::Volatile, Order::SoonestExpiry))),
        ("volatile-lrm", Some((Victims::Volatile, Order::LeastRecentlyModified))),
        ("allkeys-lru", Some((Victims::All, Order::LeastRecent))),
        ("allkeys-lfu", Some((Victims::All, Order::LeastFrequent))),
        ("allkeys-random", Some((Victims::All, Order::Random))),
        ("allkeys-lrm", Some((Victims::All, Order::LeastRecentlyModified))),
        ("noeviction", None),
    ];

    pub fn policy_name(&self) -> &'static str {
        let named = Self::POLICIES.iter().find(|(_, policy)| *policy == self.policy);
        named.map_or("unnamed", |(name, _)| name)
    }

    /// What is recorded of each key's use.
    #[inline]
    pub(crate) fn access(&self) -> AccessRecorder {
        let policy = match self.policy {
            Some((_, Order::LeastFrequent)) => AccessPolicy::Frequency {
                log_factor: self.lfu_log_factor,
                decay_minutes: self.lfu_decay_minutes,
            },
            _ => AccessPolicy::Recency,
        };
        AccessRecorder { policy, clock_steps: self.clock_steps }
    }

    /// Whether that record decides anything, and so is worth saving.
    pub(crate) fn goes_by_use(&self) -> bool {
        !matches!(self.policy, None | Some((_, Order::SoonestExpiry | Order::Random)))
    }

    /// Whether a read is a use of a key.
    #[inline]
    pub(crate) fn counts_reads(&self) -> bool {
        !matches!(self.policy, Some((_, Order::LeastRecentlyModified)))
    }

    /// The lowest goes first. Time alone never raises it. `None` if the key may not go.
    fn worth(&self, stored: Stored<'_>, now: Millis) -> Option<i64> {
        match self.policy? {
            (Victims::Volatile, _) if stored.expiry().is_none() => None,
            (_, Order::SoonestExpiry) => stored.expiry(),
            (_, Order::Random) => Some(0),
            _ => Some(match self.access().decode(stored.0.access(), now) {
                Access::IdleSeconds(idle) => (now - self.clock_steps) / 1000 - idle as i64,
                Access::Frequency(count) => count.into(),
            }),
        }
    }
}

/// A key as it was when it was sampled. It may have been used or removed since.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Candidate {
    worth: i64,
    db: usize,
    hash: KeyHash,
}

/// In descending order of worth.
#[derive(Default)]
pub(crate) struct Pool(Vec<Candidate>);

impl Pool {
    fn offer(&mut self, candidate: Candidate) {
        if !self.0.contains(&candidate) {
            let place = self.0.partition_point(|other| other.worth > candidate.worth);
            self.0.insert(place, candidate);
            self.0.drain(..self.0.len().saturating_sub(POOL_LEN));
        }
    }
}

impl Store {
    /// Removes one key, and estimates the bytes that this frees. That is 0 if a short search found
    /// none, and has to go on. `None` if no key may go.
    pub fn evict(&mut self, now: Millis) -> Option<usize> {
        let eviction = self.settings.eviction;
        self.sample(now)?;
        while let Some(Candidate { worth, db, hash }) = self.pool.0.pop() {
            let table = &self.keyspaces[db].table;
            let is_no_better = |slot: &Slot| {
                eviction.worth(Stored(table.at(*slot)), now).is_some_and(|its| its <= worth)
            };
            let found = table.slots_of(hash).find(is_no_better);
            if let Some(slot) = found {
                return Some(self.evict_at(db, hash, slot));
            }
        }
        Some(0)
    }

    /// Offers some keys of one database to the pool. `None` if there are none in any.
    fn sample(&mut self, now: Millis) -> Option<()> {
        let eviction = self.settings.eviction;
        let (victims, order) = eviction.policy?;
        let db = self.weighted_db(victims)?;
        let keyspace = &mut self.keyspaces[db];
        let (eligible, table) = (eligible(keyspace, victims), &mut keyspace.table);
        let mut offer = |hash, stored: Stored<'_>| {
            let worth = eviction.worth(stored, now);
            worth.map(|worth| self.pool.offer(Candidate { worth, db, hash })).is_some()
        };
        let wanted = if order == Order::Random { 1 } else { eviction.samples.max(1) };
        if eligible < table.len() / RARE {
            let mut offered = 0;
            for _ in 0..MAX_SEARCHES {
                table.visit_some_expiring(|hash, entry| {
                    offered += usize::from(offer(hash, Stored(entry)));
                });
                if offered >= wanted.min(eligible) {
                    break;
                }
            }
        } else {
            let draws = std::iter::from_fn(|| table.random_slot());
            let taken = draws.filter(|&slot| offer(table.hash_at(slot), Stored(table.at(slot))));
            taken.take(wanted).for_each(drop);
        }
        Some(())
    }

    /// Draws a database in proportion to its keys that may go.
    fn weighted_db(&self, victims: Victims) -> Option<usize> {
        let counts = self.keyspaces.iter().map(|keyspace| eligible(keyspace, victims));
        let drawn = fastrand::choice(0..counts.clone().sum::<usize>())?;
        let mut passed = 0;
        counts.into_iter().position(|count| {
            passed += count;
            passed > drawn
        })
    }

    fn evict_at(&mut self, db: usize, hash: KeyHash, slot: Slot) -> usize {
        let entry = self.keyspaces[db].remove_at(slot);
        let freed = Stored(&entry).heap_bytes(SIZE_SAMPLES);
        self.offsets.change(hash);
        self.counters.evicted_keys += 1;
        self.events.push(Event { db, key: entry.key().into(), kind: EventKind::Evicted });
        self.discard(entry);
        freed
    }
}

fn eligible(keyspace: &Keyspace, victims: Victims) -> usize {
    match victims {
        Victims::All => keyspace.table.len(),
        Victims::Volatile => keyspace.expiries.count,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Settings, Ttl};

    const KEYS: i64 = 2000;

    fn store_with(victims: Victims, order: Order) -> Store {
        fastrand::seed(1);
        let mut settings = Settings::default();
        settings.eviction.policy = Some((victims, order));
        Store::new(3, settings)
    }

    fn evicted_numbers(store: &mut Store) -> Vec<i64> {
        let number = |event: Event| amber_resp::parse_i64(&event.key).unwrap();
        store.take_events().into_iter().map(number).collect()
    }

    #[test]
    fn each_order_takes_from_its_own_end() {
        let cases = [
            (Order::LeastRecent, 0..10),
            (Order::LeastRecentlyModified, 0..10),
            (Order::LeastFrequent, 0..10),
            (Order::SoonestExpiry, 90..101),
            (Order::Random, 40..60),
        ];
        for (order, percent_in_upper_half) in cases {
            let mut store = store_with(Victims::Volatile, order);
            // Higher numbers are used later and more often, but expire sooner.
            for number in 0..KEYS {
                let (key, now) = (number.to_string(), number * 20);
                let mut db = store.db(number as usize % 3, now);
                db.set_string(key.as_bytes(), b"value", Ttl::At(1_000_000 - number));
                (0..number / 10).for_each(|_| assert!(db.read(key.as_bytes()).is_some()));
            }
            (0..KEYS / 5).for_each(|_| assert!(store.evict(KEYS * 20).is_some()));
            let evicted = evicted_numbers(&mut store);
            let upper = evicted.iter().filter(|&&number| number >= KEYS / 2).count();
            let percent = upper * 100 / evicted.len();
            assert!(percent_in_upper_half.contains(&percent), "{order:?}: {percent}%");
        }
    }

    #[test]
    fn rare_volatile_keys_are_all_found_and_no_other_goes() {
        let mut store = store_with(Victims::Volatile, Order::LeastRecent);
        for number in 0..30_000 {
            let key = number.to_string();
            store.db(1, 0).set_string(key.as_bytes(), b"", Ttl::At(5000));
            if number % 3000 != 0 {
                store.db(1, 0).set_expiry(key.as_bytes(), None);
            }
        }
        while store.evict(0).is_some() {}
        let mut evicted = evicted_numbers(&mut store);
        evicted.sort();
        assert_eq!(evicted, (0..10).map(|index| index * 3000).collect::<Vec<_>>());
    }
}
