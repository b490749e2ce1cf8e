//! A dump in memory, and who is told of the work on it.

use std::fmt::Arguments;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use amber_disk::Mapping;
use amber_rdb::{CopyError, Key, Position, Reader, Record, Templates, ValueReader, WriteError};
use amber_text::Time;

use crate::origin::Origin;
use crate::{Error, Filter, Problem};

/// Is told what a person may want to know while a dump is worked on.
pub trait Observer: Sync {
    /// A line about something that does not stop the work, such as a loss that was accepted.
    fn note(&self, message: Arguments<'_>);

    /// Begins a pass over a dump, which ends when the result is dropped.
    fn begin_pass(&self, total_bytes: u64) -> Box<dyn Pass>;
}

/// One reading of a dump, perhaps by several threads.
pub trait Pass: Sync {
    fn reach(&self, offset: u64);
}

/// A dump, mapped into memory. Servers replace a dump by renaming, so a live one is safe to map.
pub struct Dump {
    path: PathBuf,
    bytes: Mapping,
    compression_damage: Option<String>,
    was_in_envelope: bool,
    templates: OnceLock<Templates>,
    observer: &'static dyn Observer,
}

impl Dump {
    /// Messages call it `name`.
    pub fn from_mapping(name: &Path, bytes: Mapping, observer: &'static dyn Observer) -> Self {
        Self {
            path: name.to_owned(),
            bytes,
            compression_damage: None,
            was_in_envelope: false,
            templates: OnceLock::new(),
            observer,
        }
    }

    /// For bytes whose decompression may have stopped early, for this reason.
    pub fn cut_short_by(self, compression_damage: Option<String>) -> Self {
        Self { compression_damage, ..self }
    }

    /// Whether the bytes came out of Valkey's compressed envelope.
    pub fn out_of_envelope(self, was_in_envelope: bool) -> Self {
        Self { was_in_envelope, ..self }
    }

    pub(crate) fn was_in_envelope(&self) -> bool {
        self.was_in_envelope
    }

    /// Tells its observer if its header is of a version that we do not know.
    pub fn note_later_version(&self) {
        let Ok(version) = Reader::new(self.bytes()).map(|reader| reader.version()) else { return };
        if !version.is_known() {
            self.observer.note(format_args!(
                "note: {} has the format {version}, which this release does not know. It is read \
                 as {}, as far as its records are known",
                self.path.display(),
                version.read_as()
            ));
        }
    }

    /// Why decompression stopped early, if it did.
    pub fn compression_problem(&self) -> Option<Problem> {
        self.compression_damage.as_ref().map(|damage| Problem::compression(self.size(), damage))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn size(&self) -> u64 {
        self.bytes().len() as u64
    }

    /// Explains an `error` in this dump, with the next step.
    pub fn failure(&self, error: &amber_rdb::Error) -> Error {
        Problem::new(self, error).into_error(self)
    }

    pub fn copy_failure(&self, error: CopyError) -> Error {
        match error {
            CopyError::Read(error) => self.failure(&error),
            CopyError::Write(WriteError::Io(error)) => Error::Output(error),
            CopyError::Write(other) => other.into(),
        }
    }

    /// When it was saved, if it says so.
    pub fn saved_at(&self) -> Option<Time> {
        Origin::of(self).ok()?.saved_at
    }

    /// Shows `visit` the keys that pass `filter`, each with its value unread.
    pub fn for_each_key(
        &self,
        filter: &Filter,
        mut visit: impl FnMut(&Key<'_>, &mut ValueReader<&[u8]>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let unread = |error| self.failure(&error);
        let mut reader = Reader::new(self.bytes()).map_err(unread)?;
        while let Some(record) = reader.next_record().map_err(unread)? {
            if let Record::Key(key, value) = record
                && filter.selects(&key, value).map_err(unread)?
            {
                visit(&key, value)?;
            }
        }
        Ok(())
    }

    /// Starts at a key that an earlier reading found.
    pub fn reader_at(&self, db: u32, offset: u64) -> Result<Reader<&[u8]>, amber_rdb::Error> {
        let version = Reader::new(self.bytes())?.version();
        let from = Position { version, offset, db, keys: 0, crc: None };
        let templates = self.templates.get_or_init(|| Templates::of(self.bytes()));
        Ok(Reader::resume(self.bytes(), from, None).with_all_templates(templates))
    }

    pub(crate) fn observer(&self) -> &'static dyn Observer {
        self.observer
    }

    pub(crate) fn progress(&self) -> Box<dyn Pass> {
        self.observer.begin_pass(self.size())
    }
}
