//! Dumps of Redis 8.10 and 8.12, Valkey 9.2 and KeyDB, spelled out from their descriptions. The
//! fuzzers start from them too.

use amber_rdb::listpack::{Element, Listpack};
use amber_rdb::payload::with_checksum;

/// In the year 2096.
pub(crate) const LATER: i64 = 4_000_000_000_000;

pub(crate) fn len(number: u64) -> Vec<u8> {
    match number {
        ..64 => vec![number as u8],
        _ => [&[0x81][..], &number.to_be_bytes()].concat(),
    }
}

pub(crate) fn text(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&len(bytes.as_ref().len() as u64), bytes.as_ref()].concat()
}

pub(crate) fn texts(words: &str) -> Vec<u8> {
    words.split_whitespace().flat_map(text).collect()
}

pub(crate) fn counted(words: &str) -> Vec<u8> {
    [len(words.split_whitespace().count() as u64), texts(words)].concat()
}

pub(crate) fn pack(words: &str) -> Vec<u8> {
    let elements =
        Vec::from_iter(words.split_whitespace().map(|word| Element::new(word.as_bytes())));
    text(Listpack::from_elements(&elements).view().as_bytes())
}

pub(crate) fn key(value_type: u8, name: &str, value: &[&[u8]]) -> Vec<u8> {
    [&[value_type][..], &text(name), &value.concat()].concat()
}

pub(crate) fn string(name: &str) -> Vec<u8> {
    key(0, name, &[&text("v")])
}

pub(crate) fn aux(name: &str, value: &str) -> Vec<u8> {
    [vec![0xFA], text(name), text(value)].concat()
}

pub(crate) fn template(id: u64, names: &str) -> Vec<u8> {
    [vec![0xF2], len(id), counted(names)].concat()
}

pub(crate) fn dump(header: &str, records: &[&[u8]]) -> Vec<u8> {
    with_checksum([header.as_bytes(), &records.concat(), &[0xFF]].concat())
}

/// Buckets, each with its high 32 bits and one container of the offsets below 65,536.
pub(crate) fn roaring(buckets: &[(u32, &[u16])]) -> Vec<u8> {
    let mut bytes = (buckets.len() as u64).to_le_bytes().to_vec();
    for (high, offsets) in buckets {
        let last = (offsets.len() as u32 - 1) << 16;
        bytes.extend([*high, 12_346, 1, last, 16].map(u32::to_le_bytes).as_flattened());
        bytes.extend(offsets.iter().flat_map(|offset| offset.to_le_bytes()));
    }
    text(bytes)
}

/// A bitmap of one run container, with the offsets 4 to 19.
fn roaring_run() -> Vec<u8> {
    let container = [0, 15, 1, 4, 15].map(u16::to_le_bytes);
    let start = [&1_u64.to_le_bytes()[..], &[0; 4], &12_347_u32.to_le_bytes(), &[1]];
    text([&start.concat(), container.as_flattened()].concat())
}

/// The hashes `packed`, `large`, `own` and `own-large` each have the fields b=1, 10=x and aa=y.
pub(crate) fn templates() -> Vec<u8> {
    let records: [&[u8]; 7] = [
        &template(70, "b 10 aa"),
        &template(0, "unused"),
        b"\xFE\0",
        &key(30, "packed", &[&pack("70 1 x y")]),
        &key(32, "large", &[&len(70), &texts("1 x y")]),
        &key(29, "own", &[&[0], &pack("b 10 aa"), &pack("9 1 x y")]),
        &key(31, "own-large", &[&[1], &counted("b 10 aa"), &texts("1 x y")]),
    ];
    dump("REDIS0015", &records)
}

