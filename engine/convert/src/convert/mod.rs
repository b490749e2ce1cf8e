//! Writes a dump for another server or version, or with some of its keys.

mod converter;
mod join;
mod losses;
mod value;

use std::io::Write;

use amber_rdb::Key;

pub use self::converter::{Converter, Router, Sink};
pub use self::join::join;
pub use self::value::Clock;
use crate::check::require_sound;
use crate::{Dump, Error, Filter, KeyMap, TargetArgs};

#[derive(Debug, Clone, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Options {
    /// What becomes of the TTLs of keys and fields
    #[arg(long, default_value = "keep", ignore_case = true)]
    pub ttl: Ttl,
    #[command(flatten)]
    pub target: TargetArgs,
    #[command(flatten)]
    pub filter: Filter,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Ttl {
    /// They end when they would have
    #[default]
    Keep,
    /// Nothing expires
    Drop,
    /// Each has as long from now as it had when the dump was saved
    Shift,
}

/// Checks `dump`, writes it for `target`, and tells its observer what was dropped. With no target the
/// version stays. After an error, what `out` was given is not a dump.
pub fn convert(dump: &Dump, target: &TargetArgs, out: &mut impl Write) -> Result<(), Error> {
    let options = Options { target: target.clone(), ..Options::default() };
    convert_with(dump, &options, &KeyMap::default(), out)
}

/// Like [`convert`], with a filter, a rule for TTLs and new names.
pub fn convert_with(
    dump: &Dump,
    options: &Options,
    map: &KeyMap,
    out: &mut impl Write,
) -> Result<(), Error> {
    let version = require_sound(dump)?;
    Converter::new(options, version).mapping(map).write(dump, out)
}

/// Sends everything to the one output.
struct Whole;

impl Router for Whole {
    const KEEPS_ALL_KEYS: bool = true;

    fn route(&mut self, _: &Key<'_>) -> Result<Option<usize>, Error> {
        Ok(Some(0))
    }
}
