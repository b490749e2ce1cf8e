use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::types::testing::{digest_of, reloaded, texts};

type Words = Vec<Vec<u8>>;

#[derive(Debug, Clone)]
enum Step {
    Push {
        gap: u64,
        seq: u64,
        words: Words,
    },
    Remove(usize),
    Trim(usize),
    /// Puts the last ID back to the last live entry, as `XSETID` can.
    Rewind,
    Reload,
}

fn step() -> impl Strategy<Value = Step> {
    let word = prop::sample::select(vec!["a", "b", "7", "", "007"]).prop_map(Vec::from);
    let words = prop::collection::vec([word.clone(), word], 1..3).prop_map(|pairs| pairs.concat());
    let seq = prop::sample::select(vec![0, 1, 500, u64::MAX]);
    prop_oneof![
        8 => (1..3_u64, seq, words).prop_map(|(gap, seq, words)| Step::Push { gap, seq, words }),
        3 => any::<usize>().prop_map(Step::Remove),
        1 => (0..5_usize).prop_map(Step::Trim),
        1 => Just(Step::Rewind),
        1 => Just(Step::Reload),
    ]
}

fn listed<'a>(entries: impl Iterator<Item = Entry<'a>>) -> Vec<(StreamId, Words)> {
    entries.map(|entry| (entry.id, texts(entry.fields.flat_map(<[_; 2]>::from)))).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn entries_behave_as_an_ordered_map(
        steps in prop::collection::vec(step(), 0..80),
        stream_node_max_entries in 0..5_usize,
    ) {
        let limits = Limits { stream_node_max_entries, ..Limits::default() };
        let (mut stream, mut model) = (Stream::default(), BTreeMap::new());
        for step in steps {
            let entries = &mut stream.parts_mut().entries;
            match step {
                Step::Push { gap, seq, words } => {
                    let id = StreamId { ms: entries.last_id.ms + gap, seq };
                    entries.push(id, &Vec::from_iter(words.iter().map(Vec::as_slice)), &limits);
                    model.insert(id, words);
                }
                Step::Remove(place) => {
                    let id = model.keys().nth(place % (model.len() + 1)).copied();
                    let id = id.unwrap_or(entries.max_deleted_id);
                    prop_assert_eq!(entries.remove(id), model.remove(&id).is_some());
                }
                Step::Trim(count) => {
                    entries.trim(count);
                    model = model.into_iter().skip(count).collect();
                }
                Step::Rewind => entries.last_id = model.keys().last().copied().unwrap_or_default(),
                Step::Reload => {
                    let before = digest_of(&stream);
                    stream = reloaded(&stream, &limits);
                    prop_assert_eq!(digest_of(&stream), before);
                }
            }
            let entries = &stream.parts().entries;
            let start = StreamId { ms: entries.last_id.ms / 2, seq: 1 };
            let end = StreamId { ms: start.ms + 6, seq: 500 };
            let mut within: Vec<_> = model.range(start..=end).map(|(id, w)| (*id, w.clone())).collect();
            prop_assert_eq!(entries.len(), model.len());
            prop_assert_eq!(listed(entries.iter()), Vec::from_iter(model.clone()));
            prop_assert_eq!(entries.surplus(Keep::From(start)), model.range(..start).count());
            prop_assert_eq!(&listed(entries.range(start, end)), &within);
            within.reverse();
            prop_assert_eq!(listed(entries.range_back(start, end)), within);
        }
    }
}

#[test]
fn an_idempotency_key_counts_within_its_window_and_is_then_freed() {
    let at = |ms| StreamId { ms, seq: 0 };
    let mut producers = Producers::default();
    producers.set_window(Window { seconds: 1, keys: 2 });
    for (key, ms) in [(b"a", 10), (b"b", 20), (b"c", 30)] {
        producers.record(b"p", key, at(ms));
    }
    assert_eq!(producers.recognise(b"p", b"a", 30), None, "pushed out by later keys");
    assert_eq!(producers.recognise(b"q", b"b", 30), None, "another producer's");
    assert_eq!(producers.recognise(b"p", b"b", 1019), Some(at(20)));
    assert_eq!(producers.recognise(b"p", b"b", 1020), None);
    producers.forget_old(at(1020));
    assert_eq!((producers.get(b"p", b"b"), producers.get(b"p", b"c")), (None, Some(at(30))));
}
