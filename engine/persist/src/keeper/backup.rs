//! A backup, from `BACKUP START` until its files are removed.
//!
//! It shares no file with the log. Its base is written in a rewrite's turn, and its segment gets a
//! copy of the effects. So it goes on whether the log is off, rewritten or mended.

use std::mem;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use amber_aof::SegmentId;
use amber_disk::{DiskError, File, mode};
use amber_time::{Now, Uptime};

use super::{Keeper, Mode, NotNow, Order, SnapshotKind};
use crate::folder::{BackupFolder, BaseDraft, Left, PublishedBase};
use crate::job::{DiskJob, JobResult};
use crate::{Dataset, EffectOffset};

/// The copied effects are written when there are so many bytes of them, or after so long.
const APPEND_AFTER_BYTES: usize = 1 << 20;
const APPEND_AFTER: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BackupState {
    Idle,
    /// It waits for another snapshot to end.
    Pending,
    Snapshotting,
    /// The base is in place, and writes are being added.
    Incrementing,
    Sealed,
    Failed,
}

impl BackupState {
    pub fn is_in_progress(self) -> bool {
        matches!(self, Self::Pending | Self::Snapshotting | Self::Incrementing)
    }
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BackupStatus {
    pub state: BackupState,
    pub error: Option<String>,
    /// In Unix seconds, and 0 until it has happened.
    pub began: u64,
    pub sealed: u64,
    /// Those that will not change any more.
    pub files: Vec<PathBuf>,
}

/// Why a `BACKUP` command has not done its job.
#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error("a backup is in progress")]
    InProgress,
    #[error("no backup is in progress")]
    NotInProgress,
    #[error("a sealed backup exists")]
    AlreadySealed,
    #[error("no backup is ready to be sealed")]
    NotReady,
    #[error("a backup cannot be sealed inside a transaction, as it would hold only a part of it")]
    InTransaction,
    #[error(
        "the backup's folder is not empty: it has {}. Run BACKUP CLEANUP, and move away what that \
         leaves",
        .0.display()
    )]
    NotEmpty(PathBuf),
    #[error("backupdirname names the data folder or the log's. Restart with a folder of its own")]
    SharedFolder,
    #[error(transparent)]
    NotNow(#[from] NotNow),
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error("{0}")]
    Failed(String),
}

pub(super) struct Backup {
    folder: Arc<BackupFolder>,
    stage: Stage,
    began: u64,
    sealed: u64,
    /// A job is out. No other backup begins meanwhile, so a result is never taken for another's.
    is_working: bool,
    owes_clearing: bool,
    /// Files without a name, which a job has yet to close.
    removed: Vec<Box<dyn File>>,
}

enum Stage {
    Idle,
    Pending,
    Open(OpenBackup),
    /// `backup-sealed-ttl` counts from `since`, if it holds for this backup.
    Sealed {
        files: Vec<PathBuf>,
        since: Option<Uptime>,
    },
    Removing,
    Failed(String),
}

struct OpenBackup {
    id: SegmentId,
    /// The base has the effects up to here.
    cut: EffectOffset,
    base: Base,
    segment_len: u64,
    appended_at: Uptime,
    is_sealing: bool,
}

enum Base {
    /// A child or a job has it.
    Awaited,
    Written(BaseDraft),
    Published(PublishedBase),
}

/// What a job of the backup has done.
pub(crate) enum BackupStep {
    Appended(u64),
    BasePublished(PublishedBase),
    Sealed(Vec<PathBuf>),
    Failed(DiskError),
    Cleared(Result<Vec<Box<dyn File>>, DiskError>),
}

impl Backup {
    pub(super) fn new(folder: BackupFolder) -> Self {
        Self {
            folder: Arc::new(folder),
            stage: Stage::Idle,
            began: 0,
            sealed: 0,
            is_working: false,
            owes_clearing: false,
            removed: Vec::new(),
        }
    }

