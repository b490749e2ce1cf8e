//! The `#` line that comes before the commands of each commit.

mod parse;

use std::fmt;
use std::ops::Deref;

use amber_rdb::crc64;

use crate::{MemberMark, hex};
pub(crate) use parse::{Line, MAX_ANNOTATION, Opening, Seal};

/// How a frame's line starts. The digit is the version of the format.
pub(crate) const PREFIX: &[u8] = b"#A1 ";

const CHECK_DIGITS: usize = 8;
const SUM_DIGITS: usize = 16;
const LINE_END: &[u8] = b"\r\n";

const ID_FIELD: &[u8] = b"id";
const PREVIOUS_ID_FIELD: &[u8] = b"prev";
const PREVIOUS_LEN_FIELD: &[u8] = b"prevlen";
/// The [`Position`](amber_resp::Position) of the data after the frame, on a server that replicates.
pub const POSITION_FIELD: &str = "repl";
/// The wall clock has stepped by so many milliseconds, in signed decimal, since the frame before.
pub const STEP_FIELD: &str = "step";
/// The [`Identity`](amber_resp::Identity) that the data has from this frame on.
pub const IDENTITY_FIELD: &str = "data";
/// The [`EntryId`](crate::EntryId) of a frame that is an entry of a group's log.
pub const ENTRY_FIELD: &str = "entry";
/// In decimal, the index up to which a member knew the entries to be committed.
pub const COMMIT_FIELD: &str = "commit";
const MEMBER_FIELD: &str = "member";
const AFTER_FIELD: &str = "after";
/// In the last frame of a base of commands.
pub(crate) const NEXT_FIELD: &str = "next";

/// A segment's identity. It is part of every checksum in the segment, so a frame of another
/// segment is never taken for one of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SegmentId(u64);

impl SegmentId {
    /// `random` is drawn afresh for each segment, and clients must not be able to guess it.
    pub const fn new(random: u64) -> Self {
        Self(random)
    }

    /// The identity of the frames in a base of commands that this segment follows.
    pub(crate) fn of_base(self) -> Self {
        Self(!self.0)
    }

    /// From the hexadecimal digits that it displays as.
    pub fn parse(text: &[u8]) -> Option<Self> {
        hex::parse(text).map(Self)
    }
}

impl fmt::Display for SegmentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// The file that a segment continues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Predecessor {
    /// `None` if it has no opening frame: Redis began it, or it is empty.
    pub id: Option<SegmentId>,
    /// Its length, without zero padding.
    pub len: u64,
}

/// What a frame says besides its commands.
#[derive(Clone, Copy, Debug, Default)]
pub struct Frame<'a> {
    /// Unix milliseconds. Less than in the frame before only where the clock has stepped back.
    pub time_ms: u64,
    /// Where in the segment the line starts.
    pub offset: u64,
    /// The database that is selected before the first command.
    pub db: u32,
    /// How much of the segment is known to be synced. At most `offset`.
    pub synced: u64,
    /// Names and values in printable ASCII, without spaces or `=`. Readers skip unknown names.
    pub fields: &'a [(&'a str, &'a str)],
}

impl Frame<'_> {
    /// The line to write just before `commands`, which are whole commands and transactions.
    ///
    /// # Panics
    /// If `fields` make the line longer than [`FrameLine::MAX_LEN`]. They have 200 bytes.
    #[inline]
    pub fn line(&self, segment: SegmentId, commands: &[u8]) -> FrameLine {
        let mut line = FrameLine::begin(self, commands.len() as u64);
        for (name, value) in self.fields {
            line.push_field(name, value);
        }
        line.seal(segment, commands);
        line
    }
}

/// An encoded line, on the stack.
#[derive(Clone)]
pub struct FrameLine {
    bytes: [u8; Self::MAX_LEN],
    len: usize,
}

impl FrameLine {
    /// Room that a buffer can leave before its commands, to write a frame without moving them.
    pub const MAX_LEN: usize = 320;

    /// The whole first frame of a segment. It has no commands.
    ///
    /// `predecessor` is `None` only for a segment that starts a log or follows a new base which
    /// does not continue the old log.
    pub fn opening(segment: SegmentId, predecessor: Option<Predecessor>, time_ms: u64) -> Self {
        Self::opening_with_mark(segment, predecessor, time_ms, None)
    }

    /// The same, for a segment that may be a member's.
    pub fn opening_with_mark(
        segment: SegmentId,
        predecessor: Option<Predecessor>,
        time_ms: u64,
        mark: Option<MemberMark>,
    ) -> Self {
        let mut line = Self::begin(&Frame { time_ms, ..Frame::default() }, 0);
        line.push_id(ID_FIELD, segment);
        if let Some(Predecessor { id, len }) = predecessor {
            if let Some(id) = id {
                line.push_id(PREVIOUS_ID_FIELD, id);
            }
            line.push_name(PREVIOUS_LEN_FIELD);
            line.push_number(len);
        }
        if let Some(MemberMark { member, after, commit }) = mark {
            line.push_field(MEMBER_FIELD, &format!("{member:016x}"));
            line.push_field(AFTER_FIELD, &after.to_string());
            line.push_field(COMMIT_FIELD, &commit.to_string());
        }
        line.seal(segment, &[]);
        line
    }

    #[inline]
    fn begin(frame: &Frame, commands_len: u64) -> Self {
        debug_assert!(frame.synced <= frame.offset);
        let mut line = Self { bytes: [0; Self::MAX_LEN], len: 0 };
        line.push(PREFIX);
        line.push_number(frame.time_ms);
        line.push_number(frame.offset);
        line.push_number(commands_len);
        line.push_number(frame.db.into());
        // The distance is shorter than the offset: under `appendfsync always` it is 0.
        line.push_number(frame.offset.saturating_sub(frame.synced));
        line
    }

    #[inline]
    fn seal(&mut self, segment: SegmentId, commands: &[u8]) {
        let line_crc = crc64::checksum(self);
        self.push_digits(line_crc ^ segment.0, CHECK_DIGITS);
        self.push_digits(crc64::update(line_crc, commands) ^ segment.0, SUM_DIGITS);
        self.push(LINE_END);
    }

    fn push_id(&mut self, name: &[u8], id: SegmentId) {
        self.push_name(name);
        self.push_digits(id.0, 16);
        self.push(b" ");
    }

    fn push_field(&mut self, name: &str, value: &str) {
        self.push_name(name.as_bytes());
        self.push(value.as_bytes());
        self.push(b" ");
    }

    fn push_name(&mut self, name: &[u8]) {
        self.push(name);
        self.push(b"=");
    }

    #[inline]
    fn push_number(&mut self, number: u64) {
        self.push_digits(number, (number | 1).ilog2() as usize / 4 + 1);
        self.push(b" ");
    }

    /// Appends the lowest `width` digits.
    #[inline]
    fn push_digits(&mut self, mut number: u64, width: usize) {
        for digit in self.bytes[self.len..][..width].iter_mut().rev() {
            *digit = hex::DIGITS[(number & 15) as usize];
            number >>= 4;
        }
        self.len += width;
    }

    #[inline]
    fn push(&mut self, bytes: &[u8]) {
        self.bytes[self.len..][..bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
    }
}

impl Deref for FrameLine {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}
