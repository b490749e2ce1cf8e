//! A dump's values as people and other programs read them: as JSON, as rows and as text.

pub mod data;
mod digest;
pub mod json;
mod print;

pub use digest::Digest;
pub use print::print_value;
