//! The sources that every reading command of `rdb-tools` takes.

use std::slice;

use amberkv_tests::cluster::{call_anywhere, form, start_node};
use amberkv_tests::snapshot_store::url;
use amberkv_tests::{Certificates, Launch, Server, binary, free_port};

use crate::rdb_convert::Workspace;

const LIBRARY: &str = "#!lua name=lib\nredis.register_function('f', function() return 1 end)";

fn sorted_keys(workspace: &Workspace, args: &str) -> String {
    let keys = workspace.keys(args);
    let mut keys = Vec::from_iter(keys.split(','));
    keys.sort_unstable();
    keys.join(",")
}

/// Runs every reading command on a source that has `a`, `b` and `c`, and one library.
fn assert_all_commands_read(workspace: &Workspace, source: &str) {
    let ok = |line: &str| workspace.ok(&format!("rdb-tools {}", line.replace("SOURCE", source)));
    let summary = ok("SOURCE --json").json();
    assert_eq!((&summary["keys"], &summary["functions"]), (&3.into(), &1.into()), "{source}");
    assert_eq!(summary["writer"], "AmberKV");
    assert_eq!(ok("check SOURCE --json").json()["keys"], 3);
    assert_eq!(ok("get SOURCE b").text(), "2");
    assert_eq!(ok("memory SOURCE").text().lines().count(), 4);
    assert_eq!(sorted_keys(workspace, source), "?,a,b,c");
    for line in [
        "prefixes SOURCE",
        "report SOURCE --json",
        "convert SOURCE -o copy.rdb --force",
        "diff copy.rdb SOURCE",
        "split SOURCE -o parts --shards 2 --force",
        "merge copy.rdb SOURCE -o merged.rdb --on-clash last --force",
        "diff SOURCE merged.rdb",
    ] {
        ok(line);
    }
    let target = Server::start(&[]);
    ok(&format!("replay SOURCE --to {}", url(&target)));
    target.connect().transcript("MGET a b c => [\"1\", \"2\", \"3\"]\nFCALL f 0 => 1");
}

fn fill(nodes: &[Server]) {
    for line in ["SET a 1", "SET b 2", "SET c 3"] {
        call_anywhere(&nodes[0], line);
    }
    for node in nodes {
        node.connect().call_words(&["FUNCTION", "LOAD", LIBRARY]);
    }
}

#[test]
fn a_live_server_is_read_like_a_dump() {
    let server = Server::start(&[]);
    fill(slice::from_ref(&server));
    assert_all_commands_read(&Workspace::new(), &url(&server));
}

#[test]
fn a_cluster_and_its_backup_are_read_as_a_whole() {
    let workspace = Workspace::new();
    let nodes = [start_node(None, &[]), start_node(None, &[])];
    form(&nodes);
    fill(&nodes);
    let node = url(&nodes[1]);
    assert_all_commands_read(&workspace, &node);
    assert_eq!(sorted_keys(&workspace, &format!("{node} --node-only")), "?,a");
    workspace.refuses(&format!("rdb-tools {node}/1"), 2, &["has no database 1"]);
    workspace.ok(&format!("rdb-tools backup --from {node} --to kept"));
    assert_all_commands_read(&workspace, "kept");
    workspace.refuses("rdb-tools kept --node-only", 2, &["one shard's file"]);

    // Keys go to the slots of their new names.
    workspace
        .ok(&format!("rdb-tools replay kept --match b --rename-prefix 'b={{a}}b' --to {node}"));
    nodes[1].connect().expect("GET {a}b", "\"2\"");
}

