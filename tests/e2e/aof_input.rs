//! The forms in which `aof-tools` takes a log: packed, piped, and in use.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use amberkv_tests::log_tools::{aof_tools, converted, find_logged, rewrite};
use amberkv_tests::{LogFolder, Outcome, Server, binary, run};
use tempfile::TempDir;

fn shell(script: &str, folder: &Path) -> Outcome {
    let mut bash = Command::new("bash");
    run(bash.args(["-ec", script]).env("TOOL", binary("aof-tools")).current_dir(folder))
}

#[test]
fn an_archive_of_a_folder_reads_as_the_folder_does() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    client.transcript("SET a 1 => OK\nFLUSHALL => OK");
    rewrite(&mut client);
    client.expect("SET b 2", "OK");
    let (launch, scratch) = (server.stop(), TempDir::new().unwrap());
    let (dir, want) = (launch.dir(), aof_tools(&["cat"], &launch.dir()).text());
    let dir = dir.to_str().unwrap();
    let scripts = [
        format!("tar cf log -C {dir} . && $TOOL cat log"),
        format!("tar cf log -C {dir}/appendonlydir --format=pax . && $TOOL cat log"),
        format!("tar cz -C {dir} appendonlydir | $TOOL cat -"),
        format!("$TOOL cat <(tar c -C {dir} .)"),
        format!("tar czPf log {dir} && $TOOL cat log"),
    ];
    for script in &scripts {
        let outcome = shell(script, scratch.path());
        assert_eq!((outcome.code, outcome.text()), (0, want.clone()), "{script}: {outcome:?}");
    }
    // As `zstd --long=28` writes it: the library's default is to refuse a window of over 2^27 bytes.
    let long = scratch.path().join("long");
    let mut encoder = zstd::Encoder::new(File::create(&long).unwrap(), 1).unwrap();
    encoder.window_log(28).unwrap();
    let archive = Command::new("tar").args(["c", "-C", dir, "."]).output().unwrap();
    encoder.write_all(&archive.stdout).unwrap();
    encoder.finish().unwrap();
    assert_eq!(aof_tools(&["cat"], &long).text(), want);

    let packed = scratch.path().join("log");
    let restored = converted(&["--skip", &find_logged("id", "FLUSHALL", &packed)], &packed);
    restored.start().connect().expect("EXISTS a b", "2");
}

#[test]
fn the_holes_of_a_sparse_archive_are_filled_in() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    // Over a block's worth of parts in the map.
    for number in 0..50 {
        client.call_words(&[b"SET".to_vec(), number.to_string().into(), vec![0; 10_000]]);
    }
    let (launch, scratch) = (server.stop(), TempDir::new().unwrap());
    let want = aof_tools(&["cat"], &launch.dir()).text();
    let copy = format!("cp -a --sparse=always {} data", launch.dir().display());
    assert_eq!(shell(&copy, scratch.path()).code, 0);
    for format in ["gnu", "pax --sparse-version=0.0", "pax --sparse-version=0.1", "pax"] {
        let script = format!(
            "tar cf log --sparse --format={format} data
             test $(stat -c %s log) -lt 450000
             $TOOL cat log"
        );
        let outcome = shell(&script, scratch.path());
        assert!(outcome.code == 0 && outcome.text() == want, "{format}: {}", outcome.stderr);
    }
}

#[test]
fn packed_input_is_judged_like_any_other() {
    let data = TempDir::new().unwrap();
    LogFolder::write(&data.path().join("one"), "appendonly.aof", &[&["SET a 1"]]);
    let segment = "one/appendonlydir/appendonly.aof.1.incr.aof";
    let cases = [
        (format!("gzip < {segment} > log"), 0, "clean: log, 2 commands"),
        (format!("head -c -5 {segment} | gzip > log"), 1, "torn: log at byte"),
        ("tar cz one | head -c -4 > log".into(), 1, "damaged or cut short"),
        ("tar c --sort=name one | head -c 1600 > log".into(), 1, "cut short"),
        (format!("tar cf log --exclude {segment} one"), 1, "it is missing"),
        ("cp -r one two; tar cf log one two".into(), 2, "holds several logs"),
        ("touch note; tar cf log note".into(), 2, "holds no log"),
    ];
    for (pack, code, want) in cases {
        let outcome = shell(&format!("{pack}; $TOOL check log 2>&1"), data.path());
        assert!(
            outcome.code == code && outcome.text().contains(want),
            "{pack}: {}",
            outcome.text()
        );
    }
}

#[test]
fn a_log_is_read_whole_while_it_is_rewritten() {
    for history in ["24h", "0"] {
        let server = Server::start(&["--aof-history", history]);
        let (mut client, is_over) = (server.connect(), AtomicBool::new(false));
        client.expect("SET first 1", "OK");
        let skipped = find_logged("id", "SET first", server.dir());
        let options = if history == "0" { vec![] } else { vec!["--skip", &skipped] };
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut writer = server.connect();
                // Bounded, so that a failure on the other thread ends the test.
                for _ in (0..300).take_while(|_| !is_over.load(Relaxed)) {
                    (0..20).for_each(|_| _ = writer.int("INCR n"));
                    rewrite(&mut writer);
                }
            });
            for _ in 0..8 {
                let acknowledged = client.int("INCR n");
                let copy = converted(&options, server.dir()).start();
                assert!(copy.connect().int("INCRBY n 0") >= acknowledged);
            }
            is_over.store(true, Relaxed);
        });
    }
}
