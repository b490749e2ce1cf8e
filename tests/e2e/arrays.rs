//! Arrays. `tests/peers/differential/arrays.rs` compares them with Redis 8.8's.

use amberkv_tests::{Server, assert_survives, contents, tool, wait_for_snapshots};

const FILL: &str = r#"
    ARSET a 0 x 12 1.5 "a value that is long" "" => 5
    ARMSET a 4095 y 4096 1.0 18446744073709551614 last => 3
    ARRING ring 3 a b c d => 0
    ARINSERT full x => 0
    ARSEEK full 18446744073709551615 => 1"#;

#[test]
fn values_are_found_by_index_and_gaps_cost_nothing() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    client.transcript(
        r#"
        ARMSET a 1 x 3 y 1000000000000 z        => 3
        TYPE a                                  => array
        OBJECT ENCODING a                       => "sliced-array"
        ARLEN a                                 => 1000000000001
        ARCOUNT a                               => 3
        ARGET a 3                               => "y"
        ARMGET a 0 1                            => [nil, "x"]
        ARGETRANGE a 3 1                        => ["y", nil, "x"]
        ARGETRANGE a 0 1000000                  => -ERR range exceeds maximum of 1000000 items
        ARSCAN a 18446744073709551614 0 LIMIT 2 => [[1000000000000, "z"], [3, "y"]]
        ARINFO a                                => ["count", 3, "len", 1000000000001…
        ARSET a 18446744073709551614 x y        => -ERR array index overflow
        ARSET a -1 x                            => -ERR invalid array index
        "#,
    );
    assert!(client.int("MEMORY USAGE a") < 1000);
    client.transcript("ARDEL a 1 2 => 1\nARDELRANGE a 18446744073709551614 0 => 2\nEXISTS a => 0");
}

#[test]
fn a_ring_keeps_the_newest_values_when_its_size_changes() {
    Server::start(&[]).connect().transcript(
        r#"
        ARRING r 3 a b c d  => 0
        ARLASTITEMS r 9     => ["b", "c", "d"]
        ARRING r 5 e        => 3
        ARGETRANGE r 0 4    => ["b", "c", "d", "e", nil]
        ARRING r 2 f        => 0
        ARLASTITEMS r 2 REV => ["f", "e"]
        ARINSERT r g h      => 2
        ARSEEK r 7          => 1
        ARNEXT r            => 7
        "#,
    );
}

#[test]
fn values_are_searched_and_summed_up() {
    Server::start(&[]).connect().transcript(
        r#"
        ARSET a 0 "Error: disk" 7 0.1 0.2 "a\\b"       => 5
        ARGREP a - + MATCH error NOCASE WITHVALUES     => [[0, "Error: disk"]]
        ARGREP a + - GLOB 0.* EXACT 7                  => [3, 2, 1]
        ARGREP a - + RE "^[[:digit:]]+$" RE "[\\]"     => [1, 4]
        ARGREP a - + RE "(a)\\1"                       => -ERR regular expression backreferences…
        ARGREP a - + RE "((a{255}){255}){255}"         => -ERR invalid regular expression: Too complex…
        AROP a 0 9 SUM                                 => "7.3"
        AROP a 0 9 XOR                                 => 7
        AROP a 0 9 MATCH 7                             => 1
        AROP a 0 0 MAX                                 => nil
        "#,
    );
}

#[test]
fn arrays_survive_in_either_kind_of_base() {
    for rdb_base in ["yes", "no"] {
        let server = Server::start(&["--aof-use-rdb-preamble", rdb_base]);
        server.connect().transcript(FILL);
        assert_survives(server).connect().transcript("ARNEXT ring => 1\nARNEXT full => nil");
    }
}

#[test]
fn an_older_rdb_version_fails_a_save_and_not_a_rewrite() {
    let server = Server::start(&["--rdb-version", "13", "--save", ""]);
    let mut client = server.connect();
    client.transcript("ARSET a 0 x => 1\nSAVE => -ERR…\nBGREWRITEAOF => Background…");
    wait_for_snapshots(&mut client);
    assert_eq!(client.info("aof_last_bgrewrite_status"), "ok");
    server.kill().start().connect().expect("ARGET a 0", r#""x""#);
}

#[test]
fn the_tools_send_an_array_as_commands() {
    let (source, target) = (Server::start(&[]), Server::start(&[]));
    source.connect().transcript(&format!("{FILL}\nSAVE => OK"));
    let dump = source.dir().join("dump.rdb");
    let dump = dump.to_str().unwrap();
    let export = tool("rdb-tools", ["export", dump, "--format", "resp"]).text();
    assert!(export.contains("ARMSET") && !export.contains("RESTORE"), "{export}");
    assert!(tool("rdb-tools", ["get", dump, "a"]).text().contains("4096\t1.0\n"));
    let url = format!("redis://127.0.0.1:{}", target.port());
    let replay = tool("rdb-tools", ["replay", dump, "--to", &url]);
    assert_eq!(replay.code, 0, "{}", replay.stderr);
    assert_eq!(contents(&mut target.connect()), contents(&mut source.connect()));
}
