//! The commands that change each number, boolean, string or array that a path names.

use amber_resp::Reply;
use amber_store::types::json::{Content, Editor, Json, Location, Operation, Path, Style, Value};

use super::change::{CopyRoom, changed, check_loadable, spell_out};
use super::native::{self, Format};
use super::{
    LEGACY_ROOT, NO_KEY, NOT_A_STRING, NOT_AN_ARRAY, integer, nearest, operand, optional_path,
    searcher, wrong_type,
};
use crate::families::prelude::*;

pub(super) fn number(cx: &mut Context<'_>, args: Args<'_>, operation: Operation) -> Outcome {
    let right = operand(args[3])
        .and_then(|json| json.root().as_number().ok_or(Error::fixed("bad input number")));
    let calculate = |value: Value<'_>| match value.as_number() {
        Some(left) => Ok(Some(operation.apply(left, value.stored_as(), right.clone()?)?)),
        None => Ok::<_, Error>(None),
    };
    // A trial finds an overflow before anything changes. Redis, whose logs we replay, makes none.
    let is_replay = cx.is_replay();
    let results = Update::of(args).run(
        cx,
        |_, value| Ok(if is_replay { value.as_number() } else { calculate(value)? }.is_some()),
        |editor, location| {
            let result = editor.root().at(location).map_or(Ok(None), calculate)?;
            Ok(result.filter(|&number| editor.set_number(location, number)))
        },
    )?;
    let text = |number| Json::from(number).root().to_text();
    if cx.reply.is_resp3() {
        results.reply_each(cx.reply, native::number);
    } else if results.is_legacy {
        let error = Error::fixed("ERR Path does not exist or does not contains a number");
        results.reply(cx.reply, error, |reply, number| reply.bulk(text(number)))?;
    } else {
        let texts = results.each.into_iter().map(|number| number.map_or(b"null".into(), text));
        cx.reply.bulk([&b"["[..], &texts.collect::<Vec<_>>().join(&b','), b"]"].concat());
    }
    Ok(())
}

pub(super) fn toggle(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let results = Update::of(args).run(
        cx,
        |_, value| Ok(matches!(value.content(), Content::Bool(_))),
        |editor, location| Ok(editor.toggle(location)),
    )?;
    let write: fn(&mut Reply, bool) = match results.is_legacy {
        true => |reply, value| reply.bulk(value.to_string()),
        false => Reply::flag,
    };
    results.reply(cx.reply, Error::fixed("ERR Path does not exist or not a bool"), write)
}

pub(super) fn strappend(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    const TOO_LONG: Error =
        Error::fixed("ERR string exceeds maximum allowed size (proto-max-bulk-len)");
    let update = match args.len() {
        3 => Update { path: LEGACY_ROOT, rest: &args[2..], ..Update::of(args) },
        _ => Update::of(args),
    };
    let json = operand(update.rest[0]);
    let more = json.as_ref().map_err(Error::clone);
    let more = more.and_then(|json| json.root().as_str().ok_or(NOT_A_STRING));
    let max_len = cx.limit(|settings| settings.max_bulk_len);
    let results = update.run(
        cx,
        |_, value| match value.as_str() {
            Some(text) if text.len() + more.clone()?.len() > max_len => Err(TOO_LONG),
            text => Ok(text.is_some()),
        },
        |editor, location| Ok(editor.append_text(location, more.clone()?)),
    )?;
    results.reply(cx.reply, Error::fixed("ERR Path does not exist or not a string"), Reply::count)
}

pub(super) fn arrappend(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    insert(cx, Update::of(args), &args[3..], Some)
}

pub(super) fn arrinsert(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let index = integer(args[3])?;
    let distance = index.unsigned_abs() as usize;
    insert(cx, Update { moves_elements: true, ..Update::of(args) }, &args[4..], |len| match index {
        0.. => Some(distance).filter(|&index| index <= len),
        _ => len.checked_sub(distance),
    })
}

