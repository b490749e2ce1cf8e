//! The log that a path means, held still: unpacked if need be, and safe from a server's rewrites.

mod blank;
mod committed;
mod currency;
mod packed;
mod secured;
mod stored;
mod view;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use amber_aof::{CommittedEnd, Manifest, Source, archive};
use amber_backup::{Attachment, BackupKind};
use amber_cli::Failure;
use amber_disk::{Disk, DiskError, RealDisk};
use amber_persist::SavePoint;
use amber_text::Time;

use crate::timeline::GenerationTimes;
use crate::{Selectors, shown};
pub use committed::UncommittedArgs;
use committed::{CommitWait, Committed};
pub(crate) use committed::{CommitWatch, UncommittedTail, includes_uncommitted};
pub(crate) use currency::{Currency, has_writer, require_log_on};
pub(crate) use secured::{secure, secured_end};
use stored::Backup;
pub(crate) use stored::times_of;
use view::View;

/// The help text of every command's `PATH`.
pub const PATH_HELP: &str = "A data folder, an AOF folder, a manifest, one file, a tar archive, or a destination of backups";

/// How often a folder is opened at most, while rewrites change it.
const ATTEMPTS: u32 = 100;
/// For so many attempts, a server is given time to finish moving files to the archive.
const PATIENT_ATTEMPTS: u32 = 40;
const PAUSE: Duration = Duration::from_millis(25);
/// Well below the usual limit on open files. Further segments are opened when they are read.
const MAX_HELD_FILES: usize = 500;

pub struct Input {
    path: PathBuf,
    view: View,
    /// `Some` for the log of a group's member.
    committed: Option<Committed>,
    uncommitted: Option<UncommittedTail>,
    source: Source,
    /// An archive that cannot be listed is no obstacle to reading the live log.
    archived: Result<Vec<Source>, DiskError>,
    /// A time before any file was opened.
    opened: Time,
    backup: Option<Backup>,
}

impl Input {
    /// Of a group's member, this has only what is committed, and tells if that is not all.
    pub fn open(path: &Path) -> Result<Self, Failure> {
        Self::open_silently(path).inspect(Self::tell_of_uncommitted)
    }

    /// Of a backup, this fetches no more than the selectors need.
    pub fn open_for(path: &Path, selectors: &Selectors) -> Result<Self, Failure> {
        let input = Self::open_part(path, Some(selectors), CommitWait::brief())?;
        input.tell_of_uncommitted();
        Ok(input)
    }

    pub(crate) fn open_silently(path: &Path) -> Result<Self, Failure> {
        Self::open_part(path, None, CommitWait::brief())
    }

    /// For one who looks again and again, and so need not wait for a member's last writes.
    pub(crate) fn open_at_once(path: &Path) -> Result<Self, Failure> {
        Self::open_part(path, None, CommitWait::none())
    }

    fn open_part(
        path: &Path,
        selectors: Option<&Selectors>,
        mut wait: CommitWait,
    ) -> Result<Self, Failure> {
        let opened = Time::now();
        // A data folder that also holds backups stands for its own log.
        if BackupKind::Log.is_kept_at(path) && Source::find(&RealDisk, path).is_err() {
            return Self::of_backups(path, selectors);
        } else if packed::is_packed(path) {
            let (view, source) = packed::unpack(path)?;
            let mut input = Self::new(path, view, source, opened);
            input.find_committed(&mut wait)?;
            return Ok(input);
        }
        loop {
            let input = Self::open_in_place(path, opened, &mut wait)?;
            if input.uncommitted.is_none() || wait.is_over() || !input.is_served() {
                return Ok(input);
            }
            std::thread::sleep(PAUSE);
        }
    }

    fn open_in_place(path: &Path, opened: Time, wait: &mut CommitWait) -> Result<Self, Failure> {
        for attempt in 0..ATTEMPTS {
            let source = Source::find(&RealDisk, path)?;
            let mut view = View::default();
            hold(&mut view, source.path());
            let manifest = read_manifest(&view, &source);
            for entry in manifest.iter().flat_map(Manifest::files).take(MAX_HELD_FILES) {
                hold(&mut view, &source.path().with_file_name(&entry.name));
            }
            let mut input = Self::new(path, view, source, opened);
            let found = input.find_committed(wait);
            // A file goes only after the manifest has stopped listing it.
            if manifest != read_manifest(&RealDisk, &input.source) {
                continue;
            }
            found?;
            if attempt >= PATIENT_ATTEMPTS || !manifest.as_ref().is_some_and(is_archiving) {
                return Ok(input);
            }
            std::thread::sleep(PAUSE);
        }
        Err(Failure::Unable(format!("{} is rewritten too often to be read", shown(path))))
    }

    fn new(path: &Path, view: View, source: Source, opened: Time) -> Self {
        let archived = match (&source, source.path().parent()) {
            (Source::Manifest(_), Some(folder)) => list_history(&view, folder, &source),
            _ => Ok(Vec::new()),
        };
        Self {
            path: path.to_owned(),
            view,
            committed: None,
            uncommitted: None,
            source,
            archived,
            opened,
            backup: None,
        }
    }

    fn find_committed(&mut self, wait: &mut CommitWait) -> Result<(), Failure> {
        let Some(end) = CommittedEnd::find(&self.view, &self.source, None)? else { return Ok(()) };
        self.uncommitted = wait.outstanding(&end).map(|found| UncommittedTail::new(&end, found));
        if !includes_uncommitted() {
            self.committed = Some(Committed::new(&self.view, &self.source, end)?);
        } else if self.is_served() {
            return Err(Failure::Unable(format!(
                "--include-uncommitted is for a member that has stopped, and {} is in use. Stop \
                 that server, or leave the option out",
                shown(&self.path)
            )));
        }
        Ok(())
    }

