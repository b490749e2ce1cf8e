//! What a backup has to know of the log on this machine.

use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use amber_aof::{FileReport, Report, Source, signs};
use amber_backup::log::{Generation, Stale, StaleCause};
use amber_backup::{Crc, Tap};
use amber_cli::Failure;
use amber_disk::{Access, DiskError, File, Reader, RealDisk, folder_of};
use amber_rdb::crc64;
use amber_rdb::support::MAX_DATABASES;
use amber_text::Time;

use super::judge::Judge;
use crate::data::{Databases, key_count};
use crate::input::{has_writer, read_manifest};
use crate::{Input, shown};

/// A base has its time and its place in the log at one end, and its checksum at the other.
const FINGERPRINT_LEN: u64 = 64 << 10;

/// One generation.
#[derive(Clone, Copy)]
pub(super) struct Local<'a> {
    pub(super) input: &'a Input,
    pub(super) source: &'a Source,
}

impl Local<'_> {
    pub(super) fn is_live(&self) -> bool {
        self.source == self.input.source()
    }

    pub(super) fn open(&self, name: &str) -> Result<Box<dyn File>, DiskError> {
        self.input.whole_disk().open(&self.source.path().with_file_name(name), Access::Read)
    }

    pub(super) fn base_seq(&self) -> u64 {
        let manifest = read_manifest(self.input.disk(), self.source);
        manifest.and_then(|manifest| manifest.base).map_or(0, |base| base.seq)
    }

    /// The same for as long as it grows, and in the archive.
    pub(super) fn id(&self) -> Result<Crc, Failure> {
        let manifest = read_manifest(self.input.disk(), self.source).unwrap_or_default();
        let Some(base) = &manifest.base else {
            let path = self.source.path();
            let first = manifest.segments.first().map(|first| path.with_file_name(&first.name));
            let metadata = self.input.system_metadata(first.as_deref().unwrap_or(path))?;
            return Ok(Crc(crc64::checksum(identity(&metadata).as_bytes())));
        };
        let file = self.open(&base.name)?;
        let size = file.size()?;
        // With its own checksum included, every RDB file has the checksum 0.
        let head_len = FINGERPRINT_LEN.min(size.saturating_sub(size_of::<u64>() as u64));
        let (_, Crc(head)) = checksum(&*file, 0, head_len)?;
        let (_, Crc(tail)) = checksum(&*file, size.saturating_sub(FINGERPRINT_LEN), size)?;
        Ok(Crc(crc64::checksum(format!("{} {size} {head} {tail}", base.name).as_bytes())))
    }

    /// Tells the log's folder from one that was made in its place.
    pub(super) fn source_id(&self) -> Result<String, Failure> {
        Ok(identity(&folder_of(self.input.source().path()).metadata()?))
    }

    /// Whether all that is `stored` of a generation with its id is still as it was here.
    pub(super) fn begins_with(&self, stored: &Generation) -> Result<bool, Failure> {
        for file in stored.files.iter().filter(|file| !file.is_base) {
            match self.open(&file.name) {
                Ok(own) if checksum(&*own, 0, file.size)? == (file.size, file.crc64) => {}
                // The segment that was begun for a rewrite has gone on to the next generation.
                Err(error) if error.is_not_found() && !self.is_live() => {}
                Err(error) if !error.is_not_found() => return Err(error.into()),
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    pub(super) fn scan(&self, judge: &mut Judge) -> Result<Report, Failure> {
        amber_aof::scan(self.input.disk(), self.source, judge)
    }

    /// `None` if the live log is getting its server's writes. `last` is of its last file, and `stored`
    /// what an earlier run has made of it.
    pub(super) fn staleness(
        &self,
        last: &FileReport,
        stored: Option<&Generation>,
    ) -> Result<Option<Stale>, Failure> {
        let (folder, now) = (self.source.data_folder(), Time::now());
        let behind = signs::behind_since(&folder)?.map(|since_ms| Time(since_ms as i64).min(now));
        if RealDisk.is_locked(&folder)? {
            return Ok(behind.map(|since| Stale { since, cause: StaleCause::ReplicaBehind }));
        } else if has_writer(self.source) {
            return Ok(None);
        }
        // A copy of a file has a new date, so our own stamps say more.
        let stamp_ms = last.last_time_ms.filter(|_| !last.written_by_redis());
        let modified = self.input.system_metadata(&last.path)?.modified()?;
        let modified_ms =
            modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
        let written = Time(stamp_ms.unwrap_or(modified_ms) as i64);
        let written = behind.filter(|_| !last.written_by_redis()).unwrap_or(written);
        let seen = stored.map(Generation::current_at).filter(|&seen| seen <= now);
        Ok(Some(Stale {
            since: written.max(seen.unwrap_or(written)),
            cause: StaleCause::NoServerSeen,
        }))
    }

    /// The keys that a server would have after loading it, if need be with more databases.
    pub(super) fn count_keys(&self, databases: Databases) -> Result<u64, Failure> {
        let mut data = databases.replayer();
        match amber_aof::load(self.input.disk(), self.source, &mut data)?.unsupported {
            None => Ok(key_count(data.store())),
            Some((_, cause)) if cause.databases.min(MAX_DATABASES) as usize > databases.count() => {
                drop(data);
                self.count_keys(Databases::new(cause.databases.min(MAX_DATABASES)))
            }
            Some((path, cause)) => Err(Failure::Unable(format!(
                "--min-keys cannot count the keys of {}: {cause}. Back it up without --min-keys",
                shown(&path)
            ))),
        }
    }
}

/// How many bytes the file has from `start` to `end`, and their checksum.
pub(super) fn checksum(file: &dyn File, start: u64, end: u64) -> io::Result<(u64, Crc)> {
    let mut crc = 0;
    let add = |bytes: &[u8]| {
        crc = crc64::update(crc, bytes);
        Ok(())
    };
    let size = io::copy(&mut buffered(file, start).take(end - start), &mut Tap(io::sink(), add))?;
    Ok((size, Crc(crc)))
}

pub(super) fn buffered(file: &dyn File, start: u64) -> impl Read {
    io::BufReader::with_capacity(256 << 10, Reader::new(file, start))
}

/// An inode's number is used again, but not with the same time of birth.
pub(super) fn identity(metadata: &fs::Metadata) -> String {
    let born = metadata.created().ok().and_then(|at| at.duration_since(UNIX_EPOCH).ok());
    format!("{}-{}", metadata.ino(), born.unwrap_or_default().as_nanos())
}

pub(super) fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
