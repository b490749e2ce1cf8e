//! Copies the members of a tar archive to one file with no name.
//!
//! A member is known as `ARCHIVE/MEMBER`, but no file is ever made under its name.

mod sparse;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use amber_rdb::envelope::{FREE_EXPANSION, MAX_RATIO};
use amber_text::{Size, shown};
use tar::{Entry, EntryType};

use self::sparse::Sparse;
use crate::{Failure, no_scratch};

pub const TAR_HEADER_LEN: usize = 512;

pub struct Archive {
    pub file: File,
    /// Where in that file each member is.
    pub members: BTreeMap<PathBuf, Range<u64>>,
}

/// The mark alone could be part of a value in a log, so the header's checksum has to hold too.
pub fn is_tar(start: &[u8]) -> bool {
    let Some(header) = start.get(..TAR_HEADER_LEN) else { return false };
    if !header[257..].starts_with(b"ustar") {
        return false;
    }
    let header = tar::Header::from_byte_slice(header);
    let mut summed = header.clone();
    summed.set_cksum();
    header.cksum().is_ok_and(|stated| summed.cksum().is_ok_and(|computed| computed == stated))
}

impl Archive {
    /// `content` is that of the archive at `path`, decompressed.
    pub fn unpack(content: impl Read, path: &Path) -> Result<Self, Failure> {
        let file = tempfile::tempfile().map_err(no_scratch)?;
        let mut unpacking = Unpacking { path, file: &file, stored_bytes: 0, end: 0 };
        let mut members = BTreeMap::new();
        let mut archive = tar::Archive::new(content);
        let failed = |error| unreadable(path, &error);
        for entry in archive.entries().map_err(failed)? {
            let mut entry = entry.map_err(failed)?;
            let name = inside(path, &entry.path().map_err(failed)?);
            match entry.header().entry_type() {
                EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                    let (name, part) = unpacking.add(&mut entry, name)?;
                    members.insert(name, part);
                }
                EntryType::Link if let Some(target) = entry.link_name().map_err(failed)? => {
                    let part = members.get(&inside(path, &target)).cloned();
                    members.extend(part.map(|part| (name, part)));
                }
                _ => {}
            }
        }
        // The compression's checksum comes after the end of the archive.
        io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(failed)?;
        Ok(Self { file, members })
    }
}

struct Unpacking<'a> {
    path: &'a Path,
    file: &'a File,
    /// Of the members so far: their size without their holes, and with them.
    stored_bytes: u64,
    end: u64,
}

impl Unpacking<'_> {
    /// Returns the member's true name, and its place.
    fn add(
        &mut self,
        entry: &mut Entry<'_, impl Read>,
        name: PathBuf,
    ) -> Result<(PathBuf, Range<u64>), Failure> {
        let failed = |error| unreadable(self.path, &error);
        let stored_len = match entry.header().entry_type() {
            EntryType::GNUSparse => entry.header().entry_size().map_err(failed)?,
            _ => entry.size(),
        };
        let layout = match Sparse::read(entry).map_err(failed)? {
            Some(sparse) => sparse,
            None => Sparse::without_holes(entry.size()),
        };
        let name = layout.name.map_or(name, |own| inside(self.path, &own));
        let start = self.end;
        self.end = start.saturating_add(layout.len);
        self.stored_bytes = self.stored_bytes.saturating_add(stored_len);
        if self.end > FREE_EXPANSION.saturating_add(self.stored_bytes.saturating_mul(MAX_RATIO)) {
            return Err(Failure::Unable(format!(
                "with the holes of {}, the archive expands to over {} and {MAX_RATIO} times its \
                 size. If that is as it should be, unpack it first with `tar -x`",
                shown(&name),
                Size(FREE_EXPANSION)
            )));
        }
        for part in layout.parts {
            let len = part.end - part.start;
            self.file.seek(SeekFrom::Start(start + part.start)).map_err(no_scratch)?;
            if spool(&mut entry.by_ref().take(len), self.file, self.path)? < len {
                return Err(Failure::No(format!("{} is cut short", shown(&name))));
            }
        }
        self.file.set_len(self.end).map_err(no_scratch)?;
        Ok((name, start..self.end))
    }
}

fn inside(archive: &Path, member: &Path) -> PathBuf {
    let names = member.components().filter(|part| matches!(part, Component::Normal(_)));
    archive.components().chain(names).collect()
}

/// Copies input from `path` to a temporary file. Unlike `io::copy`, it tells which side failed.
pub fn spool(from: &mut impl Read, mut file: &File, path: &Path) -> Result<u64, Failure> {
    let mut buffer = [0; 64 << 10];
    let mut total = 0;
    loop {
        match from.read(&mut buffer) {
            Ok(0) => return Ok(total),
            Ok(count) => {
                file.write_all(&buffer[..count]).map_err(no_scratch)?;
                total += count as u64;
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(unreadable(path, &error)),
        }
    }
}

/// For an error in reading compressed input or an archive, which may be damage.
pub fn unreadable(path: &Path, error: &io::Error) -> Failure {
    // The text of an error about an archive may quote its bytes.
    let message = format!("cannot read {}: {}", shown(path), error.to_string().escape_debug());
    let is_past_a_limit = matches!(error.kind(), ErrorKind::FileTooLarge | ErrorKind::OutOfMemory);
    let is_damage = error.raw_os_error().is_none() && !is_past_a_limit;
    if is_damage { Failure::No(message) } else { Failure::Unable(message) }
}
