//! `rdb-tools replay` and `aof-tools replay`.

use std::path::Path;

use amberkv_tests::log_tools::rewrite;
use amberkv_tests::snapshot_store::url;
use amberkv_tests::{Outcome, Server, contents, tool};

/// A server with a key of each type, which it has saved.
fn source() -> Server {
    let server = Server::start(&[]);
    let mut connection = server.connect();
    connection.call(&format!("RPUSH long{}", " x".repeat(5000)));
    for line in [
        "SET text v PXAT 9999999999999",
        "HSET hash f v g w",
        "HPEXPIREAT hash 9999999999999 FIELDS 1 f",
        "XADD stream 1-1 a b",
        "XGROUP CREATE stream group 0",
        "XREADGROUP GROUP group reader STREAMS stream >",
        "BF.ADD bloom item",
        r##"FUNCTION LOAD "#!lua name=lib\nredis.register_function('f', function() return 7 end)""##,
        "SELECT 3",
        "ZADD scores inf top",
        "PEXPIREAT scores 9999999999999",
        "SAVE",
    ] {
        let reply = connection.call(line).to_string();
        assert!(!reply.starts_with('-'), "{line}: {reply}");
    }
    server
}

fn replay(program: &str, path: &Path, target: &Server, options: &[&str]) -> Outcome {
    tool(program, [&["replay", path.to_str().unwrap(), "--to", &url(target)], options].concat())
}

#[track_caller]
fn assert_ends(outcome: &Outcome, code: i32, message: &str) {
    assert_eq!(outcome.code, code, "{}", outcome.stderr);
    assert!((outcome.text() + &outcome.stderr).contains(message), "{}", outcome.stderr);
}

#[test]
fn a_dump_and_a_log_arrive_whole() {
    let source = source();
    for (program, options) in [("rdb-tools", ["--rate", "1000"]), ("aof-tools", ["--speed", "50x"])]
    {
        let target = Server::start(&[]);
        assert_ends(&replay(program, source.dir(), &target, &options), 0, "Sent ");
        assert_eq!(contents(&mut target.connect()), contents(&mut source.connect()), "{program}");
        target.connect().expect("FCALL f 0", "7");
    }
}

#[test]
fn an_existing_key_needs_a_rule_and_is_never_merged() {
    let (source, target) = (source(), Server::start(&[]));
    let run = |options| replay("rdb-tools", source.dir(), &target, options);
    let mut connection = target.connect();
    connection.expect("RPUSH long mine", "1");

    assert_ends(&run(&[]), 2, "\"long\" in db 0");
    assert_ends(&run(&["--replace", "--dry-run"]), 0, "Would send 6 keys");
    connection.transcript("DBSIZE => 1 \n FUNCTION LIST => []");

    let report = run(&["--skip-existing", "--json"]).json();
    assert_eq!([&report["keys"], &report["skipped"], &report["libraries"]], [5, 1, 1]);
    connection.expect("LLEN long", "1");

    assert_ends(&run(&["--replace"]), 0, "In place of the server's own: 7");
    assert_eq!(contents(&mut connection), contents(&mut source.connect()));
}

