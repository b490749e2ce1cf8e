//! A folder for the backups of a log, and the commands that take it.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::log_tools::aof_tools;
use crate::{Launch, Outcome, binary, run};

pub struct LogStore(TempDir);

impl Default for LogStore {
    fn default() -> Self {
        Self(TempDir::new().expect("a temporary folder"))
    }
}

impl LogStore {
    pub fn path(&self) -> PathBuf {
        self.0.path().join("backups")
    }

    pub fn command(&self, data: &Path, options: &[&str]) -> Command {
        let mut command = Command::new(binary("aof-tools"));
        command.arg("backup").arg(data).arg("--to").arg(self.path()).args(options);
        command
    }

    pub fn try_backup(&self, data: &Path, options: &[&str]) -> Outcome {
        run(&mut self.command(data, options))
    }

    /// Must succeed without a warning. Returns what it says of the stored log.
    #[track_caller]
    pub fn backup(&self, data: &Path, options: &[&str]) -> Value {
        let outcome = self.try_backup(data, &[options, &["--json"]].concat());
        assert_eq!((outcome.code, &*outcome.stderr), (0, ""));
        outcome.json()["stored"].take()
    }

    /// The generations, which must all be intact.
    #[track_caller]
    pub fn verified(&self) -> Vec<Value> {
        let outcome = aof_tools(&["backups", "--verify", "--json"], &self.path());
        assert_eq!(outcome.code, 0, "{}", outcome.stderr);
        outcome.json()["backups"].as_array().expect("a list").clone()
    }

    pub fn try_restore(&self, options: &[&str]) -> (Outcome, Launch) {
        let launch = Launch::new();
        let folder = launch.dir();
        let line = ["restore", "--dir", folder.to_str().expect("a path in UTF-8")];
        (aof_tools(&[&line, options].concat(), &self.path()), launch)
    }

    #[track_caller]
    pub fn restore(&self, options: &[&str]) -> Launch {
        let (outcome, launch) = self.try_restore(options);
        assert_eq!(outcome.code, 0, "{options:?}: {}", outcome.stderr);
        launch
    }

    /// The value of `key` on a server that starts on the restored folder.
    #[track_caller]
    pub fn counter(&self, key: &str, options: &[&str]) -> i64 {
        self.restore(options).start().connect().int(&format!("INCRBY {key} 0"))
    }
}
