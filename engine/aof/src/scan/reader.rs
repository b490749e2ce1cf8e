//! Reads one file forwards, up to its end or its first fault.

use std::path::{Path, PathBuf};

use amber_disk::File;

use super::annotation::Annotation;
use super::walker::Walker;
use super::window::Window;
use super::{Visitor, annotation, evidence};
use crate::frame::{Line, Opening, PREFIX};
use crate::run::Cursor;
use crate::{Fault, FileReport, Kind, Role, Run, SegmentId};

/// A run is handed over once it has this many commands: enough to hide the latency of prefetching,
/// and few enough to stay in the cache.
const RUN_LEN: usize = 256;

/// The first fault in a file.
#[derive(Clone, Debug)]
pub(super) struct Stop {
    /// Past [`Reader::cursor`] if the fault is inside a transaction.
    pub(super) offset: u64,
    pub(super) fault: Fault,
}

/// Why the next frame, transaction, command or annotation was not read.
enum Halt {
    /// It goes on past the buffer, and takes `need` bytes if that is known.
    Short {
        if_cut: Stop,
        need: Option<u64>,
    },
    Broken(Stop),
    /// The first command outside a frame, in a segment that we began.
    Unframed,
}

pub(super) struct Reader {
    /// The end of what has been handed over.
    pub(super) cursor: Cursor,
    /// Known for a segment that we began, from its opening frame or from what names it.
    pub(super) id: Option<SegmentId>,
    /// Whether commands outside frames may come next.
    pub(super) in_redis_part: bool,
    /// What to add to an offset to get the one that a frame there must state. Only a repair sets it.
    pub(super) shift: u64,
    pub(super) report: FileReport,
}

impl Reader {
    pub(super) fn new(report: FileReport, id: Option<SegmentId>) -> Self {
        let cursor = Cursor { offset: report.end, ..Cursor::default() };
        Self { cursor, id, in_redis_part: id.is_none(), shift: 0, report }
    }

    /// Reads from the cursor to `end`. After a fault it can be called again, to read that anew.
    pub(super) fn read<V: Visitor>(
        &mut self,
        file: &dyn File,
        end: u64,
        visitor: &mut V,
        mut progress: impl FnMut(&mut V, u64),
    ) -> Result<Option<Stop>, V::Error> {
        let mut window = Window::new(file, end, Window::SEQUENTIAL);
        let mut want = 1;
        loop {
            let start = self.cursor.offset;
            let bytes = window.at(start, want)?;
            if bytes.is_empty() {
                return Ok(None);
            }
            let buffered_end = start + bytes.len() as u64;
            let halt = self.read_buffer(bytes, Run::new(file.path()), visitor)?;
            let offset = self.cursor.offset;
            self.report.end = offset;
            progress(visitor, offset);

            want = match halt {
                None => 1,
                Some(Halt::Broken(stop)) => return Ok(Some(stop)),
                Some(Halt::Short { if_cut, need }) => {
                    let (held, left) = (buffered_end - offset, window.end() - offset);
                    if held == left || need.is_some_and(|need| need > left) {
                        return Ok(Some(if_cut));
                    }
                    // A damaged length must not pull the rest of the file into memory.
                    if if_cut.fault == Fault::CutCommand
                        && buffered_end - if_cut.offset >= Window::SEQUENTIAL as u64
                        && let Err(fault) =
                            Walker::new(file, window.end()).command_end(if_cut.offset)?
                    {
                        return Ok(Some(Stop { fault, ..if_cut }));
                    }
                    // Doubling keeps the work of parsing a long transaction again linear.
                    need.unwrap_or(held * 2).try_into().unwrap_or(usize::MAX)
                }
                Some(Halt::Unframed) => {
                    if evidence::frames_follow(file, window.end(), self)? {
                        return Ok(Some(Stop { offset, fault: Fault::CommandsBetweenFrames }));
                    }
                    self.in_redis_part = true;
                    1
                }
            };
        }
    }

