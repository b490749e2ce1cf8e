//! A group under real clients, and with a real Redis as its replica or on a member's folder.

use std::collections::BTreeMap;
use std::process::Command;

use amberkv_tests::group::{Group, STEADY};
use amberkv_tests::log_tools::rewrite;
use amberkv_tests::replication::attach;
use amberkv_tests::{
    Launch, Peer, Server, Writer, assert_same_contents, contents, files, node_with_clients,
    python_with_redis, wait_until,
};

use crate::replication::{LIBRARY, read, start};

const CLIENTS: [&str; 4] = ["redis-py", "ioredis", "node-redis", "bullmq"];

/// It asks the members in this order.
fn start_writer(client: &str, group: &Group, order: [usize; 3]) -> Writer {
    let members = order.map(|place| &group[place]);
    if client == "redis-py" {
        let mut python = Command::new(python_with_redis());
        return Writer::start(python.args(["-c", include_str!("group_writer.py")]), members);
    }
    let script = include_str!("group_writer.js");
    Writer::start(node_with_clients().args(["-e", script, client]), members)
}

#[test]
fn sentinel_clients_follow_a_leader_that_is_frozen_hands_over_or_is_killed() {
    let mut group = Group::default();
    group.use_password("word");
    for _ in 0..3 {
        group.start_server(&Launch::new(), &["--requirepass", "word", "--masterauth", "word"]);
    }
    group.create();
    group.hand_over(0);
    // node-redis listens to the first only, and must learn from it that the leader has changed.
    let writers = CLIENTS.map(|client| start_writer(client, &group, [1, 2, 0]));
    let go_on = || writers.iter().for_each(Writer::wait_for_more);
    go_on();

    group.freeze(0);
    go_on();
    group.thaw(0);

    group.settle();
    group.hand_over(0);
    go_on();

    let leader = group.settle();
    group.kill(leader);
    go_on();

    for (client, writer) in CLIENTS.into_iter().zip(writers) {
        let confirmed = writer.finish();
        let found = group.call(&format!("SMISMEMBER {client} {}", confirmed.join(" ")));
        let found = found.as_items().unwrap().iter().filter(|item| item.as_int() == Some(1));
        assert_eq!(found.count(), confirmed.len(), "{client} has lost writes");
    }
}

#[test]
fn redis_as_a_replica_sees_only_committed_writes_and_stays_through_a_failover() {
    let mut group = Group::form(&STEADY);
    let mut c = group.connect(0);
    c.call_words(&["FUNCTION", "LOAD", LIBRARY]);
    c.transcript("SET k 1 EX 5000 => OK\nSELECT 2 => OK\nSADD chance a b c => 3");
    // Member 0 leads, then 1, and 2 follows all along.
    let replicas = [(); 3].map(|()| start(Some(Peer::Redis88), &[]));
    (0..3).for_each(|place| attach(&replicas[place], group.port(place)));
    c.call("SPOP chance");
    let assert_all_follow = |group: &Group| {
        let want = read(&group[group.settle()]);
        replicas.iter().for_each(|it| wait_until("a replica has the data", || holds(it, &want)));
    };
    assert_all_follow(&group);

    group.freeze(1);
    group.freeze(2);
    c.expect("SELECT 0", "OK");
    c.send("SET k uncommitted");
    let has_write = |content: &Vec<u8>| String::from_utf8_lossy(content).contains("uncommitted");
    wait_until("it is in the leader's log", || files(&group.dir(0)).values().any(has_write));
    replicas[0].connect().expect("GET k", r#""1""#);
    group.thaw(1);
    group.thaw(2);
    assert_eq!(c.receive().to_string(), "OK");

    group.hand_over(1);
    group.connect(1).transcript("SET after 1 => OK\nSELECT 2 => OK\nSADD chance d => 1");
    assert_all_follow(&group);
}

fn holds(replica: &Server, want: &BTreeMap<String, String>) -> bool {
    // While it loads a snapshot, it answers with errors.
    replica.connect().info("master_link_status") == "up" && read(replica) == *want
}

#[test]
fn redis_starts_on_the_folder_of_any_member() {
    let mut group = Group::form(&STEADY);
    let mut c = group.connect(0);
    c.call_words(&["FUNCTION", "LOAD", LIBRARY]);
    c.transcript("SET k 1 EX 5000 => OK\nSELECT 2 => OK\nRPUSH list a b => 2");
    rewrite(&mut group.connect(2));
    group.hand_over(1);
    let mut c = group.connect(1);
    c.transcript("MULTI => OK\nINCR k => QUEUED\nHSET h a 1 => QUEUED\nEXEC => [2, 1]");
    let want = contents(&mut c);
    group.settle();
    // Redis refuses the zeros that a killed server leaves at the end of its log.
    let launches = [0, 1, 2].map(|place| group.stop(place));
    for (launch, peer) in launches.iter().zip([Peer::Redis74, Peer::Redis88, Peer::Redis88]) {
        let redis = launch.peer(peer).args(&["--appendonly", "yes"]).start();
        assert_same_contents(&read(&redis), &want, "what Redis has loaded");
    }
}
