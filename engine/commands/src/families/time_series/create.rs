//! Making a series and changing its options. A new series is logged with every option spelled out.

use std::sync::Once;

use amber_resp::{FloatText, key_slot, parse_f64, parse_i64};
use amber_store::types::time_series::{
    DefaultRule, Defaults, DuplicatePolicy, Encoding, Label, Rule, SeriesOptions, TimeSeries,
};

use super::{BAD_CHUNK_SIZE, after, existing, found, links, natural};
use crate::families::prelude::*;

pub(super) fn create(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (key, words) = (args[1], &args[2..]);
    let labels = parse_labels(words)?.unwrap_or_default();
    let options = parse_options(words, defaults(cx).options())?;
    if cx.db.get(key).is_some() {
        return Err(Error::fixed("ERR TSDB: key already exists"));
    }
    if cx.is_replay() && options != parse_options(words, cx.shared.settings.time_series.options())?
    {
        warn_of_unused_settings();
    }
    insert(cx, key, options, labels)?;
    cx.changed(key, Class::MODULE, "ts.create");
    cx.reply.ok();
    Ok(())
}

pub(super) fn alter(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (key, words) = (args[1], &args[2..]);
    let labels = parse_labels(words)?;
    let options = parse_options(words, existing(&mut cx.db, key)?.options())?;
    found(cx.db.write_as::<TimeSeries>(key))?.set_options(options)?;
    if let Some(labels) = labels {
        cx.db.relabel(key, labels);
    }
    cx.changed(key, Class::MODULE, "ts.alter");
    cx.reply.ok();
    Ok(())
}

/// Makes a series for its first sample, with the rules of `ts-compaction-policy`.
pub(super) fn create_for_sample(cx: &mut Context<'_>, key: &[u8], words: Args<'_>) -> Outcome {
    let defaults = defaults(cx).clone();
    let labels = parse_labels(words)?.unwrap_or_default();
    let options = parse_options(words, defaults.options())?;
    if defaults != cx.shared.settings.time_series {
        warn_of_unused_settings();
    }
    insert(cx, key, options, labels.clone())?;
    cx.log.result_of(cx.command.name, b"");
    for rule in &defaults.compaction.0 {
        create_target(cx, key, &labels, rule, defaults.target_options(rule))?;
    }
    Ok(())
}

/// A log gives the same data under any settings. A stock primary leaves the defaults to its
/// replicas, though, and what they decide here goes into our log.
pub(super) fn defaults<'a>(cx: &'a Context<'_>) -> &'a Defaults {
    static STANDARD: Defaults = Defaults::STANDARD;
    let is_from_log = cx.is_replay() && !cx.session.is_primary;
    if is_from_log { &STANDARD } else { &cx.shared.settings.time_series }
}

fn warn_of_unused_settings() {
    static WARNING: Once = Once::new();
    WARNING.call_once(|| {
        tracing::warn!(
            "Redis's log makes time series without naming their options, so they get the standard \
             ones, and not those of the ts-* directives. If Redis had those directives too, have it \
             run BGREWRITEAOF, and start again from its folder"
        );
    });
}

fn create_target(
    cx: &mut Context<'_>,
    source: &[u8],
    labels: &[Label],
    &DefaultRule { aggregator, buckets, .. }: &DefaultRule,
    options: SeriesOptions,
) -> Outcome {
    let name = aggregator.name().to_ascii_uppercase();
    let duration = buckets.duration.to_string();
    let alignment = buckets.alignment.to_string();
    let mut target = [source, b"_", name.as_bytes(), b"_", duration.as_bytes()].concat();
    if buckets.alignment > 0 {
        target.extend([b"_", alignment.as_bytes()].concat());
    }
    let is_in_other_slot = cx.shared.cluster.is_some() && key_slot(&target) != key_slot(source);
    if is_in_other_slot || cx.db.get(&target).is_some() {
        return Ok(());
    }
    let mut labels = labels.to_vec();
    labels.push(Label::new(b"aggregation", name.as_bytes()));
    labels.push(Label::new(b"time_bucket", duration.as_bytes()));
    insert(cx, &target, options, labels)?;
    links::link(cx, source, Rule::new(target[..].into(), aggregator, buckets))?;
    let how = ["AGGREGATION", &name, &duration, &alignment].map(str::as_bytes);
    cx.log.instead(&[&[b"TS.CREATERULE", source, &target], &how[..]].concat());
    cx.changed_unannounced(&target);
    Ok(())
}

