//! All the data: the databases, the function libraries, and modules' records.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use amber_rdb::support::{Module, StoredRecord};
use amber_resp::EffectOffset;

use crate::digest::Digest;
use crate::entry::Entry;
use crate::eviction::Pool;
use crate::keyspace::{Keyspace, Timing};
use crate::offsets::ChangeOffsets;
use crate::own_keys::{self, OwnKeys};
use crate::table::KeyHash;
use crate::value::ValueType;
use crate::{
    Db, Event, EventKind, Millis, NEVER, Object, RareValue, Settings, Stored, Upstream, ValueKind,
};

/// A collection of more elements is worth freeing on another thread.
const SLOW_TO_FREE: usize = 1024;
/// So is a value of more bytes, whose pages the allocator may hand to the kernel at once.
const SLOW_TO_FREE_BYTES: usize = 4 << 20;
/// A step of active expiry ends once it has met collections of so many elements.
const SWEEP_ELEMENTS: usize = 1024;

/// Something that only needs to be dropped.
pub type Garbage = Box<dyn Send>;

/// Whether commands come from clients, or from a log or a primary.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Live,
    /// A command does what it did when it was logged, whatever the time, the settings and the role
    /// are now. Nothing counts as expired: the log says by itself when each key went.
    Replay,
}

/// What a live read does with a key whose time has passed. A write always removes it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Expiring {
    #[default]
    Remove,
    /// Finds nothing, and leaves the key: on a replica, and in a pause.
    Hide,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    pub hits: u64,
    pub misses: u64,
    pub expired_keys: u64,
    pub expired_fields: u64,
    pub evicted_keys: u64,
    /// Values and whole databases that were left to the reclaimer.
    pub reclaimed: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeyCounts {
    pub keys: usize,
    pub expiring: usize,
    pub with_expiring_parts: usize,
    pub mean_expiry: Option<Millis>,
}

/// A key whose slot has been asked for; see [`Store::prefetch_slot`].
#[derive(Debug, Clone, Copy)]
pub struct Prefetch(usize, KeyHash);

pub struct Store {
    pub settings: Settings,
    pub counters: Counters,
    pub mode: Mode,
    pub expiring: Expiring,
    /// Lookups leave each key's idle time and frequency as they are.
    pub ignores_use: bool,
    pub upstream: Upstream,
    pub(crate) keyspaces: Vec<Keyspace>,
    /// The source of each function library, by its name.
    pub(crate) libraries: BTreeMap<Vec<u8>, Vec<u8>>,
    pub(crate) module_records: Vec<StoredRecord>,
    pub(crate) offsets: ChangeOffsets,
    pub(crate) events: Vec<Event>,
    pub(crate) reports_lookups: bool,
    pub(crate) is_shared: bool,
    pub(crate) pool: Pool,
    own_keys: OwnKeys,
    libraries_version: u64,
    reclaimer: Option<Sender<Garbage>>,
    /// Each piece of garbage holds a clone until it has been dropped.
    unfreed: Arc<()>,
}

impl Store {
    pub fn new(databases: usize, settings: Settings) -> Self {
        Self {
            settings,
            counters: Counters::default(),
            mode: Mode::default(),
            expiring: Expiring::default(),
            ignores_use: false,
            upstream: Upstream::default(),
            keyspaces: (0..databases).map(|_| Keyspace::new(&settings)).collect(),
            libraries: BTreeMap::new(),
            module_records: Vec::new(),
            offsets: ChangeOffsets::default(),
            events: Vec::new(),
            reports_lookups: false,
            is_shared: false,
            own_keys: OwnKeys::default(),
            libraries_version: 0,
            reclaimer: None,
            unfreed: Arc::default(),
            pool: Pool::default(),
        }
    }

    pub fn configure(&mut self, mut settings: Settings) {
        settings.eviction.clock_steps = self.settings.eviction.clock_steps;
        self.settings = settings;
    }

    /// The wall clock has been put forward by so much, or back if it is negative.
    pub fn note_clock_step(&mut self, step: Millis) {
        self.settings.eviction.clock_steps += step;
    }

    pub fn databases(&self) -> usize {
        self.keyspaces.len()
    }

