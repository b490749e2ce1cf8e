//! Which node serves what, also while a slot moves.

use super::*;

#[test]
fn requests_go_to_the_owner_of_their_one_slot() {
    let nodes = primaries(3, &[]);
    let (elsewhere, mut c) =
        (format!("-MOVED 15495 127.0.0.1:{}", nodes[2].port()), nodes[0].connect());
    c.transcript(&format!(
        r##"GET a => {elsewhere}
        MSET b 1 {{b}}2 2 => OK
        MGET b f => -CROSSSLOT…
        CLUSTER KEYSLOT x{{b}} => 3300
        SELECT 1 => -ERR SELECT is not allowed in cluster mode
        REPLICAOF NO ONE => -ERR REPLICAOF not allowed in cluster mode.
        SORT {{b}}list BY {{b}}* => []
        SORT {{b}}list GET *{{b}} => -ERR GET option of SORT denied in Cluster mode…
        MULTI => OK
        GET b => QUEUED
        GET f => QUEUED
        EXEC => -CROSSSLOT…
        MULTI => OK
        GET a => {elsewhere}
        EXEC => -EXECABORT…
        EVAL "return 1" 1 a => {elsewhere}
        EVAL "return redis.call('GET', 'a')" 0 => -ERR Script attempted to access a non local key…
        EVAL "return redis.call('EXISTS', 'f')" 1 b => 0
        EVAL "#!lua\nreturn redis.call('EXISTS', 'f')" 1 b => -ERR Script attempted to access keys that do not…
        EVAL "#!lua flags=no-cluster\nreturn 1" 0 => -ERR Can not run script on cluster…
        CLUSTER ADDSLOTS 1 => -ERR Slot 1 is already busy
        CLUSTER ADDSLOTS 16384 => -ERR Invalid or out of range slot
        CLUSTER DELSLOTS 3300 => OK
        GET b => -CLUSTERDOWN Hash slot not served
        GET f => -CLUSTERDOWN The cluster is down
        CLUSTER ADDSLOTS 3300 => OK
        GET b => "1""##
    ));
    assert_eq!([c.info("redis_mode"), c.info("cluster_enabled")], ["cluster", "1"]);
    let first = format!(r#"["127.0.0.1", {}, "{}", []]]"#, nodes[0].port(), id_of(&nodes[0]));
    assert!(c.call("CLUSTER SLOTS").to_string().contains(&first));
}

#[test]
fn a_slots_keys_are_counted_through_every_kind_of_change() {
    let node = primaries(1, &[]).remove(0);
    let mut c = node.connect();
    let fill =
        "for i = 1, 9000 do redis.call('SET', '{b}' .. i, 1) redis.call('SET', i .. 'x{a}', 1) end";
    c.call_words(&["EVAL", fill, "0"]);
    c.transcript("DEL {b}1 => 1\nRENAME {b}2 {b}3 => OK\nPEXPIRE {b}4 1 => 1\nSPOP {b}none => nil");
    wait_until("a key has expired", || c.int("CLUSTER COUNTKEYSINSLOT 3300") == 8997);
    let node = node.kill().start();
    let mut c = node.connect();
    let listed = c.call("CLUSTER GETKEYSINSLOT 3300 100000");
    let names: std::collections::BTreeSet<_> =
        listed.as_items().unwrap().iter().map(|key| key.to_string()).collect();
    assert!(names.len() == 8997 && names.iter().all(|name| name.starts_with("\"{b}")));
    c.transcript(
        "FLUSHALL => OK\nCLUSTER COUNTKEYSINSLOT 3300 => 0\nCLUSTER GETKEYSINSLOT 3300 5 => []",
    );
}

#[test]
fn a_moving_slot_is_served_where_each_key_is_also_after_a_kill() {
    let mut nodes = primaries(2, &[]);
    let ([from, to], [old, new]) =
        ([0, 1].map(|n| id_of(&nodes[n])), [0, 1].map(|n| nodes[n].port()));
    let migrate = |key: &str| format!("MIGRATE 127.0.0.1 {new} {key} 0 5000");
    nodes[1].connect().expect(&format!("CLUSTER SETSLOT 3300 IMPORTING {from}"), "OK");
    nodes[0].connect().transcript(&format!(
        "MSET b 1 {{b}}2 2 => OK\nCLUSTER SETSLOT 3300 MIGRATING {to} => OK\n{} => OK",
        migrate("b")
    ));
    let again: Vec<_> = nodes.drain(..).map(|node| (node.port(), node.kill())).collect();
    nodes.extend(again.iter().map(|(port, launch)| launch.on_port(*port).start()));
    let [mut source, mut target] = [0, 1].map(|n| nodes[n].connect());
    for node in [&mut source, &mut target] {
        wait_until("it is up", || node.text("CLUSTER INFO").contains("state:ok"));
    }
    source.transcript(&format!(
        r#"GET b => -ASK 3300 127.0.0.1:{new}
        GET {{b}}2 => "2"
        MGET b {{b}}2 => -TRYAGAIN…
        CLUSTER SETSLOT 3300 NODE {to} => -ERR Can't assign hashslot 3300…"#
    ));
    target.transcript(&format!(
        r#"GET b => -MOVED 3300 127.0.0.1:{old}
        ASKING => OK
        GET b => "1"
        GET b => -MOVED…
        ASKING => OK
        MGET b {{b}}2 => -TRYAGAIN…
        ASKING => OK
        MULTI => OK
        INCR b => QUEUED
        EXEC => [2]"#
    ));
    source.expect(&migrate("{b}2"), "OK");
    target.transcript(&format!("CLUSTER SETSLOT 3300 NODE {to} => OK\nEXISTS b {{b}}2 => 2"));
    wait_until("the source has heard", || source.call("GET b").to_string().starts_with("-MOVED"));
}

#[test]
fn messages_reach_their_nodes_and_a_lost_slot_takes_its_keys_waits_and_channels_along() {
    let mut nodes = primaries(2, &[]);
    nodes.push(start(&[]));
    add_replica(&nodes[2], &nodes[0]);
    wait_for_agreement(&nodes);
    let [mut first, mut second, mut replica] = [0, 1, 2].map(|n| nodes[n].connect());
    let [mut everywhere, mut in_shard, mut waiter] = [1, 2, 0].map(|n| nodes[n].connect());
    everywhere.call("SUBSCRIBE news");
    in_shard.call("SSUBSCRIBE b");
    second.expect("SSUBSCRIBE b", "-MOVED…");
    first.transcript("PUBLISH news hi => 0\nSPUBLISH b ho => 0\nSET b 1 => OK\nWAIT 1 0 => 1");
    assert_eq!(everywhere.receive().to_string(), r#"["message", "news", "hi"]"#);
    assert_eq!(in_shard.receive().to_string(), r#"["smessage", "b", "ho"]"#);
    replica.transcript("GET b => -MOVED…\nREADONLY => OK\nGET b => \"1\"\nSET b 2 => -MOVED…\nFLUSHALL => -READONLY…");

    waiter.send("BLPOP {b}list 0");
    wait_until("it waits", || first.info("blocked_clients") == "1");
    let [from, to] = [0, 1].map(|n| id_of(&nodes[n]));
    second.transcript(&format!(
        "CLUSTER SETSLOT 3300 IMPORTING {from} => OK\nCLUSTER SETSLOT 3300 NODE {to} => OK"
    ));
    assert!(waiter.receive().to_string().starts_with("-MOVED 3300"));
    assert_eq!(in_shard.receive().to_string(), r#"["sunsubscribe", "b", 0]"#);
    wait_until("the key has gone", || first.int("DBSIZE") + replica.int("DBSIZE") == 0);
    replica.transcript("CLUSTER RESET HARD => OK\nROLE => [\"master\"…");
    assert_eq!(replica.text("CLUSTER NODES").lines().count(), 1);
}
