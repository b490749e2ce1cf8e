//! Reading what is new in several streams, alone or as a group's consumer, and waiting for it.

use std::collections::BTreeMap;
use std::time::Duration;

use amber_resp::Reply;
use amber_store::types::stream::{Entries, Entry, Group, Stream, StreamId};
use amber_store::{Millis, ValueKind};
use amber_time::Uptime;
use bstr::ByteSlice;

use super::common::{count_or_zero, no_key_or_group, read_stream, write_group};
use super::ids::{self, IdText};
use super::journal::Journal;
use super::output::{elapsed, entry_len, write_entries, write_entry, write_entry_with, write_id};
use super::visit::Visit;
use crate::args::OwnedArgs;
use crate::blocking::{Wait, Wants};
use crate::families::limits::ReplyRoom;
use crate::families::prelude::*;
use crate::origin::Origin;
use crate::table::KeyList;

/// After so long, a reader with `CLAIM` looks again in any case.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

#[derive(Default)]
struct Request<'a> {
    keys: Args<'a>,
    /// For each key, where to read from.
    places: Args<'a>,
    /// Zero for no limit.
    count: usize,
    /// With `BLOCK`, when the wait ends, if ever.
    deadline: Option<Option<Uptime>>,
    /// A group and a consumer.
    member: Option<(&'a [u8], &'a [u8])>,
    no_ack: bool,
    /// With `CLAIM`, how long a pending entry must have been idle to be taken over.
    min_idle: Option<Millis>,
}

impl<'a> Request<'a> {
    fn parse(cx: &Context<'_>, args: Args<'a>, in_group: bool) -> Result<Self, Error> {
        let (mut request, mut options) = (Self::default(), Options::new(&args[1..]));
        loop {
            let keyword = options.keyword().ok_or(Error::SYNTAX)?;
            match (keyword.as_bytes(), options.rest().len()) {
                (b"COUNT", _) => request.count = count_or_zero(options.value()?)?,
                (b"BLOCK", _) => {
                    request.deadline =
                        Some(args::deadline_in_millis(options.value()?, cx.shared.now)?);
                }
                (option @ b"GROUP", 2..) | (option @ b"CLAIM", 1..) | (option @ b"NOACK", _)
                    if !in_group =>
                {
                    return Err(Error::new(format!(
                        "ERR The {} option is only supported by XREADGROUP. You called XREAD instead.",
                        option.as_bstr()
                    )));
                }
                (b"GROUP", _) => request.member = Some((options.value()?, options.value()?)),
                (b"NOACK", _) => request.no_ack = true,
                (b"CLAIM", _) => request.min_idle = Some(min_idle(options.value()?)?),
                (b"STREAMS", 1..) => break,
                _ => return Err(Error::SYNTAX),
            }
        }
        let rest = options.rest();
        if !rest.len().is_multiple_of(2) {
            let (name, symbols) =
                (cx.command.name, if in_group { " or '>'" } else { ", '+', or '$'" });
            return Err(Error::new(format!(
                "ERR Unbalanced '{name}' list of streams: for each stream key an ID{symbols} \
                 must be specified."
            )));
        }
        (request.keys, request.places) = rest.split_at(rest.len() / 2);
        Ok(request)
    }

    fn streams(&self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        self.keys.iter().copied().zip(self.places.iter().copied())
    }

    fn limit(&self) -> usize {
        if self.count == 0 { usize::MAX } else { self.count }
    }

    /// Blocks, to run `command` later, or else replies that there is nothing.
    fn wait(&self, cx: &mut Context<'_>, command: Args<'_>, wants: Wants) {
        let block =
            |deadline| cx.block(command, Wait::Keys(OwnedArgs::new(self.keys), wants), deadline);
        if !self.deadline.is_some_and(block) {
            cx.reply.null_array();
        }
    }
}

fn min_idle(arg: &[u8]) -> Result<Millis, Error> {
    match args::int(arg) {
        Ok(millis @ 0..) => Ok(millis),
        Ok(_) => Err(Error::fixed("ERR min-idle-time must be a positive integer")),
        Err(_) => Err(Error::fixed("ERR min-idle-time is not an integer or out of range")),
    }
}

/// A group or a consumer may be called `STREAMS`, so the options have to be walked.
pub(super) fn find_keys(args: Args<'_>) -> KeyList {
    let mut index = 1;
    while let Some(word) = args.get(index) {
        index += match Keyword::new(word).as_bytes() {
            b"NOACK" => 1,
            b"COUNT" | b"BLOCK" | b"CLAIM" => 2,
            b"GROUP" => 3,
            b"STREAMS" if (args.len() - index - 1).is_multiple_of(2) => {
                let keys = (index + 1..).take((args.len() - index) / 2);
                return keys.map(|index| (index, RO | ACCESS)).collect();
            }
            _ => break,
        };
    }
    Vec::new()
}

