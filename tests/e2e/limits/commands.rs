//! Short requests that ask for much memory or time.

use amber_rdb::crc64;

use super::{capped, lzf_run};

const TOO_LARGE: &str = "-ERR value is out of range, the reply would exceed repeating-reply-limit…";
const MOST: i64 = i64::MAX;

#[test]
fn a_count_beyond_the_data_takes_only_what_there_is() {
    capped(&[]).connect().transcript(&format!(
        r#"
        SADD s m => 1
        HSET h f v => 1
        ZADD z 1 m => 1
        RPUSH l a b => 2
        XADD x 1-1 f v => "1-1"
        XGROUP CREATE x g 0 => OK
        GEOADD geo 0 0 m => 1
        SET k v => OK
        SRANDMEMBER s {MOST} => ["m"]
        HRANDFIELD h {MOST} => ["f"]
        ZRANDMEMBER z {MOST} => ["m"]
        SCAN 0 COUNT {MOST} TYPE set => ["0", ["s"]]
        SSCAN s 0 COUNT {MOST} => ["0", ["m"]]
        HSCAN h 0 COUNT {MOST} => ["0", ["f", "v"]]
        ZSCAN z 0 COUNT {MOST} => ["0", ["m", "1"]]
        GETRANGE k 0 {MOST} => "v"
        BITCOUNT k 0 {MOST} BIT => 5
        LRANGE l 0 {MOST} => ["a", "b"]
        LPOS l b COUNT {MOST} MAXLEN {MOST} => [1]
        SORT l ALPHA LIMIT 0 {MOST} => ["a", "b"]
        SINTERCARD 1 s LIMIT {MOST} => 1
        ZRANGE z 0 1 BYSCORE LIMIT 0 {MOST} => ["m"]
        GEOSEARCH geo FROMMEMBER m BYRADIUS 1 km COUNT {MOST} => ["m"]
        XRANGE x - + COUNT {MOST} => [["1-1", ["f", "v"]]]
        XREADGROUP GROUP g c COUNT {MOST} STREAMS x > => [["x", [["1-1", ["f", "v"]]]]]
        XPENDING x g - + {MOST} => [["1-1", "c", …
        XAUTOCLAIM x g d 0 0 COUNT 100000000000 JUSTID => ["0-0", ["1-1"], []]
        XINFO STREAM x FULL COUNT {MOST} => ["length", 1, …
        SLOWLOG GET {MOST} => […
        ACL LOG {MOST} => []
        LPOP l 1 => ["a"]
        LMPOP 1 l LEFT COUNT {MOST} => ["l", ["b"]]
        ZPOPMIN z {MOST} => ["m", "1"]
        SPOP s {MOST} => ["m"]
        ZUNION 2000000000 z => -ERR syntax error
        SINTERCARD 2000000000 s => -ERR Number of keys can't be greater…
        LMPOP 2000000000 l LEFT => -ERR syntax error
        HTTL h FIELDS 2000000000 f => -ERR …
        ACL GENPASS 2000000000 => -ERR ACL GENPASS argument must be…
        "#
    ));
}

#[test]
fn a_value_that_cannot_be_made_is_refused_and_leaves_no_key() {
    let server = capped(&[]);
    let mut client = server.connect();
    client.transcript(
        "
        SETRANGE k 536870912 x => -ERR string exceeds maximum allowed size (proto-max-bulk-len)
        SETRANGE k 9223372036854775807 x => -ERR string exceeds maximum allowed size…
        SETBIT k 4294967296 1 => -ERR bit offset is not an integer or out of range
        BITFIELD k SET u8 #536870912 1 => -ERR bit offset is not an integer or out of range
        SETRANGE k 536870911 x => -OOM there is no memory for a string of that length
        SETBIT k 4294967295 1 => -OOM there is no memory…
        BITFIELD k INCRBY u8 #536870911 1 => -OOM there is no memory…
        BITFIELD k GET u8 #536870911 => [0]
        BF.RESERVE k 1e-300 1000000000 => -ERR Insufficient memory to create filter
        BF.RESERVE k 0.01 1000000000 => -ERR Insufficient memory to create filter
        BF.INSERT k CAPACITY 1000000000 ITEMS a => -ERR Insufficient memory to create filter
        EXISTS k => 0
        SETRANGE k 20000 x => 20001
        LCS k k => -ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len
        SETRANGE k 536870911 x => -OOM there is no memory…
        STRLEN k => 20001
        CONFIG SET proto-max-bulk-len 16mb => OK
        SETRANGE k 16777216 x => -ERR string exceeds maximum allowed size…
        ",
    );
    let mut payload = [&[0][..], &lzf_run(1 << 20), &[11, 0]].concat();
    payload.extend(crc64::checksum(&payload).to_le_bytes());
    assert_eq!(
        client.call_words(&[b"RESTORE".as_slice(), b"new", b"0", &payload]).to_string(),
        "-ERR the payload expands to a string of 276824065 bytes, which exceeds proto-max-bulk-len"
    );
}

#[test]
fn a_reply_that_repeats_a_value_is_bounded() {
    let server = capped(&[]);
    let mut client = server.connect();
    let big = "x".repeat(100_000);
    client.transcript(&format!(
        r#"
        SET k {big} => OK
        SADD s {big} => 1
        SADD uneven {big} small => 2
        HSET h f {big} => 1
        ZADD z 1 {big} => 1
        XADD x 1-1 f {big} => "1-1"
        RPUSH l 1 => 1
        SET of:1 {big} => OK
        SRANDMEMBER s -{MOST} => {TOO_LARGE}
        SRANDMEMBER s -10000 => {TOO_LARGE}
        ZRANDMEMBER z -10000 => {TOO_LARGE}
        HRANDFIELD h -10000 WITHVALUES => {TOO_LARGE}
        SRANDMEMBER s -5000 => -OOM there is no memory for that reply: ask for less
        CONFIG SET repeating-reply-limit 1mb => OK
        SRANDMEMBER uneven -10000 => {TOO_LARGE}
        "#
    ));
    let many = |words: &str| format!(" {words}").repeat(5000);
    for request in [
        format!("MGET{}", many("k")),
        format!("HMGET h{}", many("f")),
        format!("XREAD STREAMS{}{}", many("x"), many("0")),
        format!("SORT l{}", many("GET of:*")),
        format!("SORT l{} STORE l", many("GET of:*")),
    ] {
        client.expect(&request, TOO_LARGE);
    }
    client.transcript("LLEN l => 1 \n SETRANGE k 2000000 x => 2000001");
    assert_eq!(client.call("MGET k").as_items().map(<[_]>::len), Some(1));

    client.transcript("MULTI => OK \n GET k => QUEUED \n GET k => QUEUED \n INCR n => QUEUED");
    let replies = client.call("EXEC");
    let [first, second, write] = replies.as_items().unwrap() else { panic!("not three replies") };
    assert_eq!((first.as_bytes().map(<[u8]>::len), write.as_int()), (Some(2_000_001), Some(1)));
    assert!(second.to_string().contains("repeating-reply-limit"));
}

#[test]
fn a_reply_that_repeats_a_groups_entries_is_refused_with_nothing_changed() {
    let server = capped(&[]);
    let mut client = server.connect();
    let (big, many) = ("x".repeat(2 << 20), |word: &str| format!(" {word}").repeat(10_000));
    let (ids, keys, histories) = (many("1-1"), many("x"), many("0"));
    client.transcript(&format!(
        r#"
        XADD x 1-1 f {big} => "1-1"
        XGROUP CREATE x g 0 => OK
        XCLAIM x g c 0{ids} FORCE => {TOO_LARGE}
        XREADGROUP GROUP g c STREAMS x{keys} >{histories} => {TOO_LARGE}
        XINFO CONSUMERS x g => []
        XREADGROUP GROUP g c STREAMS x x x > 0 0 => [["x", [["1-1", …
        XCLAIM x g c 0 1-1 1-1 => [["1-1", …
        CONFIG SET repeating-reply-limit 1mb => OK
        XCLAIM x g c 0{ids} JUSTID => ["1-1", "1-1", …
        XCLAIM x g c 0 1-1 => [["1-1", …
        XREADGROUP GROUP g c STREAMS x x 0 > => [["x", [["1-1", …
        XREADGROUP GROUP g c STREAMS x x 0 0 => {TOO_LARGE}
        "#
    ));
}

/// Trying every way to share the name among the stars would never end.
#[test]
fn a_pattern_of_many_stars_is_answered() {
    let server = capped(&[]);
    let (mut client, mut subscriber) = (server.connect(), server.connect());
    let (name, pattern) = ("a".repeat(5000), "a*".repeat(500) + "b");
    subscriber.call(&format!("PSUBSCRIBE {pattern}"));
    client.transcript(&format!(
        r#"
        SADD {name} {name} => 1
        KEYS {pattern} => []
        SCAN 0 MATCH {pattern} => ["0", []]
        SSCAN {name} 0 MATCH {pattern} => ["0", []]
        PUBLISH {name} text => 0
        PUBLISH {name}b text => 1
        ACL SETUSER ann on >secret +@all ~{pattern} &{pattern} => OK
        AUTH ann secret => OK
        EXISTS {name} => -NOPERM…
        PUBLISH {name} text => -NOPERM…
        EXISTS {name}b => 0
        "#
    ));
}

#[test]
fn a_pattern_with_a_long_stretch_after_a_star_is_refused() {
    let stretch = "a".repeat(1024);
    let refused = "-ERR the pattern has over 1024 bytes after a '*' (glob-backtrack-limit)…";
    capped(&[]).connect().transcript(&format!(
        r#"
        HSET {stretch}a f v => 1
        KEYS *{stretch} => ["aaa…
        KEYS {stretch}a* => ["aaa…
        KEYS *{stretch}b => {refused}
        SCAN 0 MATCH *[{stretch}] => {refused}
        HSCAN {stretch}a 0 MATCH *{stretch}b => {refused}
        PSUBSCRIBE fine *{stretch}b => {refused}
        PUBSUB NUMPAT => 0
        PUBSUB CHANNELS *{stretch}b => {refused}
        FUNCTION LIST LIBRARYNAME *{stretch}b => {refused}
        CONFIG SET glob-backtrack-limit 2kb => OK
        KEYS *{stretch}b => []
        "#
    ));
}
