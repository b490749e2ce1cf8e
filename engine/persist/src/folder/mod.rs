//! The files in a data folder, and the steps that change them safely.

mod ages;
mod archive;
mod backup;
mod claim;
mod dump;
mod fingerprint;
mod fitness;
mod log;
pub(crate) mod member;
mod origin;
mod preloaded;
mod sealed;

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

pub(crate) use amber_disk::remove_if_there;
use amber_disk::{Access, Disk, Draft, Reader, Result, folder_of, mode};

pub use archive::Archived;
pub(crate) use archive::Trim;
pub(crate) use backup::{BackupFolder, Left, PublishedBase};
pub(crate) use dump::DumpFile;
pub use dump::{SavePoint, dump_ahead_of_log};
pub(crate) use fingerprint::Fingerprint;
pub use fitness::FitnessFile;
pub(crate) use log::{BaseDraft, LiveSegment, LogFolder, Modifications};
pub(crate) use origin::{LogPoint, LogRelation};
pub(crate) use preloaded::{PreloadRecord, PreloadStage, Recorded, move_data_aside, name_of_aside};

/// A file that is still being written is called `temp-TAG.KIND`, with a hexadecimal or decimal tag.
const DRAFT_PREFIX: &str = "temp-";
const DRAFT_KINDS: [&str; 6] = ["rdb", "aof", "origin", "copy", "fitness", "member"];

pub(crate) fn draft_path(folder: &Path, tag: impl std::fmt::Display, kind: &str) -> PathBuf {
    debug_assert!(DRAFT_KINDS.contains(&kind));
    folder.join(format!("{DRAFT_PREFIX}{tag}.{kind}"))
}

pub(crate) fn is_draft(name: &str) -> bool {
    let parts = name.strip_prefix(DRAFT_PREFIX).and_then(|rest| rest.split_once('.'));
    parts.is_some_and(|(tag, kind)| {
        !tag.is_empty()
            && tag.bytes().all(|byte| byte.is_ascii_hexdigit())
            && DRAFT_KINDS.contains(&kind)
    })
}

/// Removes what a crash left unfinished, but not the file called `spared`.
pub(crate) fn remove_drafts(disk: &dyn Disk, folder: &Path, spared: &str) -> Result<()> {
    for name in disk.list(folder)? {
        if name.to_str().is_some_and(|name| is_draft(name) && name != spared) {
            let path = folder.join(name);
            tracing::info!("Removing the unfinished file {}", path.display());
            disk.remove(&path)?;
        }
    }
    Ok(())
}

/// Removes a draft that will not be published. If that fails, the next start-up does it.
pub(crate) fn discard(disk: &dyn Disk, draft: &Path) {
    if let Err(error) = remove_if_there(disk, draft) {
        tracing::warn!("A temporary file stays until the next start: {error}");
    }
}

/// Whether both names are there, and lead to one file or folder.
pub(crate) fn is_same_file(disk: &dyn Disk, one: &Path, other: &Path) -> Result<bool> {
    let both = disk.metadata(one)?.zip(disk.metadata(other)?);
    Ok(both.is_some_and(|(one, other)| one.id == other.id))
}

/// Creates the folder if it is missing. Its name is not yet synced.
pub(crate) fn ensure_folder(disk: &dyn Disk, folder: &Path) -> Result<()> {
    amber_disk::ensure_folder(disk, folder, mode::GROUP_FOLDER).map(drop)
}

/// A draft's name is used again, so one that an earlier attempt has left goes first.
fn begin_draft<'a>(disk: &'a dyn Disk, path: &Path, mode: u32) -> Result<Draft<'a>> {
    remove_if_there(disk, path)?;
    Draft::create(disk, path, mode)
}

/// Writes and syncs a draft, or leaves none. Logs nothing, as a forked child runs it.
pub(crate) fn write_draft(
    disk: &dyn Disk,
    path: &Path,
    mode: u32,
    content: impl FnOnce(&mut Draft) -> io::Result<()>,
) -> Result<()> {
    begin_draft(disk, path, mode)?.fill(content)?.keep()
}

/// After a crash at any point, `path` is what it was before or has all of the new content.
fn replace(
    disk: &dyn Disk,
    path: &Path,
    kind: &str,
    content: impl FnOnce(&mut Draft) -> io::Result<()>,
) -> Result<()> {
    let draft = draft_path(folder_of(path), 0, kind);
    begin_draft(disk, &draft, mode::GROUP_FILE)?.fill(content)?.replace(path)
}

fn replace_bytes(disk: &dyn Disk, path: &Path, kind: &str, bytes: &[u8]) -> Result<()> {
    replace(disk, path, kind, |draft| draft.write_all(bytes))
}

/// `wanted`, or else the first of `wanted-2`, `wanted-3` … that is not taken.
fn free_name(disk: &dyn Disk, wanted: &Path) -> Result<PathBuf> {
    let mut path = wanted.to_owned();
    for number in 2.. {
        if disk.metadata(&path)?.is_none() {
            break;
        }
        path = wanted.to_owned();
        path.as_mut_os_string().push(format!("-{number}"));
    }
    Ok(path)
}

fn copy(disk: &dyn Disk, from: &Path, offset: u64, to: &Path) -> Result<()> {
    let original = disk.open(from, Access::Read)?;
    let mut source = io::BufReader::with_capacity(256 << 10, Reader::new(&*original, offset));
    replace(disk, to, "copy", |draft| io::copy(&mut source, draft).map(drop))
}

/// Copies a file from `offset` on to a new name beside it, `NAME.LABEL` or `NAME.LABEL-N`.
pub(crate) fn keep_copy(disk: &dyn Disk, path: &Path, offset: u64, label: &str) -> Result<PathBuf> {
    let kept = free_name(disk, &path.with_added_extension(label))?;
    copy(disk, path, offset, &kept)?;
    Ok(kept)
}

/// Moves files into a folder, which is made if it is missing and may be on another file system.
/// After a crash at any point, each file is whole in one folder or in both.
fn move_files(disk: &dyn Disk, from: &Path, into: &Path, names: &[&str]) -> Result<()> {
    // The folder before the files, which would otherwise be lost with it.
    ensure_folder(disk, into)?;
    disk.sync_folder(folder_of(into))?;
    for name in names {
        let (old, new) = (from.join(name), into.join(name));
        match disk.rename(&old, &new) {
            Err(error) if error.cause.kind() == ErrorKind::CrossesDevices => {
                copy(disk, &old, 0, &new)?;
                disk.remove(&old)?;
            }
            moved => moved?,
        }
    }
    disk.sync_folder(into)
}
