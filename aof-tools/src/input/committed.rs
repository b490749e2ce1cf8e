//! The part of a group member's log that is committed.
//!
//! A new leader may cut off what follows, so no reading goes on to that.

use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use amber_aof::{CommittedEnd, EntryId, SegmentId, Source, Uncommitted};
use amber_cli::{Failure, no_scratch, warn};
use amber_disk::{DiskError, RealDisk};
use amber_text::{Counted, Size, Time};
use serde::Serialize;

use super::{View, read_manifest};
use crate::shown;

/// How long a running member has to record that its last entries are committed.
const PATIENCE: Duration = Duration::from_secs(3);

static INCLUDES_UNCOMMITTED: AtomicBool = AtomicBool::new(false);

#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct UncommittedArgs {
    /// Also read the writes that a group's stopped member does not know to be committed
    #[arg(long, global = true, display_order = 901)]
    include_uncommitted: bool,
}

impl UncommittedArgs {
    /// Has every log of this process read that way.
    pub fn install(&self) {
        INCLUDES_UNCOMMITTED.store(self.include_uncommitted, Ordering::Relaxed);
    }
}

pub(crate) fn includes_uncommitted() -> bool {
    INCLUDES_UNCOMMITTED.load(Ordering::Relaxed)
}

/// A member's log as if it ended with its last committed entry.
pub(super) struct Committed {
    pub(super) end: CommittedEnd,
    pub(super) view: View,
}

impl Committed {
    pub(super) fn new(whole: &View, source: &Source, end: CommittedEnd) -> Result<Self, Failure> {
        let mut view = whole.clone();
        view.shorten(&end.path, end.offset)?;
        if !end.later_segments.is_empty()
            && let Some(mut manifest) = read_manifest(whole, source)
        {
            manifest.segments.truncate(manifest.segments.len() - end.later_segments.len());
            let mut file = tempfile::tempfile().map_err(no_scratch)?;
            file.write_all(&manifest.encode()).map_err(no_scratch)?;
            view.add(source.path().to_owned(), Arc::new(file), None);
        }
        Ok(Self { end, view })
    }
}

/// The wait for the entries that a member had when its log was first looked at. They may have been
/// acknowledged, as a member records a commit only in its next frame.
pub(super) struct CommitWait {
    deadline: Instant,
    /// `None` before the first look.
    awaited: Option<EntryId>,
}

impl CommitWait {
    pub(super) fn brief() -> Self {
        Self { deadline: Instant::now() + PATIENCE, awaited: None }
    }

    pub(super) fn none() -> Self {
        Self { deadline: Instant::now(), awaited: None }
    }

    /// The uncommitted entries, unless they are all newer than the first look.
    pub(super) fn outstanding(&mut self, end: &CommittedEnd) -> Option<Uncommitted> {
        let uncommitted = end.uncommitted?;
        let awaited = *self.awaited.get_or_insert(uncommitted.last);
        (uncommitted.first <= awaited).then_some(uncommitted)
    }

    pub(super) fn is_over(&self) -> bool {
        Instant::now() >= self.deadline
    }
}

/// The end of a log that was not known to be committed, even after a wait.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct UncommittedTail {
    file: String,
    offset: u64,
    entries: u64,
    bytes: u64,
    since: Time,
}

impl UncommittedTail {
    pub(super) fn new(end: &CommittedEnd, uncommitted: Uncommitted) -> Self {
        let Uncommitted { entries, bytes, since_ms, .. } = uncommitted;
        let since = Time(since_ms as i64);
        Self { file: shown(&end.path), offset: end.offset, entries, bytes, since }
    }

    /// Once, however often the log is opened.
    pub(super) fn tell(&self, is_running: bool) {
        static TOLD: Once = Once::new();
        let consequence = match (includes_uncommitted(), is_running) {
            (true, _) => "That is included, though it may never have been acknowledged",
            (false, true) => "That is left out. See whether `GROUP INFO` shows a quorum",
            (false, false) => {
                "That is left out, though it may have been acknowledged. Use another member, or \
                 if the majority is lost, pass --include-uncommitted"
            }
        };
        TOLD.call_once(|| warn(format_args!("aof-tools: note: {self}. {consequence}")));
    }
}

impl std::fmt::Display for UncommittedTail {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { file, offset, since, .. } = self;
        let (frames, size) = (Counted(self.entries, "frame"), Size(self.bytes));
        write!(
            f,
            "{file} is not known to be committed from byte {offset} on: {frames} with {size}, since \
             {since}"
        )
    }
}

/// How far one segment of a running member is committed, as that moves on.
#[derive(Clone)]
pub(crate) struct CommitWatch {
    source: Source,
    last: CommittedEnd,
    /// The furthest so far. A cut can take away the frame that told of it.
    end: u64,
}

impl CommitWatch {
    pub(super) fn new(source: Source, last: CommittedEnd) -> Self {
        Self { source, end: last.offset, last }
    }

    pub(crate) fn segment(&self) -> SegmentId {
        self.last.segment
    }

    pub(crate) fn end(&self) -> u64 {
        self.end
    }

    /// The segments after this one, which may yet be discarded.
    pub(crate) fn later_segments(&self) -> &[(SegmentId, PathBuf)] {
        &self.last.later_segments
    }

    /// The time, up to `now`, before which every write in the log is committed.
    pub(crate) fn complete_until(&self, now: Time) -> Time {
        self.last.uncommitted.map_or(now, |first| now.min(Time(first.since_ms as i64)))
    }

    /// Looks again, and tells whether the committed part still ends in this segment. If not, only
    /// the log as a whole can tell what became of it.
    pub(crate) fn advance(&mut self) -> Result<bool, DiskError> {
        let found = match CommittedEnd::find(&RealDisk, &self.source, Some(&self.last)) {
            Err(error) if error.is_not_found() => None,
            found => found?,
        };
        let Some(found) = found.filter(|found| found.segment == self.segment()) else {
            return Ok(false);
        };
        self.end = self.end.max(found.offset);
        self.last = found;
        Ok(true)
    }
}
