//! Adding, replacing and removing elements.

use amber_rdb::Element;
use amber_store::types::list::{End, List};

use super::{end_of_sign, push_name};
use crate::families::prelude::*;
use crate::families::ranges::{self, IndexRange};

#[inline]
pub(super) fn push(cx: &mut Context<'_>, args: Args<'_>, end: End) -> Outcome {
    let (key, limits) = (args[1], cx.db.limits());
    let list = cx.db.write_or_create::<List>(key)?;
    list.push_all(end, &args[2..], &limits);
    cx.reply.count(list.len());
    cx.changed(key, Class::LIST, push_name(end));
    Ok(())
}

pub(super) fn push_if_exists(cx: &mut Context<'_>, args: Args<'_>, end: End) -> Outcome {
    if cx.db.get(args[1]).is_some() {
        return push(cx, args, end);
    }
    cx.reply.int(0);
    Ok(())
}

pub(super) fn linsert(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (key, pivot, limits) = (args[1], Element::new(args[3]), cx.db.limits());
    let past_pivot = match Keyword::new(args[2]).as_bytes() {
        b"BEFORE" => 0,
        b"AFTER" => 1,
        _ => return Err(Error::SYNTAX),
    };
    let Some(list) = cx.db.write_as::<List>(key)? else {
        cx.reply.int(0);
        return Ok(());
    };
    let Some(index) = list.iter().position(|element| element == pivot) else {
        cx.reply.int(-1);
        return Ok(());
    };
    list.insert(index + past_pivot, Element::new(args[4]), &limits);
    cx.reply.count(list.len());
    cx.changed(key, Class::LIST, "linsert");
    Ok(())
}

pub(super) fn lset(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (key, limits) = (args[1], cx.db.limits());
    let list = cx.db.write_as::<List>(key)?.ok_or(Error::NO_SUCH_KEY)?;
    let index = ranges::position(args::int(args[2])?, list.len())
        .ok_or(Error::fixed("ERR index out of range"))?;
    list.set(index, Element::new(args[3]), &limits);
    cx.reply.ok();
    cx.changed(key, Class::LIST, "lset");
    Ok(())
}

pub(super) fn lrem(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (key, limits) = (args[1], cx.db.limits());
    let count = args::int_in(args[2], -i64::MAX..=i64::MAX)?;
    let Some(list) = cx.db.write_as::<List>(key)? else {
        cx.reply.int(0);
        return Ok(());
    };
    let most = if count == 0 { usize::MAX } else { count.unsigned_abs() as usize };
    let removed = list.remove_equal(Element::new(args[3]), end_of_sign(count), most, &limits);
    cx.reply.count(removed);
    if removed > 0 {
        let emptied = list.is_empty();
        cx.shrank(key, Class::LIST, "lrem", emptied);
    }
    Ok(())
}

pub(super) fn ltrim(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (key, range, limits) = (args[1], IndexRange::parse(args[2], args[3])?, cx.db.limits());
    if let Some(list) = cx.db.write_as::<List>(key)? {
        let kept = range.within(list.len());
        // A list that goes as a whole can be freed on another thread.
        if !kept.is_empty() {
            list.discard(End::Back, list.len() - kept.end, &limits);
            list.discard(End::Front, kept.start, &limits);
        }
        cx.shrank(key, Class::LIST, "ltrim", kept.is_empty());
    }
    cx.reply.ok();
    Ok(())
}
