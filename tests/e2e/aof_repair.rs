//! `aof-tools repair`, on the logs of a real server.

use std::fs;
use std::path::{Path, PathBuf};

use amberkv_tests::log_tools::{aof_tools, rewrite};
use amberkv_tests::{Launch, Server, files, last_segment};
use serde_json::{Value, json};

fn stopped_after(transcript: &str) -> Launch {
    let server = Server::start(&[]);
    server.connect().transcript(transcript);
    server.stop()
}

fn edit(path: &Path, from: &str, to: &str) {
    let mut bytes = fs::read(path).unwrap();
    let at = bytes.windows(from.len()).position(|found| found == from.as_bytes()).unwrap();
    bytes.splice(at..at + from.len(), to.bytes());
    fs::write(path, bytes).unwrap();
}

fn base_of(data: &Path) -> PathBuf {
    let is_base = |name: &String| name.ends_with(".base.rdb") && name.matches('/').count() == 1;
    data.join(files(data).into_keys().find(is_base).unwrap())
}

/// Repairs into a new folder, which must pass the check.
#[track_caller]
fn repaired(data: &Path, options: &[&str]) -> (Launch, Value) {
    let (launch, before) = (Launch::new(), files(data));
    let out = launch.dir();
    let outcome =
        aof_tools(&[&["repair", "--json", "-o", out.to_str().unwrap()], options].concat(), data);
    assert_eq!(outcome.code, 0, "{}", outcome.stderr);
    assert!(files(data) == before, "the input was changed");
    assert_eq!(aof_tools(&["check", "--load"], &out).code, 0);
    (launch, outcome.json())
}

#[test]
fn the_prefix_is_kept_and_with_salvage_all_that_still_runs() {
    let old = stopped_after(
        "SET first 1 => OK
         RPUSH queue lost => 1
         LSET queue 0 changed => OK
         SELECT 3 => OK
         SET last 1 => OK",
    );
    edit(&last_segment(&old.dir()), "lost", "\0\0\0\0");
    // The server would start from it, as it has every write.
    fs::remove_file(old.dir().join("dump.rdb")).unwrap();
    let Err(refusal) = old.try_start() else { panic!("the server started") };
    assert!(refusal.output.contains("aof-tools repair"), "{}", refusal.output);

    let (prefix, report) = repaired(&old.dir(), &[]);
    assert_eq!(
        (&report["dropped_keys"], &report["lost"][0]["keys"]),
        (&json!(["last", "queue"]), &json!(["queue"]))
    );
    assert!(report["lost"][0]["after"].is_string() && report["lost"][0]["before"].is_string());
    prefix.start().connect().transcript("KEYS * => [\"first\"]\nSELECT 3 => OK\nDBSIZE => 0");

    let (salvaged, report) = repaired(&old.dir(), &["--salvage"]);
    assert_eq!(report["failed"][0]["keys"], json!(["queue"]));
    salvaged
        .start()
        .connect()
        .transcript("KEYS * => [\"first\"]\nSELECT 3 => OK\nEXISTS last => 1");
}

#[test]
fn in_place_keeps_the_originals_and_refuses_a_folder_in_use() {
    let server = Server::start(&[]);
    server.connect().transcript("SET a lost => OK\nSET b 2 => OK");
    let outcome = aof_tools(&["repair", "--in-place"], server.dir());
    assert!(outcome.code == 2 && outcome.stderr.contains("in use"), "{}", outcome.stderr);
    let launch = server.stop();
    let data = launch.dir();
    assert!(aof_tools(&["repair", "--in-place"], &data).text().contains("The log is clean"));

    edit(&last_segment(&data), "lost", "LOST");
    let before = files(&data);
    let outcome = aof_tools(&["repair", "--in-place", "--salvage", "--dry-run"], &data);
    assert!(outcome.text().contains("would keep 1 command") && files(&data) == before);
    let report = aof_tools(&["repair", "--in-place", "--salvage", "--json"], &data).json();
    let originals = files(Path::new(report["originals"].as_str().unwrap()));
    for (name, content) in &before {
        assert!(name.strip_prefix("appendonlydir/").is_none_or(|name| originals[name] == *content));
    }
    let server = launch.start();
    server.connect().transcript("KEYS * => [\"b\"]\nSET c 3 => OK");
    server.kill().start().connect().expect("DBSIZE", "2");
}

