//! Runs the commands of `docs/recovery.md`, each section after the mishap that it is about.

use std::path::Path;

use amberkv_tests::cluster::{add_replica, form, id_of, start_node, wait_for_agreement};
use amberkv_tests::log_tools::{find_logged, rewrite};
use amberkv_tests::replication::{EAGER, catch_up};
use amberkv_tests::runbook::Section;
use amberkv_tests::snapshot_store::url;
use amberkv_tests::{Launch, LogStore, Server, quiet_moment, unix_millis, wait_until};

/// It needs real Sentinels, and so is run by `tests/peers/sentinel.rs`.
const UNDER_SENTINEL: &str = "Restore under Sentinel";

type Drill = fn(&Section);

const SYMPTOMS: &[(&str, Drill)] = &[
    ("First, in every case", a_copy_is_made),
    ("Somebody ran FLUSHALL or FLUSHDB", a_flush_is_undone),
    ("One key is wrong or gone", a_key_comes_back),
    ("A bad release has been writing since some time", a_release_is_undone),
    ("All the data must go back to an earlier moment", a_time_is_returned_to),
    ("The server says that the log is damaged", a_log_is_salvaged),
    ("The manifest is gone, the base is damaged, or the log was edited", a_log_is_mended),
    ("The server says that the dump is damaged", a_dump_is_salvaged),
    ("The server refuses a command or a type", the_unknown_is_left_out),
    ("The moment is before the server mended its log", a_mended_log_is_looked_behind),
    ("Restore a backup", a_backup_is_restored_and_goes_on),
    ("Restore in a cluster", a_shard_goes_back),
];

#[test]
fn every_section_of_the_runbook_works() {
    for (heading, drill) in SYMPTOMS {
        drill(&Section::named(heading));
    }
    for Section { heading, blocks } in Section::all() {
        let is_run =
            heading == UNDER_SENTINEL || SYMPTOMS.iter().any(|(symptom, _)| *symptom == heading);
        assert!(is_run || blocks.is_empty(), "nothing runs the commands of {heading:?}");
    }
}

/// A running server that has rewritten its log since `transcript`.
fn server_after(transcript: &str) -> Server {
    let server = Server::start(&[]);
    let mut client = server.connect();
    for line in transcript.lines() {
        client.transcript(line);
        quiet_moment(unix_millis);
    }
    rewrite(&mut client);
    server
}

/// Serves the folder `restored` beside `data`.
fn expect_restored(data: &Path, transcript: &str) {
    let launch = Launch::new();
    std::fs::rename(data.with_file_name("restored"), launch.dir()).unwrap();
    launch.start().connect().transcript(transcript);
}

fn a_copy_is_made(section: &Section) {
    let launch = server_after("SET a 1 => OK").stop();
    assert!(section.run(0, &launch.dir(), &[]).contains("1 earlier generation"));
}

