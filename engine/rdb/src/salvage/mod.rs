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
use self::runs::Run;
use self::stretches::{Proof, Stretch};
use self::walk::Walk;
use crate::format::{HEADER_LEN, value_type};
use crate::{Cause, Error, Reader, Version};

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
    version: Version,
    findings: Findings,
}

impl<'a> Salvage<'a> {
    /// Fails only for a file that says that it is something else.
    pub fn new(file: &'a [u8], suspects: Suspects) -> Result<Self, Error> {
        let stretches = stretches::divide(file);
        match Reader::new(&stretches[0].bytes).map(|reader| reader.version()) {
            Ok(version) => Ok(Self::read(stretches, version, HEADER_LEN, suspects)),
            Err(error) => match error.cause() {
                Cause::Log | Cause::Compressed(_) | Cause::NewerVersion(_) => Err(error),
                _ => Ok(Self::without_header(stretches, suspects)),
            },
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
        if self.version.is_writable() { self.version } else { Version::REDIS_6_2 }
    }

    fn without_header(stretches: Vec<Stretch<'a>>, suspects: Suspects) -> Self {
        let valkey = Self::read(stretches.clone(), Version::VALKEY_9, 0, suspects);
        let newest_type = |salvage: &Self| salvage.runs.iter().map(|run| run.newest_type).max();
        let mut salvage = Self::read(stretches, Version::REDIS_8_8, 0, suspects);
        if newest_type(&valkey) == Some(value_type::VALKEY_HASH_TTLS)
            && valkey.keys() >= salvage.keys()
        {
            salvage = valkey;
        } else {
            salvage.version = match newest_type(&salvage).unwrap_or(0) {
                ..=value_type::STREAM_ACTIVE_TIMES => Version::REDIS_7_2,
                value_type::STREAM_IDEMPOTENCY => Version::REDIS_8_6,
                value_type::STREAM_RELEASES.. => Version::REDIS_8_8,
                _ => Version::REDIS_7_4,
            };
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
        let (mut runs, mut findings, mut names) = Default::default();
        for index in 0..stretches.len() {
            let shared =
                walk::Shared { runs: &mut runs, findings: &mut findings, names: &mut names };
            Walk::new(&stretches, index, version, suspects, shared).run(header_len);
        }
        let mut salvage = Self { stretches, runs, version, findings };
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
