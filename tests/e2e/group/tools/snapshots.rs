//! Snapshots of members.

use std::process::Stdio;

use amberkv_tests::backup_command::{seal_backup, start_backup};
use amberkv_tests::group::{Group, STEADY};
use amberkv_tests::log_tools::converted;
use amberkv_tests::snapshot_store::{SnapshotStore, url};
use amberkv_tests::{files, tool};

use super::*;

#[test]
fn every_kind_of_snapshot_is_had_from_a_leader_and_from_a_follower() {
    let (group, store) = (Group::form(&STEADY), SnapshotStore::default());
    for place in [0, 1] {
        let mut client = group.connect(place);
        start_backup(&mut client);
        group.expect(&format!("SET kept {place}"), "OK");
        group.settle();
        let wanted = format!(r#"["{place}", nil]"#);
        assert_eq!(kept_and_stranded(&converted(&[], &seal_backup(&mut client))), wanted);

        // The members have one history, so their backups can share a destination.
        store.backup(&url(&group[place]), &[]);
        assert_eq!(kept_and_stranded(&store.restored(&[])), wanted);
        client.expect("SAVE", "OK");
        for source in [url(&group[place]).as_str(), text(&group.dir(place))] {
            let got = tool("rdb-tools", ["get", source, "kept"]);
            assert_eq!(got.text().trim(), place.to_string(), "{}", got.stderr);
        }
    }
}

#[test]
fn no_snapshot_is_finished_of_data_that_has_an_uncommitted_write() {
    let (mut group, store) = (Group::form(&STEADY), SnapshotStore::default());
    let [mut backing_up, mut saving] = [0, 0].map(|place| group.connect(place));
    start_backup(&mut backing_up);
    let _waiting = strand_a_write(&mut group);
    let dir = group.dir(0);
    let is_drafted = |ending: &str| {
        let is_draft = |name: &str| name.contains("temp-") && name.ends_with(ending);
        files(&dir).iter().any(|(name, content)| is_draft(name) && mentions_stranded(content))
    };
    let snapshots = |group: &Group| group[0].output().matches("is being made").count();
    let before = snapshots(&group);
    let mut command = store.backup_command(&url(&group[0]), &[]);
    let mut backup = command.stderr(Stdio::null()).spawn().unwrap();
    wait_until("the snapshot is begun", || snapshots(&group) > before);
    saving.send("BGSAVE");
    wait_until("the dump is written", || is_drafted(".rdb"));
    backing_up.send("BACKUP SEAL");
    wait_until("the backup is written", || is_drafted(".aof"));

    group.kill(0);
    assert_eq!(backup.wait().unwrap().code(), Some(2));
    assert!(!dir.join("dump.rdb").exists());
    assert!(!dir.join("backupdir/appendonly.aof.manifest").exists());
}