#[test]
fn a_filter_sends_only_its_keys() {
    let (source, target) = (source(), Server::start(&[]));
    let run = |options| replay("rdb-tools", source.dir(), &target, options);
    assert_ends(&run(&["--match", "nothing*"]), 1, "no key passes the filters");
    assert_ends(&run(&["--type", "hash"]), 0, "Sent 1 key ");
    target.connect().transcript(r#"KEYS * => ["hash"]"#);
    target.connect().expect("FUNCTION LIST", "[]");
}

#[test]
fn what_the_server_cannot_take_leaves_no_part_of_a_key() {
    let source = source();
    let small = Server::start(&["--databases", "2"]);
    assert_ends(&replay("rdb-tools", source.dir(), &small, &[]), 2, "has no database 3");
    let as_old = replay("rdb-tools", source.dir(), &small, &["--as", "redis-7.2", "--db", "0"]);
    assert_ends(&as_old, 2, "field-ttl: \"hash\" in db 0");

    small.connect().expect("ACL SETUSER default -hpexpireat", "OK");
    let refused = replay("rdb-tools", source.dir(), &small, &["--type", "hash"]);
    assert_ends(&refused, 2, "refused \"hash\" in db 0: NOPERM");
    small.connect().expect("DBSIZE", "0");
}

#[test]
fn a_password_is_used_and_never_printed() {
    let (source, target) = (source(), Server::start(&["--requirepass", "s3cr@t"]));
    for (login, code) in [(":s3cr@t@", 2), (":s3cr-wrong@", 2), ("", 2), ("default:s3cr%40t@", 0)] {
        let url = format!("redis://{login}127.0.0.1:{}", target.port());
        let outcome = tool("rdb-tools", ["replay", source.dir().to_str().unwrap(), "--to", &url]);
        assert_eq!(outcome.code, code, "{login}: {}", outcome.stderr);
        let misused = tool("rdb-tools", ["replay", "dump.rdb", &url]);
        let printed = outcome.text() + &outcome.stderr + &misused.stderr;
        assert!(misused.code == 2 && !printed.contains("s3cr"), "{printed}");
    }
}

#[test]
fn a_log_is_sent_from_its_base_and_without_a_skipped_command() {
    let (source, target) = (source(), Server::start(&[]));
    let mut connection = source.connect();
    rewrite(&mut connection);
    connection
        .transcript("MULTI => OK \n INCR n => QUEUED \n SELECT 5 => QUEUED \n INCR n => QUEUED");
    connection.expect("EXEC", "[1, OK, 1]");
    let before_flush = contents(&mut connection);
    source.connect().expect("FLUSHDB", "OK");

    let path = source.dir().to_str().unwrap();
    let flush = tool("aof-tools", ["cat", path, "--command", "flushdb", "--json"]).json();
    let outcome =
        replay("aof-tools", source.dir(), &target, &["--skip", flush["id"].as_str().unwrap()]);
    assert_ends(&outcome, 0, "Sent a base of 6 keys and 4 commands");
    assert_eq!(contents(&mut target.connect()), before_flush);
}

#[test]
fn a_log_stops_at_the_first_error() {
    let (source, target) = (Server::start(&[]), Server::start(&[]));
    source.connect().transcript("RPUSH list a => 1 \n SET after 1 => OK");
    target.connect().expect("SET list text", "OK");
    let outcome = replay("aof-tools", source.dir(), &target, &[]);
    assert_ends(&outcome, 2, "(RPUSH list a): WRONGTYPE");
    target.connect().expect("EXISTS after", "0");
}

#[test]
fn a_key_that_is_evicted_between_its_pieces_is_not_published() {
    let source = Server::start(&[]);
    let mut connection = source.connect();
    let push = format!("RPUSH big{}", format!(" {}", "x".repeat(1000)).repeat(1000));
    (0..8).for_each(|_| drop(connection.call(&push)));
    connection.expect("SAVE", "OK");
    let target = Server::start(&["--maxmemory-policy", "allkeys-lru"]);
    let limit = target.connect().info("used_memory").parse::<u64>().unwrap() + 5_000_000;
    target.connect().expect(&format!("CONFIG SET maxmemory {limit}"), "OK");
    let outcome = replay("rdb-tools", source.dir(), &target, &["--replace"]);
    assert_ends(&outcome, 2, "with --replace");
    target.connect().expect("DBSIZE", "0");
}

#[test]
fn replace_is_refused_for_a_base_of_commands() {
    let (source, target) = (Server::start(&["--aof-use-rdb-preamble", "no"]), Server::start(&[]));
    let mut connection = source.connect();
    connection.expect("RPUSH list a", "1");
    rewrite(&mut connection);
    assert_ends(&replay("aof-tools", source.dir(), &target, &["--replace"]), 2, "nothing was sent");
    target.connect().expect("DBSIZE", "0");
}

#[test]
fn an_input_that_comes_on_stdin_is_not_replaced() {
    let source = source();
    let dump = source.dir().join("dump.rdb");
    let mut convert = std::process::Command::new(amberkv_tests::binary("rdb-tools"));
    convert.args(["convert", "-", "--force", "-o"]).arg(&dump);
    let outcome = amberkv_tests::run(convert.stdin(std::fs::File::open(&dump).unwrap()));
    assert_ends(&outcome, 2, "is the input");
}

fn server_after(lines: &[&str]) -> Server {
    let server = Server::start(&[]);
    let mut connection = server.connect();
    for line in lines {
        match *line {
            "rewrite" => rewrite(&mut connection),
            _ => assert!(!connection.call(line).to_string().starts_with('-'), "{line}"),
        }
    }
    server
}

#[test]
fn a_logged_idempotent_addition_is_replayed_and_still_recognised() {
    let source = server_after(&["XADD s 1-1 f v", "XCFGSET s IDMP-DURATION 86400"]);
    let id = source.connect().call("XADD s IDMP producer one * f v");
    source.connect().call("XADD trimmed MAXLEN 0 IDMPAUTO producer * f v");
    let target = Server::start(&[]);
    assert_ends(&replay("aof-tools", source.dir(), &target, &[]), 0, "");
    assert_eq!(target.connect().call("XADD s IDMP producer one * f v"), id);
    assert_eq!(contents(&mut target.connect()), contents(&mut source.connect()));
}

#[test]
fn a_log_is_replayed_in_part_under_other_names_and_into_another_database() {
    let source = server_after(&[
        "MSET a:base 1 x:base 1",
        "rewrite",
        "MSET a:1 a:1 x:1 1 a:2 2",
        "MULTI",
        "INCR x:1",
        "INCR x:base",
        "EXEC",
        "RENAME a:2 a:3",
        "INCR a:base",
        "SELECT 1",
        "SET x:other 1",
    ]);
    let list = source.dir().join("wanted");
    std::fs::write(&list, "a:base\na:1\na:2\na:3\n").unwrap();
    let target = Server::start(&[]);
    let options =
        ["--keys-from", list.to_str().unwrap(), "--rename-prefix", "a:=b:", "--to-db", "5"];
    assert_ends(&replay("aof-tools", source.dir(), &target, &options), 0, "");
    let want = server_after(&["SELECT 5", "MSET b:base 2 b:1 a:1 b:3 2"]);
    assert_eq!(contents(&mut target.connect()), contents(&mut want.connect()));

    let (log, dump) = (source.dir().to_str().unwrap(), target.dir().join("converted.rdb"));
    let convert = ["convert", log, "-o", dump.to_str().unwrap()];
    assert_ends(&tool("aof-tools", [&convert[..], &options].concat()), 0, "3 keys");
    assert_ends(&tool("rdb-tools", ["diff", convert[3], &url(&want)]), 0, "No difference");

    let target = Server::start(&[]);
    for (options, problem) in [
        (["--to-db", "5"], "uses the databases [0, 1]"),
        (["--match", "a:3"], "also uses a key that is not chosen"),
        (["--rename-prefix", "a:=x:"], "gives two keys the name"),
    ] {
        assert_ends(&replay("aof-tools", source.dir(), &target, &options), 2, problem);
    }
    let nothing = replay("aof-tools", source.dir(), &target, &["--match", "typo:*"]);
    assert_ends(&nothing, 1, "no key passes the filters");
    assert!(contents(&mut target.connect()).is_empty());
}

#[test]
fn a_log_goes_to_the_database_in_the_url_and_flushes_no_other() {
    let source = server_after(&["SET gone 1", "FLUSHALL", "SET k 1"]);
    let target = server_after(&["SET own 1"]);
    let url = format!("redis://127.0.0.1:{}/4", target.port());
    assert_ends(
        &tool("aof-tools", ["replay", source.dir().to_str().unwrap(), "--to", &url]),
        0,
        "",
    );
    let want = server_after(&["SET own 1", "SELECT 4", "SET k 1"]);
    assert_eq!(contents(&mut target.connect()), contents(&mut want.connect()));
}

#[test]
fn a_prefix_is_called_unused_only_if_neither_the_base_nor_a_command_has_it() {
    let source = server_after(&["SET base:1 1", "rewrite", "SET later:1 1"]);
    let target = Server::start(&[]);
    let options = ["base:=b:", "later:=l:", "typo:=t:"].map(|rename| ["--rename-prefix", rename]);
    let outcome = replay("aof-tools", source.dir(), &target, options.as_flattened());
    assert_eq!(outcome.stderr, "note: no key begins with \"typo:\"\n");
    target.connect().expect("EXISTS b:1 l:1", "2");
}

#[test]
fn a_key_that_is_moved_onto_a_new_name_is_refused() {
    let source = server_after(&["SET a:1 1", "MOVE a:1 1", "SELECT 1", "SET b:1 2"]);
    let target = Server::start(&[]);
    let outcome = replay("aof-tools", source.dir(), &target, &["--rename-prefix", "a:=b:"]);
    assert_ends(&outcome, 2, "gives two keys the name \"b:1\"");
}

#[test]
fn a_series_is_not_sent_without_the_samples_of_its_rule() {
    for has_rdb_base in ["yes", "no"] {
        let source = server_after(&[
            &format!("CONFIG SET aof-use-rdb-preamble {has_rdb_base}"),
            "TS.CREATE raw",
            "TS.CREATE sums",
            "TS.CREATERULE raw sums AGGREGATION sum 10",
            "TS.ADD raw 1 5",
            "BF.ADD bloom item",
            "rewrite",
            "TS.ADD raw 11 0",
        ]);
        let target = Server::start(&[]);
        let run = |options| replay("aof-tools", source.dir(), &target, options);
        assert_ends(&run(&["--match", "sums"]), 2, "that feeds one that is");
        assert_ends(&run(&["--match", "bloom", "--rename-prefix", "=new:"]), 0, "");
        assert_ends(&run(&["--match", "sums", "--match", "raw"]), 0, "");
        target.connect().transcript("TS.RANGE sums - + => [[0, 5]]\nBF.EXISTS new:bloom item => 1");
    }
}

#[test]
fn a_restored_series_with_a_rule_is_not_renamed() {
    let source = server_after(&[
        "CONFIG SET aof-use-rdb-preamble no",
        "TS.CREATE raw",
        "TS.CREATE sums",
        "TS.CREATERULE raw sums AGGREGATION sum 10",
        "rewrite",
    ]);
    let target = Server::start(&[]);
    let outcome = replay("aof-tools", source.dir(), &target, &["--rename-prefix", "=new:"]);
    assert_ends(&outcome, 2, "has the names of other keys inside");
}
