//! Reads and verifies a frame's line.

use amber_rdb::crc64;
use amber_resp::{Identity, Position};

use super::{
    AFTER_FIELD, CHECK_DIGITS, COMMIT_FIELD, ENTRY_FIELD, FrameLine, ID_FIELD, IDENTITY_FIELD,
    LINE_END, MEMBER_FIELD, NEXT_FIELD, POSITION_FIELD, PREFIX, PREVIOUS_ID_FIELD,
    PREVIOUS_LEN_FIELD, Predecessor, STEP_FIELD, SUM_DIGITS, SegmentId,
};
use crate::{BaseLabel, EntryId, MemberMark, hex};

/// Redis reads this much of a `#` line, its line end included, and takes the rest for a new line.
pub(crate) const MAX_ANNOTATION: usize = 1023;

/// A line that has the shape of a frame's. Nothing that it says holds until [`Line::verify`].
#[derive(Clone, Copy)]
pub(crate) struct Line<'a> {
    pub(crate) time_ms: u64,
    pub(crate) offset: u64,
    pub(crate) commands_len: u64,
    pub(crate) db: u32,
    pub(crate) synced: u64,
    /// The line up to its checksums.
    text: &'a [u8],
    fields: &'a [u8],
    check: u32,
    sum: u64,
}

/// What the commands after a verified line must sum to.
pub(crate) struct Seal {
    line_crc: u64,
    frame_crc: u64,
}

/// What a segment's first frame says about the segment.
#[derive(Clone, Copy)]
pub(crate) struct Opening {
    pub(crate) id: SegmentId,
    pub(crate) predecessor: Option<Predecessor>,
    pub(crate) time_ms: u64,
    pub(crate) mark: Option<MemberMark>,
}

impl<'a> Line<'a> {
    /// The line at the start of `bytes`.
    #[inline]
    pub(crate) fn parse(bytes: &'a [u8]) -> Option<Self> {
        bytes.starts_with(PREFIX).then(|| Self::parse_with_any_prefix(bytes))?
    }

    /// Also recognises a line that damage has made look like somebody else's annotation.
    #[inline]
    pub(crate) fn parse_with_any_prefix(bytes: &'a [u8]) -> Option<Self> {
        let bytes = &bytes[..bytes.len().min(MAX_ANNOTATION)];
        let mut rest = bytes.get(PREFIX.len()..)?;
        let mut number = || {
            let (number, after) = hex::take(rest)?;
            rest = after.strip_prefix(b" ")?;
            Some(number)
        };
        let (time_ms, offset, commands_len) = (number()?, number()?, number()?);
        let (db, synced) = (number()?.try_into().ok()?, offset.checked_sub(number()?)?);

        let tail = rest[..=memchr::memchr(b'\n', rest)?].strip_suffix(LINE_END)?;
        let (fields, sums) = tail.split_at(tail.len().checked_sub(CHECK_DIGITS + SUM_DIGITS)?);
        let (check, sum) = sums.split_at(CHECK_DIGITS);
        let (check, sum) = (hex::parse(check)? as u32, hex::parse(sum)?);
        let text = &bytes[..bytes.len() - rest.len() + fields.len()];
        Some(Self { time_ms, offset, commands_len, db, synced, text, fields, check, sum })
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.text.len() + CHECK_DIGITS + SUM_DIGITS + LINE_END.len()
    }

    /// `Some` if this very line was written for `segment`.
    #[inline]
    pub(crate) fn verify(&self, segment: SegmentId) -> Option<Seal> {
        let line_crc = crc64::checksum(self.text);
        let seal = Seal { line_crc, frame_crc: self.sum ^ segment.0 };
        ((line_crc ^ segment.0) as u32 == self.check).then_some(seal)
    }

    /// `Some` for the last frame of a base of commands.
    pub(crate) fn label(&self) -> Option<BaseLabel> {
        let next = SegmentId::parse(self.field(NEXT_FIELD.as_bytes())?)?;
        Some(BaseLabel { time_ms: self.time_ms, next })
    }

