//! Time series, with RedisTimeSeries's commands and replies.

mod create;
mod info;
mod links;
mod merge;
mod output;
mod range;
mod read;
mod request;
mod search;
mod write;

use amber_resp::parse_i64;
use amber_store::types::time_series::{InvalidSeries, TimeSeries};
use amber_store::{Db, Stored, WrongType};

pub(super) use self::links::follow_rename;
use super::prelude::*;

const NO_KEY: Error = Error::fixed("ERR TSDB: the key does not exist");
const WRONG_TYPE: Error =
    Error::fixed("ERR WRONGTYPE Operation against a key holding the wrong kind of value");
const BAD_CHUNK_SIZE: Error =
    Error::fixed("ERR TSDB: CHUNK_SIZE value must be a multiple of 8 in the range [48 .. 1048576]");

pub(super) fn family() -> Family {
    let writes =
        |name, arity, flags, run| Row::new(name, arity, WRITE | flags, run).key(1, RW | UPDATE);
    let reads = |name, arity, run| Row::new(name, arity, READONLY, run);
    let commands = vec![
        Row::new("ts.create", AtLeast(2), WRITE | DENYOOM | FAST, create::create)
            .key(1, RW | INSERT),
        writes("ts.alter", AtLeast(2), DENYOOM, create::alter),
        writes("ts.add", AtLeast(4), DENYOOM, write::add),
        Row::new("ts.madd", AtLeast(4), WRITE | DENYOOM, write::madd).keys(1, -1, 3, RW | UPDATE),
        writes("ts.incrby", AtLeast(3), DENYOOM, write::incrby),
        writes("ts.decrby", AtLeast(3), DENYOOM, write::decrby),
        Row::new("ts.del", Exactly(4), WRITE, write::del).key(1, RW | DELETE),
        // The target will tell of the source's samples.
        Row::new("ts.createrule", AtLeast(6), WRITE | DENYOOM, links::createrule).keys(
            1,
            2,
            1,
            RW | ACCESS | UPDATE,
        ),
        Row::new("ts.deleterule", Exactly(3), WRITE | FAST, links::deleterule).keys(
            1,
            2,
            1,
            RW | UPDATE,
        ),
        Row::new("ts.get", AtLeast(2), READONLY | FAST, read::get).key(1, RO | ACCESS),
        Row::new("ts.info", AtLeast(2), READONLY | FAST, info::info).key(1, RO | ACCESS),
        Row::new("ts.read", AtLeast(3), READONLY | BLOCKING, read::read).key(1, RO | ACCESS),
        reads("ts.range", AtLeast(4), range::range).key(1, RO | ACCESS),
        reads("ts.revrange", AtLeast(4), range::revrange).key(1, RO | ACCESS),
        reads("ts.nrange", AtLeast(5), range::nrange).counted_keys(1, RO | ACCESS),
        reads("ts.nrevrange", AtLeast(5), range::nrevrange).counted_keys(1, RO | ACCESS),
        reads("ts.mget", AtLeast(3), search::mget),
        reads("ts.mrange", AtLeast(4), search::mrange),
        reads("ts.mrevrange", AtLeast(4), search::mrevrange),
        reads("ts.queryindex", AtLeast(2), search::queryindex),
        reads("ts.querylabels", AtLeast(2), search::querylabels),
    ];
    Family { group: "timeseries", category: Categories::TIMESERIES, commands }
}

impl From<InvalidSeries> for Error {
    fn from(invalid: InvalidSeries) -> Self {
        Self::new(format!("ERR TSDB: {invalid}"))
    }
}

/// The series that a lookup must have found.
fn found<T>(lookup: Result<Option<T>, WrongType>) -> Result<T, Error> {
    lookup.or(Err(WRONG_TYPE))?.ok_or(NO_KEY)
}

/// A lookup that counts as no use, and to which a key of another type is no key.
fn peek<'a>(db: &'a mut Db<'_>, key: &[u8]) -> Option<&'a TimeSeries> {
    db.get(key)?.as_type().ok()
}

/// For a write that first looks at what is there.
fn existing<'a>(db: &'a mut Db<'_>, key: &[u8]) -> Result<&'a TimeSeries, Error> {
    found(db.get(key).map(Stored::as_type).transpose())
}

/// A time, a period or a count: an integer of zero or more.
fn natural(word: &[u8]) -> Option<u64> {
    parse_i64(word)?.try_into().ok()
}

/// The words after the first `keyword`. RedisTimeSeries seeks each option of a write in this way,
/// even among the labels, and passes over words that it does not know. Clients and logs rely on it.
fn after<'a>(words: Args<'a>, keyword: &str) -> Option<Args<'a>> {
    let place = words.iter().position(|word| word.eq_ignore_ascii_case(keyword.as_bytes()))?;
    Some(&words[place + 1..])
}
