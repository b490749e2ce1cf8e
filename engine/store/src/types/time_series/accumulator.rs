//! Making one value of many, for rules and for queries. A dump holds this state for each rule.

use super::Sample;
use super::options::named_codes;

named_codes! {
    Aggregator {
        Min = 1 "min",
        Max = 2 "max",
        Sum = 3 "sum",
        Avg = 4 "avg",
        Count = 5 "count",
        First = 6 "first",
        Last = 7 "last",
        Range = 8 "range",
        StdP = 9 "std.p",
        StdS = 10 "std.s",
        VarP = 11 "var.p",
        VarS = 12 "var.s",
        Twa = 13 "twa",
        CountNan = 14 "countnan",
        CountAll = 15 "countall",
    }
}

impl Aggregator {
    pub fn is_count(self) -> bool {
        matches!(self, Self::Count | Self::CountNan | Self::CountAll)
    }

    fn takes(self, value: f64) -> bool {
        match self {
            Self::CountAll => true,
            Self::CountNan => value.is_nan(),
            _ => !value.is_nan(),
        }
    }
}

/// What an aggregator remembers of the samples so far.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tally {
    /// For `min`, `max` and `range`.
    Extremes {
        max: f64,
        min: f64,
    },
    /// For `sum`, `last` and the counts.
    Number(f64),
    /// Once the sum has overflowed, `sum` is the mean.
    Mean {
        sum: f64,
        count: f64,
        has_overflowed: bool,
    },
    First {
        value: f64,
        is_empty: bool,
    },
    /// For the variances and deviations.
    Moments {
        sum: f64,
        squares: f64,
        count: u64,
    },
    /// For `twa`.
    Area(Area),
}

impl Tally {
    /// The state before any sample.
    pub fn new(aggregator: Aggregator) -> Self {
        use Aggregator::*;
        match aggregator {
            Min | Max | Range => Self::Extremes { max: f64::MIN, min: f64::MAX },
            Sum | Count | CountNan | CountAll => Self::Number(0.0),
            Last => Self::Number(f64::NAN),
            Avg => Self::Mean { sum: 0.0, count: 0.0, has_overflowed: false },
            First => Self::First { value: 0.0, is_empty: true },
            StdP | StdS | VarP | VarS => Self::Moments { sum: 0.0, squares: 0.0, count: 0 },
            Twa => Self::Area(Area::default()),
        }
    }
}

/// The area under the straight lines that join a bucket's samples.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Area {
    pub area: f64,
    pub previous: Sample,
    pub bucket_start: u64,
    pub bucket_end: u64,
    /// The times that the area lies between.
    pub from: u64,
    pub to: u64,
    /// Whether a sample before the bucket is known.
    pub has_lead_in: bool,
    pub samples: u64,
}

impl Area {
    fn add(&mut self, sample: Sample) {
        if self.samples > 0 {
            self.area += trapezoid(self.previous, sample);
        } else if self.has_lead_in {
            self.from = self.bucket_start;
            self.area += trapezoid(between(self.previous, sample, self.from), sample);
        } else {
            self.from = sample.time;
        }
        self.to = sample.time;
        self.previous = sample;
        self.samples = self.samples.saturating_add(1);
    }

    fn lead_out(&mut self, next: Sample) {
        self.to = self.bucket_end;
        self.area += trapezoid(self.previous, between(self.previous, next, self.to));
    }

    fn mean(&self) -> f64 {
        match self.to.abs_diff(self.from) {
            0 => self.previous.value,
            width => self.area / width as f64,
        }
    }
}

fn trapezoid(left: Sample, right: Sample) -> f64 {
    (left.value + right.value) * right.time.abs_diff(left.time) as f64 / 2.0
}

