//! The tools with a stored backup of a cluster, and with mock nodes that misbehave on cue.

use std::fs;
use std::io::{BufReader, ErrorKind, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread;

use amberkv_tests::snapshot_store::{SnapshotStore, assert_fails, rdb_tools, restore};
use amberkv_tests::{Launch, Server, Value, files, run, tool};

const ALL_SLOTS: &str = "1 connected 0-16383";

fn fixture() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("e2e/fixtures/cluster-backup-v2")
}

/// The URL of a cluster of one node. `answer` gets each request as a line. To `CLUSTER NODES` it
/// gives the end of the node's own line, from the config epoch on.
fn mock_node(answer: impl FnMut(&str) -> Vec<u8> + Send + 'static) -> String {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let url = format!("redis://{}", listener.local_addr().unwrap());
    let answer = Arc::new(Mutex::new(answer));
    let reply_to = move |request: Value| {
        let words = request.as_items().unwrap().iter().map(|word| word.as_bytes().unwrap());
        let line = String::from_utf8(words.collect::<Vec<_>>().join(&b' ')).unwrap();
        let bulk = |text: &str| format!("${}\r\n{text}\r\n", text.len()).into_bytes();
        match &*line {
            "PING" => b"+PONG\r\n".into(),
            "HELLO 2" => b"*2\r\n$4\r\nmode\r\n$7\r\ncluster\r\n".into(),
            "INFO server" => bulk("redis_version:7.4.0"),
            "CLUSTER NODES" => {
                let end = String::from_utf8(answer.lock().unwrap()(&line)).unwrap();
                bulk(&format!("{} :0@0 myself,master - 0 0 {end}\n", "a".repeat(40)))
            }
            _ => answer.lock().unwrap()(&line),
        }
    };
    thread::spawn(move || {
        for stream in listener.incoming() {
            let (mut stream, reply_to) = (BufReader::new(stream.unwrap()), reply_to.clone());
            stream.get_ref().set_nodelay(true).unwrap();
            thread::spawn(move || {
                while let Ok(request) = Value::read(&mut stream)
                    && stream.get_mut().write_all(&reply_to(request)).is_ok()
                {}
            });
        }
    });
    url
}

#[test]
fn a_backup_of_format_version_2_restores() {
    assert_eq!(run(rdb_tools().args(["backups", "--verify"]).arg(fixture())).code, 0);
    let folder = Launch::new();
    let report = restore(&fixture(), &folder.dir(), &["--json"]).json();
    assert_eq!((&report["keys"], &report["shards_in_backup"]), (&2.into(), &2.into()));
    let config = fs::read_to_string(folder.dir().join("shard-2/nodes.conf")).unwrap();
    let end = "myself,master - 0 0 2 connected 8000-9999 10001-16383\n\
               vars currentEpoch 2 lastVoteEpoch 0\n";
    let id = report["shards"][1]["node_id"].as_str().unwrap();
    assert!(id.len() == 40 && config.starts_with(id) && config.ends_with(end), "{config}");
    assert_fails(&restore(&fixture(), &folder.dir(), &[]), 2, "has data");
    assert_fails(&restore(&fixture(), &folder.dir(), &["--shard", "3"]), 1, "from 1 to 2");
}

