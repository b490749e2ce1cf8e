//! `rdb-tools backup`, `backups` and `restore`, with a folder as the destination.

mod failures;
mod restoring;

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;

use amberkv_tests::snapshot_store::{SnapshotStore, assert_fails, rdb_tools, restore, url};
use amberkv_tests::{Launch, Load, Server, assert_same_contents, exact_contents, run};

fn filled_server() -> Server {
    let server = Server::start(&[]);
    server.connect().transcript(
        "SET user:1 ann => OK
         HSET user:2 name bob => 1
         ZADD scores 1.5 ann => 1
         SET later x PXAT 4000000000000 => OK
         SELECT 3 => OK
         RPUSH queue a b => 2",
    );
    server
}

#[test]
fn thirty_backups_under_load_restore_at_or_past_their_counter() {
    let (server, store) = (Server::start(&["--appendonly", "yes"]), SnapshotStore::default());
    let load = Load::start(&server);
    let take = |_| {
        let before = load.acknowledged();
        store.backup(&url(&server), &[]);
        before
    };
    let counters: Vec<_> = (0..30).map(take).collect();
    drop(load);
    let times = store.listed("time");
    assert_eq!(times.len(), 30);
    assert!(counters[29] > counters[0]);
    for (index, (time, before)) in times.iter().zip(counters).enumerate() {
        let log = ["yes", "no"][index % 2];
        let restored = store.restored(&["--at", time]).args(&["--appendonly", log]).start();
        let counter = Load::counter_in(&restored);
        assert!(counter >= before, "backup {index} has {counter}, but began at {before}");
    }
}

#[test]
fn a_backup_is_a_private_plain_dump_with_a_description() {
    let server = filled_server();
    let want = exact_contents(&mut server.connect());
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    for (how, suffix) in [("zstd", ".rdb.zst"), ("GZIP", ".rdb.gz"), ("none", ".rdb")] {
        let store = SnapshotStore::default();
        let stored = store.try_backup(&url(&server), &["--compress", how, "--json"]).json();
        let (name, files) = (store.listed("name").remove(0), store.files());
        let names = [format!("{name}.json"), format!("{name}{suffix}")];
        assert!(files.keys().eq(&names), "{:?}", files.keys());
        assert_eq!(mode(&store.path()), 0o700);
        assert_eq!(names.each_ref().map(|name| mode(&store.path().join(name))), [0o600; 2]);

        let packed = &files[&names[1]];
        let described: serde_json::Value = serde_json::from_slice(&files[&names[0]]).unwrap();
        assert_eq!([&described["keys"], &stored["stored"]["keys"]], [5, 5]);
        assert_eq!(described["size"], packed.len());
        let path = store.path().join(&names[1]);
        let sum = run(Command::new("sha256sum").arg(&path)).text();
        assert_eq!(described["sha256"], sum[..64]);

        let plain = match how {
            "zstd" => zstd::decode_all(&packed[..]).unwrap(),
            "GZIP" => run(Command::new("gzip").arg("-dc").arg(&path)).stdout,
            _ => packed.clone(),
        };
        let by_hand = Launch::new();
        fs::write(by_hand.dir().join("dump.rdb"), plain).unwrap();
        for launch in [by_hand, store.restored(&[])] {
            let server = launch.args(&["--appendonly", "no"]).start();
            assert_same_contents(&exact_contents(&mut server.connect()), &want, how);
        }
    }
}

#[test]
fn a_streamed_backup_restores_and_fails_if_it_is_not_read() {
    let (server, launch) = (filled_server(), Launch::new());
    let stream = || {
        let mut command = rdb_tools();
        command.args(["backup", "--from", &url(&server), "--to", "-"]);
        command
    };
    let mut backup = stream().stdout(Stdio::piped()).spawn().unwrap();
    let pipe = backup.stdout.take().unwrap();
    let restored = run(rdb_tools().args(["restore", "-", "--dir"]).arg(launch.dir()).stdin(pipe));
    assert!(backup.wait().unwrap().success() && restored.code == 0, "{}", restored.stderr);
    launch.start().connect().expect("STRLEN user:1", "3");

    let (reader, writer) = std::io::pipe().unwrap();
    // A program that another test is starting holds the read end until it has started.
    drop(reader);
    amberkv_tests::wait_until("the pipe is closed", || {
        std::io::Write::write_all(&mut &writer, b"?").is_err()
    });
    assert_fails(&run(stream().stdout(writer)), 2, "standard output: Broken pipe");
    let full = File::options().write(true).open("/dev/full").unwrap();
    assert_fails(&run(stream().stdout(full)), 2, "standard output: No space");
    assert_fails(&run(stream().args(["--keep-last", "1"])), 2, "keeps nothing");
}

