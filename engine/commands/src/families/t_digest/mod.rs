//! t-digests, with RedisBloom's commands and replies.

mod read;
mod write;

use super::prelude::*;

const NOT_FOUND: Error = Error::fixed("ERR T-Digest: key does not exist");

pub(super) fn family() -> Family {
    let writes = |name, arity, flags, run| Row::new(name, arity, WRITE | DENYOOM | flags, run);
    let reads = |name, arity, run| Row::new(name, arity, READONLY | FAST, run).key(1, RO | ACCESS);
    let commands = vec![
        writes("tdigest.create", AtLeast(2), FAST, write::create).key(1, RW | INSERT),
        writes("tdigest.reset", Exactly(2), FAST, write::reset).key(1, RW | DELETE),
        writes("tdigest.add", AtLeast(3), Flags::empty(), write::add).key(1, RW | UPDATE),
        writes("tdigest.merge", AtLeast(4), Flags::empty(), write::merge)
            .key(1, RW | UPDATE)
            .counted_keys(2, RO | ACCESS),
        reads("tdigest.min", Exactly(2), read::min),
        reads("tdigest.max", Exactly(2), read::max),
        reads("tdigest.quantile", AtLeast(3), read::quantile),
        reads("tdigest.cdf", AtLeast(3), read::cdf),
        reads("tdigest.rank", AtLeast(3), read::rank),
        reads("tdigest.revrank", AtLeast(3), read::revrank),
        reads("tdigest.byrank", AtLeast(3), read::byrank),
        reads("tdigest.byrevrank", AtLeast(3), read::byrevrank),
        reads("tdigest.info", Exactly(2), read::info),
        Row::new("tdigest.trimmed_mean", Exactly(4), READONLY, read::trimmed_mean)
            .key(1, RO | ACCESS),
    ];
    Family { group: "tdigest", category: Categories::TDIGEST, commands }
}

fn error(text: &str) -> Error {
    Error::new(format!("ERR T-Digest: {text}"))
}

fn unparsed(what: &str) -> Error {
    error(&format!("error parsing {what}"))
}

fn number(word: &[u8], what: &str) -> Result<f64, Error> {
    amber_resp::parse_f64(word).ok_or_else(|| unparsed(what))
}
