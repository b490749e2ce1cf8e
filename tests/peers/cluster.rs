//! Our nodes under `redis-cli --cluster` and real clients, and among real nodes.

use std::collections::BTreeSet;
use std::process::Command;

use amberkv_tests::cluster::*;
use amberkv_tests::replication::{EAGER, wait_for_field};
use amberkv_tests::{Peer, Server, Writer, node_with_clients, python_with_redis, run};

pub(crate) fn address(node: &Server) -> String {
    format!("127.0.0.1:{}", node.port())
}

#[track_caller]
pub(crate) fn manage(line: &str) -> String {
    let mut cli = Command::new(Peer::Redis88.program("redis-cli"));
    let outcome = run(cli.arg("--cluster").args(line.split(' ')).arg("--cluster-yes"));
    assert_eq!(outcome.code, 0, "{line}: {}{}", outcome.text(), outcome.stderr);
    outcome.text()
}

fn reshard(from: &Server, to: &Server, slots: usize) {
    let (entry, from, to) = (address(from), id_of(from), id_of(to));
    manage(&format!(
        "reshard {entry} --cluster-from {from} --cluster-to {to} --cluster-slots {slots}"
    ));
}

fn python_writer(nodes: &[Server]) -> Writer {
    let mut python = Command::new(python_with_redis());
    Writer::start(python.args(["-c", include_str!("cluster_writer.py")]), &nodes[..1])
}

#[track_caller]
fn assert_none_lost(writers: impl IntoIterator<Item = Writer>, nodes: &[Server]) {
    let confirmed = writers.into_iter().flat_map(|writer| {
        writer.wait_for_more();
        writer.finish()
    });
    let mut lost: BTreeSet<_> = confirmed.map(|key| format!("{key:?}")).collect();
    eprintln!("{} confirmed writes", lost.len());
    for node in nodes.iter().filter(|node| node.connect().info("role") == "master") {
        for key in node.connect().call("KEYS *").as_items().unwrap() {
            lost.remove(&key.to_string());
        }
    }
    assert!(lost.is_empty(), "lost: {lost:?}");
}

fn slots_of(node: &Server) -> usize {
    let nodes = node.connect().text("CLUSTER NODES");
    let own = nodes.lines().find(|line| line.contains("myself")).unwrap();
    let len = |range: &str| match range.split_once('-') {
        Some((first, last)) => 1 + last.parse::<usize>().unwrap() - first.parse::<usize>().unwrap(),
        None => 1,
    };
    own.split(' ').skip(8).map(len).sum()
}

#[test]
fn redis_cli_manages_six_nodes_while_real_clients_write() {
    let mut nodes: Vec<_> = (0..6).map(|_| start_node(None, &EAGER)).collect();
    let (entry, all) = (address(&nodes[0]), nodes.iter().map(address).collect::<Vec<_>>());
    manage(&format!("create {} --cluster-replicas 1", all.join(" ")));
    wait_for_agreement(&nodes);
    let mut node_js = node_with_clients();
    node_js.args(["-e", include_str!("cluster_writer.js")]);
    let writers = [python_writer(&nodes), Writer::start(&mut node_js, &nodes[..1])];
    writers.iter().for_each(Writer::wait_for_more);

    // `rebalance` stops, with any server, if a node turns into a replica while it runs.
    nodes.push(start_node(None, &["--cluster-allow-replica-migration", "no"]));
    manage(&format!("add-node {} {entry}", address(&nodes[6])));
    wait_for_agreement(&nodes);
    reshard(&nodes[0], &nodes[6], 150);
    wait_for_agreement(&nodes);
    assert_eq!(slots_of(&nodes[6]), 150);
    manage(&format!("rebalance {entry} --cluster-weight {}=0", id_of(&nodes[6])));
    wait_for_agreement(&nodes);
    assert!(nodes[..3].iter().all(|node| slots_of(node).abs_diff(5461) <= 2));
    manage(&format!("del-node {entry} {}", id_of(&nodes[6])));
    nodes.pop();
    wait_for_agreement(&nodes);
    assert!(manage(&format!("check {entry}")).contains("All 16384 slots covered"));
    assert_none_lost(writers, &nodes);
}

fn join_a_real_cluster(peer: Peer) {
    let mut nodes: Vec<_> = (0..3).map(|_| start_node(Some(peer), &EAGER)).collect();
    form(&nodes);
    let writer = python_writer(&nodes);
    writer.wait_for_more();
    nodes.push(start_node(None, &EAGER));
    let (entry, primary) = (address(&nodes[0]), id_of(&nodes[0]));
    manage(&format!(
        "add-node {} {entry} --cluster-slave --cluster-master-id {primary}",
        address(&nodes[3])
    ));
    wait_for_agreement(&nodes);
    reshard(&nodes[0], &nodes[1], 5);

    nodes[3].connect().expect("CLUSTER FAILOVER", "OK");
    wait_for_field(&nodes[3], "role", "master");
    for (from, to) in [(3, 1), (2, 3)] {
        wait_for_agreement(&nodes);
        writer.wait_for_more();
        let (source, target) = (&nodes[from], &nodes[to]);
        let tag = ["b", "c", "a"][from % 3];
        move_slot_of(tag, source, target);
        reshard(source, target, 30);
    }
    wait_for_agreement(&nodes);
    nodes[0].connect().expect("CLUSTER FAILOVER", "OK");
    wait_for_field(&nodes[0], "role", "master");
    wait_for_agreement(&nodes);
    assert_none_lost([writer], &nodes);

    // Now by failure: the real nodes detect it, and elect ours.
    nodes[0].connect().transcript("SET f last => OK\nWAIT 1 0 => 1");
    drop(nodes.remove(0));
    wait_for_field(&nodes[2], "role", "master");
    let mut heir = nodes[2].connect();
    amberkv_tests::wait_until("it serves", || heir.call("GET f").to_string() == "\"last\"");
}

/// The steps of a reshard, for a slot that is sure to have keys.
fn move_slot_of(tag: &str, source: &Server, target: &Server) {
    let (mut s, mut t) = (source.connect(), target.connect());
    let (slot, from, to) = (s.int(&format!("CLUSTER KEYSLOT {tag}")), id_of(source), id_of(target));
    s.transcript(&format!("ZADD {{{tag}}}z 1 m => 1\nSET {{{tag}}}s v EX 5000 => OK"));
    t.expect(&format!("CLUSTER SETSLOT {slot} IMPORTING {from}"), "OK");
    s.expect(&format!("CLUSTER SETSLOT {slot} MIGRATING {to}"), "OK");
    for key in s.call(&format!("CLUSTER GETKEYSINSLOT {slot} 1000")).as_items().unwrap() {
        s.expect(&format!("MIGRATE 127.0.0.1 {} {key} 0 5000", target.port()), "OK");
    }
    [&mut t, &mut s]
        .into_iter()
        .for_each(|node| node.expect(&format!("CLUSTER SETSLOT {slot} NODE {to}"), "OK"));
    t.transcript(&format!("ZSCORE {{{tag}}}z m => \"1\"\nPERSIST {{{tag}}}s => 1"));
}

#[test]
fn a_node_joins_redis_7_wins_its_votes_and_trades_slots() {
    join_a_real_cluster(Peer::Redis72);
}

#[test]
fn a_node_joins_redis_8_wins_its_votes_and_trades_slots() {
    join_a_real_cluster(Peer::Redis88);
}

#[test]
fn a_node_joins_valkey_wins_its_votes_and_trades_slots() {
    join_a_real_cluster(Peer::Valkey91);
}
