//! Replacing a log where it is, while nobody else uses it.

use std::io;
use std::path::{Path, PathBuf};

use amber_aof::repair::Repaired;
use amber_aof::{FileNames, Source, writer_of};
use amber_cli::Failure;
use amber_disk::{Disk, FolderLock, LOCK_FILE, RealDisk};
use amber_drafts::DraftFolder;
use amber_drafts::interrupt::uninterrupted;
use amber_text::Time;

use crate::input::CommitWatch;
use crate::{Input, shown};
use amber_disk::folder_of;

pub(super) struct InPlace {
    /// The one with the log's files.
    folder: PathBuf,
    data_folder: PathBuf,
    /// A member's last segments, which the repair does not read as nothing in them is committed.
    uncommitted: Vec<PathBuf>,
    _lock: Option<FolderLock>,
}

impl InPlace {
    pub(super) fn claim(input: &Input) -> Result<Self, Failure> {
        let (source, given) = (input.source(), shown(input.path()));
        let refuse = |why: &str| Err(Failure::Unable(format!("{given} {why}, or pass -o DIR")));
        let name = source.path().file_name().unwrap_or_default().to_string_lossy();
        let folder = folder_of(source.path()).to_owned();
        if input.is_packed() {
            return refuse("is packed. Unpack it");
        } else if matches!(source, Source::File(_)) && FileNames::of(&name).is_some() {
            return refuse("is one file of a log. Name its folder");
        }
        let data_folder = source.data_folder();
        let was_served = data_folder.join(LOCK_FILE).exists();
        let lock = match was_served.then(|| RealDisk.lock_folder(&data_folder)).transpose() {
            Err(error) if error.is_locked() => {
                return refuse(&format!("is being served ({error}). Stop that server"));
            }
            locked => locked?,
        };
        if let Some(process) = writer_of(source) {
            return refuse(&format!("is in use by {process}. Stop that server"));
        }
        let commit = input.commit_watch();
        let later = commit.iter().flat_map(CommitWatch::later_segments);
        let uncommitted = later.map(|(_, path)| path.clone()).collect();
        Ok(Self { folder, data_folder, uncommitted, _lock: lock })
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(super) fn dump_beside(&self) -> Option<PathBuf> {
        Some(self.data_folder.join("dump.rdb")).filter(|dump| dump.exists())
    }

    /// On the log's file system, under a name that no server reads.
    pub(super) fn draft(&self) -> Result<DraftFolder, Failure> {
        let made = DraftFolder::create_in_data_folder(&RealDisk, &self.folder);
        made.map_err(|error| {
            Failure::Unable(format!("cannot write in {}: {}", shown(&self.folder), error.cause))
        })
    }

    /// Returns the folder that has the old files.
    pub(super) fn install(&self, repaired: &Repaired, draft: &Path) -> Result<PathBuf, Failure> {
        let originals = self.folder.join(format!("before-repair-{}", Time::now().0));
        let installed =
            self.hand_over(draft).and_then(|()| uninterrupted(|| self.swap(repaired, &originals)));
        installed.map_err(|error| {
            Failure::Unable(format!(
                "{error}. The log is the old one or the repaired one, as `aof-tools check` will \
                 tell. Every old file is in its place or in {}",
                shown(&originals)
            ))
        })?;
        Ok(originals)
    }

    fn swap(&self, repaired: &Repaired, originals: &Path) -> io::Result<()> {
        repaired.install(&RealDisk, originals)?;
        for path in &self.uncommitted {
            RealDisk.rename(path, &originals.join(path.file_name().unwrap_or_default()))?;
            RealDisk.sync_folder(originals)?;
            RealDisk.sync_folder(&self.folder)?;
        }
        Ok(())
    }

    /// What root has written must belong to the server's user.
    fn hand_over(&self, draft: &Path) -> io::Result<()> {
        for name in RealDisk.list(draft)? {
            RealDisk.give_to_owner_of(&draft.join(name), &self.folder)?;
        }
        Ok(())
    }
}