/// `position` tells where in an array of that length the values go, if it is long enough.
fn insert(
    cx: &mut Context<'_>,
    update: Update<'_>,
    values: Args<'_>,
    position: impl Fn(usize) -> Option<usize>,
) -> Outcome {
    let values: Vec<Json> =
        values.iter().map(|text| Json::parse(text, None)).collect::<Result<_, _>>()?;
    let depth = 1 + values.iter().map(|value| value.root().depth()).max().unwrap_or(0);
    let is_replay = cx.is_replay();
    let results = Update { added: values.iter().map(Json::byte_len).sum(), ..update }.run(
        cx,
        |location, value| match value.array_len().map(&position) {
            None => Ok(false),
            Some(None) => Err(Error::fixed("ERR index out of bounds")),
            Some(_) if is_replay => check_loadable(location, depth).map(|()| true),
            Some(_) if depth == 1 || location.has_room_for(depth) => Ok(true),
            Some(_) => Err(Error::fixed("ERR recursion limit exceeded")),
        },
        |editor, location| {
            let index = array_len(editor, location).and_then(&position);
            Ok(index.and_then(|index| editor.insert(location, index, &values)))
        },
    )?;
    results.reply(cx.reply, NOT_AN_ARRAY, Reply::count)
}

pub(super) fn arrpop(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (format, words) = match args[2..] {
        [option, name, ..] if option.eq_ignore_ascii_case(b"FORMAT") => {
            (Some(Format::named(name, b"STRINGS")?), &args[4..])
        }
        _ => (None, &args[2..]),
    };
    if format.is_some() && !cx.reply.is_resp3() && !cx.is_replay() {
        return Err(Format::NEEDS_RESP3);
    }
    let update = Update {
        key: args[1],
        path: optional_path(words, 0),
        rest: words.get(1..).unwrap_or_default(),
        added: 0,
        moves_elements: true,
        // Redis replays in RESP2, and so would refuse the option.
        is_spelled_out: format.is_some(),
    };
    let format = format.unwrap_or(Format::Text);
    if format != Format::Text && Path::is_legacy_text(update.path) {
        return Err(Error::fixed("Legacy paths are supported only with FORMAT STRINGS"));
    }
    // As in Redis, an index that is no number stands for the last.
    let index = update.rest.first().and_then(|word| integer(word).ok()).unwrap_or(-1);
    let results = update.run(cx, is_array, |editor, location| {
        let index = array_len(editor, location).map(|len| nearest(index, len));
        Ok(index.and_then(|index| editor.pop(location, index)))
    })?;
    results.reply(cx.reply, NOT_AN_ARRAY, |reply, popped| {
        format.reply(reply, popped.root(), Style::default(), usize::MAX).expect("it has no limit");
    })
}

pub(super) fn arrtrim(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let first = integer(args[3])?;
    let last = integer(args[4])?;
    let kept = |len: usize| match first >= len as i64 {
        true => 0..0,
        false => nearest(first, len)..nearest(last, len) + 1,
    };
    let update = Update { moves_elements: true, ..Update::of(args) };
    let results = update.run(cx, is_array, |editor, location| {
        Ok(array_len(editor, location).and_then(|len| editor.trim(location, kept(len))))
    })?;
    results.reply(cx.reply, NOT_AN_ARRAY, Reply::count)
}

fn is_array(_: &Location, value: Value<'_>) -> Result<bool, Error> {
    Ok(value.array_len().is_some())
}

fn array_len(editor: &Editor<'_>, location: &Location) -> Option<usize> {
    editor.root().at(location)?.array_len()
}

struct Update<'a> {
    key: &'a [u8],
    path: &'a [u8],
    /// The words after the path.
    rest: Args<'a>,
    /// The memory that it adds in each place, if that can be more than its words.
    added: usize,
    /// If so, inner arrays are changed before the outer ones that hold them.
    moves_elements: bool,
    is_spelled_out: bool,
}

