//! What applications see: roles, the members as Sentinels, and reads on followers.

use std::collections::BTreeMap;

use amberkv_tests::group::{Group, STEADY};
use amberkv_tests::{Value, wait_until};

const READONLY: &str = "-READONLY You can't write against a read only replica.";

/// A line for each description in the reply, with its values for `names`.
fn described(reply: &Value, names: &[&str]) -> Vec<String> {
    let text = |value: &Value| String::from_utf8_lossy(value.as_bytes().unwrap()).into_owned();
    let describe = |flat: &Value| {
        let pairs = flat.as_items().unwrap().chunks(2);
        let fields = BTreeMap::from_iter(pairs.map(|pair| (text(&pair[0]), text(&pair[1]))));
        Vec::from_iter(names.iter().map(|name| fields[*name].clone())).join(" ")
    };
    sorted(reply.as_items().unwrap_or_else(|| panic!("{reply}")).iter().map(describe))
}

fn sorted(lines: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut lines = Vec::from_iter(lines);
    lines.sort();
    lines
}

#[test]
fn each_member_answers_as_a_sentinel_and_announces_a_new_leader() {
    let mut group = Group::form(&STEADY);
    let ports = [0, 1, 2].map(|place| group.port(place));
    let [old, new, third] = ports;
    for place in 0..3 {
        group.wait_for(place, "voters_up", "3");
        let mut c = group.connect(place);
        c.transcript(&format!(
            r#"SENTINEL GET-MASTER-ADDR-BY-NAME main => ["127.0.0.1", "{old}"]
            SENTINEL GET-MASTER-ADDR-BY-NAME other => nil
            SENTINEL MASTER other => -ERR No such master with that name
            SENTINEL REPLICAS other => -ERR No such master with that name
            SENTINEL MONITOR other 127.0.0.1 {old} 2 => -ERR unknown subcommand…"#
        ));
        let masters = c.call("SENTINEL MASTERS");
        let names = ["name", "ip", "port", "flags", "num-slaves", "num-other-sentinels", "quorum"];
        assert_eq!(described(&masters, &names), [format!("main 127.0.0.1 {old} master 2 2 2")]);
        assert_eq!(masters.as_items().unwrap(), [c.call("SENTINEL MASTER main")]);
        let replicas = c.call("SENTINEL REPLICAS main");
        assert_eq!(
            described(&replicas, &["port", "flags", "master-port", "master-link-status"]),
            sorted([new, third].map(|port| format!("{port} slave {old} ok")))
        );
        let slaves = c.call("SENTINEL SLAVES main");
        assert_eq!(described(&slaves, &["name"]), described(&replicas, &["name"]));
        let others = group.others(place).into_iter().map(|it| format!("{} sentinel", ports[it]));
        let sentinels = c.call("SENTINEL SENTINELS main");
        assert_eq!(described(&sentinels, &["port", "flags"]), sorted(others));
        c.call("HELLO 3");
        c.expect("SENTINEL MASTER main", r#"{"name": "main", "ip": "127.0.0.1", …"#);
    }

    let mut subscribers = [1, 2].map(|place| group.connect(place));
    subscribers.iter_mut().for_each(|c| c.expect("PSUBSCRIBE +s*", r#"["psubscribe", "+s*", 1]"#));
    group.hand_over(1);
    let events = [
        format!(r#""+switch-master", "main 127.0.0.1 {old} 127.0.0.1 {new}""#),
        format!(r#""+slave", "slave 127.0.0.1:{old} 127.0.0.1 {old} @ main 127.0.0.1 {new}""#),
    ];
    for subscriber in &mut subscribers {
        for event in &events {
            assert_eq!(
                subscriber.receive().to_string(),
                format!(r#"["pmessage", "+s*", {event}]"#)
            );
        }
    }

    group.kill(2);
    group.wait_for(1, "voters_up", "2");
    assert_eq!(
        described(&group.ask(1, "SENTINEL REPLICAS main"), &["port", "flags"]),
        sorted([format!("{old} slave"), format!("{third} s_down,slave,disconnected")])
    );
}

#[test]
fn a_follower_serves_readers_as_a_replica_does() {
    let group = Group::form(&STEADY);
    let [mut leader, mut follower] = [0, 1].map(|place| group.connect(place));
    leader.transcript("SET k 1 => OK\nWAIT 2 0 => 2\nWAITAOF 1 2 0 => [1, 2]\nWAIT 3 1 => 2");
    group.settle();
    let (port, index) = (group.port(0), group.info(0).number("commit_index"));
    let followers =
        [1, 2].map(|place| format!(r#"["127.0.0.1", "{}", "{index}"]"#, group.port(place)));
    leader.expect("ROLE", &format!(r#"["master", {index}, [{}]]"#, followers.join(", ")));
    assert_eq!(["role", "connected_slaves"].map(|name| leader.info(name)), ["master", "2"]);
    let link = ["role", "master_port", "master_link_status"].map(|name| follower.info(name));
    assert_eq!(link, ["slave", &port.to_string(), "up"]);
    follower.transcript(&format!(
        r##"ROLE => ["slave", "127.0.0.1", {port}, "connected", {index}]
        GET k => "1"
        EVAL "return redis.call('GET', 'k')" 0 => "1"
        SET k 2 => {READONLY}
        BLPOP jobs 0 => {READONLY}
        FLUSHALL => {READONLY}
        FUNCTION FLUSH => {READONLY}
        EVAL "return redis.call('DEL', 'k')" 0 => -READONLY…
        EVAL "#!lua\nreturn 1" 0 => -READONLY…
        WAIT 1 0 => -ERR WAIT cannot be used with replica instances…
        CONFIG SET replica-read-only no => OK
        SET k 2 => {READONLY}
        CONFIG SET notify-keyspace-events K$ => OK"##
    ));

    let [mut blocked, mut tracker, mut subscriber] = [(); 3].map(|()| group.connect(1));
    blocked.send("XREAD BLOCK 0 STREAMS events $");
    wait_until("it is blocked", || follower.info("blocked_clients") == "1");
    tracker.call("HELLO 3");
    tracker.transcript("CLIENT TRACKING ON => OK\nGET k => \"1\"");
    subscriber.expect("PSUBSCRIBE *", r#"["psubscribe", "*", 1]"#);
    follower.expect("WATCH k", "OK");
    leader.transcript("PUBLISH news 1 => 0\nSET k 3 => OK\nXADD events 1 a b => \"1-0\"");
    assert_eq!(blocked.receive().to_string(), r#"[["events", [["1-0", ["a", "b"]]]]]"#);
    assert_eq!(tracker.receive().to_string(), r#">["invalidate", ["k"]]"#);
    // The message that was published on the leader would have come first.
    assert_eq!(subscriber.receive().to_string(), r#"["pmessage", "*", "__keyspace@0__:k", "set"]"#);
    follower.transcript("MULTI => OK\nGET k => QUEUED\nEXEC => nil");
}
