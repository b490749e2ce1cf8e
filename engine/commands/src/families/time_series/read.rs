//! The newest samples of one series: `TS.GET`, and `TS.READ`, which can wait for them.

use amber_store::types::time_series::{Direction, Query, SampleFilter, TimeSeries};
use amber_time::Uptime;

use super::output::{reply_rows, reply_sample};
use super::{found, links, natural};
use crate::args::OwnedArgs;
use crate::blocking::{Wait, Wants};
use crate::families::limits::ReplyRoom;
use crate::families::prelude::*;
use crate::origin::Origin;

pub(super) fn get(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let latest = match args[2..] {
        [] => None,
        [word] if word.eq_ignore_ascii_case(b"LATEST") => links::latest_of(&mut cx.db, args[1]),
        [_] => return Err(Error::fixed("ERR TSDB: wrong 3rd argument")),
        _ => return Err(Error::arity(cx.command.name)),
    };
    let last = found(cx.db.read_as::<TimeSeries>(args[1]))?.last();
    reply_sample(cx.reply, latest.or(last));
    Ok(())
}

struct ReadOptions {
    most: usize,
    /// How many samples to wait for, and until when.
    wait: Option<(usize, Option<Uptime>)>,
}

pub(super) fn read(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let key = args[1];
    let options = ReadOptions::parse(cx, &args[3..])?;
    let series = cx.db.read_as::<TimeSeries>(key)?;
    let last = series.and_then(TimeSeries::last).map(|last| last.time);
    let from = match args[2] {
        b"-" => 0,
        b"+" => last.unwrap_or(0),
        b"$" => last.map_or(0, |time| time.saturating_add(1)),
        word => args::unsigned(word).ok_or(Error::fixed("TSDB: invalid timestamp"))?,
    };
    let query = Query {
        span: from..=u64::MAX,
        direction: Direction::Forward,
        filter: SampleFilter::default(),
        aggregation: None,
    };
    if let Some((least, deadline)) = options.wait {
        let is_over = match series {
            Some(series) => {
                let mut rows = series.query(&query, &[], None);
                (0..least).all(|_| rows.advance().is_some())
            }
            // It has been deleted during the wait.
            None => cx.origin == Origin::Retry,
        };
        let from = from.to_string();
        let again = [&[args[0], key, from.as_bytes()], &args[3..]].concat();
        let wait = Wait::Keys(OwnedArgs::new(&[key]), Wants::AnyChange);
        if !is_over && cx.block(&again, wait, deadline) {
            return Ok(());
        }
    }
    let room = ReplyRoom::of(cx);
    match super::peek(&mut cx.db, key) {
        Some(series) => {
            _ = reply_rows(cx.reply, room, series.query(&query, &[], None), options.most)?
        }
        None => cx.reply.array(0),
    }
    Ok(())
}

impl ReadOptions {
    fn parse(cx: &Context<'_>, words: Args<'_>) -> Result<Self, Error> {
        let positive = |word: &[u8], error| {
            natural(word)
                .filter(|&count| count > 0)
                .map(|count| count as usize)
                .ok_or(Error::fixed(error))
        };
        let malformed = || Error::arity(cx.command.name);
        let mut parsed = Self { most: usize::MAX, wait: None };
        let mut words = Options::new(words);
        while let Some(keyword) = words.keyword() {
            match keyword.as_bytes() {
                b"BLOCK" => {
                    let Some(&[millis, least]) = words.values(2) else { return Err(malformed()) };
                    let error =
                        Error::fixed("TSDB: BLOCK milliseconds must be a non-negative integer");
                    let deadline =
                        args::deadline_in_millis(millis, cx.shared.now).or(Err(error))?;
                    let least =
                        positive(least, "TSDB: BLOCK min_count must be a positive integer")?;
                    parsed.wait = Some((least, deadline));
                }
                b"MAX_COUNT" => {
                    let word = words.value().map_err(|_| malformed())?;
                    parsed.most = positive(word, "TSDB: MAX_COUNT must be a positive integer")?;
                }
                _ => return Err(malformed()),
            }
        }
        if parsed.wait.is_some_and(|(least, _)| least > parsed.most) {
            return Err(Error::fixed("TSDB: BLOCK min_count must be <= MAX_COUNT"));
        }
        Ok(parsed)
    }
}
