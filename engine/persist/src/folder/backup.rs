//! The folder of `BACKUP`. It gets a log of its own: a base, one segment and, last, a manifest.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use amber_aof::{Entry, FileNames, Frame, FrameLine, Manifest, SegmentId};
use amber_disk::{Access, Disk, DiskError, Draft, File, Operation, Result, mode};

use super::{
    BaseDraft, LogFolder, draft_path, is_draft, is_same_file, remove_drafts, remove_if_there,
};
use crate::BackupError;
use crate::log::Commit;

/// The manifest, until the seal renames it. It shows that the files beside it are a server's own.
const UNSEALED: &str = "amberkv.unsealed";

pub(crate) struct BackupFolder {
    log: Arc<LogFolder>,
    pub(crate) path: PathBuf,
}

/// What an earlier run has left.
pub(crate) enum Left {
    Unsealed,
    Sealed { files: Vec<PathBuf>, began: SystemTime, sealed: SystemTime },
}

/// A base that is in place.
#[derive(Clone)]
pub(crate) struct PublishedBase {
    pub(crate) path: PathBuf,
    size: u64,
}

impl BackupFolder {
    pub(crate) fn new(log: Arc<LogFolder>, name: &str) -> Self {
        Self { path: log.data_folder.join(name), log }
    }

    fn disk(&self) -> &dyn Disk {
        &*self.log.disk
    }

    fn exists(&self, path: &Path) -> Result<bool> {
        Ok(self.disk().metadata(path)?.is_some())
    }

    fn manifest_path(&self) -> PathBuf {
        self.path.join(self.log.names().manifest())
    }

    fn segment_draft(&self, id: SegmentId) -> PathBuf {
        draft_path(&self.path, id, "aof")
    }

    /// Clearing such a folder would remove the server's data.
    fn is_shared(&self) -> Result<bool> {
        Ok(self.path == self.log.path
            || is_same_file(self.disk(), &self.path, &self.log.path)?
            || is_same_file(self.disk(), &self.path, &self.log.data_folder)?)
    }

    pub(crate) fn require_own(&self) -> std::result::Result<(), BackupError> {
        if self.is_shared()? { Err(BackupError::SharedFolder) } else { Ok(()) }
    }

    fn is_unsealed(&self) -> Result<bool> {
        Ok(self.exists(&self.path.join(UNSEALED))? && !self.exists(&self.manifest_path())?)
    }

    pub(crate) fn holds(&self, file: &Path) -> Result<bool> {
        Ok(is_same_file(self.disk(), &self.path, amber_disk::folder_of(file))?
            || is_same_file(self.disk(), &self.path, file)?)
    }

    /// At start-up. It removes only temporary files: a base may be the only copy of its data.
    pub(crate) fn tidy(&self) -> Result<Option<Left>> {
        let is_there = self.disk().metadata(&self.path)?.is_some_and(|found| found.is_folder);
        if !is_there || self.is_shared()? {
            return Ok(None);
        }
        remove_drafts(self.disk(), &self.path, "")?;
        if self.is_unsealed()? {
            return Ok(Some(Left::Unsealed));
        }
        let Some(manifest) = self.log.read_manifest(&self.manifest_path())? else {
            return Ok(None);
        };
        // After a process crash, the seal may not be on the device yet.
        self.disk().sync_folder(&self.path)?;
        let mut files = Vec::from_iter(manifest.files().map(|entry| self.path.join(&entry.name)));
        let times = files.iter().map(|path| Ok(self.disk().require(path)?.modified));
        let times = times.collect::<Result<Vec<_>>>()?;
        files.push(self.manifest_path());
        let span = times.first().zip(times.last());
        Ok(span.map(|(&began, &sealed)| Left::Sealed { files, began, sealed }))
    }

    /// Makes sure that the folder is there, and empty.
    pub(crate) fn prepare(&self) -> std::result::Result<(), BackupError> {
        self.require_own()?;
        self.log.claim.confirm()?;
        amber_disk::ensure_folder(self.disk(), &self.path, mode::PRIVATE_FOLDER)?;
        self.disk().sync_folder(&self.log.data_folder)?;
        if self.is_unsealed()? {
            self.clear()?;
        }
        let mut names = self.disk().list(&self.path)?.into_iter();
        // The child of a backup that was given up may have yet to be reported.
        match names.find(|name| name != "lost+found" && !name.to_str().is_some_and(is_draft)) {
            Some(name) => Err(BackupError::NotEmpty(self.path.join(name))),
            None => Ok(()),
        }
    }

