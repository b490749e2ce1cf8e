//! Reading a range of a series, as samples or as buckets. Rows are made one at a time.

use std::iter::Peekable;

use super::accumulator::between;
use super::buckets::Bucket;
use super::history::{History, Samples};
use super::{Accumulator, Aggregator, Buckets, Direction, Sample, Span};

#[derive(Debug, Clone)]
pub struct Query {
    pub span: Span,
    pub direction: Direction,
    pub filter: SampleFilter,
    pub aggregation: Option<Aggregation>,
}

#[derive(Debug, Clone, Default)]
pub struct SampleFilter {
    /// In ascending order.
    pub times: Option<Vec<u64>>,
    pub values: Option<std::ops::RangeInclusive<f64>>,
}

impl SampleFilter {
    fn passes(&self, sample: Sample) -> bool {
        self.values.as_ref().is_none_or(|values| values.contains(&sample.value))
            && self.times.as_ref().is_none_or(|times| times.binary_search(&sample.time).is_ok())
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Aggregation {
    pub buckets: Buckets,
    pub time: BucketTime,
    /// Whether buckets without a sample are rows too.
    pub shows_empty: bool,
}

/// Which of its times stands for a bucket.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BucketTime {
    Start,
    Middle,
    End,
}

/// The samples of a series that a reader sees.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    history: &'a History,
    retained_from: u64,
    filter: Option<&'a SampleFilter>,
    /// One more, after all that are stored.
    latest: Option<Sample>,
}

impl<'a> View<'a> {
    pub(super) fn new(history: &'a History, retention: u64) -> Self {
        let retained_from = history.retained_from(retention);
        Self { history, retained_from, filter: None, latest: None }
    }

    pub(super) fn last(self) -> Option<Sample> {
        self.history.last()
    }

    pub(super) fn samples(self, span: Span, direction: Direction) -> Samples<'a> {
        let times = self.filter.and_then(|filter| filter.times.as_deref()).unwrap_or_default();
        let from = self.retained_from.max(*span.start()).max(times.first().copied().unwrap_or(0));
        let to = times.last().copied().unwrap_or(u64::MAX).min(*span.end());
        let stored = self.history.samples(from..=to, direction);
        let Some(filter) = self.filter else { return stored };
        let latest = self.latest.filter(|latest| span.contains(&latest.time));
        let (before, after) = direction.order(None, latest);
        Box::new(before.into_iter().chain(stored).chain(after).filter(|&at| filter.passes(at)))
    }

    /// The nearest samples before and after `span` that are not NaN.
    pub(super) fn numbers_around(self, span: &Span) -> (Option<Sample>, Option<Sample>) {
        let nearest = |span, direction| self.numbers(span, direction).next();
        let before =
            span.start().checked_sub(1).and_then(|to| nearest(0..=to, Direction::Backward));
        let after = span.end().checked_add(1);
        (before, after.and_then(|from| nearest(from..=u64::MAX, Direction::Forward)))
    }

    fn numbers(self, span: Span, direction: Direction) -> Samples<'a> {
        Box::new(self.samples(span, direction).filter(|sample| !sample.value.is_nan()))
    }
}

/// The answer to a [`Query`]: times, each with one value or one for each aggregator.
pub struct Rows<'a> {
    samples: Peekable<Samples<'a>>,
    walk: Option<Box<BucketWalk<'a>>>,
    values: Vec<f64>,
}

impl<'a> Rows<'a> {
    pub(super) fn new(
        mut view: View<'a>,
        query: &'a Query,
        aggregators: &[Aggregator],
        latest: Option<Sample>,
    ) -> Self {
        view.filter = Some(&query.filter);
        view.latest = latest.filter(|at| view.last().is_none_or(|last| last.time < at.time));
        let samples = view.samples(query.span.clone(), query.direction).peekable();
        let walk = query.aggregation.filter(|_| !query.span.is_empty());
        let walk = walk.map(|how| Box::new(BucketWalk::new(view, query, how, aggregators)));
        let width = if query.aggregation.is_some() { aggregators.len() } else { 1 };
        Self { samples, walk, values: vec![f64::NAN; width] }
    }

    /// Goes to the next row, and returns its time.
    pub fn advance(&mut self) -> Option<u64> {
        if let Some(walk) = &mut self.walk {
            return walk.next_row(&mut self.samples, &mut self.values);
        }
        let sample = self.samples.next()?;
        self.values[0] = sample.value;
        Some(sample.time)
    }

    /// Those of the current row.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// How many rows are left if empty buckets are shown, which the data does not bound; else 0.
    pub fn promised(&self) -> u64 {
        self.walk.as_ref().and_then(|walk| walk.remaining).map_or(0, |(_, count)| count)
    }
}

/// Goes through the buckets of a query. Going backward is going forward in mirrored time: the
/// accumulators get each sample's [`Direction::position`], and `first` and `last` change places.
struct BucketWalk<'a> {
    view: View<'a>,
    query: &'a Query,
    how: Aggregation,
    accumulators: Vec<Accumulator>,
    /// If empty buckets are shown: the next one, and how many are left.
    remaining: Option<(Bucket, u64)>,
    /// Where `twa` draws a line from, into the next bucket that has samples.
    lead_in: Option<Sample>,
    /// The first number beyond the query's span.
    beyond: Option<Sample>,
    /// The last number that has been passed, and those to come, which an empty bucket lies between.
    behind: Option<Sample>,
    ahead: Option<Peekable<Samples<'a>>>,
}

