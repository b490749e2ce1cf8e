//! The table: which sound data AmberKV has no place for, and how a conversion leaves it out.

use std::fmt;

use crate::{Cause, Error, Key, KeyMetadata, Kind, OtherKind, Record, Source, ValueReader};

/// How many databases a server has unless it is told otherwise.
pub const DEFAULT_DATABASES: u32 = 16;
/// The highest value of the directive `databases`.
pub const MAX_DATABASES: u32 = 1 << 20;

/// Sound data that AmberKV cannot hold under any settings. It displays as a plural.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Foreign {
    KeyMetadata,
    SlotImport,
    Other(OtherKind),
    MemberTtl,
    Command,
    LongName,
    FarDatabase,
}

impl Foreign {
    /// A key's value must be unread, and stays so.
    #[inline]
    pub fn of_record<S: Source>(record: &mut Record<'_, S>) -> Result<Option<Self>, Error> {
        Ok(match record {
            Record::Key(key, value) => return Self::of_key(key, value),
            Record::SlotImport => Some(Self::SlotImport),
            Record::Command(_) => Some(Self::Command),
            Record::Aux { .. }
            | Record::Template
            | Record::SelectDb(_)
            | Record::SizeHint { .. }
            | Record::ModuleAux(_)
            | Record::Function(_) => None,
        })
    }

    #[inline]
    pub fn of_key<S: Source>(
        key: &Key<'_>,
        value: &mut ValueReader<S>,
    ) -> Result<Option<Self>, Error> {
        Ok(match Self::of_value(value)? {
            Some(foreign) => Some(foreign),
            None if key.db >= MAX_DATABASES => Some(Self::FarDatabase),
            None if u32::try_from(key.header.name.len()).is_err() => Some(Self::LongName),
            None if key.metadata == KeyMetadata::Required => Some(Self::KeyMetadata),
            None => None,
        })
    }

    #[inline]
    pub fn of_value<S: Source>(value: &mut ValueReader<S>) -> Result<Option<Self>, Error> {
        Ok(match value.kind() {
            Kind::Set | Kind::SortedSet if !value.member_expiries()?.is_empty() => {
                Some(Self::MemberTtl)
            }
            Kind::Other(kind) => Some(Self::Other(kind)),
            Kind::String | Kind::List | Kind::Set | Kind::SortedSet | Kind::Hash => None,
            Kind::Stream | Kind::Array | Kind::Module(_) => None,
        })
    }

    /// The word after `convert --drop` that leaves it out. Without one, it takes a filter of keys.
    pub fn dropped_as(self) -> Option<&'static str> {
        match self {
            Self::KeyMetadata => Some("modules"),
            Self::SlotImport => Some("slot-imports"),
            Self::Other(OtherKind::PathHash) => Some("path-hashes"),
            Self::Other(OtherKind::Limiter) => Some("rate-limiters"),
            Self::Other(OtherKind::HugeBitmap) => Some("huge-bitmaps"),
            Self::MemberTtl => Some("member-ttl"),
            Self::Command => Some("commands"),
            Self::LongName | Self::FarDatabase => None,
        }
    }
}

impl fmt::Display for Foreign {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::KeyMetadata => write!(f, "metadata that a module attached to keys"),
            Self::SlotImport => write!(f, "an unfinished import of cluster slots"),
            Self::Other(kind) => f.write_str(kind.plural()),
            Self::MemberTtl => write!(f, "TTLs on the members of sets and sorted sets"),
            Self::Command => write!(f, "commands that a sync of Valkey has left among the keys"),
            Self::LongName => write!(f, "names of 4 GiB or more"),
            Self::FarDatabase => write!(f, "databases past number {}", MAX_DATABASES - 1),
        }
    }
}

/// Whether reading stopped at a version of the format that we do not know, and not at damage.
pub fn is_foreign_format(cause: &Cause) -> bool {
    matches!(
        cause,
        Cause::NewerVersion(_)
            | Cause::NewerEnvelope(..)
            | Cause::Candidate(_)
            | Cause::Undecoded(_)
    )
}
