//! Writing a snapshot, which a forked child may do.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use amber_aof::BaseLabel;
use amber_disk::{Disk, Mapping, Writer};

use super::SnapshotKind;
use crate::folder::{draft_path, ensure_folder, remove_if_there, write_draft};
use crate::{Dataset, SnapshotError};

/// A snapshot to write, of the data exactly as it was when this was made: either under the same
/// hold of the lock, or in a child that was forked under it. Report to
/// [`Keeper::snapshot_written`](super::Keeper::snapshot_written).
#[derive(Clone)]
#[must_use]
pub struct Order {
    pub(super) id: u64,
    pub(super) disk: Arc<dyn Disk>,
    pub(super) folder: PathBuf,
    pub(super) format: SnapshotFormat,
    /// Who may read the file.
    pub(super) mode: u32,
}

#[derive(Clone, Copy)]
pub(super) enum SnapshotFormat {
    Dump,
    RdbBase(BaseLabel),
    CommandBase { label: BaseLabel, timestamp: bool },
}

impl Order {
    pub fn kind(&self) -> SnapshotKind {
        if matches!(self.format, SnapshotFormat::Dump) {
            SnapshotKind::Save
        } else {
            SnapshotKind::Rewrite
        }
    }

    pub(super) fn is_rdb(&self) -> bool {
        !matches!(self.format, SnapshotFormat::CommandBase { .. })
    }

    pub(super) fn draft(&self, process: u32) -> PathBuf {
        draft_path(&self.folder, process, "rdb")
    }

    /// Writes and syncs a temporary file that is named after `process`. It never renames it, so a
    /// child that outlives its server cannot replace a newer file.
    pub fn write(&self, data: &mut dyn Dataset, process: u32) -> Result<(), SnapshotError> {
        Ok(self.write_draft(data, process)?)
    }

    fn write_draft(&self, data: &mut dyn Dataset, process: u32) -> io::Result<()> {
        let (disk, path) = (&*self.disk, &self.draft(process));
        if self.kind() == SnapshotKind::Rewrite {
            ensure_folder(disk, &self.folder)?;
        }
        Ok(match self.format {
            SnapshotFormat::Dump => {
                write_draft(disk, path, self.mode, |draft| data.write_snapshot(draft, None))
            }
            SnapshotFormat::RdbBase(label) => {
                write_draft(disk, path, self.mode, |draft| data.write_snapshot(draft, Some(label)))
            }
            SnapshotFormat::CommandBase { label, timestamp } => {
                let dump = self.scratch_dump(data, process)?;
                write_draft(disk, path, self.mode, |draft| {
                    amber_aof::write_command_base(&dump, label, timestamp, draft)
                })
            }
        }?)
    }

    /// The data in a file that has no name, so that it takes no memory and cannot be left behind.
    fn scratch_dump(&self, data: &mut dyn Dataset, process: u32) -> io::Result<Mapping> {
        let path = self.draft(process);
        remove_if_there(&*self.disk, &path)?;
        let file = self.disk.create_with_mode(&path, self.mode)?;
        self.disk.remove(&path)?;
        data.write_snapshot(&mut Writer::new(&*file), None)?;
        Ok(file.map()?)
    }
}
