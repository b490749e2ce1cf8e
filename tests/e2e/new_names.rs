//! `rdb-tools`: `--rename-prefix`, `--to-db` and `--keys-from`.

use amberkv_tests::Server;
use amberkv_tests::snapshot_store::url;
use serde_json::json;

use crate::rdb_convert::Workspace;

/// Its `in.rdb` has these keys, each with its own name as its value.
fn with_keys(keys: &[(u32, &str)]) -> Workspace {
    let workspace = Workspace::new();
    let line = |(db, key): &(u32, &str)| {
        format!("{}\n", json!({"db": db, "key": key, "type": "string", "value": key}))
    };
    workspace.import("in", &keys.iter().map(line).collect::<String>());
    workspace
}

/// As `DB/KEY=VALUE`, in order.
fn contents(workspace: &Workspace, args: &str) -> String {
    let lines = workspace.lines(args);
    let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
    let all =
        lines.iter().map(|l| format!("{}/{}={}", l["db"], text(&l["key"]), text(&l["value"])));
    let mut all = Vec::from_iter(all);
    all.sort_unstable();
    all.join(" ")
}

#[test]
fn convert_export_and_replay_give_the_same_names() {
    let workspace = with_keys(&[(0, "a:1"), (0, "a:b:1"), (0, "b:1"), (2, "c=1")]);
    let server = Server::start(&[]);
    let cases = [
        (
            "--rename-prefix a:=b: --rename-prefix b:=a:",
            "0/a:1=b:1 0/b:1=a:1 0/b:b:1=a:b:1 2/c=1=c=1",
        ),
        ("--rename-prefix a:b:=y --rename-prefix a:=x --match 'a:*'", "0/x1=a:1 0/y1=a:b:1"),
        (r"--rename-prefix 'c\==' --db 2 --to-db 0", "0/1=c=1"),
        ("--rename-prefix =p: --to-db 7 --not-key ^a", "7/p:b:1=b:1 7/p:c=1=c=1"),
    ];
    for (options, want) in cases {
        assert_eq!(contents(&workspace, &format!("in.rdb {options}")), want);
        workspace.ok(&format!("rdb-tools convert in.rdb -o out.rdb --force {options}"));
        assert_eq!(contents(&workspace, "out.rdb"), want);
        server.connect().expect("FLUSHALL", "OK");
        workspace.ok(&format!("rdb-tools replay in.rdb --to {} {options}", url(&server)));
        assert_eq!(contents(&workspace, &url(&server)), want);
    }
    let unused = workspace.ok("rdb-tools export in.rdb --rename-prefix 'a:*=b:*'").stderr;
    assert!(unused.contains("no key begins with \"a:*\""), "{unused}");
    for (options, cause) in
        [("a", "one `=`"), ("a=b=c", "one `=`"), ("a=b --rename-prefix a=c", "twice")]
    {
        workspace.refuses(
            &format!("rdb-tools export in.rdb --rename-prefix {options}"),
            2,
            &[cause],
        );
    }
}

#[test]
fn keys_that_would_become_one_are_refused() {
    let workspace = with_keys(&[(0, "a:1"), (0, "b:1"), (1, "b:1")]);
    let server = Server::start(&[]);
    let replay = format!("replay in.rdb --replace --to {}", url(&server));
    for command in ["convert in.rdb -o out.rdb", "export in.rdb -o out.json", &replay] {
        let renamed = "\"a:1\" in db 0 and \"b:1\" in db 0, as \"b:1\" in db 0";
        workspace.refuses(&format!("rdb-tools {command} --rename-prefix a=b"), 2, &[renamed]);
        let merged = "\"b:1\" in db 0 and \"b:1\" in db 1, as \"b:1\" in db 4";
        workspace.refuses(&format!("rdb-tools {command} --to-db 4"), 2, &[merged]);
    }
    assert!(!server.connect().text("INFO keyspace").contains("keys="));
}

#[test]
fn values_that_name_keys_follow_them() {
    let workspace = Workspace::new();
    let source = Server::start(&[]);
    source.connect().transcript(
        "TS.CREATE old:raw => OK
         TS.CREATE old:sums => OK
         TS.CREATE other => OK
         TS.CREATERULE old:raw old:sums AGGREGATION sum 10 => OK
         TS.CREATERULE old:raw other AGGREGATION max 10 => OK
         TS.ADD old:raw 1 5 => 1
         TDIGEST.CREATE old:digest => OK
         TDIGEST.ADD old:digest 1 2 3 => OK",
    );
    let (from, options) = (url(&source), "--rename-prefix old:=new: --to-db 1");
    workspace.ok(&format!("rdb-tools convert {from} -o converted.rdb {options}"));
    workspace
        .ok(&format!("rdb-tools export {from} {options} | rdb-tools import - -o exported.rdb"));
    workspace.ok("rdb-tools diff converted.rdb exported.rdb");

    let target = Server::start(&[]);
    workspace.ok(&format!("rdb-tools replay {from} --to {} {options}", url(&target)));
    workspace.ok(&format!("rdb-tools diff converted.rdb {}", url(&target)));
    let mut client = target.connect();
    client.transcript(
        r#"SELECT 1 => OK
           TS.ADD new:raw 2 6 => 2
           TS.ADD new:raw 11 0 => 11"#,
    );
    for (key, want) in [("new:sums", 11.0), ("other", 6.0)] {
        let series = workspace.lines(&format!("{} --match {key}", url(&target)));
        assert_eq!(series[0]["value"]["source"], "new:raw");
        assert_eq!(series[0]["value"]["samples"][0][1].as_f64(), Some(want));
    }
    // The points that wait to be merged are in a field of their own, which names the key.
    assert_eq!(
        client.call("TDIGEST.INFO new:digest"),
        source.connect().call("TDIGEST.INFO old:digest")
    );
}

#[test]
fn a_list_of_keys_is_read_as_people_save_it() {
    let workspace = with_keys(&[(0, "a"), (0, "b*"), (0, "bc"), (0, "é x"), (0, " d\n")]);
    let utf16 = "\u{FEFF}a\r\nb*\r\né x\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    let forms: [Vec<u8>; 5] = [
        "a\nb*\né x\n".into(),
        "\u{FEFF}a\r\n\r\n \r\nb*\r\na\r\né x".into(),
        "a\rb*\ré x\r".into(),
        "\"a\"\n\"b*\" \n\"\\xc3\\xa9 x\"\n".into(),
        utf16.collect(),
    ];
    for form in forms {
        workspace.write("keys", &form);
        assert_eq!(workspace.keys("in.rdb --keys-from keys"), "a,b*,é x", "{form:?}");
    }
    workspace.ok("gzip < keys | rdb-tools convert in.rdb --keys-from - -o out.rdb");
    assert_eq!(workspace.keys("out.rdb"), "a,b*,é x");

    workspace.write("keys", "\" d\\n\"\nmissing\n");
    assert_eq!(workspace.keys("in.rdb --keys-from keys"), " d\n");
    let note = workspace.ok("rdb-tools export in.rdb --keys-from keys").stderr;
    assert!(note.contains("1 name in keys, such as \"missing\""), "{note}");
    workspace.write("keys", "\n");
    workspace.refuses(
        "rdb-tools convert in.rdb --keys-from keys -o none.rdb",
        1,
        &["no key passes"],
    );
    workspace.write("keys", "a\r\nbc \r\n");
    workspace.refuses("rdb-tools export in.rdb --keys-from keys", 2, &["line 2", "white space"]);
    workspace.refuses("echo a | rdb-tools export - --keys-from -", 2, &["only one of the inputs"]);
}
