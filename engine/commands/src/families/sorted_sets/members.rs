//! Commands about single members, and those that take them in no particular order.

use amber_rdb::Item;
use amber_resp::{FloatText, Reply};
use amber_store::types::sorted_set::{End, SortedSet};

use crate::families::limits::{GlobLimit, ReplyRoom};
use crate::families::prelude::*;
use crate::families::random::{self, Pool, Sample};
use crate::families::scan::{self, ScanOptions, Scanned};

pub(super) fn zcard(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cx.reply.count(cx.db.read_as(args[1])?.map_or(0, SortedSet::len));
    Ok(())
}

pub(super) fn zscore(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    write_score(cx.reply, cx.db.read_as(args[1])?, args[2]);
    Ok(())
}

pub(super) fn zmscore(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (set, members) = (cx.db.read_as(args[1])?, &args[2..]);
    cx.reply.array(members.len());
    members.iter().for_each(|member| write_score(cx.reply, set, member));
    Ok(())
}

fn write_score(reply: &mut Reply, set: Option<&SortedSet>, member: &[u8]) {
    match set.and_then(|set| set.score(member)) {
        Some(score) => reply.double(score),
        None => reply.null(),
    }
}

pub(super) fn zrank(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    rank(cx, args, End::Lowest)
}

pub(super) fn zrevrank(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    rank(cx, args, End::Highest)
}

fn rank(cx: &mut Context<'_>, args: Args<'_>, from: End) -> Outcome {
    let with_score = match args[3..] {
        [] => false,
        [word] if word.eq_ignore_ascii_case(b"WITHSCORE") => true,
        [_] => return Err(Error::SYNTAX),
        _ => return Err(Error::arity(cx.command.name)),
    };
    let found = cx.db.read_as::<SortedSet>(args[1])?.and_then(|set| {
        let (rank, score) = set.rank(args[2])?;
        Some((if from == End::Lowest { rank } else { set.len() - 1 - rank }, score))
    });
    match (found, with_score) {
        (None, false) => cx.reply.null(),
        (None, true) => cx.reply.null_array(),
        (Some((rank, _)), false) => cx.reply.count(rank),
        (Some((rank, score)), true) => {
            cx.reply.array(2);
            cx.reply.count(rank);
            cx.reply.double(score);
        }
    }
    Ok(())
}

pub(super) fn zrem(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (removed, emptied) = cx.db.write_as::<SortedSet>(args[1])?.map_or((0, false), |set| {
        (args[2..].iter().filter(|member| set.remove(member)).count(), set.is_empty())
    });
    cx.reply.count(removed);
    if removed > 0 {
        cx.shrank(args[1], Class::ZSET, "zrem", emptied);
    }
    Ok(())
}

impl Pool for SortedSet {
    fn size(&self) -> usize {
        self.len()
    }

    fn items(&self) -> impl Iterator<Item = Item<'_>> {
        self.iter().map(|(member, score)| Item::Scored(member, score))
    }

    fn draw(&self) -> Option<Item<'_>> {
        let rank = fastrand::choice(0..self.len()).filter(|_| self.has_random_access())?;
        let (member, score) = self.get(rank);
        Some(Item::Scored(member, score))
    }
}

pub(super) fn zrandmember(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let sample = Sample::parse(&args[2..], Some("WITHSCORES"))?;
    let room = ReplyRoom::of(cx);
    random::reply(cx.reply, room, cx.db.read_as::<SortedSet>(args[1])?, sample)
}

pub(super) fn zscan(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let glob_limit = GlobLimit::of(cx);
    let cursor = scan::cursor(args[2])?;
    let Some(set) = cx.db.read_as::<SortedSet>(args[1])? else {
        scan::reply_empty(cx.reply);
        return Ok(());
    };
    let options = ScanOptions::parse(&args[3..], Scanned::ScoredMembers, glob_limit)?;
    let mut found = Vec::new();
    let next = set.scan(cursor, options.count, |member, score| {
        found.extend(options.matches(&member.text()).then_some((member, score)));
    });
    scan::reply_cursor(cx.reply, next);
    if !options.with_values {
        cx.reply.bulks(found.iter().map(|(member, _)| member.text()));
        return Ok(());
    }
    cx.reply.array(found.len() * 2);
    for (member, score) in found {
        cx.reply.bulk(member.text());
        cx.reply.bulk(&*FloatText::new(score));
    }
    Ok(())
}
