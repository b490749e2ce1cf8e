//! Copying a filter in chunks.

use amber_resp::parse_i64;
use amber_store::types::bloom::{Bloom, BloomError};

use super::NOT_FOUND;
use crate::families::limits::allocation_room;
use crate::families::prelude::*;
use crate::families::sketch::{HEADER_CURSOR, changed, offset_of, start_of_chunk};

pub(super) fn scandump(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let bloom = cx.db.read_as::<Bloom>(args[1])?.ok_or(NOT_FOUND)?;
    let cursor = parse_i64(args[2]).ok_or(Error::fixed("Second argument must be numeric"))?;
    cx.reply.array(2);
    if cursor == 0 {
        cx.reply.int(HEADER_CURSOR);
        cx.reply.bulk(bloom.header());
        return Ok(());
    }
    let chunk = offset_of(cursor).and_then(|offset| bloom.chunk(offset));
    cx.reply.int(chunk.map_or(0, |chunk| cursor + chunk.len() as i64));
    cx.reply.bulk(chunk.unwrap_or_default());
    Ok(())
}

pub(super) fn loadchunk(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (key, chunk, room) = (args[1], args[3], allocation_room(cx));
    let cursor = parse_i64(args[2]).ok_or(Error::fixed("ERR Second argument must be numeric"))?;
    match cx.db.write_as::<Bloom>(key)? {
        Some(bloom) => {
            let start = start_of_chunk(cursor, chunk).ok_or(BloomError::ChunkOutside)?;
            bloom.set_chunk(start, chunk)?;
        }
        None if cursor == HEADER_CURSOR => {
            cx.db.insert(key, Bloom::from_header(chunk, room)?, None)
        }
        None => return Err(NOT_FOUND),
    }
    changed(cx, key);
    cx.reply.ok();
    Ok(())
}
