//! Listing, emptying and swapping whole databases.

use amber_resp::{Reply, parse_i64};
use amber_store::Stored;

use crate::families::limits::GlobLimit;
use crate::families::prelude::*;
use crate::families::scan::{self, ScanOptions, Scanned};

pub(super) fn keys(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let pattern = GlobLimit::of(cx).check(args[1])?;
    let (header, mut count) = (cx.reply.defer(), 0);
    for key in cx.db.keys().map(Stored::key).filter(|key| pattern.matches(key)) {
        cx.reply.bulk(key);
        count += 1;
    }
    cx.reply.finish(header, Reply::array, count);
    Ok(())
}

pub(super) fn scan(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let cursor = scan::cursor(args[1])?;
    let options = ScanOptions::parse(&args[2..], Scanned::Keys, GlobLimit::of(cx))?;
    let (next, mut found) = cx.db.scan(cursor, options.count);
    found.retain(|stored| {
        let is_named = |name: &[u8]| name.eq_ignore_ascii_case(stored.type_name().as_bytes());
        options.type_name.is_none_or(is_named) && options.matches(stored.key())
    });
    scan::reply_cursor(cx.reply, next);
    cx.reply.bulks(found.into_iter().map(Stored::key));
    Ok(())
}

pub(super) fn randomkey(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.reply.bulk_or_null(cx.db.random_key());
    Ok(())
}

pub(super) fn dbsize(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.reply.count(cx.db.key_count());
    Ok(())
}

pub(super) fn swapdb(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let index = |arg, error| {
        parse_i64(arg).and_then(|index| i32::try_from(index).ok()).ok_or(Error::fixed(error))
    };
    index(args[1], "ERR invalid first DB index")?;
    index(args[2], "ERR invalid second DB index")?;
    let (now, store) = (cx.db.now(), cx.db.store());
    let a = args::database(args[1], store.databases())?;
    let b = args::database(args[2], store.databases())?;
    if a != b {
        // An expired key goes now. Under its new watchers, its removal would pass for a change.
        for (db, other) in [(a, b), (b, a)] {
            for key in cx.shared.watches.keys(db) {
                store.db(other, now).get(key);
            }
        }
        cx.report_store_events();
        let store = cx.db.store();
        let is_live = |stored: Stored<'_>| stored.expiry().is_none_or(|expiry| expiry >= now);
        for (db, other) in [(a, b), (b, a)] {
            cx.shared.db_changed(db, |key| {
                store.peek(db, key).is_some() || store.peek(other, key).is_some_and(is_live)
            });
        }
        store.swap(a, b);
    }
    cx.mark_dirty();
    cx.reply.ok();
    Ok(())
}

pub(super) fn flushdb(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    check_flush_mode(args)?;
    flush(cx, cx.db.index());
    log_flush(cx, args);
    cx.reply.ok();
    Ok(())
}

pub(super) fn flushall(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    check_flush_mode(args)?;
    (0..cx.db.store().databases()).for_each(|db| flush(cx, db));
    log_flush(cx, args);
    cx.host.flushed_all();
    cx.reply.ok();
    Ok(())
}

/// In either mode the keys go at once, and their memory is freed on another thread.
fn check_flush_mode(args: Args<'_>) -> Outcome {
    match args[1..] {
        [] => Ok(()),
        [mode] if matches!(Keyword::new(mode).as_bytes(), b"SYNC" | b"ASYNC") => Ok(()),
        _ => Err(Error::SYNTAX),
    }
}

fn flush(cx: &mut Context<'_>, db: usize) {
    let store = cx.db.store();
    cx.shared.db_changed(db, |key| store.peek(db, key).is_some());
    cx.shared.changes += store.counts(db).keys as u64;
    store.flush(db);
}

/// Logs it even if no key went, and at once, so that a snapshot taken for it is not ahead of the log.
fn log_flush(cx: &mut Context<'_>, args: Args<'_>) {
    cx.shared.effects.push(cx.session.writer(), cx.db.index(), args);
}
