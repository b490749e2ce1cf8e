//! The compaction rules of a time series.

use std::num::NonZeroU64;

use amber_store::types::time_series::{
    Accumulator, Aggregator, Area, Buckets, Rule, Sample, Tally,
};
use serde::{Deserialize, Serialize};

use super::float::{self, Float};
use super::{invalid, named};
use crate::Digest;
use crate::json::model::Bytes;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a rule with `target`, `aggregator` and `bucket_ms`")]
pub(super) struct RuleForm<'a> {
    #[serde(borrow)]
    target: Bytes<'a>,
    aggregator: String,
    bucket_ms: NonZeroU64,
    #[serde(default)]
    alignment_ms: u64,
    state: Option<State>,
}

/// Of the bucket that the target does not have yet.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct State {
    bucket_start: Option<u64>,
    has_sample: bool,
    #[serde(with = "TallyForm")]
    tally: Tally,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Tally", rename_all = "snake_case", deny_unknown_fields)]
enum TallyForm {
    Extremes {
        #[serde(with = "float")]
        max: f64,
        #[serde(with = "float")]
        min: f64,
    },
    Number(#[serde(with = "float")] f64),
    Mean {
        #[serde(with = "float")]
        sum: f64,
        #[serde(with = "float")]
        count: f64,
        has_overflowed: bool,
    },
    First {
        #[serde(with = "float")]
        value: f64,
        is_empty: bool,
    },
    Moments {
        #[serde(with = "float")]
        sum: f64,
        #[serde(with = "float")]
        squares: f64,
        count: u64,
    },
    Area(#[serde(with = "AreaForm")] Area),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Area", deny_unknown_fields)]
struct AreaForm {
    #[serde(with = "float")]
    area: f64,
    #[serde(with = "PreviousForm")]
    previous: Sample,
    bucket_start: u64,
    bucket_end: u64,
    from: u64,
    to: u64,
    has_lead_in: bool,
    samples: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Sample", deny_unknown_fields)]
struct PreviousForm {
    time: u64,
    #[serde(with = "float")]
    value: f64,
}

impl<'a> RuleForm<'a> {
    pub(super) fn of(Rule { target, buckets, open, accumulator }: &'a Rule) -> Self {
        let has_sample = accumulator.has_sample();
        Self {
            target: Bytes::of(target),
            aggregator: accumulator.aggregator().name().into(),
            bucket_ms: buckets.duration,
            alignment_ms: buckets.alignment,
            state: Some(State { bucket_start: *open, has_sample, tally: accumulator.tally() }),
        }
    }

    pub(super) fn build(self) -> serde_json::Result<Rule> {
        let aggregator = named("`aggregator`", Aggregator::ALL, &self.aggregator)?;
        let buckets = Buckets { duration: self.bucket_ms, alignment: self.alignment_ms };
        let mut rule = Rule::new(self.target.as_ref().into(), aggregator, buckets);
        if let Some(State { bucket_start, has_sample, tally }) = self.state {
            rule.open = bucket_start;
            rule.accumulator =
                Accumulator::from_parts(aggregator, tally, has_sample).ok_or_else(|| {
                    invalid("a rule's `state` is that of another aggregator. Remove it")
                })?;
        }
        Ok(rule)
    }
}

pub(super) fn describe(rule: &Rule) -> String {
    let Buckets { duration, alignment } = rule.buckets;
    let aligned = if alignment == 0 { String::new() } else { format!(", aligned to {alignment}") };
    format!("{} of {duration} ms{aligned}", rule.accumulator.aggregator().name())
}

/// Of the open bucket only the value counts, as the encodings differ in the rest.
pub(super) fn digest(rule: &Rule, seed: Digest) -> Digest {
    let latest = rule.latest().map(|open| seed.number(open.time).number(Float(open.value).bits()));
    seed.bytes(&rule.target).bytes(describe(rule).as_bytes()).unordered(latest)
}
