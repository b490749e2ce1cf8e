//! Parses requests without copying them: a command is a list of slices of the input.

use crate::{parse_i64, split_words};

/// The longest length line, and the longest inline command before logging in.
const MAX_LINE: usize = 64 * 1024;

/// Why the input is not a request. The texts are Redis's, which puts `Protocol error: ` first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ProtocolError {
    #[error("too big inline request")]
    InlineTooLong,
    #[error("unbalanced quotes in request")]
    UnbalancedQuotes,
    #[error("too big mbulk count string")]
    CountLineTooLong,
    #[error("too big bulk count string")]
    LengthLineTooLong,
    #[error("invalid multibulk length")]
    BadCount,
    #[error("invalid bulk length")]
    BadLength,
    #[error("unauthenticated multibulk length")]
    CountBeforeAuth,
    #[error("unauthenticated bulk length")]
    LengthBeforeAuth,
    #[error("a line does not end in CRLF")]
    NoLineEnd,
    #[error("expected '{}', got '{}'", char::from(*expected), found.escape_ascii())]
    Unexpected { expected: u8, found: u8 },
}

/// What one client may send.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub max_words: usize,
    pub max_bulk_len: usize,
    pub max_inline_len: usize,
    /// Whether it is free of the smaller limits below.
    pub authenticated: bool,
    pub max_words_before_auth: usize,
    pub max_bulk_len_before_auth: usize,
}

impl Limits {
    /// Redis's, for a client that has logged in.
    pub const DEFAULT: Self = Self {
        max_words: i32::MAX as usize,
        max_bulk_len: 512 << 20,
        max_inline_len: MAX_LINE,
        authenticated: true,
        max_words_before_auth: 10,
        max_bulk_len_before_auth: 16 << 10,
    };
}

#[derive(Debug, PartialEq, Eq)]
pub enum Parsed {
    /// More bytes are needed. Pass the same request again once they have arrived.
    Incomplete,
    /// A command of `len` bytes, whose words were appended. It may have none.
    Command { len: usize },
    /// A typed line of `len` bytes. It may have no words.
    Inline { len: usize, words: Vec<Vec<u8>> },
}

/// Reads one client's requests, remembering how far an unfinished one has been checked.
#[derive(Debug, Default)]
pub struct RequestParser {
    unfinished: Option<Progress>,
}

#[derive(Debug, Clone, Copy)]
struct Progress {
    at: usize,
    words_left: usize,
}

#[derive(Clone, Copy)]
enum Rules<'a> {
    Client(&'a Limits),
    Log,
}

impl RequestParser {
    /// Parses the request at the start of `input`. `words` grows only if it is a whole command.
    #[inline]
    pub fn parse<'a>(
        &mut self,
        input: &'a [u8],
        limits: Limits,
        words: &mut Vec<&'a [u8]>,
    ) -> Result<Parsed, ProtocolError> {
        match input.first() {
            None => return Ok(Parsed::Incomplete),
            Some(b'*') => {}
            Some(_) => return parse_inline(input, limits),
        }
        let rules = Rules::Client(&limits);
        // Starting over at every read would make a command of many words cost quadratic time.
        if let Some(progress) = &mut self.unfinished {
            if !progress.read_words(input, rules, |_| {})? {
                return Ok(Parsed::Incomplete);
            }
            self.unfinished = None;
        }
        Ok(match read_command(input, rules, words)? {
            Some(Progress { at, words_left: 0 }) => Parsed::Command { len: at },
            unfinished => {
                self.unfinished = unfinished;
                Parsed::Incomplete
            }
        })
    }

    /// After [`Parsed::Incomplete`]: where in that input the unfinished word will end, if it says.
    pub fn awaited_end(&self, input: &[u8]) -> Option<usize> {
        let (length, start) = read_length(input, self.unfinished?.at, b'$', Rules::Log).ok()??;
        start.checked_add(usize::try_from(length).ok()?)?.checked_add(2)
    }
}

/// Parses one command of a log, appends its words and returns its length; `None` if `input` ends
/// inside it. Unlike a client, a log has no empty commands, and each of its line ends is checked.
#[inline]
pub fn parse_command<'a>(
    input: &'a [u8],
    words: &mut Vec<&'a [u8]>,
) -> Result<Option<usize>, ProtocolError> {
    let progress = read_command(input, Rules::Log, words)?;
    Ok(progress.filter(|progress| progress.words_left == 0).map(|progress| progress.at))
}

#[inline(always)]
fn read_command<'a>(
    input: &'a [u8],
    rules: Rules<'_>,
    words: &mut Vec<&'a [u8]>,
) -> Result<Option<Progress>, ProtocolError> {
    let Some((count, at)) = read_length(input, 0, b'*', rules)? else {
        return Ok(None);
    };
    let mut progress = Progress { at, words_left: rules.check_count(count)? };
    let before = words.len();
    let whole = progress.read_words(input, rules, |word| words.push(word));
    if whole != Ok(true) {
        words.truncate(before);
    }
    whole.map(|_| Some(progress))
}

