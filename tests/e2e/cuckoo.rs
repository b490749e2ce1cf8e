//! Cuckoo filters. The known answers are those of Redis 8.8.

use amberkv_tests::{Server, Value, assert_survives};
use fastrand::Rng;

fn items(numbers: std::ops::Range<u32>) -> String {
    Vec::from_iter(numbers.map(|number| format!("it:{number}"))).join(" ")
}

#[test]
fn commands_reply_as_redis_does() {
    let server = Server::start(&[]);
    server.connect().transcript(
        r#"
        CF.RESERVE c 100 => OK
        CF.RESERVE c 100 => -ERR item exists
        CF.SCANDUMP c 0 => [0, nil]
        CF.ADD c a => 1
        CF.ADD c a => 1
        CF.ADDNX c a => 0
        CF.COUNT c a => 2
        CF.DEL c a => 1
        CF.DEL c z => 0
        CF.MEXISTS c a z => [1, 0]
        CF.DEBUG c => "bktsize:2 buckets:64 items:1 deletes:1 filters:1 max_iterations:20 expansion:1"
        CF.COMPACT c => OK
        CF.INFO c => [Size, …
        TYPE c => MBbloomCF
        CF.RESERVE d 1000 expansion 3 bucketsize 3 maxiterations 5 => OK
        CF.DEBUG d => "bktsize:3 buckets:512 items:0 deletes:0 filters:1 max_iterations:5 expansion:4"
        CF.RESERVE e 10 BUCKETSIZE 6 => -Capacity must be in the range…
        CF.RESERVE e 10 BUCKETSIZE 256 => -BUCKETSIZE: value must be in the range [1, 255]
        CF.RESERVE e 10 EXPANSION => -ERR wrong number of arguments…
        CF.INSERT e NOCREATE ITEMS a => -ERR not found
        CF.LOADCHUNK e 1 short => -Invalid header
        CF.LOADCHUNK c 999 abc => -Couldn't load chunk!
        CF.DEL e a => -Not found
        CF.EXISTS e a => 0
        CF.RESERVE full 4 BUCKETSIZE 1 EXPANSION 0 => OK
        CF.INSERT full ITEMS dup dup dup => [1, 1, -1]
        CF.ADD full dup => -Filter is full
        HELLO 3 => …
        CF.INSERT full ITEMS dup => [false]
        CF.INSERTNX e CAPACITY 20 ITEMS a a => [1, 0]
        "#,
    );
    assert_survives(server);
}

#[test]
fn a_filter_has_redis_s_slots_and_is_copied_in_chunks() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    client.expect("CF.RESERVE f 8 BUCKETSIZE 1 EXPANSION 4", "OK");
    client.call(&format!("CF.INSERT f ITEMS {} last final", items(0..60)));
    for number in (0..60).step_by(5) {
        client.expect(&format!("CF.DEL f it:{number}"), "1");
    }
    client.expect("CF.COMPACT f", "OK");
    let mut chunks = Vec::new();
    let mut cursor = "0".to_owned();
    while let Some([next, Value::Bulk(chunk)]) =
        client.call(&format!("CF.SCANDUMP f {cursor}")).as_items()
    {
        cursor = next.to_string();
        let words = [b"CF.LOADCHUNK", &b"copy"[..], cursor.as_bytes(), chunk];
        assert_eq!(client.call_words(&words).to_string(), "OK");
        chunks.push(chunk.to_vec());
    }
    assert_eq!(chunks[1], b"\x82\xc9cS\xce\xf3M\x93");
    assert_eq!(cursor, "169");
    assert_eq!(client.call("DUMP copy"), client.call("DUMP f"));
    assert_survives(server);
}

#[test]
fn no_add_or_delete_loses_another_item() {
    let server = Server::start(&["--cf-max-expansions", "1000"]);
    let mut client = server.connect();
    for (seed, options) in
        ["EXPANSION 0", "BUCKETSIZE 1", "BUCKETSIZE 3 EXPANSION 2"].iter().enumerate()
    {
        let mut rng = Rng::with_seed(seed as u64);
        client.call("DEL f");
        client.expect(&format!("CF.RESERVE f 64 {options}"), "OK");
        let mut present = vec!["first".to_owned()];
        client.expect("CF.ADD f first", "1");
        for step in 0..400 {
            if present.len() > 1 && rng.u32(..400) < step {
                let item = present.swap_remove(rng.usize(..present.len()));
                client.expect(&format!("CF.DEL f {item}"), "1");
            } else if client.call(&format!("CF.ADD f i{step}")).as_int() == Some(1) {
                present.push(format!("i{step}"));
            }
            let found = client.call(&format!("CF.MEXISTS f {}", present.join(" ")));
            assert!(!found.to_string().contains('0'), "{options}: step {step}");
        }
    }
}

#[test]
fn what_settings_and_limits_decided_is_in_the_log() {
    let server = Server::start(&[]);
    server.connect().transcript(
        r#"
        CONFIG SET cf-initial-size 4 cf-bucket-size 1 cf-max-iterations 7 cf-max-expansions 2 => OK
        CF.INSERT f ITEMS dup dup dup => [1, 1, 1]
        CF.DEBUG f => "bktsize:1 buckets:4 items:3 deletes:0 filters:2 max_iterations:7 expansion:1"
        CF.ADD f other => -Maximum expansions reached
        CONFIG SET cf-expansion-factor 32768 maxmemory 50mb => OK
        CF.RESERVE huge 1073741824 => -ERR Insufficient memory to create filter
        CF.INSERT g CAPACITY 4096 ITEMS dup dup dup other => [1, 1, -1, 1]
        CF.ADD g dup => -ERR Insufficient memory
        "#,
    );
    assert_survives(server);
}

#[test]
fn one_command_adds_a_bounded_number_of_tables() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    client.expect("CF.RESERVE f 4 BUCKETSIZE 1 MAXITERATIONS 1", "OK");
    let reply = client.call(&format!("CF.INSERT f ITEMS{}", " dup".repeat(2100)));
    assert!(reply.to_string().ends_with("-1, -1]"));
    assert!(client.text("CF.DEBUG f").contains(" filters:1025 "));
    assert_survives(server);
}
