//! Whether a client's request is refused, waits for a pause, is queued, or runs.

use bstr::ByteSlice;

use crate::access::is_http;
use crate::args::Args;
use crate::blocking::Wait;
use crate::context::Context;
use crate::diagnostics::before_secrets;
use crate::error::Outcome;
use crate::origin::Origin;
use crate::table::{Command, Flags};
use crate::{Error, Renames, Status, script_runner};

/// Whether a client's command may run now, or be queued.
#[inline]
pub(super) fn admit(cx: &mut Context<'_>, command: &'static Command, args: Args<'_>) -> Outcome {
    if !command.arity.allows(args.len()) {
        return Err(Error::arity(command.name));
    }
    // It was admitted when it began to wait, and has only its empty reply left to give.
    if cx.origin == Origin::Timeout {
        return Ok(());
    }
    if !cx.session.is_authenticated && !command.is(Flags::NO_AUTH) && cx.shared.needs_password() {
        return Err(Error::fixed("NOAUTH Authentication required."));
    }
    if cx.session.transaction.is_some() && command.is(Flags::NO_MULTI) {
        return Err(Error::fixed("ERR Command not allowed inside a transaction"));
    }
    cx.authorize(command, args)?;
    // While the data loads, the node knows nothing of the cluster's state.
    if !cx.shared.is_loading {
        cx.route(command, args)?;
    }
    let queued = cx.session.transaction.as_ref().filter(|_| command.is(Flags::RUNS_QUEUE));
    let is_write =
        command.is(Flags::WRITE) || queued.is_some_and(|queued| queued.has(Flags::WRITE));
    if is_write && let Some(refusal) = cx.shared.write_refusal(cx.host) {
        return Err(refusal);
    }
    let grows =
        command.is(Flags::DENYOOM) || queued.is_some_and(|queued| queued.has(Flags::DENYOOM));
    if grows && cx.shared.memory.is_exhausted() {
        return Err(Error::OUT_OF_MEMORY);
    }
    let is_subscribed = !cx.session.subscriptions.is_empty() && !cx.reply.is_resp3();
    if is_subscribed && !command.is(Flags::WHILE_SUBSCRIBED) {
        return Err(Error::new(format!(
            "ERR Can't execute '{}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / \
                 RESET are allowed in this context",
            command.name
        )));
    }
    if cx.session.is_replica && !command.is(Flags::FROM_REPLICA) {
        return Err(Error::fixed("ERR Replica can't interact with the keyspace"));
    }
    if !command.is(Flags::STALE) {
        cx.shared.refuse_if_stale()?;
    }
    if let Some(group) = &cx.shared.group {
        group.admit(command)?;
    }
    if cx.shared.is_loading && !command.is(Flags::LOADING) {
        return Err(Error::LOADING);
    }
    match &cx.shared.scripts.busy {
        Some(script) if !command.is(Flags::ALLOW_BUSY) => Err(script.refusal()),
        _ => Ok(()),
    }
}

/// Answers a request that was not admitted, which fails any open transaction.
#[cold]
pub(super) fn reject(
    cx: &mut Context<'_>,
    command: Option<&Command>,
    args: Args<'_>,
    mut error: Error,
) {
    if is_http(args[0]) {
        cx.session.ending = Some(Status::Killed);
        cx.shared.access.http_warnings.warn_of(&cx.session.endpoints.remote, cx.shared.now.uptime);
        return;
    }
    if let Some(command) = command {
        cx.shared.stats.count_rejection(command);
    }
    if command.is_some_and(|command| command.is(Flags::RUNS_QUEUE)) {
        cx.end_transaction();
        if !error.is_redirection() {
            let cause = error.text().trim_start_matches("ERR ");
            error = Error::new(format!("EXECABORT Transaction discarded because of: {cause}"));
        }
    } else if let Some(transaction) = &mut cx.session.transaction {
        transaction.doom();
    }
    cx.reply_error(&error);
}

/// Makes an admitted request wait if a pause covers it, and tells whether it did.
#[inline]
pub(super) fn postpone(cx: &mut Context<'_>, args: Args<'_>) -> bool {
    if !cx.shared.pause.is_on() {
        return false;
    }
    let has_handover = cx.shared.replication.handover().is_some();
    let covers_all = cx.shared.pause.covers_all(cx.shared.now.uptime, has_handover);
    let (group, store, now) = (cx.shared.group.as_ref(), cx.db.store(), cx.shared.now);
    let covers_all = covers_all || group.is_some_and(|it| it.holds_back(cx.command, store, now));
    // No pause can end while a script is busy, so `SCRIPT KILL` must get through.
    cx.origin == Origin::Client
        && !cx.shared.scripts.is_busy()
        && !cx.session.is_replica
        && (covers_all || may_have_effects(cx, cx.command, args))
        && (covers_all || has_handover || !is_in_unpausing_transaction(cx))
        && cx.block(args, Wait::Pause, cx.shared.pause_deadline())
}

/// A transaction that begins by ending the pause need not wait for that. This lets whoever paused
/// the writes put one of any size before those that wait.
fn is_in_unpausing_transaction(cx: &Context<'_>) -> bool {
    let first = cx.session.transaction.as_ref().and_then(|open| open.queued().first());
    first.is_some_and(|(command, _)| command.name == "client|unpause")
}

fn may_have_effects(cx: &mut Context<'_>, command: &Command, args: Args<'_>) -> bool {
    if let Some(transaction) = cx.session.transaction.take_if(|_| command.is(Flags::RUNS_QUEUE)) {
        let mut queued = transaction.queued().iter();
        let may = queued.any(|(command, args)| may_have_effects(cx, command, &args.words()));
        cx.session.transaction = Some(transaction);
        return may;
    }
    command.is(Flags::WRITE | Flags::MAY_REPLICATE)
        && script_runner::declares_writes(cx, command, args) != Some(false)
}

/// Queues an admitted request if a transaction is open, and tells whether it did.
#[inline]
pub(super) fn queue(cx: &mut Context<'_>, args: Args<'_>) -> bool {
    let open = cx.session.transaction.as_mut();
    let Some(transaction) = open.filter(|_| !cx.command.is(Flags::NOT_QUEUED)) else {
        return false;
    };
    transaction.queue(cx.command, args);
    cx.reply.simple("QUEUED");
    true
}

/// The error for a request that names no command.
pub(super) fn unknown_command(args: Args<'_>, renames: &Renames) -> Error {
    let cut = |word: &[u8], max: usize| word[..word.len().min(max)].to_str_lossy().into_owned();
    let shown = before_secrets(args, 128);
    let name = cut(shown[0], 128);
    if renames.top_level(args[0]).is_some() {
        let (subcommand, name) =
            (cut(before_secrets(&args[1..], 128)[0], 128), name.to_uppercase());
        return Error::new(format!("ERR unknown subcommand '{subcommand}'. Try {name} HELP."));
    }
    if args.len() == 1 {
        return Error::new(format!("ERR unknown command '{name}'"));
    }
    let mut quoted = String::new();
    for arg in &shown[1..] {
        let Some(room @ 1..) = 128_usize.checked_sub(quoted.len()) else { break };
        quoted += &format!("'{}' ", cut(arg, room));
    }
    Error::new(format!("ERR unknown command '{name}', with args beginning with: {quoted}"))
}
