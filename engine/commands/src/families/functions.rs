//! `FCALL` and `FUNCTION`.

use std::collections::HashSet;

use amber_lua::{Function, ScriptKind};
use amber_rdb::payload::{Payload, dump_functions};
use amber_resp::{Reply, parse_i64};
use bstr::ByteSlice;

use super::limits::GlobLimit;
use super::prelude::*;
use super::scripting::{inputs, is_flush_mode, read_only_runner, runner};
use crate::script_runner::libraries;
use crate::scripts::LibrarySource;
use crate::table::ScriptArgument;

pub(super) fn family() -> Family {
    let (adds, while_busy) = (WRITE | DENYOOM | NOSCRIPT, NOSCRIPT | Flags::ALLOW_BUSY);
    let commands = vec![
        runner("fcall", ScriptArgument::Function, fcall),
        read_only_runner("fcall_ro", fcall),
        Row::new("function|delete", Exactly(3), WRITE | NOSCRIPT, delete)
            .tips(Tips::ALL_SHARDS | Tips::ALL_SUCCEEDED)
            .help("<library>", "Remove a library and its functions."),
        Row::new("function|dump", Exactly(2), NOSCRIPT, dump)
            .help("", "Give all libraries as a payload for FUNCTION RESTORE."),
        Row::new("function|flush", AtLeast(2), WRITE | NOSCRIPT, flush)
            .tips(Tips::ALL_SHARDS | Tips::ALL_SUCCEEDED)
            .help("[ASYNC|SYNC]", "Remove all libraries."),
        Row::new("function|kill", Exactly(2), while_busy, kill)
            .tips(Tips::ALL_SHARDS | Tips::ONE_SUCCEEDED)
            .help("", "Stop the running function, unless it has written."),
        Row::new("function|list", AtLeast(2), NOSCRIPT, list)
            .tips(Tips::ORDER_VARIES)
            .help("[LIBRARYNAME <pattern>] [WITHCODE]", "Describe libraries and their functions."),
        Row::new("function|load", AtLeast(3), adds, load)
            .tips(Tips::ALL_SHARDS | Tips::ALL_SUCCEEDED)
            .help("[REPLACE] <source>", "Add a library, whose first line is #!lua name=<library>."),
        Row::new("function|restore", AtLeast(3), adds, restore)
            .tips(Tips::ALL_SHARDS | Tips::ALL_SUCCEEDED)
            .help("<payload> [FLUSH|APPEND|REPLACE]", "Add the libraries of a FUNCTION DUMP."),
        Row::new("function|stats", Exactly(2), while_busy, stats)
            .tips(Tips::ALL_SHARDS | Tips::SPECIAL_RESPONSE | Tips::VARIES)
            .help("", "Describe the running function, and count libraries and functions."),
    ];
    Family { group: "scripting", category: Categories::SCRIPTING, commands }
}

fn fcall(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    libraries::call(cx, args, || {
        inputs(args, parse_i64(args[2]).ok_or(Error::fixed("ERR Bad number of keys provided"))?)
    })
}

fn load(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (options, text) = (&args[2..args.len() - 1], args[args.len() - 1]);
    if let Some(option) = options.iter().find(|option| !option.eq_ignore_ascii_case(b"REPLACE")) {
        return Err(Error::new(format!("ERR Unknown option given: {}", option.as_bstr())));
    }
    let source = LibrarySource::parse(text)?;
    if options.is_empty() && cx.db.store().libraries().contains_key(source.name) {
        return Err(exists_already(source));
    }
    libraries::add(cx, &[source])?;
    cx.reply.bulk(source.name);
    Ok(())
}

fn exists_already(source: LibrarySource<'_>) -> Error {
    Error::new(format!("ERR Library '{}' already exists", source.name.as_bstr()))
}

fn delete(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    if !cx.db.store().libraries().contains_key(args[2]) {
        return Err(Error::fixed("ERR Library not found"));
    }
    libraries::remove(cx, args[2])?;
    cx.reply.ok();
    Ok(())
}

fn flush(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    if args.len() > 3 {
        return Err(Error::subcommand_syntax(args));
    }
    if !is_flush_mode(&args[2..]) {
        return Err(Error::fixed("ERR FUNCTION FLUSH only supports SYNC|ASYNC option"));
    }
    libraries::replace_all(cx, &[])?;
    cx.reply.ok();
    Ok(())
}

fn dump(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let texts = cx.db.store().libraries().values().map(Vec::as_slice);
    cx.reply
        .bulk(dump_functions(cx.shared.settings.dump.options_for([]), texts).map_err(cannot_dump)?);
    Ok(())
}

fn cannot_dump(error: amber_rdb::WriteError) -> Error {
    Error::new(format!("ERR {error}"))
}

