//! `aof-tools undo`, and the other commands that replay only some keys.

mod again;
mod busy;
mod incident;
mod past;
mod properties;
mod rules;
mod servers;

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use amberkv_tests::log_tools::{aof_tools, rewrite};
use amberkv_tests::snapshot_store::url;
use amberkv_tests::{
    Connection, Outcome, Server, Value, assert_same_contents, exact_contents, quiet_moment,
    unix_millis, wait_until,
};

const BY_DEPLOY: [&str; 2] = ["--client-name", "deploy"];

/// A time that lies between two writes.
fn now() -> String {
    quiet_moment(unix_millis).to_string()
}

fn client_named(server: &Server, name: &str) -> Connection {
    let mut client = server.connect();
    client.expect(&format!("CLIENT SETNAME {name}"), "OK");
    client
}

/// Runs commands that are divided by `;`. One that begins with `!` is the deploy's, and `REWRITE`
/// waits for a rewrite.
#[track_caller]
fn play(server: &Server, script: &str) {
    let (mut app, mut deploy) = (client_named(server, "app"), client_named(server, "deploy"));
    for line in script.split(';').map(str::trim).filter(|line| !line.is_empty()) {
        let reply = match line.strip_prefix('!') {
            Some(line) => deploy.call(line),
            None if line == "REWRITE" => {
                rewrite(&mut app);
                continue;
            }
            None => app.call(line),
        };
        assert!(!matches!(reply, Value::Error(_)), "{line} gave {reply}");
    }
}

/// Calls `write` with 0, 1, 2 and so on, from before `work` begins until it has ended. Returns how
/// many calls that were.
fn while_writing(
    server: &Server,
    write: impl Fn(&mut Connection, usize) + Sync,
    work: impl FnOnce() + Send,
) -> usize {
    let calls = AtomicUsize::new(0);
    let mut app = client_named(server, "app");
    thread::scope(|scope| {
        let worker = scope.spawn(|| {
            wait_until("the writes have begun", || calls.load(Ordering::SeqCst) > 5);
            work();
        });
        while !worker.is_finished() {
            write(&mut app, calls.load(Ordering::SeqCst));
            calls.fetch_add(1, Ordering::SeqCst);
            // Leaves the processor to the programs under test.
            thread::sleep(Duration::from_micros(500));
        }
    });
    calls.into_inner()
}

fn undo_from(path: &Path, server: &Server, options: &[&str]) -> Outcome {
    aof_tools(&[&["undo", "--to", &url(server)], options].concat(), path)
}

/// Applies an undo, which must exit with `code`, and returns its report.
#[track_caller]
fn apply(server: &Server, selection: &[&str], code: i32) -> serde_json::Value {
    // No stall of the machine is to cut a pause short.
    let options = ["--apply", "--json", "--max-pause", "30s"];
    let outcome = undo_from(server.dir(), server, &[selection, &options].concat());
    assert_eq!(outcome.code, code, "{selection:?}: {}{}", outcome.text(), outcome.stderr);
    outcome.json()
}

#[track_caller]
fn assert_same_data(server: &Server, other: &Server, what: &str) {
    let [got, want] = [server, other].map(|server| exact_contents(&mut server.connect()));
    assert_same_contents(&got, &want, what);
}
