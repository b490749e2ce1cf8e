//! What the wanted data is, case by case.

use amberkv_tests::log_tools::{aof_tools, converted};
use amberkv_tests::{Server, wait_until};

use super::{BY_DEPLOY, apply, assert_same_data, play};

const LIBRARY: &str =
    r##""#!lua name=lib\nredis.register_function('f', function() return 1 end)""##;

/// After the undo, each must equal a server that got only the commands without a `!`.
const CASES: &[&str] = &[
    "SET a 1; !INCRBY a 100; INCR a; RENAME a b; REWRITE; COPY b c DB 2; MOVE b 3",
    "SADD s 1; SADD t 2; RENAME t u; REWRITE; !SADD s junk; SUNIONSTORE all s u; SMOVE all v 1",
    "RPUSH q 1 2; !LPUSH q junk; LMOVE q p LEFT LEFT; SWAPDB 0 1; SET q other",
    "SET a 1; SELECT 1; SET b 2; !SWAPDB 0 1; SET c 3",
    "SET a 1; SET b 2; SWAPDB 0 4; SET c 3; !SELECT 4; !FLUSHDB; SWAPDB 4 5; SET d 4",
    "SET a 1 PXAT 4102444800000; SET b 2; !RENAME a b; !SET junk 1; !PERSIST b",
    "HSET h a 1 b 2; HPEXPIREAT h 4102444800000 FIELDS 1 a; !DEL h; HSET h c 3",
    "XADD x 1-1 a 1; XGROUP CREATE x g 0; REWRITE; !XGROUP DESTROY x g; XADD x 2-1 b 2",
    "TS.CREATE s; TS.CREATE sums; TS.CREATERULE s sums AGGREGATION sum 10; REWRITE; TS.ADD s 1 1;
     !TS.ADD s 2 100; RENAME s s2; TS.ADD s2 11 1; COPY sums copy",
    r#"JSON.SET j $ '{"n":1}'; !JSON.NUMINCRBY j $.n 5; JSON.SET j $.m 2; ARSET r 3 a; !ARSET r 4 b"#,
    "TDIGEST.CREATE t; TDIGEST.ADD t 1 2 3; REWRITE; !TDIGEST.ADD t 99; TDIGEST.ADD t 4;
     BF.ADD b a; !BF.ADD b junk; CMS.INITBYDIM c 9 2; !CMS.INCRBY c a 5; CMS.INCRBY c a 1",
    "FUNCTION LOAD LIBRARY; REWRITE; !FUNCTION FLUSH",
    "!FUNCTION LOAD LIBRARY",
];

/// The log has the later writes of these as their results.
const CASES_OF_RESULTS: &[&str] = &[
    "SET a 100.25; HSET h f 7 g 1; HPEXPIREAT h 4102444800000 FIELDS 1 g; !FLUSHALL;
     INCRBYFLOAT a 1.5; INCRBYFLOAT a 1.5; SET b 1 KEEPTTL; HINCRBYFLOAT h f -1e1; HINCRBYFLOAT h g 2",
    "HSET h f 1; !HSET h f 50; !HPEXPIREAT h 4102444800000 FIELDS 1 f; HINCRBYFLOAT h f 0.5",
    "SET a 1; !DEL a; !SET b 1; SET a 0 NX; INCR a; SET b 2 XX; SET c 3 NX",
    "TS.ADD s 1 1 LABELS k v; CF.ADD c a; !FLUSHALL; TS.ADD s 2 2; CF.ADD c b; TS.INCRBY t 1 TIMESTAMP 1",
    "SADD s a; !SADD s junk; SPOP s 5",
];

/// A server that has run the case, and one that has not seen its mistake.
fn server_and_twin(case: &str) -> [Server; 2] {
    let script = case.replace("LIBRARY", LIBRARY);
    let good = Vec::from_iter(script.split(';').filter(|line| !line.trim().starts_with('!')));
    [script.clone(), good.join(";")].map(|script| {
        let server = Server::start(&[]);
        play(&server, &script);
        server
    })
}

#[test]
fn keys_are_followed_through_every_way_of_deriving_them() {
    for case in CASES {
        let [server, twin] = server_and_twin(case);
        apply(&server, &BY_DEPLOY, 0);
        assert_same_data(&server, &twin, case);
    }
}

