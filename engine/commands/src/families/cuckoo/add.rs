//! Making filters and adding to them.

use amber_store::types::cuckoo::{Cuckoo, CuckooError, Plan};

use super::{EXISTS, NOT_FOUND, plan};
use crate::families::limits::allocation_room;
use crate::families::prelude::*;
use crate::families::sketch::changed;

/// Each table slows every later item, so one command may add only so many.
const MAX_NEW_TABLES: usize = 1024;

/// Whether an item is added that seems to be there already.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Repeats {
    Add,
    Skip,
}

/// Whether an item was added, or why it did not fit.
type Added = Result<bool, CuckooError>;

pub(super) fn reserve(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let key = args[1];
    let plan = plan::of_reserve(plan::configured(cx), args[2], &args[3..])?;
    if cx.db.write_as::<Cuckoo>(key)?.is_some() {
        return Err(EXISTS);
    }
    create(cx, key, plan)?;
    changed(cx, key);
    cx.reply.ok();
    Ok(())
}

pub(super) fn add(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    add_one(cx, args, Repeats::Add)
}

pub(super) fn addnx(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    add_one(cx, args, Repeats::Skip)
}

pub(super) fn insert(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    add_many(cx, args, Repeats::Add)
}

pub(super) fn insertnx(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    add_many(cx, args, Repeats::Skip)
}

fn add_one(cx: &mut Context<'_>, args: Args<'_>, repeats: Repeats) -> Outcome {
    let plan = plan::configured(cx);
    match add_items(cx, args, Some(plan), &args[2..], repeats)?[0] {
        Ok(is_added) => cx.reply.bool(is_added),
        Err(CuckooError::Full) => return Err(Error::fixed("Filter is full")),
        Err(_) => return Err(Error::fixed("ERR Insufficient memory")),
    }
    Ok(())
}

fn add_many(cx: &mut Context<'_>, args: Args<'_>, repeats: Repeats) -> Outcome {
    let (plan, items) = plan::of_insert(cx, &args[2..])?;
    let results = add_items(cx, args, plan, items, repeats)?;
    cx.reply.array(results.len());
    for result in results {
        if cx.reply.is_resp3() && repeats == Repeats::Add {
            cx.reply.bool(result.is_ok());
        } else {
            cx.reply.int(result.map_or(-1, i64::from));
        }
    }
    Ok(())
}

/// `args` end with `items`. Only those that were added are logged, since a replay might have room
/// for others.
fn add_items(
    cx: &mut Context<'_>,
    args: Args<'_>,
    plan: Option<Plan>,
    items: Args<'_>,
    repeats: Repeats,
) -> Result<Vec<Added>, Error> {
    let key = args[1];
    let tables = cx.db.write_as::<Cuckoo>(key)?.map(|filter| filter.parts().tables.len());
    if tables.unwrap_or(1) >= cx.limit(|settings| settings.max_cuckoo_tables) {
        return Err(Error::fixed("Maximum expansions reached"));
    }
    if tables.is_none() {
        create(cx, key, plan.ok_or(NOT_FOUND)?)?;
        cx.log.result_of(cx.command.name, b"");
    }
    let mut room = allocation_room(cx);
    let most_tables = cx.limit(|_| tables.unwrap_or(1) + MAX_NEW_TABLES);
    let filter = cx.db.write_as::<Cuckoo>(key)?.ok_or(NOT_FOUND)?;
    let mut effect = args[..args.len() - items.len()].to_vec();
    let results = Vec::from_iter(items.iter().map(|&item| {
        if repeats == Repeats::Skip && filter.contains(item) {
            return Ok(false);
        }
        if filter.parts().tables.len() >= most_tables {
            room = 0;
        }
        filter.add(item, &mut room)?;
        effect.push(item);
        Ok(true)
    }));
    if results.contains(&Ok(true)) {
        cx.log.instead(&effect);
        changed(cx, key);
    }
    Ok(results)
}

fn create(cx: &mut Context<'_>, key: &[u8], plan: Plan) -> Outcome {
    let filter = Cuckoo::new(plan, allocation_room(cx));
    let filter = filter.or(Err(Error::fixed("ERR Insufficient memory to create filter")))?;
    cx.db.insert(key, filter, None);
    plan::log(cx, key, plan);
    Ok(())
}
