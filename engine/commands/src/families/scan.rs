//! The arguments and the reply that `SCAN`, `HSCAN`, `SSCAN` and `ZSCAN` share.
//!
//! Errors come in this order: the cursor, the key's type, the options. A missing key gets
//! [`reply_empty`] whatever its options.

use amber_resp::Reply;

use super::limits::GlobLimit;
use super::prelude::*;
use crate::Glob;

const DEFAULT_COUNT: usize = 10;

pub(super) fn cursor(arg: &[u8]) -> Result<u64, Error> {
    args::unsigned(arg).ok_or(Error::fixed("ERR invalid cursor"))
}

/// What is scanned, which decides the options that it takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Scanned {
    Keys,
    Fields,
    Members,
    ScoredMembers,
}

pub(super) struct ScanOptions<'a> {
    /// How many items to look at, matching or not. At least 1.
    pub(super) count: usize,
    pub(super) type_name: Option<&'a [u8]>,
    pub(super) with_values: bool,
    pattern: Glob<'a>,
}

impl<'a> ScanOptions<'a> {
    /// `options` are the words after the cursor.
    pub(super) fn parse(
        options: Args<'a>,
        scanned: Scanned,
        glob_limit: GlobLimit,
    ) -> Result<Self, Error> {
        let mut scan =
            Self { count: DEFAULT_COUNT, type_name: None, with_values: true, pattern: Glob(b"*") };
        let mut options = Options::new(options);
        while let Some(keyword) = options.keyword() {
            match keyword.as_bytes() {
                b"MATCH" => scan.pattern = glob_limit.check(options.value()?)?,
                b"COUNT" => {
                    let count = usize::try_from(args::int(options.value()?)?).ok();
                    scan.count = count.filter(|&count| count > 0).ok_or(Error::SYNTAX)?;
                }
                b"TYPE" if scanned == Scanned::Keys => scan.type_name = Some(options.value()?),
                b"NOVALUES" if scanned == Scanned::Fields => scan.with_values = false,
                b"NOVALUES" => {
                    return Err(Error::fixed("ERR NOVALUES option can only be used in HSCAN"));
                }
                b"NOSCORES" if scanned == Scanned::ScoredMembers => scan.with_values = false,
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(scan)
    }

    pub(super) fn matches(&self, name: &[u8]) -> bool {
        self.pattern.matches(name)
    }
}

/// Begins the reply. One array, of what was found, must follow.
pub(super) fn reply_cursor(reply: &mut Reply, next: u64) {
    reply.array(2);
    reply.bulk_int(next);
}

pub(super) fn reply_empty(reply: &mut Reply) {
    reply_cursor(reply, 0);
    reply.array(0);
}
