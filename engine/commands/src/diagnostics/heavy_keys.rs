//! The keys with the largest sums of some amount, in bounded memory: Misra and Gries's summary.

use std::cmp::Reverse;
use std::collections::HashMap;

/// A key with more than two parts in so many of the whole sum is always found.
const CAPACITY: usize = 4096;
/// Longer keys are known by their beginning.
const MAX_KEY_LEN: usize = 1024;

#[derive(Default)]
pub(crate) struct HeavyKeys(HashMap<Box<[u8]>, Tally>);

struct Tally {
    /// Since the key last entered the table.
    sum: u64,
    /// What is left of that after the evictions since.
    credit: u64,
}

impl HeavyKeys {
    pub(super) fn add(&mut self, key: &[u8], amount: u64) {
        let key = &key[..key.len().min(MAX_KEY_LEN)];
        if let Some(tally) = self.0.get_mut(key) {
            tally.sum += amount;
            tally.credit += amount;
            return;
        }
        if self.0.len() == CAPACITY {
            self.evict_lighter_half();
        }
        self.0.insert(key.into(), Tally { sum: amount, credit: amount });
    }

    /// The heaviest first, each with its sum.
    pub(crate) fn top(&self, count: usize) -> Vec<(&[u8], u64)> {
        let mut all = Vec::from_iter(self.0.iter().map(|(key, tally)| (&**key, tally.sum)));
        all.sort_unstable_by_key(|&(key, sum)| (Reverse(sum), key));
        all.truncate(count);
        all
    }

    fn evict_lighter_half(&mut self) {
        let mut credits = Vec::from_iter(self.0.values().map(|tally| tally.credit));
        let median = *credits.select_nth_unstable(CAPACITY / 2).1;
        self.0.retain(|_, tally| {
            tally.credit = tally.credit.saturating_sub(median);
            tally.credit > 0
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_turns_hot_late_is_found_among_many() {
        let mut keys = HeavyKeys::default();
        for number in 0..50_000_u32 {
            keys.add(&number.to_le_bytes(), 10);
            if number >= 20_000 && number % 100 == 0 {
                keys.add(b"hot", 10);
            }
        }
        assert_eq!(keys.top(1), [(&b"hot"[..], 3000)]);
        assert!(keys.0.len() <= CAPACITY);
    }
}
