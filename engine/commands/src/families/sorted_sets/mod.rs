//! Sorted sets.

pub(super) mod add;
mod bounds;
mod combine;
mod members;
pub(super) mod output;
mod pop;
mod range;

use super::prelude::*;

pub(super) fn family() -> Family {
    let read =
        |name, arity, speed, run| Row::new(name, arity, READONLY | speed, run).key(1, RO | ACCESS);
    let remove =
        |name, arity, speed, run| Row::new(name, arity, WRITE | speed, run).key(1, RW | DELETE);
    let combine =
        |name, run| Row::new(name, AtLeast(3), READONLY, run).counted_keys(1, RO | ACCESS);
    let store = |name, arity, run| Row::new(name, arity, WRITE | DENYOOM, run).key(1, OW | UPDATE);
    let (slow, popped) = (Flags::empty(), RW | ACCESS | DELETE);
    let commands = vec![
        Row::new("zadd", AtLeast(4), WRITE | DENYOOM | FAST, add::zadd).key(1, RW | UPDATE),
        Row::new("zincrby", Exactly(4), WRITE | DENYOOM | FAST, add::zincrby)
            .key(1, RW | ACCESS | UPDATE),
        Row::new("zcard", Exactly(2), READONLY | FAST, members::zcard).key(1, RO),
        read("zscore", Exactly(3), FAST, members::zscore),
        read("zmscore", AtLeast(3), FAST, members::zmscore),
        read("zrank", AtLeast(3), FAST, members::zrank),
        read("zrevrank", AtLeast(3), FAST, members::zrevrank),
        read("zrandmember", AtLeast(2), slow, members::zrandmember).tips(Tips::VARIES),
        read("zscan", AtLeast(3), slow, members::zscan).tips(Tips::VARIES),
        remove("zrem", AtLeast(3), FAST, members::zrem),
        read("zcount", Exactly(4), FAST, range::zcount),
        read("zlexcount", Exactly(4), FAST, range::zlexcount),
        read("zrange", AtLeast(4), slow, range::zrange),
        read("zrevrange", AtLeast(4), slow, range::zrevrange),
        read("zrangebyscore", AtLeast(4), slow, range::zrangebyscore),
        read("zrevrangebyscore", AtLeast(4), slow, range::zrevrangebyscore),
        read("zrangebylex", AtLeast(4), slow, range::zrangebylex),
        read("zrevrangebylex", AtLeast(4), slow, range::zrevrangebylex),
        store("zrangestore", AtLeast(5), range::zrangestore).key(2, RO | ACCESS),
        remove("zremrangebyrank", Exactly(4), slow, range::zremrangebyrank),
        remove("zremrangebyscore", Exactly(4), slow, range::zremrangebyscore),
        remove("zremrangebylex", Exactly(4), slow, range::zremrangebylex),
        Row::new("zpopmin", AtLeast(2), WRITE | FAST, pop::zpopmin).key(1, popped),
        Row::new("zpopmax", AtLeast(2), WRITE | FAST, pop::zpopmax).key(1, popped),
        Row::new("zmpop", AtLeast(4), WRITE, pop::zmpop).counted_keys(1, popped),
        Row::new("bzpopmin", AtLeast(3), WRITE | BLOCKING | FAST, pop::bzpopmin)
            .keys(1, -2, 1, popped),
        Row::new("bzpopmax", AtLeast(3), WRITE | BLOCKING | FAST, pop::bzpopmax)
            .keys(1, -2, 1, popped),
        Row::new("bzmpop", AtLeast(5), WRITE | BLOCKING, pop::bzmpop).counted_keys(2, popped),
        combine("zunion", combine::zunion),
        combine("zinter", combine::zinter),
        combine("zdiff", combine::zdiff),
        combine("zintercard", combine::zintercard),
        store("zunionstore", AtLeast(4), combine::zunionstore).counted_keys(2, RO | ACCESS),
        store("zinterstore", AtLeast(4), combine::zinterstore).counted_keys(2, RO | ACCESS),
        store("zdiffstore", AtLeast(4), combine::zdiffstore).counted_keys(2, RO | ACCESS),
    ];
    Family { group: "sorted-set", category: Categories::SORTEDSET, commands }
}

/// The score to store for `score`. Redis turns -0 into 0 in a small set only; doing so in every
/// set keeps the result from depending on the encoding, which a replay may not share.
#[inline]
fn storable(score: f64) -> f64 {
    score + 0.0
}

/// Whether a number is in hexadecimal or has padding. Valkey and some versions of Redis 8 refuse
/// those, so a command that has one is not logged as it came.
#[inline]
fn is_spelled_oddly(number: &[u8]) -> bool {
    number.iter().any(|byte| matches!(byte, b'x' | b'X' | ..=b' '))
}
