//! Replays only some keys of a log, in memory that follows those keys.
//!
//! A first reading notes the [`Links`] between keys, and widens a [`Scope`] until no key in it was
//! made from a key outside. A second reading then runs only the writes to that scope, so each key in
//! it is exact at every point of the log.

mod base;
mod links;
mod scope;
mod write;

use amber_store::Stored;
use amber_store::types::time_series::{Name, TimeSeries};

pub(crate) use base::load_base;
pub(crate) use links::Links;
pub(crate) use scope::{KeyName, Scope};
pub(crate) use write::{Action, Use, Write};

use crate::Data;

/// The keys that a time series shares compaction rules with. No command names them when it writes
/// to the series, so only running the log finds them.
pub(crate) fn partners(stored: Stored<'_>) -> impl Iterator<Item = &Name> {
    let series = stored.as_type::<TimeSeries>().ok().into_iter();
    series.flat_map(|it| it.source().into_iter().chain(it.rules().iter().map(|rule| &rule.target)))
}

/// Must follow each write that was run. It drops the keys that the write made outside the scope.
pub(crate) fn trim(data: &mut Data, write: &Write<'_>, scope: &mut Scope) {
    for key in write.written() {
        if let Some(stored) = data.peek(key.db, key.name) {
            scope.note_partners(key.db, stored);
        }
        if !scope.contains(key.db, key.name) {
            data.remove(key.db, key.name);
        }
    }
}
