//! The numbers of the format: versions, opcodes and value types.

use std::fmt;

/// Each aux field of this name holds the source of one script. Redis 7 and later pass over them.
pub const SCRIPT_FIELD: &str = "lua";

/// An RDB version, with its dialect. One that is not [known](Version::is_known) is read as the
/// newest known one of its dialect.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Version {
    number: u16,
    is_valkey: bool,
}

impl Version {
    pub const REDIS_6_2: Self = Self::redis(9);
    pub const REDIS_7_0: Self = Self::redis(10);
    pub const REDIS_7_2: Self = Self::redis(11);
    pub const REDIS_7_4: Self = Self::redis(12);
    pub const REDIS_8_6: Self = Self::redis(13);
    pub const REDIS_8_8: Self = Self::redis(14);
    pub const REDIS_8_10: Self = Self::redis(15);
    pub const REDIS_8_12: Self = Self::redis(17);
    pub const VALKEY_9: Self = Self::valkey(80);
    pub const VALKEY_9_2: Self = Self::valkey(81);

    /// `None` unless `number` is 1 to 15, 17, 80 or 81. No release has written 16.
    pub fn new(number: u16) -> Option<Self> {
        match number {
            1..=15 | 17 => Some(Self::redis(number)),
            80 | 81 => Some(Self::valkey(number)),
            _ => None,
        }
    }

    pub(crate) const fn redis(number: u16) -> Self {
        Self { number, is_valkey: false }
    }

    pub(crate) const fn valkey(number: u16) -> Self {
        Self { number, is_valkey: true }
    }

    pub fn number(self) -> u16 {
        self.number
    }

    pub fn is_valkey(self) -> bool {
        self.is_valkey
    }

    pub fn is_known(self) -> bool {
        Self::new(self.number) == Some(self)
    }

    /// The known version whose records a dump of this one is taken to have.
    pub fn read_as(self) -> Self {
        match self {
            _ if self.is_known() => self,
            _ if self.is_valkey => Self::VALKEY_9_2,
            _ => Self::REDIS_8_12,
        }
    }

    pub fn is_writable(self) -> bool {
        self.number >= 9
    }

    pub fn has_functions(self) -> bool {
        self.number >= 10
    }

    /// Whether it has all of a stream's counters, and both times of each consumer.
    pub fn has_stream_counters(self) -> bool {
        self.number >= 11
    }

    pub fn has_field_ttls(self) -> bool {
        self.number >= 12
    }

    /// Whether it has a place for streams' idempotency state, and for modules' metadata on keys.
    pub fn has_redis_8_state(self) -> bool {
        !self.is_valkey && self.number >= 13
    }

    /// Whether it has arrays, and the marks that `XNACK` leaves in a stream.
    pub fn has_arrays(self) -> bool {
        !self.is_valkey && self.number >= 14
    }

    pub fn has_templates(self) -> bool {
        !self.is_valkey && self.number >= 15
    }

    /// Whether it has Roaring bitmaps, TTLs on a set's members, and never-evict marks.
    pub fn has_redis_8_12_types(self) -> bool {
        !self.is_valkey && self.number >= 16
    }

    /// Whether it has path hashes, and commands among the keys.
    pub fn has_valkey_9_2_types(self) -> bool {
        self.is_valkey && self.number >= 81
    }

    /// The highest number that a type of value can have in it. Servers do not tie the types that
    /// they know to the header, but other writers use the numbers past `ARRAY` in their own ways.
    #[inline(always)]
    pub(crate) fn last_type(self) -> u8 {
        match (self.is_valkey, self.number) {
            (false, ..=14) => value_type::ARRAY,
            (false, 15) => value_type::LIMITER_IN_15,
            (false, _) => value_type::LIMITER,
            (true, ..=80) => value_type::VALKEY_HASH_TTLS,
            (true, _) => value_type::VALKEY_PATH_HASH,
        }
    }

    /// The type of a GCRA limiter, if it has one.
    pub(crate) fn limiter_type(self) -> Option<u8> {
        self.has_templates().then(|| self.last_type())
    }

    /// Whether a release candidate wrote it, with records that no release reads. In a later
    /// version, what looks like such a record is damage.
    pub(crate) fn had_candidates(self) -> bool {
        self.number <= 10
    }

    pub(crate) fn has_checksum(self) -> bool {
        self.number >= 5
    }

    /// Whether the server that writes this version pads a listpack's disputed trailers.
    pub(crate) fn pads_trailers(self) -> bool {
        self.number <= 13
    }
}

/// The file's first nine bytes, such as `REDIS0011`.
impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_valkey() {
            write!(f, "VALKEY{:03}", self.number)
        } else {
            write!(f, "REDIS{:04}", self.number)
        }
    }
}

pub(crate) const HEADER_LEN: usize = 9;
/// The end mark and the checksum.
pub(crate) const FOOTER_LEN: usize = 9;
/// The latest expiry that Redis gives a hash field or a member of a set.
pub(crate) const MAX_FIELD_EXPIRY: i64 = (1 << 48) - 1;

