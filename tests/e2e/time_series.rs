//! Time series. The dumps were written by Redis with RedisTimeSeries 8.10.0 and 8.4.9.

use std::fs;

use amber_resp::{split_words, write_command};
use amberkv_tests::cluster::start_node;
use amberkv_tests::replication::{EAGER, assert_replicated, attach};
use amberkv_tests::{
    Clock, Connection, Launch, Server, assert_same_contents, assert_survives, contents, wait_until,
};

const DUMPS: [&[u8]; 2] = [
    include_bytes!("../fixtures/redistimeseries-8.10.0.rdb"),
    include_bytes!("../fixtures/redistimeseries-8.4.9.rdb"),
];

/// `total` sums up `raw`, whose first bucket is open.
const LINKED: &str = "
    TS.CREATE raw LABELS kind raw => OK
    TS.CREATE total LABELS kind sum => OK
    TS.CREATERULE raw total AGGREGATION sum 10 => OK
    TS.MADD raw 1 1 raw 2 2 => [1, 2]";

fn linked(server: &Server) -> Connection {
    let mut client = server.connect();
    client.transcript(LINKED);
    client
}

fn info(client: &mut Connection, key: &str, field: &str) -> String {
    let info = client.call(&format!("TS.INFO {key}"));
    let mut pairs = info.as_items().unwrap_or_else(|| panic!("{info}")).chunks(2);
    pairs.find(|pair| pair[0].to_string() == field).unwrap()[1].to_string()
}

