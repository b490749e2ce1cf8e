//! The arguments of the commands that read ranges, and of those that find series by their labels.

use std::num::NonZeroU64;

use amber_resp::{parse_f64, parse_i64};
use amber_store::types::time_series::{
    Aggregation, Aggregator, BucketTime, Buckets, Direction, Matcher, Query, SampleFilter, Span,
};

use super::natural;
use crate::families::prelude::*;

const MAX_AGGREGATORS: usize = 16;
const MAX_SELECTED_LABELS: usize = 50;
const BAD_AGGREGATION: Error = Error::fixed("ERR TSDB: Couldn't parse AGGREGATION");

pub(super) struct RangeRequest<'a> {
    pub(super) query: Query,
    /// One list for all series, or for `TS.NRANGE` one for each. None without an aggregation.
    aggregators: Vec<Vec<Aggregator>>,
    /// The most rows of each answer.
    pub(super) count: usize,
    pub(super) wants_latest: bool,
    pub(super) labels: ShownLabels<'a>,
    pub(super) excludes_empty: bool,
    /// The words after `FILTER`.
    pub(super) filter: Option<Args<'a>>,
}

#[derive(Clone, Copy)]
pub(super) enum ShownLabels<'a> {
    None,
    All,
    Selected(Args<'a>),
}

impl<'a> RangeRequest<'a> {
    /// `words` are the options after the two `ends`. `AGGREGATION` takes so many `lists` of
    /// aggregators. As in RedisTimeSeries, unknown words are passed over.
    pub(super) fn parse(
        ends: [&[u8]; 2],
        words: Args<'a>,
        direction: Direction,
        lists: usize,
    ) -> Result<Self, Error> {
        let span = parse_span(ends[0], ends[1])?;
        let mut request = Self {
            query: Query { span, direction, filter: SampleFilter::default(), aggregation: None },
            aggregators: Vec::new(),
            count: usize::MAX,
            wants_latest: false,
            labels: ShownLabels::None,
            excludes_empty: false,
            filter: None,
        };
        let mut duration = None;
        let mut alignment = None;
        let mut time = BucketTime::Start;
        let mut shows_empty = false;
        let mut words = Options::new(words);
        while let Some(keyword) = words.keyword() {
            match keyword.as_bytes() {
                b"LATEST" => request.wants_latest = true,
                b"COUNT" => request.count = parse_count(&mut words)?,
                b"FILTER_BY_TS" => request.query.filter.times = Some(parse_times(&mut words)?),
                b"FILTER_BY_VALUE" => request.query.filter.values = Some(parse_values(&mut words)?),
                b"AGGREGATION" => {
                    let names = words.values(lists).ok_or(BAD_AGGREGATION)?;
                    duration = Some(parse_duration(words.value().or(Err(BAD_AGGREGATION))?)?);
                    let parsed = names.iter().map(|list| parse_aggregators(list));
                    request.aggregators = parsed.collect::<Result<_, _>>()?;
                }
                b"ALIGN" => alignment = Some(words.value()?),
                b"BUCKETTIMESTAMP" => time = parse_bucket_time(words.value()?)?,
                b"EMPTY" => shows_empty = true,
                b"WITHLABELS" => request.show(ShownLabels::All)?,
                b"SELECTED_LABELS" => request.show(parse_selected_labels(&mut words)?)?,
                b"EXCLUDEEMPTY" => request.excludes_empty = true,
                b"GROUPBY" => {
                    return Err(Error::fixed("ERR TSDB: GROUPBY should always come after filter"));
                }
                b"FILTER" => {
                    request.filter = Some(words.rest());
                    break;
                }
                _ => {}
            }
        }
        if let Some(duration) = duration {
            let alignment = alignment.map_or(Ok(0), |word| parse_alignment(word, ends))?;
            let buckets = Buckets { duration, alignment };
            request.query.aggregation = Some(Aggregation { buckets, time, shows_empty });
        } else if alignment.is_some() {
            return Err(Error::fixed(
                "ERR TSDB: ALIGN parameter can only be used with AGGREGATION",
            ));
        }
        Ok(request)
    }

    pub(super) fn aggregators(&self, list: usize) -> &[Aggregator] {
        self.aggregators.get(list).map_or(&[], Vec::as_slice)
    }

    fn show(&mut self, labels: ShownLabels<'a>) -> Outcome {
        match (std::mem::replace(&mut self.labels, labels), labels) {
            (ShownLabels::None, _) | (ShownLabels::All, ShownLabels::All) => Ok(()),
            _ => Err(Error::fixed("ERR TSDB: cannot accept WITHLABELS and SELECT_LABELS together")),
        }
    }
}

pub(super) fn parse_span(from: &[u8], to: &[u8]) -> Result<Span, Error> {
    let from = if from == b"-" { Some(0) } else { natural(from) };
    let to = if to == b"+" { Some(i64::MAX as u64) } else { natural(to) };
    let from = from.ok_or(Error::fixed("ERR TSDB: wrong fromTimestamp"))?;
    Ok(from..=to.ok_or(Error::fixed("ERR TSDB: wrong toTimestamp"))?)
}

