//! The snapshots that `SYNC` and `PSYNC` send.

use std::io::Read;

use amber_resp::sync::{Answer, Framing};
use amberkv_tests::{Connection, Launch, Server, wait_until};

fn framing(connection: &mut Connection) -> Framing {
    std::iter::repeat_with(|| Framing::read(connection.client.stream()).unwrap())
        .flatten()
        .next()
        .unwrap()
}

#[test]
fn each_way_of_asking_gets_a_dump_that_loads() {
    let server = Server::start(&[]);
    server.connect().expect("SET k 1", "OK");
    for (capability, request) in [("eof", "SYNC"), ("psync2", "SYNC"), ("eof", "PSYNC ? -1")] {
        let mut c = server.connect();
        c.expect(&format!("REPLCONF capa {capability} rdb-only 1"), "OK");
        c.send(request);
        if request != "SYNC" {
            let mut answers = std::iter::repeat_with(|| Answer::read(c.client.stream()).unwrap());
            assert!(matches!(answers.find_map(|answer| answer), Some(Answer::Full { .. })));
        }
        let (framing, mut dump) = (framing(&mut c), Vec::new());
        assert_eq!(matches!(framing, Framing::Mark(_)), capability == "eof");
        framing.open(c.client.stream()).read_to_end(&mut dump).unwrap();
        let copy = Launch::new();
        std::fs::write(copy.dir().join("dump.rdb"), dump).unwrap();
        copy.start().connect().expect("GET k", "\"1\"");
    }
}

#[test]
fn a_client_that_is_killed_midway_frees_the_child_and_the_next_is_served() {
    let server = Server::start(&["--rdbcompression", "no"]);
    let mut admin = server.connect();
    admin.expect("SETRANGE large 30000000 x", "30000001");
    let mut stalled = server.connect();
    stalled.expect("REPLCONF capa eof", "OK");
    stalled.send("SYNC");
    framing(&mut stalled);
    assert!(admin.text("CLIENT LIST TYPE replica").contains("flags=S"));
    admin.expect("CLIENT KILL TYPE replica", "1");
    wait_until("the child is given up", || server.output().contains("its client has gone"));
    admin.send("SYNC");
    assert!(matches!(framing(&mut admin), Framing::Length(30_000_000..)));
}
