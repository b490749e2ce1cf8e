//! Handing pending entries to another consumer. Those that were deleted are dropped instead.

use std::collections::BTreeSet;

use amber_resp::Reply;
use amber_store::Millis;
use amber_store::types::stream::{Entries, Entry, StreamId};
use bstr::ByteSlice;

use super::common::write_group;
use super::ids::{self, IdText};
use super::journal::Journal;
use super::output::{entry_len, idle_time, write_entry, write_id};
use super::release::release_by_claim;
use super::visit::Visit;
use crate::families::limits::ReplyRoom;
use crate::families::prelude::*;

const DEFAULT_COUNT: usize = 100;
const MAX_COUNT: usize = i64::MAX as usize / 16;
/// How many pending entries `XAUTOCLAIM` looks at for each that it may claim.
const LOOKS_PER_CLAIM: usize = 10;

#[derive(Default)]
struct Terms {
    min_idle: Millis,
    /// Claims entries that are not pending, too.
    force: bool,
    /// Replies with IDs alone, which does not count as a delivery.
    just_id: bool,
    deliveries: Option<u64>,
    time: Option<Millis>,
    last_id: StreamId,
}

impl Terms {
    fn parse(min_idle: Millis, args: Args<'_>, now: Millis) -> Result<Self, Error> {
        let (mut terms, mut options) = (Self { min_idle, ..Self::default() }, Options::new(args));
        while let Ok(word) = options.value() {
            let has_value = !options.rest().is_empty();
            let mut int = |name| named_int(options.value()?, name, "XCLAIM");
            match Keyword::new(word).as_bytes() {
                b"FORCE" => terms.force = true,
                b"JUSTID" => terms.just_id = true,
                b"IDLE" if has_value => terms.time = now.checked_sub(int("IDLE option")?),
                b"TIME" if has_value => terms.time = Some(int("TIME option")?),
                b"RETRYCOUNT" if has_value => {
                    terms.deliveries = int("RETRYCOUNT option")?.try_into().ok();
                }
                b"LASTID" if has_value => terms.last_id = ids::exact(options.value()?)?,
                _ => {
                    let word = word.as_bstr();
                    return Err(Error::new(format!("ERR Unrecognized XCLAIM option '{word}'")));
                }
            }
        }
        Ok(terms)
    }

    /// Whether these are the terms of [`Journal::released`].
    fn are_of_release(&self, consumer: &[u8]) -> bool {
        consumer.is_empty()
            && self.min_idle == -1
            && self.time == Some(0)
            && self.force
            && self.just_id
    }

    /// Claims an entry if the terms allow, and tells whether they did.
    fn claim(&self, visit: &mut Visit<'_>, id: StreamId, now: Millis) -> bool {
        let so_far = match visit.group.pending().get(&id) {
            Some(delivery) if idle_time(delivery, now).is_none_or(|idle| idle >= self.min_idle) => {
                delivery.count
            }
            None if self.force => 1,
            _ => return false,
        };
        visit.deliver(
            id,
            self.deliveries.unwrap_or(so_far.saturating_add(u64::from(!self.just_id))),
        );
        true
    }

    fn write(&self, reply: &mut Reply, claimed: Vec<Entry<'_>>) {
        reply.array(claimed.len());
        for entry in claimed {
            if self.just_id { write_id(reply, entry.id) } else { write_entry(reply, entry) }
        }
    }
}

