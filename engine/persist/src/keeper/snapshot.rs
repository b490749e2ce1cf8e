//! A save or a rewrite, from its cut to its publication.

use std::mem;
use std::path::{Path, PathBuf};
use std::time::Duration;

use amber_aof::{BaseLabel, SegmentId};
use amber_disk::{Access, DiskError, mode};
use amber_time::Now;

use super::order::{Order, SnapshotFormat};
use super::{Keeper, Mode};
use crate::folder::{Archived, BaseDraft, DumpFile, LogFolder, LogRelation, Trim};
use crate::job::{DiskJob, Failure, JobResult};
use crate::log::Entries;
use crate::{Dataset, EffectOffset, SnapshotError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SnapshotKind {
    /// Writes the dump.
    Save,
    /// Writes a new base for the log.
    Rewrite,
}

/// Why a snapshot cannot begin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotNow {
    #[error("a save is under way")]
    Saving,
    #[error("a rewrite of the log is under way")]
    Rewriting,
    #[error("the log cannot be written; mend that, or turn it off with CONFIG SET appendonly no")]
    LogStuck,
    #[error("the data folder cannot be locked again; the server's log has the cause")]
    NoLock,
    #[error("the server has stopped leading its group; try again")]
    Deposed,
    #[error("this member has entries that are not committed yet; try again")]
    Uncommitted,
}

pub(super) struct Task {
    id: u64,
    purpose: Purpose,
    stage: Stage,
    in_background: bool,
    is_rdb: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    /// A dump. If the log is on, it must first be synced up to `cut`.
    Dump { cut: Option<EffectOffset>, changes: u64, replay_time: Duration },
    /// A base in place of the log up to the cut.
    Rebase,
    /// A base that starts a new log, which stays open or is closed at once.
    NewLog { stays_open: bool },
    /// The base of a backup. It takes a rewrite's turn until it is written, and counts as none.
    Backup,
}

enum Stage {
    /// A follower's log has been cut, and its data has yet to come that far.
    Unforked(Order),
    Writing,
    Written(PathBuf),
    Publishing,
}

impl Task {
    fn new(order: &Order, purpose: Purpose, in_background: bool) -> Self {
        Self { id: order.id, purpose, stage: Stage::Writing, in_background, is_rdb: order.is_rdb() }
    }

    pub(super) fn is_written(&self) -> bool {
        matches!(self.stage, Stage::Written(_))
    }

    pub(super) fn is_publishing(&self) -> bool {
        matches!(self.stage, Stage::Publishing)
    }

    fn start_publishing(&mut self) -> Option<PathBuf> {
        let Stage::Written(draft) = &mut self.stage else { return None };
        let draft = mem::take(draft);
        self.stage = Stage::Publishing;
        Some(draft)
    }
}

impl Keeper {
    fn task(&mut self, kind: SnapshotKind) -> &mut Option<Task> {
        match kind {
            SnapshotKind::Save => &mut self.save,
            SnapshotKind::Rewrite => &mut self.rewrite,
        }
    }

    /// Marks the cut of a snapshot. One that is not `in_background` holds up the server, and its
    /// failure is left to the caller.
    pub fn begin(
        &mut self,
        kind: SnapshotKind,
        in_background: bool,
        data: &mut dyn Dataset,
        now: Now,
    ) -> Result<Order, NotNow> {
        // A new log must hold all that the dump holds, so no dump may be cut after its base.
        let is_harmless = self.mode == Mode::On || self.is_writing_backup_base();
        self.make_way(kind == SnapshotKind::Save && !in_background && is_harmless)?;
        self.require_committable(kind, in_background)?;
        let (order, purpose) = match kind {
            SnapshotKind::Save => {
                let (id, folder) = (self.draw_id(), self.folder.data_folder.clone());
                let order = Order {
                    id,
                    disk: self.folder.disk.clone(),
                    folder,
                    format: SnapshotFormat::Dump,
                    mode: mode::GROUP_FILE,
                };
                let cut = (self.mode == Mode::On).then(|| self.flush(data));
                if let Some(cut) = cut {
                    self.log.mark_dump_cut(cut);
                }
                let replay_time = self.replay_time.estimate(data.write_time());
                (order, Purpose::Dump { cut, changes: data.changes(), replay_time })
            }
            SnapshotKind::Rewrite => {
                let order = self.order_base_of(data, now);
                self.collect(data);
                let purpose = self.cut_for(&order, data);
                // The new segment must tell the position, even if no write follows.
                self.collect(data);
                (order, purpose)
            }
        };
        self.take_up(&order, purpose, in_background, now);
        Ok(order)
    }

