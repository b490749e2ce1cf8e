//! Listing and acknowledging the entries that were delivered.

use amber_resp::Reply;
use amber_store::Millis;
use amber_store::types::stream::{Group, StreamId};

use super::common::{count_or_zero, no_key_or_group, read_stream, write_stream};
use super::ids;
use super::output::{idle_time, write_array, write_id};
use crate::families::prelude::*;

pub(super) fn xack(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let mut acknowledged = 0;
    let stream = write_stream(&mut cx.db, args[1])?;
    if let Some(group) = stream.and_then(|stream| stream.groups.get_mut(args[2])) {
        let ids = ids::all_exact(&args[3..])?;
        acknowledged = ids.into_iter().filter(|&id| group.acknowledge(id)).count();
    }
    if acknowledged > 0 {
        cx.mark_dirty();
    }
    cx.reply.count(acknowledged);
    Ok(())
}

pub(super) fn xpending(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (key, name, now) = (args[1], args[2], cx.db.now());
    let query = (args.len() > 3).then(|| Query::parse(&args[3..])).transpose()?;
    let group = read_stream(&mut cx.db, key)?.and_then(|stream| stream.groups.get(name));
    let group = group.ok_or_else(|| no_key_or_group(key, name))?;
    match query {
        Some(query) => query.answer(cx.reply, group, now),
        None => summarise(cx.reply, group),
    }
    Ok(())
}

fn summarise(reply: &mut Reply, group: &Group) {
    let pending = group.pending();
    reply.array(4);
    reply.count(pending.len());
    for end in [pending.first_key_value(), pending.last_key_value()] {
        reply.bulk_or_null(end.map(|(&id, _)| ids::IdText::new(id)));
    }
    if pending.is_empty() {
        return reply.null_array();
    }
    let busy = group.consumers().iter().filter(|(_, consumer)| !consumer.pending().is_empty());
    write_array(reply, busy, |reply, (name, consumer)| {
        reply.array(2);
        reply.bulk(name);
        reply.bulk_int(consumer.pending().len());
    });
}

struct Query<'a> {
    min_idle: Millis,
    count: usize,
    start: StreamId,
    end: StreamId,
    consumer: Option<&'a [u8]>,
}

impl<'a> Query<'a> {
    /// `[IDLE ms] start end count [consumer]`
    fn parse(args: Args<'a>) -> Result<Self, Error> {
        if !(3..=6).contains(&args.len()) {
            return Err(Error::SYNTAX);
        }
        let (min_idle, rest) = match args[0].eq_ignore_ascii_case(b"IDLE") {
            true => (args::int(args[1])?, &args[2..]),
            false => (0, args),
        };
        let [start, end, count, rest @ ..] = rest else { return Err(Error::SYNTAX) };
        Ok(Self {
            min_idle,
            count: count_or_zero(count)?,
            start: ids::start(start)?,
            end: ids::end(end)?,
            consumer: rest.first().copied(),
        })
    }

    fn answer(&self, reply: &mut Reply, group: &Group, now: Millis) {
        let pending = group.pending();
        let listed: Box<dyn Iterator<Item = _>> = match self.consumer {
            None => Box::new(pending.range(self.start..)),
            Some(name) => {
                let consumer = group.consumers().get(name).into_iter();
                let ids = consumer.flat_map(|consumer| consumer.pending().range(self.start..));
                Box::new(ids.map(|id| (id, &pending[id])))
            }
        };
        let within = listed.take_while(|&(&id, _)| id <= self.end);
        let idle = within.filter(|(_, delivery)| {
            idle_time(delivery, now).is_none_or(|idle| idle >= self.min_idle)
        });
        write_array(reply, idle.take(self.count), |reply, (&id, delivery)| {
            reply.array(4);
            write_id(reply, id);
            reply.bulk(delivery.consumer().unwrap_or_default());
            reply.int(idle_time(delivery, now).unwrap_or(-1));
            reply.int(delivery.count as i64);
        });
    }
}
