//! The store as RDB: whole, as a dump, and one value at a time, as a `DUMP` payload.

mod exact;
mod inspect;
mod load;
mod objects;
mod payload;
mod write;

use amber_rdb::{Version, WriteOptions};

pub use exact::{apply as apply_exact, dump_exact};
pub use inspect::{Inspected, Libraries, inspect, verify_module_value};
pub use load::{LoadOptions, Loaded, load};
pub use objects::{object_bytes, read_object, write_object};
pub use payload::{Restorable, RestoreError, dump, dump_unlinked};
pub use write::{Label, write, write_with_progress};

use crate::{Store, Stored, ValueKind};

/// How the store is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Format {
    /// If none is chosen: 11, which Redis 7.2+ and every Valkey load; 12 for field TTLs; 13
    /// for the state of idempotent `XADD`; or 14 for arrays.
    pub version: Option<Version>,
    pub compress: bool,
    pub checksum: bool,
}

impl Default for Format {
    fn default() -> Self {
        Self { version: None, compress: true, checksum: true }
    }
}

impl Format {
    /// The commands after a base must find the very data that they ran on, whatever is configured.
    /// So it gets a version that holds all of the store, and a checksum.
    pub fn for_base(self, store: &Store) -> Self {
        let version = self.version.filter(|&version| holds_all(version, store));
        Self { version, checksum: true, ..self }
    }

    /// For a payload in an effect: the oldest version that holds the value, from 11 on, which both
    /// Redis and Valkey read. A version older than that stays.
    pub fn for_effect(self) -> Self {
        Self { version: self.version.filter(|version| !version.has_stream_counters()), ..self }
    }

    /// The options for writing the keys, of which it is enough to pass those that need more than 11.
    pub fn options_for<'a>(self, keys: impl IntoIterator<Item = Stored<'a>>) -> WriteOptions {
        let version = self.version.unwrap_or_else(|| {
            let needed = keys.into_iter().filter_map(Stored::newer_version);
            needed.max_by_key(|version| version.number()).unwrap_or(Version::REDIS_7_2)
        });
        WriteOptions { version, compress: self.compress, checksum: self.checksum }
    }
}

fn holds_all(version: Version, store: &Store) -> bool {
    let holds = |stored: Stored<'_>| match stored.newer_version() {
        Some(Version::REDIS_8_8) => version.has_arrays(),
        Some(Version::REDIS_8_6) => version.has_redis_8_state(),
        Some(_) => version.has_field_ttls(),
        None => stored.kind() != ValueKind::Stream || version.has_stream_counters(),
    };
    (store.libraries.is_empty() || version.has_functions())
        && (0..store.databases()).flat_map(|db| store.keys(db)).all(holds)
}