#[test]
fn a_write_that_is_logged_as_its_result_is_worked_out_anew() {
    for case in CASES_OF_RESULTS {
        let [server, twin] = server_and_twin(case);
        let skipped = converted(&["--skip-client-name", "deploy"], server.dir()).start();
        assert_same_data(&skipped, &twin, case);
        apply(&server, &BY_DEPLOY, 0);
        assert_same_data(&server, &twin, case);
    }
}

#[test]
fn a_lock_that_was_granted_stays_and_unpopped_members_are_not_lost_in_silence() {
    let server = Server::start(&[]);
    play(&server, "SET lock old EX 1000; SADD jobs a b; !FLUSHALL");
    play(&server, "SET lock new NX EX 1000; SADD jobs c; SPOP jobs 10");
    let report = apply(&server, &BY_DEPLOY, 1);
    assert!(report["keys"][0]["reason"].as_str().unwrap().contains("SPOP"), "{report}");
    apply(&server, &["--client-name", "deploy", "--skip-failing"], 0);
    server.connect().transcript("GET lock => \"new\"\nSMISMEMBER jobs a b => [1, 1]");
}

#[test]
fn a_filter_takes_back_only_its_share_of_a_command_or_a_flush() {
    let server = Server::start(&[]);
    play(&server, "MSET cart:1 a cart:2 b x c y d; !MSET cart:1 bad x new; !DEL cart:2 y");
    apply(&server, &["--client-name", "deploy", "--match", "cart:*"], 0);
    server.connect().expect("MGET cart:1 cart:2 x y", r#"["a", "b", "new", nil]"#);

    let server = Server::start(&[]);
    play(&server, "MSET cart:1 a x b; SELECT 1; SET cart:2 c; !FLUSHALL");
    apply(&server, &["--command", "flushall", "--match", "cart:*", "--db", "0"], 0);
    server.connect().transcript("KEYS * => [\"cart:1\"]\nSELECT 1 => OK\nDBSIZE => 0");
}

#[test]
fn the_expiry_that_a_mistake_caused_goes_with_it() {
    for records_writers in ["yes", "no"] {
        let server = Server::start(&["--aof-record-writers", records_writers]);
        play(&server, "SET a 1; SET b 2; HSET h f 1 g 2; SET short 1 PX 1");
        play(&server, "PEXPIREAT b 4102444800000; PERSIST b; DEL b; SET b 3");
        play(&server, "PEXPIRE a 1; HPEXPIRE h 1 FIELDS 1 f");
        let mut client = server.connect();
        wait_until("they expire", || client.int("DBSIZE") == 2 && client.int("HLEN h") == 1);
        play(&server, "INCR a");
        apply(&server, &["--command", "pexpireat,hpexpireat"], 0);
        client.transcript("MGET a b short => [\"2\", \"3\", nil]\nHLEN h => 2\nTTL a => -1");
    }
}

#[test]
fn a_flushed_key_that_would_have_expired_stays_gone() {
    let server = Server::start(&[]);
    play(
        &server,
        "!MULTI; !SET kept 1; !SET a 5 PX 30; !SET b 5 PX 30; !FLUSHALL; !SET timer 1 PX 31; !EXEC",
    );
    let mut client = server.connect();
    wait_until("their time passes", || client.int("EXISTS timer") == 0);
    play(&server, "INCR a");
    apply(&server, &["--command", "flushall"], 0);
    client.transcript("MGET kept a b => [\"1\", \"1\", nil]\nTTL a => -1");
}

#[test]
fn a_later_write_that_no_longer_fits_leaves_its_key_alone() {
    let server = Server::start(&[]);
    play(&server, "MSET a 1 b 2 c 3; !FLUSHALL; RPUSH a x; COPY a copy; RPUSH c x; SET c 4");
    let plan = aof_tools(&["undo", "--client-name", "deploy"], server.dir());
    assert!(plan.code == 1 && plan.text().contains("(RPUSH a x) no longer fits"), "{plan:?}");
    assert!(plan.text().contains("add --skip-failing") && !plan.text().contains("busy"));

    let report = apply(&server, &BY_DEPLOY, 1);
    assert!(report["conflicts"] == 2 && report["restored"] == 1, "{report}");
    let mut client = server.connect();
    client.transcript("TYPE a => list\nTYPE copy => list\nMGET b c => [\"2\", \"4\"]");

    let report = apply(&server, &["--client-name", "deploy", "--skip-failing"], 0);
    assert_eq!(report["failed"]["count"], 2);
    client.expect("MGET a copy", r#"["1", "1"]"#);
}
