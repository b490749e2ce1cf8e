//! Adding and deleting samples. What rules write is not logged, as a replay runs them again.

use amber_resp::{parse_f64, parse_i64};
use amber_store::Stored;
use amber_store::types::time_series::{DuplicatePolicy, Rejection, Sample, Span, TimeSeries};

use super::create::{create_for_sample, defaults, parse_policy};
use super::request::parse_span;
use super::{WRONG_TYPE, after, existing, found, links};
use crate::families::prelude::*;

const NOT_A_SERIES: Error = Error::fixed("ERR TSDB: the key is not a TSDB key");
const BAD_TIME: Error = Error::fixed("ERR TSDB: invalid timestamp");

/// Both `g` and `d` show them: RedisTimeSeries sends them under the one, and documents the other.
const INCREMENTS: Class = Class::GENERIC.union(Class::MODULE);

pub(super) fn add(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (key, words) = (args[1], &args[4..]);
    let sample = parse_sample(cx, args[2], args[3])?;
    let chosen = match cx.db.get(key).map(Stored::as_type::<TimeSeries>) {
        Some(Ok(_)) => parse_policy(words, "ON_DUPLICATE")?,
        Some(Err(_)) => return Err(NOT_A_SERIES),
        None => {
            create_for_sample(cx, key, words)?;
            None
        }
    };
    let (policy, is_own) = policy_of(cx, key, chosen)?;
    if store(cx, key, sample, policy)? {
        cx.changed(key, Class::MODULE, "ts.add");
        log_add(cx, key, sample.time, args[3], (!is_own).then_some(policy));
    }
    Ok(())
}

pub(super) fn madd(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (triples, []) = args[1..].as_chunks() else { return Err(Error::arity(cx.command.name)) };
    cx.reply.array(triples.len());
    let mut accepted = Vec::new();
    let mut outcome: Outcome = Ok(());
    for &[key, time, value] in triples {
        match add_to_existing(cx, key, time, value) {
            Ok(stored) => accepted.extend(stored.map(|(time, policy)| (key, time, value, policy))),
            // A log has only the samples that were accepted, and nobody reads a replay's reply.
            // The rest are still stored, for whoever goes on after a failure.
            Err(error) if cx.is_replay() => outcome = outcome.and(Err(error)),
            Err(error) => cx.reply_error(&error),
        }
    }
    // `TS.MADD` has no way to name a policy.
    if accepted.iter().any(|(.., policy)| policy.is_some()) {
        for (key, time, value, policy) in accepted {
            log_add(cx, key, time, value, policy);
        }
    } else if !accepted.is_empty() && cx.log.is_recording() {
        let times = Vec::from_iter(accepted.iter().map(|(_, time, ..)| time.to_string()));
        let mut words = vec![&b"TS.MADD"[..]];
        for (&(key, _, value, _), time) in accepted.iter().zip(&times) {
            words.extend([key, time.as_bytes(), value]);
        }
        cx.log.instead(&words);
    }
    outcome
}

/// If the sample is stored: its time, and the policy unless that is the series's own.
fn add_to_existing(
    cx: &mut Context<'_>,
    key: &[u8],
    time: &[u8],
    value: &[u8],
) -> Result<Option<(u64, Option<DuplicatePolicy>)>, Error> {
    let sample = parse_sample(cx, time, value)?;
    let (policy, is_own) = policy_of(cx, key, None)?;
    if !store(cx, key, sample, policy)? {
        return Ok(None);
    }
    cx.changed(key, Class::MODULE, "ts.add");
    Ok(Some((sample.time, (!is_own).then_some(policy))))
}

pub(super) fn incrby(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    increase(cx, args, b"TS.INCRBY", 1.0)
}

pub(super) fn decrby(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    increase(cx, args, b"TS.DECRBY", -1.0)
}

fn increase(cx: &mut Context<'_>, args: Args<'_>, name: &[u8], sign: f64) -> Outcome {
    let (key, words) = (args[1], &args[3..]);
    let series = cx.db.get(key).map(Stored::as_type::<TimeSeries>).transpose();
    let last = series.or(Err(WRONG_TYPE))?.map(|series| series.last().unwrap_or_default());
    let step =
        parse_f64(args[2]).ok_or(Error::fixed("ERR TSDB: invalid increase/decrease value"))?;
    let time =
        parse_time(cx, after(words, "TIMESTAMP").unwrap_or(&[b"*"]).first().ok_or(BAD_TIME)?)?;
    if last.is_none() {
        create_for_sample(cx, key, without_final_time(words))?;
    }
    let last = last.unwrap_or_default();
    if time < last.time {
        return Err(Error::fixed(
            "TSDB: timestamp must be equal to or higher than the maximum existing timestamp",
        ));
    }
    if last.value.is_nan() {
        return Err(Error::fixed("ERR TSDB: cannot increment/decrement NaN value"));
    }
    if store(cx, key, Sample { time, value: last.value + sign * step }, DuplicatePolicy::Last)? {
        cx.changed(key, INCREMENTS, cx.command.name);
        let mut digits = itoa::Buffer::new();
        cx.log.instead(&[name, key, args[2], b"TIMESTAMP", digits.format(time).as_bytes()]);
    }
    Ok(())
}