/// Each is of a hash with the fields a=1 and b=2.
pub(crate) fn template_payloads() -> Vec<Vec<u8>> {
    let names = [[vec![0], pack("a b")].concat(), [vec![1], counted("a b")].concat()];
    let values = [(29, pack("7 1 2")), (31, texts("1 2"))];
    let payload = |names: &[u8], (value_type, values): &(u8, Vec<u8>)| {
        with_checksum([&[*value_type][..], names, values, &[15, 0]].concat())
    };
    names.iter().flat_map(|names| values.iter().map(|values| payload(names, values))).collect()
}

/// What AmberKV holds of Redis 8.12's.
pub(crate) fn bitmaps() -> Vec<u8> {
    let records: [&[u8]; 7] = [
        &key(33, "bits", &[&len(4), &roaring(&[(0, &[1, 7, 17])])]),
        &key(33, "run", &[&len(3), &roaring_run()]),
        &key(33, "none", &[&len(0), &roaring(&[])]),
        &key(34, "lasting", &[&[0; 8], &pack("a 0 b 0")]),
        &[&[0xFC][..], &LATER.to_le_bytes()].concat(),
        &[0xF1],
        &string("blessed"),
    ];
    dump("REDIS0017", &records)
}

/// What it does not hold of Redis 8.12's. In both sets, `a` has a TTL and `gone` has expired.
pub(crate) fn redis_only() -> Vec<u8> {
    let members = [len(3), len(LATER as u64), text("a"), len(0), text("b"), len(1), text("gone")];
    let records: [&[u8]; 5] = [
        &string("kept"),
        &key(34, "small", &[&1_i64.to_le_bytes(), &pack(&format!("gone 1 a {LATER} b 0"))]),
        &key(35, "large", &[&1_i64.to_le_bytes(), &members.concat()]),
        &key(36, "limit", &[&len(123_456)]),
        &key(33, "huge", &[&len(1 << 40), &roaring(&[(0, &[1]), (9, &[2])])]),
    ];
    dump("REDIS0017", &records)
}

/// As a forkless save does, it selects each database twice.
pub(crate) fn valkey_only() -> Vec<u8> {
    let paths = [len(2), text("/a"), len(2), texts("f 1 g 2"), text("/b"), len(1), texts("f 3")];
    let records: [&[u8]; 4] = [
        b"\xFE\0\xFB\x01\0\xFE\x01\xFB\x01\0\xFE\0",
        &string("kept"),
        b"\xF2*3\r\n$6\r\nAPPEND\r\n$4\r\nkept\r\n$1\r\nx\r\n\xFE\x01",
        &key(23, "tree", &[&paths.concat()]),
    ];
    dump("VALKEY081", &records)
}

pub(crate) fn keydb_ttl(member: &str) -> Vec<u8> {
    [aux("keydb-subexpire-key", member), aux("keydb-subexpire-when", &LATER.to_string())].concat()
}

/// In `plain` and `zipped`, the field `f` has a TTL. So has the key `plain`.
pub(crate) fn keydb_hashes() -> Vec<u8> {
    let records: [&[u8]; 10] = [
        &aux("redis-ver", "6.3.4"),
        &[&[0xFC][..], &LATER.to_le_bytes()].concat(),
        &aux("mvcc-tstamp", "1"),
        &key(4, "plain", &[&len(2), &texts("f 1 g 2")]),
        &keydb_ttl("removed"),
        &keydb_ttl("f"),
        &key(9, "zipped", &[&text(b"\x02\x01f\x01\x001\x01g\x01\x002\xFF")]),
        &keydb_ttl("f"),
        &key(2, "stale", &[&counted("a")]),
        &keydb_ttl("removed"),
    ];
    dump("REDIS0009", &records)
}

pub(crate) fn keydb_members() -> Vec<u8> {
    let sorted = key(5, "sorted", &[&counted("a"), &1_f64.to_le_bytes()]);
    let set = key(2, "set", &[&counted("a b")]);
    dump("REDIS0009", &[&string("kept"), &set, &keydb_ttl("a"), &sorted, &keydb_ttl("a")])
}
