//! What a log takes from an engine, whether that is being loaded or serves: effects and snapshots.

use std::collections::HashMap;
use std::io;

use amber_aof::{AS_OF_FIELD, BaseLabel, Taken};
use amber_commands::{EngineData, REDIS_VERSION};
use amber_rdb::{Reader, Record, Version, WriteError};
use amber_resp::Identity;
use amber_store::snapshot::{self, Label};

use crate::unix_millis;

/// In a dump that lacks nothing of the data and has a checksum: the `databases` of its server.
pub(crate) const LOSSLESS_FIELD: &str = "amber-lossless";

/// See [`Dataset::take_effects`](amber_aof::Dataset::take_effects).
#[inline]
pub fn take_effects(data: &mut EngineData<'_>, buffer: &mut Vec<u8>) -> Taken {
    let taken = data.take_effects(buffer);
    Taken {
        first_db: taken.first_db as u32,
        last_db: taken.last_db as u32,
        end: taken.end,
        position: data.position(),
    }
}

/// Writes a base if there is a label, or else a dump. `version` stands in for
/// `rdb-version`. It may run in a forked child, so it takes no lock and logs nothing.
pub fn write_snapshot(
    data: &EngineData<'_>,
    version: Option<Version>,
    base: Option<BaseLabel>,
    sink: &mut dyn io::Write,
) -> io::Result<()> {
    write_snapshot_with_progress(data, version, base, None, sink, &mut |_| {})
}

/// The same, with the aux field that lets a member of a group begin its log with it. `on_written`
/// is told of each few keys how many they were.
pub fn write_snapshot_with_progress(
    data: &EngineData<'_>,
    version: Option<Version>,
    base: Option<BaseLabel>,
    member_field: Option<(&'static str, String)>,
    sink: &mut dyn io::Write,
    on_written: &mut dyn FnMut(usize),
) -> io::Result<()> {
    let mut format = data.settings.dump;
    format.version = version.or(format.version);
    if base.is_some() || member_field.is_some() {
        format = format.for_base(data.store);
    }
    // In a log, the frames tell the position.
    let mut fields = match (base, data.position()) {
        (Some(base), _) => base.aux_fields().to_vec(),
        (None, Some(position)) => position.aux_fields().to_vec(),
        (None, None) => Vec::new(),
    };
    fields.extend(member_field);
    fields.extend(data.identity().map(Identity::aux_field));
    fields.extend(data.moving_slots_field().filter(|_| base.is_none()));
    // The writes that follow a base may bring it up to date.
    let as_of_ms = data.behind_since().filter(|_| base.is_none());
    fields.extend(as_of_ms.map(|as_of_ms| (AS_OF_FIELD, as_of_ms.to_string())));
    if base.is_none() && version.is_none() && format == format.for_base(data.store) {
        fields.push((LOSSLESS_FIELD, data.store.databases().to_string()));
    }
    let mut aux: Vec<_> = fields.iter().map(|(name, text)| (*name, text.as_bytes())).collect();
    aux.push(("aof-base", if base.is_some() { b"1" } else { b"0" }));
    let label = Label { redis_version: REDIS_VERSION, now: unix_millis(), aux: &aux };
    match snapshot::write_with_progress(data.store, format, label, sink, on_written) {
        Ok(_) => Ok(()),
        Err(WriteError::Io(error)) => Err(error),
        Err(other) => Err(io::Error::other(other)),
    }
}

/// The aux fields that a dump starts with. Loading reports whatever is wrong with them.
pub fn header_of(dump: &[u8]) -> HashMap<Vec<u8>, Vec<u8>> {
    let mut fields = HashMap::new();
    let Ok(mut reader) = Reader::new(dump) else { return fields };
    while let Ok(Some(Record::Aux { name, value })) = reader.next_record() {
        fields.insert(name.text().to_vec(), value.text().to_vec());
    }
    fields
}
