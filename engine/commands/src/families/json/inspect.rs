//! The commands that tell one fact about each value that a path names.

use amber_resp::Reply;
use amber_store::types::json::{Content, Json, Number, Path, Searcher, Value};

use super::get::wanted_of;
use super::{
    NO_KEY, NO_PATH, NOT_A_STRING, NOT_AN_ARRAY, integer, nearest, operand, optional_path,
    searcher, wrong_type,
};
use crate::families::limits::ReplyRoom;
use crate::families::prelude::*;

const NOT_AN_OBJECT: Error = Error::fixed("ERR Path does not exist or not an object");

/// What a command says when it has no answer, in which hardly two of Redis's agree. `None` is null.
struct Absences {
    key: Option<Error>,
    /// The rest are for a legacy path.
    legacy_key: Option<Error>,
    path: Option<Error>,
    wrong_type: Option<Error>,
}

const USUAL: Absences =
    Absences { key: Some(NO_KEY), legacy_key: None, path: Some(NO_PATH), wrong_type: None };

pub(super) fn type_(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    if cx.reply.is_resp3() {
        cx.reply.array(1);
    }
    let absences = Absences { key: None, path: None, ..USUAL };
    tell_each(cx, args, absences, |reply, value, _| {
        reply.bulk(match value.content() {
            Content::Null => "null",
            Content::Bool(_) => "boolean",
            Content::Number(Number::Float(_)) => "number",
            Content::Number(_) => "integer",
            Content::String(_) => "string",
            Content::Array(_) => "array",
            Content::Object(_) => "object",
        });
        Ok(Some(()))
    })
}

pub(super) fn strlen(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let absences = Absences { wrong_type: Some(NOT_A_STRING), ..USUAL };
    tell_each(cx, args, absences, |reply, value, _| {
        Ok(value.as_str().map(|text| reply.count(text.len())))
    })
}

pub(super) fn arrlen(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let absences = Absences { wrong_type: Some(NOT_AN_ARRAY), ..USUAL };
    tell_each(cx, args, absences, |reply, value, _| {
        Ok(value.array_len().map(|len| reply.count(len)))
    })
}

pub(super) fn objlen(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let wrong_type = Some(Error::fixed("WRONGTYPE wrong type of path value - expected object"));
    let absences = Absences { key: Some(NOT_AN_OBJECT), path: None, wrong_type, ..USUAL };
    tell_each(cx, args, absences, |reply, value, _| {
        Ok(value.object_len().map(|len| reply.count(len)))
    })
}

pub(super) fn objkeys(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let absences = Absences { path: None, wrong_type: Some(NOT_AN_OBJECT), ..USUAL };
    tell_each(cx, args, absences, |reply, value, _| {
        Ok(value.object_len().map(|_| reply.bulks(value.children().map(|(step, _)| step.name()))))
    })
}

/// The end of the range is not part of it, and 0 stands for the array's.
pub(super) fn arrindex(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    if args.len() > 6 {
        return Err(Error::arity(cx.command.name));
    }
    let bound = |index| args.get(index).map_or(Ok(0), |arg: &&[u8]| integer(arg));
    let start = bound(4)?;
    let end = bound(5)?;
    let sought = operand(args[3])?;
    let absences = Absences {
        key: Some(NO_PATH),
        legacy_key: Some(NO_PATH),
        wrong_type: Some(Error::fixed("WRONGTYPE wrong type of path value - expected array")),
        ..USUAL
    };
    tell_each(cx, args, absences, |reply, value, searcher| {
        let Some(len) = value.array_len() else { return Ok(None) };
        let start = nearest(start, len);
        let distance = end.unsigned_abs() as usize;
        let end = if end > 0 { distance } else { len.saturating_sub(distance) };
        let mut found = -1;
        for (index, (_, element)) in (start..end).zip(value.children().skip(start)) {
            searcher.spend(1 + element.byte_len().min(sought.byte_len()) / 16)?;
            if element == sought.root() {
                found = index as i64;
                break;
            }
        }
        reply.int(found);
        Ok(Some(()))
    })
}

pub(super) fn debug(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    match Keyword::new(args[1]).as_bytes() {
        b"MEMORY" if args.len() < 3 => Err(Error::arity(cx.command.name)),
        b"MEMORY" => memory(cx, &args[1..]),
        b"HELP" => {
            cx.reply.bulks([
                "MEMORY <key> [path] - Tell how many bytes each value takes.",
                "HELP                - Print this help.",
            ]);
            Ok(())
        }
        _ => Err(Error::fixed("ERR unknown subcommand - try `JSON.DEBUG HELP`")),
    }
}

fn memory(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    if cx.db.get(args[1]).is_some() {
        return tell_each(cx, args, USUAL, |reply, value, _| {
            reply.count(value.byte_len());
            Ok(Some(()))
        });
    }
    match Path::is_legacy_text(optional_path(args, 2)) {
        true => cx.reply.int(0),
        false => cx.reply.array(0),
    }
    Ok(())
}

/// `tell` replies for one value, or returns `None` if that is of the wrong type.
fn tell_each(
    cx: &mut Context<'_>,
    args: Args<'_>,
    absences: Absences,
    tell: impl Fn(&mut Reply, Value<'_>, &mut Searcher) -> Result<Option<()>, Error>,
) -> Outcome {
    let absent = |reply: &mut Reply, error: Option<Error>| match error {
        Some(error) => Err(error),
        None => {
            reply.null();
            Ok(())
        }
    };
    let path = optional_path(args, 2);
    let is_legacy = Path::is_legacy_text(path);
    let room = ReplyRoom::of(cx);
    let mut searcher = searcher(cx);
    let Some(json) = cx.db.read_as::<Json>(args[1]).map_err(wrong_type)? else {
        return absent(cx.reply, if is_legacy { absences.legacy_key } else { absences.key });
    };
    let path = searcher.parse(path)?;
    let values = searcher.select(&path, json, wanted_of(is_legacy))?;
    if is_legacy {
        let Some(&value) = values.first() else { return absent(cx.reply, absences.path) };
        let told = tell(cx.reply, value, &mut searcher)?;
        return told.map_or_else(|| absent(cx.reply, absences.wrong_type), Ok);
    }
    cx.reply.array(values.len());
    for value in values {
        room.check(cx.reply)?;
        if tell(cx.reply, value, &mut searcher)?.is_none() {
            cx.reply.null();
        }
    }
    Ok(())
}
