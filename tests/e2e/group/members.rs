//! `GROUP ADD` and `GROUP REMOVE`, and groups of five.

use amberkv_tests::group::{Group, QUICK, STEADY};
use amberkv_tests::{Launch, Server, free_port};

use super::writer::Writer;

fn change(group: &Group, verb: &str, place: usize) -> String {
    format!("GROUP {verb} {}", group.address(place))
}

#[test]
fn a_group_grows_to_five_and_shrinks_while_it_is_written_to() {
    let mut group = Group::form(&STEADY);
    let writer = Writer::start(&group);
    let mut c = group.connect(0);
    for voters in ["4", "5"] {
        let new = group.start_server(&Launch::new(), &STEADY);
        c.expect(&change(&group, "ADD", new), "OK");
        assert_eq!(group.info(0).get("voters"), voters);
    }
    let sixth = format!("GROUP ADD 127.0.0.1:{}", free_port());
    c.expect(&sixth, "-ERR A group has at most five members…");

    // One that is lost, and one that runs.
    group.wait_for_reply(2, "EXISTS a", "1");
    group.kill(1);
    for place in [1, 2] {
        c.expect(&change(&group, "REMOVE", place), "OK");
    }
    assert_eq!(group.info(0).get("members"), "3");
    group.restart(1);
    for place in [1, 2] {
        group.wait_for(place, "state", "outside");
        group.wait_for_reply(place, "SET k 1", "-READONLY This server has a group-name");
    }
    group.stop(1);

    // It had no keys when it last loaded any data.
    let others = Group::start(2, &STEADY);
    let line = format!("{} {}", others.create_command(), group.address(2));
    let refusal = others.ask(0, &line).to_string();
    assert!(refusal.contains("cannot join: it has keys"), "{refusal}");
    c.expect(&change(&group, "ADD", 2), "OK");
    writer.finish(&group);
}

#[test]
fn a_change_that_would_endanger_data_is_refused() {
    let mut group = Group::form(&STEADY);
    let lone = Server::start(&[]);
    lone.connect().expect("SET precious 1", "OK");
    let full = group.start_server(&lone.stop(), &STEADY);
    let [leader, follower, stranger] = [0, 1, full].map(|place| group.address(place));
    let alias = format!("localhost:{}", group.port(1));
    group.connect(0).transcript(&format!(
        "GROUP ADD {follower} => -ERR {follower} is a member already…
        GROUP ADD {alias} => -ERR {alias} is a member already, as {follower}. If it has moved…
        GROUP ADD {stranger} => -ERR {stranger} cannot join: it has keys…
        GROUP REMOVE {stranger} => -ERR {stranger} is not a member…
        GROUP REMOVE {leader} => -ERR That member is the leader…
        DEBUG RELOAD => -ERR The data of a member is its group's…
        DEBUG LOADAOF => -ERR The data of a member is its group's…"
    ));
    group.connect(full).expect("GET precious", r#""1""#);
    let redirection = format!("-ERR This member is a follower. Send that to the leader, {leader}");
    group.connect(1).expect(&change(&group, "REMOVE", 2), &redirection);
    for place in [0, 1] {
        group.connect(place).expect("GROUP TAKEOVER FORCE", "-ERR The group has a majority…");
    }

    group.kill(2);
    group.wait_for(0, "voters_up", "2");
    let mut c = group.connect(0);
    c.expect(&change(&group, "REMOVE", 1), "-ERR Too few of the other members answer…");
    c.expect(&change(&group, "REMOVE", 2), "OK");
    c.expect(&change(&group, "REMOVE", 1), "-ERR One member alone would lose…");
}

#[test]
fn a_group_of_five_loses_two_members_with_their_disks() {
    let mut group = Group::start(5, &QUICK);
    group.create();
    let writer = Writer::start(&group);
    let leader = group.leader();
    let lost = [leader, group.others(leader)[0]];
    for place in lost {
        group.kill(place);
        group.wipe(place);
    }
    writer.wait_for_more();
    lost.into_iter().for_each(|place| group.restart(place));
    writer.finish(&group);
}
