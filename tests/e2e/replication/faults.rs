//! Kills, damage and silence, and what is left of the data after each.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use amber_resp::client::Value;
use amberkv_tests::Relay;
use amberkv_tests::log_tools::{converted, find_logged};
use nix::sys::signal::{SIGCONT, SIGSTOP};

use super::*;

fn filled_primary() -> Server {
    let primary = launch(&["--rdbcompression", "no"]).start();
    primary.connect().transcript("SETRANGE new 3000000 x => 3000001");
    primary
}

#[test]
fn a_replica_killed_at_any_stage_of_a_full_sync_has_its_old_data_or_the_new() {
    let primary = filled_primary();
    let relay = Relay::to(primary.port());
    // In the handshake, after the answer, in the snapshot, and just before its end.
    for bytes in [3, 100, 1_500_000, 3_000_100] {
        let replica = with_old_data(&[]);
        relay.allow(bytes);
        send_to(&replica, relay.port());
        wait_until("the link stalls", || relay.has_stalled());
        assert_eq!(keys(&replica), r#"["old"]"#);
        assert_eq!(keys(&replica.kill().start()), r#"["old"]"#, "after {bytes} bytes");
        relay.cut();
    }
    // While it loads, writes the base and changes over to the new log.
    for round in 0..12 {
        let replica = with_old_data(&[]);
        send_to(&replica, primary.port());
        wait_until("it loads", || replica.output().contains("Loading the primary's snapshot"));
        std::thread::sleep(std::time::Duration::from_millis(round * round));
        let had_replaced = replica.output().contains("has replaced the data");
        let replica = replica.kill().start();
        let found = keys(&replica);
        assert!(found == r#"["new"]"# || (found == r#"["old"]"# && !had_replaced), "{found}");
        attach(&replica, primary.port());
        assert_eq!(keys(&replica), r#"["new"]"#);
        let files = amberkv_tests::files(replica.dir());
        assert!(!format!("{:?}", files.keys()).contains("temp-"), "{:?}", files.keys());
    }
}

#[test]
fn a_primary_killed_in_a_full_sync_leaves_the_replica_its_data() {
    let (primary, replica) = (filled_primary(), with_old_data(&[]));
    let (relay, port) = (Relay::to(primary.port()), primary.port());
    relay.allow(1_500_000);
    send_to(&replica, relay.port());
    wait_until("the link stalls", || relay.has_stalled());
    let again = primary.kill();
    relay.cut();
    wait_until("it says so", || replica.output().contains("before the whole snapshot"));
    assert_eq!(keys(&replica), r#"["old"]"#);
    let primary = again.on_port(port).start();
    catch_up(&replica, &primary);
    assert_eq!(keys(&replica), r#"["new"]"#);
}

#[test]
fn a_primary_that_restarts_empty_does_not_destroy_the_only_copy() {
    let primary = with_old_data(&["--appendonly", "no"]);
    let port = primary.port();
    let [logged, unlogged] = ["yes", "no"].map(|log| replica_of(port, &["--appendonly", log]));
    primary.connect().transcript("SET last 1 => OK\nDEL last => 1\nWAIT 2 0 => 2");
    let before = find_logged("time", "DEL last", logged.dir());
    let primary = primary.kill().on_port(port).start();
    for replica in [&logged, &unlogged] {
        catch_up(replica, &primary);
        assert_eq!(keys(replica), "[]");
    }
    let (rewound, copied) = (converted(&["--until", &before], logged.dir()), Launch::new());
    let kept = unlogged.dir().join("dump.rdb.before-sync");
    std::fs::copy(kept, copied.dir().join("dump.rdb")).unwrap();
    assert_eq!([keys(&rewound.start()), keys(&copied.start())], [r#"["old"]"#; 2]);
}

/// Plays a primary up to the end of the snapshot.
fn serve_snapshot(listener: &TcpListener, dump: &[u8]) -> TcpStream {
    let (mut link, _) = listener.accept().unwrap();
    let mut requests = std::io::BufReader::new(link.try_clone().unwrap());
    while !Value::read(&mut requests).unwrap().to_string().contains("PSYNC") {
        link.write_all(b"+OK\r\n").unwrap();
    }
    write!(link, "\n+FULLRESYNC {} 7\r\n\n${}\r\n", "a".repeat(40), dump.len()).unwrap();
    link.write_all(dump).unwrap();
    link
}

#[test]
fn a_damaged_snapshot_is_not_taken_and_an_unknown_command_is_not_skipped() {
    let source = launch(&[]).start();
    source.connect().transcript("SET new value => OK\nSAVE => OK");
    let dump = std::fs::read(source.dir().join("dump.rdb")).unwrap();
    let (listener, replica) = (TcpListener::bind("127.0.0.1:0").unwrap(), with_old_data(&[]));
    let (port, mut r) = (listener.local_addr().unwrap().port(), replica.connect());
    send_to(&replica, port);

    let mut damaged = dump.clone();
    damaged[dump.windows(5).position(|part| part == b"value").unwrap()] = b'V';
    let _link = serve_snapshot(&listener, &damaged);
    wait_until("it says why", || r.text("INFO").contains("snapshot is not taken: damaged"));
    assert_eq!(keys(&replica), r#"["old"]"#);

    for (bad, cause) in [("FT.CREATE j . 1", "FT.CREATE"), ("LPUSH new x", "WRONGTYPE")] {
        let (mut link, mut stream) = (serve_snapshot(&listener, &dump), Vec::new());
        for line in ["SET a 1", "MULTI", "SET b 1", bad, "EXEC", "SET c 1"] {
            amber_resp::write_command(&mut stream, &line.split(' ').collect::<Vec<_>>());
        }
        link.write_all(&stream).unwrap();
        link.read_to_end(&mut Vec::new()).ok();
        wait_for_field(&replica, "master_link_halted", "1");
        assert!(r.info("master_link_error").contains(cause));
        assert!(replica.output().contains("has STOPPED"));
        assert_eq!([r.info("master_link_status"), r.info("slave_priority")], ["down", "0"]);
        r.transcript("EXISTS a => 1\nEXISTS b c => 0");
        send_to(&replica, port);
        assert_eq!([r.info("master_link_halted"), r.info("slave_priority")], ["0", "0"]);
    }
    let restarted = replica.kill().args(&["--replicaof", "127.0.0.1", &port.to_string()]).start();
    assert_eq!(restarted.connect().info("slave_priority"), "0");
}

#[test]
fn a_partitioned_primary_stops_taking_writes_and_comes_back_as_a_replica() {
    let quick = ["--repl-timeout", "2", "--repl-ping-replica-period", "1"];
    let primary = launch(&[&quick[..], &["--min-replicas-to-write", "1"]].concat()).start();
    let (relay, mut p) = (Relay::to(primary.port()), primary.connect());
    p.expect("SET k 0", "-NOREPLICAS…");
    let replica = replica_of(relay.port(), &quick);
    wait_for_field(&primary, "min_slaves_good_slaves", "1");
    p.transcript("SET confirmed 1 => OK\nWAIT 1 0 => 1");
    relay.allow(0);
    p.transcript("SET unconfirmed 1 => OK\nWAIT 1 50 => 0");
    wait_for_link(&replica, "down");
    wait_until("writes are refused", || p.call("SET k 1").to_string().starts_with("-NOREPLICAS"));
    replica.connect().expect("REPLICAOF NO ONE", "OK");
    attach(&primary, replica.port());
    assert_eq!(keys(&primary), r#"["confirmed"]"#);
}

#[test]
fn a_replica_that_stands_still_is_closed_at_its_output_limit_or_time_out() {
    for setting in ["client-output-buffer-limit 'replica 1mb 0 0'", "repl-timeout 1"] {
        let (primary, replica) = pair(&[]);
        let mut p = primary.connect();
        replica.signal(SIGSTOP);
        p.expect(&format!("CONFIG SET {setting}"), "OK");
        let value = "x".repeat(if setting.contains("1mb") { 500_000 } else { 1 });
        wait_until("the replica is closed", || {
            p.call_words(&["SET", "k", &value]);
            p.info("connected_slaves") == "0"
        });
        p.expect("CONFIG SET repl-timeout 60", "OK");
        replica.signal(SIGCONT);
        assert_equal(&replica, &primary);
    }
}
