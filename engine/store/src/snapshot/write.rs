//! Writes a dump. This runs in a forked child, so it takes no lock and logs nothing.

use std::io::Write;

use amber_rdb::{Element, KeyHeader, WriteError, Writer};

use super::{Format, exact};
use crate::{Access, Millis, Store, Stored, own_keys};

/// Keys lie all over memory. The cache misses of this many are waited for together.
const BATCH_LEN: usize = 64;

/// What a dump says of itself.
#[derive(Debug, Clone, Copy)]
pub struct Label<'a> {
    pub redis_version: &'a str,
    pub now: Millis,
    /// Further aux fields.
    pub aux: &'a [(&'a str, &'a [u8])],
}

/// Writes all keys, expired ones too: a log that follows may still need them. Returns the sink
/// and the dump's checksum.
pub fn write<W: Write>(
    store: &Store,
    format: Format,
    label: Label<'_>,
    sink: W,
) -> Result<(W, u64), WriteError> {
    write_with_progress(store, format, label, sink, &mut |_| {})
}

/// The same, and `on_written` is told of each few keys how many they were.
pub fn write_with_progress<W: Write>(
    store: &Store,
    format: Format,
    label: Label<'_>,
    sink: W,
    on_written: &mut dyn FnMut(usize),
) -> Result<(W, u64), WriteError> {
    let to_search = (0..store.databases()).filter(|&db| store.keyspaces[db].may_need_newer_version);
    let options = format.options_for(to_search.flat_map(|db| store.keys(db)));
    let mut writer = Writer::new(sink, options)?;
    writer.identify(label.redis_version, label.now / 1000)?;
    for (name, value) in label.aux.iter().copied().chain(store.upstream.aux_fields()) {
        writer.aux(name, Element::new(value))?;
    }
    if let Some(keys) = store.describe_own_keys() {
        writer.aux(own_keys::AUX_FIELD, Element::new(&keys))?;
    }
    for record in store.module_records.iter().filter(|record| record.precedes_keys()) {
        writer.module_aux(record.bytes())?;
    }
    for source in store.libraries.values() {
        writer.function(source)?;
    }
    let mut batch = Vec::with_capacity(BATCH_LEN);
    for db in 0..store.databases() {
        let counts = store.counts(db);
        if counts.keys == 0 {
            continue;
        }
        writer.select_db(db as u32)?;
        writer.size_hint(counts.keys as u64, counts.expiring as u64);
        let mut keys = store.keys(db);
        loop {
            batch.clear();
            batch.extend(keys.by_ref().take(BATCH_LEN));
            if batch.is_empty() {
                break;
            }
            batch.iter().for_each(|stored| stored.prefetch_value());
            for &stored in &batch {
                stored.save(writer.key(header_of(stored, store, label.now))?)?;
                exact::write(&mut writer, db, stored)?;
            }
            on_written(batch.len());
        }
    }
    for record in store.module_records.iter().filter(|record| !record.precedes_keys()) {
        writer.module_aux(record.bytes())?;
    }
    writer.finish_with_crc()
}

#[inline]
fn header_of<'a>(stored: Stored<'a>, store: &Store, now: Millis) -> KeyHeader<'a> {
    let mut header = KeyHeader { expires_at: stored.expiry(), ..KeyHeader::new(stored.key()) };
    if store.settings.eviction.goes_by_use() {
        match store.settings.eviction.access().decode(stored.0.access(), now) {
            Access::IdleSeconds(idle) => header.idle_seconds = Some(idle),
            Access::Frequency(count) => header.frequency = Some(count),
        }
    }
    header
}
