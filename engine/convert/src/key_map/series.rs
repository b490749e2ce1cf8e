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
    let Some(encoding) = encoding_of_series(key.kind) else { return Ok(None) };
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

/// The keys that the rules of a time series join it to. Any other value has none.
#[derive(Default)]
pub struct SeriesLinks {
    pub source: Option<Name>,
    pub targets: Vec<Name>,
}

impl SeriesLinks {
    /// `value` stays unread.
    pub fn of(value: &mut ValueReader<&[u8]>) -> Result<Self, Error> {
        if encoding_of_series(value.kind()).is_none() {
            return Ok(Self::default());
        }
        let Some(series) = decode(value)? else { return Ok(Self::default()) };
        let targets = series.rules().iter().map(|rule| rule.target.clone()).collect();
        Ok(Self { source: series.source().cloned(), targets })
    }

    pub fn are_any(&self) -> bool {
        self.source.is_some() || !self.targets.is_empty()
    }
}

fn encoding_of_series(kind: Kind) -> Option<u16> {
    match kind {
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
