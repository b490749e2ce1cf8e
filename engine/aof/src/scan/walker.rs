//! Steps over what may be commands, without holding their values in memory.

use amber_disk::{File, Result};
use amber_resp::ProtocolError;

use super::annotation::Annotation;
use super::window::Window;
use crate::frame::{Line, MAX_ANNOTATION};
use crate::run::Cursor;
use crate::{Fault, Kind};

/// More than a line such as `$123\r\n` takes, and more than a whole `SELECT` or `MULTI`.
const PEEK: usize = 48;

/// What ended a stretch of whole commands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    EndOfFile,
    /// The line of a frame, of whichever segment.
    Frame,
    Broken,
}

/// Whole commands and [`Annotation`]s in a row.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stretch {
    pub(super) commands: u64,
    pub(super) end: u64,
    pub(super) ending: Ending,
    /// It starts with `SELECT`, or `MULTI` and `SELECT`, as Redis does each time it opens a file.
    pub(super) opens_with_select: bool,
    /// Further on it selects the database that is already selected, as we never do in a frame.
    pub(super) reselects: bool,
}

pub(super) struct Walker<'f> {
    window: Window<'f>,
    steps: u64,
}

impl<'f> Walker<'f> {
    pub(super) fn new(file: &'f dyn File, end: u64) -> Self {
        Self { window: Window::new(file, end, Window::SCATTERED), steps: 0 }
    }

    /// A measure of the work so far, in bytes.
    pub(super) fn work(&self) -> u64 {
        self.steps + self.window.bytes_read()
    }

    pub(super) fn walk_from(&mut self, offset: u64) -> Result<Stretch> {
        self.walk(Cursor { offset, ..Cursor::default() })
    }

    pub(super) fn walk(&mut self, mut cursor: Cursor) -> Result<Stretch> {
        let (mut commands, mut opens_with_select, mut reselects) = (0, false, false);
        let mut at_opening = true;
        let ending = loop {
            let bytes = self.window.at(cursor.offset, MAX_ANNOTATION)?;
            match bytes.first() {
                None => break Ending::EndOfFile,
                Some(b'#') if Line::parse(bytes).is_some() => break Ending::Frame,
                Some(b'#') => match Annotation::take(bytes) {
                    Some((_, line)) => cursor.offset += line.len() as u64,
                    None => break Ending::Broken,
                },
                Some(_) => {
                    let before = cursor;
                    let kind = kind_of(bytes, &mut cursor);
                    let Ok(end) = self.command_end(cursor.offset)? else {
                        break Ending::Broken;
                    };
                    if kind == Kind::Select {
                        opens_with_select |= at_opening;
                        reselects |= !at_opening && before.selected && before.db == cursor.db;
                    }
                    at_opening &= kind == Kind::Multi;
                    commands += 1;
                    cursor.offset = end;
                }
            }
        };
        Ok(Stretch { commands, end: cursor.offset, ending, opens_with_select, reselects })
    }

    /// Where the command at `offset` ends, or why it is not whole.
    pub(super) fn command_end(&mut self, offset: u64) -> Result<std::result::Result<u64, Fault>> {
        let Some((count @ 1.., mut offset)) = self.length_line(offset, b'*')? else {
            return self.bad_line(offset, ProtocolError::BadCount).map(Err);
        };
        for _ in 0..count {
            let Some((len, start)) = self.length_line(offset, b'$')? else {
                return self.bad_line(offset, ProtocolError::BadLength).map(Err);
            };
            offset = start.saturating_add(len);
            match self.window.at(offset, 2)? {
                [b'\r', b'\n', ..] => offset += 2,
                [] | [b'\r'] => return Ok(Err(Fault::CutCommand)),
                _ => return Ok(Err(Fault::BadCommand(ProtocolError::NoLineEnd))),
            }
        }
        Ok(Ok(offset))
    }

    fn bad_line(&mut self, offset: u64, error: ProtocolError) -> Result<Fault> {
        let rest = self.window.at(offset, PEEK)?;
        let is_cut = rest.len() < PEEK && !rest.contains(&b'\n');
        Ok(if is_cut { Fault::CutCommand } else { Fault::BadCommand(error) })
    }

    /// Whether a line such as `$123\r\n` ends at `offset`.
    pub(super) fn value_starts_at(&mut self, offset: u64) -> Result<bool> {
        for start in offset.saturating_sub(PEEK as u64)..offset {
            if self.length_line(start, b'$')?.is_some_and(|(_, end)| end == offset) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The number in the line at `offset`, and where the line ends.
    fn length_line(&mut self, offset: u64, marker: u8) -> Result<Option<(u64, u64)>> {
        self.steps += 1;
        let Some(text) = self.window.at(offset, PEEK)?.strip_prefix(&[marker]) else {
            return Ok(None);
        };
        let width = text.iter().take(20).take_while(|byte| byte.is_ascii_digit()).count();
        let (digits, rest) = text.split_at(width);
        let number = amber_resp::parse_i64(digits).filter(|_| rest.starts_with(b"\r\n"));
        Ok(number.map(|number| (number.cast_unsigned(), offset + width as u64 + 3)))
    }
}

/// Only a command of one or two short words can be anything but [`Kind::Other`].
pub(super) fn kind_of(bytes: &[u8], cursor: &mut Cursor) -> Kind {
    let mut args = Vec::new();
    let is_short = matches!(bytes, [b'*', b'1' | b'2', b'\r', b'\n', b'$', b'4'..=b'6', ..]);
    if is_short && amber_resp::parse_command(&bytes[..bytes.len().min(PEEK)], &mut args).is_ok() {
        cursor.follow(&args)
    } else {
        Kind::Other
    }
}
