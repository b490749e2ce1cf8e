//! Reading one record at any offset, with the reader that everything else uses.

use std::collections::HashSet;
use std::hash::{BuildHasher, Hash, RandomState};

use super::names::Shape;
use super::stretches::Stretch;
use crate::block_sum::{RECORD_LEN, RECORD_START};
use crate::format::{FOOTER_LEN, HEADER_LEN, opcode};
use crate::{Cause, Error, Kind, Malformed, Part, Position, Reader, Record, Templates, Version};

/// What it takes to read a dump's records from any offset.
#[derive(Clone)]
pub(super) struct Dialect {
    pub(super) version: Version,
    pub(super) templates: Templates,
}

impl Dialect {
    /// Finds the templates that come before the first fault in each stretch.
    pub(super) fn new(version: Version, stretches: &[Stretch<'_>]) -> Self {
        let mut templates = Templates::default();
        for stretch in stretches.iter().filter(|_| version.has_templates()) {
            let start = if stretch.offset == 0 { HEADER_LEN } else { 0 };
            let mut reader =
                resume(&stretch.bytes, version, start).with_earlier_templates(&templates);
            while matches!(reader.next_record(), Ok(Some(_))) {}
            templates = reader.templates().clone();
        }
        Self { version, templates }
    }

    /// KeyDB's TTLs are copied as the aux fields that they are, so it does not look for them.
    pub(super) fn reader_at<'a>(&self, bytes: &'a [u8], offset: usize) -> Reader<&'a [u8]> {
        let mut reader = resume(bytes, self.version, offset).with_all_templates(&self.templates);
        reader.looks_for_keydb = false;
        reader
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Step {
    pub(super) start: usize,
    pub(super) end: usize,
    pub(super) what: What,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum What {
    Key { shape: Shape, expires_at: Option<i64>, is_empty: bool },
    SelectDb(u32),
    SizeHint(u64),
    Function,
    Other,
    End,
}

impl Step {
    pub(super) fn shape(&self) -> Option<Shape> {
        match self.what {
            What::Key { shape, .. } => Some(shape),
            _ => None,
        }
    }
}

/// How far a record could be read.
pub(super) struct Broken {
    pub(super) reached: usize,
}

/// What a key says of itself, whether or not its value is valid.
pub(super) struct Outline {
    pub(super) name: Vec<u8>,
    pub(super) shape: Shape,
    pub(super) end: Option<usize>,
}

/// Tells equal names from different ones, but for a chance of one in 2¹²⁸.
#[derive(Default)]
pub(super) struct Repeats {
    hashers: [RandomState; 2],
    seen: HashSet<[u64; 2]>,
}

impl Repeats {
    pub(super) fn is_repeat(&mut self, name: impl Hash) -> bool {
        !self.seen.insert(self.hashers.each_ref().map(|hasher| hasher.hash_one(&name)))
    }
}

pub(super) struct Records<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) dialect: &'a Dialect,
    /// Kept while records are read in a row.
    reader: Option<Reader<&'a [u8]>>,
}

impl<'a> Records<'a> {
    pub(super) fn new(bytes: &'a [u8], dialect: &'a Dialect) -> Self {
        Self { bytes, dialect, reader: None }
    }

    /// Validates all that a server would.
    pub(super) fn read(&mut self, start: usize) -> Result<Step, Broken> {
        let mut members = None;
        self.read_with(start, |kind, part| match part {
            Part::Item(item) if kind != Kind::List => {
                !members.get_or_insert_with(Repeats::default).is_repeat(item.name())
            }
            _ => true,
        })
    }

    /// Gives up once it has spent `allowance`, at one for each part of a value.
    pub(super) fn probe(&mut self, start: usize, allowance: &mut u64) -> Result<Step, Broken> {
        self.read_with(start, |_, _| {
            *allowance = allowance.saturating_sub(1);
            *allowance > 0
        })
    }

    pub(super) fn outline(&self, start: usize) -> Option<Outline> {
        let mut reader = self.dialect.reader_at(self.bytes, start);
        let Record::Key(key, value) = reader.next_record().ok()?? else { return None };
        let name = key.header.name.to_vec();
        let shape = Shape::of(value.value_type(), &name);
        Some(Outline { name, shape, end: value.skip().ok().map(|()| value.offset() as usize) })
    }

    fn read_with(
        &mut self,
        start: usize,
        accept: impl FnMut(Kind, Part<'_>) -> bool,
    ) -> Result<Step, Broken> {
        let rest = &self.bytes[start..];
        if rest.first() == Some(&opcode::END) {
            return Ok(Step { start, end: start + rest.len().min(FOOTER_LEN), what: What::End });
        }
        if is_block_sum(rest) {
            return Ok(Step { start, end: start + RECORD_LEN, what: What::Other });
        }
        let reader = self.reader.take().filter(|reader| reader.offset() == start as u64);
        let mut reader = reader.unwrap_or_else(|| self.dialect.reader_at(self.bytes, start));
        match next(&mut reader, rest, accept) {
            Ok(what) => {
                let end = self.reader.insert(reader).offset() as usize;
                Ok(Step { start, end, what })
            }
            Err(error) => Err(Broken {
                reached: match error.cause() {
                    Cause::Truncated { .. } => self.bytes.len(),
                    _ => reader.offset() as usize,
                },
            }),
        }
    }
}

pub(super) fn is_block_sum(bytes: &[u8]) -> bool {
    bytes.starts_with(RECORD_START) && bytes.len() >= RECORD_LEN
}

fn resume(bytes: &[u8], version: Version, offset: usize) -> Reader<&[u8]> {
    let from = Position { version, offset: offset as u64, db: 0, keys: 0, crc: None };
    Reader::resume(bytes, from, None)
}

/// Reads the record with which `rest` starts.
fn next(
    reader: &mut Reader<&[u8]>,
    rest: &[u8],
    mut accept: impl FnMut(Kind, Part<'_>) -> bool,
) -> Result<What, Error> {
    let refusal = || Error::new(0, Malformed("this is no record that a server writes"));
    let record = reader.next_record()?.ok_or_else(refusal)?;
    if let Record::Key(key, value) = record {
        let mut is_empty = key.kind.is_collection();
        if value.bitmap_len().is_some() {
            value.verify()?;
        }
        while let Some(part) = value.next_part()? {
            is_empty = false;
            accept(key.kind, part).then_some(()).ok_or_else(refusal)?;
        }
        let shape = Shape::of(value.value_type(), key.header.name);
        return Ok(What::Key { shape, expires_at: key.header.expires_at, is_empty });
    }
    match (rest[0], record) {
        (opcode::SELECT_DB, Record::SelectDb(db)) => Ok(What::SelectDb(db)),
        (opcode::SIZE_HINT, Record::SizeHint { keys, .. }) => Ok(What::SizeHint(keys)),
        (opcode::FUNCTION, Record::Function(source)) if source.text().starts_with(b"#!") => {
            Ok(What::Function)
        }
        (opcode::AUX, Record::Aux { .. })
        | (opcode::MODULE_AUX, Record::ModuleAux(_))
        | (opcode::TEMPLATE_OR_COMMAND, Record::Template | Record::Command(_))
        | (opcode::METADATA_OR_IMPORT, Record::SlotImport) => Ok(What::Other),
        _ => Err(refusal()),
    }
}