pub(super) fn xclaim(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (key, name, now, room) = (args[1], args[2], cx.db.now(), ReplyRoom::of(cx));
    // A log's times stand, even if the clock has gone back since.
    let latest = if cx.is_replay() { Millis::MAX } else { now };
    let (entries, group) = write_group(&mut cx.db, key, name)?;
    let min_idle = named_int(args[4], "min-idle-time", "XCLAIM")?;
    let ids = Vec::from_iter(args[5..].iter().map_while(|arg| ids::exact(arg).ok()));
    let terms = Terms::parse(min_idle, &args[5 + ids.len()..], now)?;
    if let Some(deliveries) = terms.deliveries.filter(|_| terms.are_of_release(args[3])) {
        let released = release_by_claim(cx, args, ids, deliveries)?;
        cx.reply.bulks(released.into_iter().map(IdText::new));
        return Ok(());
    }
    if !terms.just_id {
        check_repeats(room, entries, &ids)?;
    }

    let mut visit = Visit::begin(group, args[3], now);
    visit.delivery_time = terms.time.filter(|time| (0..=latest).contains(time)).unwrap_or(now);
    if terms.last_id > visit.group.progress.last_delivered {
        visit.group.progress.move_to(terms.last_id, entries);
    }
    let mut claimed = Vec::new();
    for id in ids {
        match entries.get(id) {
            Some(entry) => claimed.extend(terms.claim(&mut visit, id, now).then_some(entry)),
            None => visit.drop_deleted(id),
        }
    }
    terms.write(cx.reply, claimed);
    visit.end(Journal { log: cx.log, key, group: name }, true).report(cx, key);
    if terms.force || terms.time.is_some() {
        // Readers with `CLAIM` may now have less long to wait.
        cx.shared.waiters.key_changed(cx.db.index(), key);
    }
    Ok(())
}

/// An ID that is named again gives its entry again.
fn check_repeats(room: ReplyRoom, entries: &Entries, ids: &[StreamId]) -> Outcome {
    let (mut seen, mut total) = (BTreeSet::new(), 0);
    for entry in ids.iter().filter(|&id| !seen.insert(id)).filter_map(|&id| entries.get(id)) {
        total += entry_len(entry);
        room.check_len(total)?;
    }
    Ok(())
}

pub(super) fn xautoclaim(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (key, name, now) = (args[1], args[2], cx.db.now());
    let min_idle = named_int(args[4], "min-idle-time", "XAUTOCLAIM")?;
    let (start, mut terms) = (ids::start(args[5])?, Terms { min_idle, ..Terms::default() });
    let (mut options, mut count) = (Options::new(&args[6..]), DEFAULT_COUNT);
    while let Some(keyword) = options.keyword() {
        match keyword.as_bytes() {
            b"JUSTID" => terms.just_id = true,
            b"COUNT" => match args::count(options.value()?) {
                Ok(given @ 1..=MAX_COUNT) => count = given,
                _ => return Err(Error::fixed("ERR COUNT must be > 0")),
            },
            _ => return Err(Error::SYNTAX),
        }
    }
    let (entries, group) = write_group(&mut cx.db, key, name)?;

    let mut visit = Visit::begin(group, args[3], now);
    let pending_from =
        |visit: &Visit<'_>, from| visit.group.pending().range(from..).next().map(|(&id, _)| id);
    let (mut cursor, mut claimed) = (pending_from(&visit, start), Vec::new());
    for _ in 0..count * LOOKS_PER_CLAIM {
        let Some(id) = cursor.filter(|_| claimed.len() + visit.dropped().len() < count) else {
            break;
        };
        match entries.get(id) {
            Some(entry) => claimed.extend(terms.claim(&mut visit, id, now).then_some(entry)),
            None => visit.drop_deleted(id),
        }
        cursor = id.next().and_then(|next| pending_from(&visit, next));
    }
    cx.reply.array(3);
    write_id(cx.reply, cursor.unwrap_or_default());
    terms.write(cx.reply, claimed);
    cx.reply.bulks(visit.dropped().iter().copied().map(IdText::new));
    visit.end(Journal { log: cx.log, key, group: name }, true).report(cx, key);
    Ok(())
}

fn named_int(arg: &[u8], name: &str, command: &str) -> Result<i64, Error> {
    args::int(arg).map_err(|_| Error::new(format!("ERR Invalid {name} argument for {command}")))
}
