//! One row of the metric table, and how it turns fields of `INFO` into samples.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{
    DescriptorEncoder, EncodeMetric, MetricEncoder, NoLabelSet, text,
};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::registry::Registry;

type Text = &'static str;

#[derive(Debug)]
pub(super) struct Metric {
    kind: MetricType,
    /// Without `amberkv_`, and without the `_total` or `_info` that its kind adds.
    name: Text,
    field: Text,
    part: Option<Text>,
    label: Option<Text>,
    /// How many of the field's units make one of the metric's.
    divisor: f64,
    help: Text,
}

pub(super) const fn counter(name: Text, field: Text, help: Text) -> Metric {
    Metric::new(MetricType::Counter, name, field, help)
}

pub(super) const fn gauge(name: Text, field: Text, help: Text) -> Metric {
    Metric::new(MetricType::Gauge, name, field, help)
}

/// Its field is like `sum=1830,to_100=0,to_250=4,to_inf=1`.
pub(super) const fn histogram(name: Text, field: Text, help: Text) -> Metric {
    Metric::new(MetricType::Histogram, name, field, help)
}

/// For a field that is text, which goes into its label.
pub(super) const fn info(name: Text, field: Text, help: Text) -> Metric {
    Metric::new(MetricType::Info, name, field, help)
}

/// The page in OpenMetrics' text format. A metric whose field `info` lacks is left out.
pub(super) fn encode(metrics: &'static [Metric], info: String) -> String {
    let (mut registry, mut page) = (Registry::with_prefix("amberkv"), String::new());
    registry.register_collector(Box::new(Scrape { metrics, info }));
    text::encode(&mut page, &registry).expect("writing to a string cannot fail");
    page
}

#[derive(Debug)]
struct Scrape {
    metrics: &'static [Metric],
    info: String,
}

impl Collector for Scrape {
    fn encode(&self, mut page: DescriptorEncoder) -> fmt::Result {
        let fields: Vec<_> = self.info.lines().filter_map(|line| line.split_once(':')).collect();
        for metric in self.metrics {
            let samples: Vec<_> = fields.iter().filter_map(|&field| metric.sample(field)).collect();
            if samples.is_empty() {
                continue;
            }
            let mut family = page.encode_descriptor(metric.name, metric.help, None, metric.kind)?;
            for (label_value, value) in samples {
                let labels = Vec::from_iter(metric.label.map(|label| (label, label_value)));
                metric.encode(value, family.encode_family(&labels)?)?;
            }
        }
        Ok(())
    }
}

impl Metric {
    const fn new(kind: MetricType, name: Text, field: Text, help: Text) -> Self {
        Self { kind, name, field, part: None, label: None, divisor: 1.0, help }
    }

    /// Takes one value out of a field such as `keys=3,expires=1`.
    pub(super) const fn part(self, part: Text) -> Self {
        Self { part: Some(part), ..self }
    }

    /// The label holds what the `*` that ends the field's name stands for, or else the field's text.
    /// Neither may be something that a client can choose.
    pub(super) const fn label(self, label: Text) -> Self {
        Self { label: Some(label), ..self }
    }

    pub(super) const fn given_in_millis(self) -> Self {
        Self { divisor: 1e3, ..self }
    }

    pub(super) const fn given_in_micros(self) -> Self {
        Self { divisor: 1e6, ..self }
    }

    /// The value for the label and the text of the sample, if this field is one of the metric's.
    fn sample<'a>(&self, (field, text): (&'a str, &'a str)) -> Option<(&'a str, &'a str)> {
        let label_value = match self.field.strip_suffix('*') {
            Some(prefix) => field.strip_prefix(prefix)?,
            None => (field == self.field).then_some(text)?,
        };
        Some((label_value, self.part.map_or(Some(text), |name| part(text, name))?))
    }

    fn encode(&self, text: &str, mut sample: MetricEncoder) -> fmt::Result {
        let scaled = |text| number(text) / self.divisor;
        match self.kind {
            MetricType::Counter => ConstCounter::new(scaled(text)).encode(sample),
            MetricType::Info => sample.encode_info(&Vec::<(&str, &str)>::new()),
            MetricType::Histogram => {
                let buckets = parts(text).filter_map(|(name, count)| {
                    Some((scaled(name.strip_prefix("to_")?), count.parse().ok()?))
                });
                let buckets: Vec<(f64, u64)> = buckets.collect();
                let sum = part(text, "sum").map_or(f64::NAN, scaled);
                let count = buckets.iter().map(|(_, count)| count).sum();
                sample.encode_histogram::<NoLabelSet>(sum, count, &buckets, None)
            }
            _ => sample.encode_gauge(&scaled(text)),
        }
    }
}

fn parts(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split(',').filter_map(|part| part.split_once('='))
}

fn part<'a>(text: &'a str, wanted: &str) -> Option<&'a str> {
    parts(text).find_map(|(name, value)| (name == wanted).then_some(value))
}

fn number(text: &str) -> f64 {
    match text {
        "ok" | "up" => 1.0,
        "err" | "down" => 0.0,
        _ => text.parse().unwrap_or(f64::NAN),
    }
}