impl<'a> Update<'a> {
    fn of(args: Args<'a>) -> Self {
        let (key, path, rest) = (args[1], args[2], &args[3..]);
        Self { key, path, rest, added: 0, moves_elements: false, is_spelled_out: false }
    }

    /// Asks `accepts` about every match, and only then has `change` change those that passed. That
    /// returns `None` if it had nothing to do.
    fn run<T>(
        self,
        cx: &mut Context<'_>,
        accepts: impl Fn(&Location, Value<'_>) -> Result<bool, Error>,
        change: impl Fn(&mut Editor<'_>, &Location) -> Result<Option<T>, Error>,
    ) -> Result<Results<T>, Error> {
        let mut room = CopyRoom::of(cx);
        let mut searcher = searcher(cx);
        let json = cx.db.write_as::<Json>(self.key).map_err(wrong_type)?.ok_or(NO_KEY)?;
        let path = searcher.parse(self.path)?;
        let found = searcher.locate(&path, json)?;
        let mut each: Vec<Option<T>> = found.iter().map(|_| None).collect();
        let mut targets = Vec::new();
        for (number, (location, value)) in found.into_iter().enumerate() {
            if accepts(&location, value)? {
                targets.push(Target { number, location, len: value.children().len() });
            }
        }
        room.take(targets.len(), self.added, self.key, self.rest)?;
        if self.moves_elements {
            targets.sort_by(|left, right| left.location.change_order(&right.location));
            searcher.spend(self.cost_of_repeats(&targets))?;
        }

        let mut editor = json.edit();
        let outcome = targets.iter().try_for_each(|target| {
            each[target.number] = change(&mut editor, &target.location)?;
            Ok::<_, Error>(())
        });
        let removed = editor.finish();
        let mut done = targets.iter().filter(|target| each[target.number].is_some()).peekable();
        if done.peek().is_some() {
            changed(cx, self.key, cx.command.name, removed);
        }
        // A value that is matched twice can still fail the second time.
        if self.is_spelled_out || !path.is_portable() || outcome.is_err() {
            done.for_each(|Target { location, .. }| {
                spell_out(cx, cx.command.name, self.key, location, self.rest);
            });
        }
        outcome?;
        let last = targets.last().map(|target| target.number);
        Ok(Results { each, last, is_legacy: path.is_legacy() })
    }

    /// An array that is matched again has its elements moved again.
    fn cost_of_repeats(&self, sorted: &[Target]) -> usize {
        let repeats = sorted.chunk_by(|left, right| left.location == right.location);
        let cost = |same: &[Target]| {
            let final_len = same[0].len.saturating_add(same.len().saturating_mul(self.rest.len()));
            (same.len() - 1).saturating_mul(final_len) / 16
        };
        repeats.map(cost).fold(0, usize::saturating_add)
    }
}

struct Target {
    /// Its place among the matches.
    number: usize,
    location: Location,
    /// How many children it has.
    len: usize,
}

struct Results<T> {
    /// For each match.
    each: Vec<Option<T>>,
    /// Which was changed last, if any was of the right type.
    last: Option<usize>,
    is_legacy: bool,
}

impl<T> Results<T> {
    /// A legacy path gets the last result, or the error `no_match`.
    fn reply(
        mut self,
        reply: &mut Reply,
        no_match: Error,
        write: impl Fn(&mut Reply, T),
    ) -> Outcome {
        if !self.is_legacy {
            self.reply_each(reply, write);
            return Ok(());
        }
        match self.each[self.last.ok_or(no_match)?].take() {
            Some(result) => write(reply, result),
            None => reply.null(),
        }
        Ok(())
    }

    fn reply_each(self, reply: &mut Reply, write: impl Fn(&mut Reply, T)) {
        reply.array(self.each.len());
        for result in self.each {
            match result {
                Some(result) => write(reply, result),
                None => reply.null(),
            }
        }
    }
}
