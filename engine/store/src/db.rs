//! One database at one moment: the lookups and changes that commands are made of.
//!
//! Every lookup, hit or miss, raises the offset that the reply needs, and removes the key if its
//! time has passed. Every lookup for writing marks the key as changed.

use crate::entry::Entry;
use crate::keyspace::Keyspace;
use crate::store::expire;
use crate::table::{Item, KeyHash, Slot};
use crate::types::string::Buffer;
use crate::types::time_series::{Label, Matcher, Name, TimeSeries};
use crate::{
    Access, Collection, Event, EventKind, Expiring, Limits, Millis, Mode, Object, Store, Stored,
    ValueKind,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the key holds another type")]
pub struct WrongType;

/// The expiry of a key that is given a new value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ttl {
    Clear,
    Keep,
    At(Millis),
}

impl Ttl {
    #[inline]
    pub(crate) fn after(self, old: Option<Millis>) -> Option<Millis> {
        match self {
            Self::Clear => None,
            Self::Keep => old,
            Self::At(expiry) => Some(expiry),
        }
    }
}

pub struct Db<'a> {
    store: &'a mut Store,
    index: usize,
    now: Millis,
    is_writing: bool,
}

/// The moment, the database and the rest of the store.
impl<'a> Db<'a> {
    #[inline]
    pub(crate) fn new(store: &'a mut Store, index: usize, now: Millis) -> Self {
        assert!(index < store.databases());
        Self { store, index, now, is_writing: false }
    }

    #[inline]
    pub fn index(&self) -> usize {
        self.index
    }

    /// Turns to another database. Panics if there is none of that index.
    pub fn select(&mut self, index: usize) {
        assert!(index < self.store.databases());
        self.index = index;
    }

    /// The time, which stands still during a command, transaction or script.
    #[inline]
    pub fn now(&self) -> Millis {
        self.now
    }

    #[inline]
    pub fn is_replay(&self) -> bool {
        self.store.mode == Mode::Replay
    }

    /// Says whether the lookups that follow are those of a write. Its replay would find each
    /// expired key that it had merely passed over, so it removes them.
    #[inline]
    pub fn set_writing(&mut self, is_writing: bool) {
        self.is_writing = is_writing;
    }

    /// Whether a lookup removes what has expired, or only hides it.
    #[inline]
    pub fn removes_expired(&self) -> bool {
        !self.is_replay() && (self.is_writing || self.store.expiring == Expiring::Remove)
    }

    /// Whether something that is given this expiry should go at once. Never so during a replay.
    #[inline]
    pub fn is_past(&self, expiry: Millis) -> bool {
        expiry <= self.now && !self.is_replay()
    }

    /// Whether something with this expiry counts as gone. Never so during a replay.
    #[inline]
    pub fn has_expired(&self, expiry: Millis) -> bool {
        expiry < self.now && !self.is_replay()
    }

    #[inline]
    pub fn limits(&self) -> Limits {
        self.store.settings.limits
    }

    #[inline]
    pub fn store(&mut self) -> &mut Store {
        self.store
    }
}