/// Names with commas between them.
pub(super) fn parse_aggregators(list: &[u8]) -> Result<Vec<Aggregator>, Error> {
    let parse = |(place, name): (usize, &[u8])| match name {
        [] => Err(Error::fixed("ERR TSDB: Empty aggregation type in list")),
        _ if place == MAX_AGGREGATORS => Err(Error::fixed("ERR TSDB: Too many aggregation types")),
        _ => Aggregator::named(name).ok_or(Error::fixed("ERR TSDB: Unknown aggregation type")),
    };
    list.split(|&byte| byte == b',').enumerate().map(parse).collect()
}

pub(super) fn parse_duration(word: &[u8]) -> Result<NonZeroU64, Error> {
    parse_i64(word).ok_or(BAD_AGGREGATION)?;
    let too_short = Error::fixed("ERR TSDB: bucketDuration must be greater than zero");
    natural(word).and_then(NonZeroU64::new).ok_or(too_short)
}

/// At least one of them must name the values that a label has.
pub(super) fn parse_matchers(words: Args<'_>) -> Result<Vec<Matcher<'_>>, Error> {
    let matchers: Option<Vec<_>> = words.iter().map(|word| Matcher::parse(word)).collect();
    let matchers = matchers.ok_or(Error::fixed("ERR TSDB: failed parsing labels"))?;
    if matchers.iter().all(|matcher| matcher.required().is_none()) {
        return Err(Error::fixed("ERR TSDB: please provide at least one matcher"));
    }
    Ok(matchers)
}

fn parse_count(words: &mut Options<'_>) -> Result<usize, Error> {
    let word = words.value().or(Err(Error::fixed("ERR TSDB: COUNT argument is missing")))?;
    match parse_i64(word).ok_or(Error::fixed("ERR TSDB: Couldn't parse COUNT"))? {
        count @ 1.. => Ok(count as usize),
        _ => Err(Error::fixed("ERR TSDB: Invalid COUNT value")),
    }
}

fn parse_times(words: &mut Options<'_>) -> Result<Vec<u64>, Error> {
    let mut times = Vec::from_iter(words.rest().iter().map_while(|word| natural(word)));
    if times.is_empty() {
        return Err(Error::fixed("ERR TSDB: FILTER_BY_TS one or more arguments are missing"));
    }
    words.values(times.len());
    times.sort_unstable();
    Ok(times)
}

fn parse_values(words: &mut Options<'_>) -> Result<std::ops::RangeInclusive<f64>, Error> {
    let Some(&[min, max]) = words.values(2) else {
        return Err(Error::fixed("ERR TSDB: FILTER_BY_VALUE one or more arguments are missing"));
    };
    let min = parse_f64(min).ok_or(Error::fixed("ERR TSDB: Couldn't parse MIN"))?;
    Ok(min..=parse_f64(max).ok_or(Error::fixed("ERR TSDB: Couldn't parse MAX"))?)
}

fn parse_alignment(word: &[u8], [from, to]: [&[u8]; 2]) -> Result<u64, Error> {
    let (time, error) = match Keyword::new(word).as_bytes() {
        b"START" | b"-" => {
            (from, "ERR TSDB: start alignment can only be used with explicit start timestamp")
        }
        b"END" | b"+" => {
            (to, "ERR TSDB: end alignment can only be used with explicit end timestamp")
        }
        _ => (word, "ERR TSDB: unknown ALIGN parameter"),
    };
    natural(time).ok_or(Error::fixed(error))
}

fn parse_bucket_time(word: &[u8]) -> Result<BucketTime, Error> {
    match Keyword::new(word).as_bytes() {
        b"START" | b"-" => Ok(BucketTime::Start),
        b"MID" | b"~" => Ok(BucketTime::Middle),
        b"END" | b"+" => Ok(BucketTime::End),
        _ => Err(Error::fixed("ERR TSDB: unknown BUCKETTIMESTAMP parameter")),
    }
}

fn parse_selected_labels<'a>(words: &mut Options<'a>) -> Result<ShownLabels<'a>, Error> {
    const ENDINGS: [&str; 10] = [
        "AGGREGATION",
        "ALIGN",
        "COUNT",
        "EXCLUDEEMPTY",
        "FILTER",
        "FILTER_BY_TS",
        "FILTER_BY_VALUE",
        "GROUPBY",
        "LATEST",
        "WITHLABELS",
    ];
    let is_label =
        |word: &&&[u8]| !ENDINGS.iter().any(|end| word.eq_ignore_ascii_case(end.as_bytes()));
    match words.rest().iter().take_while(is_label).count() {
        0 => Err(Error::fixed("ERR TSDB: SELECT_LABELS should have at least 1 parameter")),
        count @ ..=MAX_SELECTED_LABELS => {
            Ok(ShownLabels::Selected(words.values(count).unwrap_or_default()))
        }
        _ => Err(Error::fixed("ERR TSDB: reached max size for SELECT_LABELS")),
    }
}
