//! `CLIENT KILL`.

use super::filter::{Filters, Purpose};
use crate::Status;
use crate::families::prelude::*;

pub(super) fn kill(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    if let [address] = args[2..] {
        if close(cx, &[b"ADDR", address, b"SKIPME", b"NO"])? == 0 {
            return Err(Error::fixed("ERR No such client"));
        }
        cx.reply.ok();
    } else {
        let closed = close(cx, &args[2..])?;
        cx.reply.count(closed);
    }
    Ok(())
}

/// Closes the clients that fit, and counts them. The caller still gets its reply.
fn close(cx: &mut Context<'_>, filters: Args<'_>) -> Result<usize, Error> {
    let filters = Filters::parse(cx, filters, Purpose::Kill)?;
    let ids = Vec::from_iter(filters.choose(cx).iter().map(|line| line.session.id));
    for &id in &ids {
        if id == cx.session.id {
            cx.session.ending = Some(Status::Closing);
        } else if let Some(client) = cx.shared.clients.get_mut(id) {
            cx.shared.channels.unsubscribe_all(id, &mut client.session.subscriptions);
            client.kill();
        }
    }
    Ok(ids.len())
}
