//! The `FIELDS count field…` clause of the commands about expiries.

use amber_resp::parse_i64;

use crate::families::prelude::*;

const BAD_COUNT: Error = Error::fixed("ERR Number of fields must be a positive integer");

/// The names of a clause that is all of `words`.
pub(super) fn last(words: Args<'_>) -> Result<Args<'_>, Error> {
    let names = match words {
        [keyword, _, names @ ..] if keyword.eq_ignore_ascii_case(b"FIELDS") => names,
        _ => {
            return Err(Error::fixed(
                "ERR Mandatory argument FIELDS is missing or not at the right position",
            ));
        }
    };
    if positive(words[1]).ok_or(BAD_COUNT)? != names.len() {
        return Err(Error::fixed(
            "ERR The `numfields` parameter must match the number of arguments",
        ));
    }
    Ok(names)
}

/// [`last`] for `HGETDEL` and `HPERSIST`, in which Valkey takes any word for `FIELDS`, and passes it on.
pub(super) fn last_of_write<'a>(cx: &Context<'_>, words: Args<'a>) -> Result<Args<'a>, Error> {
    match words {
        [_, count, names @ ..] if cx.is_replay() && positive(count) == Some(names.len()) => {
            Ok(names)
        }
        _ => last(words),
    }
}

/// How the commands that take the clause among options differ.
pub(super) struct Clause {
    /// How many words each field takes.
    width: usize,
    bad_count: &'static str,
    /// The fewest words after `FIELDS`, and the error for fewer.
    too_short: (usize, &'static str),
}

impl Clause {
    pub(super) const OF_HGETEX: Self = Self {
        width: 1,
        bad_count: "ERR invalid number of fields",
        too_short: (1, "ERR wrong number of arguments for 'hgetex' command"),
    };
    pub(super) const OF_HSETEX: Self = Self {
        width: 2,
        too_short: (1, "ERR wrong number of arguments for 'hsetex' command"),
        ..Self::OF_HGETEX
    };
    pub(super) const OF_HEXPIRE: Self = Self {
        width: 1,
        bad_count: "ERR Parameter `numFields` should be greater than 0",
        too_short: (2, "ERR FIELDS requires at least numfields and one field argument"),
    };
}

/// Finds the clause anywhere among options.
/// `option` is given every other keyword, and tells whether it knows it.
pub(super) fn among_options<'a>(
    words: Args<'a>,
    Clause { width, bad_count, too_short: (fewest, too_short) }: Clause,
    mut option: impl FnMut(Keyword, &mut Options<'a>) -> Result<bool, Error>,
) -> Result<Args<'a>, Error> {
    let (mut options, mut fields) = (Options::new(words), None);
    while let Ok(word) = options.value() {
        let keyword = Keyword::new(word);
        if keyword.as_bytes() == b"FIELDS" {
            if fields.is_some() {
                return Err(Error::fixed("ERR FIELDS keyword specified multiple times"));
            }
            if options.rest().len() < fewest {
                return Err(Error::fixed(too_short));
            }
            let count =
                options.value().ok().and_then(positive).filter(|&count| count <= i32::MAX as usize);
            let count = count.ok_or(Error::fixed(bad_count))?;
            let split = options.rest().split_at_checked(count.saturating_mul(width));
            let (listed, rest) = split.ok_or(Error::fixed("ERR wrong number of arguments"))?;
            options = Options::new(rest);
            fields = Some(listed);
        } else if !option(keyword, &mut options)? {
            return Err(Error::new(format!("ERR unknown argument: {}", bstr::BStr::new(word))));
        }
    }
    fields.ok_or(Error::fixed("ERR missing FIELDS argument"))
}

fn positive(word: &[u8]) -> Option<usize> {
    usize::try_from(parse_i64(word)?).ok().filter(|&count| count > 0)
}
