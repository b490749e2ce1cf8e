//! The server that a dump is written for, and what may be lost on the way.

use std::fmt;
use std::str::FromStr;

use amber_rdb::Version;
use clap::{Args, ValueEnum};

/// A major and a minor version.
type Release = (u32, u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Redis(Release),
    Valkey(Release),
    Amberkv,
}

/// The releases in ascending order, each with the oldest format that holds all that it can. What
/// Redis 8.10 adds to 8.8's is only another way to store a hash.
const RELEASES: &[(Target, Version)] = &[
    (Target::Redis((6, 2)), Version::REDIS_6_2),
    (Target::Redis((7, 0)), Version::REDIS_7_0),
    (Target::Redis((7, 2)), Version::REDIS_7_2),
    (Target::Redis((7, 4)), Version::REDIS_7_4),
    (Target::Redis((8, 0)), Version::REDIS_7_4),
    (Target::Redis((8, 2)), Version::REDIS_7_4),
    (Target::Redis((8, 4)), Version::REDIS_7_4),
    (Target::Redis((8, 6)), Version::REDIS_8_6),
    (Target::Redis((8, 8)), Version::REDIS_8_8),
    (Target::Redis((8, 10)), Version::REDIS_8_8),
    (Target::Redis((8, 12)), Version::REDIS_8_12),
    (Target::Valkey((7, 2)), Version::REDIS_7_2),
    (Target::Valkey((8, 0)), Version::REDIS_7_2),
    (Target::Valkey((8, 1)), Version::REDIS_7_2),
    (Target::Valkey((9, 0)), Version::VALKEY_9),
    (Target::Valkey((9, 1)), Version::VALKEY_9),
    (Target::Valkey((9, 2)), Version::VALKEY_9_2),
];

impl Target {
    /// The format that holds all that this server can.
    pub fn version(self) -> Version {
        self.nearest_row().map_or(Version::REDIS_8_8, |(_, version)| version)
    }

    /// The last release that is no later than this one, or else the first.
    pub(crate) fn nearest_release(self) -> Self {
        self.nearest_row().map_or(self, |(target, _)| target)
    }

    /// They are built into Redis from 8.0 on.
    pub(crate) fn has_vector_sets(self) -> bool {
        matches!(self, Self::Redis((8.., _)))
    }

    /// `None` for AmberKV.
    fn nearest_row(self) -> Option<(Self, Version)> {
        let is_no_later = |other| match (other, self) {
            (Self::Redis(other), Self::Redis(own)) | (Self::Valkey(other), Self::Valkey(own)) => {
                Some(other <= own)
            }
            _ => None,
        };
        let mut rows = RELEASES.iter().copied();
        let last_passed = rows.clone().rfind(|&(other, _)| is_no_later(other) == Some(true));
        last_passed.or_else(|| rows.find(|&(other, _)| is_no_later(other).is_some()))
    }

    /// A patch level makes no difference, and a major version alone stands for its first release.
    fn parse(text: &str) -> Option<Self> {
        if text == "amberkv" {
            return Some(Self::Amberkv);
        }
        let (product, release) = text.split_once('-')?;
        let numbers = release.split('.').map(|number| number.parse().ok());
        let (major, minor) = match numbers.collect::<Option<Vec<u32>>>()?[..] {
            [major] => (major, None),
            [major, minor] | [major, minor, _] => (major, Some(minor)),
            _ => return None,
        };
        let fits = |own: Release| own.0 == major && minor.is_none_or(|minor| own.1 == minor);
        RELEASES.iter().map(|&(target, _)| target).find(|&target| match (product, target) {
            ("redis", Self::Redis(own)) | ("valkey", Self::Valkey(own)) => fits(own),
            _ => false,
        })
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(&text.to_ascii_lowercase()).ok_or_else(|| {
            let names = Vec::from_iter(RELEASES.iter().map(|(target, _)| target.to_string()));
            format!("give amberkv, or one of {}", names.join(", "))
        })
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
    /// The TTLs of the members of sets and sorted sets; the members stay
    MemberTtl,
    /// Valkey's path hashes
    PathHashes,
    /// Redis's GCRA rate limiters
    RateLimiters,
    /// Roaring bitmaps that are longer than a string of 512 MiB
    HugeBitmaps,
    /// The writes that a sync of Valkey has left among the keys; the keys stay as they were saved
    Commands,
}

/// The options of a command that writes a dump.
#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Target", about = None, long_about = None)]
pub struct TargetArgs {
    /// The server that will load the result: amberkv, redis-6.2 to redis-8.12, or valkey-7.2 to
    /// valkey-9.2
    #[arg(long, value_name = "TARGET")]
    pub to: Option<Target>,
    /// The format's number instead: 9 to 15 or 17, or 80 or 81 for Valkey's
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
    version
        .filter(|version| version.is_writable())
        .ok_or("give 9 to 15 or 17, or 80 or 81 for Valkey's")
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Redis((major, minor)) => write!(f, "redis-{major}.{minor}"),
            Self::Valkey((major, minor)) => write!(f, "valkey-{major}.{minor}"),
            Self::Amberkv => f.write_str("amberkv"),
        }
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().expect("no value is hidden").get_name())
    }
}
