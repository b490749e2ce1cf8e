//! Bloom filters. The known answers and the dump are RedisBloom 2.8.20's, for a filter made with
//! `BF.RESERVE seen 0.01 50` and given `item:0` to `item:199`.

use std::fs;

use amberkv_tests::{Connection, Launch, Server, Value, assert_survives};

const REDISBLOOM_DUMP: &[u8] = include_bytes!("../fixtures/redisbloom-2.8.20.rdb");

fn make_known_filter(client: &mut Connection) {
    client.expect("BF.RESERVE seen 0.01 50", "OK");
    let added: i64 = (0..200).map(|number| client.int(&format!("BF.ADD seen item:{number}"))).sum();
    assert_eq!(added, 198);
}

#[track_caller]
fn assert_known_answers(client: &mut Connection, key: &str) {
    let mut found = |prefix: &str, count: usize| -> Vec<usize> {
        let exists =
            |number: &usize| client.int(&format!("BF.EXISTS {key} {prefix}:{number}")) == 1;
        (0..count).filter(exists).collect()
    };
    assert_eq!(found("item", 200).len(), 200);
    assert_eq!(found("other", 1000), [291, 444, 821, 947, 951]);
    for (fact, value) in [("CAPACITY", "[350]"), ("FILTERS", "[3]"), ("ITEMS", "[198]")] {
        client.expect(&format!("BF.INFO {key} {fact}"), value);
    }
}

#[test]
fn a_filter_gives_redisblooms_answers_from_every_file() {
    let server = Server::start(&[]);
    make_known_filter(&mut server.connect());
    assert_known_answers(&mut server.connect(), "seen");
    assert_known_answers(&mut assert_survives(server).connect(), "seen");
}

#[test]
fn redisblooms_dump_loads_and_holds_the_bytes_that_we_write() {
    let launch = Launch::new().args(&["--rdbcompression", "no"]);
    fs::write(launch.dir().join("dump.rdb"), REDISBLOOM_DUMP).unwrap();
    let server = launch.start();
    let mut client = server.connect();
    assert_known_answers(&mut client, "seen");

    client.expect("RENAME seen theirs", "OK");
    make_known_filter(&mut client);
    let ours = client.call("DUMP seen");
    assert_eq!(ours, client.call("DUMP theirs"));
    // A payload is a type byte, the value, and ten bytes of version and checksum.
    let payload = ours.as_bytes().unwrap();
    let value = &payload[1..payload.len() - 10];
    assert!(REDISBLOOM_DUMP.windows(value.len()).any(|window| window == value));
}

#[test]
fn a_filter_is_copied_in_chunks() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    make_known_filter(&mut client);
    let mut cursor = "0".to_owned();
    loop {
        let reply = client.call(&format!("BF.SCANDUMP seen {cursor}"));
        let [next, chunk] = reply.as_items().unwrap() else { panic!("{reply}") };
        if *next == Value::Int(0) {
            break;
        }
        cursor = next.to_string();
        let words = [b"BF.LOADCHUNK", &b"copy"[..], cursor.as_bytes(), chunk.as_bytes().unwrap()];
        assert_eq!(client.call_words(&words).to_string(), "OK");
    }
    client.transcript(
        r#"
        BF.LOADCHUNK new 1 "not a header" => -ERR received bad data
        BF.LOADCHUNK new 9 abcdefgh => -ERR not found
        BF.LOADCHUNK copy 99999 abc => -ERR invalid offset - no link found
        BF.LOADCHUNK copy 2 abc => -ERR invalid offset - no link found
        BF.SCANDUMP copy -5 => [0, ""]
        EXISTS new => 0
        "#,
    );
    assert_known_answers(&mut assert_survives(server).connect(), "copy");
}

