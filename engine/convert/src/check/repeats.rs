//! Repeated keys, members and fields. Equal fingerprints raise a suspicion, and a second reading
//! settles it by the names themselves.

use std::collections::HashSet;

use amber_rdb::{Item, Key, Kind, Reader, Record};
use amber_text::Escaped;

use super::{Fingerprints, Stop};
use crate::{Dump, Problem};

pub(super) struct Repeats<'a> {
    dump: &'a Dump,
    hasher: ahash::RandomState,
}

impl<'a> Repeats<'a> {
    pub(super) fn new(dump: &'a Dump) -> Self {
        Self { dump, hasher: ahash::RandomState::new() }
    }

    #[inline]
    pub(super) fn of_key(&self, key: &Key<'_>) -> u64 {
        self.hasher.hash_one((key.db, key.header.name))
    }

    #[inline]
    pub(super) fn of_member(&self, item: Item<'_>) -> u64 {
        self.hasher.hash_one(item.name())
    }

    pub(super) fn check_keys(&self, fingerprints: &mut Fingerprints) -> Result<(), Stop> {
        let suspects = fingerprints.take_repeats()?;
        if suspects.is_empty() {
            return Ok(());
        }
        let mut seen = HashSet::new();
        let mut reader = Reader::new(self.dump.bytes())?;
        while let Some(record) = reader.next_record()? {
            if let Record::Key(key, value) = record
                && suspects.contains(&self.of_key(&key))
                && (!key.kind.is_collection() || value.next_part()?.is_some())
                && !seen.insert((key.db, key.header.name.to_vec()))
            {
                let (name, db) = (Escaped(key.header.name), key.db);
                let what = format_args!("the key \"{name:.200}\" of database {db}");
                return Err(Stop::Repeat(Problem::repeat(key.offset, what).into()));
            }
        }
        Ok(())
    }

    pub(super) fn check_members(
        &self,
        key: &Key<'_>,
        fingerprints: &mut Fingerprints,
    ) -> Result<(), Stop> {
        let suspects = fingerprints.take_repeats()?;
        if suspects.is_empty() {
            return Ok(());
        }
        let mut reader = self.dump.reader_at(key.db, key.offset)?;
        let Some(Record::Key(_, value)) = reader.next_record()? else {
            unreachable!("a key was read at this offset");
        };
        let mut seen = HashSet::new();
        value.for_each_item(|item| {
            let text = item.name().text();
            if !suspects.contains(&self.of_member(item)) || seen.insert(text.to_vec()) {
                return Ok(());
            }
            let noun = if key.kind == Kind::Hash { "field" } else { "member" };
            let (text, name) = (Escaped(text), Escaped(key.header.name));
            let what = format_args!("the {noun} \"{text:.200}\" of the key \"{name:.200}\"");
            Err(Stop::Repeat(Problem::repeat(key.offset, what).into()))
        })
    }
}