fn a_release_is_undone(section: &Section) {
    let server = server_after("SET cart:1 good => OK");
    server.connect().transcript("CLIENT SETNAME deploy => OK\nSET cart:1 bad => OK");
    server.connect().expect("SET cart:2 later", "OK");
    let (time, url) = (find_logged("time", "SET cart:1 bad", server.dir()), url(&server));
    let variables = [("TIME", &*time), ("URL", &url)];
    assert!(section.run(0, server.dir(), &variables).contains("deploy"));
    assert!(section.run(1, server.dir(), &variables).contains("would change 1 key"));
    section.run(2, server.dir(), &variables);
    server.connect().expect("MGET cart:1 cart:2", r#"["good", "later"]"#);
}

fn a_flush_is_undone(section: &Section) {
    let server = server_after("SET old 1 => OK\nFLUSHALL => OK\nSET new 1 => OK");
    let listed = section.run(0, server.dir(), &[]);
    let id = listed.split(' ').next().unwrap();
    section.run(1, server.dir(), &[("ID", id), ("URL", &url(&server))]);
    server.connect().expect("EXISTS old new", "2");
}

fn a_key_comes_back(section: &Section) {
    let server =
        server_after("HSET user:1 name Ada => 1\nSET other 1 => OK\nDEL user:1 other => 2");
    let listed = section.run(0, server.dir(), &[]);
    let id = listed.lines().last().unwrap().split(' ').next().unwrap();
    let printed = section.run(1, server.dir(), &[("ID", id), ("URL", &url(&server))]);
    assert!(printed.starts_with("name\tAda"), "{printed}");
    server.connect().expect("KEYS *", r#"["user:1"]"#);
}

fn a_time_is_returned_to(section: &Section) {
    let server = server_after("SET price 10 => OK\nSET price 0 => OK");
    let time = find_logged("time", "SET price 10", server.dir());
    assert!(section.run(0, server.dir(), &[("TIME", &time)]).contains(r#""10" -> "0""#));
    expect_restored(server.dir(), r#"GET price => "10""#);
}

fn the_unknown_is_left_out(section: &Section) {
    let (launch, mut log) = (Launch::new(), Vec::new());
    amber_resp::write_command(&mut log, &["FT.CREATE", "doc", "$", "1"]);
    amber_resp::write_command(&mut log, &["SET", "plain", "1"]);
    std::fs::write(launch.dir().join("appendonly.aof"), log).unwrap();
    assert!(section.run(0, &launch.dir(), &[]).contains("FT.CREATE doc"));
    expect_restored(&launch.dir(), r#"KEYS * => ["plain"]"#);
}

fn a_log_is_salvaged(section: &Section) {
    let server = server_after("SET a 1 => OK");
    server.connect().transcript("SET b lost => OK\nSET c 3 => OK");
    let launch = server.stop();
    let segment = amberkv_tests::last_segment(&launch.dir());
    std::fs::write(&segment, std::fs::read_to_string(&segment).unwrap().replace("lost", "LOST"))
        .unwrap();
    assert!(section.run(0, &launch.dir(), &[]).contains("1 intact command"));
    assert!(section.run(1, &launch.dir(), &[]).contains("\"b\""));
    expect_restored(&launch.dir(), "EXISTS a c => 2\nEXISTS b => 0");
}

fn a_log_is_mended(section: &Section) {
    let launch = server_after("SET a 1 => OK").stop();
    let folder = launch.dir().join("appendonlydir");
    std::fs::remove_file(folder.join("appendonly.aof.manifest")).unwrap();
    std::fs::write(folder.join("appendonly.aof.2.base.rdb"), "").unwrap();
    assert!(section.run(0, &launch.dir(), &[]).contains("Nothing was left out"));
    launch.start().connect().transcript(r#"GET a => "1""#);
}

fn a_dump_is_salvaged(section: &Section) {
    let launch = server_after("SET a 1 => OK\nSAVE => OK").stop();
    let dump = launch.dir().join("dump.rdb");
    let bytes = std::fs::read(&dump).unwrap();
    std::fs::write(&dump, &bytes[..bytes.len() - 20]).unwrap();
    assert!(section.run(0, &launch.dir(), &[]).contains("Saved 1 key"));
    expect_restored(&launch.dir(), r#"GET a => "1""#);
}

fn a_mended_log_is_looked_behind(section: &Section) {
    let server = server_after("SET other 1 => OK");
    server.connect().expect("SET price 10", "OK");
    let time = find_logged("time", "SET price 10", server.dir());
    server.connect().expect("SET price 0", "OK");
    let log = server.dir().join("appendonlydir");
    std::fs::remove_file(log.join("appendonly.aof.manifest")).unwrap();
    wait_until("the log is mended", || log.join("damaged/appendonly.aof.manifest").exists());
    section.run(0, server.dir(), &[("TIME", &time)]);
    expect_restored(server.dir(), r#"GET price => "10""#);
}

fn a_backup_is_restored_and_goes_on(section: &Section) {
    let (launch, store) = (Launch::new(), LogStore::default());
    let data = launch.dir();
    let launch = launch.config(format!("dir {}\ndbfilename 6380.rdb\n", data.display()));
    launch.start().connect().expect("INCR n", "1");
    store.backup(&data, &[]);
    std::fs::remove_dir_all(&data).unwrap();

    let (place, config) = (store.path(), data.with_file_name("redis.conf"));
    let variables = [("DEST", place.to_str().unwrap()), ("CONFIG", config.to_str().unwrap())];
    section.run(0, &data, &variables);
    let server = launch.start();
    server.connect().expect("INCR n", "2");
    assert_eq!(store.try_backup(&data, &[]).code, 2);
    section.run(1, &data, &variables);
    server.connect().expect("INCR n", "3");
    store.backup(&data, &[]);
    assert_eq!(store.counter("n", &[]), 3);
}

fn a_shard_goes_back(section: &Section) {
    let mut nodes = Vec::from([(); 3].map(|()| start_node(None, &EAGER)));
    form(&nodes);
    let (primary, replica) = (nodes.remove(0), start_node(None, &EAGER));
    add_replica(&replica, &primary);
    let (id, store) = (id_of(&primary), LogStore::default());
    // The key's slot is the first node's.
    primary.connect().expect("SET b good", "OK");
    store.backup(primary.dir(), &[]);
    primary.connect().expect("SET b bad", "OK");
    catch_up(&replica, &primary);

    let [replica, primary] = [replica, primary].map(|node| {
        let port = node.port();
        node.stop().on_port(port)
    });
    let is_failed = |node: &Server| {
        let listed = node.connect().text("CLUSTER NODES");
        listed.lines().any(|line| line.starts_with(&id) && line.contains("fail "))
    };
    wait_until("the others miss the primary", || nodes.iter().all(is_failed));
    section.run(0, &primary.dir(), &[("DEST", store.path().to_str().unwrap())]);
    let primary = primary.start();
    wait_until("the others have it back", || !nodes.iter().any(is_failed));
    nodes.extend([primary, replica.start()]);

    wait_for_agreement(&nodes);
    assert_eq!(id_of(&nodes[2]), id);
    nodes[2].connect().expect("GET b", r#""good""#);
    nodes[3].connect().transcript("READONLY => OK\nGET b => \"good\"");
}