    /// Keeps the order of a rewrite that has just begun, if the data lacks entries from before its
    /// cut. Tells whether it did: [`Self::take_reached_base`] then gives it back.
    pub(crate) fn hold_back_base(&mut self, order: &Order) -> bool {
        let is_early = self.log.entries().is_some_and(|entries| !entries.is_data_at_cut());
        let task = self.rewrite.as_mut().filter(|task| is_early && task.id == order.id);
        task.map(|task| task.stage = Stage::Unforked(order.clone())).is_some()
    }

    pub(super) fn has_unforked_base(&self) -> bool {
        self.rewrite.as_ref().is_some_and(|task| matches!(task.stage, Stage::Unforked(_)))
    }

    /// Whether a follower's data has reached the cut of its rewrite, and the policy must catch up.
    pub fn has_reached_base(&self) -> bool {
        self.has_unforked_base() && self.log.entries().is_some_and(Entries::is_data_at_cut)
    }

    pub(crate) fn take_reached_base(&mut self) -> Option<Order> {
        let has_reached = self.has_reached_base();
        let task = self.rewrite.as_mut().filter(|_| has_reached)?;
        let Stage::Unforked(order) = mem::replace(&mut task.stage, Stage::Writing) else {
            return None;
        };
        Some(order)
    }

    pub(super) fn order_base_of(&mut self, data: &mut dyn Dataset, now: Now) -> Order {
        let is_rdb = self.settings.rdb_base || !data.can_be_commands();
        self.order_base(is_rdb, now)
    }

    /// An order for a base, which changes nothing yet. See [`replace_log`](Self::replace_log).
    pub(crate) fn order_base(&mut self, is_rdb: bool, now: Now) -> Order {
        let id = self.draw_id();
        let label = BaseLabel { time_ms: self.log.stamps.stamp(now), next: SegmentId::new(id) };
        let format = match is_rdb {
            true => SnapshotFormat::RdbBase(label),
            false => SnapshotFormat::CommandBase { label, timestamp: self.settings.timestamps },
        };
        let (disk, folder) = (self.folder.disk.clone(), self.folder.path.clone());
        Order { id, disk, folder, format, mode: mode::GROUP_FILE }
    }

    /// Closes the log, and begins one whose base is `order`, written of other data than `data`.
    /// Report that to [`snapshot_written`](Self::snapshot_written), and let `data` neither change
    /// nor be collected until it has been replaced, or the rewrite has failed.
    pub(crate) fn replace_log(
        &mut self,
        order: &Order,
        data: &mut dyn Dataset,
        now: Now,
    ) -> Result<(), NotNow> {
        self.make_way(false)?;
        self.turn_off(data);
        self.turn_on();
        let purpose = self.cut_for(order, data);
        self.take_up(order, purpose, false, now);
        Ok(())
    }

    pub(super) fn make_way(&self, may_overlap_rewrite: bool) -> Result<(), NotNow> {
        if self.save.is_some() {
            Err(NotNow::Saving)
        } else if self.rewrite.is_some() && !may_overlap_rewrite {
            Err(NotNow::Rewriting)
        } else if self.log.is_stuck() && self.mode != Mode::Off {
            Err(NotNow::LogStuck)
        } else if !self.watch.has_lock() {
            Err(NotNow::NoLock)
        } else if self.is_deposed() {
            Err(NotNow::Deposed)
        } else {
            Ok(())
        }
    }

    fn cut_for(&mut self, base: &Order, data: &mut dyn Dataset) -> Purpose {
        self.log.cut(SegmentId::new(base.id));
        self.replay_time.note_cut(data.write_time());
        self.log.record_effects(data, self.mode != Mode::Off);
        match self.mode {
            Mode::On => Purpose::Rebase,
            mode => Purpose::NewLog { stays_open: mode == Mode::Starting },
        }
    }

    fn take_up(&mut self, order: &Order, purpose: Purpose, in_background: bool, now: Now) {
        let kind = order.kind();
        *self.task(kind) = Some(Task::new(order, purpose, in_background));
        let attempts = self.attempts_mut(kind);
        attempts.scheduled = false;
        attempts.running_since = Some(now.uptime);
        attempts.begun += u64::from(in_background || kind == SnapshotKind::Save);
    }

