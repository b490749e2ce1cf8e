//! What all the probabilistic types must do: go on alike from every copy of their data, work with
//! the commands for any key, and withstand spoiled payloads.

use std::fs;

use amber_rdb::payload::with_checksum;
use amberkv_tests::replication::{attach, catch_up};
use amberkv_tests::{Connection, Launch, Server, wait_for_snapshots};
use fastrand::Rng;

const CREATE: &str = "
    BF.RESERVE bf 0.1 8 => OK
    CF.RESERVE cf 16 EXPANSION 2 => OK
    CMS.INITBYDIM cms 5 2 => OK
    TOPK.RESERVE topk 3 2 2 0.9 => OK
    TDIGEST.CREATE tdigest COMPRESSION 10 => OK";
/// Each key is named as its commands are, and comes with its type and its ACL category.
const KEYS: [[&str; 3]; 5] = [
    ["bf", "MBbloom--", "bloom"],
    ["cf", "MBbloomCF", "cuckoo"],
    ["cms", "CMSk-TYPE", "cms"],
    ["topk", "TopK-TYPE", "topk"],
    ["tdigest", "TDIS-TYPE", "tdigest"],
];

fn commands(key: &str, rng: &mut Rng) -> Vec<String> {
    let [a, b] = [rng.u8(..40), rng.u8(..40)];
    let lines = match key {
        "bf" => format!("ADD bf {a};EXISTS bf {b};DEBUG bf;SCANDUMP bf 1"),
        "cf" => {
            format!("INSERT cf ITEMS {a} x{b};DEL cf {b};COUNT cf {a};COMPACT cf;SCANDUMP cf 1")
        }
        "cms" => format!("INCRBY cms {a} {b};MERGE cms 1 cms;QUERY cms {b};INFO cms"),
        "topk" => {
            format!("ADD topk {a} {b};INCRBY topk {b} {a};COUNT topk {a};LIST topk WITHCOUNT")
        }
        _ => format!(
            "ADD tdigest {a}.{b} {b} -{a};QUANTILE tdigest 0 0.{a} 1;CDF tdigest {b};\
             REVRANK tdigest {a};BYRANK tdigest {b};TRIMMED_MEAN tdigest 0.1 0.9"
        ),
    };
    lines.split(';').map(|line| format!("{key}.{line}")).collect()
}

/// Uses every key, and returns the replies.
fn exercise(client: &mut Connection, seed: u64, rounds: usize) -> Vec<String> {
    let mut rng = Rng::with_seed(seed);
    let keys = KEYS.iter().cycle().take(rounds * KEYS.len());
    let lines = Vec::from_iter(keys.flat_map(|[key, ..]| commands(key, &mut rng)));
    lines.iter().map(|line| format!("{line} => {}", client.call(line))).collect()
}

fn payloads(server: &Server) -> [String; 5] {
    let mut client = server.connect();
    KEYS.map(|[key, ..]| client.call(&format!("DUMP {key}")).to_string())
}

fn filled(args: &[&str]) -> Server {
    let server = Server::start(args);
    server.connect().transcript(CREATE);
    exercise(&mut server.connect(), 0, 30);
    server
}

#[test]
fn a_dump_a_replica_and_the_log_after_any_base_go_on_as_memory_does() {
    for is_rdb in ["yes", "no"] {
        let primary =
            filled(&["--aof-use-rdb-preamble", is_rdb, "--repl-diskless-sync-delay", "0"]);
        let mut client = primary.connect();
        // This leaves points of more than one value waiting.
        client.transcript("TDIGEST.MERGE tdigest 1 tdigest => OK\nEXPIRE tdigest 5000 => 1");
        client.transcript("SAVE => OK\nBGREWRITEAOF => Background…");
        wait_for_snapshots(&mut client);
        let elsewhere = Launch::new();
        fs::copy(primary.dir().join("dump.rdb"), elsewhere.dir().join("dump.rdb")).unwrap();
        let replica = Server::start(&[]);
        attach(&replica, primary.port());

        let replies = exercise(&mut client, 1, 30);
        let in_memory = payloads(&primary);
        let loaded = elsewhere.start();
        assert_eq!(exercise(&mut loaded.connect(), 1, 30), replies);
        assert_eq!(payloads(&loaded), in_memory);
        catch_up(&replica, &primary);
        assert_eq!(payloads(&replica), in_memory);
        let restarted = primary.kill().start();
        assert_eq!(payloads(&restarted), in_memory);
        restarted.connect().expect("PERSIST tdigest", "1");
    }
}

