//! Who made each write: what the log records, and selecting and skipping by it.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;

use amberkv_tests::backup_command::{seal_backup, start_backup};
use amberkv_tests::log_tools::{aof_tools, commands_of, converted, find_logged, logged, rewrite};
use amberkv_tests::replication::{attach, catch_up, wait_for_field};
use amberkv_tests::{
    Connection, HANG_TIMEOUT, Launch, LogFolder, LogStore, Server, last_segment, quiet_moment,
    unix_millis,
};
use serde_json::{Value, json};
use tempfile::TempDir;

/// Only a command finds a key expired.
fn server() -> Server {
    let server = Server::start(&["--enable-debug-command", "yes"]);
    server.connect().expect("DEBUG SET-ACTIVE-EXPIRE 0", "OK");
    server
}

fn named(server: &Server, name: &str) -> Connection {
    let mut client = server.connect();
    client.expect(&format!("CLIENT SETNAME {name}"), "OK");
    client
}

fn address_of(client: &mut Connection) -> String {
    let info = client.text("CLIENT INFO");
    info.split(' ').find_map(|field| field.strip_prefix("addr=")).unwrap().to_owned()
}

fn set_and_outlive(client: &mut Connection, key: &str) {
    client.expect(&format!("SET {key} 1 PX 1"), "OK");
    client.expect("DEBUG SLEEP 0.003", "OK");
}

/// Each write as `who: COMMAND key`.
fn writes(path: &Path) -> Vec<String> {
    let describe = |line: &Value| {
        let writer = &line["writer"];
        let who = match (writer["user"].as_str(), writer["client_name"].as_str()) {
            (Some(user), name) => format!("{user}/{}", name.unwrap_or("")),
            (None, _) => writer["origin"].as_str().unwrap_or("-").to_owned(),
        };
        Some(format!("{who}: {} {}", line["args"][0].as_str()?, line["args"][1].as_str()?))
    };
    logged(&["cat"], path).iter().filter_map(describe).collect()
}

#[track_caller]
fn expect_refusal(line: &[&str], path: &Path, want: &str) {
    let outcome = aof_tools(line, path);
    assert!(outcome.code == 2 && outcome.stderr.contains(want), "{line:?}: {outcome:?}");
}