#[test]
fn one_shard_takes_the_place_of_a_node() {
    let folder = Launch::new();
    fs::write(folder.dir().join("nodes.conf"), "the old node").unwrap();
    assert_fails(&restore(&fixture(), &folder.dir(), &["--shard", "1"]), 2, "has data");
    let outcome = restore(&fixture(), &folder.dir(), &["--shard", "1", "--force"]);
    assert!(outcome.text().contains("CLUSTER FORGET"), "{}", outcome.stderr);
    let is_old = |(path, text): (&String, &Vec<u8>)| {
        path.starts_with("replaced-") && text == b"the old node"
    };
    assert!(files(&folder.dir()).iter().any(is_old));
    folder.start().connect().expect("MGET a b", r#"[nil, "2"]"#);
}

#[test]
fn other_commands_take_the_whole_backup_or_the_file_of_one_shard() {
    assert_eq!(run(rdb_tools().args(["check", "--json"]).arg(fixture())).json()["keys"], 2);
    let file = files(&fixture()).into_keys().find(|name| name.contains("shard-2")).unwrap();
    let (file, folder) = (fixture().join(file), Launch::new());
    assert_fails(&restore(&file, &folder.dir(), &["--shard", "2"]), 2, "stands for one dump");
    assert_eq!(restore(&file, &folder.dir(), &[]).code, 0);
    folder.start().connect().expect("MGET a b", r#"["1", nil]"#);
}

#[test]
fn a_backup_fails_if_the_slots_are_not_all_at_rest() {
    let source = Server::start(&[]);
    source.connect().expect("SAVE", "OK");
    let dump = fs::read(source.dir().join("dump.rdb")).unwrap();
    let start = format!("+FULLRESYNC {} 0\r\n${}\r\n", "a".repeat(40), dump.len());
    let cases = [
        (ALL_SLOTS, ALL_SLOTS, None),
        (ALL_SLOTS, "2 connected 0-16383", Some("changed while the backup ran")),
        (ALL_SLOTS, "1 connected 0-16383 [7->-b]", Some("slot 7 is being moved")),
        ("1 connected 0-9 12-16383", ALL_SLOTS, Some("no owner for 2 slots, such as 10")),
        ("1 connected 0-99999", ALL_SLOTS, Some("a bad answer to CLUSTER NODES")),
    ];
    for (mut now, after, cause) in cases {
        let snapshot = [start.as_bytes(), &dump].concat();
        let node = mock_node(move |line| match line {
            "CLUSTER NODES" => now.into(),
            "PSYNC ? -1" => {
                now = after;
                snapshot.clone()
            }
            _ => b"+OK\r\n".into(),
        });
        let store = SnapshotStore::default();
        let outcome = store.try_backup(&node, &[]);
        cause.iter().for_each(|cause| assert_fails(&outcome, 2, cause));
        assert_eq!(store.files().len(), if cause.is_some() { 0 } else { 2 }, "{}", outcome.stderr);
    }
}

#[test]
fn commands_keep_their_order_while_a_cluster_comes_and_goes() {
    let source = Server::start(&[]);
    let pushes: Vec<_> = (0..600).map(|number| format!("RPUSH list {number}")).collect();
    let mut connection = source.connect();
    pushes.iter().for_each(|push| drop(connection.call(push)));

    let applied = Arc::new(Mutex::new(Vec::<String>::new()));
    let (record, mut seen) = (applied.clone(), 0);
    let (mut open, mut is_spoiled) = (None::<Vec<String>>, false);
    let node = mock_node(move |line| {
        seen += 1;
        match (line, &mut open) {
            ("CLUSTER NODES", _) => ALL_SLOTS.into(),
            ("MULTI", _) => {
                (open, is_spoiled) = (Some(Vec::new()), false);
                b"+OK\r\n".into()
            }
            ("EXEC", _) => {
                let queued = open.take().unwrap();
                if is_spoiled {
                    return b"-EXECABORT discarded\r\n".into();
                }
                let reply = format!("*{}\r\n{}", queued.len(), ":1\r\n".repeat(queued.len()));
                record.lock().unwrap().extend(queued);
                reply.into()
            }
            _ if seen % 17 == 0 => {
                is_spoiled = true;
                b"-CLUSTERDOWN not now\r\n".into()
            }
            (_, Some(queued)) => {
                queued.push(line.into());
                b"+QUEUED\r\n".into()
            }
            (_, None) => {
                record.lock().unwrap().push(line.into());
                b":1\r\n".into()
            }
        }
    });
    let outcome = tool("aof-tools", ["replay", source.dir().to_str().unwrap(), "--to", &node]);
    assert_eq!(outcome.code, 0, "{}", outcome.stderr);
    assert_eq!(*applied.lock().unwrap(), pushes);
}

#[test]
fn a_redirection_to_an_address_outside_the_cluster_is_not_followed() {
    let (source, stranger) = (Server::start(&[]), TcpListener::bind("127.0.0.1:0").unwrap());
    source.connect().expect("SET a 1", "OK");
    let moved = format!("-MOVED 15495 {}\r\n", stranger.local_addr().unwrap());
    let node =
        mock_node(move |line| if line == "CLUSTER NODES" { ALL_SLOTS } else { &moved }.into());
    let path = source.dir().to_str().unwrap();
    let outcome = tool("aof-tools", ["replay", path, "--to", &node, "--timeout", "1s"]);
    assert!(outcome.code == 2 && outcome.stderr.contains("(SET a 1): MOVED"), "{}", outcome.stderr);
    stranger.set_nonblocking(true).unwrap();
    assert_eq!(stranger.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}
