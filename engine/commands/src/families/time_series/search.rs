//! The commands that find series by their labels. Their arguments name no key, so they check the
//! user's key patterns themselves.

use std::collections::{BTreeMap, BTreeSet};

use amber_resp::Reply;
use amber_store::types::time_series::{
    Accumulator, Aggregator, Direction, Label, Matcher, Name, Rows, Sample,
};

use super::merge::Merge;
use super::output::{
    begin_entries, begin_entry, check_promised, reply_array, reply_labels, reply_row, reply_rows,
    reply_sample, value_of,
};
use super::range::Source;
use super::request::{RangeRequest, parse_matchers};
use super::{after, peek};
use crate::families::limits::ReplyRoom;
use crate::families::prelude::*;

pub(super) fn queryindex(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let keys = readable_matches(cx, args, &parse_matchers(&args[1..])?);
    cx.reply.set(keys.len());
    keys.iter().for_each(|key| cx.reply.bulk(key));
    Ok(())
}

pub(super) fn querylabels(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (name, words) = match (Keyword::new(args[1]).as_bytes(), &args[2..]) {
        (b"LABELS", words) => (None, words),
        (b"VALUES", [name, words @ ..]) => (Some(*name), words),
        (b"VALUES", []) => return Err(Error::arity(cx.command.name)),
        _ => return Err(Error::fixed("ERR TSDB: unknown subtype, must be one of LABELS|VALUES")),
    };
    let matchers = match words {
        [] => Vec::new(),
        [word, ..] if !word.eq_ignore_ascii_case(b"FILTER") => {
            return Err(Error::fixed("ERR TSDB: unknown argument, expected FILTER"));
        }
        [_] => return Err(Error::fixed("ERR TSDB: FILTER given with no filter expressions")),
        [_, filter @ ..] => parse_matchers(filter)?,
    };
    let mut texts = BTreeSet::new();
    for key in readable_matches(cx, args, &matchers) {
        let labels = peek(&mut cx.db, &key).into_iter().flat_map(|series| series.labels());
        texts.extend(labels.filter_map(|label| match name {
            Some(name) => (*label.name == *name).then(|| label.value.clone()),
            None => Some(label.name.clone()),
        }));
    }
    cx.reply.set(texts.len());
    texts.iter().for_each(|text| cx.reply.bulk(text));
    Ok(())
}

pub(super) fn mget(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let request = RangeRequest::parse([b"-", b"+"], &args[1..], Direction::Forward, 1)?;
    let matchers = parse_matchers(request.filter.ok_or_else(|| Error::arity(cx.command.name))?)?;
    let room = ReplyRoom::of(cx);
    let keys = all_matches(cx, args, &matchers)?;
    let sources = Source::read_all(&mut cx.db, &as_words(&keys), request.wants_latest)?;
    begin_entries(cx.reply, sources.len());
    for Source { series, latest } in sources {
        room.check(cx.reply)?;
        begin_entry(cx.reply, series.name(), 2);
        reply_labels(cx.reply, series.labels(), request.labels);
        reply_sample(cx.reply, latest.or(series.last()));
    }
    Ok(())
}

pub(super) fn mrange(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    ranges(cx, args, Direction::Forward)
}

pub(super) fn mrevrange(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    ranges(cx, args, Direction::Backward)
}

fn ranges(cx: &mut Context<'_>, args: Args<'_>, direction: Direction) -> Outcome {
    let request = RangeRequest::parse([args[1], args[2]], &args[3..], direction, 1)?;
    let words = request.filter.ok_or(Error::fixed("ERR TSDB: missing FILTER argument"))?;
    let grouping = after(words, "GROUPBY");
    let filter = &words[..words.len() - grouping.map_or(0, |rest| rest.len() + 1)];
    if filter.is_empty() {
        return Err(Error::fixed("ERR TSDB: missing labels for filter argument"));
    }
    let matchers = parse_matchers(filter)?;
    let grouping =
        grouping.map(|words| Grouping::parse(words, &request, cx.command.name)).transpose()?;
    let room = ReplyRoom::of(cx);
    let keys = all_matches(cx, args, &matchers)?;
    let sources = Source::read_all(&mut cx.db, &as_words(&keys), request.wants_latest)?;
    let answers = Vec::from_iter(sources.iter().map(|source| source.rows(&request, 0)));
    check_promised(room, &answers, request.count)?;
    match grouping {
        Some(grouping) => grouping.reply(cx.reply, room, &request, &sources, answers),
        None => reply_each(cx.reply, room, &request, &sources, answers),
    }
}

