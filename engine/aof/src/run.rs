//! Commands as a scan hands them over: parsed once, borrowed, many at a time.

use std::path::Path;

use amber_resp::{ProtocolError, parse_command, parse_i64};

use crate::Writer;

/// What a command means for the structure of a log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Its effect is already in [`Command::db`]. A malformed `SELECT` is `Other`.
    Select,
    Multi,
    Exec,
    Other,
}

#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Command<'a> {
    /// The name, in any letter case, and then the arguments. Never empty.
    pub args: &'a [&'a [u8]],
    pub kind: Kind,
    /// The database that it applies to, or that it selects.
    pub db: u32,
    /// Unix milliseconds: its frame's, or those of the `#TS:` line before it.
    pub time_ms: Option<u64>,
    /// Where it starts in its file.
    pub offset: u64,
    /// Its size in the file.
    pub len: usize,
    /// Whether a frame's checksum vouches for it.
    pub is_framed: bool,
}

/// A command, and who made it.
#[derive(Clone, Copy, Debug)]
pub struct Attributed<'a> {
    pub command: Command<'a>,
    /// `None` unless a line in its frame names one.
    pub writer: Option<Writer<'a>>,
    /// The size of the `#W` lines between it and the command before.
    pub(crate) lines_len: usize,
}

/// Consecutive commands of one file. A run never ends inside a frame or a transaction, and can be
/// gone through twice: once to prefetch keys, and once to apply.
pub struct Run<'a> {
    path: &'a Path,
    args: Vec<&'a [u8]>,
    slots: Vec<Slot>,
    /// Each `#W` line, with the number of commands before it. An empty one ends the last one's
    /// reach. They stay unparsed, as loading has no use for them.
    writer_lines: Vec<(usize, &'a [u8])>,
}

struct Slot {
    first_arg: usize,
    args_end: usize,
    len: usize,
    kind: Kind,
    place: Cursor,
}

/// A place between two commands, and what holds there.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cursor {
    pub(crate) offset: u64,
    pub(crate) time_ms: Option<u64>,
    pub(crate) db: u32,
    /// Whether the file has had a `SELECT` yet.
    pub(crate) selected: bool,
    pub(crate) is_framed: bool,
}

impl<'a> Run<'a> {
    pub fn path(&self) -> &Path {
        self.path
    }

    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Command<'_>> + Clone {
        self.slots.iter().map(|slot| Command {
            args: &self.args[slot.first_arg..slot.args_end],
            kind: slot.kind,
            db: slot.place.db,
            time_ms: slot.place.time_ms,
            offset: slot.place.offset,
            len: slot.len,
            is_framed: slot.place.is_framed,
        })
    }

    /// [`Self::iter`], with the writers. [`scan_ahead`](crate::scan_ahead) passes none on.
    pub fn attributed(&self) -> impl Iterator<Item = Attributed<'_>> {
        let mut lines = self.writer_lines.iter().peekable();
        let mut writer = None;
        self.iter().enumerate().map(move |(index, command)| {
            let mut lines_len = 0;
            while let Some((_, line)) = lines.next_if(|(place, _)| *place == index) {
                writer = Writer::parse(line, writer);
                lines_len += line.len();
            }
            Attributed { command, writer, lines_len }
        })
    }

    pub(crate) fn new(path: &'a Path) -> Self {
        Self { path, args: Vec::new(), slots: Vec::new(), writer_lines: Vec::new() }
    }

    #[inline]
    pub(crate) fn push_writer_line(&mut self, line: &'a [u8]) {
        self.writer_lines.push((self.slots.len(), line));
    }

    /// The next commands are not those of the last line's writer.
    #[inline]
    pub(crate) fn end_writer(&mut self) {
        if self.writer_lines.last().is_some_and(|(_, line)| !line.is_empty()) {
            self.push_writer_line(b"");
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.slots.len()
    }

    /// Keeps the first `len` commands.
    pub(crate) fn truncate(&mut self, len: usize) {
        self.slots.truncate(len);
        self.writer_lines.truncate(self.writer_lines.partition_point(|(place, _)| *place < len));
        self.args.truncate(self.slots.last().map_or(0, |slot| slot.args_end));
    }

    /// Adds the command at the start of `bytes` and moves `cursor` past it. `None` if it is cut.
    #[inline]
    pub(crate) fn push(
        &mut self,
        bytes: &'a [u8],
        cursor: &mut Cursor,
    ) -> Result<Option<Kind>, ProtocolError> {
        let first_arg = self.args.len();
        let Some(len) = parse_command(bytes, &mut self.args)? else {
            return Ok(None);
        };
        let kind = cursor.follow(&self.args[first_arg..]);
        self.slots.push(Slot { first_arg, args_end: self.args.len(), len, kind, place: *cursor });
        cursor.offset += len as u64;
        Ok(Some(kind))
    }
}

/// Runs that own their bytes, to be visited on another thread.
#[derive(Default)]
pub(crate) struct Parcel {
    bytes: Vec<u8>,
    arg_lens: Vec<usize>,
    slots: Vec<Slot>,
}

impl Parcel {
    pub(crate) fn extend(&mut self, run: &Run<'_>) {
        let before = self.arg_lens.len();
        self.slots.extend(run.slots.iter().map(|slot| Slot {
            first_arg: before + slot.first_arg,
            args_end: before + slot.args_end,
            ..*slot
        }));
        self.arg_lens.extend(run.args.iter().map(|arg| arg.len()));
        self.bytes.reserve(run.args.iter().map(|arg| arg.len()).sum());
        run.args.iter().for_each(|arg| self.bytes.extend_from_slice(arg));
    }

    /// The memory that its content takes.
    pub(crate) fn byte_len(&self) -> usize {
        self.bytes.len() + size_of_val(&*self.arg_lens) + size_of_val(&*self.slots)
    }

    /// Shows `visit` all of it as one run.
    pub(crate) fn lend<R>(&mut self, path: &Path, visit: impl FnOnce(&Run<'_>) -> R) -> R {
        let mut rest = &self.bytes[..];
        let args = self.arg_lens.iter().map(|&len| {
            let arg;
            (arg, rest) = rest.split_at(len);
            arg
        });
        let slots = std::mem::take(&mut self.slots);
        let run = Run { args: args.collect(), slots, ..Run::new(path) };
        let outcome = visit(&run);
        self.slots = run.slots;
        outcome
    }
}

impl Cursor {
    /// Tells what kind of command `args` is, and takes in a `SELECT`.
    #[inline]
    pub(crate) fn follow(&mut self, args: &[&[u8]]) -> Kind {
        match args {
            [name] if name.eq_ignore_ascii_case(b"MULTI") => Kind::Multi,
            [name] if name.eq_ignore_ascii_case(b"EXEC") => Kind::Exec,
            [name, db] if name.eq_ignore_ascii_case(b"SELECT") => {
                let Some(db) = parse_i64(db).and_then(|db| db.try_into().ok()) else {
                    return Kind::Other;
                };
                self.db = db;
                self.selected = true;
                Kind::Select
            }
            _ => Kind::Other,
        }
    }
}
