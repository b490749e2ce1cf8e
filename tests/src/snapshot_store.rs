//! A folder of snapshot backups, and the `rdb-tools` commands that work on it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::{Launch, Outcome, Server, binary, files, run};

#[derive(Debug)]
pub struct SnapshotStore(TempDir);

impl Default for SnapshotStore {
    fn default() -> Self {
        Self(TempDir::with_prefix("amberkv-test-").expect("a temporary folder"))
    }
}

impl SnapshotStore {
    /// The first backup makes it.
    pub fn path(&self) -> PathBuf {
        self.0.path().join("backups")
    }

    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        files(&self.path())
    }

    pub fn backup_command(&self, from: &str, options: &[&str]) -> Command {
        let mut command = rdb_tools();
        command.args(["backup", "--from", from, "--to"]).arg(self.path()).args(options);
        command
    }

    pub fn try_backup(&self, from: &str, options: &[&str]) -> Outcome {
        run(&mut self.backup_command(from, options))
    }

    /// It has to succeed in silence.
    #[track_caller]
    pub fn backup(&self, from: &str, options: &[&str]) {
        let outcome = self.try_backup(from, options);
        assert_eq!((outcome.code, &*outcome.stderr, &*outcome.text()), (0, "", ""));
    }

    pub fn backups(&self, options: &[&str]) -> Outcome {
        run(rdb_tools().arg("backups").arg(self.path()).args(options))
    }

    /// One field of each backup, oldest first. All have to be intact.
    #[track_caller]
    pub fn listed(&self, field: &str) -> Vec<String> {
        let outcome = self.backups(&["--json", "--verify"]);
        assert_eq!(outcome.code, 0, "{}", outcome.stderr);
        let text = |row: &Value| row[field].as_str().expect("the field is text").to_owned();
        outcome.json()["backups"].as_array().expect("a list").iter().map(text).collect()
    }

    /// A new data folder, made by `restore`.
    #[track_caller]
    pub fn restored(&self, options: &[&str]) -> Launch {
        let launch = Launch::new();
        let outcome = restore(&self.path(), &launch.dir(), options);
        assert_eq!(outcome.code, 0, "{}", outcome.stderr);
        launch
    }
}

/// Without a password from the environment.
pub fn rdb_tools() -> Command {
    let mut command = Command::new(binary("rdb-tools"));
    command.env_remove("REDISCLI_AUTH");
    command
}

pub fn restore(source: &Path, dir: &Path, options: &[&str]) -> Outcome {
    run(rdb_tools().arg("restore").arg(source).arg("--dir").arg(dir).args(options))
}

pub fn url(server: &Server) -> String {
    format!("redis://127.0.0.1:{}", server.port())
}

/// Asserts the exit code, and one line on stderr that has `cause`.
#[track_caller]
pub fn assert_fails(outcome: &Outcome, code: i32, cause: &str) {
    let Outcome { stderr, .. } = outcome;
    assert_eq!((outcome.code, stderr.lines().count()), (code, 1), "{stderr}");
    assert!(stderr.contains(cause), "no {cause:?} in: {stderr}");
}
