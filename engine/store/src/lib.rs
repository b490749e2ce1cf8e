//! The keyspace, its value types and expiry. There is no I/O here, and time is an argument.

mod access;
mod address;
mod compaction;
mod db;
mod digest;
mod entry;
mod events;
mod eviction;
mod key_digests;
mod keyspace;
mod label_index;
mod library;
mod module_records;
mod murmur;
mod offsets;
mod own_keys;
mod rare;
mod settings;
mod slot_index;
pub mod snapshot;
mod store;
mod table;
pub mod types;
mod upstream;
mod value;

pub use access::Access;
pub use compaction::Compaction;
pub use db::{Db, Ttl, WrongType};
pub use events::{Event, EventKind};
pub use eviction::{Eviction, Order, Victims};
pub use key_digests::Coverage;
pub use library::library_name;
pub use rare::RareValue;
pub use settings::{Limits, Settings};
pub use store::{Counters, Expiring, Garbage, KeyCounts, Mode, Prefetch, Store};
pub use upstream::Upstream;
pub use value::{Collection, Object, Stored, Value, ValueKind};

/// Unix time in milliseconds.
pub type Millis = i64;

/// Later than any expiry that can pass.
const NEVER: Millis = Millis::MAX;
