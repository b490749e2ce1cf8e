//! `FAILOVER`, `SENTINEL FAILOVER`, and a leader that shuts down or cannot write.

use std::fs;
use std::process::Command;

use amberkv_tests::group::{Group, STEADY};
use amberkv_tests::{Server, free_port, last_segment, run, wait_until};
use nix::sys::signal::SIGTERM;

use super::writer::Writer;

/// Waits for the leader after `old`.
#[track_caller]
fn heir_of(group: &Group, old: usize) -> usize {
    wait_until("another member leads", || group.leader() != old);
    group.leader()
}

#[track_caller]
fn assert_hands_over_and_exits(mut leader: Server, shut_down: impl FnOnce(&Server)) {
    let handovers = |server: &Server| server.output().matches("Handing the lead over").count();
    let before = handovers(&leader);
    shut_down(&leader);
    assert!(leader.wait().success());
    assert_eq!(handovers(&leader), before + 1);
}

#[test]
fn each_kind_of_handover_moves_the_lead_and_loses_nothing() {
    let mut group = Group::form(&STEADY);
    let writer = Writer::start(&group);
    let mut idle = group.connect(0);
    idle.expect("PING", "PONG");
    group.connect(0).expect(&format!("FAILOVER TO 127.0.0.1 {}", group.port(2)), "OK");
    assert_eq!(heir_of(&group, 0), 2);
    assert!(idle.is_closed());

    writer.wait_for_more();
    group.connect(2).expect("FAILOVER", "OK");
    let leader = heir_of(&group, 2);

    writer.wait_for_more();
    group.settle();
    group.connect(2).expect("SENTINEL FAILOVER main", "OK");
    let leader = heir_of(&group, leader);
    for place in 0..3 {
        let output = group[place].output();
        assert!(!output.contains("loads its log again"), "a write was in doubt:\n{output}");
    }

    writer.wait_for_more();
    assert_hands_over_and_exits(group.take(leader), |server| server.connect().send("SHUTDOWN"));
    group.restart(leader);

    let leader = group.settle();
    assert_hands_over_and_exits(group.take(leader), |server| server.signal(SIGTERM));
    writer.finish(&group);
}

#[test]
fn a_handover_that_cannot_succeed_is_refused_aborted_or_given_up() {
    let mut group = Group::form(&STEADY);
    let to = |place| format!("FAILOVER TO 127.0.0.1 {}", group.port(place));
    let [to_leader, to_frozen] = [0, 2].map(to);
    let [leader, frozen] = [0, 2].map(|place| group.address(place));
    group.connect(1).transcript(
        "FAILOVER => -ERR This member is a follower. Send that to the leader…
        SENTINEL FAILOVER other => -ERR No such master with that name",
    );
    let (mut c, unused) = (group.connect(0), free_port());
    c.transcript(&format!(
        "{to_leader} => -ERR {leader} is the leader already
        FAILOVER TO 127.0.0.1 {unused} => -ERR 127.0.0.1:{unused} is not a member…
        {to_frozen} TIMEOUT 1000 FORCE => -ERR FAILOVER FORCE would lose writes…
        FAILOVER ABORT => -ERR No failover in progress."
    ));

    // It misses a write, and so cannot catch up.
    group.freeze(2);
    c.transcript(&format!("SET k 1 => OK\n{to_frozen} => OK"));
    group.wait_for(0, "state", "handing-over");
    let mut waiter = group.connect(0);
    waiter.send("INCR k");
    wait_until("the write waits", || c.info("blocked_clients") == "1");
    c.transcript(
        r#"GET k => "1"
        FAILOVER => -ERR FAILOVER already in progress.
        FAILOVER ABORT => OK"#,
    );
    assert_eq!(waiter.receive().to_string(), "2");

    c.expect(&format!("{to_frozen} TIMEOUT 50"), "OK");
    wait_until("it is given up", || group[0].output().contains("The handover is given up"));
    c.expect("INCR k", "3");

    group.kill(2);
    group.wait_for(0, "voters_up", "2");
    c.expect(&to_frozen, &format!("-ERR {frozen} cannot take over now…"));
}

#[test]
fn a_leader_whose_disk_is_full_or_whose_log_is_removed_hands_over() {
    let mut group = Group::form(&STEADY);
    let pid = group[0].pid();
    let limit_file_size = |limit: &str| {
        let args = [format!("--pid={pid}"), format!("--fsize={limit}:")];
        assert_eq!(run(Command::new("prlimit").args(args)).code, 0);
    };
    let writer = Writer::start(&group);
    limit_file_size("200000");
    let reply = group.try_call(0, &format!("SET large {}", "x".repeat(300_000)));
    let leader = heir_of(&group, 0);
    // The followers have it, so an error would not be the truth.
    group.expect("STRLEN large", "300000");
    assert!(reply.as_ref().is_none_or(|reply| reply.to_string() == "OK"), "{reply:?}");
    writer.wait_for_more();
    assert!(group.info(0).get("error").contains("File too large"), "{:?}", group.info(0));
    group.wait_for(leader, "voters_up", "2");
    limit_file_size("unlimited");
    group.settle();

    // The new base that would mend its log is never finished.
    group.connect(leader).expect("CONFIG SET rdb-key-save-delay 600000000", "OK");
    fs::remove_file(last_segment(&group.dir(leader))).unwrap();
    heir_of(&group, leader);
    group.kill(leader);
    writer.finish(&group);
}