#[test]
fn a_damaged_base_is_made_anew_from_the_archive() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    client.transcript("SET early precious => OK\nSET other 1 => OK");
    rewrite(&mut client);
    client.transcript("SET late 1 => OK");
    let old = server.stop();
    let data = old.dir();
    edit(&base_of(&data), "precious", "\0\0\0\0\0\0\0\0");
    let (launch, report) = repaired(&data, &[]);
    assert_eq!(report["lost"], json!([]));
    launch.start().connect().transcript("GET early => \"precious\"\nDBSIZE => 3");

    fs::remove_dir_all(data.join("appendonlydir/archive")).unwrap();
    let outcome = aof_tools(&["repair", "--dry-run"], &data);
    assert!(outcome.code == 1 && outcome.stderr.contains("--salvage"), "{}", outcome.stderr);
    let (launch, report) = repaired(&data, &["--salvage"]);
    assert!(report["lost"][0]["keys"].as_array().unwrap().contains(&json!("early")));
    launch.start().connect().transcript("KEYS * => [\"late\"]");
}

#[test]
fn a_command_that_was_deleted_by_hand_stays_deleted() {
    let launch = stopped_after("SET a 1 => OK\nFLUSHALL => OK\nSET b 2 => OK");
    let launch = launch.start().stop();
    let first = launch.dir().join("appendonlydir/appendonly.aof.1.incr.aof");
    edit(&first, "*1\r\n$8\r\nFLUSHALL\r\n", "");
    let (launch, report) = repaired(&launch.dir(), &[]);
    assert_eq!(report["lost"], json!([]));
    launch.start().connect().expect("EXISTS a b", "2");
}

#[test]
fn a_command_that_we_lack_is_kept_or_left_out_only_on_request() {
    let (launch, mut log) = (Launch::new(), Vec::new());
    amber_resp::write_command(&mut log, &["FT.CREATE", "doc", "$", "1"]);
    log.extend(b"*3\r\n$3\r\nSE");
    fs::write(launch.dir().join("appendonly.aof"), log).unwrap();
    let outcome = aof_tools(&["repair", "--in-place"], &launch.dir());
    assert!(outcome.code == 2 && outcome.stderr.contains("--no-load"), "{}", outcome.stderr);
    let report = aof_tools(&["repair", "--in-place", "--no-load", "--json"], &launch.dir()).json();
    assert_eq!(report["commands"], 1);
    assert_eq!(repaired(&launch.dir(), &["--salvage", "--reseal"]).1["failed_commands"], 1);
}

#[test]
fn a_repaired_log_keeps_its_times_and_the_steps_of_its_clock() {
    let clock = amberkv_tests::Clock::ahead_by(amberkv_tests::Clock::DAY_MS);
    let server = Launch::new().by(&clock).start();
    let mut c = server.connect();
    c.transcript("SET ahead 1 => OK\nSET gone lost => OK");
    clock.set_ahead_by(0);
    c.expect("SET true 1", "OK");
    let old = server.stop();
    let times = |data: &Path| {
        let steps = amberkv_tests::tool("aof-tools", [data, Path::new("--json")]).json();
        let time_of = |start| amberkv_tests::log_tools::find_logged("time", start, data);
        (
            steps["clock_steps"][0]["step_ms"].as_i64().unwrap(),
            time_of("SET ahead"),
            time_of("SET true"),
        )
    };
    let before = times(&old.dir());
    edit(&last_segment(&old.dir()), "lost", "LOST");
    assert_eq!(times(&repaired(&old.dir(), &["--salvage"]).0.dir()), before);
}
