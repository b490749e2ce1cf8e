//! `rdb-tools` on dumps that the tests write.

use std::fs;
use std::io::Read;
use std::process::{Command, Stdio};

use amber_rdb::payload::Payload;
use amber_rdb::{
    Collection, Element, Field, Item, KeyHeader, ModuleId, ModuleItem, Version, WriteError,
    WriteOptions, Writer,
};
use amberkv_tests::{Outcome, binary, tool};
use serde_json::json;
use tempfile::NamedTempFile;

const SAVED_AT: i64 = 1_700_000_000_000;

type Out = Writer<Vec<u8>>;
type Written = Result<(), WriteError>;

fn dump(fill: impl FnOnce(&mut Out) -> Written) -> Vec<u8> {
    let options = WriteOptions { version: Version::REDIS_7_4, compress: false, checksum: true };
    let mut out = Writer::new(Vec::new(), options).unwrap();
    out.identify("7.4.1", SAVED_AT / 1000).unwrap();
    fill(&mut out).unwrap();
    out.finish().unwrap()
}

fn string(out: &mut Out, name: &str, value: &str, expires_at: Option<i64>) -> Written {
    let header = KeyHeader { expires_at, ..KeyHeader::new(name.as_bytes()) };
    out.key(header)?.string(Element::new(value.as_bytes()))
}

fn numbers(out: &mut Out, name: &str, collection: Collection, numbers: &[i64]) -> Written {
    let items = numbers.iter().map(|&number| Item::Element(Element::Int(number)));
    out.key(KeyHeader::new(name.as_bytes()))?.items(collection, numbers.len(), items)
}

fn module(out: &mut Out, name: &str, module: &str) -> Written {
    let module = ModuleId::new(module, 0).unwrap();
    out.key(KeyHeader::new(name.as_bytes()))?.module(module, [ModuleItem::Unsigned(1)])
}

/// About 3 MB, so that several threads share it.
fn many_strings(out: &mut Out) -> Written {
    let value = "v".repeat(1000);
    (0..3000).try_for_each(|n| string(out, &format!("key:{n}"), &value, None))
}

fn saved(content: &[u8]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, content).unwrap();
    file
}

/// Runs `rdb-tools ARGS FILE`.
fn run(args: &str, content: &[u8]) -> Outcome {
    let file = saved(content);
    let outcome = tool("rdb-tools", args.split_whitespace().chain(file.path().to_str()));
    assert!(fs::read(&file).unwrap() == content, "the input was changed");
    outcome
}

/// The words of each command in an export whose words hold no line break.
fn commands(export: &Outcome) -> Vec<String> {
    let text = export.text();
    let words = |command: &str| Vec::from_iter(command.lines().skip(2).step_by(2)).join(" ");
    text.split('*').skip(1).map(words).collect()
}

#[test]
fn the_summary_accounts_for_every_key() {
    let file = dump(|out| {
        out.function(b"#!lua name=f")?;
        string(out, "user:1", "ann", Some(SAVED_AT + 30_000))?;
        string(out, "user:2", "bob", Some(SAVED_AT - 1))?;
        numbers(out, "empty", Collection::Set, &[])?;
        out.select_db(3)?;
        numbers(out, "queue\x1b[2J", Collection::List, &[7; 100])
    });
    let summary = run("--json", &file).json();
    let want = json!({
        "writer": "AmberKV", "rdb_version": 12, "saved_at": "2023-11-14T22:13:20Z",
        "checksum": "verified", "keys": 3, "functions": 1,
        "databases": [
            {"database": 0, "keys": 2, "bytes": 42, "expiring": 2},
            {"database": 3, "keys": 1, "bytes": 213, "expiring": 0},
        ],
        "types": [
            {"type": "list", "keys": 1, "bytes": 213},
            {"type": "string", "keys": 2, "bytes": 42},
        ],
        "largest_prefixes": [
            {"prefix": r"queue\x1b[2J", "keys": 1, "bytes": 213, "exact": true},
            {"prefix": "user:*", "keys": 2, "bytes": 42, "exact": true},
        ],
    });
    for (name, want) in want.as_object().unwrap() {
        assert_eq!(&summary[name], want, "{name}");
    }
    assert_eq!(summary["largest_keys"][0]["items"], 100);
    let ranges = summary["expiry"]["ranges"].as_array().unwrap();
    assert_eq!(Vec::from_iter(ranges.iter().map(|range| &range["keys"])), [1, 1, 0, 0, 0, 0, 0, 1]);

    let screen = run("", &file).text();
    for want in ["AmberKV", "3 keys (2 expired by now)", "user:*", r#""queue\x1b[2J""#] {
        assert!(screen.contains(want), "no {want} in:\n{screen}");
    }
}

