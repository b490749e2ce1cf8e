//! Backups of a log that is being written and rewritten.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;

use amberkv_tests::log_tools::{aof_tools, logged, rewrite};
use amberkv_tests::{Load, files, wait_for_snapshots, wait_until};

use super::*;

#[test]
fn thirty_backups_under_load_hold_every_acknowledged_write() {
    let (server, _, store) = setting(&[]);
    let load = Load::start(&server);
    for round in 0..30 {
        let acknowledged = load.acknowledged();
        assert_eq!(store.backup(server.dir(), &[])["gaps"], 0);
        let restored = store.counter("counter", &[]);
        assert!(restored >= acknowledged, "{round}: {restored} < {acknowledged}");
    }
    drop(load);
    let generations = store.verified();
    assert!(generations.len() > 2 && generations.iter().all(|row| row["after_gap"] == false));
}

#[test]
fn a_second_run_sends_only_new_bytes() {
    let (server, mut client, store) = setting(&[]);
    client.call_words(&["SET", "large", &"x".repeat(100_000)]);
    let first = store.try_backup(server.dir(), &[]);
    assert_eq!((first.code, first.text(), &*first.stderr), (0, String::new(), ""));
    let mut pieces = files(&store.path());
    for name in pieces.keys() {
        assert_eq!(store.path().join(name).metadata().unwrap().permissions().mode() & 0o77, 0);
    }
    pieces.retain(|name, _| !name.ends_with(".json"));

    client.expect("INCR n", "2");
    let new_bytes = store.backup(server.dir(), &[])["new_bytes"].as_u64().unwrap();
    assert!((21..500).contains(&new_bytes), "{new_bytes}");
    let after = files(&store.path());
    assert!(pieces.iter().all(|(name, content)| after[name] == *content));
    assert_eq!(after.len(), pieces.len() + 2, "one more piece, and one description");
    assert_eq!(store.counter("n", &[]), 2);

    let stopped = server.stop();
    store.backup(&stopped.dir(), &[]);
    assert_eq!(store.backup(&stopped.dir(), &[])["new_bytes"], 0);
}

#[test]
fn a_follower_goes_on_through_rewrites_and_restarts() {
    let (mut server, _, store) = setting(&[]);
    let warnings = store.path().with_file_name("stderr");
    let mut command = store.command(server.dir(), &["--follow", "--interval", "20ms"]);
    let mut follower = Running(command.stderr(File::create(&warnings).unwrap()).spawn().unwrap());
    for count in 2..=8 {
        server.connect().expect("INCR n", &count.to_string());
        wait_until("the write is stored", || {
            let warned = fs::read_to_string(&warnings).unwrap();
            assert!(follower.0.try_wait().unwrap().is_none(), "{warned}");
            let stored = aof_tools(&["cat", "--command", "INCR"], &store.path());
            stored.text().lines().count() == count
        });
        match count {
            3 | 6 => rewrite(&mut server.connect()),
            4 => server = server.kill().args(&["--key-load-delay", "600000"]).start(),
            5 => server = server.stop().args(&[]).start(),
            _ => {}
        }
    }
    drop(follower);
    assert_eq!(store.counter("n", &[]), 8);
    let after_gap: Vec<_> = store.verified().iter().map(|row| row["after_gap"] == true).collect();
    assert_eq!(after_gap, [false; 3]);
}

#[test]
fn a_backup_in_the_middle_of_a_rewrite_is_whole_and_is_continued() {
    let (server, mut client, store) = setting(&[]);
    client.transcript("CONFIG SET rdb-key-save-delay 1500000 => OK\nBGREWRITEAOF => Background…");
    client.expect("INCR n", "2");
    store.backup(server.dir(), &[]);
    assert_eq!(store.verified()[0]["files"].as_array().unwrap().len(), 3);
    assert_eq!(store.counter("n", &[]), 2);

    wait_for_snapshots(&mut client);
    client.expect("INCR n", "3");
    assert_eq!(store.backup(server.dir(), &[])["gaps"], 0);
    let all = logged(&["cat"], &store.path());
    assert_eq!(all, logged(&["cat"], server.dir()));
    assert_eq!(store.counter("n", &["--skip", all[0]["id"].as_str().unwrap()]), 2);
    assert_eq!(store.counter("n", &["--before", all[1]["id"].as_str().unwrap()]), 1);
}

#[test]
fn overlapping_runs_all_succeed() {
    for options in [&[][..], &["--keep-last", "1"]] {
        let (server, mut client, store) = setting(&[]);
        std::thread::scope(|scope| {
            let run = || (0..6).for_each(|_| drop(store.backup(server.dir(), options)));
            let runs = [(); 3].map(|()| scope.spawn(run));
            while !runs.iter().all(|run| run.is_finished()) {
                client.call("INCR n");
                rewrite(&mut client);
                client.call("INCR n");
                sleep(Duration::from_millis(40));
            }
        });
        store.backup(server.dir(), options);
        let count = client.int("INCRBY n 0");
        assert_eq!(store.counter("n", &[]), count);
        assert!(store.verified().iter().all(|row| row["after_gap"] == false));
        if options.is_empty() {
            assert_eq!(logged(&["cat"], &store.path()).len() as i64, count);
        }
    }
}
