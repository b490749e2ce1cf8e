//! A logged command, and the id by which people name it.

use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::str::FromStr;

use amber_aof::{FileReport, Kind, Writer};
use amber_rdb::crc64;
use amber_text::{Escaped, Time};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::position::LogPosition;

/// Of a command that a message quotes, so many words are shown.
const BRIEF_WORDS: usize = 3;

#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Entry<'a> {
    pub id: CommandId,
    /// The name, in any letter case, and then the arguments. Never empty.
    pub args: &'a [&'a [u8]],
    /// Never `Select`.
    pub kind: Kind,
    pub db: u32,
    pub time: Option<Time>,
    /// `None` if the log does not say.
    pub writer: Option<Writer<'a>>,
    /// Its size in the file.
    pub len: usize,
    /// It rebuilds the data of a base, and is no record of a write.
    pub in_base: bool,
    pub(crate) place: LogPosition,
    /// The sum of the clock's steps before it. Only a [`Playback`](super::Playback) tells that.
    pub(crate) stepped_ms: i64,
}

impl Entry<'_> {
    pub fn is(&self, name: &str) -> bool {
        self.args[0].eq_ignore_ascii_case(name.as_bytes())
    }

    /// Its id and its first words, for a message.
    pub fn brief(&self) -> String {
        format!("{} ({})", self.id, self.first_words())
    }

    pub(super) fn first_words(&self) -> String {
        let shown = self.args.iter().take(BRIEF_WORDS).map(|word| format!("{:.40}", Escaped(word)));
        let more = if self.args.len() > BRIEF_WORDS { " …" } else { "" };
        format!("{}{more}", shown.collect::<Vec<_>>().join(" "))
    }

    pub(super) fn end(&self) -> LogPosition {
        LogPosition { offset: self.place.offset + self.len as u64, ..self.place }
    }
}

/// Where a command starts, as `3f9a01c2-18734`. It stays the same when the file is archived.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CommandId {
    pub(crate) file: FileTag,
    pub(crate) offset: u64,
}

/// A digest of a file's identity or, if Redis began it, of its name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FileTag(u32);

impl FileTag {
    pub(crate) fn of(file: &FileReport) -> Self {
        let name = file.path.file_name().unwrap_or_default();
        Self::new(name.as_bytes(), file.id.map(|id| id.to_string()).as_deref())
    }

    pub(crate) fn new(name: &[u8], id: Option<&str>) -> Self {
        let digest = crc64::checksum(id.map_or(name, str::as_bytes));
        Self(digest as u32)
    }
}

impl fmt::Display for CommandId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:08x}-{}", self.file.0, self.offset)
    }
}

impl FromStr for CommandId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = text.trim().split_once('-').and_then(|(file, offset)| {
            let file = FileTag(u32::from_str_radix(file, 16).ok()?);
            Some(Self { file, offset: offset.parse().ok()? })
        });
        parsed.ok_or("give an id as `aof-tools cat` prints it, such as 3f9a01c2-18734")
    }
}

impl Serialize for CommandId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for CommandId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

pub(crate) fn time(unix_ms: u64) -> Time {
    Time(unix_ms.try_into().unwrap_or(i64::MAX))
}
