use std::collections::VecDeque;

use super::*;
use crate::types::testing::{digest_of, random_words, reloaded, texts};

fn limits(list_max_listpack_size: i64) -> Limits {
    Limits { list_max_listpack_size, ..Limits::default() }
}

fn random_value(rng: &mut fastrand::Rng) -> Vec<u8> {
    match rng.u8(..40) {
        // A size on which servers disagree.
        0 => vec![b'h'; 16378],
        1..8 => vec![b'x'; rng.usize(..900)],
        8..12 => rng.i64(..).to_string().into(),
        _ => rng.choice(["", "a", "7", "07", "-5000"]).unwrap().into(),
    }
}

fn assert_sound(list: &List, limits: &Limits) {
    for pack in list.packs() {
        ListpackRef::parse(pack.as_bytes()).unwrap();
        assert!(pack.len() == 1 || NodeLimit::new(limits).allows(pack));
        assert!(!pack.is_empty() || list.encoding() == "listpack");
    }
    assert_eq!(list.packs().map(ListpackRef::len).sum::<usize>(), list.len());
}

#[test]
fn behaves_as_a_deque() {
    for (seed, size) in [0, 2, 5, 128, -1, -2, -9].into_iter().enumerate() {
        let (mut rng, limits) = (fastrand::Rng::with_seed(seed as u64), limits(size));
        let (mut list, mut model) = (List::default(), VecDeque::<Vec<u8>>::new());
        for step in 0..3000 {
            let (value, len) = (random_value(&mut rng), model.len());
            let element = Element::new(&value);
            let end = if rng.bool() { End::Front } else { End::Back };
            let is_growing = step % 600 < 400;
            match rng.u8(..if is_growing { 20 } else { 6 }) {
                0..2 => {
                    let count = rng.usize(..5).min(len);
                    list.discard(end, count, &limits);
                    let first = end.index_of_outer(count, len);
                    model.drain(first..first + count);
                }
                2 => {
                    let most = rng.choice([1, 2, 3, 9, usize::MAX]).unwrap();
                    let equal = Vec::from_iter((0..len).filter(|&index| model[index] == value));
                    let count = equal.len().min(most);
                    assert_eq!(list.remove_equal(element, end, most, &limits), count);
                    for &index in
                        equal[end.index_of_outer(count, equal.len())..][..count].iter().rev()
                    {
                        model.remove(index);
                    }
                }
                3..5 if len > 0 => {
                    let index = rng.usize(..len);
                    list.set(index, element, &limits);
                    model[index] = value;
                }
                5..10 => {
                    let index = rng.usize(..=len);
                    list.insert(index, element, &limits);
                    model.insert(index, value);
                }
                _ => {
                    list.push(end, element, &limits);
                    model.insert(end.index_of_outer(0, len), value);
                }
            }
            assert_sound(&list, &limits);
            let start = rng.usize(..=model.len());
            let indexes = start..model.len().min(start + 20);
            assert!(texts(list.range(indexes.clone())).iter().eq(model.range(indexes)));
            assert_eq!(list.peek(End::Front), model.front().map(|value| Element::new(value)));
            assert_eq!(list.peek(End::Back), model.back().map(|value| Element::new(value)));
            if step % 100 == 99 && !model.is_empty() {
                assert_eq!(model, texts(list.iter()), "size {size}, step {step}");
                let other_limits = self::limits(rng.choice([size, 3, -2]).unwrap());
                let copy = reloaded(&list, &other_limits);
                assert_sound(&copy, &other_limits);
                assert_eq!(model, texts(copy.iter()));
                assert_eq!(digest_of(&copy), digest_of(&list));
            }
        }
    }
}

#[test]
fn sparse_nodes_are_merged() {
    let (mut list, limits) = (List::default(), limits(10));
    for number in 0..1000 {
        list.push(End::Back, Element::Int(i64::from(number % 10 == 0)), &limits);
    }
    assert_eq!(list.remove_equal(Element::Int(0), End::Front, usize::MAX, &limits), 900);
    assert_eq!(list.packs().count(), 10);
}

#[test]
fn a_queue_seldom_moves_its_nodes_and_wastes_little() {
    for (len, push_at, pop_at) in [
        (500, End::Front, End::Back),
        (500, End::Back, End::Front),
        (20_000, End::Front, End::Back),
        (20_000, End::Back, End::Front),
    ] {
        let (mut list, limits) = (List::default(), Limits::default());
        let element = Element::new(b"thirteen long");
        let address = |list: &List| match list.peek(push_at) {
            Some(Element::Bytes(bytes)) => bytes.as_ptr().addr(),
            _ => 0,
        };
        let mut moves = 0;
        for pushed in 0..len + 10_000 {
            let before = address(&list);
            list.push(push_at, element, &limits);
            if pushed >= len {
                moves += usize::from(address(&list).abs_diff(before) != 15);
                list.discard(pop_at, 1, &limits);
            }
        }
        assert!(moves < 250, "{moves} moves in a queue of {len}");
        assert!(list.heap_bytes(usize::MAX) < len * 15 * 5 / 4);
    }
}

#[test]
fn pushing_many_is_pushing_each() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..1000 {
        let limits = limits(rng.choice([0, 5, 128, -1]).unwrap());
        let (mut many, mut each) = (List::default(), List::default());
        for _ in 0..2 {
            let words = random_words(&mut rng);
            let words = Vec::from_iter(words.iter().map(Vec::as_slice));
            let end = if rng.bool() { End::Front } else { End::Back };
            words.iter().for_each(|word| each.push(end, Element::new(word), &limits));
            many.push_all(end, &words, &limits);
            assert_sound(&many, &limits);
            assert_eq!(
                (many.encoding(), texts(many.iter())),
                (each.encoding(), texts(each.iter()))
            );
        }
    }
}
