//! The generations of a log that later bases have superseded. `docs/formats.md` has the layout.

use std::fmt;
use std::path::{Path, PathBuf};

use amber_disk::{Access, Disk, Result};

use crate::frame::{MAX_ANNOTATION, Opening};
use crate::{Entry, FileNames, Manifest, Predecessor, SegmentId, Source};

/// Inside the AOF folder.
pub const FOLDER: &str = "archive";

const VERSION_PREFIX: &str = "v1-";

/// What a generation's folder is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Name {
    /// Rises with each generation, whatever the clock does.
    pub number: u64,
    /// Unix milliseconds.
    pub archived_ms: u64,
    /// The first segment of the generation after it.
    pub next: SegmentId,
}

impl Name {
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.strip_prefix(VERSION_PREFIX)?.split('-');
        let name = Self {
            number: parts.next()?.parse().ok()?,
            archived_ms: parts.next()?.parse().ok()?,
            next: SegmentId::parse(parts.next()?.as_bytes())?,
        };
        (name.to_string() == text).then_some(name)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{VERSION_PREFIX}{:06}-{}-{}", self.number, self.archived_ms, self.next)
    }
}

/// A base and the segments after it, as an AOF folder of their own.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Generation {
    pub name: Name,
    pub folder: PathBuf,
    pub source: Source,
    /// Of all its files.
    pub size: u64,
}

/// The whole generations in the archive of `aof_folder`, oldest first. A running server may remove
/// the oldest at any time.
pub fn list(disk: &dyn Disk, aof_folder: &Path) -> Result<Vec<Generation>> {
    let mut generations = Vec::new();
    for (name, folder) in folders(disk, aof_folder)? {
        let (mut manifest, mut size) = (None, 0);
        for file in names_in(disk, &folder)? {
            let path = folder.join(&file);
            size += disk.metadata(&path)?.map_or(0, |file| file.size);
            if FileNames::of(&file).is_some_and(|names| names.manifest() == file) {
                manifest = Some(Source::Manifest(path));
            }
        }
        generations.extend(manifest.map(|source| Generation { name, folder, source, size }));
    }
    Ok(generations)
}

/// The folders of all generations, oldest first: also those without a manifest, which are being
/// filled or removed.
pub fn folders(disk: &dyn Disk, aof_folder: &Path) -> Result<Vec<(Name, PathBuf)>> {
    let archive = aof_folder.join(FOLDER);
    let mut folders = Vec::new();
    for text in names_in(disk, &archive)? {
        let path = archive.join(&text);
        if let Some(name) = Name::parse(&text)
            && disk.metadata(&path)?.is_some_and(|found| found.is_folder)
        {
            folders.push((name, path));
        }
    }
    folders.sort_by_key(|(name, _)| name.number);
    Ok(folders)
}

/// Whether the base of `later` was cut at the very end of `earlier`, so that no write lies between
/// them. It was not if the log was off or Redis's in between, or if a generation is missing
/// or has lost its end.
pub fn continues(disk: &dyn Disk, earlier: &Source, later: &Source) -> Result<bool> {
    let last = opening(disk, earlier, <[Entry]>::last)?;
    Ok(last
        .zip(predecessor(disk, later)?)
        .is_some_and(|((last, size), stated)| Some(last.id) == stated.id && size >= stated.len))
}

/// The segment at whose end the generation's base was cut, if it says so.
pub fn predecessor(disk: &dyn Disk, generation: &Source) -> Result<Option<Predecessor>> {
    Ok(opening(disk, generation, <[Entry]>::first)?.and_then(|(first, _)| first.predecessor))
}

/// When the generation's first segment was opened, if that can be read. Redis does not record it.
pub fn began_ms(disk: &dyn Disk, generation: &Source) -> Option<u64> {
    opening(disk, generation, <[Entry]>::first).ok()?.map(|(first, _)| first.time_ms)
}

/// The opening frame of a segment, and the segment's size.
fn opening(
    disk: &dyn Disk,
    source: &Source,
    choose: impl Fn(&[Entry]) -> Option<&Entry>,
) -> Result<Option<(Opening, u64)>> {
    let Source::Manifest(path) = source else { return Ok(None) };
    if disk.metadata(path)?.is_none_or(|file| file.size > Manifest::MAX_LEN) {
        return Ok(None);
    }
    let manifest = Manifest::parse(&disk.read(path)?).unwrap_or_default();
    let Some(segment) = choose(&manifest.segments) else { return Ok(None) };
    let mut start = [0; MAX_ANNOTATION];
    let file = disk.open(&path.with_file_name(&segment.name), Access::Read)?;
    let len = file.read_at(&mut start, 0)?;
    Ok(Opening::parse(&start[..len]).zip(Some(file.size()?)))
}

/// None for a folder that is not there.
fn names_in(disk: &dyn Disk, folder: &Path) -> Result<Vec<String>> {
    match disk.list(folder) {
        Ok(names) => Ok(names.into_iter().filter_map(|name| name.into_string().ok()).collect()),
        Err(error) if error.is_not_found() => Ok(Vec::new()),
        Err(error) => Err(error),
    }
}