/// Reading.
impl Db<'_> {
    /// Counts as a hit or a miss, and as a use of the key.
    #[inline]
    pub fn read(&mut self, key: &[u8]) -> Option<Stored<'_>> {
        let slot = self.find_counted(key)?;
        if self.store.settings.eviction.counts_reads() {
            self.touch(slot);
        }
        Some(self.at(slot))
    }

    #[inline]
    pub fn read_string(&mut self, key: &[u8]) -> Result<Option<&[u8]>, WrongType> {
        self.read(key).map(Stored::as_string).transpose()
    }

    #[inline]
    pub fn read_as<T: Collection>(&mut self, key: &[u8]) -> Result<Option<&T>, WrongType> {
        self.read(key).map(Stored::as_type).transpose()
    }

    /// Reads several keys to be used together.
    pub fn read_many(&mut self, keys: &[&[u8]]) -> Vec<Option<Stored<'_>>> {
        let found: Vec<bool> = keys.iter().map(|key| self.read(key).is_some()).collect();
        let again =
            |(key, found): (&&[u8], bool)| self.store.peek(self.index, key).filter(|_| found);
        keys.iter().zip(found).map(again).collect()
    }

    /// Counts as a hit or a miss, but not as a use: for `TYPE`, `TTL` and their kin.
    pub fn inspect(&mut self, key: &[u8]) -> Option<Stored<'_>> {
        let slot = self.find_counted(key)?;
        Some(self.at(slot))
    }

    /// Counts as neither: for a write that first looks at what is there.
    #[inline]
    pub fn get(&mut self, key: &[u8]) -> Option<Stored<'_>> {
        let slot = self.find(key).1?;
        Some(self.at(slot))
    }

    #[inline]
    pub fn get_string(&mut self, key: &[u8]) -> Result<Option<&[u8]>, WrongType> {
        self.get(key).map(Stored::as_string).transpose()
    }

    pub fn access(&mut self, key: &[u8]) -> Option<Access> {
        let bits = self.inspect(key)?.0.access();
        Some(self.store.settings.eviction.access().decode(bits, self.now))
    }

    /// How many keys there are, counting those that have expired unnoticed.
    pub fn key_count(&mut self) -> usize {
        self.store.offsets.read_all();
        self.keyspace().table.len()
    }

    /// The keys that have not expired.
    pub fn keys(&mut self) -> impl Iterator<Item = Stored<'_>> {
        self.store.offsets.read_all();
        self.store.keys(self.index).filter(|stored| !self.is_expired(*stored))
    }

    /// How many keys a cluster slot has, counting those that have expired unnoticed.
    pub fn count_in_slot(&mut self, slot: u16) -> usize {
        self.store.offsets.read_all();
        self.keyspace().by_slot.as_ref().map_or(0, |index| index.count(slot))
    }

    /// The names of those keys.
    pub fn keys_in_slot(&mut self, slot: u16) -> impl Iterator<Item = &[u8]> {
        self.store.offsets.read_all();
        let Keyspace { table, by_slot, .. } = self.keyspace();
        let hashes = by_slot.iter().flat_map(move |index| index.hashes(slot));
        let keys = hashes.flat_map(|hash| table.with_hash(hash)).map(Entry::key);
        keys.filter(move |key| amber_resp::key_slot(key) == slot)
    }

    /// The keys of the time series that pass all of `matchers` and have not expired, in order.
    pub fn labelled(&mut self, matchers: &[Matcher<'_>]) -> Vec<Name> {
        self.store.offsets.read_all();
        let passes = |key: &&Name| {
            let stored =
                self.store.peek(self.index, key).filter(|stored| !self.is_expired(*stored));
            let series = stored.and_then(|stored| stored.as_type::<TimeSeries>().ok());
            series.is_some_and(|series| matchers.iter().all(|it| it.matches(series.labels())))
        };
        self.keyspace().by_label.candidates(matchers).into_iter().filter(passes).cloned().collect()
    }

    /// About `count` keys from `cursor` on, and the next cursor, which is 0 at the end.
    pub fn scan(&mut self, cursor: u64, count: usize) -> (u64, Vec<Stored<'_>>) {
        self.store.offsets.read_all();
        let mut expired = Vec::new();
        self.keyspace().table.scan(cursor, count, |entry| {
            expired.extend(self.is_expired(Stored(entry)).then(|| entry.key().to_vec()));
        });
        let skipped = expired.iter().filter(|key| self.find(key).1.is_none()).count();
        let mut keys = Vec::new();
        let count = count.saturating_sub(skipped);
        let next = self.keyspace().table.scan(cursor, count, |entry| keys.push(Stored(entry)));
        keys.retain(|stored| !self.is_expired(*stored));
        (next, keys)
    }

    pub fn random_key(&mut self) -> Option<Vec<u8>> {
        /// Expired keys that may not be removed must not be drawn forever.
        const TRIES_WHILE_HIDING: usize = 100;
        self.store.offsets.read_all();
        for tries in 0.. {
            let key = self.at(self.keyspace().table.random_slot()?).key().to_vec();
            if self.find(&key).1.is_some() {
                return Some(key);
            }
            if !self.removes_expired() && tries == TRIES_WHILE_HIDING {
                break;
            }
        }
        self.keys().next().map(|stored| stored.key().to_vec())
    }
}

