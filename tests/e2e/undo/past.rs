//! `get`, `diff` and `convert --match`, and the memory of all that replay only some keys.

use std::process::Command;

use amberkv_tests::log_tools::{aof_tools, converted, find_logged};
use amberkv_tests::snapshot_store::url;
use amberkv_tests::{Server, binary, run};

use super::{now, play};

#[test]
fn get_prints_a_key_as_it_was() {
    let server = Server::start(&[]);
    play(&server, "HSET old name Ada; SET s 1; REWRITE; RENAME old user; COPY s s DB 1");
    let then = now();
    play(&server, "HSET user name Bob; REWRITE; FLUSHALL");
    let flush = find_logged("id", "FLUSHALL", server.dir());
    let cases: &[(&[&str], i32, &str)] = &[
        (&["user", "--at", &then], 0, "name\tAda\n"),
        (&["user", "--before", &flush], 0, "name\tBob\n"),
        (&["s", "--at", &then, "--db", "1"], 0, "1"),
        (&["s", "--at", &then], 2, ""),
        (&["old", "--at", &then], 1, ""),
        (&["user"], 1, ""),
    ];
    for (options, code, printed) in cases {
        let outcome = aof_tools(&[&["get"], *options].concat(), server.dir());
        assert_eq!((outcome.code, &*outcome.text()), (*code, *printed), "{outcome:?}");
    }
    assert_eq!(
        aof_tools(&["get", "user", "--at", &then, "--json"], server.dir()).json()["type"],
        "hash"
    );
}

#[test]
fn diff_lists_what_differs_between_two_moments() {
    let server = Server::start(&[]);
    play(&server, "MSET same 1 back 1 gone 1 changed 1; TS.CREATE s; TS.CREATE sums");
    play(&server, "TS.CREATERULE s sums AGGREGATION sum 10; TS.ADD s 1 1");
    let since = now();
    play(&server, "INCR back; DECR back; RENAME gone new; REWRITE; INCR changed; TS.ADD s 11 1");
    let until = now();
    play(&server, "FLUSHALL");
    let listed = |options: &[&str]| {
        let outcome = aof_tools(&[&["diff", "--json"], options].concat(), server.dir());
        let rows = outcome.json()["keys"].as_array().unwrap().clone();
        assert_eq!(outcome.code, i32::from(!rows.is_empty()));
        let words = rows.iter().flat_map(|row| [&row["change"], &row["key"]]);
        Vec::from_iter(words.map(|word| word.as_str().unwrap())).join(" ")
    };
    let want = "changed changed removed gone added new changed s changed sums";
    assert_eq!(listed(&["--since", &since, "--until", &until]), want);
    assert_eq!(listed(&["--since", &since, "--until", &until, "--match", "su*"]), "changed sums");
    assert_eq!(listed(&["--since", &until, "--match", "sa*"]), "removed same");
    assert_eq!(listed(&["--since", &until, "--until", &until]), "");
}

#[test]
fn a_long_chain_of_renames_is_followed_to_its_start() {
    let server = Server::start(&[]);
    let chain = "redis.call('SET', 'k0', 'first')
        for n = 1, 9000 do redis.call('RENAME', 'k' .. n - 1, 'k' .. n) end";
    server.connect().call_words(&["EVAL", chain, "0"]);
    play(&server, "SET other 1");
    let restored = converted(&["--match", "k9000"], server.dir()).start();
    restored.connect().transcript("KEYS * => [\"k9000\"]\nGET k9000 => \"first\"");
}

#[test]
fn memory_follows_the_keys_and_not_the_data_set() {
    let server = Server::start(&[]);
    let fill = |prefix: &str| {
        let script = "for n = 1, 40 do redis.call('SETRANGE', ARGV[1] .. n, 1000000, 'x') end";
        server.connect().call_words(&["EVAL", script, "0", prefix]);
    };
    fill("based:");
    play(&server, "SET cart good; REWRITE");
    fill("logged:");
    let since = now();
    play(&server, "!SET cart bad");
    let cases = [
        ("convert . -o ../all.rdb".to_owned(), 2, "out of memory"),
        ("convert . --match 'cart*' -o ../some.rdb".to_owned(), 0, "1 key"),
        (format!("get . cart --at {since}"), 0, "good"),
        (format!("diff . --since {since}"), 1, "1 changed"),
        (format!("undo . --since {since} --to {} --apply", url(&server)), 0, "1 replaced"),
    ];
    for (line, code, want) in cases {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("ulimit -d 32768 && \"$0\" {line} 2>&1")]);
        let outcome = run(shell.arg(binary("aof-tools")).current_dir(server.dir()));
        assert!(
            outcome.code == code && outcome.text().contains(want),
            "{line}: {}",
            outcome.text()
        );
    }
}
