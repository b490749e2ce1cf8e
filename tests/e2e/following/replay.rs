use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use amberkv_tests::cluster::{form, start_node};
use amberkv_tests::generator::{CommandTable, Generator, Repertoire, seeds};
use amberkv_tests::log_tools::{aof_tools, rewrite};
use amberkv_tests::snapshot_store::url;
use amberkv_tests::{
    Clock, Launch, Relay, Server, assert_same_contents, binary, contents, free_port,
    settled_contents, wait_until,
};
use nix::sys::signal::Signal;

use super::Following;

const CHECKPOINT: &str = "amberkv:replay:checkpoint";

fn follow(source: &Server, port: u16) -> Following {
    Following::start("replay", source.dir(), &["--to", &format!("redis://127.0.0.1:{port}")])
}

fn write(server: &Server, lines: &str) {
    let mut connection = server.connect();
    for line in lines.split(';') {
        let reply = connection.call(line.trim()).to_string();
        assert!(!reply.starts_with('-'), "{line}: {reply}");
    }
}

/// Makes one more write, and waits until the target has it.
#[track_caller]
fn catch_up(follower: &mut Following, source: &Server, target: &Server) {
    let mark = fastrand::u64(..);
    write(source, &format!("SET mark {mark}"));
    let mut connection = target.connect();
    follower.wait_for("the target has the last write", |_| {
        connection.call("GET mark").as_bytes() == Some(mark.to_string().as_bytes())
    });
}

fn data_of(server: &Server) -> BTreeMap<String, String> {
    let mut data = settled_contents(|| contents(&mut server.connect()));
    data.remove(&format!("0 \"{CHECKPOINT}\""));
    data
}

/// Stops the follower, which first sends all that is left.
#[track_caller]
fn finish(mut follower: Following, source: &Server, target: &Server) {
    catch_up(&mut follower, source, target);
    follower.signal(Signal::SIGTERM);
    follower.expect_end(0, "");
    assert_same_contents(&data_of(target), &data_of(source), "the target");
}

/// The follower and the target take turns, and the source is killed now and then besides.
#[test]
fn the_data_is_equal_after_50_kills_of_either_side() {
    let mut random = fastrand::Rng::with_seed(21);
    let mut source = Server::start(&[]);
    write(&source, &format!("RPUSH base{}; SET n 0", " x".repeat(3000)));
    rewrite(&mut source.connect());
    let mut target = Launch::new().on_port(free_port()).start();
    let mut follower = follow(&source, target.port());
    follower.wait_for("it has connected", |it| it.printed("stderr").contains("sending all"));
    for kill in 0..50 {
        let mut connection = source.connect();
        // Each of these gives other data if it is lost or repeated.
        let mut lines = Vec::new();
        for step in 0..200 {
            let db = random.u8(..4);
            lines.push(format!("SELECT {db}"));
            // Databases 2 and 3 are never flushed, which would hide what an earlier kill has done.
            lines.extend(match random.u16(..1500) {
                _ if (kill, step) == (0, 100) => vec!["FLUSHALL".into()],
                0 => vec!["SWAPDB 0 1".into()],
                1..10 if db == 0 => vec!["FLUSHDB".into()],
                10..500 => ["MULTI", "INCR n", "DECR m", "EXEC"].map(String::from).into(),
                _ => vec![format!("APPEND text{} {kill}.{step},", random.u8(..8))],
            });
        }
        lines.iter().for_each(|line| connection.send(line));
        lines.iter().for_each(|_| drop(connection.receive()));
        if kill % 7 == 3 {
            connection.call("BGREWRITEAOF");
        }
        // It is to strike while the follower is at work, and before that as well.
        if kill % 5 != 0 {
            let mut watcher = target.connect();
            let before = watcher.call(&format!("GET {CHECKPOINT}"));
            let mark = format!("SET round {kill}");
            follower.wait_for("the checkpoint moves", |_| {
                connection.expect(&mark, "OK");
                watcher.call(&format!("GET {CHECKPOINT}")) != before
            });
        }
        if kill % 2 == 0 {
            drop(follower);
            follower = follow(&source, target.port());
        } else {
            // A follower that has never reached its target gives up.
            follower.wait_for("it has connected", |it| !it.printed("stderr").is_empty());
            target = target.kill().start();
        }
        if kill % 4 == 1 {
            source = source.kill().start();
        }
    }
    finish(follower, &source, &target);
}

