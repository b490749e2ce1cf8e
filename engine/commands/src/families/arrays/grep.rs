//! `ARGREP`: the indexes of the values that meet some tests.

use std::borrow::Cow;

use amber_store::types::array::Array;
use bstr::Finder;
use regex::bytes::Regex;

use super::{Span, index, limit, posix_regex, reply_found};
use crate::Glob;
use crate::families::limits::GlobLimit;
use crate::families::prelude::*;

const MAX_TESTS: usize = 250;
const MAX_REGEX_LEN: usize = 2048;

pub(super) fn grep(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let start = bound(args[2])?;
    let end = bound(args[3])?;
    let request = Request::parse(&args[4..])?;
    let glob_limit = GlobLimit::of(cx);
    let compile = |&(kind, text)| Test::new(kind, text, request.ignores_case, glob_limit);
    let tests = request.tests.iter().map(compile).collect::<Result<Vec<_>, _>>()?;

    let array = cx.db.read_as::<Array>(args[1])?;
    let highest = array.map_or(0, |array| array.span().saturating_sub(1));
    let span = Span { start: start.unwrap_or(highest), end: end.unwrap_or(highest) };
    let found = span.values(array).filter(|(_, value)| {
        let text = value.text();
        let text = folded(&text, request.ignores_case);
        let is_met = |test: &Test<'_>| test.is_met_by(&text);
        if request.needs_all { tests.iter().all(is_met) } else { tests.iter().any(is_met) }
    });
    reply_found(cx.reply, found.take(request.most), request.with_values);
    Ok(())
}

/// `None` stands for the highest index.
fn bound(arg: &[u8]) -> Result<Option<u64>, Error> {
    match arg {
        b"-" => Ok(Some(0)),
        b"+" => Ok(None),
        _ => index(arg).map(Some),
    }
}

fn folded(text: &[u8], ignores_case: bool) -> Cow<'_, [u8]> {
    if ignores_case { text.to_ascii_lowercase().into() } else { text.into() }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum TestKind {
    Exact,
    Substring,
    Glob,
    Regex,
}

#[derive(Default)]
struct Request<'a> {
    tests: Vec<(TestKind, &'a [u8])>,
    needs_all: bool,
    ignores_case: bool,
    with_values: bool,
    most: usize,
}

impl<'a> Request<'a> {
    fn parse(args: Args<'a>) -> Result<Self, Error> {
        let mut request = Self { most: usize::MAX, ..Self::default() };
        let mut options = Options::new(args);
        while let Some(keyword) = options.keyword() {
            match keyword.as_bytes() {
                b"EXACT" => request.add(TestKind::Exact, options.value()?)?,
                b"MATCH" => request.add(TestKind::Substring, options.value()?)?,
                b"GLOB" => request.add(TestKind::Glob, options.value()?)?,
                b"RE" => request.add(TestKind::Regex, options.value()?)?,
                b"AND" => request.needs_all = true,
                b"OR" => request.needs_all = false,
                b"NOCASE" => request.ignores_case = true,
                b"WITHVALUES" => request.with_values = true,
                b"LIMIT" => request.most = limit(options.value()?)?,
                _ => return Err(Error::SYNTAX),
            }
        }
        if request.tests.is_empty() { Err(Error::SYNTAX) } else { Ok(request) }
    }

    fn add(&mut self, kind: TestKind, text: &'a [u8]) -> Outcome {
        if self.tests.len() == MAX_TESTS {
            return Err(Error::new(format!("ERR too many predicates, maximum is {MAX_TESTS}")));
        }
        if kind == TestKind::Regex && text.len() > MAX_REGEX_LEN {
            return Err(Error::new(format!(
                "ERR regular expression is too long, maximum is {MAX_REGEX_LEN} bytes"
            )));
        }
        self.tests.push((kind, text));
        Ok(())
    }
}

/// Where case is ignored, its text is in lower case, and so is the value that it is shown.
enum Test<'a> {
    Exact(Cow<'a, [u8]>),
    Substring(Box<Finder<'static>>),
    Glob(Cow<'a, [u8]>),
    Regex(Regex),
}

impl<'a> Test<'a> {
    fn new(
        kind: TestKind,
        text: &'a [u8],
        ignores_case: bool,
        glob_limit: GlobLimit,
    ) -> Result<Self, Error> {
        Ok(match kind {
            TestKind::Exact => Self::Exact(folded(text, ignores_case)),
            TestKind::Substring => {
                Self::Substring(Box::new(Finder::new(&folded(text, ignores_case)).into_owned()))
            }
            TestKind::Glob => Self::Glob(folded(glob_limit.check(text)?.0, ignores_case)),
            TestKind::Regex => Self::Regex(posix_regex::compile(text, ignores_case)?),
        })
    }

    fn is_met_by(&self, value: &[u8]) -> bool {
        match self {
            Self::Exact(text) => value == &text[..],
            Self::Substring(finder) => finder.find(value).is_some(),
            // In Redis not even a star matches an empty value.
            Self::Glob(pattern) if value.is_empty() => pattern.is_empty(),
            Self::Glob(pattern) => Glob(pattern).matches(value),
            Self::Regex(regex) => regex.is_match(value),
        }
    }
}
