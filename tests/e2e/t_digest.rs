//! t-digests. The known answers are those of Redis 8.8.

use amber_rdb::ModuleItem::{Double, Unsigned};
use amber_rdb::payload::dump_value;
use amber_rdb::{ModuleId, WriteOptions};
use amberkv_tests::{Connection, Launch, Server, assert_survives};
use fastrand::Rng;

#[test]
fn commands_reply_as_redis_does() {
    let server = Server::start(&["--maxmemory", "50mb"]);
    server.connect().transcript(
        r#"
        TDIGEST.CREATE t => OK
        TDIGEST.CREATE t => -ERR T-Digest: key already exists
        TDIGEST.QUANTILE t 0.5 => ["nan"]
        TDIGEST.RANK t 1 => [-2]
        TDIGEST.MIN t => "nan"
        TDIGEST.ADD t 5 1 2 2 3 3 3 4 -10 100.5 => OK
        TDIGEST.ADD t 1 inf => -ERR T-Digest: val parameter needs to be a finite number
        TDIGEST.INFO t => [Compression, 100, Capacity, 610, Merged nodes, 0, Unmerged nodes, 10, …
        TDIGEST.QUANTILE t 0 0.1 0.25 0.5 0.75 0.9 1 => ["-10", "1", "2", "3", "4", "100.5", "100.5"]
        TDIGEST.INFO t => [Compression, 100, Capacity, 610, Merged nodes, 10, Unmerged nodes, 0, …
        TDIGEST.CDF t -11 -10 1.5 2 3 50 100.5 101 => ["0", "0.05", "0.2", "0.3", "0.55", "0.9", "0.95", "1"]
        TDIGEST.RANK t -11 -10 1.5 2 3 50 100.5 101 => [-1, 0, 2, 3, 5, 9, 9, 10]
        TDIGEST.REVRANK t -11 -10 1.5 2 3 50 100.5 101 => [10, 9, 8, 7, 4, 1, 0, -1]
        TDIGEST.BYRANK t 0 1 2 5 9 10 => ["-10", "1", "2", "3", "100.5", "inf"]
        TDIGEST.BYREVRANK t 0 1 2 5 9 10 => ["100.5", "5", "4", "3", "-10", "-inf"]
        TDIGEST.TRIMMED_MEAN t 0.1 0.9 => "2.875"
        TDIGEST.QUANTILE t 1.1 => -ERR T-Digest: quantile should be in [0,1]
        TYPE t => TDIS-TYPE
        TDIGEST.MERGE m 2 t t COMPRESSION 50 => OK
        EXPIRE m 5000 => 1
        TDIGEST.MERGE m 1 t => OK
        TDIGEST.INFO m => [Compression, 50, …
        TDIGEST.RANK m 101 => [30]
        TDIGEST.MERGE m 1 t OVERRIDE => OK
        TDIGEST.INFO m => [Compression, 100, …
        TDIGEST.RANK m 101 => [10]
        PERSIST m => 1
        TDIGEST.MERGE m 1 absent => -ERR T-Digest: key does not exist
        TDIGEST.MERGE m 1 t m => -ERR T-Digest: wrong keyword
        TDIGEST.RESET t => OK
        TDIGEST.MAX t => "nan"
        TDIGEST.CREATE huge COMPRESSION 1000000 => -ERR T-Digest: allocation failed
        TDIGEST.CREATE huge COMPRESSION 9223372036854775807 => -ERR T-Digest: allocation failed
        "#,
    );
    assert_survives(server);
}

#[test]
fn extreme_values_and_weights_give_finite_answers() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    client.expect("TDIGEST.CREATE t COMPRESSION 1", "OK");
    client.expect(&format!("TDIGEST.ADD t{}", " 1.7e308 -1.7e308".repeat(20)), "OK");
    let refusal = (0..70).map(|_| client.call("TDIGEST.MERGE t 1 t").to_string()).last();
    assert_eq!(refusal.unwrap(), "-ERR T-Digest: overflow detected");
    for read in ["QUANTILE t 0.1 0.5 0.9", "CDF t 0 1e308", "TRIMMED_MEAN t 0 1"] {
        let answer = client.call(&format!("TDIGEST.{read}")).to_string();
        assert!(!answer.contains("inf") && !answer.contains("nan"), "{read}: {answer}");
    }
    assert_survives(server);
}

#[test]
fn quantiles_are_near_the_true_ones_whatever_was_read_or_saved_meanwhile() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    let mut rng = Rng::with_seed(1);
    client.transcript("TDIGEST.CREATE quiet => OK\nTDIGEST.CREATE busy => OK");
    for _ in 0..100 {
        let values = Vec::from_iter((0..100).map(|_| rng.f64().to_string())).join(" ");
        client.expect(&format!("TDIGEST.ADD quiet {values}"), "OK");
        client.expect(&format!("TDIGEST.ADD busy {values}"), "OK");
        client.call(if rng.bool() { "TDIGEST.CDF busy 0.5" } else { "DUMP busy" });
    }
    assert_eq!(client.call("DUMP busy"), client.call("DUMP quiet"));
    for share in [0.001, 0.1, 0.5, 0.9, 0.999] {
        let reply = client.call(&format!("TDIGEST.QUANTILE busy {share}"));
        let value: f64 =
            reply.as_items().unwrap()[0].to_string().trim_matches('"').parse().unwrap();
        assert!((value - share).abs() < 0.02, "{value} for {share}");
    }
}

/// Restores a digest of the default compression, with the given header and nodes.
fn restore(client: &mut Connection, range: [f64; 2], unmerged: u64, nodes: &[[f64; 2]]) {
    let weight = nodes.len() as f64;
    let counts = [610, nodes.len() as u64, unmerged, 0].map(Unsigned);
    let items = [100.0, range[0], range[1]].map(Double).into_iter().chain(counts);
    let nodes = [0, 1].into_iter().flat_map(|field| nodes.iter().map(move |node| node[field]));
    let items = items.chain([weight, unmerged as f64].into_iter().chain(nodes).map(Double));
    let module = ModuleId::new("TDIS-TYPE", 0).unwrap();
    let payload = dump_value(WriteOptions::default(), |writer| writer.module(module, items));
    let words = [&b"RESTORE"[..], b"t", b"0", &payload.unwrap(), b"REPLACE"];
    assert_eq!(client.call_words(&words).to_string(), "OK");
}

#[test]
fn a_lone_value_is_kept_and_is_found_in_what_redis_saved() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    client.transcript("TDIGEST.CREATE ours => OK\nTDIGEST.ADD ours 5 => OK");
    client.transcript("TDIGEST.QUANTILE ours 0.5 => [\"5\"]\nTDIGEST.CDF ours 5 => [\"0.5\"]");
    restore(&mut client, [5.0, 5.0], 1, &[]);
    assert_eq!(client.call("DUMP t"), client.call("DUMP ours"));
    // What Redis makes of that after a load and two more values.
    restore(&mut client, [5.0, 7.0], 0, &[[0.0, 0.0], [6.0, 1.0], [7.0, 1.0]]);
    client.transcript("TDIGEST.QUANTILE t 0 1 => [\"6\", \"7\"]\nTDIGEST.MIN t => \"5\"");
    assert_survives(server);
}

#[test]
fn waiting_points_that_were_restored_are_in_the_log() {
    let server = Server::start(&[]);
    restore(&mut server.connect(), [1.0, 2.0], 0, &[[1.0, 1.0], [2.0, 1.5]]);
    let info = "[Compression, 100, Capacity, 610, Merged nodes, 1, Unmerged nodes, 1, …";
    server.kill().start().connect().expect("TDIGEST.INFO t", info);
}

/// The fixture is of `TDIGEST.CREATE t COMPRESSION 1`, and the values from 20 down to 1.
#[test]
fn waiting_points_load_from_the_first_form_of_their_field() {
    let launch = Launch::new();
    let dump = include_bytes!("../fixtures/t-digest-exact.rdb");
    std::fs::write(launch.dir().join("dump.rdb"), dump).unwrap();
    let info = "[Compression, 1, Capacity, 16, Merged nodes, 3, Unmerged nodes, 5, …";
    launch.start().connect().expect("TDIGEST.INFO t", info);
}
