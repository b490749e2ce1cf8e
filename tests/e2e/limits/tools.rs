//! Small files that claim, or decompress to, more than a tool can hold.

use std::fs;
use std::process::Command;

use amberkv_tests::{binary, run};
use tempfile::TempDir;

use super::lzf_run;

const KEY: &[u8] = b"REDIS0011\0\x01k";
/// With no checksum.
const END: &[u8] = b"\xFF\0\0\0\0\0\0\0\0";
const NO_MEMORY: &str = "out of memory: the system refused";

/// Runs each line on `content`, as the file `in`, with 32 MiB of memory.
#[track_caller]
fn assert_ends(content: &[u8], cases: &[(&str, i32, &str)]) {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("in"), content).unwrap();
    let tools = binary("rdb-tools");
    let path = format!("{}:{}", tools.parent().unwrap().display(), std::env::var("PATH").unwrap());
    for (line, code, want) in cases {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("ulimit -d 32768 && {line} 2>&1")]);
        let outcome = run(shell.env("PATH", &path).current_dir(&folder));
        assert!(
            outcome.code == *code && outcome.text().contains(want),
            "{line}: {}: {:.500}",
            outcome.code,
            outcome.text()
        );
        assert!(!folder.path().join("out").exists(), "{line}");
    }
}

#[test]
fn a_length_that_a_file_only_claims_is_damage() {
    let terabyte = b"\x81\0\0\x01\0\0\0\0\0".as_slice();
    let (string, list, set, sorted_set, hash) = (0, 1, 2, 5, 4);
    for value_type in [string, list, set, sorted_set, hash] {
        let dump = [b"REDIS0011".as_slice(), &[value_type], b"\x01k", terabyte, b"\x01a"].concat();
        let cases = [
            ("rdb-tools check in", 1, "cut short"),
            ("rdb-tools export in", 1, "cut short"),
            ("aof-tools convert in -o out", 1, "cut short"),
        ];
        assert_ends(&dump, &cases);
    }
    for log in ["*2\r\n$3\r\nDEL\r\n$1099511627776\r\nk", "*2000000000\r\n$3\r\nDEL\r\n"] {
        assert_ends(log.as_bytes(), &[("aof-tools check in", 1, "torn")]);
    }
}

#[test]
fn a_value_that_expands_past_memory_is_no_crash_and_no_damage() {
    let dump = [KEY, &lzf_run(200_000), END].concat();
    let cases = [
        ("rdb-tools check in", 2, NO_MEMORY),
        ("gzip < in | rdb-tools export -", 2, NO_MEMORY),
        ("rdb-tools repair in -o out", 2, NO_MEMORY),
        ("aof-tools convert in -o out", 2, NO_MEMORY),
    ];
    assert_ends(&dump, &cases);

    let megabytes = zstd::encode_all(&vec![b'x'; 1 << 20][..], 1).unwrap().repeat(40);
    let packed = |text: &str| zstd::encode_all(text.as_bytes(), 1).unwrap();
    let log = [packed("*2\r\n$3\r\nDEL\r\n$41943040\r\n"), megabytes, packed("\r\n")].concat();
    assert_ends(&log, &[("aof-tools cat in", 2, NO_MEMORY)]);
}

#[test]
fn a_log_that_expands_without_end_is_refused() {
    let zeros = zstd::encode_all(&vec![0; 1 << 20][..], 1).unwrap().repeat(4096);
    assert_ends(&zeros, &[("aof-tools check in", 2, "expands to over")]);
}

#[test]
fn a_filter_of_many_stars_is_answered() {
    let name = [b"\x53\x88".as_slice(), &[b'a'; 5000]].concat();
    let dump = [b"REDIS0011\0".as_slice(), &name, b"\x01v", END].concat();
    let count = |filter: &str| {
        format!("rdb-tools export in {filter} > lines && echo found $(wc -l < lines)")
    };
    let stars = "a*".repeat(500);
    let cases = [
        (&*count(&format!("--match '{stars}b'")), 0, "found 0"),
        (&count(&format!("--match '{stars}a'")), 0, "found 1"),
        (&count("--key '^(a+)+b'"), 0, "found 0"),
    ];
    assert_ends(&dump, &cases);
}