    /// One database as of `now`. Panics if there is none of that index.
    #[inline]
    pub fn db(&mut self, index: usize, now: Millis) -> Db<'_> {
        Db::new(self, index, now)
    }

    /// From now on, what is slow to free is sent there instead of being dropped in place.
    pub fn set_reclaimer(&mut self, reclaimer: Sender<Garbage>) {
        self.reclaimer = Some(reclaimer);
    }

    /// How many pieces of garbage the reclaimer has yet to free.
    #[inline]
    pub fn pending_frees(&self) -> usize {
        Arc::strong_count(&self.unfreed) - 1
    }

    /// While a forked child shares the memory, reads record no access, and so copy no page.
    pub fn set_shared(&mut self, is_shared: bool) {
        self.is_shared = is_shared;
    }

    /// Whether to report [`EventKind::Created`] and [`EventKind::Missed`].
    pub fn report_lookups(&mut self, reports: bool) {
        self.reports_lookups = reports;
    }

    #[inline]
    pub fn has_events(&self) -> bool {
        !self.events.is_empty()
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    /// Marks the changes that follow with `offset`, which must never decrease.
    #[inline]
    pub fn set_change_offset(&mut self, offset: EffectOffset) {
        self.offsets.set_current(offset);
    }

    /// The newest change that anything looked up or changed since the last call depends on.
    #[inline]
    pub fn take_needed_offset(&mut self) -> EffectOffset {
        self.offsets.take_needed()
    }

    /// Gives back what [`Self::take_needed_offset`] took.
    pub fn need_offset(&mut self, offset: EffectOffset) {
        self.offsets.need(offset);
    }

    /// Starts loading a key's slot. Do this for a whole batch, then [`Self::prefetch_entry`].
    #[inline]
    pub fn prefetch_slot(&self, db: usize, key: &[u8]) -> Prefetch {
        let table = &self.keyspaces[db].table;
        let hash = table.hash(key);
        table.prefetch_slot(hash);
        self.offsets.prefetch(hash);
        Prefetch(db, hash)
    }

    #[inline]
    pub fn prefetch_entry(&self, Prefetch(db, hash): Prefetch) {
        self.keyspaces[db].table.prefetch_item(hash);
    }

    /// Every key of a database, expired or not. This is no lookup: it raises no offset.
    pub fn keys(&self, db: usize) -> impl Iterator<Item = Stored<'_>> {
        self.keyspaces[db].table.iter().map(Stored)
    }

    /// Like [`Self::keys`], this is no lookup.
    pub fn peek(&self, db: usize, key: &[u8]) -> Option<Stored<'_>> {
        self.keyspaces[db].table.get(key).map(Stored)
    }

    /// Like [`Self::keys`], this is no lookup.
    pub fn counts(&self, db: usize) -> KeyCounts {
        let Keyspace { table, expiries, .. } = &self.keyspaces[db];
        KeyCounts {
            keys: table.len(),
            expiring: expiries.count,
            with_expiring_parts: expiries.with_parts,
            mean_expiry: expiries.mean(),
        }
    }

    /// In all databases. Like [`Self::keys`], this is no lookup.
    pub fn key_count(&self) -> usize {
        self.keyspaces.iter().map(|keyspace| keyspace.table.len()).sum()
    }

    /// Whether any key has such a value. Like [`Self::keys`], this is no lookup.
    pub fn holds_any(&mut self, kind: RareValue) -> bool {
        self.keyspaces.iter_mut().any(|keyspace| keyspace.rare.any(kind, &keyspace.table))
    }

    /// The memory of a database's table, without its keys and values.
    pub fn table_bytes(&self, db: usize) -> usize {
        self.keyspaces[db].table.heap_bytes()
    }

    pub fn flush(&mut self, db: usize) {
        self.offsets.change_all();
        // Search indexes cover database 0, and Redis drops them with it.
        if db == 0 {
            self.drop_module_records(|record| Module::of_id(record.module()) == Module::Search);
        }
        let old = std::mem::replace(&mut self.keyspaces[db], Keyspace::new(&self.settings));
        if old.table.len() > 0 {
            self.reclaim(old);
        }
    }

    pub fn swap(&mut self, a: usize, b: usize) {
        self.offsets.change_all();
        self.keyspaces.swap(a, b);
        self.own_keys.swap_databases(a, b);
    }

    /// Takes over the data of `other`, in place of its own.
    pub fn replace_data(&mut self, other: Self) {
        self.settings.eviction.clock_steps = other.settings.eviction.clock_steps;
        *self.libraries_mut() = other.libraries;
        self.module_records = other.module_records;
        self.upstream = other.upstream;
        self.own_keys = other.own_keys;
        let old = std::mem::replace(&mut self.keyspaces, other.keyspaces);
        self.reclaim(old);
    }

    /// The source of each function library, by its name.
    pub fn libraries(&mut self) -> &BTreeMap<Vec<u8>, Vec<u8>> {
        self.offsets.read_floor();
        &self.libraries
    }

    pub fn libraries_mut(&mut self) -> &mut BTreeMap<Vec<u8>, Vec<u8>> {
        self.offsets.change_all();
        self.libraries_version += 1;
        &mut self.libraries
    }

    /// Changes whenever the libraries may have.
    pub fn libraries_version(&self) -> u64 {
        self.libraries_version
    }

    /// If not, then no key, field or member that is still stored has expired by `now`.
    pub fn may_have_expired(&self, now: Millis) -> bool {
        self.keyspaces.iter().any(|keyspace| keyspace.table.due() < now)
    }

    /// One step of active expiry, of a few dozen keys or a few thousand elements at most. Returns
    /// how many keys it read, or `None` if nothing is due.
    pub fn sweep(&mut self, db: usize, now: Millis) -> Option<usize> {
        let Keyspace { table, expiries, by_slot, by_label, .. } = &mut self.keyspaces[db];
        let mut elements_met = 0;
        let mut slow_to_free = Vec::new();
        let keep = |hash, entry: &mut Entry<Object>| {
            if elements_met >= SWEEP_ELEMENTS {
                return true;
            }
            elements_met += element_count(entry);
            let old = Timing::of(entry);
            let Some(kind) = expire(entry, now, &mut self.counters) else { return true };
            let stays = matches!(kind, EventKind::FieldsExpired { emptied: false, .. });
            expiries.replace(old, if stays { Timing::of(entry) } else { Timing::default() });
            if let Some(index) = by_slot.as_mut().filter(|_| !stays) {
                index.remove(hash, entry.key());
            }
            self.offsets.change(hash);
            self.events.push(Event { db, key: entry.key().into(), kind });
            stays
        };
        // A key lives through the millisecond of its expiry.
        let examined = table.sweep(now - 1, keep, |entry| {
            by_label.leave(&entry);
            slow_to_free.extend(is_slow_to_free(&entry).then_some(entry));
        })?;
        slow_to_free.into_iter().for_each(|entry| self.reclaim(entry));
        Some(examined)
    }

    /// A fingerprint of all that has not expired by `now`, whatever its encoding.
    pub fn digest(&self, now: Millis) -> u128 {
        let mut digest = Digest::default();
        self.libraries.values().for_each(|source| digest.push(source));
        for record in &self.module_records {
            digest.include(|digest| digest.push(record.bytes()));
        }
        for db in 0..self.databases() {
            for stored in self.keys(db).filter(|stored| !stored.is_gone(now)) {
                digest.include(|digest| {
                    digest.push(&(db as u64).to_le_bytes());
                    stored.digest(digest, now);
                });
            }
        }
        digest.finish()
    }

    #[inline]
    pub(crate) fn discard(&mut self, entry: Entry<Object>) {
        if is_slow_to_free(&entry) {
            self.reclaim(entry);
        }
    }

    /// Frees `garbage` off the serving thread.
    pub fn reclaim(&mut self, garbage: impl Send + 'static) {
        if let Some(reclaimer) = &self.reclaimer {
            // If the other thread is gone, the garbage comes back in the error and is dropped here.
            drop(reclaimer.send(Box::new((garbage, self.unfreed.clone()))));
            self.counters.reclaimed += 1;
        }
    }
}

