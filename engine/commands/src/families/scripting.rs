//! `EVAL` and `SCRIPT`.

use amber_lua::{ScriptKind, Sha};

use super::prelude::*;
use crate::context::Handler;
use crate::script_runner::cached::{self, NO_SUCH_SCRIPT};
use crate::script_runner::upstream;
use crate::scripts::CacheLifetime;
use crate::table::ScriptArgument;

pub(super) fn family() -> Family {
    let commands = vec![
        runner("eval", ScriptArgument::Source, eval),
        runner("evalsha", ScriptArgument::Sha, evalsha),
        read_only_runner("eval_ro", eval),
        read_only_runner("evalsha_ro", evalsha),
        Row::new("script|debug", Exactly(3), NOSCRIPT, debug)
            .help("(YES|SYNC|NO)", "The Lua debugger is not supported: only NO is accepted."),
        Row::new("script|exists", AtLeast(3), NOSCRIPT, exists)
            .tips(Tips::ALL_SHARDS | Tips::AGG_LOGICAL_AND)
            .help("<sha1> [<sha1> ...]", "Tell which of these scripts are in the cache."),
        Row::new("script|flush", AtLeast(2), NOSCRIPT, flush)
            .tips(Tips::ALL_NODES | Tips::ALL_SUCCEEDED)
            .help("[ASYNC|SYNC]", "Empty the cache of scripts."),
        Row::new("script|kill", Exactly(2), NOSCRIPT | Flags::ALLOW_BUSY, kill)
            .tips(Tips::ALL_SHARDS | Tips::ONE_SUCCEEDED)
            .help("", "Stop the running script, unless it has written."),
        Row::new("script|load", Exactly(3), NOSCRIPT | STALE, load)
            .tips(Tips::ALL_NODES | Tips::ALL_SUCCEEDED)
            .help("<script>", "Put a script in the cache without running it, and give its SHA-1."),
        Row::new("script|show", Exactly(3), NOSCRIPT | STALE, show)
            .help("<sha1>", "Give the source of a script that is in the cache."),
    ];
    Family { group: "scripting", category: Categories::SCRIPTING, commands }
}

const RUNNER: Flags =
    NOSCRIPT.union(STALE).union(Flags::SKIP_MONITOR).union(Flags::NO_MANDATORY_KEYS);

/// The row of a command that runs a script or function.
pub(super) fn runner(name: &'static str, script: ScriptArgument, run: Handler) -> Row {
    let mut row = Row::new(name, AtLeast(3), RUNNER | Flags::MAY_REPLICATE, run);
    row.command.script_argument = Some(script);
    row.counted_keys(2, RW | ACCESS | UPDATE)
}

pub(super) fn read_only_runner(name: &'static str, run: Handler) -> Row {
    let mut row = Row::new(name, AtLeast(3), RUNNER | READONLY, run).counted_keys(2, RO | ACCESS);
    // Being allowed to read is not to mean being allowed to run scripts.
    row.command.categories -= Categories::READ;
    row
}

/// The keys and the other arguments of a request that runs a script or function.
#[inline]
pub(super) fn inputs(args: Args<'_>, keys: i64) -> Result<[Args<'_>; 2], Error> {
    let keys =
        usize::try_from(keys).map_err(|_| Error::fixed("ERR Number of keys can't be negative"))?;
    let too_many = Error::fixed("ERR Number of keys can't be greater than number of args");
    args[3..].split_at_checked(keys).map(Into::into).ok_or(too_many)
}

/// Whether what follows a subcommand is nothing, `SYNC` or `ASYNC`.
pub(super) fn is_flush_mode(options: Args<'_>) -> bool {
    match options {
        [] => true,
        [mode] => matches!(Keyword::new(mode).as_bytes(), b"SYNC" | b"ASYNC"),
        _ => false,
    }
}

fn eval(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let inputs = inputs(args, args::int(args[2])?)?;
    let sha = cached::load(cx, args[1], CacheLifetime::UntilEvicted)?;
    if cx.is_replay() && cx.session.is_primary {
        upstream::keep(cx, args[1]);
    }
    cached::run(cx, sha, args, inputs)
}

fn evalsha(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let sha = Sha::parse(args[1]).ok_or(NO_SUCH_SCRIPT)?;
    if cx.is_replay() {
        upstream::recall(cx, sha);
    }
    cached::run(cx, sha, args, inputs(args, args::int(args[2])?)?)
}

fn debug(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    match Keyword::new(args[2]).as_bytes() {
        b"NO" => cx.reply.ok(),
        b"YES" | b"SYNC" => return Err(Error::fixed("ERR the Lua debugger is not supported")),
        _ => return Err(Error::fixed("ERR Use SCRIPT DEBUG YES/SYNC/NO")),
    }
    Ok(())
}

fn exists(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cx.reply.array(args.len() - 2);
    for sha in &args[2..] {
        cx.reply.flag(Sha::parse(sha).is_some_and(|sha| cx.shared.scripts.cache.contains(&sha)));
    }
    Ok(())
}

fn show(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let source = Sha::parse(args[2]).and_then(|sha| cx.shared.scripts.cache.source(&sha));
    cx.reply.bulk(source.ok_or(Error::fixed("NOSCRIPT No matching script."))?);
    Ok(())
}

fn flush(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    if !is_flush_mode(&args[2..]) {
        return Err(Error::fixed("ERR SCRIPT FLUSH only support SYNC|ASYNC option"));
    }
    let old = std::mem::take(&mut cx.shared.scripts.cache);
    cx.db.store().reclaim(old);
    upstream::forget_all(cx);
    cx.reply.ok();
    Ok(())
}

fn kill(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.shared.scripts.kill(ScriptKind::Script)?;
    cx.reply.ok();
    Ok(())
}

fn load(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let sha = cached::load(cx, args[2], CacheLifetime::UntilFlushed)?;
    if cx.is_replay() {
        upstream::keep(cx, args[2]);
    }
    cx.reply.bulk(sha.as_bytes());
    Ok(())
}
