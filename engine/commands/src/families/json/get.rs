//! The commands that return values: `JSON.GET`, `JSON.MGET` and `JSON.RESP`.

use amber_store::types::json::{Item, Json, Path, PathError, Printer, Searcher, Style, Wanted};
use indexmap::IndexSet;

use super::native::{self, Format};
use super::{LEGACY_ROOT, NO_PATH, optional_path, searcher, wrong_type};
use crate::families::limits::ReplyRoom;
use crate::families::prelude::*;

struct Request<'a> {
    paths: Vec<&'a [u8]>,
    style: Style<'a>,
    format: Format,
}

impl<'a> Request<'a> {
    /// Options and paths come in any order.
    fn parse(mut words: Args<'a>, is_resp3: bool) -> Result<Self, Error> {
        let mut request = Self { paths: Vec::new(), style: Style::default(), format: Format::Text };
        while let Some(&word) = words.split_off_first() {
            let mut value =
                || words.split_off_first().copied().ok_or_else(|| Error::arity("json.get"));
            match Keyword::new(word).as_bytes() {
                b"INDENT" => request.style.indent = value()?,
                b"NEWLINE" => request.style.newline = value()?,
                b"SPACE" => request.style.space = value()?,
                // Nothing is escaped that need not be.
                b"NOESCAPE" => {}
                b"FORMAT" if !is_resp3 => return Err(Format::NEEDS_RESP3),
                b"FORMAT" => request.format = Format::named(value()?, b"STRING")?,
                _ => request.paths.push(word),
            }
        }
        if request.paths.is_empty() {
            request.paths.push(LEGACY_ROOT);
        }
        Ok(request)
    }
}

pub(super) fn get(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let Request { paths, style, format } = Request::parse(&args[2..], cx.reply.is_resp3())?;
    let room = ReplyRoom::of(cx);
    let mut searcher = searcher(cx);
    let Some(json) = cx.db.read_as::<Json>(args[1]).map_err(wrong_type)? else {
        cx.reply.null();
        return Ok(());
    };
    if format != Format::Text {
        cx.reply.array(paths.len());
        for path in paths {
            let path = searcher.parse(path)?;
            let items = searcher.read(&path, json, Wanted::All)?;
            cx.reply.array(items.len());
            for item in items {
                room.check(cx.reply)?;
                format.reply(cx.reply, item.value(), style, room.limit())?;
            }
        }
        return Ok(());
    }
    let mut printer = Printer::new(style, room.limit());
    let wanted = wanted_of(paths.iter().all(|path| Path::is_legacy_text(path)));
    if let [path] = paths[..] {
        let path = searcher.parse(path)?;
        print(&mut printer, &mut searcher, &path, json, wanted)?;
    } else {
        let mut parsed = Vec::new();
        for text in paths.into_iter().collect::<IndexSet<_>>() {
            match searcher.parse(text) {
                // Redis leaves such a path out.
                Err(PathError::Syntax { .. }) => {}
                path => parsed.push((text, path?)),
            }
        }
        printer.named(parsed.into_iter(), |printer, path| {
            print(printer, &mut searcher, &path, json, wanted)
        })?;
    }
    cx.reply.bulk(printer.text());
    Ok(())
}

/// A key gets null unless it holds a document that has the path.
pub(super) fn mget(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let keys = &args[1..args.len() - 1];
    let room = ReplyRoom::of(cx);
    let mut searcher = searcher(cx);
    let path = match searcher.parse(args[args.len() - 1]) {
        Err(PathError::Syntax { .. }) => None,
        path => Some(path?),
    };
    cx.reply.array(keys.len());
    for key in keys {
        let Some((json, path)) = cx.db.read_as::<Json>(key).unwrap_or(None).zip(path.as_ref())
        else {
            cx.reply.null();
            continue;
        };
        let mut printer = Printer::new(Style::default(), room.limit());
        match print(&mut printer, &mut searcher, path, json, wanted_of(path.is_legacy())) {
            Ok(()) => room.bulk_or_null(cx.reply, Some(printer.text()))?,
            Err(error) if error == NO_PATH => cx.reply.null(),
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

pub(super) fn resp(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let room = ReplyRoom::of(cx);
    let mut searcher = searcher(cx);
    let Some(json) = cx.db.read_as::<Json>(args[1]).map_err(wrong_type)? else {
        cx.reply.null();
        return Ok(());
    };
    let path = searcher.parse(optional_path(args, 2))?;
    let items = searcher.read(&path, json, wanted_of(path.is_legacy()))?;
    if !path.is_legacy() || path.is_computed() {
        cx.reply.array(items.len());
    } else if items.is_empty() {
        return Err(NO_PATH);
    }
    for item in items {
        room.check(cx.reply)?;
        native::bracketed(cx.reply, item.value());
    }
    Ok(())
}

pub(super) fn wanted_of(is_legacy: bool) -> Wanted {
    if is_legacy { Wanted::First } else { Wanted::All }
}

fn print(
    printer: &mut Printer<'_>,
    searcher: &mut Searcher,
    path: &Path,
    json: &Json,
    wanted: Wanted,
) -> Outcome {
    let items = searcher.read(path, json, wanted)?;
    if wanted == Wanted::First && !path.is_computed() {
        return Ok(printer.value(items.first().ok_or(NO_PATH)?.value())?);
    }
    Ok(printer.list(items.iter().map(Item::value))?)
}
