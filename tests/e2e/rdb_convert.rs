//! `rdb-tools`: input, filters, export, import, convert, merge and split.

use std::fs;
use std::process::Command;

use amber_rdb::{Collection, Element, Field, Item, KeyHeader, WriteOptions, Writer};
use amberkv_tests::{Outcome, binary, run};
use serde_json::{Value, json};
use tempfile::TempDir;

/// Everything that the first version of the JSON format can say, as `export --payloads` says it.
const FIXTURE: &str = include_str!("fixtures/export-v1.jsonl");

/// A folder in which command lines run.
pub(crate) struct Workspace(TempDir);

impl Workspace {
    /// The fixture is in `all.json` and `all.rdb`.
    pub(crate) fn new() -> Self {
        let workspace = Self(tempfile::tempdir().unwrap());
        workspace.import("all", FIXTURE);
        workspace
    }

    pub(crate) fn sh(&self, line: &str) -> Outcome {
        let line = line.replace("rdb-tools", "\"$0\"");
        run(Command::new("sh").arg("-c").arg(line).arg(binary("rdb-tools")).current_dir(&self.0))
    }

    #[track_caller]
    pub(crate) fn ok(&self, line: &str) -> Outcome {
        let outcome = self.sh(line);
        assert_eq!(outcome.code, 0, "{line}: {}", outcome.stderr);
        outcome
    }

    /// Also asserts that the folder is as it was.
    #[track_caller]
    pub(crate) fn refuses(&self, line: &str, code: i32, words: &[&str]) {
        let listing = || self.ok("find . | sort").text();
        let (before, outcome) = (listing(), self.sh(line));
        assert_eq!((outcome.code, listing()), (code, before), "{line}: {}", outcome.stderr);
        for word in words {
            assert!(outcome.stderr.contains(word), "{line}: no {word} in: {}", outcome.stderr);
        }
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), content).unwrap();
    }

    pub(crate) fn import(&self, name: &str, json: &str) {
        self.write(&format!("{name}.json"), json);
        self.ok(&format!("rdb-tools import {name}.json -o {name}.rdb"));
    }

    pub(crate) fn lines(&self, args: &str) -> Vec<Value> {
        let text = self.ok(&format!("rdb-tools export {args}")).text();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The names of the keys; `?` for one that is not text, or a line with none.
    pub(crate) fn keys(&self, args: &str) -> String {
        let lines = self.lines(args);
        Vec::from_iter(lines.iter().map(|line| line["key"].as_str().unwrap_or("?"))).join(",")
    }
}

fn strings<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let line =
        |(key, value)| format!("{}\n", json!({"key": key, "type": "string", "value": value}));
    pairs.into_iter().map(line).collect()
}

#[test]
fn json_round_trips_exactly() {
    let workspace = Workspace::new();
    assert_eq!(workspace.ok("rdb-tools export all.rdb --format json --payloads").text(), FIXTURE);
    let pretty = workspace.lines("all.rdb").into_iter().map(|line| format!("{line:#}\n"));
    let untidy = [pretty.collect(), format!("\u{FEFF}{}", FIXTURE.replace('\n', "\r\n\r\n"))];
    for json in untidy {
        workspace.write("in", json);
        let again = workspace.ok(
            "gzip <in | rdb-tools import - -o b.rdb --force && rdb-tools export b.rdb --payloads",
        );
        assert_eq!(again.text(), FIXTURE);
    }
}

