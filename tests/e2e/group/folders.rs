//! Members that come back with their own folder, with none, or with another.

use std::fs;
use std::path::Path;
use std::process::Command;

use amberkv_tests::group::{Group, QUICK, STEADY};
use amberkv_tests::replication::syncs;
use amberkv_tests::{Connection, Launch, Value, files, free_port, run, wait_until};

use super::writer::Writer;

fn id_of(group: &Group, place: usize) -> String {
    group.info(place).get("member_id").into()
}

fn copy_folder(from: &Path, to: &Path) {
    fs::remove_dir_all(to).unwrap();
    assert_eq!(run(Command::new("cp").arg("-a").args([from, to])).code, 0);
}

/// Stops a member, lets `change` at its folder, and starts it. It must come back as a new member.
#[track_caller]
fn assert_replaced(group: &mut Group, place: usize, change: impl FnOnce(&mut Group, Launch)) {
    let old_ids = Vec::from_iter(group.running().into_iter().map(|place| id_of(group, place)));
    let launch = group.kill(place);
    change(group, launch);
    group.restart(place);
    wait_until("it has a new id", || !old_ids.contains(&id_of(group, place)));
    let leader = group.settle();
    assert_eq!(group.info(leader).get("members"), "3");
}

#[test]
fn a_member_whose_folder_is_not_as_it_left_it_rejoins_under_a_new_id() {
    let mut group = Group::form(&QUICK);
    let writer = Writer::start(&group);

    let leader = group.leader();
    assert_replaced(&mut group, leader, |group, _| group.wipe(leader));

    assert_replaced(&mut group, 1, |group, _| {
        fs::remove_file(group.dir(1).join("amberkv.member")).unwrap();
    });

    assert_replaced(&mut group, 2, |group, _| {
        group.freeze(0);
        copy_folder(&group.dir(0), &group.dir(2));
        group.thaw(0);
    });

    assert_replaced(&mut group, 0, |_, launch| {
        let elsewhere = launch.args(&[]).on_port(free_port());
        elsewhere.start().connect().expect("SET stray written-alone", "OK");
    });
    writer.finish(&group);
    group.expect("EXISTS stray", "0");
    assert!(group[0].output().contains("The group's data replaces this server's"));
    let is_kept = |(name, content): (&String, &Vec<u8>)| {
        name.contains("/archive/") && String::from_utf8_lossy(content).contains("written-alone")
    };
    assert!(files(&group.dir(0)).iter().any(is_kept), "the history lacks what it held");
}

