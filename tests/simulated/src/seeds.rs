//! Which schedules are run, and whether they have exercised enough.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::panic::{RefUnwindSafe, catch_unwind};

pub fn pick<T: Copy>(options: &[T]) -> T {
    options[fastrand::usize(..options.len())]
}

pub fn one_in(count: u32) -> bool {
    fastrand::u32(..count) == 0
}

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().expect(variable))
}

/// Calls `run` with `count` seeds, or with `SCHEDULES` of them from `FIRST_SEED` on. Each of the
/// `wanted` events must happen in one of a hundred. With `SEED`, `run` is to trace that one alone.
pub fn run_schedules<E: Copy + Ord + Debug>(
    count: u64,
    wanted: &[E],
    run: impl Fn(u64, bool) -> BTreeSet<E> + RefUnwindSafe,
) {
    if let Some(seed) = number("SEED") {
        return drop(run(seed, true));
    }
    let first = number("FIRST_SEED").unwrap_or(0);
    let count = number("SCHEDULES").unwrap_or(count);
    let (mut seen, mut failed) = (BTreeMap::<E, u64>::new(), Vec::new());
    for seed in first..first + count {
        match catch_unwind(|| run(seed, false)) {
            Ok(events) => events.into_iter().for_each(|event| *seen.entry(event).or_default() += 1),
            Err(_) => {
                eprintln!("replay with SEED={seed}");
                failed.push(seed);
            }
        }
    }
    eprintln!("Of {count} schedules, so many had: {seen:?}");
    assert_eq!(failed, [0; 0], "replay one with SEED=N");
    for event in wanted {
        let had = seen.get(event).copied().unwrap_or(0);
        assert!(had >= count / 100, "too few schedules had {event:?}");
    }
}
