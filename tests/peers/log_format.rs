//! Real servers load what our encoders write, and what they do to it afterwards checks clean.

use std::fs;
use std::path::Path;

use amberkv_tests::{Launch, LogFolder, Peer, last_segment, run, tool, wait_until};
use serde_json::json;

const PEERS: [Peer; 3] = [Peer::Redis72, Peer::Redis88, Peer::Valkey91];

#[track_caller]
fn assert_clean(data: &Path, peer: Peer) -> serde_json::Value {
    let report = tool("aof-tools", [Path::new("--json"), data]).json();
    assert_eq!(report["verdict"], "clean", "{peer:?}: {report:#}");
    report
}

#[test]
fn peers_load_append_to_and_rewrite_our_log() {
    for (peer, name) in PEERS.into_iter().zip(["my \"log\"", "appendonly.aof", "lög 1"]) {
        let launch = Launch::new().peer(peer);
        let launch = launch.args(&["--appendonly", "yes", "--appendfilename", name]);
        let segments: [&[&str]; 2] = [&["SET a 1", "MULTI; INCR a; INCR a; EXEC"], &["INCR a"]];
        LogFolder::write(&launch.dir(), name, &segments);

        let server = launch.start();
        server.connect().transcript(
            r#"GET base => "yes"
               INCR a => 5
               CONFIG SET aof-timestamp-enabled yes => OK
               INCR a => 6"#,
        );
        server.stop();
        let report = assert_clean(&launch.dir(), peer);
        assert_eq!(report["writers"], json!(["AmberKV 0.1.0", "Redis or Valkey"]));
        assert_eq!(report["unchecksummed_commands"], 3);

        // A rewrite that never ends leaves a segment of the peer's after ours, in its manifest.
        let server = launch.start();
        let mut connection = server.connect();
        connection.expect("CONFIG SET rdb-key-save-delay 100000000", "OK");
        connection.call("BGREWRITEAOF");
        connection.expect("INCR a", "7");
        server.kill();
        assert_eq!(assert_clean(&launch.dir(), peer)["files"].as_array().unwrap().len(), 4);

        let server = launch.start();
        let mut connection = server.connect();
        connection.call("BGREWRITEAOF");
        wait_until("the rewrite ends", || connection.info("aof_rewrite_in_progress") == "0");
        connection.expect("INCR a", "8");
        server.stop();
        assert_eq!(assert_clean(&launch.dir(), peer)["commands"], 2);
    }
}

#[test]
fn a_peer_may_cut_our_torn_tail_and_go_on() {
    for peer in PEERS {
        let launch = Launch::new().peer(peer).args(&["--appendonly", "yes"]);
        let log = LogFolder::write(&launch.dir(), "appendonly.aof", &[&["INCR a", "INCR torn"]]);
        let text = fs::read_to_string(&log.segments[0]).unwrap();
        fs::write(&log.segments[0], &text[..text.find("torn").unwrap()]).unwrap();

        let server = launch.start();
        server.connect().expect("INCR a", "2");
        server.stop();
        assert_eq!(assert_clean(&launch.dir(), peer)["commands"], 4);
    }
}

#[test]
fn peers_pass_over_the_writers_however_long_and_inside_transactions() {
    for peer in PEERS {
        let server = Launch::new().args(&["--rdb-version", "11"]).start();
        let user = format!("{}*1", "\\xff".repeat(2000));
        server.connect().transcript(&format!(
            r#"ACL SETUSER "{user}" on nopass ~* +@all => OK
               AUTH "{user}" any => OK
               MULTI => OK
               INCR a => QUEUED
               CLIENT SETNAME {} => QUEUED
               INCR a => QUEUED
               EXEC => [1, OK, 2]"#,
            "n".repeat(2000)
        ));
        let launch = server.stop();
        let text = fs::read_to_string(last_segment(&launch.dir())).unwrap();
        assert!(text[text.find("MULTI").unwrap()..text.find("EXEC").unwrap()].contains("\n#W u="));

        let checker = if peer == Peer::Valkey91 { "valkey-check-aof" } else { "redis-check-aof" };
        let manifest = launch.dir().join("appendonlydir/appendonly.aof.manifest");
        let outcome = run(std::process::Command::new(peer.program(checker)).arg(manifest));
        assert_eq!(outcome.code, 0, "{peer:?}: {}", outcome.text());
        let server = launch.peer(peer).args(&["--appendonly", "yes"]).start();
        server.connect().expect("INCR a", "3");
        assert_clean(&server.stop().dir(), peer);
    }
}

#[test]
fn redis_check_aof_accepts_our_log() {
    for peer in [Peer::Redis72, Peer::Redis88] {
        let launch = Launch::new();
        let log = LogFolder::write(&launch.dir(), "appendonly.aof", &[&["INCR a"], &["INCR a"]]);
        let mut check = std::process::Command::new(peer.program("redis-check-aof"));
        let outcome = run(check.arg(&log.manifest));
        assert_eq!(outcome.code, 0, "{peer:?}: {}", outcome.text());
    }
}
