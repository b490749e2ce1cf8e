//! The live segment, and the I/O on it.

use std::sync::Arc;

use amber_aof::{
    COMMIT_FIELD, ENTRY_FIELD, EntryId, Frame, FrameLine, IDENTITY_FIELD, MemberMark,
    POSITION_FIELD, Predecessor, STEP_FIELD, SegmentId,
};
use amber_disk::{DiskError, File, Result};
use amber_resp::{Identity, Position};

use super::{EffectOffset, Ticket};
use crate::job::Failure;

/// Above this size a frame's line and commands are written one after the other, to save the copy.
const MAX_COPIED: usize = 256 << 10;

/// Space is set aside this many headrooms at a time.
const RESERVE_STEPS: u64 = 4;

/// One page. Larger writes make Linux cache the file in larger pieces, each of which a sync of a
/// single commit then has to go through whole.
static ZEROS: [u8; 4 << 10] = [0; _];

#[derive(Clone)]
pub(crate) struct Segment {
    pub(crate) file: Arc<dyn File>,
    pub(crate) id: SegmentId,
    /// What its opening frame says, if it is a member's.
    pub(super) mark: Option<MemberMark>,
    /// Whether the manifest names it. Until then no start-up would read it.
    pub(crate) listed: bool,
    /// Where the whole frames end.
    pub(crate) len: u64,
    /// No write of ours has gone past this.
    pub(crate) max_size: u64,
    /// Where the last frame with commands ends, or else the opening one.
    pub(super) commands_end: u64,
    pub(super) synced: u64,
    /// Where the commands end that no later frame reports as synced.
    pub(super) unconfirmed: Option<u64>,
    pub(super) room: Room,
    /// The Unix second of its last `#TS:` line.
    pub(super) stamped: u64,
}

/// How far the file is prepared ahead of the frames.
#[derive(Clone, Copy, Default)]
pub(super) struct Room {
    reserved: u64,
    zeroed: u64,
}

impl Segment {
    /// Writes and syncs the opening frame, so that a manifest may name the file.
    pub(crate) fn begin(
        file: Box<dyn File>,
        id: SegmentId,
        predecessor: Option<Predecessor>,
        time_ms: u64,
        mark: Option<MemberMark>,
    ) -> Result<Self> {
        let opening = FrameLine::opening_with_mark(id, predecessor, time_ms, mark);
        file.write_at(&opening, 0)?;
        file.sync()?;
        let len = opening.len() as u64;
        Ok(Self {
            file: file.into(),
            id,
            mark,
            listed: false,
            len,
            max_size: len,
            commands_end: len,
            synced: len,
            unconfirmed: None,
            room: Room::default(),
            stamped: 0,
        })
    }

    /// Leaves whole frames only, all of them synced: once a segment follows, any fault is damage.
    pub(super) fn finish(&self) -> std::result::Result<Predecessor, Failure> {
        self.file.set_len(self.len)?;
        self.file.sync().map_err(Failure::Fatal)?;
        Ok(Predecessor { id: Some(self.id), len: self.len })
    }

    /// Ends the log with a frame which says that all before it is synced, so that a later fault in
    /// the last commands is not taken for a torn tail. An error is a failed sync.
    pub(super) fn close(
        self,
        time_ms: u64,
        step_ms: Option<i64>,
        db: u32,
        commit: Option<u64>,
    ) -> Result<()> {
        // A frame written over what a failed write has left could turn the rest into a command.
        let is_trimmed = self.trim();
        self.file.sync()?;
        if is_trimmed && (self.unconfirmed.is_some() || step_ms.is_some() || commit.is_some()) {
            let named = [(STEP_FIELD, text_of(step_ms)), (COMMIT_FIELD, text_of(commit))];
            let fields = &given(&named);
            let frame = Frame { time_ms, offset: self.len, db, synced: self.len, fields };
            if let Err(error) = self.file.write_at(&frame.line(self.id, &[]), self.len) {
                tracing::warn!("The log has no closing frame: {error}");
                self.trim();
            }
        }
        // The dump's record will know this log by its size, which a power cut must not change.
        self.file.sync()
    }

    /// Cuts off all but the whole frames, and tells whether that worked.
    fn trim(&self) -> bool {
        let warn =
            |error: &_| tracing::warn!("The log keeps a tail that Redis does not load: {error}");
        self.file.set_len(self.len).inspect_err(warn).is_ok()
    }
}

/// Effects that go into one frame.
#[derive(Default)]
pub(super) struct Batch {
    pub(super) commands: Vec<u8>,
    /// The database that is selected before them.
    pub(super) db: u32,
    pub(super) end: EffectOffset,
    pub(super) position: Option<Position>,
    /// Only where the data has got another, which is too rare to make every batch larger.
    pub(super) identity: Option<Box<Identity>>,
    /// In a member's log: the entry that it is, and the commit index that it tells.
    pub(super) entry: Option<(EntryId, Ticket)>,
    pub(super) commit: Option<u64>,
    /// It is fixed at the first try to write the frame.
    pub(super) heading: Option<Heading>,
}

impl Batch {
    pub(super) fn step_ms(&self) -> Option<i64> {
        self.heading?.step_ms
    }
}

