//! Telling a dump that we cannot decode from one that is damaged. Its checksum decides: bytes that
//! match it are as their writer meant them.

use std::fmt;

use crate::format::{FOOTER_LEN, opcode, value_type};
use crate::{Cause, Element, Error, Reader, Record, Version, crc64};

const DRAGONFLY_FIELD: &[u8] = b"df-ver";

/// A dump that nothing shows to be damaged, with a record that only its writer reads.
#[derive(Debug, Clone)]
pub struct Undecoded {
    /// Where reading stopped.
    pub offset: u64,
    /// It names the writer, if that is known.
    pub problem: String,
    pub version: Version,
    pub ending: Ending,
}

/// How a dump ends, found without decoding it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ending {
    /// The dump's length. Anything may follow it.
    pub len: u64,
    /// Whether its checksum is right. Otherwise it has none.
    pub is_verified: bool,
}

impl Undecoded {
    /// `None` if `file` can be read to its end, or is damaged.
    pub fn find(file: &[u8]) -> Option<Self> {
        let read_all = || {
            let mut reader = Reader::new(file)?;
            while let Some(record) = reader.next_record()? {
                if let Record::Key(_, value) = record {
                    value.verify()?;
                }
            }
            Ok::<_, Error>(())
        };
        Self::in_file(file, &read_all().err()?)
    }

    /// `None` if the `error` at which reading `file` stopped is damage.
    pub fn in_file(file: &[u8], error: &Error) -> Option<Self> {
        Self::judge(file, error, || Ending::search(file))
    }

    /// The same for a dump that began with `start`, and all of which has passed through `tail`.
    pub fn in_stream(start: &[u8], error: &Error, tail: &Tail) -> Option<Self> {
        Self::judge(start, error, || tail.ending())
    }

    fn judge(start: &[u8], error: &Error, ending: impl FnOnce() -> Option<Ending>) -> Option<Self> {
        let version = Reader::new(start).ok()?.version();
        let cause = error.cause();
        // A record whose layout has changed can lead to any of these.
        let may_be_misread = matches!(
            cause,
            Cause::UnknownType(_)
                | Cause::Malformed(_)
                | Cause::Truncated { .. }
                | Cause::Checksum { .. }
        );
        let what = match cause {
            Cause::UnknownType(code) => format!("a record of the type {code}"),
            _ => "a record in a layout".into(),
        };
        let (problem, needs_checksum) = match cause {
            Cause::Candidate(_) => (cause.to_string(), false),
            _ if !may_be_misread => return None,
            _ if is_by_dragonfly(start) => {
                (format!("Dragonfly wrote {what} that is its own, and unsupported"), false)
            }
            Cause::UnknownType(value_type::KEYDB_CRON_JOB) if version == Version::REDIS_6_2 => {
                ("KeyDB wrote a cron job, which is its own type, and unsupported".into(), false)
            }
            _ if !version.is_known() => {
                let newer = Cause::NewerVersion(version.to_string());
                (format!("{newer}; it has {what} that is unsupported"), false)
            }
            Cause::UnknownType(_) => (
                format!("{what} is unsupported in {version}; another server may have written it"),
                true,
            ),
            _ => return None,
        };
        let needs_checksum = needs_checksum || matches!(cause, Cause::Checksum { .. });
        let ending = ending().filter(|ending| ending.is_verified || !needs_checksum)?;
        Some(Self { offset: error.offset(), problem, version, ending })
    }

    /// For whoever stores or restores it all the same.
    pub fn caveat(&self) -> String {
        let proof = match self.ending.is_verified {
            true => "It is verified by its checksum alone",
            false => "It has no checksum, so only its end mark is verified",
        };
        format!("cannot be decoded ({self}). {proof}")
    }
}

impl fmt::Display for Undecoded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "at byte {}: {}", self.offset, self.problem)
    }
}

fn is_by_dragonfly(start: &[u8]) -> bool {
    let Ok(mut reader) = Reader::new(start) else { return false };
    while let Ok(Some(Record::Aux { name, .. })) = reader.next_record() {
        if name == Element::Bytes(DRAGONFLY_FIELD) {
            return true;
        }
    }
    false
}

impl Ending {
    /// Finds the end mark that the checksum of all before it follows, or else one that only zeros do.
    fn search(file: &[u8]) -> Option<Self> {
        let mut summed = 0;
        let mut crc = 0;
        for mark in memchr::memchr_iter(opcode::END, file) {
            let Some(stored) = file[mark + 1..].first_chunk::<8>() else { break };
            // A run of such bytes would cost a step each.
            if *stored == [opcode::END; 8] {
                continue;
            }
            crc = crc64::update(crc, &file[summed..=mark]);
            summed = mark + 1;
            if crc != 0 && crc == u64::from_le_bytes(*stored) {
                return Some(Self { len: (mark + FOOTER_LEN) as u64, is_verified: true });
            }
        }
        let mark = file.iter().rposition(|&byte| byte != 0)?;
        let is_whole = file[mark] == opcode::END && mark + FOOTER_LEN <= file.len();
        is_whole.then_some(Self { len: (mark + FOOTER_LEN) as u64, is_verified: false })
    }
}

/// Follows a stream that is one dump and no more, to learn its [`Ending`].
#[derive(Debug, Default)]
pub struct Tail {
    len: u64,
    crc: u64,
    last: Vec<u8>,
}

impl Tail {
    pub fn add(&mut self, bytes: &[u8]) {
        self.len += bytes.len() as u64;
        self.crc = crc64::update(self.crc, bytes);
        self.last.extend_from_slice(&bytes[bytes.len().saturating_sub(FOOTER_LEN)..]);
        self.last.drain(..self.last.len().saturating_sub(FOOTER_LEN));
    }

    fn ending(&self) -> Option<Ending> {
        let stored = self.last.strip_prefix(&[opcode::END]).filter(|stored| stored.len() == 8)?;
        // Bytes that end with their own checksum sum to zero.
        let is_verified = self.crc == 0;
        (is_verified || stored == [0; 8]).then_some(Ending { len: self.len, is_verified })
    }
}
