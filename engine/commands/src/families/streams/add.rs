//! Adding an entry, and setting the ID that the next one must follow.

use amber_store::Millis;
use amber_store::types::stream::{Stream, StreamId, fits_in_node};

use super::common::{adjusted, write_stream};
use super::idempotency::Identity;
use super::ids::{self, IdText};
use super::output::write_id;
use super::trim::{Trim, TrimOptions};
use crate::families::prelude::*;

#[derive(Clone, Copy, PartialEq, Eq)]
enum NewId {
    /// `*`
    Now,
    /// `ms-*`
    NextIn(u64),
    Given(StreamId),
}

impl NewId {
    fn parse(arg: &[u8]) -> Result<Self, Error> {
        match arg {
            b"*" => Ok(Self::Now),
            [ms @ .., b'-', b'*'] => ids::number(ms).map(Self::NextIn),
            _ => ids::exact(arg).map(Self::Given),
        }
    }

    fn after(self, last: StreamId, now: Millis) -> Result<StreamId, Error> {
        let next = last.next().ok_or(Error::fixed(
            "ERR The stream has exhausted the last possible ID, unable to add more items",
        ))?;
        match self {
            Self::Now => Ok(next.max(StreamId { ms: now as u64, seq: 0 })),
            Self::NextIn(ms) if ms >= next.ms => Ok(next.max(StreamId { ms, seq: 0 })),
            Self::Given(id) if id >= next => Ok(id),
            _ => Err(Error::fixed(
                "ERR The ID specified in XADD is equal or smaller than the target stream top item",
            )),
        }
    }
}

struct Addition<'a> {
    id: NewId,
    /// The fields, each followed by its value.
    words: Args<'a>,
    may_create: bool,
    trim: Option<Trim>,
    identity: Option<Identity<'a>>,
}

impl<'a> Addition<'a> {
    fn parse(cx: &Context<'_>, args: Args<'a>) -> Result<Self, Error> {
        let (mut trim, mut may_create, mut identity) = (TrimOptions::default(), true, None);
        let mut options = Options::new(&args[2..]);
        let id = loop {
            let word = options.value().map_err(|_| Error::arity("xadd"))?;
            let keyword = Keyword::new(word);
            if keyword.as_bytes() == b"NOMKSTREAM" {
                may_create = false;
            } else if !trim.take(keyword, &mut options)?
                && !Identity::take(&mut identity, keyword, &mut options)?
            {
                break NewId::parse(word)?;
            }
        };
        // A log has the ID that was generated.
        if identity.is_some() && id != NewId::Now && !cx.is_replay() {
            return Err(Error::fixed(
                "ERR syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs",
            ));
        }
        trim.refuse_lone_limit(cx)?;
        let (trim, words) = (trim.finish(cx)?, options.rest());
        if words.is_empty() || !words.len().is_multiple_of(2) {
            return Err(Error::arity("xadd"));
        }
        if id == NewId::Given(StreamId::ZERO) {
            return Err(Error::fixed("ERR The ID specified in XADD must be greater than 0-0"));
        }
        if !fits_in_node(words) {
            return Err(Error::fixed("ERR Elements are too large to be stored"));
        }
        Ok(Self { id, words, may_create, trim, identity })
    }
}

pub(super) fn xadd(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let Addition { id, words, may_create, trim, identity } = Addition::parse(cx, args)?;
    let (key, now, limits) = (args[1], cx.db.now(), cx.db.limits());
    // Redis logs the duplicates that it suppressed, and they alone keep their `*`.
    let was_suppressed = identity.is_some() && id == NewId::Now && cx.is_replay();
    let stream = match may_create {
        true => Some(cx.db.write_or_create::<Stream>(key)?.parts_mut()),
        false => write_stream(&mut cx.db, key)?,
    };
    let Some(stream) = stream.filter(|_| !was_suppressed) else {
        cx.reply.null();
        return Ok(());
    };
    let identity = identity.map(|identity| (identity.producer, identity.key(words)));
    if let Some((producer, mark)) = identity.as_ref().filter(|_| id == NewId::Now)
        && let Some(original) = stream.producers.recognise(producer, mark, now)
    {
        write_id(cx.reply, original);
        return Ok(());
    }
    let id = id.after(stream.entries.last_id, now)?;
    stream.entries.push(id, words, &limits);
    stream.producers.forget_old(id);

    let text = IdText::new(id);
    let mut logged = Vec::with_capacity(words.len() + 6);
    logged.extend([b"XADD", key]);
    if let Some((producer, mark)) = &identity {
        stream.producers.record(producer, mark, id);
        logged.extend([b"IDMP", *producer, mark]);
    }
    logged.push(text.as_ref());
    logged.extend(words);
    cx.log.instead(&logged);
    cx.reply.bulk(&text);

    let trimmed = trim.map_or(0, |trim| trim.apply(stream, key, cx.log));
    if identity.is_some() {
        cx.db.expect_newer_version(key);
    }
    cx.changed(key, Class::STREAM, "xadd");
    if trimmed > 0 {
        cx.announce(key, Class::STREAM, "xtrim");
    }
    Ok(())
}

pub(super) fn xsetid(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let too_small = |what: &str, bound: &str| {
        Err(Error::new(format!("ERR The {what} specified in XSETID is smaller than {bound}")))
    };
    let (key, id) = (args[1], ids::exact(args[2])?);
    let (mut options, mut added, mut max_deleted) = (Options::new(&args[3..]), None, None);
    while let Some(keyword) = options.keyword() {
        match keyword.as_bytes() {
            b"ENTRIESADDED" => {
                let count = u64::try_from(args::int(options.value()?)?);
                added = Some(count.or(Err(Error::fixed("ERR entries_added must be positive")))?);
            }
            b"MAXDELETEDID" => {
                max_deleted = Some(ids::exact(options.value()?)?);
                if max_deleted > Some(id) {
                    return too_small("ID", "the provided max_deleted_entry_id");
                }
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    // A primary that writes for Redis 6.2 does not pass the counters on, so they may differ here.
    let is_live = !cx.is_replay();
    let entries = &mut write_stream(&mut cx.db, key)?.ok_or(Error::NO_SUCH_KEY)?.entries;
    if id < entries.max_deleted_id && is_live {
        return too_small("ID", "current max_deleted_entry_id");
    }
    if entries.last().is_some_and(|last| id < last.id) {
        return too_small("ID", "the target stream top item");
    }
    if added.is_some_and(|added| added < entries.len() as u64) {
        return too_small("entries_added", "the target stream length");
    }
    entries.last_id = id;
    entries.added = added.unwrap_or(entries.added);
    entries.max_deleted_id =
        max_deleted.filter(|&id| id != StreamId::ZERO).unwrap_or(entries.max_deleted_id.min(id));
    adjusted(cx, key, "xsetid");
    cx.reply.ok();
    Ok(())
}
