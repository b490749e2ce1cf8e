//! What the server does with each kind of data folder.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

use amber_resp::{split_words, write_command};
use amberkv_tests::{Launch, Server, contents, files, last_segment, wait_for_snapshots};

const LOG_OFF: &[&str] = &["--appendonly", "no", "--save", ""];
const LOG_ON: &[&str] = &["--appendonly", "yes", "--save", ""];
const MANIFEST: &str = "appendonlydir/appendonly.aof.manifest";

/// Runs commands, separated by `;`, on a server that is then killed.
fn live(launch: &Launch, args: &[&str], commands: &str) {
    let server = launch.args(args).start();
    let mut c = server.connect();
    for command in commands.split(';').filter(|command| !command.is_empty()) {
        let reply = c.call(command).to_string();
        assert!(!reply.starts_with('-'), "{command} gave {reply}");
        wait_for_snapshots(&mut c);
    }
}

/// A dump in which `k` is `value`.
fn dump_of(value: &str) -> Vec<u8> {
    let launch = Launch::new();
    live(&launch, LOG_OFF, &format!("SET k {value};SAVE"));
    fs::read(launch.dir().join("dump.rdb")).unwrap()
}

fn resp(commands: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    for command in commands.split(';') {
        write_command(&mut bytes, &split_words(command.as_bytes()).unwrap());
    }
    bytes
}

fn redis_log(commands: &str) -> Launch {
    let launch = Launch::new();
    fs::create_dir(launch.dir().join("appendonlydir")).unwrap();
    fs::write(launch.dir().join(MANIFEST), "file appendonly.aof.1.incr.aof seq 1 type i\n")
        .unwrap();
    fs::write(last_segment(&launch.dir()), resp(commands)).unwrap();
    launch
}

fn set_age(path: &Path, seconds: u64) {
    File::open(path)
        .unwrap()
        .set_modified(SystemTime::now() - Duration::from_secs(seconds))
        .unwrap();
}

#[track_caller]
fn value(launch: &Launch, args: &[&str]) -> String {
    launch.args(args).start().connect().call("GET k").to_string().replace('"', "")
}

/// The message of a refusal, which must have changed nothing.
#[track_caller]
fn refusal(launch: &Launch, args: &[&str]) -> String {
    let before = files(&launch.dir());
    let refusal = launch.args(args).try_start().expect_err("the server refuses");
    assert_eq!(refusal.status.code(), Some(1), "{}", refusal.output);
    assert!(files(&launch.dir()) == before, "the folder was changed:\n{}", refusal.output);
    refusal.output
}

/// Does what the `mv` in a refusal says for the file called `name`.
fn move_aside(launch: &Launch, message: &str, name: &str) {
    let mut moves = message.split('`').filter_map(|part| part.strip_prefix("mv ")?.split_once(' '));
    let (from, to) = moves.find(|(from, _)| from.ends_with(name)).expect(message);
    fs::rename(launch.dir().join(from), launch.dir().join(to)).unwrap();
}

#[test]
fn an_operators_sequences_end_with_the_newest_data_and_no_refusal() {
    type Life = (&'static [&'static str], &'static str);
    let cases: &[(&str, &[Life], &[&str], &str)] = &[
        ("a dump and no log", &[(LOG_OFF, "SET k 1;SAVE"), (LOG_ON, "INCR k")], LOG_ON, "2"),
        ("a log and no dump", &[(LOG_ON, "SET k 1")], LOG_ON, "1"),
        ("a dump beside the log", &[(LOG_ON, "SET k 1;SAVE;INCR k;BGSAVE;INCR k")], LOG_ON, "3"),
        ("a flush after the save", &[(LOG_ON, "SET k 1;SAVE;FLUSHALL")], LOG_ON, "nil"),
        ("off after a save", &[(LOG_ON, "SET k 1;SAVE")], LOG_OFF, "1"),
        ("off after an empty log", &[(LOG_ON, "")], LOG_OFF, "nil"),
        ("off twice", &[(LOG_ON, "SET k 1;SAVE"), (LOG_OFF, "INCR k;SAVE")], LOG_OFF, "2"),
        (
            "off, and on again",
            &[(LOG_ON, "SET k 1;SAVE"), (LOG_OFF, "INCR k;SAVE"), (LOG_ON, "INCR k")],
            LOG_ON,
            "3",
        ),
        ("turned off", &[(LOG_ON, "SET k 1;CONFIG SET appendonly no;INCR k;SAVE")], LOG_ON, "2"),
        (
            "turned off and on",
            &[(LOG_ON, "CONFIG SET appendonly no;SET k 1;SAVE;CONFIG SET appendonly yes;INCR k")],
            LOG_ON,
            "2",
        ),
        ("rewritten while off", &[(LOG_OFF, "SET k 1;SAVE;INCR k;BGREWRITEAOF")], LOG_ON, "2"),
        ("saved after that", &[(LOG_OFF, "SET k 1;BGREWRITEAOF;INCR k;SAVE")], LOG_OFF, "2"),
        ("reloaded", &[(LOG_ON, "SET k 1;DEBUG RELOAD;INCR k")], LOG_ON, "2"),
        (
            "rolled back",
            &[(LOG_ON, "SET k 1;SAVE;SET k 9;DEBUG RELOAD NOSAVE;INCR k")],
            LOG_ON,
            "2",
        ),
    ];
    for &(name, lives, last, expected) in cases {
        let launch = Launch::new();
        for (args, commands) in lives {
            live(&launch, &[args, &["--enable-debug-command", "yes"][..]].concat(), commands);
        }
        assert_eq!(value(&launch, last), expected, "{name}");
        assert!(!files(&launch.dir()).keys().any(|file| file.contains("kept")), "{name}");
    }
}

