//! Types the README's demonstration, and compares what is printed.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use amberkv_tests::{Connection, Peer, binary, free_port, run, wait_until};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

const README: &str = include_str!("../../README.md");
/// Has `redis-cli` print as it does on a terminal.
const AS_ON_TERMINAL: &str = r#"redis-cli() { command redis-cli --no-raw "$@"; }; exec 2>&1"#;

/// The folder of the demonstration. Dropping it kills a daemon that still runs there.
struct Stage(TempDir);

impl Drop for Stage {
    fn drop(&mut self) {
        let text = fs::read_to_string(self.0.path().join("pid")).unwrap_or_default();
        let Ok(pid) = text.trim().parse() else { return };
        // The id of one that has ended may be another process's by now.
        if fs::read_link(format!("/proc/{pid}/cwd")).is_ok_and(|cwd| cwd == self.0.path()) {
            kill(Pid::from_raw(pid), Signal::SIGKILL).ok();
        }
    }
}

/// `…` stands for any text.
fn matches(printed: &str, shown: &str) -> bool {
    let Some((start, rest)) = shown.split_once('…') else { return printed == shown };
    printed.strip_prefix(start).is_some_and(|printed| {
        (0..=printed.len()).filter_map(|at| printed.get(at..)).any(|end| matches(end, rest))
    })
}

#[test]
fn the_demonstration_goes_as_shown() {
    let (stage, port) = (Stage(TempDir::with_prefix("amberkv-test-").unwrap()), free_port());
    let programs = [binary("amberkv"), Peer::Redis74.program("redis-cli")];
    let folders = programs.iter().filter_map(|program| program.parent().map(Path::to_owned));
    let inherited = env::var_os("PATH").unwrap();
    let path = env::join_paths(folders.chain(env::split_paths(&inherited))).unwrap();

    let blocks = README.split("```console").skip(1).map(|rest| rest.split("\n```").next().unwrap());
    let session = blocks.collect::<String>().replace("7000", &port.to_string());
    assert!(session.contains("kill -9") && session.contains("aof-tools undo"));
    for step in session.split("\n$ ").skip(1) {
        let (line, shown) = step.split_once('\n').unwrap_or((step, ""));
        let mut bash = Command::new("bash");
        bash.args(["-euo", "pipefail", "-c", &format!("{AS_ON_TERMINAL}\n{line}")]);
        let outcome = run(bash.current_dir(stage.0.path()).env("PATH", &path));
        let printed = outcome.text();
        assert!(outcome.code == 0 && matches(printed.trim_end(), shown), "$ {line}\n{printed}");
        if line.starts_with("kill") {
            // A person takes longer to type the next line.
            wait_until("the server is gone", || Connection::open(port).is_err());
        }
    }
}
