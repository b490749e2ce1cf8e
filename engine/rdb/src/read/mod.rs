//! The reader, from the bottom up: `input`, `strings`, `value`, `file` and `sections`.

mod bitmap;
mod command;
mod expiries;
mod file;
mod header;
mod input;
mod legacy;
mod newer;
mod packed;
mod raw;
mod record;
mod sections;
mod stream;
mod strings;
mod templates;
mod value;

pub use command::Command;
pub use expiries::MemberExpiries;
pub use file::Reader;
pub use input::{Buffered, Source};
pub use raw::RawValue;
pub use record::{Checksum, Key, KeyMetadata, Position, Record};
pub use sections::{Section, Sections};
pub use templates::Templates;
pub use value::ValueReader;

pub(crate) use expiries::KEYDB_FIELDS;
pub(crate) use input::Input;
pub(crate) use strings::Strings;
