//! `aof-tools cat --after`, and `replay --follow`.

mod cat;
mod replay;

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use amberkv_tests::{binary, wait_until};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

/// A running `aof-tools`. Dropping it kills it.
pub(crate) struct Following {
    process: Child,
    scratch: TempDir,
}

impl Following {
    pub(crate) fn start(command: &str, path: &Path, options: &[&str]) -> Self {
        Self::start_by(&mut Command::new(binary("aof-tools")), command, path, options)
    }

    /// The `tool` must be, or replace itself with, `aof-tools`.
    fn start_by(tool: &mut Command, command: &str, path: &Path, options: &[&str]) -> Self {
        let scratch = TempDir::new().unwrap();
        let process = tool
            .args([command, "--follow"])
            .arg(path)
            .args(options)
            .stdin(Stdio::null())
            .stdout(File::create(scratch.path().join("stdout")).unwrap())
            .stderr(File::create(scratch.path().join("stderr")).unwrap())
            .spawn()
            .unwrap();
        Self { process, scratch }
    }

    pub(crate) fn printed(&self, stream: &str) -> String {
        fs::read_to_string(self.scratch.path().join(stream)).unwrap()
    }

    #[track_caller]
    pub(crate) fn wait_for(&mut self, what: &str, mut condition: impl FnMut(&Self) -> bool) {
        wait_until(what, || {
            let status = self.process.try_wait().unwrap();
            assert!(status.is_none(), "it has ended: {}", self.printed("stderr"));
            condition(self)
        });
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.process.id() as i32), signal).unwrap();
    }

    #[track_caller]
    pub(crate) fn expect_end(&mut self, code: i32, message: &str) {
        wait_until("the follower ends", || self.process.try_wait().unwrap().is_some());
        let told = self.printed("stderr");
        assert_eq!(self.process.wait().unwrap().code(), Some(code), "{told}");
        assert!(told.contains(message), "{told}");
    }
}

impl Drop for Following {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}