#[test]
fn a_write_has_the_user_and_name_of_its_moment() {
    let server = server();
    let mut client = server.connect();
    client.transcript(
        "ACL SETUSER ann on >secret ~* +@all => OK
         SET a 1 => OK
         CLIENT SETNAME one => OK
         SET b 1 => OK
         AUTH ann secret => OK
         MULTI => OK
         SET c 1 => QUEUED
         CLIENT SETNAME two => QUEUED
         SET d 1 => QUEUED
         EXEC => [OK, OK, OK]
         RESET => RESET
         SET e 1 => OK
         HELLO 2 AUTH ann secret SETNAME three => [\"server\"…
         FLUSHDB SYNC => OK",
    );
    let want = [
        "default/: SET a",
        "default/one: SET b",
        "ann/one: SET c",
        "ann/two: SET d",
        "default/: SET e",
        "ann/three: FLUSHDB SYNC",
    ];
    assert_eq!(writes(server.dir()), want);

    let addr = address_of(&mut client);
    let writer = json!({"origin": "client", "user": "ann", "addr": addr, "client_name": "two"});
    assert_eq!(logged(&["history", "d"], server.dir())[0]["writer"], writer);
    for command in [&["cat"][..], &["history", "d"]] {
        let text = |more: &[&str]| aof_tools(&[command, more].concat(), server.dir()).text();
        assert!(text(&["--who"]).contains(&format!("Z 0 ann@{addr}/two SET d 1\n")));
        assert!(text(&[]).contains("Z 0 SET d 1\n"));
    }
}

#[test]
fn the_server_and_a_client_that_waited_get_what_they_did() {
    let server = server();
    let [mut waiter, mut other] = ["waiter", "other"].map(|name| named(&server, name));
    waiter.send("BLPOP queue 0");
    wait_for_field(&server, "blocked_clients", "1");
    other.expect("RPUSH queue x", "1");
    waiter.receive();
    set_and_outlive(&mut other, "brief");
    waiter.scripts("redis.call('INCR', 'n') return redis.call('INCR', 'brief') => 1");
    other.transcript(
        "DEL brief => 1
         CONFIG SET maxmemory-policy allkeys-random maxmemory 1 => OK",
    );
    wait_for_field(&server, "evicted_keys", "1");
    let want = [
        "default/other: RPUSH queue",
        "default/waiter: lpop queue",
        "default/other: SET brief",
        "default/waiter: INCR n",
        "expiry: DEL brief",
        "default/waiter: INCR brief",
        "default/other: DEL brief",
        "eviction: DEL n",
    ];
    assert_eq!(writes(server.stop().dir().as_path()), want);
}

#[test]
fn replicas_get_no_names_and_record_their_primary() {
    let primary = server();
    let replica = Server::start(&[]);
    attach(&replica, primary.port());
    let mut link = TcpStream::connect(("127.0.0.1", primary.port())).unwrap();
    link.set_read_timeout(Some(HANG_TIMEOUT)).unwrap();
    link.write_all(b"PSYNC ? -1\r\n").unwrap();
    let mut stream = Vec::new();
    let mut read_up_to = |end: &[u8]| {
        while !stream.ends_with(end) {
            let mut byte = [0];
            link.read_exact(&mut byte).unwrap();
            stream.extend(byte);
        }
    };
    read_up_to(b"REDIS");

    let mut client = named(&primary, "secret-name");
    set_and_outlive(&mut client, "brief");
    client.transcript("INCR brief => 1\nSET last end-of-test => OK");
    read_up_to(b"end-of-test");
    let stream = String::from_utf8_lossy(&stream);
    let commands = &stream[stream.rfind("SELECT").unwrap()..];
    assert!(commands.contains("MULTI") && !commands.contains('#'), "{commands}");

    catch_up(&replica, &primary);
    let want = ["SET brief", "DEL brief", "INCR brief", "SET last"];
    assert_eq!(writes(&replica.stop().dir()), want.map(|write| format!("primary: {write}")));
}

#[test]
fn the_directive_turns_it_off_and_on() {
    let server = Server::start(&["--aof-record-writers", "no"]);
    let mut client = server.connect();
    client.expect("SET a 1", "OK");
    assert!(!fs::read_to_string(last_segment(server.dir())).unwrap().contains("#W"));
    expect_refusal(&["cat", "--user", "default"], server.dir(), "aof-record-writers");
    client.transcript(
        "MULTI => OK
         CONFIG SET aof-record-writers yes => QUEUED
         SET b 1 => QUEUED
         CONFIG SET aof-record-writers no => QUEUED
         SET c 1 => QUEUED
         EXEC => [OK, OK, OK, OK]",
    );
    assert_eq!(writes(server.dir()), ["-: SET a", "default/: SET b", "-: SET c"]);
    let outcome = aof_tools(&["cat", "--user", "default"], server.dir());
    assert!(outcome.stderr.contains("for lack of a writer: 2"), "{outcome:?}");
}

#[test]
fn cat_selects_by_the_writer_and_the_summary_counts_them() {
    let server = server();
    let long = "n".repeat(5000);
    let [mut one, mut two, mut odd] = ["web[1]", "web[1]", &long].map(|name| named(&server, name));
    one.expect("SET one 1", "OK");
    set_and_outlive(&mut two, "two");
    odd.transcript(
        r#"ACL SETUSER "a\x01\x1b%" on nopass ~* +@all => OK
           AUTH "a\x01\x1b%" any => OK
           INCR two => 1"#,
    );
    let (addr, id) = (address_of(&mut one), find_logged("id", "INCR", server.dir()));
    let cases: [(&[&str], &[&str]); _] = [
        (&["--client-name", "web[1]"], &["SET one", "SET two"]),
        (&["--client-name", "w*", "--match", "two"], &["SET two"]),
        (&["--client-name", &long], &["INCR two"]),
        (&["--user", "a\x01\x1b%", "--user", "nobody"], &["INCR two"]),
        (&["--addr", &addr], &["SET one"]),
        (&["--addr", "127.0.0.1"], &["SET one", "SET two", "INCR two"]),
        (&["--addr", "127.0.0"], &[]),
        (&["--origin", "Expiry,eviction"], &["DEL two"]),
        (&["--id", &id, "--whole-transactions"], &["MULTI", "INCR two", "EXEC"]),
    ];
    for (options, want) in cases {
        let got = commands_of(&logged(&[&["cat"], options].concat(), server.dir()));
        let agrees = got.iter().zip(want).all(|(got, want)| got.starts_with(want));
        assert!(got.len() == want.len() && agrees, "{options:?}: {got:?}");
    }
    let by_web = logged(&["history", "two", "--client-name", "web*"], server.dir());
    assert!(by_web.len() == 1 && by_web[0]["args"][0] == "SET", "{by_web:?}");
    assert_eq!(aof_tools(&["history", "two", "--user", "nobody"], server.dir()).code, 1);
    let text = aof_tools(&["cat", "--who", "--command", "incr"], server.dir()).text();
    assert!(text.contains(r" a\x01\x1b%@127.") && text.ends_with("nn... INCR two\n"), "{text}");

    let busiest = json!({
        "origin": "client", "user": "default", "addr": "127.0.0.1", "client_name": "web[1]",
        "writes": 2,
    });
    assert_eq!(aof_tools(&["--json"], server.dir()).json()["busiest_writers"][0], busiest);
    let summary = aof_tools(&["--"], server.dir()).text();
    assert!(summary.contains("2  default@127.0.0.1/web[1]\n"), "{summary}");
}

#[test]
fn a_repair_and_both_kinds_of_backup_keep_the_writers() {
    let server = server();
    let [mut one, mut two] = ["one", "two"].map(|name| named(&server, name));
    start_backup(&mut one);
    set_and_outlive(&mut one, "brief");
    two.transcript("SELECT 1 => OK\nSET lost 1 => OK\nSELECT 0 => OK\nINCR brief => 1");
    let want = [
        "default/one: SET brief",
        "default/two: SET lost",
        "expiry: DEL brief",
        "default/two: INCR brief",
    ];
    assert_eq!(writes(&seal_backup(&mut one)), want);
    let data = server.stop();
    let store = LogStore::default();
    store.backup(&data.dir(), &[]);
    assert_eq!(writes(&store.path()), want);

    let segment = last_segment(&data.dir());
    let text = fs::read_to_string(&segment).unwrap();
    let mut salvaged = want.to_vec();
    salvaged.remove(1);
    let harms = [
        (text.replace("lost", "\0\0\0\0"), &salvaged[..]),
        (text.replace("$4\r\nlost\r\n$1\r\n1", "$4\r\nlost\r\n$2\r\n22"), &want[..]),
        (text.replace("\r\n", "\n"), &want[..]),
    ];
    for (harmed, want) in harms {
        fs::write(&segment, harmed).unwrap();
        let repaired = Launch::new();
        let out = repaired.dir();
        let outcome = aof_tools(&["repair", "--salvage", "-o", out.to_str().unwrap()], &data.dir());
        assert_eq!(outcome.code, 0, "{outcome:?}");
        assert_eq!(writes(&out), want);
    }
}

#[test]
fn convert_restore_and_replay_skip_a_selection_across_rewrites() {
    let server = server();
    let [mut shop, mut deploy] = ["shop", "deploy"].map(|name| named(&server, name));
    deploy.expect("SET cart:0 good", "OK");
    rewrite(&mut shop);
    let since = quiet_moment(unix_millis).to_string();
    shop.expect("INCR cart:1", "1");
    (0..12).for_each(|_| _ = deploy.int("INCRBY cart:1 100"));
    deploy.transcript("SET cart:junk 1 => OK\nSET version 2 => OK");
    rewrite(&mut shop);
    shop.expect("INCR cart:1", "1202");
    let store = LogStore::default();
    store.backup(server.dir(), &[]);

    let skip = ["--skip-client-name", "deploy", "--skip-match", "cart:*", "--skip-since", &since];
    let target = Server::start(&[]);
    let url = format!("redis://127.0.0.1:{}", target.port());
    let report =
        aof_tools(&[&["replay", "--json", "--to", &url], &skip[..]].concat(), server.dir());
    let report = report.json();
    assert_eq!(report["skipped_count"], 13);
    assert_eq!(report["skipped"].as_array().unwrap().len(), 10);
    for mended in [target, converted(&skip, server.dir()).start(), store.restore(&skip).start()] {
        let want = r#"["good", "2", nil, "2"]"#;
        mended.connect().expect("MGET cart:0 cart:1 cart:junk version", want);
    }
    let (outcome, _) = store.try_restore(&["--files-only", "--skip-user", "default"]);
    assert!(outcome.code == 2 && outcome.stderr.contains("cannot be used with"), "{outcome:?}");
}

#[test]
fn a_skip_takes_single_commands_and_must_select_some() {
    let data = TempDir::new().unwrap();
    let commits = ["SET first 1", "MULTI; SET a 1; SET b 1; EXEC"];
    LogFolder::write(data.path(), "appendonly.aof", &[&commits]);
    let values = |options: &[&str]| {
        converted(options, data.path()).start().connect().call("MGET a b").to_string()
    };
    assert_eq!(values(&["--skip-match", "a"]), r#"[nil, "1"]"#);
    assert_eq!(values(&["--skip-match", "a", "--skip-whole-transactions"]), "[nil, nil]");

    let out = data.path().join("out.rdb");
    let convert = ["convert", "-o", out.to_str().unwrap()];
    let transaction = find_logged("id", "MULTI", data.path());
    let refused: [(&[&str], &str); _] = [
        (&["--skip-match", "absent"], "has no writes"),
        (&["--skip-command", "multi"], "has no writes"),
        (&["--skip-key", ""], "--skip-key is empty"),
        (&["--skip-whole-transactions"], "the selection is empty"),
        (&["--skip-since", "soon"], "--skip-since"),
        (&["--skip-user", "default"], "does not say who"),
        (&["--skip-match", "a", "--before", &transaction], "after the chosen moment"),
    ];
    for (options, want) in refused {
        expect_refusal(&[&convert, options].concat(), data.path(), want);
        assert!(!out.exists());
    }
    let outcome = aof_tools(&[&convert[..], &["--skip-match", "a"]].concat(), data.path());
    assert!(outcome.stderr.contains("only a part of 1 transaction"), "{outcome:?}");
}
