//! `aof-tools cat` and `history`, the summary's figures, and `check` beside the server's start-up.

use std::fs::{self, File};
use std::process::{Command, Stdio};

use amberkv_tests::log_tools::{aof_tools, commands_of, logged, rewrite};
use amberkv_tests::{Launch, LogFolder, Server, binary, wait_until};
use serde_json::json;
use tempfile::TempDir;

fn log_of(commits: &[&str]) -> TempDir {
    let data = TempDir::new().unwrap();
    LogFolder::write(data.path(), "appendonly.aof", &[commits]);
    data
}

#[test]
fn cat_filters_by_time_command_key_and_database() {
    let data = log_of(&["SET user:1 a", "MSET x user:9 user:2 b", "SELECT 3; DEL x", "FLUSHALL"]);
    let cases: [(&[&str], &[&str]); _] = [
        (&[], &["SET user:1 a", "MSET x user:9 user:2 b", "DEL x", "FLUSHALL"]),
        (&["--match", "user:[29]"], &["MSET x user:9 user:2 b"]),
        (&["--match", "user:9"], &[]),
        (&["--command", "del,Set"], &["SET user:1 a", "DEL x"]),
        (&["--db", "3"], &["DEL x", "FLUSHALL"]),
        (&["--since", "1735000000127", "--until", "2024-12-24T00:26:40.127Z"], &["DEL x"]),
    ];
    for (options, want) in cases {
        let got = logged(&[&["cat"], options].concat(), data.path());
        assert_eq!(commands_of(&got), want, "{options:?}");
    }
    let first = &logged(&["cat"], data.path())[0];
    let (id, time) = (first["id"].as_str().unwrap(), "2024-12-24T00:26:40.125Z");
    assert_eq!(*first, json!({"id": id, "time": time, "db": 0, "args": ["SET", "user:1", "a"]}));
    assert!(
        aof_tools(&["cat"], data.path()).text().starts_with(&format!("{id} {time} 0 SET user"))
    );
}

#[test]
fn cat_keeps_any_bytes_on_one_line() {
    let data = TempDir::new().unwrap();
    let (path, mut log) = (data.path().join("appendonly.aof"), Vec::new());
    amber_resp::write_command(&mut log, &[&b"MSET"[..], b"", b"a b\n\x1b", b"\xff\"", b"it's"]);
    fs::write(&path, log).unwrap();
    let text = aof_tools(&["cat"], &path).text();
    assert!(text.ends_with(" - 0 MSET \"\" \"a b\\x0a\\x1b\" \"\\xff\\\"\" \"it's\"\n"), "{text}");
    let want = json!(["MSET", "", "a b\n\x1b", {"hex": "ff22"}, "it's"]);
    assert_eq!(logged(&["cat"], &path)[0]["args"], want);

    let outcome = aof_tools(&["cat", "--since", "1h ago"], &path);
    assert!(outcome.code == 2 && outcome.stderr.contains("no timestamps"), "{outcome:?}");
}

#[test]
fn cat_follows_through_rewrites_and_restarts() {
    for args in [&["--appendfsync", "always"], &["--aof-history", "0"]] {
        let mut server = Server::start(args);
        server.connect().expect("SET n 0", "OK");
        let scratch = TempDir::new().unwrap();
        let out = scratch.path().join("out");
        let mut cat = Command::new(binary("aof-tools"));
        cat.args(["cat", "--follow"]).arg(server.dir()).stdout(File::create(&out).unwrap());
        let mut cat = cat.stdin(Stdio::null()).spawn().unwrap();
        let printed = || {
            let text = fs::read_to_string(&out).unwrap();
            text.lines().filter_map(|line| line.rsplit(' ').next()?.parse().ok()).collect()
        };
        let followed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            for n in 1..=12 {
                wait_until("the last write is printed", || Vec::<usize>::len(&printed()) >= n);
                let mut client = server.connect();
                if n % 4 == 0 {
                    rewrite(&mut client);
                } else if n == 6 {
                    server = std::mem::replace(&mut server, Server::start(&[])).kill().start();
                    client = server.connect();
                }
                client.expect(&format!("SET n {n}"), "OK");
            }
            wait_until("the last write is printed", || printed().len() >= 13);
        }));
        cat.kill().unwrap();
        cat.wait().unwrap();
        assert!(followed.is_ok());
        assert_eq!(printed(), Vec::from_iter(0..=12));
    }
}