#[test]
fn a_dump_that_was_put_beside_a_log_is_refused_and_either_can_be_chosen() {
    for (moved, expected) in [("appendonlydir", "dump"), ("dump.rdb", "log")] {
        let launch = Launch::new();
        live(&launch, LOG_ON, "SET k log;SAVE");
        fs::write(launch.dir().join("dump.rdb"), dump_of("dump")).unwrap();
        refusal(&launch, LOG_OFF);
        move_aside(&launch, &refusal(&launch, LOG_ON), moved);
        assert_eq!(value(&launch, LOG_ON), expected);
    }
}

#[test]
fn a_backup_of_the_save_before_last_is_not_taken_for_ours() {
    let (launch, dump) = (Launch::new(), |launch: &Launch| launch.dir().join("dump.rdb"));
    live(&launch, LOG_ON, "SET k 1;SAVE");
    let backup = fs::read(dump(&launch)).unwrap();
    live(&launch, LOG_ON, "FLUSHALL;SAVE");
    fs::write(dump(&launch), backup).unwrap();
    assert!(refusal(&launch, LOG_ON).contains("hold different data"));
}

#[test]
fn another_dump_is_accepted_if_it_has_the_same_data_or_the_log_never_had_any() {
    for commands in ["SET k 0;INCR k", ""] {
        let launch = Launch::new();
        live(&launch, LOG_ON, commands);
        fs::write(launch.dir().join("dump.rdb"), dump_of("1")).unwrap();
        live(&launch, LOG_ON, "INCR k");
        assert_eq!(value(&launch, LOG_ON), "2", "{commands}");
    }
}

#[test]
fn a_dump_that_was_put_there_while_the_server_ran_outlives_the_next_save() {
    let (server, backup) = (Server::start(LOG_OFF), dump_of("backup"));
    fs::write(server.dir().join("dump.rdb"), &backup).unwrap();
    server.connect().expect("SAVE", "OK");
    assert_eq!(files(server.dir())["dump.rdb.kept"], backup);
}

#[test]
fn with_the_log_off_writes_that_only_the_log_has_are_refused() {
    for commands in ["SET k 2", "SET k 1;SAVE;INCR k"] {
        let launch = Launch::new();
        live(&launch, LOG_ON, commands);
        assert!(refusal(&launch, LOG_OFF).contains("--appendonly yes"));
        live(&launch, LOG_ON, "CONFIG SET appendonly no;SAVE");
        assert_eq!(value(&launch, LOG_OFF), "2");
    }
}

#[test]
fn beside_a_log_of_redis_an_older_dump_is_kept_and_a_newer_one_refused() {
    let (launch, dump) = (redis_log("SELECT 0;SET k log"), dump_of("dump"));
    fs::write(launch.dir().join("dump.rdb"), &dump).unwrap();
    set_age(&last_segment(&launch.dir()), 60);
    refusal(&launch, LOG_ON);

    set_age(&launch.dir().join("dump.rdb"), 120);
    refusal(&launch, LOG_OFF);
    live(&launch, LOG_ON, "");
    live(&launch, LOG_ON, "SAVE");
    assert_eq!(value(&launch, LOG_ON), "log");
    let files = files(&launch.dir());
    assert_eq!(files["dump.rdb.kept"], dump);
    assert!(files["appendonlydir/appendonly.aof.1.base.rdb"].starts_with(b"REDIS0011"));
    assert!(!files.contains_key("appendonlydir/appendonly.aof.1.incr.aof"));
}

