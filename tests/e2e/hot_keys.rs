//! Finding the load: `HOTKEYS`, `CLUSTER SLOT-STATS` and `COMMANDLOG`.

use amberkv_tests::cluster::{form, start_node};
use amberkv_tests::{Server, wait_until};

#[test]
fn hotkeys_ranks_keys_until_it_is_stopped() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    client.transcript(
        r#"HOTKEYS GET => nil
        HOTKEYS START METRICS 1 CPU SLOTS 1 1 => -ERR SLOTS parameter cannot be used…
        HOTKEYS START METRICS 1 NET COUNT 2 => OK
        HOTKEYS RESET => -ERR hotkey tracking session in progress…
        SET a 1 => OK
        MSET b 1 c 2 d 3 => OK
        GET a => "1"
        HOTKEYS STOP => OK
        GET c => "2""#,
    );
    let found = client.call("HOTKEYS GET").to_string();
    assert!(found.starts_with(r#"[["tracking-active", 0, "sample-ratio", 1, "#), "{found}");
    assert!(found.ends_with(r#""by-net-bytes", ["a", 59, "b", 20]]]"#), "{found}");

    client.expect("HOTKEYS START METRICS 1 CPU DURATION 1", "OK");
    wait_until("the session ends", || client.info("hotkeys-tracking-active") == "0");
    client.transcript("HOTKEYS RESET => OK\nHOTKEYS GET => nil");
}

#[test]
fn a_node_counts_the_keys_and_the_traffic_of_its_slots() {
    let nodes = [start_node(None, &[])];
    form(&nodes);
    let mut client = nodes[0].connect();
    client.transcript(
        r#"SET a 1 => OK
        CLUSTER SLOT-STATS ORDERBY key-count LIMIT 2 => [[15495, ["key-count", 1]], [0, ["key-count", 0]]]
        CLUSTER SLOT-STATS ORDERBY cpu-usec => -ERR Unrecognized sort metric for ORDERBY.
        CONFIG SET cluster-slot-stats-enabled net => OK
        HOTKEYS START METRICS 1 NET SLOTS 1 3300 => OK
        SET b 1 => OK
        GET b => "1"
        GET a => "1"
        CLUSTER SLOT-STATS SLOTSRANGE 3300 3300 => [[3300, ["key-count", 1, "network-bytes-in", 47, "network-bytes-out", 12]]]
        SETRANGE b 9999 x => 10000
        CONFIG SET cluster-slot-stats-enabled yes => OK
        CLUSTER SLOT-STATS ORDERBY memory-bytes LIMIT 1 => [[3300, ["key-count", 1, "memory-bytes", 1…"#,
    );
    let found = client.call("HOTKEYS GET").to_string();
    assert!(found.ends_with(r#""by-net-bytes", ["b", 109]]]"#), "{found}");
}

#[test]
fn large_requests_and_replies_are_logged() {
    let server = Server::start(&[
        "--commandlog-request-larger-than",
        "100",
        "--commandlog-reply-larger-than",
        "1000",
        "--slowlog-entry-max-string-len",
        "8",
    ]);
    let mut client = server.connect();
    client.expect("SET small 1", "OK");
    client.expect(&format!("SET k {}", "x".repeat(1000)), "OK");
    client.call("GET k");
    let wanted = [
        ("large-request", r#", 1029, ["SET", "k", "xxxxxxxx... (992 more bytes)"], "#),
        ("large-reply", r#", 1009, ["GET", "k"], "#),
    ];
    for (log, entry) in wanted {
        let entries = client.call(&format!("COMMANDLOG GET -1 {log}")).to_string();
        assert!(entries.contains(entry), "{entries}");
        client.expect(&format!("COMMANDLOG LEN {log}"), "1");
        client.expect(&format!("COMMANDLOG RESET {log}"), "OK");
        client.expect(&format!("COMMANDLOG LEN {log}"), "0");
    }
}
