//! The state machine that keeps a data folder in step with memory.

mod backup;
mod history;
mod identity;
mod member;
mod order;
mod replay_time;
mod schedule;
mod scrubs;
mod snapshot;
mod watch;

use std::path::PathBuf;
use std::sync::Arc;

use amber_aof::MemberLog;
use amber_disk::DiskError;
use amber_resp::Position;
use amber_time::{Now, Uptime};

use crate::EffectOffset;
use crate::folder::{Archived, BackupFolder, DumpFile, LogFolder};
use crate::harm::Harm;
use crate::job::{DiskJob, Done, JobResult};
use crate::log::{ClockSteps, Entries, Log};
use crate::{Dataset, Settings, SyncPolicy};
use backup::Backup;
pub(crate) use backup::BackupStep;
pub use backup::{BackupError, BackupState, BackupStatus};
use history::History;
pub use member::{FoundMember, LogReload};
pub use order::Order;
pub(crate) use replay_time::ReplayTime;
pub use schedule::Attempts;
pub(crate) use scrubs::Piece;
pub use scrubs::Scrubbed;
use scrubs::Scrubs;
use snapshot::Task;
pub use snapshot::{NotNow, SnapshotKind};
pub use watch::FileFaults;
pub(crate) use watch::Looked;
use watch::Watch;

/// Whether the log is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Off,
    /// It was turned on, or its files were harmed, and it has no base yet. Nothing counts as durable.
    Starting,
    On,
}

/// How far the stream of effects is secured.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// Replies that need no more than this may be sent.
    pub released: EffectOffset,
    /// What survives a power cut. `None` unless the log is on.
    pub durable: Option<EffectOffset>,
    /// Why the log takes no new writes.
    pub trouble: Option<Arc<str>>,
    /// Replies that need more than `released` must fail as well, rather than wait.
    pub stuck: bool,
}

/// Why new writes must be refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WriteRefusal {
    /// With the [`trouble`](Progress::trouble).
    LogFailed(Arc<str>),
    SaveFailed,
    /// The log was closed for other data that could not be stored, and has no new base yet.
    LogClosed,
}

/// For `INFO`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status {
    pub log_size: u64,
    pub base_size: u64,
    pub queued_bytes: usize,
    /// Effects that are written and not yet synced, and when the oldest was written.
    pub unsynced_bytes: u64,
    pub unsynced_since: Option<Uptime>,
    pub syncing: bool,
    /// Commits whose replies waited for a slow sync under `everysec`.
    pub delays: u64,
    /// [`Dataset::changes`] at the cut of the last dump.
    pub saved_changes: u64,
    /// When the last dump was published, or the data loaded.
    pub saved_at: Now,
    pub archived: Archived,
    /// The last look at the archive has failed.
    pub archive_failed: bool,
    pub clock_steps: ClockSteps,
    /// The log is being written anew, as its files were harmed.
    pub is_mending: bool,
    pub has_lock: bool,
    pub file_faults: FileFaults,
    pub scrubbed: Scrubbed,
}

/// Decides what is written, synced and renamed when, and which replies may go.
///
/// Methods that take a [`Dataset`] are called under the lock on the data, and do no I/O. The I/O
/// comes as jobs from [`next_write`](Self::next_write), [`next_log_job`](Self::next_log_job),
/// [`next_chore`](Self::next_chore) and [`next_inspection`](Self::next_inspection). Jobs that are
/// out at the same time may run in any order.
pub struct Keeper {
    pub(crate) folder: Arc<LogFolder>,
    settings: Settings,
    mode: Mode,
    log: Log,
    base_size: u64,
    segments: usize,
    replay_time: ReplayTime,
    save: Option<Task>,
    rewrite: Option<Task>,
    saves: Attempts,
    rewrites: Attempts,
    saved_changes: u64,
    saved_at: Now,
    /// Other data has taken the place of what was loaded or saved.
    is_dump_superseded: bool,
    history: History,
    watch: Watch,
    scrubs: Scrubs,
    backup: Backup,
    found_member_log: Option<MemberLog>,
    /// Drafts that will not be published.
    litter: Vec<PathBuf>,
    discarding: bool,
    is_doing_chore: bool,
    ids: fastrand::Rng,
}

