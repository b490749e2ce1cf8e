//! A snapshot in a destination: `snapshot-TIME-RANDOM.rdb.zst`, and its `.json`.

use std::fmt;
use std::io::Write;

use amber_cli::{Counted, Escaped, Failure, Size, Time};
use serde::{Deserialize, Serialize};

use crate::catalog::{is_hex, parse_stamp, stamp};
use crate::packing::Content;
use crate::{Catalog, Compress, Crc, Destination, Listed};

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

impl Snapshot {
    /// Stores the dump that `fill` writes, and returns its name too. After an error nothing is left.
    pub fn store(
        destination: &Destination,
        taken_at: Time,
        compress: Compress,
        fill: impl FnOnce(&mut dyn Write) -> Result<Facts, Failure>,
    ) -> Result<(String, Self), Failure> {
        let name = format!("snapshot-{}-{:08x}", stamp(taken_at), fastrand::u32(..));
        let (file, description) = (file_of(&name, compress), format!("{name}.json"));
        let (facts, Content { size: dump_size, crc }, stored) = destination.store(&file, fill)?;
        let (size, sha256) = (stored.size, stored.sha256());
        let snapshot = Self { file, size, sha256, taken_at, dump_size, dump_crc64: crc, facts };
        match destination.describe(&description, &snapshot) {
            Ok(()) => Ok((name, snapshot)),
            // A request that timed out may have stored the description all the same.
            Err(failure) if destination.remove(&[description]).is_err() => Err(failure),
            Err(failure) => Err(destination.take_back(&snapshot.file, failure)),
        }
    }

    /// `None` if it has been pruned meanwhile. The answer is no if its dump is missing.
    pub fn read(catalog: &Catalog<'_>, listed: &Listed) -> Result<Option<Self>, Failure> {
        let destination = catalog.destination;
        match destination.description::<Self>(&listed.description)? {
            Some(snapshot) if name_of(&snapshot.file) != Some(&listed.name) => {
                Err(destination.damaged(&listed.description, "it describes another snapshot"))
            }
            // A listing that a backup overlaps can have the description without the dump.
            Some(Self { file, .. })
                if !catalog.has(&file) && destination.open(&file)?.is_none() =>
            {
                Err(destination.damaged(&file, "it is missing"))
            }
            found => Ok(found),
        }
    }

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

/// The snapshot that a dump of this name belongs to.
pub fn name_of(file: &str) -> Option<&str> {
    Compress::of(file).0.strip_suffix(".rdb").filter(|name| time_of(name).is_some())
}

pub(crate) fn file_of(name: &str, compress: Compress) -> String {
    format!("{name}.rdb{}", compress.suffix())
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
