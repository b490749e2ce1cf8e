//! Single cases of a write whose replay must not depend on what was around it.

use std::fs;

use amber_resp::{split_words, write_command};
use amberkv_tests::{Launch, Server, assert_same_contents, exact_contents, wait_until};

use super::SilentPrimary;

/// Kills the server, and starts it with these arguments.
#[track_caller]
fn assert_replays(server: Server, args: &[&str]) -> Server {
    let in_memory = exact_contents(&mut server.connect());
    let server = server.kill().args(args).start();
    assert_same_contents(&exact_contents(&mut server.connect()), &in_memory, "the log");
    server
}

#[test]
fn a_write_in_a_pause_removes_the_expired_key_that_it_reads() {
    let server = Server::start(&[]);
    server.connect().transcript(
        "SADD s m => 1
         MULTI => OK
         MSETEX 1 a x PXAT 1 => QUEUED
         CLIENT PAUSE 1 WRITE => QUEUED
         SUNIONSTORE d a s => QUEUED
         EXEC => [1, OK, 1]",
    );
    assert_replays(server, &[]).connect().expect("SMEMBERS d", r#"["m"]"#);
}

#[test]
fn on_a_writable_replica_a_write_removes_expired_keys_and_a_read_does_not() {
    let (primary, server) = (SilentPrimary::new(), Server::start(&["--replica-read-only", "no"]));
    let mut client = server.connect();
    client.expect(&primary.command_to_follow(), "OK");
    client.transcript("SADD old m => 1 \n SADD s n => 1 \n PEXPIRE old 5 => 1");
    wait_until("the key expires", || client.int("EXISTS old") == 0);
    client.transcript("DBSIZE => 2 \n SUNIONSTORE d old s => 1 \n DBSIZE => 2");
    assert_replays(server, &[]).connect().expect("SMEMBERS d", r#"["n"]"#);
}

#[test]
fn a_hyperloglog_has_the_same_bytes_under_any_limit() {
    for (before, after) in [("0", "3000"), ("3000", "0"), ("16000", "3000"), ("3000", "16000")] {
        let server = Server::start(&["--hll-sparse-max-bytes", before]);
        let mut client = server.connect();
        let many: String = (0..2500).map(|number| format!(" {number}")).collect();
        client.expect(&format!("PFADD large{many}"), "1");
        client.transcript("PFADD small a => 1 \n PFMERGE both small large => OK");
        client.transcript("EXPIRE large 5000 => 1 \n PFADD large a => 1");
        assert_replays(server, &["--hll-sparse-max-bytes", after]);
    }
}

#[test]
fn lower_limits_refuse_nothing_that_was_logged() {
    let server = Server::start(&[]);
    server.connect().transcript(
        "SETRANGE long 1100000 x => 1100001
         SETBIT long 9000000 1 => 0
         BF.RESERVE filter 0.001 1000000 => OK
         RPUSH list 3 1 2 => 3",
    );
    let half = "v".repeat(600_000);
    server.connect().expect(&format!("RPUSH list {half} {half}"), "5");
    server.connect().expect("SORT list ALPHA DESC STORE sorted", "5");
    let limits = "--proto-max-bulk-len 1mb --repeating-reply-limit 1mb --maxmemory 1mb";
    let server = server.kill().args(&limits.split(' ').collect::<Vec<_>>()).start();
    server.connect().transcript("STRLEN long => 1125001 \n LLEN sorted => 5 \n DBSIZE => 4");
}

#[test]
fn a_restored_stream_keeps_its_counters_under_an_old_rdb_version() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    client.transcript("XADD s 1 a b => \"1-0\" \n XADD s 2 a b => \"2-0\" \n XDEL s 2 => 1");
    let payload = client.call("DUMP s");
    client.expect("CONFIG SET rdb-version 9", "OK");
    client.call_words(&[&b"RESTORE"[..], b"copy", b"0", payload.as_bytes().unwrap()]);
    client.expect("XLEN copy", "1");
    assert_replays(server, &[]);
}

#[test]
fn a_streams_counters_stop_at_the_largest_number_that_a_log_can_hold() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    client.transcript(
        "XADD s 1 a b => \"1-0\"
         XSETID s 1 ENTRIESADDED 9223372036854775807 => OK
         XADD s 2 a b => \"2-0\"
         XGROUP CREATE s g 1 ENTRIESREAD 9223372036854775807 => OK
         XREADGROUP GROUP g c STREAMS s > => [[\"s\"…",
    );
    let info = client.call("XINFO STREAM s FULL").to_string();
    assert_eq!(info.matches("9223372036854775807").count(), 2, "{info}");
    assert_replays(server, &[]);
}

#[test]
fn a_function_may_take_the_name_of_one_whose_library_does_not_load() {
    let load = |name: &str, code: &str| {
        let register = format!("redis.register_function('f', function() return '{name}' end)");
        format!("FUNCTION LOAD \"#!lua name={name}\\n{code} {register}\"")
    };
    let server = Server::start(&[]);
    let hungry = load("large", "local text = 'x' for _ = 1, 23 do text = text .. text end");
    server.connect().expect(&hungry, "\"large\"");
    let limit = ["--script-memory-limit", "1mb"];
    let server = server.kill().args(&limit).start();
    server.connect().expect(&load("small", ""), "\"small\"");
    assert_replays(server, &limit).connect().expect("FCALL f 0", "\"small\"");
}

#[test]
fn a_script_that_redis_logged_whole_runs_free_of_limits_and_renames() {
    let script = "redis.call('SETRANGE', 'long', 1100000, 'x') \
                  redis.call('SET', 'found', #redis.call('KEYS', '*[abcdefghijklmnopqrst]ng'))";
    let mut log = Vec::new();
    write_command(&mut log, &split_words(format!("EVAL \"{script}\" 0").as_bytes()).unwrap());
    let launch = Launch::new()
        .config("proto-max-bulk-len 1mb\nglob-backtrack-limit 16\nrename-command KEYS \"\"\n");
    fs::write(launch.dir().join("appendonly.aof"), log).unwrap();
    launch.start().connect().transcript("STRLEN long => 1100001 \n GET found => \"1\"");
}