/// The keys that a replica expires by itself.
impl Store {
    /// Makes a key one of them for as long as its expiries stay as they are. Tells whether that is
    /// news, which it is not for a key that has none.
    pub fn own_key(&mut self, db: usize, key: &[u8]) -> bool {
        let deadline = self.deadline(db, key);
        self.own_keys.set((db, key.into()), deadline)
    }

    #[inline]
    pub fn has_own_keys(&self) -> bool {
        !self.own_keys.is_empty()
    }

    /// Takes one step of expiry for one such key, and returns its database and name. It is then no
    /// longer one of them, even if some fields are left.
    pub fn expire_own_key(&mut self, now: Millis) -> Option<(usize, Arc<[u8]>)> {
        loop {
            let (deadline, (index, key)) = self.own_keys.pop_due(now)?;
            if self.deadline(index, &key) == Some(deadline) {
                let mut db = self.db(index, now);
                db.set_writing(true);
                db.expire_some_parts(&key);
                return Some((index, key));
            }
        }
    }

    /// The value of their aux field, if there are any.
    pub(crate) fn describe_own_keys(&self) -> Option<Vec<u8>> {
        let current = self
            .own_keys
            .iter()
            .filter(|((db, key), deadline)| self.deadline(*db, key) == Some(*deadline));
        Some(own_keys::encode(current.map(|(key, _)| key))).filter(|field| !field.is_empty())
    }

