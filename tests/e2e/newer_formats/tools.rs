use super::dumps::{self, LATER, dump, key, len, pack, string, template};
use super::{Folder, assert_has, envelopes};

#[test]
fn export_and_import_give_back_every_new_record() {
    let limiter_in_15 = dump("REDIS0015", &[&key(33, "limit", &[&len(5)])]);
    let cases = [
        (dumps::templates(), r#"[["b","1"],["10","x"],["aa","y"]]"#.to_owned()),
        (dumps::bitmaps(), r#""never_evict":true"#.into()),
        (dumps::redis_only(), format!(r#""member_expiries":[["a",{LATER}],["gone",1]]"#)),
        (dumps::valkey_only(), r#"[["/a",[["f","1"],["g","2"]]],["/b",[["f","3"]]]]"#.into()),
        (dumps::keydb_hashes(), format!(r#"[["f","1",{LATER}],["g","2"]]"#)),
        (limiter_in_15, r#""type":"gcra","value":"5""#.into()),
    ];
    for (file, part) in cases {
        let folder = Folder::with(&file);
        folder.run("rdb-tools export dump.rdb -o data.json", 0);
        let exported = String::from_utf8(folder.read("data.json")).unwrap();
        assert_has(&exported, &[&part]);
        folder.run("rdb-tools import data.json -o again.rdb", 0);
        assert_eq!(folder.run("rdb-tools export again.rdb", 0), exported);
        for line in [
            "diff dump.rdb again.rdb",
            "dump.rdb",
            "memory dump.rdb",
            "export dump.rdb --format csv",
        ] {
            folder.run(&format!("rdb-tools {line}"), 0);
        }
    }
}

#[test]
fn the_server_that_has_a_type_keeps_it() {
    let cases = [
        (dumps::bitmaps(), "--to redis-8.12"),
        (dumps::redis_only(), "--to redis-8.12"),
        (dumps::valkey_only(), "--to valkey-9.2"),
        (dumps::templates(), "--to redis-6.2"),
    ];
    for (file, target) in cases {
        let folder = Folder::with(&file);
        let export = |folder: &Folder| folder.run("rdb-tools export dump.rdb", 0);
        assert_eq!(export(&folder.converted(target)), export(&folder), "{target}");
    }
}

#[test]
fn dropping_the_ttls_of_members_revives_none() {
    let folder = Folder::with(&dumps::redis_only());
    let plain = folder.converted("--to redis-8.10 --drop member-ttl,rate-limiters,huge-bitmaps");
    for name in ["small", "large"] {
        assert_eq!(plain.run(&format!("rdb-tools get dump.rdb {name}"), 0), "a\nb\n");
    }
    assert_has(&folder.run("rdb-tools get dump.rdb large", 0), &["a\t2096-"]);
    assert_has(&folder.run("rdb-tools dump.rdb", 0), &["4 members with a TTL"]);
    let marks = Folder::with(&dumps::bitmaps())
        .run("rdb-tools convert dump.rdb -o out.rdb --to redis-8.8", 0);
    assert_has(&marks, &["never-evict marks; dropped from 1 key"]);
}

#[test]
fn commands_leave_nothing_out_unless_that_is_accepted() {
    let commands = |file: &[u8]| {
        let resp = Folder::with(file).run("rdb-tools export dump.rdb --format resp", 0);
        Vec::from_iter(resp.lines().filter(|line| !line.starts_with(['*', '$']))).join(" ")
    };
    assert_has(
        &commands(&dumps::redis_only()),
        &[&format!("SPEXPIREAT small {LATER} MEMBERS 1 a"), "RESTORE limit"],
    );
    assert_has(&commands(&dumps::bitmaps()), &["BLESS SET blessed NO-EVICT"]);
    assert_has(
        &commands(&dumps::valkey_only()),
        &["APPEND kept x SELECT 1", "PHSET tree /b FIELDS 1 f 3"],
    );
    assert_has(&commands(&dumps::keydb_members()), &[&format!("PEXPIREMEMBERAT sorted a {LATER}")]);

    let module_data = [&[0xF7][..], &len(1 << 60), &[2, 2, 0]].concat();
    let folder = Folder::with(&dump("REDIS0012", &[&string("kept"), &module_data]));
    let refused = folder.outcome("rdb-tools export dump.rdb --format resp");
    assert_eq!((refused.code, refused.text()), (2, String::new()));
    assert_has(&refused.stderr, &["--drop modules"]);
    assert_has(
        &folder.run("rdb-tools export dump.rdb --format resp --drop modules", 0),
        &["kept", "left out"],
    );
}

#[test]
fn any_release_is_a_target() {
    let folder = Folder::with(&dump("REDIS0013", &[&string("kept")]));
    let headers = "redis-6.2.14=REDIS0009 redis-7=REDIS0010 valkey-7.2=REDIS0011 Valkey-8.1=REDIS0011 \
        redis-8.0=REDIS0012 redis-8.4=REDIS0012 redis-8.6=REDIS0013 redis-8.10=REDIS0014 valkey-9.0=VALKEY080";
    for (target, header) in headers.split(' ').filter_map(|pair| pair.split_once('=')) {
        let converted = folder.converted(&format!("--to {target}")).read("dump.rdb");
        assert!(converted.starts_with(header.as_bytes()), "{target}");
    }
    for target in ["redis-6.0", "redis-7.1", "valkey-6.2", "redis-99"] {
        assert_has(
            &folder.run(&format!("rdb-tools convert dump.rdb -o x.rdb --to {target}"), 2),
            &["valkey-8.1"],
        );
    }
}

#[test]
fn the_tools_open_an_envelope() {
    let plain = Folder::with(&dumps::valkey_only()).run("rdb-tools export dump.rdb", 0);
    for file in envelopes(&dumps::valkey_only()) {
        let folder = Folder::with(&file);
        assert_eq!(folder.run("rdb-tools export dump.rdb", 0), plain);
        assert_has(&folder.run("rdb-tools check .", 0), &["VALKEY081", "envelope"]);
    }
}

#[test]
fn repair_keeps_the_templates_of_the_hashes_that_it_saves() {
    let hash = |number| key(30, &format!("user:{number}"), &[&pack("1 Ann 31")]);
    let hashes = Vec::from_iter((0..200).flat_map(hash));
    let mut file = dump("REDIS0015", &[&template(1, "name years"), b"\xFE\0", &hashes]);
    file[2000..2600].fill(0);
    let folder = Folder::with(&file);
    folder.run("rdb-tools repair dump.rdb -o out.rdb", 0);
    let repaired = Folder::with(&folder.read("out.rdb")).0.start();
    for name in ["user:0", "user:199"] {
        repaired.connect().expect(&format!("HGET {name} years"), r#""31""#);
    }
}
