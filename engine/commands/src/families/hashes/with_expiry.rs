//! `HSETEX`, `HGETEX` and `HGETDEL` of Redis 8 and Valkey 9. They are logged as commands of 7.4.

use std::collections::HashSet;

use amber_store::Ttl;
use amber_store::types::hash::Hash;

use super::expiry::{check_type, log_expiry, parse_time, retime};
use super::field_list::{self, Clause};
use super::read::{answer_each, reply_value};
use super::write::{Pairs, remove_as_hdel, set_all};
use crate::families::expiry_time::{ExpiryCondition, TimeForm};
use crate::families::prelude::*;

/// The one option about expiry that a command may have: a time, or else its own keyword.
struct TtlOption {
    keyword: &'static str,
    meaning: Ttl,
    chosen: Option<Ttl>,
}

impl TtlOption {
    fn new(keyword: &'static str, meaning: Ttl) -> Self {
        Self { keyword, meaning, chosen: None }
    }

    /// Tells whether `keyword` is such an option.
    fn take(
        &mut self,
        cx: &Context<'_>,
        keyword: Keyword,
        options: &mut Options<'_>,
    ) -> Result<bool, Error> {
        let form = TimeForm::named(keyword);
        if form.is_none() && keyword.as_bytes() != self.keyword.as_bytes() {
            return Ok(false);
        }
        // Valkey takes a repeated option, and passes on `EX 1 EX 2` as `EX 1 PXAT …`.
        if self.chosen.is_some() && !cx.is_replay() {
            return Err(Error::new(format!(
                "ERR Only one of EX, PX, EXAT, PXAT or {} arguments can be specified",
                self.keyword
            )));
        }
        self.chosen = Some(match form {
            Some(form) => {
                let amount = options.value().or(Err(Error::fixed("ERR missing expire time")))?;
                Ttl::At(parse_time(cx, form, amount)?)
            }
            None => self.meaning,
        });
        Ok(true)
    }
}

/// Whether the key, and whether every field, must be there or must not.
#[derive(Default)]
struct Presence {
    key: Option<bool>,
    fields: Option<bool>,
}

impl Presence {
    /// Tells whether `keyword` is such an option.
    fn take(&mut self, keyword: Keyword) -> Result<bool, Error> {
        let (earlier, rivals) = match keyword.as_bytes() {
            word @ (b"FNX" | b"FXX") => (self.fields.replace(word == b"FXX"), "FXX or FNX"),
            word @ (b"NX" | b"XX") => (self.key.replace(word == b"XX"), "XX or NX"),
            _ => return Ok(false),
        };
        match earlier {
            Some(_) => {
                Err(Error::new(format!("ERR Only one of {rivals} arguments can be specified")))
            }
            None => Ok(true),
        }
    }

    fn holds(&self, hash: Option<&Hash>, names: Args<'_>) -> bool {
        let is_there = |name| hash.is_some_and(|hash| hash.get(name).is_some());
        self.key.is_none_or(|must| must == hash.is_some())
            && self.fields.is_none_or(|must| names.iter().all(|name| is_there(name) == must))
    }
}

pub(super) fn hsetex(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (mut ttl, mut presence) = (TtlOption::new("KEEPTTL", Ttl::Keep), Presence::default());
    let words = field_list::among_options(&args[2..], Clause::OF_HSETEX, |keyword, options| {
        Ok(presence.take(keyword)? || ttl.take(cx, keyword, options)?)
    })?;
    let (key, names) = (args[1], Vec::from_iter(words.iter().copied().step_by(2)));
    cx.db.expire_fields(key, names.iter().copied());
    let is_allowed = presence.holds(cx.db.write_as::<Hash>(key)?.as_deref(), &names);
    if is_allowed {
        set_with_ttl(cx, key, words.as_chunks().0, &names, ttl.chosen.unwrap_or(Ttl::Clear))?;
    }
    cx.reply.flag(is_allowed);
    Ok(())
}

fn set_with_ttl(
    cx: &mut Context<'_>,
    key: &[u8],
    pairs: Pairs<'_>,
    names: Args<'_>,
    ttl: Ttl,
) -> Outcome {
    set_all(cx, key, pairs, if ttl == Ttl::Keep { Ttl::Keep } else { Ttl::Clear })?;
    cx.log.instead(&[&[b"HSET", key], pairs.as_flattened()].concat());
    match ttl {
        Ttl::Clear => {}
        Ttl::At(expiry) => drop(retime(cx, key, names, Some(expiry), ExpiryCondition::empty())?),
        Ttl::Keep => {
            for name in names {
                let field = cx.db.write_as::<Hash>(key)?.and_then(|hash| hash.get(name));
                if let Some(expiry) = field.and_then(|field| field.expires_at) {
                    log_expiry(cx, key, expiry, &[name]);
                }
            }
        }
    }
    Ok(())
}

pub(super) fn hgetex(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (key, mut ttl) = (args[1], TtlOption::new("PERSIST", Ttl::Clear));
    check_type(cx, key)?;
    let names = field_list::among_options(&args[2..], Clause::OF_HGETEX, |keyword, options| {
        ttl.take(cx, keyword, options)
    })?;
    let expiry = match ttl.chosen {
        Some(Ttl::At(expiry)) if cx.db.is_past(expiry) => return take_all(cx, key, names),
        Some(Ttl::At(expiry)) => Some(expiry),
        _ => None,
    };
    cx.reply.array(names.len());
    answer_each(cx, key, names, reply_value)?;
    if ttl.chosen.is_some() {
        retime(cx, key, names, expiry, ExpiryCondition::empty())?;
    }
    Ok(())
}

pub(super) fn hgetdel(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    check_type(cx, args[1])?;
    let names = field_list::last_of_write(cx, &args[2..])?;
    take_all(cx, args[1], names)
}

/// Replies with the fields' values, and removes them. A field that is named twice is found once.
fn take_all(cx: &mut Context<'_>, key: &[u8], names: Args<'_>) -> Outcome {
    cx.db.expire_fields(key, names.iter().copied());
    let (hash, mut taken) = (cx.db.read_as::<Hash>(key)?, HashSet::new());
    cx.reply.array(names.len());
    for name in names {
        reply_value(cx.reply, hash.and_then(|hash| hash.get(name)).filter(|_| taken.insert(name)));
    }
    remove_as_hdel(cx, key, names)
}