    /// Hands over all that is whole in `bytes`, which start at the cursor.
    fn read_buffer<'a, V: Visitor>(
        &mut self,
        bytes: &'a [u8],
        mut run: Run<'a>,
        visitor: &mut V,
    ) -> Result<Option<Halt>, V::Error> {
        let start = self.cursor.offset;
        loop {
            let rest = &bytes[(self.cursor.offset - start) as usize..];
            let whole = run.len();
            let halt = if rest.is_empty() { None } else { self.read_next(rest, &mut run).err() };
            let done = rest.is_empty() || halt.is_some();
            if done {
                run.truncate(whole);
            }
            if run.len() >= RUN_LEN || (done && run.len() > 0) {
                self.report.commands += run.len() as u64;
                visitor.commands(&run)?;
                run.truncate(0);
            }
            if done {
                return Ok(halt);
            }
        }
    }

    /// Moves the cursor only if what starts `bytes` is whole.
    #[inline]
    fn read_next<'a>(&mut self, bytes: &'a [u8], run: &mut Run<'a>) -> Result<(), Halt> {
        let mut cursor = self.cursor;
        match bytes[0] {
            b'*' if self.in_redis_part => {
                let before = run.len();
                self.read_transaction(bytes, &mut cursor, run)?;
                self.report.unframed_commands += (run.len() - before) as u64;
                self.report.position = None;
            }
            b'*' => return Err(Halt::Unframed),
            b'#' if bytes.starts_with(PREFIX) => self.read_frame(bytes, &mut cursor, run)?,
            _ => self.read_annotation(bytes, &mut cursor, run)?,
        }
        if let Some(time_ms) = cursor.time_ms {
            self.report.note_unframed_time(self.cursor.offset, time_ms);
        }
        self.cursor = cursor;
        Ok(())
    }

    #[inline]
    fn read_frame<'a>(
        &mut self,
        bytes: &'a [u8],
        cursor: &mut Cursor,
        run: &mut Run<'a>,
    ) -> Result<(), Halt> {
        let offset = cursor.offset;
        let Some(line) = Line::parse(bytes) else {
            return Err(match annotation::take(bytes) {
                None => short(offset, Fault::CutFrame, None),
                Some(_) => broken(offset, bytes, Fault::BadFrameLine),
            });
        };
        let Some(seal) = self.id.and_then(|id| line.verify(id)) else {
            let stray = self.id.is_none() && (offset, line.offset) != (0, 0);
            let fault = if stray { Fault::StrayFrame } else { Fault::BadFrameLine };
            return Err(broken(offset, bytes, fault));
        };
        if line.offset != offset.wrapping_add(self.shift) {
            return Err(broken(offset, bytes, Fault::MisplacedFrame { stated: line.offset }));
        }
        let len = line.commands_len.saturating_add(line.len() as u64);
        if len > bytes.len() as u64 {
            return Err(short(offset, Fault::CutFrame, Some(len)));
        }
        let frame = &bytes[..len as usize];
        if !seal.matches(&frame[line.len()..]) {
            return Err(broken(offset, bytes, Fault::FrameChecksum));
        }

        cursor.offset += line.len() as u64;
        (cursor.db, cursor.is_framed) = (line.db, true);
        self.read_content(&frame[line.len()..], Some(line.time_ms), cursor, run)
            .map_err(|_| broken(offset, bytes, Fault::BadFrameContent))?;
        // The time of a frame says nothing of commands that Redis appends after it.
        (cursor.time_ms, cursor.is_framed) = (None, false);
        self.report.note_frame_time(offset, line.time_ms, line.step_ms());
        self.report.synced = self.report.synced.max(line.synced);
        self.report.frames += 1;
        let unchanged = self.report.position.filter(|_| line.commands_len == 0);
        self.report.position = line.position().or(unchanged);
        if let Some(identity) = line.data_identity() {
            self.report.identity = Some(identity);
        }
        if self.report.role != Role::Segment {
            self.report.label = line.label();
        }
        Ok(())
    }

    /// What follows a frame's line. A `#TS:` line in it does not replace the frame's time.
    #[inline]
    fn read_content<'a>(
        &self,
        content: &'a [u8],
        time_ms: Option<u64>,
        cursor: &mut Cursor,
        run: &mut Run<'a>,
    ) -> Result<(), Halt> {
        let start = cursor.offset;
        while let rest @ [first, ..] = &content[(cursor.offset - start) as usize..] {
            cursor.time_ms = time_ms;
            match first {
                b'*' => self.read_transaction(rest, cursor, run)?,
                _ => self.read_annotation(rest, cursor, run)?,
            }
        }
        run.end_writer();
        Ok(())
    }

    /// One command, or all from a `MULTI` to its `EXEC`.
    #[inline]
    fn read_transaction<'a>(
        &self,
        bytes: &'a [u8],
        cursor: &mut Cursor,
        run: &mut Run<'a>,
    ) -> Result<(), Halt> {
        let start = cursor.offset;
        if read_command(bytes, cursor, run)? != Kind::Multi {
            return Ok(());
        }
        loop {
            let offset = cursor.offset;
            match &bytes[(offset - start) as usize..] {
                [] => return Err(short(offset, Fault::OpenTransaction, None)),
                rest @ [b'*', ..] => match read_command(rest, cursor, run)? {
                    Kind::Exec => return Ok(()),
                    Kind::Multi => return Err(broken(offset, rest, Fault::OpenTransaction)),
                    Kind::Select | Kind::Other => {}
                },
                rest => self.read_annotation(rest, cursor, run)?,
            }
        }
    }

    /// Whatever is neither a command nor a frame.
    #[inline]
    fn read_annotation<'a>(
        &self,
        bytes: &'a [u8],
        cursor: &mut Cursor,
        run: &mut Run<'a>,
    ) -> Result<(), Halt> {
        match Annotation::take(bytes) {
            Some((Annotation::Timestamp(time_ms), line)) => {
                cursor.time_ms = Some(time_ms);
                cursor.offset += line.len() as u64;
            }
            Some((Annotation::Writer, line)) if cursor.is_framed => {
                run.push_writer_line(line);
                cursor.offset += line.len() as u64;
            }
            Some((Annotation::Roster, line)) if cursor.is_framed => {
                cursor.offset += line.len() as u64;
            }
            _ => self.read_foreign_line(bytes, cursor)?,
        }
        Ok(())
    }

    /// Passes over a `#` line that means nothing here, unless it shows a fault.
    #[cold]
    fn read_foreign_line(&self, bytes: &[u8], cursor: &mut Cursor) -> Result<(), Halt> {
        let offset = cursor.offset;
        let refuse = |fault| Err(broken(offset, bytes, fault));
        match bytes[0] {
            b'#' => {}
            0 => return refuse(Fault::Zeros),
            _ if offset == 0 && self.report.role == Role::Lone => return refuse(Fault::NotALog),
            _ => return refuse(Fault::Garbage),
        }
        let line = annotation::take(bytes).ok_or(short(offset, Fault::CutAnnotation, None))?;
        if let (0, Some(version)) = (offset, Opening::later_version(line)) {
            return refuse(Fault::FrameVersion(version));
        } else if self.id.is_some() || Line::parse_with_any_prefix(line).is_some() {
            return refuse(Fault::BadFrameLine);
        } else if annotation::spans_a_hole(line) {
            return refuse(Fault::Zeros);
        }
        cursor.offset += line.len() as u64;
        Ok(())
    }
}

