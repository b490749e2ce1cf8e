//! The commands that can create a document or a member: `JSON.SET`, `JSON.MSET` and `JSON.MERGE`.

use amber_store::types::json::{ElementType, Json, Location, Searcher};

use super::change::{CopyRoom, changed, check_loadable, spell_out};
use super::{searcher, wrong_type};
use crate::families::prelude::*;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Condition {
    Always,
    IfAbsent,
    IfPresent,
}

/// Where a value is to go. It is found before anything changes.
enum Target {
    NewKey,
    NewMember(Location),
    /// None if there is nothing to do.
    Existing(Vec<Location>),
}

/// One key, path and value.
struct Assignment<'a> {
    key: &'a [u8],
    /// The words after the path, of which the first is the value.
    rest: Args<'a>,
    value: Json,
    target: Target,
    is_portable: bool,
}

pub(super) fn set(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let mut condition = Condition::Always;
    let mut floats = None;
    let mut options = Options::new(&args[4..]);
    while let Some(keyword) = options.keyword() {
        let mut value = || options.value().map_err(|_| Error::arity(cx.command.name));
        match keyword.as_bytes() {
            b"NX" if condition == Condition::Always => condition = Condition::IfAbsent,
            b"XX" if condition == Condition::Always => condition = Condition::IfPresent,
            b"FORMAT" => check_format(value()?)?,
            b"FPHA" => floats = Some(float_type(value()?)?),
            _ => return Err(Error::SYNTAX),
        }
    }
    let assignment = Planner::new(cx).plan(cx, &args[1..], condition, floats)?;
    let is_spelled_out = !assignment.is_portable;
    let is_done = assign(cx, assignment, is_spelled_out)?;
    reply(cx, is_done)
}

/// As in Redis, every path is looked up before the first value is stored.
pub(super) fn mset(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    if args.len() % 3 != 1 {
        return Err(Error::arity(cx.command.name));
    }
    let mut planner = Planner::new(cx);
    let plans = args[1..].chunks(3).map(|words| planner.plan(cx, words, Condition::Always, None));
    let assignments: Vec<_> = plans.collect::<Result<_, _>>()?;
    let is_spelled_out = assignments.iter().any(|assignment| !assignment.is_portable);
    let mut is_done = true;
    for assignment in assignments {
        is_done &= assign(cx, assignment, is_spelled_out)?;
    }
    reply(cx, is_done)
}

/// As in Redis, a patch for a key or a member that does not exist is stored as it is.
pub(super) fn merge(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    match args[4..] {
        [] => {}
        [option, format] if option.eq_ignore_ascii_case(b"FORMAT") => check_format(format)?,
        _ => return Err(Error::SYNTAX),
    }
    let assignment = Planner::new(cx).plan(cx, &args[1..], Condition::Always, None)?;
    let Assignment {
        key,
        rest,
        value: patch,
        target: Target::Existing(mut locations),
        is_portable,
    } = assignment
    else {
        let is_spelled_out = !assignment.is_portable;
        let is_done = assign(cx, assignment, is_spelled_out)?;
        return reply(cx, is_done);
    };
    keep_those_with_room(cx, &mut locations, &patch)?;
    let Some(json) = cx.db.write_as::<Json>(key).map_err(wrong_type)? else {
        return reply(cx, false);
    };
    let mut editor = json.edit();
    let mut merged = Vec::new();
    for location in &locations {
        let is_typed = editor.root().at(location).is_some_and(|old| old.stored_as().is_some());
        if editor.merge(location, patch.root()) {
            merged.push((location, is_typed));
        }
    }
    let removed = editor.finish();
    if merged.is_empty() {
        return reply(cx, false);
    }
    changed(cx, key, cx.command.name, removed);
    // Redis cannot merge into an element of a typed array.
    if !is_portable || merged.iter().any(|&(_, is_typed)| is_typed) {
        let is_object = patch.root().object_len().is_some();
        for (location, is_typed) in merged {
            if is_typed {
                spell_out(cx, "json.set", key, location, if is_object { &[b"{}"] } else { rest });
            }
            if is_object || !is_typed {
                spell_out(cx, "json.merge", key, location, rest);
            }
        }
    }
    reply(cx, true)
}

struct Planner {
    searcher: Searcher,
    room: CopyRoom,
}

impl Planner {
    fn new(cx: &Context<'_>) -> Self {
        Self { searcher: searcher(cx), room: CopyRoom::of(cx) }
    }

