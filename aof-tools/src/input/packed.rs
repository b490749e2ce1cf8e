//! Copies compressed input, a pipe or a tar archive to a file with no name.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;
use std::sync::Arc;

use amber_aof::{FindError, Source};
use amber_cli::{Archive, Failure, TAR_HEADER_LEN, is_tar, no_scratch, spool, unreadable};
use amber_convert::{Compression, Unpacked};

use super::view::View;
use crate::shown;

/// Whether the file at `path` cannot be read in place.
pub(super) fn is_packed(path: &Path) -> bool {
    if path == Path::new("-") {
        return true;
    }
    // A path that cannot be read gets its error when it is opened as a log.
    let Ok(metadata) = path.metadata() else { return false };
    if !metadata.is_file() {
        return !metadata.is_dir();
    }
    let start = File::open(path).and_then(|mut file| read_start(&mut file)).unwrap_or_default();
    Compression::of(&start).is_some() || is_tar(&start)
}

pub(super) fn unpack(path: &Path) -> Result<(View, Source), Failure> {
    let mut unpacked = Unpacked::open(path)
        .map_err(|error| Failure::Unable(format!("cannot read {}: {error}", shown(path))))?;
    let start = read_start(&mut unpacked).map_err(|error| unreadable(path, &error))?;
    let is_tar = is_tar(&start);
    let mut content = Cursor::new(start).chain(unpacked);
    let mut view = View::closed();
    if !is_tar {
        let file = tempfile::tempfile().map_err(no_scratch)?;
        spool(&mut content, &file, path)?;
        view.add(path.to_owned(), Arc::new(file), None);
        let source = Source::find(&view, path)?;
        return Ok((view, source));
    }

    let Archive { file, members } = Archive::unpack(content, path)?;
    let file = Arc::new(file);
    for (name, part) in members {
        view.add(name, Arc::clone(&file), Some(part));
    }
    let source = outermost_log(&view, path)?;
    Ok((view, source))
}

fn read_start(source: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    source.take(TAR_HEADER_LEN as u64).read_to_end(&mut start)?;
    Ok(start)
}

/// An archive may hold a data folder at any depth, as `var/lib/redis`.
fn outermost_log(view: &View, archive: &Path) -> Result<Source, FindError> {
    let mut by_depth = BTreeMap::<_, BTreeSet<_>>::new();
    for folder in view.paths().filter_map(Path::parent) {
        by_depth.entry(folder.components().count()).or_default().insert(folder);
    }
    for folders in by_depth.into_values() {
        let mut found = Vec::new();
        for folder in folders {
            match Source::find(view, folder) {
                Err(FindError::NoLog(_)) => {}
                other => found.push(other?),
            }
        }
        if found.len() > 1 {
            let found = found.iter().map(|source| source.path().to_owned()).collect();
            return Err(FindError::Ambiguous { folder: archive.to_owned(), found });
        } else if let Some(source) = found.pop() {
            return Ok(source);
        }
    }
    Err(FindError::NoLog(archive.to_owned()))
}