    pub(super) fn take_up_backup(&mut self, order: &Order, now: Now) {
        self.rewrite = Some(Task::new(order, Purpose::Backup, true));
        self.rewrites.running_since = Some(now.uptime);
    }

    pub(crate) fn is_writing_backup_base(&self) -> bool {
        self.rewrite.as_ref().is_some_and(|task| task.purpose == Purpose::Backup)
    }

    /// Whether the snapshot is still wanted. If not, whoever writes it should be stopped.
    pub fn awaits(&self, order: &Order) -> bool {
        self.save.iter().chain(&self.rewrite).any(|task| task.id == order.id)
    }

    /// Takes the result of [`Order::write`], once `process` has stopped writing.
    pub fn snapshot_written(
        &mut self,
        order: &Order,
        process: u32,
        result: Result<(), SnapshotError>,
        now: Now,
    ) {
        let (kind, draft) = (order.kind(), order.draft(process));
        match (self.task(kind).as_mut().filter(|task| task.id == order.id), result) {
            (Some(Task { purpose: Purpose::Backup, .. }), Ok(())) => {
                self.rewrite = None;
                self.rewrites.running_since = None;
                self.backup_base_written(BaseDraft { path: draft, is_rdb: order.is_rdb() });
            }
            (Some(Task { purpose: Purpose::Backup, .. }), Err(error)) => {
                self.litter.push(draft);
                self.fail_backup(&format!("its base could not be written: {error}"));
            }
            (Some(task), Ok(())) => task.stage = Stage::Written(draft),
            (Some(_), Err(error)) => {
                self.litter.push(draft);
                self.end(kind, Err(error), now);
            }
            (None, _) => self.litter.push(draft),
        }
    }

    /// Gives a snapshot up, which counts as no failure. One that is being published runs to its end.
    pub(crate) fn abort(&mut self, kind: SnapshotKind) {
        let is_off = self.mode == Mode::Off;
        match self.task(kind) {
            Some(Task {
                stage: Stage::Publishing,
                purpose: Purpose::NewLog { stays_open },
                ..
            }) => {
                *stays_open &= !is_off;
            }
            Some(Task { stage: Stage::Publishing, .. }) | None => {}
            Some(_) => drop(self.remove(kind, false)),
        }
    }

    /// Has a background snapshot begin again later, unless it is being published.
    pub(super) fn postpone(&mut self, kind: SnapshotKind) {
        let is_for_backup = kind == SnapshotKind::Rewrite && self.is_writing_backup_base();
        if self.task(kind).as_ref().is_some_and(|task| task.in_background && !task.is_publishing())
        {
            self.abort(kind);
            self.attempts_mut(kind).scheduled |= !is_for_backup;
        }
    }

    /// Ends a snapshot that a command waits for, unless it is being published.
    pub(super) fn fail_in_foreground(&mut self, kind: SnapshotKind, cause: NotNow) {
        if self.task(kind).as_ref().is_some_and(|task| !task.in_background && !task.is_publishing())
        {
            self.abort(kind);
            self.attempts_mut(kind).error = Some(cause.into());
        }
    }

    fn remove(&mut self, kind: SnapshotKind, is_published: bool) -> Task {
        let task = self.task(kind).take().expect("the snapshot is under way");
        self.attempts_mut(kind).running_since = None;
        if let Stage::Written(draft) = &task.stage {
            self.litter.push(draft.clone());
        }
        match task.purpose {
            Purpose::NewLog { stays_open: true } if is_published => {
                self.mode = Mode::On;
                if self.watch.end_mending() {
                    tracing::warn!("The log is whole again, and takes writes");
                }
            }
            Purpose::NewLog { .. } => self.log.close(),
            Purpose::Backup => self.postpone_backup(),
            Purpose::Dump { .. } | Purpose::Rebase => {}
        }
        task
    }

