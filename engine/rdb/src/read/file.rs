//! Reading a dump, record by record.

use std::io::Read;
use std::mem;

use super::strings::Span;
use super::{
    Buffered, Checksum, Command, Input, Key, KeyMetadata, Position, Record, Source, Templates,
    ValueReader, header, templates,
};
use crate::block_sum::{self, BlockSum};
use crate::format::{opcode, value_type};
use crate::{Cause, Element, Error, KeyHeader, Malformed, ModuleId, Version};

/// An active replica of KeyDB writes this aux field for each key, after the key's expiry.
const KEYDB_STAMP_FIELD: &[u8] = b"mvcc-tstamp";

/// Reads a dump of any version. After an error, it is not to be used further.
///
/// A checksum follows what it covers, so records are not to be served until the end is reached.
/// Repeated keys are for the caller to find.
pub struct Reader<S> {
    value: ValueReader<S>,
    name: Vec<u8>,
    db: u32,
    keys: u64,
    upcoming: Upcoming,
    /// Where a section ends.
    until: u64,
    sums: Sums,
    ended: bool,
    checksum: Option<Checksum>,
    module_aux: Vec<u8>,
    import_name: Vec<u8>,
    import_ranges: Vec<[u16; 2]>,
    command: Command,
    /// Whether it was given the dump's templates, and so passes over their records.
    has_all_templates: bool,
    /// Whether it looks past each value, for the TTLs that KeyDB puts there.
    pub(crate) looks_for_keydb: bool,
}

/// What opcodes have said about the next key.
#[derive(Default)]
struct Upcoming {
    header: KeyHeader<'static>,
    metadata: KeyMetadata,
    is_never_evicted: bool,
}

struct Sums {
    /// Whether the checksum at the reader's start was known.
    verifiable: bool,
    /// The start of the block being read.
    block_start: u64,
    verified: u64,
    /// A sum was not at its stated offset. A tool that rewrites a dump and copies its aux fields
    /// leaves them so, and then the final checksum decides.
    displaced: Option<Error>,
}

impl<'a> Reader<&'a [u8]> {
    /// Reads the header of the dump with which `file` begins.
    pub fn new(file: &'a [u8]) -> Result<Self, Error> {
        Self::open(file).map(Self::looking_for_keydb)
    }

    /// Reads `file` from `from` on, up to the offset `until` if that is given.
    pub fn resume(file: &'a [u8], from: Position, until: Option<u64>) -> Self {
        let rest = usize::try_from(from.offset).ok().and_then(|offset| file.get(offset..));
        let input = Input::new(rest.unwrap_or_default(), from.offset, from.crc.unwrap_or(0));
        Self::at(input, from, until).looking_for_keydb()
    }

    /// For a reader that resumes past the records of the dump's templates, or among them.
    pub fn with_all_templates(mut self, templates: &Templates) -> Self {
        self.has_all_templates = true;
        self.with_earlier_templates(templates)
    }

    pub(crate) fn with_earlier_templates(mut self, templates: &Templates) -> Self {
        self.value.surroundings.templates = templates.clone();
        self
    }

    /// KeyDB writes the version of Redis 6.2, and does not always name itself.
    fn looking_for_keydb(mut self) -> Self {
        self.looks_for_keydb = self.version() == Version::REDIS_6_2;
        self
    }
}

impl<R: Read> Reader<Buffered<R>> {
    /// Reads the header of the dump with which `stream` begins. This reader cannot look past a
    /// value, so it hands out the TTLs that KeyDB puts there as aux fields only.
    pub fn from_stream(stream: R) -> Result<Self, Error> {
        Self::open(Buffered::new(stream))
    }

    /// The bytes that were taken from the stream past [`Reader::offset`], and the stream.
    pub fn into_rest(self) -> (Vec<u8>, R) {
        self.value.strings.input.into_rest()
    }
}

impl<S: Source> Reader<S> {
    fn open(source: S) -> Result<Self, Error> {
        let mut input = Input::new(source, 0, 0);
        let version = header::read(&mut input)?;
        let start = Position { version, offset: input.offset(), db: 0, keys: 0, crc: Some(0) };
        Ok(Self::at(input, start, None))
    }

    fn at(input: Input<S>, from: Position, until: Option<u64>) -> Self {
        Self {
            value: ValueReader::new(input, from.version),
            name: Vec::new(),
            db: from.db,
            keys: from.keys,
            upcoming: Upcoming::default(),
            until: until.unwrap_or(u64::MAX),
            sums: Sums {
                verifiable: from.crc.is_some(),
                block_start: from.offset,
                verified: 0,
                displaced: None,
            },
            ended: false,
            checksum: None,
            module_aux: Vec::new(),
            import_name: Vec::new(),
            import_ranges: Vec::new(),
            command: Command::default(),
            has_all_templates: false,
            looks_for_keydb: false,
        }
    }

    pub fn version(&self) -> Version {
        self.value.version
    }

    /// The bytes consumed. At the end this is the dump's length; anything may follow it.
    pub fn offset(&self) -> u64 {
        self.value.offset()
    }

