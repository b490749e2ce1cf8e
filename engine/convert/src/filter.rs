//! The options that choose keys. A key must pass every option, and any one value of a repeated one.

use std::ffi::OsString;

use amber_rdb::support::ModuleType;
use amber_rdb::{Error, Key, Kind, OtherKind, Source, ValueReader};
use amber_resp::{Glob, key_slot};
use amber_text::{Size, Slots, Time};
use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Args, ValueEnum};
use regex::bytes::Regex;

use crate::Observer;
use crate::key_list::KeyList;

/// What can be told from a key's name and database, and so in a log too.
#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Filters", about = None, long_about = None)]
pub struct NameFilter {
    /// Only these databases
    #[arg(long = "db", value_name = "N", value_delimiter = ',')]
    databases: Vec<u32>,
    /// Only keys that match this pattern, as in SCAN
    #[arg(long = "match", value_name = "GLOB")]
    globs: Vec<OsString>,
    /// Only the keys that this file names, one on each line; - is standard input
    #[arg(long = "keys-from", value_name = "FILE", value_parser = PathBufValueParser::new().try_map(KeyList::read))]
    lists: Vec<KeyList>,
    /// Only keys in which this regular expression is found
    #[arg(long = "key", value_name = "REGEX")]
    wanted_names: Vec<Regex>,
    /// No keys in which this regular expression is found
    #[arg(long = "not-key", value_name = "REGEX")]
    unwanted_names: Vec<Regex>,
    /// Only keys in these cluster slots, such as 0-5460,9000
    #[arg(long = "slots", value_name = "RANGES")]
    slot_sets: Vec<Slots>,
}

impl NameFilter {
    /// Whether any option was given.
    pub fn is_active(&self) -> bool {
        !self.databases.is_empty() || self.tests_names()
    }

    /// Whether any option but `--db` was given.
    pub fn tests_names(&self) -> bool {
        !(self.globs.is_empty()
            && self.lists.is_empty()
            && self.wanted_names.is_empty()
            && self.unwanted_names.is_empty()
            && self.slot_sets.is_empty())
    }

    /// The option that was given an empty pattern, as by a shell's variable that is not set.
    pub fn empty_option(&self) -> Option<&'static str> {
        let has_empty = |patterns: &[Regex]| patterns.iter().any(|it| it.as_str().is_empty());
        let options = [
            ("--match", self.globs.iter().any(|glob| glob.is_empty())),
            ("--key", has_empty(&self.wanted_names)),
            ("--not-key", has_empty(&self.unwanted_names)),
        ];
        options.into_iter().find_map(|(name, is_empty)| is_empty.then_some(name))
    }

    #[inline]
    pub fn selects_db(&self, db: u32) -> bool {
        allows(&self.databases, |&wanted| wanted == db)
    }

    #[inline]
    pub fn selects(&self, db: u32, name: &[u8]) -> bool {
        self.selects_db(db) && self.selects_name(name)
    }

    /// By every option but `--db`.
    #[inline]
    pub fn selects_name(&self, name: &[u8]) -> bool {
        self.is_listed(name)
            && allows(&self.globs, |glob| Glob(glob.as_encoded_bytes()).matches(name))
            && allows(&self.wanted_names, |regex| regex.is_match(name))
            && !self.unwanted_names.iter().any(|regex| regex.is_match(name))
            && allows(&self.slot_sets, |slots| slots.contains(key_slot(name)))
    }

    /// Once all keys have been tested, tells which names of `--keys-from` none of them had.
    pub fn note_missing_keys(&self, observer: &dyn Observer) {
        self.lists.iter().for_each(|list| list.note_missing_keys(observer));
    }

    /// Every list is asked, as each notes which of its names were met.
    #[inline]
    fn is_listed(&self, name: &[u8]) -> bool {
        self.lists.is_empty() || self.lists.iter().filter(|list| list.has(name)).count() > 0
    }
}

