//! Setting, reading and removing the expiries of fields.

use amber_store::Millis;
use amber_store::types::hash::Hash;

use super::field_list::{self, Clause};
use super::read::answer_each;
use super::write::fields_changed;
use crate::families::expiry_time::{ExpiryCondition, TimeForm, invalid_time};
use crate::families::prelude::*;

/// The latest expiry that Redis takes from a client, in the year 4199.
const LATEST: Millis = (1 << 46) - 1;

/// The replies for a field that is not there, and for one that has no expiry.
const NO_FIELD: i64 = -2;
const NO_EXPIRY: i64 = -1;

/// What became of a field whose expiry was to be changed. The numbers are the replies.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Retimed {
    NoField = NO_FIELD as isize,
    HadNoExpiry = NO_EXPIRY as isize,
    Refused = 0,
    Changed = 1,
    Removed = 2,
}

pub(super) fn parse_time(cx: &Context<'_>, form: TimeForm, arg: &[u8]) -> Result<Millis, Error> {
    let amount = args::int(arg)?;
    if amount < 0 {
        return Err(Error::fixed("ERR invalid expire time, must be >= 0"));
    }
    // Valkey's logs have later ones.
    let is_allowed = |&expiry: &Millis| expiry <= LATEST || cx.is_replay();
    form.resolve(amount, cx.db.now()).filter(is_allowed).ok_or_else(|| invalid_time(cx))
}

/// For the commands that report a key of another type before they look at their arguments.
pub(super) fn check_type(cx: &mut Context<'_>, key: &[u8]) -> Outcome {
    cx.db.get(key).map(|stored| stored.as_type::<Hash>()).transpose()?;
    Ok(())
}

pub(super) fn hexpire(cx: &mut Context<'_>, args: Args<'_>, form: TimeForm) -> Outcome {
    check_type(cx, args[1])?;
    let expiry = parse_time(cx, form, args[2])?;
    let mut condition = ExpiryCondition::empty();
    let is_live = !cx.is_replay();
    let names = field_list::among_options(&args[3..], Clause::OF_HEXPIRE, |keyword, _| {
        let Some(more) = ExpiryCondition::named(keyword) else { return Ok(false) };
        condition |= more;
        Ok(true)
    })?;
    // Valkey takes several, and passes them on.
    if is_live && condition.iter().count() > 1 {
        return Err(Error::fixed("ERR Multiple condition flags specified"));
    }
    let outcomes = retime(cx, args[1], names, Some(expiry), condition)?;
    reply_outcomes(cx, &outcomes);
    Ok(())
}

pub(super) fn hpersist(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    check_type(cx, args[1])?;
    let names = field_list::last_of_write(cx, &args[2..])?;
    let outcomes = retime(cx, args[1], names, None, ExpiryCondition::empty())?;
    reply_outcomes(cx, &outcomes);
    Ok(())
}

fn reply_outcomes(cx: &mut Context<'_>, outcomes: &[Retimed]) {
    cx.reply.array(outcomes.len());
    outcomes.iter().for_each(|&outcome| cx.reply.int(outcome as i64));
}

pub(super) fn httl(cx: &mut Context<'_>, args: Args<'_>, form: TimeForm) -> Outcome {
    check_type(cx, args[1])?;
    let (names, now) = (field_list::last(&args[2..])?, cx.db.now());
    cx.reply.array(names.len());
    answer_each(cx, args[1], names, |reply, field| {
        reply.int(match field.map(|field| field.expires_at) {
            None => NO_FIELD,
            Some(None) => NO_EXPIRY,
            Some(Some(expiry)) => form.express_rounding_up(expiry, now),
        });
    })
}

/// Gives the named fields a new expiry, or none. An expiry that has passed removes them.
pub(super) fn retime(
    cx: &mut Context<'_>,
    key: &[u8],
    names: Args<'_>,
    expiry: Option<Millis>,
    condition: ExpiryCondition,
) -> Result<Vec<Retimed>, Error> {
    cx.db.expire_fields(key, names.iter().copied());
    let is_past = expiry.is_some_and(|expiry| cx.db.is_past(expiry));
    let mut changed = Vec::new();
    let mut retime_one = |hash: &mut Hash, name| {
        match (hash.get(name).map(|field| field.expires_at), expiry) {
            (None, _) => return Retimed::NoField,
            (Some(None), None) => return Retimed::HadNoExpiry,
            (Some(old), Some(new)) if !condition.allows(old, new) => return Retimed::Refused,
            _ => changed.push(name),
        }
        if is_past {
            hash.remove(name);
            Retimed::Removed
        } else {
            hash.set_expiry(name, expiry);
            Retimed::Changed
        }
    };
    let retime_all = |hash: &mut Hash| {
        (Vec::from_iter(names.iter().map(|&name| retime_one(hash, name))), hash.is_empty())
    };
    let Some((outcomes, emptied)) = cx.db.edit(key, retime_all)? else {
        return Ok(vec![Retimed::NoField; names.len()]);
    };
    match expiry {
        _ if changed.is_empty() => {}
        Some(_) if is_past => {
            fields_changed(cx, key, "hdel", changed.iter().copied(), emptied);
            cx.log.instead(&[&[b"HDEL", key], &changed[..]].concat());
        }
        Some(expiry) => {
            fields_changed(cx, key, "hexpire", changed.iter().copied(), false);
            log_expiry(cx, key, expiry, &changed);
        }
        None => {
            fields_changed(cx, key, "hpersist", changed.iter().copied(), false);
            log_with_fields(cx, &[b"HPERSIST", key], &changed);
        }
    }
    Ok(outcomes)
}

pub(crate) fn log_expiry(cx: &mut Context<'_>, key: &[u8], expiry: Millis, names: Args<'_>) {
    let mut digits = itoa::Buffer::new();
    log_with_fields(cx, &[b"HPEXPIREAT", key, digits.format(expiry).as_bytes()], names);
}

fn log_with_fields(cx: &mut Context<'_>, start: Args<'_>, names: Args<'_>) {
    let mut count = itoa::Buffer::new();
    cx.log.instead(&[start, &[b"FIELDS", count.format(names.len()).as_bytes()], names].concat());
}