/// The commands of what is to be a frame's content. `None` if that frame would not be read back.
pub(crate) fn read_content<'a>(path: &'a Path, content: &'a [u8]) -> Option<Run<'a>> {
    let report = FileReport::new(PathBuf::new(), Role::Segment, 0);
    let reader = Reader::new(report, Some(SegmentId::new(0)));
    let mut cursor = Cursor { is_framed: true, ..Cursor::default() };
    let mut run = Run::new(path);
    reader.read_content(content, None, &mut cursor, &mut run).ok()?;
    Some(run)
}

#[inline]
fn read_command<'a>(bytes: &'a [u8], cursor: &mut Cursor, run: &mut Run<'a>) -> Result<Kind, Halt> {
    match run.push(bytes, cursor) {
        Ok(Some(kind)) => Ok(kind),
        Ok(None) => Err(short(cursor.offset, Fault::CutCommand, None)),
        Err(error) => Err(broken(cursor.offset, bytes, Fault::BadCommand(error))),
    }
}

fn short(offset: u64, fault: Fault, need: Option<u64>) -> Halt {
    Halt::Short { if_cut: Stop { offset, fault }, need }
}

#[cold]
fn broken(offset: u64, bytes: &[u8], fault: Fault) -> Halt {
    let fault = if has_changed_line_ends(bytes) { Fault::LineEnds } else { fault };
    Halt::Broken(Stop { offset, fault })
}

/// Whether `bytes` would start with a frame or a command, had their lines ended in CR LF. Nothing
/// after such a change parses, so the whole file would otherwise pass for a torn tail.
fn has_changed_line_ends(bytes: &[u8]) -> bool {
    let start = &bytes[..bytes.len().min(crate::frame::MAX_ANNOTATION)];
    let changed = |line: &[u8]| {
        let text = line.strip_suffix(b"\r\r\n").or(line.strip_suffix(b"\n"))?;
        (!text.ends_with(b"\r")).then(|| [text, b"\r\n"].concat())
    };
    let mut lines = start.split_inclusive(|&byte| byte == b'\n').map_while(changed);
    match (lines.next(), lines.next()) {
        (Some(first), _) if Line::parse(&first).is_some() => true,
        (Some(first), Some(second)) => {
            amber_resp::parse_command(&[first, second].concat(), &mut Vec::new()).is_ok()
        }
        _ => false,
    }
}
