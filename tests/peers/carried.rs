//! Redis 8.8's vector sets and arrays pass through AmberKV, and reach only replicas that have them.

use amberkv_tests::replication::*;
use amberkv_tests::{Launch, Peer, Server, wait_for_snapshots, wait_until};

use crate::replication::start;

const VECTORS: &str = "VADD v VALUES 2 1 0 east SETATTR {} => 1\nVADD v VALUES 2 0 1 north => 1";
const REFUSED: &str = "gets no snapshot. The replica is not known to support";

fn assert_has_vectors(redis: &Server, key: &str) {
    redis.connect().expect(&format!("VSIM {key} VALUES 2 0.1 1"), r#"["north", "east"]"#);
}

#[test]
fn redis_loads_a_carried_vector_set_from_dump_and_log() {
    let launch = Launch::new();
    let redis = launch.peer(Peer::Redis88).start();
    redis.connect().transcript(&format!("{VECTORS}\nSAVE => OK"));
    let payload = redis.connect().call("DUMP v");
    redis.stop();

    let ours = launch.start();
    assert!(ours.output().contains("vector sets: 1"), "{}", ours.output());
    let mut client = ours.connect();
    client.call_words(&[b"RESTORE", &b"restored"[..], b"0", payload.as_bytes().unwrap()]);
    client.transcript("TYPE v => vectorset\nRENAME v renamed => OK\nSAVE => OK");
    ours.stop();
    for log in ["yes", "no"] {
        let redis = launch.peer(Peer::Redis88).args(&["--appendonly", log]).start();
        assert_has_vectors(&redis, "renamed");
        assert_has_vectors(&redis, "restored");
    }
}

#[test]
fn a_log_with_a_modules_commands_is_refused_with_a_way_out_that_loses_nothing() {
    let launch = Launch::new().args(&["--appendonly", "yes"]);
    let redis = launch.peer(Peer::Redis88).start();
    redis.connect().transcript(VECTORS);
    let redis = redis.stop();
    let said = launch.try_start().unwrap_err().output;
    assert!(said.contains("\"VADD\" is unknown") && said.contains("`BGREWRITEAOF`"), "{said}");

    let redis = redis.start();
    redis.connect().call("BGREWRITEAOF");
    wait_for_snapshots(&mut redis.connect());
    redis.stop();
    launch.start().connect().expect("TYPE v", "vectorset");
}

#[test]
fn a_modules_command_halts_a_replica_and_a_full_sync_brings_its_result() {
    let (primary, ours) = (start(Some(Peer::Redis88), &[]), start(None, &[]));
    attach(&ours, primary.port());
    primary.connect().transcript("SET k 1 => OK\nWAIT 1 0 => 1");
    primary.connect().transcript(&format!("{VECTORS}\nARSET a 7 x => 1"));
    wait_for_field(&ours, "master_link_halted", "1");
    assert!(ours.connect().info("master_link_error").contains("It is a module's"));
    ours.connect().call(&advised(&ours, "REPLICAOF 1"));
    wait_for_link(&ours, "up");

    // A new replica that is Redis 8 is tried with both.
    let below = start(Some(Peer::Redis88), &[]);
    attach(&below, ours.port());
    assert_has_vectors(&below, "v");
    primary.connect().expect("ARINSERT a y", "0");
    wait_until("the write arrives", || below.connect().int("ARCOUNT a") == 2);
}

#[test]
fn a_vector_set_reaches_only_a_replica_that_is_said_to_have_the_module() {
    let (maker, primary) = (start(Some(Peer::Redis88), &[]), start(None, &[]));
    maker.connect().transcript(VECTORS);
    let payload = maker.connect().call("DUMP v");
    let replica = start(Some(Peer::Redis88), &[]);
    attach(&replica, primary.port());
    let mut client = primary.connect();
    client.transcript("SET k 1 => OK\nWAIT 1 0 => 1");
    client.call_words(&[b"RESTORE", &b"v"[..], b"0", payload.as_bytes().unwrap()]);
    wait_until("it is refused", || primary.output().contains(&format!("{REFUSED} vector sets")));

    let old = start(Some(Peer::Redis74), &[]);
    old.connect().expect(&format!("REPLICAOF 127.0.0.1 {}", primary.port()), "OK");
    wait_until("a newcomer is refused too", || old.output().contains("support vector sets"));
    drop(old);

    client.expect("CONFIG SET replicas-have-modules 'rejson vectorset'", "OK");
    catch_up(&replica, &primary);
    assert_has_vectors(&replica, "v");
}

#[test]
fn redis_runs_the_effect_that_drops_records() {
    let launch = Launch::new().peer(Peer::Redis88).args(&["--appendonly", "yes"]);
    let mut log = Vec::new();
    amber_resp::write_command(&mut log, &["ECHO", "amberkv:drop-module-records:ft_index0"]);
    amber_resp::write_command(&mut log, &["SET", "k", "1"]);
    std::fs::write(launch.dir().join("appendonly.aof"), log).unwrap();
    launch.start().connect().expect("EXISTS k", "1");
}
