//! The backups in a destination, as far as the names of its files tell. Any other name is not ours.

use std::collections::BTreeMap;
use std::path::Path;

use amber_cli::{Failure, Time};
use jiff::civil::DateTime;
use jiff::tz::Offset;

use crate::{Destination, log, snapshot};

const STAMP: &str = "%Y%m%dT%H%M%S%.3fZ";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Snapshot,
    /// A generation of a log.
    Log,
}

/// A backup that has a description.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Listed {
    /// What the names of its files begin with.
    pub name: String,
    /// It holds every write before this.
    pub time: Time,
    /// Its place among the generations of a log; 0 for a snapshot.
    pub number: u64,
    /// How much of its generation the description covers.
    pub(crate) progress: u64,
    pub(crate) description: String,
}

pub struct Catalog<'a> {
    pub(crate) destination: &'a Destination,
    pub(crate) kind: Kind,
    /// Of everything at the top of the destination, sorted.
    pub(crate) names: Vec<String>,
    /// Oldest first.
    pub backups: Vec<Listed>,
}

impl Kind {
    /// `None` unless this is the name of a description.
    pub(crate) fn parse(self, name: &str) -> Option<Listed> {
        match self {
            Self::Snapshot => snapshot::parse_description(name),
            Self::Log => log::parse_description(name),
        }
    }

    /// Whether `place` is a URL, or a folder with backups of this kind.
    pub fn is_kept_at(self, place: &Path) -> bool {
        let is_description = |entry: std::fs::DirEntry| {
            entry.file_name().to_str().is_some_and(|name| self.parse(name).is_some())
        };
        Destination::is_url(place)
            || place.read_dir().is_ok_and(|entries| entries.flatten().any(is_description))
    }
}

impl<'a> Catalog<'a> {
    pub fn read(destination: &'a Destination, kind: Kind) -> Result<Self, Failure> {
        let mut names = destination.list("")?;
        names.sort();
        let mut found: Vec<_> = names.iter().filter_map(|name| kind.parse(name)).collect();
        // A generation that has grown has several descriptions for a while.
        found.sort_by_key(|listed| (listed.progress, listed.time));
        let newest: BTreeMap<_, _> = found.into_iter().map(|one| (one.name.clone(), one)).collect();
        let mut backups: Vec<_> = newest.into_values().collect();
        backups.sort_by_key(|listed| (listed.number, listed.time));
        Ok(Self { destination, kind, names, backups })
    }

    pub fn destination(&self) -> &'a Destination {
        self.destination
    }

    /// The answer is no if there is none.
    pub fn newest(&self) -> Result<&Listed, Failure> {
        self.backups.last().ok_or_else(|| {
            let (what, other, tool) = match self.kind {
                Kind::Snapshot => ("snapshot", Kind::Log, "aof-tools"),
                Kind::Log => ("backup of a log", Kind::Snapshot, "rdb-tools"),
            };
            let has_other = self.names.iter().any(|name| other.parse(name).is_some());
            let hint =
                if has_other { format!(". Its backups are for {tool}") } else { String::new() };
            Failure::No(format!("{} holds no {what}{hint}", self.destination))
        })
    }

    pub(crate) fn has(&self, file: &str) -> bool {
        self.names.binary_search_by(|name| name.as_str().cmp(file)).is_ok()
    }

    /// All the descriptions of one backup.
    pub(crate) fn descriptions_of(&self, name: &str) -> impl Iterator<Item = Listed> {
        let from_first = &self.names[self.names.partition_point(|file| file.as_str() < name)..];
        let own = from_first.iter().take_while(move |file| file.starts_with(name));
        own.filter_map(|file| self.kind.parse(file)).filter(move |listed| listed.name == name)
    }
}

/// A time as it is in a name, which sorts as it does.
pub(crate) fn stamp(Time(millis): Time) -> String {
    jiff::Timestamp::from_millisecond(millis).unwrap_or_default().strftime(STAMP).to_string()
}

pub(crate) fn parse_stamp(text: &str) -> Option<Time> {
    let parsed = Offset::UTC.to_timestamp(DateTime::strptime(STAMP, text).ok()?).ok()?;
    Some(Time(parsed.as_millisecond())).filter(|&time| stamp(time) == text)
}

pub(crate) fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}
