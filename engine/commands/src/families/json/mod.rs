//! JSON documents, with RedisJSON's commands and replies.
//!
//! A JSONPath gets a reply for each match. A legacy path gets one reply, or an error.

mod change;
mod get;
mod inspect;
mod native;
mod remove;
mod set;
mod update;

use amber_store::WrongType;
use amber_store::types::json::{
    Json, NumberError, Operation, ParseError, PathError, Searcher, TooLong,
};

use super::limits::ReplyRoom;
use super::prelude::*;
use crate::table::{Begin, Find};

const NO_KEY: Error =
    Error::fixed("ERR could not perform this operation on a key that doesn't exist");
const NO_PATH: Error = Error::fixed("ERR Path does not exist");
const NOT_AN_ARRAY: Error = Error::fixed("ERR Path does not exist or not an array");
const NOT_A_STRING: Error = Error::fixed("WRONGTYPE wrong type of path value - expected string");

/// The path of a command that is given none.
const LEGACY_ROOT: &[u8] = b".";

pub(super) fn family() -> Family {
    let writes = |name, arity, run| Row::new(name, arity, WRITE, run).key(1, RW | ACCESS | UPDATE);
    let grows = |name, arity, run| writes(name, arity, run).also(DENYOOM);
    let sets = |name, run| Row::new(name, AtLeast(4), WRITE | DENYOOM, run);
    let reads = |name, arity, run| Row::new(name, arity, READONLY, run).key(1, RO | ACCESS);
    let after_memory = Begin::After { keyword: "MEMORY", from: 1 };
    let commands = vec![
        sets("json.set", set::set).key(1, RW | UPDATE),
        sets("json.merge", set::merge).key(1, RW | UPDATE),
        sets("json.mset", set::mset).keys(1, -1, 3, RW | UPDATE),
        Row::new("json.del", AtLeast(2), WRITE, remove::delete).key(1, RW | DELETE),
        Row::new("json.forget", AtLeast(2), WRITE, remove::delete).key(1, RW | DELETE),
        Row::new("json.clear", AtLeast(2), WRITE, remove::clear).key(1, RW | DELETE),
        writes("json.numincrby", Exactly(4), |cx, args| update::number(cx, args, Operation::Add)),
        writes("json.nummultby", Exactly(4), |cx, args| {
            update::number(cx, args, Operation::Multiply)
        }),
        writes("json.numpowby", Exactly(4), |cx, args| update::number(cx, args, Operation::Power)),
        writes("json.toggle", Exactly(3), update::toggle),
        grows("json.strappend", AtLeast(3), update::strappend),
        grows("json.arrappend", AtLeast(4), update::arrappend),
        grows("json.arrinsert", AtLeast(5), update::arrinsert),
        writes("json.arrpop", AtLeast(2), update::arrpop),
        writes("json.arrtrim", Exactly(5), update::arrtrim),
        reads("json.get", AtLeast(2), get::get),
        Row::new("json.mget", AtLeast(3), READONLY, get::mget).keys(1, -2, 1, RO | ACCESS),
        reads("json.resp", AtLeast(2), get::resp),
        reads("json.type", AtLeast(2), inspect::type_),
        reads("json.strlen", AtLeast(2), inspect::strlen),
        reads("json.arrlen", AtLeast(2), inspect::arrlen),
        reads("json.arrindex", AtLeast(4), inspect::arrindex),
        reads("json.objlen", AtLeast(2), inspect::objlen),
        reads("json.objkeys", AtLeast(2), inspect::objkeys),
        Row::new("json.debug", AtLeast(2), READONLY, inspect::debug).key_spec(
            after_memory,
            Find::ONE,
            RO | ACCESS,
        ),
    ];
    Family { group: "json", category: Categories::JSON, commands }
}

impl From<PathError> for Error {
    fn from(error: PathError) -> Self {
        Self::new(match error {
            PathError::Syntax { position, .. } => {
                format!("Error occurred at position {position}, {error}")
            }
            _ => format!("ERR {error}"),
        })
    }
}

/// As in Redis, it has no code.
impl From<ParseError> for Error {
    fn from(error: ParseError) -> Self {
        Self::new(error.to_string())
    }
}

impl From<NumberError> for Error {
    fn from(error: NumberError) -> Self {
        Self::new(format!("ERR {error}"))
    }
}

impl From<TooLong> for Error {
    fn from(_: TooLong) -> Self {
        ReplyRoom::TOO_LARGE
    }
}

fn wrong_type(_: WrongType) -> Error {
    Error::fixed("Existing key has wrong Redis type")
}

fn searcher(cx: &Context<'_>) -> Searcher {
    Searcher::new(!cx.is_replay())
}

fn optional_path<'a>(args: Args<'a>, index: usize) -> &'a [u8] {
    args.get(index).copied().unwrap_or(LEGACY_ROOT)
}

fn integer(arg: &[u8]) -> Result<i64, Error> {
    args::int(arg).or(Err(Error::fixed("Couldn't parse as integer")))
}

/// An argument that is JSON but is not stored, for which Redis's error has a code.
fn operand(arg: &[u8]) -> Result<Json, Error> {
    Json::parse(arg, None).map_err(|error| Error::new(format!("ERR {error}")))
}

/// The element nearest to `index`, which counts from the end if negative. 0 if there is none.
fn nearest(index: i64, len: usize) -> usize {
    let distance = index.unsigned_abs() as usize;
    if index < 0 { len.saturating_sub(distance) } else { distance.min(len.saturating_sub(1)) }
}
