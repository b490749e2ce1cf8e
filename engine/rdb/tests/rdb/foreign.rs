//! Encodings that we read but never write, and values that break the rules, spelled out in bytes.

use amber_rdb::listpack::ListpackRef;
use amber_rdb::payload::{Payload, dump_raw};
use amber_rdb::{Element, KeyMetadata, Reader, Record, Version};

use crate::model::{Value, listpack, load, text};

/// A dump of `records`, without a checksum.
pub(crate) fn file(header: &str, records: &[&[u8]]) -> Vec<u8> {
    [header.as_bytes(), &records.concat(), b"\xFF\0\0\0\0\0\0\0\0"].concat()
}

fn string(bytes: &[u8]) -> Vec<u8> {
    [&(0x4000 | bytes.len() as u16).to_be_bytes(), bytes].concat()
}

fn pack(words: &str) -> Vec<u8> {
    string(listpack(&Vec::from_iter(words.split_whitespace())).view().as_bytes())
}

fn texts(words: &str) -> Vec<Vec<u8>> {
    words.split_whitespace().map(text).collect()
}

fn read(value_type: u8, value: &[&[u8]]) -> Result<Value, String> {
    let file = file("REDIS0014", &[&[value_type], b"\x01k", &value.concat()]);
    load(&file).map(|mut keys| keys.remove(0).value).map_err(|error| error.cause().to_string())
}

const ZIPLIST: &[u8] = b"\x15\0\0\0\x0F\0\0\0\x03\0\0\x01a\x03\xF3\x02\xF0\xFE\xFF\xFF\xFF";
const NODE_ID: &[u8] = b"\x10\0\0\0\0\0\0\0\x05\0\0\0\0\0\0\0\0";
/// The entries 5-0 (deleted) and 6-0, with the node's field.
const NODE: &str = "1 1 1 f 0  3 0 0 old 4  2 1 0 new 4";

#[test]
fn old_encodings_are_read() {
    let field = |at| Value::Hash(vec![(text("f"), text("v"), at)]);
    let array = ["ArrayCursor(4)", "ArraySlot(4, Double(1.0))"].map(String::from);
    let cases: &[(&str, u8, &[&[u8]], Value)] = &[
        ("ziplist", 10, &[&string(ZIPLIST)], Value::List(texts("a 2 -2"))),
        ("zipmap with spare bytes", 9, &[&string(b"\x01\x01f\x01\x02v..\xFF")], field(None)),
        ("text score", 3, &[b"\x01\x01m\xFE"], Value::SortedSet(vec![(text("m"), f64::INFINITY)])),
        ("candidate TTLs", 22, &[b"\x01\x09\x01f\x01v"], field(Some(9))),
        ("packed TTLs", 25, &[&[0; 8], &pack("f v 9")], field(Some(9))),
        (
            "empty, then plain node",
            18,
            &[b"\x02\x02", &pack(""), b"\x01\x01x"],
            Value::List(texts("x")),
        ),
        ("empty set", 20, &[&pack("")], Value::Set(Vec::new())),
        ("array", 28, &[b"\x01\x01\x04\x04\x02", &1_f64.to_le_bytes()], Value::Other(array.into())),
    ];
    for (name, value_type, bytes, want) in cases {
        assert_eq!(read(*value_type, bytes).as_ref(), Ok(want), "{name}");
    }
}

#[test]
fn a_stream_leaves_out_deleted_entries() {
    let stream = read(15, &[b"\x01", NODE_ID, &pack(NODE), b"\x01\x06\0\0"]);
    let Ok(Value::Stream(entries, meta, _)) = stream else { panic!("{stream:?}") };
    assert_eq!(entries, [(meta.first_id, vec![(text("f"), text("new"))])]);
    assert_eq!((meta.first_id.to_string(), meta.entries_added), ("6-0".into(), 1));
}