#[test]
fn a_backup_is_chosen_by_its_name_or_by_time() {
    let workspace = Workspace::new();
    let server = Server::start(&[]);
    for value in ["old", "new"] {
        server.connect().call_words(&["SET", "k", value]);
        workspace.ok(&format!("rdb-tools backup --from {} --to kept", url(&server)));
    }
    let listed = workspace.ok("rdb-tools backups kept --json").json();
    let field = |index: usize, name: &str| listed["backups"][index][name].as_str().unwrap();
    let (name, first, second) = (field(0, "name"), field(0, "time"), field(1, "time"));
    let get = |source: &str| workspace.ok(&format!("rdb-tools get {source} k")).text();
    assert_eq!(get("kept"), "new");
    assert_eq!(get(&format!("kept/{name}")), "old");
    assert_eq!(get(&format!("kept/{name}.json")), "old");
    assert_eq!(get(&format!("kept --at {first}")), "old");
    workspace
        .ok(&format!("rdb-tools restore kept/{name} --dir restored --if-empty --allow-no-backup"));
    assert_eq!(get("restored/dump.rdb"), "old");

    let live = url(&server);
    for (args, code) in [
        (format!("kept kept --at {first}"), 1),
        (format!("kept kept --at {first} --at {second}"), 1),
        (format!("kept kept --at {first} --at {first}"), 0),
        (format!("kept {live} --at {first}"), 1),
        (format!("{live} kept --at {second}"), 0),
    ] {
        assert_eq!(workspace.sh(&format!("rdb-tools diff {args}")).code, code, "{args}");
    }
    workspace.refuses(&format!("rdb-tools {name}"), 1, &[&format!("DEST/{name}")]);
    workspace.refuses("rdb-tools kept --at 2001-01-01T00:00:00Z", 1, &["no such snapshot"]);
    workspace.refuses("rdb-tools kept --at now --at now", 2, &["give --at once"]);
    for source in ["all.rdb", &live, &format!("kept/{name}")] {
        workspace.refuses(&format!("rdb-tools {source} --at now"), 2, &["no backups for --at"]);
    }
}

#[test]
fn a_database_in_a_url_is_honoured_or_refused() {
    let workspace = Workspace::new();
    let (source, target) = (Server::start(&[]), Server::start(&[]));
    let (from, to) = (url(&source), url(&target));
    source.connect().expect("SET a 0", "OK");
    workspace.ok(&format!("rdb-tools backup --from {from}/0 --to kept"));
    source.connect().transcript("SELECT 3 => OK\nSET b 3 => OK");
    workspace.refuses(&format!("rdb-tools backup --from {from}/0 --to kept"), 2, &["leave /0"]);
    for (path, keys) in [("", "a,b"), ("/", "a,b"), ("/0", "a"), ("/3", "b"), ("/4", "")] {
        assert_eq!(workspace.keys(&format!("{from}{path}")), keys, "{path}");
    }
    workspace.refuses(&format!("rdb-tools {from}/x"), 2, &["as redis://HOST[:PORT][/DB],"]);
    workspace.refuses(&format!("rdb-tools {from}/16"), 2, &["has no database 16"]);

    let replay = format!("rdb-tools replay {from}");
    workspace.refuses(&format!("{replay} --to {to}/0"), 2, &["(0, 3)", "--to-db 0"]);
    workspace.refuses(&format!("{replay} --to {to}/0 --to-db 1"), 2, &["the URL says 0"]);
    assert!(!target.connect().text("INFO keyspace").contains("keys="));
    workspace.ok(&format!("{replay} --db 3 --to {to}/0"));
    workspace.ok(&format!("{replay}/0 --to {to}/5"));
    workspace.ok(&format!("{replay} --to {to}/6 --to-db 6"));
    for (db, keys) in [(0, "b"), (3, ""), (5, "a"), (6, "a,b")] {
        assert_eq!(sorted_keys(&workspace, &format!("{to}/{db}")), keys, "{db}");
    }
}

#[test]
fn the_tls_options_are_for_the_server_that_uses_tls() {
    let (workspace, files, port) = (Workspace::new(), Certificates::generate(), free_port());
    let [ca, certificate, key] =
        ["ca.crt", "server.crt", "server.key"].map(|name| files.path(name));
    let source = Launch::new()
        .config(format!(
            "tls-port {port}\ntls-cert-file {certificate}\ntls-key-file {key}\ntls-auth-clients no"
        ))
        .start();
    source.connect().expect("SET a 1", "OK");
    let target = Server::start(&[]);
    let (from, to) = (format!("rediss://127.0.0.1:{port}"), url(&target));
    workspace.ok(&format!("rdb-tools replay {from} --to {to} --cacert {ca}"));
    workspace.ok(&format!("rdb-tools diff {from} {to} --cacert {ca}"));
    workspace.refuses(&format!("rdb-tools {to} --cacert {ca}"), 2, &["need a rediss://"]);
}

