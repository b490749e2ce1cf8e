//! Redis 8.8's arrays.

mod aggregate;
mod grep;
mod posix_regex;
mod read;
mod write;

use std::ops::RangeInclusive;

use amber_rdb::{Element, MAX_ARRAY_INDEX};
use amber_resp::{Reply, parse_i64};
use amber_store::types::array::Array;

use super::prelude::*;

const BAD_INDEX: Error = Error::fixed("ERR invalid array index");

pub(super) fn family() -> Family {
    let row = Row::new;
    let updates =
        |name, arity, flags, run| row(name, arity, WRITE | flags, run).key(1, RW | UPDATE);
    let deletes =
        |name, arity, flags, run| row(name, arity, WRITE | flags, run).key(1, RW | DELETE);
    let reads = |name, arity, run| row(name, arity, READONLY, run).key(1, RO | ACCESS);
    let fast = |name, arity, run| row(name, arity, READONLY | FAST, run).key(1, RO | ACCESS);
    let commands = vec![
        updates("arset", AtLeast(4), DENYOOM | FAST, write::set),
        updates("armset", AtLeast(4), DENYOOM | FAST, write::mset),
        updates("arinsert", AtLeast(3), DENYOOM | FAST, write::insert),
        updates("arring", AtLeast(4), DENYOOM, write::ring),
        updates("arseek", Exactly(3), FAST, write::seek),
        deletes("ardel", AtLeast(3), FAST, write::del),
        deletes("ardelrange", AtLeast(4), Flags::empty(), write::delrange),
        fast("arget", Exactly(3), read::get),
        fast("armget", AtLeast(3), read::mget),
        fast("arlen", Exactly(2), read::len),
        fast("arcount", Exactly(2), read::count),
        fast("arnext", Exactly(2), read::next),
        reads("argetrange", Exactly(4), read::getrange),
        reads("arscan", AtLeast(4), read::scan),
        reads("arlastitems", AtLeast(3), read::lastitems),
        reads("arinfo", AtLeast(2), read::info),
        reads("argrep", AtLeast(6), grep::grep),
        reads("arop", AtLeast(5), aggregate::op),
    ];
    Family { group: "array", category: Categories::ARRAY, commands }
}

/// Redis reads what is no plain integer with C's `strtoull`, which negates what follows a minus.
/// It logs the text as it came.
fn position(arg: &[u8]) -> Result<u64, Error> {
    let number = match (parse_i64(arg), arg.trim_ascii_start()) {
        (Some(number), _) => number.try_into().ok(),
        (None, [b'-', digits @ ..]) if digits.first().is_some_and(u8::is_ascii_digit) => {
            args::unsigned(digits).map(u64::wrapping_neg)
        }
        (None, _) => args::unsigned(arg),
    };
    number.ok_or(BAD_INDEX)
}

fn index(arg: &[u8]) -> Result<u64, Error> {
    position(arg).ok().filter(|&index| index <= MAX_ARRAY_INDEX).ok_or(BAD_INDEX)
}

/// The value of a `LIMIT`.
fn limit(arg: &[u8]) -> Result<usize, Error> {
    let most = usize::try_from(args::int(arg)?).ok();
    most.filter(|&most| most > 0).ok_or(Error::fixed("ERR LIMIT must be positive"))
}

/// The indexes from `start` to `end`, which go downwards if `end` is the lower.
#[derive(Clone, Copy)]
struct Span {
    start: u64,
    end: u64,
}

impl Span {
    fn parse(start: &[u8], end: &[u8]) -> Result<Self, Error> {
        Ok(Self { start: index(start)?, end: index(end)? })
    }

    fn indexes(self) -> RangeInclusive<u64> {
        self.start.min(self.end)..=self.start.max(self.end)
    }

    /// Turns what ascends into the span's direction.
    fn direct<T>(self, mut items: impl DoubleEndedIterator<Item = T>) -> impl Iterator<Item = T> {
        let descends = self.end < self.start;
        std::iter::from_fn(move || if descends { items.next_back() } else { items.next() })
    }

    /// A missing key has no values.
    fn values(self, array: Option<&Array>) -> impl Iterator<Item = (u64, Element<'_>)> {
        self.direct(array.into_iter().flat_map(move |array| array.range(self.indexes())))
    }
}

/// RESP's integers are signed.
fn reply_unsigned(reply: &mut Reply, number: u64) {
    match i64::try_from(number) {
        Ok(number) => reply.int(number),
        Err(_) => reply.big_number(number.to_string().as_bytes()),
    }
}

/// Replies with the indexes, or with pairs of an index and its value.
fn reply_found<'a>(
    reply: &mut Reply,
    found: impl Iterator<Item = (u64, Element<'a>)>,
    with_values: bool,
) {
    let header = reply.defer();
    let mut count = 0;
    for (index, value) in found {
        if with_values {
            reply.array(2);
            reply_unsigned(reply, index);
            reply.bulk(value.text());
        } else {
            reply_unsigned(reply, index);
        }
        count += 1;
    }
    reply.finish(header, Reply::array, count);
}