    #[inline]
    pub(crate) fn position(&self) -> Option<Position> {
        if self.fields.is_empty() {
            return None;
        }
        Position::parse(self.field(POSITION_FIELD.as_bytes())?)
    }

    #[inline]
    pub(crate) fn data_identity(&self) -> Option<Identity> {
        if self.fields.is_empty() {
            return None;
        }
        Identity::parse(self.field(IDENTITY_FIELD.as_bytes())?)
    }

    /// `Some` if the wall clock has stepped since the frame before.
    #[inline]
    pub(crate) fn step_ms(&self) -> Option<i64> {
        if self.fields.is_empty() {
            return None;
        }
        str::from_utf8(self.field(STEP_FIELD.as_bytes())?).ok()?.parse().ok()
    }

    pub(crate) fn entry(&self) -> Option<EntryId> {
        EntryId::parse(self.field(ENTRY_FIELD.as_bytes())?)
    }

    pub(crate) fn commit(&self) -> Option<u64> {
        str::from_utf8(self.field(COMMIT_FIELD.as_bytes())?).ok()?.parse().ok()
    }

    fn member_mark(&self) -> Option<MemberMark> {
        Some(MemberMark {
            member: hex::parse(self.field(MEMBER_FIELD.as_bytes())?)?,
            after: EntryId::parse(self.field(AFTER_FIELD.as_bytes())?)?,
            commit: self.commit()?,
        })
    }

    /// The identity of the segment that `frame`, a line and its commands, is intact in.
    pub(crate) fn identity(frame: &[u8]) -> Option<SegmentId> {
        let line = Line::parse(frame)?;
        let crc = crc64::update(crc64::checksum(line.text), &frame[line.len()..]);
        Some(SegmentId(crc ^ line.sum)).filter(|&id| line.verify(id).is_some())
    }

    fn field(&self, name: &[u8]) -> Option<&'a [u8]> {
        let mut fields = self.fields.split(|&byte| byte == b' ');
        fields.find_map(|field| field.strip_prefix(name)?.strip_prefix(b"="))
    }

    /// Undoes one flipped bit in the line at the start of `bytes`, if that makes it one of
    /// `segment`'s.
    pub(crate) fn mend(bytes: &[u8], segment: SegmentId) -> Option<Vec<u8>> {
        let mut bytes = bytes[..bytes.len().min(FrameLine::MAX_LEN)].to_vec();
        for bit in 0..bytes.len() * 8 {
            bytes[bit / 8] ^= 1 << (bit % 8);
            if Line::parse(&bytes).is_some_and(|line| line.verify(segment).is_some()) {
                return Some(bytes);
            }
            bytes[bit / 8] ^= 1 << (bit % 8);
        }
        None
    }
}

impl Seal {
    /// Takes in some of the commands, so that [`matches`](Self::matches) needs only the rest.
    pub(crate) fn feed(&mut self, commands: &[u8]) {
        self.line_crc = crc64::update(self.line_crc, commands);
    }

    #[inline]
    pub(crate) fn matches(&self, commands: &[u8]) -> bool {
        crc64::update(self.line_crc, commands) == self.frame_crc
    }
}

impl Opening {
    /// `None` unless `bytes`, the start of a file, are an intact opening line.
    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        let line = Line::parse(bytes)?;
        let id = SegmentId::parse(line.field(ID_FIELD)?)?;
        line.verify(id)?;
        let predecessor = line.field(PREVIOUS_LEN_FIELD).and_then(hex::parse).map(|len| {
            Predecessor { id: line.field(PREVIOUS_ID_FIELD).and_then(SegmentId::parse), len }
        });
        Some(Self { id, predecessor, time_ms: line.time_ms, mark: line.member_mark() })
    }

    /// The version of an opening line that a later release wrote.
    pub(crate) fn later_version(line: &[u8]) -> Option<u8> {
        let [b'#', b'A', digit @ b'2'..=b'9', b' ', ..] = line else {
            return None;
        };
        memchr::memmem::find(line, b" id=").map(|_| digit - b'0')
    }
}
