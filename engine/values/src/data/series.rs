//! Time series. A line has the samples, and `import` puts them in chunks anew.

use std::collections::BTreeMap;
use std::io::{self, Write};

use amber_store::types::time_series::{
    Chunk, DuplicatePolicy, Encoding, Label, Parts, Sample, SeriesOptions, TimeSeries,
};
use serde::{Deserialize, Serialize};

use super::float::Float;
use super::rule::{self, RuleForm};
use super::{Built, Data, Row, Rows, invalid, named, write_form};
use crate::Digest;
use crate::json::model::Bytes;

#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a list of samples, or an object with `samples`")]
struct SeriesData<'a> {
    retention_ms: u64,
    chunk_size: usize,
    chunk_type: String,
    duplicate_policy: Option<String>,
    ignore_max_time_diff: u64,
    ignore_max_val_diff: Float,
    #[serde(borrow)]
    labels: Labels<'a>,
    #[serde(borrow)]
    source: Option<Bytes<'a>>,
    #[serde(borrow)]
    rules: Vec<RuleForm<'a>>,
    /// Past the retention and not yet removed. A longer retention would show them again.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    hidden_samples: Vec<SampleForm>,
    samples: Vec<SampleForm>,
}

impl Default for SeriesData<'_> {
    fn default() -> Self {
        Self {
            retention_ms: 0,
            chunk_size: 4096,
            chunk_type: Encoding::Compressed.name().into(),
            duplicate_policy: Some(DuplicatePolicy::Block.name().into()),
            ignore_max_time_diff: 0,
            ignore_max_val_diff: Float(0.0),
            labels: Labels::Pairs(Vec::new()),
            source: None,
            rules: Vec::new(),
            hidden_samples: Vec::new(),
            samples: Vec::new(),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "labels are [[name, value], …], or an object of strings")]
enum Labels<'a> {
    Pairs(#[serde(borrow)] Vec<(Bytes<'a>, Bytes<'a>)>),
    Named(#[serde(borrow)] BTreeMap<String, Bytes<'a>>),
}

#[derive(Serialize, Deserialize)]
#[serde(expecting = "a sample as [milliseconds, value]")]
struct SampleForm(u64, Float);

pub fn build(json: &str, key: &[u8]) -> Built {
    let form = match json.starts_with('[') {
        true => SeriesData { samples: serde_json::from_str(json)?, ..SeriesData::default() },
        false => serde_json::from_str(json)?,
    };
    let policy = |name: &str| named("`duplicate_policy`", DuplicatePolicy::ALL, name);
    let options = SeriesOptions {
        retention: form.retention_ms,
        chunk_size: form.chunk_size,
        encoding: named("`chunk_type`", Encoding::ALL, &form.chunk_type)?,
        duplicate_policy: form.duplicate_policy.as_deref().map(policy).transpose()?,
        ignored_time: form.ignore_max_time_diff,
        ignored_difference: form.ignore_max_val_diff.0,
    };
    let labels = match form.labels {
        Labels::Pairs(all) => {
            all.iter().map(|(name, value)| Label::new(&name.0, &value.0)).collect()
        }
        Labels::Named(all) => {
            all.iter().map(|(name, value)| Label::new(name.as_bytes(), &value.0)).collect()
        }
    };
    let samples = in_order(form.hidden_samples.into_iter().chain(form.samples))?;
    let parts = Parts {
        name: key.into(),
        options,
        labels,
        source: form.source.map(|source| source.as_ref().into()),
        rules: form.rules.into_iter().map(RuleForm::build).collect::<Result<_, _>>()?,
        chunks: Chunk::split(&options, &samples).map_err(invalid)?,
    };
    TimeSeries::from_parts(parts).map(Into::into).map_err(invalid)
}

fn in_order(written: impl Iterator<Item = SampleForm>) -> serde_json::Result<Vec<Sample>> {
    let mut samples =
        Vec::from_iter(written.map(|SampleForm(time, Float(value))| Sample { time, value }));
    samples.sort_unstable_by_key(|sample| sample.time);
    match samples.windows(2).find(|pair| pair[0].time == pair[1].time) {
        Some(pair) => Err(invalid(format_args!("two samples have the time {}", pair[0].time))),
        None => Ok(samples),
    }
}

impl Data for TimeSeries {
    fn elements(&self) -> u64 {
        self.sample_count() as u64
    }

    fn rows(&self, rows: &mut Rows<'_>) -> io::Result<()> {
        let options = self.options();
        rows.parameter("retention_ms", options.retention)?;
        if let Some(policy) = options.duplicate_policy {
            rows.parameter("duplicate_policy", policy.name())?;
        }
        for Label { name, value } in self.labels() {
            rows.add(Row { index: Some("label"), field: Some(name), value })?;
        }
        if let Some(source) = self.source() {
            rows.add(Row { index: None, field: Some(b"source"), value: source })?;
        }
        for rule in self.rules() {
            rows.item("rule", &rule.target, rule::describe(rule))?;
        }
        self.samples().try_for_each(|sample| {
            let time = sample.time.to_string();
            let value = Float(sample.value).to_string();
            rows.add(Row { index: Some(&time), field: None, value: value.as_bytes() })
        })
    }

    fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let options = self.options();
        let labels =
            self.labels().iter().map(|label| (Bytes::of(&label.name), Bytes::of(&label.value)));
        let all = self.chunks().flat_map(Chunk::samples);
        let hidden = all.take_while(|sample| sample.time < self.retained_from());
        let written = |sample: Sample| SampleForm(sample.time, Float(sample.value));
        let form = SeriesData {
            retention_ms: options.retention,
            chunk_size: options.chunk_size,
            chunk_type: options.encoding.name().into(),
            duplicate_policy: options.duplicate_policy.map(|policy| policy.name().into()),
            ignore_max_time_diff: options.ignored_time,
            ignore_max_val_diff: Float(options.ignored_difference),
            labels: Labels::Pairs(labels.collect()),
            source: self.source().map(|source| Bytes::of(source)),
            rules: self.rules().iter().map(RuleForm::of).collect(),
            hidden_samples: hidden.map(written).collect(),
            samples: self.samples().map(written).collect(),
        };
        write_form(out, &form)
    }

    /// Leaves out the chunks, and so the hidden samples, and the order of labels and rules.
    fn digest(&self, seed: Digest) -> Digest {
        let options = self.options();
        let head = seed
            .number(options.retention)
            .number(options.duplicate_policy.map_or(0, |policy| policy as u64))
            .number(options.ignored_time)
            .number(Float(options.ignored_difference).bits())
            .unordered(
                self.labels().iter().map(|label| seed.bytes(&label.name).bytes(&label.value)),
            )
            .unordered(self.source().map(|source| seed.bytes(source)))
            .unordered(self.rules().iter().map(|rule| rule::digest(rule, seed)));
        self.samples()
            .fold(head, |all, sample| all.number(sample.time).number(Float(sample.value).bits()))
    }
}
