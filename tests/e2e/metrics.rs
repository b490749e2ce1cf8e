//! `metrics-port`: the metrics, the health check, and what the port refuses.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

use amberkv_tests::log_tools::rewrite;
use amberkv_tests::{
    HANG_TIMEOUT, Launch, Server, free_port, in_private_network, run, tool, wait_for_snapshots,
    wait_until,
};

const MANUAL: &str = include_str!("../../docs/monitoring.md");

#[derive(Clone, Copy)]
pub(crate) struct Port(Ipv4Addr, pub(crate) u16);

impl Port {
    pub(crate) fn free() -> Self {
        Self(Ipv4Addr::LOCALHOST, free_port())
    }

    fn launch(self, launch: &Launch, args: &[&str]) -> Launch {
        launch.args(&[&["--metrics-port", &self.1.to_string()], args].concat())
    }

    fn connect(self) -> TcpStream {
        let stream = TcpStream::connect((self.0, self.1)).unwrap();
        stream.set_read_timeout(Some(HANG_TIMEOUT)).unwrap();
        stream
    }

    fn send(self, request: &str) -> String {
        let mut stream = self.connect();
        stream.write_all(request.as_bytes()).unwrap();
        response(stream)
    }

    pub(crate) fn get(self, path: &str) -> String {
        self.send(&format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n"))
    }

    pub(crate) fn health(self) -> String {
        self.get("/health")
    }

    /// Each sample, by its name after `amberkv_` and its labels.
    pub(crate) fn metrics(self) -> BTreeMap<String, f64> {
        let page = self.get("/metrics");
        assert!(page.starts_with("200 # HELP") && page.ends_with("# EOF"), "{page}");
        let samples = page.lines().filter_map(|line| line.strip_prefix("amberkv_"));
        let samples = samples.map(|sample| sample.rsplit_once(' ').unwrap());
        samples.map(|(name, value)| (name.to_owned(), value.parse().unwrap())).collect()
    }

    #[track_caller]
    pub(crate) fn expect(self, samples: &[(&str, f64)]) {
        let metrics = self.metrics();
        for (name, want) in samples {
            assert_eq!(metrics.get(*name), Some(want), "{name}");
        }
    }
}

/// The status code and the body.
fn response(mut stream: TcpStream) -> String {
    let mut bytes = Vec::new();
    // A server that has left the request unread ends with a reset.
    let end = stream.read_to_end(&mut bytes);
    let text = String::from_utf8(bytes).unwrap();
    let (head, body) = text.split_once("\r\n\r\n").unwrap_or_else(|| panic!("{text} {end:?}"));
    assert!(body.is_empty() || head.contains(&format!("Content-Length: {}\r\n", body.len())));
    format!("{} {body}", head.split(' ').nth(1).unwrap()).trim_end().to_owned()
}

fn start(args: &[&str]) -> (Server, Port) {
    let port = Port::free();
    (port.launch(&Launch::new(), args).start(), port)
}

fn unix_seconds() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as f64 / 1e3
}