#[test]
fn a_member_whose_folder_was_rolled_back_is_noticed() {
    let mut group = Group::form(&STEADY);
    let earlier = Launch::new();
    group.freeze(1);
    copy_folder(&group.dir(1), &earlier.dir());
    group.thaw(1);
    group.connect(0).transcript("SET k 1 => OK\nWAIT 2 0 => 2");
    assert_replaced(&mut group, 1, |group, _| copy_folder(&earlier.dir(), &group.dir(1)));
    assert!(group[1].output().contains("its log has lost entries that it once had"));
    group.connect(1).expect("GET k", r#""1""#);
}

#[test]
fn a_wiped_member_helps_no_member_that_lacks_a_write_to_lead() {
    let mut group = Group::form(&QUICK);
    group.kill(2);
    group.expect("SET precious 1", "OK");
    group.kill(0);
    group.kill(1);
    group.wipe(1);
    group.restart(1);
    group.restart(2);
    // It names what is missing only once it has had the time for an election.
    group.wait_for_reply(2, "GROUP TAKEOVER", "-ERR This member has the entries up to");
    assert_eq!(group.info(1).get("role"), "none");
    group.connect(2).expect("GET precious", "-MASTERDOWN…");

    group.restart(0);
    group.wait_until_alike();
    group.expect("GET precious", r#""1""#);
}

#[test]
fn a_member_that_was_away_gets_the_entries_or_after_too_many_a_snapshot() {
    let mut group = Group::form(&STEADY);
    let (id, [snapshots, _]) = (id_of(&group, 2), syncs(&group[0]));
    let mut c = group.connect(0);
    group.stop(2);
    c.expect("SET missed 1", "OK");
    group.restart(2);
    group.wait_for_reply(2, "GET missed", r#""1""#);
    assert_eq!(syncs(&group[0])[0], snapshots);

    group.stop(2);
    group.wait_for(0, "voters_up", "2");
    let value = "x".repeat(1 << 20);
    for _ in 0..35 {
        assert_eq!(c.call_words(&["SET", "large", &value]).to_string(), "OK");
    }
    wait_until("the oldest entries are given up", || {
        c.info("mem_aof_buffer").parse::<usize>().unwrap() < 34 << 20
    });
    group.restart(2);
    group.wait_until_alike();
    assert!(syncs(&group[0])[0] > snapshots);
    assert_eq!(id_of(&group, 2), id);
}

#[test]
fn a_leader_needs_no_lease_to_give_a_member_its_snapshot() {
    let mut group = Group::form(&QUICK);
    // A leader without followers is deposed soon after its lease ends, so this may take attempts.
    wait_until("a leader without a lease takes the request", || {
        let (leader, Connection { mut client }) = group.connect_to_leader();
        let snapshots = |group: &Group| {
            let stats = group.ask(leader, "INFO stats");
            let mut lines = str::from_utf8(stats.as_bytes().unwrap()).unwrap().lines();
            lines.find(|line| line.starts_with("sync_full:")).unwrap().to_owned()
        };
        let (before, others) = (snapshots(&group), group.others(leader));
        others.iter().for_each(|place| group.freeze(*place));
        wait_until("the lease ends", || !matches!(client.call(&["GET", "k"]), Ok(Value::Null)));
        client.call(&["REPLCONF", "capa", "amberkv-group-1", "rdb-only", "1"]).ok();
        client.call(&["PSYNC", "?", "-1"]).ok();
        let is_taken = snapshots(&group) != before;
        others.iter().for_each(|place| group.thaw(*place));
        is_taken
    });
}

#[test]
fn a_log_without_its_record_keeps_the_writes_past_its_commit_index() {
    let mut group = Group::form(&STEADY);
    group.expect("INCR n", "1");
    // The log cannot tell this write from one whose commit a crash has kept it from recording.
    group.kill(1);
    group.kill(2);
    let mut writer = group.connect(0);
    writer.client.queue(&["SET", "last", "past-the-commit"]);
    writer.client.flush().unwrap();
    let has_it = |content: &Vec<u8>| String::from_utf8_lossy(content).contains("past-the-commit");
    wait_until("it is in the log", || files(&group.dir(0)).values().any(has_it));
    group.kill(0);
    fs::remove_file(group.dir(0).join("amberkv.member")).unwrap();
    group.wipe(1);
    group.wipe(2);
    (0..3).for_each(|place| group.restart(place));
    group.create();
    group.expect("MGET n last", r#"["1", "past-the-commit"]"#);
    group.wait_until_alike();
    let restarted = group.kill(0).args(&[]).start();
    restarted.connect().expect("MGET n last", r#"["1", "past-the-commit"]"#);
}

#[test]
fn a_member_that_comes_back_with_other_databases_takes_no_part() {
    let mut group = Group::form(&QUICK);
    group.stop(2);
    group.restart_with(2, &[&QUICK[..], &["--databases", "32"]].concat());
    group.expect("SET k 1", "OK");
    let handover = format!("FAILOVER TO 127.0.0.1 {}", group.port(2));
    wait_until("the handover is refused", || {
        group.call(&handover).to_string().contains("it has 32 databases, and this server has 16")
    });
    group.wait_for_reply(2, "GET k", "-MASTERDOWN");
    group.stop(2);
    group.restart_with(2, &QUICK);
    group.wait_until_alike();
}
