//! The files of the old log: by its manifest, or failing that by their names and identities.

use std::path::{Path, PathBuf};

use amber_disk::{Access, Disk, File, Result as DiskResult, folder_of};

use super::RepairError;
use crate::frame::{MAX_ANNOTATION, Opening};
use crate::{Entry, FileNames, Manifest, ManifestError, RdbInfo, SegmentId, Source};

const USUAL_NAME: &str = "appendonly.aof";

pub(super) struct Listing {
    pub(super) source: Source,
    /// The `appendfilename`.
    pub(super) name: String,
    /// For a lone file, that file.
    pub(super) base: Option<PathBuf>,
    pub(super) segments: Vec<Segment>,
    pub(super) rebuilt: Option<Manifest>,
    /// No file in the folder has this number or a higher one.
    pub(super) free_seq: u64,
}

pub(super) struct Segment {
    pub(super) path: PathBuf,
    pub(super) id: Option<SegmentId>,
}

impl Listing {
    pub(super) fn of(disk: &dyn Disk, source: &Source) -> Result<Self, RepairError> {
        let (path, source) = (source.path(), source.clone());
        let file_name = path.file_name().and_then(|name| name.to_str()).unwrap_or(USUAL_NAME);
        if let Source::File(_) = source {
            let is_usual = file_name.ends_with(".aof") && FileNames::of(file_name).is_none();
            let name = if is_usual { file_name } else { USUAL_NAME }.to_owned();
            let base = Some(path.to_owned());
            return Ok(Self {
                source,
                name,
                base,
                segments: Vec::new(),
                rebuilt: None,
                free_seq: 1,
            });
        }
        let names = FileNames::of(file_name).unwrap_or(FileNames(USUAL_NAME));
        let members = members(disk, folder_of(path), names)?;
        let (manifest, rebuilt) = match read_manifest(disk, path)? {
            Some(manifest) => (manifest, None),
            None => {
                let rebuilt = rebuild(disk, path, names, &members)?;
                (rebuilt.clone(), Some(rebuilt))
            }
        };
        let segments = (manifest.segments.iter())
            .map(|entry| Segment { path: path.with_file_name(&entry.name), id: entry.id });
        let highest = members.iter().chain(manifest.files()).map(|entry| entry.seq).max();
        Ok(Self {
            source,
            name: names.0.to_owned(),
            base: manifest.base.as_ref().map(|entry| path.with_file_name(&entry.name)),
            segments: segments.collect(),
            rebuilt,
            free_seq: highest.filter(|&seq| seq < u32::MAX.into()).unwrap_or(0) + 1,
        })
    }

    pub(super) fn is_lone(&self) -> bool {
        matches!(self.source, Source::File(_))
    }
}

pub(super) fn opening(file: &dyn File) -> DiskResult<Option<Opening>> {
    let mut start = [0; MAX_ANNOTATION];
    let len = file.read_at(&mut start, 0)?;
    Ok(Opening::parse(&start[..len]))
}

fn read_manifest(disk: &dyn Disk, path: &Path) -> Result<Option<Manifest>, RepairError> {
    if disk.metadata(path)?.is_none_or(|file| file.size > Manifest::MAX_LEN) {
        return Ok(None);
    }
    match Manifest::parse(&disk.read(path)?) {
        Err(ManifestError::Version(_)) => Err(RepairError::LaterVersion),
        parsed => Ok(parsed.ok()),
    }
}

/// The bases and segments, in the order of their numbers.
fn members(disk: &dyn Disk, folder: &Path, names: FileNames) -> DiskResult<Vec<Entry>> {
    let entry = |name: String| {
        // Redis 7 moves a lone log into the folder, and lists it as the first base.
        let seq = match name.strip_prefix(names.0)? {
            "" => 1,
            _ if FileNames::of(&name)?.0 != names.0 => return None,
            rest => rest.split('.').nth(1)?.parse::<u32>().ok()?.max(1),
        };
        Some(Entry { name, seq: seq.into(), id: None })
    };
    let listed = disk.list(folder)?.into_iter().filter_map(|name| name.into_string().ok());
    let mut members: Vec<_> = listed.filter_map(entry).collect();
    members.sort_by_key(|entry| entry.seq);
    Ok(members)
}

/// Files that should be there and are not get an entry too, so that their loss is reported.
fn rebuild(
    disk: &dyn Disk,
    path: &Path,
    names: FileNames,
    members: &[Entry],
) -> Result<Manifest, RepairError> {
    let open = |entry: &Entry| disk.open(&path.with_file_name(&entry.name), Access::Read);
    let (mut found, mut bases): (Vec<_>, Vec<_>) =
        members.iter().cloned().partition(|entry| FileNames::is_segment(&entry.name));
    for segment in &mut found {
        segment.id = opening(&*open(segment)?)?.map(|opening| opening.id);
    }
    let base = bases.pop();
    let next = base.as_ref().map(|base| next_segment(&*open(base)?)).transpose()?.flatten();
    let first = match found.iter().position(|segment| next.is_some() && segment.id == next) {
        Some(first) => first,
        None if bases.is_empty() => 0,
        None => return Err(RepairError::Ambiguous),
    };
    let mut segments = Vec::<Entry>::new();
    for segment in found.drain(first..) {
        // Our segments name the one before, and Redis's are numbered without a break.
        let seq = segments.last().map_or(segment.seq, |last| last.seq + 1);
        if segment.id.is_none() && seq < segment.seq {
            segments.push(Entry { name: names.segment(seq), seq, id: None });
        }
        segments.push(segment);
    }
    if segments.is_empty() && next.is_some() {
        segments.push(Entry { name: names.segment(1), seq: 1, id: next });
    }
    let base = base.unwrap_or_else(|| Entry { name: names.rdb_base(1), seq: 1, id: None });
    Ok(Manifest { base: Some(base), segments, history: Vec::new() })
}

/// The segment that a base of ours, of either kind, says that it is followed by.
fn next_segment(base: &dyn File) -> DiskResult<Option<SegmentId>> {
    let labelled = RdbInfo::read(base, base.size()?)?.label.map(|label| label.next);
    Ok(labelled.or(opening(base)?.map(|opening| opening.id.of_base())))
}
