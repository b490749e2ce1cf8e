//! `#` lines other than frames.

use crate::frame::MAX_ANNOTATION;

/// As much of the `#` line at the start of `bytes` as Redis skips. `None` if it is cut.
pub(super) fn take(bytes: &[u8]) -> Option<&[u8]> {
    let piece = &bytes[..bytes.len().min(MAX_ANNOTATION)];
    match memchr::memchr(b'\n', piece) {
        Some(end) => Some(&piece[..=end]),
        None => (piece.len() == MAX_ANNOTATION).then_some(piece),
    }
}

/// The time of a `#TS:` line, in milliseconds.
pub(super) fn timestamp(line: &[u8]) -> Option<u64> {
    let seconds = amber_resp::parse_i64(line.strip_prefix(b"#TS:")?.strip_suffix(b"\r\n")?)?;
    u64::try_from(seconds).ok()?.checked_mul(1000)
}

/// Whether the line runs through a zeroed sector, or into one. Redis would skip it, and the
/// commands lost.
pub(super) fn spans_a_hole(line: &[u8]) -> bool {
    line.ends_with(&[0]) || memchr::memmem::find(line, &[0; 64]).is_some()
}
