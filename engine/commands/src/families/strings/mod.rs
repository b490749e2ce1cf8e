//! Strings.

mod bounded;
mod condition;
mod counters;
mod get;
mod lcs;
pub(super) mod parts;
mod set;
mod set_options;

use super::expiry_time::TimeForm::{Ex, Px};
use super::prelude::*;
use crate::table::{Begin, Find};

pub(super) fn family() -> Family {
    let (grows, varies) = (WRITE | DENYOOM, KeyFlags::VARIABLE_FLAGS);
    let modified = RW | ACCESS | UPDATE;
    let commands = vec![
        Row::new("get", Exactly(2), READONLY | FAST, get::get).key(1, RO | ACCESS),
        Row::new("mget", AtLeast(2), READONLY | FAST, get::mget).tips(Tips::MULTI_SHARD).keys(
            1,
            -1,
            1,
            RO | ACCESS,
        ),
        Row::new("getdel", Exactly(2), WRITE | FAST, get::getdel).key(1, RW | ACCESS | DELETE),
        Row::new("getex", AtLeast(2), WRITE | FAST, get::getex).key(1, modified),
        Row::new("set", AtLeast(3), grows, set::set)
            .key(1, modified | varies)
            .keys_found_by(set::keys_of_set),
        Row::new("setnx", Exactly(3), grows | FAST, set::msetnx).key(1, OW | INSERT),
        Row::new("setex", Exactly(4), grows, |cx, args| set::setex(cx, args, Ex))
            .key(1, OW | UPDATE),
        Row::new("psetex", Exactly(4), grows, |cx, args| set::setex(cx, args, Px))
            .key(1, OW | UPDATE),
        Row::new("getset", Exactly(3), grows | FAST, set::getset).key(1, modified),
        Row::new("mset", AtLeast(3), grows, set::mset)
            .tips(Tips::MULTI_SHARD | Tips::ALL_SUCCEEDED)
            .keys(1, -1, 2, OW | UPDATE),
        Row::new("msetnx", AtLeast(3), grows, set::msetnx).keys(1, -1, 2, OW | INSERT),
        Row::new("msetex", AtLeast(4), grows, set::msetex)
            .tips(Tips::MULTI_SHARD | Tips::ALL_SUCCEEDED)
            .key_spec(Begin::At(1), Find::Counted { step: 2 }, OW | UPDATE),
        Row::new("delex", AtLeast(2), WRITE | FAST, condition::delex)
            .key(1, RW | DELETE | varies)
            .keys_found_by(|args| vec![(1, if args.len() > 2 { RW } else { RM } | DELETE)]),
        Row::new("delifeq", Exactly(3), WRITE | FAST, condition::delifeq).key(1, RM | DELETE),
        Row::new("digest", Exactly(2), READONLY | FAST, condition::digest).key(1, RO | ACCESS),
        Row::new("strlen", Exactly(2), READONLY | FAST, parts::strlen).key(1, RO),
        Row::new("append", Exactly(3), grows | FAST, parts::append).key(1, RW | INSERT),
        Row::new("getrange", Exactly(4), READONLY, parts::getrange).key(1, RO | ACCESS),
        Row::new("substr", Exactly(4), READONLY, parts::getrange).key(1, RO | ACCESS),
        Row::new("setrange", Exactly(4), grows, parts::setrange).key(1, RW | UPDATE),
        Row::new("incr", Exactly(2), grows | FAST, counters::incr).key(1, modified),
        Row::new("decr", Exactly(2), grows | FAST, counters::decr).key(1, modified),
        Row::new("incrby", Exactly(3), grows | FAST, counters::incrby).key(1, modified),
        Row::new("decrby", Exactly(3), grows | FAST, counters::decrby).key(1, modified),
        Row::new("incrbyfloat", Exactly(3), grows | FAST, counters::incrbyfloat).key(1, modified),
        Row::new("increx", AtLeast(2), grows | FAST, bounded::increx).key(1, modified),
        Row::new("lcs", AtLeast(3), READONLY, lcs::lcs).keys(1, 2, 1, RO | ACCESS),
    ];
    Family { group: "string", category: Categories::STRING, commands }
}
