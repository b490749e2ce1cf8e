//! A snapshot in a destination: `snapshot-TIME-RANDOM.rdb.zst`, and its `.json`. A cluster has one
//! such description, and a `snapshot-TIME-RANDOM.shard-N.rdb.zst` for each shard.

mod cluster;
mod draft;

use std::fmt;
use std::io::Write;

use amber_cli::{Counted, Escaped, Failure, Size, Time};
use serde::{Deserialize, Serialize};

use crate::catalog::{is_hex, parse_stamp};
use crate::packing::Content;
use crate::{Catalog, Compress, Crc, Destination, Listed};
pub use cluster::{Cluster, Shard};
pub use draft::Draft;

/// A lone server's description has the first, which every release reads.
const FIRST_VERSION: u64 = 1;
const CLUSTER_VERSION: u64 = 2;

/// What one description stands for.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Backup {
    Lone(Snapshot),
    Cluster(Cluster),
}

/// One stored dump.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Snapshot {
    pub file: String,
    pub size: u64,
    pub sha256: String,
    pub taken_at: Time,
    /// Of the dump in the file.
    pub dump_size: u64,
    pub dump_crc64: Crc,
    #[serde(flatten)]
    pub facts: Facts,
}

/// What was learnt in verifying a dump.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Facts {
    /// The server or file that it came from.
    pub source: String,
    pub writer: Option<String>,
    pub rdb_version: u16,
    pub keys: u64,
}

impl Backup {
    /// `None` if it has been pruned meanwhile. The answer is no if a dump is missing.
    pub fn read(catalog: &Catalog<'_>, listed: &Listed) -> Result<Option<Self>, Failure> {
        let destination = catalog.destination;
        let Some(backup) = Self::described(destination, &listed.name)? else { return Ok(None) };
        for Snapshot { file, .. } in backup.snapshots() {
            // A listing that a backup overlaps can have the description without the dump.
            if !catalog.has(file) && destination.open(file)?.is_none() {
                return Err(destination.damaged(file, "it is missing"));
            }
        }
        Ok(Some(backup))
    }

    pub(crate) fn described(
        destination: &Destination,
        name: &str,
    ) -> Result<Option<Self>, Failure> {
        let description = format!("{name}.json");
        let is_foreign = |snapshot: &&Snapshot| name_of(&snapshot.file) != Some(name);
        match destination.description::<Self>(&description, CLUSTER_VERSION)? {
            Some(backup) if backup.snapshots().iter().any(is_foreign) => {
                Err(destination.damaged(&description, "it describes another snapshot"))
            }
            Some(backup) if backup.snapshots().is_empty() => {
                Err(destination.damaged(&description, "it lists no shard"))
            }
            found => Ok(found),
        }
    }

    pub fn snapshots(&self) -> Vec<&Snapshot> {
        match self {
            Self::Lone(snapshot) => vec![snapshot],
            Self::Cluster(cluster) => cluster.shards.iter().map(|shard| &shard.snapshot).collect(),
        }
    }

    fn version(&self) -> u64 {
        match self {
            Self::Lone(_) => FIRST_VERSION,
            Self::Cluster(_) => CLUSTER_VERSION,
        }
    }
}

impl fmt::Display for Backup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lone(snapshot) => snapshot.fmt(f),
            Self::Cluster(cluster) => cluster.fmt(f),
        }
    }
}

impl Snapshot {
    /// Writes the dump to `sink`. The answer is no if it is not as it was stored.
    pub fn fetch(&self, destination: &Destination, sink: &mut dyn Write) -> Result<(), Failure> {
        let content = Content { size: self.dump_size, crc: self.dump_crc64 };
        if destination.fetch(&self.file, content, sink)?.sha256() != self.sha256 {
            return Err(destination.damaged(&self.file, "its SHA-256 is not the described one"));
        }
        Ok(())
    }
}

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (keys, size) = (Counted(self.facts.keys, "key"), Size(self.size));
        write!(f, "{keys} in {size}, from {}", Escaped(&self.facts.source))
    }
}

/// The backup that a dump of this name belongs to.
pub fn name_of(file: &str) -> Option<&str> {
    parse_file(file).map(|(name, _)| name)
}

/// The backup and the shard that a dump of this name belongs to.
pub fn parse_file(file: &str) -> Option<(&str, Option<u32>)> {
    let stem = Compress::of(file).0.strip_suffix(".rdb")?;
    let (name, shard) = match stem.rsplit_once(".shard-") {
        Some((name, number)) => (name, Some(number.parse().ok()?)),
        None => (stem, None),
    };
    time_of(name).map(|_| (name, shard))
}

fn file_of(name: &str, shard: Option<u32>, compress: Compress) -> String {
    let shard = shard.map(|number| format!(".shard-{number}")).unwrap_or_default();
    format!("{name}{shard}.rdb{}", compress.suffix())
}

pub(crate) fn time_of(name: &str) -> Option<Time> {
    let (time, random) = name.strip_prefix("snapshot-")?.split_once('-')?;
    parse_stamp(time).filter(|_| is_hex(random, 8))
}

pub(crate) fn parse_description(file: &str) -> Option<Listed> {
    let name = file.strip_suffix(".json")?;
    let (time, description) = (time_of(name)?, file.to_owned());
    Some(Listed { name: name.to_owned(), time, number: 0, progress: 0, description })
}
