//! What the table tells of a logged command without running it.

use bstr::ByteSlice;

use crate::ReplayError;
use crate::args::{self, Args};
use crate::engine::replay::admit;
use crate::registry;
use crate::table::KeyFlags;

const WRITING: KeyFlags = KeyFlags::RW.union(KeyFlags::OW).union(KeyFlags::RM);

/// Whether a replay would run the command, on a server with that many databases.
#[inline]
pub fn check(db: u32, args: Args<'_>, databases: usize) -> Result<(), ReplayError> {
    if db as usize >= databases {
        return Err(ReplayError::Database(db));
    }
    admit(registry::table().find(args), args).map(drop)
}

/// The keys that it names. An unknown command is taken to have one, as its first argument.
pub fn keys<'a>(args: Args<'a>) -> impl Iterator<Item = &'a [u8]> {
    keys_used_for(args, KeyFlags::all())
}

/// Those of its [`keys`] that it may change.
pub fn written_keys<'a>(args: Args<'a>) -> impl Iterator<Item = &'a [u8]> {
    keys_used_for(args, WRITING)
}

/// What a command does with one of its keys.
#[derive(Debug, Clone, Copy)]
pub struct KeyUse<'a> {
    pub key: &'a [u8],
    pub is_written: bool,
    /// Its value may go into the command's other keys.
    pub is_source: bool,
    /// What it held makes no difference to the command's other keys.
    pub is_replaced: bool,
}

/// How it uses each of its [`keys`].
pub fn key_uses<'a>(args: Args<'a>) -> impl Iterator<Item = KeyUse<'a>> {
    flagged_keys(args).map(|(key, flags)| KeyUse {
        key,
        is_written: flags.intersects(WRITING),
        is_source: flags.intersects(KeyFlags::RO | KeyFlags::ACCESS),
        is_replaced: flags.contains(KeyFlags::OW | KeyFlags::UPDATE)
            || flags.contains(KeyFlags::RM),
    })
}

/// If it treats several keys each by itself, as `MSET` does: one command for each key.
pub fn split<'a>(args: Args<'a>) -> Option<Vec<Vec<&'a [u8]>>> {
    let [name, rest @ ..] = args else { return None };
    if rest.len() < 2 {
        return None;
    }
    let is = |wanted: &str| name.eq_ignore_ascii_case(wanted.as_bytes());
    let words_per_key = match name {
        _ if is("DEL") || is("UNLINK") => 1,
        _ if is("MSET") => 2,
        _ if is("JSON.MSET") || is("TS.MADD") => 3,
        _ if is("MSETEX") => {
            let pairs = args::count(rest[0]).ok()?.checked_mul(2)?;
            let (pairs, options) = rest[1..].split_at_checked(pairs)?;
            let single = |pair: &[&'a [u8]]| [&[*name, b"1"], pair, options].concat();
            return Some(pairs.chunks(2).map(single).collect());
        }
        _ => return None,
    };
    Some(rest.chunks(words_per_key).map(|words| [&[*name], words].concat()).collect())
}

/// How the names begin of the keys that it reads without naming them: those of a `SORT`'s `BY` and
/// `GET`. Only Redis logs such a command.
pub fn key_prefixes<'a>(args: Args<'a>) -> impl Iterator<Item = &'a [u8]> {
    let options = args.get(2..).filter(|_| args[0].eq_ignore_ascii_case(b"SORT"));
    options.unwrap_or_default().windows(2).filter_map(|pair| {
        let is_pattern =
            pair[0].eq_ignore_ascii_case(b"BY") || pair[0].eq_ignore_ascii_case(b"GET");
        Some(pair[1].split_once_str("*").filter(|_| is_pattern)?.0)
    })
}

fn keys_used_for<'a>(args: Args<'a>, uses: KeyFlags) -> impl Iterator<Item = &'a [u8]> {
    flagged_keys(args).filter(move |(_, flags)| flags.intersects(uses)).map(|(key, _)| key)
}

fn flagged_keys<'a>(args: Args<'a>) -> impl Iterator<Item = (&'a [u8], KeyFlags)> {
    let found = match registry::table().find(args) {
        Some(command) if command.arity.allows(args.len()) => command.find_keys(args),
        Some(_) => None,
        None => Some(vec![(1, KeyFlags::RW)]),
    };
    found.into_iter().flatten().filter_map(|(index, flags)| Some((*args.get(index)?, flags)))
}