#[test]
fn each_problem_has_its_diagnosis_and_exit_code() {
    let sound = dump(|out| string(out, "k", "value", None));
    let mut wrong_checksum = sound.clone();
    *wrong_checksum.last_mut().unwrap() ^= 1;
    let cases: &[(&[u8], &str, i32, &str)] = &[
        (b"", "empty", 1, "is empty"),
        (&[0; 4096], "zeros", 1, "zeros"),
        (&sound[..sound.len() - 20], "truncated", 1, "cut short"),
        (&wrong_checksum, "checksum", 1, "the checksum is"),
        (b"REDIS0011\x63", "malformed", 1, "at byte 9"),
        (b"some text", "not_a_dump", 1, "not a dump"),
        (b"*1\r\n$4\r\nPING\r\n", "log", 2, "aof-tools"),
        (b"REDIS0018\x63\xFF\0\0\0\0\0\0\0\0", "newer_version", 2, "REDIS0018"),
        (b"\x1F\x8B\x08\0", "compression", 1, "gzip"),
    ];
    for &(content, kind, code, words) in cases {
        let checked = run("check --json", content);
        assert_eq!((checked.code, &checked.json()["problem"]["kind"]), (code, &json!(kind)));
        assert!(run("check", content).text().contains(words), "{kind}");
        for args in ["", "export --format resp", "export --format json"] {
            let outcome = run(args, content);
            assert_eq!((outcome.code, outcome.text()), (code, String::new()), "{kind}: {args}");
            assert!(outcome.stderr.contains(words), "{kind}: {}", outcome.stderr);
        }
    }
}

#[test]
fn check_locates_damage_by_block_sums() {
    let mut file = dump(many_strings);
    let report = run("check --json", &file).json();
    assert_eq!((&report["verdict"], &report["keys"]), (&json!("sound"), &json!(3000)));

    let at = 2_000_000 + file[2_000_000..].windows(2).position(|run| run == b"vv").unwrap();
    file[at] ^= 1;
    let report = run("check --json", &file).json();
    assert_eq!(report["problem"]["kind"], "block_sum");
    for offset in [&report["problem"]["offset"], &report["intact_bytes"]] {
        assert!((at - 70_000..at).contains(&(offset.as_u64().unwrap() as usize)), "{report}");
    }
}

