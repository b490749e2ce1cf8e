//! How other items wear a cell down.
//!
//! A replay must draw the same numbers on any machine and in any later release. So they follow
//! from a counter that is saved with the sketch, by arithmetic that IEEE 754 defines exactly.
//! Changing anything here changes what existing logs replay to.

/// Losses are drawn together for as long as they change the odds by less than about this share.
const DRIFT: f64 = 1.0 / 32.0;

#[derive(Clone)]
pub(super) struct Decay {
    base: f64,
    /// It moves on even if no cell does. Otherwise an item that lost a draw would lose it for ever.
    draws: u64,
}

impl Decay {
    pub(super) fn new(base: f64, draws: u64) -> Self {
        Self { base, draws }
    }

    pub(super) fn base(&self) -> f64 {
        self.base
    }

    pub(super) fn draws(&self) -> u64 {
        self.draws
    }

    /// Each of `tries` takes one from `count`, with the probability base^count. If that reaches
    /// zero, it returns how many tries were left, the successful one included.
    ///
    /// Each draw settles many tries, which bounds the rounds at a few thousand.
    pub(super) fn wear_down(&mut self, count: &mut u32, mut tries: u32) -> Option<u32> {
        let most_at_once = (DRIFT / (1.0 - self.base)) as u32;
        while tries > 0 {
            let chance = power(self.base, *count);
            let (used, losses) = match most_at_once.min(*count) {
                0 | 1 => self.until_first_loss(chance, tries),
                most => self.expected_losses(chance, tries, most),
            };
            *count -= losses;
            tries -= used;
            if *count == 0 {
                return Some(tries + 1);
            }
        }
        None
    }

    /// How many of `tries` it takes to get one loss, and whether they were enough, as 1 or 0.
    fn until_first_loss(&mut self, chance: f64, tries: u32) -> (u32, u32) {
        let drawn = self.draw();
        // The longest run of failures that is likelier than the draw, found bit by bit.
        let mut failures = 0;
        for bit in (0..=tries.ilog2()).rev() {
            let longer = failures | 1 << bit;
            if longer <= tries && power(1.0 - chance, longer) > drawn {
                failures = longer;
            }
        }
        if failures == tries { (tries, 0) } else { (failures + 1, 1) }
    }

    /// How many of `tries` should give the `most` losses, and their losses, rounded at random.
    fn expected_losses(&mut self, chance: f64, tries: u32, most: u32) -> (u32, u32) {
        let used = ((f64::from(most) / chance) as u32).min(tries);
        let losses = (f64::from(used) * chance + self.draw()) as u32;
        (used, losses.min(most).min(used))
    }

    /// From 0 up to 1, by SplitMix64.
    fn draw(&mut self) -> f64 {
        self.draws = self.draws.wrapping_add(1);
        let mut bits = self.draws.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        f64::from(((bits ^ (bits >> 31)) >> 32) as u32) / (1_u64 << 32) as f64
    }
}

/// The rounding of `f64::powi` may differ between builds.
fn power(mut base: f64, mut exponent: u32) -> f64 {
    let mut result = 1.0;
    while exponent > 0 {
        if exponent & 1 == 1 {
            result *= base;
        }
        base *= base;
        exponent >>= 1;
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_large_increment_wears_a_cell_down_as_many_small_ones_do() {
        const RUNS: u32 = 1000;
        for (base, start, tries) in [(0.9, 40, 150), (0.99, 200, 300), (0.5, 9, 300)] {
            let mut decay = Decay::new(base, 0);
            let mut mean_loss = |increment: u32| {
                let run = |_| {
                    let mut count = start;
                    (0..tries / increment).find_map(|_| decay.wear_down(&mut count, increment));
                    f64::from(start - count)
                };
                (0..RUNS).map(run).sum::<f64>() / f64::from(RUNS)
            };
            let ratio = mean_loss(tries) / mean_loss(1);
            assert!((0.85..1.15).contains(&ratio), "{ratio} for a decay of {base}");
        }
    }

    #[test]
    fn the_largest_increment_takes_few_draws() {
        for nines in 0..17 {
            for base in [1.0 - 0.1_f64.powi(nines) / 2.0, 1.0, 1e-300] {
                for mut count in (0..32).map(|bit| 1 << bit) {
                    let mut decay = Decay::new(base, 0);
                    decay.wear_down(&mut count, 100_000);
                    assert!(decay.draws() < 3000, "{} draws for {base}", decay.draws());
                }
            }
        }
    }
}
