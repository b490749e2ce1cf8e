//! Moving or copying a value to another key or database.

use amber_store::{Stored, ValueKind};

use crate::families::prelude::*;
use crate::families::time_series::follow_rename;

const SAME_KEY: Error = Error::fixed("ERR source and destination objects are the same");

pub(super) fn rename(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (from, to) = (args[1], args[2]);
    cx.db.get(from).ok_or(Error::NO_SUCH_KEY)?;
    if from != to {
        let replaced = clear_destination(cx, to);
        rename_to_free_key(cx, from, to);
        announce_replacement(cx, to, replaced);
    }
    cx.reply.ok();
    Ok(())
}

pub(super) fn renamenx(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (from, to) = (args[1], args[2]);
    cx.db.get(from).ok_or(Error::NO_SUCH_KEY)?;
    let is_free = cx.db.get(to).is_none();
    if is_free {
        rename_to_free_key(cx, from, to);
    }
    cx.reply.flag(is_free);
    Ok(())
}

/// A destination counts as a new key, even if there was one. Returns the type that it had.
pub(super) fn clear_destination(cx: &mut Context<'_>, key: &[u8]) -> Option<ValueKind> {
    let kind = cx.db.get(key).map(Stored::kind)?;
    cx.db.remove(key);
    Some(kind)
}

/// To follow the command's own event.
pub(super) fn announce_replacement(cx: &mut Context<'_>, key: &[u8], old: Option<ValueKind>) {
    if let Some(old) = old {
        let db = cx.db.index();
        let changes_type = cx.db.store().peek(db, key).is_some_and(|new| new.kind() != old);
        cx.shared.announce_overwrite(db, key, changes_type);
    }
}

fn rename_to_free_key(cx: &mut Context<'_>, from: &[u8], to: &[u8]) {
    cx.db.rename(from, cx.db.index(), to);
    follow_rename(cx, from, to);
    cx.changed(from, Class::GENERIC, "rename_from");
    cx.changed(to, Class::GENERIC, "rename_to");
}

pub(super) fn move_key(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (key, db) = (args[1], args::database(args[2], cx.db.store().databases())?);
    if db == cx.db.index() {
        return Err(SAME_KEY);
    }
    let can_move = cx.db.get(key).is_some() && cx.in_db(db, |cx| cx.db.get(key).is_none());
    if can_move {
        cx.db.rename(key, db, key);
        cx.changed(key, Class::GENERIC, "move_from");
        cx.in_db(db, |cx| cx.changed(key, Class::GENERIC, "move_to"));
    }
    cx.reply.flag(can_move);
    Ok(())
}

pub(super) fn copy(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (from, to, mut db, mut replaces) = (args[1], args[2], cx.db.index(), false);
    let mut options = Options::new(&args[3..]);
    while let Some(keyword) = options.keyword() {
        match keyword.as_bytes() {
            b"REPLACE" => replaces = true,
            b"DB" => db = args::database(options.value()?, cx.db.store().databases())?,
            _ => return Err(Error::SYNTAX),
        }
    }
    if db == cx.db.index() && from == to {
        return Err(SAME_KEY);
    }
    let can_copy =
        cx.db.read(from).is_some() && cx.in_db(db, |cx| cx.db.get(to).is_none() || replaces);
    if can_copy {
        let replaced = cx.in_db(db, |cx| clear_destination(cx, to));
        cx.db.copy(from, db, to);
        cx.in_db(db, |cx| {
            cx.changed(to, Class::GENERIC, "copy_to");
            announce_replacement(cx, to, replaced);
        });
    }
    cx.reply.flag(can_copy);
    Ok(())
}

/// Whether a `COPY` is to a database that a cluster does not have.
pub(super) fn names_other_db(args: Args<'_>) -> bool {
    args[3..].windows(2).any(|pair| pair[0].eq_ignore_ascii_case(b"DB") && pair[1] != b"0")
}