fn restore(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    if args.len() > 4 {
        return Err(Error::subcommand_syntax(args));
    }
    let policy = Keyword::new(args.get(3).copied().unwrap_or(b"APPEND"));
    let policy = policy.as_bytes();
    if !matches!(policy, b"FLUSH" | b"APPEND" | b"REPLACE") {
        return Err(Error::fixed(
            "ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.",
        ));
    }
    let texts = Payload::verify(args[2])
        .map_err(|_| Error::fixed("ERR DUMP payload version or checksum are wrong"))?
        .functions()
        .map_err(|error| Error::new(format!("ERR the payload holds no libraries: {error}")))?;
    let sources =
        texts.iter().map(|text| LibrarySource::parse(text)).collect::<Result<Vec<_>, _>>()?;
    let mut names = HashSet::new();
    for &source in &sources {
        if !names.insert(source.name) {
            return Err(exists_already(source));
        }
        if policy == b"APPEND" && cx.db.store().libraries().contains_key(source.name) {
            return Err(Error::new(format!(
                "ERR Library {} already exists",
                source.name.as_bstr()
            )));
        }
    }
    // The client's payload may be of a version that other readers of the log refuse.
    let options = cx.shared.settings.dump.for_effect().options_for([]);
    let payload = dump_functions(options, texts.iter().map(Vec::as_slice));
    match policy {
        b"FLUSH" => libraries::replace_all(cx, &sources)?,
        _ => libraries::add(cx, &sources)?,
    }
    if let Ok(payload) = payload {
        cx.log.instead(&[b"FUNCTION", b"RESTORE", &payload, policy]);
    }
    cx.reply.ok();
    Ok(())
}

fn list(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (mut with_code, mut pattern) = (false, None);
    let mut options = args[2..].iter();
    while let Some(option) = options.next() {
        match Keyword::new(option).as_bytes() {
            b"WITHCODE" if !with_code => with_code = true,
            b"LIBRARYNAME" if pattern.is_none() => {
                let missing = Error::fixed("ERR library name argument was not given");
                pattern = Some(options.next().ok_or(missing)?.to_ascii_lowercase());
            }
            _ => return Err(Error::new(format!("ERR Unknown argument {}", option.as_bstr()))),
        }
    }
    libraries::refresh(cx);
    let pattern = GlobLimit::of(cx).check(pattern.as_deref().unwrap_or(b"*"))?;
    let stored = cx.db.store().libraries().iter();
    let listed: Vec<_> =
        stored.filter(|(name, _)| pattern.matches(&name.to_ascii_lowercase())).collect();
    cx.reply.array(listed.len());
    for (name, text) in listed {
        cx.reply.map(3 + usize::from(with_code));
        for word in [b"library_name", &name[..], b"engine", b"LUA", b"functions"] {
            cx.reply.bulk(word);
        }
        let functions = cx.shared.scripts.libraries.functions_of(name);
        cx.reply.array(functions.len());
        functions.into_iter().for_each(|function| describe(cx.reply, function));
        if with_code {
            cx.reply.bulk("library_code");
            cx.reply.bulk(text);
        }
    }
    Ok(())
}

fn describe(reply: &mut Reply, function: &Function) {
    reply.map(3);
    reply.bulk("name");
    reply.bulk(&function.name);
    reply.bulk("description");
    reply.bulk_or_null(function.description.as_ref());
    reply.bulk("flags");
    let flags = function.flags.names();
    reply.set(flags.len());
    flags.into_iter().for_each(|flag| reply.simple(flag));
}

fn kill(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.shared.scripts.kill(ScriptKind::Function)?;
    cx.reply.ok();
    Ok(())
}

fn stats(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    libraries::refresh(cx);
    cx.reply.map(2);
    cx.reply.bulk("running_script");
    match &cx.shared.scripts.busy {
        None => cx.reply.null(),
        Some(script) if script.kind == ScriptKind::Script => return Err(script.refusal()),
        Some(function) => {
            cx.reply.map(3);
            cx.reply.bulk("name");
            cx.reply.bulk(&function.name);
            cx.reply.bulk("command");
            cx.reply.bulks(function.request.words());
            cx.reply.bulk("duration_ms");
            cx.reply.int(function.elapsed.as_millis() as i64);
        }
    }
    cx.reply.bulk("engines");
    cx.reply.map(1);
    cx.reply.bulk("LUA");
    cx.reply.map(2);
    cx.reply.bulk("libraries_count");
    cx.reply.count(cx.db.store().libraries().len());
    cx.reply.bulk("functions_count");
    cx.reply.count(cx.shared.scripts.libraries.function_count());
    Ok(())
}
