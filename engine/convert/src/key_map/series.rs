//! A time series holds names of keys: its own, its source's, and those of its rules' targets.

use amber_rdb::{Key, KeyMetadata, Kind, ModuleItem, Part, ValueReader, WriteOptions, payload};
use amber_store::Object;
use amber_store::snapshot::{read_object, write_object};
use amber_store::types::time_series::{Name, Parts, Rule, TimeSeries};
use amber_text::Escaped;

use super::KeyMap;
use crate::Error;

const TYPE_NAME: &[u8] = b"TSDB-TYPE";

/// The `DUMP` payload of a series in which the map changes a name. `value` stays unread.
pub(super) fn with_new_names(
    map: &KeyMap,
    key: &Key<'_>,
    value: &mut ValueReader<&[u8]>,
) -> Result<Option<Vec<u8>>, Error> {
    let Some(encoding) = encoding_of_series(key) else { return Ok(None) };
    if !may_have_old_name(map, value)? {
        return Ok(None);
    }
    let series = decode(value)?.filter(|_| key.metadata == KeyMetadata::None);
    let renamed = series.and_then(|series| rename(&series, map)).ok_or_else(|| {
        Error::Unable(format!(
            "the time series \"{:.60}\" in db {} is in a form whose rules cannot be given new \
             names. Leave it out with --not-key",
            Escaped(key.header.name),
            key.db
        ))
    })?;
    let write =
        |out: amber_rdb::ValueWriter<'_, _>| write_object(&renamed.into(), Some(encoding), out);
    Ok(Some(payload::dump_value(WriteOptions::default(), write)?))
}

/// The keys that a series feeds by its rules; none for any other value. `value` stays unread.
pub(crate) fn links_of(key: &Key<'_>, value: &mut ValueReader<&[u8]>) -> Result<Vec<Name>, Error> {
    if encoding_of_series(key).is_none() {
        return Ok(Vec::new());
    }
    let series = decode(value)?;
    Ok(series.iter().flat_map(TimeSeries::rules).map(|rule| rule.target.clone()).collect())
}

fn encoding_of_series(key: &Key<'_>) -> Option<u16> {
    match key.kind {
        Kind::Module(module) if module.name() == TYPE_NAME => Some(module.version()),
        _ => None,
    }
}

/// It needs no decoding, so a series of any encoding passes if the map has nothing to change in it.
fn may_have_old_name(map: &KeyMap, value: &mut ValueReader<&[u8]>) -> Result<bool, Error> {
    let mut items = value.peek()?.read()?;
    while let Some(part) = items.next_part()? {
        if let Part::Module(ModuleItem::String(string)) = part
            && map.rename_for(&string.text()).is_some()
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn decode(value: &mut ValueReader<&[u8]>) -> Result<Option<TimeSeries>, Error> {
    Ok(match read_object(value.peek()?) {
        Some(Object::TimeSeries(series)) => Some(series),
        _ => None,
    })
}

fn rename(series: &TimeSeries, map: &KeyMap) -> Option<TimeSeries> {
    let new_name = |name: &Name| Name::from(map.name(name));
    let new_rule = |rule: &Rule| Rule { target: new_name(&rule.target), ..rule.clone() };
    let parts = Parts {
        name: new_name(series.name()),
        options: series.options(),
        labels: series.labels().to_vec(),
        source: series.source().map(new_name),
        rules: series.rules().iter().map(new_rule).collect(),
        chunks: series.chunks().cloned().collect(),
    };
    TimeSeries::from_parts(parts).ok()
}
