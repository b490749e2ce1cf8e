//! Finding the whole records on both sides of damage, and writing them as a sound dump.
//!
//! `stretches` divides the file by what its checksums say. `walk` reads each stretch up to a fault,
//! and `search` finds where records begin again. `runs` says which database they belong to.

mod copy;
mod names;
mod records;
mod runs;
mod search;
mod stretches;
mod trial;
mod walk;

use std::ops::Range;

pub use self::copy::Copied;
use self::records::Dialect;
use self::runs::Run;
use self::stretches::{Proof, Stretch};
use self::walk::Walk;
use crate::format::{HEADER_LEN, value_type};
use crate::{Cause, Error, Reader, Undecoded, Version};

/// What to do with records that can be read, but that may be the damaged ones: those around a
/// sector of zeros, and all under a checksum that fails although no fault shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Suspects {
    LeaveOut,
    Keep,
}

/// Bytes that are left out.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Gap {
    pub bytes: Range<u64>,
    pub kind: GapKind,
    /// Those of its keys whose names can be read.
    pub keys: Vec<Vec<u8>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GapKind {
    Zeros,
    Unreadable,
    /// The file ends here, before its end mark.
    Cut,
    /// Its records can be read, but its block sum fails.
    BlockSum,
    /// The same for a file with only one checksum. Its keys are not named.
    Unlocated,
}

/// Keys after a gap that may have hidden the start of their database.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Guess {
    pub bytes: Range<u64>,
    pub keys: u64,
    pub db: u32,
}

#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Findings {
    pub gaps: Vec<Gap>,
    /// The bytes in which a block sum has located a flipped bit. Each is flipped back.
    pub mended: Vec<u64>,
    pub guesses: Vec<Guess>,
    /// How many keys the dump had at least, by its block sums and size hints.
    pub stated_keys: u64,
    /// The kept keys that no checksum vouches for.
    pub unverified_keys: u64,
    /// Where the dump ends, if its end mark was found.
    pub end: Option<u64>,
    /// The version then follows from the types of the values.
    pub header_is_lost: bool,
}

/// What can be saved of one dump.
pub struct Salvage<'a> {
    stretches: Vec<Stretch<'a>>,
    runs: Vec<Run>,
    dialect: Dialect,
    findings: Findings,
}

impl<'a> Salvage<'a> {
    /// Fails for a file that says that it is something else, and where a fault may be no damage.
    pub fn new(file: &'a [u8], suspects: Suspects) -> Result<Self, Error> {
        let stretches = stretches::divide(file);
        let version = match Reader::new(&stretches[0].bytes) {
            Ok(reader) => reader.version(),
            Err(error) => {
                return match error.cause() {
                    Cause::Log | Cause::Compressed(_) | Cause::NewerEnvelope(..) => Err(error),
                    _ => Ok(Self::without_header(stretches, suspects)),
                };
            }
        };
        let salvage = Self::read(stretches, version, HEADER_LEN, suspects);
        if !salvage.stretches.iter().any(|stretch| stretch.proof.is_damaged())
            && salvage.findings.gaps.is_empty()
        {
            return Ok(salvage);
        }
        match Undecoded::find(file) {
            Some(undecoded) => {
                Err(Error::new(undecoded.offset, Cause::Undecoded(undecoded.problem)))
            }
            None if !version.is_known() => {
                Err(Error::new(0, Cause::NewerVersion(version.to_string())))
            }
            None => Ok(salvage),
        }
    }

    pub fn findings(&self) -> &Findings {
        &self.findings
    }

    /// The keys that are kept, repeats included.
    pub fn keys(&self) -> u64 {
        self.runs.iter().filter(|run| run.is_kept).map(|run| run.keys).sum()
    }

    /// That of the result. Every version holds the values of older ones as they are.
    pub fn version(&self) -> Version {
        let version = self.dialect.version;
        if version.is_writable() { version } else { Version::REDIS_6_2 }
    }

    fn without_header(stretches: Vec<Stretch<'a>>, suspects: Suspects) -> Self {
        let valkey = Self::read(stretches.clone(), Version::VALKEY_9, 0, suspects);
        let newest_type = |salvage: &Self| salvage.runs.iter().map(|run| run.newest_type).max();
        let mut salvage = Self::read(stretches.clone(), Version::REDIS_8_8, 0, suspects);
        if newest_type(&valkey) == Some(value_type::VALKEY_HASH_TTLS)
            && valkey.keys() >= salvage.keys()
        {
            salvage = valkey;
        } else {
            salvage.dialect.version = match newest_type(&salvage).unwrap_or(0) {
                ..=value_type::STREAM_ACTIVE_TIMES => Version::REDIS_7_2,
                value_type::STREAM_IDEMPOTENCY => Version::REDIS_8_6,
                value_type::STREAM_RELEASES.. => Version::REDIS_8_8,
                _ => Version::REDIS_7_4,
            };
        }
        // A later version is taken only for what the earlier ones cannot read.
        for version in [Version::REDIS_8_12, Version::VALKEY_9_2] {
            let later = Self::read(stretches.clone(), version, 0, suspects);
            if later.keys() > salvage.keys() {
                salvage = later;
            }
        }
        salvage.findings.header_is_lost = true;
        salvage
    }

    fn read(
        stretches: Vec<Stretch<'a>>,
        version: Version,
        header_len: usize,
        suspects: Suspects,
    ) -> Self {
        let dialect = Dialect::new(version, &stretches);
        let (mut runs, mut findings, mut names) = Default::default();
        for index in 0..stretches.len() {
            let shared =
                walk::Shared { runs: &mut runs, findings: &mut findings, names: &mut names };
            Walk::new(&stretches, index, &dialect, suspects, shared).run(header_len);
        }
        let mut salvage = Self { stretches, runs, dialect, findings };
        runs::assign_databases(&mut salvage.runs, &salvage.stretches, &mut salvage.findings);
        for stretch in &salvage.stretches {
            let findings = &mut salvage.findings;
            findings.stated_keys = findings.stated_keys.max(stretch.sum.map_or(0, |sum| sum.keys));
            if let Proof::Mended { byte } = stretch.proof {
                findings.mended.push(byte);
            }
        }
        salvage
    }
}
