//! Safeguards that can be taken out, to show that the simulation then fails.

use std::ffi::OsString;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use amber_disk::{Access, Disk, FaultyDisk, File, FolderLock, Metadata, Result, Space};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flaw {
    /// A member goes on without waiting for `amberkv.member` to be secured.
    VoteNotSynced,
    /// A leader serves reads for as long as it takes itself for one.
    NoLease,
    /// Replies go out once the leader alone has synced.
    NoMajority,
}

/// It skips the sync of the folder that would secure a new `amberkv.member`.
pub(crate) struct ForgetfulDisk {
    disk: FaultyDisk,
    has_new_record: AtomicBool,
}

impl ForgetfulDisk {
    pub(crate) fn new(disk: FaultyDisk) -> Self {
        Self { disk, has_new_record: AtomicBool::new(false) }
    }
}

impl Disk for ForgetfulDisk {
    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.disk.rename(from, to)?;
        self.has_new_record.store(to.ends_with("amberkv.member"), Ordering::Relaxed);
        Ok(())
    }

    fn sync_folder(&self, folder: &Path) -> Result<()> {
        match self.has_new_record.swap(false, Ordering::Relaxed) {
            true => Ok(()),
            false => self.disk.sync_folder(folder),
        }
    }

    fn create(&self, path: &Path) -> Result<Box<dyn File>> {
        self.disk.create(path)
    }

    fn open(&self, path: &Path, access: Access) -> Result<Box<dyn File>> {
        self.disk.open(path, access)
    }

    fn create_folder(&self, path: &Path) -> Result<()> {
        self.disk.create_folder(path)
    }

    fn metadata(&self, path: &Path) -> Result<Option<Metadata>> {
        self.disk.metadata(path)
    }

    fn list(&self, folder: &Path) -> Result<Vec<OsString>> {
        self.disk.list(folder)
    }

    fn remove(&self, path: &Path) -> Result<()> {
        self.disk.remove(path)
    }

    fn lock_folder(&self, folder: &Path) -> Result<FolderLock> {
        self.disk.lock_folder(folder)
    }

    fn space(&self, path: &Path) -> Result<Option<Space>> {
        self.disk.space(path)
    }
}
