//! Removing a stream's oldest entries, for `XTRIM` and `XADD`.

use amber_store::types::stream::{Keep, StreamId, StreamParts};

use super::common::write_stream;
use super::delete::{References, drop_references};
use super::{ids, journal};
use crate::effects::CommandLog;
use crate::families::prelude::*;

const NO_STRATEGY: Error =
    Error::fixed("ERR syntax error, LIMIT cannot be used without specifying a trimming strategy");
const INEXACT_ONLY: Error =
    Error::fixed("ERR syntax error, LIMIT cannot be used without the special ~ option");

pub(super) fn xtrim(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (key, mut options, mut trim) = (args[1], Options::new(&args[2..]), TrimOptions::default());
    while let Some(keyword) = options.keyword() {
        if !trim.take(keyword, &mut options)? {
            return Err(Error::SYNTAX);
        }
    }
    let trim = trim.finish(cx)?;
    let trim = trim
        .ok_or(Error::fixed("ERR syntax error, XTRIM must be called with a trimming strategy"))?;
    let removed =
        write_stream(&mut cx.db, key)?.map_or(0, |stream| trim.apply(stream, key, cx.log));
    if removed > 0 {
        cx.changed(key, Class::STREAM, "xtrim");
    }
    cx.reply.count(removed);
    Ok(())
}

#[derive(Default)]
pub(super) struct TrimOptions {
    keep: Option<Keep>,
    is_approximate: bool,
    limit: Option<usize>,
    references: Option<References>,
}

impl TrimOptions {
    /// Tells whether `keyword` began an option of trimming, and reads it if so.
    pub(super) fn take(
        &mut self,
        keyword: Keyword,
        options: &mut Options<'_>,
    ) -> Result<bool, Error> {
        let has_value = !options.rest().is_empty();
        match keyword.as_bytes() {
            b"MAXLEN" if has_value => {
                self.keep = Some(Keep::Newest(not_negative(self.threshold(options)?, "MAXLEN")?));
            }
            b"MINID" if has_value => {
                self.keep = Some(Keep::From(ids::exact(self.threshold(options)?)?));
            }
            b"LIMIT" if has_value => self.limit = Some(not_negative(options.value()?, "LIMIT")?),
            _ => return Ok(References::take(&mut self.references, keyword)),
        }
        Ok(true)
    }

    fn threshold<'a>(&mut self, options: &mut Options<'a>) -> Result<&'a [u8], Error> {
        if self.keep.is_some() {
            return Err(Error::fixed(
                "ERR syntax error, MAXLEN and MINID options at the same time are not compatible",
            ));
        }
        if let [b"~" | b"=", _, ..] = options.rest() {
            self.is_approximate = options.value()? == b"~";
        }
        options.value()
    }

    /// `LIMIT 0` without trimming, which `XTRIM` refuses for another reason.
    pub(super) fn refuse_lone_limit(&self, cx: &Context<'_>) -> Outcome {
        let is_lone = self.keep.is_none() && self.limit == Some(0) && !cx.is_replay();
        if is_lone { Err(INEXACT_ONLY) } else { Ok(()) }
    }

    /// `None` if no trimming was asked for.
    pub(super) fn finish(self, cx: &Context<'_>) -> Result<Option<Trim>, Error> {
        let Some(keep) = self.keep else {
            return match self.limit {
                Some(1..) => Err(NO_STRATEGY),
                _ => Ok(None),
            };
        };
        let limit = match (self.limit, self.is_approximate) {
            // Redis logs the exact outcome of a trim, but leaves its LIMIT in.
            _ if cx.is_replay() => usize::MAX,
            (Some(_), false) => return Err(INEXACT_ONLY),
            (Some(0), true) | (None, false) => usize::MAX,
            (Some(limit), true) => limit,
            (None, true) => match cx.db.limits().stream_node_max_entries {
                0 => 10_000,
                per_node => 100 * per_node.min(10_000),
            },
        };
        let references = self.references.unwrap_or_default();
        Ok(Some(Trim { keep, is_approximate: self.is_approximate, limit, references }))
    }
}

fn not_negative(arg: &[u8], option: &str) -> Result<usize, Error> {
    let error = |_| Error::new(format!("ERR The {option} argument must be >= 0."));
    args::int(arg)?.try_into().map_err(error)
}

#[derive(Clone, Copy)]
pub(super) struct Trim {
    keep: Keep,
    /// Only whole nodes need go.
    is_approximate: bool,
    limit: usize,
    references: References,
}

impl Trim {
    /// Trims, logs the outcome, and returns how many entries went.
    pub(super) fn apply(self, stream: &mut StreamParts, key: &[u8], log: &mut CommandLog) -> usize {
        let (oldest, scattered) = match self.references {
            References::Respect => self.acknowledged(stream),
            _ if self.is_approximate => {
                (stream.entries.surplus_in_nodes(self.keep, self.limit), Vec::new())
            }
            _ => (stream.entries.surplus(self.keep), Vec::new()),
        };
        if self.references == References::Drop {
            let ids = Vec::from_iter(stream.entries.iter().take(oldest).map(|entry| entry.id));
            drop_references(stream, &ids, key, log);
        }
        if oldest > 0 {
            stream.entries.trim(oldest);
            journal::trimmed_to(log, key, stream.entries.len());
        }
        for &id in &scattered {
            stream.entries.remove(id);
        }
        journal::deleted(log, key, &scattered);
        oldest + scattered.len()
    }

    /// Chooses among the entries that no group awaits: how many of the very oldest, and which others.
    fn acknowledged(self, stream: &StreamParts) -> (usize, Vec<StreamId>) {
        let (most, kept_from) = match self.keep {
            Keep::Newest(_) => (stream.entries.surplus(self.keep).min(self.limit), None),
            Keep::From(id) => (self.limit, Some(id)),
        };
        let read_by_all = stream.groups.values().map(|group| group.progress.last_delivered).min();
        let read = stream.entries.range(StreamId::ZERO, read_by_all.unwrap_or(StreamId::MAX));
        let ids =
            read.map(|entry| entry.id).take_while(|&id| kept_from.is_none_or(|kept| id < kept));
        let (mut oldest, mut scattered) = (0, Vec::new());
        for (place, id) in ids.enumerate().filter(|&(_, id)| !stream.is_awaited(id)).take(most) {
            if place == oldest {
                oldest += 1;
            } else {
                scattered.push(id);
            }
        }
        (oldest, scattered)
    }
}