fn reply_each(
    reply: &mut Reply,
    room: ReplyRoom,
    request: &RangeRequest<'_>,
    sources: &[Source<'_>],
    answers: Vec<Rows<'_>>,
) -> Outcome {
    let header = reply.defer();
    let mut count = 0;
    for (Source { series, .. }, rows) in sources.iter().zip(answers) {
        let start = reply.bytes().len();
        begin_entry(reply, series.name(), if reply.is_resp3() { 3 } else { 2 });
        reply_labels(reply, series.labels(), request.labels);
        if reply.is_resp3() {
            reply_named_list(
                reply,
                "aggregators",
                request.aggregators(0).iter().map(|it| it.name()),
            );
        }
        if reply_rows(reply, room, rows, request.count)? == 0 && request.excludes_empty {
            reply.bytes_mut().truncate(start);
        } else {
            count += 1;
        }
    }
    reply.finish(header, begin_entries, count);
    Ok(())
}

/// `GROUPBY label REDUCE reducer`.
struct Grouping<'a> {
    label: &'a [u8],
    reducer: Aggregator,
}

impl<'a> Grouping<'a> {
    fn parse(words: Args<'a>, request: &RangeRequest<'_>, command: &str) -> Result<Self, Error> {
        let (label, reducer) = match *words {
            [label, word, reducer] if word.eq_ignore_ascii_case(b"REDUCE") => (label, reducer),
            _ => return Err(Error::arity(command)),
        };
        let reducer = match Aggregator::named(reducer) {
            None | Some(Aggregator::First | Aggregator::Last | Aggregator::Twa) => {
                return Err(Error::fixed("ERR TSDB: Invalid reducer type"));
            }
            Some(reducer) => reducer,
        };
        if request.excludes_empty {
            return Err(Error::fixed("ERR TSDB: EXCLUDEEMPTY is not allowed with GROUPBY"));
        }
        if request.aggregators(0).len() > 1 {
            let text = "ERR TSDB: GROUPBY is not allowed when multiple aggregators are specified";
            return Err(Error::fixed(text));
        }
        Ok(Self { label, reducer })
    }

    fn reply(
        &self,
        reply: &mut Reply,
        room: ReplyRoom,
        request: &RangeRequest<'_>,
        sources: &[Source<'_>],
        answers: Vec<Rows<'_>>,
    ) -> Outcome {
        let mut groups = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
        for (Source { series, .. }, rows) in sources.iter().zip(answers) {
            if let Some(value) = value_of(series.labels(), self.label) {
                let (keys, answers) = groups.entry(value).or_default();
                keys.push(&**series.name());
                answers.push(rows);
            }
        }
        begin_entries(reply, groups.len());
        for (value, (keys, answers)) in groups {
            self.begin_group(reply, request, value, &keys);
            let mut merge = Merge::new(answers, request.query.direction);
            reply_array(reply, room, request.count, |reply| {
                let Sample { time, value } = self.reduce_next(&mut merge)?;
                reply_row(reply, time, &[value]);
                Some(())
            })?;
        }
        Ok(())
    }

    /// RESP2 tells in labels what RESP3 has parts for.
    fn begin_group(
        &self,
        reply: &mut Reply,
        request: &RangeRequest<'_>,
        value: &[u8],
        keys: &[&[u8]],
    ) {
        let name = [self.label, b"=", value].concat();
        let own = Label::new(self.label, value);
        if reply.is_resp3() {
            begin_entry(reply, &name, 4);
            reply_labels(reply, &[own], request.labels);
            reply_named_list(reply, "reducers", [self.reducer.name()].into_iter());
            reply_named_list(reply, "sources", keys.iter());
        } else {
            let reducer = Label::new(b"__reducer__", self.reducer.name().as_bytes());
            let sources = Label::new(b"__source__", &keys.join(&b','));
            begin_entry(reply, &name, 2);
            reply_labels(reply, &[own, reducer, sources], request.labels);
        }
    }

    fn reduce_next(&self, merge: &mut Merge<'_>) -> Option<Sample> {
        let mut accumulator = Accumulator::new(self.reducer);
        let time =
            merge.next_time(|_, values| accumulator.add(Sample { time: 0, value: values[0] }))?;
        let has_value = accumulator.has_sample() || self.reducer.is_count();
        Some(Sample { time, value: if has_value { accumulator.value() } else { f64::NAN } })
    }
}

fn reply_named_list(
    reply: &mut Reply,
    name: &str,
    items: impl ExactSizeIterator<Item: AsRef<[u8]>>,
) {
    reply.map(1);
    reply.bulk(name);
    reply.bulks(items);
}

/// Leaves out the series that the user may not read.
fn readable_matches(cx: &mut Context<'_>, args: Args<'_>, matchers: &[Matcher<'_>]) -> Vec<Name> {
    let mut keys = cx.db.labelled(matchers);
    keys.retain(|key| cx.may_read_key(args, key));
    keys
}

/// Refuses if the user may not read one of them, as figures without it would mislead.
fn all_matches(
    cx: &mut Context<'_>,
    args: Args<'_>,
    matchers: &[Matcher<'_>],
) -> Result<Vec<Name>, Error> {
    let keys = cx.db.labelled(matchers);
    if !keys.iter().all(|key| cx.may_read_key(args, key)) {
        return Err(Error::fixed(
            "NOPERM TSDB: current user doesn't have read permission to one or more keys that match \
             the specified filter",
        ));
    }
    Ok(keys)
}

fn as_words(keys: &[Name]) -> Vec<&[u8]> {
    keys.iter().map(|key| &**key).collect()
}
