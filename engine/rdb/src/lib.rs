//! RDB bytes to records and back: dumps and `DUMP` payloads of Redis and Valkey.
//!
//! ```
//! use amber_rdb::{Element, KeyHeader, Part, Reader, Record, WriteOptions, Writer};
//!
//! let mut writer = Writer::new(Vec::new(), WriteOptions::default())?;
//! writer.select_db(0)?;
//! writer.key(KeyHeader::new(b"greeting"))?.string(Element::new(b"hello"))?;
//! let dump = writer.finish()?;
//!
//! let mut reader = Reader::new(&dump)?;
//! while let Some(record) = reader.next_record()? {
//!     if let Record::Key(key, value) = record {
//!         assert_eq!(key.header.name, b"greeting");
//!         assert_eq!(value.next_part()?, Some(Part::String(Element::new(b"hello"))));
//!     }
//! }
//! assert_eq!(reader.offset(), dump.len() as u64);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod array;
mod block_sum;
pub mod commands;
pub mod crc64;
mod element;
pub mod envelope;
mod error;
pub mod exact;
mod format;
pub mod intset;
pub mod listpack;
pub mod lzf;
mod model;
mod module;
pub mod payload;
mod read;
pub mod salvage;
pub mod stream;
pub mod support;
mod undecoded;
mod write;

pub use array::MAX_ARRAY_INDEX;
pub use element::{Element, Text};
pub use error::{Cause, CopyError, Error, Malformed, WriteError};
pub use format::{SCRIPT_FIELD, Version};
pub use model::{ArrayValue, Field, Item, Items, KeyHeader, Kind, OtherKind, Packed, Part};
pub use module::{ModuleId, ModuleItem};
pub use read::{
    Buffered, Checksum, Command, Key, KeyMetadata, MemberExpiries, Position, RawValue, Reader,
    Record, Section, Sections, Source, Templates, ValueReader,
};
pub use undecoded::{Ending, Tail, Undecoded};
pub use write::{
    Collection, ItemWriter, StreamWriter, ValueWriter, WriteOptions, Writer, relabel,
    relabel_undecoded,
};
