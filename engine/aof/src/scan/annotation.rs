//! `#` lines other than frames.

use crate::Writer;
use crate::frame::MAX_ANNOTATION;
use crate::member::ROSTER_PREFIX;

/// A line of ours that may stand inside a frame. Whoever steps over a frame's content asks
/// [`Self::take`], so that all agree on what belongs there.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Annotation {
    /// `#TS:`, in milliseconds.
    Timestamp(u64),
    /// `#W`.
    Writer,
    /// `#G`.
    Roster,
}

impl Annotation {
    /// The one that starts `bytes`, and its whole line.
    #[inline]
    pub(crate) fn take(bytes: &[u8]) -> Option<(Self, &[u8])> {
        // None has a zero, so one that runs into a lost sector is not whole.
        let end = memchr::memchr2(b'\n', 0, &bytes[..bytes.len().min(MAX_ANNOTATION)])?;
        let line = &bytes[..=end];
        let annotation = match line {
            _ if Writer::is_line(line) => Self::Writer,
            [.., b'\r', b'\n'] if line.starts_with(ROSTER_PREFIX.as_bytes()) => Self::Roster,
            _ => Self::Timestamp(timestamp(line)?),
        };
        Some((annotation, line))
    }
}

/// As much of the `#` line at the start of `bytes` as Redis skips. `None` if it is cut.
pub(super) fn take(bytes: &[u8]) -> Option<&[u8]> {
    let piece = &bytes[..bytes.len().min(MAX_ANNOTATION)];
    match memchr::memchr(b'\n', piece) {
        Some(end) => Some(&piece[..=end]),
        None => (piece.len() == MAX_ANNOTATION).then_some(piece),
    }
}

/// The time of a `#TS:` line, in milliseconds.
fn timestamp(line: &[u8]) -> Option<u64> {
    let seconds = amber_resp::parse_i64(line.strip_prefix(b"#TS:")?.strip_suffix(b"\r\n")?)?;
    u64::try_from(seconds).ok()?.checked_mul(1000)
}

/// Whether the line runs through a zeroed sector, or into one. Redis would skip it, and the
/// commands lost.
pub(super) fn spans_a_hole(line: &[u8]) -> bool {
    line.ends_with(&[0]) || memchr::memmem::find(line, &[0; 64]).is_some()
}
