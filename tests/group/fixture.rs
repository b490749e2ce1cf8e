//! A member's folder in version 1, which every later release must open.

use std::fs;
use std::path::Path;

use amber_disk::{Disk, FaultyDisk};

use crate::machine::Machine;

fn copy(from: &Path, disk: &FaultyDisk, to: &Path) {
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let to = to.join(entry.file_name());
        if entry.path().is_dir() {
            disk.create_folder(&to).unwrap();
            copy(&entry.path(), disk, &to);
        } else {
            disk.create(&to).unwrap().write_at(&fs::read(entry.path()).unwrap(), 0).unwrap();
        }
    }
}

/// It is that of a leader which was killed while it had no majority for its last write.
#[test]
fn a_members_folder_of_version_1_opens_with_its_committed_writes() {
    fastrand::seed(0);
    let mut machine = Machine::any();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/member-v1");
    copy(&fixture, &machine.disk, Path::new("/"));
    assert!(machine.start(None, 0));
    let mut server = machine.process.unwrap().server;

    let view = server.view();
    assert_eq!((view.id, view.own_id), (Some(0x8b7a_6b71_bc40_b612), 0xb73d_e946_18ca_94fc));
    assert_eq!((view.term, view.last_index, view.commit_index), (2, 8, 7));
    let voters = Vec::from_iter(view.voters().map(|voter| (voter.id, voter.address.to_string())));
    let expected = [
        (view.own_id, "127.0.0.1:37799".into()),
        (0xf747_00cf_ca60_dc04, "127.0.0.1:39467".into()),
        (0x888c_3c0b_2567_b576, "127.0.0.1:46115".into()),
    ];
    assert_eq!(voters, expected);

    let store = server.engine.data().store;
    for (db, key) in [(0, "first"), (0, "second"), (1, "list")] {
        assert!(store.peek(db, key.as_bytes()).is_some(), "{key} is missing");
    }
    assert_eq!(store.key_count(), 3, "the last write was never committed");
}