/// Redis logs the time that its clock gave after the labels, and it is not one of them.
fn without_final_time(words: Args<'_>) -> Args<'_> {
    match words {
        [rest @ .., keyword, _] if keyword.eq_ignore_ascii_case(b"TIMESTAMP") => rest,
        _ => words,
    }
}

pub(super) fn del(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (key, span) = (args[1], parse_span(args[2], args[3])?);
    existing(&mut cx.db, key)?;
    if !cx.is_replay() {
        check_buckets_are_retained(cx, key, &span)?;
    }
    let series = found(cx.db.write_as::<TimeSeries>(key))?;
    // Even if no sample goes, rules go through their buckets again.
    let has_rules = !series.rules().is_empty();
    let (count, updates) = series.delete(&span);
    if count > 0 || has_rules {
        links::update_targets(cx, key, updates);
        cx.changed(key, Class::MODULE, "ts.del");
    }
    cx.reply.count(count);
    Ok(())
}

/// A bucket cannot be worked out again once some of its samples have passed out of retention.
fn check_buckets_are_retained(cx: &mut Context<'_>, key: &[u8], span: &Span) -> Outcome {
    let retained_from = existing(&mut cx.db, key)?.retained_from();
    let rules = links::rules_of(&mut cx.db, key);
    if rules.iter().any(|rule| rule.bucket_start(*span.start()) < retained_from) {
        return Err(Error::fixed(
            "ERR TSDB: When a series has compactions, deleting samples or compaction buckets \
             beyond the series retention period is not possible",
        ));
    }
    Ok(())
}

/// The policy for a sample, and whether a replay would find it in the series.
fn policy_of(
    cx: &mut Context<'_>,
    key: &[u8],
    chosen: Option<DuplicatePolicy>,
) -> Result<(DuplicatePolicy, bool), Error> {
    let own = existing(&mut cx.db, key).or(Err(NOT_A_SERIES))?.options().duplicate_policy;
    let policy = chosen.or(own).unwrap_or(defaults(cx).duplicate_policy);
    Ok((policy, own == Some(policy)))
}

/// Replies with the time of the sample that stands for this one, and tells whether it was stored.
fn store(
    cx: &mut Context<'_>,
    key: &[u8],
    sample: Sample,
    policy: DuplicatePolicy,
) -> Result<bool, Error> {
    let series = found(cx.db.write_as::<TimeSeries>(key))?;
    match series.add(sample, policy) {
        Ok(updates) => {
            if !series.rules().is_empty() {
                links::update_targets(cx, key, updates);
            }
            cx.reply.int(sample.time.cast_signed());
            Ok(true)
        }
        Err(Rejection::Ignored(time)) => {
            cx.reply.int(time.cast_signed());
            Ok(false)
        }
        Err(Rejection::BeforeRetention) => {
            Err(Error::fixed("ERR TSDB: Timestamp is older than retention"))
        }
        Err(Rejection::Duplicate) if cx.is_replay() => Err(Error::fixed(
            "ERR TSDB: the series refuses a second value for one time. The Redis that took it had \
             another ts-duplicate-policy: have it run BGREWRITEAOF, or give its replicas the same",
        )),
        Err(Rejection::Duplicate) => Err(Error::fixed(
            "ERR TSDB: Error at upsert, update is not supported when DUPLICATE_POLICY is set to \
             BLOCK mode, or either current or new value is NaN and DUPLICATE_POLICY is MAX/MIN/SUM",
        )),
    }
}

fn log_add(
    cx: &mut Context<'_>,
    key: &[u8],
    time: u64,
    value: &[u8],
    policy: Option<DuplicatePolicy>,
) {
    let mut digits = itoa::Buffer::new();
    let time = digits.format(time).as_bytes();
    match policy.map(|policy| policy.name().as_bytes()) {
        Some(policy) => cx.log.instead(&[b"TS.ADD", key, time, value, b"ON_DUPLICATE", policy]),
        None => cx.log.instead(&[b"TS.ADD", key, time, value]),
    }
}

fn parse_sample(cx: &Context<'_>, time: &[u8], value: &[u8]) -> Result<Sample, Error> {
    let value = parse_value(value).ok_or(Error::fixed("ERR TSDB: invalid value"))?;
    Ok(Sample { time: parse_time(cx, time)?, value })
}

fn parse_time(cx: &Context<'_>, word: &[u8]) -> Result<u64, Error> {
    let time = if word == b"*" { cx.db.now() } else { parse_i64(word).ok_or(BAD_TIME)? };
    let negative = Error::fixed("ERR TSDB: invalid timestamp, must be a nonnegative integer");
    time.try_into().or(Err(negative))
}

/// NaN, or a finite number as JSON writes it.
fn parse_value(word: &[u8]) -> Option<f64> {
    let value: f64 = str::from_utf8(word).ok()?.parse().ok()?;
    let digits = word.strip_prefix(b"-").unwrap_or(word);
    let starts_well = matches!(digits, [b'1'..=b'9', ..] | [b'0'] | [b'0', b'.' | b'e' | b'E', ..]);
    let fraction = digits.split(|&byte| byte == b'.').nth(1);
    let goes_on_well = fraction.is_none_or(|rest| rest.first().is_some_and(u8::is_ascii_digit));
    (value.is_nan() || (value.is_finite() && starts_well && goes_on_well)).then_some(value)
}
