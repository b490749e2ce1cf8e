//! Time series, in the chunks and with the rules of RedisTimeSeries.
//!
//! A source names the target of each of its rules, and a target names its source. Such a *link*
//! holds only while both do. Keys come and go without telling each other, so whoever follows a
//! link checks its other end.

mod accumulator;
mod buckets;
mod chunk;
mod defaults;
mod gorilla;
mod history;
mod labels;
mod options;
mod query;
mod rule;
mod sample;
#[cfg(test)]
mod tests;
mod value;

use std::sync::Arc;

pub use accumulator::{Accumulator, Aggregator, Area, Tally};
pub use buckets::Buckets;
pub use chunk::Chunk;
pub use defaults::{CompactionPolicy, DefaultRule, Defaults};
use history::History;
pub use labels::{Label, Matcher};
pub use options::{DuplicatePolicy, Encoding, SeriesOptions};
use query::View;
pub use query::{Aggregation, BucketTime, Query, Rows, SampleFilter};
pub use rule::{Rule, Update};
pub use sample::{Direction, Sample, Span};

/// The key of a series.
pub type Name = Arc<[u8]>;

/// What a change to a source means for its targets, in order.
pub type Updates = Vec<(Name, Update)>;

#[derive(Clone)]
pub struct TimeSeries(Box<Series>);

#[derive(Clone)]
struct Series {
    /// A dump has it in the value too. The keyspace keeps it true.
    name: Name,
    options: SeriesOptions,
    labels: Vec<Label>,
    source: Option<Name>,
    rules: Vec<Rule>,
    history: History,
}

/// The whole content of a series.
#[derive(Debug, Clone)]
pub struct Parts {
    pub name: Name,
    pub options: SeriesOptions,
    pub labels: Vec<Label>,
    pub source: Option<Name>,
    pub rules: Vec<Rule>,
    pub chunks: Vec<Chunk>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum InvalidSeries {
    #[error("a time series has a chunk size that is no multiple of 8 from 48 to 1048576")]
    ChunkSize,
    #[error("a time series has chunks that overlap, or that are not in its encoding")]
    Chunks,
}

/// Why a sample was not stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rejection {
    BeforeRetention,
    /// The policy refuses a second value for its time.
    Duplicate,
    /// It is too close to the last sample, which is at this time. That is no error.
    Ignored(u64),
}

/// Its content.
impl TimeSeries {
    pub fn new(
        name: &[u8],
        options: SeriesOptions,
        labels: Vec<Label>,
    ) -> Result<Self, InvalidSeries> {
        let name = name.into();
        Self::from_parts(Parts {
            name,
            options,
            labels,
            source: None,
            rules: vec![],
            chunks: vec![],
        })
    }

    pub fn from_parts(parts: Parts) -> Result<Self, InvalidSeries> {
        let Parts { name, options, labels, source, rules, chunks } = parts;
        if !SeriesOptions::is_chunk_size(options.chunk_size) {
            return Err(InvalidSeries::ChunkSize);
        }
        let history = History::of_chunks(chunks, &options).ok_or(InvalidSeries::Chunks)?;
        Ok(Self(Box::new(Series { name, options, labels, source, rules, history })))
    }

    pub fn name(&self) -> &Name {
        &self.0.name
    }

    pub fn options(&self) -> SeriesOptions {
        self.0.options
    }

    pub fn labels(&self) -> &[Label] {
        &self.0.labels
    }

    /// Its end of a link, which may no longer hold.
    pub fn source(&self) -> Option<&Name> {
        self.0.source.as_ref()
    }

    /// Its ends of links, which may no longer hold.
    pub fn rules(&self) -> &[Rule] {
        &self.0.rules
    }

    pub fn rule_for(&self, target: &[u8]) -> Option<&Rule> {
        self.rules().iter().find(|rule| *rule.target == *target)
    }

    /// They may begin with samples from before [`Self::retained_from`].
    pub fn chunks(&self) -> impl ExactSizeIterator<Item = &Chunk> {
        self.0.history.chunks()
    }

    /// Reads do not see samples before this time.
    pub fn retained_from(&self) -> u64 {
        self.0.history.retained_from(self.0.options.retention)
    }

    /// Those that reads see.
    pub fn samples(&self) -> impl Iterator<Item = Sample> {
        self.view().samples(0..=u64::MAX, Direction::Forward)
    }

    /// How many of them there are.
    pub fn sample_count(&self) -> usize {
        let from = self.retained_from();
        let hidden = |chunk: &Chunk| {
            if chunk.last().time < from {
                return chunk.len();
            }
            chunk.samples().take_while(|sample| sample.time < from).count()
        };
        let early = self.chunks().take_while(|chunk| chunk.first().time < from);
        self.0.history.len() - early.map(hidden).sum::<usize>()
    }

