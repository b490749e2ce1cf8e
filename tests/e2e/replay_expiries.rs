//! `aof-tools replay` of a log whose TTLs have passed since it was written.

use std::process::{Child, Command};

use amberkv_tests::cluster::{form, start_node};
use amberkv_tests::generator::{CommandTable, Generator, Repertoire, seeds};
use amberkv_tests::log_tools::{aof_tools, converted, find_logged, rewrite};
use amberkv_tests::snapshot_store::url;
use amberkv_tests::{
    Clock, Launch, Server, Value, assert_same_contents, binary, contents, settled_contents,
    wait_until,
};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// Each of these TTLs has passed by now. All keys are in one slot.
const SHORT_LIVED: &str = "
    SET {a}extended v EX 600
    SET {a}persisted v EX 600
    SET {a}renamed v EX 600
    SET {a}copied v EX 600
    SET {a}gone 1 EX 600
    SADD {a}set x y
    EXPIRE {a}set 600
    RPUSH {a}emptied x
    EXPIRE {a}emptied 600
    HSET {a}hash extended 1 persisted 2 counted 3 gone 4 replaced 5
    HEXPIRE {a}hash 600 FIELDS 5 extended persisted counted gone replaced";

const LATER: &str = "
    PEXPIREAT {a}extended 9999999999999 GT
    PERSIST {a}persisted
    RENAME {a}renamed {a}new
    APPEND {a}new w
    PERSIST {a}new
    COPY {a}copied {a}copy
    PERSIST {a}copy
    INCR {a}gone
    RENAME {a}gone {a}gone-too
    SUNIONSTORE {a}union {a}set
    LPOP {a}emptied
    RPUSH {a}emptied y
    HPEXPIREAT {a}hash 9999999999999 FIELDS 1 extended
    HPERSIST {a}hash FIELDS 1 persisted
    HINCRBY {a}hash counted 1
    HSET {a}hash replaced 6
    RENAME {a}hash {a}fields
    HPERSIST {a}fields FIELDS 1 counted";

const LEFT: &str = r#"
    DBSIZE => 7
    PEXPIRETIME {a}extended => 9999999999999
    MGET {a}persisted {a}new {a}copy => ["v", "vw", "v"]
    SCARD {a}union => 2
    TTL {a}emptied => -1
    HMGET {a}fields extended persisted counted gone replaced => ["1", "2", "4", nil, "6"]
    HPEXPIRETIME {a}fields FIELDS 4 extended persisted counted replaced => [9999999999999, -1, -1, -1]"#;

fn yesterdays_server(args: &[&str]) -> (Server, Clock) {
    let clock = Clock::ahead_by(-Clock::DAY_MS);
    (Launch::new().args(args).by(&clock).start(), clock)
}

fn run_all(server: &Server, lines: &str) {
    let mut connection = server.connect();
    for line in lines.trim().lines() {
        let reply = connection.call(line);
        assert!(!matches!(reply, Value::Error(_)), "{line}: {reply}");
    }
}

#[track_caller]
fn replay(source: &Server, target: &Server, options: &[&str]) {
    let outcome = aof_tools(&[&["replay", "--to", &url(target)], options].concat(), source.dir());
    assert_eq!((outcome.code, outcome.stderr.as_str()), (0, ""));
}

#[test]
fn what_a_later_command_kept_arrives_and_nothing_else() {
    for base in [None, Some("yes"), Some("no")] {
        let (source, _) = yesterdays_server(&["--aof-use-rdb-preamble", base.unwrap_or("yes")]);
        run_all(&source, SHORT_LIVED);
        if base.is_some() {
            rewrite(&mut source.connect());
        }
        run_all(&source, LATER);
        let target = Server::start(&[]);
        replay(&source, &target, &[]);
        target.connect().transcript(LEFT);
    }
}

