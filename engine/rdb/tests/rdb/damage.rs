//! Damaged files are refused, with the right diagnosis and never a panic.

use amber_rdb::{Cause, Reader, Sections, Version, WriteOptions, crc64};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::foreign::file;
use crate::model::{Key, Value, dump, load, read_keys, text};
use crate::round_trip::{Trickle, keys, load_in_sections};

/// Written by this crate when block sums were introduced. It must stay readable.
const FIXTURE: &[u8] = include_bytes!("../fixtures/block-sums-1.rdb");

fn strings(count: u32, len: usize) -> Vec<Key> {
    let value = Value::String(vec![b'v'; len]);
    let key = |n| Key { db: n % 2, name: text(n), expires_at: None, value: value.clone() };
    (0..count).map(key).collect()
}

fn uncompressed(keys: &[Key], checksum: bool) -> Vec<u8> {
    dump(keys, WriteOptions { compress: false, checksum, ..<_>::default() }, false).unwrap()
}

#[test]
fn the_fixture_is_read_and_its_sums_verified() {
    let mut reader = Reader::new(FIXTURE).unwrap();
    assert!(read_keys(&mut reader).unwrap() == strings(70, 1000));
    assert_eq!(reader.verified_blocks(), 2);
    assert_eq!(Sections::new(FIXTURE, 1).unwrap().count(), 3);
}

#[test]
fn what_is_not_a_dump_is_named() {
    let zeroed_tail = [&b"REDIS0011\0\x01k\x01v"[..], &[0; 4096]].concat();
    let cases: &[(&[u8], &str)] = &[
        (b"", "is empty"),
        (&[0; 100], "zeros where a dump's header"),
        (b"RED", "ends at byte 3"),
        (b"REDIS0011\0\x05ke", "at byte 11: the data is cut short: it ends at byte 13"),
        (&zeroed_tail, "at byte 14: there is a run of zeros"),
        (b"*2\r\n$6\r\nSELECT\r\n", "append-only log"),
        (b"file appendonly.aof.1.base.rdb", "manifest"),
        (b"REDIS0000\xFF", "not a dump"),
        (b"VCS\x01\x03\0\x01", "has the codec 3"),
        (b"VALKEY011\xFF", "not a dump"),
        (b"\x1F\x8B\x08", "gzip"),
        (b"hello, world", "not a dump"),
        (b"REDIS0011\xFF12345678", "at byte 10: the checksum is"),
    ];
    for (bytes, want) in cases {
        let error = load(bytes).expect_err(want).to_string();
        assert!(error.contains(want), "{want}: {error}");
    }
    assert_eq!(load(&file("REDIS0011", &[b"\0\0\0", b"\0\x01k\0"])).unwrap().len(), 2);
}

#[test]
fn block_sums_locate_a_flipped_bit() {
    for checksum in [true, false] {
        let sound = uncompressed(&strings(300, 1000), checksum);
        for near in [500, 100_000, sound.len() - 500] {
            let at = near + sound[near..].windows(4).position(|run| run == b"vvvv").unwrap();
            let mut file = sound.clone();
            file[at] ^= 1;
            for error in [load(&file).unwrap_err(), load_in_sections(&file, 1).unwrap_err()] {
                let Cause::BlockSum { end } = *error.cause() else { panic!("{error}") };
                assert!((error.offset()..end).contains(&(at as u64)), "{at}: {error}");
                assert!(end - error.offset() < 68_000, "{error}");
            }
        }
    }
}

#[test]
fn displaced_sums_need_a_right_checksum() {
    let keys = strings(150, 1000);
    let mut file = uncompressed(&keys, false);
    file.splice(9..9, *b"\xFA\x01a\x01b");
    for error in [load(&file).unwrap_err(), load_in_sections(&file, 1).unwrap_err()] {
        assert!(matches!(error.cause(), Cause::BlockSum { .. }), "{error}");
    }
    let (content, checksum) = file.split_last_chunk_mut().unwrap();
    *checksum = crc64::checksum(content).to_le_bytes();
    assert!(load(&file).unwrap() == keys && load_in_sections(&file, 1).unwrap() == keys);
}

proptest! {
    #![proptest_config(crate::seeded(48))]

    #[test]
    fn a_changed_dump_is_refused_alike_by_all_readers(
        keys in keys(),
        packed in any::<bool>(),
        changes in vec((any::<usize>(), 1..=255_u8, any::<bool>()), 30),
    ) {
        let options = WriteOptions { version: Version::REDIS_7_4, ..WriteOptions::default() };
        let sound = dump(&keys, options, packed).unwrap();
        for (at, bits, cut) in changes {
            let mut file = sound.clone();
            let at = at % file.len();
            if cut { file.truncate(at) } else { file[at] ^= bits }
            let from_slice = load(&file).unwrap_err();
            let from_stream = Reader::from_stream(Trickle(&file))
                .and_then(|mut reader| read_keys(&mut reader));
            assert_eq!(from_stream.unwrap_err().to_string(), from_slice.to_string());
            assert!(load_in_sections(&file, 1).is_err());
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(3000))]

    #[test]
    fn no_value_causes_a_panic(
        value_type in 0..30_u8,
        bytes in vec(prop_oneof![0..8_u8, 0..8_u8, any::<u8>()], 0..60),
    ) {
        let file = file("REDIS0014", &[&[value_type], b"\x01k", &bytes]);
        assert_eq!(load(&file).is_ok(), load_in_sections(&file, 1).is_ok());
    }
}
