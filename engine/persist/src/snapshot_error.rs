//! Why a snapshot was not made.

use std::io;

use amber_disk::DiskError;
use nix::errno::Errno;
use nix::sys::signal::Signal;

use crate::NotNow;

/// The variants with text keep no more of their cause, as they cross the pipe from a child.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SnapshotError {
    #[error(transparent)]
    NotNow(#[from] NotNow),
    /// The file system or the user's quota has no space left.
    #[error("{0}")]
    DiskFull(String),
    /// It could not be written or published for another reason.
    #[error("{0}")]
    Unwritten(String),
    #[error("no process could be forked: {0}")]
    NotForked(String),
    #[error("its process was ended by {0}")]
    Killed(Signal),
    /// The child has exited without a report, as after a panic.
    #[error("its process failed")]
    Crashed,
    #[error("its process could not be waited for: {0}")]
    NotAwaited(Errno),
    #[error("a snapshot would hold half the writes of the running script")]
    InScript,
    #[error("replication has halted inside a transaction")]
    Torn,
    /// Other data came without a base, as the log was off when it began to load.
    #[error("the log has been turned on meanwhile")]
    LogTurnedOn,
}

impl From<io::Error> for SnapshotError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Self::DiskFull(error.to_string())
            }
            _ => Self::Unwritten(error.to_string()),
        }
    }
}

impl From<DiskError> for SnapshotError {
    fn from(error: DiskError) -> Self {
        io::Error::from(error).into()
    }
}