#[test]
fn a_key_is_released_in_a_database_that_it_was_only_moved_to() {
    let (source, _) = yesterdays_server(&[]);
    run_all(&source, "SET moved v EX 600\n MOVE moved 5\n SET kept v");
    let target = Server::start(&[]);
    replay(&source, &target, &[]);
    target.connect().transcript("DBSIZE => 1\n SELECT 5 => OK\n DBSIZE => 0");
}

#[test]
fn a_t_digest_of_the_base_goes_on_with_the_values_that_waited() {
    let source = Server::start(&[]);
    let values = |from: u32| (from..from + 40).map(|n| format!(" {}", n * n % 97));
    run_all(&source, "TDIGEST.CREATE t COMPRESSION 10\n PEXPIREAT t 9999999999999");
    run_all(&source, &format!("TDIGEST.ADD t{}", String::from_iter(values(0))));
    rewrite(&mut source.connect());
    run_all(&source, &format!("TDIGEST.ADD t{}", String::from_iter(values(40))));
    let target = Server::start(&[]);
    replay(&source, &target, &[]);
    let [got, want] = [target, source].map(|server| contents(&mut server.connect()));
    assert_same_contents(&got, &want, "the replay");
}

#[test]
fn the_rules_of_a_base_go_on() {
    let source = Server::start(&[]);
    run_all(&source, "TS.CREATE s\n TS.CREATE t\n TS.CREATERULE s t AGGREGATION sum 10");
    run_all(&source, "TS.ADD s 1 5");
    rewrite(&mut source.connect());
    run_all(&source, "TS.ADD s 2 6\n TS.ADD s 11 1");
    let target = Server::start(&[]);
    replay(&source, &target, &[]);
    target.connect().expect("TS.RANGE t - +", "[[0, 11]]");
}

#[test]
fn a_cluster_gets_the_same() {
    let (source, _) = yesterdays_server(&[]);
    run_all(&source, SHORT_LIVED);
    rewrite(&mut source.connect());
    run_all(&source, LATER);
    let nodes = [start_node(None, &[]), start_node(None, &[])];
    form(&nodes);
    replay(&source, &nodes[0], &[]);
    // The slot of `{a}` is in the upper half.
    nodes[1].connect().transcript(LEFT);
}

