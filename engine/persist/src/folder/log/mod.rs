//! The log's folder. Every change to the set of its files is one [`LogFolder::commit`].

mod discard;
mod history;
mod inventory;
mod remains;
mod scrubbing;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use amber_aof::{Entry, FileNames, Manifest, MemberMark, Predecessor, SegmentId, Source};
use amber_disk::{Disk, FolderLock, Result, mode};
use parking_lot::Mutex;

use super::archive::Archive;
use super::claim::Claim;
use super::{
    Fingerprint, LogPoint, Trim, discard, draft_path, ensure_folder, keep_copy, remove_drafts,
    remove_if_there, write_draft,
};
use crate::Layout;
use crate::job::Failure;
use crate::log::Segment;
use inventory::Inventory;
pub(crate) use inventory::{LiveSegment, Modifications};
use remains::Abandoned;

const NEXT_MANIFEST: &str = "temp-next.manifest";
/// Has a name of its own, as it proves that files without a manifest never had one.
const FIRST_MANIFEST: &str = "temp-first.manifest";

type Attempt<T> = std::result::Result<T, Failure>;

/// A base that is written and synced, under a temporary name.
#[derive(Clone)]
pub(crate) struct BaseDraft {
    pub(crate) path: PathBuf,
    pub(crate) is_rdb: bool,
}

pub(crate) struct LogFolder {
    pub(crate) disk: Arc<dyn Disk>,
    pub(crate) data_folder: PathBuf,
    pub(crate) path: PathBuf,
    pub(crate) claim: Claim,
    name: String,
    archive: Archive,
    /// Held for the whole of a change.
    listing: Mutex<Listing>,
    superseded: Mutex<SupersededLog>,
    abandoned: Mutex<Option<Abandoned>>,
}

/// The files of the log that is open, or was open last.
#[derive(Default)]
struct Listing {
    manifest: Manifest,
    /// Empty once the log is closed.
    inventory: Inventory,
}

/// The closed log whose writes are all in memory.
#[derive(Clone, Copy)]
enum SupersededLog {
    Known(Option<Fingerprint>),
    /// It is the one on disk, which could not be looked at yet.
    Unread,
}

impl LogFolder {
    pub(crate) fn new(disk: Arc<dyn Disk>, layout: &Layout, lock: Option<FolderLock>) -> Self {
        let path = layout.folder.join(&layout.log_folder);
        Self {
            claim: Claim::new(disk.clone(), layout.folder.clone(), lock),
            archive: Archive::new(disk.clone(), &layout.folder, path.clone()),
            disk,
            data_folder: layout.folder.clone(),
            path,
            name: layout.log_name.clone(),
            listing: Mutex::default(),
            superseded: Mutex::new(SupersededLog::Known(None)),
            abandoned: Mutex::default(),
        }
    }

