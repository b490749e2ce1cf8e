//! The Redis wire protocol: requests in, replies out, and a small blocking client.

pub mod client;
mod effect_offset;
mod encode;
mod glob;
mod identity;
mod number;
mod position;
mod reply;
mod request;
mod slot;
pub mod sync;
mod words;
pub mod writer;

pub use effect_offset::EffectOffset;
pub use encode::{write_array_header, write_bulk, write_command};
pub use glob::Glob;
pub use identity::Identity;
pub use number::{FloatText, parse_f64, parse_f64_loosely, parse_i64};
pub use position::{HistoryId, Position};
pub use reply::{Deferred, Protocol, Reply};
pub use request::{Limits, Parsed, ProtocolError, RequestParser, parse_command};
pub use slot::{SLOTS, hash_tag, key_slot};
pub use words::{UnbalancedQuotes, quote_word, split_words};
