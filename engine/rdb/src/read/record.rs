//! What the reader hands out.

use super::{Command, ValueReader};
use crate::{Element, KeyHeader, Kind, ModuleId, Version};

pub enum Record<'a, S> {
    /// A fact about the dump, such as `redis-ver`. Block sums are verified, not handed out.
    Aux {
        name: Element<'a>,
        value: Element<'a>,
    },
    SelectDb(u32),
    /// What the writer said that the selected database holds. Trust it no further than the file's size.
    SizeHint {
        keys: u64,
        expiring: u64,
    },
    /// A library's source.
    Function(Element<'a>),
    /// Data that a module keeps outside keys. A server without the module refuses the dump.
    ModuleAux(ModuleId),
    /// Valkey was importing slots, whose keys are therefore incomplete.
    SlotImport,
    /// A list of field names, which the reader has noted for the hashes that refer to it.
    Template,
    /// A write that Valkey put among the keys, for the loader to run at this point.
    Command(&'a Command),
    Key(Key<'a>, &'a mut ValueReader<S>),
}

#[derive(Debug, Clone, Copy)]
pub struct Key<'a> {
    pub header: KeyHeader<'a>,
    pub db: u32,
    pub kind: Kind,
    /// Where the key begins, with its expiry.
    pub offset: u64,
    pub metadata: KeyMetadata,
    /// Whether Redis's `BLESS` has exempted it from eviction.
    pub is_never_evicted: bool,
}

/// Whether modules attached data to a key. [`ValueReader::key_metadata`] has its bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum KeyMetadata {
    #[default]
    None,
    /// A server without the module drops it.
    Optional,
    /// A server without the module refuses the dump.
    Required,
}

/// How a dump that was read to its end is protected.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Checksum {
    Verified(u64),
    /// It is zero, as `rdbchecksum no` leaves it.
    Disabled,
    /// Versions before 5 have none.
    Absent,
}

/// A place between records, with all that a reader needs to start there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Position {
    pub version: Version,
    pub offset: u64,
    pub db: u32,
    /// The keys before it, in all databases.
    pub keys: u64,
    /// The checksum of the bytes before it. Without one, no checksum is verified from there on.
    pub crc: Option<u64>,
}
