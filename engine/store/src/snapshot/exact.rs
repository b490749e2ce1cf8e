//! Keeps a t-digest's waiting points across a dump, so that the log after it replays to the same
//! digest. The key itself has the compressed form that Redis would save.

use std::io::Write;

use amber_rdb::exact::{EXACT_FIELD, ExactValue};
use amber_rdb::payload::dump_value;
use amber_rdb::{Element, WriteError, WriteOptions, Writer};

use super::{Format, Restorable};
use crate::digest::Digest;
use crate::types::t_digest::TDigest;
use crate::value::ValueType;
use crate::{Object, Store, Stored};

/// [`super::dump`] for a payload in the log, from which the very same value must come back.
pub fn dump_exact(stored: Stored<'_>, format: Format) -> Result<Vec<u8>, WriteError> {
    match with_waiting_points(stored) {
        Some(digest) => dump_value(format.options_for([]), |writer| digest.save_exact(writer)),
        None => super::dump(stored, format),
    }
}

/// To follow each key.
#[inline]
pub(super) fn write<W: Write>(
    writer: &mut Writer<W>,
    db: usize,
    stored: Stored<'_>,
) -> Result<(), WriteError> {
    let Some(digest) = with_waiting_points(stored) else { return Ok(()) };
    let options = WriteOptions { version: writer.version(), ..WriteOptions::default() };
    let payload = dump_value(options, |writer| digest.save_exact(writer))?;
    let field = ExactValue { db: db as u32, key: stored.key(), payload: &payload }.encode();
    writer.aux(EXACT_FIELD, Element::Bytes(&field))
}

/// Takes in the aux field that follows a key. A tool may have dropped or replaced the key and
/// left the field. So it counts only if it compresses to what the key holds.
pub fn apply(store: &mut Store, field: &[u8]) -> Option<()> {
    let ExactValue { db, key, payload } = ExactValue::decode(field)?;
    let restored = Restorable::read(key, payload, None, &store.settings.limits, 0).ok()?;
    let exact: &TDigest = restored.stored().as_type().ok()?;
    let table = &mut store.keyspaces.get_mut(db as usize)?.table;
    let slot = table.find(table.hasher().hash(key), key)?;
    let Object::TDigest(loaded) = table.at_mut(slot).object_mut()? else { return None };
    (meaning(loaded) == meaning(exact)).then(|| loaded.clone_from(exact))
}

#[inline]
fn with_waiting_points(stored: Stored<'_>) -> Option<&TDigest> {
    stored.as_type::<TDigest>().ok().filter(|digest| !digest.parts().waiting.is_empty())
}

fn meaning(value: &TDigest) -> u128 {
    let mut digest = Digest::default();
    value.digest(&mut digest, 0);
    digest.finish()
}
