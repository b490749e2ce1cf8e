//! What a whole dump asks of a server.

use std::collections::{BTreeMap, BTreeSet};

use bstr::BString;

use super::{Carried, Foreign, MAX_DATABASES, Remedy, Unsupported};
use crate::{Cause, Error, Record, Source, Version};

/// Past this many, more types of modules go unnamed.
const MAX_NAMED_KINDS: usize = 100;
const MAX_NAME_KEPT: usize = 4096;
const MAX_NAME_SHOWN: usize = 200;

/// The databases that a dump uses, its foreign data, and what of it would be carried.
#[derive(Debug, Default)]
pub struct Needs {
    foreign: BTreeMap<Foreign, Found>,
    carried: BTreeMap<Carried, Found>,
    /// The first key of the highest database.
    highest: Option<Found>,
}

/// How often something occurs, and where it does first.
#[derive(Debug, Clone)]
pub struct Found {
    pub count: u64,
    pub offset: u64,
    /// The database and the name, unless it is outside keys.
    pub key: Option<(u32, Vec<u8>)>,
}

impl Needs {
    /// Takes in the record that was read at `offset`, and tells whether AmberKV can hold it.
    #[inline]
    pub fn note<S: Source>(
        &mut self,
        record: &mut Record<'_, S>,
        offset: u64,
    ) -> Result<bool, Error> {
        let foreign = Foreign::of_record(record)?;
        if let Record::Key(key, _) = record
            && (self.databases()..MAX_DATABASES).contains(&key.db)
        {
            self.highest = Some(Found::once(record, offset));
        }
        if let Some(foreign) = foreign {
            add(&mut self.foreign, foreign, Found::once(record, offset));
        } else if let Some(carried) = Carried::of_record(record)? {
            add(&mut self.carried, carried, Found::once(record, offset));
        }
        Ok(foreign.is_none())
    }

    /// Adds the needs of the stretch that follows.
    pub fn append(&mut self, next: Self) {
        if next.databases() > self.databases() {
            self.highest = next.highest;
        }
        for (foreign, found) in next.foreign {
            add(&mut self.foreign, foreign, found);
        }
        for (carried, found) in next.carried {
            add(&mut self.carried, carried, found);
        }
    }

    /// The least `databases` that has room for every key.
    #[inline]
    pub fn databases(&self) -> u32 {
        self.highest.as_ref().and_then(|found| found.key.as_ref()).map_or(0, |(db, _)| db + 1)
    }

    pub fn foreign(&self) -> impl Iterator<Item = (Foreign, &Found)> {
        self.foreign.iter().map(|(&foreign, found)| (foreign, found))
    }

    pub fn carried(&self) -> impl Iterator<Item = (Carried, &Found)> {
        self.carried.iter().map(|(&carried, found)| (carried, found))
    }

    /// Why a server with that many databases refuses the dump, if it does. The remedy covers all
    /// that is in the way.
    pub fn refusal(&self, available: usize) -> Option<Unsupported> {
        let databases = self.databases();
        if let Some((foreign, first)) = self.foreign().min_by_key(|(_, found)| found.offset) {
            let problem = match first.key_text() {
                Some(key) => format!("AmberKV cannot hold {foreign}, such as {key}"),
                None => format!("AmberKV cannot hold {foreign}"),
            };
            let words = self.foreign.keys().map(|foreign| foreign.dropped_as());
            let remedy = match words.collect::<Option<BTreeSet<_>>>() {
                Some(words) => Remedy::Drop(Vec::from_iter(words).join(",")),
                None => Remedy::RemoveKeys,
            };
            return Some(Unsupported { offset: first.offset, problem, remedy, databases });
        }
        let first = self.highest.as_ref().filter(|_| databases as usize > available)?;
        let problem = format!("{} needs `databases` to be at least {databases}", first.key_text()?);
        let remedy = Remedy::MoreDatabases { available };
        Some(Unsupported { offset: first.offset, problem, remedy, databases })
    }

    /// Why a server refuses a dump whose records are all known, but whose `version` is not.
    pub fn refusal_of_format(&self, version: Version) -> Unsupported {
        let problem = Cause::NewerVersion(version.to_string()).to_string();
        let remedy = self.refusal(usize::MAX).map_or(Remedy::Convert, |refusal| refusal.remedy);
        Unsupported { offset: 0, problem, remedy, databases: self.databases() }
    }
}

fn add<K: Ord>(kinds: &mut BTreeMap<K, Found>, kind: K, found: Found) {
    let has_room = kinds.len() < MAX_NAMED_KINDS;
    match kinds.get_mut(&kind) {
        Some(earlier) => earlier.count += found.count,
        None if has_room => drop(kinds.insert(kind, found)),
        None => {}
    }
}

impl Found {
    #[cold]
    fn once<S>(record: &Record<'_, S>, offset: u64) -> Self {
        let Record::Key(key, _) = record else { return Self { count: 1, offset, key: None } };
        let name = key.header.name.iter().take(MAX_NAME_KEPT).copied().collect();
        Self { count: 1, offset: key.offset, key: Some((key.db, name)) }
    }

    fn key_text(&self) -> Option<String> {
        let (db, name) = self.key.as_ref()?;
        let name = BString::from(&name[..name.len().min(MAX_NAME_SHOWN)]);
        Some(format!("the key {name:?} in database {db}"))
    }
}
