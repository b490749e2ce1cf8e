//! Random samples: what `SRANDMEMBER`, `HRANDFIELD` and `ZRANDMEMBER` have in common.

use std::collections::HashSet;

use amber_rdb::{Element, Item};
use amber_resp::Reply;

use super::limits::ReplyRoom;
use super::prelude::*;

/// A collection to draw from.
pub(super) trait Pool {
    fn size(&self) -> usize;

    fn items(&self) -> impl Iterator<Item = Item<'_>>;

    /// A random item; `None` in an encoding that would have to walk to it.
    fn draw(&self) -> Option<Item<'_>>;
}

/// What a count argument asks for.
#[derive(Debug, Clone, Copy)]
pub(super) struct Sample {
    count: usize,
    may_repeat: bool,
    with_values: bool,
}

impl Sample {
    /// Reads the arguments after the key: a count, and the `values_option` of a command that has
    /// one. `None` if there are no arguments.
    pub(super) fn parse(
        args: Args<'_>,
        values_option: Option<&str>,
    ) -> Result<Option<Self>, Error> {
        let Some((count, rest)) = args.split_first() else { return Ok(None) };
        if values_option.is_none() && !rest.is_empty() {
            return Err(Error::SYNTAX);
        }
        let count = args::int_in(count, -i64::MAX..=i64::MAX)?;
        let with_values = match (rest, values_option) {
            ([], _) => false,
            ([word], Some(option)) if word.eq_ignore_ascii_case(option.as_bytes()) => true,
            _ => return Err(Error::SYNTAX),
        };
        if with_values && count.abs() > i64::MAX / 2 {
            return Err(Error::fixed("ERR value is out of range"));
        }
        Ok(Some(Self { count: count.unsigned_abs() as usize, may_repeat: count < 0, with_values }))
    }

    fn write_header(self, reply: &mut Reply, items: usize) {
        let is_flat = self.with_values && !reply.is_resp3();
        reply.array(if is_flat { items * 2 } else { items });
    }

    fn write_item(self, reply: &mut Reply, item: Item<'_>) {
        if self.with_values && reply.is_resp3() {
            reply.array(2);
        }
        reply.bulk(item.name().text());
        match item {
            Item::Scored(_, score) if self.with_values => reply.double(score),
            Item::Field(field) if self.with_values => reply.bulk(field.value.text()),
            _ => {}
        }
    }

    /// The least that an item takes of a reply.
    fn item_len(self, item: Item<'_>) -> usize {
        let bulk_len = |text: Element<'_>| b"$0\r\n\r\n".len() + text.text_len();
        match item {
            Item::Field(field) if self.with_values => bulk_len(field.name) + bulk_len(field.value),
            _ => bulk_len(item.name()),
        }
    }

    fn write_repeating(self, reply: &mut Reply, room: ReplyRoom, pool: &impl Pool) -> Outcome {
        // Such a count is refused at once, and looking at every item costs less than serving it.
        if self.count > pool.size() {
            let shortest = pool.items().map(|item| self.item_len(item)).min().unwrap_or(0);
            let least = shortest.saturating_mul(self.count);
            room.check_len(least)?;
            room.reserve(reply, least)?;
        }
        let listed: Vec<_> = pool.draw().map_or_else(|| pool.items().collect(), |_| Vec::new());
        self.write_header(reply, self.count);
        let draw = || pool.draw().or_else(|| fastrand::choice(&listed).copied());
        for item in std::iter::from_fn(draw).take(self.count) {
            room.reserve(reply, self.item_len(item))?;
            self.write_item(reply, item);
        }
        Ok(())
    }
}

/// The whole reply: one name without a `sample`, else an array. `pool` is `None` for a missing key.
pub(super) fn reply(
    reply: &mut Reply,
    room: ReplyRoom,
    pool: Option<&impl Pool>,
    sample: Option<Sample>,
) -> Outcome {
    match (pool.filter(|pool| pool.size() > 0), sample) {
        (pool, None) => reply.bulk_or_null(pool.and_then(one).map(|item| item.name().text())),
        (None, Some(_)) => reply.array(0),
        (Some(pool), Some(sample)) if sample.may_repeat => {
            sample.write_repeating(reply, room, pool)?
        }
        (Some(pool), Some(sample)) => {
            sample.write_header(reply, sample.count.min(pool.size()));
            distinct(pool, sample.count, |item| sample.write_item(reply, item));
        }
    }
    Ok(())
}

pub(super) fn one(pool: &impl Pool) -> Option<Item<'_>> {
    pool.draw().or_else(|| pool.items().nth(fastrand::choice(0..pool.size())?))
}

/// Visits `count` different items, or all if there are no more.
pub(super) fn distinct<'a>(pool: &'a impl Pool, count: usize, mut visit: impl FnMut(Item<'a>)) {
    let size = pool.size();
    if count < size / 4 && pool.draw().is_some() {
        let mut seen = HashSet::with_capacity(count);
        let draws = std::iter::from_fn(|| pool.draw());
        return draws.filter(|item| seen.insert(item.name())).take(count).for_each(visit);
    }
    // Taking each with a chance of wanted in remaining makes all subsets equally likely.
    let mut wanted = count.min(size);
    for (item, remaining) in pool.items().zip((1..=size).rev()) {
        if fastrand::usize(..remaining) < wanted {
            wanted -= 1;
            visit(item);
        }
    }
}
