//! Arrays, against Redis 8.8: replies, notifications, logged forms, payloads and data.

use std::fs;

use amberkv_tests::generator::{CommandTable, Generator, Repertoire, seeds};
use amberkv_tests::{Launch, Peer, Server, assert_same_contents, exact_contents};

use super::{Side, compare};

const SEQUENCES: u64 = 12;
const OTHER_COMMANDS: [&str; 6] = ["del", "copy", "rename", "dump", "restore", "type"];

#[test]
fn arrays_are_answered_logged_and_saved_as_in_redis() {
    let table = CommandTable::of(&mut Server::start(&[]).connect());
    let table = table.only(|name| name.starts_with("ar") || OTHER_COMMANDS.contains(&name));
    let mut generator = Generator::new(table, Repertoire::Everything);
    for seed in seeds(SEQUENCES) {
        let mut args = generator.restart(seed);
        generator.dwell_on("arrays");
        args.extend(["--appendonly", "yes", "--notify-keyspace-events", "Ega"]);
        args.extend(["--enable-debug-command", "yes", "--rdbcompression", "no"]);
        let amber = Server::start(&args);
        let redis = Launch::new().peer(Peer::Redis88).args(&args).start();
        let protocol = if seed % 3 == 0 { 3 } else { 2 };
        let (ours, theirs) = (Side::new(&amber, protocol), Side::new(&redis, protocol));
        if let Err(difference) = compare(&mut generator, ours, theirs) {
            panic!("seed {seed}, RESP{protocol}: {difference}");
        }
        for line in ["DUMP r1", "DUMP r2", "DUMP r3"] {
            assert_eq!(amber.connect().call(line), redis.connect().call(line), "seed {seed}");
        }

        let in_memory = exact_contents(&mut amber.connect());
        amber.connect().expect("SAVE", "OK");
        let (amber, redis) = (amber.stop(), redis.stop());
        assert_eq!(logged(&amber), logged(&redis), "the log of seed {seed}");
        for log in ["yes", "no"] {
            let loader = amber.peer(Peer::Redis88).args(&["--appendonly", log]).start();
            let what = format!("what Redis loaded for seed {seed} under appendonly {log}");
            assert_same_contents(&exact_contents(&mut loader.connect()), &in_memory, &what);
        }
    }
}

/// The commands of arrays in a stopped server's first segment.
fn logged(launch: &Launch) -> Vec<String> {
    let segment = fs::read(launch.dir().join("appendonlydir/appendonly.aof.1.incr.aof")).unwrap();
    let mut rest = &segment[..];
    let mut commands = Vec::new();
    while !rest.is_empty() {
        let mut words = Vec::new();
        let len = match rest[0] {
            b'#' => rest.iter().position(|&byte| byte == b'\n').unwrap() + 1,
            _ => amber_resp::parse_command(rest, &mut words).unwrap().unwrap(),
        };
        if words.first().is_some_and(|name| name.to_ascii_lowercase().starts_with(b"ar")) {
            commands.push(words.join(&b' ').escape_ascii().to_string());
        }
        rest = &rest[len..];
    }
    commands
}
