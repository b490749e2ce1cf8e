//! Members at random.

use amber_rdb::{Element, Item};
use amber_store::types::set::Set;

use super::reply_members;
use crate::families::limits::ReplyRoom;
use crate::families::prelude::*;
use crate::families::random::{self, Pool, Sample};

impl Pool for Set {
    fn size(&self) -> usize {
        self.len()
    }

    fn items(&self) -> impl Iterator<Item = Item<'_>> {
        self.iter().map(Item::Element)
    }

    fn draw(&self) -> Option<Item<'_>> {
        self.has_random_access().then(|| self.random())?.map(Item::Element)
    }
}

pub(super) fn srandmember(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let sample = Sample::parse(&args[2..], None)?;
    let room = ReplyRoom::of(cx);
    random::reply(cx.reply, room, cx.db.read_as::<Set>(args[1])?, sample)
}

pub(super) fn spop(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    match args[2..] {
        [] => pop_one(cx, args[1]),
        [count] => pop_many(cx, args[1], args::count(count)?),
        _ => Err(Error::SYNTAX),
    }
}

fn pop_one(cx: &mut Context<'_>, key: &[u8]) -> Outcome {
    let Some(set) = cx.db.write_as::<Set>(key)? else {
        cx.reply.null();
        return Ok(());
    };
    set.pop_random(1, |member| {
        let member = member.text();
        cx.reply.bulk(&*member);
        cx.log.instead(&[b"SREM", key, &member]);
    });
    let emptied = set.is_empty();
    cx.shrank(key, Class::SET, "spop", emptied);
    Ok(())
}

fn pop_many(cx: &mut Context<'_>, key: &[u8], count: usize) -> Outcome {
    let Some(set) = cx.db.write_as::<Set>(key)?.filter(|_| count > 0) else {
        cx.reply.set(0);
        return Ok(());
    };
    let takes_all = count >= set.len();
    if takes_all {
        reply_members(cx.reply, set.len(), set.iter());
        cx.log.instead(&[b"DEL", key]);
        cx.log.result_of(cx.command.name, itoa::Buffer::new().format(set.len()).as_bytes());
    } else {
        let mut popped = Vec::with_capacity(count);
        set.pop_random(count, |member| popped.push(member.text().to_vec()));
        reply_members(cx.reply, count, popped.iter().map(|member| Element::Bytes(member)));
        cx.log.instead_in_batches(&[b"SREM", key], &popped);
    }
    cx.shrank(key, Class::SET, "spop", takes_all);
    Ok(())
}
