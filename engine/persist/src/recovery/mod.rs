//! Start-up: first decide and load, changing nothing; then mend the folder and open the log.

mod choice;
mod differences;
mod load;
mod preload;
mod reach;
mod refusal;
mod restored;
mod stand_in;
mod table;

use std::io::ErrorKind;
use std::ops::Range;
use std::sync::Arc;

use amber_aof::{DataNames, FileReport, MemberLog, Report, SegmentId, Verdict};
use amber_disk::{Access, Disk, DiskError, File, FolderLock};
use amber_time::Now;

use crate::folder::{LogFolder, LogRelation, keep_copy, member, remove_drafts, remove_if_there};
use crate::job::Failure;
use crate::keeper::ReplayTime;
use crate::log::{Log, Stamps};
use crate::{
    Dataset, Expired, Keeper, Layout, Loader, NotNow, Preload, Settings, SnapshotError,
    SnapshotKind,
};
use choice::Choice;
pub use refusal::Refusal;

/// So much of a member's committed entries is kept at a start, for members that lag behind it.
const KEPT_ENTRY_BYTES: usize = 16 << 20;

/// How to start.
#[derive(Clone)]
pub struct Start {
    pub disk: Arc<dyn Disk>,
    pub layout: Layout,
    pub settings: Settings,
    /// `appendonly`
    pub log_on: bool,
    /// `aof-load-truncated`
    pub accept_torn_tail: bool,
    pub preload: Option<Preload>,
    /// For the segments' identities, which clients must not be able to guess.
    pub seed: u64,
}

impl Start {
    fn names(&self) -> DataNames {
        DataNames {
            dump: self.settings.dump_name.clone(),
            log_folder: self.layout.log_folder.clone(),
            log: self.layout.log_name.clone(),
        }
    }
}

/// Locks the folder and loads it into `data`, which is empty. When this returns, all that was
/// loaded is synced, and the log is open if it is to be on.
pub fn recover(start: Start, data: &mut dyn Loader, now: Now) -> Result<Keeper, Refusal> {
    let lock = lock(&start)?;
    let is_writable = lock.is_some();
    let Start { disk, layout, settings, preload, .. } = &start;
    restored::refuse_unfinished(&**disk, &layout.folder)?;
    let folder = Arc::new(LogFolder::new(disk.clone(), layout, lock));
    let mut keeper = Keeper::new(folder, &layout.backup_folder, settings.clone(), start.seed, now);
    match preload::choose(&keeper, preload.as_ref())? {
        Some(input) => {
            input.load(&mut keeper, data, now)?;
            if is_writable {
                input.store(&mut keeper, &start.names(), start.log_on, data, now)?;
                make_private(&**disk, layout, &settings.dump_name)?;
            }
        }
        None => load_own_data(&mut keeper, &start, is_writable, data, now)?,
    }
    if is_writable {
        if preload.is_none() {
            preload::forget(&keeper)?;
        }
        let preloaded = preload.as_ref().map(|preload| layout.folder.join(&preload.path));
        keeper.resume_backup(preloaded.as_deref(), now);
    }
    Ok(keeper)
}