pub(super) fn xread(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    // The key may hold another type by now, which is no error for one who only waited.
    if cx.origin == Origin::Timeout {
        cx.reply.null_array();
        return Ok(());
    }
    let request = Request::parse(cx, args, false)?;
    let (place, mut served, mut resolved) = (cx.reply.defer(), 0, Vec::new());
    let room = ReplyRoom::of(cx);
    for (key, from) in request.streams() {
        room.check(cx.reply)?;
        let entries = read_stream(&mut cx.db, key)?.map(|stream| &stream.entries);
        let after = match from {
            b"$" => entries.map(|entries| entries.last_id).unwrap_or_default(),
            b"+" => entries.and_then(|all| all.last()?.id.previous()).unwrap_or_default(),
            b">" => {
                return Err(Error::fixed(
                    "ERR The > ID can be specified only when calling XREADGROUP using the GROUP \
                     <group> <consumer> option.",
                ));
            }
            id => ids::exact(id)?,
        };
        resolved.push((from == b"$").then(|| IdText::new(after)));
        let mut new = entries.into_iter().flat_map(|entries| entries.after(after)).peekable();
        if new.peek().is_some() {
            name_the_stream(cx.reply, key);
            write_entries(cx.reply, new.take(request.limit()));
            served += 1;
        }
    }
    if served > 0 {
        cx.reply.finish(place, streams_header, served);
        return Ok(());
    }
    // When the command runs again, `$` must still mean what it does now.
    let mut command = args[..args.len() - request.places.len()].to_vec();
    let places = resolved.iter().zip(request.places);
    command.extend(places.map(|(id, &given)| id.as_ref().map_or(given, IdText::as_ref)));
    request.wait(cx, &command, Wants::Kind(ValueKind::Stream));
    Ok(())
}

pub(super) fn xreadgroup(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let request = Request::parse(cx, args, true)?;
    let (name, consumer) =
        request.member.ok_or(Error::fixed("ERR Missing GROUP option for XREADGROUP"))?;
    let checked = request.streams().map(|(key, from)| check_stream(cx, key, name, from));
    let histories = checked.collect::<Result<Vec<_>, _>>()?;
    check_repeats(cx, &request, &histories)?;
    // A command whose time is up has passed no admission, and so must not write.
    let min_idle = request.min_idle.filter(|_| cx.origin != Origin::Timeout);
    let mut next_claim = None;

    let (place, mut served, now) = (cx.reply.defer(), 0, cx.db.now());
    for (&key, history) in request.keys.iter().zip(histories) {
        let (entries, group) = write_group(&mut cx.db, key, name)?;
        let mut visit = Visit::begin(group, consumer, now);
        if let Some(after) = history {
            name_the_stream(cx.reply, key);
            deliver_again(cx.reply, &mut visit, entries, (consumer, after), request.limit());
            served += 1;
        } else {
            let (idle, wait) = idle_entries(visit.group, entries, min_idle, now, request.limit());
            next_claim = next_claim.into_iter().chain(wait).min();
            let has_new = entries.after(visit.group.progress.last_delivered).next().is_some();
            if has_new || !idle.is_empty() {
                name_the_stream(cx.reply, key);
                deliver(cx.reply, &mut visit, entries, idle, &request, now);
                served += 1;
            }
        }
        visit.end(Journal { log: cx.log, key, group: name }, history.is_none()).report(cx, key);
    }
    if served > 0 {
        cx.reply.finish(place, streams_header, served);
    } else {
        request.wait(cx, args, Wants::AnyChange);
        if let Some(blocked) = &mut cx.session.blocked {
            blocked.retry_at = next_claim.map(|wait| cx.shared.now.uptime + wait);
        }
    }
    Ok(())
}

/// The pending entries that `CLAIM` takes over, and how long it is until there is one more.
fn idle_entries<'a>(
    group: &mut Group,
    entries: &'a Entries,
    min_idle: Option<Millis>,
    now: Millis,
    limit: usize,
) -> (Vec<Entry<'a>>, Option<Duration>) {
    let mut idle = Vec::new();
    let Some(min_idle) = min_idle else { return (idle, None) };
    let live = group.index_by_age().filter_map(|(at, id)| Some((at, entries.get(id)?)));
    for (at, entry) in live.take(limit) {
        let lacking = min_idle - elapsed(at, now);
        if lacking > 0 {
            return (idle, Some(Duration::from_millis(lacking.unsigned_abs()).min(LONGEST_WAIT)));
        }
        idle.push(entry);
    }
    (idle, None)
}

