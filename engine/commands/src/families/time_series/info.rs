//! `TS.INFO`.

use amber_resp::Reply;
use amber_store::types::time_series::{Chunk, Rule, TimeSeries};

use super::create::defaults;
use super::output::{begin_entries, begin_entry, reply_labels};
use super::request::ShownLabels;
use super::{NO_KEY, WRONG_TYPE, links};
use crate::families::prelude::*;

pub(super) fn info(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    if args.len() > 3 {
        return Err(Error::arity(cx.command.name));
    }
    let key = args[1];
    let shows_chunks = args.get(2).is_some_and(|word| word.eq_ignore_ascii_case(b"DEBUG"));
    let default_policy = defaults(cx).duplicate_policy;
    let source = links::source_of(&mut cx.db, key);
    let rules = links::rules_of(&mut cx.db, key);
    let stored = cx.db.read(key).ok_or(NO_KEY)?;
    let series = stored.as_type::<TimeSeries>().or(Err(WRONG_TYPE))?;
    let options = series.options();
    let reply = &mut *cx.reply;
    reply.map(if shows_chunks { 16 } else { 14 });
    field(reply, "totalSamples").count(series.sample_count());
    field(reply, "memoryUsage").count(stored.heap_bytes(0));
    let first = series.samples().next();
    field(reply, "firstTimestamp").int(first.unwrap_or_default().time.cast_signed());
    field(reply, "lastTimestamp").int(series.last().unwrap_or_default().time.cast_signed());
    field(reply, "retentionTime").int(options.retention.cast_signed());
    field(reply, "chunkCount").count(series.chunks().len());
    field(reply, "chunkSize").count(options.chunk_size);
    field(reply, "chunkType").simple(options.encoding.name());
    field(reply, "duplicatePolicy")
        .simple(options.duplicate_policy.unwrap_or(default_policy).name());
    reply_labels(field(reply, "labels"), series.labels(), ShownLabels::All);
    field(reply, "sourceKey").bulk_or_null(source);
    begin_entries(field(reply, "rules"), rules.len());
    rules.iter().for_each(|rule| reply_rule(reply, rule));
    field(reply, "ignoreMaxTimeDiff").int(options.ignored_time.cast_signed());
    field(reply, "ignoreMaxValDiff").double(options.ignored_difference);
    if shows_chunks {
        field(reply, "keySelfName").bulk(series.name());
        field(reply, "Chunks").array(series.chunks().len());
        series.chunks().for_each(|chunk| reply_chunk(reply, chunk));
    }
    Ok(())
}

fn field<'a>(reply: &'a mut Reply, name: &str) -> &'a mut Reply {
    reply.simple(name);
    reply
}

fn reply_rule(reply: &mut Reply, rule: &Rule) {
    begin_entry(reply, &rule.target, 3);
    reply.int(rule.buckets.duration.get().cast_signed());
    reply.simple(rule.accumulator.aggregator().name().to_ascii_uppercase());
    reply.int(rule.buckets.alignment.cast_signed());
}

fn reply_chunk(reply: &mut Reply, chunk: &Chunk) {
    let shown = |time: u64| if chunk.is_empty() { -1 } else { time.cast_signed() };
    let per_sample = if chunk.is_empty() { 0.0 } else { chunk.size() as f32 / chunk.len() as f32 };
    reply.map(5);
    field(reply, "startTimestamp").int(shown(chunk.first().time));
    field(reply, "endTimestamp").int(shown(chunk.last().time));
    field(reply, "samples").count(chunk.len());
    field(reply, "size").count(chunk.size());
    field(reply, "bytesPerSample").double(per_sample.into());
}
