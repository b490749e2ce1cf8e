//! Inspects, checks and converts the dumps of Redis, Valkey and AmberKV.

pub mod backup;
pub mod backups;
mod capture;
pub mod check;
pub mod convert;
pub mod diff;
mod expiry;
pub mod export;
pub mod get;
mod heat;
pub mod import;
mod input;
pub mod memory;
pub mod merge;
pub mod prefixes;
pub mod repair;
pub mod replay;
pub mod report;
pub mod restore;
pub mod split;
pub mod summary;
mod tally;
mod top;

use amber_values::{data, json};
use input::Input;
use serde::Serializer;
use tally::Tally;

/// Puts a value in JSON as the text that it displays as.
fn as_text<S: Serializer>(value: &impl std::fmt::Display, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(value)
}
