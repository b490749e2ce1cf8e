//! What the configuration gives a series that a command does not describe in full.

use std::fmt;
use std::num::NonZeroU64;
use std::str::FromStr;

use super::{Aggregator, Buckets, DuplicatePolicy, Encoding, SeriesOptions};

/// The units of periods, with their milliseconds.
const UNITS: [(char, u64); 5] =
    [('d', 86_400_000), ('h', 3_600_000), ('M', 60_000), ('s', 1000), ('m', 1)];

#[derive(Debug, Clone, PartialEq)]
pub struct Defaults {
    pub retention: u64,
    pub chunk_size: usize,
    pub duplicate_policy: DuplicatePolicy,
    pub ignored_time: u64,
    pub ignored_difference: f64,
    pub compaction: CompactionPolicy,
    /// For the targets that the policy makes.
    pub target_encoding: Encoding,
}

impl Defaults {
    /// Redis's.
    pub const STANDARD: Self = Self {
        retention: 0,
        chunk_size: 4096,
        duplicate_policy: DuplicatePolicy::Block,
        ignored_time: 0,
        ignored_difference: 0.0,
        compaction: CompactionPolicy(Vec::new()),
        target_encoding: Encoding::Compressed,
    };

    pub fn options(&self) -> SeriesOptions {
        SeriesOptions {
            retention: self.retention,
            chunk_size: self.chunk_size,
            encoding: Encoding::Compressed,
            duplicate_policy: Some(self.duplicate_policy),
            ignored_time: self.ignored_time,
            ignored_difference: self.ignored_difference,
        }
    }

    pub fn target_options(&self, rule: &DefaultRule) -> SeriesOptions {
        SeriesOptions {
            retention: rule.retention,
            encoding: self.target_encoding,
            ignored_time: 0,
            ignored_difference: 0.0,
            ..self.options()
        }
    }
}

/// The rules of a series that its first sample makes, written as `max:1M:1h;avg:2h:10d:30M`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CompactionPolicy(pub Vec<DefaultRule>);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct DefaultRule {
    pub aggregator: Aggregator,
    pub buckets: Buckets,
    /// The target's.
    pub retention: u64,
}

impl DefaultRule {
    fn parse(text: &str) -> Option<Self> {
        let (aggregator, duration, retention, alignment) =
            match text.split(':').collect::<Vec<_>>()[..] {
                [aggregator, duration, retention] => (aggregator, duration, retention, "0"),
                [aggregator, duration, retention, alignment] => {
                    (aggregator, duration, retention, alignment)
                }
                _ => return None,
            };
        let duration = NonZeroU64::new(parse_period(duration)?)?;
        Some(Self {
            aggregator: Aggregator::named(aggregator.as_bytes())?,
            buckets: Buckets { duration, alignment: parse_period(alignment)? },
            retention: parse_period(retention)?,
        })
    }
}

impl FromStr for CompactionPolicy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = |rule| {
            DefaultRule::parse(rule).ok_or_else(|| {
                format!(
                    "{rule:?} is not aggregator:bucket:retention[:alignment], such as avg:1M:7d. \
                     The units are m (milliseconds), s, M (minutes), h and d"
                )
            })
        };
        let rules = text.split(';').map(str::trim).filter(|rule| !rule.is_empty());
        rules.map(parse).collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Display for CompactionPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (place, DefaultRule { aggregator, buckets, retention }) in self.0.iter().enumerate() {
            write!(f, "{}{}", if place == 0 { "" } else { ";" }, aggregator.name())?;
            let alignment = Some(buckets.alignment).filter(|&alignment| alignment > 0);
            for period in [buckets.duration.get(), *retention].into_iter().chain(alignment) {
                let unit = UNITS.into_iter().find(|&(_, millis)| period.is_multiple_of(millis));
                let (letter, millis) = unit.expect("the last unit divides any period");
                write!(f, ":{}{letter}", period / millis)?;
            }
        }
        Ok(())
    }
}

/// It must fit a command's integer, as it goes into the log.
fn parse_period(text: &str) -> Option<u64> {
    if text == "0" {
        return Some(0);
    }
    let in_unit =
        |(letter, millis)| text.strip_suffix(letter)?.parse::<u64>().ok()?.checked_mul(millis);
    UNITS.into_iter().find_map(in_unit).filter(|&period| i64::try_from(period).is_ok())
}
