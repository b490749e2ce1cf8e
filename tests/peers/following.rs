//! Following a log, with real servers on either side.

use std::process::{Child, Command, Stdio};

use amberkv_tests::log_tools::{find_logged, rewrite};
use amberkv_tests::{Launch, Peer, Server, binary, run, wait_until};

struct Follower(Child);

impl Follower {
    fn start(source: &Server, target: &Server) -> Self {
        let mut replay = Command::new(binary("aof-tools"));
        replay.args([
            "replay",
            "--follow",
            "--to",
            &format!("redis://127.0.0.1:{}", target.port()),
        ]);
        Self(replay.arg(source.dir()).stderr(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[track_caller]
fn count_to(number: i64, source: &Server, target: &Server) {
    assert_eq!(source.connect().int("INCR n"), number);
    let want = number.to_string();
    wait_until("the target has it", || {
        target.connect().call("GET n").as_bytes() == Some(want.as_bytes())
    });
}

#[test]
fn a_log_of_redis_is_followed_through_a_rewrite_and_resumed() {
    let source = Launch::new().peer(Peer::Redis72).args(&["--appendonly", "yes"]).start();
    let target = Launch::new().peer(Peer::Valkey91).start();
    let follower = Follower::start(&source, &target);
    count_to(1, &source, &target);
    rewrite(&mut source.connect());
    count_to(2, &source, &target);
    drop(follower);
    source.connect().transcript("SWAPDB 0 1 => OK\nSET n 3 => OK");
    let _follower = Follower::start(&source, &target);
    count_to(4, &source, &target);
    target.connect().transcript("SELECT 1 => OK\nKEYS * => [\"n\"]\nGET n => \"2\"");
}

#[test]
fn a_server_without_idempotent_streams_gets_their_entries() {
    let (source, target) = (Server::start(&[]), Launch::new().peer(Peer::Redis72).start());
    source.connect().call("XADD s IDMP producer one * f v");
    let _follower = Follower::start(&source, &target);
    count_to(1, &source, &target);
    target.connect().expect("XLEN s", "1");
}

#[test]
fn a_command_is_synced_before_it_is_printed() {
    let server = Server::start(&["--appendfsync", "no"]);
    server.connect().transcript("SET a 1 => OK\nSET b 1 => OK");
    let id = find_logged("id", "SET a", server.dir());
    let mut traced = Command::new("strace");
    traced.args(["-y", "-e", "trace=fdatasync,write"]).arg(binary("aof-tools"));
    let calls = run(traced.args(["cat", "--after", &id]).arg(server.dir())).stderr;
    let place = |call: &str, of: &str| {
        let found = calls.lines().position(|line| line.starts_with(call) && line.contains(of));
        found.unwrap_or_else(|| panic!("no {call} in {calls}"))
    };
    assert!(place("fdatasync(", "incr.aof") < place("write(1", ""), "{calls}");
}
