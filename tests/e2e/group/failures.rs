//! Leaders that are killed, frozen or cut off, and groups that restart.

use std::fs;
use std::io::ErrorKind;

use amberkv_tests::group::{Group, QUICK, STEADY};
use amberkv_tests::replication::{attach, catch_up};
use amberkv_tests::{
    Clock, Connection, Launch, Server, Value, files, wait_for_snapshots, wait_until,
};

use super::writer::Writer;

#[test]
fn no_write_is_lost_as_leaders_are_killed_and_frozen_whatever_the_time_of_day() {
    let mut group = Group::default();
    for hours in [0, 5, -5] {
        group.start_server(&Launch::new().by(&Clock::ahead_by(hours * 3_600_000)), &QUICK);
    }
    group.create();
    let writer = Writer::start(&group);
    for _ in 0..2 {
        let leader = group.settle();
        group.kill(leader);
        writer.wait_for_more();
        group.restart(leader);
    }
    let leader = group.settle();
    group.freeze(leader);
    writer.wait_for_more();
    group.thaw(leader);
    writer.finish(&group);
}

/// Its line in the manifest.
fn base_of(group: &Group, place: usize) -> String {
    let manifest = group.dir(place).join("appendonlydir/appendonly.aof.manifest");
    let text = fs::read_to_string(manifest).unwrap();
    text.lines().find(|line| line.contains("type b")).unwrap().into()
}

#[test]
fn a_majority_goes_on_although_one_of_it_needs_a_snapshot() {
    let mut group = Group::form(&QUICK);
    group.settle();
    group.kill(2);
    group.expect("SET missed 1", "OK");
    group.settle();
    // The second rewrite surely begins after that write.
    for _ in 0..2 {
        let old_base = base_of(&group, 0);
        wait_until("the log has a new base", || {
            group.try_call(0, "BGREWRITEAOF");
            base_of(&group, 0) != old_base
        });
    }
    group.kill(0);
    group.kill(1);
    group.restart(0);
    group.restart(2);
    group.expect("SET after 1", "OK");
    group.wait_for_reply(2, "MGET missed after", r#"["1", "1"]"#);
}

#[test]
fn no_write_is_lost_as_all_members_rewrite_their_logs_and_are_killed_at_once() {
    let mut group = Group::form(&QUICK);
    let ids = |group: &Group| [0, 1, 2].map(|place| group.info(place).get("member_id").to_owned());
    let before = ids(&group);
    let writer = Writer::start(&group);
    for waits_for_rewrites in [true, false] {
        for place in 0..3 {
            let old_base = base_of(&group, place);
            wait_until("the log has a new base", || {
                group.try_call(place, "BGREWRITEAOF");
                !waits_for_rewrites || base_of(&group, place) != old_base
            });
        }
        writer.wait_for_more();
        for place in 0..3 {
            group.kill(place);
        }
        [2, 0, 1].into_iter().for_each(|place| group.restart(place));
        writer.wait_for_more();
    }
    writer.finish(&group);
    assert_eq!(ids(&group), before);
}

#[test]
fn a_leader_that_wakes_up_replaced_serves_no_stale_read() {
    let mut group = Group::form(&QUICK);
    group.expect("SET k old", "OK");
    let (leader, mut c) = group.connect_to_leader();
    group.freeze(leader);
    group.expect("SET k new", "OK");

    // These are there before it hears of the election.
    c.client.queue(&["GET", "k"]);
    c.client.queue(&["EVAL_RO", "return redis.call('GET', 'k')", "0"]);
    c.client.queue(&["SET", "k", "late"]);
    c.client.flush().ok();
    group.thaw(leader);
    for _ in 0..3 {
        let Ok(reply) = c.client.receive() else { break };
        assert!(reply.to_string().starts_with("-MASTERDOWN"), "{reply}");
    }
    assert!(c.is_closed());
    group.wait_for_reply(leader, "GET k", r#""new""#);
}

fn has_input(connection: &mut Connection) -> bool {
    let reader = connection.client.stream();
    reader.get_ref().set_nonblocking(true).unwrap();
    let peeked = reader.get_ref().peek(&mut [0]).map_err(|error| error.kind());
    reader.get_ref().set_nonblocking(false).unwrap();
    !reader.buffer().is_empty() || peeked != Err(ErrorKind::WouldBlock)
}

fn wait_for_calls(server: &Server, command: &str, count: usize) {
    let (mut c, line) = (server.connect(), format!("cmdstat_{command}:calls={count},"));
    wait_until(&line, || c.text("INFO commandstats").contains(&line));
}

#[test]
fn nobody_sees_a_write_that_only_the_leader_has_and_its_successor_takes_it_back() {
    let mut group = Group::form(&STEADY);
    let [mut writer, mut reader, mut subscriber, mut waiter] = [(); 4].map(|()| group.connect(0));
    writer.transcript("MSET k old other 1 => OK\nWAIT 2 0 => 2");
    let replica = Server::start(&[]);
    attach(&replica, group.port(0));
    subscriber.expect("SUBSCRIBE news", r#"["subscribe", "news", 1]"#);
    waiter.send("BLPOP jobs 0");
    wait_until("it is blocked", || reader.info("blocked_clients") == "1");
    group.kill(1);
    group.kill(2);

    writer.send(
        r#"EVAL "redis.call('SET', 'k', 'doomed') redis.call('RPUSH', 'jobs', 1) redis.call('PUBLISH', 'news', 1)" 0"#,
    );
    wait_for_calls(&group[0], "publish", 1);
    reader.send("GET k");
    wait_for_calls(&group[0], "get", 1);
    let has_doomed_write = |content: &Vec<u8>| String::from_utf8_lossy(content).contains("doomed");
    wait_until("it is in the log", || files(&group.dir(0)).values().any(has_doomed_write));
    group.connect(0).transcript("BGSAVE => Background…\nBGREWRITEAOF => Background…");
    let mut clients = [writer, reader, subscriber, waiter];
    assert_eq!(clients.each_mut().map(has_input), [false; 4]);

    // The lease outlasts these time-outs, which does no harm as nobody reads from the old leader.
    group.freeze(0);
    group.restart_with(1, &QUICK);
    group.restart_with(2, &QUICK);
    group.expect("SET other 2", "OK");
    group.thaw(0);
    assert_eq!(clients.map(Connection::is_closed), [true; 4]);
    group.wait_for_reply(0, "MGET k other jobs", r#"["old", "2", nil]"#);
    group.wait_until_alike();
    catch_up(&replica, &group[0]);
    replica.connect().expect("MGET k other", r#"["old", "2"]"#);
    assert!(!files(replica.dir()).values().any(has_doomed_write));
    wait_for_snapshots(&mut group.connect(0));
    let mut holders = files(&group.dir(0));
    holders.retain(|_, content| has_doomed_write(content));
    let names = Vec::from_iter(holders.keys());
    assert!(matches!(names[..], [name] if name.contains(".uncommitted-")), "{names:?}");

    group.kill(0).args(&[]).start().connect().expect("MGET k other", r#"["old", "2"]"#);
}

#[test]
fn a_long_command_is_no_silence() {
    let group = Group::form(&QUICK);
    // A loaded machine may cause an election at any time, but not at every attempt.
    wait_until("a leader keeps the lead through a long command", || {
        let (_, Connection { mut client }) = group.connect_to_leader();
        let slept = client.call(&["DEBUG", "SLEEP", "1.2"]);
        slept.is_ok() && matches!(client.call(&["INCR", "n"]), Ok(Value::Int(_)))
    });
}