fn load_own_data(
    keeper: &mut Keeper,
    start: &Start,
    is_writable: bool,
    data: &mut dyn Loader,
    now: Now,
) -> Result<(), Refusal> {
    let Start { ref layout, log_on, accept_torn_tail, .. } = *start;
    let (disk, folder, dump) = (start.disk.clone(), keeper.folder.clone(), keeper.dump());

    let member_log = if start.settings.is_member {
        read_member_log(&folder)?
    } else {
        warn_of_left_group(&folder)?;
        None
    };
    let log_end = member_log.as_ref().and_then(|log| log.commit_point.as_ref());
    let Choice { log, spared_replay, dump: relation, dump_needs_copy, abandoned_at } =
        choice::choose(&folder, &dump, log_on, log_end, data, now.unix_millis() as u64)?;
    if let (Some(Verdict::Torn(torn)), false) =
        (log.as_ref().map(|log| &log.verdict), accept_torn_tail)
    {
        return Err(Refusal::TornLog { torn: torn.clone().into() });
    }
    let restore_marks = restored::taken_marks(&*disk, &layout.folder, &start.names(), data)?;
    match (&log, relation) {
        (Some(_), _) if spared_replay.is_some() => {
            tracing::info!("Loaded {} in place of the log, which ends at it", dump.path.display())
        }
        (Some(log), _) => {
            tracing::info!("Loaded the log: {} commands after its base", log.commands())
        }
        (None, Some(_)) => tracing::info!("Loaded {}", dump.path.display()),
        (None, None) => {}
    }
    keeper.note_saved(data.changes(), now);
    if !is_writable {
        return Ok(());
    }

    // After a process crash, a rename that decided all of the above may not be on the device yet.
    disk.sync_folder(&layout.folder)?;
    restore_marks.iter().try_for_each(|mark| remove_if_there(&*disk, mark))?;
    folder.tidy()?;
    make_private(&*disk, layout, &keeper.settings().dump_name)?;
    remove_drafts(&*disk, &layout.folder, &keeper.settings().dump_name)?;
    // Before anything is written, as a full disk may be why the last run ended.
    let dump_size = disk.metadata(&dump.path)?.map_or(0, |file| file.size);
    keeper.trim_now(log.as_ref().map_or(dump_size, size_of_log), now);
    if dump_needs_copy {
        dump.keep_copy(
            "its data differs from the log's, and the next save will replace it. The log was loaded, \
             as the dump is the older by its record or by the files' times",
        )?;
    }
    let last = log.as_ref().and_then(|log| log.files.last());
    if let (Some(log), Some(last), false) = (&log, last, log_on) {
        // What is served, and the sizes by which the record will know this log, must outlast a
        // power cut.
        let unsynced = if is_ours(log) { last.synced..last.end } else { 0..0 };
        let access = if unsynced.is_empty() { Access::Read } else { Access::ReadWrite };
        write_again(&*disk.open(&last.path, access)?, unsynced)?;
    }
    dump.record(relation.as_slice())?;
    if let (Some(log), Some(last), true) = (&log, last, log_on) {
        set_tail_aside(&*disk, log, last)?;
        if is_ours(log) {
            let times = data.load_times();
            let replay_time =
                ReplayTime::new(spared_replay.unwrap_or(times.commands), times.snapshot);
            return Ok(resume(keeper, log, member_log, replay_time, data, now)?);
        }
    }
    match abandoned_at {
        Some(point) => folder.abandon_unloaded(point),
        None => folder.note_superseded(),
    }
    if log_on {
        begin_log(keeper, data, now)?;
    }
    Ok(())
}

fn read_member_log(folder: &LogFolder) -> Result<Option<MemberLog>, DiskError> {
    let Some(source) = folder.find()? else { return Ok(None) };
    MemberLog::read(&*folder.disk, &source, KEPT_ENTRY_BYTES)
}

fn warn_of_left_group(folder: &LogFolder) -> Result<(), DiskError> {
    // The record spares other servers a second reading of their logs.
    let has_record = member::read(&*folder.disk, &folder.data_folder)?.is_some();
    if has_record && read_member_log(folder)?.is_some() {
        tracing::warn!(
            "This folder is a group member's, and group-name is not set. The server goes on \
             alone, perhaps without the group's last writes. If it rejoins, the group's data \
             replaces its own"
        );
    }
    Ok(())
}

/// Adds what a member's log has committed to `data`.
pub(crate) fn load_committed(
    folder: &LogFolder,
    data: &mut dyn Loader,
) -> Result<Option<MemberLog>, Refusal> {
    let Some((log, source)) = read_member_log(folder)?.zip(folder.find()?) else { return Ok(None) };
    load::log(&*folder.disk, &source, log.commit_point.as_ref(), data)?;
    Ok(Some(log))
}

/// A server without a log can serve a dump from a folder that it cannot write to.
fn lock(start: &Start) -> Result<Option<FolderLock>, Refusal> {
    let is_read_only = |error: &DiskError| {
        matches!(error.cause.kind(), ErrorKind::ReadOnlyFilesystem | ErrorKind::PermissionDenied)
    };
    match start.disk.lock_folder(&start.layout.folder) {
        Ok(lock) => Ok(Some(lock)),
        Err(error) if error.is_locked() => Err(Refusal::InUse(error)),
        Err(error) if !start.log_on && is_read_only(&error) => {
            tracing::warn!("The folder is not locked, and saving may fail: {error}");
            Ok(None)
        }
        Err(error) if is_read_only(&error) => Err(Refusal::ReadOnly(error)),
        Err(error) => Err(error.into()),
    }
}

/// Redis, and whoever copied the folder here, may have left the data readable by all.
fn make_private(disk: &dyn Disk, layout: &Layout, dump_name: &str) -> Result<(), DiskError> {
    for name in disk.list(&layout.folder)? {
        let is_of = |file: &str| match name.to_str().and_then(|name| name.strip_prefix(file)) {
            Some(rest) => rest.is_empty() || rest.starts_with('.'),
            None => false,
        };
        if (is_of(dump_name) || is_of(&layout.log_folder) || is_of(&layout.log_name))
            && let Err(error) = disk.make_private(&layout.folder.join(&name))
        {
            tracing::warn!("Other users may be able to read the data: {error}");
        }
    }
    Ok(())
}

/// Any other log gets a new base: what Redis wrote has no checksums, and may be in a version or
/// use commands that the next server on this folder does not know.
fn is_ours(log: &Report) -> bool {
    log.manifest.as_ref().is_some_and(|manifest| !manifest.segments.is_empty())
        && !log.files.iter().any(FileReport::written_by_redis)
}