/// What a frame's line says of the moment of its writing.
#[derive(Clone, Copy)]
pub(super) struct Heading {
    pub(super) time_ms: u64,
    pub(super) synced: u64,
    /// How far the wall clock has stepped since the frame before.
    pub(super) step_ms: Option<i64>,
}

/// Appends one frame, and keeps the file prepared ahead of it.
pub(crate) struct Write {
    pub(super) segment: Segment,
    pub(super) batch: Batch,
    pub(super) headroom: u64,
    pub(super) zero_fill: u64,
    pub(super) scratch: Vec<u8>,
}

pub(crate) struct Written {
    pub(super) write: Write,
    /// Where the frame ends, or `None` if there was nothing to say.
    pub(super) result: Result<Option<u64>>,
    /// Why the headroom could not be set aside.
    pub(super) shortage: Option<DiskError>,
}

impl Written {
    pub(crate) fn found_disk_full(&self) -> bool {
        self.result.as_ref().err().into_iter().chain(&self.shortage).any(DiskError::is_full)
    }
}

impl Write {
    pub(crate) fn run(mut self) -> Written {
        let shortage = self.reserve().err();
        let result = self.append();
        if let (Ok(Some(end)), None) = (&result, &shortage) {
            self.fill_with_zeros(*end);
        }
        let Segment { len, room, max_size, .. } = &mut self.segment;
        let end = match result {
            Ok(end) => end.unwrap_or(*len),
            Err(_) => *len + (FrameLine::MAX_LEN + self.batch.commands.len()) as u64,
        };
        *max_size = end.max(room.zeroed).max(*max_size);
        Written { write: self, result, shortage }
    }

    fn reserve(&mut self) -> Result<()> {
        let Segment { file, len, room, .. } = &mut self.segment;
        let needed = (FrameLine::MAX_LEN + self.batch.commands.len()) as u64 + self.headroom;
        if *len + needed > room.reserved {
            let ample = needed + RESERVE_STEPS * self.headroom;
            let reserve = |size| file.reserve(*len, size).map(|()| *len + size);
            room.reserved = reserve(ample).or_else(|_| reserve(needed))?;
        }
        Ok(())
    }

    /// After an error the next attempt writes the very same bytes. A power cut could mix the sectors
    /// of two different frames into what looks like commands that Redis appended.
    fn append(&mut self) -> Result<Option<u64>> {
        let Segment { ref file, id, len: offset, .. } = self.segment;
        let commands = &self.batch.commands;
        let Heading { time_ms, synced, step_ms } = self.batch.heading.expect("it is being written");
        let named = [
            (POSITION_FIELD, text_of(self.batch.position)),
            (STEP_FIELD, text_of(step_ms)),
            (IDENTITY_FIELD, text_of(self.batch.identity.as_ref())),
            (ENTRY_FIELD, text_of(self.batch.entry.map(|(id, _)| id))),
            (COMMIT_FIELD, text_of(self.batch.commit)),
        ];
        let fields = given(&named);
        if commands.is_empty() && fields.is_empty() && !self.segment.can_confirm() {
            return Ok(None);
        }
        let frame = Frame { time_ms, offset, db: self.batch.db, synced, fields: &fields };
        let line = frame.line(id, commands);
        if commands.len() <= MAX_COPIED {
            self.scratch.clear();
            self.scratch.extend_from_slice(&line);
            self.scratch.extend_from_slice(commands);
            file.write_at(&self.scratch, offset)?;
        } else {
            file.write_at(&line, offset)?;
            file.write_at(commands, offset + line.len() as u64)?;
        }
        Ok(Some(offset + (line.len() + commands.len()) as u64))
    }

    /// A sync after an overwrite has no length or block map to record. Large frames gain less from
    /// that than writing their range twice would cost.
    fn fill_with_zeros(&mut self, end: u64) {
        let Segment { file, len, room, .. } = &mut self.segment;
        if end < room.zeroed || end - *len > self.zero_fill / 16 {
            return;
        }
        room.zeroed = end + self.zero_fill;
        for start in (end..room.zeroed).step_by(ZEROS.len()) {
            let size = (room.zeroed - start).min(ZEROS.len() as u64);
            if let Err(error) = file.write_at(&ZEROS[..size as usize], start) {
                // Frames can still be appended, and will meet the fault if it lasts.
                return tracing::debug!("No zero-fill ahead of the log: {error}");
            }
        }
    }
}

impl Segment {
    /// Puts a `#TS:` line before the first commands of each second. Being inside the frame, it is
    /// covered by the checksum.
    pub(super) fn add_timestamp(&mut self, commands: &mut Vec<u8>, time_ms: u64) {
        if !commands.is_empty() && self.stamped != time_ms / 1000 {
            self.stamped = time_ms / 1000;
            commands.splice(..0, amber_aof::timestamp_line(time_ms).into_bytes());
        }
    }

    /// Whether a frame written now would be the first to report the last commands as synced.
    pub(super) fn can_confirm(&self) -> bool {
        self.unconfirmed.is_some_and(|end| end <= self.synced)
    }
}

fn text_of(value: Option<impl ToString>) -> Option<String> {
    value.map(|value| value.to_string())
}

/// The fields that have a value.
fn given<'a>(named: &'a [(&'static str, Option<String>)]) -> Vec<(&'a str, &'a str)> {
    named.iter().filter_map(|(name, value)| Some((*name, value.as_deref()?))).collect()
}
