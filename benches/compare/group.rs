//! A group of three, beside a primary with two replicas whose clients wait for one of them.

use std::time::{Duration, Instant};

use amber_resp::client::Value;
use amber_resp::write_command;
use amberkv_tests::{Connection, Launch, Peer, Server, wait_until};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::data;
use crate::rates::benchmark;
use crate::table::Unit;
use crate::trial::{Log, Trial, timed};

const SETTINGS: [[&str; 2]; 4] = [
    ["--appendonly", "yes"],
    ["--appendfsync", "always"],
    ["--auto-aof-rewrite-percentage", "0"],
    ["--save", ""],
];
const WRITING_TIME: Duration = Duration::from_secs(3);
const OK: &[u8] = b"+OK\r\n";
/// The last number is 1 or 2.
const SYNCED: &[u8] = b"*2\r\n:1\r\n:1\r\n";

/// How a client learns that a second server has synced its write.
#[derive(Clone, Copy, PartialEq)]
enum Waiting {
    /// The reply to `SET` says so.
    NotNeeded,
    /// `WAITAOF` goes in one packet with the `SET`. That saves a round trip, but a replica then
    /// answers before it has synced, and next when it is asked again or after a second.
    Together,
    AfterReply,
}

pub(crate) fn measure(trial: &mut Trial) {
    let mut servers = trial.peer.map_or_else(start_group, start_replicas);
    let port = servers[0].port();
    let ways: &[Waiting] = match trial.peer {
        Some(_) => &[Waiting::Together, Waiting::AfterReply],
        None => &[Waiting::NotNeeded],
    };
    let in_the_faster_way = |clients| {
        let runs = ways.iter().map(|way| write_for_a_while(port, clients, *way));
        runs.max_by_key(Vec::len).expect("there is a way")
    };
    let waits = in_the_faster_way(50);
    trial.record(
        "`SET`, 50 clients",
        waits.len() as f64 / WRITING_TIME.as_secs_f64(),
        Unit::PerSecond,
    );
    let waits = in_the_faster_way(1);
    trial.record_time("`SET`, one client: median", waits[waits.len() / 2]);
    trial.record_time("`SET`, one client: p99", waits[waits.len() * 99 / 100]);
    if trial.peer.is_some() {
        return;
    }
    let lone = trial.start(Log::Always);
    lone.connect().call_words(&[&b"SET"[..], b"key:__rand_int__", &data::value(100)]);
    servers[0].connect().call_words(&[&b"SET"[..], b"key:__rand_int__", &data::value(100)]);
    for (name, requests, pipeline) in [("`GET`", 100_000, 1), ("Pipelined `GET`", 3_000_000, 64)] {
        for (place, port) in [("the leader", port), ("a lone server", lone.port())] {
            benchmark(
                trial,
                port,
                &format!("{name} on {place}"),
                requests,
                &format!("-c 50 -P {pipeline} -t get"),
            );
        }
    }
    let leader = servers.remove(0);
    let ((), outage) = timed(|| {
        leader.kill();
        await_write(&servers);
    });
    trial.record_time("From killing the leader to the next write", outage);
}

/// The leader comes first.
fn start_group() -> Vec<Server> {
    let member =
        |_| Launch::new().args(SETTINGS.as_flattened()).args(&["--group-name", "main"]).start();
    let members = Vec::from_iter((0..3).map(member));
    let addresses =
        Vec::from_iter(members.iter().map(|member| format!("127.0.0.1:{}", member.port())));
    members[0].connect().expect(&format!("GROUP CREATE {}", addresses.join(" ")), "OK");
    members
}

/// The primary comes first.
fn start_replicas(peer: Peer) -> Vec<Server> {
    let server = |_| Launch::new().peer(peer).args(SETTINGS.as_flattened()).start();
    let servers = Vec::from_iter((0..3).map(server));
    let mut primary = servers[0].connect();
    primary.expect("CONFIG SET repl-diskless-sync-delay 0", "OK");
    for replica in &servers[1..] {
        replica.connect().expect(&format!("REPLICAOF 127.0.0.1 {}", servers[0].port()), "OK");
    }
    wait_until("both replicas sync their logs", || {
        primary.expect("SET ready yes", "OK");
        primary
            .call("WAITAOF 1 2 100")
            .as_items()
            .is_some_and(|counts| counts[1].as_int() == Some(2))
    });
    servers
}

/// How long each write took, in ascending order.
fn write_for_a_while(port: u16, clients: usize, waiting: Waiting) -> Vec<Duration> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build();
    let mut waits = runtime.expect("a runtime").block_on(async {
        let end = Instant::now() + WRITING_TIME;
        let writers = (0..clients).map(|client| write_until(end, port, client, waiting));
        JoinSet::from_iter(writers).join_all().await.concat()
    });
    waits.sort();
    waits
}

async fn write_until(end: Instant, port: u16, client: usize, waiting: Waiting) -> Vec<Duration> {
    let (mut set, mut wait) = (Vec::new(), Vec::new());
    write_command(&mut set, &[&b"SET"[..], &data::key(client), &data::value(100)]);
    write_command(&mut wait, &["WAITAOF", "1", "1", "0"]);
    let exchanges = match waiting {
        Waiting::NotNeeded => vec![(set, OK.to_vec())],
        Waiting::Together => vec![([set, wait].concat(), [OK, SYNCED].concat())],
        Waiting::AfterReply => vec![(set, OK.to_vec()), (wait, SYNCED.to_vec())],
    };
    let mut stream = TcpStream::connect(("127.0.0.1", port)).await.expect("the server listens");
    stream.set_nodelay(true).expect("it is a TCP socket");
    let mut reply = Vec::new();
    let mut waits = Vec::new();
    while let began = Instant::now()
        && began < end
    {
        for (request, expected) in &exchanges {
            reply.resize(expected.len(), 0);
            stream.write_all(request).await.expect("the server takes requests");
            stream.read_exact(&mut reply).await.expect("the server answers");
            assert_eq!(reply[0], expected[0], "{}", reply.escape_ascii());
        }
        waits.push(began.elapsed());
    }
    waits
}

fn await_write(members: &[Server]) {
    let mut connections = Vec::from_iter(members.iter().map(Server::connect));
    let writes = |connection: &mut Connection| {
        !matches!(connection.call("SET after failover"), Value::Error(_))
    };
    wait_until("a member takes a write", || connections.iter_mut().any(writes));
}
