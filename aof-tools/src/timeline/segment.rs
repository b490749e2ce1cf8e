//! One file that a [`Follower`](super::Follower) reads as it grows.

use std::os::unix::fs::MetadataExt;

use amber_aof::{Fault, FileReport, Rdb, Tail, Visitor};
use amber_cli::Failure;
use amber_disk::{Access, File};

use super::feed::{Feed, Halt, pass_over};
use super::{FileTag, Part, Player, or_default_if_gone};
use crate::Input;
use crate::input::{CommitWatch, secured_end};

/// How much of a growing file is read.
#[derive(Clone, Copy)]
pub(super) enum Extent {
    Written,
    /// Only what no crash or power cut can take back.
    Secured,
}

pub(super) struct Segment {
    tail: Tail,
    /// Its number, if a manifest lists it as a segment.
    seq: Option<u64>,
    inode: u64,
    /// The commands before this offset are read, but not played.
    passed: u64,
    /// `Some` while the committed part of a member's log ends in it.
    commit: Option<CommitWatch>,
}

impl Segment {
    /// `None` if it has just been removed.
    pub(super) fn open(input: &Input, part: &Part) -> Result<Option<Self>, Failure> {
        let opened = input.whole_disk().open(&part.path, Access::Read).map(Some);
        let (Some(file), Ok(metadata)) =
            (or_default_if_gone(opened)?, input.system_metadata(&part.path))
        else {
            return Ok(None);
        };
        let start = if part.seq.is_some() { 0 } else { preamble_len(&*file)? };
        let tail = Tail::new(file, start)?;
        let commit = input.commit_watch().filter(|it| Some(it.segment()) == tail.report().id);
        Ok(Some(Self { tail, seq: part.seq, inode: metadata.ino(), passed: 0, commit }))
    }

    /// What has been read so far.
    pub(super) fn report(&self) -> &FileReport {
        self.tail.report()
    }

    pub(super) fn tag(&self) -> FileTag {
        FileTag::of(self.report())
    }

    pub(super) fn inode(&self) -> u64 {
        self.inode
    }

    /// Redis's files have no identity, and their names come again.
    pub(super) fn is(&self, other: &Self) -> bool {
        self.tag() == other.tag() && (self.report().id.is_some() || self.inode == other.inode)
    }

    pub(super) fn names_as_predecessor(&self, other: &Self) -> bool {
        let named = self.tail.predecessor().and_then(|stated| stated.id);
        named.is_some() && named == other.report().id
    }

    /// Whether its first write is the next after those that were read of `earlier`, up to `fault`.
    pub(super) fn continues(&self, earlier: &Self, fault: Option<&Fault>) -> bool {
        match self.report().id {
            Some(_) => self.tail.predecessor() == Some(earlier.report().as_predecessor()),
            None => fault.is_none() && self.seq == earlier.seq.unwrap_or(0).checked_add(1),
        }
    }

    pub(super) fn pass_up_to(&mut self, offset: u64) {
        self.passed = offset;
    }

    pub(super) fn readable_end(&self, extent: Extent) -> Result<u64, Failure> {
        let end = match extent {
            Extent::Written => self.tail.written_end()?,
            Extent::Secured => secured_end(&self.tail)?,
        };
        Ok(self.commit.as_ref().map_or(end, |commit| end.min(commit.end())))
    }

    /// Whether a new leader may yet cut off its end.
    pub(super) fn awaits_commit(&self) -> bool {
        self.commit.is_some()
    }

    /// Takes in what a member has committed since, and tells whether that still ends here.
    pub(super) fn advance_commit(&mut self) -> Result<bool, Failure> {
        Ok(self.commit.as_mut().map_or(Ok(false), CommitWatch::advance)?)
    }

    /// `found` is this segment or one after it, as the log has it now.
    pub(super) fn learn_commit_from(&mut self, found: &Self) {
        if found.names_as_predecessor(self) || (found.is(self) && !found.awaits_commit()) {
            self.commit = None;
        }
    }

    /// Plays what is new and whole before `end`. A fault may be no more than a write in progress.
    pub(super) fn play(
        &mut self,
        end: u64,
        player: &mut impl Player,
    ) -> Result<Option<Fault>, Failure> {
        if player.is_done() {
            return Ok(None);
        }
        let mut feed = Feed::new(player);
        feed.from_offset = self.passed;
        match feed.file(self.tail.report()).and_then(|()| self.tail.read_to(end, &mut feed)) {
            Ok(fault) => Ok(fault),
            Err(Halt::Done) => Ok(None),
            Err(Halt::Failed(failure)) => Err(failure),
        }
    }
}

/// A log of Redis 6.2 may start with RDB data.
fn preamble_len(file: &dyn File) -> Result<u64, Failure> {
    let mut first = [0];
    if file.read_at(&mut first, 0)? == 0 || matches!(first, [b'*' | b'#']) {
        return Ok(0);
    }
    match pass_over(file)? {
        Rdb::Read { len } => Ok(len),
        Rdb::Damaged { offset, problem } => Err(Failure::No(format!(
            "{} is damaged at byte {offset}: {problem}",
            crate::shown(file.path())
        ))),
    }
}
