//! The special modes of `redis-cli`, against our server.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use amberkv_tests::{Peer, Server, run};

const PEERS: [Peer; 2] = [Peer::Redis74, Peer::Valkey91];

fn cli(peer: Peer, server: &Server) -> Command {
    let mut cli = Command::new(peer.program("redis-cli"));
    cli.args(["-h", "127.0.0.1", "-p", &server.port().to_string()]);
    cli
}

#[track_caller]
fn printed(command: &mut Command) -> String {
    let outcome = run(command);
    assert_eq!((outcome.code, &*outcome.stderr), (0, ""), "{command:?}");
    outcome.text()
}

/// Seven keys, of which `text` is the larger string and the one most used.
fn filled() -> Server {
    let server = Server::start(&["--maxmemory-policy", "allkeys-lfu", "--lfu-log-factor", "0"]);
    let mut client = server.connect();
    client.transcript(
        r#"SET small 1 => OK
           SETRANGE text 4999 x => 5000
           RPUSH list a b c => 3
           SADD set a b => 2
           HSET hash f v => 1
           ZADD zset 1 a 2 b 3 c 4 d => 4
           XADD stream 1-1 f v => "1-1""#,
    );
    (0..50).for_each(|_| client.expect("STRLEN text", "5000"));
    server
}

#[test]
fn the_biggest_and_hottest_keys_are_found() {
    let server = filled();
    let bytes = server.connect().int("MEMORY USAGE text");
    let cases = [
        ("--bigkeys", r#"string found "text" has 5000 bytes"#),
        ("--bigkeys", r#"list found "list" has 3 items"#),
        ("--bigkeys", r#" set found "set" has 2 members"#),
        ("--bigkeys", r#"hash found "hash" has 1 fields"#),
        ("--bigkeys", r#"zset found "zset" has 4 members"#),
        ("--bigkeys", r#"stream found "stream" has 1 entries"#),
        ("--memkeys", &format!(r#"string found "text" has {bytes} bytes"#)),
    ];
    for peer in PEERS {
        // Some versions put a second pair of quotes around a key.
        let report = |mode| printed(cli(peer, &server).arg(mode)).replace('\'', "");
        for (mode, want) in cases {
            let report = report(mode);
            assert!(
                report.contains("Sampled 7 keys") && report.contains(want),
                "{peer:?}: {report}"
            );
        }
        let report = report("--hotkeys");
        let hottest = report.lines().find(|line| line.starts_with("hot key found"));
        assert!(hottest.is_some_and(|line| line.ends_with(r#""text""#)), "{peer:?}: {report}");
    }
}

#[test]
fn what_is_piped_in_is_scanned() {
    for peer in PEERS {
        let (server, mut commands) = (Server::start(&[]), b"SET typed 1\r\n".to_vec());
        let mut keys = Vec::from_iter((0..2000).map(|n| format!("key:{n}")));
        keys.iter().for_each(|key| amber_resp::write_command(&mut commands, &["SET", key, "v"]));
        let input = server.dir().join("commands");
        fs::write(&input, commands).unwrap();
        let report = printed(cli(peer, &server).arg("--pipe").stdin(File::open(input).unwrap()));
        assert!(report.ends_with("errors: 0, replies: 2001\n"), "{peer:?}: {report}");

        let scanned = printed(cli(peer, &server).args(["--scan", "--pattern", "key:*"]));
        let mut scanned = Vec::from_iter(scanned.lines());
        scanned.sort_unstable();
        keys.sort_unstable();
        assert_eq!(scanned, keys, "{peer:?}");
    }
}

#[test]
fn stat_shows_keys_memory_and_clients() {
    for peer in PEERS {
        let server = filled();
        let mut stat = cli(peer, &server);
        let mut stat = stat.args(["--stat", "-i", "0.001"]).stdout(Stdio::piped()).spawn().unwrap();
        // After two lines of headings, and once the client that filled the server is gone.
        let mut rows = BufReader::new(stat.stdout.take().unwrap()).lines().take(5000);
        let row = rows.find_map(|row| {
            let cells = Vec::from_iter(row.ok()?.split_whitespace().map(String::from));
            (cells.get(2)? == "1").then_some(cells)
        });
        stat.kill().unwrap();
        stat.wait().unwrap();
        let row = row.expect("a row with one client");
        assert_eq!([&row[0], &row[3], &row[6]], ["7", "0", "2"], "{peer:?}: {row:?}");
        assert!(row[1].ends_with(['K', 'M']) && row[4].parse::<u32>().unwrap() >= 57, "{row:?}");
    }
}
