//! `--if-empty`, which an init container runs before every start of a server.

use std::fmt;
use std::path::Path;

use amber_backup::{BackupKind, Catalog, Destination, snapshot};
use amber_disk::{Disk, RealDisk};
use amber_text::shown;
use serde::Serialize;

use crate::{DataFolder, Failure, FolderArgs, NewFolder, open_destination};

/// The report of a restore that had nothing to do.
#[derive(Serialize)]
pub struct Unchanged {
    output: String,
    unchanged: Reason,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Reason {
    HasData,
    NoBackup,
}

impl Unchanged {
    /// `None` if the restore is to go on. A folder with data needs no look at `source`, so a server
    /// restarts even while its backups cannot be reached.
    pub fn find(
        args: &FolderArgs,
        folder: &DataFolder,
        source: &Path,
    ) -> Result<Option<Self>, Failure> {
        let unchanged = if !args.if_empty {
            None
        } else if NewFolder::has_data(folder)? {
            Some(Reason::HasData)
        } else {
            is_first_run(source, args.allow_no_backup)?.then_some(Reason::NoBackup)
        };
        Ok(unchanged.map(|unchanged| Self { output: shown(&folder.path), unchanged }))
    }

    pub fn has_data(folder: &DataFolder) -> Self {
        Self { output: shown(&folder.path), unchanged: Reason::HasData }
    }
}

/// An empty folder was made for backups on purpose. A missing one, or an empty prefix in a bucket,
/// looks just like a misspelt name.
fn is_first_run(source: &Path, allows_no_backup: bool) -> Result<bool, Failure> {
    let last_word = source.file_name().and_then(|word| word.to_str());
    // `DEST/NAME` is no path, and asks for that very backup.
    if last_word.and_then(snapshot::parse_name).is_some() {
        return Ok(false);
    } else if !Destination::is_url(source) {
        if source == Path::new("-") {
            return Ok(false);
        } else if let Some(found) = RealDisk.metadata(source)? {
            let is_no_content = |name: &std::ffi::OsString| {
                name == "lost+found" || name.as_encoded_bytes().starts_with(b".")
            };
            return Ok(found.is_folder && RealDisk.list(source)?.iter().all(is_no_content));
        }
    }
    let destination = open_destination(source)?;
    for kind in [BackupKind::Snapshot, BackupKind::Log] {
        if !Catalog::read(&destination, kind)?.backups.is_empty() {
            return Ok(false);
        }
    }
    if !allows_no_backup {
        return Err(Failure::No(format!(
            "{destination} holds no backup, and may be misspelt. If the server is new and is to \
             start empty, pass --allow-no-backup"
        )));
    }
    Ok(true)
}

impl fmt::Display for Unchanged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let why = match self.unchanged {
            Reason::HasData => "it has data",
            Reason::NoBackup => "there is no backup yet. A server will start empty",
        };
        write!(f, "Left {} as it is: {why}.", self.output)
    }
}