#[test]
fn import_names_the_line_that_is_wrong() {
    let workspace = Workspace::new();
    let cases = [
        (r#"{"key":"k","type":"string","value":"#, "EOF"),
        (r#"{"v":3,"key":"k","novel":1}"#, "newer rdb-tools"),
        (r#"{"key":"k","type":"string","ttl":5,"value":""}"#, "unknown field `ttl`"),
        (r#"{"key":"first","type":"string","value":""}"#, "is repeated"),
        (r#"{"key":"k","type":"set","value":["1",1]}"#, "is repeated"),
        (r#"{"key":"k","type":"zset","value":[["m","nan"]]}"#, "a score"),
        (r#"{"key":"k","type":"string","value":{"hex":"f"}}"#, "bad hex"),
        (r#"{"key":"k","type":"array","value":{"hex":"00"}}"#, "DUMP payload"),
        (r#"{"key":"k","type":"stream","value":{"entries":[["1-0",["a"]]]}}"#, "with a value"),
        (
            r#"{"key":"k","type":"stream","value":{"entries":[["2-0",[1,1]],["1-0",[1,1]]]}}"#,
            "order",
        ),
        (r#"{"type":"function","value":"return 1"}"#, "#!lua"),
    ];
    for (line, words) in cases {
        workspace.write("in", format!("{}\n{line}\n", strings([("first", "v")])));
        workspace.refuses("rdb-tools import in -o out.rdb", 1, &["in, line 3: ", words]);
    }
    workspace.refuses("echo '[]' | rdb-tools import - -o out.rdb", 1, &["jq -c"]);
}

#[test]
fn import_takes_what_other_programs_make_of_an_export() {
    let workspace = Workspace::new();
    let clean = r#"{"db":1,"key":7,"type":"hash","expires_at_ms":4000000000001,"value":[["\"1.0",-20,4000000000000]]}
        {"key":"z","type":"zset","value":[["a",-0.0],["b",0.05],["c",1e300],["d",100]]}
        {"key":"s","type":"timeseries","value":{"retention_ms":0,"samples":[[9007199254740993,2.5]]}}"#;
    let spelled = r#"{"v":1.0,"db":1.00,"key":7.0,"type":"HASH","expires_at_ms":4.000000000001e+12,"value":[["\"1.0",-2E1,4e12]]}
        {"key":"z","type":"ZSet","value":[["a",-0.0],["b",0.5e-1],["c",1.0e300],["d",1000.0e-1]]}
        {"key":"s","type":"TimeSeries","value":{"retention_ms":0.0,"samples":[[9007199254740993.0,2.5]]}}"#;
    workspace.import("clean", clean);
    workspace.import("spelled", spelled);
    let export = |name: &str| workspace.ok(&format!("rdb-tools export {name}.rdb")).text();
    assert_eq!(export("spelled"), export("clean"));
    assert!(export("spelled").contains(r#"[["\"1.0","-20",4000000000000]]"#));

    workspace.import("document", r#"{"db":0.0,"key":"d","type":"JSON","value":[1.0,1]}"#);
    assert!(export("document").contains("[1.0,1]"));
    workspace.write("in", r#"{"db":1.5,"key":"k","type":"string","value":""}"#);
    workspace.refuses("rdb-tools import in -o out.rdb", 1, &["line 1", "1.5"]);

    let empty =
        workspace.ok("rdb-tools export all.rdb --match none | rdb-tools import - -o no.rdb");
    assert!(empty.stderr.contains("the input is empty"), "{}", empty.stderr);
    assert_eq!(export("no"), "");
}

#[test]
fn input_may_be_piped_or_compressed() {
    let workspace = Workspace::new();
    let plain = fs::read(workspace.0.path().join("all.rdb")).unwrap();
    workspace.write("all.zst", zstd::encode_all(&plain[..], 1).unwrap());
    let lines = [
        "cat all.rdb | rdb-tools export -",
        "gzip -k all.rdb && rdb-tools export all.rdb.gz",
        "rdb-tools export all.zst",
        "cat all.zst | rdb-tools export /dev/stdin",
        "(cat all.rdb; printf %040d 7) | rdb-tools export -",
        "(cat all.rdb; head -c 4096 /dev/zero) | rdb-tools export -",
    ];
    for line in lines {
        assert_eq!(workspace.ok(&format!("{line} --payloads")).text(), FIXTURE, "{line}");
    }
    workspace.refuses("head -c 200 all.rdb.gz | rdb-tools -", 1, &["gzip data is damaged"]);
    workspace.refuses("cat /dev/zero | rdb-tools -", 1, &["zeros"]);

    // Frames may follow one another, so this is 4 GiB.
    let zeros = zstd::encode_all(&vec![0; 1 << 20][..], 1).unwrap().repeat(4096);
    workspace.write("huge.zst", [zstd::encode_all(&plain[..], 1).unwrap(), zeros].concat());
    workspace.refuses("rdb-tools huge.zst", 2, &["expands to over", "zstd -d"]);
    workspace
        .write("claim.rdb", b"REDIS0011\x00\x01k\xC3\x02\x81\x00\x00\x01\x00\x00\x00\x00\x00\x00v");
    workspace.refuses(
        "rdb-tools convert claim.rdb -o out.rdb",
        1,
        &["compressed string is broken"],
    );
}

#[test]
fn filters_choose_keys() {
    let workspace = Workspace::new();
    let cases = [
        ("--db 2", "events,empty,slots,doc"),
        ("--type list,HASH --type module", "queue,user:1,doc"),
        ("--match 'e*' --match 'user:?'", "user:1,events,empty"),
        ("--key '^[a-z]{5}$' --not-key ^s --db 0", "queue,board"),
        (r"--key '(?-u)\xff'", "?"),
        ("--slots 0", ""),
        ("--min-bytes 200", "events"),
        ("--with-ttl", "greeting"),
        ("--type string --without-ttl", "?,"),
        ("--expires-before 4000000000", "greeting"),
        ("--expires-after 2097-01-01T00:00:00Z --type string", "?,"),
    ];
    for (filter, want) in cases {
        assert_eq!(workspace.keys(&format!("all.rdb {filter}")), want, "{filter}");
        let summary = workspace.ok(&format!("rdb-tools all.rdb --json {filter}")).json();
        assert_eq!(summary["keys"], want.split(',').count(), "{filter}");
    }
    let events = workspace.ok("rdb-tools export all.rdb --min-bytes 200").text();
    assert!(FIXTURE.contains(&events), "measuring a value spoiled it: {events}");
    workspace.refuses("rdb-tools convert all.rdb -o out.rdb --match none", 1, &["no key passes"]);
}

#[test]
fn csv_has_a_row_for_each_item() {
    let workspace = Workspace::new();
    let csv = workspace.ok("rdb-tools export all.rdb --format csv --type hash,stream,array").text();
    let want = "database,type,key,expiry,index,field,value,field_expiry
0,hash,user:1,,,name,Ann,
0,hash,user:1,,,otp,1234,2096-10-02T07:06:40.001Z
2,stream,events,,1-5,a,1,
2,stream,events,,2-0,a,2,
2,stream,events,,4-0,b,3,
2,stream,events,,4-0,b,\\xfe,
2,stream,empty,,,,,
2,array,slots,,5,,hi,
";
    assert_eq!(csv, want);
}

#[test]
fn output_replaces_nothing_unasked() {
    let workspace = Workspace::new();
    workspace.write("taken", "mine");
    workspace.refuses("rdb-tools convert all.rdb -o taken", 2, &["--force"]);
    workspace.refuses("rdb-tools convert all.rdb -o ./all.rdb --force", 2, &["is the input"]);
    workspace.refuses("rdb-tools export all.rdb -o missing/out", 2, &["missing/out", "folder"]);
    workspace.refuses("rdb-tools convert all.rdb -o taken --force --to redis-7.0", 2, &[]);
    assert_eq!(workspace.ok("cat taken").text(), "mine");
    workspace.ok("chmod 600 all.rdb && rdb-tools convert all.rdb -o taken --force");
    assert!(workspace.ok("ls -l taken").text().starts_with("-rw-------"));
    assert_eq!(workspace.ok("rdb-tools export taken --payloads").text(), FIXTURE);
}

#[test]
fn a_loss_must_be_accepted_by_name() {
    let workspace = Workspace::new();
    let convert = "rdb-tools convert all.rdb -o out.rdb --to redis-6.2";
    let list = [r#"field-ttl: "user:1""#, r#"functions: the library "lib""#, r#""doc" in db 2"#];
    workspace.refuses(convert, 2, &list);
    workspace.refuses(&format!("{convert} --drop field-ttl,functions,modules"), 2, &["arrays"]);
    let done = workspace.ok(&format!("{convert} --drop field-ttl,functions,modules,arrays"));
    for words in list.into_iter().chain(["stream counters", "idempotency state", "XNACK marks"]) {
        assert!(done.stderr.contains(words), "no {words} in: {}", done.stderr);
    }
    assert_eq!(workspace.keys("out.rdb"), "greeting,?,,queue,tags,board,user:1,events,empty");
    let hash = &workspace.lines("out.rdb --type hash")[0];
    assert_eq!(hash["value"], json!([["name", "Ann"], ["otp", "1234"]]));

    workspace.refuses(
        "rdb-tools convert all.rdb -o new.rdb --to redis-8.8",
        2,
        &["--keep-modules"],
    );
    workspace.ok("rdb-tools convert all.rdb -o new.rdb --to redis-8.8 --keep-modules");
    assert_eq!(workspace.ok("rdb-tools export new.rdb --payloads").text(), FIXTURE);
}

#[test]
fn the_keys_of_an_old_dump_can_be_revived() {
    const SAVED_AT: i64 = 1_700_000_000_000;
    let options = WriteOptions { version: amber_rdb::Version::REDIS_7_4, ..<_>::default() };
    let mut out = Writer::new(Vec::new(), options).unwrap();
    out.identify("7.4.1", SAVED_AT / 1000).unwrap();
    let (earliest, name) = (SAVED_AT + 3_600_000, Element::new(b"f"));
    let field = Item::Field(Field { name, value: name, expires_at: Some(earliest) });
    let header = KeyHeader { expires_at: Some(earliest + 5), ..KeyHeader::new(b"h") };
    out.key(header).unwrap().items(Collection::ExpiringHash { earliest }, 1, [field]).unwrap();
    let workspace = Workspace::new();
    workspace.write("old.rdb", out.finish().unwrap());

    let convert = |args: &str| {
        workspace.ok(&format!("rdb-tools convert old.rdb -o out.rdb --force {args}"));
        let saved_at = workspace.ok("rdb-tools out.rdb --json").json()["saved_at"].clone();
        (workspace.lines("out.rdb"), saved_at)
    };
    assert_eq!(convert(""), (workspace.lines("old.rdb"), json!("2023-11-14T22:13:20Z")));
    assert!(convert("--to redis-7.2").0.is_empty(), "an expired field came back");
    let lasting = json!({"v": 1, "db": 0, "key": "h", "type": "hash", "value": [["f", "f"]]});
    assert_eq!(convert("--to redis-7.2 --ttl drop").0, [lasting]);
    let shifted = &convert("--ttl shift").0[0];
    assert_eq!(shifted["expires_at_ms"], shifted["value"][0][2].as_i64().unwrap() + 5);
    assert_eq!(workspace.keys("out.rdb --expires-after 'in 50m' --expires-before 'in 1h 1s'"), "h");
}

#[test]
fn a_clash_needs_a_rule() {
    let workspace = Workspace::new();
    let expired = r#"{"key":"a","type":"string","expires_at_ms":1,"value":"gone"}"#;
    workspace.import("one", &strings([("a", "1"), ("both", "1")]));
    workspace.import("two", &(strings([("both", "2"), ("b", "2")]) + expired));
    let merge = "rdb-tools merge one.rdb two.rdb -o out.rdb --force";
    workspace.refuses(merge, 2, &["1 repeated name", r#""both" in db 0: one.rdb and two.rdb"#]);
    for (rule, want) in [("first", ["1", "1", "2"]), ("last", ["1", "2", "2"])] {
        workspace.ok(&format!("{merge} --on-clash {rule}"));
        assert_eq!(workspace.keys("out.rdb"), "a,both,b");
        assert_eq!(
            Vec::from_iter(workspace.lines("out.rdb").iter().map(|line| &line["value"])),
            want
        );
    }
    workspace.import("lib", r##"{"type":"function","value":"#!lua name=lib\n-- another"}"##);
    workspace.refuses("rdb-tools merge all.rdb lib.rdb -o both.rdb", 2, &[r#"the library "lib""#]);
    workspace.ok("rdb-tools merge all.rdb lib.rdb -o both.rdb --on-clash last");
    assert_eq!(workspace.ok("rdb-tools export both.rdb | grep function").text().lines().count(), 1);
}

#[test]
fn the_parts_of_a_split_merge_back() {
    let workspace = Workspace::new();
    let ways = [
        ("--by-db", "db-0.rdb\ndb-2.rdb\n"),
        ("--shards 3", "slots-0-5460.rdb\nslots-10923-16383.rdb\nslots-5461-10922.rdb\n"),
        ("--part 0-9,8000-16383 --part 10-7999", "slots-0-9-etc.rdb\nslots-10-7999.rdb\n"),
    ];
    for (way, names) in ways {
        workspace.ok(&format!("rm -rf parts && rdb-tools split all.rdb -o parts {way}"));
        assert_eq!(workspace.ok("LC_ALL=C ls -A parts").text(), names);
        let merged = "rdb-tools merge parts/* -o out.rdb --force && rdb-tools export out.rdb --payloads | sort";
        assert_eq!(workspace.ok(merged).text(), workspace.ok("sort all.json").text(), "{way}");
    }
    assert_eq!(
        workspace.keys("parts/slots-10-7999.rdb --db 0,2"),
        workspace.keys("all.rdb --slots 10-7999")
    );
    workspace.refuses(
        "rdb-tools split all.rdb -o new --part 0-5 --part 5-9",
        2,
        &["slot 5 is in two"],
    );
    workspace.refuses("rdb-tools split all.rdb -o new --part 0-5", 2, &["no part has slot"]);
}

/// Either half of the dump is larger than the heap may be.
#[test]
fn memory_stays_flat_and_order_is_kept() {
    const COUNT: i64 = 20_000;
    let value = [b'v'; 3300];
    let value = Element::Bytes(&value);
    let mut out =
        Writer::new(Vec::new(), WriteOptions { compress: false, ..<_>::default() }).unwrap();
    let field = |n| Item::Field(Field { name: Element::Int(n), value, expires_at: None });
    for n in 0..COUNT {
        let key = out.key(KeyHeader::new(&Element::Int(n).text())).map(|key| match n {
            777 => key.items(Collection::Hash, COUNT as usize, (0..COUNT).map(field)),
            _ => key.string(value),
        });
        key.unwrap().unwrap();
    }
    let workspace = Workspace::new();
    workspace.write("large.rdb", out.finish().unwrap());
    let commands = ["summary", "check", "export -o json", "convert -o out --to redis-6.2"];
    for args in commands.into_iter().chain(["export --format resp >/dev/null"]) {
        workspace.ok(&format!("ulimit -d 62500 && rdb-tools {args} large.rdb"));
    }
    let want: String = (0..COUNT).map(|n| format!("{n}\n")).collect();
    assert!(workspace.ok("cut -d'\"' -f8 json").text() == want);
}