    fn state(&self) -> BackupState {
        match &self.stage {
            Stage::Idle => BackupState::Idle,
            Stage::Pending => BackupState::Pending,
            Stage::Open(OpenBackup { base: Base::Published(_), .. }) => BackupState::Incrementing,
            Stage::Open(_) => BackupState::Snapshotting,
            Stage::Sealed { .. } | Stage::Removing => BackupState::Sealed,
            Stage::Failed(_) => BackupState::Failed,
        }
    }

    fn job(&mut self, work: impl FnOnce(&BackupFolder) -> BackupStep + Send + 'static) -> DiskJob {
        self.is_working = true;
        let folder = self.folder.clone();
        DiskJob::new(move || JobResult::Backup(work(&folder)))
    }
}

/// What the policy asks.
impl Keeper {
    pub fn backup_status(&self) -> BackupStatus {
        let Backup { stage, began, sealed, .. } = &self.backup;
        let files = match stage {
            Stage::Open(OpenBackup { base: Base::Published(base), .. }) => vec![base.path.clone()],
            Stage::Sealed { files, .. } => files.clone(),
            _ => Vec::new(),
        };
        let error = if let Stage::Failed(cause) = stage { Some(cause.clone()) } else { None };
        BackupStatus { state: self.backup_state(), error, began: *began, sealed: *sealed, files }
    }

    pub fn backup_state(&self) -> BackupState {
        self.backup.state()
    }

    pub(crate) fn backup_folder(&self) -> Arc<BackupFolder> {
        self.backup.folder.clone()
    }

    /// No job is changing the backup's folder, and no seal or removal is outstanding.
    pub(crate) fn is_backup_settled(&self) -> bool {
        let is_sealing = matches!(&self.backup.stage, Stage::Open(open) if open.is_sealing);
        !self.backup.is_working && !self.backup.owes_clearing && !is_sealing
    }

    /// Takes up what an earlier run has left. A backup's trouble keeps no server from starting.
    /// `preloaded` is a file that only an operator may remove.
    pub(crate) fn resume_backup(&mut self, preloaded: Option<&Path>, now: Now) {
        let backup = &mut self.backup;
        match backup.folder.tidy() {
            Ok(None) => {}
            Ok(Some(Left::Unsealed)) => {
                backup.stage = Stage::Failed("the server stopped before the seal".into());
            }
            Ok(Some(Left::Sealed { files, began, sealed })) => {
                let is_kept =
                    preloaded.is_some_and(|file| backup.folder.holds(file).unwrap_or(true));
                backup.stage = Stage::Sealed { files, since: (!is_kept).then_some(now.uptime) };
                backup.began = unix_seconds(began);
                backup.sealed = unix_seconds(sealed);
            }
            Err(error) => {
                tracing::warn!("The last backup cannot be used: {error}");
                backup.stage = Stage::Failed(error.to_string());
            }
        }
    }

    /// Its folder is ready. It begins once it [is due](Self::is_backup_due).
    pub(crate) fn request_backup(&mut self, now: Now) {
        self.backup.stage = Stage::Pending;
        self.backup.began = now.unix_millis() as u64 / 1000;
        self.backup.sealed = 0;
    }

    /// A log that lacks its base goes first, as replies may be waiting for that.
    pub(crate) fn is_backup_due(&self) -> bool {
        matches!(self.backup.stage, Stage::Pending)
            && self.is_backup_settled()
            && self.mode != Mode::Starting
            && self.make_way(false).is_ok()
    }

    /// Marks the cut of a backup that is due, as [`begin`](Self::begin) does for other snapshots.
    pub(crate) fn begin_backup(&mut self, data: &mut dyn Dataset, now: Now) -> Order {
        let folder = self.backup.folder.path.clone();
        let order = Order { folder, mode: mode::PRIVATE_FILE, ..self.order_base_of(data, now) };
        let cut = self.flush(data);
        self.log.begin_copy(data);
        self.backup.stage = Stage::Open(OpenBackup {
            id: SegmentId::new(order.id),
            cut,
            base: Base::Awaited,
            segment_len: 0,
            appended_at: now.uptime,
            is_sealing: false,
        });
        self.take_up_backup(&order, now);
        order
    }

