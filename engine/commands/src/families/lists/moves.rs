//! Moving elements from one list to another, or to the other end of the same list.

use amber_rdb::Element;
use amber_store::types::list::{End, List};

use super::pop::key_wait;
use super::{parse_end, pop_name, push_name};
use crate::families::multi_pop::pop_first;
use crate::families::prelude::*;

pub(super) fn lmove(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    Move::new(args, parse_end(args[3])?, parse_end(args[4])?).at_once(cx)
}

/// Redis 8.10's. It is logged as a pop and a push, which every server has.
pub(super) fn lmovem(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let Move { source, destination, from, to } =
        Move::new(args, parse_end(args[3])?, parse_end(args[4])?);
    let amount = Amount::parse(&args[5..])?;
    let limits = cx.db.limits();
    let list = cx.db.write_as::<List>(source)?;
    let len = list.as_ref().map_or(0, |list| list.len());
    if amount.is_exact && len < amount.count {
        cx.reply.null_array();
        return Ok(());
    }
    let count = amount.count.min(len);
    let taken = if from == End::Front { 0..count } else { len - count..len };
    let Some(list) = list else {
        cx.reply.array(0);
        return Ok(());
    };
    let mut elements = Vec::from_iter(list.range(taken).map(|element| element.text().to_vec()));
    // This makes it the order in which they are pushed.
    let starts_at_back = if amount.keeps_order { to == End::Front } else { from == End::Back };
    if starts_at_back {
        elements.reverse();
    }
    // The destination's type is checked before anything has changed.
    cx.db.write_or_create::<List>(destination)?;
    let list = cx.db.write_or_create::<List>(source)?;
    list.discard(from, count, &limits);
    let emptied = list.is_empty() && source != destination;
    let list = cx.db.write_or_create::<List>(destination)?;
    elements.iter().for_each(|element| list.push(to, Element::new(element), &limits));

    let push = [push_name(to).as_bytes(), destination];
    let digits = count.to_string();
    let pop = [pop_name(from).as_bytes(), source, digits.as_bytes()];
    // Popping all of a list that gets them back would end the key, and its TTL with it.
    let needs_stand_in = source == destination && count == len;
    let opposite = |end| if end == End::Front { End::Back } else { End::Front };
    if needs_stand_in {
        cx.log.instead(&[push_name(opposite(from)).as_bytes(), source, b""]);
    }
    cx.log.instead(&pop);
    cx.log.instead_in_batches(&push, &elements);
    if needs_stand_in {
        cx.log.instead(&[pop_name(opposite(to)).as_bytes(), source]);
    }

    if to == End::Front {
        elements.reverse();
    }
    cx.reply.array(count);
    elements.iter().for_each(|element| cx.reply.bulk(element));
    cx.also_changed(destination, Class::LIST, push_name(to));
    cx.shrank(source, Class::LIST, pop_name(from), emptied);
    Ok(())
}

/// How many elements `LMOVEM` moves, and how.
struct Amount {
    count: usize,
    is_exact: bool,
    keeps_order: bool,
}

impl Amount {
    fn parse(args: Args<'_>) -> Result<Self, Error> {
        let [selector, count, order] = *args else {
            let one = Self { count: 1, is_exact: false, keeps_order: false };
            return if args.is_empty() { Ok(one) } else { Err(Error::SYNTAX) };
        };
        let choose = |word: &[u8], no: &[u8], yes: &[u8]| match Keyword::new(word).as_bytes() {
            found if found == no || found == yes => Ok(found == yes),
            _ => Err(Error::SYNTAX),
        };
        let is_exact = choose(selector, b"COUNT", b"EXACTLY")?;
        let count = amber_resp::parse_i64(count).and_then(|count| usize::try_from(count).ok());
        let count = count
            .filter(|&count| count > 0)
            .ok_or(Error::fixed("ERR count should be greater than 0"))?;
        Ok(Self { count, is_exact, keeps_order: choose(order, b"OBO", b"BULK")? })
    }
}

pub(super) fn rpoplpush(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    Move::new(args, End::Back, End::Front).at_once(cx)
}

pub(super) fn blmove(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let logged = [b"LMOVE", args[1], args[2], args[3], args[4]];
    Move::new(args, parse_end(args[3])?, parse_end(args[4])?).or_wait(cx, args, &logged)
}

pub(super) fn brpoplpush(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    Move::new(args, End::Back, End::Front).or_wait(cx, args, &[b"RPOPLPUSH", args[1], args[2]])
}

#[derive(Clone, Copy)]
struct Move<'a> {
    source: &'a [u8],
    destination: &'a [u8],
    from: End,
    to: End,
}

impl<'a> Move<'a> {
    fn new(args: Args<'a>, from: End, to: End) -> Self {
        Self { source: args[1], destination: args[2], from, to }
    }

    fn at_once(self, cx: &mut Context<'_>) -> Outcome {
        if !self.attempt(cx)? {
            cx.reply.null();
        }
        Ok(())
    }

    /// The last of `args` is the timeout.
    fn or_wait(self, cx: &mut Context<'_>, args: Args<'_>, logged: Args<'_>) -> Outcome {
        let key_wait = key_wait(cx, args, args[args.len() - 1])?;
        // Where it may not wait, its empty reply is a null string, and not a null array.
        if cx.is_nested() && cx.db.get(self.source).is_none() {
            cx.reply.null();
            return Ok(());
        }
        pop_first(cx, &[self.source], Some(key_wait), |cx, _| {
            let has_moved = self.attempt(cx)?;
            if has_moved {
                cx.log.instead(logged);
            }
            Ok(has_moved)
        })
    }

    /// Moves the element and replies with it. Returns false if the source is missing.
    fn attempt(self, cx: &mut Context<'_>) -> Result<bool, Error> {
        let limits = cx.db.limits();
        let outermost = cx.db.write_as::<List>(self.source)?.and_then(|list| list.peek(self.from));
        let Some(element) = outermost.map(|element| element.text().to_vec()) else {
            return Ok(false);
        };
        // The destination's type is checked before anything has changed.
        cx.db.write_or_create::<List>(self.destination)?;
        let source = cx.db.write_or_create::<List>(self.source)?;
        source.discard(self.from, 1, &limits);
        let emptied = source.is_empty() && self.source != self.destination;
        let destination = cx.db.write_or_create::<List>(self.destination)?;
        destination.push(self.to, Element::new(&element), &limits);
        cx.reply.bulk(element);
        cx.also_changed(self.destination, Class::LIST, push_name(self.to));
        cx.shrank(self.source, Class::LIST, pop_name(self.from), emptied);
        Ok(true)
    }
}
