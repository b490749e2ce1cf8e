//! `INFO`, `COMMAND`, `MONITOR`, `SLOWLOG`, `LATENCY` and `DEBUG`.

use amberkv_tests::{Connection, Server};

#[test]
fn info_counts_calls_errors_and_keys() {
    let server = Server::start(&[]);
    let mut connection = server.connect();
    for line in ["SET a 1 EX 100", "SET b x", "INCR b", "INCR", "GET a", "GET c"] {
        connection.call(line);
    }
    let incr = connection.info("cmdstat_incr");
    assert!(incr.starts_with("calls=1,") && incr.ends_with("rejected_calls=1,failed_calls=1"));
    assert!(connection.info("db0").starts_with("keys=2,expires=1,"));
    assert!(connection.info("latency_percentiles_usec_get").starts_with("p50="));
    let counts = ["errorstat_ERR", "keyspace_hits", "keyspace_misses"];
    assert_eq!(counts.map(|field| connection.info(field)), ["count=2", "1", "1"]);

    connection.expect("CONFIG RESETSTAT", "OK");
    connection.expect(
        "INFO errorstats CLUSTER",
        r##""# Errorstats\r\n\r\n# Cluster\r\ncluster_enabled:0\r\n""##,
    );
    assert_eq!(connection.info("keyspace_hits"), "0");
}

#[test]
fn command_describes_the_table() {
    Server::start(&[]).connect().transcript(
        r#"
        COMMAND INFO get nothing             => [["get", 2, [readonly, fast], 1, 1, 1, [@read, @string, @fast], [], [["flags", [RO, access], …
        COMMAND INFO mset                    => [["mset", -3, [write, denyoom], 1, -1, 2, …
        COMMAND INFO rename                  => [["rename", 3, [write], 1, 2, 1, …
        COMMAND INFO object|help             => [["object|help", 2, [loading, stale], 0, 0, 0, [@keyspace, @slow], …
        COMMAND GETKEYS ZUNIONSTORE d 2 a b  => ["d", "a", "b"]
        COMMAND GETKEYSANDFLAGS COPY a b     => [["a", [RO, access]], ["b", [OW, update]]]
        COMMAND GETKEYS PING a               => -ERR The command has no key arguments
        COMMAND LIST FILTERBY PATTERN S*G|LEN => ["slowlog|len"]
        "#,
    );
}

#[test]
fn monitor_shows_commands_on_one_line_and_no_password() {
    let server = Server::start(&[]);
    let (mut monitor, mut client) = (server.connect(), server.connect());
    monitor.expect("MONITOR", "OK");
    let script = r#"EVAL "return redis.call('get', 'k')" 0"#;
    for line in [r#"SET k "a\r\n\"\xff""#, "CONFIG GET port", "HELLO 2 AUTH me secret", script] {
        client.call(line);
    }
    for want in [
        r#"] "SET" "k" "a\r\n\"\xff""#,
        r#"] "HELLO" "2" "AUTH" "(redacted)" "(redacted)""#,
        r#"] "EVAL" "return redis.call('get', 'k')" "0""#,
        r#"[0 lua] "get" "k""#,
    ] {
        let line = monitor.receive().to_string();
        assert!(line.ends_with(want), "{line}");
    }
}

fn newest_slow_command(connection: &mut Connection) -> String {
    let entries = connection.call("SLOWLOG GET 1");
    entries.as_items().unwrap()[0].as_items().unwrap()[3].to_string()
}

#[test]
fn the_slow_log_is_bounded_and_holds_no_password() {
    let server = Server::start(&["--slowlog-log-slower-than", "0", "--slowlog-max-len", "2"]);
    let mut connection = server.connect();
    connection.call(&format!("ECHO {}", "x".repeat(130)));
    assert!(newest_slow_command(&mut connection).ends_with(r#"x... (2 more bytes)"]"#));
    connection.call(&format!("DEL{}", " k".repeat(40)));
    assert!(newest_slow_command(&mut connection).ends_with(r#""... (10 more arguments)"]"#));
    connection.call("CONFIG SET maxclients 9 RequirePass secret");
    assert!(newest_slow_command(&mut connection).ends_with(r#""9", "RequirePass", "(redacted)"]"#));
    connection.call("CONFIG SET require-pass secret");
    assert!(newest_slow_command(&mut connection).ends_with(r#""require-pass", "(redacted)"]"#));
    connection.expect("SLOWLOG LEN", "2");
}

#[test]
fn latency_records_a_spike() {
    let args = ["--enable-debug-command", "local", "--latency-monitor-threshold", "20"];
    Server::start(&args).connect().transcript(
        r#"
        DEBUG SLEEP 0.03        => OK
        LATENCY LATEST          => [["command", …
        LATENCY GRAPH command   => "command - high …
        LATENCY HISTOGRAM debug => ["debug", ["calls", 1, "histogram_usec", […
        LATENCY RESET command   => 1
        LATENCY HISTORY command => []
        "#,
    );
}

#[test]
fn debug_is_off_by_default() {
    Server::start(&[]).connect().expect("DEBUG SLEEP 0", "-ERR DEBUG command not allowed.…");
}
