//! Compaction rules: what a change to a series means for the series that sums it up.

use super::buckets::Bucket;
use super::query::View;
use super::{Accumulator, Aggregator, Buckets, Direction, Name, Sample, Span};

#[derive(Debug, Clone, PartialEq)]
pub struct Rule {
    pub target: Name,
    pub buckets: Buckets,
    /// The start of the bucket that is being filled, and that the target does not have yet.
    pub open: Option<u64>,
    /// The samples of that bucket.
    pub accumulator: Accumulator,
}

/// What the owner of a source must pass to [`TimeSeries::apply`](super::TimeSeries::apply) of a target.
#[derive(Debug, Clone, PartialEq)]
pub enum Update {
    /// A later sample has closed this bucket.
    Closed(Sample),
    /// A closed bucket has another value.
    Revised(Sample),
    Deleted(Span),
}

impl Rule {
    pub fn new(target: Name, aggregator: Aggregator, buckets: Buckets) -> Self {
        Self { target, buckets, open: None, accumulator: Accumulator::new(aggregator) }
    }

    /// The open bucket, as far as it has come.
    pub fn latest(&self) -> Option<Sample> {
        Some(Sample { time: self.open?, value: self.accumulator.value() })
    }

    /// The start of the bucket that `time` is in.
    pub fn bucket_start(&self, time: u64) -> u64 {
        self.buckets.around(time).start()
    }

    /// The source has a new last sample.
    pub(super) fn appended(&mut self, sample: Sample) -> Option<Update> {
        let bucket = self.buckets.around(sample.time);
        let mut closed = None;
        if self.open.is_none_or(|start| start < bucket.start()) {
            let lead_in = self.accumulator.end(Some(sample)).filter(|_| self.open.is_some());
            closed = self.latest().filter(|_| self.accumulator.has_sample());
            self.accumulator.begin(bucket.start(), bucket.end(), lead_in);
            self.open = Some(bucket.start());
        }
        self.accumulator.add(sample);
        closed.map(Update::Closed)
    }

    /// The source, whose last sample is at `last`, has a new value at `time`.
    pub(super) fn inserted(&mut self, source: View<'_>, time: u64, last: u64) -> Option<Update> {
        let bucket = self.buckets.around(time);
        if bucket == self.buckets.around(last) {
            self.reopen(source, bucket);
            return None;
        }
        Some(self.revise(source, bucket))
    }

    /// The source, whose last sample was at `old_last`, has lost the samples of `span`.
    pub(super) fn deleted(&mut self, source: View<'_>, span: &Span, old_last: u64) -> Vec<Update> {
        let open = self.buckets.around(old_last);
        let first = self.buckets.around(*span.start());
        let last = self.buckets.around(*span.end());
        let is_closed = |bucket: Bucket| bucket.start() < open.start();
        let mut updates = Vec::new();
        if is_closed(first) {
            if first.end() < last.start() {
                updates.push(Update::Deleted(first.end()..=last.start() - 1));
            }
            updates.push(self.revise(source, first));
        }
        if is_closed(last) {
            updates.extend((last != first).then(|| self.revise(source, last)));
        } else if let Some(sample) = source.last() {
            let bucket = self.buckets.around(sample.time);
            self.reopen(source, bucket);
            updates.extend((bucket != open).then(|| Update::Deleted(bucket.span())));
        } else {
            self.open = None;
            self.accumulator = Accumulator::new(self.accumulator.aggregator());
        }
        updates
    }

    fn reopen(&mut self, source: View<'_>, bucket: Bucket) {
        self.open = Some(bucket.start());
        (self.accumulator, _) = self.recount(source, bucket);
    }

    fn revise(&self, source: View<'_>, bucket: Bucket) -> Update {
        let time = bucket.start();
        match self.recount(source, bucket) {
            (accumulator, true) => Update::Revised(Sample { time, value: accumulator.value() }),
            (_, false) => Update::Deleted(time..=time),
        }
    }

    /// Goes through a bucket again, and tells whether it has a value.
    fn recount(&self, source: View<'_>, bucket: Bucket) -> (Accumulator, bool) {
        let aggregator = self.accumulator.aggregator();
        let span = bucket.span();
        let (lead_in, next) = match aggregator {
            Aggregator::Twa => source.numbers_around(&span),
            _ => (None, None),
        };
        let mut accumulator = Accumulator::new(aggregator);
        accumulator.begin(bucket.start(), bucket.end(), lead_in);
        let mut count = 0;
        for sample in source.samples(span, Direction::Forward) {
            accumulator.add(sample);
            count += 1;
        }
        accumulator.end(next);
        // Redis counts every sample here. Rules run again wherever a log is replayed, so we must too.
        if aggregator == Aggregator::CountNan {
            accumulator.set_count(count);
            return (accumulator, count > 0);
        }
        (accumulator, accumulator.has_sample())
    }
}
