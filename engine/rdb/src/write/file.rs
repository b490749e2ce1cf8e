//! Writing a dump.

use std::io::Write;

use super::{Output, ValueWriter, WriteOptions};
use crate::block_sum::{BLOCK_LEN, BlockSum};
use crate::format::opcode;
use crate::{Element, KeyHeader, Templates, Version, WriteError};

/// Writes a dump to a sink, which needs no buffer of its own.
pub struct Writer<W> {
    output: Output<W>,
    checksum: bool,
    db: u32,
    keys: u64,
    last_sum: u64,
}

impl<W: Write> Writer<W> {
    pub fn new(sink: W, options: WriteOptions) -> Result<Self, WriteError> {
        let mut output = Output::new(sink, options)?;
        write!(output.pending(), "{}", options.version)?;
        Ok(Self { output, checksum: options.checksum, db: 0, keys: 0, last_sum: 0 })
    }

    pub fn version(&self) -> Version {
        self.output.version
    }

    /// The bytes written so far.
    pub fn offset(&self) -> u64 {
        self.output.offset()
    }

    /// Writes the aux fields with which our dumps begin: the Redis version that the server reports,
    /// our own, and the time.
    pub fn identify(&mut self, redis_version: &str, unix_seconds: i64) -> Result<(), WriteError> {
        self.aux("redis-ver", Element::new(redis_version.as_bytes()))?;
        self.aux("amberkv-ver", Element::new(env!("CARGO_PKG_VERSION").as_bytes()))?;
        self.aux("redis-bits", Element::Int(usize::BITS.into()))?;
        self.aux("ctime", Element::Int(unix_seconds))
    }

    pub fn aux(&mut self, name: impl AsRef<[u8]>, value: Element<'_>) -> Result<(), WriteError> {
        self.output.byte(opcode::AUX);
        self.output.element(Element::Bytes(name.as_ref()))?;
        Ok(self.output.element(value)?)
    }

    /// Writes a library's source.
    pub fn function(&mut self, source: &[u8]) -> Result<(), WriteError> {
        self.output.function(source)
    }

    /// Writes what [`Reader::module_aux`](crate::Reader::module_aux) gave.
    pub fn module_aux(&mut self, stored: &[u8]) -> Result<(), WriteError> {
        Ok(self.output.verbatim(stored)?)
    }

    /// Writes a command among the keys, to be run in the selected database.
    pub fn command(&mut self, words: &[impl AsRef<[u8]>]) -> Result<(), WriteError> {
        if !self.version().has_valkey_9_2_types() {
            return Err(self.output.unrepresentable("commands among the keys"));
        }
        let mut record = vec![opcode::TEMPLATE_OR_COMMAND];
        amber_resp::write_command(&mut record, words);
        self.copy(&record, false)
    }

    /// For keys that are copied from the dump that has these templates.
    pub(crate) fn templates(&mut self, templates: &Templates) -> Result<(), WriteError> {
        for (id, names) in templates.iter() {
            self.output.byte(opcode::TEMPLATE_OR_COMMAND);
            self.output.length(id);
            self.output.length(names.len() as u64);
            names.iter().try_for_each(|name| self.output.element(Element::Bytes(name)))?;
        }
        Ok(())
    }

    pub fn select_db(&mut self, db: u32) -> Result<(), WriteError> {
        self.sum_full_block()?;
        self.db = db;
        self.output.byte(opcode::SELECT_DB);
        self.output.length(db.into());
        Ok(())
    }

    /// Says how many keys the selected database has, so that a loader can make room at once.
    pub fn size_hint(&mut self, keys: u64, expiring: u64) {
        self.output.byte(opcode::SIZE_HINT);
        self.output.length(keys);
        self.output.length(expiring);
    }

    /// Begins a key, which one call on the result completes.
    #[inline]
    pub fn key<'a>(&'a mut self, key: KeyHeader<'a>) -> Result<ValueWriter<'a, W>, WriteError> {
        self.sum_full_block()?;
        self.keys += 1;
        let output = &mut self.output;
        if let Some(at) = key.expires_at {
            output.byte(opcode::EXPIRY_MS);
            output.array(at.to_le_bytes());
        }
        if let Some(seconds) = key.idle_seconds {
            output.byte(opcode::IDLE);
            output.length(seconds);
        }
        if let Some(frequency) = key.frequency {
            output.array([opcode::FREQUENCY, frequency]);
        }
        Ok(ValueWriter::new(output, Some(key.name)))
    }

    /// Writes a whole record as it is in a dump of the same dialect.
    pub(crate) fn copy(&mut self, record: &[u8], is_key: bool) -> Result<(), WriteError> {
        self.sum_full_block()?;
        self.keys += u64::from(is_key);
        Ok(self.output.verbatim(record)?)
    }

    /// Ends the dump and flushes the sink.
    pub fn finish(self) -> Result<W, WriteError> {
        self.finish_with_crc().map(|(sink, _)| sink)
    }

    /// Like [`Writer::finish`], and also returns the dump's checksum, even if zero was written.
    pub fn finish_with_crc(mut self) -> Result<(W, u64), WriteError> {
        self.sum_block()?;
        self.output.byte(opcode::END);
        let crc = self.output.crc();
        self.output.array(if self.checksum { crc.to_le_bytes() } else { [0; 8] });
        Ok((self.output.finish()?, crc))
    }

    #[inline]
    fn sum_full_block(&mut self) -> Result<(), WriteError> {
        if self.offset() - self.last_sum >= BLOCK_LEN { self.sum_block() } else { Ok(()) }
    }

    #[cold]
    fn sum_block(&mut self) -> Result<(), WriteError> {
        let (offset, crc) = (self.offset(), self.output.crc());
        let sum = BlockSum { offset, previous: self.last_sum, db: self.db, keys: self.keys, crc };
        self.last_sum = offset;
        Ok(sum.write_record(self.output.pending())?)
    }
}

impl<W: Write> Output<W> {
    pub(crate) fn function(&mut self, source: &[u8]) -> Result<(), WriteError> {
        if !self.version.has_functions() {
            return Err(self.unrepresentable("functions"));
        }
        self.byte(opcode::FUNCTION);
        Ok(self.blob(source)?)
    }
}
