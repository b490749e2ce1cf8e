//! The server that a dump is written for, and what may be lost on the way.

use std::fmt;

use amber_rdb::Version;
use clap::{Args, ValueEnum};

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Target {
    #[value(name = "redis-6.2")]
    Redis62,
    #[value(name = "redis-7.0")]
    Redis70,
    #[value(name = "redis-7.2")]
    Redis72,
    #[value(name = "redis-7.4")]
    Redis74,
    #[value(name = "redis-8.8")]
    Redis88,
    #[value(name = "valkey-9.1")]
    Valkey91,
    Amberkv,
}

impl Target {
    /// The format that holds all that this server can.
    pub fn version(self) -> Version {
        match self {
            Self::Redis62 => Version::REDIS_6_2,
            Self::Redis70 => Version::REDIS_7_0,
            Self::Redis72 => Version::REDIS_7_2,
            Self::Redis74 => Version::REDIS_7_4,
            Self::Redis88 | Self::Amberkv => Version::REDIS_8_8,
            Self::Valkey91 => Version::VALKEY_9,
        }
    }
}

/// What a target may be unable to hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Loss {
    /// The TTLs of hash fields; the fields stay
    FieldTtl,
    /// Function libraries
    Functions,
    /// Keys of module types, and modules' other data
    Modules,
    /// Vector sets
    VectorSets,
    /// Arrays
    Arrays,
    /// Valkey's note of an unfinished slot import; the keys that had arrived stay
    SlotImports,
}

/// The options of a command that writes a dump.
#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Target", about = None, long_about = None)]
pub struct TargetArgs {
    /// The server that will load the result
    #[arg(long, value_name = "TARGET", ignore_case = true)]
    pub to: Option<Target>,
    /// The format's number instead: 9 to 14, or 80 for Valkey's
    #[arg(long, value_name = "N", conflicts_with = "to", value_parser = writable_version)]
    pub rdb_version: Option<Version>,
    /// Accept the loss of these, where the target cannot hold them
    #[arg(long, value_name = "WHAT", value_delimiter = ',', ignore_case = true)]
    pub drop: Vec<Loss>,
    /// Pass module data through, for a server that has those modules
    #[arg(long)]
    pub keep_modules: bool,
}

impl TargetArgs {
    /// `None` if the choice is left to the command.
    pub fn version(&self) -> Option<Version> {
        self.rdb_version.or(self.to.map(Target::version))
    }
}

fn writable_version(text: &str) -> Result<Version, &'static str> {
    let version = text.parse().ok().and_then(Version::new);
    version.filter(|version| version.is_writable()).ok_or("give 9 to 14, or 80 for Valkey's")
}

fn write_name(value: &impl ValueEnum, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    f.pad(value.to_possible_value().expect("no value is hidden").get_name())
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_name(self, f)
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_name(self, f)
    }
}