/// The point at `time` on the line between two samples.
pub(super) fn between(left: Sample, right: Sample, time: u64) -> Sample {
    let rise = time.abs_diff(left.time) as f64 * (right.value - left.value);
    Sample { time, value: left.value + rise / right.time.abs_diff(left.time) as f64 }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Accumulator {
    aggregator: Aggregator,
    tally: Tally,
    /// Whether it has met a sample of the kind that it takes.
    has_sample: bool,
}

impl Accumulator {
    pub fn new(aggregator: Aggregator) -> Self {
        Self { aggregator, tally: Tally::new(aggregator), has_sample: false }
    }

    /// `None` if the tally is of another aggregator's kind.
    pub fn from_parts(aggregator: Aggregator, tally: Tally, has_sample: bool) -> Option<Self> {
        let fits =
            std::mem::discriminant(&tally) == std::mem::discriminant(&Tally::new(aggregator));
        fits.then_some(Self { aggregator, tally, has_sample })
    }

    pub fn aggregator(&self) -> Aggregator {
        self.aggregator
    }

    pub fn tally(&self) -> Tally {
        self.tally
    }

    pub fn has_sample(&self) -> bool {
        self.has_sample
    }

    /// Samples come in the order of their times.
    #[inline]
    pub fn add(&mut self, sample: Sample) {
        let Sample { value, .. } = sample;
        if !self.aggregator.takes(value) {
            return;
        }
        self.has_sample = true;
        match &mut self.tally {
            Tally::Extremes { max, min } => {
                if value > *max && self.aggregator != Aggregator::Min {
                    *max = value;
                }
                if value < *min && self.aggregator != Aggregator::Max {
                    *min = value;
                }
            }
            Tally::Number(number) => match self.aggregator {
                Aggregator::Last => *number = value,
                Aggregator::Sum => *number += value,
                _ => *number += 1.0,
            },
            Tally::Mean { sum, count, has_overflowed } => {
                *count += 1.0;
                if *has_overflowed {
                    *sum = *sum * ((*count - 1.0) / *count) + value / *count;
                } else if (*sum + value).is_infinite() {
                    *sum = *sum / *count + value / *count;
                    *has_overflowed = true;
                } else {
                    *sum += value;
                }
            }
            Tally::First { is_empty: true, .. } => {
                self.tally = Tally::First { value, is_empty: false };
            }
            Tally::First { .. } => {}
            Tally::Moments { sum, squares, count } => {
                *sum += value;
                *squares += value * value;
                *count = count.saturating_add(1);
            }
            Tally::Area(area) => area.add(sample),
        }
    }

    /// Without a sample, this is zero for a sum or a count, and else NaN or the last value known.
    pub fn value(&self) -> f64 {
        match self.tally {
            Tally::Number(number) => number,
            _ if !self.has_sample => f64::NAN,
            Tally::Extremes { max, min } => match self.aggregator {
                Aggregator::Min => min,
                Aggregator::Max => max,
                _ => max - min,
            },
            Tally::Mean { sum, has_overflowed: true, .. } => sum,
            Tally::Mean { sum, count, .. } => sum / count,
            Tally::First { value, .. } => value,
            Tally::Moments { sum, squares, count } => self.spread(sum, squares, count as f64),
            Tally::Area(area) => area.mean(),
        }
    }

    /// Starts on a bucket. Only `twa` needs its ends, and the sample before it.
    pub(super) fn begin(&mut self, start: u64, end: u64, lead_in: Option<Sample>) {
        self.has_sample = false;
        self.tally = match self.tally {
            Tally::Number(_) if self.aggregator == Aggregator::Last => self.tally,
            Tally::Area(_) => Tally::Area(Area {
                previous: lead_in.unwrap_or_default(),
                bucket_start: start,
                bucket_end: end,
                has_lead_in: lead_in.is_some(),
                ..Area::default()
            }),
            _ => Tally::new(self.aggregator),
        };
    }

    /// Ends a bucket, given the sample after it. Returns what leads into that sample's bucket.
    pub(super) fn end(&mut self, next: Option<Sample>) -> Option<Sample> {
        let Tally::Area(area) = &mut self.tally else { return None };
        if !self.has_sample {
            return None;
        }
        if let Some(next) = next.filter(|next| !next.value.is_nan()) {
            area.lead_out(next);
        }
        Some(area.previous)
    }

    pub(super) fn set_count(&mut self, count: usize) {
        debug_assert!(self.aggregator.is_count());
        self.tally = Tally::Number(count as f64);
    }

    /// The terms are not simplified, so that a rule stores the digits that it would in Redis.
    fn spread(&self, sum: f64, squares: f64, count: f64) -> f64 {
        let mean = sum / count;
        let variance = (squares - 2.0 * sum * sum / count + mean * mean * count) / count;
        // Rounding can take that of equal values below zero.
        let variance = if variance < 0.0 { 0.0 } else { variance };
        let of_sample = if count > 1.0 { variance * count / (count - 1.0) } else { 0.0 };
        match self.aggregator {
            Aggregator::VarP => variance,
            Aggregator::VarS => of_sample,
            Aggregator::StdP => variance.sqrt(),
            _ => of_sample.sqrt(),
        }
    }
}
