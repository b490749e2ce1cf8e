//! Lists.

mod edit;
mod moves;
mod pop;
mod read;

use amber_store::types::list::End::{self, Back, Front};

use super::prelude::*;

pub(super) fn family() -> Family {
    let (grows, blocks) = (WRITE | DENYOOM, WRITE | BLOCKING);
    let (popped, pushed) = (RW | ACCESS | DELETE, RW | INSERT);
    let push = |name, run| Row::new(name, AtLeast(3), grows | FAST, run).key(1, pushed);
    let pop = |name, run| Row::new(name, AtLeast(2), WRITE | FAST, run).key(1, popped);
    let wait = |name, run| Row::new(name, AtLeast(3), blocks, run).keys(1, -2, 1, popped);
    let moving = |name, words, flags, run| {
        Row::new(name, Exactly(words), flags, run).key(1, popped).key(2, pushed)
    };
    let commands = vec![
        push("lpush", |cx, args| edit::push(cx, args, Front)),
        push("rpush", |cx, args| edit::push(cx, args, Back)),
        push("lpushx", |cx, args| edit::push_if_exists(cx, args, Front)),
        push("rpushx", |cx, args| edit::push_if_exists(cx, args, Back)),
        Row::new("linsert", Exactly(5), grows, edit::linsert).key(1, pushed),
        Row::new("lset", Exactly(4), grows, edit::lset).key(1, RW | UPDATE),
        Row::new("lrem", Exactly(4), WRITE, edit::lrem).key(1, RW | DELETE),
        Row::new("ltrim", Exactly(4), WRITE, edit::ltrim).key(1, RW | DELETE),
        pop("lpop", |cx, args| pop::pop(cx, args, Front)),
        pop("rpop", |cx, args| pop::pop(cx, args, Back)),
        wait("blpop", |cx, args| pop::blocking_pop(cx, args, Front)),
        wait("brpop", |cx, args| pop::blocking_pop(cx, args, Back)),
        Row::new("lmpop", AtLeast(4), WRITE, pop::lmpop).counted_keys(1, popped),
        Row::new("blmpop", AtLeast(5), blocks, pop::blmpop).counted_keys(2, popped),
        moving("lmove", 5, grows, moves::lmove),
        Row::new("lmovem", AtLeast(5), grows, moves::lmovem).key(1, popped).key(2, pushed),
        moving("rpoplpush", 3, grows, moves::rpoplpush),
        moving("blmove", 6, grows | blocks, moves::blmove),
        moving("brpoplpush", 4, grows | blocks, moves::brpoplpush),
        Row::new("llen", Exactly(2), READONLY | FAST, read::llen).key(1, RO),
        Row::new("lindex", Exactly(3), READONLY, read::lindex).key(1, RO | ACCESS),
        Row::new("lrange", Exactly(4), READONLY, read::lrange).key(1, RO | ACCESS),
        Row::new("lpos", AtLeast(3), READONLY, read::lpos).key(1, RO | ACCESS),
    ];
    Family { group: "list", category: Categories::LIST, commands }
}

fn parse_end(arg: &[u8]) -> Result<End, Error> {
    match Keyword::new(arg).as_bytes() {
        b"LEFT" => Ok(Front),
        b"RIGHT" => Ok(Back),
        _ => Err(Error::SYNTAX),
    }
}

/// The end that a signed count or rank starts from.
fn end_of_sign(number: i64) -> End {
    if number < 0 { Back } else { Front }
}

/// The name of both the command and its event.
fn push_name(end: End) -> &'static str {
    if end == Front { "lpush" } else { "rpush" }
}

/// The name of both the command and its event.
fn pop_name(end: End) -> &'static str {
    if end == Front { "lpop" } else { "rpop" }
}
