//! `sync_file_range`, which `nix` does not have.
#![allow(unsafe_code)]

use std::os::fd::AsRawFd;
use std::{fs, io};

use nix::errno::Errno;

/// Without a flag to wait, the call leaves any error of the disk for the next sync to report.
pub(crate) fn start(file: &fs::File, offset: u64, len: u64) -> io::Result<()> {
    let offset = offset.try_into().map_err(|_| Errno::EFBIG)?;
    let len = len.try_into().map_err(|_| Errno::EFBIG)?;
    // SAFETY: the descriptor is open, and the call touches no memory of this process.
    let status = unsafe {
        libc::sync_file_range(file.as_raw_fd(), offset, len, libc::SYNC_FILE_RANGE_WRITE)
    };
    match Errno::result(status) {
        // Some sandboxes lack or forbid the call. The sync then does all the work.
        Ok(_) | Err(Errno::ENOSYS | Errno::EOPNOTSUPP | Errno::EPERM | Errno::EINTR) => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}
