//! `CLUSTER`, and the modes of a cluster's clients.

mod change;
mod describe;
mod moves;
mod slot_stats;

use amber_cluster::{Cluster, Slot};
use amber_resp::{SLOTS, key_slot, parse_i64};

use super::prelude::*;
use crate::shared::Shared;

pub(super) fn family() -> Family {
    let mode =
        |name, flags, run| Row::new(name, Exactly(1), flags, run).acl(Categories::CONNECTION);
    let mut commands = vec![
        mode("asking", FAST | Flags::ASKS, asking),
        mode("readonly", LOADING | STALE | FAST, |cx, _| read_replicas(cx, true)),
        mode("readwrite", LOADING | STALE | FAST, |cx, _| read_replicas(cx, false)),
        Row::new("cluster|keyslot", Exactly(3), LOADING | STALE, slot_of_key)
            .help("<key>", "Give the slot of a key."),
        Row::new("cluster|countkeysinslot", Exactly(3), STALE, count_keys)
            .help("<slot>", "Count this node's keys in a slot."),
        Row::new("cluster|getkeysinslot", Exactly(4), STALE, list_keys)
            .tips(Tips::VARIES)
            .help("<slot> <count>", "List this node's keys in a slot."),
        Row::new("cluster|slot-stats", AtLeast(4), LOADING | STALE, slot_stats::slot_stats)
            .tips(Tips::ALL_SHARDS | Tips::VARIES)
            .help(
                "SLOTSRANGE <first> <last> | ORDERBY <metric> [LIMIT <count>] [ASC|DESC]",
                "Give the keys and the load of this node's slots.",
            ),
    ];
    commands.extend(describe::rows());
    commands.extend(change::rows());
    commands.extend(moves::rows());
    Family { group: "cluster", category: Categories::empty(), commands }
}

fn cluster(shared: &mut Shared) -> Result<&mut Cluster, Error> {
    shared.observed_cluster().ok_or(Error::fixed("ERR This instance has cluster support disabled"))
}

fn refused(cause: String) -> Error {
    Error::new(format!("ERR {cause}"))
}

/// Whether the slot is this node's, or its primary's.
pub(super) fn has_slot(cluster: &Cluster, slot: Slot) -> bool {
    let myself = cluster.myself();
    cluster.owner(slot).is_some_and(|owner| owner.id == myself.primary.unwrap_or(myself.id))
}

pub(super) fn slot(text: &[u8]) -> Result<Slot, Error> {
    let slot = parse_i64(text).and_then(|slot| slot.try_into().ok()).filter(|slot| *slot < SLOTS);
    slot.ok_or(Error::fixed("ERR Invalid or out of range slot"))
}

fn asking(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cluster(cx.shared)?;
    cx.session.is_asking = true;
    cx.reply.ok();
    Ok(())
}

fn read_replicas(cx: &mut Context<'_>, may: bool) -> Outcome {
    cluster(cx.shared)?;
    cx.session.reads_replicas = may;
    cx.reply.ok();
    Ok(())
}

fn slot_of_key(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cluster(cx.shared)?;
    cx.reply.int(key_slot(args[2]).into());
    Ok(())
}

fn count_keys(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cluster(cx.shared)?;
    args::int(args[2])?;
    let slot = slot(args[2]).or(Err(Error::fixed("ERR Invalid slot")))?;
    cx.reply.count(cx.db.count_in_slot(slot));
    Ok(())
}

fn list_keys(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cluster(cx.shared)?;
    args::int(args[2])?;
    let wanted = slot(args[2]).ok().zip(args::int(args[3])?.try_into().ok());
    let (slot, count) = wanted.ok_or(Error::fixed("ERR Invalid slot or number of keys"))?;
    cx.reply.bulks(cx.db.keys_in_slot(slot).take(count).collect::<Vec<_>>());
    Ok(())
}