impl<'a> BucketWalk<'a> {
    fn new(view: View<'a>, query: &'a Query, how: Aggregation, aggregators: &[Aggregator]) -> Self {
        let Query { span, direction, .. } = query;
        let looks_around = how.shows_empty || aggregators.contains(&Aggregator::Twa);
        let (before, after) = if looks_around { view.numbers_around(span) } else { (None, None) };
        let mut remaining = None;
        if how.shows_empty {
            // Buckets reach to an end of the span only if the series goes on beyond it.
            let edge = |direction| view.samples(span.clone(), direction).next().map(|at| at.time);
            let from = before.map(|_| *span.start()).or_else(|| edge(Direction::Forward));
            let to = after.map(|_| *span.end()).or_else(|| edge(Direction::Backward));
            remaining = from.zip(to).map(|(from, to)| {
                let (first, last) =
                    direction.order(how.buckets.around(from), how.buckets.around(to));
                (first, first.count_to(last))
            });
        }
        let (behind, beyond) = direction.order(before, after);
        let accumulators = aggregators.iter().map(|&aggregator| mirrored(aggregator, *direction));
        Self {
            view,
            query,
            how,
            accumulators: accumulators.map(Accumulator::new).collect(),
            remaining,
            lead_in: behind,
            beyond,
            behind,
            ahead: None,
        }
    }

    fn next_row(&mut self, samples: &mut Peekable<Samples<'_>>, values: &mut [f64]) -> Option<u64> {
        let bucket = loop {
            let bucket = self.next_bucket(samples)?;
            self.accumulate(bucket, samples);
            if self.how.shows_empty || self.accumulators.iter().any(Accumulator::has_sample) {
                break bucket;
            }
        };
        for (place, value) in values.iter_mut().enumerate() {
            let accumulator = self.accumulators[place];
            *value = match mirrored(accumulator.aggregator(), self.query.direction) {
                _ if accumulator.has_sample() => accumulator.value(),
                Aggregator::First => f64::NAN,
                Aggregator::Last => self.neighbours(bucket).0.map_or(f64::NAN, |at| at.value),
                Aggregator::Twa => self.mean_of_gap(bucket),
                _ => accumulator.value(),
            };
        }
        let time = match self.how.time {
            BucketTime::Start => bucket.start(),
            BucketTime::Middle => bucket.middle(),
            BucketTime::End => bucket.end(),
        };
        Some(time.min(i64::MAX as u64))
    }

    fn next_bucket(&mut self, samples: &mut Peekable<Samples<'_>>) -> Option<Bucket> {
        if !self.how.shows_empty {
            return samples.peek().map(|sample| self.how.buckets.around(sample.time));
        }
        let (bucket, count) = self.remaining.filter(|&(_, count)| count > 0)?;
        self.remaining = Some((bucket.next(self.query.direction), count - 1));
        Some(bucket)
    }

    fn accumulate(&mut self, bucket: Bucket, samples: &mut Peekable<Samples<'_>>) {
        let direction = self.query.direction;
        let placed = |sample: Sample| Sample { time: direction.position(sample.time), ..sample };
        let (from, to) = self.ends_of(bucket);
        let (start, end) = direction.order(direction.position(from), direction.position(to));
        for accumulator in &mut self.accumulators {
            accumulator.begin(start, end, self.lead_in.map(placed));
        }
        let span = bucket.span();
        while let Some(sample) = samples.next_if(|sample| span.contains(&sample.time)) {
            self.accumulators.iter_mut().for_each(|accumulator| accumulator.add(placed(sample)));
            if !sample.value.is_nan() {
                self.behind = Some(sample);
            }
            self.lead_in = self.behind.filter(|behind| span.contains(&behind.time));
        }
        let next = samples.peek().copied().or(self.beyond).map(placed);
        for accumulator in &mut self.accumulators {
            accumulator.end(next);
        }
    }

    /// As far as they lie within the query's span.
    fn ends_of(&self, bucket: Bucket) -> (u64, u64) {
        let span = &self.query.span;
        (bucket.start().max(*span.start()), bucket.end().min(*span.end()))
    }

    /// The numbers before and after a bucket that has none.
    fn neighbours(&mut self, bucket: Bucket) -> (Option<Sample>, Option<Sample>) {
        let Query { span, direction, .. } = self.query;
        let ahead = self
            .ahead
            .get_or_insert_with(|| self.view.numbers(span.clone(), *direction).peekable());
        let reached = direction.position(bucket.start());
        while ahead.next_if(|sample| direction.position(sample.time) < reached).is_some() {}
        direction.order(self.behind, ahead.peek().copied().or(self.beyond))
    }

    fn mean_of_gap(&mut self, bucket: Bucket) -> f64 {
        let (Some(before), Some(after)) = self.neighbours(bucket) else { return f64::NAN };
        let (from, to) = self.ends_of(bucket);
        (between(before, after, from).value + between(before, after, to).value) / 2.0
    }
}

fn mirrored(aggregator: Aggregator, direction: Direction) -> Aggregator {
    match (aggregator, direction) {
        (Aggregator::First, Direction::Backward) => Aggregator::Last,
        (Aggregator::Last, Direction::Backward) => Aggregator::First,
        _ => aggregator,
    }
}
