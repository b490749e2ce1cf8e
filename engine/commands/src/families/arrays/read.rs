//! Reading an array by its indexes, and facts about it.

use amber_rdb::{Element, MAX_ARRAY_INDEX};
use amber_resp::parse_i64;
use amber_store::types::array::{Array, SLICE_LEN};

use super::{Span, index, limit, reply_found, reply_unsigned};
use crate::families::limits::ReplyRoom;
use crate::families::prelude::*;

/// `ARGETRANGE` answers for each gap too, so its reply can outgrow the data.
const MAX_RANGE_LEN: u64 = 1_000_000;

pub(super) fn get(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let array = cx.db.read_as::<Array>(args[1])?;
    let index = index(args[2])?;
    cx.reply.bulk_or_null(array.and_then(|array| array.get(index)).map(Element::text));
    Ok(())
}

pub(super) fn mget(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let room = ReplyRoom::of(cx);
    let array = cx.db.read_as::<Array>(args[1])?;
    cx.reply.array(args.len() - 2);
    for arg in &args[2..] {
        let index = index(arg)?;
        let text = array.and_then(|array| array.get(index)).map(Element::text);
        room.bulk_or_null(cx.reply, text.as_deref())?;
    }
    Ok(())
}

pub(super) fn len(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    reply_unsigned(cx.reply, cx.db.read_as(args[1])?.map_or(0, Array::span));
    Ok(())
}

pub(super) fn count(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cx.reply.count(cx.db.read_as(args[1])?.map_or(0, Array::count));
    Ok(())
}

pub(super) fn next(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    match cx.db.read_as(args[1])?.map_or(0, Array::next_index) {
        index @ ..=MAX_ARRAY_INDEX => reply_unsigned(cx.reply, index),
        _ => cx.reply.null(),
    }
    Ok(())
}

pub(super) fn getrange(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let span = Span::parse(args[2], args[3])?;
    let array = cx.db.read_as::<Array>(args[1])?;
    let len = span.start.abs_diff(span.end) + 1;
    if len > MAX_RANGE_LEN {
        return Err(Error::new(format!("ERR range exceeds maximum of {MAX_RANGE_LEN} items")));
    }
    cx.reply.array(len as usize);
    let mut values = span.values(array).peekable();
    for index in span.direct(span.indexes()) {
        let found = values.next_if(|&(at, _)| at == index);
        cx.reply.bulk_or_null(found.map(|(_, value)| value.text()));
    }
    Ok(())
}

pub(super) fn scan(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let span = Span::parse(args[2], args[3])?;
    let most = match args[4..] {
        [] => usize::MAX,
        [keyword, most] if keyword.eq_ignore_ascii_case(b"LIMIT") => limit(most)?,
        [_, _] => return Err(Error::SYNTAX),
        _ => return Err(Error::arity(cx.command.name)),
    };
    reply_found(cx.reply, span.values(cx.db.read_as(args[1])?).take(most), true);
    Ok(())
}

pub(super) fn lastitems(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let count = parse_i64(args[2]).ok_or(Error::fixed("ERR invalid COUNT"))?;
    if count <= 0 {
        cx.reply.array(0);
        return Ok(());
    }
    let newest_first = match args[3..] {
        [] => false,
        [keyword] if keyword.eq_ignore_ascii_case(b"REV") => true,
        [_] => return Err(Error::SYNTAX),
        _ => return Err(Error::arity(cx.command.name)),
    };
    let array = cx.db.read_as::<Array>(args[1])?;
    let mut items = array.map(|array| array.last_items(count.unsigned_abs())).unwrap_or_default();
    if newest_first {
        items.reverse();
    }
    cx.reply.array(items.len());
    items.into_iter().for_each(|item| cx.reply.bulk_or_null(item.map(Element::text)));
    Ok(())
}

/// Our slices are all of the kind that Redis calls sparse, and one tree leads to them.
pub(super) fn info(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let is_full = match args[2..] {
        [] => false,
        [keyword] if keyword.eq_ignore_ascii_case(b"FULL") => true,
        _ => return Err(Error::SYNTAX),
    };
    let array = cx.db.read_as::<Array>(args[1])?.ok_or(Error::NO_SUCH_KEY)?;
    let slices = array.slice_count() as u64;
    let next_index = Some(array.next_index()).filter(|&index| index <= MAX_ARRAY_INDEX);
    let mut counts = vec![
        ("count", array.count() as u64),
        ("len", array.span()),
        ("next-insert-index", next_index.unwrap_or(0)),
        ("slices", slices),
        ("directory-size", slices),
        ("super-dir-entries", 0),
        ("slice-size", SLICE_LEN),
    ];
    let mut means = Vec::new();
    if is_full {
        counts.extend([("dense-slices", 0), ("sparse-slices", slices)]);
        means.extend([("avg-dense-size", 0.0), ("avg-dense-fill", 0.0)]);
        means.push(("avg-sparse-size", array.capacity() as f64 / slices as f64));
    }
    cx.reply.map(counts.len() + means.len());
    for (name, count) in counts {
        cx.reply.bulk(name);
        reply_unsigned(cx.reply, count);
    }
    for (name, mean) in means {
        cx.reply.bulk(name);
        cx.reply.double(mean);
    }
    Ok(())
}
