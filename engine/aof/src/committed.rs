//! How far a member's log is committed, for a reader that needs no entries. It reads backwards, so
//! its work follows the uncommitted tail and not the log, and damage before that cannot mislead it.

use std::ops::ControlFlow;
use std::path::PathBuf;

use amber_disk::{Disk, DiskError, File, folder_of};

use crate::frame::{Line, MAX_ANNOTATION, PREFIX};
use crate::member::{MemberSegment, listed_segments};
use crate::scan::window::end_before_zeros;
use crate::{EntryId, SegmentId, Source, archive, check};

const PIECE: u64 = 32 << 10;

/// The place before which no leader will ever cut a member's log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommittedEnd {
    pub segment: SegmentId,
    pub path: PathBuf,
    pub offset: u64,
    /// Those that the manifest lists after that one.
    pub later_segments: Vec<(SegmentId, PathBuf)>,
    /// `None` if nothing with content follows.
    pub uncommitted: Option<Uncommitted>,
    /// The last segment, and where it ended.
    log_end: (SegmentId, u64),
}

/// The entries with content that are not known to be committed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Uncommitted {
    pub first: EntryId,
    pub last: EntryId,
    /// The Unix millisecond at which the first was written.
    pub since_ms: u64,
    pub entries: u64,
    pub bytes: u64,
}

impl CommittedEnd {
    /// `None` if all of the log stands: it is archived, or no member wrote its end. An `earlier`
    /// result spares the search if the log has not changed.
    pub fn find(
        disk: &dyn Disk,
        source: &Source,
        earlier: Option<&Self>,
    ) -> Result<Option<Self>, DiskError> {
        let mut paths = match source {
            _ if is_archived(source) => return Ok(None),
            Source::File(path) => vec![path.clone()],
            Source::Manifest(_) => listed_segments(disk, source)?,
        };
        let mut next_older = || paths.pop().map_or(Ok(None), |it| MemberSegment::open(disk, it));
        let Some(mut segment) = next_older()? else { return Ok(None) };
        let end = written_end(&*segment.file)?;
        let log_end = (segment.id, end);
        if let Some(earlier) = earlier.filter(|earlier| earlier.log_end == log_end) {
            return Ok(Some(earlier.clone()));
        }

        let mut search = Search::default();
        let mut offset = search.read(&segment, end)?;
        if search.has_commands_after_frames(&*segment.file, end)?
            && check(disk, source)?.redis_wrote_last()
        {
            return Ok(None);
        }
        let mut later_segments = Vec::new();
        // What comes before the first of a member's segments is committed.
        while search.commit < segment.mark.after.index
            && let Some(older) = next_older()?
        {
            offset = search.read(&older, written_end(&*older.file)?)?;
            later_segments.push((segment.id, segment.path));
            segment = older;
        }
        later_segments.reverse();
        let MemberSegment { id: segment, path, .. } = segment;
        let uncommitted = search.uncommitted;
        Ok(Some(Self { segment, path, offset, later_segments, uncommitted, log_end }))
    }
}

/// What the frames have told, from the end of the log back.
#[derive(Default)]
struct Search {
    commit: u64,
    uncommitted: Option<Uncommitted>,
    /// Where the log's last frame ends.
    frames_end: Option<u64>,
}

impl Search {
    /// Returns where the segment's first uncommitted entry is, or else `end`.
    fn read(&mut self, segment: &MemberSegment, end: u64) -> Result<u64, DiskError> {
        let mut committed_end = end;
        find_lines_backwards(segment, end, |line, offset| {
            let frame_end = (offset + line.len() as u64).saturating_add(line.commands_len);
            if frame_end <= end {
                self.commit = self.commit.max(line.commit().unwrap_or(0));
            }
            // An edit has moved it, or it is a copy inside a value.
            if line.offset != offset {
                return ControlFlow::Continue(());
            }
            self.frames_end.get_or_insert(frame_end);
            match line.entry() {
                Some(entry) if entry.index <= self.commit => return ControlFlow::Break(()),
                Some(entry) => {
                    committed_end = offset;
                    self.count(entry, line);
                }
                None => {}
            }
            ControlFlow::Continue(())
        })?;
        Ok(committed_end)
    }

    fn count(&mut self, entry: EntryId, line: &Line<'_>) {
        if line.commands_len == 0 {
            return;
        }
        let later = self.uncommitted;
        self.uncommitted = Some(Uncommitted {
            first: entry,
            last: later.map_or(entry, |later| later.last),
            since_ms: line.time_ms,
            entries: later.map_or(0, |later| later.entries) + 1,
            bytes: later.map_or(0, |later| later.bytes).saturating_add(line.commands_len),
        });
    }

    /// As Redis would append them. A torn tail can look the same.
    fn has_commands_after_frames(&self, file: &dyn File, end: u64) -> Result<bool, DiskError> {
        let Some(frames_end) = self.frames_end.filter(|&at| at < end) else { return Ok(false) };
        let mut start = [0; 4];
        file.read_at(&mut start, frames_end)?;
        Ok(start.starts_with(b"*") || start.starts_with(b"#TS:"))
    }
}

/// Shows `see` each intact frame line before `end`, and where in the file it is.
fn find_lines_backwards(
    segment: &MemberSegment,
    end: u64,
    mut see: impl FnMut(&Line<'_>, u64) -> ControlFlow<()>,
) -> Result<(), DiskError> {
    // A line that begins in a piece may end after it.
    let mut buffer = vec![0; PIECE as usize + MAX_ANNOTATION];
    for start in (0..end.div_ceil(PIECE)).rev().map(|piece| piece * PIECE) {
        let wanted = (end - start).min(buffer.len() as u64) as usize;
        let len = segment.file.read_at(&mut buffer[..wanted], start)?;
        let bytes = &buffer[..len];
        for at in memchr::memmem::rfind_iter(bytes, PREFIX).filter(|&at| at < PIECE as usize) {
            if let Some(line) = Line::parse(&bytes[at..])
                && line.verify(segment.id).is_some()
                && see(&line, start + at as u64).is_break()
            {
                return Ok(());
            }
        }
    }
    Ok(())
}

fn written_end(file: &dyn File) -> Result<u64, DiskError> {
    end_before_zeros(file, file.size()?, 0)
}

fn is_archived(source: &Source) -> bool {
    let folder = folder_of(source.path()).file_name().and_then(|name| name.to_str());
    folder.and_then(archive::Name::parse).is_some()
}
