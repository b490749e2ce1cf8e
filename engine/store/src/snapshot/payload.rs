//! `DUMP` and `RESTORE`.

use amber_rdb::payload::{Payload, dump_value};
use amber_rdb::support::Foreign;
use amber_rdb::{Cause, Key, Kind, Part, RawValue, Source, ValueReader, WriteError};

use super::Format;
use crate::entry::Entry;
use crate::value::{Loaded, ValueType};
use crate::{Db, Limits, Millis, Object, Stored};

pub fn dump(stored: Stored<'_>, format: Format) -> Result<Vec<u8>, WriteError> {
    dump_value(format.options_for([stored]), |writer| stored.save(writer))
}

/// Leaves out what ties the value to other keys, as `DUMP` does: the rules of a time series.
pub fn dump_unlinked(stored: Stored<'_>, format: Format) -> Result<Vec<u8>, WriteError> {
    let Some(Object::TimeSeries(series)) = stored.0.object() else { return dump(stored, format) };
    dump_value(format.options_for([stored]), |writer| series.save_unlinked(writer))
}

#[derive(Debug, thiserror::Error)]
pub enum RestoreError {
    #[error("DUMP payload version or checksum are wrong")]
    Footer(#[source] amber_rdb::Error),
    #[error("Bad data format")]
    Value(#[source] Option<amber_rdb::Error>),
    #[error("AmberKV cannot hold {0}")]
    Type(Foreign),
    #[error("the payload expands to a string of {0} bytes, which exceeds proto-max-bulk-len")]
    TooLong(usize),
}

/// A key with a value that has been read from a payload and validated.
pub struct Restorable(Entry<Object>);

impl Restorable {
    pub fn read(
        key: &[u8],
        payload: &[u8],
        expiry: Option<Millis>,
        limits: &Limits,
        max_string_len: usize,
    ) -> Result<Self, RestoreError> {
        let invalid = |error: amber_rdb::Error| match error.cause() {
            Cause::Expands(len) => RestoreError::TooLong(*len),
            _ => RestoreError::Value(Some(error)),
        };
        let payload = Payload::verify(payload).map_err(RestoreError::Footer)?;
        let mut reader = payload.value().and_then(|value| value.read()).map_err(invalid)?;
        reader.limit_expansion(max_string_len);
        if let Some(foreign) = Foreign::of_value(&mut reader).map_err(invalid)? {
            return Err(RestoreError::Type(foreign));
        }
        let entry = read_entry(key, &mut reader, expiry, limits).map_err(invalid)?;
        entry.map(Self).ok_or(RestoreError::Value(None))
    }

    /// From a dump that is being read, whose value stays unread. `None` for an empty collection.
    pub fn of_key<S: Source>(
        key: &Key<'_>,
        value: &mut ValueReader<S>,
        limits: &Limits,
    ) -> Result<Option<Self>, RestoreError> {
        let invalid = |error| RestoreError::Value(Some(error));
        if let Some(foreign) = Foreign::of_key(key, value).map_err(invalid)? {
            return Err(RestoreError::Type(foreign));
        }
        let mut reader = value.peek().and_then(RawValue::read).map_err(invalid)?;
        let entry = read_entry(key.header.name, &mut reader, key.header.expires_at, limits);
        Ok(entry.map_err(invalid)?.map(Self))
    }

    pub fn stored(&self) -> Stored<'_> {
        Stored(&self.0)
    }

    /// Stores it in place of whatever was there.
    pub fn insert(self, db: &mut Db<'_>) {
        db.put(self.0);
    }
}

#[inline]
pub(super) fn read_entry(
    key: &[u8],
    reader: &mut ValueReader<&[u8]>,
    expiry: Option<Millis>,
    limits: &Limits,
) -> Loaded<Entry<Object>> {
    if reader.kind() != Kind::String {
        return Ok(
            Object::load(reader, limits)?.map(|object| Entry::with_object(key, object, expiry))
        );
    }
    // A short string goes straight into its entry.
    Ok(match reader.next_part()? {
        Some(Part::String(text)) => Some(Entry::with_bytes(key, &text.text(), expiry)),
        _ => None,
    })
}
