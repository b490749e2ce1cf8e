//! Top-k sketches. The known answers are those of Redis 8.8.

use amber_rdb::payload::with_checksum;
use amberkv_tests::{Server, assert_survives};

#[test]
fn commands_reply_as_redis_does() {
    let server = Server::start(&["--maxmemory", "50mb"]);
    server.connect().transcript(
        r#"
        TOPK.RESERVE t 4 6 3 1 => OK
        TOPK.ADD t w14 w1 w0 w2 w20 w8 w6 w2 w6 w1 w0 w0 w0 w0 w1 => [nil, nil, nil, nil, "w1", "w2", "w20", "w8", nil, "w14", nil, nil, nil, nil, nil]
        TOPK.INCRBY t w9 8 w13 13 w17 9 w15 11 => ["w6", "w2", "w1", "w0"]
        TOPK.LIST t WITHCOUNT => ["w13", 13, "w15", 11, "w17", 8, "w9", 7]
        TOPK.QUERY t w9 w0 => [1, 0]
        TOPK.COUNT t w0 w1 w3 w9 => [5, 1, 0, 7]
        TOPK.LIST t COUNTS => -WITHCOUNT keyword expected
        TYPE t => TopK-TYPE
        TOPK.RESERVE t 3 => -TopK: key already exists
        TOPK.RESERVE u 3 => OK
        TOPK.INFO u => [k, 3, width, 8, depth, 7, decay, "0.9"]
        TOPK.INCRBY u a 2 b 100001 c 1 => [nil, -TopK: increment must be an integer greater or equal to 0 and smaller or equal to 100,000, -TopK: not added, as an earlier increment is invalid]
        TOPK.LIST u => ["a"]
        TOPK.RESERVE v 3 8 7 1.1 => -TopK: invalid decay value…
        TOPK.RESERVE v 3 8 => -ERR wrong number of arguments…
        TOPK.RESERVE v 4294967295 => -TopK: Insufficient memory to create the key
        TOPK.RESERVE v 1 4294967295 4294967295 1 => -TopK: Insufficient memory to create the key
        TOPK.ADD v a => -TopK: key does not exist
        "#,
    );
    assert_survives(server);
}

#[test]
fn an_item_that_loses_its_first_draws_still_gets_in() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    client.transcript("TOPK.RESERVE t 1 1 1 0.9 => OK\nTOPK.INCRBY t old 40 => [nil]");
    client.call(&format!("TOPK.ADD t{}", " new".repeat(2000)));
    // What a log replays to must never change, so the count is fixed.
    client.expect("TOPK.LIST t WITHCOUNT", r#"["new", 1197]"#);
}

#[test]
fn an_item_with_a_zero_byte_is_saved_whole_and_found_if_redis_cut_it() {
    let server = Server::start(&[]);
    server.connect().transcript(
        r#"
        TOPK.RESERVE t 2 50 2 0.9 => OK
        TOPK.INCRBY t "a\x00b" 5 "" 2 => [nil, nil]
        "#,
    );
    let server = assert_survives(server);
    let mut client = server.connect();
    client.expect(r#"TOPK.QUERY t "a\x00b" "" a"#, "[1, 1, 0]");

    client.expect("CONFIG SET rdbcompression no", "OK");
    let payload = client.call("DUMP t").as_bytes().unwrap().to_vec();
    let place = payload.windows(5).position(|name| name == b"\x04a\0b\0").unwrap();
    let cut = [&payload[..place], b"\x02a\0", &payload[place + 5..payload.len() - 8]].concat();
    client.call_words(&[&b"RESTORE"[..], b"cut", b"0", &with_checksum(cut)]);
    client.expect("TOPK.LIST cut WITHCOUNT", r#"["a", 5, "", 2]"#);
    client.expect(r#"TOPK.ADD cut "a\x00b""#, "[nil]");
    client.expect("TOPK.LIST cut WITHCOUNT", r#"["a", 6, "", 2]"#);
}
