//! Leaving out records that can be read, but whose content a server finds damaged.

use super::copy::WAS_READ;
use super::records::is_block_sum;
use super::{Gap, GapKind, Salvage};
use crate::block_sum::RECORD_LEN;
use crate::{Kind, Record, Version, WriteError, WriteOptions, Writer};

impl Salvage<'_> {
    /// The format does not say all that must hold in a module's value, a stream or a library. Shows
    /// `is_sound` each of them in turn as a dump of its own, and makes a gap of those that it refuses.
    pub fn try_records(&mut self, mut is_sound: impl FnMut(&[u8]) -> bool) {
        let version = self.version();
        for run in self.runs.iter_mut().filter(|run| run.is_kept) {
            let stretch = &self.stretches[run.stretch];
            let (bytes, db) = (&stretch.bytes[..], run.database());
            let mut reader = self.dialect.reader_at(bytes, run.bytes.start);
            while let start = reader.offset() as usize
                && start < run.bytes.end
            {
                if is_block_sum(&bytes[start..]) {
                    reader = self.dialect.reader_at(bytes, start + RECORD_LEN);
                    continue;
                }
                let name = match reader.next_record().expect(WAS_READ).expect(WAS_READ) {
                    Record::Key(key, value) => {
                        value.skip().expect(WAS_READ);
                        if !matches!(key.kind, Kind::Module(_) | Kind::Stream) {
                            continue;
                        }
                        Some(key.header.name.to_vec())
                    }
                    Record::Function(_) => None,
                    _ => continue,
                };
                let end = reader.offset() as usize;
                let dump = dump_of(&bytes[start..end], name.is_some(), db, version);
                if is_sound(&dump.expect("memory takes any write")) {
                    continue;
                }
                run.refused.insert(start);
                run.keys -= u64::from(name.is_some());
                self.findings.unverified_keys -=
                    u64::from(name.is_some() && stretch.is_unverified());
                let bytes = stretch.offset + start as u64..stretch.offset + end as u64;
                let keys = Vec::from_iter(name);
                self.findings.gaps.push(Gap { bytes, kind: GapKind::Unreadable, keys });
            }
        }
        self.findings.gaps.sort_by_key(|gap| gap.bytes.start);
    }
}

fn dump_of(record: &[u8], is_key: bool, db: u32, version: Version) -> Result<Vec<u8>, WriteError> {
    let mut dump = Vec::new();
    let mut out = Writer::new(&mut dump, WriteOptions { version, ..WriteOptions::default() })?;
    out.select_db(db)?;
    out.copy(record, is_key)?;
    out.finish()?;
    Ok(dump)
}
