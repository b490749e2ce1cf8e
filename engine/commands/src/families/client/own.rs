//! A connection's own name and modes.

use bstr::ByteSlice;

use super::is_first_of;
use crate::client::Replies;
use crate::families::connection::{client_name, is_plain_word};
use crate::families::prelude::*;

pub(super) fn id(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.reply.int(cx.session.id.into());
    Ok(())
}

pub(super) fn getname(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.reply.bulk_or_null(Some(&cx.session.name).filter(|name| !name.is_empty()));
    Ok(())
}

pub(super) fn setname(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cx.session.set_name(client_name(args[2])?);
    cx.reply.ok();
    Ok(())
}

pub(super) fn setinfo(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (attribute, value) = (args[2].as_bstr(), args[3]);
    let field = match Keyword::new(attribute).as_bytes() {
        b"LIB-NAME" => &mut cx.session.library_name,
        b"LIB-VER" => &mut cx.session.library_version,
        _ => return Err(Error::new(format!("ERR Unrecognized option '{attribute}'"))),
    };
    if !is_plain_word(value) {
        return Err(Error::new(format!(
            "ERR {attribute} cannot contain spaces, newlines or special characters."
        )));
    }
    *field = value.to_vec();
    cx.reply.ok();
    Ok(())
}

pub(super) fn reply(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cx.session.replies = match Keyword::new(args[2]).as_bytes() {
        b"ON" => Replies::On,
        b"OFF" => Replies::Off,
        b"SKIP" if cx.session.replies == Replies::Off => Replies::Off,
        b"SKIP" => Replies::SkipTwo,
        _ => return Err(Error::SYNTAX),
    };
    cx.reply.ok();
    Ok(())
}

pub(super) fn no_evict(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cx.session.no_evict = is_first_of(args[2], ["ON", "OFF"])?;
    cx.reply.ok();
    Ok(())
}

pub(super) fn no_touch(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cx.session.no_touch = is_first_of(args[2], ["ON", "OFF"])?;
    cx.reply.ok();
    Ok(())
}

/// Valkey's clients send it as they connect, and a server passes over what it does not know.
pub(super) fn capa(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.reply.ok();
    Ok(())
}
