//! Finds the log that a path means.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use amber_disk::{Access, Disk, DiskError, LOCK_FILE, folder_of};

use crate::signs::Sign;
use crate::{BACKUP_FOLDER, FileNames, Manifest};

/// Where a log starts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// An AOF folder, by the path of its manifest. That the manifest is missing is damage.
    Manifest(PathBuf),
    /// One file: a log of Redis 6.2, or a base or segment by itself.
    File(PathBuf),
}

#[derive(Debug, thiserror::Error)]
pub enum FindError {
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error(
        "{} holds no log: no manifest, in it or in a folder inside it, and no .aof file",
        .0.display()
    )]
    NoLog(PathBuf),
    #[error("{} holds several logs. Name one of them: {found:?}", folder.display())]
    Ambiguous { folder: PathBuf, found: Vec<PathBuf> },
}

impl Source {
    pub fn path(&self) -> &Path {
        let (Self::Manifest(path) | Self::File(path)) = self;
        path
    }

    /// The server's `dir`, if the log is where a server keeps it.
    pub fn data_folder(&self) -> PathBuf {
        let folder = folder_of(self.path());
        match self {
            Self::File(_) => folder.to_owned(),
            Self::Manifest(_) if folder.file_name().is_some() => folder_of(folder).to_owned(),
            Self::Manifest(_) => folder.join(".."),
        }
    }

    /// The log called `names` in an AOF folder. `None` if there is no such folder, or if it has
    /// neither the manifest nor any base or segment.
    pub fn in_folder(
        disk: &dyn Disk,
        folder: &Path,
        names: FileNames,
    ) -> Result<Option<Self>, DiskError> {
        if disk.metadata(folder)?.is_none() {
            return Ok(None);
        }
        let exists = first_member(disk, folder, names)?.is_some();
        Ok(exists.then(|| Self::Manifest(folder.join(names.manifest()))))
    }

    /// The log at `path`: a data folder, an AOF folder, a manifest or one file.
    pub fn find(disk: &dyn Disk, path: &Path) -> Result<Self, FindError> {
        if !disk.metadata(path)?.is_some_and(|metadata| metadata.is_folder) {
            return Ok(Self::of_file(disk, path)?);
        }
        let mut found = manifests(disk, path)?;
        if found.is_empty() {
            found = in_data_folder(disk, path)?;
        }
        if found.len() > 1 {
            let found = found.iter().map(|source| source.path().to_owned()).collect();
            return Err(FindError::Ambiguous { folder: path.to_owned(), found });
        }
        found.pop().ok_or_else(|| FindError::NoLog(path.to_owned()))
    }

    fn of_file(disk: &dyn Disk, path: &Path) -> Result<Self, DiskError> {
        let mut start = [0; 64];
        let len = disk.open(path, Access::Read)?.read_at(&mut start, 0)?;
        let is_manifest = path.extension().is_some_and(|extension| extension == "manifest")
            || start.starts_with(b"file ")
            || Manifest::has_checksum(&start[..len]);
        Ok(if is_manifest { Self::Manifest(path.to_owned()) } else { Self::File(path.to_owned()) })
    }
}

/// The name of a file in `folder` that belongs to the log called `names`.
pub(crate) fn first_member(
    disk: &dyn Disk,
    folder: &Path,
    names: FileNames,
) -> Result<Option<String>, DiskError> {
    let is_member = |name: &String| FileNames::of(name).is_some_and(|family| family.0 == names.0);
    Ok(list(disk, folder)?.into_iter().find(is_member))
}

fn list(disk: &dyn Disk, folder: &Path) -> Result<Vec<String>, DiskError> {
    Ok(disk.list(folder)?.into_iter().filter_map(|name| name.into_string().ok()).collect())
}

/// Redis writes a manifest, a base or a rewritten log under such a name before it is complete.
fn is_draft(name: &str) -> bool {
    name.starts_with("temp-")
}

/// The manifests in `folder`; failing those, the ones that its bases and segments should have.
fn manifests(disk: &dyn Disk, folder: &Path) -> Result<Vec<Source>, DiskError> {
    let mut names = list(disk, folder)?;
    names.retain(|name| !is_draft(name));
    let wanted: BTreeSet<_> =
        names.iter().filter_map(|name| FileNames::of(name)).map(FileNames::manifest).collect();
    let (present, missing): (Vec<_>, Vec<_>) = wanted.iter().partition(|name| names.contains(name));
    let chosen = if present.is_empty() { missing } else { present };
    Ok(chosen.into_iter().map(|name| Source::Manifest(folder.join(name))).collect())
}

/// As for a server, an AOF folder goes before a lone file.
fn in_data_folder(disk: &dyn Disk, folder: &Path) -> Result<Vec<Source>, DiskError> {
    let (mut folders, mut files, mut unreadable) = (Vec::new(), Vec::new(), None);
    for name in list(disk, folder)?.into_iter().filter(|name| !is_draft(name)) {
        let path = folder.join(&name);
        if disk.metadata(&path)?.is_some_and(|metadata| metadata.is_folder) {
            match manifests(disk, &path) {
                Ok(found) => folders.extend(found),
                Err(error) => unreadable = Some(error),
            }
        } else if name.ends_with(".aof") {
            files.push(Source::File(path));
        }
    }
    let places: Vec<_> = folders.iter().map(|log| folder_of(log.path()).to_owned()).collect();
    folders.retain(|log| !is_set_aside(folder_of(log.path()), &places));
    // Only by itself, as in an archive that a script has packed, is a backup the log that is meant.
    if folders.len() + files.len() > 1 || disk.metadata(&folder.join(LOCK_FILE))?.is_some() {
        let backups = folder.join(backup_folder_in(disk, folder));
        folders.retain(|log| folder_of(log.path()) != backups);
    }
    match unreadable {
        // A closed `lost+found` beside the log is no obstacle.
        _ if !folders.is_empty() => Ok(folders),
        Some(error) => Err(error),
        None => Ok(files),
    }
}

/// The name of the folder that `BACKUP` writes to, which holds a log but not the server's. Whoever
/// cannot read the server's settings takes the default.
fn backup_folder_in(disk: &dyn Disk, data_folder: &Path) -> String {
    let settings = disk.read(&Sign::Config.path(data_folder)).unwrap_or_default();
    let mut lines = settings.split(|&byte| byte == b'\n');
    let value = lines.find_map(|line| line.strip_prefix(b"backupdirname "));
    let name = value.and_then(|value| amber_resp::split_words(value).ok()?.pop());
    name.and_then(|name| String::from_utf8(name).ok()).unwrap_or_else(|| BACKUP_FOLDER.into())
}

/// A refusal has the operator move a log to `NAME.aside`, and people keep copies as `NAME.bak`.
fn is_set_aside(folder: &Path, all: &[PathBuf]) -> bool {
    folder
        .extension()
        .is_some_and(|ending| ending == "aside" || all.contains(&folder.with_extension("")))
}