/// Replies with the `idle` entries, and then with new ones.
fn deliver(
    reply: &mut Reply,
    visit: &mut Visit<'_>,
    entries: &Entries,
    idle: Vec<Entry<'_>>,
    request: &Request<'_>,
    now: Millis,
) {
    let (place, mut count) = (reply.defer(), idle.len());
    for entry in idle {
        let before = &visit.group.pending()[&entry.id];
        let (idle_time, deliveries) = (elapsed(before.at, now), before.count);
        visit.deliver(entry.id, deliveries + 1);
        write_entry_with(reply, entry, &[idle_time, deliveries as i64]);
    }
    let never_delivered: &[i64] = if request.min_idle.is_some() { &[0, 0] } else { &[] };
    for entry in entries.after(visit.group.progress.last_delivered).take(request.limit() - count) {
        visit.group.progress.advance(entry.id, entries);
        if !request.no_ack {
            visit.deliver(entry.id, 1);
        }
        write_entry_with(reply, entry, never_delivered);
        count += 1;
    }
    reply.finish(place, Reply::array, count);
}

/// Returns the ID after which to read the consumer's pending entries, or `None` for new ones.
fn check_stream(
    cx: &mut Context<'_>,
    key: &[u8],
    group: &[u8],
    from: &[u8],
) -> Result<Option<StreamId>, Error> {
    let stream = cx.db.read_as::<Stream>(key)?;
    if !stream.is_some_and(|stream| stream.parts().groups.contains_key(group)) {
        let missing = no_key_or_group(key, group);
        return Err(Error::new(format!("{missing} in XREADGROUP with GROUP option")));
    }
    match from {
        b">" => Ok(None),
        b"$" | b"+" => Err(Error::new(format!(
            "ERR The {0} ID is meaningless in the context of XREADGROUP: you want to read the \
             history of this consumer by specifying a proper ID, or use the > ID to get new \
             messages. The {0} ID would just return an empty result set.",
            from.as_bstr()
        ))),
        id => ids::exact(id).map(Some),
    }
}

/// Each further read of one stream's pending entries counts as the whole stream, as the same request may
/// have made all of it pending by then.
fn check_repeats(
    cx: &mut Context<'_>,
    request: &Request<'_>,
    histories: &[Option<StreamId>],
) -> Outcome {
    let (room, mut repeats) = (ReplyRoom::of(cx), BTreeMap::new());
    let reads = request.keys.iter().zip(histories);
    for (&key, _) in reads.filter(|(_, history)| history.is_some() || request.min_idle.is_some()) {
        repeats.entry(key).and_modify(|count| *count += 1).or_insert(0);
    }
    let mut total = 0_usize;
    for (key, count) in repeats.into_iter().filter(|&(_, count)| count > 0) {
        let entries = read_stream(&mut cx.db, key)?.into_iter().flat_map(|all| all.entries.iter());
        total = total.saturating_add(entries.map(entry_len).sum::<usize>().saturating_mul(count));
    }
    room.check_len(total)
}

/// Replies with a consumer's pending entries after an ID. One that was deleted has no fields.
fn deliver_again(
    reply: &mut Reply,
    visit: &mut Visit<'_>,
    entries: &Entries,
    (consumer, after): (&[u8], StreamId),
    limit: usize,
) {
    let pending = visit.group.consumers()[consumer].pending().range(after..);
    let ids = Vec::from_iter(pending.copied().filter(|&id| id != after).take(limit));
    reply.array(ids.len());
    for id in ids {
        if let Some(entry) = entries.get(id) {
            visit.deliver(id, visit.group.pending()[&id].count.saturating_add(1));
            write_entry(reply, entry);
        } else {
            reply.array(2);
            write_id(reply, id);
            reply.null_array();
        }
    }
}

/// RESP3 has a map from keys to entries, and RESP2 an array of pairs.
fn streams_header(reply: &mut Reply, streams: usize) {
    if reply.is_resp3() { reply.map(streams) } else { reply.array(streams) }
}

fn name_the_stream(reply: &mut Reply, key: &[u8]) {
    if !reply.is_resp3() {
        reply.array(2);
    }
    reply.bulk(key);
}
