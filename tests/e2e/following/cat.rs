use std::fs;

use amberkv_tests::log_tools::{aof_tools, commands_of, find_logged, logged, rewrite};
use amberkv_tests::{Server, StampedLog, last_segment, wait_until};
use serde_json::Value;
use tempfile::TempDir;

use super::Following;

const START_MS: i64 = 1_700_000_000_000;

fn whole_lines(cat: &Following) -> Vec<String> {
    let text = cat.printed("stdout");
    let objects = text.lines().map_while(|line| serde_json::from_str::<Value>(line).ok());
    commands_of(&Vec::from_iter(objects))
}

#[test]
fn after_any_id_come_exactly_the_later_commands() {
    let server = Server::start(&[]);
    server.connect().transcript(
        "SET a 1 => OK
         MULTI => OK
         INCR a => QUEUED
         INCR b => QUEUED
         EXEC => [2, 1]",
    );
    rewrite(&mut server.connect());
    server.connect().expect("SET c 1", "OK");
    let server = server.kill().start();
    server.connect().transcript("SELECT 3 => OK\nSET d 1 => OK");
    let all = logged(&["cat"], server.dir());
    assert_eq!(all.len(), 7);
    for (index, command) in all.iter().enumerate() {
        let id = command["id"].as_str().unwrap();
        assert_eq!(logged(&["cat", "--after", id], server.dir()), all[index + 1..], "{id}");
    }

    let id = find_logged("id", "INCR a", server.dir());
    let mut cat = Following::start("cat", server.dir(), &["--json", "--after", &id]);
    cat.wait_for("the old commands are printed", |cat| whole_lines(cat).len() == 4);
    rewrite(&mut server.connect());
    let server = server.kill().start();
    server.connect().expect("SET e 1", "OK");
    cat.wait_for("the new command is printed", |cat| whole_lines(cat).len() >= 5);
    assert_eq!(whole_lines(&cat), ["INCR b", "EXEC", "SET c 1", "SET d 1", "SET e 1"]);
}

#[test]
fn after_goes_with_times_and_stops_at_a_gap_or_at_damage() {
    let data = TempDir::new().unwrap();
    let mut log = StampedLog::begin(data.path(), START_MS);
    log.write(START_MS + 1).write(START_MS + 2).rewrite(START_MS + 3);
    log.write(START_MS + 4).write(START_MS + 5).write(START_MS + 6);
    let id = find_logged("id", "SET k0", data.path());
    let until = (START_MS + 4).to_string();
    let listed = logged(&["cat", "--after", &id, "--until", &until], data.path());
    assert_eq!(commands_of(&listed), ["SET k1 1", "SET k2 1"]);

    let segment = last_segment(data.path());
    let intact = fs::read_to_string(&segment).unwrap();
    fs::write(&segment, intact.replace("k3", "k9")).unwrap();
    let outcome = aof_tools(&["cat", "--after", &id], data.path());
    assert_eq!((outcome.code, outcome.text().lines().count()), (1, 2), "{outcome:?}");
    fs::write(&segment, intact).unwrap();

    log.replace(START_MS + 7, START_MS + 7).write(START_MS + 8);
    for follow in [&[][..], &["--follow"]] {
        let outcome = aof_tools(&[&["cat", "--after", &id], follow].concat(), data.path());
        assert_eq!((outcome.code, outcome.text().lines().count()), (2, 4), "{outcome:?}");
        assert!(outcome.stderr.contains("has a gap"), "{outcome:?}");
    }
}

#[test]
fn an_id_that_is_not_kept_is_an_error() {
    let server = Server::start(&["--aof-history", "0"]);
    let mut client = server.connect();
    client.transcript("SET a 1 => OK\nSET b 1 => OK");
    let id = find_logged("id", "SET a", server.dir());
    let (file, offset) = id.split_once('-').unwrap();
    for wrong in [offset.parse::<u64>().unwrap() + 1, 999_999] {
        let wrong = format!("{file}-{wrong}");
        let outcome = aof_tools(&["cat", "--follow", "--after", &wrong], server.dir());
        assert!(outcome.code == 2 && outcome.stdout.is_empty(), "{outcome:?}");
    }
    rewrite(&mut client);
    wait_until("the old log is gone", || logged(&["cat"], server.dir()).is_empty());
    Following::start("cat", server.dir(), &["--after", &id]).expect_end(2, "does not reach");
}

#[test]
fn following_ends_at_until_though_no_later_command_comes() {
    let data = TempDir::new().unwrap();
    StampedLog::begin(data.path(), START_MS).write(START_MS + 1);
    let until = (START_MS + 5).to_string();
    let mut cat = Following::start("cat", data.path(), &["--json", "--until", &until]);
    cat.expect_end(0, "");
    assert_eq!(whole_lines(&cat), ["SET k0 1"]);
}
