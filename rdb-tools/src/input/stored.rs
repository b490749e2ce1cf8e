//! Opens a snapshot that is kept in a destination of backups.

use std::io::{self, Write};
use std::path::Path;

use amber_backup::snapshot::{self, Backup, Cluster, Contents, Shard, Snapshot};
use amber_backup::{BackupKind, Catalog, Destination, Listed, SavedConfig, Tap};
use amber_cli::{Failure, Progress, Terminal, fetch_config, no_scratch, open_destination};
use amber_convert::{Dump, join};
use amber_disk::{Mapping, folder_of};
use amber_drafts::scratch_error;
use amber_text::{Counted, Time};

use super::file::USUAL_NAME;

/// Whether `path` is a destination, or one backup in it. A data folder that also holds backups
/// stands for its own dump.
pub(super) fn is_meant_by(path: &Path) -> bool {
    is_name(path) || BackupKind::Snapshot.is_kept_at(path) && !path.join(USUAL_NAME).exists()
}

/// Whether `path` is a backup's name, or a snapshot's file with its description beside it.
pub(crate) fn is_described(path: &Path) -> bool {
    is_name(path)
        || parts_of(path)
            .is_some_and(|(name, _)| path.with_file_name(format!("{name}.json")).exists())
}

/// Whether `path` ends with the name of one backup, or of one of its snapshots' files.
pub(crate) fn names_backup(path: &Path) -> bool {
    parts_of(path).is_some()
}

/// The size of the dump in a snapshot's file, if a sound description beside it tells.
pub(super) fn described_size(path: &Path) -> Option<u64> {
    let (name, _) = parts_of(path)?;
    let backup = Backup::described(&open_destination(folder_of(path)).ok()?, name).ok()??;
    let mut snapshots = backup.contents.snapshots().into_iter();
    snapshots.find(|snapshot| path.ends_with(&snapshot.file)).map(|own| own.dump_size)
}

/// Whether `path` is `DEST/NAME` or its description, and not some other file that has such a name.
fn is_name(path: &Path) -> bool {
    let name = path.file_name().and_then(|word| snapshot::parse_name(word.to_str()?));
    name.is_some_and(|name| !path.with_file_name(name).exists())
}

/// A backup that is there, with all its files.
pub(crate) struct Chosen {
    destination: Destination,
    name: String,
    backup: Backup,
    /// The shard whose file was named.
    named_shard: Option<u32>,
    /// That of the backup to fall back on.
    earlier: Option<Time>,
}

impl Chosen {
    /// The backup that `path` names, or else the newest there, which is no later than `at`.
    pub(crate) fn find(path: &Path, at: Option<Time>) -> Result<Self, Failure> {
        let (name, shard) = parts_of(path).unzip();
        let destination = open_destination(if name.is_some() { folder_of(path) } else { path })?;
        let catalog = Catalog::read(&destination, BackupKind::Snapshot)?;
        if let Some(name) = name.filter(|_| catalog.backups.is_empty()) {
            return Err(Failure::No(format!(
                "{destination} holds no backups. Put their destination before the name, as in \
                 DEST/{name}"
            )));
        }
        catalog.newest()?;
        let mut fitting: Vec<_> = catalog.backups.iter().collect();
        fitting.retain(|listed| name.is_none_or(|name| listed.name == name));
        if let Some(at) = at {
            let mut records = catalog.records()?;
            records.retain(|record| {
                record.described.as_ref().is_some_and(|known| known.lineage.is_clock_doubted)
            });
            let is_doubted =
                |listed: &Listed| records.iter().any(|record| record.name == listed.name);
            fitting.retain(|listed| listed.time <= at && !is_doubted(listed));
            fitting.sort_by_key(|listed| listed.time);
        }
        let mut fitting = fitting.into_iter().rev();
        let none = || {
            let oldest = catalog.backups.iter().map(|listed| listed.time).min().unwrap_or(Time(0));
            Failure::No(format!(
                "{destination} has no such snapshot. Its oldest is of {oldest}, and \
                 `rdb-tools backups {destination}` lists them all"
            ))
        };
        let chosen = fitting.next().ok_or_else(none)?;
        let earlier = fitting.next().map(|listed| listed.time);
        let found = Backup::read(&catalog, chosen).map_err(Failure::from);
        let found = found.and_then(|backup| backup.ok_or_else(none));
        let backup = found.map_err(|failure| with_fallback(failure, earlier))?;
        let name = chosen.name.clone();
        Ok(Self { destination, name, backup, named_shard: shard.flatten(), earlier })
    }