impl Keeper {
    /// With the log off.
    pub(crate) fn new(
        folder: Arc<LogFolder>,
        backup_folder: &str,
        settings: Settings,
        seed: u64,
        now: Now,
    ) -> Self {
        Self {
            backup: Backup::new(BackupFolder::new(folder.clone(), backup_folder)),
            folder,
            settings,
            mode: Mode::Off,
            log: Log::default(),
            base_size: 0,
            segments: 0,
            replay_time: ReplayTime::default(),
            save: None,
            rewrite: None,
            saves: Attempts::default(),
            rewrites: Attempts::default(),
            saved_changes: 0,
            saved_at: now,
            is_dump_superseded: false,
            history: History::default(),
            watch: Watch::default(),
            scrubs: Scrubs::new(now),
            found_member_log: None,
            litter: Vec::new(),
            discarding: false,
            is_doing_chore: false,
            ids: fastrand::Rng::with_seed(seed),
        }
    }

    /// Goes on with a log that start-up has opened.
    pub(crate) fn resume(
        &mut self,
        log: Log,
        base_size: u64,
        segments: usize,
        replay_time: ReplayTime,
    ) {
        self.mode = Mode::On;
        self.log = log;
        self.base_size = base_size;
        self.segments = segments;
        self.replay_time = replay_time;
    }

    /// Notes that the data is as it was loaded or saved.
    pub fn note_saved(&mut self, changes: u64, now: Now) {
        self.saved_changes = changes;
        self.saved_at = now;
        self.is_dump_superseded = false;
    }

    pub(crate) fn draw_id(&mut self) -> u64 {
        self.ids.u64(..)
    }

