//! The log's folder. Every change to the set of its files is one [`LogFolder::commit`].

mod history;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use amber_aof::{Entry, FileNames, Manifest, Predecessor, SegmentId, Source};
use amber_disk::{Disk, Result};
use parking_lot::Mutex;

use super::{
    Fingerprint, Trim, discard, draft_path, ensure_folder, keep_copy, remove_drafts,
    remove_if_there, write_draft,
};
use crate::Layout;
use crate::job::Failure;
use crate::log::Segment;

const NEXT_MANIFEST: &str = "temp-next.manifest";
/// Has a name of its own, as it proves that files without a manifest never had one.
const FIRST_MANIFEST: &str = "temp-first.manifest";

type Attempt<T> = std::result::Result<T, Failure>;

/// A base that is written and synced, under a temporary name.
pub(crate) struct BaseDraft {
    pub(crate) path: PathBuf,
    pub(crate) is_rdb: bool,
}

pub(crate) struct LogFolder {
    pub(crate) disk: Arc<dyn Disk>,
    pub(crate) data_folder: PathBuf,
    pub(crate) path: PathBuf,
    name: String,
    /// That of the open log. Held for the whole of a change.
    manifest: Mutex<Manifest>,
    outgrown: Mutex<Outgrown>,
}

/// The closed log whose writes are all in memory.
#[derive(Clone, Copy)]
enum Outgrown {
    Known(Option<Fingerprint>),
    /// It is the one on disk, which could not be looked at yet.
    Unread,
}

impl LogFolder {
    pub(crate) fn new(disk: Arc<dyn Disk>, layout: &Layout) -> Self {
        Self {
            disk,
            data_folder: layout.folder.clone(),
            path: layout.folder.join(&layout.log_folder),
            name: layout.log_name.clone(),
            manifest: Mutex::default(),
            outgrown: Mutex::new(Outgrown::Known(None)),
        }
    }

