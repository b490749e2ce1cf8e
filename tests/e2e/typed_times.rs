//! Times as people type them, in both tools.

use std::process::Command;

use amberkv_tests::log_tools::{aof_tools, commands_of, logged};
use amberkv_tests::{Outcome, Server, StampedLog, binary, quiet_moment, run, unix_millis};
use tempfile::TempDir;

/// Central Europe, in a form that needs no database of zones.
const ZONE: &str = "CET-1CEST,M3.5.0,M10.5.0/3";
/// 14:02 there, on 1 July 2023.
const AFTERNOON_MS: i64 = 1_688_212_920_000;

fn in_zone(zone: &str, program: &str, words: &[&str]) -> Outcome {
    run(Command::new(binary(program)).env("TZ", zone).args(words))
}

#[test]
fn a_local_time_selects_by_the_zone_and_its_instant_is_printed() {
    let data = TempDir::new().unwrap();
    let mut log = StampedLog::begin(data.path(), AFTERNOON_MS - 60_000);
    log.write(AFTERNOON_MS - 1).write(AFTERNOON_MS).write(AFTERNOON_MS + 1);
    let path = data.path().to_str().unwrap();
    let cat = |zone, since| in_zone(zone, "aof-tools", &["cat", path, "--since", since]);

    let outcome = cat(ZONE, "2023-07-01 14:02");
    assert_eq!((outcome.code, outcome.text().lines().count()), (0, 2), "{outcome:?}");
    let told = "aof-tools: --since 2023-07-01 14:02 is 2023-07-01T12:02:00Z \
                (2023-07-01 14:02:00 CEST)\n";
    assert_eq!(outcome.stderr, told);
    for same in ["2023-07-01 14:02:00 CEST", "01 Jul 2023 14:02:00.000", "2023-07-01 08:02 -0400"] {
        assert_eq!(cat(ZONE, same).stdout, outcome.stdout, "{same}");
    }
    assert_eq!(cat("UTC0", "2023-07-01 14:02").text(), "");
    assert_eq!(cat(ZONE, "2023-07-01T12:02:00Z").stderr, "");

    for (zone, since, problem) in [
        (ZONE, "2023-10-29 02:30", "is ambiguous"),
        (ZONE, "2023-03-26 02:30", "does not exist"),
        ("Europe/Berlinn", "14:02", "names no time zone"),
        (ZONE, "14.02", "give a local time"),
        (ZONE, "20230701", "give a local time"),
    ] {
        let outcome = cat(zone, since);
        assert!(outcome.code == 2 && outcome.stderr.contains(problem), "{outcome:?}");
    }
}

#[test]
fn rdb_tools_takes_the_same_times() {
    let server = Server::start(&[]);
    // 14:02 in central Europe, on 1 July 2100.
    server.connect().transcript(
        "SET early v PXAT 4118126520000 => OK
         SET late v PXAT 4118126520001 => OK
         SAVE => OK",
    );
    let dump = server.dir().join("dump.rdb");
    let words = ["export", dump.to_str().unwrap(), "--expires-before", "2100-07-01 14:02"];
    let outcome = in_zone(ZONE, "rdb-tools", &words);
    assert!(outcome.text().contains("early") && !outcome.text().contains("late"), "{outcome:?}");
    assert!(outcome.stderr.contains("is 2100-07-01T12:02:00Z"), "{outcome:?}");
}

#[test]
fn history_takes_times() {
    let server = Server::start(&[]);
    let mut moments = Vec::new();
    for line in ["SET k 1", "SET k 2", "FLUSHDB", "SET k 3"] {
        server.connect().expect(line, "OK");
        moments.push(quiet_moment(unix_millis).to_string());
    }
    let history = |times: &[&str]| logged(&[&["history", "k"], times].concat(), server.dir());
    assert_eq!(commands_of(&history(&["--until", &moments[0]])), ["SET k 1"]);
    // The flush concerns the key because of a write before that time.
    let between = history(&["--since", &moments[1], "--until", &moments[2]]);
    assert_eq!(commands_of(&between), ["FLUSHDB"]);
    let outcome = aof_tools(&["history", "k", "--since", &moments[3]], server.dir());
    assert!(outcome.code == 1 && outcome.stderr.contains("in that time"), "{outcome:?}");
    for command in [&["history", "k"][..], &["cat"]] {
        let swapped = ["--since", &moments[2], "--until", &moments[0]];
        let outcome = aof_tools(&[command, &swapped].concat(), server.dir());
        assert!(outcome.code == 2 && outcome.stderr.contains("before its start"), "{outcome:?}");
    }
}