#[test]
fn commands_reply_as_redisbloom_documents() {
    let server = Server::start(&[]);
    server.connect().transcript(
        r#"
        BF.MADD f a b a => [1, 1, 0]
        BF.MEXISTS f a c => [1, 0]
        BF.CARD f => 2
        TYPE f => MBbloom--
        BF.INFO f => [Capacity, 100, Size, …
        BF.INFO f expansion => [2]
        BF.DEBUG f => ["size:2", "bytes:144 bits:1152 hashes:8 hashwidth:64 capacity:100 size:2 ratio:0.005"]
        BF.RESERVE rare 1e-9 7 => OK
        BF.DEBUG rare => ["size:0", "bytes:40 bits:320 hashes:31 hashwidth:64 capacity:7 size:0 ratio:5e-10"]
        BF.INFO f colour => -Invalid information value
        BF.RESERVE f 0.1 10 => -ERR item exists
        BF.EXISTS missing a => 0
        BF.CARD missing => 0
        BF.INFO missing => -ERR not found
        BF.INSERT missing NOCREATE ITEMS a => -ERR not found
        BF.INSERT g CAPACITY 2 ERROR 0.001 EXPANSION 4 ITEMS a b c => [1, 1, 1]
        BF.INFO g CAPACITY => [10]
        BF.INSERT fixed CAPACITY 2 NONSCALING ITEMS a b c d => [1, 1, -ERR non scaling filter is full]
        BF.ADD fixed a => 0
        BF.ADD fixed c => -ERR non scaling filter is full
        BF.INFO fixed EXPANSION => [nil]
        COPY f twin => 1
        BF.ADD twin z => 1
        BF.EXISTS f z => 0
        PEXPIREAT twin 99999999999999 => 1
        SET text x => OK
        BF.ADD text a => -WRONGTYPE…
        BF.MADD text a => -WRONGTYPE…
        GET f => -WRONGTYPE…
        HELLO 3 => {…
        BF.MEXISTS f a c => [true, false]
        BF.INFO f ITEMS => {Number of items inserted: 2}
        "#,
    );
    assert_survives(server);
}

#[test]
fn a_bad_plan_makes_no_filter() {
    let server = Server::start(&["--maxmemory", "50mb"]);
    server.connect().transcript(
        "
        BF.RESERVE f 0 10 => -ERR error rate must be in the range…
        BF.RESERVE f 1 10 => -ERR error rate must be in the range…
        BF.RESERVE f often 10 => -ERR bad error rate
        BF.RESERVE f 0.1 0 => -ERR capacity must be in the range…
        BF.RESERVE f 0.1 10 EXPANSION => -ERR no expansion
        BF.RESERVE f 0.1 10 EXPANSION -1 => -ERR expansion must be in the range…
        BF.RESERVE f 0.1 10 NONSCALING EXPANSION 2 => -Nonscaling filters cannot expand
        BF.RESERVE f 0.001 1000000000 => -ERR Insufficient memory to create filter
        BF.INSERT f CAPACITY 10 ITEMS => -ERR wrong number of arguments…
        BF.INSERT f ERROR 2 ITEMS a => -Bad error rate
        BF.INSERT f COLOUR red ITEMS a => -Unknown argument received
        DBSIZE => 0
        ",
    );
}

#[test]
fn the_settings_shape_new_filters_and_not_replayed_ones() {
    let launch = Launch::new().args(&["--appendonly", "yes"]);
    // An earlier release logged the commands as they came.
    let log = "*3\r\n$6\r\nBF.ADD\r\n$3\r\nold\r\n$1\r\na\r\n";
    fs::write(launch.dir().join("appendonly.aof"), log).unwrap();
    let server = launch.config("bf-initial-size 7\nbf-expansion-factor 3\n").start();
    server.connect().transcript(
        r#"
        BF.INFO old CAPACITY => [100]
        CONFIG SET bf-error-rate 1 => -ERR CONFIG SET failed…
        CONFIG SET bf-error-rate 0.5 => OK
        CONFIG GET bf-error-rate => ["bf-error-rate", "0.25"]
        BF.ADD new a => 1
        BF.DEBUG new => ["size:1", "bytes:8 bits:64 hashes:4 hashwidth:64 capacity:7 size:1 ratio:0.125"]
        BF.INSERT fixed NONSCALING ITEMS a => [1]
        BF.RESERVE reserved 0.1 5 => OK
        BF.INFO reserved EXPANSION => [3]
        BF.RESERVE still 0.1 5 NONSCALING => OK
        CONFIG SET bf-expansion-factor 0 bf-initial-size 1 => OK
        BF.MADD one a b => [1, -ERR non scaling filter is full]
        "#,
    );
    assert_survives(server);
}
