use std::collections::BTreeSet;

use amber_rdb::WriteOptions;
use amber_rdb::payload::{Payload, dump_value};

use super::*;
use crate::types::testing::{digest_of, random_words, reloaded, texts};

fn limits(intset: usize, listpack: usize) -> Limits {
    Limits {
        set_max_intset_entries: intset,
        set_max_listpack_entries: listpack,
        set_max_listpack_value: 8,
        ..Limits::default()
    }
}

fn set_of(members: &str, limits: &Limits) -> Set {
    let mut set = Set::default();
    for member in members.split(' ') {
        set.insert(Element::Bytes(member.as_bytes()), limits);
    }
    set
}

#[test]
fn takes_the_smallest_form_that_the_limits_allow() {
    let cases = [
        ("1 2 3 4 4", "intset"),
        ("1 2 3 4 5", "hashtable"),
        ("1 2 a", "listpack"),
        ("1 2 3 a", "hashtable"),
        ("01", "listpack"),
        ("a b c c", "listpack"),
        ("a b c d", "hashtable"),
        ("ninebytes", "hashtable"),
        ("123456789 a", "hashtable"),
    ];
    for (members, encoding) in cases {
        let set = set_of(members, &limits(4, 3));
        assert_eq!(set.encoding(), encoding, "{members}");
        assert_eq!(reloaded(&set, &limits(4, 3)).encoding(), encoding, "{members}");
    }
}

#[test]
fn behaves_as_a_set() {
    let mut encodings = BTreeSet::new();
    for seed in 0..60 {
        let mut rng = fastrand::Rng::with_seed(seed);
        fastrand::seed(seed);
        let limits = limits(rng.usize(..60), rng.usize(..60));
        let (mut set, mut model) = (Set::default(), BTreeSet::<Vec<u8>>::new());
        for step in 0..300 {
            let prefix = if seed % 2 == 0 && rng.bool() { "0" } else { "" };
            let value = format!("{prefix}{}", rng.i64(-20..20) * 4000).into_bytes();
            let member = if rng.bool() { Element::new(&value) } else { Element::Bytes(&value) };
            assert_eq!(set.contains(member), model.contains(&value));
            match rng.u8(..10) {
                0 => {
                    let count = rng.usize(..4);
                    let left = model.len().saturating_sub(count);
                    set.pop_random(count, |member| assert!(model.remove(&*member.text())));
                    assert_eq!(model.len(), left);
                }
                1..3 => assert_eq!(set.remove(member), model.remove(&value)),
                _ => assert_eq!(set.insert(member, &limits), model.insert(value)),
            }
            assert_eq!(set.len(), model.len());
            assert!(set.random().map_or(model.is_empty(), |drawn| model.contains(&*drawn.text())));
            if step % 30 == 29 && !model.is_empty() {
                encodings.insert(set.encoding());
                let copy = reloaded(&set, &self::limits(rng.usize(..60), rng.usize(..60)));
                assert_eq!(BTreeSet::from_iter(texts(copy.iter())), model, "seed {seed}");
                assert_eq!(digest_of(&copy), digest_of(&set));
            }
        }
    }
    assert_eq!(encodings.len(), 3);
}

#[test]
fn a_repeated_member_is_refused() {
    let items = [Element::Int(7), Element::Bytes(b"a"), Element::Bytes(b"7")].map(Item::Element);
    let dump = dump_value(WriteOptions::default(), |out| out.items(Collection::Set, 3, items));
    let dump = dump.unwrap();
    for limits in [limits(0, 0), limits(9, 9)] {
        let mut reader = Payload::verify(&dump).unwrap().value().unwrap().read().unwrap();
        let error = Set::load(&mut reader, &limits).err().unwrap();
        assert!(error.to_string().contains("repeated member"), "{error}");
    }
}

#[test]
fn inserting_many_is_inserting_each() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..1000 {
        let limits = limits(rng.usize(..20), rng.usize(..30));
        let (mut many, mut each) = (Set::default(), Set::default());
        for _ in 0..3 {
            let words = random_words(&mut rng);
            let words = Vec::from_iter(words.iter().map(Vec::as_slice));
            let added = words.iter().filter(|word| each.insert(Element::Bytes(word), &limits));
            assert_eq!(many.insert_all(&words, &limits), added.count());
            assert_eq!((many.encoding(), digest_of(&many)), (each.encoding(), digest_of(&each)));
            assert!(many.encoding() == "hashtable" || many.iter().eq(each.iter()));
        }
    }
}