#[test]
fn a_lone_log_is_adopted_with_or_without_a_preamble() {
    for start in [resp("SET k 1"), dump_of("1")] {
        let launch = Launch::new();
        let torn = b"*2\r\n$4\r\nINCR\r\n$1".to_vec();
        fs::write(
            launch.dir().join("appendonly.aof"),
            [start, resp("INCR k"), torn.clone()].concat(),
        )
        .unwrap();
        live(&launch, LOG_ON, "INCR k");
        assert_eq!(value(&launch, LOG_ON), "3");
        let files = files(&launch.dir());
        assert!(!files.contains_key("appendonly.aof") && files.values().any(|file| *file == torn));
    }
}

#[test]
fn a_lone_log_beside_the_log_folder_is_named_and_left() {
    let launch = Launch::new();
    live(&launch, LOG_ON, "SET k 1");
    let lone = launch.dir().join("appendonly.aof");
    fs::write(&lone, resp("SET k 0")).unwrap();
    let server = launch.args(LOG_ON).start();
    server.connect().expect("GET k", "\"1\"");
    assert!(server.output().contains("appendonly.aof is not read"), "{}", server.output());
    assert_eq!(fs::read(lone).unwrap(), resp("SET k 0"));
}

#[test]
fn a_logged_script_that_fails_midway_keeps_what_it_wrote_until_then() {
    let script = r#"EVAL "redis.call('SET', 'k', 1) redis.call('LPUSH', 'k', 'x') redis.call('DEL', 'k')" 0"#;
    assert_eq!(value(&redis_log(&format!("{script};INCR k")), LOG_ON), "2");
}

#[test]
fn nothing_expires_during_replay() {
    assert_eq!(value(&redis_log("SET k 5 PXAT 1000;INCR k;PERSIST k"), LOG_ON), "6");
}

#[test]
fn a_torn_tail_goes_to_a_side_file_and_later_writes_survive() {
    let launch = Launch::new();
    live(&launch, LOG_ON, "SET k 1;SET k 12345");
    let segment = last_segment(&launch.dir());
    let log = fs::read(&segment).unwrap();
    let torn = &log[..log.windows(5).position(|bytes| bytes == b"12345").unwrap()];
    fs::write(&segment, torn).unwrap();
    assert!(refusal(&launch, &["--aof-load-truncated", "no"]).contains("torn at byte"));

    live(&launch, LOG_ON, "INCR k");
    assert_eq!(value(&launch, LOG_ON), "2");
    let kept = fs::read(&segment).unwrap();
    let aside = fs::read(segment.with_added_extension(format!("torn-{}", kept.len()))).unwrap();
    assert_eq!([kept, aside].concat(), torn);
}

#[test]
fn damage_is_refused_with_its_file_and_a_next_step() {
    fn flip(path: &Path) {
        let mut bytes = fs::read(path).unwrap();
        let at = bytes.windows(5).position(|bytes| bytes == b"value").unwrap();
        bytes[at] ^= 1;
        fs::write(path, bytes).unwrap();
    }
    fn remove(path: &Path) {
        fs::remove_file(path).unwrap();
    }
    fn empty(path: &Path) {
        fs::write(path, "").unwrap();
    }
    const BASE: &str = "appendonlydir/appendonly.aof.2.base.rdb";
    const SEGMENT: &str = "appendonlydir/appendonly.aof.2.incr.aof";
    type Case = (&'static [&'static str], &'static str, fn(&Path), &'static str);
    let cases: &[Case] = &[
        (LOG_ON, SEGMENT, flip, "damaged at byte"),
        (LOG_ON, BASE, flip, "damaged at byte"),
        (LOG_ON, SEGMENT, remove, "aof-tools check"),
        (LOG_ON, MANIFEST, remove, "aof-tools check"),
        (LOG_ON, MANIFEST, empty, "aof-tools check"),
        (LOG_OFF, "dump.rdb", flip, "rdb-tools check"),
        (LOG_OFF, "dump.rdb", empty, "the file is empty"),
    ];
    for &(args, file, harm, expected) in cases {
        let server = Server::start(args);
        let mut c = server.connect();
        c.expect("SET k value", "OK");
        c.call(if args == LOG_ON { "BGREWRITEAOF" } else { "SAVE" });
        wait_for_snapshots(&mut c);
        c.expect("SET other value", "OK");
        let launch = server.stop();
        harm(&launch.dir().join(file));
        let message = refusal(&launch, args);
        assert!(message.contains(file) && message.contains(expected), "{file}: {message}");
        move_aside(&launch, &message, file.split('/').next().unwrap());
        assert_eq!(value(&launch, args), "nil");
    }
}

