//! A read-only disk whose names lead to files that are already open.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::ops::{Bound, Range};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use amber_disk::{
    Access, Disk, DiskError, File, FolderLock, Mapping, Metadata, Operation, RealDisk, Result,
};

#[derive(Clone, Default)]
pub(super) struct View {
    members: BTreeMap<PathBuf, Member>,
    /// There is nothing but the members. Otherwise every other name is the file system's.
    is_closed: bool,
}

#[derive(Clone)]
pub(super) struct Member {
    path: PathBuf,
    file: Arc<fs::File>,
    /// `None` for all of the file, which may still grow.
    part: Option<Range<u64>>,
}

impl View {
    pub(super) fn closed() -> Self {
        Self { is_closed: true, ..Self::default() }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed
    }

    pub(super) fn add(&mut self, path: PathBuf, file: Arc<fs::File>, part: Option<Range<u64>>) {
        self.members.insert(path.clone(), Member { path, file, part });
    }

    /// Has the file end after `len` bytes, whatever is written to it.
    pub(super) fn shorten(&mut self, path: &Path, len: u64) -> Result<()> {
        let (file, start) = match self.members.get(path) {
            Some(Member { file, part, .. }) => {
                (Arc::clone(file), part.as_ref().map_or(0, |part| part.start))
            }
            None => {
                let opened = fs::File::open(path);
                (Arc::new(opened.map_err(|cause| DiskError::new(Operation::Open, path, cause))?), 0)
            }
        };
        self.add(path.to_owned(), file, Some(start..start + len));
        Ok(())
    }

    /// Of the very file that `path` leads to here, whatever has taken its name since.
    pub(super) fn system_metadata(&self, path: &Path) -> io::Result<fs::Metadata> {
        self.members.get(path).map_or_else(|| path.metadata(), |member| member.file.metadata())
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.members.keys().map(PathBuf::as_path)
    }

    /// The members under `folder`, by their paths from there.
    fn under<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = &'a Path> {
        let after = self.members.range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
        after.map_while(move |(path, _)| path.strip_prefix(folder).ok())
    }
}

fn read_only<T>(operation: Operation, path: &Path) -> Result<T> {
    Err(DiskError::new(operation, path, io::ErrorKind::ReadOnlyFilesystem))
}

impl Disk for View {
    fn open(&self, path: &Path, access: Access) -> Result<Box<dyn File>> {
        match self.members.get(path) {
            _ if access != Access::Read => read_only(Operation::Open, path),
            Some(member) => Ok(Box::new(member.clone())),
            None if self.is_closed => {
                Err(DiskError::new(Operation::Open, path, io::ErrorKind::NotFound))
            }
            None => RealDisk.open(path, access),
        }
    }

    fn metadata(&self, path: &Path) -> Result<Option<Metadata>> {
        let modified = std::time::UNIX_EPOCH;
        let id = amber_disk::FileId::default();
        match self.members.get(path) {
            Some(member) => {
                Ok(Some(Metadata { is_folder: false, size: member.size()?, modified, id }))
            }
            None if self.is_closed => Ok(self.under(path).next().map(|_| Metadata {
                is_folder: true,
                size: 0,
                modified,
                id,
            })),
            None => RealDisk.metadata(path),
        }
    }

    fn list(&self, folder: &Path) -> Result<Vec<OsString>> {
        if !self.is_closed {
            return RealDisk.list(folder);
        }
        let names: BTreeSet<_> = self.under(folder).filter_map(|path| path.iter().next()).collect();
        Ok(names.into_iter().map(OsString::from).collect())
    }

    fn create(&self, path: &Path) -> Result<Box<dyn File>> {
        read_only(Operation::Create, path)
    }

    fn create_folder(&self, path: &Path) -> Result<()> {
        read_only(Operation::Create, path)
    }

    fn rename(&self, from: &Path, _: &Path) -> Result<()> {
        read_only(Operation::Rename, from)
    }

    fn remove(&self, path: &Path) -> Result<()> {
        read_only(Operation::Remove, path)
    }

    fn sync_folder(&self, folder: &Path) -> Result<()> {
        read_only(Operation::Sync, folder)
    }

    fn lock_folder(&self, folder: &Path) -> Result<FolderLock> {
        read_only(Operation::Lock, folder)
    }
}

impl Member {
    fn failed(&self, operation: Operation) -> impl Fn(io::Error) -> DiskError {
        move |cause| DiskError::new(operation, &self.path, cause)
    }
}

impl File for Member {
    fn path(&self) -> &Path {
        &self.path
    }

    fn size(&self) -> Result<u64> {
        match &self.part {
            Some(part) => Ok(part.end - part.start),
            None => Ok(self.file.metadata().map_err(self.failed(Operation::Inspect))?.len()),
        }
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        let part = self.part.clone().unwrap_or(0..i64::MAX as u64);
        let start = part.start.saturating_add(offset);
        let wanted = part.end.saturating_sub(start).min(buffer.len() as u64) as usize;
        let mut filled = 0;
        while filled < wanted {
            match self.file.read_at(&mut buffer[filled..wanted], start + filled as u64) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(self.failed(Operation::Read)(error)),
            }
        }
        Ok(filled)
    }

    fn map(&self) -> Result<Mapping> {
        if self.part.is_none() {
            return Mapping::of(&self.file).map_err(self.failed(Operation::Map));
        }
        let mut content = vec![0; self.size()? as usize];
        self.read_at(&mut content, 0)?;
        Ok(content.into())
    }

    fn write_at(&self, _: &[u8], _: u64) -> Result<()> {
        read_only(Operation::Write, &self.path)
    }

    fn set_len(&self, _: u64) -> Result<()> {
        read_only(Operation::Resize, &self.path)
    }

    fn reserve(&self, _: u64, _: u64) -> Result<()> {
        read_only(Operation::Reserve, &self.path)
    }

    /// Secures what its writer has written, which changes nothing that can be read.
    fn sync(&self) -> Result<()> {
        self.file.sync_data().map_err(self.failed(Operation::Sync))
    }
}