#[test]
fn history_has_renames_moves_and_the_flushes_that_hit_the_key() {
    let data = log_of(&[
        "SET other base; COPY base copy; APPEND base !; RENAME base gone; FLUSHDB",
        "SET tmp 1; RENAME tmp base; MOVE base 2; FLUSHDB; SWAPDB 4 5; SWAPDB 2 3",
        "SET tmp 1; COPY tmp base DB 7; SELECT 3; FLUSHDB; FLUSHALL; FLUSHALL",
    ]);
    let want = "|APPEND base !|RENAME base gone|RENAME tmp base|MOVE base 2|SWAPDB 2 3|\
                COPY tmp base DB 7|FLUSHDB|FLUSHALL";
    assert_eq!(commands_of(&logged(&["history", "base"], data.path())).join("|"), want);
    let in_seven = logged(&["history", "base", "--db", "7"], data.path());
    assert_eq!(commands_of(&in_seven), ["COPY tmp base DB 7", "FLUSHALL"]);
    let text = aof_tools(&["history", "base"], data.path()).text();
    assert!(text.starts_with("- 2024-12-24T00:26:40.123Z 0 (in the base)\n"), "{text}");
    assert_eq!(aof_tools(&["history", "absent"], data.path()).code, 1);
}

#[test]
fn the_summary_and_history_cover_the_archive() {
    let server = Server::start(&["--aof-use-rdb-preamble", "no"]);
    let mut client = server.connect();
    client.transcript("INCR hot => 1\nSELECT 2 => OK\nSET cold 1 => OK\nFLUSHDB => OK");
    rewrite(&mut client);
    client.transcript("SELECT 0 => OK\nINCR hot => 2");
    assert_eq!(commands_of(&logged(&["history", "hot"], server.dir())), ["INCR hot"; 2]);

    let summary = aof_tools(&["--json"], server.dir()).json();
    assert_eq!(summary["archive"]["generations"], 1);
    assert_eq!(summary["reachable"].as_array().unwrap().len(), 1);
    assert_eq!(summary["most_written_keys"][0], json!({"db": 0, "key": "hot", "writes": 2}));
    assert!(summary["flushes"][0]["command"] == "FLUSHDB" && summary["flushes"][0]["db"] == 2);
    let writes = summary["writes_over_time"]["writes"].as_array().unwrap();
    assert_eq!(writes.iter().filter_map(|count| count.as_u64()).sum::<u64>(), 4);
}

#[test]
fn check_agrees_with_start_up() {
    let cases = [
        ("SET a 1; GET a", None),
        ("SET a 1; FT.CREATE a $ 1", Some("\"FT.CREATE\" is unknown")),
        ("SHUTDOWN", Some("no place in a log")),
        ("SET a", Some("wrong number of arguments")),
        ("SELECT 16; SET a 1", Some("at least 17")),
        ("SET a 1; LPUSH a x", Some("WRONGTYPE")),
        ("SET a 1 SOON", Some("syntax error")),
        ("RESTORE a 0 junk", Some("payload")),
    ];
    for (commands, cause) in cases {
        let (launch, mut log) = (Launch::new(), Vec::new());
        for command in commands.split("; ") {
            amber_resp::write_command(&mut log, &command.split(' ').collect::<Vec<_>>());
        }
        fs::write(launch.dir().join("appendonly.aof"), log).unwrap();
        let outcome = aof_tools(&["check", "--json"], &launch.dir());
        let (report, refusal) = (outcome.json(), launch.try_start().err());
        assert_eq!((outcome.code == 1, refusal.is_some()), (cause.is_some(), cause.is_some()));
        if let Some((cause, refusal)) = cause.zip(refusal) {
            let said = report["cause"].as_str().unwrap();
            assert!(report["verdict"] == "unsupported" && said.contains(cause), "{report}");
            let same = format!("at byte {}: {said}", report["offset"]);
            assert!(refusal.output.contains(&same), "{same}: {}", refusal.output);
        }
    }
}

#[test]
fn check_runs_our_own_commands_unless_told_not_to() {
    let code = |commit, line: &[&str]| aof_tools(line, log_of(&[commit]).path()).code;
    assert_eq!(code("NEWER a", &["check", "--no-load"]), 1);
    assert_eq!(code("LPUSH base x", &["check", "--no-load"]), 0);
    assert_eq!(code("LPUSH base x", &["check"]), 1);

    let server = Server::start(&["--databases", "32"]);
    let mut client = server.connect();
    client.transcript("SELECT 20 => OK\nSET far 1 => OK");
    for _ in ["in a segment", "in the base"] {
        assert!(aof_tools(&["check"], server.dir()).text().contains("at least 21"));
        assert_eq!(aof_tools(&["check", "--databases", "32"], server.dir()).code, 0);
        rewrite(&mut client);
    }
}
