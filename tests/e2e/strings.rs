//! Strings, and the bitmaps and HyperLogLogs that they hold.

use amberkv_tests::{Connection, Server, assert_survives, wait_until};

/// Checks the replies, and that what the commands left behind is kept.
#[track_caller]
fn check(transcript: &str) {
    let server = Server::start(&[]);
    server.connect().transcript(transcript);
    assert_survives(server);
}

#[test]
fn whole_strings() {
    check(
        r#"
        SET a 1 XX => nil
        SET a 1 NX EX 9999 => OK
        SET a 2 KEEPTTL GET => "1"
        SET a 3 EX 0 => -ERR invalid expire time in 'set' command
        SET a 3 NX XX => -ERR syntax error
        SETEX b 9999 "\x00\xff" => OK
        GETEX b PERSIST => "\0\xff"
        TTL b => -1
        MSETNX c 1 a 1 => 0
        MSETNX c 1 d 2 => 1
        GETSET c 3 => "1"
        GETEX c PXAT 99999999999999 => "3"
        GETDEL d => "2"
        RPUSH list x => 1
        SET list y GET => -WRONGTYPE…
        MGET a c d list => ["2", "3", nil, nil]
        "#,
    );
}

#[test]
fn parts_and_counters() {
    check(
        r#"
        APPEND s Hello => 5
        SETRANGE s 6 World => 11
        GETRANGE s -7 -1 => "o\0World"
        SETRANGE s 536870912 x => -ERR string exceeds maximum allowed size…
        MSET x ohmytext y mynewtext => OK
        LCS x y => "mytext"
        INCRBY n 9223372036854775807 => 9223372036854775807
        INCR n => -ERR increment or decrement would overflow
        DECR s => -ERR value is not an integer or out of range
        SET f 10.5 EX 9999 => OK
        INCRBYFLOAT f 0.1 => "10.6"
        INCRBYFLOAT f inf => -ERR increment would produce NaN or Infinity
        "#,
    );
}

#[test]
fn conditions_of_newer_servers() {
    check(
        r#"
        SET a 1 IFEQ 0 => nil
        SET a 1 IFNE 0 => OK
        SET a 2 IFEQ 1 GET EX 9999 => "1"
        SET a 3 IFNE 2 => nil
        MSETEX 2 a 1 b 2 NX => 0
        MSETEX 4 b 1 c 2 d 3 e 4 NX PX 9999999 => 1
        MSETEX 1 b 5 XX KEEPTTL => 1
        MSETEX 2 a 1 => -ERR wrong number of key-value pairs
        DELEX c IFEQ 1 => 0
        DELEX c IFNE 1 => 1
        DELIFEQ d 4 => 0
        DELIFEQ d 3 => 1
        DELEX e => 1
        MGET a b c d e => ["2", "5", nil, nil, nil]
        "#,
    );
}

#[test]
fn bitmaps() {
    check(
        r#"
        SETBIT bits 17 1 => 0
        BITPOS bits 1 => 17
        BITCOUNT bits 0 16 BIT => 0
        BITFIELD fields SET u8 0 250 OVERFLOW SAT INCRBY u8 0 9 OVERFLOW FAIL INCRBY u8 0 1 => [0, 255, nil]
        BITFIELD_RO fields GET i4 #1 => [-1]
        MSET x "\x0f" y "\x33" z "\x55" => OK
        BITOP XOR xor x y z => 1
        BITOP DIFF diff x y z => 1
        BITOP DIFF1 diff1 x y z => 1
        BITOP ANDOR andor x y z => 1
        BITOP ONE one x y z => 1
        MGET xor diff diff1 andor one => ["i", "\x08", "p", "\x07", "h"]
        BITOP DIFF diff x => -ERR BITOP DIFF must be called with at least two source keys.
        BITOP NOT x missing => 0
        EXISTS x => 0
        "#,
    );
}

#[test]
fn hyperloglogs() {
    check(
        r#"
        PFADD few a b c => 1
        PFADD few a => 0
        PFCOUNT few => 3
        PFADD more c d e => 1
        PFCOUNT few more => 5
        PFMERGE all few more => OK
        PFCOUNT all => 5
        EVAL "for n = 1, 9000 do redis.call('PFADD', 'many', n) end" 0 => nil
        STRLEN many => 12304
        SET text HYLL => OK
        PFADD text a => -WRONGTYPE Key is not a valid HyperLogLog string value.
        "#,
    );
}

#[test]
fn a_decrement_that_redis_6_let_wrap_is_replayed_as_it_ran() {
    let launch = amberkv_tests::Launch::new();
    let logged = "*3\r\n$6\r\nDECRBY\r\n$1\r\nk\r\n$20\r\n-9223372036854775808\r\n";
    std::fs::write(launch.dir().join("appendonly.aof"), logged).unwrap();
    launch.start().connect().expect("GET k", r#""-9223372036854775808""#);
}

/// Such a value stays in the memory that its request arrived in.
#[test]
fn a_large_value_is_like_any_other() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut value = vec![0; 5_000_000];
    random.fill(&mut value);
    let used = |client: &mut Connection| {
        let [all, log] = ["used_memory", "mem_not_counted_for_evict"]
            .map(|field| client.info(field).parse::<usize>().unwrap());
        all - log
    };
    let used_before = used(&mut client);
    client.expect("SET kept old PX 500000", "OK");
    client.client.queue(&[&b"SET"[..], b"plain", &value]);
    client.client.queue(&[&b"SET"[..], b"kept", &value, b"KEEPTTL"]);
    client.client.queue(&[&b"SET"[..], b"plain", &value, b"NX"]);
    client.client.queue(&["PING"]);
    for reply in ["OK", "OK", "nil", "PONG"] {
        assert_eq!(client.receive().to_string(), reply);
    }
    wait_until("only the values are left", || used(&mut client) < used_before + 11_000_000);
    assert!(client.int("PTTL kept") > 0);
    assert_eq!(client.int("PTTL plain"), -1);

    client.expect("COPY plain copy", "1");
    client.expect("APPEND plain !", "5000001");
    client.expect("SETRANGE kept 0 ?", "5000000");
    assert!(client.call("GET copy").as_bytes() == Some(&value));
    assert!(client.call("GET plain").as_bytes() == Some(&[&value[..], b"!"].concat()));
    assert!(client.call("GET kept").as_bytes() == Some(&[b"?", &value[1..]].concat()));
    assert_survives(server);
}