#[test]
fn broken_values_are_refused() {
    let miscounted = pack(&NODE.replacen("1 1", "2 0", 1));
    let unowned = [b"\0\0\0\0\x01\x01g\0\0\x01", &NODE_ID[1..], &[0; 8], b"\x01\0"].concat();
    let cases: &[(u8, &[&[u8]], &str)] = &[
        (16, &[&pack("f 1 g")], "middle of an item"),
        (16, &[&pack("f 1 f 2")], "repeated"),
        (20, &[&string(b"\x0C\0\0\0\x02\0\x07\x01\x817\x02\xFF")], "repeated"),
        (17, &[&pack("a nan")], "not a number"),
        (17, &[&pack("a 2 b 1")], "out of order"),
        (17, &[&pack("b 1 a 1")], "out of order"),
        (5, &[b"\x01\x01m", &f64::NAN.to_le_bytes()], "not a number"),
        (11, &[&string(b"\x02\0\0\0\x02\0\0\0\x02\0\x01\0")], "out of order"),
        (10, &[&string(&ZIPLIST[1..])], "ziplist"),
        (25, &[&[0; 8], &pack("f v -1")], "out of range"),
        (15, &[b"\x01", NODE_ID, &miscounted, b"\x02\x06\0\0"], "miscounts"),
        (15, &[b"\x01", NODE_ID, &pack(NODE), b"\x02\x06\0\0"], "length"),
        (15, &[b"\x01", NODE_ID, &pack(NODE), b"\x01\x05\0\0"], "past its last ID"),
        (15, &[&unowned], "pending entries"),
        (0, &[b"\x81", &[0xFF; 8]], "cut short"),
        (0, &[b"\xC3\x02\x81", &[0xFF; 8], b"\0a"], "compressed"),
        (8, &[], "not a known type"),
    ];
    for (index, (value_type, bytes, want)) in cases.iter().enumerate() {
        let error = read(*value_type, bytes).expect_err(want);
        assert!(error.contains(want), "case {index}: {error}");
    }
}

#[test]
fn a_value_under_a_later_header_gives_a_payload_that_can_be_read() {
    for (header, want) in [("REDIS0019", Version::REDIS_8_12), ("VALKEY082", Version::VALKEY_9_2)] {
        let later = file(header, &[b"\0\x01k\x01v"]);
        let mut reader = Reader::new(&later).unwrap();
        let Some(Record::Key(_, value)) = reader.next_record().unwrap() else { panic!("no key") };
        let payload = dump_raw(value.raw().unwrap());
        assert_eq!(Payload::verify(&payload).unwrap().version(), want);
    }
}

#[test]
fn opcode_243_depends_on_the_dialect() {
    let key = b"\0\x01k\x01v";
    let redis = file("REDIS0013", &[b"\xF3\x01\0abc\x02\x07\0", key]);
    let mut reader = Reader::new(&redis).unwrap();
    let Some(Record::Key(found, _)) = reader.next_record().unwrap() else { panic!("no key") };
    assert_eq!((found.metadata, found.offset), (KeyMetadata::Required, 9));

    let valkey = file("VALKEY080", &[b"\xF3\x03job\x01\0\x05", key]);
    let mut reader = Reader::new(&valkey).unwrap();
    assert!(matches!(reader.next_record().unwrap(), Some(Record::SlotImport)));
    assert_eq!(load(&valkey).unwrap().len(), 1);
}

#[test]
fn both_forms_of_a_full_trailer_are_read() {
    let long = [b'x'; 16_378];
    for (server, trailer) in [("Redis 7.4", &b"\0\xFF\xFF"[..]), ("Valkey 9.1", b"\x7F\xFF")] {
        let entries = [b"\xF0\xFA\x3F\0\0", &long[..], trailer, b"\x07\x01"].concat();
        let size = (entries.len() as u32 + 7).to_le_bytes();
        let bytes = [&size[..], b"\x02\0", &entries, b"\xFF"].concat();
        let pack = ListpackRef::parse(&bytes).expect(server);
        let want = [Element::Bytes(&long), Element::Int(7)];
        assert!(pack.iter().eq(want) && pack.iter().rev().eq(want.into_iter().rev()), "{server}");
    }
}