    /// Known once the dump's end was read.
    pub fn checksum(&self) -> Option<Checksum> {
        self.checksum
    }

    /// The last [`Record::ModuleAux`], as it is stored.
    pub fn module_aux(&self) -> &[u8] {
        &self.module_aux
    }

    /// Of the last [`Record::SlotImport`]: its name, and the first and last slot of each range.
    pub fn slot_import(&self) -> (&[u8], &[[u16; 2]]) {
        (&self.import_name, &self.import_ranges)
    }

    /// Those that were read so far.
    pub fn templates(&self) -> &Templates {
        &self.value.surroundings.templates
    }

    /// How many block sums this reader has verified.
    pub fn verified_blocks(&self) -> u64 {
        self.sums.verified
    }

    /// The offset of the last block sum that this reader verified. Any damage lies past it.
    pub fn verified_offset(&self) -> Option<u64> {
        (self.sums.verified > 0).then_some(self.sums.block_start)
    }

    /// The place after the key that was last handed out, whose value is skipped if unread.
    pub fn position(&mut self) -> Result<Position, Error> {
        self.value.skip()?;
        let offset = self.offset();
        let crc = self.sums.verifiable.then(|| self.value.strings.input.crc_before(offset));
        Ok(Position { version: self.version(), offset, db: self.db, keys: self.keys, crc })
    }

