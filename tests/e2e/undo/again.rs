//! An undo in a log that has earlier ones.

use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};

use amberkv_tests::log_tools::{aof_tools, find_logged};
use amberkv_tests::snapshot_store::url;
use amberkv_tests::{Server, binary, wait_until};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{BY_DEPLOY, apply, now, play};

#[track_caller]
fn expect(server: &Server, values: &str) {
    server.connect().expect("MGET a b junk", values);
}

#[test]
fn a_second_run_changes_nothing_even_if_its_window_has_slid() {
    let server = Server::start(&[]);
    play(&server, "MSET a 1 b 1");
    let first = now();
    play(&server, "INCRBY a 10");
    let slid = now();
    play(&server, "INCRBY b 10; SET junk 1");
    apply(&server, &["--since", &first], 0);
    for since in [&first, &slid] {
        let report = apply(&server, &["--since", since], 0);
        assert!(report["keys"] == serde_json::json!([]) && report["run"].is_null(), "{report}");
        expect(&server, r#"["1", "1", nil]"#);
    }
}

#[test]
fn a_run_that_was_cut_short_is_finished_by_the_next() {
    let server = Server::start(&[]);
    play(&server, "SET a 1; SELECT 1; SET b 1; !FLUSHALL; ACL SETUSER default resetkeys ~a*");
    let refused = apply(&server, &BY_DEPLOY, 2);
    assert_eq!(refused["restored"], 1);
    play(&server, "ACL SETUSER default allkeys; INCR a; COPY a copy; REWRITE; SELECT 1; INCR b");
    assert_eq!(apply(&server, &BY_DEPLOY, 0)["replaced"], 1);
    server.connect().transcript("MGET a copy => [\"2\", \"2\"]\nSELECT 1 => OK\nGET b => \"2\"");
}

#[test]
fn a_run_that_a_signal_has_ended_is_finished_by_the_next() {
    const KEYS: i64 = 2000;
    // The lines for these keys fill a pipe that nobody reads, which stops the tool half way.
    let each_key = |call: &str| {
        format!("for n = 1, {KEYS} do local key = string.rep('k', 200) .. n {call} end")
    };
    for signal in [Signal::SIGKILL, Signal::SIGTERM] {
        let server = Server::start(&[]);
        let mut client = server.connect();
        client.call_words(&["EVAL", &each_key("redis.call('SET', key, n)"), "0"]);
        play(&server, "!FLUSHALL");
        let mut command = Command::new(binary("aof-tools"));
        command.args(["undo", "--to", &url(&server), "--apply"]).args(BY_DEPLOY).arg(server.dir());
        let mut tool = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        wait_until("some keys are back", || client.int("DBSIZE") > 0);
        kill(Pid::from_raw(tool.id().try_into().unwrap()), signal).unwrap();
        let mut said = String::new();
        tool.stderr.take().unwrap().read_to_string(&mut said).unwrap();
        assert_eq!(tool.wait().unwrap().code(), None);
        assert_eq!(said.contains("with --run "), signal == Signal::SIGTERM, "{said}");
        assert!(client.int("DBSIZE") < KEYS);

        client.call_words(&["EVAL", &each_key("redis.call('INCR', key)"), "0"]);
        apply(&server, &BY_DEPLOY, 0);
        let check = each_key("if redis.call('GET', key) ~= tostring(n + 1) then return n end");
        assert_eq!(client.call_words(&["EVAL", &check, "0"]).to_string(), "nil");
    }
}

/// It has `SET a 1`, `INCRBY a 10`, `DECRBY a 100`, an undo of the `INCRBY`, and `INCRBYFLOAT a 0.5`.
#[test]
fn the_marker_of_version_1_is_understood() {
    let log = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/undo-v1.aof");
    let wanted = |selection: &[&str]| {
        let plan = aof_tools(&[&["undo", "--json"], selection].concat(), &log).json();
        plan["keys"][0]["after"]["value"].clone()
    };
    assert_eq!(wanted(&["--command", "decrby"]), "1.5");
    assert_eq!(wanted(&["--run", "a928e8b6953f"]), "-88.5");
}

#[test]
fn an_undo_is_undone_by_its_id_or_its_time_and_done_again() {
    let server = Server::start(&["--aof-record-writers", "no"]);
    play(&server, "MSET a 1 b 1; INCRBY a 10; DEL b; SETNX junk 1");
    let mistake = ["--command", "incrby,del,setnx"];
    let run = apply(&server, &mistake, 0)["run"].as_str().unwrap().to_owned();
    play(&server, "INCR a");
    expect(&server, r#"["2", "1", nil]"#);
    for _ in 0..2 {
        apply(&server, &["--run", &run], 0);
        expect(&server, r#"["12", nil, "1"]"#);
    }

    let since = now();
    apply(&server, &["--id", &find_logged("id", "INCRBY", server.dir())], 0);
    expect(&server, r#"["2", nil, "1"]"#);
    apply(&server, &["--since", &since], 0);
    expect(&server, r#"["12", nil, "1"]"#);
}

#[test]
fn two_mistakes_in_one_key_are_undone_in_either_order() {
    for order in [["incrby", "decrby"], ["decrby", "incrby"]] {
        let server = Server::start(&[]);
        play(&server, "MSET a 1 b 1; INCRBY a 10; REWRITE; DECRBY a 100; REWRITE; INCR a");
        for command in order {
            apply(&server, &["--command", command], 0);
            play(&server, "INCR a; REWRITE");
        }
        expect(&server, r#"["4", "1", nil]"#);
    }
}
