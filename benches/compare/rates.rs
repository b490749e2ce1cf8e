//! Requests a second, with the log on.

use std::process::Command;
use std::time::{Duration, Instant};

use amberkv_tests::{Certificates, Connection, Peer, free_port, run};

use crate::table::Unit;
use crate::traffic::beside;
use crate::trial::{Log, Trial, timed};
use crate::{data, process};

const POLLING_TIME: Duration = Duration::from_millis(1_500);
const SCRIPT: &str = "redis.call('INCR', KEYS[1]) return redis.call('GET', KEYS[1])";

pub(crate) fn serving(trial: &mut Trial) {
    let server = trial.start(Log::Always);
    benchmark(trial, server.port(), "`SET` at `always`", 50_000, "-d 100 -c 50 -t set");
    benchmark(trial, server.port(), "`SET` at `always`, one client", 4_000, "-d 100 -c 1 -t set");
    let mut writer = server.connect();
    let write = || writer.expect("SET other value", "OK");
    beside(Duration::ZERO, write, || {
        benchmark(trial, server.port(), "`GET` beside a writer at `always`", 20_000, "-c 4 -t get");
    });
    drop(server);

    let server = trial.start(Log::EverySecond);
    let cases = [
        ("`SET`", 100_000, "-t set"),
        ("`GET`", 100_000, "-t get"),
        ("Pipelined `SET`", 1_000_000, "-P 64 -r 1000000 -t set"),
        ("Pipelined `GET`", 1_000_000, "-P 64 -r 1000000 -t get"),
        ("Pipelined `LPUSH`", 500_000, "-P 64 -t lpush"),
        ("Pipelined `HSET`", 500_000, "-P 64 -r 100000 -t hset"),
        ("Pipelined `ZADD`", 300_000, "-P 64 -r 100000 -t zadd"),
    ];
    for (label, requests, options) in cases {
        benchmark(trial, server.port(), label, requests, &format!("-d 100 -c 50 {options}"));
    }
}

pub(crate) fn threads(trial: &mut Trial) {
    let files = Certificates::generate();
    let [authority, certificate, key] =
        ["ca.crt", "server.crt", "server.key"].map(|name| files.path(name));
    for threads in ["1", "2"] {
        let tls_port = free_port();
        let args = [
            ["--appendonly", "yes"],
            ["--auto-aof-rewrite-percentage", "0"],
            ["--io-threads", threads],
            ["--tls-port", &tls_port.to_string()],
            ["--tls-auth-clients", "no"],
            ["--tls-ca-cert-file", &authority],
            ["--tls-cert-file", &certificate],
            ["--tls-key-file", &key],
        ];
        let server = trial.start_with(args.as_flattened());
        let tls = format!(" --tls --cacert {authority}");
        for (way, port, options) in [("", server.port(), ""), (" over TLS", tls_port, &tls)] {
            for (name, requests, pipeline) in
                [("`SET`", 40_000, 1), ("Pipelined `SET`", 400_000, 64)]
            {
                let label = format!("{name}{way}, `io-threads {threads}`");
                let arguments = format!("-d 100 -c 50 -r 100000 -P {pipeline} -t set{options}");
                benchmark(trial, port, &label, requests, &arguments);
            }
        }
    }
}

pub(crate) fn connections(trial: &mut Trial) {
    let (server, count) = (trial.start(Log::EverySecond), trial.scaled(10_000));
    server.connect().expect("SET greeting hello", "OK");
    let before = process::resident(&server);
    // Waiting for a reply on each keeps the listen queue from overflowing.
    let open = |_| {
        let mut connection = server.connect();
        connection.expect("PING", "PONG");
        connection
    };
    let (mut connections, time) = timed(|| (0..count).map(open).collect::<Vec<Connection>>());
    trial.record("Connect and `PING`", count as f64 / time.as_secs_f64(), Unit::PerSecond);

    let (began, mut requests) = (Instant::now(), 0);
    while began.elapsed() < POLLING_TIME {
        connections.iter_mut().for_each(|connection| connection.send("GET greeting"));
        connections.iter_mut().for_each(|connection| data::accept_replies(connection, 1));
        requests += count;
    }
    trial.record("`GET`", requests as f64 / began.elapsed().as_secs_f64(), Unit::PerSecond);
    let added = process::resident(&server).saturating_sub(before);
    trial.record("Resident for each", added as f64 / count as f64, Unit::Bytes);
}

pub(crate) fn large_values(trial: &mut Trial) {
    let server = trial.start(Log::EverySecond);
    benchmark(trial, server.port(), "`SET`", 600, "-c 4 -d 1000000 -r 20 -t set");
    benchmark(trial, server.port(), "`GET`", 1_500, "-c 4 -d 1000000 -r 20 -t get");
    trial.record_memory("Peak memory, for 20 keys", process::peak_resident(&server));
}

pub(crate) fn commands(trial: &mut Trial) {
    let server = trial.start(Log::EverySecond);
    let mut connection = server.connect();
    for number in 1..=1_000 {
        assert_eq!(connection.int(&format!("RPUSH list element:{number}")), number);
        assert_eq!(connection.int(&format!("ZADD board {number}.5 player:{number}")), 1);
    }
    connection.expect("XGROUP CREATE stream group $ MKSTREAM", "OK");
    let sha = connection.text(&format!("SCRIPT LOAD \"{SCRIPT}\""));
    let cases = [
        ("`LRANGE` of 100", 100_000, "LRANGE list 400 499"),
        ("`ZRANGE` of 100", 100_000, "ZRANGE board 400 499"),
        ("`ZRANGE` of 100 with scores", 40_000, "ZRANGE board 400 499 WITHSCORES"),
        ("`XADD`", 400_000, "XADD stream * sensor __rand_int__ state ok"),
        ("`XREADGROUP` of 1", 200_000, "XREADGROUP GROUP group reader COUNT 1 STREAMS stream >"),
        ("`EVALSHA` with two calls", 200_000, &format!("EVALSHA {sha} 1 count:__rand_int__")),
    ];
    for (label, requests, command) in cases {
        benchmark(
            trial,
            server.port(),
            label,
            requests,
            &format!("-c 50 -P 16 -r 100000 {command}"),
        );
    }
}

/// Runs `redis-benchmark`, which fails at the first error reply.
pub(crate) fn benchmark(
    trial: &mut Trial,
    port: u16,
    label: &str,
    requests: usize,
    arguments: &str,
) {
    let (port, requests) = (port.to_string(), trial.scaled(requests).to_string());
    let outcome = run(Command::new(Peer::Redis88.program("redis-benchmark"))
        .args(["-h", "127.0.0.1", "-p", &port, "-n", &requests, "--csv"])
        .args(arguments.split(' ')));
    assert_eq!(outcome.code, 0, "{label}: {}", outcome.stderr);
    let csv = outcome.text();
    let rate = csv.lines().last().and_then(|row| row.split("\",\"").nth(1)?.parse().ok());
    trial.record(label, rate.unwrap_or_else(|| panic!("no rate in {csv}")), Unit::PerSecond);
}
