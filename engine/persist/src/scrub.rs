//! Reads a log back from the disk and verifies its checksums, a piece at a time in constant memory.

use std::path::{Path, PathBuf};

use amber_aof::{Entry, FrameVerifier, Manifest, Rdb, SegmentId, SegmentLink};
use amber_disk::{Access, Disk, File};
use amber_rdb::{crc64, envelope};

use crate::harm::{Harm, Unsound};

/// An RDB file ends with this mark, and then with the checksum of all before, or with zeros.
const RDB_END_MARK: u8 = 0xff;
const RDB_CHECKSUM_LEN: u64 = 8;
/// A base is read into so many bytes of the stack. A buffer on the heap would cost a full cache keys.
const BUFFER_LEN: usize = 64 << 10;

type Result<T> = std::result::Result<T, Unsound>;

/// One generation of the log, and how far it has been read. Redis's commands have no checksums,
/// and are passed over.
pub(crate) struct Scrub {
    /// The next one last.
    files: Vec<(PathBuf, Content)>,
    reading: Option<Reading>,
    leaves_cache: bool,
}

#[derive(Clone, Copy)]
enum Content {
    Rdb,
    CommandBase { next: SegmentId },
    Segment { id: SegmentId, len: u64 },
}

struct Reading {
    file: Box<dyn File>,
    len: u64,
    verifier: Verifier,
}

enum Verifier {
    Rdb { offset: u64, crc: u64 },
    Frames(FrameVerifier),
}

impl Scrub {
    /// `end` is the last segment and its length, if that is known. With `leaves_cache`, the files
    /// stay in the page cache afterwards, where a restart wants them.
    pub(crate) fn plan(
        disk: &dyn Disk,
        manifest_path: &Path,
        end: Option<(SegmentId, u64)>,
        leaves_cache: bool,
    ) -> Result<Self> {
        let manifest = read_manifest(disk, manifest_path)?;
        let path_of = |entry: &Entry| manifest_path.with_file_name(&entry.name);
        let mut files = Vec::new();
        let mut next: Option<SegmentLink> = None;
        for entry in manifest.segments.iter().rev() {
            let file = disk.open(&path_of(entry), Access::Read)?;
            let link = SegmentLink::read(&*file)?;
            if let Some(id) = entry.id.or(link.map(|link| link.id)) {
                let given = end.filter(|(last, _)| *last == id).map(|(_, len)| len);
                let len = match given.or_else(|| next?.length_of(id)) {
                    Some(len) => len,
                    None => file.size()?,
                };
                files.push((path_of(entry), Content::Segment { id, len }));
            }
            next = link;
        }
        match (&manifest.base, next) {
            (Some(base), _) if base.name.ends_with(".rdb") => {
                files.push((path_of(base), Content::Rdb));
            }
            (Some(base), Some(first)) => {
                files.push((path_of(base), Content::CommandBase { next: first.id }));
            }
            _ => {}
        }
        Ok(Self { files, reading: None, leaves_cache })
    }

    pub(crate) fn is_done(&self) -> bool {
        self.files.is_empty() && self.reading.is_none()
    }

    /// The file that [`advance`](Self::advance) reads next.
    pub(crate) fn next_path(&self) -> Option<&Path> {
        let being_read = self.reading.as_ref().map(|reading| reading.file.path());
        being_read.or_else(|| self.files.last().map(|(path, _)| path.as_path()))
    }

    /// Reads up to about `limit` bytes of one file.
    pub(crate) fn advance(&mut self, disk: &dyn Disk, limit: usize) -> Result<()> {
        let mut reading = match self.reading.take() {
            Some(reading) => reading,
            None => match self.files.pop() {
                Some((path, content)) => Reading::begin(disk, &path, content)?,
                None => return Ok(()),
            },
        };
        if !reading.advance(limit)? {
            self.reading = Some(reading);
        } else if !self.leaves_cache {
            reading.file.drop_cache(reading.len)?;
        }
        Ok(())
    }
}

fn read_manifest(disk: &dyn Disk, path: &Path) -> Result<Manifest> {
    let file = disk.open(path, Access::Read)?;
    let mut text = vec![0; file.size()?.min(Manifest::MAX_LEN) as usize];
    file.drop_cache(Manifest::MAX_LEN)?;
    file.read_at(&mut text, 0)?;
    Manifest::parse(&text).map_err(|error| damaged(&*file, 0, &error))
}

impl Reading {
    fn begin(disk: &dyn Disk, path: &Path, content: Content) -> Result<Self> {
        let file = disk.open(path, Access::Read)?;
        let size = file.size()?;
        let (len, verifier) = match content {
            Content::Rdb => (size, Verifier::Rdb { offset: 0, crc: 0 }),
            Content::CommandBase { next } => {
                (size, Verifier::Frames(FrameVerifier::of_base(next, size)))
            }
            Content::Segment { id, len } => (len, Verifier::Frames(FrameVerifier::new(id, 0..len))),
        };
        file.drop_cache(len)?;
        Ok(Self { file, len, verifier })
    }

    /// Tells whether the file is done.
    fn advance(&mut self, limit: usize) -> Result<bool> {
        let file = &*self.file;
        match &mut self.verifier {
            Verifier::Frames(frames) => match frames.advance(file, limit)? {
                Some(fault) => Err(damaged(file, frames.offset(), &fault)),
                None => Ok(frames.is_done()),
            },
            Verifier::Rdb { offset, crc } => {
                let summed_len = self.len.saturating_sub(RDB_CHECKSUM_LEN);
                let end = summed_len.min(offset.saturating_add(limit as u64));
                let mut buffer = [0; BUFFER_LEN];
                let mut last_byte = None;
                while *offset < end {
                    let piece = &mut buffer[..(end - *offset).min(BUFFER_LEN as u64) as usize];
                    piece.fill(0);
                    file.read_at(piece, *offset)?;
                    *crc = crc64::update(*crc, piece);
                    *offset += piece.len() as u64;
                    last_byte = piece.last().copied();
                }
                if *offset < summed_len {
                    return Ok(false);
                }
                let mut stated = [0; RDB_CHECKSUM_LEN as usize];
                file.read_at(&mut stated, summed_len)?;
                let is_sound = last_byte == Some(RDB_END_MARK)
                    && [0, *crc].contains(&u64::from_le_bytes(stated));
                let problem = "the data before it does not match this checksum";
                if is_sound || is_sound_envelope(file)? {
                    Ok(true)
                } else {
                    Err(damaged(file, summed_len, &problem))
                }
            }
        }
    }
}

fn damaged(file: &dyn File, offset: u64, problem: &dyn std::fmt::Display) -> Unsound {
    Harm::Damaged { path: file.path().to_owned(), offset, problem: problem.to_string() }.into()
}

/// A dump of Valkey that was made a base by hand. Its checksums are those of its compression.
fn is_sound_envelope(file: &dyn File) -> Result<bool> {
    let mut start = [0; 3];
    file.read_at(&mut start, 0)?;
    Ok(envelope::is_envelope(&start) && matches!(Rdb::verify(file)?, Rdb::Read { .. }))
}
