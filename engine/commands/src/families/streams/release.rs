//! `XNACK`: giving pending entries back, for anyone to claim at once.
//!
//! They then belong to no consumer. Only Redis 8.8 has the command, so unless `rdb-version` names
//! that, the log and the replicas get [`Journal::released`].

use amber_rdb::Version;
use amber_store::types::stream::{Entries, Group, StreamId};
use bstr::ByteSlice;

use super::common::write_group;
use super::ids;
use super::journal::Journal;
use crate::families::prelude::*;

struct Release {
    ids: Vec<StreamId>,
    /// An entry's new number of deliveries, from the old one.
    recount: fn(u64) -> u64,
    deliveries: Option<u64>,
    /// Releases entries that are not pending, too.
    force: bool,
}

impl Release {
    /// `SILENT|FAIL|FATAL IDS count id… [RETRYCOUNT count] [FORCE]`
    fn parse(args: Args<'_>) -> Result<Self, Error> {
        let recount: fn(u64) -> u64 = match Keyword::new(args[0]).as_bytes() {
            b"SILENT" => |count| count.saturating_sub(1),
            b"FAIL" => |count| count,
            b"FATAL" => |_| u64::MAX,
            _ => return Err(Error::fixed("ERR mode must be SILENT, FAIL, or FATAL")),
        };
        let (mut ids, mut deliveries, mut force) = (None, None, false);
        let mut options = Options::new(&args[1..]);
        while let Ok(word) = options.value() {
            let has_value = !options.rest().is_empty();
            match Keyword::new(word).as_bytes() {
                b"FORCE" => force = true,
                b"IDS" if has_value => {
                    let count = args::count(options.value()?).ok().filter(|&count| count > 0);
                    let count =
                        count.ok_or(Error::fixed("ERR numids must be a positive integer"))?;
                    let mismatch = Error::fixed("ERR number of IDs doesn't match numids");
                    ids = Some(options.values(count).ok_or(mismatch)?);
                }
                b"RETRYCOUNT" if has_value => {
                    let negative = Error::fixed("ERR Invalid RETRYCOUNT value, must be >= 0");
                    deliveries = Some(args::int(options.value()?)?.try_into().or(Err(negative))?);
                }
                _ => {
                    let word = word.as_bstr();
                    return Err(Error::new(format!("ERR Unrecognized XNACK option '{word}'")));
                }
            }
        }
        Ok(Self { ids: ids::all_exact(ids.ok_or(Error::SYNTAX)?)?, recount, deliveries, force })
    }
}

pub(super) fn xnack(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    write_group(&mut cx.db, args[1], args[2])?;
    let released = release(cx, args, Release::parse(&args[3..])?)?;
    cx.reply.count(released.len());
    Ok(())
}

/// For the `XCLAIM` that [`Journal::released`] writes. Returns the entries that it has released.
pub(super) fn release_by_claim(
    cx: &mut Context<'_>,
    args: Args<'_>,
    ids: Vec<StreamId>,
    deliveries: u64,
) -> Result<Vec<StreamId>, Error> {
    let recount = std::convert::identity;
    release(cx, args, Release { ids, recount, deliveries: Some(deliveries), force: true })
}

fn release(cx: &mut Context<'_>, args: Args<'_>, how: Release) -> Result<Vec<StreamId>, Error> {
    let (key, name, is_native) = (args[1], args[2], writes_for_redis_8_8(cx));
    let Release { mut ids, recount, deliveries, force } = how;
    let (entries, group) = write_group(&mut cx.db, key, name)?;
    ids.retain(|&id| group.pending().contains_key(&id) || force && entries.get(id).is_some());
    if ids.is_empty() {
        return Ok(ids);
    }
    for &id in &ids {
        let so_far = group.pending().get(&id).map_or(0, |delivery| delivery.count);
        group.release(id, deliveries.unwrap_or(recount(so_far)));
    }
    // `XCLAIM` would drop an entry that was deleted, so then the command is logged as it came.
    let live = live_with_counts(&ids, entries, group);
    if live.len() == ids.len() && !is_native {
        Journal { log: cx.log, key, group: name }.released(&live);
    }
    cx.mark_dirty();
    // Readers with `CLAIM` may be waiting for them.
    cx.shared.waiters.key_changed(cx.db.index(), key);
    Ok(ids)
}

/// `XGROUP DELCONSUMER` of the consumer "". It leaves the released entries alone, although older
/// servers hold them under that name.
pub(super) fn delete_nameless_consumer(
    cx: &mut Context<'_>,
    args: Args<'_>,
) -> Result<Option<usize>, Error> {
    let (key, name) = (args[2], args[3]);
    let (is_replay, is_native) = (cx.is_replay(), writes_for_redis_8_8(cx));
    let (entries, group) = write_group(&mut cx.db, key, name)?;
    let consumer = group.consumers().get(&b""[..]);
    let owned = consumer.map(|consumer| Vec::from_iter(consumer.pending().iter().copied()));
    let released = group.released();
    let mut journal = Journal { log: cx.log, key, group: name };
    // A server that has written this, for a consumer that is missing here or that holds what was
    // released, had all released entries under that name, and dropped them.
    let was_stand_in =
        owned.as_ref().is_none_or(|owned| owned.iter().any(|id| group.pending()[id].at == 0));
    if is_replay && was_stand_in && !released.is_empty() {
        released.iter().for_each(|&id| _ = group.acknowledge(id));
        return Ok(group.remove_consumer(b"").or(Some(0)));
    }
    if let Some(owned) = owned.filter(|_| !released.is_empty()) {
        // With its entries gone first, a replay does not take the consumer for a stand-in.
        journal.acknowledged(&owned);
        journal.log.instead(args);
        if !is_native {
            journal.released(&live_with_counts(&released, entries, group));
        }
    }
    Ok(group.remove_consumer(b""))
}

fn writes_for_redis_8_8(cx: &Context<'_>) -> bool {
    cx.shared.settings.dump.version == Some(Version::REDIS_8_8)
}

/// Those of the pending `ids` that the stream still has, each with its number of deliveries.
fn live_with_counts(ids: &[StreamId], entries: &Entries, group: &Group) -> Vec<(StreamId, u64)> {
    let live = ids.iter().filter(|&&id| entries.get(id).is_some());
    live.map(|id| (*id, group.pending()[id].count)).collect()
}