#[test]
fn what_the_server_cannot_hold_is_refused() {
    let cases = [
        ("FT.CREATE k $ 1", 27, "FT.CREATE"),
        ("SELECT 99;SET k 2", 51, "`databases` to be at least 100"),
        ("LPUSH k x", 27, "WRONGTYPE"),
    ];
    for (commands, offset, expected) in cases {
        let message = refusal(&redis_log(&format!("SET k 1;{commands}")), LOG_ON);
        let place = format!("1.incr.aof: cannot load what is at byte {offset}:");
        assert!(message.contains(&place) && message.contains(expected), "{message}");
    }
    let launch = Launch::new();
    live(&launch, LOG_OFF, "SELECT 9;SET k 1;SAVE");
    assert!(refusal(&launch, &["--databases", "4"]).contains("dump.rdb: cannot load"));
}

#[test]
fn clients_are_told_of_a_load_and_a_shutdown_during_it_saves_nothing() {
    let (launch, dump) = (Launch::new(), dump_of("1"));
    fs::write(launch.dir().join("dump.rdb"), &dump).unwrap();
    let slow = launch.args(&["--appendonly", "no", "--key-load-delay", "600000000"]);
    let server = slow.start_until("Loaded ").unwrap();
    let mut c = server.connect();
    c.transcript("GET k => -LOADING…\n SET k 2 => -LOADING…\n SAVE => -LOADING…\n SELECT 1 => OK");
    let fields = ["loading", "loading_total_bytes"];
    assert_eq!(fields.map(|field| c.info(field)), ["1".to_owned(), dump.len().to_string()]);
    server.stop();
    assert_eq!(files(&launch.dir())["dump.rdb"], dump);
}

#[test]
fn a_dump_of_many_sections_is_loaded_whole_and_its_first_fault_is_named() {
    let server = Server::start(&[LOG_OFF, &["--rdbcompression", "no"]].concat());
    let mut c = server.connect();
    for key in 0..300 {
        c.expect(&format!("SELECT {}", key % 3), "OK");
        c.expect(&format!("SETRANGE {key} 10000 {key}"), "1000…");
    }
    c.expect("SAVE", "OK");
    let (saved, launch) = (contents(&mut c), server.kill());
    assert!(contents(&mut launch.start().connect()) == saved);

    let path = launch.dir().join("dump.rdb");
    let mut dump = fs::read(&path).unwrap();
    for offset in [1_000_000, 1_400_000, 2_500_000] {
        dump[offset] ^= 1;
    }
    fs::write(&path, dump).unwrap();
    let message = refusal(&launch, LOG_OFF);
    let offset = message.split("damaged at byte ").nth(1).and_then(|rest| rest.split(':').next());
    let offset: usize = offset.expect(&message).parse().unwrap();
    assert!((900_000..1_100_000).contains(&offset), "{message}");
}

#[test]
fn a_second_server_on_the_folder_is_refused() {
    let launch = Launch::new();
    let first = launch.start();
    assert!(refusal(&launch, LOG_OFF).contains("in use by process"));
    first.connect().expect("SET k 1", "OK");
}

#[test]
fn unfinished_files_are_removed_and_other_files_left_alone() {
    let launch = Launch::new();
    live(&launch, LOG_ON, "SET k 1");
    let ours = ["temp-77.rdb", "appendonlydir/temp-78.rdb", "appendonlydir/temp-next.manifest"];
    let others = ["temp-notes.rdb", "appendonlydir/appendonly.aof.2.incr.aof"];
    for name in ours.iter().chain(&others) {
        fs::write(launch.dir().join(name), "text").unwrap();
    }
    live(&launch, LOG_ON, "BGREWRITEAOF");
    let files = files(&launch.dir());
    assert!(ours.iter().all(|name| !files.contains_key(*name)), "{:?}", files.keys());
    assert!(others.iter().all(|name| files[*name] == b"text"));
}