#[test]
fn the_commands_for_any_key_work() {
    let server = filled(&["--notify-keyspace-events", "Kd"]);
    let mut client = server.connect();
    let mut watcher = server.connect();
    for [key, kind, category] in KEYS {
        let payload = client.call(&format!("DUMP {key}"));
        client.transcript(&format!(
            r#"SCAN 0 COUNT 99 TYPE {kind} => ["0", ["{key}"]]
             OBJECT ENCODING {key} => "raw"
             COPY {key} copy => 1
             RENAME copy renamed => OK"#
        ));
        assert_eq!(client.call("DUMP renamed"), payload);
        client.expect("UNLINK renamed", "1");
        assert!(client.int(&format!("MEMORY USAGE {key}")) > 50);

        let write = &commands(key, &mut Rng::with_seed(0))[0];
        let event = write.split(' ').next().unwrap().to_lowercase();
        assert!(client.call(&format!("ACL CAT {category}")).to_string().contains(&event));
        client.expect("CONFIG SET maxmemory 1", "OK");
        client.expect(write, "-OOM…");
        client.expect("CONFIG SET maxmemory 0", "OK");

        let mut subscriber = server.connect();
        subscriber.call(&format!("SUBSCRIBE __keyspace@0__:{key}"));
        watcher.expect(&format!("WATCH {key}"), "OK");
        client.call(&if key == "bf" { "BF.ADD bf unseen".into() } else { write.clone() });
        assert!(subscriber.receive().to_string().ends_with(&format!("{event}\"]")));
        watcher.transcript("MULTI => OK\nEXEC => nil");
    }
}

#[test]
fn a_spoiled_payload_is_refused_or_can_be_used_and_saved() {
    let server = filled(&["--rdbcompression", "no", "--maxmemory", "50mb", "--appendonly", "no"]);
    let mut client = server.connect();
    let mut rng = Rng::with_seed(2);
    for [key, ..] in KEYS {
        let original = client.call(&format!("DUMP {key}")).as_bytes().unwrap().to_vec();
        let restore = |client: &mut Connection, payload: &[u8]| {
            let words = [b"RESTORE", key.as_bytes(), b"0", payload, b"REPLACE"];
            client.call_words(&words).to_string() == "OK"
        };
        let mut accepted = 0;
        for _ in 0..200 {
            let mut spoiled = original[..original.len() - 8].to_vec();
            // The type's name comes first, and then the header, which most depends on.
            let end = if rng.bool() { 60.min(spoiled.len()) } else { spoiled.len() };
            for _ in 0..rng.usize(1..3) {
                spoiled[rng.usize(10..end)] = [0, 1, 0x7f, 0xff, rng.u8(..)][rng.usize(..5)];
            }
            if restore(&mut client, &with_checksum(spoiled)) {
                accepted += 1;
                commands(key, &mut rng).iter().for_each(|line| drop(client.call(line)));
                let saved = client.call(&format!("DUMP {key}"));
                assert!(restore(&mut client, saved.as_bytes().unwrap()), "{key}");
                assert_eq!(client.call(&format!("DUMP {key}")), saved);
            }
        }
        assert!((10..200).contains(&accepted), "{accepted} for {key}");
    }
}
