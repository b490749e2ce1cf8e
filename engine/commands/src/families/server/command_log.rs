//! `SLOWLOG`, and Valkey's `COMMANDLOG`, whose type `slow` is the same log.

use crate::diagnostics::Excess;
use crate::families::prelude::*;

pub(super) fn rows() -> Vec<Row> {
    let flags = ADMIN | ANY_TIME;
    let (listed, counted) = (Tips::ALL_NODES | Tips::VARIES, Tips::AGG_SUM);
    let cleared = Tips::ALL_NODES | Tips::ALL_SUCCEEDED;
    vec![
        Row::new("slowlog|get", AtLeast(2), flags, get_slow)
            .tips(listed)
            .help("[<count>]", "Give the newest slow commands: 10 of them, or all for -1."),
        Row::new("slowlog|len", Exactly(2), flags, |cx, _| len(cx, Excess::Time))
            .tips(listed | counted)
            .help("", "Give the number of slow commands that are kept."),
        Row::new("slowlog|reset", Exactly(2), flags, |cx, _| reset(cx, Excess::Time))
            .tips(cleared)
            .help("", "Forget them."),
        Row::new("commandlog|get", Exactly(4), flags, |cx, args| {
            get(cx, count(args[2])?, excess(args[3])?)
        })
        .tips(listed)
        .help(
            "<count> (SLOW|LARGE-REQUEST|LARGE-REPLY)",
            "Give a log's newest commands, or all for -1.",
        ),
        Row::new("commandlog|len", Exactly(3), flags, |cx, args| len(cx, excess(args[2])?))
            .tips(listed | counted)
            .help("<type>", "Give the number of commands that a log has kept."),
        Row::new("commandlog|reset", Exactly(3), flags, |cx, args| reset(cx, excess(args[2])?))
            .tips(cleared)
            .help("<type>", "Forget them."),
    ]
}

fn excess(name: &[u8]) -> Result<Excess, Error> {
    match Keyword::new(name).as_bytes() {
        b"SLOW" => Ok(Excess::Time),
        b"LARGE-REQUEST" => Ok(Excess::Request),
        b"LARGE-REPLY" => Ok(Excess::Reply),
        _ => Err(Error::fixed(
            "ERR type should be one of the following: slow, large-request, large-reply",
        )),
    }
}

fn count(arg: &[u8]) -> Result<usize, Error> {
    let error = Error::fixed("ERR count should be greater than or equal to -1");
    if arg == b"-1" { Ok(usize::MAX) } else { args::count(arg).or(Err(error)) }
}

fn get_slow(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    match args[2..] {
        [] => get(cx, 10, Excess::Time),
        [given] => get(cx, count(given)?, Excess::Time),
        _ => Err(Error::subcommand_syntax(args)),
    }
}

fn get(cx: &mut Context<'_>, count: usize, excess: Excess) -> Outcome {
    // The entries show writes, which the log may not have secured yet.
    let newest_change = cx.shared.effects.end();
    cx.db.store().need_offset(newest_change);
    let entries = cx.shared.diagnostics.command_logs.entries(excess).iter().take(count);
    cx.reply.array(entries.len());
    for entry in entries {
        cx.reply.array(6);
        [entry.id, entry.unix_seconds, entry.amount].iter().for_each(|&n| cx.reply.int(n));
        cx.reply.bulks(&entry.words);
        cx.reply.bulk(&entry.client_address);
        cx.reply.bulk(&entry.client_name);
    }
    Ok(())
}

fn len(cx: &mut Context<'_>, excess: Excess) -> Outcome {
    cx.reply.count(cx.shared.diagnostics.command_logs.entries(excess).len());
    Ok(())
}

fn reset(cx: &mut Context<'_>, excess: Excess) -> Outcome {
    cx.shared.diagnostics.command_logs.clear(excess);
    cx.reply.ok();
    Ok(())
}
