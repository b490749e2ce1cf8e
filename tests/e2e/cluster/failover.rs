//! Six nodes, of which some are killed or cut off.

use amberkv_tests::replication::{syncs, wait_for_field};
use nix::sys::signal::{SIGCONT, SIGSTOP};

use super::*;

/// Three primaries, then their replicas, and a key on each.
fn six() -> Vec<Server> {
    let mut nodes = primaries(3, &[]);
    for index in 0..3 {
        nodes.push(start(&[]));
        add_replica(&nodes[3 + index], &nodes[index]);
        nodes[index].connect().transcript(&format!("SET {} 1 => OK\nWAIT 1 0 => 1", KEYS[index]));
    }
    wait_for_agreement(&nodes);
    nodes
}

fn values(node: &Server) -> String {
    KEYS.map(|key| call_anywhere(node, &format!("GET {key}")).to_string()).join(" ")
}

#[test]
fn a_killed_primary_is_replaced_and_rejoins_and_all_six_survive_a_kill() {
    let mut nodes = six();
    let (port, again) = (nodes[0].port(), nodes.remove(0).kill());
    wait_for_field(&nodes[2], "role", "master");
    let mut heir = nodes[2].connect();
    wait_until("it takes writes", || heir.call("SET b 2").to_string() == "OK");
    nodes.push(again.on_port(port).start());
    assert_ne!(nodes[5].connect().call("SET b 3").to_string(), "OK");
    wait_for_agreement(&nodes);
    nodes[5].connect().transcript(
        r##"READONLY => OK
        GET b => "2"
        EVAL "#!lua flags=no-writes\nreturn 1" 1 b => 1
        EVAL "#!lua\nreturn 1" 1 b => -MOVED…"##,
    );

    nodes[0].connect().expect("INCR c", "2");
    nodes.iter().for_each(|node| node.signal(SIGSTOP));
    let again: Vec<_> = nodes.into_iter().map(|node| (node.port(), node.kill())).collect();
    let nodes: Vec<_> = again.iter().map(|(port, launch)| launch.on_port(*port).start()).collect();
    wait_for_agreement(&nodes);
    assert_eq!(values(&nodes[3]), r#""2" "2" "1""#);
}

#[test]
fn the_minority_side_stops_taking_writes_and_so_does_a_primary_that_stood_still() {
    let nodes = six();
    let mut lone = nodes[0].connect();
    let majority = [1, 2, 4, 5].map(|index| &nodes[index]);
    majority.iter().for_each(|node| node.signal(SIGSTOP));
    wait_until("it refuses", || lone.call("SET b 1").to_string().starts_with("-CLUSTERDOWN"));
    assert_eq!(nodes[3].connect().info("role"), "slave");
    majority.iter().for_each(|node| node.signal(SIGCONT));
    wait_for_agreement(&nodes);

    nodes[0].signal(SIGSTOP);
    wait_for_field(&nodes[3], "role", "master");
    lone.send("SET b lost");
    nodes[0].signal(SIGCONT);
    assert_ne!(lone.receive().to_string(), "OK");
    wait_for_agreement(&nodes);
    assert_eq!(values(&nodes[0]), r#""1" "1" "1""#);
}

#[test]
fn a_manual_failover_loses_no_write_and_needs_no_snapshot() {
    let nodes = six();
    let mut writer = nodes[0].connect();
    let writing = std::thread::spawn(move || {
        let mut last = 1;
        loop {
            match writer.call("INCR b") {
                amberkv_tests::Value::Int(count) => last = count,
                refusal => return (last, refusal.to_string()),
            }
        }
    });
    nodes[3].connect().expect("CLUSTER FAILOVER", "OK");
    let (last, refusal) = writing.join().unwrap();
    assert_eq!(refusal, format!("-MOVED 3300 127.0.0.1:{}", nodes[3].port()));
    wait_for_agreement(&nodes);
    nodes[3].connect().expect("GET b", &format!("\"{last}\""));
    assert_eq!(syncs(&nodes[3]), [0, 1]);
}

#[test]
fn an_empty_node_at_a_primarys_address_does_not_empty_its_replica() {
    let mut nodes = six();
    let (port, again) = (nodes[0].port(), nodes.remove(0).kill());
    std::fs::remove_dir_all(again.dir()).unwrap();
    std::fs::create_dir(again.dir()).unwrap();
    let _stranger = again.on_port(port).start();
    wait_for_field(&nodes[2], "role", "master");
    nodes[2].connect().expect("DBSIZE", "1");
}
