//! Which logs and servers an undo takes, and which it refuses.

use amberkv_tests::cluster::{form, start_node};
use amberkv_tests::log_tools::aof_tools;
use amberkv_tests::replication::{EAGER, attach};
use amberkv_tests::snapshot_store::url;
use amberkv_tests::{LogStore, Outcome, Server, wait_until};

use super::{BY_DEPLOY, apply, now, play, undo_from};

const APPLY: [&str; 3] = ["--client-name", "deploy", "--apply"];

#[track_caller]
fn assert_refused(outcome: &Outcome, want: &str) {
    assert!(outcome.code == 2 && outcome.stderr.contains(want), "{outcome:?}");
}

#[test]
fn a_wrong_selection_or_server_is_refused_before_any_write() {
    let [server, replica, other] = [(); 3].map(|()| Server::start(&EAGER));
    play(&server, "SET a 1; SELECT 1; SET b 1; !FLUSHALL");
    attach(&replica, server.port());
    let log = server.dir();
    assert_refused(&undo_from(log, &server, &["--apply"]), "selection is empty");
    assert_refused(&undo_from(log, &server, &["--user", "nobody", "--apply"]), "no writes");
    assert_refused(&undo_from(log, &server, &["--run", "abc", "--apply"]), "no undo");
    assert_refused(&undo_from(log, &replica, &APPLY), "is a replica");
    assert_refused(&undo_from(log, &other, &APPLY), "another data set");
    assert_refused(&aof_tools(&[&["undo"], &APPLY[..]].concat(), log), "--to");
    let with_db = ["undo", "--to", &format!("{}/0", url(&server))];
    assert_refused(&aof_tools(&[&with_db[..], &APPLY].concat(), log), "database 1");
    for server in [&server, &other] {
        server.connect().expect("DBSIZE", "0");
    }
    assert_eq!(aof_tools(&[&with_db[..], &APPLY, &["--db", "0"]].concat(), log).code, 0);
    server.connect().expect("DBSIZE", "1");
}

#[test]
fn a_slip_that_would_select_too_much_or_too_little_is_refused() {
    let server = Server::start(&["--aof-history", "0"]);
    play(&server, "MSET a 1 b 1");
    let late = now();
    let refuses = |options: &[&str], want: &str| {
        assert_refused(&undo_from(server.dir(), &server, &[options, &["--apply"]].concat()), want);
    };
    refuses(&["--key", ""], "--key is empty");
    refuses(&["--command", "expire"], "PEXPIREAT");

    play(&server, "!DEL a; REWRITE; !DEL b");
    wait_until("the history is gone", || {
        aof_tools(&["cat", "--command", "mset"], server.dir()).stdout.is_empty()
    });
    refuses(&["--since", &late, "--client-name", "deploy"], "goes back only to");
    server.connect().expect("DBSIZE", "0");
}

#[test]
fn without_multi_nothing_is_written() {
    let server = Server::start(&[]);
    play(&server, "SET a 1; !SET a 2; ACL SETUSER default -multi");
    assert_refused(&undo_from(server.dir(), &server, &APPLY), "An undo needs WATCH");
    server.connect().expect("GET a", r#""2""#);
}

#[test]
fn from_a_backup_a_key_that_was_written_since_is_a_conflict() {
    let (server, store) = (Server::start(&[]), LogStore::default());
    play(&server, "MSET a 1 b 1; SADD s x y z; !MSET a 0 b 0; !SADD s junk");
    store.backup(server.dir(), &[]);
    play(&server, "SET b newer");
    for (replaced, already_done) in [(2, 0), (0, 2)] {
        let outcome = undo_from(&store.path(), &server, &[&APPLY[..], &["--json"]].concat());
        let report = outcome.json();
        assert!(outcome.code == 1 && report["conflicts"] == 1, "{outcome:?}");
        assert!(
            report["replaced"] == replaced && report["already_done"] == already_done,
            "{report}"
        );
        server.connect().transcript("MGET a b => [\"1\", \"newer\"]\nSCARD s => 3");
    }
}

#[test]
fn one_node_of_a_cluster_gets_its_keys_back() {
    let nodes = [(); 2].map(|()| start_node(None, &[]));
    form(&nodes);
    // The slots of both tags are the first node's.
    play(&nodes[0], "MSET {b}1 1 {b}2 2; SET {c} 3; !FLUSHALL; INCR {b}1");
    assert_eq!(apply(&nodes[0], &BY_DEPLOY, 0)["restored"], 2);
    nodes[0].connect().transcript("MGET {b}1 {b}2 => [\"2\", \"2\"]\nDBSIZE => 3");
    assert_refused(&undo_from(nodes[0].dir(), &nodes[1], &APPLY), "another data set");
}
