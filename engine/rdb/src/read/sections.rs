//! Dividing one dump among threads.

use memchr::memmem;

use super::{KEYDB_FIELDS, Position, Reader, Record, Templates};
use crate::block_sum::{BlockSum, RECORD_LEN};
use crate::format::FOOTER_LEN;
use crate::{Error, crc64};

/// An aux field's name ends within so many bytes of its start, if it is one of KeyDB's.
const KEYDB_NAME_REACH: u64 = 32;

/// A run of whole records, which any thread can read.
#[derive(Debug, Clone)]
pub struct Section<'a> {
    file: &'a [u8],
    from: Position,
    until: Option<u64>,
    /// Those that come before it.
    templates: Templates,
}

impl<'a> Section<'a> {
    pub fn start(&self) -> Position {
        self.from
    }

    /// The last section's reader tells the dump's checksum and length.
    pub fn reader(&self) -> Reader<&'a [u8]> {
        let mut reader = Reader::resume(self.file, self.from, self.until)
            .with_earlier_templates(&self.templates);
        reader.looks_for_keydb = reader.looks_for_keydb && self.names_keydb();
        reader
    }

    /// One search costs less than a look past each value.
    fn names_keydb(&self) -> bool {
        let len = self.file.len() as u64;
        let end = self.until.map_or(len, |until| (until + KEYDB_NAME_REACH).min(len));
        let bytes = self.file.get(self.from.offset as usize..end as usize).unwrap_or_default();
        memmem::find(bytes, KEYDB_FIELDS[0]).is_some()
    }
}

/// Yields a dump's sections in order.
///
/// Reading them all checks as much as one reader does, checksums included. The dump's error is that
/// of the first section that has one; later sections may then hold nonsense.
pub struct Sections<'a> {
    file: &'a [u8],
    section_len: u64,
    next: Option<Position>,
    boundaries: Boundaries<'a>,
}

enum Boundaries<'a> {
    /// The block sums not yet passed, the nearest last.
    Summed(Vec<BlockSum>),
    /// In a foreign dump, each section's end is found by skipping its values.
    Scanned(Box<Reader<&'a [u8]>>),
}

impl<'a> Sections<'a> {
    /// Divides `file` into sections of `section_len` bytes or a little more.
    pub fn new(file: &'a [u8], section_len: u64) -> Result<Self, Error> {
        let mut scanner = Reader::new(file)?;
        let next = Some(scanner.position()?);
        scanner.looks_for_keydb = false;
        // Only a scan finds the templates that a section needs.
        let boundaries = match block_sums(file).filter(|_| !scanner.version().has_templates()) {
            Some(sums) => Boundaries::Summed(sums),
            None => Boundaries::Scanned(Box::new(scanner)),
        };
        Ok(Self { file, section_len, next, boundaries })
    }

    /// `None` if the section runs to the end, or into damage, which its reader will meet too.
    fn end_of_section(&mut self, from: Position) -> Option<Position> {
        let goal = from.offset.saturating_add(self.section_len);
        match &mut self.boundaries {
            Boundaries::Summed(sums) => {
                let sum = std::iter::from_fn(|| sums.pop()).find(|sum| sum.offset >= goal)?;
                // The sum belongs to the section before it, whose reader verifies it.
                let record = &self.file[sum.offset as usize..][..RECORD_LEN];
                Some(Position {
                    version: from.version,
                    offset: sum.offset + RECORD_LEN as u64,
                    db: sum.db,
                    keys: sum.keys,
                    crc: Some(crc64::update(sum.crc, record)),
                })
            }
            Boundaries::Scanned(scanner) => {
                warm(self.file, from.offset, self.section_len);
                loop {
                    if let Record::Key(_, value) = scanner.next_record().ok()?? {
                        value.skip().ok()?;
                        if value.offset() >= goal && scanner.can_hand_over() {
                            return scanner.position().ok();
                        }
                    }
                }
            }
        }
    }
}

impl<'a> Iterator for Sections<'a> {
    type Item = Section<'a>;

    fn next(&mut self) -> Option<Section<'a>> {
        let from = self.next?;
        let templates = match &self.boundaries {
            Boundaries::Summed(_) => Templates::default(),
            Boundaries::Scanned(scanner) => scanner.templates().clone(),
        };
        self.next = self.end_of_section(from);
        Some(Section { file: self.file, from, until: self.next.map(|end| end.offset), templates })
    }
}

/// Reads a range into the cache in one sweep. Skipping from value to value would wait for each line.
fn warm(file: &[u8], offset: u64, len: u64) {
    const LINE: usize = 64;
    const CACHE_LEN: u64 = 512 * 1024;
    let lines = file[offset as usize..].iter().take(len.min(CACHE_LEN) as usize).step_by(LINE);
    std::hint::black_box(lines.fold(0, |mixed, byte| mixed ^ byte));
}

/// All block sums, from the last to the first, if `file` ends with an unbroken chain of them.
fn block_sums(file: &[u8]) -> Option<Vec<BlockSum>> {
    let mut offset = file.len().checked_sub(FOOTER_LEN + RECORD_LEN)? as u64;
    let mut sums = Vec::new();
    while offset != 0 {
        let sum = BlockSum::at(file, offset)?;
        sums.push(sum);
        offset = sum.previous;
    }
    Some(sums)
}
