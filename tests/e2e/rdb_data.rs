//! `rdb-tools` and `aof-tools` on documents, time series, sketches and arrays.

use std::fs;

use amber_rdb::{KeyHeader, ModuleId, ModuleItem, WriteOptions, Writer};
use amberkv_tests::{Launch, Server, tool};
use serde_json::json;

use crate::rdb_convert::Workspace;

const FIXTURE: &str = include_str!("fixtures/export-v2.jsonl");

const WRITES: &str = r#"JSON.SET doc $ '{"name":"Ann\u202e","n":[1,2.0,18446744073709551615],"mixed":[1,"x"]}'
    JSON.ARRPOP doc $.mixed
    JSON.SET vector $ [0.1,0.2] FPHA FP32
    TS.CREATE raw RETENTION 1000 CHUNK_SIZE 48 LABELS room hall
    TS.CREATE mean
    TS.CREATE area
    TS.CREATERULE raw mean AGGREGATION avg 10
    TS.CREATERULE raw area AGGREGATION twa 10 3
    TS.MADD raw 1 0.5 raw 12 nan raw 1005 -2 raw 1006 4
    BF.RESERVE bloom 0.01 2
    BF.MADD bloom a b c
    CF.RESERVE cuckoo 8
    CF.ADD cuckoo a
    CMS.INITBYDIM cms 4 2
    CMS.INCRBY cms a 7
    TOPK.RESERVE top 3 4 2 0.9
    TOPK.INCRBY top a 5 b 2
    TDIGEST.CREATE digest
    TDIGEST.ADD digest 1 2 3
    ARINSERT array x 3.0 7"#;

/// Its dump is `made.rdb`.
fn made_by_a_server() -> (Workspace, Server) {
    let server = Server::start(&[]);
    let mut client = server.connect();
    for command in WRITES.lines().chain(["SAVE"]) {
        let reply = client.call(command.trim()).to_string();
        assert!(!reply.starts_with('-'), "{command}: {reply}");
    }
    let workspace = Workspace::new();
    workspace.write("made.rdb", fs::read(server.dir().join("dump.rdb")).unwrap());
    (workspace, server)
}

fn serve(workspace: &Workspace, dump: &str) -> Server {
    let launch = Launch::new();
    fs::create_dir_all(launch.dir()).unwrap();
    fs::write(launch.dir().join("dump.rdb"), workspace.ok(&format!("cat {dump}")).stdout).unwrap();
    launch.start()
}

#[test]
fn an_export_builds_the_same_values_again() {
    let (workspace, server) = made_by_a_server();
    workspace.ok("rdb-tools export made.rdb | rdb-tools import - -o again.rdb");
    workspace.ok("rdb-tools diff made.rdb again.rdb");
    let copy = serve(&workspace, "again.rdb");
    for command in ["DEBUG DIGEST", "JSON.GET vector", "TS.ADD raw 1020 1", "TS.RANGE area - +"] {
        assert_eq!(copy.connect().call(command), server.connect().call(command), "{command}");
    }

    workspace.import("fixture", FIXTURE);
    assert_eq!(workspace.ok("rdb-tools export fixture.rdb").text(), FIXTURE);
    workspace.ok("rdb-tools diff made.rdb fixture.rdb");
}

