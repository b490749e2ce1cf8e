//! Making, filling and merging digests.

use amber_resp::parse_i64;
use amber_store::types::t_digest::{TDigest, TDigestError};

use super::{NOT_FOUND, error, number, unparsed};
use crate::families::limits::allocation_room;
use crate::families::prelude::*;
use crate::families::sketch::changed;

const DEFAULT_COMPRESSION: u64 = 100;

impl From<TDigestError> for Error {
    fn from(cause: TDigestError) -> Self {
        error(match cause {
            TDigestError::TooLarge => "allocation failed",
            TDigestError::Invalid => "val parameter needs to be a finite number",
            TDigestError::Overflow => "overflow detected",
        })
    }
}

pub(super) fn create(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    if !matches!(args.len(), 2 | 4) {
        return Err(Error::arity(cx.command.name));
    }
    if cx.db.write_as::<TDigest>(args[1])?.is_some() {
        return Err(error("key already exists"));
    }
    let compression = match args[2..] {
        [] => DEFAULT_COMPRESSION,
        [name, value] if name.eq_ignore_ascii_case(b"COMPRESSION") => compression(value)?,
        _ => return Err(error("wrong keyword")),
    };
    let digest = TDigest::new(compression, allocation_room(cx))?;
    cx.db.insert(args[1], digest, None);
    finish(cx, args[1])
}

pub(super) fn reset(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cx.db.write_as::<TDigest>(args[1])?.ok_or(NOT_FOUND)?.reset();
    finish(cx, args[1])
}

pub(super) fn add(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let digest = cx.db.write_as::<TDigest>(args[1])?.ok_or(NOT_FOUND)?;
    let values = args[2..].iter().map(|word| number(word, "val parameter"));
    digest.add(&values.collect::<Result<Vec<_>, _>>()?)?;
    finish(cx, args[1])
}

pub(super) fn merge(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let key = args[1];
    let exists = cx.db.write_as::<TDigest>(key)?.is_some();
    let Merge { sources, compression, overrides } = Merge::parse(&args[2..])?;
    let keeps_own = exists && !overrides;
    let inputs = [if keeps_own { &args[1..2] } else { &[] }, sources].concat();

    let room = allocation_room(cx);
    let found = cx.db.read_many(&inputs).into_iter();
    let digests = found.map(|stored| Ok(stored.ok_or(NOT_FOUND)?.as_type()?));
    let digests = digests.collect::<Result<Vec<&TDigest>, Error>>()?;
    let deciding = if keeps_own { &digests[..1] } else { &digests };
    let inherited = deciding.iter().map(|digest| digest.parts().compression).fold(1, u64::max);
    let mut merged = TDigest::new(compression.unwrap_or(inherited), room)?;
    digests.into_iter().try_for_each(|digest| merged.merge(digest))?;

    // RedisBloom leaves the sources compressed, and the rest of its log counts on that.
    for source in sources {
        cx.db.write_as::<TDigest>(source)?.ok_or(NOT_FOUND)?.compress();
    }
    match cx.db.write_as::<TDigest>(key)? {
        Some(target) => *target = merged,
        None => cx.db.insert(key, merged, None),
    }
    finish(cx, key)
}

struct Merge<'a> {
    sources: Args<'a>,
    compression: Option<u64>,
    overrides: bool,
}

impl<'a> Merge<'a> {
    fn parse(words: Args<'a>) -> Result<Self, Error> {
        let too_few = || Error::arity("tdigest.merge");
        let count = match parse_i64(words[0]).ok_or_else(|| unparsed("numkeys"))? {
            ..=0 => return Err(error("numkeys needs to be a positive integer")),
            count => count as usize,
        };
        let (sources, options) = words[1..].split_at_checked(count).ok_or_else(too_few)?;
        // Beside a known option, RedisBloom passes over other words, and logs them.
        let place_of =
            |name: &[u8]| options.iter().position(|word| word.eq_ignore_ascii_case(name));
        let overrides = place_of(b"OVERRIDE").is_some();
        let compression = match place_of(b"COMPRESSION") {
            Some(place) => Some(compression(options.get(place + 1).ok_or_else(too_few)?)?),
            None if overrides || options.is_empty() => None,
            None => return Err(error("wrong keyword")),
        };
        Ok(Self { sources, compression, overrides })
    }
}

fn compression(word: &[u8]) -> Result<u64, Error> {
    match parse_i64(word).ok_or_else(|| unparsed("compression parameter"))? {
        ..=0 => Err(error("compression parameter needs to be a positive integer")),
        compression => Ok(compression.cast_unsigned()),
    }
}

fn finish(cx: &mut Context<'_>, key: &[u8]) -> Outcome {
    changed(cx, key);
    cx.reply.ok();
    Ok(())
}
