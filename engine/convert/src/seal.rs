//! What protects a dump that was read to its end, and what follows it.

use std::fmt;

use amber_rdb::Checksum;
use amber_text::Counted;
use serde::Serialize;

use crate::Dump;

#[derive(Debug, Serialize)]
pub struct Seal {
    checksum: Status,
    crc64: Option<String>,
    verified_blocks: u64,
    trailing_bytes: u64,
    log_follows: bool,
    #[serde(skip)]
    was_in_envelope: bool,
}

#[derive(Debug, Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Verified,
    Disabled,
    Absent,
}

impl Seal {
    pub fn new(dump: &Dump, end: u64, checksum: Checksum, verified_blocks: u64) -> Self {
        let (checksum, crc64) = match checksum {
            Checksum::Verified(crc) => (Status::Verified, Some(format!("{crc:016x}"))),
            Checksum::Disabled => (Status::Disabled, None),
            Checksum::Absent => (Status::Absent, None),
        };
        let rest = &dump.bytes()[end as usize..];
        let log_follows = is_command(rest);
        Self {
            checksum,
            crc64,
            verified_blocks,
            trailing_bytes: rest.len() as u64,
            log_follows,
            was_in_envelope: dump.was_in_envelope(),
        }
    }

    /// A sentence on the bytes after the dump, if there are any.
    pub fn trailer(&self) -> Option<String> {
        let bytes = Counted(self.trailing_bytes, "byte");
        match self.trailing_bytes {
            0 => None,
            _ if self.log_follows => Some(format!(
                "An append-only log of {bytes} follows the dump and was not read: use aof-tools."
            )),
            _ => Some(format!("Servers ignore the {bytes} after the dump's end.")),
        }
    }
}

/// Whether what follows a dump begins as a log's commands do.
pub fn is_command(rest: &[u8]) -> bool {
    matches!(rest, [b'*' | b'#', ..])
}

impl fmt::Display for Seal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.crc64, self.checksum) {
            (Some(crc), _) => write!(f, "verified ({crc})")?,
            (None, Status::Absent) => f.write_str("none (the format is too old)")?,
            (None, _) if self.was_in_envelope => {
                return f.write_str("none but those of Valkey's envelope, verified if it has any");
            }
            (None, _) => f.write_str("none (rdbchecksum no)")?,
        }
        match (self.verified_blocks, self.checksum) {
            (0, Status::Verified) => Ok(()),
            (0, _) => f.write_str(", so a changed value would go unnoticed"),
            (blocks, _) => write!(f, "; {} verified", Counted(blocks, "block sum")),
        }
    }
}
