//! Finds out whether a map fits a dump, before anything is written.

use std::collections::{BTreeSet, HashMap, HashSet};

use amber_drafts::scratch_error;
use amber_rdb::{Key, Reader, Record, ValueReader};
use amber_text::Escaped;

use super::{KeyMap, Rename, series};
use crate::{Dump, Error, Filter, Fingerprints};

const MAX_NAMED: usize = 10;

impl KeyMap {
    /// Fails if two of the keys that pass `filter` would become one, or a key cannot be changed.
    pub fn require_fit(&self, dump: &Dump, filter: &Filter) -> Result<(), Error> {
        if !self.is_active() {
            return Ok(());
        }
        self.require_one_meaning()?;
        let hasher = ahash::RandomState::new();
        let fingerprint =
            |key: &Key<'_>| hasher.hash_one((self.db(key.db), self.name(key.header.name)));
        let mut fingerprints = Fingerprints::default();
        let mut databases = BTreeSet::new();
        let mut unused = Vec::from_iter(&self.renames);
        for_each_key(dump, filter, |key, value| {
            databases.insert(key.db);
            unused.retain(|rename| !key.header.name.starts_with(&rename.old));
            series::with_new_names(self, key, value)?;
            Ok(fingerprints.push(fingerprint(key)).map_err(scratch_error)?)
        })?;
        self.require_asked_merge(&databases)?;
        let suspects = fingerprints.take_repeats().map_err(scratch_error)?;
        if !suspects.is_empty() {
            self.require_distinct(dump, filter, |key| suspects.contains(&fingerprint(key)))?;
        }
        for Rename { old, .. } in unused {
            let old = Escaped(old);
            dump.observer().note(format_args!("note: no key begins with \"{old:.60}\""));
        }
        Ok(())
    }

    fn require_one_meaning(&self) -> Result<(), Error> {
        let mut seen = HashSet::new();
        match self.renames.iter().find(|rename| !seen.insert(&rename.old)) {
            Some(Rename { old, .. }) => Err(Error::Unable(format!(
                "--rename-prefix is given twice for \"{:.60}\"",
                Escaped(old)
            ))),
            None => Ok(()),
        }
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
        for_each_key(dump, filter, |key, _| {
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

fn for_each_key(
    dump: &Dump,
    filter: &Filter,
    mut visit: impl FnMut(&Key<'_>, &mut ValueReader<&[u8]>) -> Result<(), Error>,
) -> Result<(), Error> {
    let unread = |error| dump.failure(&error);
    let progress = dump.progress();
    let mut reader = Reader::new(dump.bytes()).map_err(unread)?;
    while let Some(record) = reader.next_record().map_err(unread)? {
        if let Record::Key(key, value) = record
            && filter.selects(&key, value).map_err(unread)?
        {
            progress.reach(key.offset);
            visit(&key, value)?;
        }
    }
    Ok(())
}