    pub(super) fn end(&mut self, kind: SnapshotKind, result: Result<(), SnapshotError>, now: Now) {
        let began = self.attempts(kind).running_since.unwrap_or_default();
        let task = self.remove(kind, result.is_ok());
        match (&result, task.purpose) {
            (Ok(()), Purpose::Dump { changes, .. }) => {
                self.note_saved(changes, now);
                tracing::info!("DB saved on disk");
            }
            (Ok(()), _) => {
                self.replay_time.note_new_base(now.uptime - began);
                tracing::info!("The log has a new base");
            }
            (Err(error), Purpose::Dump { .. }) => tracing::warn!("The save failed: {error}"),
            (Err(error), _) => tracing::warn!("The log could not be given a new base: {error}"),
        }
        if result.is_err() && matches!(task.purpose, Purpose::NewLog { .. }) {
            self.watch.note_failed_base();
        }
        if matches!(result, Err(SnapshotError::DiskFull(_))) {
            self.history.note_full();
        }
        let attempts = self.attempts_mut(kind);
        attempts.error = result.err();
        if task.in_background {
            attempts.last_duration = Some(now.uptime - began);
        }
        if attempts.error.is_none() {
            attempts.failures = 0;
        } else if task.in_background {
            attempts.failures = attempts.failures.saturating_add(1);
            attempts.failed_at = now.uptime;
        }
    }

    pub(super) fn cut_failed(&mut self, segment: SegmentId, error: DiskError, now: Now) {
        if self.rewrite.as_ref().is_some_and(|task| SegmentId::new(task.id) == segment) {
            self.end(SnapshotKind::Rewrite, Err(error.into()), now);
        }
    }

    /// A dump that is ahead of the log would be overruled by it at the next start.
    pub(super) fn next_dump_publication(&mut self, now: Now) -> Option<DiskJob> {
        let task = self.save.as_mut().filter(|task| task.is_written())?;
        let Purpose::Dump { cut, replay_time, .. } = task.purpose else { return None };
        match cut {
            Some(_) if self.log.has_secured_dump_cut() => {}
            Some(_) if self.log.is_stuck() || self.log.segment().is_none() => {
                self.end(SnapshotKind::Save, Err(NotNow::LogStuck.into()), now);
                return self.choose_chore(now);
            }
            None if self.log.is_settled() => {}
            _ => return None,
        }
        let (draft, dump, folder) = (task.start_publishing()?, self.dump(), self.folder.clone());
        let place = cut.and(self.log.place_of_dump_cut());
        Some(DiskJob::new(move || {
            let result = publish_dump(&folder, &dump, &draft, place, replay_time);
            JobResult::DumpPublished(result.inspect_err(|_| folder.discard(&draft)))
        }))
    }

    pub(super) fn next_base_publication(&mut self, now: Now) -> Option<DiskJob> {
        let is_committed = self.log.entries().is_none_or(Entries::is_cut_committed);
        let task = self.rewrite.as_mut().filter(|_| self.log.is_settled() && is_committed)?;
        let new_log = (task.purpose != Purpose::Rebase).then(|| SegmentId::new(task.id));
        let draft = BaseDraft { path: task.start_publishing()?, is_rdb: task.is_rdb };
        let (dump, folder, trim) = (self.dump(), self.folder.clone(), self.trim(0, now));
        Some(DiskJob::new(move || {
            let result = publish_base(&folder, &dump, &draft, new_log, trim);
            JobResult::BasePublished(result.inspect_err(|_| folder.discard(&draft.path)))
        }))
    }
}

/// `place` is where the log was at the dump's cut, if it was on.
fn publish_dump(
    folder: &LogFolder,
    dump: &DumpFile,
    draft: &Path,
    place: Option<(SegmentId, u64)>,
    replay_time: Duration,
) -> Result<(), DiskError> {
    folder.claim.confirm()?;
    let relation = match place {
        Some((id, offset)) => LogRelation {
            in_log: true,
            supersedes: None,
            reached: folder.point(id, offset),
            replay_time: Some(replay_time),
        },
        None => LogRelation {
            in_log: false,
            supersedes: folder.superseded()?,
            reached: folder.end_of_abandoned(),
            replay_time: None,
        },
    };
    dump.publish(draft, relation)
}

fn publish_base(
    folder: &LogFolder,
    dump: &DumpFile,
    draft: &BaseDraft,
    new_log: Option<SegmentId>,
    trim: Trim,
) -> Result<(u64, Result<Archived, DiskError>), Failure> {
    let size = folder.disk.open(&draft.path, Access::Read)?.size()?;
    match new_log {
        Some(segment) => {
            folder.claim.confirm()?;
            let last_seq = dump.mark_in_log()?;
            folder.begin(draft, segment, last_seq, trim)?;
        }
        None => folder.rebase(draft)?,
    }
    folder.retire_history(trim).map_err(Failure::Fatal)?;
    Ok((size, folder.trim_archive(Trim { room: trim.room + size, ..trim })))
}
