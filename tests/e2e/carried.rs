//! Modules' data that the server holds without understanding it, and `loadmodule`.

use std::fs;

use amber_rdb::payload::dump_value;
use amber_rdb::{Element, KeyHeader, ModuleId, ModuleItem, Reader, Record, WriteOptions, Writer};
use amberkv_tests::replication::{EAGER, attach, catch_up};
use amberkv_tests::{Connection, Launch, Server, assert_survives, wait_for_snapshots};

const BEFORE_KEYS: u64 = 1;
const AFTER_KEYS: u64 = 2;

fn payload(type_name: &str, first: u64) -> Vec<u8> {
    let text = [b'x'; 100];
    let items = [
        ModuleItem::Unsigned(first),
        ModuleItem::Signed(-1),
        ModuleItem::Float(0.5),
        ModuleItem::String(Element::Bytes(&text)),
    ];
    let module = ModuleId::new(type_name, 1).unwrap();
    dump_value(WriteOptions::default(), |writer| writer.module(module, items)).unwrap()
}

/// It is stored like a value, under an opcode in place of the type.
fn record(type_name: &str, when: u64) -> Vec<u8> {
    let payload = payload(type_name, when);
    [&[0xF7], &payload[1..payload.len() - 10]].concat()
}

fn folder_with_records() -> Launch {
    let mut writer = Writer::new(Vec::new(), WriteOptions::default()).unwrap();
    writer.module_aux(&record("ft_index0", BEFORE_KEYS)).unwrap();
    writer.select_db(0).unwrap();
    writer.key(KeyHeader::new(b"k")).unwrap().string(Element::Int(1)).unwrap();
    writer.module_aux(&record("example00", AFTER_KEYS)).unwrap();
    let launch = Launch::new();
    fs::write(launch.dir().join("dump.rdb"), writer.finish().unwrap()).unwrap();
    launch
}

/// The records and the names of the keys in a new dump, in order.
fn saved(server: &Server) -> Vec<Vec<u8>> {
    wait_for_snapshots(&mut server.connect());
    server.connect().expect("SAVE", "OK");
    let dump = fs::read(server.dir().join("dump.rdb")).unwrap();
    let mut reader = Reader::new(&dump).unwrap();
    let mut found = Vec::new();
    while let Some(record) = reader.next_record().unwrap() {
        match record {
            Record::Key(key, _) => found.push(key.header.name.to_vec()),
            Record::ModuleAux(_) => found.push(reader.module_aux().to_vec()),
            _ => {}
        }
    }
    found
}

fn restore(client: &mut Connection, key: &str, payload: &[u8]) {
    let reply = client.call_words(&[b"RESTORE", key.as_bytes(), b"0", payload]);
    assert_eq!(reply.to_string(), "OK");
}

#[test]
fn a_value_of_another_module_is_a_key_whose_bytes_come_back() {
    for rdb_base in ["yes", "no"] {
        let args = ["--aof-use-rdb-preamble", rdb_base, "--rdbcompression", "no"];
        let server = Server::start(&args);
        let mut client = server.connect();
        restore(&mut client, "k", &payload("example00", 7));
        client.transcript(
            r#"
            TYPE k                => example00
            SCAN 0 TYPE example00 => ["0", ["k"]]
            GET k                 => -WRONGTYPE…
            EXPIRE k 5000         => 1
            COPY k copy           => 1
            RENAME k renamed      => OK
            MOVE copy 1           => 1
            "#,
        );
        let server = assert_survives(server);
        let dumped = server.connect().call("DUMP renamed");
        assert_eq!(dumped.as_bytes().unwrap(), payload("example00", 7));
        let notice = "commands are missing here: values of the module type example00: 2";
        assert!(server.output().contains(notice), "{}", server.output());
    }
}

#[test]
fn a_value_that_is_not_made_of_items_is_refused() {
    let mut covered = payload("example00", 7);
    covered.truncate(covered.len() - 8);
    let first_tag = 10;
    covered[first_tag] = 9;
    let spoiled = amber_rdb::payload::with_checksum(covered);
    let reply = Server::start(&[]).connect().call_words(&[&b"RESTORE"[..], b"k", b"0", &spoiled]);
    assert_eq!(reply.to_string(), "-ERR Bad data format");
}

#[test]
fn a_filter_that_is_only_carried_never_says_that_it_lacks_an_item() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    restore(&mut client, "old", &payload("MBbloom--", 7));
    client.transcript("TYPE old => MBbloom--\nBF.EXISTS old x => -WRONGTYPE…");
}

