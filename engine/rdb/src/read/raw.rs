//! A value as it is stored, which can be copied, or read as often as needed.

use super::value::Surroundings;
use super::{Input, ValueReader};
use crate::format::value_type as ty;
use crate::{Error, Version};

/// A value as it is stored, not yet validated.
#[derive(Debug, Clone, Copy)]
pub struct RawValue<'a> {
    pub(crate) version: Version,
    pub(crate) value_type: u8,
    /// Of `bytes` in their file or payload, for errors.
    pub(crate) offset: u64,
    pub(crate) bytes: &'a [u8],
    /// A payload has none.
    pub(crate) surroundings: Option<&'a Surroundings>,
}

impl<'a> RawValue<'a> {
    /// The version of the dump or payload that it is from.
    pub fn version(self) -> Version {
        self.version
    }

    /// Whether the server that writes `version` knows its type, and loads it without converting.
    pub fn has_type_of(self, version: Version) -> bool {
        let (number, is_redis) = (version.number(), !version.is_valkey());
        match self.value_type {
            // Its bytes alone would lose them.
            _ if self.surroundings.is_some_and(|around| around.expiries.is_some()) => false,
            ty::VALKEY_PATH_HASH => self.version.is_valkey() && version.has_valkey_9_2_types(),
            own if self.version.limiter_type() == Some(own) => version.limiter_type() == Some(own),
            ty::BITMAP..=ty::SET_TTLS => version.has_redis_8_12_types(),
            ty::STRING | ty::LIST | ty::SET | ty::HASH | ty::ZSET => true,
            ty::MODULE | ty::SET_INTSET | ty::STREAM => true,
            ty::ZSET_ZIPLIST | ty::HASH_ZIPLIST | ty::LIST_ZIPLISTS => number <= 9,
            ty::HASH_LISTPACK..=ty::STREAM_COUNTERS => number >= 10,
            ty::SET_LISTPACK | ty::STREAM_ACTIVE_TIMES => number >= 11,
            ty::VALKEY_HASH_TTLS => self.version.is_valkey() && !is_redis,
            ty::HASH_TTLS | ty::HASH_TTLS_LISTPACK => is_redis && number >= 12,
            ty::STREAM_IDEMPOTENCY => is_redis && number >= 13,
            ty::STREAM_RELEASES | ty::ARRAY => is_redis && number >= 14,
            _ => false,
        }
    }

    /// The offset just past it.
    pub fn end(self) -> u64 {
        self.offset + self.bytes.len() as u64
    }

    /// Starts reading it, as often as needed.
    pub fn read(self) -> Result<ValueReader<&'a [u8]>, Error> {
        let mut reader = ValueReader::new(Input::new(self.bytes, self.offset, 0), self.version);
        reader.surroundings = self.surroundings.cloned().unwrap_or_default();
        reader.check_type(self.value_type, self.offset.saturating_sub(1))?;
        reader.begin(self.value_type)?;
        Ok(reader)
    }
}
