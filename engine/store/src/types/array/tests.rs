use std::collections::BTreeMap;

use amber_rdb::payload::{Payload, dump_value, with_checksum};
use amber_rdb::{Version, WriteOptions};
use fastrand::Rng;

use super::*;
use crate::Limits;
use crate::compaction::Compact;
use crate::types::testing::{digest_of, random_words};
use crate::value::ValueType;

fn random_index(rng: &mut Rng) -> u64 {
    match rng.u8(..8) {
        0 => MAX_ARRAY_INDEX - rng.u64(..9),
        1 => rng.u64(..=MAX_ARRAY_INDEX),
        _ => rng.u64(1..4) * SLICE_LEN + rng.u64(..80) - 40,
    }
}

fn random_range(rng: &mut Rng) -> RangeInclusive<u64> {
    let first = random_index(rng);
    let last =
        if rng.u8(..9) == 0 { random_index(rng) } else { first.saturating_sub(rng.u64(..9)) };
    first.min(last)..=first.max(last)
}

fn payload_of(array: &Array) -> Vec<u8> {
    let options = WriteOptions { version: Version::REDIS_8_8, ..WriteOptions::default() };
    dump_value(options, |writer| array.save(writer)).unwrap()
}

fn load(payload: &[u8]) -> Option<Array> {
    let mut reader = Payload::verify(payload).ok()?.value().ok()?.read().ok()?;
    Array::load(&mut reader, &Limits::default()).ok()?
}

#[test]
fn it_behaves_as_a_map_and_survives_compaction_and_a_save() {
    for seed in 0..30 {
        let mut rng = Rng::with_seed(seed);
        let mut array = Array::default();
        let mut model = BTreeMap::new();
        for _ in 0..100 {
            let emptied = random_range(&mut rng);
            let removed = model.extract_if(emptied.clone(), |_, _| true).count();
            assert_eq!(array.remove(emptied), removed);
            for word in random_words(&mut rng) {
                let index = random_index(&mut rng);
                let is_new = array.set(index, Element::new(&word));
                assert_eq!(is_new, model.insert(index, word).is_none());
            }
            let asked = random_range(&mut rng);
            let element = |(&index, word)| (index, Element::new(Vec::as_slice(word)));
            assert!(array.range(asked.clone()).rev().eq(model.range(asked).rev().map(element)));
            let index = random_index(&mut rng);
            assert_eq!(array.get(index), model.get(&index).map(|word| Element::new(word)));
            assert_eq!(array.count(), model.len());
            assert_eq!(array.span(), model.last_key_value().unwrap().0 + 1);
        }
        array.seek(rng.u64(..));
        let before = digest_of(&array);
        let mut cursor = Some(0);
        while let Some(place) = cursor {
            cursor = array.compact(place);
        }
        assert_eq!(digest_of(&load(&payload_of(&array)).unwrap()), before);
    }
}

#[test]
fn a_spoiled_value_is_refused_or_can_be_used() {
    let mut array = Array::default();
    for (index, word) in [(0, "1"), (1, "1.5"), (9, "short"), (MAX_ARRAY_INDEX, "a longer value")] {
        array.set(index, Element::new(word.as_bytes()));
    }
    array.seek(u64::MAX);
    let payload = payload_of(&array);
    let mut rng = Rng::with_seed(1);
    let mut loaded = 0;
    for _ in 0..3000 {
        let mut covered = payload[..payload.len() - 8].to_vec();
        let place = rng.usize(1..covered.len() - 2);
        covered[place] = if rng.bool() { rng.u8(..) } else { covered[place] ^ 1 };
        let Some(mut array) = load(&with_checksum(covered)) else { continue };
        loaded += 1;
        assert_eq!(digest_of(&load(&payload_of(&array)).unwrap()), digest_of(&array));
        assert_eq!(array.last_items(u64::MAX).len(), array.count());
        array.insert_in_ring(3, [Element::Int(1)]);
        assert!(array.span() <= 3);
    }
    assert!(loaded > 100);
}