impl Progress {
    /// Hands over the words that have arrived, and tells whether that was all of them.
    #[inline(always)]
    fn read_words<'a>(
        &mut self,
        input: &'a [u8],
        rules: Rules<'_>,
        mut visit: impl FnMut(&'a [u8]),
    ) -> Result<bool, ProtocolError> {
        while self.words_left > 0 {
            let Some((length, start)) = read_length(input, self.at, b'$', rules)? else {
                return Ok(false);
            };
            let length = rules.check_length(length)?;
            let Some((word, rest)) = input[start..].split_at_checked(length) else {
                return Ok(false);
            };
            if !rules.skip_line_end(rest)? {
                return Ok(false);
            }
            visit(word);
            self.at = start + length + 2;
            self.words_left -= 1;
        }
        Ok(true)
    }
}

impl Rules<'_> {
    #[inline(always)]
    fn check_count(self, count: i64) -> Result<usize, ProtocolError> {
        let count = count.max(0) as usize;
        match self {
            Self::Log if !(1..=Limits::DEFAULT.max_words).contains(&count) => {
                Err(ProtocolError::BadCount)
            }
            Self::Client(limits) if count > limits.max_words => Err(ProtocolError::BadCount),
            Self::Client(limits)
                if !limits.authenticated && count > limits.max_words_before_auth =>
            {
                Err(ProtocolError::CountBeforeAuth)
            }
            _ => Ok(count),
        }
    }

    #[inline(always)]
    fn check_length(self, length: i64) -> Result<usize, ProtocolError> {
        let length = usize::try_from(length).map_err(|_| ProtocolError::BadLength)?;
        match self {
            Self::Client(limits) if length > limits.max_bulk_len => Err(ProtocolError::BadLength),
            Self::Client(limits)
                if !limits.authenticated && length > limits.max_bulk_len_before_auth =>
            {
                Err(ProtocolError::LengthBeforeAuth)
            }
            _ => Ok(length),
        }
    }

    /// Whether `rest` holds a line end. As in Redis, any two bytes from a client count as one.
    #[inline(always)]
    fn skip_line_end(self, rest: &[u8]) -> Result<bool, ProtocolError> {
        if matches!(self, Self::Log) && !rest.starts_with(b"\r\n") {
            for (&found, &expected) in rest.iter().zip(b"\r\n") {
                if found != expected {
                    return Err(ProtocolError::NoLineEnd);
                }
            }
        }
        Ok(rest.len() >= 2)
    }
}

/// Reads a line such as `$12\r\n` at `at`, and returns its number and where it ends.
#[inline(always)]
fn read_length(
    input: &[u8],
    at: usize,
    kind: u8,
    rules: Rules<'_>,
) -> Result<Option<(i64, usize)>, ProtocolError> {
    let digit = |byte: u8| i64::from(byte - b'0');
    let (length, width) = match input[at..] {
        [found, a @ b'0'..=b'9', b'\r', b'\n', ..] if found == kind => (digit(a), 4),
        [found, a @ b'1'..=b'9', b @ b'0'..=b'9', b'\r', b'\n', ..] if found == kind => {
            (digit(a) * 10 + digit(b), 5)
        }
        [found, a @ b'1'..=b'9', b @ b'0'..=b'9', c @ b'0'..=b'9', b'\r', b'\n', ..]
            if found == kind =>
        {
            (digit(a) * 100 + digit(b) * 10 + digit(c), 6)
        }
        _ => match read_any_length(&input[at..], kind, rules)? {
            Some(read) => read,
            None => return Ok(None),
        },
    };
    Ok(Some((length, at + width)))
}

fn read_any_length(
    line: &[u8],
    kind: u8,
    rules: Rules<'_>,
) -> Result<Option<(i64, usize)>, ProtocolError> {
    let (too_long, invalid) = match kind {
        b'*' => (ProtocolError::CountLineTooLong, ProtocolError::BadCount),
        _ => (ProtocolError::LengthLineTooLong, ProtocolError::BadLength),
    };
    let Some((&found, text)) = line.split_first() else {
        return Ok(None);
    };
    let unexpected = ProtocolError::Unexpected { expected: kind, found };
    let end = memchr::memchr(b'\r', &text[..text.len().min(MAX_LINE)]);
    // A log is judged by what there is, so that garbage is not taken for the start of a command.
    if matches!(rules, Rules::Log) {
        if found != kind {
            return Err(unexpected);
        }
        if end.is_none() && !text.is_empty() && parse_i64(text).is_none() {
            return Err(invalid);
        }
    }
    let Some(end) = end else {
        return if line.len() > MAX_LINE { Err(too_long) } else { Ok(None) };
    };
    if !rules.skip_line_end(&text[end..])? {
        return Ok(None);
    }
    if found != kind {
        return Err(unexpected);
    }
    Ok(Some((parse_i64(&text[..end]).ok_or(invalid)?, end + 3)))
}

fn parse_inline(input: &[u8], limits: Limits) -> Result<Parsed, ProtocolError> {
    let max_len =
        limits.max_inline_len.min(if limits.authenticated { usize::MAX } else { MAX_LINE });
    match memchr::memchr(b'\n', &input[..input.len().min(max_len + 1)]) {
        Some(end) => {
            let words = split_words(&input[..end]).map_err(|_| ProtocolError::UnbalancedQuotes)?;
            Ok(Parsed::Inline { len: end + 1, words })
        }
        None if input.len() > max_len => Err(ProtocolError::InlineTooLong),
        None => Ok(Parsed::Incomplete),
    }
}