/// Writing.
impl Db<'_> {
    /// The caller removes the key if it leaves a list, set, hash or sorted set empty. A hash is
    /// changed through [`Self::edit`] instead.
    #[inline]
    pub fn write_as<T: Collection>(&mut self, key: &[u8]) -> Result<Option<&mut T>, WrongType> {
        self.find_to_change(key).1.map(|slot| self.object_at(slot)).transpose()
    }

    /// Makes an empty value if there is none, so check all arguments first.
    #[inline]
    pub fn write_or_create<T: Collection + Default>(
        &mut self,
        key: &[u8],
    ) -> Result<&mut T, WrongType> {
        let slot = self.find_or_create::<T>(key);
        self.object_at(slot)
    }

    /// [`Self::write_as`] for a change that may move the expiries of the value's parts.
    #[inline]
    pub fn edit<T: Collection, R>(
        &mut self,
        key: &[u8],
        change: impl FnOnce(&mut T) -> R,
    ) -> Result<Option<R>, WrongType> {
        self.find_to_change(key).1.map(|slot| self.edit_at(slot, change)).transpose()
    }

    /// [`Self::edit`], on an empty value if there is none.
    #[inline]
    pub fn edit_or_create<T: Collection + Default, R>(
        &mut self,
        key: &[u8],
        change: impl FnOnce(&mut T) -> R,
    ) -> Result<R, WrongType> {
        let slot = self.find_or_create::<T>(key);
        self.edit_at(slot, change)
    }

    /// A string to change in place. Makes an empty one if there is none.
    pub fn write_string(&mut self, key: &[u8]) -> Result<&mut Vec<u8>, WrongType> {
        let slot = match self.find_to_change(key) {
            (_, Some(slot)) => slot,
            (hash, None) => self.create(hash, Entry::with_object(key, Vec::new().into(), None)),
        };
        let object = self.keyspace_mut().table.at_mut(slot).make_object();
        Ok(Buffer::of_mut(object).ok_or(WrongType)?.bytes_mut())
    }

    /// Stores a string in place of whatever was there.
    #[inline]
    pub fn set_string(&mut self, key: &[u8], value: &[u8], ttl: Ttl) {
        let (hash, found) = self.find_to_change(key);
        if let Some(slot) = found.filter(|_| self.store.reports_lookups) {
            self.report_overwrite(slot, ValueKind::String);
        }
        self.set_string_at(hash, found, key, value, ttl);
    }

    /// [`Self::set_string`] for a long string, which is not copied.
    pub fn set_buffer(&mut self, key: &[u8], value: Buffer, ttl: Ttl) {
        let old_expiry = self.get(key).and_then(Stored::expiry);
        self.insert(key, value, ttl.after(old_expiry));
    }

    /// Stores and returns what `make` makes of the old string, in one lookup. The expiry stays.
    #[inline]
    pub fn replace_string<T: AsRef<[u8]>, E: From<WrongType>>(
        &mut self,
        key: &[u8],
        make: impl FnOnce(Option<&[u8]>) -> Result<T, E>,
    ) -> Result<T, E> {
        let (hash, found) = self.find_to_change(key);
        let value = make(found.map(|slot| self.at(slot).as_string()).transpose()?)?;
        self.set_string_at(hash, found, key, value.as_ref(), Ttl::Keep);
        Ok(value)
    }

    /// Stores a value in place of whatever was there.
    pub fn insert(&mut self, key: &[u8], value: impl Into<Object>, expiry: Option<Millis>) {
        self.put(Entry::with_object(key, value.into(), expiry));
    }

    /// Stores a copy of another store's key, in place of whatever was there.
    pub fn insert_copy(&mut self, stored: Stored<'_>) {
        self.put(stored.0.clone());
    }

    /// Frees what was taken out of a value, on another thread if it is large.
    pub fn discard(&mut self, part: impl Into<Object>) {
        self.store.discard(Entry::with_object(b"", part.into(), None));
    }

    /// Tells whether the key was there.
    pub fn remove(&mut self, key: &[u8]) -> bool {
        self.take(key).map(|entry| self.store.discard(entry)).is_some()
    }

    /// Tells whether the key was there.
    pub fn set_expiry(&mut self, key: &[u8], expiry: Option<Millis>) -> bool {
        let Some(slot) = self.find_to_change(key).1 else { return false };
        self.keyspace_mut().update(slot, |entry| entry.set_expiry(expiry));
        true
    }

    pub fn set_access(&mut self, key: &[u8], access: Access) {
        let bits = self.store.settings.eviction.access().encode(access, self.now);
        if let Some(slot) = self.find(key).1 {
            self.keyspace_mut().table.at_mut(slot).set_access(bits);
        }
    }

    /// Moves a value and its expiry to `new_key` of database `to`, replacing what was there.
    /// Tells whether `key` was there.
    pub fn rename(&mut self, key: &[u8], to: usize, new_key: &[u8]) -> bool {
        let Some(entry) = self.take(key) else { return false };
        self.store.db(to, self.now).put(entry.renamed(new_key));
        true
    }

    /// Like [`Self::rename`], but leaves the original. The rules of a time series stay with that.
    pub fn copy(&mut self, key: &[u8], to: usize, new_key: &[u8]) -> bool {
        let Some(mut entry) = self.get(key).map(|stored| stored.0.clone()) else { return false };
        if let Some(Object::TimeSeries(series)) = entry.object_mut() {
            series.unlink();
        }
        self.store.db(to, self.now).put(entry.renamed(new_key));
        true
    }

    /// Gives a time series other labels.
    pub fn relabel(&mut self, key: &[u8], labels: Vec<Label>) {
        let Some(slot) = self.find_to_change(key).1 else { return };
        let Keyspace { table, by_label, .. } = self.keyspace_mut();
        if let Some(Object::TimeSeries(series)) = table.at_mut(slot).object_mut() {
            by_label.relabel(series, labels);
        }
    }

    /// Must follow a change that gave a stream idempotency state, so that snapshots look for it.
    pub fn expect_newer_version(&mut self, key: &[u8]) {
        if let Some(slot) = self.find(key).1 {
            self.keyspace_mut().note_value(slot);
        }
    }

    /// Removes the parts of a value that have expired, as active expiry would in time.
    pub fn expire_parts(&mut self, key: &[u8]) {
        while self.expire_some_parts(key) {}
    }

    /// One step of that. Tells whether any part may have been due.
    pub(crate) fn expire_some_parts(&mut self, key: &[u8]) -> bool {
        let (hash, Some(slot)) = self.find(key) else { return false };
        let is_due = self.removes_expired() && self.at(slot).0.deadline() < self.now;
        if is_due {
            self.expire_at(hash, slot);
        }
        is_due
    }
}