#[test]
fn the_counters_follow_the_traffic_and_show_no_secret() {
    let (server, port) = start(&["--requirepass", "secret-word", "--maxmemory", "1gb"]);
    let mut c = server.connect();
    c.transcript(
        r#"AUTH secret-word => OK
           CLIENT SETNAME secret-name => OK
           MSET secret-key secret-value other 1 => OK
           GET secret-key => "secret-value"
           MGET missing absent => [nil, nil]
           INCR secret-key => -ERR…
           INCR => -ERR…
           EVAL "return {err='secret code'}" 0 => -secret…
           SELECT 3 => OK
           SET lasting 1 EX 1000 => OK
           SET fleeting 1 PX 1 => OK"#,
    );
    wait_until("a key expires", || port.metrics()["expired_keys_total"] == 1.0);
    port.expect(&[
        ("clients", 1.0),
        ("connections_total", 1.0),
        ("commands_total", 10.0),
        ("error_replies_total", 3.0),
        (r#"command_calls_total{command="set"}"#, 2.0),
        (r#"command_calls_total{command="client|setname"}"#, 1.0),
        (r#"command_failures_total{command="incr"}"#, 1.0),
        (r#"command_rejections_total{command="incr"}"#, 1.0),
        ("keyspace_hits_total", 1.0),
        ("keyspace_misses_total", 2.0),
        (r#"keys{db="0"}"#, 2.0),
        (r#"keys_expiring{db="0"}"#, 0.0),
        (r#"keys_expiring{db="3"}"#, 1.0),
        ("memory_max_bytes", f64::from(1 << 30)),
        (concat!("build_info{version=\"", env!("CARGO_PKG_VERSION"), "\"}"), 1.0),
    ]);
    let received = port.metrics()["network_received_bytes_total"];
    c.expect("PING", "PONG");
    port.expect(&[("network_received_bytes_total", received + 14.0)]);
    assert!(!port.get("/metrics").contains("secret"));
}

#[test]
fn the_manual_names_exactly_the_metrics_that_are_served() {
    let (server, port) = start(&[]);
    server.connect().expect("SET k 1", "OK");
    let (_member, port_of_member) = start(&["--group-name", "main"]);
    let mut metrics = port.metrics();
    let is_of_group = |name: &String| name.starts_with("group_");
    assert!(!metrics.keys().any(is_of_group), "{metrics:?}");
    metrics.extend(port_of_member.metrics().into_iter().filter(|(name, _)| is_of_group(name)));
    assert!(metrics.values().all(|value| value.is_finite()), "{metrics:?}");
    let without_labels = |name: &str| name.split(['{', '`']).next().unwrap().to_owned();
    let served: BTreeSet<_> = metrics.keys().map(|name| without_labels(name)).collect();
    let is_in_name = |c: char| c.is_ascii_lowercase() || c == '_';
    for word in MANUAL.split_once("## Alerts").unwrap().1.split(|c| !is_in_name(c)) {
        assert!(word.strip_prefix("amberkv_").is_none_or(|name| served.contains(name)), "{word}");
    }

    let tables = MANUAL.split("\n\n").filter(|block| block.starts_with("| Metric |"));
    let rows = tables.flat_map(str::lines);
    let listed = rows.filter_map(|row| row.strip_prefix("| `")).map(without_labels);
    let family = |name: &String| {
        let stem = ["_bucket", "_sum", "_count"].iter().find_map(|end| name.strip_suffix(end));
        stem.unwrap_or(name).to_owned()
    };
    assert_eq!(listed.collect::<BTreeSet<_>>(), served.iter().map(family).collect());
}

#[test]
fn unsynced_writes_are_measured_until_a_sync_that_is_counted() {
    let (server, port) = start(&["--appendfsync", "no", "--aof-record-writers", "no"]);
    let mut c = server.connect();
    c.expect("SET k 1", "OK");
    let logged = "*2\r\n$6\r\nSELECT\r\n$1\r\n0\r\n*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$1\r\n1\r\n";
    port.expect(&[("log_unsynced_bytes", logged.len() as f64), ("log_sync_seconds_count", 0.0)]);
    wait_until("the write ages", || port.metrics()["log_unsynced_age_seconds"] > 0.0);

    c.expect("CONFIG SET appendfsync always", "OK");
    wait_until("it is synced", || port.metrics()["log_unsynced_bytes"] == 0.0);
    c.transcript("INCR k => 2\n INCR k => 3\n INCR k => 4");
    port.expect(&[
        ("log_unsynced_age_seconds", 0.0),
        ("log_sync_seconds_count", 4.0),
        (r#"log_sync_seconds_bucket{le="+Inf"}"#, 4.0),
    ]);
    let metrics = port.metrics();
    let total = metrics["log_sync_seconds_sum"];
    assert!(c.info("aof_fsync_usec").starts_with(&format!("sum={:.0},", total * 1e6)));
    for (name, count) in &metrics {
        let Some(bound) = name.strip_prefix("log_sync_seconds_bucket{le=\"") else { continue };
        let bound: f64 = bound.trim_end_matches("\"}").parse().unwrap();
        assert!(bound <= total || *count == 4.0, "{name} {count}, in {total} s");
    }
    c.expect("CONFIG RESETSTAT", "OK");
    port.expect(&[("log_sync_seconds_count", 0.0)]);
}

#[test]
fn snapshots_and_the_reach_of_history_are_shown() {
    const REACH: &str = "history_start_timestamp_seconds";
    let before = unix_seconds();
    let (server, port) = start(&[]);
    let first = port.metrics()[REACH];
    assert!((before..=unix_seconds()).contains(&first), "{first} after {before}");

    let mut c = server.connect();
    c.transcript("SET k 1 => OK\n BGSAVE => Background…");
    wait_for_snapshots(&mut c);
    wait_until("the clock moves on", || unix_seconds() > first);
    rewrite(&mut c);
    port.expect(&[
        (REACH, first),
        ("save_timestamp_seconds", c.int("LASTSAVE") as f64),
        ("unsaved_changes", 0.0),
        ("save_ok", 1.0),
    ]);
    let metrics = port.metrics();
    for name in ["save_cow_bytes", "rewrite_cow_bytes", "history_size_bytes"] {
        assert!(metrics[name] > 0.0, "{name}");
    }

    let server = server.kill().start();
    port.expect(&[(REACH, first)]);
    server.connect().expect("CONFIG SET aof-history 0", "OK");
    wait_until("the history is given up", || port.metrics()[REACH] > first);
    let reach_ms = (port.metrics()[REACH] * 1e3).round();
    let dump = server.dir().with_file_name("then.rdb");
    let paths = [server.dir(), &dump].map(|path| path.to_str().unwrap());
    let goes_back_to = |ms: f64| {
        tool("aof-tools", ["convert", paths[0], "-o", paths[1], "--until", &ms.to_string()]).code
    };
    assert_ne!(goes_back_to((first * 1e3).round()), 0);
    assert_eq!(goes_back_to(reach_ms), 0);
}

#[test]
fn health_fails_while_the_log_cannot_be_written() {
    let (server, port) = start(&[]);
    let limit_file_size = |limit: &str| {
        let args = [format!("--pid={}", server.pid()), format!("--fsize={limit}:")];
        assert_eq!(run(Command::new("prlimit").args(args)).code, 0);
    };
    assert_eq!(port.health(), "200 OK");
    limit_file_size("50000");
    server.connect().expect(&format!("SET k {}", "v".repeat(60_000)), "-MISCONF…");
    let refusal = "503 MISCONF Errors writing to the AOF file: File too large";
    wait_until("health fails", || port.health().starts_with(refusal));
    port.expect(&[("log_writable", 0.0)]);

    limit_file_size("unlimited");
    wait_until("health returns", || port.health() == "200 OK");
    port.expect(&[("log_writable", 1.0)]);
}

#[test]
fn health_tells_of_a_log_that_is_off_or_has_no_base() {
    let (server, port) = start(&["--appendonly", "no", "--rdb-key-save-delay", "600000000"]);
    assert_eq!(port.health(), "200 OK, with the log off");
    port.expect(&[("log_enabled", 0.0)]);
    server.connect().transcript("SET k 1 => OK\n CONFIG SET appendonly yes => OK");
    assert_eq!(port.health(), "503 STARTING The log is on, and has no base yet");
}

#[test]
fn both_pages_answer_during_a_load() {
    let (server, port) = start(&["--appendonly", "no"]);
    server.connect().expect("SET k 1", "OK");
    let slow = port.launch(&server.stop(), &["--key-load-delay", "600000000"]);
    let _server = slow.start_until("Loaded ").unwrap();
    assert!(port.health().starts_with("503 LOADING"));
    port.expect(&[("loading", 1.0)]);
}

#[test]
fn both_pages_answer_during_a_busy_script() {
    let (server, port) = start(&["--busy-reply-threshold", "10"]);
    let mut runner = server.connect();
    runner.send("EVAL \"redis.call('GET', 'k') while true do end\" 0");
    wait_until("health tells of the script", || port.health().starts_with("503 BUSY"));
    port.expect(&[("clients", 1.0), ("keyspace_misses_total", 1.0)]);
    server.connect().expect("SCRIPT KILL", "OK");
    assert!(runner.receive().to_string().starts_with("-ERR Script killed"));
    assert_eq!(port.health(), "200 OK");
}

#[test]
fn each_kind_of_request_gets_its_status() {
    let (_server, port) = start(&[]);
    let with_headers = |headers: String| format!("GET /health HTTP/1.1\r\n{headers}\r\n");
    let cases = [
        ("a query", "GET /health?probe=1 HTTP/1.0\r\n\r\n".into(), "200 OK"),
        ("another page", "GET / HTTP/1.1\r\n\r\n".into(), "404 The pages are /metrics, "),
        ("another method", "POST /health HTTP/1.1\r\n\r\n".into(), "405 Use GET"),
        ("a Redis client", "*1\r\n$4\r\nPING\r\n".into(), "400 This is metrics-port"),
        ("a long header", with_headers(format!("A: {}\r\n", "a".repeat(9000))), "431 "),
        ("many headers", with_headers("A: a\r\n".repeat(65)), "431 "),
    ];
    for (name, request, want) in cases {
        let got = port.send(&request);
        assert!(got.starts_with(want), "{name}: {got}");
    }
    assert_eq!(port.send("HEAD /metrics HTTP/1.1\r\n\r\n"), "200");
}

#[test]
fn connections_are_limited_and_stalled_ones_are_ended() {
    let (server, port) = start(&[]);
    let stall = |_| {
        let mut stream = port.connect();
        stream.write_all(b"GET /health HTTP/1.1\r\n").unwrap();
        stream
    };
    let stalled: Vec<_> = (0..20).map(stall).collect();
    server.connect().expect("PING", "PONG");
    let responses: Vec<_> = stalled.into_iter().map(response).collect();
    let count = |status| responses.iter().filter(|text| text.starts_with(status)).count();
    assert_eq!([count("408 "), count("503 Too many connections")], [16, 4]);
    wait_until("there is room again", || port.health() == "200 OK");
}

#[test]
fn the_descriptors_of_the_log_are_not_given_to_scrapers() {
    let port = Port::free();
    let server = port.launch(&Launch::new(), &[]).under(&["prlimit", "--nofile=64"]).start();
    assert_eq!(port.health(), "200 OK");
    let clients: Vec<_> = (0..32).map(|_| server.connect()).collect();
    wait_until("scrapers are refused", || port.health() == "503 Too many connections.");
    drop(clients);
    wait_until("there is room again", || port.health() == "200 OK");
}

#[test]
fn protected_mode_keeps_other_machines_out() {
    // A connection to the outer address also comes from that address.
    in_private_network(|outer| {
        let (server, local) = start(&["--bind", "127.0.0.1", &outer.to_string()]);
        let (remote, mut c) = (Port(outer, local.1), server.connect());
        assert!(remote.get("/metrics").starts_with("403 AmberKV is running in protected mode"));
        assert_eq!(local.health(), "200 OK");
        c.expect("CONFIG SET protected-mode no", "OK");
        assert_eq!(remote.health(), "200 OK");
        c.expect("CONFIG SET protected-mode yes requirepass word", "OK");
        assert_eq!(remote.health(), "200 OK");
    });
}

#[test]
fn a_port_that_is_taken_stops_the_server() {
    let taken = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let (port, launch) = (taken.local_addr().unwrap().port().to_string(), Launch::new());
    let dir = launch.dir();
    let place = ["--bind", "127.0.0.1", "--port", "0", "--unixsocket", "socket", "--dir"];
    let args = place.into_iter().chain([dir.to_str().unwrap(), "--metrics-port", &port]);
    let outcome = tool("amberkv", args);
    assert_eq!(outcome.code, 1);
    let has = |text: &str| outcome.stderr.contains(text);
    assert!(has(&format!("127.0.0.1:{port}")) && has("--metrics-port"), "{}", outcome.stderr);
}

#[test]
fn a_replica_is_healthy_only_while_it_follows_its_primary() {
    let primary = Server::start(&amberkv_tests::replication::EAGER);
    let (replica, port) = start(&[]);
    amberkv_tests::replication::attach(&replica, primary.port());
    port.expect(&[("link_up", 1.0), ("link_halted", 0.0)]);
    assert!(port.health().starts_with("200"), "{}", port.health());
    drop(primary);
    wait_until("it says so", || port.health().contains("MASTERDOWN"));
    port.expect(&[("link_up", 0.0)]);
}