#[test]
fn retention_prunes_old_backups_and_nothing_else() {
    let (server, store) = (filled_server(), SnapshotStore::default());
    for how in ["zstd", "gzip", "zstd"] {
        store.backup(&url(&server), &["--compress", how, "--keep-within", "1h"]);
    }
    let names = store.listed("name");
    let foreign = [
        "notes.json".to_owned(),
        "snapshot-old.rdb.zst".to_owned(),
        format!("{}.rdb.zst.age", names[0]),
        // As `zstd -d` leaves them, of a backup that is there and of one long pruned.
        format!("{}.rdb", names[0]),
        "snapshot-20200101T000000.000Z-0000000a.rdb".to_owned(),
    ];
    let of_a_killed_run = "snapshot-20200102T000000.000Z-0000000b.rdb.zst";
    for name in foreign.iter().map(String::as_str).chain([of_a_killed_run]) {
        fs::write(store.path().join(name), "text").unwrap();
    }

    let before = store.files();
    let plan = store.try_backup(&url(&server), &["--keep-last", "2", "--dry-run", "--json"]).json();
    let orphan = of_a_killed_run.trim_end_matches(".rdb.zst");
    assert_eq!(plan["pruned"], serde_json::json!([names[0], names[1], orphan]));
    assert_eq!(store.files(), before);

    let done = store.try_backup(&url(&server), &["--keep-last", "2", "--json"]).json();
    assert_eq!(done["pruned"], plan["pruned"]);
    assert_eq!(store.listed("name")[0], names[2]);
    let left = store.files();
    assert!(foreign.iter().all(|name| left.contains_key(name)), "{:?}", left.keys());
    assert_eq!(left.len(), foreign.len() + 4, "{:?}", left.keys());
    assert_eq!(store.try_backup(&url(&server), &["--keep-last", "0"]).code, 2);
}

#[test]
fn overlapping_runs_do_not_collide() {
    let server = filled_server();
    for (options, left) in [(&[][..], 12), (&["--keep-last", "1"], 1)] {
        let (store, from) = (SnapshotStore::default(), url(&server));
        thread::scope(|scope| {
            for _ in 0..6 {
                scope.spawn(|| (0..2).for_each(|_| store.backup(&from, options)));
            }
        });
        // A run spares its own backup, even if a newer one was stored first.
        if left == 1 {
            store.backup(&from, options);
        }
        assert_eq!((store.listed("name").len(), store.files().len()), (left, 2 * left));
    }
}

#[test]
fn backups_lists_them_and_watches_their_age() {
    let (server, store) = (filled_server(), SnapshotStore::default());
    assert_fails(&store.backups(&["--max-age", "26h"]), 1, "holds no snapshot");
    store.backup(&url(&server), &[]);
    let listed = store.backups(&["--max-age", "26h"]);
    assert_eq!((listed.code, &*listed.stderr), (0, ""));
    assert!(listed.text().contains(&store.listed("name")[0]) && listed.text().contains("5 keys"));
    assert_eq!(store.listed("source"), [format!("127.0.0.1:{}", server.port())]);
    assert_fails(&store.backups(&["--max-age", "1ms"]), 1, "older than --max-age");
}

#[test]
fn a_backup_of_format_version_1_restores() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("e2e/fixtures/snapshot-backup-v1");
    assert_eq!(run(rdb_tools().args(["backups", "--verify"]).arg(&fixture)).code, 0);
    let launch = Launch::new();
    assert_eq!(restore(&fixture, &launch.dir(), &["--json"]).json()["keys"], 1);
    launch.start().connect().expect("HSTRLEN user:1 name", "3");
}
