//! A snapshot in a destination: `snapshot-TIME-RANDOM.rdb.zst`, and its `.json`. A cluster has one
//! such description, and a `snapshot-TIME-RANDOM.shard-N.rdb.zst` for each shard.

mod cluster;
mod draft;

use std::fmt;
use std::io::Write;

use amber_text::{Counted, Escaped, Size, Time};
use serde::{Deserialize, Serialize};

use crate::catalog::{is_hex, parse_stamp};
use crate::packing::Format;
use crate::record::{Described, Extent};
use crate::transfer::Content;
use crate::{Attachment, Catalog, Crc, Destination, Evidence, Lineage, Listed, Result};
pub use cluster::{Cluster, Shard};
pub use draft::Draft;

/// Ends the stem of the file with the settings and users.
const CONFIG: &str = ".config";

/// What one description stands for.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Backup {
    #[serde(flatten)]
    pub contents: Contents,
    #[serde(flatten)]
    pub lineage: Lineage,
    pub config: Option<Attachment>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Contents {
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
    /// Of a dump that was not decoded, there are at least so many.
    pub keys: u64,
    /// Why not all of it could be decoded, if so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undecoded: Option<String>,
    /// What the dump and its server say of themselves, for the [`Lineage`].
    #[serde(skip)]
    pub evidence: Evidence,
    #[serde(skip)]
    pub is_clock_doubted: bool,
}

impl Backup {
    /// `None` if it has been pruned meanwhile. It is damaged if a file is missing.
    pub fn read(catalog: &Catalog<'_>, listed: &Listed) -> Result<Option<Self>> {
        let destination = catalog.destination;
        let Some(backup) = Self::listed(catalog, listed)? else { return Ok(None) };
        for file in backup.files() {
            // A listing that a backup overlaps can have the description without the dump.
            if !catalog.has(file) && destination.open(file)?.is_none() {
                return Err(destination.damaged(file, "it is missing"));
            }
        }
        Ok(Some(backup))
    }

    pub(crate) fn listed(catalog: &Catalog<'_>, listed: &Listed) -> Result<Option<Self>> {
        match catalog.snapshots.get(&listed.name) {
            Some(backup) => Ok(Some(backup.clone())),
            None => Self::described(catalog.destination, &listed.name),
        }
    }

    /// `None` if there is no description of that name.
    pub fn described(destination: &Destination, name: &str) -> Result<Option<Self>> {
        let description = format!("{name}.json");
        match destination.description::<Self>(&description)? {
            Some(backup) if backup.files().any(|file| name_of(file) != Some(name)) => {
                Err(destination.damaged(&description, "it describes another snapshot"))
            }
            Some(backup) if backup.contents.snapshots().is_empty() => {
                Err(destination.damaged(&description, "it lists no shard"))
            }
            found => Ok(found),
        }
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &str> {
        let dumps = self.contents.snapshots().into_iter().map(|snapshot| &*snapshot.file);
        dumps.chain(self.config.iter().map(|config| &*config.file))
    }

    pub(crate) fn summary(&self) -> Described {
        let shards = match &self.contents {
            Contents::Lone(_) => &[][..],
            Contents::Cluster(cluster) => &cluster.shards,
        };
        let mut lineage = self.lineage.clone();
        lineage.evidence.ids.extend(shards.iter().map(|shard| shard.node_id.clone()));
        lineage.evidence.is_whole_cluster = !shards.is_empty();
        let keys_of = |shard: &Shard| (shard.slots.to_string(), shard.snapshot.facts.keys);
        let snapshots = self.contents.snapshots();
        let is_counted = snapshots.iter().all(|snapshot| snapshot.facts.undecoded.is_none());
        let address = self.contents.source().to_owned();
        Described {
            history: lineage.history.clone().unwrap_or_else(|| address.clone()),
            lineage,
            address,
            extent: Extent {
                keys: is_counted.then(|| self.contents.keys()),
                bytes: snapshots.iter().fold(0, |bytes, one| one.dump_size.saturating_add(bytes)),
                shards: shards.iter().filter(|_| is_counted).map(keys_of).collect(),
                ..Extent::default()
            },
            runs: None,
        }
    }
}

impl Contents {
    pub fn snapshots(&self) -> Vec<&Snapshot> {
        match self {
            Self::Lone(snapshot) => vec![snapshot],
            Self::Cluster(cluster) => cluster.shards.iter().map(|shard| &shard.snapshot).collect(),
        }
    }

    pub fn source(&self) -> &str {
        match self {
            Self::Lone(snapshot) => &snapshot.facts.source,
            Self::Cluster(cluster) => &cluster.source,
        }
    }

    pub fn keys(&self) -> u64 {
        self.snapshots().iter().fold(0, |keys, one| one.facts.keys.saturating_add(keys))
    }
}

impl fmt::Display for Backup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.contents {
            Contents::Lone(snapshot) => snapshot.fmt(f)?,
            Contents::Cluster(cluster) => cluster.fmt(f)?,
        }
        self.config.iter().try_for_each(|_| write!(f, ", with its config"))
    }
}

impl Snapshot {
    /// Writes the dump to `sink`. It is damaged if it is not as it was stored.
    pub fn fetch(&self, destination: &Destination, sink: &mut dyn Write) -> Result<()> {
        let content = Content { size: self.dump_size, crc: self.dump_crc64 };
        destination.fetch(&self.file, content, &self.sha256, sink)
    }

    /// It needs no key.
    pub fn check_stored(&self, destination: &Destination) -> Result<()> {
        destination.check_stored(&self.file, &self.sha256)
    }
}

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (keys, size) = (Counted(self.facts.keys, "key"), Size(self.size));
        if self.facts.undecoded.is_some() {
            write!(f, "not decoded, at least ")?;
        }
        write!(f, "{keys} in {size}, from {}", Escaped(&self.facts.source))
    }
}

/// The backup that a dump or a config of this name belongs to.
pub(crate) fn name_of(file: &str) -> Option<&str> {
    let of_config = Format::of(file).0.strip_suffix(CONFIG).filter(|name| time_of(name).is_some());
    of_config.or_else(|| parse_file(file).map(|(name, _)| name))
}

/// The backup and the shard that a dump of this name belongs to.
pub fn parse_file(file: &str) -> Option<(&str, Option<u32>)> {
    let stem = Format::of(file).0.strip_suffix(".rdb")?;
    let (name, shard) = match stem.rsplit_once(".shard-") {
        Some((name, number)) => (name, Some(number.parse().ok()?)),
        None => (stem, None),
    };
    time_of(name).map(|_| (name, shard))
}

/// The backup that `word` stands for: its name, as `backups` prints it, or that of its description.
pub fn parse_name(word: &str) -> Option<&str> {
    let name = word.strip_suffix(".json").unwrap_or(word);
    time_of(name).map(|_| name)
}

fn file_of(name: &str, shard: Option<u32>, format: Format) -> String {
    let shard = shard.map(|number| format!(".shard-{number}")).unwrap_or_default();
    format!("{name}{shard}.rdb{}", format.suffix())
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
