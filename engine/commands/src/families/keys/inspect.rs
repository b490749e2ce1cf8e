//! Facts about a key, other than its value.

use amber_store::{Access, Stored};

use crate::families::prelude::*;

pub(super) fn exists(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cx.reply.count(args[1..].iter().filter(|key| cx.db.inspect(key).is_some()).count());
    Ok(())
}

/// Counts as a use even under `CLIENT NO-TOUCH`.
pub(super) fn touch(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    // In a log, it marks the keys that a replica expires by itself.
    if cx.is_replay() && !cx.session.is_primary {
        let db = cx.db.index();
        args[1..].iter().for_each(|key| _ = cx.db.store().own_key(db, key));
    }
    cx.db.store().ignores_use = false;
    cx.reply.count(args[1..].iter().filter(|key| cx.db.read(key).is_some()).count());
    Ok(())
}

pub(super) fn kind(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cx.reply.simple(cx.db.inspect(args[1]).map_or("none", Stored::type_name));
    Ok(())
}

pub(super) fn encoding(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cx.reply.bulk_or_null(cx.db.inspect(args[2]).map(Stored::encoding));
    Ok(())
}

pub(super) fn refcount(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    match cx.db.inspect(args[2]) {
        Some(_) => cx.reply.count(1),
        None => cx.reply.null(),
    }
    Ok(())
}

pub(super) fn frequency(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    match cx.db.access(args[2]) {
        Some(Access::Frequency(count)) => cx.reply.count(count.into()),
        Some(Access::IdleSeconds(_)) => return Err(untracked("not selected, access frequency")),
        None => cx.reply.null(),
    }
    Ok(())
}

pub(super) fn idle_time(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    match cx.db.access(args[2]) {
        Some(Access::IdleSeconds(seconds)) => cx.reply.count(seconds as usize),
        Some(Access::Frequency(_)) => return Err(untracked("selected, idle time")),
        None => cx.reply.null(),
    }
    Ok(())
}

fn untracked(policy_and_measure: &str) -> Error {
    Error::new(format!(
        "ERR An LFU maxmemory policy is {policy_and_measure} not tracked. Please note that when \
         switching between policies at runtime LRU and LFU data will take some time to adjust."
    ))
}