    fn names(&self) -> FileNames<'_> {
        FileNames(&self.name)
    }

    fn manifest_path(&self) -> PathBuf {
        self.path.join(self.names().manifest())
    }

    /// Where Redis 6.2 keeps its log.
    pub(crate) fn lone_path(&self) -> PathBuf {
        self.data_folder.join(&self.name)
    }

    fn exists(&self, path: &Path) -> Result<bool> {
        Ok(self.disk.metadata(path)?.is_some())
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

    pub(crate) fn outgrown(&self) -> Result<Option<Fingerprint>> {
        let mut outgrown = self.outgrown.lock();
        let print = match *outgrown {
            Outgrown::Known(print) => print,
            Outgrown::Unread => self.fingerprint()?,
        };
        *outgrown = Outgrown::Known(print);
        Ok(print)
    }

    /// Notes that memory has every write of the log as it is on disk now.
    pub(crate) fn note_outgrown(&self) {
        *self.outgrown.lock() = self.fingerprint().map_or(Outgrown::Unread, Outgrown::Known);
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
        *self.manifest.lock() = manifest;
    }

    /// Adds a segment after `last`, which is complete and synced.
    pub(crate) fn continue_in(
        &self,
        id: SegmentId,
        last: Predecessor,
        time_ms: u64,
    ) -> Attempt<Segment> {
        let mut manifest = self.manifest.lock();
        let mut next = manifest.clone();
        let entry = self.next_segment(&manifest, id)?;
        let path = self.path.join(&entry.name);
        next.segments.push(entry);
        let begin = || Segment::begin(self.disk.create(&path)?, id, Some(last), time_ms);
        let mut segment = self.commit(&mut manifest, next, begin)?;
        segment.listed = true;
        Ok(segment)
    }

    /// The first segment of a new log, which [`begin`](Self::begin) lists once there is a base.
    pub(crate) fn draft_segment(&self, id: SegmentId, time_ms: u64) -> Result<Segment> {
        ensure_folder(&*self.disk, &self.path)?;
        let path = draft_path(&self.path, id, "aof");
        Segment::begin(self.disk.create(&path)?, id, None, time_ms)
            .inspect_err(|_| self.discard(&path))
    }

    /// Replaces all but the live segment with the base that was cut just before it.
    pub(crate) fn rebase(&self, draft: &BaseDraft) -> Attempt<()> {
        let mut manifest = self.manifest.lock();
        let base = self.next_base(&manifest, draft)?;
        let path = self.path.join(&base.name);
        let mut old = manifest.clone();
        let segments = old.segments.pop().into_iter().collect();
        let next = Manifest { base: Some(base), segments, history: superseded(old) };
        self.commit(&mut manifest, next, || self.disk.rename(&draft.path, &path))
    }

    /// Lists a new base and its draft segment together, in place of any log that was there.
    pub(crate) fn begin(&self, draft: &BaseDraft, id: SegmentId, trim: Trim) -> Attempt<()> {
        let mut manifest = self.manifest.lock();
        let old_log = self.find()?;
        let is_outgrown = self.fingerprint()? == self.outgrown()?;
        let old = if is_outgrown { self.read_manifest(&self.manifest_path())? } else { None };
        if !is_outgrown && self.exists(&self.manifest_path())? {
            let copy = keep_copy(&*self.disk, &self.manifest_path(), 0, "kept")?;
            tracing::warn!(
                "A log that this server did not load is left in place. {} lists it",
                copy.display()
            );
        }
        let old = old.unwrap_or_default();
        let (base, segment) = (self.next_base(&old, draft)?, self.next_segment(&old, id)?);
        let (base_path, segment_path) = (self.path.join(&base.name), self.path.join(&segment.name));
        let next = Manifest { base: Some(base), segments: vec![segment], history: superseded(old) };
        self.commit(&mut manifest, next, || {
            self.disk.rename(&draft.path, &base_path)?;
            self.disk.rename(&draft_path(&self.path, id, "aof"), &segment_path)
        })?;
        let lone = [Entry { name: self.name.clone(), seq: 1, id: None }];
        if let (Some(Source::File(_)), true) = (old_log, is_outgrown)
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
        current: &mut Manifest,
        next: Manifest,
        bring_in: impl FnOnce() -> Result<T>,
    ) -> Attempt<T> {
        let (disk, path) = (&*self.disk, self.manifest_path());
        let is_first = !self.exists(&path)?;
        let draft = self.path.join(if is_first { FIRST_MANIFEST } else { NEXT_MANIFEST });
        let prepare = || {
            ensure_folder(disk, &self.path)?;
            if is_first {
                disk.sync_folder(&self.data_folder)?;
            }
            self.roll_back()?;
            write_draft(disk, &draft, |file| file.write_all(&next.encode()))?;
            // The draft before the files: it tells a start-up that they were never part of the log.
            disk.sync_folder(&self.path)?;
            let brought = bring_in()?;
            // The files before the manifest that names them.
            disk.sync_folder(&self.path)?;
            Ok(brought)
        };
        let switch = |brought| match disk.rename(&draft, &path) {
            Ok(()) => Ok(brought),
            // After any other error, either manifest may be in place.
            Err(error) if error.is_full() => Err(Failure::Harmless(error)),
            Err(error) => Err(Failure::Fatal(error)),
        };
        let brought =
            prepare().map_err(Failure::Harmless).and_then(switch).inspect_err(|failure| {
                if let Failure::Harmless(_) = failure
                    && let Err(error) = self.roll_back()
                {
                    tracing::warn!("An unfinished change to the log stays for now: {error}");
                }
            })?;
        // Until this returns a power cut can bring the old manifest back, so its files outlive it.
        disk.sync_folder(&self.path).map_err(Failure::Fatal)?;
        *current = next;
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

    fn read_manifest(&self, path: &Path) -> Result<Option<Manifest>> {
        Ok(match self.disk.metadata(path)? {
            Some(file) if file.size <= Manifest::MAX_LEN => {
                Manifest::parse(&self.disk.read(path)?).ok()
            }
            _ => None,
        })
    }

    fn next_base(&self, manifest: &Manifest, draft: &BaseDraft) -> Result<Entry> {
        let name_of = if draft.is_rdb { FileNames::rdb_base } else { FileNames::command_base };
        self.next_entry(manifest, manifest.base.as_ref(), None, |seq| name_of(self.names(), seq))
    }

    fn next_segment(&self, manifest: &Manifest, id: SegmentId) -> Result<Entry> {
        self.next_entry(manifest, manifest.segments.last(), Some(id), |seq| {
            self.names().segment(seq)
        })
    }

    /// Passes over names that are taken: a file that no manifest lists is not ours to replace.
    fn next_entry(
        &self,
        manifest: &Manifest,
        after: Option<&Entry>,
        id: Option<SegmentId>,
        name_of: impl Fn(u64) -> String,
    ) -> Result<Entry> {
        let mut seq = after.map_or(0, |entry| entry.seq);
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
