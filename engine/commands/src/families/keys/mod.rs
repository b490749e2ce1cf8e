//! Keys of any type, and whole databases.

mod databases;
pub(super) mod expiry;
mod inspect;
mod migrate;
mod rename;
mod serialize;

use super::expiry_time::TimeForm::{Ex, ExAt, Px, PxAt};
use super::prelude::*;
use expiry::{expire, ttl};

pub(super) fn family() -> Family {
    let (quick_read, quick_write) = (READONLY | FAST, WRITE | FAST);
    let sets_expiry = |name, run| Row::new(name, AtLeast(3), quick_write, run).key(1, RW | UPDATE);
    let reads_expiry = |name, run| Row::new(name, Exactly(2), quick_read, run).key(1, RO | ACCESS);
    let object = |name, run, purpose| {
        Row::new(name, Exactly(3), READONLY, run).key(2, RO).help("<key>", purpose)
    };
    let dangerous = Categories::DANGEROUS;
    let restores = |name| {
        let row = Row::new(name, AtLeast(4), WRITE | DENYOOM, serialize::restore);
        row.key(1, OW | UPDATE).acl(dangerous)
    };
    let commands = vec![
        Row::new("del", AtLeast(2), WRITE, del).tips(Tips::MULTI_SHARD | Tips::AGG_SUM).keys(
            1,
            -1,
            1,
            RM | DELETE,
        ),
        Row::new("unlink", AtLeast(2), quick_write, del)
            .tips(Tips::MULTI_SHARD | Tips::AGG_SUM)
            .keys(1, -1, 1, RM | DELETE),
        Row::new("exists", AtLeast(2), quick_read, inspect::exists)
            .tips(Tips::MULTI_SHARD | Tips::AGG_SUM)
            .keys(1, -1, 1, RO),
        Row::new("touch", AtLeast(2), quick_read, inspect::touch)
            .tips(Tips::MULTI_SHARD | Tips::AGG_SUM)
            .keys(1, -1, 1, RO),
        Row::new("type", Exactly(2), quick_read, inspect::kind).key(1, RO),
        object("object|encoding", inspect::encoding, "Name the form in which the value is held.")
            .tips(Tips::VARIES),
        object("object|freq", inspect::frequency, "Give the key's logarithmic use counter.")
            .tips(Tips::VARIES),
        object("object|idletime", inspect::idle_time, "Give the seconds since the key was used.")
            .tips(Tips::VARIES),
        object("object|refcount", inspect::refcount, "Give 1: keys never share a value.")
            .tips(Tips::VARIES),
        Row::new("rename", Exactly(3), WRITE, rename::rename)
            .key(1, RW | ACCESS | DELETE)
            .key(2, OW | UPDATE),
        Row::new("renamenx", Exactly(3), quick_write, rename::renamenx)
            .key(1, RW | ACCESS | DELETE)
            .key(2, OW | INSERT),
        Row::new("copy", AtLeast(3), WRITE | DENYOOM, rename::copy)
            .not_in_cluster_if(
                rename::names_other_db,
                "ERR Copying to another database is not allowed in cluster mode",
            )
            .key(1, RO | ACCESS)
            .key(2, OW | UPDATE),
        Row::new("move", Exactly(3), quick_write, rename::move_key)
            .not_in_cluster("ERR MOVE is not allowed in cluster mode")
            .key(1, RW | ACCESS | UPDATE),
        Row::new("dump", Exactly(2), READONLY, serialize::dump)
            .tips(Tips::VARIES)
            .key(1, RO | ACCESS),
        restores("restore"),
        restores("restore-asking").also(Flags::IMPORTS_KEYS),
        migrate::row(),
        sets_expiry("expire", |cx, args| expire(cx, args, Ex)),
        sets_expiry("pexpire", |cx, args| expire(cx, args, Px)),
        sets_expiry("expireat", |cx, args| expire(cx, args, ExAt)),
        sets_expiry("pexpireat", |cx, args| expire(cx, args, PxAt)),
        reads_expiry("ttl", |cx, args| ttl(cx, args, Ex)).tips(Tips::VARIES),
        reads_expiry("pttl", |cx, args| ttl(cx, args, Px)).tips(Tips::VARIES),
        reads_expiry("expiretime", |cx, args| ttl(cx, args, ExAt)),
        reads_expiry("pexpiretime", |cx, args| ttl(cx, args, PxAt)),
        Row::new("persist", Exactly(2), quick_write, expiry::persist).key(1, RW | UPDATE),
        Row::new("keys", Exactly(2), READONLY, databases::keys)
            .tips(Tips::ALL_SHARDS | Tips::ORDER_VARIES)
            .acl(dangerous),
        Row::new("scan", AtLeast(2), READONLY, databases::scan)
            .tips(Tips::SPECIAL_REQUEST | Tips::SPECIAL_RESPONSE | Tips::VARIES),
        Row::new("randomkey", Exactly(1), READONLY, databases::randomkey)
            .tips(Tips::ALL_SHARDS | Tips::SPECIAL_RESPONSE | Tips::VARIES),
        Row::new("dbsize", Exactly(1), quick_read, databases::dbsize)
            .tips(Tips::ALL_SHARDS | Tips::AGG_SUM),
        Row::new("swapdb", Exactly(3), quick_write, databases::swapdb)
            .not_in_cluster("ERR SWAPDB is not allowed in cluster mode")
            .acl(dangerous),
        Row::new("flushdb", AtLeast(1), WRITE, databases::flushdb)
            .tips(Tips::ALL_SHARDS | Tips::ALL_SUCCEEDED)
            .acl(dangerous),
        Row::new("flushall", AtLeast(1), WRITE, databases::flushall)
            .tips(Tips::ALL_SHARDS | Tips::ALL_SUCCEEDED)
            .acl(dangerous),
    ];
    Family { group: "generic", category: Categories::KEYSPACE, commands }
}

/// `UNLINK` too: large values are always freed on another thread.
fn del(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let deleted = args[1..].iter().filter(|key| cx.delete(key)).count();
    cx.reply.count(deleted);
    Ok(())
}
