//! A base of commands: frames like a segment's, of which the last is the base's label.

use std::cell::Cell;
use std::io::{self, Write};

use amber_rdb::commands::Rebuilder;
use amber_rdb::exact::{ExactValue, is_exact_field};
use amber_rdb::{CopyError, Reader, Record, SCRIPT_FIELD, WriteError};

use crate::frame::NEXT_FIELD;
use crate::{BaseLabel, Frame, FrameLine, IDENTITY_FIELD, RdbInfo};

/// Writes the commands that rebuild `dump`. With `timestamp`, a `#TS:` line comes before them.
pub fn write_command_base(
    dump: &[u8],
    label: BaseLabel,
    timestamp: bool,
    out: impl Write,
) -> io::Result<()> {
    let key_db = Cell::new(0);
    let mut frames = Frames { out, label, offset: 0, db: 0, key_db: &key_db };
    frames.put(&FrameLine::opening(label.next.of_base(), None, label.time_ms))?;
    if timestamp {
        frames.write_all(timestamp_line(label.time_ms).as_bytes())?;
    }
    rebuild(dump, &mut frames, &key_db).map_err(|error| match error {
        CopyError::Write(WriteError::Io(error)) => error,
        other => io::Error::other(other),
    })?;
    let next = label.next.to_string();
    let identity = RdbInfo::of(dump, dump.len() as u64).identity.map(|found| found.to_string());
    let mut fields = vec![(NEXT_FIELD, next.as_str())];
    fields.extend(identity.as_deref().map(|identity| (IDENTITY_FIELD, identity)));
    frames.frame(&[], &fields)
}

/// Redis's `#TS:` line.
pub fn timestamp_line(time_ms: u64) -> String {
    format!("#TS:{}\r\n", time_ms / 1000)
}

fn rebuild(dump: &[u8], sink: impl Write, key_db: &Cell<u32>) -> Result<(), CopyError> {
    let (mut reader, mut rebuilder) = (Reader::new(dump)?, Rebuilder::new(sink).with_idempotency());
    let mut last_expiry = None;
    while let Some(record) = reader.next_record()? {
        match record {
            Record::Key(key, value) => {
                key_db.set(key.db);
                last_expiry = key.header.expires_at;
                rebuilder.key(&key, value)?;
            }
            Record::Function(source) => rebuilder.function(&source.text())?,
            Record::Aux { name, value } if *name.text() == *SCRIPT_FIELD.as_bytes() => {
                rebuilder.script(&value.text())?
            }
            Record::Aux { name, value } if is_exact_field(name) => {
                if let Some(exact) = ExactValue::decode(&value.text()) {
                    rebuilder.exact_value(exact, last_expiry)?;
                }
            }
            _ => {}
        }
    }
    Ok(rebuilder.finish().map(drop)?)
}

/// Makes a frame of each write, which is a run of whole commands.
struct Frames<'a, W> {
    out: W,
    label: BaseLabel,
    offset: u64,
    /// The database that is selected after the last frame.
    db: u32,
    /// That of the key being rebuilt, which a run that ends now leaves selected.
    key_db: &'a Cell<u32>,
}

impl<W: Write> Frames<'_, W> {
    fn frame(&mut self, commands: &[u8], fields: &[(&str, &str)]) -> io::Result<()> {
        let Self { label, offset, db, .. } = *self;
        let frame = Frame { time_ms: label.time_ms, offset, db, synced: 0, fields };
        self.db = self.key_db.get();
        self.put(&frame.line(label.next.of_base(), commands))?;
        self.put(commands)
    }

    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.offset += bytes.len() as u64;
        self.out.write_all(bytes)
    }
}

impl<W: Write> Write for Frames<'_, W> {
    fn write(&mut self, commands: &[u8]) -> io::Result<usize> {
        self.frame(commands, &[]).map(|()| commands.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
