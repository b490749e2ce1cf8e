//! What may be passed on of a log that is being written.
//!
//! What a power cut could take from the server must not be in a backup or a feed: the log would go
//! on differently from there.

use std::io::ErrorKind;

use amber_aof::Tail;
use amber_disk::{Disk, DiskError, File, RealDisk, folder_of};

/// How far a follower may read the file now. Nothing before that is ever taken back.
///
/// It syncs the file itself, and so need not know the server's `appendfsync`, nor wait for it.
pub(crate) fn secured_end(tail: &Tail) -> Result<u64, DiskError> {
    let (read, written) = (tail.report().end, tail.written_end()?);
    if read == 0 && written > 0 {
        // The manifest that lists it may have been renamed just now.
        let synced = RealDisk.sync_folder(folder_of(&tail.report().path));
        unless_needless(synced)
            .or_else(|error| if error.is_not_found() { Ok(()) } else { Err(error) })?;
    }
    if written > read {
        secure(tail.file())?;
    }
    Ok(written)
}

/// Makes all that has been written to the file so far survive a power cut.
pub(crate) fn secure(file: &dyn File) -> Result<(), DiskError> {
    unless_needless(file.sync())
}

fn unless_needless(synced: Result<(), DiskError>) -> Result<(), DiskError> {
    synced.or_else(|error| match error.cause.kind() {
        // Such a file system has nothing unwritten.
        ErrorKind::ReadOnlyFilesystem | ErrorKind::InvalidInput => Ok(()),
        _ => Err(error),
    })
}
