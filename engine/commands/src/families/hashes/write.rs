//! Setting and removing fields.

use amber_store::types::hash::Hash;
use amber_store::{Db, Limits, Ttl};

use super::expiry::log_expiry;
use crate::families::long_double::LongDouble;
use crate::families::prelude::*;

pub(super) type Pairs<'a> = &'a [[&'a [u8]; 2]];

/// Runs `change` on the hash at `key`, once the named fields are gone if they have expired.
/// A missing hash is made, so `change` must not leave an empty one empty.
#[inline]
fn change_fields<'n, R>(
    db: &mut Db<'_>,
    key: &[u8],
    names: impl Iterator<Item = &'n [u8]>,
    mut change: impl FnMut(&mut Hash, &Limits) -> Result<R, Error>,
) -> Result<R, Error> {
    let (horizon, limits) = (db.horizon(), db.limits());
    let if_all_live = |hash: &mut Hash| (!horizon.may_hide_in(hash)).then(|| change(hash, &limits));
    if let Some(outcome) = db.edit_or_create(key, if_all_live)? {
        return outcome;
    }
    db.expire_fields(key, names);
    db.edit_or_create(key, |hash| change(hash, &limits))?
}

/// Must follow each change to the named fields, which may have `emptied` the hash.
#[inline]
pub(super) fn fields_changed<'n>(
    cx: &mut Context<'_>,
    key: &[u8],
    event: &str,
    names: impl IntoIterator<Item = &'n [u8]>,
    emptied: bool,
) {
    cx.changed(key, Class::HASH, event);
    cx.shared.announce_subkeys(cx.db.index(), key, Class::HASH, event, names);
    if emptied {
        cx.db.remove(key);
        cx.announce(key, Class::GENERIC, "del");
    }
}

/// Returns how many of the fields are new.
#[inline]
pub(super) fn set_all(
    cx: &mut Context<'_>,
    key: &[u8],
    pairs: Pairs<'_>,
    ttl: Ttl,
) -> Result<usize, Error> {
    let added =
        change_fields(&mut cx.db, key, pairs.iter().map(|pair| pair[0]), |hash, limits| {
            Ok(hash.set_all(pairs, ttl, limits))
        })?;
    fields_changed(cx, key, "hset", pairs.iter().map(|pair| pair[0]), false);
    Ok(added)
}

fn set_arguments(cx: &mut Context<'_>, args: Args<'_>) -> Result<usize, Error> {
    match args[2..].as_chunks() {
        (pairs, []) => set_all(cx, args[1], pairs, Ttl::Clear),
        _ => Err(Error::arity(cx.command.name)),
    }
}

pub(super) fn hset(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let added = set_arguments(cx, args)?;
    cx.reply.count(added);
    Ok(())
}

pub(super) fn hmset(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    set_arguments(cx, args)?;
    cx.reply.ok();
    Ok(())
}

pub(super) fn hsetnx(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (key, name) = (args[1], args[2]);
    let is_new = change_fields(&mut cx.db, key, [name].into_iter(), |hash, limits| {
        Ok(hash.get(name).is_none() && hash.set(name, args[3], Ttl::Clear, limits))
    })?;
    if is_new {
        fields_changed(cx, key, "hset", [name], false);
    }
    cx.reply.flag(is_new);
    Ok(())
}

pub(super) fn hincrby(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (key, name, amount) = (args[1], args[2], args::int(args[3])?);
    let sum = change_fields(&mut cx.db, key, [name].into_iter(), |hash, limits| {
        let old = hash.get(name).map_or(Some(0), |field| field.value.as_int());
        let sum = old.ok_or(Error::fixed("ERR hash value is not an integer"))?.checked_add(amount);
        let sum = sum.ok_or(Error::fixed("ERR increment or decrement would overflow"))?;
        hash.set(name, itoa::Buffer::new().format(sum).as_bytes(), Ttl::Keep, limits);
        Ok(sum)
    })?;
    fields_changed(cx, key, "hincrby", [name], false);
    cx.reply.int(sum);
    Ok(())
}

pub(super) fn hincrbyfloat(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (key, name) = (args[1], args[2]);
    let amount = LongDouble::parse(args[3]).ok_or(Error::NOT_FLOAT)?;
    if !amount.is_finite() {
        return Err(Error::fixed("ERR value is NaN or Infinity"));
    }
    let (sum, expiry) = change_fields(&mut cx.db, key, [name].into_iter(), |hash, limits| {
        let field = hash.get(name);
        let old = field.map_or(Some(LongDouble::ZERO), |old| LongDouble::parse(&old.value.text()));
        let sum = old.ok_or(Error::fixed("ERR hash value is not a float"))?.plus(amount)?;
        let expiry = field.and_then(|field| field.expires_at);
        hash.set(name, sum.as_bytes(), Ttl::Keep, limits);
        Ok((sum, expiry))
    })?;
    fields_changed(cx, key, "hincrbyfloat", [name], false);
    // Redis on another processor would round differently.
    cx.log.instead(&[b"HSET", key, name, sum.as_bytes()]);
    cx.log.result_of(cx.command.name, args[3]);
    if let Some(expiry) = expiry {
        log_expiry(cx, key, expiry, &[name]);
    }
    cx.reply.bulk(sum);
    Ok(())
}

pub(super) fn hdel(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let removed = remove_all(cx, args[1], &args[2..])?;
    cx.reply.count(removed);
    Ok(())
}

/// Returns how many of the fields were there.
fn remove_all(cx: &mut Context<'_>, key: &[u8], names: Args<'_>) -> Result<usize, Error> {
    let is_listed = cx.shared.settings.notifications.has_subkeys_of(Class::HASH);
    let mut listed = Vec::new();
    let remove = |hash: &mut Hash| {
        let found = names.iter().filter(|name| hash.remove(name));
        (found.inspect(|name| listed.extend(is_listed.then_some(**name))).count(), hash.is_empty())
    };
    let (removed, emptied) = cx.db.edit(key, remove)?.unwrap_or_default();
    if removed > 0 {
        fields_changed(cx, key, "hdel", listed, emptied);
    }
    Ok(removed)
}

/// Removes fields, and logs that as `HDEL`.
pub(super) fn remove_as_hdel(cx: &mut Context<'_>, key: &[u8], names: Args<'_>) -> Outcome {
    if remove_all(cx, key, names)? > 0 {
        cx.log.instead(&[&[b"HDEL", key], names].concat());
    }
    Ok(())
}
