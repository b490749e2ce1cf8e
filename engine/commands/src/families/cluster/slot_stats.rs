//! `CLUSTER SLOT-STATS`.

use std::cmp::Reverse;

use amber_cluster::Slot;
use amber_resp::SLOTS;

use super::{cluster, has_slot, slot};
use crate::SlotMetrics;
use crate::families::prelude::*;

/// How many of a slot's keys, and of a large value's elements, its memory is estimated from.
const SAMPLES: usize = 8;

struct Metric {
    name: &'static str,
    needs: SlotMetrics,
    of: fn(&mut Context<'_>, Slot) -> u64,
}

const METRICS: [Metric; 5] = [
    Metric {
        name: "key-count",
        needs: SlotMetrics::empty(),
        of: |cx, slot| cx.db.count_in_slot(slot) as u64,
    },
    Metric { name: "memory-bytes", needs: SlotMetrics::MEM, of: estimate_memory },
    Metric {
        name: "cpu-usec",
        needs: SlotMetrics::CPU,
        of: |cx, slot| cx.shared.diagnostics.slot_usage.of(slot).micros,
    },
    Metric {
        name: "network-bytes-in",
        needs: SlotMetrics::NET,
        of: |cx, slot| cx.shared.diagnostics.slot_usage.of(slot).bytes_in,
    },
    Metric {
        name: "network-bytes-out",
        needs: SlotMetrics::NET,
        of: |cx, slot| cx.shared.diagnostics.slot_usage.of(slot).bytes_out,
    },
];

pub(super) fn slot_stats(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let node = cluster(cx.shared)?;
    let mut slots = Vec::from_iter((0..SLOTS).filter(|&slot| has_slot(node, slot)));
    let enabled = cx.shared.settings.diagnostics.slot_metrics;
    let metrics = Vec::from_iter(METRICS.iter().filter(|metric| enabled.contains(metric.needs)));
    match (Keyword::new(args[2]).as_bytes(), &args[3..]) {
        (b"SLOTSRANGE", [first, last]) => {
            let (first, last) = (slot(first)?, slot(last)?);
            if first > last {
                return Err(Error::new(format!(
                    "ERR Start slot number {first} is greater than end slot number {last}"
                )));
            }
            slots.retain(|slot| (first..=last).contains(slot));
        }
        (b"ORDERBY", [name, options @ ..]) => {
            let metric = metrics.iter().find(|it| name.eq_ignore_ascii_case(it.name.as_bytes()));
            let metric = metric.ok_or(Error::fixed("ERR Unrecognized sort metric for ORDERBY."))?;
            let (limit, is_ascending) = order(options)?;
            if is_ascending {
                slots.sort_by_cached_key(|&slot| (metric.of)(cx, slot));
            } else {
                slots.sort_by_cached_key(|&slot| Reverse((metric.of)(cx, slot)));
            }
            slots.truncate(limit);
        }
        _ => return Err(Error::subcommand_syntax(args)),
    }
    cx.reply.array(slots.len());
    for slot in slots {
        cx.reply.array(2);
        cx.reply.int(slot.into());
        cx.reply.map(metrics.len());
        for metric in &metrics {
            let value = (metric.of)(cx, slot);
            cx.reply.bulk(metric.name);
            cx.reply.int(value as i64);
        }
    }
    Ok(())
}

/// The value of `LIMIT`, and whether there is an `ASC`.
fn order(words: Args<'_>) -> Result<(usize, bool), Error> {
    let (mut options, mut limit, mut is_ascending) = (Options::new(words), None, None);
    while let Some(keyword) = options.keyword() {
        let is_repeated = match keyword.as_bytes() {
            b"LIMIT" => {
                let count =
                    args::int_in(options.value()?, 1..=SLOTS.into()).or(Err(Error::fixed(
                        "ERR Limit has to lie in between 1 and 16384 (maximum number of slots).",
                    )))?;
                limit.replace(count as usize).is_some()
            }
            word @ (b"ASC" | b"DESC") => is_ascending.replace(word == b"ASC").is_some(),
            _ => return Err(Error::SYNTAX),
        };
        if is_repeated {
            return Err(Error::fixed("ERR Multiple filters of the same type are disallowed."));
        }
    }
    Ok((limit.unwrap_or(usize::MAX), is_ascending == Some(true)))
}

/// Keeping an exact sum would cost every write. A slot's keys come in the order of a seeded hash,
/// so the first few are a fair sample.
fn estimate_memory(cx: &mut Context<'_>, slot: Slot) -> u64 {
    let keys = Vec::from_iter(cx.db.keys_in_slot(slot).take(SAMPLES).map(<[u8]>::to_vec));
    let (count, db) = (cx.db.count_in_slot(slot), cx.db.index());
    let store = &*cx.db.store();
    let sizes = keys.iter().filter_map(|key| store.peek(db, key)).map(|it| it.heap_bytes(SAMPLES));
    (sizes.sum::<usize>().saturating_mul(count) / keys.len().max(1)) as u64
}
