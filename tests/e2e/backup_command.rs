//! `BACKUP`: its states, its files, and what it goes on beside.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use amberkv_tests::backup_command::*;
use amberkv_tests::log_tools::{aof_tools, rewrite};
use amberkv_tests::replication::{EAGER, attach, catch_up};
use amberkv_tests::{
    Launch, Load, Server, contents, files, last_segment, wait_for_snapshots, wait_until,
};

const NO_LOG: &[&str] = &["--appendonly", "no", "--save", ""];
const IDLE: &str = r#"["state", "idle", "error", "", "start_time", 0, "end_time", 0]"#;
/// A snapshot of one key then lasts until it is stopped.
const STALL: &str = "CONFIG SET rdb-key-save-delay 1000000000 => OK";

fn restored(manifest: &Path) -> Server {
    preloading(&Launch::new(), "aof", manifest, &[]).start()
}

fn names_in(folder: &Path) -> Vec<String> {
    files(folder).into_keys().collect()
}

#[test]
fn a_sealed_backup_has_the_data_at_the_seal_and_never_changes() {
    for args in [&[][..], NO_LOG, &["--appendfsync", "always", "--aof-use-rdb-preamble", "no"]] {
        let server = Server::start(args);
        let (mut c, folder) = (server.connect(), server.dir().join("backupdir"));
        let is_logging = c.info("aof_enabled");
        c.transcript("SELECT 3 => OK\nINCR n => 1\nRPUSH list a b => 2");
        start_backup(&mut c);
        assert_eq!([c.info("backup_in_progress"), c.info("aof_enabled")], ["1", &is_logging]);
        let [base] = &listed_files(&mut c)[..] else { panic!("only the base is ready") };
        let early_copy = fs::read(base).unwrap();
        c.transcript(
            "INCR n => 2\nMULTI => OK\nLPOP list => QUEUED\nSELECT 0 => QUEUED
             SET k v EX 5000 => QUEUED\nEXEC => [\"a\", OK, OK]",
        );
        let expected = contents(&mut c);
        let manifest = seal_backup(&mut c);
        assert_eq!(c.info("backup_in_progress"), "0");

        let (listed, sealed) = (listed_files(&mut c), files(&folder));
        assert_eq!(listed, Vec::from_iter(sealed.keys().map(|name| folder.join(name))));
        assert_eq!(listed[1], folder.join("appendonly.aof.1.incr.aof"));
        assert_eq!(fs::read(base).unwrap(), early_copy);
        for path in listed.iter().chain([&folder]) {
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
        }
        assert_eq!(server.dir().join("appendonlydir").exists(), is_logging == "1");
        c.transcript("FLUSHALL => OK\nSET late v => OK");
        assert_eq!(contents(&mut restored(&manifest).connect()), expected);
        assert_eq!(aof_tools(&["check"], &folder).code, 0);
        assert_eq!(files(&folder), sealed);

        c.transcript(&format!("BACKUP CLEANUP => OK\nBACKUP STATUS => {IDLE}\nBACKUP LIST => []"));
        assert_eq!(names_in(&folder), [""; 0]);
    }
}

#[test]
fn each_command_is_refused_in_the_wrong_state() {
    let server = Server::start(&[]);
    let mut c = server.connect();
    c.transcript(&format!(
        "BACKUP STATUS => {IDLE}
         BACKUP SEAL => -ERR No backup ready to seal (must be in the incrementing state)
         BACKUP ABORT => -ERR No backup in progress
         BACKUP CLEANUP => OK
         CONFIG SET backupdirname other => -ERR CONFIG SET failed…
         MULTI => OK\nINCR n => QUEUED\nBACKUP START => QUEUED\nINCR n => QUEUED\nEXEC => [1, OK, 2]"
    ));
    assert!(c.call("BACKUP HELP").to_string().contains("SEAL"));
    wait_for_state(&mut c, "incrementing");
    c.transcript(
        "BACKUP START => -ERR A backup is already in progress, ABORT it first
         BACKUP CLEANUP => -ERR Backup is in progress
         MULTI => OK\nINCR n => QUEUED\nBACKUP SEAL => QUEUED
         EXEC => [3, -ERR a backup cannot be sealed inside a transaction…",
    );
    restored(&seal_backup(&mut c)).connect().expect("GET n", "\"3\"");
    c.transcript(
        "BACKUP START => -ERR A sealed backup exists, CLEANUP it first
         BACKUP ABORT => -ERR No backup in progress
         CONFIG SET backup-sealed-ttl 1 => OK",
    );
    wait_for_state(&mut c, "idle");
    start_backup(&mut c);
    c.transcript(
        r#"BACKUP ABORT => OK
           BACKUP STATUS => ["state", "failed", "error", "aborted by user", "start_time", 1…
           BACKUP LIST => []"#,
    );
    assert_eq!(names_in(&server.dir().join("backupdir")), [""; 0]);
    start_backup(&mut c);
}

#[test]
fn it_waits_its_turn_and_makes_way_for_a_save() {
    let server = Server::start(NO_LOG);
    let mut c = server.connect();
    c.transcript(&format!(
        r#"SET k v => OK
           {STALL}
           BGSAVE => Background saving started
           BACKUP START => OK
           BACKUP STATUS => ["state", "pending"…
           FLUSHALL => OK"#
    ));
    wait_for_state(&mut c, "incrementing");
    c.transcript(
        r#"BACKUP ABORT => OK
           SET k v => OK
           BACKUP START => OK
           BGREWRITEAOF => Background append only file rewriting scheduled
           CONFIG SET rdb-key-save-delay 0 => OK
           SAVE => OK
           BACKUP STATUS => ["state", "snapshotting"…
           BACKUP SEAL => -ERR No backup ready…
           BACKUP ABORT => OK"#,
    );
    wait_for_snapshots(&mut c);
    start_backup(&mut c);
    restored(&seal_backup(&mut c)).connect().expect("GET k", "\"v\"");
}

#[test]
fn it_misses_no_write_beside_rewrites_saves_and_a_log_that_comes_and_goes() {
    let server = Server::start(&[]);
    let (mut c, load) = (server.connect(), Load::start(&server));
    start_backup(&mut c);
    for step in ["appendonly no", "appendonly yes", "appendfsync always", "appendonly no"] {
        c.transcript(&format!("CONFIG SET {step} => OK\nSAVE => OK"));
        wait_for_snapshots(&mut c);
        rewrite(&mut c);
        let before = load.acknowledged();
        wait_until("more is written", || load.acknowledged() > before);
    }
    drop(load);
    let expected = contents(&mut c);
    assert_eq!(contents(&mut restored(&seal_backup(&mut c)).connect()), expected);
}

#[test]
fn a_replica_takes_one_and_a_full_sync_fails_it() {
    for args in [&[][..], NO_LOG] {
        let (primary, other, replica) =
            (Server::start(&EAGER), Server::start(&EAGER), Server::start(args));
        let (mut p, mut r) = (primary.connect(), replica.connect());
        attach(&replica, primary.port());
        start_backup(&mut r);
        p.transcript("SELECT 2 => OK\nINCR n => 1");
        catch_up(&replica, &primary);
        assert_eq!(contents(&mut restored(&seal_backup(&mut r)).connect()), contents(&mut p));

        r.expect("BACKUP CLEANUP", "OK");
        start_backup(&mut r);
        r.expect("REPLICAOF NO ONE", "OK");
        attach(&replica, other.port());
        r.expect("BACKUP STATUS", r#"["state", "failed", "error", "a full sync…"#);
        start_backup(&mut r);
    }
}

#[test]
fn a_restart_keeps_a_sealed_backup_and_fails_an_open_one() {
    let server = Server::start(&[]);
    let folder = server.dir().join("backupdir");
    start_backup(&mut server.connect());
    let server = server.kill().start();
    let mut c = server.connect();
    c.expect("BACKUP STATUS", r#"["state", "failed", "error", "the server stopped before…"#);
    assert_eq!(names_in(&folder), ["amberkv.unsealed", "appendonly.aof.1.base.rdb"]);

    start_backup(&mut c);
    seal_backup(&mut c);
    let listed = listed_files(&mut c);
    let server = server.kill().start();
    let mut c = server.connect();
    c.expect("BACKUP STATUS", r#"["state", "sealed"…"#);
    assert_eq!(listed_files(&mut c), listed);

    c.expect("BACKUP CLEANUP", "OK");
    start_backup(&mut c);
    let _kept = server.stop();
    assert_eq!(names_in(&folder), [""; 0]);
}

#[test]
fn it_touches_no_file_but_its_own_and_notices_the_loss_of_those() {
    let server = Server::start(&[]);
    let (mut c, folder) = (server.connect(), server.dir().join("backupdir"));
    symlink("appendonlydir", &folder).unwrap();
    c.transcript("BACKUP START => -ERR backupdirname…\nBACKUP CLEANUP => -ERR backupdirname…");
    assert!(last_segment(server.dir()).exists());

    fs::remove_file(&folder).unwrap();
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("notes"), "mine").unwrap();
    c.transcript("BACKUP CLEANUP => OK\nBACKUP START => -ERR the backup's folder is not empty…");
    fs::remove_file(folder.join("notes")).unwrap();

    start_backup(&mut c);
    fs::remove_file(&listed_files(&mut c)[0]).unwrap();
    c.transcript("BACKUP SEAL => -ERR cannot…\nBACKUP STATUS => [\"state\", \"failed\"…");
    assert_eq!(names_in(&folder), [""; 0]);
}

#[test]
fn the_tools_do_not_take_it_for_the_folders_log() {
    for name in ["backupdir", "my backups"] {
        let server = Server::start(&["--backupdirname", name]);
        let mut c = server.connect();
        start_backup(&mut c);
        assert!(seal_backup(&mut c).starts_with(server.dir().join(name)));
        c.expect("SET after-the-seal v", "OK");
        wait_until("the settings are shown", || server.dir().join("amberkv.saved-config").exists());
        assert!(aof_tools(&["cat"], server.dir()).text().contains("after-the-seal"));

        let elsewhere = Launch::new();
        fs::rename(server.dir().join(name), elsewhere.dir().join(name)).unwrap();
        assert_eq!(aof_tools(&["check"], &elsewhere.dir()).code, 0);
    }
}