    pub fn last(&self) -> Option<Sample> {
        self.0.history.last()
    }

    /// `aggregators` are for a query with an aggregation. `latest` counts as a further sample.
    pub fn query<'a>(
        &'a self,
        query: &'a Query,
        aggregators: &[Aggregator],
        latest: Option<Sample>,
    ) -> Rows<'a> {
        Rows::new(self.view(), query, aggregators, latest)
    }

    fn view(&self) -> View<'_> {
        View::new(&self.0.history, self.0.options.retention)
    }
}

/// Changing its samples.
impl TimeSeries {
    pub fn add(
        &mut self,
        mut sample: Sample,
        policy: DuplicatePolicy,
    ) -> Result<Updates, Rejection> {
        self.admit(sample, policy)?;
        let Series { options, rules, history, .. } = &mut *self.0;
        let later = history.last().filter(|last| last.time >= sample.time);
        if let Some(old) = later.and_then(|_| history.value_at(sample.time)) {
            sample.value = policy.settle(old, sample.value).ok_or(Rejection::Duplicate)?;
        }
        history.put(sample, options);
        let view = View::new(history, options.retention);
        let follow = |rule: &mut Rule| {
            let update = match later {
                Some(last) => rule.inserted(view, sample.time, last.time),
                None => rule.appended(sample),
            };
            update.map(|update| (rule.target.clone(), update))
        };
        Ok(rules.iter_mut().filter_map(follow).collect())
    }

    /// Also returns how many samples went, hidden ones included.
    pub fn delete(&mut self, span: &Span) -> (usize, Updates) {
        let Series { options, rules, history, .. } = &mut *self.0;
        let mut updates = Vec::new();
        let Some(last) = history.last().filter(|_| !span.is_empty()) else { return (0, updates) };
        let count = history.delete(span, options);
        let view = View::new(history, options.retention);
        for rule in rules {
            let of_rule = rule.deleted(view, span, last.time);
            updates.extend(of_rule.into_iter().map(|update| (rule.target.clone(), update)));
        }
        (count, updates)
    }

    /// Follows a change to its source, and tells whether that changed it. A target has no rules.
    pub fn apply(&mut self, update: &Update) -> bool {
        if let Update::Closed(sample) = update
            && self.admit(*sample, DuplicatePolicy::Last).is_err()
        {
            return false;
        }
        let Series { options, history, .. } = &mut *self.0;
        match update {
            Update::Closed(sample) | Update::Revised(sample) => {
                history.put(*sample, options);
                true
            }
            Update::Deleted(span) => history.delete(span, options) > 0,
        }
    }

    fn admit(&self, sample: Sample, policy: DuplicatePolicy) -> Result<(), Rejection> {
        if sample.time < self.retained_from() {
            return Err(Rejection::BeforeRetention);
        }
        let SeriesOptions { ignored_time, ignored_difference, .. } = self.0.options;
        let is_close = |last: &Sample| {
            sample.time.checked_sub(last.time).is_some_and(|gap| gap <= ignored_time)
                && (sample.value - last.value).abs() <= ignored_difference
        };
        match self.last().filter(|last| policy == DuplicatePolicy::Last && is_close(last)) {
            Some(last) => Err(Rejection::Ignored(last.time)),
            None => Ok(()),
        }
    }
}

/// Changing the rest.
impl TimeSeries {
    /// The encoding stays as it is.
    pub fn set_options(&mut self, options: SeriesOptions) -> Result<(), InvalidSeries> {
        if !SeriesOptions::is_chunk_size(options.chunk_size) {
            return Err(InvalidSeries::ChunkSize);
        }
        self.0.options = SeriesOptions { encoding: self.0.options.encoding, ..options };
        Ok(())
    }

    pub fn set_source(&mut self, source: Option<Name>) {
        self.0.source = source;
    }

    /// In place of any rule with the same target.
    pub fn add_rule(&mut self, rule: Rule) {
        self.remove_rule(&rule.target);
        self.0.rules.push(rule);
    }

    pub fn remove_rule(&mut self, target: &[u8]) {
        self.0.rules.retain(|rule| *rule.target != *target);
    }

    /// A target has been renamed, perhaps over another.
    pub fn retarget(&mut self, old: &[u8], new: &[u8]) {
        self.remove_rule(new);
        for rule in self.0.rules.iter_mut().filter(|rule| *rule.target == *old) {
            rule.target = new.into();
        }
    }

    /// Forgets its source and its rules.
    pub fn unlink(&mut self) {
        self.0.source = None;
        self.0.rules = Vec::new();
    }

    pub(crate) fn set_name(&mut self, name: &[u8]) {
        if *self.0.name != *name {
            self.0.name = name.into();
        }
    }

    /// Only for the index of labels, which must follow.
    pub(crate) fn set_labels(&mut self, labels: Vec<Label>) {
        self.0.labels = labels;
    }
}
