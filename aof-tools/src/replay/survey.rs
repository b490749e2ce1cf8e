//! Finds out whether the filters and the new names fit a log as a whole, before anything is sent.

use std::collections::{BTreeSet, HashMap};
use std::hash::BuildHasher;

use amber_aof::Rdb;
use amber_cli::{Failure, Terminal};
use amber_commands::logged;
use amber_convert::{Error, Filter, SeriesLinks, UnusedPrefixes};
use amber_disk::File;
use amber_text::Escaped;

use super::follow::databases_of;
use super::mapping::{Mapping, restored_links, unmappable};
use crate::data::as_dump;
use crate::{Entry, Playback, Player};

/// Fails if no key is chosen, if keys that are apart in the log could meet in the server, or if a
/// chosen series would miss samples.
pub(super) fn require_fit(mapping: &Mapping, playback: &Playback<'_>) -> Result<(), Failure> {
    if !mapping.is_active() {
        return Ok(());
    }
    let mut survey = Survey {
        mapping,
        databases: BTreeSet::new(),
        origins: HashMap::new(),
        unused_prefixes: mapping.map.prefixes()?,
        unchosen_sources: BTreeSet::new(),
    };
    playback.play(&mut survey)?;
    let used = Vec::from_iter(survey.databases);
    if used.is_empty() && mapping.names.is_active() {
        return Err(Error::NoKeyPasses.into());
    }
    if let Some(db) = mapping.map.only_db().filter(|_| used.len() > 1) {
        return Err(Failure::Unable(format!(
            "nothing was sent, as the log uses the databases {used:?}, whose commands cannot all \
             run in database {db}. Choose one with --db, or name none in the URL and with --to-db"
        )));
    }
    survey.unused_prefixes.note(&Terminal);
    Ok(())
}

struct Survey<'m> {
    mapping: &'m Mapping,
    /// Those of the chosen keys.
    databases: BTreeSet<u32>,
    /// The hash of each old name, by that of its database and new name.
    origins: HashMap<u64, u64>,
    unused_prefixes: UnusedPrefixes<'m>,
    /// The series that are not sent, and that feed a chosen one by a rule.
    unchosen_sources: BTreeSet<Vec<u8>>,
}

impl Survey<'_> {
    fn see_key(&mut self, db: u32, name: &[u8]) -> Result<(), Error> {
        let Mapping { names, map } = self.mapping;
        if !names.selects(db, name) {
            return Ok(());
        }
        self.databases.insert(db);
        if !map.renames_keys() {
            return Ok(());
        }
        self.unused_prefixes.see(name);
        let new_name = map.name(name);
        let old = self.origins.hasher().hash_one(name);
        let new = self.origins.hasher().hash_one((db, &new_name));
        if *self.origins.entry(new).or_insert(old) == old {
            return Ok(());
        }
        Err(Error::Unable(format!(
            "nothing was sent, as --rename-prefix gives two keys the name \"{:.60}\". Choose other \
             names, or leave one out with --not-key",
            Escaped(new_name)
        )))
    }

    /// Takes in those of a chosen key.
    fn see_links(&mut self, links: SeriesLinks) {
        let unchosen = links.source.filter(|source| !self.mapping.names.selects_name(source));
        self.unchosen_sources.extend(unchosen.map(|source| source.to_vec()));
    }

    fn see_command(&mut self, entry: &Entry<'_>) -> Result<(), Failure> {
        let names = &self.mapping.names;
        for key in logged::keys(entry.args) {
            databases_of(entry).try_for_each(|db| self.see_key(db, key))?;
        }
        if entry.is("FLUSHDB") && names.selects_db(entry.db) {
            self.databases.insert(entry.db);
        }
        if !names.tests_names() || !names.selects_db(entry.db) {
            return Ok(());
        }
        if logged::keys(entry.args).all(|key| names.selects_name(key)) {
            self.see_links(restored_links(entry));
        }
        let is_source = |key: &[u8]| self.unchosen_sources.contains(key);
        if !entry.in_base && logged::written_keys(entry.args).any(is_source) {
            return Err(unmappable(
                entry,
                "writes a series that is not chosen, and that feeds one that is",
            ));
        }
        Ok(())
    }
}

impl Player for Survey<'_> {
    fn base(&mut self, file: &dyn File) -> Result<Rdb, Failure> {
        let verdict = Rdb::verify(file)?;
        if let Rdb::Read { len } = verdict {
            let chosen = Filter::from(self.mapping.names.clone());
            as_dump(file, len)?.for_each_key(&chosen, |key, value| {
                self.see_links(SeriesLinks::of(value)?);
                self.see_key(key.db, key.header.name)
            })?;
        }
        Ok(verdict)
    }

    fn commands(&mut self, entries: &[Entry<'_>]) -> Result<(), Failure> {
        entries.iter().try_for_each(|entry| self.see_command(entry))
    }
}
