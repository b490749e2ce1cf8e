//! The stream commands that are newer than Redis 7.4, beside the servers that have them.

use amberkv_tests::{Connection, Launch, Peer, contents};

const DELETIONS: &str = "
    XGROUP CREATE s g 0
    XGROUP CREATE s h 0
    XREADGROUP GROUP g c COUNT 8 STREAMS s >
    XREADGROUP GROUP h c COUNT 7 STREAMS s >
    XACK s h 1 2 3 4
    XACKDEL s g ACKED IDS 4 1 5 9 1
    XACKDEL s none IDS 1 2
    XDELEX s ACKED IDS 3 2 9 99
    XDELEX s DELREF IDS 2 6 99
    XDELEX s IDS 1 8
    XACKDEL s g DELREF IDS 1 8
    XACK s g 2 4
    XTRIM s MAXLEN 0 ACKED
    XADD s DELREF MINID 4 10 n 10
    XNACK s g FAIL IDS 2 7 9
    XCLAIM s g d 3600000 7
";

fn run_deletions(client: &mut Connection) -> Vec<String> {
    let additions = (1..=9).map(|id| format!("XADD s {id} n {id}"));
    let lines = additions.chain(DELETIONS.trim().lines().map(str::to_owned));
    lines.map(|line| format!("{line} => {}", client.call(&line))).collect()
}

#[test]
fn newer_deletions_are_answered_as_by_redis_8_and_logged_for_redis_7() {
    let (amber, redis) = (Launch::new().start(), Launch::new().peer(Peer::Redis88).start());
    let mut client = amber.connect();
    assert_eq!(run_deletions(&mut client), run_deletions(&mut redis.connect()));

    // An older server has held what was released under this name.
    client.expect(r#"XGROUP CREATECONSUMER s g """#, "1");
    let in_memory = contents(&mut client);
    let old_redis = amber.stop().peer(Peer::Redis72).args(&["--appendonly", "yes"]).start();
    assert_eq!(contents(&mut old_redis.connect()), in_memory);
}

#[test]
fn an_older_redis_gets_entries_read_as_it_was_capped() {
    let amber = Launch::new().args(&["--appendonly", "yes"]).start();
    let mut client = amber.connect();
    client.transcript(
        "XGROUP CREATE s g 0 ENTRIESREAD 7 MKSTREAM => OK
         XGROUP CREATE s h 0 => OK
         XGROUP SETID s h 0 ENTRIESREAD 7 => OK",
    );
    let groups = client.call("XINFO GROUPS s");
    let redis = amber.stop().peer(Peer::Redis74).start();
    assert_eq!(redis.connect().call("XINFO GROUPS s"), groups);
}

#[test]
fn entries_that_redis_released_have_no_consumer_here() {
    for files in [["--appendonly", "yes"], ["--appendonly", "no"]] {
        let ours = Launch::new().args(&files);
        let redis = ours.peer(Peer::Redis88).start();
        redis.connect().transcript(
            r#"XADD s 1 n 1 => "1-0"
            XADD s 2 n 2 => "2-0"
            XADD s 3 n 3 => "3-0"
            XGROUP CREATE s g 0 => OK
            XREADGROUP GROUP g "" STREAMS s > => [[…
            XNACK s g FAIL IDS 2 3 1 => 2
            SAVE => OK"#,
        );
        redis.stop();
        let amber = ours.start();
        amber.connect().transcript(
            r#"XGROUP DELCONSUMER s g "" => 1
            XREADGROUP GROUP g c CLAIM 1 STREAMS s > => [["s", [["3-0", …
            XPENDING s g => [2, "1-0", "3-0", [["c", "2"]]]"#,
        );
    }
}

#[test]
fn idempotency_keys_pass_to_redis_and_back() {
    const ADDITION: &str = "XADD s IDMP producer key * n 1";
    for peer in [Peer::Redis86, Peer::Redis88] {
        for files in [["--appendonly", "yes"], ["--appendonly", "no"]] {
            let ours = Launch::new().args(&files);
            let amber = ours.start();
            let mut client = amber.connect();
            client.expect("XGROUP CREATE s g 0 MKSTREAM", "OK");
            client.expect("XCFGSET s IDMP-DURATION 86400", "OK");
            let id = client.call(ADDITION);
            client.expect("SAVE", "OK");
            amber.stop();

            for launch in [ours.peer(peer), ours] {
                let server = launch.start();
                let mut client = server.connect();
                assert_eq!(client.call(ADDITION), id, "{launch:?}");
                client.expect("XLEN s", "1");
                client.expect("SAVE", "OK");
                server.stop();
            }
        }
    }
}