#[test]
fn check_finds_repeats() {
    type Fill = fn(&mut Out) -> Written;
    let cases: &[(Fill, i32, &str)] = &[
        (|out| string(out, "key:5", "", None), 1, r#"the key "key:5" of database 0 is repeated"#),
        (|out| numbers(out, "s", Collection::Set, &[1, 2, 1]), 1, r#"member "1" of the key "s""#),
        (|out| numbers(out, "l", Collection::List, &[1, 2, 1]), 0, "OK: 3,001 keys"),
        (|out| out.select_db(20).and(string(out, "key:5", "", None)), 0, "`databases 21`"),
    ];
    for (fill, code, words) in cases {
        let checked = run("check", &dump(|out| many_strings(out).and(fill(out))));
        assert_eq!(checked.code, *code, "{}", checked.text());
        assert!(checked.text().contains(words), "{}", checked.text());
    }
}

#[test]
fn module_values_are_named_and_vector_sets_restored() {
    let file = dump(|out| module(out, "doc", "example00").and(module(out, "near", "vectorset")));
    let checked = run("check", &file);
    assert_eq!(checked.code, 0);
    assert!(checked.text().contains(r#"example00: 1 key, such as "doc""#), "{}", checked.text());
    assert!(checked.text().contains("vector sets: 1 key"), "{}", checked.text());

    let export = run("export --format resp", &file);
    assert_eq!(export.stderr, "");
    assert!(export.stdout.windows(16).any(|part| part == b"RESTORE\r\n$3\r\ndoc"));
    let restore = export.stdout.strip_suffix(b"\r\n$7\r\nREPLACE\r\n").unwrap();
    let (start, payload) = restore.split_at(restore.len() - 23);
    assert!(start.ends_with(b"RESTORE\r\n$4\r\nnear\r\n$1\r\n0\r\n$23\r\n"));
    assert_eq!(Payload::verify(payload).unwrap().version(), Version::REDIS_7_4);
}

#[test]
fn export_rebuilds_keys_with_their_expiries() {
    let file = dump(|out| {
        string(out, "s", "text", Some(SAVED_AT))?;
        out.select_db(2)?;
        let fields = [(1, None), (2, Some(99)), (3, None)].map(|(name, expires_at)| {
            Item::Field(Field { name: Element::Int(name), value: Element::new(b"v"), expires_at })
        });
        out.key(KeyHeader::new(b"h"))?.items(
            Collection::ExpiringHash { earliest: 99 },
            3,
            fields,
        )?;
        let member = Item::Scored(Element::new(b"m"), f64::NEG_INFINITY);
        out.key(KeyHeader::new(b"z"))?.items(Collection::SortedSet, 1, [member])
    });
    let want = "SELECT 0; SET s text; PEXPIREAT s 1700000000000; SELECT 2; DEL h; HSET h 1 v 2 v; \
                HPEXPIREAT h 99 FIELDS 1 2; HSET h 3 v; DEL z; ZADD z -inf m";
    assert_eq!(commands(&run("export --format resp", &file)).join("; "), want);
}

#[test]
fn export_sends_a_large_key_in_pieces() {
    let all = Vec::from_iter(0..2500);
    let export =
        run("export --format resp", &dump(|out| numbers(out, "l", Collection::List, &all)));
    let commands = commands(&export);
    let pieces = Vec::from_iter(commands.iter().filter_map(|line| line.strip_prefix("RPUSH l ")));
    assert_eq!(pieces.len(), 3);
    assert!(pieces.join(" ").split(' ').map(|word| word.parse::<i64>().unwrap()).eq(all));
}

#[test]
fn export_stops_quietly_on_a_closed_pipe() {
    let file = saved(&dump(many_strings));
    let mut command = Command::new(binary("rdb-tools"));
    command.args(["export", "--format", "resp"]).arg(file.path());
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    let ended = child.wait_with_output().unwrap();
    assert_eq!((ended.status.code(), ended.stderr), (Some(0), Vec::new()));
}

#[test]
fn a_data_folder_stands_for_its_dump() {
    let folder = tempfile::tempdir().unwrap();
    let steps = [
        ("notes.txt", 2, "has no dump"),
        ("a.rdb", 0, "a.rdb: OK"),
        ("b.rdb", 2, "several dumps (a.rdb, b.rdb)"),
        ("dump.rdb", 0, "dump.rdb: OK"),
        ("appendonly.aof", 0, "the log may have newer data"),
    ];
    for (added, code, words) in steps {
        fs::write(folder.path().join(added), dump(|_| Ok(()))).unwrap();
        let checked = tool("rdb-tools", ["check".as_ref(), folder.path()]);
        let said = checked.text() + &checked.stderr;
        assert!(checked.code == code && said.contains(words), "with {added}: {said}");
    }
    let missing = tool("rdb-tools", [folder.path().join("missing.rdb")]);
    assert!(missing.code == 2 && missing.stderr.contains("missing.rdb"), "{missing:?}");
}