    pub(crate) fn names(&self) -> FileNames<'_> {
        FileNames(&self.name)
    }

    pub(crate) fn manifest_path(&self) -> PathBuf {
        self.path.join(self.names().manifest())
    }

    /// Where Redis 6.2 keeps its log.
    pub(crate) fn lone_path(&self) -> PathBuf {
        self.data_folder.join(&self.name)
    }

    fn exists(&self, path: &Path) -> Result<bool> {
        Ok(self.disk.metadata(path)?.is_some())
    }

    /// The bases and segments in the folder, whether a manifest lists them or not.
    fn members(&self) -> Result<Vec<String>> {
        let names = self.disk.list(&self.path)?.into_iter();
        let is_member = |name: &String| {
            *name != self.names().manifest()
                && FileNames::of(name).is_some_and(|family| family.0 == self.name)
        };
        Ok(names.filter_map(|name| name.into_string().ok()).filter(is_member).collect())
    }

    /// The numbers of the segments among them.
    pub(crate) fn segment_numbers(&self) -> Result<Vec<u64>> {
        let number_of = |name: &String| {
            let seq = name.rsplit('.').nth(2)?.parse().ok()?;
            (self.names().segment(seq) == *name).then_some(seq)
        };
        Ok(self.members()?.iter().filter_map(number_of).collect())
    }

    /// Whether the file is part of the open log.
    pub(crate) fn lists(&self, path: &Path) -> bool {
        self.listing.lock().inventory.has(path)
    }

    /// A place in a segment of the log that is open, or was open last.
    pub(crate) fn point(&self, id: SegmentId, offset: u64) -> Option<LogPoint> {
        let listing = self.listing.lock();
        let entry = listing.manifest.segments.iter().find(|entry| entry.id == Some(id))?;
        Some(LogPoint { seq: entry.seq, id, offset })
    }

    /// Stops watching the files, and returns their manifest.
    fn end_listing(&self) -> Manifest {
        let mut listing = self.listing.lock();
        listing.inventory = Inventory::default();
        listing.manifest.clone()
    }

    /// The log that a start-up would read.
    pub(crate) fn find(&self) -> Result<Option<Source>> {
        if let Some(source) = Source::in_folder(&*self.disk, &self.path, self.names())?
            && (self.exists(source.path())? || !self.exists(&self.path.join(FIRST_MANIFEST))?)
        {
            return Ok(Some(source));
        }
        Ok(self.exists(&self.lone_path())?.then(|| Source::File(self.lone_path())))
    }

    pub(crate) fn fingerprint(&self) -> Result<Option<Fingerprint>> {
        self.find()?.map(|source| Fingerprint::of_log(&*self.disk, &source)).transpose()
    }

    pub(crate) fn superseded(&self) -> Result<Option<Fingerprint>> {
        let mut superseded = self.superseded.lock();
        let print = match *superseded {
            SupersededLog::Known(print) => print,
            SupersededLog::Unread => self.fingerprint()?,
        };
        *superseded = SupersededLog::Known(print);
        Ok(print)
    }

    /// Notes that memory has every write of the log as it is on disk now.
    pub(crate) fn note_superseded(&self) {
        self.end_listing();
        *self.superseded.lock() =
            self.fingerprint().map_or(SupersededLog::Unread, SupersededLog::Known);
    }

    pub(crate) fn discard(&self, draft: &Path) {
        discard(&*self.disk, draft);
    }

    /// Takes back what a crash left half done.
    pub(crate) fn tidy(&self) -> Result<()> {
        if self.exists(&self.path)? {
            // After a process crash, the manifest that was read may not be the one on the device.
            self.disk.sync_folder(&self.path)?;
            self.roll_back()?;
            remove_drafts(&*self.disk, &self.path, "")?;
        }
        // A crash can leave it just after it was taken over, but so can a person: it stays.
        if self.exists(&self.manifest_path())? && self.exists(&self.lone_path())? {
            tracing::warn!(
                "{} is not read, as the log is in {}. Move it away or delete it",
                self.lone_path().display(),
                self.path.display()
            );
        }
        Ok(())
    }

    /// Goes on with the log that `manifest` lists.
    pub(crate) fn resume(&self, manifest: Manifest) {
        self.listing.lock().manifest = manifest;
    }

    /// Adds a segment after `last`, which is complete and synced.
    pub(crate) fn continue_in(
        &self,
        id: SegmentId,
        last: Predecessor,
        time_ms: u64,
        mark: Option<MemberMark>,
    ) -> Attempt<Segment> {
        let mut listing = self.listing.lock();
        let mut next = listing.manifest.clone();
        if let Some(finished) = next.segments.last() {
            let path = self.path.join(&finished.name);
            listing.inventory.note_finished(&*self.disk, &path, last.len)?;
        }
        let entry = self.next_segment(&next, id, 0)?;
        let path = self.path.join(&entry.name);
        next.segments.push(entry);
        let begin = || Segment::begin(self.disk.create(&path)?, id, Some(last), time_ms, mark);
        let mut segment = self.commit(&mut listing, next, begin)?;
        segment.listed = true;
        Ok(segment)
    }

    /// The first segment of a new log, which [`begin`](Self::begin) lists once there is a base.
    pub(crate) fn draft_segment(
        &self,
        id: SegmentId,
        time_ms: u64,
        mark: Option<MemberMark>,
    ) -> Result<Segment> {
        ensure_folder(&*self.disk, &self.path)?;
        let path = draft_path(&self.path, id, "aof");
        Segment::begin(self.disk.create(&path)?, id, None, time_ms, mark)
            .inspect_err(|_| self.discard(&path))
    }

    /// Replaces all but the live segment with the base that was cut just before it.
    pub(crate) fn rebase(&self, draft: &BaseDraft) -> Attempt<()> {
        let mut listing = self.listing.lock();
        let mut old = listing.manifest.clone();
        let base = self.next_base(&old, draft)?;
        let path = self.path.join(&base.name);
        let segments = old.segments.pop().into_iter().collect();
        let next = Manifest { base: Some(base), segments, history: superseded(old) };
        self.commit(&mut listing, next, || self.disk.rename(&draft.path, &path))
    }

    /// Lists a new base and its draft segment together, in place of any log that was there. The
    /// segment's number is above `last_seq`.
    pub(crate) fn begin(
        &self,
        draft: &BaseDraft,
        id: SegmentId,
        last_seq: u64,
        trim: Trim,
    ) -> Attempt<()> {
        let old_log = self.find()?;
        let abandoned = self.abandoned.lock().clone();
        let is_superseded = abandoned.is_none() && self.fingerprint()? == self.superseded()?;
        let old = if is_superseded { self.read_manifest(&self.manifest_path())? } else { None };
        let old = old.unwrap_or_default();
        let mut kept = None;
        if !is_superseded && self.exists(&self.manifest_path())? {
            kept = Some(keep_copy(&*self.disk, &self.manifest_path(), 0, "kept")?);
        }
        let numbered_after = abandoned.as_ref().map_or(&old, |abandoned| &abandoned.manifest);
        let base = self.next_base(numbered_after, draft)?;
        let segment = self.next_segment(numbered_after, id, last_seq)?;
        let (base_path, segment_path) = (self.path.join(&base.name), self.path.join(&segment.name));
        let next = Manifest { base: Some(base), segments: vec![segment], history: superseded(old) };
        self.commit(&mut self.listing.lock(), next.clone(), || {
            self.disk.rename(&draft.path, &base_path)?;
            self.disk.rename(&draft_path(&self.path, id, "aof"), &segment_path)
        })?;
        *self.abandoned.lock() = None;
        match (abandoned, kept) {
            (Some(abandoned), kept) => self.set_aside(&abandoned, kept.as_deref(), &next),
            (None, Some(kept)) => tracing::warn!(
                "A log that this server did not load is left in place. {} lists it",
                kept.display()
            ),
            (None, None) => {}
        }
        let lone = [Entry { name: self.name.clone(), seq: 1, id: None }];
        if let (Some(Source::File(_)), true) = (old_log, is_superseded)
            && let Err(error) = self.retire(&self.data_folder, &lone, Some(id), trim)
        {
            tracing::warn!("The old log is superseded, but stays: {error}");
        }
        Ok(())
    }

    /// Makes `next` the manifest. `bring_in` puts the files that only `next` names in place, synced.
    /// After a crash at any line the manifest, old or new, names only complete files.
    fn commit<T>(
        &self,
        current: &mut Listing,
        next: Manifest,
        bring_in: impl FnOnce() -> Result<T>,
    ) -> Attempt<T> {
        let (disk, path) = (&*self.disk, self.manifest_path());
        self.claim.confirm()?;
        // Files that have lost their manifest must not pass for those of an unfinished first log.
        let is_first = !matches!(self.find()?, Some(Source::Manifest(_)));
        let draft = self.path.join(if is_first { FIRST_MANIFEST } else { NEXT_MANIFEST });
        let prepare = || {
            ensure_folder(disk, &self.path)?;
            if is_first {
                disk.sync_folder(&self.data_folder)?;
            }
            self.roll_back()?;
            write_draft(disk, &draft, mode::GROUP_FILE, |file| file.write_all(&next.encode()))?;
            // The draft before the files: it tells a start-up that they were never part of the log.
            disk.sync_folder(&self.path)?;
            let brought = bring_in()?;
            // The files before the manifest that names them.
            disk.sync_folder(&self.path)?;
            Ok((brought, current.inventory.after_commit(disk, &next, &draft, &path)?))
        };
        let switch = |brought| match disk.rename(&draft, &path) {
            Ok(()) => Ok(brought),
            // After any other error, either manifest may be in place.
            Err(error) if error.is_full() || error.is_not_found() => Err(Failure::Harmless(error)),
            Err(error) => Err(Failure::Fatal(error)),
        };
        let (brought, inventory) =
            prepare().map_err(Failure::Harmless).and_then(switch).inspect_err(|failure| {
                if let Failure::Harmless(_) = failure
                    && let Err(error) = self.roll_back()
                {
                    tracing::warn!("An unfinished change to the log stays for now: {error}");
                }
            })?;
        // Until this returns a power cut can bring the old manifest back, so its files outlive it.
        disk.sync_folder(&self.path).map_err(|error| match error.is_not_found() {
            // Somebody has removed the folder, and memory is needed to mend that.
            true => Failure::Harmless(error),
            false => Failure::Fatal(error),
        })?;
        *current = Listing { manifest: next, inventory };
        Ok(brought)
    }

    /// Removes a draft manifest, and the files that it alone names.
    fn roll_back(&self) -> Result<()> {
        for name in [FIRST_MANIFEST, NEXT_MANIFEST] {
            let draft = self.path.join(name);
            if !self.exists(&draft)? {
                continue;
            }
            let listed = self.read_manifest(&self.manifest_path())?;
            // Without the manifest that a draft was to follow, there is no telling what is new in it.
            if let Some(listed) = listed.or((name == FIRST_MANIFEST).then(Manifest::default)) {
                for entry in self.read_manifest(&draft)?.unwrap_or_default().files() {
                    if listed.files().all(|kept| kept.name != entry.name) {
                        remove_if_there(&*self.disk, &self.path.join(&entry.name))?;
                    }
                }
                // The files before the draft that explains them.
                self.disk.sync_folder(&self.path)?;
            }
            self.disk.remove(&draft)?;
        }
        Ok(())
    }

    pub(crate) fn read_manifest(&self, path: &Path) -> Result<Option<Manifest>> {
        Ok(match self.disk.metadata(path)? {
            Some(file) if file.size <= Manifest::MAX_LEN => {
                Manifest::parse(&self.disk.read(path)?).ok()
            }
            _ => None,
        })
    }

    fn next_base(&self, manifest: &Manifest, draft: &BaseDraft) -> Result<Entry> {
        let name_of = if draft.is_rdb { FileNames::rdb_base } else { FileNames::command_base };
        let last_seq = manifest.base.as_ref().map_or(0, |base| base.seq);
        self.next_entry(manifest, last_seq, None, |seq| name_of(self.names(), seq))
    }

    fn next_segment(&self, manifest: &Manifest, id: SegmentId, last_seq: u64) -> Result<Entry> {
        let last_seq = manifest.segments.last().map_or(0, |last| last.seq).max(last_seq);
        self.next_entry(manifest, last_seq, Some(id), |seq| self.names().segment(seq))
    }

    /// Passes over names that are taken: a file that no manifest lists is not ours to replace.
    fn next_entry(
        &self,
        manifest: &Manifest,
        last_seq: u64,
        id: Option<SegmentId>,
        name_of: impl Fn(u64) -> String,
    ) -> Result<Entry> {
        let mut seq = last_seq;
        loop {
            seq += 1;
            let name = name_of(seq);
            let is_listed =
                manifest.files().chain(&manifest.history).any(|entry| entry.name == name);
            if !is_listed && !self.exists(&self.path.join(&name))? {
                return Ok(Entry { name, seq, id });
            }
        }
    }
}

fn superseded(old: Manifest) -> Vec<Entry> {
    old.history.into_iter().chain(old.base).chain(old.segments).collect()
}
