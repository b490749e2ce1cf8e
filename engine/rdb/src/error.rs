//! What can go wrong in reading and in writing.

use std::{fmt, io};

use crate::Version;

/// Why a dump or payload cannot be read, and where. The caller adds the file and the next step.
#[derive(Debug)]
pub struct Error(Box<(u64, Cause)>);

impl Error {
    #[cold]
    pub fn new(offset: u64, cause: impl Into<Cause>) -> Self {
        Self(Box::new((offset, cause.into())))
    }

    /// Where the piece that could not be read begins.
    pub fn offset(&self) -> u64 {
        self.0.0
    }

    pub fn cause(&self) -> &Cause {
        &self.0.1
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.offset() {
            0 => self.cause().fmt(f),
            offset => write!(f, "at byte {offset}: {}", self.cause()),
        }
    }
}

impl std::error::Error for Error {}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the file is empty")]
    Empty,
    #[error("the file has zeros where a dump's header belongs")]
    AllZeros,
    #[error("this is an append-only log or its manifest, not a dump")]
    Log,
    #[error("this is a {0} file, not a plain dump")]
    Compressed(&'static str),
    #[error("this is not a dump: it starts with neither REDIS nor VALKEY and a version")]
    NotADump,
    #[error("the format is {0}, and the newest known are REDIS0017 and VALKEY081")]
    NewerVersion(String),
    #[error("Valkey's compressed envelope has the {0} {1}, which this release does not read")]
    NewerEnvelope(&'static str, u8),
    #[error("the data is cut short: it ends at byte {len}, before its end mark")]
    Truncated { len: u64 },
    #[error("there is a run of zeros where a key should begin")]
    Zeros,
    #[error("the checksum is {stored:016x}, but the content gives {computed:016x}")]
    Checksum { stored: u64, computed: u64 },
    /// The damage lies between the error's offset and `end`.
    #[error("the block from here to byte {end} does not match its checksum")]
    BlockSum { end: u64 },
    #[error("{0} is not a known type of value")]
    UnknownType(u8),
    #[error("{0} of a release candidate, which no released server reads")]
    Candidate(&'static str),
    /// The problem of an [`Undecoded`](crate::Undecoded) dump.
    #[error("{0}")]
    Undecoded(String),
    /// Only under [`ValueReader::limit_expansion`](crate::ValueReader::limit_expansion).
    #[error("a compressed string expands to {0} bytes")]
    Expands(usize),
    #[error(transparent)]
    Malformed(#[from] Malformed),
}

/// Why bytes are not the structure that they were taken for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub &'static str);

/// Why writing failed. What was written so far is not a dump.
#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("RDB version {} cannot hold {what}", version.number())]
    Unrepresentable { what: &'static str, version: Version },
    #[error("RDB version {} is too old to write; the oldest is 9", .0.number())]
    OldVersion(Version),
    /// A bug in the caller, caught before it makes a dump that does not load.
    #[error("a value's items differ from what was announced, in number or kind")]
    Inconsistent,
}

/// Why a record did not get from a dump to somewhere else.
#[derive(Debug, thiserror::Error)]
pub enum CopyError {
    #[error(transparent)]
    Read(#[from] Error),
    #[error(transparent)]
    Write(#[from] WriteError),
}

impl From<io::Error> for CopyError {
    fn from(error: io::Error) -> Self {
        Self::Write(error.into())
    }
}
