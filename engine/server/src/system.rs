//! What the server needs of the system, and warnings where it does not get it.

use std::fs;
use std::os::fd::RawFd;
use std::sync::atomic::{AtomicU64, Ordering};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SIGHUP, SIGXFSZ};

use crate::config::Config;

/// Clients never get the last so many file descriptors, which the log and snapshots may need.
const RESERVED_FILES: u64 = 32;

static MAX_OPEN_FILES: AtomicU64 = AtomicU64::new(u64::MAX);

/// To be called before any thread starts, since threads inherit the signal mask.
pub(crate) fn prepare(config: &Config) {
    // A write past `ulimit -f` then fails like any other, and a closed terminal ends nothing.
    if let Err(error) = (SIGXFSZ | SIGHUP).thread_block() {
        tracing::warn!("A hang-up, or a limit on the size of files, would end the server: {error}");
    }
    match raise_open_file_limit() {
        Ok(limit) => MAX_OPEN_FILES.store(limit, Ordering::Relaxed),
        Err(error) => tracing::warn!("Cannot raise the limit on open files: {error}"),
    }
    warn_of_open_files(config);
    if setting("vm/overcommit_memory").is_some_and(|mode| mode != 1) {
        tracing::warn!(
            "Memory overcommit is off, so a snapshot may fail to start when memory is short. Run \
             `sysctl vm.overcommit_memory=1`, and add it to /etc/sysctl.conf"
        );
    }
    if let Some(most) = setting("net/core/somaxconn").filter(|most| *most < config.tcp_backlog) {
        tracing::warn!("tcp-backlog is cut to {most}. Raise net.core.somaxconn with sysctl");
    }
}

/// The system gives out the lowest free number, so all below this one are in use.
pub(crate) fn is_reserved(descriptor: RawFd) -> bool {
    descriptor as u64 + RESERVED_FILES >= MAX_OPEN_FILES.load(Ordering::Relaxed)
}

pub(crate) fn warn_of_open_files(config: &Config) {
    // The server's own files and sockets take less than the reserve again.
    let needed = config.max_clients as u64 + 2 * RESERVED_FILES;
    let limit = MAX_OPEN_FILES.load(Ordering::Relaxed);
    if limit < needed {
        tracing::warn!(
            "The limit of {limit} open files leaves room for fewer clients than maxclients. Raise \
             it to {needed}, with `ulimit -n` or systemd's LimitNOFILE"
        );
    }
}

fn raise_open_file_limit() -> nix::Result<u64> {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard).map(|()| hard)
}

fn setting(name: &str) -> Option<u32> {
    fs::read_to_string(format!("/proc/sys/{name}")).ok()?.trim().parse().ok()
}