/// Chooses keys of a dump. The default chooses all.
#[derive(Debug, Clone, Default, Args)]
#[command(next_help_heading = "Filters", about = None, long_about = None)]
pub struct Filter {
    #[command(flatten)]
    pub names: NameFilter,
    /// Only these types
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',', ignore_case = true)]
    types: Vec<Type>,
    /// Only keys that take at least this much of the dump, such as 512 or 1mb
    #[arg(long, value_name = "SIZE")]
    min_bytes: Option<Size>,
    /// Only keys with a TTL
    #[arg(long)]
    with_ttl: bool,
    /// Only keys with no TTL
    #[arg(long, conflicts_with_all = ["with_ttl", "expires_before"])]
    without_ttl: bool,
    /// Only keys that are gone by then; `now` gives the expired ones
    #[arg(long, value_name = "TIME")]
    expires_before: Option<Time>,
    /// Only keys that outlive that time, those with no TTL included
    #[arg(long, value_name = "TIME")]
    expires_after: Option<Time>,
}

impl From<NameFilter> for Filter {
    fn from(names: NameFilter) -> Self {
        Self { names, ..Self::default() }
    }
}

impl Filter {
    /// Whether any option was given.
    pub fn is_active(&self) -> bool {
        self.names.is_active()
            || !self.types.is_empty()
            || self.min_bytes.is_some()
            || self.with_ttl
            || self.without_ttl
            || self.expires_before.or(self.expires_after).is_some()
    }

    /// `value` must be unread, and stays so.
    #[inline]
    pub fn selects<S: Source>(
        &self,
        key: &Key<'_>,
        value: &mut ValueReader<S>,
    ) -> Result<bool, Error> {
        let chosen = self.names.selects(key.db, key.header.name)
            && allows(&self.types, |wanted| wanted.covers(key.kind))
            && self.selects_expiry(key.header.expires_at);
        match self.min_bytes {
            Some(Size(least)) if chosen => Ok(value.peek()?.end() - key.offset >= least),
            _ => Ok(chosen),
        }
    }

    #[inline]
    fn selects_expiry(&self, expires_at: Option<i64>) -> bool {
        let Some(at) = expires_at else { return !self.with_ttl && self.expires_before.is_none() };
        !self.without_ttl
            && self.expires_before.is_none_or(|Time(limit)| at <= limit)
            && self.expires_after.is_none_or(|Time(limit)| at > limit)
    }
}

#[inline]
fn allows<T>(choices: &[T], test: impl FnMut(&T) -> bool) -> bool {
    choices.is_empty() || choices.iter().any(test)
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
enum Type {
    String,
    List,
    Set,
    #[value(alias = "sortedset")]
    Zset,
    Hash,
    Stream,
    Array,
    #[value(alias = "ReJSON-RL")]
    Json,
    #[value(alias = "TSDB-TYPE")]
    Timeseries,
    #[value(alias = "MBbloom--")]
    Bloom,
    #[value(alias = "MBbloomCF")]
    Cuckoo,
    #[value(alias = "CMSk-TYPE")]
    Cms,
    #[value(alias = "TopK-TYPE")]
    Topk,
    #[value(alias = "TDIS-TYPE")]
    Tdigest,
    Vectorset,
    Module,
    Pathhash,
    Gcra,
    Bitmap,
}

impl Type {
    fn covers(self, kind: Kind) -> bool {
        match (self, kind) {
            (Self::Vectorset, Kind::Module(module)) => module.is_vector_set(),
            (Self::Module, Kind::Module(module)) => !module.is_vector_set(),
            (_, Kind::Module(module)) => ModuleType::of(module)
                .is_some_and(|known| Self::from_str(known.short_name, false) == Ok(self)),
            (Self::String, Kind::String)
            | (Self::List, Kind::List)
            | (Self::Set, Kind::Set)
            | (Self::Zset, Kind::SortedSet)
            | (Self::Hash, Kind::Hash)
            | (Self::Stream, Kind::Stream)
            | (Self::Pathhash, Kind::Other(OtherKind::PathHash))
            | (Self::Gcra, Kind::Other(OtherKind::Limiter))
            | (Self::Bitmap, Kind::Other(OtherKind::HugeBitmap))
            | (Self::Array, Kind::Array) => true,
            _ => false,
        }
    }
}
