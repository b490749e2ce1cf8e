//! Opens a snapshot that is kept in a destination of backups.

use std::io::{self, Write};
use std::path::Path;

use amber_backup::snapshot::{self, Snapshot};
use amber_backup::{Catalog, Destination, Kind, Listed, Tap};
use amber_cli::{Failure, Progress, Time, no_scratch};
use amber_disk::{Mapping, folder_of};

use crate::Dump;
use crate::dump::USUAL_NAME;

/// A data folder that also holds backups stands for its own dump.
pub(crate) fn is_destination(path: &Path) -> bool {
    Kind::Snapshot.is_kept_at(path) && !path.join(USUAL_NAME).exists()
}

/// Whether `path` is a snapshot's file, with its description beside it.
pub(crate) fn is_described(path: &Path) -> bool {
    name_in(path).is_some_and(|name| path.with_file_name(format!("{name}.json")).exists())
}

/// The snapshot whose file `path` names, or else the newest there, which is no later than `at`.
pub(crate) fn open(path: &Path, at: Option<Time>) -> Result<Dump, Failure> {
    let name = name_in(path);
    let destination = Destination::new(if name.is_some() { folder_of(path) } else { path })?;
    let catalog = Catalog::read(&destination, Kind::Snapshot)?;
    catalog.newest()?;
    let fits = |listed: &&Listed| {
        name.is_none_or(|name| listed.name == name) && at.is_none_or(|at| listed.time <= at)
    };
    let mut fitting = catalog.backups.iter().rev().filter(fits);
    let none = || {
        let oldest = catalog.backups[0].time;
        Failure::No(format!(
            "{destination} has no such snapshot. Its oldest is of {oldest}, and \
             `rdb-tools backups {destination}` lists them all"
        ))
    };
    let chosen = fitting.next().ok_or_else(none)?;
    let found = Snapshot::read(&catalog, chosen).and_then(|snapshot| snapshot.ok_or_else(none));
    match (found.and_then(|snapshot| fetch(&destination, &snapshot)), fitting.next()) {
        (Err(Failure::No(problem)), Some(Listed { time, .. })) => Err(Failure::No(format!(
            "{problem}. The snapshot before it is had with `rdb-tools restore --at {time}`"
        ))),
        (fetched, _) => fetched,
    }
}

/// Into a file with no name.
pub(crate) fn fetch(destination: &Destination, snapshot: &Snapshot) -> Result<Dump, Failure> {
    let mut copy = tempfile::tempfile().map_err(no_scratch)?;
    let (progress, mut done) = (Progress::new(snapshot.dump_size), 0);
    let keep = |bytes: &[u8]| {
        done += bytes.len() as u64;
        progress.reach(done);
        copy.write_all(bytes).map_err(|error| io::Error::other(no_scratch(error).into_message()))
    };
    snapshot.fetch(destination, &mut Tap(io::sink(), keep))?;
    let name = destination.path_of(&snapshot.file);
    Ok(Dump::from_mapping(Path::new(&name), Mapping::of(&copy).map_err(no_scratch)?))
}

fn name_in(path: &Path) -> Option<&str> {
    snapshot::name_of(path.file_name()?.to_str()?)
}
