//! What the commands of the probabilistic types share.

use amber_resp::Reply;

use super::prelude::*;

/// `SCANDUMP` gives this with a filter's header. With a chunk, it gives this plus the offset of
/// the chunk's end.
pub(super) const HEADER_CURSOR: i64 = 1;

pub(super) fn offset_of(cursor: i64) -> Option<usize> {
    cursor.checked_sub(HEADER_CURSOR)?.try_into().ok()
}

pub(super) fn start_of_chunk(cursor: i64, chunk: &[u8]) -> Option<usize> {
    offset_of(cursor)?.checked_sub(chunk.len())
}

/// The event is named after the command.
pub(super) fn changed(cx: &mut Context<'_>, key: &[u8]) {
    cx.changed(key, Class::MODULE, cx.command.name);
}

pub(super) fn reply_facts(reply: &mut Reply, facts: &[(&str, u64)]) {
    reply.map(facts.len());
    for &(label, value) in facts {
        reply.simple(label);
        reply.int(value.try_into().unwrap_or(i64::MAX));
    }
}
