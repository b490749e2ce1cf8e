//! A place in a stream of replication, and the forms in which files keep it.

use std::fmt::{self, Display};

use bstr::ByteSlice;

use crate::parse_i64;

const ID_FIELD: &str = "repl-id";
const OFFSET_FIELD: &str = "repl-offset";
const DB_FIELD: &str = "repl-stream-db";

/// Names one history of writes. Two servers at the same offset of it hold the same data.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct HistoryId([u8; 40]);

impl HistoryId {
    pub const NONE: Self = Self([b'0'; _]);

    pub fn parse(text: &[u8]) -> Option<Self> {
        text.try_into().ok().filter(|_| text.iter().all(u8::is_ascii_alphanumeric)).map(Self)
    }

    pub fn from_random(high: u128, low: u32) -> Self {
        Self::parse(format!("{high:032x}{low:08x}").as_bytes()).expect("these are forty digits")
    }
}

impl Display for HistoryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.as_bstr().fmt(f)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Position {
    pub id: HistoryId,
    /// How many bytes of the stream the data holds.
    pub offset: u64,
    /// The database that the stream has selected there.
    pub db: u32,
}

impl Position {
    /// From the text that it displays as.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut parts = text.splitn_str(3, ":");
        Self::of(parts.next()?, parts.next()?, parts.next()?)
    }

    /// As Redis keeps it in a dump.
    pub fn aux_fields(&self) -> [(&'static str, String); 3] {
        let Self { id, offset, db } = self;
        [(DB_FIELD, db.to_string()), (ID_FIELD, id.to_string()), (OFFSET_FIELD, offset.to_string())]
    }

    pub fn from_aux<'a>(field: impl Fn(&str) -> Option<&'a [u8]>) -> Option<Self> {
        Self::of(field(ID_FIELD)?, field(OFFSET_FIELD)?, field(DB_FIELD)?)
    }

    fn of(id: &[u8], offset: &[u8], db: &[u8]) -> Option<Self> {
        let (offset, db) = (parse_i64(offset)?.try_into().ok()?, parse_i64(db)?.try_into().ok()?);
        Some(Self { id: HistoryId::parse(id)?, offset, db })
    }
}

impl Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.id, self.offset, self.db)
    }
}