    fn deadline(&self, db: usize, key: &[u8]) -> Option<Millis> {
        let entry = self.keyspaces.get(db)?.table.get(key)?;
        let of_parts = entry.object().map(|object| object.next_expiry()).filter(|&at| at != NEVER);
        entry.expiry().into_iter().chain(of_parts).min()
    }
}

#[inline]
fn is_slow_to_free(entry: &Entry<Object>) -> bool {
    let is_bulky = |object: &Object| object.heap_bytes(1) > SLOW_TO_FREE_BYTES;
    element_count(entry) > SLOW_TO_FREE || entry.object().is_some_and(is_bulky)
}

/// A string has none.
#[inline]
fn element_count(entry: &Entry<Object>) -> usize {
    entry.object().filter(|object| object.kind() != ValueKind::String).map_or(0, Object::size)
}

/// Removes the expired fields of an entry, and says what has expired. The caller removes the key.
pub(crate) fn expire(
    entry: &mut Entry<Object>,
    now: Millis,
    counters: &mut Counters,
) -> Option<EventKind> {
    if entry.expiry().is_some_and(|expiry| expiry < now) {
        counters.expired_keys += 1;
        return Some(EventKind::Expired);
    }
    let object = entry.object_mut()?;
    let fields = object.expire_parts(now);
    counters.expired_fields += fields.len() as u64;
    let emptied = object.size() == 0;
    (!fields.is_empty()).then_some(EventKind::FieldsExpired { fields, emptied })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::hash::Hash;
    use crate::{Limits, Ttl};

    fn hash_of(fields: usize, expiry: Millis) -> Hash {
        let mut hash = Hash::default();
        for number in 0..fields {
            hash.set(number.to_string().as_bytes(), b"v", Ttl::At(expiry), &Limits::default());
        }
        hash
    }

    #[test]
    fn fields_that_expire_together_go_in_short_steps() {
        for (keys, fields) in [(50, 1000), (300, 100), (1, 30_000)] {
            fastrand::seed(1);
            let mut store = Store::new(1, Settings::default());
            let hash = hash_of(fields, 10);
            for number in 0..keys {
                store.db(0, 0).insert(number.to_string().as_bytes(), hash.clone(), None);
            }
            let mut expired = 0;
            while store.sweep(0, 11).is_some() {
                assert!(store.counters.expired_fields - expired <= 2200);
                expired = store.counters.expired_fields;
            }
            assert_eq!((expired as usize, store.counts(0).keys), (keys * fields, 0));
        }
    }

    #[test]
    fn an_expired_field_is_found_among_many_that_were_given_more_time() {
        fastrand::seed(2);
        let mut hash = hash_of(10_000, 10);
        (1..10_000).for_each(|number| hash.set_expiry(number.to_string().as_bytes(), Some(99)));
        hash.set_expiry(b"0", Some(11));
        let mut store = Store::new(1, Settings::default());
        store.db(0, 0).insert(b"key", hash, None);
        assert!(store.sweep(0, 11).is_some() && store.sweep(0, 11).is_some());
        store.db(0, 12).expire_parts(b"key");
        assert_eq!(store.counters.expired_fields, 1);
    }

    #[test]
    fn only_a_huge_string_is_left_to_the_reclaimer() {
        let (reclaimer, _garbage) = std::sync::mpsc::channel();
        let mut store = Store::new(1, Settings::default());
        store.set_reclaimer(reclaimer);
        for (len, pending) in [(100_000, 0), (10_000_000, 1)] {
            store.db(0, 0).set_string(b"key", &vec![0; len], Ttl::Clear);
            store.db(0, 0).remove(b"key");
            assert_eq!(store.pending_frees(), pending);
        }
    }
}
