//! Writing what was found. Keys are copied byte for byte.

use std::io::Write;

use super::Salvage;
use super::records::{Repeats, is_block_sum};
use super::runs::Run;
use crate::block_sum::{self, RECORD_LEN};
use crate::read::KEYDB_FIELDS;
use crate::{Element, Record, Templates, WriteError, WriteOptions, Writer};

/// With these a replica would go on from its primary's stream, and never get the lost keys.
const REPLICATION_FIELDS: [&[u8]; 3] = [b"repl-id", b"repl-offset", b"repl-stream-db"];
pub(super) const WAS_READ: &str = "a run's records were read before";

#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Copied {
    pub keys: u64,
    pub functions: u64,
    /// The names that came for a second time in a database. The first value is kept.
    pub repeats: Vec<Vec<u8>>,
}

struct Copier<'f, W> {
    out: Writer<W>,
    fields: &'f [(&'f str, String)],
    is_whole: bool,
    total: u64,
    db: Option<u32>,
    /// They are written before the first database, so that no gap can take one from its hashes.
    templates: &'f Templates,
    seen: Repeats,
    copied: Copied,
}

impl Salvage<'_> {
    /// `fields` are aux fields to write first, in place of any of the same names.
    pub fn write(&self, sink: impl Write, fields: &[(&str, String)]) -> Result<Copied, WriteError> {
        let options = WriteOptions { version: self.version(), ..WriteOptions::default() };
        let mut out = Writer::new(sink, options)?;
        for (name, value) in fields {
            out.aux(name, Element::new(value.as_bytes()))?;
        }
        let is_whole = self.findings.gaps.is_empty() && self.findings.unverified_keys == 0;
        let (seen, copied) = Default::default();
        let templates = &self.dialect.templates;
        let mut copier =
            Copier { out, fields, is_whole, total: self.keys(), db: None, templates, seen, copied };
        for run in self.runs.iter().filter(|run| run.is_kept) {
            copier.copy(self, run)?;
        }
        copier.out.finish()?;
        Ok(copier.copied)
    }
}

impl<W: Write> Copier<'_, W> {
    fn copy(&mut self, salvage: &Salvage<'_>, run: &Run) -> Result<(), WriteError> {
        let bytes = &salvage.stretches[run.stretch].bytes[..];
        let db = run.database();
        let mut reader = salvage.dialect.reader_at(bytes, run.bytes.start);
        // The TTLs that KeyDB put after a lost key must not pass to the key before that.
        let mut follows_its_key = false;
        while let start = reader.offset() as usize
            && start < run.bytes.end
        {
            if is_block_sum(&bytes[start..]) {
                reader = salvage.dialect.reader_at(bytes, start + RECORD_LEN);
                continue;
            }
            match reader.next_record().expect(WAS_READ).expect(WAS_READ) {
                Record::Key(_, value) if run.refused.contains(&start) => {
                    follows_its_key = false;
                    value.skip().expect(WAS_READ);
                }
                Record::Function(_) if run.refused.contains(&start) => {}
                Record::Key(key, value) => {
                    value.skip().expect(WAS_READ);
                    let record = &bytes[key.offset as usize..value.offset() as usize];
                    follows_its_key = self.key(db, key.header.name, record)?;
                }
                Record::SizeHint { keys, expiring } => {
                    self.select(db)?;
                    // A server makes room for them at once, so a damaged number must not pass.
                    let keys = keys.min(self.total);
                    self.out.size_hint(keys, expiring.min(keys));
                }
                Record::Aux { name, .. }
                    if !follows_its_key && KEYDB_FIELDS.contains(&&*name.text()) => {}
                Record::Aux { name, value } if self.keeps_field(&name.text()) => {
                    self.out.aux(&*name.text(), value)?;
                }
                Record::Aux { .. } | Record::SelectDb(_) | Record::Template => {}
                Record::Command(_) => {
                    self.select(db)?;
                    self.out.copy(&bytes[start..reader.offset() as usize], false)?;
                }
                other => {
                    self.copied.functions += u64::from(matches!(other, Record::Function(_)));
                    self.out.copy(&bytes[start..reader.offset() as usize], false)?;
                }
            }
        }
        Ok(())
    }

    /// Returns whether it was written.
    fn key(&mut self, db: u32, name: &[u8], record: &[u8]) -> Result<bool, WriteError> {
        if self.seen.is_repeat((db, name)) {
            self.copied.repeats.push(name.to_vec());
            return Ok(false);
        }
        self.select(db)?;
        self.copied.keys += 1;
        self.out.copy(record, true).map(|()| true)
    }

    fn select(&mut self, db: u32) -> Result<(), WriteError> {
        if self.db.is_none() {
            self.out.templates(self.templates)?;
        }
        if self.db.replace(db) == Some(db) { Ok(()) } else { self.out.select_db(db) }
    }

    fn keeps_field(&self, name: &[u8]) -> bool {
        name != block_sum::NAME
            && self.fields.iter().all(|(given, _)| given.as_bytes() != name)
            && (self.is_whole || !REPLICATION_FIELDS.contains(&name))
    }
}
