//! Strings as numbers.

use crate::families::long_double::LongDouble;
use crate::families::prelude::*;

pub(super) fn incr(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    add(cx, args[1], 1)
}

pub(super) fn decr(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    add(cx, args[1], -1)
}

pub(super) fn incrby(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    add(cx, args[1], args::int(args[2])?)
}

pub(super) fn decrby(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (amount, overflows) = args::int(args[2])?.overflowing_neg();
    // Redis 6.2 lets it wrap, and logs the command.
    if overflows && !cx.is_replay() {
        return Err(Error::fixed("ERR decrement would overflow"));
    }
    add(cx, args[1], amount)
}

fn add(cx: &mut Context<'_>, key: &[u8], amount: i64) -> Outcome {
    let mut digits = itoa::Buffer::new();
    let digits = &mut digits;
    cx.db.replace_string(key, |old| {
        let sum = old.map_or(Ok(0), args::int)?.checked_add(amount);
        let sum = sum.ok_or(Error::fixed("ERR increment or decrement would overflow"))?;
        cx.reply.int(sum);
        Ok::<_, Error>(itoa::Buffer::format(digits, sum))
    })?;
    cx.changed(key, Class::STRING, "incrby");
    Ok(())
}

pub(super) fn incrbyfloat(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let key = args[1];
    let parse = |text: &[u8]| LongDouble::parse(text).ok_or(Error::NOT_FLOAT);
    let sum = cx.db.replace_string(key, |old| {
        old.map_or(Ok(LongDouble::ZERO), parse)?.plus(parse(args[2])?)
    })?;
    cx.changed(key, Class::STRING, "incrbyfloat");
    // Redis on another processor would round differently.
    cx.log.instead(&[b"SET", key, sum.as_bytes(), b"KEEPTTL"]);
    cx.log.result_of(cx.command.name, args[2]);
    cx.reply.bulk(sum);
    Ok(())
}
