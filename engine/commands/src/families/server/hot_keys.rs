//! `HOTKEYS`.

use std::collections::BTreeSet;
use std::time::Duration;

use amber_cluster::Cluster;
use amber_resp::{Reply, SLOTS};

use crate::Info;
use crate::diagnostics::{Cost, HotKeyTerms, HotKeys};
use crate::families::cluster::{has_slot, slot};
use crate::families::prelude::*;

pub(super) fn rows() -> Vec<Row> {
    let row =
        |name, arity, run| Row::new(name, arity, ADMIN | NOSCRIPT, run).tips(Tips::SPECIAL_REQUEST);
    vec![
        row("hotkeys|start", AtLeast(2), start).help(
            "METRICS <count> [CPU] [NET] [COUNT <keys>] [DURATION <seconds>] [SAMPLE <ratio>] \
             [SLOTS <count> <slot> ...]",
            "Begin to look for the keys that cost the most time or traffic.",
        ),
        row("hotkeys|stop", Exactly(2), stop).help("", "Stop looking, and keep the findings."),
        row("hotkeys|get", Exactly(2), get)
            .tips(Tips::SPECIAL_RESPONSE | Tips::VARIES)
            .help("", "Give the findings so far."),
        row("hotkeys|reset", Exactly(2), reset).help("", "Forget the findings, after a stop."),
    ]
}

/// `INFO hotkeys`
pub(super) fn describe(cx: &mut Context<'_>, info: &mut Info) {
    let is_active = is_active(cx);
    if cx.shared.diagnostics.hot_keys.is_some() {
        info.field("hotkeys-tracking-active", u8::from(is_active));
    }
}

fn is_active(cx: &mut Context<'_>) -> bool {
    let Some(hot_keys) = &mut cx.shared.diagnostics.hot_keys else { return false };
    hot_keys.stop_if_due(cx.shared.now.uptime, cx.host);
    hot_keys.is_active()
}

fn start(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    if is_active(cx) {
        return Err(Error::fixed("ERR hotkey tracking session already in progress"));
    }
    let terms = terms(&args[2..], cx.shared.cluster.as_deref())?;
    cx.shared.diagnostics.hot_keys = Some(HotKeys::start(terms, cx.shared.now, cx.host).into());
    cx.reply.ok();
    Ok(())
}

fn terms(words: Args<'_>, cluster: Option<&Cluster>) -> Result<HotKeyTerms, Error> {
    let mut options = Options::new(words);
    let (by_time, by_bytes) = metrics(&mut options)?;
    let mut terms =
        HotKeyTerms { by_time, by_bytes, count: 10, duration: None, sample_ratio: 1, slots: None };
    while let Some(keyword) = options.keyword() {
        let value = options.value()?;
        match keyword.as_bytes() {
            b"COUNT" => terms.count = up_to(64, value, "COUNT")?,
            b"DURATION" => {
                terms.duration =
                    Some(Duration::from_secs(up_to(1_000_000, value, "DURATION")? as u64));
            }
            b"SAMPLE" => {
                let ratio = args::int_in(value, 1..=i32::MAX.into());
                terms.sample_ratio =
                    ratio.or(Err(Error::fixed("ERR SAMPLE ratio must be positive")))? as u64;
            }
            b"SLOTS" if terms.slots.is_some() => {
                return Err(Error::fixed("ERR SLOTS parameter already specified"));
            }
            b"SLOTS" => terms.slots = Some(slots(value, &mut options, cluster)?),
            _ => return Err(Error::SYNTAX),
        }
    }
    Ok(terms)
}

/// Whether `CPU`, and whether `NET`, is among them.
fn metrics(options: &mut Options<'_>) -> Result<(bool, bool), Error> {
    if options.keyword().is_none_or(|keyword| keyword.as_bytes() != b"METRICS") {
        return Err(Error::fixed("ERR METRICS parameter is required"));
    }
    let count = args::int_in(options.value()?, 1..=2)
        .or(Err(Error::fixed("ERR METRICS count must be > 0 and <= 2")))?;
    let names = options
        .values(count as usize)
        .ok_or(Error::fixed("ERR METRICS count does not match number of metric types provided"))?;
    let has = |metric: &str| match names
        .iter()
        .filter(|name| name.eq_ignore_ascii_case(metric.as_bytes()))
        .count()
    {
        2.. => Err(Error::new(format!("ERR METRICS {metric} defined more than once!"))),
        count => Ok(count == 1),
    };
    match (has("CPU")?, has("NET")?) {
        (false, false) => {
            Err(Error::fixed("ERR METRICS no valid metrics passed. Supported: CPU|NET"))
        }
        chosen => Ok(chosen),
    }
}

fn slots(
    count: &[u8],
    options: &mut Options<'_>,
    cluster: Option<&Cluster>,
) -> Result<BTreeSet<u16>, Error> {
    let cluster =
        cluster.ok_or(Error::fixed("ERR SLOTS parameter cannot be used in non-cluster mode"))?;
    let words = options.values(up_to(SLOTS.into(), count, "SLOTS count")?);
    let mut slots = BTreeSet::new();
    for word in words.ok_or(Error::fixed("ERR not enough slot numbers provided"))? {
        let slot = slot(word)?;
        if !has_slot(cluster, slot) {
            return Err(Error::new(format!("ERR slot {slot} not handled by this node")));
        }
        if !slots.insert(slot) {
            return Err(Error::fixed("ERR duplicate slot number"));
        }
    }
    Ok(slots)
}

