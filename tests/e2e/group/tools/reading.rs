//! Readings and backups of a member's log.

use std::process::Command;

use amberkv_tests::group::{Group, STEADY};
use amberkv_tests::log_tools::{aof_tools, converted, rewrite};
use amberkv_tests::snapshot_store::{assert_fails, url};
use amberkv_tests::{LogStore, Server, files, quiet_moment, run, tool, unix_millis};

use super::*;

const INCLUDE: &str = "--include-uncommitted";
const ONLY_KEPT: &str = r#"["2", nil]"#;

#[test]
fn a_write_that_was_just_acknowledged_is_seen_and_stored() {
    let (group, store) = (Group::start(3, &STEADY), LogStore::default());
    // The empty log that a follower had before is not another history.
    let [begun_early, begun_late] = [(); 2].map(|()| LogStore::default());
    begun_early.backup(&group.dir(1), &[]);
    group.create();
    let mut client = group.connect(0);
    for round in 1..=5 {
        let value = client.int("INCR n").to_string();
        let got = aof_tools(&["get", "n"], &group.dir(0));
        assert_eq!((got.text().trim(), &*got.stderr), (&*value, ""));

        client.expect("INCR stored", &round.to_string());
        store.backup(&group.dir(0), &[]);
        assert_eq!(aof_tools(&["get", "stored"], &store.path()).text().trim(), round.to_string());
    }

    client.expect("WAIT 2 0", "2");
    let of_follower = aof_tools(&["cat"], &group.dir(1));
    assert_eq!((of_follower.text().lines().count(), &*of_follower.stderr), (10, ""));
    for store in [begun_early, begun_late] {
        store.backup(&group.dir(1), &[]);
        assert_eq!(store.counter("stored", &[]), 5);
    }
}

#[test]
fn every_reading_stops_at_the_commit_point() {
    let mut group = Group::form(&STEADY);
    let (dir, store) = (group.dir(0), LogStore::default());
    let mut client = group.connect(0);
    client.expect("SET kept 1", "OK");
    rewrite(&mut client);
    let between = quiet_moment(unix_millis).to_string();
    client.expect("SET kept 2", "OK");
    let _waiting = strand_a_write(&mut group);

    let stored = store.try_backup(&dir, &[]);
    assert!(stored.code == 0 && stored.stderr.contains("shows a quorum"), "{}", stored.stderr);
    assert_fails(&aof_tools(&["cat", INCLUDE], &dir), 2, "Stop that server");
    group.kill(0);
    assert_stops_at_the_commit_point(&dir, &between);

    // The uncommitted entry is then in a segment that is not the last.
    group.restart(0);
    group.kill(0);
    assert_stops_at_the_commit_point(&dir, &between);
    let archive = store.path().with_file_name("member.tar");
    assert_eq!(
        run(Command::new("tar").arg("cf").arg(&archive).arg("-C").arg(&dir).arg(".")).code,
        0
    );
    assert_eq!(commands_in(&archive), ["SET kept 1", "SET kept 2"]);

    assert_fails(&store.try_backup(&dir, &[INCLUDE]), 2, "only committed writes");
    assert_eq!(store.try_backup(&dir, &[]).code, 0);
    assert_eq!(kept_and_stranded(&store.restore(&[])), ONLY_KEPT);
    let whole_backup = aof_tools(&["cat", INCLUDE], &store.path());
    assert!(!mentions_stranded(&whole_backup.stdout) && whole_backup.stderr.is_empty());
    let put_back = store.restore(&["--files-only"]);
    let last = fs::read_to_string(last_segment(&put_back.dir())).unwrap();
    assert!(!last.contains("member="), "{last}");
    assert!(!files(&put_back.dir()).values().any(|content| mentions_stranded(content)));
}

#[track_caller]
fn assert_stops_at_the_commit_point(dir: &Path, between: &str) {
    let first = &logged(&["cat"], dir)[0];
    let after_first = ["cat", "--after", first["id"].as_str().unwrap()];
    let readings: [(&[&str], _); _] = [
        (&["cat"], 0),
        (&after_first, 0),
        (&["history", STRANDED], 1),
        (&["get", STRANDED], 1),
        (&["diff", "--since", between], 1),
        (&["undo", "--command", "SET"], 0),
    ];
    for (line, code) in readings {
        let outcome = aof_tools(line, dir);
        assert_eq!((outcome.code, outcome.stderr.matches(NOTE).count()), (code, 1), "{line:?}");
        assert!(!mentions_stranded(&outcome.stdout), "{line:?}");
        let with_all = aof_tools(&[line, &[INCLUDE]].concat(), dir);
        assert!(with_all.code <= code && with_all.stdout != outcome.stdout, "{line:?}");
    }
    assert_eq!(commands_in(dir), ["SET kept 1", "SET kept 2"]);
    let summary = tool("aof-tools", [dir]);
    assert!(summary.code == 0 && summary.text().contains(NOTE), "{}", summary.stderr);
    assert!(!mentions_stranded(&summary.stdout));

    assert_eq!(kept_and_stranded(&converted(&[], dir)), ONLY_KEPT);
    assert_eq!(kept_and_stranded(&converted(&[INCLUDE], dir)), r#"["2", "1"]"#);
    let target = Server::start(&[]);
    assert_eq!(aof_tools(&["replay", "--to", &url(&target)], dir).code, 0);
    target.connect().expect(&format!("MGET kept {STRANDED}"), ONLY_KEPT);

    let check = aof_tools(&["check", "--json"], dir);
    assert_eq!((check.code, &*check.stderr), (0, ""));
    let report = check.json();
    assert_eq!(report["uncommitted"]["entries"], 1);
    assert_eq!(report["commands"], 4, "both entries, each with its SELECT");
}
