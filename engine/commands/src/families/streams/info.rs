//! `XINFO`: what there is to know of a stream, its groups and their consumers.

use amber_resp::Reply;
use amber_store::Millis;
use amber_store::types::stream::{Consumer, Entries, Group, Progress, StreamParts};

use super::common::{no_group, read_stream};
use super::output::{elapsed, write_array, write_entries, write_entry, write_id};
use crate::families::prelude::*;

/// How many items of each list `FULL` shows.
const DEFAULT_COUNT: usize = 10;

pub(super) fn stream(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let now = cx.db.now();
    let stream = read_stream(&mut cx.db, args[2])?.ok_or(Error::NO_SUCH_KEY)?;
    let is = |word: &[u8], keyword: &[u8]| word.eq_ignore_ascii_case(keyword);
    match args[3..] {
        [] => write_brief(cx.reply, stream, now),
        [full] if is(full, b"FULL") => write_full(cx.reply, stream, DEFAULT_COUNT, now),
        [full, option, count] if is(full, b"FULL") && is(option, b"COUNT") => {
            let count = usize::try_from(args::int(count)?).unwrap_or(DEFAULT_COUNT);
            write_full(cx.reply, stream, if count == 0 { usize::MAX } else { count }, now);
        }
        _ => return Err(Error::subcommand_syntax(args)),
    }
    Ok(())
}

pub(super) fn groups(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let stream = read_stream(&mut cx.db, args[2])?.ok_or(Error::NO_SUCH_KEY)?;
    write_array(cx.reply, stream.groups.iter(), |reply, (name, group)| {
        reply.map(6);
        field(reply, "name").bulk(name);
        field(reply, "consumers").count(group.consumers().len());
        field(reply, "pending").count(group.pending().len());
        write_progress(reply, group.progress, &stream.entries);
    });
    Ok(())
}

pub(super) fn consumers(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (key, name, now) = (args[2], args[3], cx.db.now());
    let stream = read_stream(&mut cx.db, key)?.ok_or(Error::NO_SUCH_KEY)?;
    let group = stream.groups.get(name).ok_or_else(|| no_group(key, name))?;
    write_array(cx.reply, group.consumers().iter(), |reply, (name, consumer)| {
        reply.map(4);
        field(reply, "name").bulk(name);
        field(reply, "pending").count(consumer.pending().len());
        field(reply, "idle").int(elapsed(consumer.seen_at, now));
        field(reply, "inactive").int(consumer.active_at.map_or(-1, |at| elapsed(at, now)));
    });
    Ok(())
}

/// Writes the name of a map's field; its value is to follow.
fn field<'a>(reply: &'a mut Reply, name: &str) -> &'a mut Reply {
    reply.bulk(name);
    reply
}

/// Begins a map that has `more` fields after these.
fn write_counters(reply: &mut Reply, stream: &StreamParts, more: usize, now: Millis) {
    let StreamParts { entries, producers, .. } = stream;
    reply.map(13 + more);
    field(reply, "length").count(entries.len());
    // The nodes are in one array, which stands for a tree of a root and its leaves.
    field(reply, "radix-tree-keys").count(entries.node_count());
    field(reply, "radix-tree-nodes").count(entries.node_count() + 1);
    write_id(field(reply, "last-generated-id"), entries.last_id);
    write_id(field(reply, "max-deleted-entry-id"), entries.max_deleted_id);
    field(reply, "entries-added").int(entries.added as i64);
    write_id(field(reply, "recorded-first-entry-id"), entries.first_id());
    field(reply, "idmp-duration").int(producers.window().seconds as i64);
    field(reply, "idmp-maxsize").int(producers.window().keys as i64);
    field(reply, "pids-tracked").count(producers.recent_counts(now).count());
    field(reply, "iids-tracked").count(producers.recent_counts(now).sum());
    field(reply, "iids-added").int(producers.added() as i64);
    field(reply, "iids-duplicates").int(producers.duplicates() as i64);
}

fn write_brief(reply: &mut Reply, stream: &StreamParts, now: Millis) {
    let StreamParts { entries, groups, .. } = stream;
    write_counters(reply, stream, 3, now);
    field(reply, "groups").count(groups.len());
    for (name, entry) in [("first-entry", entries.first()), ("last-entry", entries.last())] {
        match entry {
            Some(entry) => write_entry(field(reply, name), entry),
            None => field(reply, name).null(),
        }
    }
}

fn write_full(reply: &mut Reply, stream: &StreamParts, count: usize, now: Millis) {
    let StreamParts { entries, groups, .. } = stream;
    write_counters(reply, stream, 2, now);
    write_entries(field(reply, "entries"), entries.iter().take(count));
    write_array(field(reply, "groups"), groups.iter(), |reply, (name, group)| {
        reply.map(8);
        field(reply, "name").bulk(name);
        write_progress(reply, group.progress, entries);
        field(reply, "pel-count").count(group.pending().len());
        field(reply, "nacked-count").count(group.released_count());
        let pending = group.pending().iter().take(count);
        write_array(field(reply, "pending"), pending, |reply, (&id, delivery)| {
            reply.array(4);
            write_id(reply, id);
            reply.bulk(delivery.consumer().unwrap_or_default());
            reply.int(delivery.at);
            reply.int(delivery.count as i64);
        });
        write_array(
            field(reply, "consumers"),
            group.consumers().iter(),
            |reply, (name, consumer)| {
                write_consumer(reply, group, name, consumer, count);
            },
        );
    });
}

fn write_consumer(
    reply: &mut Reply,
    group: &Group,
    name: &[u8],
    consumer: &Consumer,
    count: usize,
) {
    reply.map(5);
    field(reply, "name").bulk(name);
    field(reply, "seen-time").int(consumer.seen_at);
    field(reply, "active-time").int(consumer.active_at.unwrap_or(-1));
    field(reply, "pel-count").count(consumer.pending().len());
    write_array(field(reply, "pending"), consumer.pending().iter().take(count), |reply, &id| {
        let delivery = &group.pending()[&id];
        reply.array(3);
        write_id(reply, id);
        reply.int(delivery.at);
        reply.int(delivery.count as i64);
    });
}

/// Three fields.
fn write_progress(reply: &mut Reply, progress: Progress, entries: &Entries) {
    write_id(field(reply, "last-delivered-id"), progress.last_delivered);
    let read = progress.entries_read.map(|read| read as i64);
    for (name, value) in [("entries-read", read), ("lag", progress.lag(entries))] {
        match value {
            Some(value) => field(reply, name).int(value),
            None => field(reply, name).null(),
        }
    }
}
