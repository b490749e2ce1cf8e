//! `CLIENT LIST` and `CLIENT INFO`.

use super::filter::{Filters, Purpose};
use crate::families::prelude::*;

pub(super) fn info(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.reply.verbatim(*b"txt", format!("{}\n", cx.client_line()));
    Ok(())
}

pub(super) fn list(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let filters = Filters::parse(cx, &args[2..], Purpose::List)?;
    let text: String = filters.choose(cx).iter().map(|line| format!("{line}\n")).collect();
    cx.reply.verbatim(*b"txt", text);
    Ok(())
}
