//! Cuckoo filters, with RedisBloom's commands and replies.

mod add;
mod plan;
mod transfer;

use amber_store::Stored;
use amber_store::types::cuckoo::{Cuckoo, CuckooParts};

use super::prelude::*;
use super::sketch::{changed, reply_facts};

const NOT_FOUND: Error = Error::fixed("ERR not found");
const EXISTS: Error = Error::fixed("ERR item exists");

pub(super) fn family() -> Family {
    let writes =
        |name, arity, flags, run| Row::new(name, arity, WRITE | flags, run).key(1, RW | UPDATE);
    let reads = |name, arity, run| Row::new(name, arity, READONLY | FAST, run).key(1, RO | ACCESS);
    let commands = vec![
        writes("cf.reserve", AtLeast(3), DENYOOM | FAST, add::reserve),
        writes("cf.add", Exactly(3), DENYOOM, add::add),
        writes("cf.addnx", Exactly(3), DENYOOM, add::addnx),
        writes("cf.insert", AtLeast(4), DENYOOM, add::insert),
        writes("cf.insertnx", AtLeast(4), DENYOOM, add::insertnx),
        writes("cf.del", Exactly(3), FAST, del),
        // RedisBloom calls it a read, though it changes the filter and is logged.
        writes("cf.compact", Exactly(2), Flags::empty(), compact),
        writes("cf.loadchunk", Exactly(4), DENYOOM, transfer::loadchunk),
        reads("cf.scandump", Exactly(3), transfer::scandump),
        reads("cf.exists", Exactly(3), exists),
        reads("cf.mexists", AtLeast(3), mexists),
        reads("cf.count", Exactly(3), count),
        reads("cf.info", Exactly(2), info),
        reads("cf.debug", Exactly(2), debug),
    ];
    Family { group: "cf", category: Categories::CUCKOO, commands }
}

fn del(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let filter = cx.db.write_as::<Cuckoo>(args[1]).unwrap_or(None);
    let was_there = filter.ok_or(Error::fixed("Not found"))?.delete(args[2]);
    if was_there {
        changed(cx, args[1]);
    }
    cx.reply.bool(was_there);
    Ok(())
}

fn compact(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let filter = cx.db.write_as::<Cuckoo>(args[1]).unwrap_or(None);
    filter.ok_or(Error::fixed("Cuckoo filter was not found"))?.pack();
    changed(cx, args[1]);
    cx.reply.ok();
    Ok(())
}

fn mexists(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cx.reply.array(args.len() - 2);
    exists(cx, args)
}

/// As in RedisBloom, a key of another type holds no item.
fn exists(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let filter = cx.db.read(args[1]).map(Stored::as_filter::<Cuckoo>).transpose()?.flatten();
    for item in &args[2..] {
        cx.reply.bool(filter.is_some_and(|filter| filter.contains(item)));
    }
    Ok(())
}

fn count(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let filter = cx.db.read(args[1]).map(Stored::as_filter::<Cuckoo>).transpose()?.flatten();
    cx.reply.count(filter.map_or(0, |filter| filter.count(args[2])));
    Ok(())
}

fn info(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let filter = cx.db.read_as::<Cuckoo>(args[1])?.ok_or(NOT_FOUND)?;
    let parts = filter.parts();
    let facts = [
        ("Size", filter.byte_len() as u64),
        ("Number of buckets", filter.buckets()),
        ("Number of filters", parts.tables.len() as u64),
        ("Number of items inserted", parts.items),
        ("Number of items deleted", parts.deletes),
        ("Bucket size", parts.bucket_size.into()),
        ("Expansion rate", parts.expansion.into()),
        ("Max iterations", parts.max_iterations.into()),
    ];
    reply_facts(cx.reply, &facts);
    Ok(())
}

fn debug(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let filter = cx.db.read_as::<Cuckoo>(args[1])?.ok_or(NOT_FOUND)?;
    let CuckooParts { tables, items, deletes, bucket_size, max_iterations, expansion } =
        filter.parts();
    cx.reply.bulk(format!(
        "bktsize:{bucket_size} buckets:{} items:{items} deletes:{deletes} filters:{} \
         max_iterations:{max_iterations} expansion:{expansion}",
        filter.buckets(),
        tables.len(),
    ));
    Ok(())
}
