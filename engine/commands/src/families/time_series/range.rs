//! Ranges of series that are named by their keys.

use amber_store::types::time_series::{Direction, Rows, Sample, TimeSeries};
use amber_store::{Db, Stored};

use super::merge::Merge;
use super::output::{check_promised, reply_array, reply_rows, reply_value};
use super::request::RangeRequest;
use super::{found, links, natural};
use crate::families::limits::ReplyRoom;
use crate::families::prelude::*;

/// A series to be read, with the open bucket of its rule if that is wanted.
pub(super) struct Source<'a> {
    pub(super) series: &'a TimeSeries,
    pub(super) latest: Option<Sample>,
}

impl<'a> Source<'a> {
    pub(super) fn read_all(
        db: &'a mut Db<'_>,
        keys: &[&[u8]],
        wants_latest: bool,
    ) -> Result<Vec<Self>, Error> {
        let latest = |key: &&[u8]| wants_latest.then(|| links::latest_of(db, key)).flatten();
        let latest = Vec::from_iter(keys.iter().map(latest));
        let source = |(stored, latest): (Option<Stored<'a>>, _)| {
            Ok(Self { series: found(stored.map(Stored::as_type).transpose())?, latest })
        };
        db.read_many(keys).into_iter().zip(latest).map(source).collect()
    }

    /// With the aggregators of the request's `list`.
    pub(super) fn rows(&self, request: &'a RangeRequest<'_>, list: usize) -> Rows<'a> {
        self.series.query(&request.query, request.aggregators(list), self.latest)
    }
}

pub(super) fn range(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    of_one(cx, args, Direction::Forward)
}

pub(super) fn revrange(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    of_one(cx, args, Direction::Backward)
}

pub(super) fn nrange(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    side_by_side(cx, args, Direction::Forward)
}

pub(super) fn nrevrange(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    side_by_side(cx, args, Direction::Backward)
}

/// `words` begin with the ends of the range.
fn parse_request(
    words: Args<'_>,
    direction: Direction,
    keys: usize,
) -> Result<RangeRequest<'_>, Error> {
    let request = RangeRequest::parse([words[0], words[1]], &words[2..], direction, keys)?;
    if request.filter.is_some() { Err(Error::SYNTAX) } else { Ok(request) }
}

fn of_one(cx: &mut Context<'_>, args: Args<'_>, direction: Direction) -> Outcome {
    let request = parse_request(&args[2..], direction, 1)?;
    let room = ReplyRoom::of(cx);
    let rows =
        Source::read_all(&mut cx.db, &args[1..2], request.wants_latest)?[0].rows(&request, 0);
    check_promised(room, [&rows], request.count)?;
    reply_rows(cx.reply, room, rows, request.count).map(drop)
}

/// Each row has the values of every series, with NaN for one that has no such time.
fn side_by_side(cx: &mut Context<'_>, args: Args<'_>, direction: Direction) -> Outcome {
    let count = natural(args[1]).filter(|&count| count > 0);
    let count = count.ok_or(Error::fixed("ERR TSDB: numkeys must be a positive integer"))?;
    let Some((keys, words @ [_, _, ..])) = args[2..].split_at_checked(count as usize) else {
        return Err(Error::arity(cx.command.name));
    };
    let request = parse_request(words, direction, keys.len())?;
    let room = ReplyRoom::of(cx);
    let sources = Source::read_all(&mut cx.db, keys, request.wants_latest)?;
    let answers = sources.iter().enumerate().map(|(place, source)| source.rows(&request, place));
    let answers = Vec::from_iter(answers);
    check_promised(room, &answers, request.count)?;
    let mut row = Vec::new();
    let mut starts = Vec::new();
    for answer in &answers {
        starts.push(row.len());
        row.extend_from_slice(answer.values());
    }
    let mut merge = Merge::new(answers, direction);
    reply_array(cx.reply, room, request.count, |reply| {
        row.fill(f64::NAN);
        let time = merge.next_time(|place, values| {
            row[starts[place]..][..values.len()].copy_from_slice(values)
        })?;
        reply.array(2);
        reply.int(time.cast_signed());
        reply.array(row.len());
        row.iter().for_each(|&value| reply_value(reply, value));
        Some(())
    })?;
    Ok(())
}
