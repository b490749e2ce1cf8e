//! One command on one line, as text or as JSON.

use std::fmt::{self, Display};
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};

use amber_aof::Writer;
use amber_cli::Failure;
use amber_text::{Escaped, Time};
use serde::Serialize;

use crate::writer::ShownWriter;
use crate::{CommandId, Entry};

pub(crate) const WHO_HELP: &str =
    "Add a column with who made each write. A terminal always gets it";

/// Shows a missing value as `-`.
pub(crate) struct OrDash<T>(pub(crate) Option<T>);

impl<T: Display> Display for OrDash<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some(value) => value.fmt(f),
            None => f.write_str("-"),
        }
    }
}

#[derive(Serialize)]
struct Object<'a> {
    id: Option<CommandId>,
    time: Option<Time>,
    db: u32,
    args: Vec<Word<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    writer: Option<ShownWriter>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Word<'a> {
    Text(&'a str),
    Binary { hex: String },
}

impl<'a> Word<'a> {
    fn of(bytes: &&'a [u8]) -> Self {
        str::from_utf8(bytes).map_or_else(|_| Self::Binary { hex: hex::encode(bytes) }, Self::Text)
    }
}

pub(crate) struct Lines {
    out: BufWriter<StdoutLock<'static>>,
    json: bool,
    /// Whether text has a column for the writer. Programs that read it must ask for that.
    shows_writers: bool,
    pub(crate) count: u64,
}

impl Lines {
    pub(crate) fn new(json: bool) -> Self {
        let out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
        Self { out, json, shows_writers: io::stdout().is_terminal(), count: 0 }
    }

    pub(crate) fn with_writers(self, is_wanted: bool) -> Self {
        Self { shows_writers: self.shows_writers || is_wanted, ..self }
    }

    pub(crate) fn command(&mut self, entry: &Entry<'_>) -> Result<(), Failure> {
        let Entry { id, time, db, writer, args, .. } = *entry;
        self.print(Some(id), time, db, writer, args).map_err(Failure::output)
    }

    /// Says that a key is in a base, which has no commands to show.
    pub(crate) fn base(&mut self, time: Option<Time>, db: u32) -> Result<(), Failure> {
        self.print(None, time, db, None, &[]).map_err(Failure::output)
    }

    pub(crate) fn flush(&mut self) -> Result<(), Failure> {
        self.out.flush().map_err(Failure::output)
    }

    fn print(
        &mut self,
        id: Option<CommandId>,
        time: Option<Time>,
        db: u32,
        writer: Option<Writer<'_>>,
        args: &[&[u8]],
    ) -> io::Result<()> {
        self.count += 1;
        if self.json {
            let args = args.iter().map(Word::of).collect();
            let writer = writer.map(ShownWriter::from);
            serde_json::to_writer(&mut self.out, &Object { id, time, db, args, writer })?;
            return self.out.write_all(b"\n");
        }
        write!(self.out, "{} {} {db}", OrDash(id), OrDash(time))?;
        if self.shows_writers {
            write!(self.out, " {}", OrDash(writer.map(ShownWriter::from)))?;
        }
        if id.is_none() {
            self.out.write_all(b" (in the base)")?;
        }
        for word in args {
            let is_bare = |byte: &u8| byte.is_ascii_graphic() && !b"\"'\\".contains(byte);
            if !word.is_empty() && word.iter().all(is_bare) {
                self.out.write_all(b" ")?;
                self.out.write_all(word)?;
            } else {
                write!(self.out, " \"{}\"", Escaped(word))?;
            }
        }
        self.out.write_all(b"\n")
    }
}