#[test]
fn random_commands_with_ttls_that_have_passed_give_the_data_that_a_server_loads() {
    // Every relative TTL of the grammars has passed since then.
    let clock = Clock::ahead_by(-33 * 365 * Clock::DAY_MS);
    let table = CommandTable::of(&mut Server::start(&[]).connect());
    let mut generator = Generator::new(table, Repertoire::Everything);
    for seed in seeds(4) {
        let launch = Launch::new().args(&generator.restart(seed));
        let (source, target) = (launch.by(&clock).start(), Server::start(&[]));
        let mut connection = source.connect();
        let mut follower = None;
        for number in 0..400 {
            let step = generator.step();
            generator.observe(&step, &step.run(&mut connection));
            if number == 100 {
                rewrite(&mut source.connect());
            } else if number % 100 == 50 && number > 100 {
                drop(follower.take());
                follower = Some(follow(&source, target.port()));
            }
        }
        source.stop();
        let source = launch.start();
        finish(follower.unwrap(), &source, &target);
    }
}

#[test]
fn keys_that_the_target_expired_while_it_was_behind_come_back() {
    let (source, clock) = (Server::start(&[]), Clock::ahead_by(0));
    let target = Launch::new().by(&clock).start();
    write(&source, "SET in-base v EX 600; HSET hash f 1 g 2; HEXPIRE hash 600 FIELDS 1 f");
    rewrite(&mut source.connect());
    write(
        &source,
        "SET session v EX 600; SADD set x y; EXPIRE set 600; RPUSH list a; EXPIRE list 600",
    );
    let mut follower = follow(&source, target.port());
    catch_up(&mut follower, &source, &target);
    drop(follower);

    clock.set_ahead_by(Clock::HOUR_MS);
    target.connect().expect("EXISTS in-base session set list", "0");
    write(
        &source,
        "PERSIST in-base; EXPIRE session 86400; HINCRBY hash f 1; HPERSIST hash FIELDS 1 f",
    );
    write(
        &source,
        "SUNIONSTORE copy set; DEL set; LSET list 0 b; MOVE list 2; SELECT 2; PERSIST list",
    );
    let mut follower = follow(&source, target.port());
    catch_up(&mut follower, &source, &target);
    // The next one has to find out anew what is still to be mended.
    drop(follower);
    let mut follower = follow(&source, target.port());
    follower.wait_for("they are mended", |_| target.connect().int("EXISTS session") == 1);
    finish(follower, &source, &target);
}

#[test]
fn replacing_a_key_takes_no_memory_for_the_others() {
    let (source, clock) = (Server::start(&[]), Clock::ahead_by(Clock::HOUR_MS));
    let target = Launch::new().by(&clock).start();
    (0..64).for_each(|n| write(&source, &format!("SETRANGE large{n} 1000000 x")));
    write(&source, "SET session v EX 600; PERSIST session");
    let mut limited = Command::new("sh");
    limited.args(["-c", "ulimit -d 32768 && exec \"$0\" \"$@\""]).arg(binary("aof-tools"));
    let mut follower =
        Following::start_by(&mut limited, "replay", source.dir(), &["--to", &url(&target)]);
    catch_up(&mut follower, &source, &target);
    follower.signal(Signal::SIGTERM);
    follower.expect_end(0, "");
    target.connect().transcript("TTL session => -1\nSTRLEN large63 => 1000001");
}

#[test]
fn a_base_that_was_cut_short_is_sent_anew() {
    let (source, target) = (Server::start(&[]), Server::start(&[]));
    write(&source, &Vec::from_iter((0..1500).map(|n| format!("RPUSH k{n} a b"))).join(";"));
    rewrite(&mut source.connect());
    let relay = Relay::to(target.port());
    relay.allow(14_000);
    let mut follower = follow(&source, relay.port());
    follower.wait_for("a part has arrived", |_| relay.has_stalled());
    follower.wait_for("the target has run it", |_| target.connect().int("DBSIZE") > 1);
    assert!(target.connect().text(&format!("GET {CHECKPOINT}")).contains("loading"));

    write(&source, "FLUSHALL; SET new 1");
    rewrite(&mut source.connect());
    let mut second = follow(&source, target.port());
    second.wait_for("it waits", |it| it.printed("stderr").contains("still sending a base"));
    drop(follower);
    relay.cut();
    finish(second, &source, &target);
}

#[test]
fn a_second_follower_takes_over_and_the_first_ends() {
    let (source, target) = (Server::start(&["--aof-use-rdb-preamble", "no"]), Server::start(&[]));
    write(&source, "INCR n; RPUSH list a");
    rewrite(&mut source.connect());
    let mut first = follow(&source, target.port());
    catch_up(&mut first, &source, &target);
    let second = follow(&source, target.port());
    wait_until("the first ends", || {
        write(&source, "INCR n");
        first.process.try_wait().unwrap().is_some()
    });
    first.expect_end(2, "taken over");
    finish(second, &source, &target);
}

