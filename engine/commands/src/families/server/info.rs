//! `INFO`. Each section has the host's fields, and then the engine's.

use crate::channels::Topic;
use crate::client::Session;
use crate::families::prelude::*;
use crate::{BufferSizes, Info, InfoValue};

struct Section {
    title: &'static str,
    is_default: bool,
    describe: fn(&mut Context<'_>, &mut Info),
}

const SECTIONS: [Section; 15] = [
    Section { title: "Server", is_default: true, describe: |_, _| {} },
    Section { title: "Clients", is_default: true, describe: clients },
    Section { title: "Memory", is_default: true, describe: memory },
    Section { title: "Persistence", is_default: true, describe: |_, _| {} },
    Section { title: "Stats", is_default: true, describe: stats },
    Section { title: "Replication", is_default: true, describe: replication },
    Section { title: "CPU", is_default: true, describe: |_, _| {} },
    Section { title: "Hotkeys", is_default: false, describe: super::hot_keys::describe },
    Section { title: "Modules", is_default: true, describe: super::modules::describe },
    Section { title: "Commandstats", is_default: false, describe: command_stats },
    Section { title: "Errorstats", is_default: true, describe: error_stats },
    Section { title: "Latencystats", is_default: false, describe: latency_stats },
    Section { title: "Cluster", is_default: true, describe: cluster },
    Section { title: "Group", is_default: true, describe: crate::families::group::describe },
    Section { title: "Keyspace", is_default: true, describe: keyspace },
];

pub(super) fn info(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let asks_for =
        |name: &str| args[1..].iter().any(|arg| arg.eq_ignore_ascii_case(name.as_bytes()));
    let wants_all = asks_for("all") || asks_for("everything");
    let wants_default = args.len() == 1 || asks_for("default");
    let text = text_of(cx, |section| {
        wants_all || (wants_default && section.is_default) || asks_for(section.title)
    });
    cx.reply.verbatim(*b"txt", text);
    Ok(())
}

/// The fields of `INFO everything`.
pub(crate) fn whole_info(cx: &mut Context<'_>) -> Info {
    let mut info = Info::default();
    SECTIONS.iter().for_each(|section| add_section(cx, section, &mut info));
    info
}

fn text_of(cx: &mut Context<'_>, is_wanted: impl Fn(&Section) -> bool) -> Vec<u8> {
    let mut texts = Vec::new();
    for section in SECTIONS.into_iter().filter(is_wanted) {
        let mut info = Info::default();
        add_section(cx, &section, &mut info);
        texts.push([format!("# {}\r\n", section.title).into_bytes(), info.text()].concat());
    }
    bstr::join("\r\n", texts)
}

fn add_section(cx: &mut Context<'_>, section: &Section, info: &mut Info) {
    let (host, data) = cx.host_and_data();
    host.info(data, &section.title.to_lowercase(), info);
    (section.describe)(cx, info);
}

fn clients(cx: &mut Context<'_>, info: &mut Info) {
    let shared = &*cx.shared;
    let count = |test: fn(&Session) -> bool| {
        let others = shared.clients.iter().map(|client| &client.session);
        others.chain([&*cx.session]).filter(|session| test(session)).count()
    };
    let (blocking_keys, on_no_key) = shared.waiters.key_counts();
    info.field("connected_clients", shared.clients.len() - shared.replication.replicas().len());
    let buffers = shared.clients.iter().map(|client| client.session.buffers.sizes());
    let peaks = buffers.fold(cx.host.recent_buffer_peaks(), BufferSizes::max);
    info.field("client_recent_max_input_buffer", peaks.input);
    info.field("client_recent_max_output_buffer", peaks.output);
    info.field("blocked_clients", count(|session| session.blocked.is_some()));
    info.field("clients_waiting_for_log", count(|session| session.awaits_log.is_some()));
    info.field("tracking_clients", shared.tracking.client_count());
    info.field("pubsub_clients", count(|session| !session.subscriptions.is_empty()));
    info.field("watching_clients", shared.watches.client_count());
    let has_deadline = |session: &Session| {
        session.blocked.as_ref().is_some_and(|blocked| blocked.deadline.is_some())
    };
    info.field("clients_in_timeout_table", count(has_deadline));
    info.field("total_watched_keys", shared.watches.key_count());
    info.field("total_blocking_keys", blocking_keys);
    info.field("total_blocking_keys_on_nokey", on_no_key);
}

fn memory(cx: &mut Context<'_>, info: &mut Info) {
    crate::families::memory::info(cx, info);
    cx.shared.scripts.describe_memory(info);
}

fn stats(cx: &mut Context<'_>, info: &mut Info) {
    cx.shared.stats.describe_totals(info);
    let counters = cx.db.store().counters;
    info.field("expired_subkeys", counters.expired_fields);
    info.field("expired_keys", counters.expired_keys);
    info.field("evicted_keys", counters.evicted_keys);
    info.field("keyspace_hits", counters.hits);
    info.field("keyspace_misses", counters.misses);
    let topics = |topic| cx.shared.channels.subscribers(topic).len();
    info.field("pubsub_channels", topics(Topic::Channel));
    info.field("pubsub_patterns", topics(Topic::Pattern));
    info.field("pubsubshard_channels", topics(Topic::Shard));
    cx.shared.tracking.figures().into_iter().for_each(|(name, value)| info.field(name, value));
}

fn replication(cx: &mut Context<'_>, info: &mut Info) {
    super::replication_info::describe(cx.shared, cx.host, info);
}

fn command_stats(cx: &mut Context<'_>, info: &mut Info) {
    cx.shared.stats.describe_commands(info);
}

fn error_stats(cx: &mut Context<'_>, info: &mut Info) {
    cx.shared.stats.describe_errors(info);
}

fn latency_stats(cx: &mut Context<'_>, info: &mut Info) {
    let settings = &cx.shared.settings.diagnostics;
    if !settings.tracks_latency {
        return;
    }
    for (command, latency) in cx.shared.stats.latencies() {
        let percentiles = settings.latency_percentiles.iter().map(|&percentile| {
            format!("p{percentile}={}.000", latency.value_at_percentile(percentile))
        });
        let name = format!("latency_percentiles_usec_{}", command.name);
        info.field(name, percentiles.collect::<Vec<_>>().join(","));
    }
}

fn cluster(cx: &mut Context<'_>, info: &mut Info) {
    info.field("cluster_enabled", u8::from(cx.shared.cluster.is_some()));
}

fn keyspace(cx: &mut Context<'_>, info: &mut Info) {
    let now = cx.db.now();
    let store = cx.db.store();
    for db in 0..store.databases() {
        let counts = store.counts(db);
        if counts.keys > 0 {
            let ttl = counts.mean_expiry.map_or(0, |expiry| expiry.saturating_sub(now).max(0));
            info.field(
                format_args!("db{db}"),
                InfoValue::Parts(vec![
                    ("keys", counts.keys.into()),
                    ("expires", counts.expiring.into()),
                    ("avg_ttl", ttl.into()),
                    ("subexpiry", counts.with_expiring_parts.into()),
                ]),
            );
        }
    }
}