    /// The next record; `None` at the end of the section, or of a dump whose checksum is right.
    #[inline]
    pub fn next_record(&mut self) -> Result<Option<Record<'_, S>>, Error> {
        self.value.skip()?;
        self.value.key_metadata.clear();
        let mut start = self.offset();
        loop {
            self.value.strings.release();
            let offset = self.offset();
            if self.ended || offset >= self.until {
                return self.check_section_end().map(|()| None);
            }
            let input = &mut self.value.strings.input;
            let header = &mut self.upcoming.header;
            match input.byte()? {
                opcode::EXPIRY_MS => header.expires_at = Some(input.time()?).filter(|&at| at != -1),
                opcode::EXPIRY_SECONDS => {
                    header.expires_at = Some(i64::from(i32::from_le_bytes(input.array()?)) * 1000);
                }
                opcode::IDLE => header.idle_seconds = Some(input.length()?),
                opcode::FREQUENCY => header.frequency = Some(input.byte()?),
                opcode::METADATA_OR_IMPORT if !self.value.version.is_valkey() => {
                    self.key_metadata(offset)?;
                }
                opcode::NEVER_EVICT if self.value.version.has_redis_8_12_types() => {
                    self.upcoming.is_never_evicted = true;
                }
                opcode::SLOT_SIZES => {
                    let _hint = (input.length()?, input.length()?, input.length()?);
                    start = self.offset();
                }
                opcode::AUX => {
                    if let Some((name, value)) = self.aux(offset)? {
                        // It is part of the key's record, which must keep its start.
                        if self.value.strings.element(name) == Element::Bytes(KEYDB_STAMP_FIELD) {
                            continue;
                        }
                        let strings = &self.value.strings;
                        let (name, value) = (strings.element(name), strings.element(value));
                        return Ok(Some(Record::Aux { name, value }));
                    }
                    start = self.offset();
                }
                opcode::END => self.end()?,
                code @ opcode::TEMPLATE_OR_COMMAND.. => return self.other(code, offset).map(Some),
                value_type => return self.key(value_type, start).map(Some),
            }
        }
    }

    #[inline(always)]
    fn key(&mut self, value_type: u8, start: u64) -> Result<Record<'_, S>, Error> {
        let type_offset = self.offset() - 1;
        self.value.check_type(value_type, type_offset)?;
        self.value.strings.read_into(&mut self.name)?;
        // Zeros read as an empty string under an empty name, and a dump has one such key at most.
        if self.name.is_empty()
            && value_type == value_type::STRING
            && self.value.strings.input.fetch(2)?.starts_with(&[0; 2])
            && self.value.strings.input.fetch(3)?.starts_with(&[0; 3])
        {
            return Err(Error::new(type_offset, Cause::Zeros));
        }
        self.value.begin(value_type)?;
        if self.looks_for_keydb {
            self.value.look_for_keydb_expiries()?;
        }
        self.keys = self.keys.wrapping_add(1);
        let Upcoming { header, metadata, is_never_evicted } = mem::take(&mut self.upcoming);
        let header = KeyHeader { name: &self.name, ..header };
        let key = Key {
            header,
            db: self.db,
            kind: self.value.kind(),
            offset: start,
            metadata,
            is_never_evicted,
        };
        Ok(Record::Key(key, &mut self.value))
    }

    #[cold]
    fn other(&mut self, code: u8, offset: u64) -> Result<Record<'_, S>, Error> {
        let strings = &mut self.value.strings;
        let malformed = |what| Error::new(offset, Malformed(what));
        Ok(match code {
            opcode::SELECT_DB => {
                let db = strings.input.length()?.try_into();
                self.db = db.map_err(|_| malformed("a database's number is out of range"))?;
                Record::SelectDb(self.db)
            }
            opcode::SIZE_HINT => Record::SizeHint {
                keys: strings.input.length()?,
                expiring: strings.input.length()?,
            },
            opcode::FUNCTION => {
                let source = strings.read()?;
                Record::Function(self.value.strings.element(source))
            }
            opcode::MODULE_AUX => {
                let module = ModuleId(strings.input.length()?);
                self.value.pass_module_items()?;
                self.module_aux = self.copy_since(offset);
                Record::ModuleAux(module)
            }
            opcode::METADATA_OR_IMPORT => {
                strings.read_into(&mut self.import_name)?;
                self.import_ranges.clear();
                for _ in 0..strings.input.length()? {
                    let ends = [strings.input.length()?, strings.input.length()?];
                    self.import_ranges.push(ends.map(|end| end.try_into().unwrap_or(u16::MAX)));
                }
                Record::SlotImport
            }
            opcode::TEMPLATE_OR_COMMAND if self.value.version.has_templates() => {
                let id = strings.input.length()?;
                let names = templates::read_names(strings)?;
                if !self.has_all_templates {
                    let added = self.value.surroundings.templates.add(id, names);
                    added.map_err(|cause| Error::new(offset, cause))?;
                }
                Record::Template
            }
            opcode::TEMPLATE_OR_COMMAND if self.value.version.has_valkey_9_2_types() => {
                self.command = Command::read(&mut strings.input, self.db)?;
                Record::Command(&self.command)
            }
            opcode::CANDIDATE_FUNCTION if self.value.version.had_candidates() => {
                return Err(Error::new(offset, Cause::Candidate("a function")));
            }
            _ => return Err(Error::new(offset, Cause::UnknownType(code))),
        })
    }

    #[cold]
    fn key_metadata(&mut self, offset: u64) -> Result<(), Error> {
        for _ in 0..self.value.strings.input.length()? {
            let [flags, ..] = self.value.strings.input.array::<4>()?;
            let found = if flags & 1 == 0 { KeyMetadata::Required } else { KeyMetadata::Optional };
            self.upcoming.metadata = self.upcoming.metadata.max(found);
            self.value.pass_module_items()?;
        }
        self.value.key_metadata = self.copy_since(offset);
        Ok(())
    }

    fn copy_since(&self, offset: u64) -> Vec<u8> {
        self.value.strings.input.passed(offset, (self.offset() - offset) as usize).to_vec()
    }

    /// An aux field's name and value, unless it is a block sum.
    #[cold]
    fn aux(&mut self, offset: u64) -> Result<Option<(Span, Span)>, Error> {
        let strings = &mut self.value.strings;
        let (name, value) = (strings.read()?, strings.read()?);
        if strings.element(name) == Element::Bytes(block_sum::NAME)
            && let Some(sum) = BlockSum::parse(strings.blob(value))
        {
            return self.verify_block(sum, offset).map(|()| None);
        }
        Ok(Some((name, value)))
    }

    fn verify_block(&mut self, sum: BlockSum, offset: u64) -> Result<(), Error> {
        if !self.sums.verifiable || self.sums.displaced.is_some() {
            return Ok(());
        }
        let mismatch = Error::new(self.sums.block_start, Cause::BlockSum { end: self.offset() });
        if sum.offset != offset {
            self.sums.displaced = Some(mismatch);
            return Ok(());
        }
        let crc = self.value.strings.input.crc_before(offset);
        if (sum.crc, sum.db, sum.keys) != (crc, self.db, self.keys) {
            return Err(mismatch);
        }
        self.sums.verified += 1;
        self.sums.block_start = offset;
        Ok(())
    }

    #[cold]
    fn end(&mut self) -> Result<(), Error> {
        self.ended = true;
        let offset = self.offset();
        let input = &mut self.value.strings.input;
        if !self.value.version.has_checksum() {
            self.checksum = Some(Checksum::Absent);
            return Ok(());
        }
        let stored = u64::from_le_bytes(input.array()?);
        if !self.sums.verifiable {
            return Ok(());
        }
        let computed = input.crc_before(offset);
        self.checksum = Some(match self.sums.displaced.take() {
            _ if stored == computed => Checksum::Verified(stored),
            Some(mismatch) => return Err(mismatch),
            None if stored == 0 => Checksum::Disabled,
            None => return Err(Error::new(offset, Cause::Checksum { stored, computed })),
        });
        Ok(())
    }

    /// Damage can make a section's records end before or after the place where the next begins.
    #[cold]
    fn check_section_end(&self) -> Result<(), Error> {
        if self.until != u64::MAX && (self.ended || self.offset() != self.until) {
            return Err(Error::new(self.sums.block_start, Cause::BlockSum { end: self.until }));
        }
        Ok(())
    }

    /// Whether a reader that starts at [`Reader::position`] would judge the rest as this one does.
    pub(super) fn can_hand_over(&self) -> bool {
        self.sums.displaced.is_none()
    }
}