    /// As `DEST/NAME`.
    pub(super) fn path(&self) -> String {
        self.destination.path_of(&self.name)
    }

    /// All that it stands for, as one dump.
    pub(super) fn open_whole(&self) -> Result<Dump, Failure> {
        let Some(cluster) = self.whole_cluster() else { return self.open() };
        let shards = cluster.shards.iter().map(|shard| self.fetch(&shard.snapshot));
        Ok(join(Path::new(&self.path()), shards.collect::<Result<_, _>>()?, None)?)
    }

    /// `None` for a lone server, or if one shard's file was named.
    pub(crate) fn whole_cluster(&self) -> Option<&Cluster> {
        match (&self.backup.contents, self.named_shard) {
            (Contents::Cluster(cluster), None) => Some(cluster),
            _ => None,
        }
    }

    /// The one stored dump that it stands for.
    pub(crate) fn open(&self) -> Result<Dump, Failure> {
        let cluster = match &self.backup.contents {
            Contents::Lone(snapshot) => return self.fetch(snapshot),
            Contents::Cluster(cluster) => cluster,
        };
        let (Self { destination, named_shard, .. }, shards) = (self, &cluster.shards);
        let is_meant = |shard: &&Shard| Some(shard.number) == *named_shard || shards.len() == 1;
        let shard = shards.iter().find(is_meant).ok_or_else(|| {
            Failure::Unable(format!(
                "that backup is of a cluster, with {}. Name the file of one, such as {}. \
                 `rdb-tools backups {destination} --json` gives each one's slots",
                Counted(shards.len() as u64, "shard"),
                destination.path_of(&shards[0].snapshot.file)
            ))
        })?;
        self.fetch(&shard.snapshot)
    }

    pub(crate) fn config(&self) -> Result<Option<SavedConfig>, Failure> {
        fetch_config(&self.destination, self.backup.config.as_ref())
    }

    /// When the dump in this file was taken.
    pub(crate) fn time_of(&self, dump: &Dump) -> Option<Time> {
        let mut snapshots = self.backup.contents.snapshots().into_iter();
        snapshots.find(|snapshot| dump.path().ends_with(&snapshot.file)).map(|own| own.taken_at)
    }

    pub(crate) fn fetch(&self, snapshot: &Snapshot) -> Result<Dump, Failure> {
        fetch(&self.destination, snapshot).map_err(|failure| with_fallback(failure, self.earlier))
    }
}

fn with_fallback(failure: Failure, earlier: Option<Time>) -> Failure {
    match (failure, earlier) {
        (Failure::No(problem), Some(time)) => Failure::No(format!(
            "{problem}. The snapshot before it is had with `rdb-tools restore --at {time}`"
        )),
        (failure, _) => failure,
    }
}

/// Into a file with no name.
pub(crate) fn fetch(destination: &Destination, snapshot: &Snapshot) -> Result<Dump, Failure> {
    let mut copy = tempfile::tempfile().map_err(no_scratch)?;
    let (progress, mut done) = (Progress::new(snapshot.dump_size), 0);
    let keep = |bytes: &[u8]| {
        done += bytes.len() as u64;
        progress.reach(done);
        copy.write_all(bytes).map_err(scratch_error)
    };
    snapshot.fetch(destination, &mut Tap(io::sink(), keep))?;
    let name = destination.path_of(&snapshot.file);
    let dump =
        Dump::from_mapping(Path::new(&name), Mapping::of(&copy).map_err(no_scratch)?, &Terminal);
    dump.note_later_version();
    Ok(dump)
}

fn parts_of(path: &Path) -> Option<(&str, Option<u32>)> {
    let word = path.file_name()?.to_str()?;
    snapshot::parse_file(word).or_else(|| Some((snapshot::parse_name(word)?, None)))
}
