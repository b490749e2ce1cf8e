//! Going into the background.
//!
//! The process that was started stays until it is released, so that its exit status and its
//! standard error tell whether the server came up.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, PipeWriter, Read, Write};
use std::process;

use nix::unistd::{dup2_stderr, dup2_stdin, dup2_stdout, fork, setsid};
use parking_lot::Mutex;

static STARTER: Mutex<Option<PipeWriter>> = Mutex::new(None);

/// Returns in the child alone. No thread may have been started.
pub(super) fn detach() -> io::Result<()> {
    let (mut news, starter) = io::pipe()?;
    // SAFETY: this is the only thread, so the child finds no lock held.
    if unsafe { fork() }?.is_parent() {
        drop(starter);
        process::exit(i32::from(news.read_exact(&mut [0]).is_err()));
    }
    setsid()?;
    *STARTER.lock() = Some(starter);
    Ok(())
}

pub(super) fn release_starter() {
    let Some(mut starter) = STARTER.lock().take() else { return };
    if let Err(error) = leave_terminal().and(starter.write_all(&[0])) {
        tracing::warn!("Cannot detach from the terminal: {error}");
    }
}

fn leave_terminal() -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    dup2_stdin(&null)?;
    dup2_stdout(&null)?;
    Ok(dup2_stderr(&null)?)
}
