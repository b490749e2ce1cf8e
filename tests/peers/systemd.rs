//! The packaged unit against what the server really does. It needs `strace` and `systemd-analyze`.

use std::collections::BTreeSet;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::Command;

use amberkv_tests::group::{Group, NAME, STEADY};
use amberkv_tests::log_tools::rewrite;
use amberkv_tests::replication::wait_for_field;
use amberkv_tests::{Certificates, Launch, Server, free_port, run, wait_for_snapshots, wait_until};

const UNIT: &str = include_str!("../../packaging/amberkv.service");
/// What `strace` prints for a thread that was ended before its registers could be read.
const UNREADABLE_CALL: &str = "???";

/// The calls that `name` stands for: itself, or the members of a group such as `@file-system`.
fn expand(name: &str, calls: &mut BTreeSet<String>) {
    if !name.starts_with('@') {
        calls.insert(name.to_owned());
        return;
    }
    let listed = run(Command::new("systemd-analyze").args(["syscall-filter", name]));
    assert_eq!(listed.code, 0, "{}", listed.stderr);
    let text = listed.text();
    let members = text.lines().skip(1).map(str::trim);
    members
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .for_each(|member| expand(member, calls));
}

/// A server whose threads and children write their system calls to a file.
struct Traced {
    server: Server,
    trace: PathBuf,
}

impl Traced {
    fn start(launch: &Launch) -> Self {
        let trace = launch.dir().with_file_name("trace");
        let output: &str = format!("--output={}", trace.display()).leak();
        let strace = vec!["strace", "--follow-forks", "--raw=all", output].leak();
        Self { server: launch.under(strace).start(), trace }
    }

    fn calls(&self) -> BTreeSet<String> {
        let trace = fs::read_to_string(&self.trace).unwrap();
        let names =
            trace.lines().filter_map(|line| line.split_whitespace().nth(1)?.split_once('('));
        let names = names.map(|(name, _)| name.to_owned());
        names.filter(|name| name != UNREADABLE_CALL).collect()
    }

    fn stop(mut self) -> BTreeSet<String> {
        self.server.connect().send("SHUTDOWN SAVE");
        assert!(self.server.wait().success(), "{}", self.server.output());
        self.calls()
    }
}

fn calls_of_a_primary_and_its_replica() -> BTreeSet<String> {
    let files = Certificates::generate();
    let [ca, certificate, key] =
        ["ca.crt", "server.crt", "server.key"].map(|name| files.path(name));
    let tls = format!("tls-ca-cert-file {ca}\ntls-cert-file {certificate}\ntls-key-file {key}\n");
    let [tls_port, metrics_port] = [free_port(), free_port()];
    let launch = Launch::new().config(format!(
        "{tls}tls-port {tls_port}\nmetrics-port {metrics_port}\nunixsocket kv.sock\n\
         unixsocketperm 660\nunixsocketgroup {}\npidfile kv.pid\naclfile users.acl\n\
         enable-debug-command yes\nappendfsync always\nio-threads 2\n",
        run(Command::new("id").arg("-gn")).text().trim()
    ));
    fs::write(launch.dir().join("users.acl"), "").unwrap();
    let primary = Traced::start(&launch);
    let mut c = primary.server.connect();
    let commands = [
        "SETRANGE large 50000000 x",
        "SET k v PX 1",
        "EVAL \"return redis.call('INCR', 'n')\" 0",
        "SAVE",
        "BGSAVE",
        "BGREWRITEAOF",
        "DEBUG RELOAD",
        "CONFIG SET appendonly no",
        "CONFIG SET appendonly yes",
        "CONFIG REWRITE",
        "ACL GENPASS",
        "ACL SAVE",
        "ACL LOAD",
        "MEMORY PURGE",
        "INFO everything",
    ];
    for command in commands {
        let reply = c.call(command).to_string();
        assert!(!reply.starts_with('-'), "{command} gave {reply}");
        wait_for_snapshots(&mut c);
    }
    wait_until("it looks for huge pages", || primary.calls().contains("mincore"));
    c.expect("UNLINK large", "1");

    let mut scraper = TcpStream::connect(("127.0.0.1", metrics_port)).unwrap();
    scraper.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    scraper.read_to_end(&mut Vec::new()).unwrap();

    let replica =
        Traced::start(&Launch::new().config(format!("{tls}tls-replication yes\nappendonly no")));
    let mut r = replica.server.connect();
    r.transcript(&format!("SET old v => OK\n REPLICAOF localhost {tls_port} => OK"));
    wait_until("the replica has synced", || r.info("master_link_status") == "up");

    let mut calls = replica.stop();
    calls.extend(primary.stop());
    calls.extend(Traced::start(&launch).stop());
    calls
}

fn calls_of_a_cluster_node() -> BTreeSet<String> {
    let launch = Launch::new();
    let node = Traced::start(&launch.args(&[
        "--cluster-enabled",
        "yes",
        "--cluster-port",
        &free_port().to_string(),
    ]));
    node.server
        .connect()
        .transcript("CLUSTER ADDSLOTSRANGE 0 16383 => OK\n CLUSTER SAVECONFIG => OK");
    node.stop()
}

/// A member that fetches a snapshot, follows, leads, and hands over as it shuts down.
fn calls_of_a_member() -> BTreeSet<String> {
    let group = Group::start(2, &STEADY);
    let member = Traced::start(&Launch::new().args(&[["--group-name", NAME], STEADY].concat()));
    let port = member.server.port();
    group.connect(0).transcript(&format!(
        "{} localhost:{port} => OK\n SET k 1 => OK\n FAILOVER TO localhost {port} => OK",
        group.create_command()
    ));
    wait_for_field(&member.server, "group_state", "leading");
    let mut c = member.server.connect();
    c.expect("INCR k", "2");
    rewrite(&mut c);
    member.stop()
}

#[test]
fn the_unit_allows_every_system_call_that_the_server_makes() {
    let mut allowed = BTreeSet::new();
    let filters = UNIT.lines().filter_map(|line| line.strip_prefix("SystemCallFilter="));
    filters.flat_map(str::split_whitespace).for_each(|name| expand(name, &mut allowed));

    let mut made = calls_of_a_primary_and_its_replica();
    made.extend(calls_of_a_cluster_node());
    made.extend(calls_of_a_member());
    assert!(made.contains("fdatasync") && made.contains("close_range"), "{made:?}");
    assert_eq!(made.difference(&allowed).collect::<Vec<_>>(), Vec::<&String>::new());
}
