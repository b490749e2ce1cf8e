//! Pending entries that `XNACK` releases and `XREADGROUP … CLAIM` takes over.

use std::fs;

use amberkv_tests::{Connection, Launch, Server, assert_survives, wait_until};

/// The stream `s` has entries 1 to 5, of which the consumer `c` of the group `g` has read 4.
fn with_pending_entries(server: &Server) -> Connection {
    let mut client = server.connect();
    (1..=5).for_each(|id| client.expect(&format!("XADD s {id} n {id}"), &format!("\"{id}-0\"")));
    client.expect("XGROUP CREATE s g 0", "OK");
    client.expect("XREADGROUP GROUP g c COUNT 4 STREAMS s >", "[[…");
    client
}

/// Runs `XREADGROUP`, and gives the ID and the earlier deliveries of each entry.
fn claim(client: &mut Connection, options: &str) -> String {
    let reply = client.call(&format!("XREADGROUP GROUP g d {options} STREAMS s >"));
    let Some([stream]) = reply.as_items() else { return reply.to_string() };
    let entries = stream.as_items().unwrap()[1].as_items().unwrap().iter();
    let entries = entries.map(|entry| entry.as_items().unwrap());
    Vec::from_iter(entries.map(|entry| format!("{}x{}", entry[0], entry[3])))
        .join(" ")
        .replace('"', "")
}

#[test]
fn released_entries_belong_to_no_consumer_in_the_log_and_in_every_version_of_dump() {
    for version in ["auto", "9", "10", "13", "80"] {
        let server = Server::start(&["--rdb-version", version]);
        let mut client = with_pending_entries(&server);
        client.transcript(
            r#"XNACK s g FAIL IDS 2 3 1 => 2
            XGROUP DELCONSUMER s g "" => 0
            XCLAIM s g "" 0 2 TIME 0 JUSTID => ["2-0"]"#,
        );
        let payload = client.call("DUMP s");
        let words: [&[u8]; 5] = [b"RESTORE", b"s", b"0", payload.as_bytes().unwrap(), b"REPLACE"];
        assert_eq!(client.call_words(&words).to_string(), "OK");
        client.expect(r#"XGROUP DELCONSUMER s g """#, "1");

        let server = server.stop().start();
        let mut client = server.connect();
        client.transcript(
            r#"XPENDING s g => [3, "1-0", "4-0", [["c", "1"]]]
            XPENDING s g IDLE 99999999999999 - + 9 => [["1-0", "", -1, 1], ["3-0", "", -1, 1]]
            XINFO GROUPS s => [["name", "g", "consumers", 1, "pending", 3, …"#,
        );
        assert_eq!(claim(&mut client, "COUNT 2 CLAIM 3600000"), "3-0x1 1-0x1", "{version}");
    }
}

#[test]
fn an_older_log_still_drops_released_entries_with_the_nameless_consumer() {
    let releases = [
        "XGROUP CREATECONSUMER s g _;XCLAIM s g _ 0 1-0 TIME 0 RETRYCOUNT 1 FORCE JUSTID",
        "XDEL s 1;XNACK s g FAIL IDS 1 1",
    ];
    for release in releases {
        let lines = format!(
            "XADD s 1 n 1;XGROUP CREATE s g 0;XCLAIM s g c 0 1 FORCE;{release};XGROUP DELCONSUMER s g _"
        );
        let mut log = Vec::new();
        for line in lines.split(';') {
            let words = Vec::from_iter(line.split(' ').map(|word| word.trim_matches('_')));
            amber_resp::write_command(&mut log, &words);
        }
        let launch = Launch::new().args(&["--appendonly", "yes"]);
        fs::write(launch.dir().join("appendonly.aof"), log).unwrap();
        let server = launch.start();
        server
            .connect()
            .expect("XINFO GROUPS s", r#"[["name", "g", "consumers", 1, "pending", 0, …"#);
    }
}

#[test]
fn a_reader_takes_idle_entries_before_new_ones() {
    let server = Server::start(&[]);
    let mut client = with_pending_entries(&server);
    client.transcript(
        r#"XCLAIM s g c 0 3 IDLE 9000000 JUSTID => ["3-0"]
        XCLAIM s g c 0 1 2 IDLE 8000000 JUSTID => ["1-0", "2-0"]
        XDEL s 1 => 1
        XREAD CLAIM 1 STREAMS s 0 => -ERR The CLAIM option is only supported by XREADGROUP…
        COMMAND GETKEYS XREADGROUP GROUP g d CLAIM 1 STREAMS s > => ["s"]"#,
    );
    assert_eq!(claim(&mut client, "COUNT 1 CLAIM 3600000"), "3-0x1");
    assert_eq!(claim(&mut client, "CLAIM 3600000"), "2-0x1 5-0x0");
    client.expect("XPENDING s g", r#"[5, "1-0", "5-0", [["c", "2"], ["d", "3"]]]"#);
    assert_survives(server);
}

#[test]
fn a_waiting_reader_gets_an_entry_that_is_released_or_becomes_idle() {
    let server = Server::start(&[]);
    let mut client = with_pending_entries(&server);
    client.expect("XDEL s 5", "1");
    for (change, id) in
        [("XNACK s g FAIL IDS 1 2", "2-0"), ("XCLAIM s g c 0 3 IDLE 3599950", "3-0")]
    {
        let mut reader = server.connect();
        reader.send("XREADGROUP GROUP g d BLOCK 0 CLAIM 3600000 STREAMS s >");
        wait_until("the reader waits", || client.info("blocked_clients") == "1");
        client.call(change);
        let reply = reader.receive().to_string();
        assert!(reply.starts_with(&format!(r#"[["s", [["{id}""#)), "{reply}");
    }
}

#[test]
fn a_group_never_counts_more_entries_than_were_added() {
    let server = Server::start(&[]);
    let mut client = with_pending_entries(&server);
    client.expect("XADD s LIMIT 0 * a b", "-ERR syntax error, LIMIT cannot be used without…");
    for line in ["XGROUP SETID s g 1 ENTRIESREAD 9", "XREADGROUP GROUP g c COUNT 1 STREAMS s >"] {
        client.call(line);
        let groups = client.call("XINFO GROUPS s").to_string();
        assert!(groups.ends_with(r#""entries-read", 5, "lag", 0]]"#), "{groups}");
    }
    assert_survives(server);
}