fn size_of_log(log: &Report) -> u64 {
    log.files.iter().map(|file| file.end).sum()
}

fn set_tail_aside(disk: &dyn Disk, log: &Report, last: &FileReport) -> Result<(), DiskError> {
    if let Verdict::Torn(torn) = &log.verdict {
        let copy = keep_copy(disk, &torn.path, torn.keep, &format!("torn-{}", torn.keep))?;
        tracing::warn!(
            "{} has a torn tail, as a crash leaves it: {}. The {} bytes from byte {} on were moved to {}",
            torn.path.display(),
            torn.cause,
            last.size - torn.keep,
            torn.keep,
            copy.display()
        );
    }
    Ok(())
}

/// Completes the last segment, and opens the next.
fn resume(
    keeper: &mut Keeper,
    log: &Report,
    member_log: Option<MemberLog>,
    replay_time: ReplayTime,
    data: &mut dyn Loader,
    now: Now,
) -> Result<(), DiskError> {
    let folder = keeper.folder.clone();
    let last = log.files.last().expect("our logs have a segment");
    let file = folder.disk.open(&last.path, Access::ReadWrite)?;
    file.set_len(last.end)?;
    write_again(&*file, last.synced..last.end)?;

    let manifest = log.manifest.clone().expect("our logs have a manifest");
    let (segments, has_base) = (manifest.segments.len() + 1, manifest.base.is_some());
    folder.resume(manifest);
    let mut stamps = Stamps::after(log.last_time_ms().unwrap_or(0));
    let time_ms = stamps.stamp(now);
    let id = SegmentId::new(keeper.draw_id());
    let mark = member_log.as_ref().map(MemberLog::mark);
    let segment = folder
        .continue_in(id, last.as_predecessor(), time_ms, mark)
        .map_err(Failure::into_error)?;
    let size = size_of_log(log);
    folder.retire_history(keeper.trim(size, now))?;
    keeper.trim_now(size, now);
    let base_size = if has_base { log.files[0].end } else { 0 };
    let mut resumed = Log::new(segment, size, stamps);
    resumed.record_effects(data, true);
    keeper.resume(resumed, base_size, segments, replay_time);
    if let Some(member_log) = member_log {
        keeper.resume_member(&member_log);
        keeper.note_found_member(member_log);
    }
    Ok(())
}

/// Secures what lies past the last recorded sync. After a failed sync the kernel serves pages that
/// it will never write, unless they are dirtied.
fn write_again(file: &dyn File, unsynced: Range<u64>) -> Result<(), DiskError> {
    let mut piece = vec![0; (unsynced.end - unsynced.start).clamp(1, 1 << 20) as usize];
    for offset in unsynced.step_by(piece.len()) {
        let count = file.read_at(&mut piece, offset)?;
        file.write_at(&piece[..count], offset)?;
    }
    file.sync()
}

fn begin_log(keeper: &mut Keeper, data: &mut dyn Dataset, now: Now) -> Result<(), Refusal> {
    keeper.turn_on();
    let failure = write_snapshot(keeper, SnapshotKind::Rewrite, data, now)?;
    failure.map_or(Ok(()), |error| Err(Refusal::NoNewLog(error.to_string())))
}

/// Returns why it has failed, if it has. An error is a failed sync of the log.
fn write_snapshot(
    keeper: &mut Keeper,
    kind: SnapshotKind,
    data: &mut dyn Dataset,
    now: Now,
) -> Result<Option<SnapshotError>, DiskError> {
    let order = keeper.begin(kind, false, data, now).expect("nothing is under way yet");
    let process = std::process::id();
    keeper.snapshot_written(&order, process, order.write(data, process), now);
    keeper.run_jobs(now)?;
    let unfinished = keeper.is_busy().then(|| NotNow::LogStuck.into());
    Ok(keeper.attempts(kind).error.clone().or(unfinished))
}

/// For `DEBUG RELOAD` and `DEBUG LOADAOF`.
impl Keeper {
    /// Adds the dump to `data`. It then counts as ours, as if it had been loaded at start-up.
    pub fn load_dump(&self, data: &mut dyn Loader, expired: Expired) -> Result<(), Refusal> {
        let dump = self.dump();
        load::dump(&*self.folder.disk, &dump.path, data, expired)?;
        if let Some((print, None)) = dump.identify()? {
            dump.record(&[(print, LogRelation::default())])?;
        }
        Ok(())
    }

    /// Adds the log to `data`, if there is one. Nothing may be changing its set of files.
    pub fn load_log(&self, data: &mut dyn Loader) -> Result<(), Refusal> {
        let Some(source) = self.folder.find()? else { return Ok(()) };
        load::log(&*self.folder.disk, &source, None, data).map(drop)
    }
}
