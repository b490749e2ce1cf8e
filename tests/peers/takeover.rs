//! Starting on the folder of a real Redis or Valkey.

use std::fs::{self, File};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, SystemTime};

use amberkv_tests::generator::{CommandTable, Generator, Repertoire, Request, Wrapping, seeds};
use amberkv_tests::{Launch, Peer, Server, assert_same_contents, contents, files, wait_until};

const LOG_ON: &[&str] = &["--appendonly", "yes"];
const LOG_OFF: &[&str] = &["--appendonly", "no"];
const STEPS: usize = 400;

/// The second step of `docs/migration.md`.
fn shut_down(mut redis: Server) {
    redis.connect().send("SHUTDOWN SAVE");
    assert!(redis.wait().success(), "{}", redis.output());
}

/// A folder that `peer` has left after `commands`, with a dump that is plainly the newest file.
fn folder_after(peer: Peer, commands: &str) -> Launch {
    let launch = Launch::new().args(LOG_ON);
    let redis = launch.peer(peer).start();
    let mut c = redis.connect();
    for command in commands.split(';') {
        let reply = c.call(command).to_string();
        assert!(!reply.starts_with("-ERR"), "{command} gave {reply} on {peer:?}");
    }
    shut_down(redis);
    mark_dump_as_newest(&launch);
    launch
}

fn mark_dump_as_newest(launch: &Launch) {
    let dump = File::open(launch.dir().join("dump.rdb")).unwrap();
    dump.set_modified(SystemTime::now() + Duration::from_secs(5)).unwrap();
}

/// The message of a refusal, which must have changed nothing.
#[track_caller]
fn refusal(launch: &Launch) -> String {
    let before = files(&launch.dir());
    let refusal = launch.try_start().expect_err("the server refuses");
    assert!(files(&launch.dir()) == before, "the folder was changed:\n{}", refusal.output);
    refusal.output
}

#[test]
fn bookkeeping_that_redis_does_not_log_is_taken_from_the_dump() {
    for peer in Peer::ALL {
        let launch = folder_after(
            peer,
            "XADD s 1-1 f v; XADD s 2-1 f v; XADD s 3-1 f v; XDEL s 2-1; XGROUP CREATE s g 0;
             XREADGROUP GROUP g ann STREAMS s >; XREADGROUP GROUP g ann STREAMS s 0;
             XREADGROUP GROUP g idle STREAMS s >; XACK s g 3-1; PFADD h a b c; PFCOUNT h",
        );
        // The second start is from the log that the first began.
        for _ in 0..2 {
            let server = launch.start();
            let mut c = server.connect();
            let pending = c.call("XPENDING s g - + 9").to_string();
            assert!(pending.contains("1-1") && pending.ends_with(" 2]]"), "{peer:?}: {pending}");
            assert!(c.call("XINFO CONSUMERS s g").to_string().contains("idle"), "{peer:?}");
            c.expect("PFCOUNT h", "3");
            server.kill();
        }
    }
}

#[test]
fn a_pending_entry_that_was_deleted_outlasts_a_base_of_commands() {
    for peer in Peer::ALL {
        let launch = Launch::new().args(&["--appendonly", "yes", "--aof-use-rdb-preamble", "no"]);
        let redis = launch.peer(peer).start();
        let mut c = redis.connect();
        for command in [
            "XADD s 1-1 f v",
            "XADD s 2-1 f v",
            "XGROUP CREATE s g 0",
            "XREADGROUP GROUP g ann STREAMS s >",
            "XDEL s 1-1",
            "BGREWRITEAOF",
        ] {
            c.call(command);
        }
        wait_until("the log is rewritten", || c.info("aof_rewrite_in_progress") == "0");
        shut_down(redis);
        mark_dump_as_newest(&launch);
        let server = launch.start();
        assert!(server.output().contains("lacks only bookkeeping"), "{peer:?}");
        server.connect().expect("XACK s g 1-1 2-1", "2");
    }
}

#[test]
fn a_relative_ttl_in_the_log_of_redis_6_does_not_begin_again() {
    let launch = Launch::new().args(LOG_ON);
    let redis = launch.peer(Peer::Redis62).start();
    let mut c = redis.connect();
    c.expect("SET k v", "OK");
    let payload = c.call("DUMP k");
    c.call_words(&[b"RESTORE", &b"copy"[..], b"500000", payload.as_bytes().unwrap()]);
    wait_until("some of the TTL has passed", || c.int("PTTL copy") < 499_900);
    let left = c.int("PTTL copy");
    shut_down(redis);
    assert!((1..=left).contains(&launch.start().connect().int("PTTL copy")));
}

#[test]
fn a_real_difference_is_refused_by_its_key() {
    let common = "XADD s 1-1 f v; XADD s 2-1 f v; XGROUP CREATE s g 0; PFADD h a; SET t v EX 9000;
                  XREADGROUP GROUP g ann COUNT 1 STREAMS s >; SET same v";
    let long_name = "x".repeat(70);
    let cases = [
        ("XADD s 3-1 f v", "\"s\" in database 0."),
        ("XDEL s 2-1", "\"s\" in database 0."),
        ("XACK s g 1-1", "\"s\" in database 0."),
        ("XCLAIM s g bob 0 1-1", "\"s\" in database 0."),
        ("XGROUP SETID s g 2-1", "\"s\" in database 0."),
        ("XGROUP CREATE s other 0", "\"s\" in database 0."),
        ("PFADD h b", "\"h\" in database 0."),
        ("EXPIRE t 100", "\"t\" in database 0."),
        (
            "DEL t; SELECT 3; SET \"a\\n\\x1b\" v",
            "\"t\" in database 0, \"a\\n\\x1b\" in database 3.",
        ),
        (&format!("SET {long_name} v"), &format!("\"{}…\" in database 0.", &long_name[..60])),
        ("MSET 1 v 2 v 3 v 4 v 5 v 6 v", "\"5\" in database 0 and more."),
    ];
    for (unlogged, named) in cases {
        let commands = format!("{common}; CONFIG SET appendonly no; {unlogged}");
        let message = refusal(&folder_after(Peer::Redis74, &commands));
        assert!(message.contains(named) && !message.contains("\"same\""), "{unlogged}: {message}");
    }
}

