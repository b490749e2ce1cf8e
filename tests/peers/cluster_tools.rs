//! `backup`, `restore` and `replay` with real clusters. `None` stands for nodes of `amberkv`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Stdio;

use amber_resp::{SLOTS, key_slot};
use amberkv_tests::cluster::{form, join, start_node};
use amberkv_tests::snapshot_store::{SnapshotStore, assert_fails, rdb_tools, restore, url};
use amberkv_tests::{
    Launch, Outcome, Peer, Server, Value, assert_same_contents, contents, run, tool, wait_until,
};

const LIBRARY: &str =
    r##"FUNCTION LOAD "#!lua name=lib\nredis.register_function('one', function() return 1 end)""##;

#[test]
fn a_cluster_of_redis_is_loaded() {
    a_cluster_is_loaded(Some(Peer::Redis88));
}

#[test]
fn a_cluster_of_ours_is_loaded() {
    a_cluster_is_loaded(None);
}

#[test]
fn a_cluster_of_ours_is_backed_up_and_restored() {
    a_cluster_is_backed_up_and_restored(None);
}

#[test]
fn a_cluster_of_redis_is_backed_up_and_restored() {
    a_cluster_is_backed_up_and_restored(Some(Peer::Redis88));
}

fn a_cluster_is_loaded(peer: Option<Peer>) {
    let nodes = start_cluster(peer);
    what_no_cluster_takes_is_refused_beforehand(&nodes);
    a_dump_is_spread_over_the_shards(&nodes);
    a_log_keeps_its_order_around_a_flush(&nodes);
    a_log_follows_a_slot_that_is_being_moved(&nodes);
    a_collection_waits_for_the_end_of_a_move(&nodes);
}

fn a_cluster_is_backed_up_and_restored(peer: Option<Peer>) {
    let (mut nodes, source, store) = (start_cluster(peer), source(), SnapshotStore::default());
    assert_succeeds(&replay("rdb-tools", source.dir(), &nodes[0], &[]));
    the_shards_are_one_backup(&nodes, &store);
    each_node_gets_the_login(&nodes, &store);
    a_cluster_in_motion_is_refused(&nodes, &store);
    drop(nodes.pop());
    assert_stores_nothing(&store, &url(&nodes[0]), "cannot connect to 127.0.0.1:");
    drop(nodes);

    let folder = Launch::new();
    let (dir, last_dir) = (folder.dir().join("all"), folder.dir().join("last"));
    let whole = restore(&store.path(), &dir, &[]);
    assert!(whole.text().contains("CLUSTER MEET"), "{}", whole.stderr);
    let last = restore(&store.path(), &last_dir, &["--shard", "3", "--json"]).json();
    let nodes = [dir.join("shard-1"), dir.join("shard-2"), last_dir]
        .map(|dir| start_node(peer, &["--dir", dir.to_str().unwrap(), "--appendonly", "yes"]));
    join(&nodes);
    assert_holds(&nodes, &source);
    assert_eq!(last["shards"][0]["node_id"], id_of(&nodes[2]));
    assert_ne!(last["shards"][0]["former_node_id"], id_of(&nodes[2]));
    let view = nodes[0].connect().text("CLUSTER NODES");
    let epochs: BTreeSet<_> = view.lines().map(|line| line.split(' ').nth(6).unwrap()).collect();
    assert_eq!(Vec::from_iter(epochs), ["1", "2", "3"]);
}

fn start_cluster(peer: Option<Peer>) -> Vec<Server> {
    let args: &[&str] = if peer.is_some() { &["--repl-diskless-sync-delay", "0"] } else { &[] };
    let nodes: Vec<_> = (0..3).map(|_| start_node(peer, args)).collect();
    form(&nodes);
    nodes
}