#[test]
fn samples_are_kept_in_order_under_each_policy() {
    let server = Server::start(&[]);
    server.connect().transcript(
        "TS.CREATE t RETENTION 100 CHUNK_SIZE 48 LABELS room hall => OK
        TS.CREATE t => -ERR TSDB: key already exists
        TS.MADD t 20 2 t 10 0.5 t 30 nan t 20 9 none 1 1 => [20, 10, 30, -ERR TSDB: Error at upsert…
        TS.ADD t 20 3 ON_DUPLICATE SUM => 20
        TS.ADD t 30 1 ON_DUPLICATE MAX => -ERR TSDB: Error at upsert…
        TS.ADD t 30 1e16 ON_DUPLICATE FIRST => 30
        TS.RANGE t - + => [[10, 5E-1], [20, 5], [30, 1E16]]
        TS.ADD t 115 7 => 115
        TS.ADD t 14 1 => -ERR TSDB: Timestamp is older than retention
        TS.ADD t 116 .5 => -ERR TSDB: invalid value
        TS.DEL t 25 35 => 1
        TS.DECRBY t 2 TIMESTAMP 115 => 115
        TS.REVRANGE t - + => [[115, 5], [20, 5]]
        TS.ALTER t DUPLICATE_POLICY LAST IGNORE 5 1 => OK
        TS.MADD t 118 5.5 t 119 9 => [115, 119]
        TS.GET t => [119, 9]
        TYPE t => TSDB-TYPE",
    );
    assert_survives(server);
}

#[test]
fn ranges_are_filtered_and_aggregated() {
    Server::start(&[]).connect().transcript(
        "TS.CREATE a ENCODING UNCOMPRESSED => OK
        TS.MADD a 0 1 a 5 3 a 30 8 a 31 nan => [0, 5, 30, 31]
        TS.RANGE a - + FILTER_BY_TS 30 0 5 FILTER_BY_VALUE 2 9 COUNT 1 => [[5, 3]]
        TS.RANGE a - + AGGREGATION min,count,countall 10 => [[0, 1, 2, 2], [30, 8, 1, 2]]
        TS.REVRANGE a 1 + ALIGN start AGGREGATION first 20 BUCKETTIMESTAMP end => [[41, 8], [21, 3]]
        TS.RANGE a 10 29 AGGREGATION last,sum,max,twa 10 EMPTY => [[10, 3, 0, NaN, 5], [20, 3, 0, NaN, 6.9]]
        TS.ADD b 5 -1 => 5
        TS.NRANGE 2 a b 0 5 => [[0, [1, NaN]], [5, [3, -1]]]
        TS.MADD b 6 1e308 b 7 1e308 => [6, 7]
        TS.RANGE b 6 7 AGGREGATION avg,sum 10 => [[0, 1E308, Infinity]]",
    );
}

#[test]
fn a_reply_of_endless_empty_buckets_is_refused_at_once() {
    Server::start(&[]).connect().transcript(
        "TS.ADD wide 0 1 LABELS a b => 0
        TS.ADD wide 9223372036854775807 2 => 9223372036854775807
        TS.RANGE wide - + AGGREGATION sum 1 EMPTY => -ERR value is out of range, the reply would exceed…
        TS.MRANGE - + AGGREGATION sum 1 EMPTY FILTER a=b GROUPBY a REDUCE max => -ERR value is out of…
        TS.NREVRANGE 1 wide - + AGGREGATION sum 1 EMPTY => -ERR value is out of range…
        TS.RANGE wide - + COUNT 2 AGGREGATION sum 1 EMPTY => [[0, 1], [1, 0]]
        TS.REVRANGE wide - + COUNT 1 ALIGN 3 AGGREGATION twa 9223372036854775807 => [[3, 1.5]]",
    );
}

#[test]
fn a_rule_follows_late_and_deleted_samples() {
    let server = Server::start(&[]);
    linked(&server).transcript(
        "TS.GET total => []
        TS.GET total LATEST => [0, 3]
        TS.MADD raw 11 nan raw 15 4 raw 12 1 raw 25 8 => [11, 15, 12, 25]
        TS.RANGE total - + LATEST => [[0, 3], [10, 5], [20, 8]]
        TS.ADD raw 3 10 => 3
        TS.DEL raw 12 12 => 1
        TS.RANGE total - + => [[0, 13], [10, 4]]
        TS.DEL raw 20 + => 1
        TS.RANGE total - + => [[0, 13]]
        TS.ADD raw 16 1 => 16
        TS.CREATERULE total raw AGGREGATION sum 10 => -ERR TSDB: the source key already has a source rule",
    );
    assert_survives(server).connect().transcript(
        "TS.ADD raw 30 0 => 30
        TS.RANGE total - + => [[0, 13], [10, 5]]
        TS.DELETERULE raw total => OK
        TS.GET total LATEST => [10, 5]",
    );
}

#[test]
fn a_rule_ends_with_either_key_but_survives_renaming() {
    // What happens, the source and the target afterwards, and whether they are linked.
    let cases = [
        ("RENAME raw r; RENAME total t", "r", "t", true),
        ("MOVE raw 1; MOVE total 1; SELECT 1", "raw", "total", true),
        ("COPY raw r; DEL r; COPY total t; DEL t", "raw", "total", true),
        ("DEL total; TS.CREATE total", "raw", "total", false),
        ("SET raw x; DEL raw; TS.CREATE raw", "raw", "total", false),
        ("COPY total t; RENAME t total", "raw", "total", false),
        ("COPY raw r; COPY r raw REPLACE", "raw", "total", false),
        ("MOVE total 1; TS.CREATE total", "raw", "total", false),
        ("PEXPIREAT total 1; TS.CREATE total", "raw", "total", false),
        (
            "EVAL \"redis.call('RESTORE', 'raw', 0, redis.call('DUMP', 'raw'), 'REPLACE')\" 0",
            "raw",
            "total",
            false,
        ),
    ];
    let server = Server::start(&[]);
    for (commands, source, target, is_linked) in cases {
        server.connect().expect("FLUSHALL", "OK");
        let mut client = linked(&server);
        for command in commands.split(';') {
            assert!(!client.call(command).to_string().starts_with('-'), "{command}");
        }
        assert_eq!(info(&mut client, target, "sourceKey") != "nil", is_linked, "{commands}");
        assert_eq!(info(&mut client, source, "rules") != "[]", is_linked, "{commands}");
        client.expect(&format!("TS.ADD {source} 10 1"), "10");
        client.expect(&format!("TS.GET {target}"), if is_linked { "[0, 3]" } else { "[]" });
        let again = format!("TS.CREATERULE {source} {target} AGGREGATION max 5");
        client.expect(&again, if is_linked { "-ERR TSDB: the destination…" } else { "OK" });
    }
    assert_survives(server);
}

#[test]
fn an_expired_series_is_not_found_and_a_replay_agrees() {
    let clock = Clock::ahead_by(0);
    let server = Launch::new().by(&clock).start();
    let mut client = linked(&server);
    client.expect("EXPIRE total 1000", "1");
    clock.set_ahead_by(2_000_000);
    client.transcript(
        r#"TS.QUERYINDEX kind=(raw,sum) => ["raw"]
        TS.ADD raw 10 1 => 10
        TS.CREATE total => OK
        TS.ADD raw 20 1 => 20
        TS.QUERYINDEX kind=sum => []"#,
    );
    let before = contents(&mut client);
    assert_same_contents(&contents(&mut server.kill().start().connect()), &before, "the log");
}

#[test]
fn a_replica_runs_the_rules_and_loses_an_evicted_target() {
    let primary = Server::start(&EAGER);
    let replica = Server::start(&["--ts-compaction-policy", "min:1s:0"]);
    let read = |server: &Server| contents(&mut server.connect());
    let mut client = linked(&primary);
    attach(&replica, primary.port());
    client.transcript("TS.MADD raw 10 4 raw 3 5 => [10, 3] \n TS.ADD other 1 1 => 1");
    assert_replicated(&replica, &primary, read);
    replica.connect().expect("TS.RANGE total - + LATEST", "[[0, 8], [10, 4]]");

    client.transcript(
        "EXPIRE total 100000 => 1
        CONFIG SET maxmemory-policy volatile-lru maxmemory 1 => OK",
    );
    wait_until("the target is evicted", || client.int("EXISTS total") == 0);
    client.transcript(
        "CONFIG SET maxmemory 0 => OK
        TS.CREATE total => OK
        TS.ADD raw 20 1 => 20
        TS.GET total => []
        TS.QUERYINDEX kind=sum => []",
    );
    assert_replicated(&replica, &primary, read);
}

#[test]
fn labels_find_series_wherever_they_go() {
    let server = Server::start(&[]);
    server.connect().transcript(
        r#"TS.ADD a 1 1 LABELS city oslo kind temp => 1
        TS.ADD b 1 5 LABELS city oslo => 1
        TS.ADD c 2 7 LABELS city rome kind temp => 2
        TS.QUERYINDEX city=(oslo,rome) kind!= => ["a", "c"]
        TS.QUERYINDEX city=oslo kind!=temp => ["b"]
        TS.QUERYINDEX kind= => -ERR TSDB: please provide at least one matcher
        TS.QUERYLABELS VALUES city => ["oslo", "rome"]
        TS.MGET SELECTED_LABELS kind FILTER city=oslo => [["a", [["kind", "temp"]], [1, 1]], ["b", [["kind", nil]], [1, 5]]]
        TS.MRANGE - + FILTER city=(oslo,rome) GROUPBY city REDUCE avg => [["city=oslo", [], [[1, 3]]], ["city=rome", [], [[2, 7]]]]
        RENAME a d => OK
        COPY c b REPLACE => 1
        TS.ALTER c LABELS city oslo => OK
        TS.QUERYINDEX city=oslo => ["c", "d"]
        SET c text => OK
        MOVE d 1 => 1
        TS.QUERYLABELS VALUES city => ["rome"]
        SWAPDB 0 1 => OK
        TS.QUERYINDEX city=(oslo,rome) => ["d"]"#,
    );
    assert_survives(server).connect().expect("TS.QUERYINDEX kind=temp", r#"["d"]"#);
}

#[test]
fn a_search_keeps_to_the_users_keys() {
    let server = Server::start(&[]);
    linked(&server).transcript(
        r#"ACL SETUSER ann on nopass +@timeseries ~raw (+get ~*) => OK
        AUTH ann x => OK
        TS.QUERYINDEX kind=(raw,sum) => ["raw"]
        TS.QUERYLABELS VALUES kind => ["raw"]
        TS.MGET FILTER kind=raw => [["raw", [], [2, 2]]]
        TS.MGET FILTER kind=sum => -NOPERM…
        TS.MRANGE - + FILTER kind=(raw,sum) => -NOPERM…
        TS.DELETERULE raw total => -NOPERM…
        TS.ADD raw 10 1 => 10"#,
    );
    server.connect().expect("TS.GET total", "[0, 3]");
}

#[test]
fn a_write_to_a_target_is_seen_by_watchers_trackers_and_readers() {
    let server = Server::start(&["--notify-keyspace-events", "Ed"]);
    let mut client = linked(&server);
    let [mut watcher, mut tracker, mut reader, mut listener] = [(); 4].map(|()| server.connect());
    watcher.expect("WATCH total", "OK");
    tracker.call("HELLO 3");
    tracker.transcript("CLIENT TRACKING on => OK \n TS.GET total LATEST => [0, 3f]");
    listener.call("SUBSCRIBE __keyevent@0__:ts.add:dest");
    reader.send("TS.READ total $ BLOCK 0 1");
    wait_until("the reader waits", || client.info("blocked_clients") == "1");

    client.expect("TS.ADD raw 3 1", "3");
    assert_eq!(tracker.receive().to_string(), r#">["invalidate", ["total"]]"#);
    client.expect("TS.ADD raw 10 1", "10");
    assert_eq!(reader.receive().to_string(), "[[0, 4]]");
    assert!(listener.receive().to_string().ends_with(r#""total"]"#));
    watcher.transcript("MULTI => OK \n EXEC => nil");
}

#[test]
fn what_the_settings_decided_is_in_the_log() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    client.transcript(
        r#"CONFIG SET ts-retention-policy 500 ts-duplicate-policy sum ts-chunk-size-bytes 64 => OK
        CONFIG SET ts-compaction-policy max:10m:0;avg:1s:1h:5m ts-encoding uncompressed => OK
        CONFIG SET ts-chunk-size-bytes 50 => -ERR…
        TS.ADD t 1 1 LABELS a b => 1
        TS.MADD t 1 2 t 10 0 => [1, 10]
        TS.GET t_MAX_10 => [0, 3]
        TS.QUERYINDEX a=b aggregation=AVG time_bucket=1000 => ["t_AVG_1000_5"]
        TS.CREATE bare => OK
        TS.INCRBY counter 1 LABELS a b => 1…"#,
    );
    assert_eq!(info(&mut client, "t", "retentionTime"), "500");
    assert_eq!(info(&mut client, "t_MAX_10", "chunkType"), "uncompressed");
    assert_eq!(info(&mut client, "bare", "rules"), "[]");
    let before = contents(&mut client);
    let others = ["--ts-retention-policy", "1", "--ts-compaction-policy", "min:1s:0"];
    let server = server.kill().args(&others).start();
    assert_same_contents(&contents(&mut server.connect()), &before, "the log");
}

/// A folder with a log of these commands, as Redis would have written them.
fn with_log(lines: &[&str]) -> Launch {
    let mut log = Vec::new();
    for line in lines {
        write_command(&mut log, &split_words(line.as_bytes()).unwrap());
    }
    let launch = Launch::new();
    fs::write(launch.dir().join("appendonly.aof"), log).unwrap();
    launch
}

#[test]
fn a_logged_sample_that_is_refused_stops_the_load() {
    let cases = [
        ("TS.ADD t 1 2", "BGREWRITEAOF"),
        ("TS.MADD t 2 2 t 1 2 t 3 3", "BGREWRITEAOF"),
        ("TS.MADD t 2 2 t_MAX_10 0 1", "the key is not a TSDB key"),
    ];
    for (line, wanted) in cases {
        let Err(refusal) = with_log(&["TS.ADD t 1 1", line]).try_start() else {
            panic!("the server starts without a sample of {line}");
        };
        assert!(refusal.output.contains(wanted), "{}", refusal.output);
    }
}

#[test]
fn a_log_that_leaves_options_to_the_directives_is_warned_of() {
    let cases = [("TS.CREATE t", true), ("TS.ADD t 1 1", true), ("TS.CREATE t RETENTION 5", false)];
    for (line, is_warned) in cases {
        let server = with_log(&[line]).args(&["--ts-retention-policy", "500"]).start();
        let output = server.output();
        assert_eq!(output.contains("not those of the ts-* directives"), is_warned, "{output}");
    }
}

#[test]
fn the_time_that_redis_logs_after_the_labels_is_no_label() {
    let server = with_log(&["TS.INCRBY n 2 LABELS a b TIMESTAMP 77"]).start();
    server.connect().expect("TS.MGET WITHLABELS FILTER a=b", r#"[["n", [["a", "b"]], [77, 2]]]"#);
}

#[test]
fn in_a_cluster_a_rule_stays_within_a_slot() {
    let node = start_node(None, &["--ts-compaction-policy", "max:1s:0"]);
    let mut client = node.connect();
    client.expect("CLUSTER ADDSLOTSRANGE 0 16383", "OK");
    wait_until("the node serves", || client.text("CLUSTER INFO").contains("cluster_state:ok"));
    client.transcript(
        r#"TS.ADD plain 1 1 LABELS a b => 1
        TS.ADD {tagged} 1 1 LABELS a b => 1
        TS.QUERYINDEX a=b => ["plain", "{tagged}", "{tagged}_MAX_1000"]
        TS.CREATERULE {tagged} plain AGGREGATION min 5 => -CROSSSLOT…"#,
    );
}

#[test]
fn rediss_dumps_load_and_the_same_samples_give_the_same_bytes() {
    for dump in DUMPS {
        let launch = Launch::new();
        fs::write(launch.dir().join("dump.rdb"), dump).unwrap();
        let server = launch.start();
        let mut client = server.connect();
        client.transcript(
            r#"TS.QUERYINDEX kind=sensor => ["gorilla", "raw"]
            TS.MADD src 1290 20 src 1310 1 => [1290, 1310]
            TS.GET to:avg => [1200, 10.3125]
            TS.GET to:var.s => [1200, 52.390625]"#,
        );
        let labels = "LABELS kind sensor enc gorilla lieu Zürich";
        for (key, options) in
            [("gaps", String::new()), ("gorilla", format!("CHUNK_SIZE 256 {labels}"))]
        {
            let theirs = client.call(&format!("DUMP {key}"));
            let samples = client.call(&format!("TS.RANGE {key} - +"));
            client.expect(&format!("DEL {key}"), "1");
            for sample in samples.as_items().unwrap() {
                let [time, value] = sample.as_items().unwrap() else { panic!("{sample}") };
                client.int(&format!("TS.ADD {key} {time} {value} {options}"));
            }
            assert_eq!(client.call(&format!("DUMP {key}")), theirs, "{key}");
        }
    }
}
