//! The server and the tools agree on what can be loaded.

use std::fs;
use std::path::Path;
use std::process::Command;

use amber_rdb::stream::StreamId;
use amber_rdb::{ModuleId, crc64};
use amberkv_tests::log_tools::aof_tools;
use amberkv_tests::{Launch, LogFolder, Outcome, binary, files, run, tool};

use Verdict::{Damaged, Loads, Unsupported};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Loads,
    Unsupported,
    Damaged,
}

/// Where RDB data is put in a data folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Place {
    Dump,
    Base,
    Preamble,
}

fn text(bytes: &[u8]) -> Vec<u8> {
    [&[0x80][..], &(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

fn module(name: &str, encoding: u16, items: &[u8]) -> Vec<u8> {
    let letters = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    assert!(ModuleId::new(name, encoding).is_some());
    let place = |letter| letters.iter().position(|&known| known == letter).unwrap() as u64;
    let id = name.bytes().fold(0, |id, letter| id << 6 | place(letter)) << 10 | u64::from(encoding);
    [&[0x81][..], &id.to_be_bytes(), items, &[0]].concat()
}

fn key(value_type: u8, name: &str, value: &[u8]) -> Vec<u8> {
    [&[value_type][..], &text(name.as_bytes()), value].concat()
}

fn string(name: &str) -> Vec<u8> {
    key(0, name, &text(b"v"))
}

/// A filter of one layer, whose 8 bytes are said to have so many `bits`.
fn bloom(encoding: u16, options: u8, bits: u8) -> Vec<u8> {
    let double = |number: f64| [&[4][..], &number.to_le_bytes()].concat();
    let expansion: &[u8] = if encoding == 4 { &[2, 2] } else { &[] };
    let head = [&[2, 0, 2, 1, 2, options], expansion].concat();
    let shape =
        [&[2, 5][..], &double(0.01), &[2, 7], &double(9.6), &[2, 0x40, bits, 2, 0]].concat();
    let items = [&head[..], &shape, &[5], &text(&[0; 8]), &[2, 0]].concat();
    key(7, "filter", &module("MBbloom--", encoding, &items))
}

/// A stream whose one entry has the sequence number `5 + step`, in a node that begins at `1-5`.
fn stream(step: i16) -> Vec<u8> {
    let [high, low] = (step & 0x1FFF).to_be_bytes();
    let header = [1, 1, 0, 1, 1, 1, 0x81, b'f', 2, 0, 1];
    let entry = [2, 1, 0, 1, 0xC0 | high, low, 2, 0x81, b'v', 2, 4, 1];
    let len = 7 + (header.len() + entry.len()) as u32;
    let listpack = [&len.to_le_bytes()[..], &[10, 0], &header, &entry, &[0xFF]].concat();
    let node = [text(&StreamId { ms: 1, seq: 5 }.to_be_bytes()), text(&listpack)].concat();
    key(15, "stream", &[&[1][..], &node, &[1, 1, 9, 0]].concat())
}

fn library(source: &str) -> Vec<u8> {
    [&[0xF5][..], &text(source.as_bytes())].concat()
}

/// It starts with the key `kept`.
fn dump(header: &str, records: &[&[u8]]) -> Vec<u8> {
    let body =
        [header.as_bytes(), &[0xFE, 0], &string("kept"), &records.concat(), &[0xFF]].concat();
    [&body[..], &crc64::checksum(&body).to_le_bytes()].concat()
}

fn module_value() -> Vec<u8> {
    key(7, "carried", &module("example00", 3, &[2, 1]))
}

/// The key `tagged`, with metadata that a module requires.
fn tagged_key() -> Vec<u8> {
    [&[0xF3, 1, 0, 0, 0, 0, 2, 1, 0][..], &string("tagged")].concat()
}

/// An array with one value.
fn array(index: u64) -> Vec<u8> {
    key(28, "array", &[&[1, 0, 0x81][..], &index.to_be_bytes(), &[3, 1, b'v']].concat())
}

fn dumps() -> Vec<(&'static str, Vec<u8>, Verdict)> {
    let usual = |records: &[&[u8]]| dump("REDIS0011", records);
    let newest = |records: &[&[u8]]| dump("REDIS0014", records);
    let aux = [&[0xF7][..], &module("example00", 0, &[2, 2])].concat();
    let vectors = key(7, "vectors", &module("vectorset", 0, &[2, 1]));
    let metadata = |flags| [0xF3, 1, flags, 0, 0, 0, 2, 1, 0];
    let broken_library = library("#!lua name=a\nthis is no Lua");
    let mut flipped = usual(&[&[0xFE, 1], &string("k")]);
    let place = flipped.iter().rposition(|&byte| byte == 0xFE).unwrap();
    flipped[place + 1] ^= 0x20;
    vec![
        ("a Bloom filter", usual(&[&bloom(4, 5, 64)]), Loads),
        ("one in encoding 2", usual(&[&bloom(2, 4, 64)]), Loads),
        ("one in encoding 1", usual(&[&bloom(1, 4, 64)]), Loads),
        ("one in encoding 5", usual(&[&bloom(5, 4, 64)]), Loads),
        ("one with a 32-bit hash", usual(&[&bloom(2, 0, 64)]), Loads),
        ("one with too few bytes", usual(&[&bloom(4, 5, 200)]), Damaged),
        ("a stream", usual(&[&stream(1)]), Loads),
        ("an entry before its node", usual(&[&stream(-1)]), Damaged),
        ("a module's value", usual(&[&module_value()]), Loads),
        ("a module's record", usual(&[&aux]), Loads),
        ("an array", newest(&[&array(u64::MAX - 1)]), Loads),
        ("optional metadata", newest(&[&metadata(1), &string("k")]), Loads),
        ("required metadata", newest(&[&metadata(0), &string("k")]), Unsupported),
        ("a slot import", dump("VALKEY080", &[&[0xF3], &text(b"job"), &[1, 0, 9]]), Unsupported),
        ("several kinds", newest(&[&vectors, &aux, &[0xFE, 40], &tagged_key()]), Unsupported),
        (
            "far databases",
            usual(&[&[0xFE, 20], &string("k"), &[0xFE, 30], &string("k")]),
            Unsupported,
        ),
        ("damage that names a far database", flipped, Damaged),
        ("a library that does not compile", usual(&[&broken_library]), Loads),
        ("a library with no name", usual(&[&library("return 1")]), Damaged),
        ("a repeated library", usual(&[&broken_library, &broken_library]), Damaged),
        ("a repeated key", usual(&[&string("kept")]), Damaged),
        ("an empty namesake", usual(&[&key(2, "kept", &[0])]), Loads),
    ]
}

fn commands(text: &str) -> Vec<u8> {
    let mut log = Vec::new();
    for command in text.split_terminator("; ") {
        amber_resp::write_command(&mut log, &Vec::from_iter(command.split(' ')));
    }
    log
}

/// A data folder with `rdb`. In a log, `log` follows it.
fn folder_with(place: Place, rdb: &[u8], log: &[u8]) -> Launch {
    let launch = Launch::new();
    let put = |name: &str, bytes: &[u8]| fs::write(launch.dir().join(name), bytes).unwrap();
    match place {
        Place::Dump => put("dump.rdb", rdb),
        Place::Preamble => put("appendonly.aof", &[rdb, log].concat()),
        Place::Base => {
            fs::create_dir(launch.dir().join("appendonlydir")).unwrap();
            put("appendonlydir/appendonly.aof.1.base.rdb", rdb);
            put("appendonlydir/appendonly.aof.1.incr.aof", log);
            let manifest = "file appendonly.aof.1.base.rdb seq 1 type b\n\
                file appendonly.aof.1.incr.aof seq 1 type i\n";
            put("appendonlydir/appendonly.aof.manifest", manifest.as_bytes());
        }
    }
    launch
}

fn verdict_of_server(launch: &Launch) -> (Verdict, String) {
    match launch.try_start() {
        Ok(server) => (Loads, server.output()),
        Err(refusal) if refusal.output.contains("cannot load what") => {
            (Unsupported, refusal.output)
        }
        Err(refusal) if refusal.output.contains("damaged at byte") => (Damaged, refusal.output),
        Err(refusal) => panic!("{}", refusal.output),
    }
}

fn rdb_tools(command: &str, file: &Path, options: &[&str]) -> Outcome {
    let options = options.iter().map(Path::new);
    tool("rdb-tools", [Path::new(command), file].into_iter().chain(options))
}

fn verdict_of_check(launch: &Launch, place: Place) -> Verdict {
    if place != Place::Dump {
        let check = aof_tools(&["check", "--json"], &launch.dir());
        return match (check.json()["verdict"].as_str().unwrap(), check.code) {
            ("clean", 0) => Loads,
            ("unsupported", 1) => Unsupported,
            ("damaged", 1) => Damaged,
            other => panic!("{other:?}"),
        };
    }
    let check = rdb_tools("check", &launch.dir(), &["--json"]);
    let report = check.json();
    let fits = report["unsupported"] == serde_json::json!([])
        && report["highest_database"].as_u64() < Some(16);
    match check.code {
        0 if fits => Loads,
        1 => Damaged,
        _ => Unsupported,
    }
}

fn verdict_of_convert(launch: &Launch, place: Place) -> Verdict {
    let converted = Launch::new();
    let output = converted.dir().join("dump.rdb");
    let options = ["--to", "amberkv", "-o", output.to_str().unwrap()];
    let outcome = match place {
        Place::Dump => rdb_tools("convert", &launch.dir(), &options),
        _ => aof_tools(&[&["convert"], &options[..]].concat(), &launch.dir()),
    };
    match outcome.code {
        0 if outcome.stderr.contains("needs `databases") => Unsupported,
        0 => verdict_of_server(&converted).0,
        1 => Damaged,
        _ => Unsupported,
    }
}

/// Returns what the server said.
#[track_caller]
fn assert_one_verdict(launch: &Launch, place: Place, want: Verdict, name: &str) -> String {
    let check = verdict_of_check(launch, place);
    let convert = verdict_of_convert(launch, place);
    let (server, said) = verdict_of_server(launch);
    assert_eq!([check, convert, server], [want; 3], "{name}, as a {place:?}: {said}");
    said
}

/// Does what a refusal says, by pasting its command into a shell. Returns the way to start then.
#[track_caller]
fn follow(refusal: &str, launch: &Launch) -> Launch {
    let quoted = |start| refusal.split('`').find(|part| part.starts_with(start));
    let mut launch = launch.args(&[]);
    if let Some(line) = quoted("rdb-tools convert").or(quoted("aof-tools convert")) {
        launch = Launch::new();
        let tools = binary("rdb-tools").with_file_name("");
        let mut shell = Command::new("/bin/sh");
        let pasted = run(shell.args(["-c", line]).env("PATH", tools).current_dir(launch.dir()));
        assert_eq!(pasted.code, 0, "{line}: {}", pasted.stderr);
        if quoted("--dir").is_none() {
            fs::rename(launch.dir().join("converted.rdb"), launch.dir().join("dump.rdb")).unwrap();
        }
    }
    let converted = launch.dir().join("converted");
    let args = quoted("--dir").or(quoted("--databases")).unwrap_or_default().split_whitespace();
    let in_full = |arg| if arg == "converted" { converted.to_str().unwrap() } else { arg };
    launch.args(&Vec::from_iter(args.map(in_full)))
}

fn every_dump_gets_one_verdict(place: Place) {
    for (name, rdb, want) in dumps() {
        let launch = folder_with(place, &rdb, &commands("SET later 1"));
        let said = assert_one_verdict(&launch, place, want, name);
        if want == Unsupported {
            follow(&said, &launch).start().connect().expect("GET kept", r#""v""#);
        }
    }
}

#[test]
fn check_convert_and_the_server_agree_on_a_dump() {
    every_dump_gets_one_verdict(Place::Dump);
}

#[test]
fn check_convert_and_the_server_agree_on_a_base() {
    every_dump_gets_one_verdict(Place::Base);
}

#[test]
fn check_convert_and_the_server_agree_on_a_preamble() {
    every_dump_gets_one_verdict(Place::Preamble);
}

#[test]
fn an_array_that_redis_refuses_is_damaged() {
    let cases = [("a far index", array(u64::MAX)), ("no values", key(28, "array", &[0, 0]))];
    for (name, array) in cases {
        let launch = folder_with(Place::Dump, &dump("REDIS0014", &[&array]), &[]);
        assert_one_verdict(&launch, Place::Dump, Damaged, name);
    }
}

#[test]
fn check_convert_and_the_server_agree_on_commands() {
    let restore = |key: Vec<u8>, name: &str| {
        let body = [&key[..1], &key[1 + text(name.as_bytes()).len()..], &[11, 0]].concat();
        let payload = [&body[..], &crc64::checksum(&body).to_le_bytes()].concat();
        let mut log = Vec::new();
        amber_resp::write_command(&mut log, &[&b"RESTORE"[..], b"k", b"0", &payload]);
        log
    };
    let cases = [
        ("a filter's payload", restore(bloom(4, 5, 64), "filter"), Loads),
        ("an old filter's payload", restore(bloom(1, 4, 64), "filter"), Loads),
        ("a module's payload", restore(module_value(), "carried"), Loads),
        ("a module's command", commands("FT.CREATE k $ 1; SELECT 20; SET k 1"), Unsupported),
        ("a command that fails", commands("LPUSH kept x"), Unsupported),
        ("a broken library", commands("FUNCTION LOAD nonsense"), Unsupported),
        ("far databases", commands("SELECT 20; SET k 1; SELECT 30; SET k 1"), Unsupported),
        ("a far move", commands("SET k 1; MOVE k 20; SWAPDB 1 30; COPY kept c DB 40"), Unsupported),
    ];
    for (name, log, want) in cases {
        let launch = folder_with(Place::Base, &dump("REDIS0011", &[]), &log);
        let said = assert_one_verdict(&launch, Place::Base, want, name);
        if want == Unsupported {
            follow(&said, &launch).start().connect().expect("GET kept", r#""v""#);
        }
    }
}

#[test]
fn the_way_out_keeps_all_that_can_be_held() {
    let log = commands("FT.CREATE index SCHEMA f TEXT; SELECT 20; SET far 1");
    let rdb = dump("REDIS0013", &[&module_value(), &tagged_key(), &bloom(4, 5, 64)]);
    let launch = folder_with(Place::Base, &rdb, &log);
    let odd_name = launch.dir().join("it's a $log");
    fs::rename(launch.dir().join("appendonlydir"), &odd_name).unwrap();
    let (_, said) = verdict_of_server(&launch.args(&["--appenddirname", "it's a $log"]));
    let server = follow(&said, &launch).start();
    server
        .connect()
        .transcript("DBSIZE => 4\n TYPE carried => example00\n SELECT 20 => OK\n EXISTS far => 1");
}

#[test]
fn a_newer_format_is_unsupported_and_never_repaired() {
    let ours = Launch::new();
    let base = LogFolder::write(&ours.dir(), "appendonly.aof", &[&["SET a 1"]]).base;
    fs::write(&base, [b"REDIS0018", &fs::read(&base).unwrap()[9..]].concat()).unwrap();
    let newer = |place| {
        (
            folder_with(
                place,
                &dump("VALKEY082", &[&key(77, "novel", &[0])]),
                &commands("SET a 1"),
            ),
            place,
        )
    };
    for (launch, place) in [Place::Dump, Place::Base, Place::Preamble]
        .map(newer)
        .into_iter()
        .chain([(ours, Place::Base)])
    {
        let before = files(&launch.dir());
        assert_one_verdict(&launch, place, Unsupported, "a newer format");
        for more in [&[][..], &["--no-load"]].into_iter().filter(|_| place != Place::Dump) {
            let check = aof_tools(&[&["check"], more].concat(), &launch.dir());
            assert!(check.text().starts_with("unsupported"), "{}", check.text());
            let line = [&["repair", "--in-place", "--salvage"], more].concat();
            let repair = aof_tools(&line, &launch.dir());
            assert!(repair.code == 2 && repair.stderr.contains("newest known"), "{repair:?}");
        }
        assert_eq!(files(&launch.dir()), before);
    }
}

#[test]
fn a_repair_of_what_check_calls_damaged_loads() {
    for (name, rdb, _) in dumps().into_iter().filter(|(.., verdict)| *verdict == Damaged) {
        let repaired = Launch::new();
        let output = repaired.dir().join("dump.rdb");
        let damaged = folder_with(Place::Dump, &rdb, &[]);
        let repair = rdb_tools("repair", &damaged.dir(), &["-o", output.to_str().unwrap()]);
        // One checksum cannot locate a flipped bit.
        if !repair.stderr.contains("--keep-suspect") {
            assert_eq!(repair.code, 0, "{name}: {}", repair.stderr);
            assert_one_verdict(&repaired, Place::Dump, Loads, name);
        }
    }
}

#[test]
fn check_runs_our_own_commands_or_says_that_it_did_not() {
    let launch = Launch::new();
    let log = LogFolder::write(&launch.dir(), "appendonly.aof", &[&["LPUSH base x"]]);
    assert_one_verdict(&launch, Place::Base, Unsupported, "a command of ours that fails");
    for (line, path) in [(&["check", "--no-load"][..], &log.folder), (&["check"], &log.segments[0])]
    {
        let check = aof_tools(line, path);
        assert!(check.code == 0 && check.text().contains("The commands were not run"), "{check:?}");
        assert_eq!(aof_tools(&[line, &["--json"]].concat(), path).json()["loaded"], false);
    }
}

#[test]
fn the_summary_and_a_restore_tell_what_check_does() {
    let launch =
        folder_with(Place::Dump, &dump("REDIS0013", &[&module_value(), &tagged_key()]), &[]);
    let want = serde_json::json!([
        [{"what": "metadata that a module attached to keys", "count": 1, "first_key": "tagged"}],
        [{"what": "values of the module type example00", "count": 1, "first_key": "carried"}],
    ]);
    let restored = launch.dir().join("restored");
    let file = launch.dir().join("dump.rdb");
    let into = ["--json", "--dir", restored.to_str().unwrap()];
    for (command, options) in [("check", &into[..1]), ("summary", &into[..1]), ("restore", &into)] {
        let report = rdb_tools(command, &file, options).json();
        assert_eq!(
            serde_json::json!([report["unsupported"], report["carried"]]),
            want,
            "{command}"
        );
    }
    let output = launch.dir().join("out.rdb");
    let options = ["--to", "amberkv", "--keep-modules", "-o", output.to_str().unwrap()];
    assert_eq!(rdb_tools("convert", &file, &options).code, 2);
}

#[test]
fn a_load_counts_the_keys_that_had_expired() {
    let expired = |name| [&[0xFC][..], &1000_u64.to_le_bytes(), &string(name)].concat();
    let rdb = dump("REDIS0011", &[&expired("a"), &expired("b")]);
    for (place, want) in [(Place::Dump, "had expired: 2"), (Place::Base, "past their expiry: 2")] {
        let (_, said) = verdict_of_server(&folder_with(place, &rdb, &[]));
        assert!(said.contains(want), "{said}");
    }
}
