//! Real servers start on what `BACKUP` has sealed, and `preload-file` takes their logs.

use std::fs;

use amberkv_tests::backup_command::{listed_files, preloading, seal_backup, start_backup};
use amberkv_tests::{Launch, Peer, Server, contents};

#[test]
fn redis_loads_a_sealed_backup_and_its_log_is_preloaded_here() {
    for log in ["yes", "no"] {
        let server = Server::start(&["--appendonly", log]);
        let mut c = server.connect();
        c.transcript("SELECT 3 => OK\nRPUSH list a b => 2\nHSET hash f v => 1");
        start_backup(&mut c);
        c.transcript(
            "LPOP list => \"a\"\nMULTI => OK\nSELECT 0 => QUEUED\nSET k v EX 5000 => QUEUED
             ZADD sorted 1.5 m => QUEUED\nEXEC => [OK, OK, 1]",
        );
        let expected = contents(&mut c);
        let manifest = seal_backup(&mut c);
        c.expect("FLUSHALL", "OK");

        let launch = Launch::new().peer(Peer::Redis88).args(&["--appendonly", "yes"]);
        let copy = launch.dir().join("appendonlydir");
        fs::create_dir(&copy).unwrap();
        for file in listed_files(&mut c) {
            fs::copy(&file, copy.join(file.file_name().unwrap())).unwrap();
        }
        let redis = launch.start();
        let mut r = redis.connect();
        assert_eq!(contents(&mut r), expected);

        r.expect("SET by-redis v", "OK");
        let expected = contents(&mut r);
        redis.stop();
        let manifest = copy.join(manifest.file_name().unwrap());
        let back = preloading(&Launch::new(), "aof", &manifest, &[]).start();
        assert_eq!(contents(&mut back.connect()), expected);
    }
}