pub(crate) mod opcode {
    pub(crate) const NEVER_EVICT: u8 = 241;
    /// A hash template in Redis, and a command in Valkey.
    pub(crate) const TEMPLATE_OR_COMMAND: u8 = 242;
    /// Key metadata in Redis, and a slot import in Valkey.
    pub(crate) const METADATA_OR_IMPORT: u8 = 243;
    pub(crate) const SLOT_SIZES: u8 = 244;
    pub(crate) const FUNCTION: u8 = 245;
    pub(crate) const CANDIDATE_FUNCTION: u8 = 246;
    pub(crate) const MODULE_AUX: u8 = 247;
    pub(crate) const IDLE: u8 = 248;
    pub(crate) const FREQUENCY: u8 = 249;
    pub(crate) const AUX: u8 = 250;
    pub(crate) const SIZE_HINT: u8 = 251;
    pub(crate) const EXPIRY_MS: u8 = 252;
    pub(crate) const EXPIRY_SECONDS: u8 = 253;
    pub(crate) const SELECT_DB: u8 = 254;
    pub(crate) const END: u8 = 255;
}

pub(crate) mod value_type {
    pub(crate) const STRING: u8 = 0;
    pub(crate) const LIST: u8 = 1;
    pub(crate) const SET: u8 = 2;
    pub(crate) const ZSET_TEXT_SCORES: u8 = 3;
    pub(crate) const HASH: u8 = 4;
    pub(crate) const ZSET: u8 = 5;
    pub(crate) const CANDIDATE_MODULE: u8 = 6;
    pub(crate) const MODULE: u8 = 7;
    pub(crate) const HASH_ZIPMAP: u8 = 9;
    pub(crate) const LIST_ZIPLIST: u8 = 10;
    pub(crate) const SET_INTSET: u8 = 11;
    pub(crate) const ZSET_ZIPLIST: u8 = 12;
    pub(crate) const HASH_ZIPLIST: u8 = 13;
    pub(crate) const LIST_ZIPLISTS: u8 = 14;
    pub(crate) const STREAM: u8 = 15;
    pub(crate) const HASH_LISTPACK: u8 = 16;
    pub(crate) const ZSET_LISTPACK: u8 = 17;
    pub(crate) const LIST_NODES: u8 = 18;
    pub(crate) const STREAM_COUNTERS: u8 = 19;
    pub(crate) const SET_LISTPACK: u8 = 20;
    pub(crate) const STREAM_ACTIVE_TIMES: u8 = 21;
    pub(crate) const VALKEY_HASH_TTLS: u8 = 22;
    pub(crate) const CANDIDATE_HASH_TTLS: u8 = 22;
    pub(crate) const CANDIDATE_HASH_TTLS_LISTPACK: u8 = 23;
    pub(crate) const HASH_TTLS: u8 = 24;
    pub(crate) const HASH_TTLS_LISTPACK: u8 = 25;
    pub(crate) const STREAM_IDEMPOTENCY: u8 = 26;
    pub(crate) const STREAM_RELEASES: u8 = 27;
    pub(crate) const ARRAY: u8 = 28;
    pub(crate) const HASH_OWN_TEMPLATE_LISTPACK: u8 = 29;
    pub(crate) const HASH_TEMPLATE_LISTPACK: u8 = 30;
    pub(crate) const HASH_OWN_TEMPLATE: u8 = 31;
    pub(crate) const HASH_TEMPLATE: u8 = 32;
    pub(crate) const LIMITER_IN_15: u8 = 33;
    pub(crate) const BITMAP: u8 = 33;
    pub(crate) const SET_TTLS_LISTPACK: u8 = 34;
    pub(crate) const SET_TTLS: u8 = 35;
    pub(crate) const LIMITER: u8 = 36;
    pub(crate) const VALKEY_PATH_HASH: u8 = 23;
    pub(crate) const KEYDB_CRON_JOB: u8 = 64;
}

/// The first byte of a length or string, where it is not the length itself.
pub(crate) mod prefix {
    pub(crate) const LENGTH_32: u8 = 0x80;
    pub(crate) const LENGTH_64: u8 = 0x81;
    pub(crate) const INT_8: u8 = 0xC0;
    pub(crate) const INT_16: u8 = 0xC1;
    pub(crate) const INT_32: u8 = 0xC2;
    pub(crate) const LZF: u8 = 0xC3;
}

/// What a node of a list holds.
pub(crate) mod container {
    pub(crate) const ELEMENT: u64 = 1;
    pub(crate) const LISTPACK: u64 = 2;
}

/// How a value in an array is stored.
pub(crate) mod array_tag {
    pub(crate) const TEXT: u64 = 0;
    pub(crate) const INTEGER: u64 = 1;
    pub(crate) const DOUBLE: u64 = 2;
    pub(crate) const SHORT_TEXT: u64 = 3;
}

pub(crate) mod module_tag {
    pub(crate) const END: u64 = 0;
    pub(crate) const SIGNED: u64 = 1;
    pub(crate) const UNSIGNED: u64 = 2;
    pub(crate) const FLOAT: u64 = 3;
    pub(crate) const DOUBLE: u64 = 4;
    pub(crate) const STRING: u64 = 5;
}
