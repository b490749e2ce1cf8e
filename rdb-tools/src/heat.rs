//! How much a key is used, as far as a dump tells, and whether that is unusual.

use std::collections::BTreeMap;

use amber_rdb::KeyHeader;
use serde::Serialize;

/// The LFU counter of a key that was only created.
const NEW_KEY_FREQUENCY: u8 = 5;
/// The uses grow with the square of the counter's rise, so this means about ten times as many.
const FREQUENCY_FACTOR: u32 = 3;
const IDLE_FACTOR: u64 = 10;
/// Idle times are counted by this many of their leading bits, which bounds the census.
const IDLE_BITS: u32 = 7;

#[derive(Clone, Copy, Serialize)]
pub(crate) struct Heat {
    frequency: Option<u8>,
    idle_seconds: Option<u64>,
}

impl Heat {
    pub(crate) fn of(header: &KeyHeader<'_>) -> Self {
        Self { frequency: header.frequency, idle_seconds: header.idle_seconds }
    }

    /// Higher for a hotter key.
    pub(crate) fn rank(self) -> Option<u64> {
        let recency = self.idle_seconds.map(|idle| u64::MAX - idle);
        self.frequency.map(u64::from).or(recency)
    }
}

/// How many keys have each counter, and each idle time.
#[derive(Default)]
pub(crate) struct HeatCensus {
    frequencies: BTreeMap<u8, u64>,
    idle_times: BTreeMap<u64, u64>,
}

impl HeatCensus {
    pub(crate) fn add(&mut self, heat: Heat) {
        if let Some(frequency) = heat.frequency {
            *self.frequencies.entry(frequency).or_default() += 1;
        }
        if let Some(idle) = heat.idle_seconds {
            let dropped_bits = (u64::BITS - idle.leading_zeros()).saturating_sub(IDLE_BITS);
            *self.idle_times.entry(idle >> dropped_bits << dropped_bits).or_default() += 1;
        }
    }

    /// How many of the `hottest` keys, from the first on, are used far more than the median key.
    pub(crate) fn standing_out(&self, hottest: &[Heat]) -> usize {
        let median = self.median();
        let rise = |counter: u8| u32::from(counter.saturating_sub(NEW_KEY_FREQUENCY));
        // A use or two is remarkable only where hardly any key was used.
        let used: u64 = self.frequencies.range(NEW_KEY_FREQUENCY + 1..).map(|(_, keys)| keys).sum();
        let least_rise = u32::from(used > hottest.len() as u64);
        let usual_rise = median.frequency.map_or(0, rise).max(least_rise);
        let stands_out = |heat: &&Heat| match heat.frequency {
            Some(counter) => rise(counter) > FREQUENCY_FACTOR * usual_rise,
            None => heat.idle_seconds < median.idle_seconds.map(|idle| idle / IDLE_FACTOR),
        };
        hottest.iter().take_while(stands_out).count()
    }

    /// Of two keys in the middle, the colder counts.
    pub(crate) fn median(&self) -> Heat {
        Heat {
            frequency: middle(self.frequencies.iter()),
            idle_seconds: middle(self.idle_times.iter().rev()),
        }
    }
}

fn middle<'a, T: Copy + 'a>(
    mut counts: impl Iterator<Item = (&'a T, &'a u64)> + Clone,
) -> Option<T> {
    let total: u64 = counts.clone().map(|(_, keys)| keys).sum();
    let mut passed = 0;
    counts.find_map(|(value, keys)| {
        passed += keys;
        (2 * passed >= total).then_some(*value)
    })
}
