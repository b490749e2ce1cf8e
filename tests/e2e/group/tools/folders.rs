//! The folders that `restore` and `repair` write are no member's.

use std::process::Command;

use amberkv_tests::group::{Group, QUICK, STEADY};
use amberkv_tests::log_tools::aof_tools;
use amberkv_tests::snapshot_store::{SnapshotStore, restore, url};
use amberkv_tests::{LogStore, Outcome, files, run};

use super::*;

fn tear(dir: &Path) {
    let segment = last_segment(dir);
    fs::write(&segment, [&fs::read(&segment).unwrap()[..], b"#A1 19"].concat()).unwrap();
}

#[test]
fn a_member_rejoins_as_a_new_one_after_a_restore_or_a_repair() {
    let mut group = Group::form(&QUICK);
    let (dir, logs, snapshots) = (group.dir(2), LogStore::default(), SnapshotStore::default());
    let archive = logs.path().with_file_name("member.tar");
    let restore_log = |options: &[&str]| {
        aof_tools(&[&["restore", "--dir", text(&dir), "--force"], options].concat(), &logs.path())
    };
    let repair_from_archive = || {
        run(Command::new("tar").arg("cf").arg(&archive).arg("-C").arg(&dir).arg("."));
        aof_tools(&["repair", "-o", text(&dir), "--force"], &archive)
    };
    let repair_torn_tail = || {
        tear(&dir);
        aof_tools(&["repair", "--in-place"], &dir)
    };
    let changes: [&dyn Fn() -> Outcome; _] = [
        // First, while the backup is all of the member's log, so that no peer could tell.
        &|| restore_log(&["--files-only"]),
        &|| restore_log(&[]),
        &|| restore(&snapshots.path(), &dir, &["--force"]),
        &repair_from_archive,
        &repair_torn_tail,
    ];
    group.expect("SET round 0", "OK");
    group.settle();
    wait_until("the log is stored", || logs.try_backup(&dir, &[]).code == 0);
    wait_until("a snapshot is stored", || snapshots.try_backup(&url(&group[0]), &[]).code == 0);
    for (round, change) in (1..).zip(changes) {
        let old_id = group.info(2).get("member_id").to_owned();
        group.stop(2);
        let outcome = change();
        assert_eq!(outcome.code, 0, "{}", outcome.stderr);
        group.expect(&format!("SET round {round}"), "OK");
        group.restart(2);
        assert_ne!(group.info(2).get("member_id"), old_id);
        group.settle();
        group.wait_for_reply(2, "GET round", &format!("\"{round}\""));
    }
}

#[test]
fn a_restored_or_repaired_folder_founds_a_group_with_the_committed_writes() {
    let mut old = Group::form(&STEADY);
    let (dir, store) = (old.dir(0), LogStore::default());
    old.connect(0).transcript("SET kept 1 => OK\nSET kept 2 => OK");
    let _waiting = strand_a_write(&mut old);
    old.kill(0);
    old.restart(0);
    let repaired = old.kill(0);
    assert_eq!(store.try_backup(&dir, &[]).code, 0);
    tear(&dir);
    let repair = aof_tools(&["repair", "--in-place"], &dir);
    assert!(repair.code == 0 && repair.stderr.contains(NOTE), "{}", repair.stderr);
    let segments = files(&dir).into_keys().filter(|name| name.ends_with(".incr.aof"));
    assert_eq!(segments.filter(|name| !name.contains("before-repair")).count(), 1);

    for launch in [store.restore(&["--files-only"]), repaired] {
        let mut group = Group::default();
        for launch in [launch, Launch::new(), Launch::new()] {
            group.start_server(&launch, &QUICK);
        }
        group.create();
        group.expect(&format!("MGET kept {STRANDED}"), r#"["2", nil]"#);
    }
}