impl Db<'_> {
    #[inline]
    fn keyspace(&self) -> &Keyspace {
        &self.store.keyspaces[self.index]
    }

    #[inline]
    fn keyspace_mut(&mut self) -> &mut Keyspace {
        &mut self.store.keyspaces[self.index]
    }

    #[inline]
    fn at(&self, slot: Slot) -> Stored<'_> {
        Stored(self.keyspace().table.at(slot))
    }

    #[inline]
    fn object_at<T: Collection>(&mut self, slot: Slot) -> Result<&mut T, WrongType> {
        self.keyspace_mut().table.at_mut(slot).object_mut().and_then(T::of_mut).ok_or(WrongType)
    }

    #[inline]
    fn edit_at<T: Collection, R>(
        &mut self,
        slot: Slot,
        change: impl FnOnce(&mut T) -> R,
    ) -> Result<R, WrongType> {
        let edit = |entry: &mut Entry<Object>| entry.object_mut().and_then(T::of_mut).map(change);
        self.keyspace_mut().update(slot, edit).ok_or(WrongType)
    }

    #[inline]
    fn find_or_create<T: Collection + Default>(&mut self, key: &[u8]) -> Slot {
        match self.find_to_change(key) {
            (_, Some(slot)) => slot,
            (hash, None) => self.create(hash, Entry::with_object(key, T::default().into(), None)),
        }
    }

    #[inline]
    fn is_expired(&self, stored: Stored<'_>) -> bool {
        stored.expiry().is_some_and(|expiry| self.has_expired(expiry))
    }

    #[inline]
    fn find(&mut self, key: &[u8]) -> (KeyHash, Option<Slot>) {
        self.look_up(key, false)
    }

    /// An expired key must not stay beside a new one of the same name, so a change removes it.
    #[inline]
    fn look_up(&mut self, key: &[u8], is_to_change: bool) -> (KeyHash, Option<Slot>) {
        let table = &self.keyspace().table;
        let hash = table.hash(key);
        let found = table.find(hash, key);
        self.store.offsets.read(hash);
        match found {
            Some(slot) if self.is_expired(self.at(slot)) => {
                if is_to_change || self.removes_expired() {
                    self.expire_at(hash, slot);
                }
                (hash, None)
            }
            _ => (hash, found),
        }
    }

    #[inline]
    fn find_counted(&mut self, key: &[u8]) -> Option<Slot> {
        let found = self.find(key).1;
        if found.is_some() {
            self.store.counters.hits += 1;
        } else {
            self.store.counters.misses += 1;
            self.report_lookup(key, EventKind::Missed);
        }
        found
    }

    #[inline]
    fn find_to_change(&mut self, key: &[u8]) -> (KeyHash, Option<Slot>) {
        let (hash, found) = self.look_up(key, true);
        if let Some(slot) = found {
            self.store.offsets.change(hash);
            self.touch(slot);
        }
        (hash, found)
    }

    /// Removes the key if it has expired, or else some of the parts of its value that have.
    #[cold]
    fn expire_at(&mut self, hash: KeyHash, slot: Slot) {
        let Store { keyspaces, counters, .. } = &mut *self.store;
        let expired = keyspaces[self.index].update(slot, |entry| expire(entry, self.now, counters));
        let Some(kind) = expired else { return };
        let key = self.at(slot).key().into();
        if !matches!(kind, EventKind::FieldsExpired { emptied: false, .. }) {
            let entry = self.keyspace_mut().remove_at(slot);
            self.store.discard(entry);
        }
        self.store.offsets.change(hash);
        self.store.events.push(Event { db: self.index, key, kind });
    }

    #[inline]
    fn touch(&mut self, slot: Slot) {
        if self.store.is_shared || self.store.ignores_use {
            return;
        }
        let (policy, now) = (self.store.settings.eviction.access(), self.now);
        let entry = self.keyspace_mut().table.at_mut(slot);
        let bits = policy.used(entry.access(), now);
        if bits != entry.access() {
            entry.set_access(bits);
        }
    }

    #[inline]
    fn report_lookup(&mut self, key: &[u8], kind: EventKind) {
        if self.store.reports_lookups {
            self.store.events.push(Event { db: self.index, key: key.into(), kind });
        }
    }

    #[cold]
    fn report_overwrite(&mut self, slot: Slot, new_kind: ValueKind) {
        let old = self.at(slot);
        let kind = EventKind::Overwritten { changes_type: old.kind() != new_kind };
        let event = Event { db: self.index, key: old.key().into(), kind };
        self.store.events.push(event);
    }

    #[inline]
    fn create(&mut self, hash: KeyHash, mut entry: Entry<Object>) -> Slot {
        self.store.offsets.change(hash);
        entry.set_access(self.store.settings.eviction.access().fresh(self.now));
        self.report_lookup(entry.key(), EventKind::Created);
        self.keyspace_mut().insert_new(hash, entry)
    }

    #[inline]
    fn set_string_at(
        &mut self,
        hash: KeyHash,
        found: Option<Slot>,
        key: &[u8],
        value: &[u8],
        ttl: Ttl,
    ) {
        let Some(slot) = found else {
            self.create(hash, Entry::with_bytes(key, value, ttl.after(None)));
            return;
        };
        let old = self.at(slot).0;
        let expiry = ttl.after(old.expiry());
        if old.object().is_some() {
            self.overwrite(slot, Entry::with_bytes(key, value, expiry));
        } else {
            self.keyspace_mut().update(slot, |entry| entry.set_bytes(value, expiry));
        }
    }

    fn overwrite(&mut self, slot: Slot, mut entry: Entry<Object>) {
        entry.set_access(self.at(slot).0.access());
        let old = self.keyspace_mut().replace_at(slot, entry);
        self.store.discard(old);
    }

    pub(crate) fn put(&mut self, entry: Entry<Object>) {
        match self.find_to_change(entry.key()) {
            (_, Some(slot)) => {
                if self.store.reports_lookups {
                    self.report_overwrite(slot, Stored(&entry).kind());
                }
                self.overwrite(slot, entry);
            }
            (hash, None) => {
                self.create(hash, entry);
            }
        }
    }

    fn take(&mut self, key: &[u8]) -> Option<Entry<Object>> {
        let slot = self.find_to_change(key).1?;
        Some(self.keyspace_mut().remove_at(slot))
    }
}