fn up_to(most: usize, arg: &[u8], name: &str) -> Result<usize, Error> {
    let number = args::count(arg).ok().filter(|number| (1..=most).contains(number));
    number.ok_or_else(|| Error::new(format!("ERR {name} must be between 1 and {most}")))
}

fn stop(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    match (is_active(cx), &mut cx.shared.diagnostics.hot_keys) {
        (true, Some(hot_keys)) => {
            hot_keys.stop(cx.shared.now.uptime, cx.host);
            cx.reply.ok();
        }
        _ => cx.reply.null(),
    }
    Ok(())
}

fn reset(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    if is_active(cx) {
        return Err(Error::fixed("ERR hotkey tracking session in progress, stop tracking first"));
    }
    cx.shared.diagnostics.hot_keys = None;
    cx.reply.ok();
    Ok(())
}

fn get(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let is_active = is_active(cx);
    let Some(hot_keys) = cx.shared.diagnostics.hot_keys.as_deref() else {
        cx.reply.null();
        return Ok(());
    };
    // The keys may be those of writes that the log has not secured yet.
    cx.db.store().need_offset(cx.shared.effects.end());
    let (terms, findings) = (hot_keys.terms(), hot_keys.findings());
    let figures = figures(cx, hot_keys);
    let rankings = [
        (terms.by_time, "by-cpu-time-us", &findings.by_time),
        (terms.by_bytes, "by-net-bytes", &findings.by_bytes),
    ];
    let rankings = Vec::from_iter(rankings.into_iter().filter(|(is_wanted, ..)| *is_wanted));
    let cluster = cx.shared.cluster.as_deref();
    let is_selected = |slot: &u16| match &terms.slots {
        Some(slots) => slots.contains(slot),
        None => cluster.is_none_or(|cluster| has_slot(cluster, *slot)),
    };

    let reply = &mut *cx.reply;
    // There is one map for each node, and a cluster's client joins the arrays.
    reply.array(1);
    reply.map(3 + figures.len() + rankings.len());
    write_figure(reply, b"tracking-active", is_active.into());
    write_figure(reply, b"sample-ratio", terms.sample_ratio);
    reply.bulk("selected-slots");
    write_ranges(reply, &Vec::from_iter((0..SLOTS).filter(is_selected)));
    figures.into_iter().for_each(|(name, value)| write_figure(reply, name.as_bytes(), value));
    for (_, name, keys) in rankings {
        let top = keys.top(terms.count);
        reply.bulk(name);
        reply.array(2 * top.len());
        top.into_iter().for_each(|(key, sum)| write_figure(reply, key, sum));
    }
    Ok(())
}

fn figures(cx: &Context<'_>, hot_keys: &HotKeys) -> Vec<(String, u64)> {
    let (terms, findings) = (hot_keys.terms(), hot_keys.findings());
    let has_slots = terms.slots.is_some();
    let scopes = [
        (has_slots && terms.sample_ratio > 1, "sampled-commands-selected-slots", findings.sampled),
        (has_slots, "all-commands-selected-slots", findings.selected_slots),
        (true, "all-commands-all-slots", findings.all_slots),
    ];
    let scopes = scopes.into_iter().filter(|(is_shown, ..)| *is_shown);
    let times = scopes.clone().map(|(_, name, Cost { micros, .. })| (format!("{name}-us"), micros));
    let sizes = scopes.map(|(_, name, Cost { bytes, .. })| (format!("net-bytes-{name}"), bytes));
    let (duration, cpu) = hot_keys.spent(cx.shared.now.uptime, cx.host);
    let totals = [
        (true, "collection-start-time-unix-ms", hot_keys.started_at().unix_millis() as u64),
        (true, "collection-duration-ms", duration.as_millis() as u64),
        (terms.by_time, "total-cpu-time-user-ms", cpu.user as u64 / 1000),
        (terms.by_time, "total-cpu-time-sys-ms", cpu.system as u64 / 1000),
        (terms.by_bytes, "total-net-bytes", findings.all_slots.bytes),
    ];
    let totals = totals.into_iter().filter(|(is_shown, ..)| *is_shown);
    times.chain(sizes).chain(totals.map(|(_, name, value)| (name.to_owned(), value))).collect()
}

fn write_figure(reply: &mut Reply, name: &[u8], value: u64) {
    reply.bulk(name);
    reply.int(value as i64);
}

/// Each run of slots as its first and its last, or as the one that it has.
fn write_ranges(reply: &mut Reply, slots: &[u16]) {
    let runs = Vec::from_iter(slots.chunk_by(|left, right| left + 1 == *right));
    reply.array(runs.len());
    for run in runs {
        let ends = [run[0], run[run.len() - 1]];
        let ends = &ends[..run.len().min(2)];
        reply.array(ends.len());
        ends.iter().for_each(|&slot| reply.int(slot.into()));
    }
}