    /// Whether the effects up to `end` are as safe as the log can make them, if there is one.
    pub(crate) fn is_synced_to(&self, end: EffectOffset) -> bool {
        let progress = self.progress();
        progress.released >= end && progress.durable.is_none_or(|durable| durable >= end)
    }

    /// Ends the backup at the effects collected so far. The data must not change until it
    /// [is settled](Self::is_backup_settled).
    pub(crate) fn seal_backup(&mut self) {
        if let (Stage::Open(open), Some(copy)) = (&mut self.backup.stage, self.log.copy_mut()) {
            open.is_sealing = true;
            copy.close();
        }
    }

    /// Does nothing unless one is in progress.
    pub(crate) fn fail_backup(&mut self, cause: &str) {
        if self.backup_state().is_in_progress() {
            tracing::warn!("The backup has ended without a seal: {cause}");
            self.close_backup(Stage::Failed(cause.into()));
        }
    }

    /// The effects no longer lead from a base to the data. A backup that has no base yet can go on.
    pub(crate) fn break_backup(&mut self, cause: &str) {
        if matches!(self.backup.stage, Stage::Open(_)) {
            self.fail_backup(cause);
        }
    }

    /// For a backup that is not in progress.
    pub(crate) fn remove_backup(&mut self) {
        self.close_backup(Stage::Removing);
    }

    fn close_backup(&mut self, next: Stage) {
        self.backup.stage = next;
        self.backup.owes_clearing = true;
        self.log.end_copy();
        if self.is_writing_backup_base() {
            self.abort(SnapshotKind::Rewrite);
        }
    }

    /// Whether the log or a backup has the data record its effects.
    pub(crate) fn records_effects(&self) -> bool {
        self.mode != Mode::Off || self.log.records_for_copy()
    }

    /// Effects are recorded for nobody, now that a backup has ended.
    pub(crate) fn records_in_vain(&self) -> bool {
        self.log.records_in_vain()
    }

    pub(crate) fn stop_recording_in_vain(&mut self, data: &mut dyn Dataset) {
        self.log.stop_recording_in_vain(data);
    }
}

/// The base's child, and the jobs.
impl Keeper {
    pub(super) fn backup_base_written(&mut self, draft: BaseDraft) {
        if let Stage::Open(open) = &mut self.backup.stage {
            open.base = Base::Written(draft);
        }
    }

    /// Its child has had to make way for something more urgent.
    pub(super) fn postpone_backup(&mut self) {
        if matches!(self.backup.stage, Stage::Open(_)) {
            self.close_backup(Stage::Pending);
        }
    }

    pub(super) fn has_backup_chores(&self) -> bool {
        match &self.backup.stage {
            Stage::Open(open) => {
                open.is_sealing
                    || (matches!(open.base, Base::Written(_)) && self.is_synced_to(open.cut))
                    || self.log.copied_bytes() >= APPEND_AFTER_BYTES
            }
            _ => self.backup.owes_clearing,
        }
    }

    pub(super) fn next_backup_job(&mut self, now: Now) -> Option<DiskJob> {
        let ttl = self.settings.sealed_backup_ttl;
        if let Stage::Sealed { since: Some(since), .. } = self.backup.stage
            && !ttl.is_zero()
            && now.uptime - since >= ttl
        {
            tracing::info!("Removing the sealed backup, which is older than backup-sealed-ttl");
            self.remove_backup();
        }
        if mem::take(&mut self.backup.owes_clearing) {
            return Some(self.backup.job(|folder| BackupStep::Cleared(folder.clear())));
        }
        if !self.backup.removed.is_empty() {
            let removed = mem::take(&mut self.backup.removed);
            return Some(DiskJob::new(move || {
                drop(removed);
                JobResult::Discarded
            }));
        }
        self.next_backup_publication().or_else(|| self.next_backup_append(now))
    }

