//! Hashes, and the expiries of their fields.
//!
//! A command first removes those of the fields that it names which have expired. One that lists
//! fields only leaves the expired ones out. `HLEN` and `HDEL` count them, as Redis's do.

mod expiry;
mod field_list;
mod read;
mod with_expiry;
mod write;

use super::expiry_time::TimeForm::{Ex, ExAt, Px, PxAt};
use super::prelude::*;
pub(super) use expiry::log_expiry;
use expiry::{hexpire, httl};

pub(super) fn family() -> Family {
    let (grows, quick_read) = (WRITE | DENYOOM | FAST, READONLY | FAST);
    let (shown, modified) = (RO | ACCESS, RW | ACCESS | UPDATE);
    let setter = |name, run| Row::new(name, AtLeast(6), WRITE | FAST, run).key(1, RW | UPDATE);
    let getter = |name, run| Row::new(name, AtLeast(5), quick_read, run).key(1, shown);
    let commands = vec![
        Row::new("hset", AtLeast(4), grows, write::hset).key(1, RW | UPDATE),
        Row::new("hmset", AtLeast(4), grows, write::hmset).key(1, RW | UPDATE),
        Row::new("hsetnx", Exactly(4), grows, write::hsetnx).key(1, RW | INSERT),
        Row::new("hincrby", Exactly(4), grows, write::hincrby).key(1, modified),
        Row::new("hincrbyfloat", Exactly(4), grows, write::hincrbyfloat).key(1, modified),
        Row::new("hdel", AtLeast(3), WRITE | FAST, write::hdel).key(1, RW | DELETE),
        Row::new("hget", Exactly(3), quick_read, read::hget).key(1, shown),
        Row::new("hmget", AtLeast(3), quick_read, read::hmget).key(1, shown),
        Row::new("hexists", Exactly(3), quick_read, read::hexists).key(1, RO),
        Row::new("hstrlen", Exactly(3), quick_read, read::hstrlen).key(1, RO),
        Row::new("hlen", Exactly(2), quick_read, read::hlen).key(1, RO),
        Row::new("hkeys", Exactly(2), READONLY, read::hkeys).tips(Tips::ORDER_VARIES).key(1, shown),
        Row::new("hvals", Exactly(2), READONLY, read::hvals).tips(Tips::ORDER_VARIES).key(1, shown),
        Row::new("hgetall", Exactly(2), READONLY, read::hgetall)
            .tips(Tips::ORDER_VARIES)
            .key(1, shown),
        Row::new("hrandfield", AtLeast(2), READONLY, read::hrandfield)
            .tips(Tips::VARIES)
            .key(1, shown),
        Row::new("hscan", AtLeast(3), READONLY, read::hscan).tips(Tips::VARIES).key(1, shown),
        setter("hexpire", |cx, args| hexpire(cx, args, Ex)),
        setter("hpexpire", |cx, args| hexpire(cx, args, Px)),
        setter("hexpireat", |cx, args| hexpire(cx, args, ExAt)),
        setter("hpexpireat", |cx, args| hexpire(cx, args, PxAt)),
        getter("httl", |cx, args| httl(cx, args, Ex)).tips(Tips::VARIES),
        getter("hpttl", |cx, args| httl(cx, args, Px)).tips(Tips::VARIES),
        getter("hexpiretime", |cx, args| httl(cx, args, ExAt)),
        getter("hpexpiretime", |cx, args| httl(cx, args, PxAt)),
        Row::new("hpersist", AtLeast(5), WRITE | FAST, expiry::hpersist).key(1, RW | UPDATE),
        setter("hsetex", with_expiry::hsetex).also(DENYOOM),
        Row::new("hgetex", AtLeast(5), WRITE | FAST, with_expiry::hgetex).key(1, modified),
        Row::new("hgetdel", AtLeast(5), WRITE | FAST, with_expiry::hgetdel)
            .key(1, RW | ACCESS | DELETE),
    ];
    Family { group: "hash", category: Categories::HASH, commands }
}
