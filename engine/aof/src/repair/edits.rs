//! Undoing what an editor did to line ends, and sealing what a person changed.

use amber_resp::{parse_command, parse_i64};

use crate::frame::{Line, MAX_ANNOTATION, Opening};
use crate::scan::annotation::Annotation;
use crate::{Frame, FrameLine, STEP_FIELD, SegmentId};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const CRLF: &[u8] = b"\r\n";

/// `None` unless the first line ends otherwise than a log's, or follows a byte-order mark. From the
/// first command that cannot be restored in just one way, the bytes stay as they are.
pub(super) fn restore_line_ends(original: &[u8]) -> Option<Vec<u8>> {
    let mut rest = original.strip_prefix(BYTE_ORDER_MARK).unwrap_or(original);
    let first = &rest[..=memchr::memchr(b'\n', &rest[..rest.len().min(MAX_ANNOTATION)])?];
    let end = [&b"\r\r\n"[..], CRLF, b"\n"].into_iter().find(|end| first.ends_with(end))?;
    if end == CRLF {
        return (rest.len() < original.len()).then(|| rest.to_vec());
    }
    let (mut out, mut entry, mut count) = (Vec::new(), Vec::new(), 0);
    while let Some(after) = restore_entry(rest, end, &mut entry) {
        out.append(&mut entry);
        (rest, count) = (after, count + 1);
    }
    // One changed byte can make the first line look so, but not two entries.
    (count > 1 || rest.is_empty()).then(|| [&out, rest].concat())
}

/// Adds the `#` line or command at the start of `bytes` to `out`, and returns what follows it.
fn restore_entry<'a>(bytes: &'a [u8], end: &[u8], out: &mut Vec<u8>) -> Option<&'a [u8]> {
    let line = |bytes: &'a [u8], out: &mut Vec<u8>| {
        let (line, rest) = bytes.split_at(memchr::memchr(b'\n', bytes)? + 1);
        let text = line.strip_suffix(end).filter(|text| !text.ends_with(b"\r"))?;
        out.extend([text, CRLF].concat());
        Some((text, rest))
    };
    let number =
        |text: &[u8], marker| usize::try_from(parse_i64(text.strip_prefix(&[marker])?)?).ok();
    let (text, mut rest) = line(bytes, out)?;
    if text.starts_with(b"#") {
        return Some(rest);
    }
    for left in (0..number(text, b'*')?).rev() {
        let (text, value_on) = line(rest, out)?;
        let len = number(text, b'$')?;
        let may_follow: &[u8] = if left > 0 { b"$" } else { b"*#\0" };
        let mut readings =
            [Change::None, Change::LostCr, Change::GainedCr].into_iter().filter_map(|change| {
                let (value, after) = change.undo(value_on, len, end)?;
                let after = after.strip_prefix(end)?;
                after.first().is_none_or(|next| may_follow.contains(next)).then_some((value, after))
            });
        let (value, after) = readings.next()?;
        if readings.any(|(other, _)| other != value) {
            return None;
        }
        out.extend([&value, CRLF].concat());
        rest = after;
    }
    Some(rest)
}

/// What became of each line end inside a value. Its stated length tells which.
#[derive(Clone, Copy)]
enum Change {
    None,
    LostCr,
    GainedCr,
}

impl Change {
    fn undo<'a>(self, mut bytes: &'a [u8], len: usize, end: &[u8]) -> Option<(Vec<u8>, &'a [u8])> {
        if matches!(self, Self::GainedCr) == (end == b"\n") {
            return None;
        }
        let mut value = Vec::new();
        while value.len() < len {
            let (restored, rest): (&[u8], _) = match (self, bytes) {
                (Self::LostCr, [b'\n', rest @ ..]) => (CRLF, rest),
                (Self::GainedCr, [b'\r', b'\n', rest @ ..]) => (b"\n", rest),
                _ => bytes.split_at_checked(1)?,
            };
            value.extend_from_slice(restored);
            bytes = rest;
        }
        (value.len() == len).then_some((value, bytes))
    }
}

pub(super) struct Resealed {
    pub(super) bytes: Vec<u8>,
    pub(super) changed_frames: u64,
    /// Later frames have moved, and no disk adds or removes bytes.
    pub(super) is_surely_edited: bool,
}

/// `None` unless all of the segment is frame lines and whole commands, and something has changed.
pub(super) fn reseal(original: &[u8], id: Option<SegmentId>) -> Option<Resealed> {
    let opening =
        Opening::parse(original).filter(|opening| id.is_none_or(|id| id == opening.id))?;
    let first = Line::parse(original)?;
    let bytes = FrameLine::opening(opening.id, opening.predecessor, first.time_ms).to_vec();
    let mut out = Resealed { bytes, changed_frames: 0, is_surely_edited: false };
    let (mut rest, mut newest) = (original, 0);
    while rest.iter().any(|&byte| byte != 0) {
        let line = Line::parse(rest)?;
        let seal = line.verify(opening.id)?;
        // A frame that comes twice, or out of order, is a copy's mistake.
        newest = (line.offset >= newest).then_some(line.offset + 1)?;
        out.is_surely_edited |= line.offset != (original.len() - rest.len()) as u64;
        let commands;
        (commands, rest) = take_commands(&rest[line.len()..])?;
        let stated = usize::try_from(line.commands_len).ok().and_then(|len| commands.get(..len));
        // What follows the last frame's own commands is Redis's.
        let is_last = !rest.starts_with(b"#");
        let own =
            stated.filter(|own| seal.matches(own) && (is_last || own.len() == commands.len()));
        out.changed_frames += u64::from(own.is_none());
        let (own, appended) = commands.split_at(own.map_or(commands.len(), <[u8]>::len));
        let offset = out.bytes.len() as u64;
        let step = line.step_ms().map(|step_ms| step_ms.to_string());
        let field = step.as_deref().map(|step| (STEP_FIELD, step));
        let fields = field.as_slice();
        let frame = Frame { time_ms: line.time_ms, offset, db: line.db, synced: offset, fields };
        out.bytes.extend([&frame.line(opening.id, own), own, appended].concat());
    }
    (out.is_surely_edited || out.changed_frames > 0).then_some(out)
}

/// The commands up to the next frame line or the padding, without blank lines.
fn take_commands(mut bytes: &[u8]) -> Option<(Vec<u8>, &[u8])> {
    let mut commands = Vec::new();
    loop {
        bytes = bytes.trim_ascii_start();
        if matches!(bytes, [] | [0, ..]) || Line::parse_with_any_prefix(bytes).is_some() {
            return Some((commands, bytes));
        }
        let len = match Annotation::take(bytes) {
            Some((_, line)) => line.len(),
            None => parse_command(bytes, &mut Vec::new()).ok()??,
        };
        commands.extend_from_slice(&bytes[..len]);
        bytes = &bytes[len..];
    }
}