    /// A script may copy the base at once, so it must have nothing that a crash could take back.
    fn next_backup_publication(&mut self) -> Option<DiskJob> {
        let Stage::Open(OpenBackup { id, cut, base: Base::Written(draft), .. }) =
            &self.backup.stage
        else {
            return None;
        };
        let (id, draft) = (*id, self.is_synced_to(*cut).then(|| draft.clone())?);
        if let Stage::Open(open) = &mut self.backup.stage {
            open.base = Base::Awaited;
        }
        Some(self.backup.job(move |folder| {
            let published = folder.publish_base(id, &draft);
            published.map_or_else(BackupStep::Failed, BackupStep::BasePublished)
        }))
    }

    fn next_backup_append(&mut self, now: Now) -> Option<DiskJob> {
        let Stage::Open(open) = &mut self.backup.stage else { return None };
        let copy = self.log.copy_mut()?;
        let has_waited = copy.bytes() > 0 && now.uptime - open.appended_at >= APPEND_AFTER;
        if !has_waited && !open.is_sealing && copy.bytes() < APPEND_AFTER_BYTES {
            return None;
        }
        let Some(commits) = copy.take(now) else {
            self.fail_backup("its disk did not keep up with the writes");
            return self.next_backup_job(now);
        };
        open.appended_at = now.uptime;
        let (id, len) = (open.id, open.segment_len);
        let to_seal = match &open.base {
            Base::Published(base) if open.is_sealing => Some(base.clone()),
            _ => None,
        };
        Some(self.backup.job(move |folder| match (folder.append(id, len, &commits), to_seal) {
            (Err(error), _) => BackupStep::Failed(error),
            (Ok(len), None) => BackupStep::Appended(len),
            (Ok(_), Some(base)) => {
                folder.seal(id, base).map_or_else(BackupStep::Failed, BackupStep::Sealed)
            }
        }))
    }

    pub(super) fn finish_backup_job(&mut self, step: BackupStep, now: Now) {
        self.backup.is_working = false;
        match (step, &mut self.backup.stage) {
            (BackupStep::Cleared(result), _) => self.finish_clearing(result),
            (BackupStep::Appended(len), Stage::Open(open)) => open.segment_len = len,
            (BackupStep::BasePublished(base), Stage::Open(open)) => {
                tracing::info!("The backup has its base, and waits for BACKUP SEAL");
                open.base = Base::Published(base);
            }
            (BackupStep::Sealed(files), Stage::Open(_)) => {
                tracing::info!("The backup in {} is sealed", self.backup.folder.path.display());
                self.log.end_copy();
                self.backup.stage = Stage::Sealed { files, since: Some(now.uptime) };
                self.backup.sealed = now.unix_millis() as u64 / 1000;
            }
            (BackupStep::Failed(error), Stage::Open(_)) => self.fail_backup(&error.to_string()),
            // It was given up meanwhile, and its folder is about to be cleared.
            _ => {}
        }
    }

    fn finish_clearing(&mut self, result: Result<Vec<Box<dyn File>>, DiskError>) {
        let backup = &mut self.backup;
        match result {
            Ok(removed) => {
                backup.removed.extend(removed);
                if matches!(backup.stage, Stage::Removing) && !backup.owes_clearing {
                    backup.stage = Stage::Idle;
                    backup.began = 0;
                    backup.sealed = 0;
                }
            }
            Err(error) => {
                tracing::warn!("The backup's files could not be removed: {error}");
                if !matches!(backup.stage, Stage::Failed(_)) {
                    backup.stage = Stage::Failed(error.to_string());
                }
            }
        }
    }
}

fn unix_seconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs()
}