#[test]
fn values_are_shown_named_and_counted() {
    let workspace = Workspace::new();
    workspace.import("data", FIXTURE);
    let get = |key: &str| workspace.ok(&format!("rdb-tools get data.rdb {key}")).text();
    assert_eq!(get("vector"), "[0.1,0.2]\n");
    assert!(get("doc").starts_with(r#"{"name":"Ann\u202e","#));
    assert_eq!(get("array"), "0\tx\n1\t3.0\n2\t7\n");
    assert!(get("raw").contains("label\troom\thall\nrule\tmean\tavg of 10 ms\n"));
    assert!(get("raw").ends_with("aligned to 3\n12\tnan\n1005\t-2\n1006\t4\n"));
    assert!(get("top").ends_with("top\ta\t5\ntop\tb\t2\n"));
    assert!(get("digest").contains("quantile\t0.5\t2\n"));

    let csv = workspace.ok("rdb-tools export data.rdb --format csv").text();
    for row in ["0,timeseries,raw,,1006,,4,", "0,cms,cms,,,count,7,", "0,bloom,bloom,,,items,3,"] {
        assert!(csv.lines().any(|line| line == row), "no {row} in {csv}");
    }
    assert_eq!(workspace.keys("data.rdb --type topk,CMSk-TYPE"), "cms,top");
    assert_eq!(workspace.lines("data.rdb --type module").len(), 10);

    let memory = workspace.ok("rdb-tools memory data.rdb --json --match mean").json();
    assert_eq!((&memory["type"], &memory["num_elements"]), (&json!("timeseries"), &json!(1)));
    assert!(memory["size_in_bytes"].as_u64().unwrap() > 4096);
    let summary = workspace.ok("rdb-tools summary data.rdb --json --type tdigest").json();
    assert_eq!(summary["largest_keys"][0]["items"], 3);
}

#[test]
fn diff_sees_meaning() {
    let workspace = Workspace::new();
    workspace.import("data", FIXTURE);
    let edits = [
        (r#""type":"json""#, r#""type":"json","encoding":3"#, 0),
        (r#""type":"timeseries""#, r#""type":"timeseries","encoding":8"#, 0),
        (r#""type":"bloom""#, r#""type":"bloom","encoding":3"#, 0),
        (r#""chunk_size":48"#, r#""chunk_size":128"#, 0),
        (r#""draws":"#, r#""draws":1"#, 0),
        ("[1,2.0,", "[1,2,", 1),
        ("[1006,4.0]", "[1006,4.5]", 1),
        ("hall", "attic", 1),
        (r#""count":5"#, r#""count":6"#, 1),
        (r#""deletes":0"#, r#""deletes":1"#, 1),
        ("[2.0,1.0]", "[2.0,2.0]", 1),
    ];
    for (old, new, code) in edits {
        assert!(FIXTURE.contains(old), "{old}");
        workspace.write("in", FIXTURE.replace(old, new));
        workspace.ok("rdb-tools import in -o edited.rdb --force");
        assert!(workspace.ok("rdb-tools export edited.rdb").text().contains(new), "{new}");
        assert_eq!(workspace.sh("rdb-tools diff data.rdb edited.rdb").code, code, "{new}");
    }
}

#[test]
fn lines_may_be_written_by_hand() {
    let workspace = Workspace::new();
    workspace.import(
        "hand",
        r#"{"key":"doc","type":"json","value":{"hex": "ff", "a": null}}
        {"key":"list","type":"timeseries","value":[[20,2],[10,"1.5"]]}
        {"key":"room","type":"timeseries","value":{"labels":{"floor":3}}}
        {"key":"array","type":"array","value":["a",null,5]}
        {"key":"digest","type":"tdigest","value":{"compression":100,"centroids":[[9,1],[4,2]]}}"#,
    );
    serve(&workspace, "hand.rdb").connect().transcript(
        r#"JSON.STRLEN doc .hex => 2
        TS.RANGE list - + => [[10, 1.5], [20, 2]]
        TS.QUERYINDEX floor=3 => ["room"]
        ARGET array 2 => "5"
        TDIGEST.MAX digest => "9""#,
    );
    let mistakes = [
        (r#""timeseries","value":[[1,1],[1,2]]"#, "two samples have the time 1"),
        (r#""timeseries","value":[[1,"warm"]]"#, "is not a number"),
        (r#""timeseries","value":{"chunk_size":0}"#, "chunk size"),
        (r#""timeseries","value":{"duplicate_policy":"mean"}"#, "is one of block"),
        (r#""json","value":[0.1],"array_types":[[[],"f32"]]"#, "Remove that entry"),
        (r#""json","encoding":2000,"value":1"#, "`encoding`"),
        (r#""cms","value":{"width":2,"depth":2,"count":0,"counters":[1]}"#, "do not fill"),
        (r#""array","value":[null]"#, "at least one value"),
    ];
    for (rest, words) in mistakes {
        workspace.write("in", format!(r#"{{"key":"k","type":{rest}}}"#));
        workspace.refuses("rdb-tools import in -o out.rdb", 1, &["line 1: ", words]);
    }
}

#[test]
fn a_value_that_does_not_decode_keeps_its_items() {
    let mut writer = Writer::new(Vec::new(), WriteOptions::default()).unwrap();
    writer.select_db(0).unwrap();
    let module = ModuleId::new("TopK-TYPE", 0).unwrap();
    writer.key(KeyHeader::new(b"odd")).unwrap().module(module, [ModuleItem::Unsigned(7)]).unwrap();
    let workspace = Workspace::new();
    workspace.write("odd.rdb", writer.finish().unwrap());
    assert_eq!(workspace.ok("rdb-tools get odd.rdb odd").text(), "7\n");
    assert_eq!(workspace.lines("odd.rdb")[0]["module"], "TopK-TYPE");
}

#[test]
fn the_log_tools_know_the_commands() {
    let (_, server) = made_by_a_server();
    let dir = server.dir().to_str().unwrap();
    assert!(tool("aof-tools", ["history", dir, "mean"]).text().contains("TS.CREATERULE"));
    let target = Server::start(&[]);
    let url = format!("redis://127.0.0.1:{}", target.port());
    let replayed = tool("aof-tools", ["replay", dir, "--to", &url]);
    assert_eq!(replayed.code, 0, "{}", replayed.stderr);
    assert_eq!(target.connect().call("DEBUG DIGEST"), server.connect().call("DEBUG DIGEST"));
}