#[test]
fn records_keep_their_places_through_rewrites_and_full_syncs() {
    let want = [record("ft_index0", BEFORE_KEYS), b"k".into(), record("example00", AFTER_KEYS)];
    for rdb_base in ["yes", "no"] {
        let args = [&EAGER[..], &["--aof-use-rdb-preamble", rdb_base]].concat();
        let server = folder_with_records().args(&args).start();
        assert!(server.output().contains("search indexes"), "{}", server.output());
        assert!(server.connect().info("carried_record1").starts_with("type=example00,"));
        let replica = Server::start(&args);
        attach(&replica, server.port());
        assert_eq!(saved(&replica.kill().start()), want);
        assert_eq!(saved(&assert_survives(server)), want);
    }
}

#[test]
fn dropped_records_stay_dropped_here_and_on_replicas() {
    let server = folder_with_records().args(&EAGER).start();
    let replica = Server::start(&EAGER);
    attach(&replica, server.port());
    replica.connect().expect("MODULE DROPRECORDS example00", "-READONLY…");
    server.connect().transcript(
        "ECHO amberkv:drop-module-records:ft_index0 => …
         MODULE DROPRECORDS example00 unknown00 => 1",
    );
    catch_up(&replica, &server);
    for server in [server, replica] {
        assert_eq!(saved(&server.kill().start()), [record("ft_index0", BEFORE_KEYS), b"k".into()]);
    }
}

#[test]
fn a_flush_drops_search_indexes_as_in_redis_and_no_other_records() {
    let server = folder_with_records().args(&EAGER).start();
    server.connect().transcript("SELECT 1 => OK\nFLUSHDB => OK");
    assert_eq!(saved(&server).len(), 3);
    server.connect().expect("FLUSHALL", "OK");
    assert_eq!(saved(&server.kill().start()), [record("example00", AFTER_KEYS)]);
}

#[test]
fn the_config_of_redis_8_starts_and_is_told_that_search_is_missing() {
    let config = "loadmodule /usr/local/lib/redis/modules/redisbloom.so
        loadmodule ./modules/redisearch/redisearch.so MAXSEARCHRESULTS 10000
        loadmodule librejson.so
        loadmodule redistimeseries.so OSS_GLOBAL_PASSWORD secret
        search-timeout 500
        user ann on nopass ~* +@search +@json +@array\n";
    let server = Launch::new().config(config).start();
    assert!(server.output().contains("FT.* commands are missing"), "{}", server.output());
    let mut client = server.connect();
    let bloom = r#"["name", "bf", "ver", 80800, "path", "", "args", []]"#;
    for line in ["MODULE LIST", "HELLO"] {
        let reply = client.call(line).to_string();
        assert!(reply.contains(bloom) && !reply.contains("search"), "{reply}");
    }
    assert!(client.info("module").starts_with("name=bf,ver=80800,"));
    client.expect("CONFIG REWRITE", "OK");
    assert!(server.stop().start().output().contains("FT.* commands are missing"));
}

#[test]
fn a_modules_arguments_are_settings_that_a_rewrite_can_change() {
    let config = "bf-initial-size 7
        loadmodule redisbloom.so ERROR_RATE 0.125 INITIAL_SIZE 9 CF_MAX_EXPANSIONS 3
        loadmodule redistimeseries.so RETENTION_POLICY 20\n";
    let server = Launch::new().config(config).start();
    server.connect().transcript(
        r#"
        CONFIG GET bf-error-rate          => ["bf-error-rate", "0.125"]
        CONFIG GET bf-initial-size        => ["bf-initial-size", "7"]
        CONFIG GET cf-max-expansions      => ["cf-max-expansions", "3"]
        CONFIG GET ts-retention-policy    => ["ts-retention-policy", "20"]
        CONFIG SET ts-retention-policy 0  => OK
        CONFIG REWRITE                    => OK
        "#,
    );
    let server = server.stop().start();
    server.connect().expect("CONFIG GET ts-retention-policy", r#"["ts-retention-policy", "0"]"#);
}

#[test]
fn an_argument_that_is_no_setting_is_refused_and_not_shown() {
    let launch = Launch::new().config("loadmodule redisbloom.so hunter2 1\n");
    let output = launch.try_start().unwrap_err().output;
    assert!(output.contains("argument 1 is no setting") && !output.contains("hunter2"), "{output}");
}
