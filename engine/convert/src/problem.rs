//! What is wrong with a dump, and what its owner can do next.

use std::fmt;
use std::path::Path;

use amber_rdb::support::shell_word;
use amber_rdb::{Cause, Error, Undecoded};
use serde::Serialize;

use crate::Dump;

const RESTORE: &str = "Servers will not load it. Use another copy or a backup";
const WROTE_NOTHING: &str =
    "A save or copy failed before it wrote anything. Use another copy or a backup";
const NEVER_SYNCED: &str =
    "That is what a crash leaves of a file that was not yet synced. Use another copy or a backup";
const COPY_AGAIN: &str =
    "If it is still being written or copied, wait. Otherwise copy it again, or use a backup";
const CANNOT_LOCATE: &str =
    "One checksum covers the whole file, so the damage cannot be located. Use another copy";
const USE_NEWER_TOOL: &str = "Use a newer rdb-tools";
const USE_ITS_WRITER: &str = "Load it in the server that wrote it, and move the data from there";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Sound,
    Damaged,
    /// It may be sound, but is not something that this tool reads.
    Unreadable,
    /// Nothing shows damage, but it has a record that only its writer reads.
    Unsupported,
}

#[derive(Debug, Serialize)]
pub struct Problem {
    #[serde(skip)]
    pub verdict: Verdict,
    /// A name for scripts.
    pub kind: &'static str,
    pub offset: u64,
    pub message: String,
    pub next_step: String,
    #[serde(skip)]
    pub(crate) undecoded: Option<Undecoded>,
}

impl Problem {
    pub(crate) fn new(dump: &Dump, error: &Error) -> Self {
        use Verdict::{Damaged, Unreadable, Unsupported};
        let undecoded = Undecoded::in_file(dump.bytes(), error);
        let log_step = format!("Run `aof-tools {}`", shell_word(dump.path()));
        let (verdict, kind, next_step) = match error.cause() {
            Cause::Candidate(_) => (Unreadable, "release_candidate", USE_ITS_WRITER),
            _ if undecoded.as_ref().is_some_and(|found| !found.version.is_known()) => {
                (Unsupported, "newer_version", USE_NEWER_TOOL)
            }
            cause if undecoded.is_some() || matches!(cause, Cause::Undecoded(_)) => {
                (Unsupported, "foreign_record", USE_ITS_WRITER)
            }
            Cause::Empty => (Damaged, "empty", WROTE_NOTHING),
            Cause::AllZeros => (Damaged, "zeros", NEVER_SYNCED),
            Cause::Zeros => (Damaged, "zeros", RESTORE),
            Cause::Truncated { .. } => (Damaged, "truncated", COPY_AGAIN),
            Cause::NotADump => (Damaged, "not_a_dump", "See whether it is the file that you meant"),
            Cause::Checksum { .. } => (Damaged, "checksum", CANNOT_LOCATE),
            Cause::BlockSum { .. } => (Damaged, "block_sum", RESTORE),
            Cause::Log => (Unreadable, "log", &*log_step),
            Cause::Compressed(_) => (Unreadable, "compressed", "It was compressed twice: undo one"),
            Cause::NewerVersion(_) | Cause::NewerEnvelope(..) => {
                (Unreadable, "newer_version", USE_NEWER_TOOL)
            }
            _ => (Damaged, "malformed", RESTORE),
        };
        let message = undecoded.as_ref().map_or_else(|| error.to_string(), Undecoded::to_string);
        let has_later_header =
            || amber_rdb::Reader::new(dump.bytes()).is_ok_and(|file| !file.version().is_known());
        let next_step = match error.cause() {
            _ if verdict != Damaged => next_step.into(),
            Cause::Empty => next_step.into(),
            // `repair` refuses a version that it does not know.
            _ if has_later_header() => next_step.into(),
            Cause::Checksum { .. } => or_repair(next_step, dump.path(), " --keep-suspect"),
            _ => or_repair(next_step, dump.path(), ""),
        };
        Self { verdict, kind, offset: error.offset(), message, next_step, undecoded }
    }

    /// Decompression stopped after giving `offset` bytes.
    pub(crate) fn compression(offset: u64, damage: &str) -> Self {
        Self {
            verdict: Verdict::Damaged,
            kind: "compression",
            offset,
            message: damage.into(),
            next_step: or_repair(COPY_AGAIN, Path::new("FILE"), ""),
            undecoded: None,
        }
    }

    /// `what` is found for the second time at `offset`.
    pub(crate) fn repeat(offset: u64, what: fmt::Arguments<'_>) -> Self {
        Self {
            verdict: Verdict::Damaged,
            kind: "repeat",
            offset,
            message: format!("at byte {offset}: {what} is repeated"),
            next_step: or_repair(RESTORE, Path::new("FILE"), ""),
            undecoded: None,
        }
    }

    pub fn into_error(self, dump: &Dump) -> crate::Error {
        let message = format!("{}: {}. {}.", dump.path().display(), self.message, self.next_step);
        match self.verdict {
            Verdict::Unreadable | Verdict::Unsupported => crate::Error::Unable(message),
            _ => crate::Error::Damaged(message),
        }
    }
}

fn or_repair(first_choice: &str, file: &Path, options: &str) -> String {
    let file = shell_word(file);
    format!("{first_choice}. Failing that, run `rdb-tools repair {file} -o repaired.rdb{options}`")
}