#[test]
fn no_password_is_printed() {
    let workspace = Workspace::new();
    let server = Server::start(&["--requirepass", "sesame"]);
    let place = format!("127.0.0.1:{}", server.port());
    let right = format!("redis://:sesame@{place}");
    for (line, code) in [
        (format!("{right} --json"), 0),
        (format!("check {right}/2"), 0),
        (format!("report {right} --json"), 0),
        (format!("get {right} missing"), 1),
        (format!("{right} --at now"), 2),
        (format!("{right}/x"), 2),
        (format!("redis://:sesame2@{place}"), 2),
        (format!("redis:/:sesame@{place}"), 2),
        (format!(":sesame@{place}"), 2),
        (format!("import {right} -o out.rdb"), 2),
        (format!("convert all.rdb -o {right}"), 2),
        (format!("export all.rdb --keys-from {right}"), 2),
        (format!("restore {right} --dir new"), 2),
    ] {
        let outcome = workspace.sh(&format!("rdb-tools {line} 2>&1"));
        assert!(outcome.code == code && !outcome.text().contains("sesame"), "{line}: {outcome:?}");
    }
}

#[test]
fn an_archive_stands_for_its_outermost_dump() {
    let workspace = Workspace::new();
    let want = workspace.keys("all.rdb");
    workspace.ok("mkdir -p data/old && cp all.rdb data/dump.rdb && echo no > data/old/dump.rdb");
    workspace.ok("tar cf plain data && tar czf packed data");
    assert_eq!([workspace.keys("plain"), workspace.keys("packed")], [want.clone(), want]);
    workspace.ok("cp -r data other && tar cf two data other && tar cf none all.json");
    workspace.refuses("rdb-tools two", 2, &["data/dump.rdb, other/dump.rdb"]);
    workspace.refuses("rdb-tools none", 2, &["has no dump"]);
    workspace.refuses("head -c -4 packed | rdb-tools -", 1, &["cut short"]);
    workspace
        .ok("truncate -s 1G data/holes && tar cf holes --sparse --posix data && rm data/holes");
    workspace.refuses("rdb-tools holes", 2, &["data/holes", "expands to over"]);
}

#[test]
fn a_file_of_another_packer_is_not_called_damaged() {
    let workspace = Workspace::new();
    for (start, name) in
        [(&b"\xFD7zXZ\0"[..], "xz"), (b"BZh91AY&SY", "bzip2"), (b"PK\x03\x04", "zip")]
    {
        workspace.write("packed", [start, &[7; 100]].concat());
        let advice = format!("packed with {name}");
        let of_a_log = format!("'{}' check packed", binary("aof-tools").display());
        for line in ["rdb-tools check packed", "rdb-tools - < packed", &of_a_log] {
            workspace.refuses(line, 2, &[&advice]);
        }
    }
}

#[test]
fn a_backup_is_read_however_well_it_compresses() {
    let workspace = Workspace::new();
    let length = (1_u32 << 20).to_be_bytes();
    let key = |number: u32| [&[0, 4][..], &number.to_be_bytes(), &[0x80], &length].concat();
    let packed = |bytes: &[u8]| zstd::encode_all(bytes, 1).unwrap();
    let value = packed(&vec![b'x'; 1 << 20]);
    let keys = (0..300).flat_map(|number| [packed(&key(number)), value.clone()].concat());
    let dump = [packed(b"REDIS0011"), keys.collect(), packed(b"\xFF\0\0\0\0\0\0\0\0")].concat();
    workspace.write("dump.rdb", zstd::decode_all(&dump[..]).unwrap());
    workspace.write("dump.zst", dump);
    workspace.refuses("rdb-tools check dump.zst", 2, &["expands to over"]);
    workspace.ok("rdb-tools backup --from dump.rdb --to kept");
    let keys_in = |line: &str| workspace.ok(line).json()["keys"].clone();
    assert_eq!(keys_in("rm dump.rdb && cat kept/*.zst | rdb-tools check - --json"), 300);
    // As earlier releases compressed it. Its description vouches for its size.
    assert_eq!(keys_in("cp dump.zst kept/*.zst && rdb-tools check kept/*.zst --json"), 300);
}
