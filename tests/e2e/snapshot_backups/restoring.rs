//! From a backup into a data folder, or into a live server.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use amberkv_tests::snapshot_store::{SnapshotStore, assert_fails, rdb_tools, restore, url};
use amberkv_tests::{Launch, Server, assert_same_contents, exact_contents, files, run, wait_until};

use super::filled_server;

#[test]
fn a_snapshot_is_chosen_by_time_or_by_file() {
    let (server, store) = (Server::start(&[]), SnapshotStore::default());
    for _ in 0..3 {
        server.connect().int("INCR n");
        store.backup(&url(&server), &[]);
    }
    let number_in = |launch: Launch| launch.start().connect().text("GET n");
    assert_eq!(number_in(store.restored(&[])), "3");
    assert_eq!(number_in(store.restored(&["--at", &store.listed("time")[1]])), "2");

    let (first, elsewhere) = (store.path().join(&store.listed("file")[0]), Launch::new());
    let copy = elsewhere.dir().join(first.file_name().unwrap());
    fs::copy(&first, &copy).unwrap();
    for file in [&first, &copy] {
        let launch = Launch::new();
        assert_eq!(restore(file, &launch.dir(), &[]).code, 0);
        assert_eq!(number_in(launch), "1");
    }

    let unmade = elsewhere.dir().join("unmade");
    assert_fails(&restore(&store.path(), &unmade, &["--at", "1700000000"]), 1, "Its oldest is of");
    assert_fails(&restore(&copy, &unmade, &["--at", "1700000000"]), 2, "no backups for --at");
    assert!(!unmade.exists());
}

#[test]
fn old_data_is_moved_aside_only_by_force_and_never_under_a_server() {
    let (source, store) = (filled_server(), SnapshotStore::default());
    store.backup(&url(&source), &[]);
    let want = exact_contents(&mut source.connect());
    for log in ["yes", "no"] {
        let server = Server::start(&["--appendonly", "yes"]);
        server.connect().transcript("SET old 1 => OK\nSAVE => OK\nSET older 1 => OK");
        assert_fails(&restore(&store.path(), server.dir(), &["--force"]), 2, "in use");
        let launch = server.stop();
        let old = files(&launch.dir());
        assert_fails(&restore(&store.path(), &launch.dir(), &[]), 2, "--force");
        assert_eq!(files(&launch.dir()), old);

        let forced = restore(&store.path(), &launch.dir(), &["--force"]);
        assert_eq!(forced.code, 0, "{}", forced.stderr);
        let (_, aside) = forced.stderr.trim_end().split_once(" is now in ").unwrap();
        assert_eq!(files(aside.as_ref()), old);
        let restored = launch.args(&["--appendonly", log]).start();
        assert_same_contents(&exact_contents(&mut restored.connect()), &want, log);
    }
}

#[test]
fn a_dump_of_another_name_is_pointed_out() {
    let (source, store, launch) = (filled_server(), SnapshotStore::default(), Launch::new());
    store.backup(&url(&source), &[]);
    fs::write(launch.dir().join("6380.rdb"), "old").unwrap();
    assert_fails(&restore(&store.path(), &launch.dir(), &[]), 0, "6380.rdb");
    assert_eq!(files(&launch.dir())["6380.rdb"], b"old");
}

#[test]
fn a_restore_counts_the_keys_that_have_expired_since() {
    let (server, store, launch) = (filled_server(), SnapshotStore::default(), Launch::new());
    let mut connection = server.connect();
    // On a slow machine the key may expire before the backup has it.
    for lifetime in (0..8).map(|doubling| 300 << doubling) {
        connection.expect(&format!("SET brief x PX {lifetime}"), "OK");
        store.backup(&url(&server), &[]);
        if connection.int("EXISTS brief") == 1 {
            break;
        }
    }
    wait_until("the key expires", || connection.int("EXISTS brief") == 0);
    let report = restore(&store.path(), &launch.dir(), &["--json"]).json();
    assert_eq!([&report["keys"], &report["expired_since"]], [6, 1]);
    launch.start().connect().transcript("EXISTS brief => 0\nEXISTS later => 1");
}

#[test]
fn one_prefix_is_replayed_from_a_destination() {
    let (server, store) = (filled_server(), SnapshotStore::default());
    store.backup(&url(&server), &[]);
    let mut connection = server.connect();
    connection.transcript("DEL user:2 scores => 2\nSET user:1 overwritten => OK");
    let options = ["--match", "user:*", "--replace", "--to", &url(&server)];
    let replayed = run(rdb_tools().arg("replay").arg(store.path()).args(options));
    assert_eq!(replayed.code, 0, "{}", replayed.stderr);
    assert_eq!(connection.text("GET user:1"), "ann");
    connection.transcript("HLEN user:2 => 1\nEXISTS scores => 0");
}

#[test]
fn a_dump_that_lies_among_the_snapshots_is_not_taken_for_them() {
    let (server, store) = (filled_server(), SnapshotStore::default());
    server.connect().transcript("SAVE => OK\nSET newer 1 => OK");
    store.backup(&url(&server), &[]);
    std::fs::copy(server.dir().join("dump.rdb"), store.path().join("dump.rdb")).unwrap();
    store.restored(&[]).start().connect().expect("EXISTS newer", "1");
}

#[test]
fn a_server_that_starts_during_a_restore_keeps_its_folder() {
    let (source, launch) = (filled_server(), Launch::new());
    source.connect().expect("SAVE", "OK");
    let mut command = rdb_tools();
    command.args(["restore", "-", "--dir"]).arg(launch.dir());
    let mut restore = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("the restore has begun", || launch.dir().read_dir().unwrap().count() > 0);
    let server = launch.start();
    let dump = std::fs::read(source.dir().join("dump.rdb")).unwrap();
    restore.stdin.take().unwrap().write_all(&dump).unwrap();
    let outcome = restore.wait_with_output().unwrap();
    assert_eq!(outcome.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&outcome.stderr).contains("in use"));
    assert!(!server.dir().join("dump.rdb").exists());
}

#[test]
fn a_url_of_an_unknown_kind_does_not_show_its_password() {
    let outcome = SnapshotStore::default().try_backup("redis+tls://:secret@127.0.0.1:1", &[]);
    assert!(outcome.code == 2 && !outcome.stderr.contains("secret"), "{}", outcome.stderr);
}
