//! What two data sets hold under the same names, for `diff` and `undo`.

use std::fmt;

use amber_store::types::hash::Hash;
use amber_store::{Coverage, Stored, ValueKind};
use amber_text::{Counted, Escaped, Size, Time};
use serde::Serialize;

use crate::Data;
use crate::partial::KeyName;

/// A longer string is told by its size.
const MAX_SHOWN_LEN: usize = 40;

/// A key, or a function library.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Item {
    /// `None` for a library.
    pub(crate) db: Option<u32>,
    pub(crate) name: KeyName,
}

#[derive(Clone, Copy)]
pub(crate) enum Content<'a> {
    Key(Stored<'a>),
    /// Its source.
    Library(&'a [u8]),
}

impl Item {
    /// `None` if it is not there, or has expired by `now`.
    pub(crate) fn content<'a>(&self, data: &'a mut Data, now: Time) -> Option<Content<'a>> {
        match self.db {
            Some(db) => Content::of_key(data.peek(db, &self.name)?, now),
            None => data.store().libraries().get(&*self.name).map(|text| Content::Library(text)),
        }
    }
}

impl<'a> Content<'a> {
    /// `None` if it has expired by `now`.
    pub(crate) fn of_key(stored: Stored<'a>, Time(now): Time) -> Option<Self> {
        let has_expired = stored.expiry().is_some_and(|expiry| expiry < now)
            || (has_field_expiries(stored)
                && stored.value_digest(Coverage::Everything, now).is_none());
        (!has_expired).then_some(Self::Key(stored))
    }

    /// Whether they mean the same, whatever their encodings.
    pub(crate) fn are_equal(
        one: Option<Self>,
        other: Option<Content<'_>>,
        coverage: Coverage,
        Time(now): Time,
    ) -> bool {
        match (one, other) {
            (None, None) => true,
            (Some(Self::Library(one)), Some(Content::Library(other))) => one == other,
            (Some(Self::Key(one)), Some(Content::Key(other))) => {
                let is_same_string = one.as_string().is_ok_and(|one| other.as_string() == Ok(one));
                one.expiry() == other.expiry()
                    && (is_same_string
                        || one.value_digest(coverage, now) == other.value_digest(coverage, now))
            }
            _ => false,
        }
    }
}

pub(crate) fn has_field_expiries(stored: Stored<'_>) -> bool {
    stored.as_type::<Hash>().is_ok_and(Hash::has_field_expiries)
}

/// In order: libraries, and then the keys by database and name.
pub(crate) fn differences(one: &mut Data, other: &mut Data, now: Time) -> Vec<Item> {
    let (one, other) = (one.store(), other.store());
    let libraries = [one.libraries(), other.libraries()];
    let names = libraries.iter().flat_map(|all| all.keys());
    let changed = names.filter(|name| libraries[0].get(*name) != libraries[1].get(*name));
    let mut items = Vec::from_iter(changed.map(|name| Item { db: None, name: name[..].into() }));
    for db in 0..one.databases() {
        let only_in_other = other.keys(db).filter(|stored| one.peek(db, stored.key()).is_none());
        for name in one.keys(db).chain(only_in_other).map(Stored::key) {
            let [own, theirs] =
                [&*one, &*other].map(|store| Content::of_key(store.peek(db, name)?, now));
            if !Content::are_equal(own, theirs, Coverage::Everything, now) {
                items.push(Item { db: Some(db as u32), name: name.into() });
            }
        }
    }
    items.sort_unstable();
    items.dedup();
    items
}

/// How an item goes from one content to another, in a few words.
#[derive(Serialize)]
pub(crate) struct Transition {
    db: Option<u32>,
    key: Escaped<KeyName>,
    pub(crate) before: Option<Brief>,
    pub(crate) after: Option<Brief>,
}

#[derive(Serialize)]
pub(crate) struct Brief {
    #[serde(rename = "type")]
    type_name: String,
    /// Bytes of a string or a library, and otherwise elements.
    size: u64,
    /// Only of a short string.
    value: Option<Escaped<Vec<u8>>>,
    expires_at: Option<Time>,
    #[serde(skip)]
    kind: Option<ValueKind>,
}

impl Transition {
    pub(crate) fn new(item: &Item, before: Option<Content>, after: Option<Content>) -> Self {
        let key = Escaped(item.name.clone());
        Self { db: item.db, key, before: before.map(Brief::of), after: after.map(Brief::of) }
    }

    /// Its database and name.
    pub(crate) fn subject(&self) -> String {
        match self.db {
            Some(db) => format!("{db} \"{}\"", self.key),
            None => format!("library \"{}\"", self.key),
        }
    }
}

impl Brief {
    fn of(content: Content<'_>) -> Self {
        match content {
            Content::Key(stored) => {
                let short = stored.as_string().ok().filter(|text| text.len() <= MAX_SHOWN_LEN);
                Self {
                    type_name: Escaped(stored.type_name()).to_string(),
                    size: stored.size() as u64,
                    value: short.map(|text| Escaped(text.to_vec())),
                    expires_at: stored.expiry().map(Time),
                    kind: Some(stored.kind()),
                }
            }
            Content::Library(source) => Self {
                type_name: "library".into(),
                size: source.len() as u64,
                value: None,
                expires_at: None,
                kind: None,
            },
        }
    }
}

impl fmt::Display for Transition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [before, after] = [&self.before, &self.after]
            .map(|side| side.as_ref().map_or("nothing".into(), Brief::to_string));
        write!(f, "{}  {before} -> {after}", self.subject())
    }
}

impl fmt::Display for Brief {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { type_name, size, .. } = self;
        match (&self.value, self.kind) {
            (Some(value), _) => write!(f, "\"{value}\""),
            (_, None | Some(ValueKind::String)) => write!(f, "{type_name} of {}", Size(*size)),
            (_, Some(ValueKind::Hash)) => write!(f, "hash of {}", Counted(*size, "field")),
            (_, Some(ValueKind::List | ValueKind::Set | ValueKind::SortedSet))
            | (_, Some(ValueKind::Stream | ValueKind::Array)) => {
                write!(f, "{type_name} of {}", Counted(*size, "element"))
            }
            _ => f.write_str(type_name),
        }?;
        self.expires_at.iter().try_for_each(|time| write!(f, " until {time}"))
    }
}
