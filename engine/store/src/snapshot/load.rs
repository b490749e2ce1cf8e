//! Loads a dump. Every thread checks and decodes sections; one at a time inserts them, in order.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, mpsc};
use std::thread;

use amber_rdb::exact::is_exact_field;
use amber_rdb::support::{Foreign, StoredRecord, Unloadable};
use amber_rdb::{Checksum, Key, Malformed, Record, Section, Sections, ValueReader, Version};
use bstr::BString;

use super::exact;
use super::inspect::{REPEATED_LIBRARY, inspect, name_of_library};
use super::payload::read_entry;
use crate::entry::Entry;
use crate::table::{Item, KeyHash, KeyHasher};
use crate::{Access, Millis, Object, Settings, Store, own_keys};

/// Small enough that a section's entries are still in the cache when they are inserted.
const SECTION_LEN: u64 = 256 * 1024;
/// How many keys ahead a slot is asked for.
const LOOKAHEAD: usize = 12;
/// More threads would only decode faster than one can insert.
const MAX_THREADS: usize = 8;
/// Once in this many sections a thread waits for the inserter, whose queue thus stays short.
const WAIT_EVERY: usize = 16;

#[derive(Debug, Clone, Copy)]
pub struct LoadOptions {
    pub now: Millis,
    /// The base of a log keeps them, as the commands that follow may use them.
    pub keep_expired: bool,
    /// A key of the dump replaces one that is there, instead of being an error.
    pub replace: bool,
    /// A replica takes the keys that its primary has imported so far, as the rest will follow.
    pub takes_slot_imports: bool,
}

#[derive(Debug)]
#[non_exhaustive]
pub struct Loaded {
    pub version: Version,
    /// The dump's length. Anything may follow it.
    pub len: u64,
    pub checksum: Checksum,
    pub aux: BTreeMap<BString, BString>,
    pub keys: usize,
    /// Keys whose time had passed. They were left out, unless the options keep them.
    pub expired: usize,
}

/// Why loading ends early.
enum Stop {
    Unreadable(amber_rdb::Error),
    /// The store has no place for the record at this offset.
    NoPlace(u64),
}

impl From<amber_rdb::Error> for Stop {
    fn from(error: amber_rdb::Error) -> Self {
        Self::Unreadable(error)
    }
}

