//! Retention, and the list of what is kept.

use std::fs;

use amberkv_tests::log_tools::{aof_tools, rewrite};

use super::*;

#[test]
fn retention_removes_whole_generations_and_nothing_foreign() {
    let (server, mut client, store) = setting(&[]);
    let mut moments = Vec::new();
    for _ in 0..3 {
        moments.push(quiet_moment());
        rewrite(&mut client);
        client.call("INCR n");
    }
    store.backup(server.dir(), &[]);
    let names: Vec<_> = store.verified().iter().map(|row| row["name"].clone()).collect();
    let inside = format!("{}/notes.txt", names[0].as_str().unwrap());
    let foreign = ["notes.txt", "log-000001.json", &inside].map(|name| store.path().join(name));
    foreign.iter().for_each(|path| fs::write(path, "mine").unwrap());

    let stored = files(&store.path());
    let plan = store.try_backup(server.dir(), &["--keep-last", "2", "--dry-run", "--json"]).json();
    assert_eq!(plan["pruned"].as_array().unwrap()[..], names[..2]);
    assert_eq!(files(&store.path()), stored);

    store.backup(server.dir(), &["--keep-within", "1h"]);
    assert_eq!(store.verified().len(), 4);
    store.backup(server.dir(), &["--keep-last", "2"]);
    // The server's archive still has what was pruned.
    store.backup(server.dir(), &[]);
    let kept: Vec<_> = store.verified().iter().map(|row| row["name"].clone()).collect();
    assert_eq!(kept, names[2..]);
    assert!(foreign.iter().all(|path| fs::read(path).unwrap() == b"mine"));
    assert!(!store.path().join(names[1].as_str().unwrap()).exists());
    assert_eq!(store.counter("n", &["--until", &moments[2]]), 3);
    expect_no_restore(&store, &["--until", &moments[1]], 2, "cannot be reached");
}

#[test]
fn backups_lists_and_watches_the_age() {
    let (server, _, store) = setting(&[]);
    let list = |options: &[&str]| aof_tools(&[&["backups"], options].concat(), &store.path());
    expect_failure(list(&["--max-age", "26h"]), 1, "holds no backup");
    expect_no_restore(&store, &[], 1, "holds no backup");
    let stored = store.backup(server.dir(), &[]);
    let report = list(&["--json"]).json();
    let [row] = &report["backups"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!((&row["name"], &row["time"]), (&stored["name"], &stored["as_of"]));
    assert!(report["verified"] == false && row["problem"].is_null(), "{report}");
    assert!(list(&["--verify"]).text().contains("intact"));
    assert_eq!(list(&["--max-age", "26h"]).code, 0);
    quiet_moment();
    expect_failure(list(&["--max-age", "1ms"]), 1, "the newest backup");
    // An idle log's backup is as new as its last run.
    assert!(store.backup(server.dir(), &[])["as_of"].as_str() > stored["as_of"].as_str());
}
