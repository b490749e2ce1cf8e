use std::io::{BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::thread::{self, JoinHandle};

use amberkv_tests::replication::attach;
use amberkv_tests::{Server, Value};

use super::dumps::{self, LATER, dump, key, len, pack, roaring, string, template, texts};
use super::{Folder, assert_has, envelopes, undecodable};

#[track_caller]
fn assert_holds_templates(server: &Server) {
    for name in ["packed", "large", "own", "own-large"] {
        server.connect().expect(&format!("HMGET {name} b 10 aa"), r#"["1", "x", "y"]"#);
    }
}

/// Plays a primary up to the end of its snapshot. Returns its port, and what keeps the link open.
pub(super) fn primary_with(snapshot: Vec<u8>) -> (u16, JoinHandle<TcpStream>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let serve = move || {
        let (mut link, _) = listener.accept().unwrap();
        let mut requests = BufReader::new(link.try_clone().unwrap());
        loop {
            match Value::read(&mut requests).unwrap().to_string() {
                request if request.contains("PSYNC") => break,
                request if request.contains("INFO") => {
                    link.write_all(b"$20\r\nmaster_repl_offset:0\r\n")
                }
                _ => link.write_all(b"+OK\r\n"),
            }
            .unwrap();
        }
        write!(link, "+FULLRESYNC {} 7\r\n${}\r\n", "a".repeat(40), snapshot.len()).unwrap();
        link.write_all(&snapshot).unwrap();
        link
    };
    (port, thread::spawn(serve))
}

#[test]
fn templates_become_hashes_from_a_dump_a_base_or_a_primary_in_any_envelope() {
    let [lz4, zstd] = envelopes(&dumps::templates());
    for file in [dumps::templates(), lz4, zstd] {
        assert_holds_templates(&Folder::with(&file).0.start().stop().start());

        let log = Folder::with_log(&file, "SET later 1");
        log.run("aof-tools check .", 0);
        let server = log.0.start();
        assert_holds_templates(&server);
        server.connect().expect("EXISTS later", "1");

        let (port, _link) = primary_with(file);
        let replica = Server::start(&[]);
        attach(&replica, port);
        assert_holds_templates(&replica);
    }
}

#[test]
fn every_section_of_a_large_dump_has_the_templates() {
    let padding = "x".repeat(2000);
    let hash = |number: u64| {
        let late = if number == 300 { template(1, "late") } else { Vec::new() };
        let id = u64::from(number >= 300);
        [late, key(30, &format!("hash:{number}"), &[&pack(&format!("{id} {padding}"))])].concat()
    };
    let hashes = Vec::from_iter((0..700).flat_map(hash));
    let folder = Folder::with(&dump("REDIS0015", &[&template(0, "early"), &hashes]));
    assert_has(&folder.run("rdb-tools check dump.rdb", 0), &["700 keys"]);
    let transcript =
        "DBSIZE => 700\n HSTRLEN hash:299 early => 2000\n HSTRLEN hash:699 late => 2000";
    folder.0.start().connect().transcript(transcript);
}

#[test]
fn restore_takes_a_hash_with_its_own_template() {
    let server = Server::start(&[]);
    for (number, payload) in dumps::template_payloads().iter().enumerate() {
        let name = format!("k{number}");
        let reply = server.connect().call_words(&[b"RESTORE", name.as_bytes(), b"0", payload]);
        assert_eq!(reply.to_string(), "OK");
    }
    let restarted = server.kill().start();
    let mut connection = restarted.connect();
    (0..4).for_each(|number| connection.expect(&format!("HMGET k{number} a b"), r#"["1", "2"]"#));
}

#[test]
fn bitmaps_become_strings_and_a_lost_mark_is_told() {
    let original = Folder::with(&dumps::bitmaps());
    for folder in [&original.converted("--to amberkv"), &original] {
        folder.0.start().connect().transcript(&format!(
            "BITFIELD_RO bits GET u32 0 => [{}]
             BITFIELD_RO run GET u24 0 => [{}]
             STRLEN bits => 4
             GET none => \"\"
             SCARD lasting => 2
             PEXPIRETIME blessed => {LATER}",
            0x4100_4000, 0x0F_FFF0
        ));
    }
    assert_has(
        &Folder::with(&dumps::bitmaps()).0.start().output(),
        &["no never-evict marks, so 1 "],
    );
}

#[test]
fn a_few_bytes_of_bitmaps_cannot_take_all_memory() {
    let bitmap = |number| key(33, &format!("b{number}"), &[&len(512 << 20), &roaring(&[])]);
    let folder = Folder::with(&dump("REDIS0017", &[&Vec::from_iter((0..1000).flat_map(bitmap))]));
    assert_has(&folder.refusal(), &["Roaring bitmaps take", "rdb-tools convert"]);
    assert_has(&folder.run("rdb-tools check dump.rdb", 0), &["1,000 keys"]);
}

#[test]
fn keydbs_field_ttls_are_kept() {
    let original = Folder::with(&dumps::keydb_hashes());
    assert_has(
        &original.run("rdb-tools convert dump.rdb -o x.rdb --to redis-7.2", 2),
        &["field-ttl"],
    );
    original.run("rdb-tools repair dump.rdb -o repaired.rdb", 0);
    let repaired = Folder::with(&original.read("repaired.rdb"));
    for folder in [&original.converted("--to valkey-9.0"), &repaired, &original] {
        folder.0.start().connect().transcript(&format!(
            "HPEXPIRETIME plain FIELDS 2 f g => [{LATER}, -1]
             HPEXPIRETIME zipped FIELDS 2 f g => [{LATER}, -1]
             PEXPIRETIME plain => {LATER}
             SCARD stale => 1"
        ));
    }
}

#[test]
fn what_cannot_be_held_is_named_with_the_way_out() {
    let cases = [
        (dumps::redis_only(), "huge-bitmaps,member-ttl,rate-limiters"),
        (dumps::valkey_only(), "commands,path-hashes"),
        (dumps::keydb_members(), "member-ttl"),
    ];
    for (file, words) in cases {
        let (folder, drop) = (Folder::with(&file), format!("--to amberkv --drop {words}"));
        assert_has(&folder.refusal(), &["cannot load what", &drop]);
        assert_has(&folder.run("rdb-tools check dump.rdb", 0), &[&drop]);
        let refused = folder.run("rdb-tools convert dump.rdb -o out.rdb --to amberkv", 2);
        assert_has(&refused, &Vec::from_iter(words.split(',')));
        folder.converted(&drop).0.start().connect().expect("GET kept", r#""v""#);

        let log = Folder::with_log(&file, "SET later 1");
        log.run(&format!("aof-tools convert . -o out.rdb {drop}"), 0);
        Folder::with(&log.read("out.rdb")).0.start().connect().expect("EXISTS kept later", "2");
    }
}

#[test]
fn a_later_version_loads_once_it_is_converted() {
    for header in ["REDIS0016", "REDIS0099", "VALKEY082"] {
        let file = dump(header, &[&string("kept")]);
        let folder = Folder::with(&file);
        assert_has(&folder.refusal(), &[header, "--to amberkv -o converted.rdb"]);
        assert_has(&folder.run("rdb-tools check dump.rdb", 0), &["note:", header, "will not load"]);
        folder.converted("--to amberkv").0.start().connect().expect("EXISTS kept", "1");

        let cut = Folder::with(&file[..file.len() - 12]);
        assert!(!cut.run("rdb-tools check dump.rdb", 1).contains("rdb-tools repair"));

        let log = Folder::with_log(&file, "SET later 1");
        assert_has(&log.run("aof-tools check .", 1), &["unsupported", header]);
        assert_has(&log.run("aof-tools convert . -o out.rdb", 0), &["note:", header]);
        Folder::with(&log.read("out.rdb")).0.start().connect().expect("EXISTS kept later", "2");
    }
}

#[test]
fn a_foreign_record_is_unsupported_unless_the_checksum_fails() {
    for (file, writer) in undecodable() {
        let folder = Folder::with(&file);
        assert_has(&folder.refusal(), &["cannot load what", writer]);
        assert_has(
            &folder.run("rdb-tools check dump.rdb --json", 2),
            &[r#": "unsupported""#, writer],
        );
        assert_has(&folder.run("rdb-tools repair dump.rdb -o out.rdb", 2), &[writer]);
        assert_has(
            &Folder::with_log(&file, "").run("aof-tools check .", 1),
            &["unsupported", writer],
        );

        let mut flipped = file.clone();
        flipped[file.len() - 10] ^= 1;
        assert_has(&Folder::with(&flipped).run("rdb-tools check dump.rdb", 1), &["DAMAGED"]);
    }
}

#[test]
fn records_that_break_their_rules_are_damage() {
    let ab = template(1, "a b");
    let paths = |words: &[&[u8]]| ("VALKEY081", key(23, "k", words));
    let redis = |records: &[&[u8]]| ("REDIS0017", records.concat());
    let bitmap = |length, stored: &[u8]| redis(&[&key(33, "k", &[&len(length), stored])]);
    let cases = [
        (redis(&[&template(1, "")]), "no fields"),
        (redis(&[&template(1, "aa b")]), "out of order"),
        (redis(&[&template(1, "a a")]), "repeated"),
        (redis(&[&ab, &ab]), "same id"),
        (redis(&[&ab, &key(30, "k", &[&pack("2 x y")])]), "does not have"),
        (redis(&[&ab, &key(32, "k", &[&len(2), &texts("x y")])]), "does not have"),
        (redis(&[&ab, &key(30, "k", &[&pack("1 x")])]), "one value for each"),
        (redis(&[&ab, &key(30, "k", &[&pack("one x y")])]), "template's id"),
        (redis(&[&key(29, "k", &[&[2], &pack("a"), &pack("0 x")])]), "no known form"),
        (redis(&[&key(31, "k", &[&[0], &pack("b a"), &texts("x y")])]), "out of order"),
        (bitmap(1, &roaring(&[(0, &[8])])), "past its length"),
        (bitmap(9, &roaring(&[(1, &[0])])), "past its length"),
        (bitmap(9, &roaring(&[(0, &[2, 1])])), "is broken"),
        (bitmap(9, &roaring(&[(0, &[1]), (0, &[2])])), "is broken"),
        (bitmap(9, &dumps::text([0; 9])), "is broken"),
        (redis(&[&key(34, "k", &[&[0; 8], &pack("a 1 b")])]), "middle of an item"),
        (redis(&[&key(34, "k", &[&[0; 8], &pack("a 0 a 0")])]), "repeated"),
        (redis(&[&key(34, "k", &[&[0; 8], &pack("a -1")])]), "out of range"),
        (redis(&[&key(35, "k", &[&[0; 8], &len(1), &len(1 << 50), &texts("a")])]), "out of range"),
        (paths(&[&len(2), &texts("p"), &len(0), &texts("p"), &len(0)]), "repeats"),
        (paths(&[&len(1), &texts("p"), &len(2), &texts("f 1 f 2")]), "repeats"),
        (("VALKEY081", b"\xF2*0\r\n".to_vec()), "not an array of strings"),
        (("VALKEY081", b"\xF2*1\r\n$1\r\nabc".to_vec()), "not an array of strings"),
    ];
    for ((header, records), cause) in cases {
        let folder = Folder::with(&dump(header, &[&records]));
        assert_has(&folder.run("rdb-tools check dump.rdb", 1), &["DAMAGED", cause]);
        assert_has(&folder.refusal(), &["damaged at byte", cause]);
    }
}

#[test]
fn an_envelope_holds_one_whole_frame_of_a_known_kind() {
    for whole in envelopes(&dump("VALKEY081", &[&string("kept")])) {
        let changed = |place: usize| {
            let mut file = whole.clone();
            file[place] ^= 0x10;
            file
        };
        let two_frames = [&whole, &whole[7..]].concat();
        let cut = whole[..whole.len() - 2].to_vec();
        for file in [changed(whole.len() - 1), cut, whole[..7].to_vec(), two_frames] {
            let folder = Folder::with(&file);
            assert_has(&folder.run("rdb-tools check dump.rdb", 1), &["envelope is damaged"]);
            assert_has(&folder.refusal(), &["envelope is damaged"]);
        }
        for folder in (3..7).map(|place| Folder::with(&changed(place))) {
            assert_has(&folder.run("rdb-tools check dump.rdb", 2), &["does not read"]);
            assert_has(&folder.refusal(), &["cannot load what", "does not read"]);
        }
    }
}

#[test]
fn lmovem_moves_as_in_redis_and_is_logged_for_any_server() {
    let log = "RPUSH a 1 2 3 4 5 6; LMOVEM a b LEFT LEFT COUNT 2 OBO; LMOVEM a b RIGHT LEFT EXACTLY 2 BULK";
    let server = Folder::with_log(&dump("REDIS0015", &[]), log).0.start();
    server.connect().transcript(&format!(
        r#"LRANGE b 0 -1 => ["5", "6", "2", "1"]
           LMOVEM a b LEFT RIGHT EXACTLY 3 BULK => nil
           LMOVEM missing b LEFT RIGHT => []
           LMOVEM a b LEFT RIGHT COUNT 0 BULK => -ERR count should be greater than 0
           LMOVEM a b LEFT RIGHT COUNT 1 => -ERR syntax error
           LMOVEM a b RIGHT RIGHT COUNT 9 OBO => ["4", "3"]
           EXISTS a => 0
           PEXPIREAT b {LATER} => 1
           LMOVEM b b LEFT LEFT COUNT 9 OBO => ["3", "4", "1", "2", "6", "5"]
           LMOVEM b c LEFT RIGHT => ["3"]"#
    ));
    let restarted = server.kill().start();
    restarted.connect().transcript(&format!(
        r#"LRANGE b 0 -1 => ["4", "1", "2", "6", "5"]
           PEXPIRETIME b => {LATER}"#
    ));
}

#[test]
fn a_logged_command_for_what_cannot_be_held_is_named() {
    let log = Folder::with_log(&dump("REDIS0017", &[]), "SADD s a; SPEXPIREAT s 1 MEMBERS 1 a");
    assert_has(&log.refusal(), &["cannot load what", "SPEXPIREAT", "TTLs on the members of sets"]);
}
