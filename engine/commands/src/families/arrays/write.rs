//! The commands that change an array. Each is logged as it came.

use std::ops::RangeInclusive;

use amber_rdb::{Element, MAX_ARRAY_INDEX};
use amber_resp::parse_i64;
use amber_store::types::array::Array;

use super::{Span, index, position, reply_unsigned};
use crate::families::prelude::*;

pub(super) fn set(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let values = &args[3..];
    let indexes =
        run_of(index(args[2])?, values).ok_or(Error::fixed("ERR array index overflow"))?;
    set_all(cx, args[1], indexes.zip(values.iter().copied()))
}

pub(super) fn mset(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let slots = pairs(cx, &args[2..])?.iter().map(|&[at, value]| Ok((index(at)?, value)));
    let slots = slots.collect::<Result<Vec<_>, Error>>()?;
    set_all(cx, args[1], slots)
}

pub(super) fn insert(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let values = &args[2..];
    // A new array begins at 0, so the error leaves no empty one behind.
    let array = cx.db.write_or_create::<Array>(args[1])?;
    let indexes =
        run_of(array.next_index(), values).ok_or(Error::fixed("ERR insert index overflow"))?;
    let last = *indexes.end();
    for (index, value) in indexes.zip(values) {
        array.set(index, Element::new(value));
    }
    array.seek(last + 1);
    changed(cx, args[1]);
    reply_unsigned(cx.reply, last);
    Ok(())
}

pub(super) fn ring(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let size = match parse_i64(args[2]).ok_or(Error::fixed("ERR invalid size"))? {
        ..=0 => return Err(Error::fixed("ERR size must be positive")),
        size => size.unsigned_abs(),
    };
    let array = cx.db.write_or_create::<Array>(args[1])?;
    array.insert_in_ring(size, args[3..].iter().map(|value| Element::new(value)));
    reply_unsigned(cx.reply, array.next_index() - 1);
    changed(cx, args[1]);
    Ok(())
}

pub(super) fn seek(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let next_index = position(args[2])?;
    let exists = cx.db.write_as::<Array>(args[1])?.map(|array| array.seek(next_index)).is_some();
    if exists {
        changed(cx, args[1]);
    }
    cx.reply.flag(exists);
    Ok(())
}

pub(super) fn del(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let spans = args[2..].iter().map(|at| Span::parse(at, at)).collect::<Result<_, _>>()?;
    remove_all(cx, args[1], spans)
}

pub(super) fn delrange(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let spans = pairs(cx, &args[2..])?.iter().map(|[start, end]| Span::parse(start, end));
    let spans = spans.collect::<Result<_, _>>()?;
    remove_all(cx, args[1], spans)
}

/// The indexes that one or more `values` take from `first` on, if there are so many.
fn run_of(first: u64, values: Args<'_>) -> Option<RangeInclusive<u64>> {
    let last = first.checked_add(values.len() as u64 - 1)?;
    (last <= MAX_ARRAY_INDEX).then_some(first..=last)
}

fn pairs<'a>(cx: &Context<'_>, words: Args<'a>) -> Result<&'a [[&'a [u8]; 2]], Error> {
    match words.as_chunks() {
        (pairs, []) => Ok(pairs),
        _ => Err(Error::arity(cx.command.name)),
    }
}

fn set_all<'a>(
    cx: &mut Context<'_>,
    key: &[u8],
    slots: impl IntoIterator<Item = (u64, &'a [u8])>,
) -> Outcome {
    let array = cx.db.write_or_create::<Array>(key)?;
    let before = array.count();
    for (index, value) in slots {
        array.set(index, Element::new(value));
    }
    cx.reply.count(array.count() - before);
    changed(cx, key);
    Ok(())
}

fn remove_all(cx: &mut Context<'_>, key: &[u8], spans: Vec<Span>) -> Outcome {
    let mut removed = 0;
    if let Some(array) = cx.db.write_as::<Array>(key)? {
        removed = spans.into_iter().map(|span| array.remove(span.indexes())).sum();
        let emptied = array.count() == 0;
        if removed > 0 {
            cx.shrank(key, Class::ARRAY, cx.command.name, emptied);
        }
    }
    cx.reply.count(removed);
    Ok(())
}

fn changed(cx: &mut Context<'_>, key: &[u8]) {
    cx.changed(key, Class::ARRAY, cx.command.name);
}