    pub(crate) fn dump(&self) -> DumpFile {
        DumpFile::new(&self.folder.disk, &self.folder.data_folder, &self.settings.dump_name)
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn configure(&mut self, settings: Settings, now: Now) {
        self.history.is_urgent |= settings.history != self.settings.history;
        self.settings = settings;
        self.log.release(self.settings.sync, now);
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// Asks for a new log. It begins with the next rewrite, which is due at once.
    pub fn turn_on(&mut self) {
        if self.mode == Mode::Off {
            self.mode = Mode::Starting;
            self.rewrites.scheduled = true;
        }
    }

    /// Syncs and closes the log, and gives up any rewrite. Its files stay.
    pub fn turn_off(&mut self, data: &mut dyn Dataset) {
        if self.mode != Mode::Off {
            self.mode = Mode::Off;
            self.rewrites.scheduled = false;
            self.watch.end_mending();
            self.collect(data);
            self.log.record_effects(data, false);
            self.abort(SnapshotKind::Rewrite);
            self.log.close();
        }
    }

    /// Queues the effects recorded so far for the next frame, and returns the offset of their end.
    pub fn collect(&mut self, data: &mut dyn Dataset) -> EffectOffset {
        self.log.collect(data)
    }

    /// Has all effects so far synced without delay, whatever the policy, and returns their end.
    pub fn flush(&mut self, data: &mut dyn Dataset) -> EffectOffset {
        let end = self.collect(data);
        self.log.want_synced(end);
        end
    }

    /// The position that the log will tell, once all that is queued is written.
    pub fn position(&self) -> Option<Position> {
        self.log.position
    }

    /// A member's replicas do not resume after its restart, as its frames are the group's.
    pub(crate) fn logs_positions(&self) -> bool {
        self.mode == Mode::On && self.log.entries().is_none()
    }

    pub fn progress(&self) -> Progress {
        let no_base = self.watch.failure();
        let unwritable = self.log.trouble.as_ref().map(|trouble| trouble.cause.clone());
        let entries = self.log.entries();
        let released = self.log.released.min(self.watch.release_limit());
        Progress {
            released: entries.map_or(released, Entries::released),
            durable: (self.mode == Mode::On).then_some(self.log.synced),
            trouble: no_base.map(Arc::from).or(unwritable),
            stuck: no_base.is_some()
                || self.log.is_stuck()
                || entries.is_some_and(Entries::has_lost_effects),
        }
    }

    pub fn write_refusal(&self) -> Option<WriteRefusal> {
        if let Some(cause) = self.progress().trouble {
            Some(WriteRefusal::LogFailed(cause))
        } else if self.saves.failures > 0
            && self.settings.failed_save_stops_writes
            && self.has_save_rules()
        {
            Some(WriteRefusal::SaveFailed)
        } else {
            self.watch.is_log_closed().then_some(WriteRefusal::LogClosed)
        }
    }

    pub fn status(&self) -> Status {
        Status {
            log_size: self.log.size(),
            base_size: self.base_size,
            queued_bytes: self.log.queued_bytes(),
            unsynced_bytes: self.log.unsynced_bytes(),
            unsynced_since: self.log.unsynced_since(),
            syncing: self.log.is_syncing(),
            delays: self.log.delays,
            saved_changes: self.saved_changes,
            saved_at: self.saved_at,
            archived: self.history.archived,
            archive_failed: self.history.error.is_some(),
            clock_steps: self.log.stamps.steps(),
            is_mending: self.watch.is_mending(),
            has_lock: self.watch.has_lock(),
            file_faults: self.watch.faults().clone(),
            scrubbed: self.scrubs.scrubbed(),
        }
    }

    pub fn reset_counts(&mut self) {
        self.saves.begun = 0;
        self.rewrites.begun = 0;
        self.log.delays = 0;
    }

    /// No cut, close or removal is outstanding.
    pub fn is_settled(&self) -> bool {
        self.log.is_settled() && self.litter.is_empty() && !self.discarding
    }

    /// The memory that holds effects on their way to the log, or is kept for the next ones.
    pub fn buffer_bytes(&self) -> usize {
        self.log.buffer_bytes()
    }

    /// Whether effects are queued. If no write takes them, a log job has to come first.
    pub fn has_queued(&self) -> bool {
        self.log.has_queued()
    }

    /// One frame of the queued effects. It makes no sync, so a serving thread may run it.
    pub fn next_write(&mut self, now: Now) -> Option<DiskJob> {
        self.log.next_write(&self.settings, now, false)
    }

    /// The sync that is due, for a thread that wants no other job.
    pub fn next_sync(&mut self, now: Now) -> Option<DiskJob> {
        self.log.next_sync(self.settings.sync, now)
    }

    /// A sync, a write or a change of segment. Some fall due with time: ask about every 50 ms.
    pub fn next_log_job(&mut self, now: Now) -> Option<DiskJob> {
        // A base that is being published may be about to list the segment that a close would remove.
        let may_switch = !self.rewrite.as_ref().is_some_and(Task::is_publishing);
        // A look or a scrub would take a segment that is cut short for a harmed one.
        let may_switch = may_switch && !(self.log.is_branch_next() && self.is_reading_log());
        self.next_sync(now)
            .or_else(|| self.log.next_write(&self.settings, now, true))
            .or_else(|| may_switch.then(|| self.log.next_switch(&self.folder, now))?)
    }

    /// Publishes a snapshot, or removes files. It can take long, and no commit waits for it.
    /// Only one may be out at a time. Some fall due with time: ask about every second.
    pub fn next_chore(&mut self, now: Now) -> Option<DiskJob> {
        let chore = self.choose_chore(now);
        self.is_doing_chore |= chore.is_some();
        chore
    }

    /// A chore is out, so files may be renamed or removed at any moment.
    pub(crate) fn is_doing_chore(&self) -> bool {
        self.is_doing_chore
    }

    fn choose_chore(&mut self, now: Now) -> Option<DiskJob> {
        if let Some(draft) = self.litter.pop() {
            self.discarding = true;
            let folder = self.folder.clone();
            return Some(DiskJob::new(move || {
                folder.discard(&draft);
                JobResult::Discarded
            }));
        }
        self.next_dump_publication(now)
            .or_else(|| self.next_base_publication(now))
            .or_else(|| self.next_judgement())
            .or_else(|| self.next_trim(now))
            .or_else(|| self.next_backup_job(now))
    }

    /// Whether [`next_chore`](Self::next_chore) may have something, now or as the log advances.
    pub fn has_chores(&self) -> bool {
        !self.litter.is_empty()
            || self.history.is_urgent
            || self.scrubs.has_suspects()
            || self.has_backup_chores()
            || self.save.iter().chain(&self.rewrite).any(Task::is_written)
    }

    /// An error is a failed sync of the log, and the process must exit: the kernel may have dropped
    /// the pages, and a second sync would succeed without them.
    pub fn finish(&mut self, done: Done, now: Now) -> Result<(), DiskError> {
        if done.0.is_of_chore() {
            self.is_doing_chore = false;
        }
        match done.0 {
            JobResult::Written(written) => {
                if written.found_disk_full() {
                    self.history.note_full();
                }
                self.log.finish_write(written, self.settings.sync, now);
            }
            JobResult::Synced(result) => result.map(|()| self.log.finish_sync())?,
            JobResult::Opened(_, Ok(segment)) => {
                self.segments += 1;
                self.log.finish_cut(Some(segment));
            }
            JobResult::Opened(id, Err(failure)) => {
                let error = failure.survive()?;
                self.log.finish_cut(None);
                self.cut_failed(id, error, now);
            }
            JobResult::Closed(result) => result.map(|()| self.log.finish_close())?,
            JobResult::Stepped(Ok(branched)) => {
                if branched.is_some() {
                    self.segments += 1;
                    // Its plan may have what was discarded.
                    self.scrubs.end_log();
                }
                self.log.finish_step(branched, now);
            }
            JobResult::Stepped(Err(failure)) => {
                let error = failure.survive()?;
                // No look is made while a branch is due.
                if self.mode == Mode::On && self.log.is_branch_next() && error.is_not_found() {
                    self.mend(&Harm::Missing(error.path.clone()));
                }
                self.log.fail_step(error, now);
            }
            JobResult::DumpPublished(result) => {
                self.end(SnapshotKind::Save, result.map_err(Into::into), now);
            }
            JobResult::BasePublished(Ok((size, archived))) => {
                self.history.note_trimmed(archived);
                self.base_size = size;
                self.segments = 1;
                self.log.rebased(size);
                self.end(SnapshotKind::Rewrite, Ok(()), now);
            }
            JobResult::BasePublished(Err(failure)) => {
                self.end(SnapshotKind::Rewrite, Err(failure.survive()?.into()), now);
            }
            JobResult::Trimmed(result) => self.history.note_trimmed(result),
            JobResult::Discarded => self.discarding = false,
            JobResult::Backup(step) => self.finish_backup_job(step, now),
            JobResult::Abandoned => self.log.forget_segment(),
            JobResult::Looked(looked) => self.finish_look(looked),
            JobResult::Scrubbed(piece) => self.finish_scrub_piece(piece, now),
            JobResult::Judged(judged) => self.finish_judgement(judged),
        }
        self.log.release(self.settings.sync, now);
        Ok(())
    }

    /// Runs every job that is due on this thread. No other may be out. Errors are [`finish`](Self::finish)'s.
    pub fn run_jobs(&mut self, now: Now) -> Result<(), DiskError> {
        while let Some(job) = self.next_log_job(now).or_else(|| self.next_chore(now)) {
            self.finish(job.run(), now)?;
        }
        Ok(())
    }

    pub fn syncs_every_commit(&self) -> bool {
        self.settings.sync == SyncPolicy::Always
    }
}
