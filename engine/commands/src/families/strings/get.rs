//! Reading whole strings.

use super::set_options::{Expiry, SetOptions, Syntax};
use crate::families::keys::expiry::{expire_at, remove_expiry};
use crate::families::limits::ReplyRoom;
use crate::families::prelude::*;

#[inline]
pub(super) fn get(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cx.reply.bulk_or_null(cx.db.read_string(args[1])?);
    Ok(())
}

pub(super) fn mget(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let room = ReplyRoom::of(cx);
    cx.reply.array(args.len() - 1);
    for key in &args[1..] {
        room.bulk_or_null(cx.reply, cx.db.read_string(key).unwrap_or(None))?;
    }
    Ok(())
}

pub(super) fn getdel(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    get(cx, args)?;
    cx.delete_as_del(args[1]);
    Ok(())
}

pub(super) fn getex(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (key, options) = (args[1], SetOptions::parse(&args[2..], Syntax::GetEx)?);
    let value = cx.db.read_string(key)?;
    cx.reply.bulk_or_null(value);
    match value.and(options.expiry) {
        Some(Expiry::Given(form, amount)) => expire_at(cx, key, form.parse_positive(cx, amount)?),
        Some(Expiry::Persist) => {
            remove_expiry(cx, key);
        }
        Some(Expiry::Keep) | None => {}
    }
    Ok(())
}
