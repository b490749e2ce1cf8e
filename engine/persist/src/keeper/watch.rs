//! Notices that the log's files or the lock are no longer what this server left, and mends the log
//! from memory.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use amber_aof::SegmentId;
use amber_disk::DiskError;
use amber_time::{Now, Uptime};

use super::{Keeper, Mode, SnapshotKind};
use crate::EffectOffset;
use crate::folder::{LiveSegment, Modifications};
use crate::harm::{Harm, Unsound};
use crate::job::{DiskJob, JobResult};
use crate::log::Segment;

const LOOK_EVERY: Duration = Duration::from_millis(250);
const MAX_SCRUBBED_AT_SHUTDOWN: u64 = 32 << 20;

/// The causes of `MISCONF`. The health check shows them, so they name no path.
const NO_NEW_BASE: &str = "its files were removed or damaged, and no new base can be written";
const NO_LOCK: &str = "the data folder was removed or replaced, and cannot be locked again";

#[derive(Default)]
pub(super) struct Watch {
    /// `None` if a look is due at once.
    looked_at: Option<Uptime>,
    /// A look or a piece of a scrub is under way.
    is_inspecting: bool,
    /// What the last look found of the live segment.
    seen: Option<SeenSegment>,
    /// Why the last look could not be made.
    error: Option<String>,
    lock_error: Option<String>,
    lost_log: Option<LostLog>,
    faults: FileFaults,
}

/// The faults that a server has found in its own files.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct FileFaults {
    pub count: u64,
    pub last: Option<Arc<str>>,
}

/// Why the log was given up. Its successor has no base yet.
enum LostLog {
    /// Its files were harmed, and it is being mended.
    Harmed {
        /// The replies that need more wait for the base.
        released: EffectOffset,
        has_failed: bool,
    },
    /// It was closed for other data, which could not be stored. It has every write, so no reply waits.
    Closed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct SeenSegment {
    id: SegmentId,
    len: u64,
    /// `None` if a write of ours may have come between the length and this.
    modified: Option<SystemTime>,
}

pub(crate) struct Looked {
    lock: Result<(), DiskError>,
    was_lock_renewed: bool,
    log: Option<(LiveSegment, Result<Modifications, Unsound>)>,
}

impl Watch {
    pub(super) fn is_mending(&self) -> bool {
        matches!(self.lost_log, Some(LostLog::Harmed { .. }))
    }

    pub(super) fn is_log_closed(&self) -> bool {
        matches!(self.lost_log, Some(LostLog::Closed))
    }

    pub(super) fn has_lock(&self) -> bool {
        self.lock_error.is_none()
    }

    pub(super) fn faults(&self) -> &FileFaults {
        &self.faults
    }

    /// How far replies may go, whatever the log says.
    pub(super) fn release_limit(&self) -> EffectOffset {
        match self.lost_log {
            Some(LostLog::Harmed { released, .. }) => released,
            _ => EffectOffset::MAX,
        }
    }

    /// Why writes must fail, rather than wait for the new base.
    pub(super) fn failure(&self) -> Option<&'static str> {
        let Some(LostLog::Harmed { has_failed, .. }) = self.lost_log else { return None };
        let no_lock = self.lock_error.as_ref().map(|_| NO_LOCK);
        no_lock.or(has_failed.then_some(NO_NEW_BASE))
    }

    pub(super) fn note_failed_base(&mut self) {
        if let Some(LostLog::Harmed { has_failed, .. }) = &mut self.lost_log
            && !*has_failed
        {
            *has_failed = true;
            tracing::error!(
                "Writes are refused until the log has a new base, which is tried every few seconds. \
                 Do not stop the server: memory has the only whole copy of the data"
            );
        }
    }

    /// The new base is in place, or no log is wanted any more. Tells whether it was being mended.
    pub(super) fn end_mending(&mut self) -> bool {
        matches!(self.lost_log.take(), Some(LostLog::Harmed { .. }))
    }

    pub(super) fn count_fault(&mut self, fault: String) {
        self.faults.count += 1;
        self.faults.last = Some(fault.into());
    }

    pub(super) fn end_inspection(&mut self) {
        self.is_inspecting = false;
    }
}

impl Keeper {
    /// A look at the files, or a piece of a scrub. Each is short, and only one is out at a time.
    pub fn next_inspection(&mut self, now: Now) -> Option<DiskJob> {
        if self.watch.is_inspecting {
            return None;
        }
        let job = self.next_look(now).or_else(|| self.next_scrub_piece(now));
        self.watch.is_inspecting = job.is_some();
        job
    }

    /// How long it is until [`next_inspection`](Self::next_inspection) may have something.
    pub fn until_inspection(&self, now: Now) -> Duration {
        let since_look = self.watch.looked_at.map_or(LOOK_EVERY, |at| now.uptime - at);
        let until_look = LOOK_EVERY.saturating_sub(since_look);
        self.scrubs.until_next_piece(now).map_or(until_look, |until| until.min(until_look))
    }

    /// Before a shutdown, after which memory can mend nothing: has the files looked at once more,
    /// and read without a pause if they are small or somebody has written to them.
    pub fn inspect_now(&mut self) {
        self.watch.looked_at = None;
        if self.log.size() <= MAX_SCRUBBED_AT_SHUTDOWN {
            self.scrubs.suspect_log();
        }
        self.scrubs.hurry();
    }

