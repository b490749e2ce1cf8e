//! A log that does not simply go on from the stored one.

use std::fs;

use amberkv_tests::log_tools::{aof_tools, find_logged, rewrite};
use amberkv_tests::wait_for_snapshots;

use super::*;

#[test]
fn a_gap_is_reported_and_never_spliced() {
    for rewrites in [1, 2] {
        let (server, mut client, store) = setting(&["--aof-history", "0"]);
        let before_gap = quiet_moment();
        store.backup(server.dir(), &[]);
        client.expect("INCR n", "2");
        let in_gap = quiet_moment();
        (0..rewrites).for_each(|_| rewrite(&mut client));
        expect_failure(store.try_backup(server.dir(), &[]), 0, "has a gap");
        store.backup(server.dir(), &[]);

        assert_eq!(store.verified()[1]["after_gap"], true);
        assert!(aof_tools(&["backups"], &store.path()).text().contains("after a gap"));
        assert_eq!(store.counter("n", &[]), 2);
        assert_eq!(store.counter("n", &["--until", &before_gap]), 1);
        expect_no_restore(&store, &["--until", &in_gap], 2, "cannot be reached");
        let first = find_logged("id", "INCR", &store.path());
        expect_no_restore(&store, &["--skip", &first], 2, "has a gap");
    }
}

#[test]
fn another_history_is_refused_until_it_is_accepted() {
    for is_same_folder in [false, true] {
        let (server, _, store) = setting(&[]);
        let earlier = quiet_moment();
        store.backup(server.dir(), &[]);
        let stored = files(&store.path());
        let other = if is_same_folder {
            let launch = server.kill();
            fs::remove_dir_all(launch.dir()).unwrap();
            fs::create_dir(launch.dir()).unwrap();
            launch.start()
        } else {
            Server::start(&[])
        };
        let mut client = other.connect();
        client.expect("SET n 50", "OK");
        for _ in 0..2 {
            let refused = store.try_backup(other.dir(), &["--keep-last", "1"]);
            expect_failure(refused, 2, "another history");
            assert_eq!(files(&store.path()), stored);
            rewrite(&mut client);
        }
        store.backup(other.dir(), &["--new-history"]);
        store.backup(other.dir(), &[]);
        assert_eq!(store.counter("n", &[]), 50);
        let generations = store.verified();
        assert_ne!(generations[0]["id"], generations[1]["id"], "two empty bases of one size");
        assert_eq!(store.counter("n", &["--until", &earlier]), 1);
    }
}

#[test]
fn a_log_that_was_turned_off_is_no_backup() {
    let (server, mut client, store) = setting(&[]);
    store.backup(server.dir(), &[]);
    let stored = files(&store.path());
    let expect_refusal = |data: &std::path::Path| {
        expect_failure(store.try_backup(data, &[]), 2, "lacks the newest writes");
        assert_eq!(files(&store.path()), stored);
    };
    client.transcript("CONFIG SET appendonly no => OK\nINCR n => 2");
    assert!(server.dir().join(amber_aof::LOG_OFF_FILE).exists());
    expect_refusal(server.dir());
    client.expect("SAVE", "OK");
    expect_refusal(server.dir());
    client.expect(STALL, "OK");
    client.expect("CONFIG SET appendonly yes", "OK");
    expect_refusal(server.dir());
    let launch = server.kill();
    expect_refusal(&launch.dir());

    let server = launch.args(&["--appendonly", "no"]).start();
    let mut client = server.connect();
    client.expect("CONFIG SET appendonly yes", "OK");
    wait_for_snapshots(&mut client);
    expect_failure(store.try_backup(server.dir(), &[]), 0, "has a gap");
    assert_eq!(store.counter("n", &[]), 2);
}
