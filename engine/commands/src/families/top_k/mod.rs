//! Top-k sketches, with RedisBloom's commands and replies.

use amber_resp::{parse_f64, parse_i64};
use amber_store::types::top_k::{Shape, TopK};

use super::limits::allocation_room;
use super::prelude::*;
use super::sketch::changed;

const NOT_FOUND: Error = Error::fixed("TopK: key does not exist");
const MAX_INCREMENT: i64 = 100_000;

pub(super) fn family() -> Family {
    let adds =
        |name, arity, run| Row::new(name, arity, WRITE | DENYOOM, run).key(1, RW | ACCESS | UPDATE);
    let reads = |name, arity, run| Row::new(name, arity, READONLY, run).key(1, RO | ACCESS);
    let commands = vec![
        Row::new("topk.reserve", AtLeast(3), WRITE | DENYOOM | FAST, reserve).key(1, RW | INSERT),
        adds("topk.add", AtLeast(3), add),
        adds("topk.incrby", AtLeast(4), incrby),
        reads("topk.query", AtLeast(3), query),
        reads("topk.count", AtLeast(3), count),
        reads("topk.list", AtLeast(2), list),
        Row::new("topk.info", Exactly(2), READONLY | FAST, info).key(1, RO | ACCESS),
    ];
    Family { group: "topk", category: Categories::TOPK, commands }
}

fn reserve(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    const DECAY: Error = Error::fixed("TopK: invalid decay value. must be '<= 1' & '> 0'");
    let [key, k, width, depth, decay]: [&[u8]; 5] = match *args {
        [_, key, k] => [key, k, b"8", b"7", b"0.9"],
        [_, key, k, width, depth, decay] => [key, k, width, depth, decay],
        _ => return Err(Error::arity(cx.command.name)),
    };
    if cx.db.get(key).is_some() {
        return Err(Error::fixed("TopK: key already exists"));
    }
    let positive = |word| u32::try_from(parse_i64(word)?).ok().filter(|&number| number > 0);
    let shape = Shape {
        k: positive(k).ok_or(Error::fixed("TopK: invalid k"))?,
        width: positive(width).ok_or(Error::fixed("TopK: invalid width"))?,
        depth: positive(depth).ok_or(Error::fixed("TopK: invalid depth"))?,
        decay: parse_f64(decay).filter(|&decay| decay > 0.0 && decay <= 1.0).ok_or(DECAY)?,
    };
    let sketch = TopK::new(shape, allocation_room(cx));
    let sketch = sketch.or(Err(Error::fixed("TopK: Insufficient memory to create the key")))?;
    cx.db.insert(key, sketch, None);
    changed(cx, key);
    cx.reply.ok();
    Ok(())
}

fn add(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let sketch = cx.db.write_as::<TopK>(args[1])?.ok_or(NOT_FOUND)?;
    cx.reply.array(args.len() - 2);
    args[2..]
        .iter()
        .for_each(|item| cx.reply.bulk_or_null(sketch.add(item, 1).as_deref().map(shown)));
    changed(cx, args[1]);
    Ok(())
}

/// As in RedisBloom, a bad increment ends the work, and the pairs before it stand. Unlike there,
/// the pairs after it get a reply too.
fn incrby(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    const BAD: Error = Error::fixed(
        "TopK: increment must be an integer greater or equal to 0 and smaller or equal to 100,000",
    );
    const SKIPPED: Error = Error::fixed("TopK: not added, as an earlier increment is invalid");
    let (pairs, []) = args[2..].as_chunks() else { return Err(Error::arity(cx.command.name)) };
    let sketch = cx.db.write_as::<TopK>(args[1])?.ok_or(NOT_FOUND)?;
    cx.reply.array(pairs.len());
    let mut done = 0;
    for [item, increment] in pairs {
        let Some(increment @ 0..=MAX_INCREMENT) = parse_i64(increment) else { break };
        cx.reply.bulk_or_null(sketch.add(item, increment as u32).as_deref().map(shown));
        done += 1;
    }
    for place in done..pairs.len() {
        cx.reply_error(&if place == done { BAD } else { SKIPPED });
    }
    if done > 0 {
        cx.log.instead(&args[..2 + 2 * done]);
        changed(cx, args[1]);
    }
    Ok(())
}

/// RedisBloom's replies end an item at its first zero byte.
fn shown(item: &[u8]) -> &[u8] {
    item.split(|&byte| byte == 0).next().unwrap_or(item)
}

fn query(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let sketch = cx.db.read_as::<TopK>(args[1])?.ok_or(NOT_FOUND)?;
    cx.reply.array(args.len() - 2);
    args[2..].iter().for_each(|item| cx.reply.bool(sketch.contains(item)));
    Ok(())
}

fn count(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let sketch = cx.db.read_as::<TopK>(args[1])?.ok_or(NOT_FOUND)?;
    cx.reply.array(args.len() - 2);
    args[2..].iter().for_each(|item| cx.reply.int(sketch.count(item).into()));
    Ok(())
}

fn list(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let has_counts = match args[2..] {
        [] => false,
        [word] if word.eq_ignore_ascii_case(b"WITHCOUNT") => true,
        [_] => return Err(Error::fixed("WITHCOUNT keyword expected")),
        _ => return Err(Error::arity(cx.command.name)),
    };
    let list = cx.db.read_as::<TopK>(args[1])?.ok_or(NOT_FOUND)?.list();
    cx.reply.array(if has_counts { 2 * list.len() } else { list.len() });
    for (item, count) in list {
        cx.reply.bulk(shown(item));
        if has_counts {
            cx.reply.int(count.into());
        }
    }
    Ok(())
}

fn info(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let Shape { k, width, depth, decay } =
        cx.db.read_as::<TopK>(args[1])?.ok_or(NOT_FOUND)?.shape();
    cx.reply.map(4);
    for (label, value) in [("k", k), ("width", width), ("depth", depth)] {
        cx.reply.simple(label);
        cx.reply.int(value.into());
    }
    cx.reply.simple("decay");
    cx.reply.double(decay);
    Ok(())
}
