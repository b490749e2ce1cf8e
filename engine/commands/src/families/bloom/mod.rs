//! Bloom filters, with RedisBloom's commands and replies.

mod add;
mod debug;
mod plan;
mod transfer;

use amber_store::Stored;
use amber_store::types::bloom::{Bloom, BloomError};

use super::prelude::*;

const NOT_FOUND: Error = Error::fixed("ERR not found");

pub(super) fn family() -> Family {
    let writes = |name, arity, run| Row::new(name, arity, WRITE | DENYOOM, run).key(1, RW | UPDATE);
    let reads = |name, arity, run| Row::new(name, arity, READONLY | FAST, run).key(1, RO | ACCESS);
    let commands = vec![
        Row::new("bf.reserve", AtLeast(4), WRITE | DENYOOM | FAST, add::reserve)
            .key(1, RW | UPDATE),
        writes("bf.add", Exactly(3), add::add),
        writes("bf.madd", AtLeast(3), add::madd),
        writes("bf.insert", AtLeast(4), add::insert),
        writes("bf.loadchunk", Exactly(4), transfer::loadchunk),
        reads("bf.scandump", Exactly(3), transfer::scandump),
        reads("bf.exists", Exactly(3), exists),
        reads("bf.mexists", AtLeast(3), mexists),
        reads("bf.card", Exactly(2), card),
        reads("bf.info", AtLeast(2), info),
        reads("bf.debug", Exactly(2), debug::debug),
    ];
    Family { group: "bf", category: Categories::BLOOM, commands }
}

impl From<BloomError> for Error {
    fn from(error: BloomError) -> Self {
        Self::fixed(match error {
            BloomError::Full => "ERR non scaling filter is full",
            BloomError::TooLarge => "ERR Insufficient memory to create filter",
            BloomError::Invalid => "ERR received bad data",
            BloomError::ChunkOutside => "ERR invalid offset - no link found",
            BloomError::ChunkTooLong => "ERR invalid chunk - Too big for current filter",
        })
    }
}

fn mexists(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cx.reply.array(args.len() - 2);
    exists(cx, args)
}

/// As in RedisBloom, a key of another type holds no item.
fn exists(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let bloom = cx.db.read(args[1]).map(Stored::as_filter::<Bloom>).transpose()?.flatten();
    for item in &args[2..] {
        cx.reply.bool(bloom.is_some_and(|bloom| bloom.contains(item)));
    }
    Ok(())
}

fn card(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cx.reply.int(cx.db.read_as(args[1])?.map_or(0, Bloom::items).cast_signed());
    Ok(())
}

fn info(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    if args.len() > 3 {
        return Err(Error::arity(cx.command.name));
    }
    let bloom = cx.db.read_as::<Bloom>(args[1])?.ok_or(NOT_FOUND)?;
    let mut facts = vec![
        ("capacity", "Capacity", Some(bloom.capacity())),
        ("size", "Size", Some(bloom.byte_len() as u64)),
        ("filters", "Number of filters", Some(bloom.parts().layers.len() as u64)),
        ("items", "Number of items inserted", Some(bloom.items())),
        ("expansion", "Expansion rate", bloom.expansion().map(u64::from)),
    ];
    if let Some(wanted) = args.get(2) {
        facts.retain(|(keyword, ..)| wanted.eq_ignore_ascii_case(keyword.as_bytes()));
    }
    let has_labels = facts.len() > 1 || cx.reply.is_resp3();
    match facts.len() {
        0 => return Err(Error::fixed("Invalid information value")),
        count if has_labels => cx.reply.map(count),
        count => cx.reply.array(count),
    }
    for (_, label, value) in facts {
        if has_labels {
            cx.reply.simple(label);
        }
        match value {
            Some(value) => cx.reply.int(value.cast_signed()),
            None => cx.reply.null(),
        }
    }
    Ok(())
}
