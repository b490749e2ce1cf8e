//! The tools on a group's members. They see only committed writes.

mod folders;
mod following;
mod reading;
mod snapshots;
mod undo;

use std::fs;
use std::path::Path;

use amberkv_tests::group::{Group, QUICK};
use amberkv_tests::log_tools::{commands_of, logged};
use amberkv_tests::{Connection, Launch, last_segment, wait_until};

/// A key that no majority ever has.
const STRANDED: &str = "stranded";
const NOTE: &str = "is not known to be committed";

/// Kills the followers of a new group under `STEADY`, and has its leader log a write. The client
/// is still waiting for the reply.
fn strand_a_write(group: &mut Group) -> Connection {
    group.kill(1);
    group.kill(2);
    let mut client = group.connect(0);
    client.send(&format!("SET {STRANDED} 1"));
    wait_until("the leader has logged the write", || {
        mentions_stranded(&fs::read(last_segment(&group.dir(0))).unwrap())
    });
    client
}

/// After [`strand_a_write`]: the others elect a leader, and the old one comes back to follow it.
fn fail_over(group: &mut Group) {
    group.kill(0);
    group.restart_with(1, &QUICK);
    group.restart_with(2, &QUICK);
    group.expect("SET elected 1", "OK");
    group.restart_with(0, &QUICK);
    group.settle();
}

fn mentions_stranded(bytes: &[u8]) -> bool {
    String::from_utf8_lossy(bytes).contains(STRANDED)
}

fn commands_in(path: &Path) -> Vec<String> {
    commands_of(&logged(&["cat"], path))
}

/// The values of the keys `kept` and `stranded` in a lone server on that folder.
fn kept_and_stranded(launch: &Launch) -> String {
    launch.start().connect().call(&format!("MGET kept {STRANDED}")).to_string()
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}