#[test]
fn the_fields_in_a_payload_are_kept_too() {
    let (source, _) = yesterdays_server(&[]);
    let mut connection = source.connect();
    connection.transcript("HSET h a 1 b 2 => 2 \n HEXPIRE h 600 FIELDS 2 a b => [1, 1]");
    let payload = connection.call("DUMP h");
    connection.call_words(&[b"RESTORE", &b"copy"[..], b"600000", payload.as_bytes().unwrap()]);
    connection.transcript("PERSIST copy => 1 \n HPERSIST copy FIELDS 1 a => [1]");
    let target = Server::start(&[]);
    replay(&source, &target, &[]);
    target.connect().transcript("EXISTS h => 0 \n TTL copy => -1");
    target.connect().expect("HGETALL copy", r#"["a", "1"]"#);
}

#[test]
fn going_back_gives_what_convert_gives() {
    let (source, clock) = yesterdays_server(&[]);
    run_all(&source, "SET k v EX 600 \n SET j v EX 600 \n PERSIST k");
    clock.set_ahead_by(-Clock::DAY_MS + 60_000);
    run_all(&source, "PERSIST j");
    clock.set_ahead_by(0);
    run_all(&source, "APPEND k w \n APPEND j w");
    let second = find_logged("id", "PERSIST j", source.dir());
    for (option, want) in [("--before", r#"["v", nil]"#), ("--skip", r#"["vw", "w"]"#)] {
        let target = Server::start(&[]);
        replay(&source, &target, &[option, &second]);
        target.connect().expect("MGET k j", want);
        let usual = converted(&[option, &second], source.dir()).start();
        assert_eq!(contents(&mut target.connect()), contents(&mut usual.connect()), "{option}");
    }
}

#[test]
fn a_replay_that_fails_leaves_no_expired_key() {
    let (source, _) = yesterdays_server(&[]);
    run_all(&source, SHORT_LIVED);
    run_all(&source, "MULTI \n SET one 1 \n RPUSH refused a \n EXEC");
    run_all(&source, LATER);
    let target = Server::start(&[]);
    target.connect().expect("ACL SETUSER default resetkeys ~{a}* ~one", "OK");
    let outcome = aof_tools(&["replay", "--to", &url(&target)], source.dir());
    assert_eq!(outcome.code, 2);
    assert!(outcome.stderr.contains("(RPUSH refused a): NOPERM"), "{}", outcome.stderr);
    target.connect().expect("DBSIZE", "0");
}

/// Returns once the replay waits for a commit that is days away at its speed.
fn paused_replay(target: &Server, clock: &Clock) -> Child {
    let (source, _) = yesterdays_server(&[]);
    run_all(&source, "MULTI \n SET needed v EX 600 \n SET needless v EX 600 \n SET sign 1 \n EXEC");
    let written = std::time::Instant::now();
    wait_until("the log has a pause", || written.elapsed().as_millis() > 300);
    run_all(&source, "PERSIST needed \n DEL needless");
    let mut replay = Command::new(binary("aof-tools"));
    replay.args(["replay", "--speed", "0.001", "--to", &url(target)]).arg(source.dir());
    let child = replay.envs(clock.environment()).spawn().unwrap();
    let mut connection = target.connect();
    wait_until("the first commit arrives", || connection.int("EXISTS sign") == 1);
    child
}

#[test]
fn a_replay_that_is_interrupted_leaves_no_expired_key() {
    let target = Server::start(&[]);
    let mut replay = paused_replay(&target, &Clock::ahead_by(0));
    kill(Pid::from_raw(replay.id() as i32), Signal::SIGTERM).unwrap();
    assert_eq!(replay.wait().unwrap().code(), Some(2));
    target.connect().expect("KEYS *", r#"["sign"]"#);
}

#[test]
fn what_a_killed_replay_leaves_expires_soon() {
    let target = Server::start(&[]);
    let mut replay = paused_replay(&target, &Clock::ahead_by(0));
    replay.kill().unwrap();
    replay.wait().unwrap();
    target.connect().expect("EXISTS needless", "0");
    assert!((0..=61).contains(&target.connect().int("TTL needed")));
}

#[test]
fn a_long_replay_renews_its_holds_and_tells_if_it_could_not() {
    let clock = Clock::ahead_by(0);
    let target = Launch::new().by(&clock).start();
    let mut replay = paused_replay(&target, &clock);
    let mut connection = target.connect();
    let first = connection.int("PEXPIRETIME needed");
    clock.set_ahead_by(first - 30_000 - clock.now_ms() + 2000);
    wait_until("the hold is renewed", || connection.int("PEXPIRETIME needed") > first);
    clock.set_ahead_by(Clock::HOUR_MS);
    assert_eq!(replay.wait().unwrap().code(), Some(2));
}

#[test]
fn a_random_log_gives_the_data_that_a_server_loads() {
    // Every relative TTL of the grammars has passed since then.
    let clock = Clock::ahead_by(-33 * 365 * Clock::DAY_MS);
    let table = CommandTable::of(&mut Server::start(&[]).connect());
    let mut generator = Generator::new(table, Repertoire::Everything);
    for seed in seeds(14) {
        let launch = Launch::new().args(&generator.restart(seed));
        let source = launch.by(&clock).start();
        let mut connection = source.connect();
        for number in 0..400 {
            let step = generator.step();
            generator.observe(&step, &step.run(&mut connection));
            if number == 200 {
                rewrite(&mut source.connect());
            }
        }
        let target = Server::start(&[]);
        replay(&source, &target, &[]);
        source.stop();
        let [got, want] = [target, launch.start()]
            .map(|server| settled_contents(|| contents(&mut server.connect())));
        assert_same_contents(&got, &want, &format!("the replay of seed {seed}"));
    }
}
