//! Sets.

mod combine;
mod members;
mod sample;

use amber_rdb::Element;
use amber_resp::Reply;

use super::prelude::*;
use combine::Operation::{Difference, Intersection, Union};

pub(super) fn family() -> Family {
    let (grows, read, taken) = (WRITE | DENYOOM, RO | ACCESS, RW | ACCESS | DELETE);
    let combining = |name, run| Row::new(name, AtLeast(2), READONLY, run).keys(1, -1, 1, read);
    let storing =
        |name, run| Row::new(name, AtLeast(3), grows, run).key(1, OW | UPDATE).keys(2, -1, 1, read);
    let commands = vec![
        Row::new("sadd", AtLeast(3), grows | FAST, members::sadd).key(1, RW | INSERT),
        Row::new("srem", AtLeast(3), WRITE | FAST, members::srem).key(1, RW | DELETE),
        Row::new("smove", Exactly(4), WRITE | FAST, members::smove)
            .key(1, taken)
            .key(2, RW | INSERT),
        Row::new("scard", Exactly(2), READONLY | FAST, members::scard).key(1, RO),
        Row::new("sismember", Exactly(3), READONLY | FAST, members::sismember).key(1, RO),
        Row::new("smismember", AtLeast(3), READONLY | FAST, members::smismember).key(1, read),
        Row::new("smembers", Exactly(2), READONLY, members::smembers)
            .tips(Tips::ORDER_VARIES)
            .key(1, read),
        Row::new("sscan", AtLeast(3), READONLY, members::sscan).tips(Tips::VARIES).key(1, read),
        Row::new("spop", AtLeast(2), WRITE | FAST, sample::spop).tips(Tips::VARIES).key(1, taken),
        Row::new("srandmember", AtLeast(2), READONLY, sample::srandmember)
            .tips(Tips::VARIES)
            .key(1, read),
        combining("sinter", |cx, args| combine::reply(cx, args, Intersection))
            .tips(Tips::ORDER_VARIES),
        combining("sunion", |cx, args| combine::reply(cx, args, Union)).tips(Tips::ORDER_VARIES),
        combining("sdiff", |cx, args| combine::reply(cx, args, Difference))
            .tips(Tips::ORDER_VARIES),
        storing("sinterstore", |cx, args| combine::store(cx, args, Intersection)),
        storing("sunionstore", |cx, args| combine::store(cx, args, Union)),
        storing("sdiffstore", |cx, args| combine::store(cx, args, Difference)),
        Row::new("sintercard", AtLeast(3), READONLY, combine::sintercard).counted_keys(1, read),
    ];
    Family { group: "set", category: Categories::SET, commands }
}

fn reply_members<'a>(reply: &mut Reply, len: usize, members: impl Iterator<Item = Element<'a>>) {
    reply.set(len);
    members.for_each(|member| reply.bulk(member.text()));
}