/// A lone server that has saved a dump.
fn source() -> Server {
    let server = Server::start(&[]);
    let mut connection = server.connect();
    for number in 0..100 {
        connection.expect(&format!("SET text:{number} {number}"), "OK");
        connection.expect(&format!("RPUSH list:{number} a {number}"), "2");
    }
    connection.expect(LIBRARY, r#""lib""#);
    connection.transcript(
        r#"
        HSET {tag}hash f v                       => 1
        PEXPIREAT {tag}hash 9999999999999        => 1
        SADD odd{}braces a b                     => 2
        ZADD open{brace 1.5 a                    => 1
        XADD stream 1-1 a b                      => "1-1"
        XGROUP CREATE stream group 0             => OK
        XREADGROUP GROUP group me STREAMS stream > => [["stream", …
        SAVE                                     => OK
        "#,
    );
    server
}

/// A lone server whose log and dump have these commands.
fn logged(commands: &str) -> Server {
    let server = Server::start(&[]);
    let mut connection = server.connect();
    for line in commands.split(';').chain(["SAVE"]) {
        let reply = connection.call(line);
        assert!(!matches!(reply, Value::Error(_)), "{line} gave {reply}");
    }
    server
}

fn replay(program: &str, path: &Path, node: &Server, options: &[&str]) -> Outcome {
    tool(program, [&["replay", path.to_str().unwrap(), "--to", &url(node)], options].concat())
}

#[track_caller]
fn assert_succeeds(outcome: &Outcome) {
    assert_eq!(outcome.code, 0, "{}", outcome.stderr);
}

/// Every node has the libraries, and each key is on one node, which serves it.
#[track_caller]
fn assert_holds(nodes: &[Server], source: &Server) {
    let (want, mut got) = (contents(&mut source.connect()), BTreeMap::new());
    let libraries = source.connect().call("FUNCTION LIST WITHCODE");
    for node in nodes {
        assert_eq!(node.connect().call("FUNCTION LIST WITHCODE"), libraries);
        got.extend(contents(&mut node.connect()));
    }
    assert_same_contents(&got, &want, "the cluster");
    assert_eq!(keys_in(nodes), source.connect().int("DBSIZE"));
}

fn keys_in(nodes: &[Server]) -> i64 {
    nodes.iter().map(|node| node.connect().int("DBSIZE")).sum()
}

fn id_of(node: &Server) -> String {
    node.connect().text("CLUSTER MYID")
}

/// A slot that is being moved from its first owner to the next node.
struct Move<'a> {
    slot: u16,
    from: &'a Server,
    to: &'a Server,
}

impl<'a> Move<'a> {
    fn begin(nodes: &'a [Server], key: &str) -> Self {
        let slot = key_slot(key.as_bytes());
        let place = usize::from(slot) * nodes.len() / usize::from(SLOTS);
        let this = Self { slot, from: &nodes[place], to: &nodes[(place + 1) % nodes.len()] };
        this.tell(this.to, &format!("IMPORTING {}", id_of(this.from)));
        this.tell(this.from, &format!("MIGRATING {}", id_of(this.to)));
        this
    }

    fn tell(&self, node: &Server, state: &str) {
        node.connect().expect(&format!("CLUSTER SETSLOT {} {state}", self.slot), "OK");
    }

    fn keys_arrived(&self) -> i64 {
        self.to.connect().int(&format!("CLUSTER COUNTKEYSINSLOT {}", self.slot))
    }

    fn finish(&self) {
        let owner = format!("NODE {}", id_of(self.to));
        [self.to, self.from].into_iter().for_each(|node| self.tell(node, &owner));
    }
}

fn what_no_cluster_takes_is_refused_beforehand(nodes: &[Server]) {
    let cases = [
        ("aof-tools", "SET a 1; MSET a 1 b 2", "(MSET a 1 …) has keys in several slots"),
        ("aof-tools", "SET a 1; MULTI; SET a 2; SET b 2; EXEC", "(SET b 2) is in a transaction"),
        ("aof-tools", "SET a 1; SELECT 2; SET b 1", "`rdb-tools replay --db 0`"),
        ("rdb-tools", "SET a 1; SELECT 2; SET b 1", "has no database 2"),
    ];
    for (program, commands, cause) in cases {
        let outcome = replay(program, logged(commands).dir(), &nodes[0], &[]);
        assert!(outcome.code == 2 && outcome.stderr.contains(cause), "{}", outcome.stderr);
        assert_eq!(keys_in(nodes), 0, "{commands}");
    }
}

fn a_dump_is_spread_over_the_shards(nodes: &[Server]) {
    let source = source();
    let load = |options| replay("rdb-tools", source.dir(), &nodes[1], options);
    assert_eq!(load(&["--json"]).json()["keys"], 204);
    assert_holds(nodes, &source);
    assert!(load(&[]).stderr.contains("already has 205 names"));
    assert_eq!(load(&["--json", "--replace"]).json()["replaced"], 205);
    assert_holds(nodes, &source);
}

fn a_log_keeps_its_order_around_a_flush(nodes: &[Server]) {
    // The pipeline grows long only after many commands have succeeded.
    let pushes = |count| (0..count).map(|n| format!("RPUSH k{} {n};", n % 5)).collect::<String>();
    let transaction = "MULTI; INCR {t}a; RENAME {t}a {t}b; EXEC";
    let source = logged(&format!("{} FLUSHALL; {} {transaction}", pushes(1000), pushes(50)));
    source.connect().expect(LIBRARY, r#""lib""#);
    nodes.iter().for_each(|node| node.connect().expect("FUNCTION FLUSH", "OK"));
    assert_succeeds(&replay("aof-tools", source.dir(), &nodes[2], &[]));
    assert_holds(nodes, &source);

    let refused = replay("aof-tools", logged("SET fine 1; INCR k1").dir(), &nodes[0], &[]);
    assert!(refused.stderr.contains("(INCR k1): WRONGTYPE"), "{}", refused.stderr);
}

fn a_log_follows_a_slot_that_is_being_moved(nodes: &[Server]) {
    assert_succeeds(&replay("aof-tools", logged("SET {m}old >").dir(), &nodes[0], &[]));
    let moving = Move::begin(nodes, "m");
    let appends = (0..300).map(|n| format!("APPEND {{m}}old {n}; APPEND {{m}}new {n};"));
    let source = logged(&(appends.collect::<String>() + "MULTI; INCR {m}n; INCR {m}n; EXEC"));
    assert_succeeds(&replay("aof-tools", source.dir(), &nodes[0], &[]));
    let digits: String = (0..300).map(|n| n.to_string()).collect();
    assert_eq!(moving.from.connect().text("GET {m}old"), format!(">{digits}"));
    moving.from.connect().expect("DEL {m}old", "1");
    moving.finish();
    assert_eq!(moving.to.connect().text("GET {m}new"), digits);
    moving.to.connect().expect("GET {m}n", r#""2""#);
}

fn a_collection_waits_for_the_end_of_a_move(nodes: &[Server]) {
    let (source, moving) = (logged("RPUSH queue a b"), Move::begin(nodes, "queue"));
    let stuck = replay("rdb-tools", source.dir(), &nodes[0], &["--timeout", "1500ms"]);
    assert!(stuck.code == 2 && stuck.stderr.contains("all of --timeout"), "{}", stuck.stderr);
    assert_eq!(moving.keys_arrived(), 0);

    let mut command = rdb_tools();
    command.arg("replay").arg(source.dir()).args(["--to", &url(&nodes[0])]);
    let mut waiting = command.stdout(Stdio::null()).spawn().unwrap();
    wait_until("the draft is built", || moving.keys_arrived() == 1);
    moving.finish();
    assert!(waiting.wait().unwrap().success());
    moving.to.connect().expect("LRANGE queue 0 -1", r#"["a", "b"]"#);
    assert_eq!(moving.keys_arrived(), 1);
}

fn the_shards_are_one_backup(nodes: &[Server], store: &SnapshotStore) {
    store.backup(&url(&nodes[0]), &[]);
    let older = store.listed("name");
    let report = store.try_backup(&url(&nodes[1]), &["--keep-last", "1", "--json"]).json();
    assert_eq!(report["pruned"], serde_json::json!(older));
    assert_eq!(report["stored"]["keys"], 204);
    let shards = report["stored"]["shards"].as_array().unwrap();
    let slots: Vec<_> = shards.iter().map(|shard| shard["slots"].as_str().unwrap()).collect();
    assert_eq!(slots, ["0-5460", "5461-10921", "10922-16383"]);
    assert_eq!(store.files().len(), 4);
    let listing = store.backups(&["--verify", "--max-age", "1h"]);
    assert!(listing.code == 0 && listing.text().contains("from 3 shards"), "{}", listing.text());

    let last = store.path().join(shards[2]["file"].as_str().unwrap());
    let (intact, folder) = (fs::read(&last).unwrap(), Launch::new());
    fs::write(&last, &intact[..intact.len() - 1]).unwrap();
    assert_fails(&store.backups(&["--verify"]), 1, "shard-3.rdb.zst is damaged");
    assert_fails(&restore(&store.path(), &folder.dir().join("new"), &[]), 1, "is damaged");
    assert_eq!(fs::read_dir(folder.dir()).unwrap().count(), 0);
    fs::write(&last, intact).unwrap();

    let streamed = run(rdb_tools().args(["backup", "--from", &url(&nodes[0]), "--to", "-"]));
    assert_fails(&streamed, 2, "--node-only");
    assert_eq!(streamed.stdout, b"");
    let lone = SnapshotStore::default().try_backup(&url(&nodes[0]), &["--node-only", "--json"]);
    assert_eq!(lone.json()["stored"]["keys"], keys_in(&nodes[..1]));
}

fn each_node_gets_the_login(nodes: &[Server], store: &SnapshotStore) {
    let allow = |nodes: &[Server], rules: &str| {
        let line = format!("ACL SETUSER backup {rules}");
        nodes.iter().for_each(|node| node.connect().expect(&line, "OK"));
    };
    let from = url(&nodes[0]).replace("//", "//backup:pass@");
    allow(nodes, "on >pass +psync +replconf");
    assert_stores_nothing(store, &from, "needs +cluster|nodes");
    allow(nodes, "+cluster|nodes");
    store.backup(&from, &[]);
    allow(&nodes[2..], "-psync");
    assert_stores_nothing(store, &from, &format!("{} sends no snapshot", nodes[2].port()));
}

fn a_cluster_in_motion_is_refused(nodes: &[Server], store: &SnapshotStore) {
    let (moving, from) = (Move::begin(nodes, "stray"), url(&nodes[0]));
    assert_stores_nothing(store, &from, &format!("slot {} is being moved", moving.slot));
    moving.to.connect().transcript("ASKING => OK \n SET stray 1 => OK");
    [moving.from, moving.to].into_iter().for_each(|node| moving.tell(node, "STABLE"));
    assert_stores_nothing(store, &from, "has the key \"stray\" but not its slot");
}

#[track_caller]
fn assert_stores_nothing(store: &SnapshotStore, from: &str, cause: &str) {
    let before = store.files();
    assert_fails(&store.try_backup(from, &["--keep-last", "1"]), 2, cause);
    assert_eq!(store.files(), before);
}
