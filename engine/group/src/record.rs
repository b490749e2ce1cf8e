//! What a member keeps beside its log, and what a snapshot says of its place in the group.

use std::fmt::{self, Display};

use amber_aof::EntryId;

use crate::roster::{Roster, parse_id};
use crate::wire::MAX_NUMBER;
use crate::{GroupId, MemberId};

/// The aux field of a leader's snapshot that has its [`SnapshotPoint`].
pub const SNAPSHOT_FIELD: &str = "amber-group";

/// The lines of `amberkv.member`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Record {
    pub(crate) group: GroupId,
    pub(crate) member: MemberId,
    pub(crate) term: u64,
    /// Whom it has voted for in that term, or 0.
    pub(crate) vote: MemberId,
    /// The roster has every change up to this index, and is committed.
    pub(crate) roster_index: u64,
    pub(crate) roster: Roster,
}

/// The last entry that a snapshot has, and the members as of that entry or a later one.
#[derive(Clone, Debug)]
pub struct SnapshotPoint {
    pub(crate) group: GroupId,
    pub(crate) last: EntryId,
    pub(crate) roster_index: u64,
    pub(crate) roster: Roster,
}

impl Record {
    /// For a log that begins at `point`. Whatever is newer in the `old` record stays.
    pub(crate) fn after_snapshot(
        member: MemberId,
        old: Option<&Self>,
        point: &SnapshotPoint,
    ) -> Self {
        let (term, vote) = match old {
            Some(old) if old.term >= point.last.term => (old.term, old.vote),
            _ => (point.last.term, raft::INVALID_ID),
        };
        let (roster_index, roster) = match old {
            Some(old) if old.roster_index > point.roster_index => (old.roster_index, &old.roster),
            _ => (point.roster_index, &point.roster),
        };
        Self { group: point.group, member, term, vote, roster_index, roster: roster.clone() }
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut lines = text.lines();
        let mut field = |name: &str| lines.next()?.strip_prefix(name)?.strip_prefix(' ');
        let record = Self {
            group: parse_id(field("group")?)?,
            member: parse_id(field("member")?)?,
            term: field("term")?.parse().ok().filter(|term| *term <= MAX_NUMBER)?,
            vote: u64::from_str_radix(field("vote")?, 16).ok()?,
            roster_index: field("roster")?.parse().ok()?,
            roster: Roster::parse(lines)?,
        };
        record.roster.seat(record.member).is_some().then_some(record)
    }
}

impl Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "group {:016x}", self.group)?;
        writeln!(f, "member {:016x}", self.member)?;
        writeln!(f, "term {}", self.term)?;
        writeln!(f, "vote {:016x}", self.vote)?;
        writeln!(f, "roster {}", self.roster_index)?;
        self.roster.lines().try_for_each(|line| writeln!(f, "{line}"))
    }
}

impl SnapshotPoint {
    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut lines = str::from_utf8(text).ok()?.lines();
        let [group, last, roster_index] = Vec::from_iter(lines.next()?.splitn(3, ' '))[..] else {
            return None;
        };
        let is_sane =
            |id: &EntryId| [id.term, id.index].iter().all(|n| (1..=MAX_NUMBER).contains(n));
        Some(Self {
            group: parse_id(group)?,
            last: EntryId::parse(last.as_bytes()).filter(is_sane)?,
            roster_index: roster_index.parse().ok()?,
            roster: Roster::parse(lines)?,
        })
    }
}

impl Display for SnapshotPoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:016x} {} {}", self.group, self.last, self.roster_index)?;
        self.roster.lines().try_for_each(|line| writeln!(f, "{line}"))
    }
}
