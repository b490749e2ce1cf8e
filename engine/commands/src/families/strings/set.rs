//! Writing whole strings.

use amber_resp::parse_i64;
use amber_store::Ttl;

use super::get::get;
use super::set_options::{SetOptions, Syntax};
use crate::families::expiry_time::TimeForm;
use crate::families::prelude::*;
use crate::table::KeyList;

pub(super) fn set(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let &[_, key, value] = args else { return set_with_options(cx, args) };
    store(cx, key, value, Ttl::Clear);
    cx.reply.ok();
    Ok(())
}

fn set_with_options(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let options = SetOptions::parse(&args[3..], Syntax::Set)?;
    let ttl = options.ttl(cx)?;
    if options.returns_old {
        get(cx, args)?;
    }
    let is_allowed = options.allow(cx, args[1])?;
    match ttl {
        _ if !is_allowed => {}
        Ttl::At(expiry) if cx.db.is_past(expiry) => _ = cx.delete_as_del(args[1]),
        _ => store_as_set(cx, args[1], args[2], ttl),
    }
    // With a TTL it is how locks are taken, and one that was granted stays so whatever is undone.
    if let Some(must_exist) = options.must_exist.filter(|_| !matches!(ttl, Ttl::At(_))) {
        cx.log.result_of(cx.command.name, if must_exist { b"XX" } else { b"NX" });
    }
    match (options.returns_old, is_allowed) {
        (true, _) => {}
        (false, true) => cx.reply.ok(),
        (false, false) => cx.reply.null(),
    }
    Ok(())
}

/// `SET` needs leave to read its key only if it returns or compares the old value.
pub(super) fn keys_of_set(args: Args<'_>) -> KeyList {
    let words = args.get(3..).unwrap_or_default();
    // As in Redis, a `GET` counts even where it is malformed or stands for a value.
    let reads = words.iter().any(|word| word.eq_ignore_ascii_case(b"GET"))
        || SetOptions::parse(words, Syntax::Set).is_ok_and(|options| options.comparison.is_some());
    vec![(1, if reads { RW | ACCESS | UPDATE } else { OW | UPDATE })]
}

pub(super) fn setex(cx: &mut Context<'_>, args: Args<'_>, form: TimeForm) -> Outcome {
    store_as_set(cx, args[1], args[3], Ttl::At(form.parse_positive(cx, args[2])?));
    cx.reply.ok();
    Ok(())
}

pub(super) fn getset(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    get(cx, args)?;
    store_as_set(cx, args[1], args[2], Ttl::Clear);
    Ok(())
}

pub(super) fn mset(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    for [key, value] in pairs(cx, args)? {
        store(cx, key, value, Ttl::Clear);
    }
    cx.reply.ok();
    Ok(())
}

pub(super) fn msetnx(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let pairs = pairs(cx, args)?;
    let are_new = pairs.iter().all(|[key, _]| cx.db.get(key).is_none());
    if are_new {
        pairs.iter().for_each(|[key, value]| store(cx, key, value, Ttl::Clear));
    }
    cx.reply.flag(are_new);
    Ok(())
}

pub(super) fn msetex(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let count = parse_i64(args[1]).filter(|count| (1..=i32::MAX.into()).contains(count));
    let count = count.ok_or(Error::fixed("ERR invalid numkeys value"))? as usize;
    let (pairs, options) = args[2..]
        .split_at_checked(2 * count)
        .ok_or(Error::fixed("ERR wrong number of key-value pairs"))?;
    let syntax = if cx.is_replay() { Syntax::LoggedMSetEx } else { Syntax::MSetEx };
    let options = SetOptions::parse(options, syntax)?;
    let (pairs, ttl) = (pairs.as_chunks().0, options.ttl(cx)?);
    for [key, _] in pairs {
        if !options.allow(cx, key)? {
            cx.reply.flag(false);
            return Ok(());
        }
    }
    for [key, value] in pairs {
        store_unannounced(cx, key, value, ttl);
        // Redis announces these two the other way round than for `SET`.
        if matches!(ttl, Ttl::At(_)) {
            cx.announce(key, Class::GENERIC, "expire");
        }
        cx.changed(key, Class::STRING, "set");
        log_as_set(cx, key, value, ttl);
    }
    cx.reply.flag(true);
    Ok(())
}

fn pairs<'a>(cx: &Context<'_>, args: Args<'a>) -> Result<&'a [[&'a [u8]; 2]], Error> {
    match args[1..].as_chunks() {
        (pairs, []) => Ok(pairs),
        _ => Err(Error::arity(cx.command.name)),
    }
}

#[inline]
fn store(cx: &mut Context<'_>, key: &[u8], value: &[u8], ttl: Ttl) {
    store_unannounced(cx, key, value, ttl);
    cx.changed(key, Class::STRING, "set");
}

#[inline]
fn store_unannounced(cx: &mut Context<'_>, key: &[u8], value: &[u8], ttl: Ttl) {
    match cx.session.input_block.keep(value) {
        Some(value) => cx.db.set_buffer(key, value.into(), ttl),
        None => cx.db.set_string(key, value, ttl),
    }
}

fn store_as_set(cx: &mut Context<'_>, key: &[u8], value: &[u8], ttl: Ttl) {
    store(cx, key, value, ttl);
    log_as_set(cx, key, value, ttl);
    if matches!(ttl, Ttl::At(_)) {
        cx.announce(key, Class::GENERIC, "expire");
    }
}

/// Logs the outcome, with no condition and no relative time.
pub(super) fn log_as_set(cx: &mut Context<'_>, key: &[u8], value: &[u8], ttl: Ttl) {
    match ttl {
        Ttl::Clear => cx.log.instead(&[b"SET", key, value]),
        Ttl::Keep => cx.log.instead(&[b"SET", key, value, b"KEEPTTL"]),
        Ttl::At(expiry) => {
            let mut digits = itoa::Buffer::new();
            cx.log.instead(&[b"SET", key, value, b"PXAT", digits.format(expiry).as_bytes()]);
        }
    }
}
