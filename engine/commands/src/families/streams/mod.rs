//! Streams and their consumer groups.
//!
//! As in Redis, only a change to the entries breaks a `WATCH`; a change to a group does not.

mod add;
mod claim;
mod common;
mod delete;
mod groups;
mod idempotency;
mod ids;
mod info;
mod journal;
mod output;
mod pending;
mod range;
mod read;
mod release;
mod trim;
mod visit;

use super::prelude::*;
use crate::table::{Begin, Find};

pub(super) fn family() -> Family {
    let (quick_write, grows) = (WRITE | FAST, WRITE | DENYOOM | FAST);
    let (shown, updated, shrunk) = (RO | ACCESS, RW | UPDATE, RW | DELETE);
    let reader = |name, words, flags: Flags, from, run| {
        let keys = Find::Range { last: -1, step: 1, share: 2 };
        Row::new(name, AtLeast(words), flags | BLOCKING, run)
            .key_spec(Begin::After { keyword: "STREAMS", from }, keys, shown)
            .keys_found_by(read::find_keys)
    };
    let commands = vec![
        Row::new("xadd", AtLeast(5), grows, add::xadd).tips(Tips::VARIES).key(1, updated),
        Row::new("xsetid", AtLeast(3), grows, add::xsetid).key(1, updated),
        Row::new("xcfgset", AtLeast(2), quick_write, idempotency::xcfgset).key(1, updated),
        Row::new("xidmprecord", Exactly(5), grows, idempotency::xidmprecord).key(1, updated),
        Row::new("xtrim", AtLeast(4), WRITE, trim::xtrim).tips(Tips::VARIES).key(1, shrunk),
        Row::new("xdel", AtLeast(3), quick_write, delete::xdel).key(1, shrunk),
        Row::new("xdelex", AtLeast(5), quick_write, delete::xdelex).key(1, shrunk),
        Row::new("xackdel", AtLeast(6), quick_write, delete::xackdel).key(1, updated | DELETE),
        Row::new("xlen", Exactly(2), READONLY | FAST, range::xlen).key(1, RO),
        Row::new("xrange", AtLeast(4), READONLY, range::xrange).key(1, shown),
        Row::new("xrevrange", AtLeast(4), READONLY, range::xrevrange).key(1, shown),
        reader("xread", 4, READONLY, 1, read::xread),
        reader("xreadgroup", 7, WRITE, 4, read::xreadgroup),
        Row::new("xack", AtLeast(4), quick_write, pending::xack).key(1, updated),
        Row::new("xpending", AtLeast(3), READONLY, pending::xpending)
            .tips(Tips::VARIES)
            .key(1, shown),
        Row::new("xclaim", AtLeast(6), quick_write, claim::xclaim)
            .tips(Tips::VARIES)
            .key(1, updated),
        Row::new("xautoclaim", AtLeast(6), quick_write, claim::xautoclaim)
            .tips(Tips::VARIES)
            .key(1, shrunk),
        Row::new("xnack", AtLeast(7), quick_write, release::xnack).key(1, updated),
        Row::new("xgroup|create", AtLeast(5), WRITE | DENYOOM, groups::create)
            .key(2, RW | INSERT)
            .help(
                "<key> <group> <id|$> [MKSTREAM] [ENTRIESREAD <count>]",
                "Add a group that reads on from the ID. MKSTREAM makes the stream if need be.",
            ),
        Row::new("xgroup|setid", AtLeast(5), WRITE, groups::set_id).key(2, updated).help(
            "<key> <group> <id|$> [ENTRIESREAD <count>]",
            "Make a group read on from the ID.",
        ),
        Row::new("xgroup|destroy", Exactly(4), WRITE, groups::destroy)
            .key(2, shrunk)
            .help("<key> <group>", "Remove a group."),
        Row::new("xgroup|createconsumer", Exactly(5), WRITE | DENYOOM, groups::create_consumer)
            .key(2, RW | INSERT)
            .help("<key> <group> <consumer>", "Add a consumer to a group."),
        Row::new("xgroup|delconsumer", Exactly(5), WRITE, groups::delete_consumer)
            .key(2, shrunk)
            .help("<key> <group> <consumer>", "Remove a consumer, and its pending entries."),
        Row::new("xinfo|stream", AtLeast(3), READONLY, info::stream)
            .key(2, shown)
            .help("<key> [FULL [COUNT <count>]]", "Describe a stream."),
        Row::new("xinfo|groups", Exactly(3), READONLY, info::groups)
            .key(2, shown)
            .help("<key>", "List a stream's groups."),
        Row::new("xinfo|consumers", Exactly(4), READONLY, info::consumers)
            .tips(Tips::VARIES)
            .key(2, shown)
            .help("<key> <group>", "List a group's consumers."),
    ];
    Family { group: "stream", category: Categories::STREAM, commands }
}
