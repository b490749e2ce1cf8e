//! `preload-file` replaces the folder's data once, and loses nothing.

use std::fs;
use std::path::{Path, PathBuf};

use amberkv_tests::backup_command::{preloading, seal_backup, start_backup};
use amberkv_tests::log_tools::rewrite;
use amberkv_tests::replication::identity_of;
use amberkv_tests::{Launch, Server, files};

/// A server whose dump and sealed backup have `k` with this value.
struct Origin {
    server: Server,
    dump: PathBuf,
    manifest: PathBuf,
}

fn origin(value: &str) -> Origin {
    let server = Server::start(&[]);
    let mut c = server.connect();
    start_backup(&mut c);
    c.transcript(&format!("SET k {value} => OK\nSAVE => OK"));
    Origin { manifest: seal_backup(&mut c), dump: server.dir().join("dump.rdb"), server }
}

fn used_folder() -> Launch {
    let server = Server::start(&[]);
    server.connect().transcript("SET old 1 => OK\nSAVE => OK\nSET old 2 => OK");
    server.kill()
}

#[track_caller]
fn assert_refused(launch: &Launch, cause: &str) {
    let before = files(&launch.dir());
    let output = launch.try_start().unwrap_err().output;
    assert!(output.contains(cause), "{output}");
    assert_eq!(files(&launch.dir()), before);
}

fn aside_in(folder: &Path) -> PathBuf {
    let mut paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.find(|path| path.to_string_lossy().contains("/replaced-")).unwrap()
}

#[test]
fn a_directive_that_is_left_in_rolls_nothing_back() {
    let origin = origin("preloaded");
    let input = files(&origin.server.dir().join("backupdir"));
    for (kind, path) in [("rdb", &origin.dump), ("aof", &origin.manifest)] {
        for log in ["yes", "no"] {
            let launch = preloading(&used_folder(), kind, path, &["--appendonly", log]);
            let first = launch.start();
            let (was, is) = (identity_of(&origin.server).unwrap(), identity_of(&first).unwrap());
            assert!(was.data_set == is.data_set && was.history != is.history);

            let mut server = first.kill().start();
            server.connect().transcript("GET k => \"preloaded\"\nEXISTS old => 0");
            for round in 1..=3 {
                let mut c = server.connect();
                c.expect("INCR n", &round.to_string());
                match (round, log) {
                    (1, "yes") => {}
                    (2, "yes") => rewrite(&mut c),
                    _ => c.expect("SAVE", "OK"),
                }
                server = if round == 3 { server.stop() } else { server.kill() }.start();
            }
            server.connect().expect("GET n", "\"3\"");
            assert!(server.output().contains("is passed over"));
            assert_eq!(identity_of(&server), Some(is));

            let earlier = Server::start(&["--dir", aside_in(server.dir()).to_str().unwrap()]);
            earlier.connect().transcript("GET old => \"2\"\nDBSIZE => 1");
        }
    }
    assert_eq!(files(&origin.server.dir().join("backupdir")), input);
}

#[test]
fn a_second_restore_is_carried_out_or_refused_but_never_guessed_at() {
    let (first, second, folder) = (origin("first"), origin("second"), Launch::new());
    let input = folder.dir().join("input.rdb");
    let launch = preloading(&folder, "rdb", Path::new("input.rdb"), &[]);
    let expect = |launch: &Launch, value: &str| {
        launch.start().connect().transcript(&format!("GET k => \"{value}\"\nSET k later => OK"));
    };
    fs::copy(&first.dump, &input).unwrap();
    expect(&launch, "first");
    fs::remove_file(&input).unwrap();
    expect(&launch, "later");

    fs::copy(&second.dump, &input).unwrap();
    assert_refused(&launch, "has other content now");
    fs::remove_file(folder.dir().join("amberkv.preloaded")).unwrap();
    expect(&launch, "second");
    // The same file under another name, another file, and the directive taken out and put back.
    expect(&preloading(&folder, "rdb", &second.dump, &[]), "later");
    expect(&preloading(&folder, "aof", &first.manifest, &[]), "first");
    expect(&folder, "later");
    expect(&preloading(&folder, "aof", &first.manifest, &[]), "first");
}

#[test]
fn the_folders_own_dump_or_log_may_be_named() {
    let own = [("rdb", "dump.rdb", 1), ("aof", "appendonlydir/appendonly.aof.manifest", 2)];
    for (kind, path, old) in own {
        let folder = used_folder();
        let input = fs::read(folder.dir().join(path)).unwrap();
        let server = preloading(&folder, kind, Path::new(path), &[]).start();
        assert_eq!(server.connect().int("INCRBY old 10"), old + 10);
        assert_eq!(fs::read(aside_in(server.dir()).join(path)).unwrap(), input);
        assert_eq!(server.stop().start().connect().int("INCRBY old 10"), old + 20);
    }
}

#[test]
fn a_missing_or_damaged_file_is_refused_and_nothing_changes() {
    let (origin, folder) = (origin("preloaded"), used_folder());
    let (dump, manifest) = (&origin.dump, &origin.manifest);
    let refused = |kind, path: &Path, cause| {
        assert_refused(&preloading(&folder, kind, path, &[]), cause);
    };
    refused("zip", dump, "must be rdb:PATH or aof:PATH");
    refused("rdb", &dump.with_file_name("missing.rdb"), "No such file");
    refused("aof", &dump.with_file_name("missing.manifest"), "No such file");

    let whole = fs::read(dump).unwrap();
    fs::write(dump, &whole[..whole.len() - 3]).unwrap();
    refused("rdb", dump, "cannot be loaded: damaged at byte");

    let segment = manifest.with_file_name("appendonly.aof.1.incr.aof");
    let whole = fs::read_to_string(&segment).unwrap();
    for spoilt in [&whole[..whole.len() - 3], "", &whole.replace("preloaded", "preloadeD")] {
        fs::write(&segment, spoilt).unwrap();
        refused("aof", manifest, "`aof-tools check");
    }
    fs::remove_file(&segment).unwrap();
    refused("aof", manifest, "appendonly.aof.1.incr.aof");
}

#[test]
fn it_gets_a_server_past_a_damaged_log() {
    let (origin, folder) = (origin("preloaded"), used_folder());
    fs::write(folder.dir().join("appendonlydir/appendonly.aof.manifest"), "damaged").unwrap();
    let server = preloading(&folder, "aof", &origin.manifest, &[]).start();
    server.connect().expect("GET k", "\"preloaded\"");
    assert!(aside_in(server.dir()).join("appendonlydir/appendonly.aof.1.incr.aof").exists());
}
