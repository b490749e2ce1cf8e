//! `aof-tools undo` on the logs and servers of Redis and Valkey.

use amberkv_tests::log_tools::aof_tools;
use amberkv_tests::snapshot_store::url;
use amberkv_tests::{Launch, Peer, wait_until};

#[test]
fn a_stock_server_gets_its_keys_back_from_its_own_log() {
    for peer in [Peer::Redis72, Peer::Redis88, Peer::Valkey91] {
        let args = ["--appendonly", "yes", "--appendfsync", "always", "--save", ""];
        let server = Launch::new().peer(peer).args(&args).start();
        let mut client = server.connect();
        client.transcript(
            r#"MSET weight:a 1 weight:b 2 expired 1 => OK
            SADD members a b => 2
            XADD events 1-1 n 1 => "1-1"
            XGROUP CREATE events group 0 => OK
            XREADGROUP GROUP group reader STREAMS events > => …
            INCRBY weight:a 10 => 11
            XDEL events 1-1 => 1
            PEXPIRE expired 50 => 1
            SORT members BY weight:* STORE sorted => 2"#,
        );
        wait_until("the key expires", || client.int("EXISTS expired") == 0);
        let line = ["undo", "--command", "incrby,xdel,pexpireat", "--to", &url(&server), "--apply"];
        for want in ["changed 4 keys", "Nothing to change"] {
            let outcome = aof_tools(&line, server.dir());
            assert!(outcome.code == 0 && outcome.text().contains(want), "{peer:?}: {outcome:?}");
        }
        client.transcript(
            r#"LRANGE sorted 0 -1 => ["a", "b"]
            MGET weight:a expired => ["1", "1"]
            XLEN events => 1"#,
        );
    }
}