    /// `words` begin with a key, a path and a value.
    fn plan<'a>(
        &mut self,
        cx: &mut Context<'_>,
        words: Args<'a>,
        condition: Condition,
        floats: Option<ElementType>,
    ) -> Result<Assignment<'a>, Error> {
        let (key, rest) = (words[0], &words[2..]);
        let json = cx.db.get(key).map(|stored| stored.as_type::<Json>());
        let json = json.transpose().map_err(wrong_type)?;
        let value = Json::parse(rest[0], floats)?;
        let path = self.searcher.parse(words[1])?;
        let nowhere = Target::Existing(Vec::new());
        let target = match json {
            None if condition == Condition::IfPresent => nowhere,
            None if path.is_root() => Target::NewKey,
            None => return Err(Error::fixed("ERR new objects must be created at the root")),
            Some(json) => {
                let found = self.searcher.locate(&path, json)?;
                if condition != Condition::IfAbsent && !found.is_empty() {
                    self.room.take(found.len(), value.byte_len(), key, rest)?;
                    Target::Existing(found.into_iter().map(|(location, _)| location).collect())
                } else if condition == Condition::IfPresent {
                    nowhere
                } else if !path.is_static() {
                    return Err(Error::fixed("Err wrong static path"));
                } else if !found.is_empty() {
                    nowhere
                } else if path.ends_with_index() {
                    return Err(Error::fixed("ERR array index out of range"));
                } else {
                    self.searcher.locate_new_member(&path, json)?.map_or(nowhere, Target::NewMember)
                }
            }
        };
        Ok(Assignment { key, rest, value, target, is_portable: path.is_portable() })
    }
}

/// Tells whether the value went to all of its places, and to one at least.
fn assign(
    cx: &mut Context<'_>,
    Assignment { key, rest, value, target, .. }: Assignment<'_>,
    is_spelled_out: bool,
) -> Result<bool, Error> {
    let is_new_member = matches!(target, Target::NewMember(_));
    let mut locations = match target {
        Target::NewKey => vec![Location::default()],
        Target::NewMember(location) => vec![location],
        Target::Existing(locations) => locations,
    };
    Location::keep_outermost(&mut locations);
    let wanted = locations.len();
    keep_those_with_room(cx, &mut locations, &value)?;
    if locations.is_empty() {
        return Ok(false);
    }
    let mut removed = None;
    if let Some(json) = cx.db.write_as::<Json>(key).map_err(wrong_type)? {
        let mut editor = json.edit();
        let mut copies = std::iter::repeat_n(value, locations.len());
        locations.retain(|location| {
            copies.next().is_some_and(|copy| match is_new_member {
                true => editor.add_member(location, copy),
                false => editor.replace(location, copy),
            })
        });
        removed = editor.finish();
    } else {
        cx.db.insert(key, value, None);
    }
    if !locations.is_empty() {
        changed(cx, key, cx.command.name, removed);
    }
    for location in locations.iter().filter(|_| is_spelled_out) {
        spell_out(cx, "json.set", key, location, rest);
    }
    Ok(locations.len() == wanted)
}

/// Leaves out the places at which `value` would nest too deep.
fn keep_those_with_room(cx: &Context<'_>, locations: &mut Vec<Location>, value: &Json) -> Outcome {
    if locations.iter().all(|location| location.steps().len() == 0) {
        return Ok(());
    }
    let depth = value.root().depth();
    let has_room = |location: &Location| location.has_room_for(depth);
    // Only `JSON.MSET` is logged when a value went nowhere. So any other such command in a log is
    // from a Redis that had no limit, and that stored the value.
    let had_no_limit = cx.is_replay() && cx.command.name != "json.mset";
    if had_no_limit && !locations.iter().any(has_room) {
        return locations.iter().try_for_each(|location| check_loadable(location, depth));
    }
    locations.retain(has_room);
    Ok(())
}

fn reply(cx: &mut Context<'_>, is_done: bool) -> Outcome {
    match is_done {
        true => cx.reply.ok(),
        false => cx.reply.null(),
    }
    Ok(())
}

/// Redis takes these in capitals only.
fn check_format(word: &[u8]) -> Outcome {
    match word {
        b"JSON" | b"STRING" => Ok(()),
        b"BSON" => Err(Error::fixed("ERR FORMAT BSON is not supported: send JSON")),
        _ => Err(Error::fixed("ERR wrong format")),
    }
}

fn float_type(word: &[u8]) -> Result<ElementType, Error> {
    match Keyword::new(word).as_bytes() {
        b"FP16" => Ok(ElementType::F16),
        b"BF16" => Ok(ElementType::Bf16),
        b"FP32" => Ok(ElementType::F32),
        b"FP64" => Ok(ElementType::F64),
        _ => Err(Error::fixed("ERR invalid FPHA type")),
    }
}
