//! Tells one dump or log from another without reading it all.

use std::fmt;
use std::path::Path;

use amber_aof::{Manifest, Source};
use amber_disk::{Access, Disk, Result};
use amber_rdb::{crc64, envelope};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Fingerprint {
    size: u64,
    crc: u64,
}

impl Fingerprint {
    /// The size, and the checksum that ends the dump. One that has none is read through.
    pub(crate) fn of_dump(disk: &dyn Disk, path: &Path) -> Result<Self> {
        let file = disk.open(path, Access::Read)?;
        let size = file.size()?;
        let mut start = [0; 9];
        file.read_at(&mut start, 0)?;
        let mut trailer = [0; 8];
        // Checksums came with RDB 5.
        if start > *b"REDIS0004" && !envelope::is_envelope(&start) {
            file.read_at(&mut trailer, size.saturating_sub(8))?;
        }
        let mut crc = u64::from_le_bytes(trailer);
        if crc == 0 {
            let mut piece = vec![0; 256 << 10];
            for offset in (0..size).step_by(piece.len()) {
                let count = file.read_at(&mut piece, offset)?;
                crc = crc64::update(crc, &piece[..count]);
            }
        }
        Ok(Self { size, crc })
    }

    /// Changes with any write: we begin a new segment first, and Redis makes a file longer.
    pub(crate) fn of_log(disk: &dyn Disk, source: &Source) -> Result<Self> {
        let mut print = Self { size: 0, crc: 0 };
        let mut files = vec![source.path().to_owned()];
        if let Source::Manifest(path) = source
            && disk.metadata(path)?.is_some_and(|manifest| manifest.size <= Manifest::MAX_LEN)
        {
            let text = disk.read(path)?;
            print.crc = crc64::checksum(&text);
            let manifest = Manifest::parse(&text).unwrap_or_default();
            files.extend(manifest.files().map(|entry| path.with_file_name(&entry.name)));
        }
        for path in files {
            let size = disk.metadata(&path)?.map_or(0, |file| file.size);
            print.size += size;
            print.crc = crc64::update(print.crc, &size.to_le_bytes());
        }
        Ok(print)
    }

    /// Of a dump or a log that another server may have written, where equal sizes prove nothing.
    pub(crate) fn of_content(disk: &dyn Disk, source: &Source) -> Result<Self> {
        let Source::Manifest(path) = source else { return Self::of_dump(disk, source.path()) };
        let mut print = Self::of_log(disk, source)?;
        if disk.require(path)?.size <= Manifest::MAX_LEN {
            for entry in Manifest::parse(&disk.read(path)?).unwrap_or_default().files() {
                let file = Self::of_dump(disk, &path.with_file_name(&entry.name))?;
                print.crc = crc64::update(print.crc, &file.crc.to_le_bytes());
            }
        }
        Ok(print)
    }

    pub(crate) fn size(self) -> u64 {
        self.size
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        let (size, crc) = text.split_once(':')?;
        Some(Self { size: size.parse().ok()?, crc: u64::from_str_radix(crc, 16).ok()? })
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{:016x}", self.size, self.crc)
    }
}
