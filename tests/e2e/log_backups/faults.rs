//! Each failure is clear, and harms no earlier backup.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use amberkv_tests::log_tools::{aof_tools, logged, rewrite};
use amberkv_tests::{last_segment, run, wait_until};

use super::*;

fn write_noise(client: &mut Connection, len: usize) {
    let mut noise = vec![0; len];
    fastrand::Rng::with_seed(7).fill(&mut noise);
    client.call_words(&[&b"SET"[..], b"noise", &noise]);
    client.call("INCR n");
}

fn flip_middle(path: &Path) {
    let mut bytes = fs::read(path).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(path, bytes).unwrap();
}

/// The stored file that sorts last of those with `part` in their path.
fn last_stored(store: &LogStore, part: &str) -> PathBuf {
    store.path().join(files(&store.path()).into_keys().rfind(|name| name.contains(part)).unwrap())
}

#[test]
fn a_damaged_log_is_not_stored() {
    let (server, mut client, store) = setting(&[]);
    store.backup(server.dir(), &[]);
    write_noise(&mut client, 10_000);
    let (data, stored) = (server.stop(), files(&store.path()));
    flip_middle(&last_segment(&data.dir()));
    expect_failure(store.try_backup(&data.dir(), &[]), 1, "aof-tools check");
    assert_eq!(files(&store.path()), stored);
}

#[test]
fn a_killed_backup_leaves_the_earlier_one() {
    let (server, mut client, store) = setting(&[]);
    store.backup(server.dir(), &[]);
    write_noise(&mut client, 4 << 20);
    let has_draft = || {
        let mut entries = fs::read_dir(store.path()).unwrap().flatten();
        entries.any(|entry| entry.file_name().to_string_lossy().starts_with(".unfinished"))
    };
    let backup = Running(store.command(server.dir(), &["--compress", "gzip"]).spawn().unwrap());
    wait_until("a piece is being written", has_draft);
    drop(backup);
    assert_eq!(store.verified().len(), 1);
    assert_eq!(store.counter("n", &[]), 1);
    store.backup(server.dir(), &[]);
    assert!(!has_draft());
    assert_eq!(store.counter("n", &[]), 2);
}

#[test]
fn a_full_destination_keeps_what_it_had() {
    let (server, mut client, store) = setting(&[]);
    store.backup(server.dir(), &[]);
    let stored = files(&store.path());
    write_noise(&mut client, 200_000);
    rewrite(&mut client);
    let backup = store.command(server.dir(), &["--keep-last", "1"]);
    let mut limited = Command::new("sh");
    limited.args(["-c", "trap '' XFSZ; ulimit -f 64; exec \"$@\"", "sh"]);
    limited.arg(backup.get_program()).args(backup.get_args());
    expect_failure(run(&mut limited), 2, "cannot write");
    assert_eq!(files(&store.path()), stored);
    store.backup(server.dir(), &[]);
    assert_eq!(store.counter("n", &[]), 2);
}

/// Two generations, of which the later has three pieces of its segment. The time is when `n` was 2.
fn stored_in_pieces() -> (Server, LogStore, String) {
    let (server, mut client, store) = setting(&[]);
    rewrite(&mut client);
    store.backup(server.dir(), &[]);
    client.expect("INCR n", "2");
    let moment = quiet_moment();
    store.backup(server.dir(), &[]);
    client.expect("INCR n", "3");
    store.backup(server.dir(), &[]);
    (server, store, moment)
}

#[track_caller]
fn expect_mended(store: &LogStore) {
    assert_eq!(store.verified().len(), 2);
    let all = logged(&["cat"], &store.path());
    assert_eq!(all.len(), 3);
    assert_eq!(store.counter("n", &["--skip", all[0]["id"].as_str().unwrap()]), 2);
    assert_eq!(store.counter("n", &[]), 3);
}

#[test]
fn damage_in_the_destination_is_named_and_full_mends_it() {
    for part in ["/0", "/base", ".json"] {
        let (server, store, moment) = stored_in_pieces();
        let damaged = last_stored(&store, part);
        flip_middle(&damaged);
        let name = damaged.to_str().unwrap();
        expect_failure(aof_tools(&["backups", "--verify"], &store.path()), 1, name);
        expect_no_restore(&store, &[], 1, name);
        match part {
            "/0" => assert_eq!(store.counter("n", &["--until", &moment]), 2),
            ".json" => expect_failure(store.try_backup(server.dir(), &[]), 1, "--full"),
            _ => {}
        }
        let first = logged(&["cat"], server.dir()).remove(0);
        assert_eq!(store.counter("n", &["--before", first["id"].as_str().unwrap()]), 0);
        store.backup(server.dir(), &["--full"]);
        expect_mended(&store);
    }
}

#[test]
fn a_missing_piece_is_noticed_and_sent_again() {
    let (server, store, moment) = stored_in_pieces();
    fs::remove_file(last_stored(&store, "/0")).unwrap();
    expect_failure(aof_tools(&["backups"], &store.path()), 1, "is missing");
    expect_no_restore(&store, &[], 1, "--until 2");
    assert_eq!(store.counter("n", &["--until", &moment]), 2);
    expect_failure(store.try_backup(server.dir(), &[]), 0, "Sending it anew");
    expect_mended(&store);
}
