//! `LATENCY`.

use std::collections::BTreeSet;

use amber_resp::Reply;
use bstr::ByteSlice;
use hdrhistogram::Histogram;

use crate::diagnostics::Spikes;
use crate::families::prelude::*;
use crate::table::Command;

/// The length of the longest bar of a graph.
const GRAPH_WIDTH: i64 = 50;

pub(super) fn rows() -> Vec<Row> {
    let row = |name, arity, run| Row::new(name, arity, ADMIN | NOSCRIPT | ANY_TIME, run);
    vec![
        row("latency|latest", Exactly(2), latest)
            .tips(Tips::ALL_NODES | Tips::SPECIAL_RESPONSE | Tips::VARIES)
            .help("", "Give the newest and the longest spike of each event."),
        row("latency|history", Exactly(3), history)
            .tips(Tips::ALL_NODES | Tips::SPECIAL_RESPONSE | Tips::VARIES)
            .help("<event>", "Give the spikes of an event."),
        row("latency|graph", Exactly(3), graph)
            .tips(Tips::ALL_NODES | Tips::SPECIAL_RESPONSE | Tips::VARIES)
            .help("<event>", "Draw the spikes of an event."),
        row("latency|doctor", Exactly(2), doctor)
            .tips(Tips::ALL_NODES | Tips::SPECIAL_RESPONSE | Tips::VARIES)
            .help("", "Sum up the spikes in words."),
        row("latency|reset", AtLeast(2), reset)
            .tips(Tips::ALL_NODES | Tips::AGG_SUM)
            .help("[<event> ...]", "Forget the spikes of these events, or of all."),
        row("latency|histogram", AtLeast(2), histogram)
            .tips(Tips::ALL_NODES | Tips::SPECIAL_RESPONSE | Tips::VARIES)
            .help("[<command> ...]", "Give how many calls took up to 1, 2, 4, ... microseconds."),
    ]
}

fn spikes_of<'a>(cx: &'a Context<'_>, event: &[u8]) -> Option<&'a Spikes> {
    cx.shared.diagnostics.spikes.by_event().get(str::from_utf8(event).ok()?)
}

fn latest(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.reply.array(cx.shared.diagnostics.spikes.by_event().len());
    for (event, spikes) in cx.shared.diagnostics.spikes.by_event() {
        let newest = spikes.newest();
        cx.reply.array(4);
        cx.reply.bulk(event);
        [newest.unix_seconds, newest.millis, spikes.longest].iter().for_each(|&n| cx.reply.int(n));
    }
    Ok(())
}

fn history(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let spikes = spikes_of(cx, args[2]).map(|spikes| spikes.recent.clone()).unwrap_or_default();
    cx.reply.array(spikes.len());
    for spike in spikes {
        cx.reply.array(2);
        cx.reply.int(spike.unix_seconds);
        cx.reply.int(spike.millis);
    }
    Ok(())
}

fn graph(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let event = args[2].as_bstr();
    let spikes = spikes_of(cx, event)
        .ok_or_else(|| Error::new(format!("ERR No samples available for event '{event}'")))?;
    let lengths = || spikes.recent.iter().map(|spike| spike.millis);
    let (low, high) = (lengths().min().unwrap_or(0), lengths().max().unwrap_or(0));
    let mut text =
        format!("{event} - high {high} ms, low {low} ms (all time high {} ms)\n", spikes.longest);
    for spike in &spikes.recent {
        let age = (cx.shared.now.uptime - spike.at).as_secs();
        let bar = "#".repeat((spike.millis * GRAPH_WIDTH / high.max(1)) as usize);
        text += &format!("{age:>7} s ago {:>7} ms {bar}\n", spike.millis);
    }
    cx.reply.verbatim(*b"txt", text);
    Ok(())
}

fn doctor(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let mut text = match cx.shared.settings.diagnostics.spike_millis {
        0 => "Spikes are not recorded. Set latency-monitor-threshold to start.\n".to_owned(),
        _ if cx.shared.diagnostics.spikes.by_event().is_empty() => {
            "No spike has been seen.\n".to_owned()
        }
        _ => "SLOWLOG GET names the slow commands.\n".to_owned(),
    };
    for (event, Spikes { recent, longest }) in cx.shared.diagnostics.spikes.by_event() {
        let count = recent.len() as i64;
        let mean = recent.iter().map(|spike| spike.millis).sum::<i64>() / count;
        text +=
            &format!("{event}: {count} spikes of {mean} ms on average, {longest} ms at worst.\n");
    }
    cx.reply.verbatim(*b"txt", text);
    Ok(())
}

fn reset(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let is_meant = |event: &str| args.len() == 2 || args[2..].contains(&event.as_bytes());
    cx.reply.count(cx.shared.diagnostics.spikes.forget(is_meant));
    Ok(())
}

fn histogram(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let named = args[2..].iter().filter_map(|name| cx.shared.table().named(name));
    let with_subcommands =
        named.flat_map(|command| cx.shared.table().subcommands(command).chain([command]));
    let asked: BTreeSet<_> = with_subcommands.map(|command| command.id).collect();
    let is_asked = |command: &Command| args.len() == 2 || asked.contains(&command.id);
    let timed = cx.shared.stats.latencies();
    let shown: Vec<_> = timed.filter(|(command, _)| is_asked(command)).collect();
    cx.reply.map(shown.len());
    for (command, latency) in shown {
        cx.reply.bulk(command.name);
        describe_histogram(cx.reply, latency);
    }
    Ok(())
}

/// Each count includes the faster calls, and a bound that adds none is left out.
fn describe_histogram(reply: &mut Reply, latency: &Histogram<u64>) {
    let bounds = (0..=latency.max().next_power_of_two().ilog2()).map(|power| 1 << power);
    let mut steps: Vec<_> = bounds.map(|bound| (bound, latency.count_between(0, bound))).collect();
    steps.dedup_by_key(|&mut (_, calls)| calls);
    steps.retain(|&(_, calls)| calls > 0);
    reply.map(2);
    reply.bulk("calls");
    reply.int(latency.len() as i64);
    reply.bulk("histogram_usec");
    reply.map(steps.len());
    steps.iter().flat_map(|&(bound, calls)| [bound, calls]).for_each(|n| reply.int(n as i64));
}
