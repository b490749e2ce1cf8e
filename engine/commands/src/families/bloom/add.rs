//! Making filters and adding to them.

use amber_resp::Reply;
use amber_store::types::bloom::{Bloom, BloomError, Plan};

use super::{NOT_FOUND, plan};
use crate::families::limits::allocation_room;
use crate::families::prelude::*;
use crate::families::sketch::changed;

pub(super) fn reserve(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    if args.len() > 7 {
        return Err(Error::arity(cx.command.name));
    }
    let key = args[1];
    let plan = plan::of_reserve(plan::configured(cx), args[2], args[3], &args[4..])?;
    if cx.db.write_as::<Bloom>(key)?.is_some() {
        return Err(Error::fixed("ERR item exists"));
    }
    create(cx, key, plan)?;
    plan::log(cx, key, plan, &[]);
    changed(cx, key);
    cx.reply.ok();
    Ok(())
}

pub(super) fn add(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    add_items(cx, args, Some(plan::configured(cx)), &args[2..]).map(drop)
}

pub(super) fn madd(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    add_many(cx, args, Some(plan::configured(cx)), &args[2..])
}

pub(super) fn insert(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (plan, items) = plan::of_insert(plan::configured(cx), &args[2..])?;
    add_many(cx, args, plan, items)
}

fn create(cx: &mut Context<'_>, key: &[u8], plan: Plan) -> Outcome {
    let bloom = Bloom::new(plan, allocation_room(cx)).map_err(|error| match error {
        BloomError::TooLarge => error.into(),
        _ => Error::fixed("ERR could not create filter"),
    })?;
    cx.db.insert(key, bloom, None);
    Ok(())
}

fn add_many(cx: &mut Context<'_>, args: Args<'_>, plan: Option<Plan>, items: Args<'_>) -> Outcome {
    let header = cx.reply.defer();
    let replies = add_items(cx, args, plan, items)?;
    cx.reply.finish(header, Reply::array, replies);
    Ok(())
}

/// Replies for each of `items`, with which `args` end, up to the first that does not fit. Returns
/// how many replies that was.
fn add_items(
    cx: &mut Context<'_>,
    args: Args<'_>,
    plan: Option<Plan>,
    items: Args<'_>,
) -> Result<usize, Error> {
    let (key, room) = (args[1], allocation_room(cx));
    let created = plan.filter(|_| cx.db.get(key).is_none());
    if let Some(plan) = created {
        create(cx, key, plan)?;
    }
    let bloom = cx.db.write_as::<Bloom>(key)?.ok_or(NOT_FOUND)?;
    let (mut done, mut has_changed) = (0, false);
    let outcome = items.iter().try_for_each(|item| {
        let is_new = bloom.add(item, room)?;
        cx.reply.bool(is_new);
        done += 1;
        has_changed |= is_new;
        Ok(())
    });
    if has_changed {
        changed(cx, key);
    }
    // Items that did not fit are left out, as a replay might have room for them.
    if let Some(plan) = created {
        plan::log(cx, key, plan, &items[..done]);
    } else if has_changed && outcome.is_err() {
        cx.log.instead(&args[..args.len() - items.len() + done]);
    }
    let Err(error) = outcome else { return Ok(done) };
    cx.reply_error(&match error {
        BloomError::Full => error.into(),
        _ => Error::fixed("ERR problem inserting into filter"),
    });
    Ok(done + 1)
}
