//! The I/O that the state machine hands out, and what comes back.

use std::sync::Arc;

use amber_aof::SegmentId;
use amber_disk::{DiskError, File};

use crate::Archived;
use crate::harm::Harm;
use crate::keeper::{BackupStep, Looked, Piece};
use crate::log::{Branched, Segment, Write, Written};

/// Some I/O, to be run on any thread with no lock held. Its [`Done`] must be given to
/// [`Keeper::finish`](crate::Keeper::finish).
#[must_use]
pub struct DiskJob(Work);

#[must_use]
pub struct Done(pub(crate) JobResult);

#[expect(clippy::large_enum_variant, reason = "a commit is to allocate nothing")]
enum Work {
    Write(Write),
    Sync(Arc<dyn File>),
    Other(Box<dyn FnOnce() -> JobResult + Send>),
}

#[expect(clippy::large_enum_variant, reason = "a box would cost every commit an allocation")]
pub(crate) enum JobResult {
    Written(Written),
    Synced(Result<(), DiskError>),
    Opened(SegmentId, Result<Segment, Failure>),
    Closed(Result<(), DiskError>),
    /// A step of a member's log, with the segment that it has opened.
    Stepped(Result<Option<Branched>, Failure>),
    DumpPublished(Result<(), DiskError>),
    /// With the size of the base, and what the archive then holds.
    BasePublished(Result<(u64, Result<Archived, DiskError>), Failure>),
    Trimmed(Result<Archived, DiskError>),
    Discarded,
    Backup(BackupStep),
    Abandoned,
    Looked(Looked),
    Scrubbed(Piece),
    /// Of an archived generation in which a scrub has met a fault.
    Judged(Result<Option<Harm>, DiskError>),
}

impl JobResult {
    /// Whether its job came from [`Keeper::next_chore`](crate::Keeper::next_chore).
    pub(crate) fn is_of_chore(&self) -> bool {
        matches!(
            self,
            Self::DumpPublished(_)
                | Self::BasePublished(_)
                | Self::Trimmed(_)
                | Self::Discarded
                | Self::Backup(_)
                | Self::Judged(_)
        )
    }
}

#[derive(Debug)]
pub(crate) enum Failure {
    /// The log on disk is as it was.
    Harmless(DiskError),
    /// There is no telling what a power cut would leave, and trying again would prove nothing.
    Fatal(DiskError),
}

impl From<DiskError> for Failure {
    fn from(error: DiskError) -> Self {
        Self::Harmless(error)
    }
}

impl Failure {
    /// The error that the caller can go on after, or else the one that it must pass up.
    pub(crate) fn survive(self) -> Result<DiskError, DiskError> {
        match self {
            Self::Harmless(error) => Ok(error),
            Self::Fatal(error) => Err(error),
        }
    }

    pub(crate) fn into_error(self) -> DiskError {
        let (Self::Harmless(error) | Self::Fatal(error)) = self;
        error
    }
}

impl DiskJob {
    pub(crate) fn new(work: impl FnOnce() -> JobResult + Send + 'static) -> Self {
        Self(Work::Other(Box::new(work)))
    }

    pub(crate) fn write(write: Write) -> Self {
        Self(Work::Write(write))
    }

    pub(crate) fn sync(file: Arc<dyn File>) -> Self {
        Self(Work::Sync(file))
    }

    pub fn is_sync(&self) -> bool {
        matches!(self.0, Work::Sync(_))
    }

    pub fn run(self) -> Done {
        Done(match self.0 {
            Work::Write(write) => JobResult::Written(write.run()),
            Work::Sync(file) => JobResult::Synced(file.sync()),
            Work::Other(work) => work(),
        })
    }
}
