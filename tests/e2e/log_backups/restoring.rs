//! Which data a restore gives, and where it puts it.

use std::path::Path;

use amberkv_tests::Launch;
use amberkv_tests::log_tools::{aof_tools, find_logged, logged, rewrite};

use super::*;

#[test]
fn until_reaches_each_millisecond_up_to_the_backup() {
    let (server, mut client, store) = setting(&[]);
    let mut moments = vec![quiet_moment()];
    for count in 2..=4 {
        client.call("INCR n");
        moments.push(quiet_moment());
        if count < 4 {
            rewrite(&mut client);
        }
    }
    store.backup(server.dir(), &[]);
    drop(server);
    for (count, moment) in (1..).zip(&moments) {
        assert_eq!(store.counter("n", &["--until", moment]), count);
    }
    expect_no_restore(&store, &["--until", &quiet_moment()], 2, "cannot be reached");
    expect_no_restore(&store, &["--until", "1700000000"], 2, "cannot be reached");
}

#[test]
fn until_tells_neighbouring_milliseconds_apart() {
    let (data, store) = (Launch::new(), LogStore::default());
    amberkv_tests::LogFolder::write(&data.dir(), "appendonly.aof", &[&["INCR n"; 3]]);
    store.backup(&data.dir(), &[]);
    let commands = logged(&["cat"], &store.path());
    assert_eq!(commands.len(), 3);
    for (count, command) in (1..).zip(commands) {
        assert_eq!(store.counter("n", &["--until", command["time"].as_str().unwrap()]), count);
    }
}

#[test]
fn a_flush_is_undone_across_generations() {
    let (server, mut client, store) = setting(&[]);
    for command in ["INCR n", "FLUSHALL", "INCRBY n 10", "INCRBY n 100"] {
        rewrite(&mut client);
        client.call(command);
        store.backup(server.dir(), &["--allow-shrink"]);
    }
    let flush = find_logged("id", "FLUSHALL", &store.path());
    assert_eq!(flush, find_logged("id", "FLUSHALL", server.dir()));
    assert_eq!(store.counter("n", &[]), 110);
    assert_eq!(store.counter("n", &["--before", &flush]), 2);
    assert_eq!(store.counter("n", &["--skip", &flush]), 112);
    let last = find_logged("id", "INCRBY n 100", &store.path());
    assert_eq!(store.counter("n", &["--skip", &flush, "--before", &last]), 12);
    expect_no_restore(&store, &["--skip", "00000000-1"], 2, "has the id");
}

#[test]
fn a_folder_in_use_or_with_data_is_not_overwritten() {
    let (server, mut client, store) = setting(&[]);
    client.expect("SET brief 1 PX 1500", "OK");
    store.backup(server.dir(), &[]);
    client.expect("INCR n", "2");
    wait_until_gone(&mut client, "brief");
    let folder = server.dir().to_str().unwrap().to_owned();
    let restore = |options: &[&str]| {
        aof_tools(&[&["restore", "--dir", &folder], options].concat(), &store.path())
    };
    expect_failure(restore(&["--force"]), 2, &folder);
    let launch = server.stop();
    expect_failure(restore(&[]), 2, "--force");
    let report = restore(&["--force", "--json"]).json();
    assert_eq!(
        report["expired_since"].as_u64().unwrap() + report["expired_by_then"].as_u64().unwrap(),
        1
    );
    assert!(files(&launch.dir()).keys().any(|name| name.starts_with("replaced-")));
    for log in ["no", "yes"] {
        launch.args(&["--appendonly", log]).start().connect().expect("GET n", r#""1""#);
    }
    expect_failure(store.try_backup(&launch.dir(), &[]), 2, "--new-history");
}

fn wait_until_gone(client: &mut Connection, key: &str) {
    amberkv_tests::wait_until("the key expires", || client.int(&format!("EXISTS {key}")) == 0);
}

#[test]
fn files_only_puts_the_same_bytes_back() {
    let (server, mut client, store) = setting(&["--aof-history", "0"]);
    rewrite(&mut client);
    client.expect("INCR n", "2");
    let stopped = server.stop();
    store.backup(&stopped.dir(), &["--compress", "gzip"]);
    let restored = store.restore(&["--files-only"]);
    let log_of = |launch: &Launch| files(&launch.dir().join("appendonlydir"));
    assert_eq!(log_of(&restored), log_of(&stopped));
    restored.start().connect().expect("GET n", r#""2""#);
    assert_eq!(store.try_restore(&["--files-only", "--until", "now"]).0.code, 2);
}

/// Two generations: `INCR n` twice, a rewrite, and then `INCRBY n 10`.
#[test]
fn format_version_1_still_restores() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/log-backup-v1");
    assert_eq!(aof_tools(&["backups", "--verify"], &fixture).code, 0);
    let first = find_logged("id", "incr n", &fixture);
    for (options, want) in [(&[][..], r#""12""#), (&["--skip", &first], r#""11""#)] {
        let launch = Launch::new();
        let folder = launch.dir();
        let line = [&["restore", "--dir", folder.to_str().unwrap()], options].concat();
        assert_eq!(aof_tools(&line, &fixture).code, 0);
        launch.start().connect().expect("GET n", want);
    }
}