    /// No look has begun since the start, or since [`inspect_now`](Self::inspect_now).
    pub fn is_look_urgent(&self) -> bool {
        self.watch.looked_at.is_none()
    }

    /// What [`inspect_now`](Self::inspect_now) asked for is done.
    pub fn is_inspected(&self) -> bool {
        let awaits_scrub = self.mode == Mode::On && self.scrubs.is_log_suspect();
        self.watch.looked_at.is_some() && !self.watch.is_inspecting && !awaits_scrub
    }

    fn next_look(&mut self, now: Now) -> Option<DiskJob> {
        if self.watch.looked_at.is_some_and(|at| now.uptime - at < LOOK_EVERY) {
            return None;
        }
        self.watch.looked_at = Some(now.uptime);
        let live = self.watched_segment().map(|segment| {
            let seen = self.watch.seen.filter(|seen| seen.id == segment.id);
            let new_frames = seen.map_or(0, |seen| seen.len)..segment.len;
            LiveSegment { id: segment.id, new_frames, max_size: segment.max_size }
        });
        let folder = self.folder.clone();
        Some(DiskJob::new(move || {
            let lock = folder.claim.confirm();
            let was_lock_renewed = folder.claim.take_renewed();
            let log = live.map(|live| {
                let found = folder.look(&live);
                (live, found)
            });
            JobResult::Looked(Looked { lock, was_lock_renewed, log })
        }))
    }

    /// The segment of a log that is on, and how much has been written to it.
    pub(super) fn live_segment(&self) -> Option<(SegmentId, u64)> {
        self.watched_segment().map(|segment| (segment.id, segment.len))
    }

    fn watched_segment(&self) -> Option<&Segment> {
        self.log.segment().filter(|_| self.mode == Mode::On && !self.log.is_branch_next())
    }

    pub(super) fn is_reading_log(&self) -> bool {
        self.watch.is_inspecting
    }

    pub(super) fn finish_look(&mut self, looked: Looked) {
        self.watch.end_inspection();
        self.note_lock(looked.lock, looked.was_lock_renewed);
        let Some((live, found)) = looked.log else { return };
        if self.live_segment().is_none_or(|(id, _)| id != live.id) {
            return;
        }
        match found {
            Ok(modifications) => self.note_sound(&live, &modifications),
            Err(Unsound::Harmed(harm)) => self.mend(&harm),
            Err(Unsound::Unknown(error)) => {
                if self.watch.error.replace(error.to_string()).is_none() {
                    tracing::warn!("The log's files cannot be checked for now: {error}");
                }
            }
        }
    }

    fn note_lock(&mut self, lock: Result<(), DiskError>, was_renewed: bool) {
        let folder = self.folder.data_folder.display();
        if was_renewed {
            let fault = format!("{folder} or its lock file was removed, replaced or moved");
            tracing::warn!("{fault}. The folder is locked again");
            self.watch.count_fault(fault);
        }
        let was_lost = self.watch.lock_error.is_some();
        self.watch.lock_error = lock.err().map(|error| error.to_string());
        if let Some(error) = self.watch.lock_error.clone().filter(|_| !was_lost) {
            tracing::error!(
                "Nothing is saved in {folder} until it can be locked again: {error}. Stop any other \
                 server there, and let this one's user write to the folder and its lock file"
            );
            self.watch.count_fault(error);
        }
    }

    fn note_sound(&mut self, live: &LiveSegment, modifications: &Modifications) {
        let len = live.new_frames.end;
        let is_still = self.log.is_still() && self.live_segment() == Some((live.id, len));
        let has_grown = self.log.segment().is_some_and(|segment| segment.max_size != live.max_size);
        if let Some(path) = modifications.overlong.clone().filter(|_| is_still && !has_grown) {
            return self.mend(&Harm::Edited(path));
        }
        let modified = modifications.of_live_segment.filter(|_| is_still);
        let seen = SeenSegment { id: live.id, len, modified };
        let was_written_by_others = self.watch.seen.replace(seen).is_some_and(|before| {
            (before.id, before.len) == (seen.id, seen.len)
                && before.modified.zip(modified).is_some_and(|(then, now)| then != now)
        });
        if was_written_by_others || modifications.of_closed_file {
            self.scrubs.suspect_log();
        }
        self.watch.error = None;
    }

    /// The base of [`replace_log`](Self::replace_log) has failed. Writes are refused until the old
    /// data has a log again.
    pub(crate) fn note_failed_replacement(&mut self) {
        if self.mode == Mode::Starting {
            self.watch.lost_log.get_or_insert(LostLog::Closed);
        }
    }

    /// Gives the log up, and has a new one begun. A crash would lose what is written meanwhile, so
    /// no reply tells of that until the new base is in place.
    pub(super) fn mend(&mut self, harm: &Harm) {
        tracing::error!(
            "{harm}. Memory has all the data, and the log is written anew from it. Writes wait until \
             that is done"
        );
        self.watch.count_fault(harm.to_string());
        self.watch.lost_log =
            Some(LostLog::Harmed { released: self.log.released, has_failed: false });
        self.mode = Mode::Starting;
        self.postpone(SnapshotKind::Save);
        self.abort(SnapshotKind::Rewrite);
        self.log.abandon();
        self.schedule(SnapshotKind::Rewrite);
    }
}
