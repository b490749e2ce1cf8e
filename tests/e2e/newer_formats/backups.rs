use std::fs;

use amberkv_tests::LogStore;
use amberkv_tests::snapshot_store::SnapshotStore;

use super::dumps::{self, aux, dump, key};
use super::server::primary_with;
use super::{Folder, assert_has, envelopes, undecodable};

fn back_up_from_server(store: &SnapshotStore, snapshot: Vec<u8>) -> (i32, String) {
    let (port, _link) = primary_with(snapshot);
    let outcome = store.try_backup(&format!("redis://127.0.0.1:{port}"), &[]);
    (outcome.code, outcome.stderr)
}

fn restored_dump(store: &SnapshotStore) -> Vec<u8> {
    fs::read(store.restored(&[]).dir().join("dump.rdb")).unwrap()
}

#[test]
fn a_snapshot_that_cannot_be_decoded_is_stored_verified_and_restored() {
    for (file, writer) in undecodable() {
        let (of_file, folder) = (SnapshotStore::default(), Folder::with(&file));
        let stored = of_file.try_backup(folder.0.dir().to_str().unwrap(), &[]);
        let of_server = SnapshotStore::default();
        let sent = back_up_from_server(&of_server, file.clone());
        for (store, (code, note)) in [(of_file, (stored.code, stored.stderr)), (of_server, sent)] {
            assert_eq!(code, 0, "{note}");
            assert_has(&note, &["verified by its checksum", writer]);
            assert_has(&store.listed("undecoded")[0], &[writer]);
            assert_eq!(restored_dump(&store), file);
        }

        let mut flipped = file.clone();
        flipped[file.len() - 10] ^= 1;
        assert_eq!(back_up_from_server(&SnapshotStore::default(), flipped.clone()).0, 1);
        Folder::with(&flipped).run("rdb-tools backup --from dump.rdb --to backups", 1);
    }
}

#[test]
fn a_restore_takes_an_undecoded_dump_out_of_its_replication_history() {
    let novel = key(77, "novel", &[b"?"]);
    let folder =
        Folder::with(&dump("REDIS0099", &[&aux("repl-id", "abc"), &aux("ctime", "1"), &novel]));
    folder.run("rdb-tools restore dump.rdb --dir shifted --ttl shift", 2);
    folder.run("rdb-tools restore dump.rdb --dir new", 0);
    assert_eq!(folder.read("new/dump.rdb"), dump("REDIS0099", &[&aux("ctime", "1"), &novel]));
}

#[test]
fn a_snapshot_in_an_envelope_is_stored_plain() {
    for file in envelopes(&dumps::valkey_only()) {
        let store = SnapshotStore::default();
        assert_eq!(back_up_from_server(&store, file), (0, String::new()));
        assert!(restored_dump(&store).starts_with(b"VALKEY081"));
    }
}

#[test]
fn a_log_whose_base_cannot_be_decoded_is_stored_verified_and_put_back() {
    for (base, writer) in undecodable() {
        let (store, folder) = (LogStore::default(), Folder::with_log(&base, "NOVEL a 1"));
        let stored = store.try_backup(&folder.0.dir(), &[]);
        assert_eq!(stored.code, 0, "{}", stored.stderr);
        assert_has(&stored.stderr, &["verified by its checksum", writer]);
        assert_eq!(store.verified().len(), 1);
        let restored = Folder(store.restore(&[]));
        assert_eq!(restored.read("appendonlydir/appendonly.aof.1.base.rdb"), base);

        let mut flipped = base.clone();
        flipped[base.len() - 10] ^= 1;
        let damaged = Folder::with_log(&flipped, "");
        assert_eq!(LogStore::default().try_backup(&damaged.0.dir(), &[]).code, 1);
    }
}
