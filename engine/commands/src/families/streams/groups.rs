//! `XGROUP`: making and removing groups and consumers.

use amber_store::Db;
use amber_store::types::stream::{Group, Progress, Stream, StreamId, StreamParts};

use super::common::{adjusted, no_group, write_stream};
use super::{ids, release};
use crate::families::prelude::*;

const NO_KEY: Error = Error::fixed(
    "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to \
     use the MKSTREAM option to create an empty stream automatically.",
);

pub(super) fn create(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (key, name) = (args[2], args[3]);
    let (may_create, entries_read) = options(args, true)?;
    let is_new = write_stream(&mut cx.db, key)?.is_none();
    if is_new && !may_create {
        return Err(NO_KEY);
    }
    let given = (args[4] != b"$").then(|| ids::exact(args[4])).transpose()?;
    let stream = cx.db.write_or_create::<Stream>(key)?.parts_mut();
    if stream.groups.contains_key(name) {
        return Err(Error::fixed("BUSYGROUP Consumer Group name already exists"));
    }
    let progress = progress(stream, given, entries_read);
    stream.groups.insert(name.into(), Group::new(progress));
    log_if_capped(cx, args, entries_read, progress);
    if is_new {
        cx.changed(key, Class::STREAM, "xgroup-create");
    } else {
        adjusted(cx, key, "xgroup-create");
    }
    cx.reply.ok();
    Ok(())
}

pub(super) fn set_id(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (key, name) = (args[2], args[3]);
    let (_, entries_read) = options(args, false)?;
    let stream = write_stream(&mut cx.db, key)?.ok_or(NO_KEY)?;
    let given = (args[4] != b"$").then(|| ids::exact_or_extreme(args[4])).transpose();
    let progress = given.map(|given| progress(stream, given, entries_read));
    let group = stream.groups.get_mut(name).ok_or_else(|| no_group(key, name))?;
    let progress = progress?;
    group.progress = progress;
    log_if_capped(cx, args, entries_read, progress);
    adjusted(cx, key, "xgroup-setid");
    cx.reply.ok();
    Ok(())
}

pub(super) fn destroy(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let key = args[2];
    let existed = write_stream(&mut cx.db, key)?.ok_or(NO_KEY)?.groups.remove(args[3]).is_some();
    if existed {
        adjusted(cx, key, "xgroup-destroy");
        // Its blocked consumers are to learn of it.
        cx.shared.waiters.key_changed(cx.db.index(), key);
    }
    cx.reply.flag(existed);
    Ok(())
}

pub(super) fn create_consumer(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let now = cx.db.now();
    let is_new = named_group(&mut cx.db, args)?.add_consumer(args[4], now);
    if is_new {
        adjusted(cx, args[2], "xgroup-createconsumer");
    }
    cx.reply.flag(is_new);
    Ok(())
}

pub(super) fn delete_consumer(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let group = named_group(&mut cx.db, args)?;
    let pending = match args[4] {
        b"" => release::delete_nameless_consumer(cx, args)?,
        consumer => group.remove_consumer(consumer),
    };
    if pending.is_some() {
        adjusted(cx, args[2], "xgroup-delconsumer");
    }
    cx.reply.count(pending.unwrap_or(0));
    Ok(())
}

fn named_group<'a>(db: &'a mut Db<'_>, args: Args<'_>) -> Result<&'a mut Group, Error> {
    let (key, name) = (args[2], args[3]);
    write_stream(db, key)?.ok_or(NO_KEY)?.groups.get_mut(name).ok_or_else(|| no_group(key, name))
}

/// With no ID `given`, the group is at the stream's end.
fn progress(stream: &StreamParts, given: Option<StreamId>, entries_read: Option<u64>) -> Progress {
    let mut progress = Progress { entries_read, ..Progress::default() };
    progress.move_to(given.unwrap_or(stream.entries.last_id), &stream.entries);
    progress
}

/// Servers before Redis 8.8 would take the `given` number as it is.
fn log_if_capped(cx: &mut Context<'_>, args: Args<'_>, given: Option<u64>, progress: Progress) {
    if let Some(read) = progress.entries_read.filter(|&read| Some(read) != given) {
        let read = read.to_string();
        let mut words = args[..5].to_vec();
        words.extend(args[5..].iter().find(|word| word.eq_ignore_ascii_case(b"MKSTREAM")));
        words.extend([&b"ENTRIESREAD"[..], read.as_bytes()]);
        cx.log.instead(&words);
    }
}

/// Whether there is a `MKSTREAM`, and the value of `ENTRIESREAD`.
fn options(args: Args<'_>, allows_mkstream: bool) -> Result<(bool, Option<u64>), Error> {
    let (mut options, mut may_create, mut entries_read) = (Options::new(&args[5..]), false, None);
    while let Some(keyword) = options.keyword() {
        match keyword.as_bytes() {
            b"MKSTREAM" if allows_mkstream => may_create = true,
            b"ENTRIESREAD" if !options.rest().is_empty() => match args::int(options.value()?)? {
                ..-1 => {
                    return Err(Error::fixed("ERR value for ENTRIESREAD must be positive or -1"));
                }
                count => entries_read = count.try_into().ok(),
            },
            _ => return Err(Error::subcommand_syntax(args)),
        }
    }
    Ok((may_create, entries_read))
}