    /// Adds to the segment, which is `len` bytes long, and returns its new length. It is synced each
    /// time, so that little is left for the seal to wait for.
    pub(crate) fn append(&self, id: SegmentId, len: u64, commits: &[Commit]) -> Result<u64> {
        let path = self.segment_draft(id);
        let mut frames = Vec::new();
        let file = match commits.first().filter(|_| len == 0) {
            Some(first) => {
                frames.extend_from_slice(&FrameLine::opening(id, None, first.time_ms));
                self.disk().create_with_mode(&path, mode::PRIVATE_FILE)?
            }
            None => self.disk().open(&path, Access::ReadWrite)?,
        };
        require_size(&path, file.size()?, len)?;
        for Commit { time_ms, db, commands } in commits {
            let offset = len + frames.len() as u64;
            // Nobody reads the segment until all of it is synced.
            let frame = Frame { time_ms: *time_ms, offset, db: *db, synced: offset, fields: &[] };
            frames.extend_from_slice(&frame.line(id, commands));
            frames.extend_from_slice(commands);
        }
        file.write_at(&frames, len)?;
        file.sync()?;
        Ok(len + frames.len() as u64)
    }

    pub(crate) fn publish_base(&self, id: SegmentId, draft: &BaseDraft) -> Result<PublishedBase> {
        self.log.claim.confirm()?;
        let names = self.log.names();
        let name = if draft.is_rdb { names.rdb_base(1) } else { names.command_base(1) };
        let path = self.path.join(&name);
        let manifest = Manifest {
            base: Some(Entry { name, seq: 1, id: None }),
            segments: vec![Entry { name: names.segment(1), seq: 1, id: Some(id) }],
            history: Vec::new(),
        };
        Draft::create(self.disk(), &self.path.join(UNSEALED), mode::PRIVATE_FILE)?
            .fill(|file| file.write_all(&manifest.encode()))?
            .keep()?;
        // The mark before the base, which would otherwise keep the next backup out of the folder.
        self.disk().sync_folder(&self.path)?;
        self.disk().rename(&draft.path, &path)?;
        Ok(PublishedBase { size: self.disk().require(&path)?.size, path })
    }

    /// The segment is complete and synced. Returns the backup's files.
    pub(crate) fn seal(&self, id: SegmentId, base: PublishedBase) -> Result<Vec<PathBuf>> {
        self.log.claim.confirm()?;
        require_size(&base.path, self.disk().require(&base.path)?.size, base.size)?;
        let segment = self.path.join(self.log.names().segment(1));
        self.disk().rename(&self.segment_draft(id), &segment)?;
        // The files before the manifest that names them.
        self.disk().sync_folder(&self.path)?;
        self.disk().rename(&self.path.join(UNSEALED), &self.manifest_path())?;
        self.disk().sync_folder(&self.path)?;
        Ok(vec![base.path, segment, self.manifest_path()])
    }

    /// Removes a backup's files, and no others. They are returned open: freeing a large file takes
    /// long, and happens only when it is closed.
    pub(crate) fn clear(&self) -> Result<Vec<Box<dyn File>>> {
        if !self.exists(&self.path)? || self.is_shared()? {
            return Ok(Vec::new());
        }
        self.log.claim.confirm()?;
        let (disk, mark) = (self.disk(), self.path.join(UNSEALED));
        if self.exists(&self.manifest_path())? {
            disk.rename(&self.manifest_path(), &mark)?;
        }
        // No power cut may bring the manifest back once a file is gone.
        disk.sync_folder(&self.path)?;
        let is_of_backup = |name: &str| {
            is_draft(name) || FileNames::of(name).is_some_and(|of| of.0 == self.log.names().0)
        };
        let mut removed = Vec::new();
        for name in disk.list(&self.path)? {
            if name.to_str().is_some_and(is_of_backup) {
                let path = self.path.join(name);
                removed.extend(disk.open(&path, Access::Read).ok());
                remove_if_there(disk, &path)?;
            }
        }
        // The files before the mark that explains them.
        disk.sync_folder(&self.path)?;
        remove_if_there(disk, &mark)?;
        Ok(removed)
    }
}

fn require_size(path: &Path, found: u64, written: u64) -> Result<()> {
    let changed = || io::Error::other("another program has changed it");
    if found == written { Ok(()) } else { Err(DiskError::new(Operation::Read, path, changed())) }
}
