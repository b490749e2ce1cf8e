//! `JSON.DEL` and `JSON.CLEAR`.

use amber_store::types::json::{Content, Json, Location};

use super::change::{CopyRoom, changed, spell_out};
use super::{NO_KEY, optional_path, searcher, wrong_type};
use crate::families::prelude::*;

/// As in Redis, the key goes too if this leaves its root an empty container.
pub(super) fn delete(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let key = args[1];
    let is_replay = cx.is_replay();
    let mut room = CopyRoom::of(cx);
    let mut searcher = searcher(cx);
    let Some(json) = cx.db.write_as::<Json>(key).map_err(wrong_type)? else {
        cx.reply.int(0);
        return Ok(());
    };
    let path = searcher.parse(optional_path(args, 2))?;
    let found = searcher.locate(&path, json)?;
    let mut locations: Vec<_> = found.into_iter().map(|(location, _)| location).collect();
    Location::keep_outermost(&mut locations);
    // For an element that is matched twice Redis also removes the next one. Its logs rely on that.
    let matches = locations.len();
    if !is_replay {
        locations.dedup();
    }
    let is_spelled_out = !path.is_portable() || locations.len() < matches;
    if is_spelled_out {
        room.take(locations.len(), 0, key, &[])?;
    }

    let mut editor = json.edit();
    let count = if path.is_root() { 1 } else { editor.remove(&locations) };
    let is_gone = path.is_root() || editor.root().children().len() == 0;
    let removed = editor.finish();
    if count > 0 {
        if is_gone {
            cx.db.remove(key);
        }
        changed(cx, key, "json.del", removed);
    }
    for location in locations.iter().filter(|_| is_spelled_out) {
        spell_out(cx, "json.del", key, location, &[]);
    }
    cx.reply.count(count);
    Ok(())
}

pub(super) fn clear(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    if args.len() > 3 {
        return Err(Error::arity(cx.command.name));
    }
    let key = args[1];
    let mut room = CopyRoom::of(cx);
    let mut searcher = searcher(cx);
    let json = cx.db.write_as::<Json>(key).map_err(wrong_type)?.ok_or(NO_KEY)?;
    let path = searcher.parse(optional_path(args, 2))?;
    let mut targets = Vec::new();
    for (location, value) in searcher.locate(&path, json)? {
        let is_clear = match value.content() {
            Content::Number(number) => number.as_f64() == 0.0,
            _ => value.children().len() == 0,
        };
        if !is_clear {
            targets.push((location, value.stored_as().is_some()));
        }
    }
    room.take(targets.len(), 0, key, &[])?;

    let wanted = targets.len();
    let mut editor = json.edit();
    targets.retain(|(location, _)| editor.clear(location));
    let removed = editor.finish();
    if !targets.is_empty() {
        changed(cx, key, cx.command.name, removed);
    }
    // Redis fails on an element of a typed array, and on what an earlier match has cleared away.
    let has_typed = targets.iter().any(|&(_, is_typed)| is_typed);
    if !path.is_portable() || has_typed || targets.len() < wanted {
        for (location, is_typed) in &targets {
            match is_typed {
                true => spell_out(cx, "json.set", key, location, &[b"0"]),
                false => spell_out(cx, "json.clear", key, location, &[]),
            }
        }
    }
    cx.reply.count(targets.len());
    Ok(())
}
