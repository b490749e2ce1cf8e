//! Finds out whether a map fits a dump, before anything is written.

use std::collections::{BTreeSet, HashMap, HashSet};

use amber_drafts::scratch_error;
use amber_rdb::Key;
use amber_text::Escaped;

use super::{KeyMap, series};
use crate::{Dump, Error, Filter, Fingerprints, Observer};

const MAX_NAMED: usize = 10;

/// The old prefixes of a map that no key has had so far.
pub struct UnusedPrefixes<'a>(Vec<&'a [u8]>);

impl UnusedPrefixes<'_> {
    pub fn see(&mut self, name: &[u8]) {
        self.0.retain(|prefix| !name.starts_with(prefix));
    }

    /// For when all keys have been seen.
    pub fn note(&self, observer: &dyn Observer) {
        for prefix in self.0.iter().map(Escaped) {
            observer.note(format_args!("note: no key begins with \"{prefix:.60}\""));
        }
    }
}

impl KeyMap {
    /// All of its old prefixes. It fails if one of them is given twice.
    pub fn prefixes(&self) -> Result<UnusedPrefixes<'_>, Error> {
        let prefixes = Vec::from_iter(self.renames.iter().map(|rename| rename.old.as_slice()));
        let mut seen = HashSet::new();
        match prefixes.iter().find(|&&prefix| !seen.insert(prefix)) {
            Some(prefix) => Err(Error::Unable(format!(
                "--rename-prefix is given twice for \"{:.60}\"",
                Escaped(prefix)
            ))),
            None => Ok(UnusedPrefixes(prefixes)),
        }
    }

    /// Fails if two of the keys that pass `filter` would become one, or a key cannot be changed.
    pub fn require_fit(&self, dump: &Dump, filter: &Filter) -> Result<UnusedPrefixes<'_>, Error> {
        let mut unused = self.prefixes()?;
        if !self.is_active() {
            return Ok(unused);
        }
        let hasher = ahash::RandomState::new();
        let fingerprint =
            |key: &Key<'_>| hasher.hash_one((self.db(key.db), self.name(key.header.name)));
        let mut fingerprints = Fingerprints::default();
        let mut databases = BTreeSet::new();
        let progress = dump.progress();
        dump.for_each_key(filter, |key, value| {
            progress.reach(key.offset);
            databases.insert(key.db);
            unused.see(key.header.name);
            series::with_new_names(self, key, value)?;
            Ok(fingerprints.push(fingerprint(key)).map_err(scratch_error)?)
        })?;
        self.require_asked_merge(&databases)?;
        let suspects = fingerprints.take_repeats().map_err(scratch_error)?;
        if !suspects.is_empty() {
            self.require_distinct(dump, filter, |key| suspects.contains(&fingerprint(key)))?;
        }
        Ok(unused)
    }

    fn require_asked_merge(&self, databases: &BTreeSet<u32>) -> Result<(), Error> {
        let Some(db) = self.to_db.filter(|_| self.is_db_from_url && databases.len() > 1) else {
            return Ok(());
        };
        let first = Vec::from_iter(databases.iter().take(MAX_NAMED).map(u32::to_string));
        Err(Error::Unable(format!(
            "nothing was written, as the URL names database {db}, and the keys are in several \
             ({}). Choose one with --db, merge them with --to-db {db}, or leave /{db} out of the URL \
             to keep each key's own",
            first.join(", ")
        )))
    }

    /// Only the names of the suspects are held in memory.
    fn require_distinct(
        &self,
        dump: &Dump,
        filter: &Filter,
        is_suspect: impl Fn(&Key<'_>) -> bool,
    ) -> Result<(), Error> {
        let describe = |db: u32, name: &[u8]| format!("\"{:.60}\" in db {db}", Escaped(name));
        let mut owners = HashMap::new();
        let mut clashes = Vec::new();
        dump.for_each_key(filter, |key, _| {
            if clashes.len() < MAX_NAMED && is_suspect(key) {
                let (db, name) = (self.db(key.db), self.name(key.header.name));
                let own = describe(key.db, key.header.name);
                if let Some(other) = owners.insert((db, name.to_vec()), own.clone()) {
                    clashes.push(format!("  {other} and {own}, as {}\n", describe(db, &name)));
                }
            }
            Ok(())
        })?;
        if clashes.is_empty() {
            return Ok(());
        }
        Err(Error::Unable(format!(
            "nothing was written, as different keys would get the same name, such as:\n{}\
             Choose other names, or leave one of each pair out with --db or --not-key.",
            clashes.concat()
        )))
    }
}
