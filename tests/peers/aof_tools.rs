//! `aof-tools` on the logs of real servers, and real servers on what it writes.

use amberkv_tests::log_tools::{aof_tools, commands_of, converted, find_logged, logged, rewrite};
use amberkv_tests::{Connection, Launch, Peer, Server, tool, unix_millis, wait_until};

fn start(peer: Peer, args: &[&str]) -> Server {
    let args = [&["--appendonly", "yes", "--appendfsync", "always"], args].concat();
    Launch::new().peer(peer).args(&args).start()
}

#[test]
fn a_flush_is_undone_in_the_log_of_every_peer() {
    for (peer, preamble) in Peer::ALL.into_iter().flat_map(|peer| [(peer, "yes"), (peer, "no")]) {
        let server = start(peer, &["--aof-use-rdb-preamble", preamble]);
        let mut client = server.connect();
        (0..100).for_each(|n| client.expect(&format!("SET old:{n} {n}"), "OK"));
        rewrite(&mut client);
        (100..200).for_each(|n| client.expect(&format!("SET old:{n} {n} EX 1000"), "OK"));
        client.transcript("RENAME old:0 renamed => OK\nFLUSHALL => OK");
        (0..50).for_each(|n| client.expect(&format!("SET new:{n} {n}"), "OK"));

        let summary = aof_tools(&["--json"], server.dir()).json();
        assert!(summary["verdict"] == "clean" && summary["loaded"] == true, "{peer:?}: {summary}");
        let id = summary["flushes"][0]["id"].as_str().unwrap();
        for (selector, keys) in [("--before", "200"), ("--skip", "250")] {
            converted(&[selector, id], server.dir()).start().connect().expect("DBSIZE", keys);
        }
        let history = commands_of(&logged(&["history", "renamed"], server.dir()));
        assert_eq!(history, ["RENAME old:0 renamed", "FLUSHALL"], "{peer:?}");
        let outcome = aof_tools(&["convert", "--until", "now", "-o", "unwritten"], server.dir());
        assert!(outcome.code == 2 && outcome.stderr.contains("no timestamps"), "{outcome:?}");
    }
}

#[test]
fn timestamps_of_peers_reach_a_second() {
    // A peer stamps its log by a cached clock, which may lag behind the true one.
    let wait_for_next_second = |client: &mut Connection| {
        let second = unix_millis() / 1000;
        wait_until("the server's clock is in the next second", || {
            client.info("server_time_usec").parse::<i64>().unwrap() / 1_000_000 > second
        });
    };
    for peer in [Peer::Redis70, Peer::Redis88, Peer::Valkey91] {
        let server = start(peer, &["--aof-timestamp-enabled", "yes"]);
        let mut client = server.connect();
        wait_for_next_second(&mut client);
        client.expect("SET price 10", "OK");
        wait_for_next_second(&mut client);
        client.expect("SET price 0", "OK");
        let time = find_logged("time", "SET price 10", server.dir());
        let restored = converted(&["--until", &time], server.dir()).start();
        restored.connect().expect("GET price", r#""10""#);
    }
}

#[test]
fn check_names_what_only_a_later_redis_has() {
    let server = start(Peer::Redis88, &[]);
    let mut client = server.connect();
    client.expect("VADD vectors VALUES 2 1 0 east", "1");
    let outcome = aof_tools(&["check", "--no-load"], server.dir());
    assert!(outcome.code == 1 && outcome.text().contains("\"VADD\" is unknown"), "{outcome:?}");
    rewrite(&mut client);
    assert_eq!(aof_tools(&["check"], server.dir()).code, 0);
    client.expect("VADD later VALUES 2 0 1 north", "1");
    let rest = converted(&["--skip-failing"], server.dir()).start();
    rest.connect().expect("KEYS *", r#"["vectors"]"#);
}

#[test]
fn peers_start_on_a_converted_folder_with_the_log_on_or_off() {
    let ours = Server::start(&[]);
    ours.connect().transcript("RPUSH list a b => 2\nXADD stream 1-1 f v => \"1-1\"");
    ours.connect().transcript("HSET h f v => 1\nHEXPIRE h 1000 FIELDS 1 f => [1]");
    let targets = [
        (Peer::Redis62, "redis-6.2", false),
        (Peer::Redis72, "redis-7.2", false),
        (Peer::Redis88, "redis-8.8", true),
        (Peer::Valkey91, "valkey-9.1", true),
    ];
    for (peer, target, has_field_ttls) in targets {
        for appendonly in ["yes", "no"] {
            let launch = Launch::new().peer(peer).args(&["--appendonly", appendonly]);
            let dir = launch.dir();
            let line = ["convert", "--format", "aof", "--to", target, "-o", dir.to_str().unwrap()];
            if has_field_ttls {
                assert_eq!(aof_tools(&line, ours.dir()).code, 0);
            } else {
                assert_eq!(aof_tools(&line, ours.dir()).code, 2);
                let dropping = [&line[..], &["--drop", "field-ttl"]].concat();
                assert_eq!(aof_tools(&dropping, ours.dir()).code, 0);
            }
            launch.start().connect().transcript("LLEN list => 2\nXLEN stream => 1\nHLEN h => 1");
        }
    }
}

#[test]
fn a_folder_that_redis_is_logging_to_is_not_replaced() {
    let source = Server::start(&[]);
    let redis = Launch::new().peer(Peer::Redis74).args(&["--appendonly", "yes"]).start();
    let [from, to] = [source.dir(), redis.dir()].map(|folder| folder.to_str().unwrap());
    let outcome = tool("aof-tools", ["convert", from, "--format", "aof", "--force", "-o", to]);
    assert!(outcome.code == 2 && outcome.stderr.contains("in use"), "{}", outcome.stderr);
}
