//! Smaller things that Redis 8.8 and Valkey 9.1 have added.

use amberkv_tests::{Server, assert_survives, wait_until};

#[test]
fn increx_keeps_to_its_bounds_and_sets_an_expiry_once() {
    let server = Server::start(&[]);
    server.connect().transcript(
        r#"INCREX n UBOUND 2 PXAT 4000000000000 ENX => [1, 1]
        INCREX n UBOUND 2 PXAT 5000000000000 ENX => [2, 1]
        INCREX n UBOUND 2 PERSIST => [2, 0]
        PEXPIRETIME n => 4000000000000
        INCREX n BYINT -9 LBOUND 0 SATURATE => [0, -2]
        INCREX f BYFLOAT 2.5 UBOUND 1.5 SATURATE => ["1.5", "1.5"]
        INCREX f => -ERR value is not an integer or out of range
        SET least -9223372036854775808 => OK
        INCREX least LBOUND 5 SATURATE => -ERR applied increment would overflow
        INCREX least PXAT 1 => [-9223372036854775807, 1]
        EXISTS least => 0"#,
    );
    assert_survives(server);
}

#[test]
fn changed_fields_and_overwritten_keys_are_announced() {
    let server = Server::start(&["--notify-keyspace-events", "hocESTIV"]);
    let (mut client, mut listener) = (server.connect(), server.connect());
    listener.call("PSUBSCRIBE __*");
    client.transcript("HSET h a 1 bb 2 => 2\nSET h x => OK");
    let wanted = [
        ("keyevent", "hset", "h"),
        ("subkeyspace", "h", "hset|1:a,2:bb"),
        ("subkeyevent", "hset", "1:h|1:a,2:bb"),
        ("subkeyspaceitem", "h\na", "hset"),
        ("subkeyspaceitem", "h\nbb", "hset"),
        ("subkeyspaceevent", "hset|h", "1:a,2:bb"),
        ("keyevent", "overwritten", "h"),
        ("keyevent", "type_changed", "h"),
    ];
    for (space, subject, text) in wanted {
        let message = listener.receive();
        let parts = message.as_items().unwrap();
        assert_eq!(parts[2].as_bytes().unwrap(), format!("__{space}@0__:{subject}").as_bytes());
        assert_eq!(parts[3].as_bytes().unwrap(), text.as_bytes());
    }
}

#[test]
fn under_lrm_only_a_write_is_a_use() {
    let server = Server::start(&["--maxmemory-policy", "allkeys-lrm"]);
    let mut client = server.connect();
    client.expect("SET k 1", "OK");
    let payload = client.call("DUMP k");
    let words: [&[u8]; 6] =
        [b"RESTORE", b"old", b"0", payload.as_bytes().unwrap(), b"IDLETIME", b"9000"];
    client.call_words(&words);
    client.expect("GET old", r#""1""#);
    assert!(client.int("OBJECT IDLETIME old") >= 9000);
    client.expect("INCR old", "2");
    assert!(client.int("OBJECT IDLETIME old") < 9000);
}

#[test]
fn clients_are_listed_and_closed_by_valkeys_filters() {
    let server = Server::start(&[]);
    let (mut admin, mut ann, mut bob) = (server.connect(), server.connect(), server.connect());
    admin.transcript("CLIENT SETNAME admin => OK\nCLIENT CAPA redirect => OK");
    ann.transcript("CLIENT SETNAME ann => OK\nSELECT 3 => OK\nCLIENT SETINFO LIB-NAME lib => OK");
    bob.transcript("CLIENT SETNAME bob => OK\nMULTI => OK");
    let own_id = admin.int("CLIENT ID");
    // The harness has had a connection of its own.
    wait_until("no other client is left", || admin.info("connected_clients") == "3");
    let cases = [
        ("NAME ann", "ann"),
        ("NOT-NAME ann SKIPME yes", "bob"),
        ("DB 3 LIB-NAME lib", "ann"),
        ("FLAGS x", "bob"),
        ("IP 127.0.0.1 NOT-FLAGS x NOT-DB 3", "admin"),
        (&format!("NOT-ID {own_id} 999 NOT-LIB-NAME lib"), "bob"),
        ("IDLE 9999", ""),
        ("TYPE primary", ""),
    ];
    for (filters, wanted) in cases {
        let list = admin.text(&format!("CLIENT LIST {filters}"));
        let names = Vec::from_iter(list.split(' ').filter_map(|word| word.strip_prefix("name=")));
        assert_eq!(names.join(" "), wanted, "{filters}");
    }
    admin.expect("CLIENT KILL FLAGS z", "-ERR Unknown flags found in the provided filter: z");
    admin.expect("CLIENT KILL NOT-NAME bob", "1");
    assert!(ann.is_closed());
    bob.expect("DISCARD", "OK");
}

#[test]
fn an_error_code_keeps_its_bytes() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    client.call(r#"EVAL "return redis.error_reply('\xff\xfe cause')" 0"#);
    let info = client.call("INFO errorstats");
    assert!(info.as_bytes().unwrap().ends_with(b"errorstat_\xff\xfe:count=1\r\n"), "{info}");
}

#[test]
fn valkeys_reads_and_the_figures_of_producers() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    let sha = client.text("SCRIPT LOAD return");
    client.expect(&format!("SCRIPT SHOW {sha}"), r#""return""#);
    client.transcript("ZADD z 1 a => 1\nZSCAN z 0 NOSCORES => [\"0\", [\"a\"]]");
    client.expect("XGROUP CREATE s g 0 MKSTREAM", "OK");
    client.expect("XCFGSET s IDMP-DURATION 9000", "OK");
    for identity in ["p 1", "p 2", "q 1", "p 1"] {
        client.call(&format!("XADD s IDMP {identity} * n 1"));
    }
    let info = client.call("XINFO STREAM s").to_string();
    let figures = r#""pids-tracked", 2, "iids-tracked", 3, "iids-added", 3, "iids-duplicates", 1"#;
    assert!(info.contains(figures), "{info}");
}