#[test]
fn a_target_that_has_lost_writes_gets_them_again() {
    let source = Server::start(&[]);
    let launch = Launch::new().args(&["--appendonly", "no", "--save", ""]).on_port(free_port());
    let target = launch.start();
    let mut follower = follow(&source, target.port());
    write(&source, "INCR n");
    catch_up(&mut follower, &source, &target);
    write(&target, "SAVE");
    write(&source, "INCR n");
    rewrite(&mut source.connect());
    write(&source, "INCR n");
    catch_up(&mut follower, &source, &target);

    let target = target.kill().start();
    catch_up(&mut follower, &source, &target);
    target.connect().expect("GET n", "\"3\"");
    target.kill();
    fs::remove_file(launch.dir().join("dump.rdb")).unwrap();
    finish(follower, &source, &launch.start());
}

#[test]
fn a_failed_command_ends_it_and_the_next_run_mends_the_keys() {
    let (source, target) = (Server::start(&[]), Server::start(&[]));
    write(&source, "RPUSH list a; CMS.INITBYDIM sketch 2 2");
    let mut follower = follow(&source, target.port());
    write(&source, "CMS.INCRBY sketch a 9223372036854775807; XADD s MAXLEN 0 IDMP p 1 * f v");
    catch_up(&mut follower, &source, &target);
    write(&target, "SET list stray");
    write(&source, "MULTI; INCR n; RPUSH list b; INCR n; EXEC");
    follower.expect_end(2, "(RPUSH list b): WRONGTYPE");
    finish(follow(&source, target.port()), &source, &target);
}

#[test]
fn what_cannot_be_continued_is_refused() {
    let (source, target) = (Server::start(&["--aof-history", "0"]), Server::start(&[]));
    write(&target, "SET own 1");
    follow(&source, target.port()).expect_end(2, "has data but no checkpoint");
    target.connect().transcript("DBSIZE => 1\nFLUSHALL => OK");
    finish(follow(&source, target.port()), &source, &target);
    let before = contents(&mut target.connect());

    follow(&Server::start(&[]), target.port()).expect_end(2, "another data set");
    let third = Server::start(&[]);
    follow(&target, third.port()).expect_end(2, "--checkpoint");
    write(&source, "SET lost 1");
    rewrite(&mut source.connect());
    wait_until("the old log is gone", || aof_tools(&["cat"], source.dir()).stdout.is_empty());
    follow(&source, target.port()).expect_end(2, "does not reach");
    assert_eq!(contents(&mut target.connect()), before);

    let nodes = [start_node(None, &[])];
    form(&nodes);
    follow(&source, nodes[0].port()).expect_end(2, "is in a cluster");
}

#[test]
fn the_source_and_its_replica_are_no_targets() {
    let source = Server::start(&[]);
    follow(&source, source.port()).expect_end(2, "the log's own server");
    source.connect().expect("DBSIZE", "0");
    write(&source, "SET k 1");
    let replica = Server::start(&["--replicaof", "127.0.0.1", &source.port().to_string()]);
    wait_until("it has the key", || replica.connect().call("GET k").as_bytes().is_some());
    for (target, problem) in [(&source, "the log's own server"), (&replica, "is a replica")] {
        let mut follower = follow(&source, target.port());
        follower.expect_end(2, problem);
        assert!(!follower.printed("stderr").contains("FLUSHALL"));
    }
}

#[test]
fn a_checkpoint_of_version_1_is_resumed_and_a_later_one_is_not() {
    // The checkpoint stands after the third of this log's four increments.
    let log = Path::new(env!("CARGO_MANIFEST_DIR")).join("../engine/aof/tests/fixtures/v1");
    let manifest = log.join("appendonly.aof.manifest").canonicalize().unwrap();
    let fixture = include_str!("../fixtures/checkpoint-v1.json");
    let stored = fixture.replace("SOURCE", manifest.to_str().unwrap());
    let target = Server::start(&[]);
    write(&target, "SELECT 2; SET a 100");
    let resume = |checkpoint: &str| {
        target.connect().call_words(&["SET", CHECKPOINT, checkpoint]);
        Following::start("replay", &log, &["--to", &url(&target)])
    };
    resume(&stored.replace(r#""v":1"#, r#""v":2"#)).expect_end(2, "that this release can read");

    let mut follower = resume(&stored);
    follower.wait_for("it resumes", |it| it.printed("stderr").contains("resuming"));
    follower.signal(Signal::SIGTERM);
    follower.expect_end(0, "");
    target.connect().transcript("SELECT 2 => OK\nGET a => \"101\"");
}