#[test]
fn the_folder_of_a_running_redis_is_refused_and_left_alone() {
    for peer in [Peer::Redis62, Peer::Redis88, Peer::Valkey91] {
        for args in [LOG_ON, LOG_OFF] {
            let launch = Launch::new();
            let redis = launch.args(args).peer(peer).start();
            redis.connect().transcript("SET k v => OK\n SAVE => OK");
            let message = refusal(&launch);
            assert!(message.contains(&format!("in use by process {}", redis.pid())), "{message}");
            assert!(!launch.dir().join("amberkv.lock").exists());
            shut_down(redis);
            launch.start().connect().expect("GET k", "\"v\"");
        }
    }
}

#[test]
fn a_redis_that_the_server_cannot_see_is_found_by_its_open_log() {
    let launch = Launch::new().args(LOG_ON);
    let _redis = launch.peer(Peer::Redis74).start();
    let in_container = &["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"];
    let message = refusal(&launch.under(in_container));
    assert!(message.contains("in another container"), "{message}");
}

#[test]
fn a_reader_of_the_log_or_a_redis_with_other_files_is_no_obstacle() {
    let launch = folder_after(Peer::Redis62, "SET k v");
    let _reader = File::open(launch.dir().join("appendonly.aof")).unwrap();
    launch.start().stop();
    let other = ["--appendonly", "yes", "--appendfilename", "b.aof", "--dbfilename", "b.rdb"];
    let _redis = launch.args(&other).peer(Peer::Redis74).start();
    launch.start().connect().expect("GET k", "\"v\"");
}

/// These leave a real difference between a dump and a log. `SORT` puts ties in the order of a hash
/// table, and a range by text among different scores depends on chance. The peers disagree on what
/// a negative offset selects. Redis 6.2.6 trims the wrong entries by `MINID` if ids are far apart.
fn replays_differently(request: &Request, peer: Peer) -> bool {
    let has_negative_offset = |pair: &[Vec<u8>]| pair[0] == b"LIMIT" && pair[1].starts_with(b"-");
    match request.command {
        "sort" => request.has_word("STORE") && request.has_word("ALPHA") && request.has_word("BY"),
        "zrangestore" => {
            request.has_word("BYLEX") || request.words.windows(2).any(has_negative_offset)
        }
        "zremrangebylex" => true,
        "xadd" | "xtrim" => peer == Peer::Redis62 && request.has_word("MINID"),
        _ => false,
    }
}

/// False if the peer has crashed, as old ones do on some arguments.
fn run_workload(
    generator: &mut Generator,
    table: &CommandTable,
    peer: Peer,
    redis: &Server,
) -> bool {
    let mut c = redis.connect();
    let run = || {
        for _ in 0..STEPS {
            let mut step = generator.step();
            if step.requests.iter().any(|request| replays_differently(request, peer)) {
                continue;
            }
            // Old servers round a short time-out down to none, and a transaction never waits.
            let may_block = table.has_flag(step.requests[0].command, "blocking");
            if may_block && step.wrapping == Wrapping::Alone {
                step.wrapping = Wrapping::Transaction;
            }
            generator.observe(&step, &step.run(&mut c));
        }
    };
    let has_finished = catch_unwind(AssertUnwindSafe(run)).is_ok();
    assert!(has_finished || redis.output().contains("BUG REPORT"), "{}", redis.output());
    has_finished
}

#[test]
fn the_steps_of_a_migration_work_after_any_workload() {
    let ours = CommandTable::of(&mut Server::start(&[]).connect());
    let mut failures = Vec::new();
    for peer in Peer::ALL {
        let theirs = CommandTable::of(&mut Launch::new().peer(peer).start().connect());
        let mut generator =
            Generator::new(ours.clone().shared_with(&theirs), Repertoire::Everything);
        let mut finished = 0;
        for seed in seeds(14) {
            generator.restart(seed);
            let launch = Launch::new().args(&["--appendonly", "yes", "--hz", "500"]);
            let redis = launch.peer(peer).start();
            if !run_workload(&mut generator, &ours, peer, &redis) {
                continue;
            }
            finished += 1;
            shut_down(redis);
            mark_dump_as_newest(&launch);
            let only_dump = Launch::new();
            fs::copy(launch.dir().join("dump.rdb"), only_dump.dir().join("dump.rdb")).unwrap();
            match launch.try_start() {
                Ok(server) => {
                    let saved = contents(&mut only_dump.start().connect());
                    let what = format!("the data from {peer:?} for seed {seed}");
                    assert_same_contents(&contents(&mut server.connect()), &saved, &what);
                }
                Err(refusal) => {
                    let reason = refusal.output.lines().last().unwrap_or_default();
                    failures.push(format!("{peer:?}, seed {seed}: {reason}"));
                }
            }
        }
        assert!(finished > 0, "{peer:?} finished no workload");
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