/// Adds a dump's keys, libraries and modules' records to `store`. After an error the store has some of them, and is
/// not to be served. `progress` is told how many bytes are done, from any thread.
pub fn load(
    file: &[u8],
    store: &mut Store,
    options: LoadOptions,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<Loaded, Unloadable> {
    match load_sections(file, store, options, progress) {
        Ok(loaded) => Ok(loaded),
        Err(Stop::Unreadable(error)) => Err(error.into()),
        Err(Stop::NoPlace(offset)) => {
            // Damage can look foreign, and the way out must cover all of the dump.
            let refusal = inspect(file)?.needs.refusal(store.databases());
            let problem = "a block sum names the wrong database".into();
            Err(refusal.map_or(Unloadable::Damaged { offset, problem }, Unloadable::from))
        }
    }
}

fn load_sections(
    file: &[u8],
    store: &mut Store,
    options: LoadOptions,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<Loaded, Stop> {
    let sections = Mutex::new(Sections::new(file, SECTION_LEN)?.enumerate());
    store.offsets.change_all();
    let decoder = Decoder {
        hashers: store.keyspaces.iter().map(|keyspace| keyspace.table.hasher().clone()).collect(),
        settings: store.settings,
        options,
    };
    let (finished, waiting) = mpsc::channel();
    let inserter = Mutex::new(Inserter::new(store, options, file.len(), waiting));
    let has_failed = AtomicBool::new(false);
    let next_section = || lock(&sections).next();
    let work = || {
        // Sections are handed out in order, so all before a damaged one are finished.
        while !has_failed.load(Ordering::Relaxed)
            && let Some((place, section)) = next_section()
        {
            let decoded = decoder.decode(section);
            has_failed.fetch_or(decoded.is_err(), Ordering::Relaxed);
            finished.send((place, decoded)).expect("the inserter outlives the threads");
            // While another thread inserts, this one does better to decode than to sleep.
            let must_wait = place % WAIT_EVERY == 0;
            let turn = if must_wait { Some(lock(&inserter)) } else { inserter.try_lock().ok() };
            if let Some(mut inserter) = turn {
                inserter.catch_up(progress);
                has_failed.fetch_or(inserter.error.is_some(), Ordering::Relaxed);
            }
        }
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| {
        for _ in 1..cores.min(MAX_THREADS).min(file.len() / SECTION_LEN as usize) {
            let seed = fastrand::u64(..);
            let helper = thread::Builder::new().spawn_scoped(scope, move || {
                fastrand::seed(seed);
                work();
            });
            // Fewer threads only make it slower.
            drop(helper);
        }
        work();
    });
    let mut inserter = lock(&inserter);
    inserter.catch_up(progress);
    inserter.finish()
}

fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().expect("no loading thread has panicked")
}

struct Decoder {
    hashers: Vec<KeyHasher>,
    settings: Settings,
    options: LoadOptions,
}

/// One section, ready to be inserted.
#[derive(Default)]
struct Decoded {
    keys: Vec<DecodedKey>,
    size_hints: Vec<(usize, u64)>,
    libraries: Vec<(u64, Vec<u8>)>,
    module_records: Vec<StoredRecord>,
    aux: Vec<(BString, BString)>,
    /// Each belongs to a key of this section, or of the one before.
    exact_values: Vec<Vec<u8>>,
    expired: usize,
    end: u64,
    /// Only the last section has it.
    footer: Option<(Version, Checksum)>,
}

/// A section's place in the file, and what came of decoding it.
type Placed = (usize, Result<Decoded, Stop>);

struct DecodedKey {
    db: u32,
    hash: KeyHash,
    offset: u64,
    entry: Entry<Object>,
}

impl Decoder {
    fn decode(&self, section: Section<'_>) -> Result<Decoded, Stop> {
        let (mut reader, mut decoded) = (section.reader(), Decoded::default());
        let mut db = section.start().db as usize;
        loop {
            let offset = reader.offset();
            match reader.next_record()? {
                Some(Record::Key(key, value)) => self.decode_key(key, value, &mut decoded)?,
                Some(Record::SelectDb(index)) => db = index as usize,
                Some(Record::SizeHint { keys, .. }) => decoded.size_hints.push((db, keys)),
                Some(Record::Function(source)) => {
                    decoded.libraries.push((offset, source.text().to_vec()))
                }
                Some(Record::Aux { name, value }) if is_exact_field(name) => {
                    decoded.exact_values.push(value.text().to_vec());
                }
                Some(Record::Aux { name, value }) => {
                    decoded.aux.push(((*name.text()).into(), (*value.text()).into()));
                }
                Some(Record::ModuleAux(module)) => {
                    decoded.module_records.push(StoredRecord::new(module, reader.module_aux()));
                }
                Some(Record::SlotImport) if self.options.takes_slot_imports => {}
                Some(mut other) => {
                    if Foreign::of_record(&mut other)?.is_some() {
                        return Err(Stop::NoPlace(offset));
                    }
                }
                None => break,
            }
        }
        decoded.end = reader.offset();
        decoded.footer = reader.checksum().map(|checksum| (reader.version(), checksum));
        Ok(decoded)
    }

    #[inline]
    fn decode_key(
        &self,
        key: Key<'_>,
        value: &mut ValueReader<&[u8]>,
        decoded: &mut Decoded,
    ) -> Result<(), Stop> {
        let (header, now) = (key.header, self.options.now);
        let hasher = self.hashers.get(key.db as usize).ok_or(Stop::NoPlace(key.offset))?;
        if Foreign::of_key(&key, value)?.is_some() {
            return Err(Stop::NoPlace(key.offset));
        }
        let Some(mut entry) =
            read_entry(header.name, value, header.expires_at, &self.settings.limits)?
        else {
            return Ok(());
        };
        if header.expires_at.is_some_and(|expiry| expiry < now) {
            decoded.expired += 1;
            if !self.options.keep_expired {
                return Ok(());
            }
        }
        let saved = header
            .frequency
            .map(Access::Frequency)
            .or(header.idle_seconds.map(Access::IdleSeconds));
        let policy = self.settings.eviction.access();
        entry.set_access(
            saved.map_or_else(|| policy.fresh(now), |access| policy.encode(access, now)),
        );
        decoded.keys.push(DecodedKey {
            db: key.db,
            hash: hasher.hash(header.name),
            offset: key.offset,
            entry,
        });
        Ok(())
    }
}

struct Inserter<'a> {
    store: &'a mut Store,
    options: LoadOptions,
    /// How many more keys the size hints may claim, going by the file's size.
    plausible_keys: usize,
    module_records: Vec<StoredRecord>,
    aux: BTreeMap<BString, BString>,
    keys: usize,
    expired: usize,
    len: u64,
    footer: Option<(Version, Checksum)>,
    waiting: mpsc::Receiver<Placed>,
    /// Sections that were decoded before an earlier one, by their place in the file.
    early: BTreeMap<usize, Result<Decoded, Stop>>,
    next_place: usize,
    error: Option<Stop>,
}

