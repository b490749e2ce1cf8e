//! Backups of the logs of real servers, and real servers on what is restored.

use amberkv_tests::log_tools::{find_logged, rewrite};
use amberkv_tests::{Launch, Load, LogStore, Peer, Server};

fn start(peer: Peer) -> Server {
    Launch::new().peer(peer).args(&["--appendonly", "yes", "--appendfsync", "always"]).start()
}

#[track_caller]
fn expect_counter(restored: &Launch, peer: Peer, logs: &[&str], want: i64) {
    for log in logs {
        let server = restored.peer(peer).args(&["--appendonly", log]).start();
        assert_eq!(Load::counter_in(&server), want, "{peer:?} with appendonly {log}");
    }
}

#[test]
fn thirty_backups_of_a_busy_redis_hold_every_write_in_its_files() {
    for (peer, target) in [(Peer::Redis74, "redis-7.4"), (Peer::Redis62, "redis-6.2")] {
        let (server, store) = (start(peer), LogStore::default());
        let load = Load::start(&server);
        let mut restored = 0;
        for round in 0..30 {
            let acknowledged = load.acknowledged();
            store.backup(server.dir(), &[]);
            restored = store.counter("counter", &[]);
            assert!(restored >= acknowledged, "{peer:?} {round}: {restored} < {acknowledged}");
        }
        drop(load);
        assert!(store.verified().last().unwrap()["after_gap"] == true, "{peer:?}");
        expect_counter(&store.restore(&["--to", target]), peer, &["no", "yes"], restored);
        expect_counter(&store.restore(&["--files-only"]), peer, &["yes"], restored);
    }
}

#[test]
fn a_log_of_redis_is_continued_and_taken_back() {
    for peer in [Peer::Redis74, Peer::Redis62] {
        let (server, store) = (start(peer), LogStore::default());
        let mut client = server.connect();
        for count in [1, 2] {
            client.expect("INCR counter", &count.to_string());
            store.backup(server.dir(), &[]);
            client.expect("SET k v", "OK");
            assert_eq!(store.backup(server.dir(), &[])["new_bytes"], 27, "{peer:?}");
            if count == 1 {
                rewrite(&mut client);
            }
        }
        client.expect("FLUSHALL", "OK");
        store.backup(server.dir(), &[]);
        let flush = find_logged("id", "FLUSHALL", &store.path());
        assert_eq!(store.counter("counter", &["--before", &flush]), 2, "{peer:?}");
        assert_eq!(store.counter("counter", &["--skip", &flush]), 2, "{peer:?}");
        assert_eq!(store.try_backup(start(peer).dir(), &[]).code, 2, "{peer:?}");
    }
}

#[test]
fn redis_starts_on_what_was_restored_of_our_log() {
    let (server, store) = (Server::start(&[]), LogStore::default());
    server.connect().expect("INCRBY counter 7", "7");
    store.backup(server.dir(), &[]);
    expect_counter(&store.restore(&[]), Peer::Redis74, &["no", "yes"], 7);
}
