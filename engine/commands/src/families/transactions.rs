//! `MULTI`, `EXEC` and `WATCH`.

use super::limits::ReplyRoom;
use super::prelude::*;
use crate::args::OwnedArgs;
use crate::cluster::is_redirection;
use crate::context::Origin;

pub(super) fn family() -> Family {
    let always = NOSCRIPT | LOADING | STALE;
    let quick = always | FAST | Flags::ALLOW_BUSY;
    let commands = vec![
        Command::new("multi", Exactly(1), quick | Flags::NOT_QUEUED, multi),
        Command::new("exec", Exactly(1), always | Flags::SKIP_SLOWLOG | Flags::NOT_QUEUED, exec),
        Command::new("discard", Exactly(1), quick | Flags::NOT_QUEUED, discard),
        Command::new("watch", AtLeast(2), quick | Flags::NOT_QUEUED, watch).keys(1, -1, 1, RO),
        Command::new("unwatch", Exactly(1), quick, unwatch),
    ];
    Family { group: "transactions", category: Categories::TRANSACTION, commands }
}

#[derive(Default)]
pub(crate) struct Transaction {
    pub(crate) queued: Vec<(&'static Command, OwnedArgs)>,
    /// The memory of all the queued words.
    pub(crate) bytes: usize,
    pub(crate) has_write: bool,
    pub(crate) may_grow: bool,
    /// A command could not be queued, so `EXEC` will refuse.
    is_doomed: bool,
}

/// Queues the running command if a transaction is open, and tells whether it did.
#[inline]
pub(crate) fn queue(cx: &mut Context<'_>, args: Args<'_>) -> bool {
    let open = cx.session.transaction.as_mut();
    let Some(transaction) = open.filter(|_| !cx.command.is(Flags::NOT_QUEUED)) else {
        return false;
    };
    if !transaction.is_doomed {
        transaction.has_write |= cx.command.is(WRITE);
        transaction.may_grow |= cx.command.is(DENYOOM);
        let args = OwnedArgs::new(args);
        transaction.bytes += args.bytes();
        transaction.queued.push((cx.command, args));
    }
    cx.reply.simple("QUEUED");
    true
}

/// A command was refused, which fails any open transaction. Returns the error to reply with.
pub(crate) fn doom(cx: &mut Context<'_>, command: Option<&Command>, error: Error) -> Error {
    if command.is_some_and(|command| command.name == "exec") {
        end(cx);
        if is_redirection(&error) {
            return error;
        }
        let cause = error.text().trim_start_matches("ERR ");
        return Error::new(format!("EXECABORT Transaction discarded because of: {cause}"));
    }
    if let Some(transaction) = &mut cx.session.transaction {
        transaction.is_doomed = true;
    }
    error
}

/// Closes any open transaction, and ends all watches.
pub(crate) fn end(cx: &mut Context<'_>) -> Option<Transaction> {
    cx.shared.watches.clear(cx.session.id);
    cx.session.transaction.take()
}

fn multi(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    if cx.session.transaction.is_some() {
        return Err(Error::fixed("ERR MULTI calls can not be nested"));
    }
    cx.session.transaction = Some(Transaction::default());
    cx.reply.ok();
    Ok(())
}

fn exec(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let transaction =
        cx.session.transaction.take().ok_or(Error::fixed("ERR EXEC without MULTI"))?;
    let is_broken = is_watch_broken(cx);
    end(cx);
    if transaction.is_doomed {
        return Err(Error::fixed("EXECABORT Transaction discarded because of previous errors."));
    }
    if is_broken {
        cx.reply.null_array();
        return Ok(());
    }
    let room = ReplyRoom::of(cx);
    cx.reply.array(transaction.queued.len());
    let origin = std::mem::replace(&mut cx.origin, Origin::Transaction);
    for (command, args) in &transaction.queued {
        let args = args.words();
        // Only a read can be left out without splitting the transaction.
        let fits = if command.is(READONLY) { room.check(cx.reply) } else { Ok(()) };
        // The user's permissions may have changed since the command was queued.
        match fits.and_then(|()| cx.authorize(command, &args)) {
            Ok(()) => cx.call_and_reply(command, &args),
            Err(error) => cx.reply_error(&error),
        }
    }
    cx.origin = origin;
    Ok(())
}

fn is_watch_broken(cx: &mut Context<'_>) -> bool {
    let Some(watching) = cx.shared.watches.of(cx.session.id) else { return false };
    // The lookups notice keys that have expired since, and make the reply wait for their changes.
    let now = cx.db.now();
    for (db, key) in &watching.keys {
        cx.db.store().db(*db, now).get(key);
    }
    cx.report_store_events();
    cx.shared.watches.of(cx.session.id).is_some_and(|watching| watching.is_broken)
}

fn discard(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.session.transaction.as_ref().ok_or(Error::fixed("ERR DISCARD without MULTI"))?;
    end(cx);
    cx.reply.ok();
    Ok(())
}

fn watch(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    if cx.session.transaction.is_some() {
        return Err(Error::fixed("ERR WATCH inside MULTI is not allowed"));
    }
    for key in &args[1..] {
        // A key that has already expired goes now, so that its removal is not taken for a change.
        cx.db.get(key);
        cx.report_store_events();
        cx.shared.watches.add(cx.session.id, cx.db.index(), key);
    }
    cx.reply.ok();
    Ok(())
}

fn unwatch(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.shared.watches.clear(cx.session.id);
    cx.reply.ok();
    Ok(())
}