impl<'a> Inserter<'a> {
    fn new(
        store: &'a mut Store,
        options: LoadOptions,
        file_len: usize,
        waiting: mpsc::Receiver<Placed>,
    ) -> Self {
        let (aux, early) = Default::default();
        let plausible_keys = file_len / 8;
        Self {
            store,
            options,
            plausible_keys,
            module_records: Vec::new(),
            aux,
            keys: 0,
            expired: 0,
            len: 0,
            footer: None,
            waiting,
            early,
            next_place: 0,
            error: None,
        }
    }

    fn catch_up(&mut self, progress: &dyn Fn(u64)) {
        while let Ok((place, decoded)) = self.waiting.try_recv() {
            self.accept(place, decoded);
            progress(self.len);
        }
    }

    /// Keeps to the file's order, as a size hint is of no use once its database has keys, and only
    /// the first error means anything.
    fn accept(&mut self, place: usize, decoded: Result<Decoded, Stop>) {
        self.early.insert(place, decoded);
        while self.error.is_none()
            && let Some(decoded) = self.early.remove(&self.next_place)
        {
            self.next_place += 1;
            self.error = decoded.and_then(|decoded| self.insert(decoded)).err();
        }
    }

    fn insert(&mut self, decoded: Decoded) -> Result<(), Stop> {
        for (db, keys) in decoded.size_hints {
            let keys = usize::try_from(keys).unwrap_or(usize::MAX).min(self.plausible_keys);
            self.plausible_keys -= keys;
            if let Some(keyspace) = self.store.keyspaces.get_mut(db) {
                keyspace.table.reserve(keys);
            }
        }
        for (offset, source) in decoded.libraries {
            self.insert_library(source).map_err(|cause| amber_rdb::Error::new(offset, cause))?;
        }
        for (name, value) in &decoded.aux {
            self.store.upstream.note_aux_field(name, value);
        }
        self.module_records.extend(decoded.module_records);
        self.aux.extend(decoded.aux);
        self.keys += decoded.keys.len();
        self.expired += decoded.expired;
        self.len = self.len.max(decoded.end);
        self.footer = self.footer.or(decoded.footer);

        let mut keys = decoded.keys.into_iter();
        while let Some(key) = keys.next() {
            if let Some(later) = keys.as_slice().get(LOOKAHEAD) {
                self.store.keyspaces[later.db as usize].table.prefetch_slot(later.hash);
                later.entry.prefetch();
            }
            let keyspace = &mut self.store.keyspaces[key.db as usize];
            if let Some(slot) = keyspace.table.find(key.hash, key.entry.key()) {
                if !self.options.replace {
                    return Err(
                        amber_rdb::Error::new(key.offset, Malformed("a key is repeated")).into()
                    );
                }
                keyspace.remove_at(slot);
            }
            keyspace.insert_new(key.hash, key.entry);
        }
        for field in decoded.exact_values {
            exact::apply(self.store, &field);
        }
        Ok(())
    }

    fn insert_library(&mut self, source: Vec<u8>) -> Result<(), Malformed> {
        let name = name_of_library(&source)?;
        let is_repeated = self.store.libraries_mut().insert(name, source).is_some();
        if is_repeated && !self.options.replace { Err(REPEATED_LIBRARY) } else { Ok(()) }
    }

    fn finish(&mut self) -> Result<Loaded, Stop> {
        if let Some(error) = self.error.take() {
            return Err(error);
        }
        let (version, checksum) = self.footer.expect("without an error, the last section was read");
        self.store.add_module_records(std::mem::take(&mut self.module_records));
        let mut aux = std::mem::take(&mut self.aux);
        let own = aux.remove(&BString::from(own_keys::AUX_FIELD)).unwrap_or_default();
        for (db, key) in own_keys::decode(&own) {
            self.store.own_key(db, key);
        }
        Ok(Loaded { version, len: self.len, checksum, aux, keys: self.keys, expired: self.expired })
    }
}
