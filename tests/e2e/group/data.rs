//! Every kind of write, blocked clients, expiry and eviction, as the lead moves.

use amberkv_tests::generator::{CommandTable, Generator, Repertoire, seeds};
use amberkv_tests::group::{Group, STEADY};
use amberkv_tests::replication::stir;
use amberkv_tests::{assert_same_contents, exact_contents, settled_contents, wait_until};

#[test]
fn every_kind_of_write_gives_the_same_data_on_all_members_and_in_their_logs() {
    let mut group = Group::form(&STEADY);
    let table = CommandTable::of(&mut group.connect(0));
    let mut generator = Generator::new(table, Repertoire::Everything);
    for seed in seeds(3) {
        let leader = (seed % 3) as usize;
        group.hand_over(leader);
        stir(&group[leader], &mut generator, seed * 3..seed * 3 + 3);
    }
    let read =
        |group: &Group, place| settled_contents(|| exact_contents(&mut group.connect(place)));
    let want = read(&group, group.leader());
    assert!(!want.is_empty());
    group.settle();
    for place in 0..3 {
        assert_same_contents(&read(&group, place), &want, "a member's data");
    }
    for launch in [0, 1, 2].map(|place| group.kill(place)) {
        let alone = launch.args(&[]).start();
        assert_same_contents(&exact_contents(&mut alone.connect()), &want, "a member's log");
    }
}

#[test]
fn queues_and_functions_hold_across_a_failover_and_cached_scripts_do_not() {
    let group = Group::form(&STEADY);
    let [mut c, mut served, mut waiting] = [(); 3].map(|()| group.connect(0));
    served.send("BLMOVE jobs taken LEFT LEFT 0");
    waiting.send("BLPOP later 0");
    wait_until("both are blocked", || c.info("blocked_clients") == "2");
    c.transcript(
        r##"RPUSH jobs first second => 2
        XGROUP CREATE events workers 0 MKSTREAM => OK
        XADD events 1 a b => "1-0"
        XREADGROUP GROUP workers ann STREAMS events > => [["events", [["1-0", ["a", "b"]]]]]
        FUNCTION LOAD "#!lua name=lib\nredis.register_function('count', function() return redis.call('INCR', 'n') end)" => "lib"
        FCALL count 0 => 1"##,
    );
    let sha = c.text("SCRIPT LOAD 'return 1'");
    assert_eq!(served.receive().to_string(), r#""first""#);
    c.transcript("MULTI => OK\nSET never 1 => QUEUED");

    group.hand_over(1);
    assert!(waiting.is_closed() && c.is_closed());
    group.connect(1).transcript(&format!(
        r#"LRANGE taken 0 -1 => ["first"]
        BLPOP jobs 0 => ["jobs", "second"]
        RPUSH later job => 1
        LLEN later => 1
        XPENDING events workers => [1, "1-0", "1-0", [["ann", "1"]]]
        FCALL count 0 => 2
        EXISTS never => 0
        EVALSHA {sha} 0 => -NOSCRIPT…"#
    ));
    group.wait_until_alike();
}

#[test]
fn only_the_leader_expires_and_evicts_and_the_others_follow() {
    let group = Group::form(&STEADY);
    let [mut first, mut second] = [0, 1].map(|place| group.connect(place));
    second.expect("CONFIG SET maxmemory 1 maxmemory-policy volatile-random", "OK");
    first.transcript(
        "DEBUG SET-ACTIVE-EXPIRE 0 => OK
        SET lasting 1 => OK
        SET cached 1 EX 5000 => OK
        SET brief 1 PX 50 => OK",
    );
    let deadline = first.int("PEXPIRETIME cached");
    group.settle();
    group.wait_for_reply(1, "GET brief", "nil");
    assert_eq!(second.int("DBSIZE"), 3);
    assert_eq!(["expired_keys", "evicted_keys"].map(|name| second.info(name)), ["0", "0"]);

    group.hand_over(2);
    (0..3).for_each(|place| group.wait_for_reply(place, "DBSIZE", "2"));
    assert_eq!(group.connect(2).int("PEXPIRETIME cached"), deadline);

    group.hand_over(1);
    second.expect("SET more 1", "-OOM…");
    (0..3).for_each(|place| group.wait_for_reply(place, "KEYS *", r#"["lasting"]"#));
}