fn insert(cx: &mut Context<'_>, key: &[u8], options: SeriesOptions, labels: Vec<Label>) -> Outcome {
    let series = TimeSeries::new(key, options, labels)?;
    let spelled_out = format!(
        "RETENTION {} ENCODING {} CHUNK_SIZE {} DUPLICATE_POLICY {} IGNORE {} {} LABELS",
        options.retention,
        options.encoding.name(),
        options.chunk_size,
        options.duplicate_policy.unwrap_or(defaults(cx).duplicate_policy).name(),
        options.ignored_time,
        FloatText::new(options.ignored_difference).as_str(),
    );
    let mut words = vec![b"TS.CREATE", key];
    words.extend(spelled_out.split(' ').map(str::as_bytes));
    words.extend(series.labels().iter().flat_map(|label| [&*label.name, &*label.value]));
    cx.log.instead(&words);
    cx.db.insert(key, series, None);
    Ok(())
}

fn parse_labels(words: Args<'_>) -> Result<Option<Vec<Label>>, Error> {
    let parse = |&[name, value]: &[&[u8]; 2]| {
        // A filter could not name such a value.
        let is_plain = !value.iter().any(|byte| b"(),".contains(byte));
        let is_valid = is_plain && !name.is_empty() && !value.is_empty();
        let error = Error::fixed("ERR TSDB: Couldn't parse LABELS");
        is_valid.then(|| Label::new(name, value)).ok_or(error)
    };
    after(words, "LABELS").map(|pairs| pairs.as_chunks().0.iter().map(parse).collect()).transpose()
}

/// `options`, but for those that `words` give.
fn parse_options(words: Args<'_>, mut options: SeriesOptions) -> Result<SeriesOptions, Error> {
    let integer = |rest: Args<'_>, error| {
        rest.first().and_then(|word| parse_i64(word)).ok_or(Error::fixed(error))
    };
    if let Some(rest) = after(words, "RETENTION") {
        let retention = integer(rest, "ERR TSDB: Couldn't parse RETENTION")?;
        let negative = Error::fixed("TSDB: Couldn't parse RETENTION");
        options.retention = retention.try_into().or(Err(negative))?;
    }
    if let Some(rest) = after(words, "CHUNK_SIZE") {
        let size = usize::try_from(integer(rest, "ERR TSDB: Couldn't parse CHUNK_SIZE")?).ok();
        options.chunk_size =
            size.filter(|&size| SeriesOptions::is_chunk_size(size)).ok_or(BAD_CHUNK_SIZE)?;
    }
    if let Some(rest) = after(words, "ENCODING") {
        let encoding = rest.first().and_then(|word| Encoding::named(word));
        options.encoding = encoding.ok_or(Error::fixed("ERR TSDB: unknown ENCODING parameter"))?;
    } else if after(words, "UNCOMPRESSED").is_some() && after(words, "COMPRESSED").is_none() {
        options.encoding = Encoding::Uncompressed;
    }
    options.duplicate_policy =
        parse_policy(words, "DUPLICATE_POLICY")?.or(options.duplicate_policy);
    if let Some(rest) = after(words, "IGNORE") {
        (options.ignored_time, options.ignored_difference) = parse_ignore(rest)?;
    }
    Ok(options)
}

pub(super) fn parse_policy(
    words: Args<'_>,
    keyword: &str,
) -> Result<Option<DuplicatePolicy>, Error> {
    let parse = |rest: Args<'_>| {
        let word = rest.first().ok_or(Error::fixed("ERR TSDB: Couldn't parse DUPLICATE_POLICY"))?;
        DuplicatePolicy::named(word).ok_or(Error::fixed("ERR TSDB: Unknown DUPLICATE_POLICY"))
    };
    after(words, keyword).map(parse).transpose()
}

fn parse_ignore(words: Args<'_>) -> Result<(u64, f64), Error> {
    const MALFORMED: Error = Error::fixed("ERR TSDB: Couldn't parse IGNORE");
    let &[time, difference, ..] = words else { return Err(MALFORMED) };
    let difference = parse_i64(time).and(parse_f64(difference)).ok_or(MALFORMED)?;
    let time = natural(time).filter(|_| difference >= 0.0);
    Ok((time.ok_or(Error::fixed("ERR TSDB: IGNORE arguments cannot be negative"))?, difference))
}