    fn is_served(&self) -> bool {
        !self.is_packed() && RealDisk.is_locked(&self.source.data_folder()).unwrap_or(false)
    }

    pub(crate) fn tell_of_uncommitted(&self) {
        self.uncommitted.iter().for_each(|tail| tail.tell(self.is_served()));
    }

    /// As it was given.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where the log's files are to be read. Nothing can be changed through it. A member's log ends
    /// there with its last committed entry.
    pub fn disk(&self) -> &dyn Disk {
        self.committed.as_ref().map_or(&self.view, |committed| &committed.view)
    }

    /// The files as they are, and as they grow.
    pub(crate) fn whole_disk(&self) -> &dyn Disk {
        &self.view
    }

    pub(crate) fn uncommitted(&self) -> Option<&UncommittedTail> {
        self.uncommitted.as_ref()
    }

    /// For a member's log, the way to go on from the end of [`Self::disk`].
    pub(crate) fn commit_watch(&self) -> Option<CommitWatch> {
        Some(CommitWatch::new(self.source.clone(), self.committed.as_ref()?.end.clone()))
    }

    /// `time`, which is before the log was opened, or else that of the first write that is left out.
    pub(crate) fn committed_until(&self, time: Time) -> Time {
        self.commit_watch().map_or(time, |watch| watch.complete_until(time))
    }

    /// The live log: what a server would load.
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// The generations before the live log, oldest first.
    pub fn archived(&self) -> Result<&[Source], Failure> {
        self.archived.as_deref().map_err(Failure::unable)
    }

    /// For a backup, the time before which it has every write.
    pub(crate) fn complete_until(&self) -> Option<Time> {
        self.backup.as_ref().map(|backup| backup.complete_until)
    }

    /// For a backup, the file with its settings and users.
    pub(crate) fn stored_config(&self) -> Option<&Attachment> {
        self.backup.as_ref()?.config.as_ref()
    }

    /// For a backup, what its descriptions say of every generation, and the index of the first that
    /// was fetched.
    pub(crate) fn described_times(&self) -> (Vec<GenerationTimes>, usize) {
        self.backup.as_ref().map(|backup| (backup.times.clone(), backup.first)).unwrap_or_default()
    }

    pub(crate) fn currency(&self) -> Currency {
        let as_of = self.committed_until(self.opened);
        if self.is_packed() { Currency::Unknown } else { Currency::of(&self.source, as_of) }
    }

    /// How far the log had come when the dump beside it was saved, if it is its folder's one log.
    pub(crate) fn save_point(&self) -> Option<SavePoint> {
        let folder = self.source.data_folder();
        let is_only_log = !self.is_packed()
            && Source::find(&RealDisk, &folder).is_ok_and(|found| found == self.source);
        // A dump that cannot be read says nothing against the log.
        let point = is_only_log.then(|| SavePoint::find(Arc::new(RealDisk), &folder))?.ok()??;
        // One that was saved since the log was opened may be of a later segment.
        let is_same_log =
            read_manifest(&self.view, &self.source) == read_manifest(&RealDisk, &self.source);
        is_same_log.then_some(point)
    }

    pub(crate) fn system_metadata(&self, path: &Path) -> std::io::Result<fs::Metadata> {
        self.view.system_metadata(path)
    }

    /// Whether a generation is on its way to the archive, and so is missing from the history.
    pub(crate) fn is_archiving(&self) -> bool {
        !self.is_packed()
            && read_manifest(&self.view, &self.source).is_some_and(|it| is_archiving(&it))
    }

    /// Whether the files are copies, so that their paths mean nothing to other programs.
    pub fn is_packed(&self) -> bool {
        self.view.is_closed()
    }
}

/// Gives a running member a moment to record that the writes in its log are committed.
pub(crate) fn await_commit(source: &Source) -> Result<(), Failure> {
    Input::open(source.path()).map(drop)
}

fn list_history(disk: &dyn Disk, folder: &Path, live: &Source) -> Result<Vec<Source>, DiskError> {
    let mut generations = archive::list(disk, folder)?;
    let second = generations.get(1).map_or(live, |second| &second.source);
    if generations.first().is_some_and(|oldest| blank::is_blank_start(disk, oldest, second)) {
        generations.remove(0);
    }
    Ok(generations.into_iter().map(|generation| generation.source).collect())
}

/// An open file outlives its name. One that cannot be opened is reported when it is read.
fn hold(view: &mut View, path: &Path) {
    if path.is_file()
        && let Ok(file) = File::open(path)
    {
        view.add(path.to_owned(), Arc::new(file), None);
    }
}

/// `None` for a lone file, and for a manifest that a scan will find fault with.
pub(crate) fn read_manifest(disk: &dyn Disk, source: &Source) -> Option<Manifest> {
    let Source::Manifest(path) = source else { return None };
    disk.metadata(path).ok()?.filter(|found| found.size <= Manifest::MAX_LEN)?;
    Manifest::parse(&disk.read(path).ok()?).ok()
}

fn is_archiving(manifest: &Manifest) -> bool {
    !manifest.history.is_empty() && manifest.segments.iter().all(|segment| segment.id.is_some())
}
