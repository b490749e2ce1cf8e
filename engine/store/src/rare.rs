//! Whether a database has any value of a kind that few other servers can hold.

use amber_rdb::support::Module;

use crate::entry::Entry;
use crate::table::Table;
use crate::{Object, Stored};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RareValue {
    /// A stream with the state of `XADD IDMP`.
    IdempotentStream,
    Array,
    /// One that Redis loads only with this module, whether we understand it or carry it.
    OfModule(Module),
    Carried,
}

impl RareValue {
    #[inline]
    fn of(stored: Stored<'_>) -> [Option<Self>; 2] {
        let Some(object) = stored.0.object() else { return [None; 2] };
        let kind = match object {
            Object::Stream(stream) => stream.has_idempotency().then_some(Self::IdempotentStream),
            Object::Array(_) => Some(Self::Array),
            Object::Carried(value) => {
                return [Some(Self::OfModule(value.module())), Some(Self::Carried)];
            }
            _ => object.kind().module().map(Self::OfModule),
        };
        [kind, None]
    }
}

/// For each kind that a key may have, the name of one key that has had such a value.
#[derive(Default)]
pub(crate) struct Examples(Vec<(RareValue, Box<[u8]>)>);

impl Examples {
    /// Must see each value that may have become rare.
    #[inline]
    pub(crate) fn note(&mut self, stored: Stored<'_>) {
        if let kinds @ [Some(_), _] = RareValue::of(stored) {
            kinds.into_iter().flatten().for_each(|kind| self.add(kind, stored.key()));
        }
    }

    /// Searches the table only if the example has gone since the last call.
    pub(crate) fn any(&mut self, kind: RareValue, table: &Table<Entry<Object>>) -> bool {
        let is_of_kind = |entry: &Entry<Object>| RareValue::of(Stored(entry)).contains(&Some(kind));
        let Some(place) = self.place_of(kind) else { return false };
        if table.get(&self.0[place].1).is_some_and(is_of_kind) {
            return true;
        }
        self.0.swap_remove(place);
        let other = table.iter().find(|entry| is_of_kind(entry));
        other.inspect(|entry| self.add(kind, entry.key())).is_some()
    }

    fn add(&mut self, kind: RareValue, key: &[u8]) {
        if self.place_of(kind).is_none() {
            self.0.push((kind, key.into()));
        }
    }

    fn place_of(&self, kind: RareValue) -> Option<usize> {
        self.0.iter().position(|(known, _)| *known == kind)
    }
}
