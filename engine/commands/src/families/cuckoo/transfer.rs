//! Copying a filter in chunks.

use amber_resp::parse_i64;
use amber_store::types::cuckoo::{Cuckoo, CuckooError};

use super::{EXISTS, NOT_FOUND};
use crate::families::limits::allocation_room;
use crate::families::prelude::*;
use crate::families::sketch::{HEADER_CURSOR, changed, offset_of, start_of_chunk};

const BAD_CURSOR: Error = Error::fixed("Invalid position");

pub(super) fn scandump(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let cursor = parse_i64(args[2]).filter(|&cursor| cursor >= 0).ok_or(BAD_CURSOR)?;
    let filter = cx.db.read_as::<Cuckoo>(args[1])?.ok_or(NOT_FOUND)?;
    // RedisBloom gives nothing of an empty filter, not even its header.
    let filter = Some(filter).filter(|filter| filter.parts().items > 0);
    cx.reply.array(2);
    if let Some(filter) = filter.filter(|_| cursor == 0) {
        cx.reply.int(HEADER_CURSOR);
        cx.reply.bulk(filter.header());
        return Ok(());
    }
    let chunk = filter.and_then(|filter| filter.chunk(offset_of(cursor)?));
    cx.reply.int(chunk.map_or(0, |chunk| cursor + chunk.len() as i64));
    cx.reply.bulk_or_null(chunk);
    Ok(())
}

pub(super) fn loadchunk(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (key, chunk, room) = (args[1], args[3], allocation_room(cx));
    let cursor = parse_i64(args[2]).filter(|&cursor| cursor != 0).ok_or(BAD_CURSOR)?;
    match (cx.db.write_as::<Cuckoo>(key)?, cursor) {
        (Some(_), HEADER_CURSOR) => return Err(EXISTS),
        (Some(filter), _) => {
            let start = start_of_chunk(cursor, chunk).filter(|_| !chunk.is_empty());
            let loaded = start.and_then(|start| filter.set_chunk(start, chunk).ok());
            loaded.ok_or(Error::fixed("Couldn't load chunk!"))?;
        }
        (None, HEADER_CURSOR) => {
            let filter = Cuckoo::from_header(chunk, room).map_err(|error| match error {
                CuckooError::TooLarge => Error::fixed("ERR Insufficient memory to create filter"),
                _ => Error::fixed("Invalid header"),
            })?;
            cx.db.insert(key, filter, None);
        }
        (None, _) => return Err(NOT_FOUND),
    }
    changed(cx, key);
    cx.reply.ok();
    Ok(())
}
