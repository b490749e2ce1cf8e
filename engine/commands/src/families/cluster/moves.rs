//! `CLUSTER SETSLOT`, and the commands by which Redis and Valkey replicate an atomic slot migration.

use std::time::Duration;

use amber_cluster::{SlotSet, Step};
use amber_resp::key_slot;
use amber_store::Stored;

use super::{cluster, refused, slot};
use crate::blocking::Wait;
use crate::families::prelude::*;
use crate::origin::Origin;
use crate::slot_feed;

/// How long `SETSLOT` waits for the replicas, unless it is told.
const REPLICA_TIMEOUT: Duration = Duration::from_secs(2);
const INVALID_STEP: Error =
    Error::fixed("ERR Invalid CLUSTER SETSLOT action or number of arguments. Try CLUSTER HELP");

pub(super) fn rows() -> Vec<Row> {
    let replicated = |name, arity, run| Row::new(name, arity, NOSCRIPT, run);
    const ONLY_REPLICATED: &str = "Sent by a primary that moves slots atomically.";
    vec![
        Row::new("cluster|setslot", AtLeast(4), ADMIN | NOSCRIPT | STALE, set_slot)
            .also(Flags::MAY_REPLICATE)
            .help(
                "<slot> (IMPORTING <node-id>|MIGRATING <node-id>|STABLE|NODE <node-id>) [TIMEOUT <ms>]",
                "Take a step in moving a slot.",
            ),
        replicated("trimslots", AtLeast(5), trim_slots),
        replicated("cluster|flushslot", AtLeast(3), flush_slot).help("<slot>", ONLY_REPLICATED),
        // In a log, it says nothing about the data.
        replicated("cluster|syncslots", AtLeast(3), |cx, _| refuse_from_client(cx)).tips(Tips::VARIES)
            .help("<action>", ONLY_REPLICATED),
    ]
}

/// The step is taken at once. The reply waits until the replicas know of it, or the time is up.
fn set_slot(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (step, deadline) = match args[3..] {
        [ref step @ .., option, millis] if option.eq_ignore_ascii_case(b"TIMEOUT") => {
            (step, args::deadline_in_millis(millis, cx.shared.now)?)
        }
        _ => (&args[3..], Some(cx.shared.now.uptime + REPLICA_TIMEOUT)),
    };
    if !matches!(cx.origin, Origin::Retry | Origin::Timeout) {
        take_step(cx, args[2], step)?;
        slot_feed::send_slot_notices(cx.shared);
        cx.session.feed_offset = cx.shared.replication.feed().end();
    }
    // Giving its last slot away makes it a replica, which would end the wait with an error.
    let is_primary = cluster(cx.shared)?.myself().primary.is_none();
    let is_awaited = cx.shared.replication.replicas().any_behind(cx.session.feed_offset);
    if is_primary && is_awaited && cx.block(args, Wait::Log, deadline) {
        cx.ask_for_acks();
    } else {
        cx.reply.ok();
    }
    Ok(())
}

fn take_step(cx: &mut Context<'_>, number: &[u8], words: Args<'_>) -> Outcome {
    if cluster(cx.shared)?.myself().primary.is_some() {
        return Err(Error::fixed("ERR Please use SETSLOT only with masters."));
    }
    let slot = slot(number)?;
    let has_keys = cx.db.count_in_slot(slot) > 0;
    let cluster = cluster(cx.shared)?;
    let primary = |name| cluster.find_primary(name).map_err(refused);
    let (action, rest) = words.split_first().ok_or(INVALID_STEP)?;
    let step = match (Keyword::new(action).as_bytes(), rest) {
        (b"MIGRATING", [target]) => Step::Migrating(primary(target)?),
        (b"IMPORTING", [source]) => Step::Importing(primary(source)?),
        (b"NODE", [owner]) => Step::Node(primary(owner)?),
        (b"STABLE", []) => Step::Stable,
        _ => return Err(INVALID_STEP),
    };
    cluster.take_step(slot, step, has_keys).map_err(refused)
}

fn refuse_from_client(cx: &Context<'_>) -> Outcome {
    if cx.is_replay() {
        return Ok(());
    }
    Err(Error::fixed(
        "ERR AmberKV takes part in atomic slot migration only as a replica. Move slots with \
         redis-cli --cluster reshard",
    ))
}

/// Redis's `TRIMSLOTS RANGES count first last ...`
fn trim_slots(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    refuse_from_client(cx)?;
    let (ranges, []) = args[3..].as_chunks() else { return Err(Error::SYNTAX) };
    if !args[1].eq_ignore_ascii_case(b"RANGES") || args::int(args[2])? != ranges.len() as i64 {
        return Err(Error::SYNTAX);
    }
    let mut slots = SlotSet::default();
    for &[first, last] in ranges {
        slots.extend(slot(first)?..=slot(last)?);
    }
    delete_keys(cx, &slots);
    Ok(())
}

/// Valkey's `CLUSTER FLUSHSLOT slot [SYNC|ASYNC]`
fn flush_slot(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    refuse_from_client(cx)?;
    delete_keys(cx, &SlotSet::from_iter([slot(args[2])?]));
    Ok(())
}

/// Logs each as `DEL`, which every server can load.
fn delete_keys(cx: &mut Context<'_>, slots: &SlotSet) {
    for db in 0..cx.db.store().databases() {
        for key in cx.in_db(db, |cx| keys_in(cx, slots)) {
            cx.db.store().set_change_offset(cx.shared.effects.next_offset());
            if cx.in_db(db, |cx| cx.db.remove(&key)) {
                cx.shared.note_deletion(cx.session.writer(), db, &key);
            }
        }
    }
}

fn keys_in(cx: &mut Context<'_>, slots: &SlotSet) -> Vec<Vec<u8>> {
    let mut keys = Vec::new();
    if cx.shared.settings.store.indexes_slots {
        slots.iter().for_each(|slot| keys.extend(cx.db.keys_in_slot(slot).map(<[u8]>::to_vec)));
    } else {
        // A tool reads a node's log, or a standalone server follows a node.
        let all = cx.db.keys().map(Stored::key);
        keys.extend(all.filter(|key| slots.contains(key_slot(key))).map(<[u8]>::to_vec));
    }
    keys
}
