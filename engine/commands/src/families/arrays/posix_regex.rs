//! The regular expressions of `ARGREP`, rewritten for the `regex` crate, which matches in linear
//! time. They are POSIX's extended ones on bytes, with the usual escapes such as `\d` and `\b`.

use bstr::ByteSlice;
use regex::bytes::{Regex, RegexBuilder};

use crate::Error;

const MAX_REPETITIONS: u32 = 255;
/// For the compiled form of one expression, and again for its cache.
const MAX_COMPILED_BYTES: usize = 1 << 20;
const CLASS_NAMES: [&str; 12] = [
    "alnum", "alpha", "blank", "cntrl", "digit", "graph", "lower", "print", "punct", "space",
    "upper", "xdigit",
];

pub(super) fn compile(pattern: &[u8], ignores_case: bool) -> Result<Regex, Error> {
    if pattern.is_empty() {
        return Err(Error::fixed("ERR regular expression is empty"));
    }
    let rewriter = Rewriter { rest: pattern, out: String::new(), open_groups: 0, has_atom: false };
    let compiled = RegexBuilder::new(&rewriter.finish()?)
        .unicode(false)
        .dot_matches_new_line(true)
        .case_insensitive(ignores_case)
        .size_limit(MAX_COMPILED_BYTES)
        .dfa_size_limit(MAX_COMPILED_BYTES)
        .build();
    compiled.map_err(|error| match error {
        regex::Error::CompiledTooBig(_) => invalid("Too complex, use fewer repetitions"),
        _ => invalid("Invalid regexp"),
    })
}

fn invalid(cause: &str) -> Error {
    Error::new(format!("ERR invalid regular expression: {cause}"))
}

struct Rewriter<'a> {
    rest: &'a [u8],
    out: String,
    open_groups: usize,
    /// Whether something precedes that can be repeated.
    has_atom: bool,
}

impl<'a> Rewriter<'a> {
    fn finish(mut self) -> Result<String, Error> {
        while let Some(byte) = self.next_byte() {
            let had_atom = std::mem::replace(&mut self.has_atom, true);
            match byte {
                b'\\' => self.escape()?,
                b'[' => self.bracket()?,
                b'(' => self.open_group(),
                b')' if self.open_groups > 0 => {
                    self.open_groups -= 1;
                    self.out.push(')');
                }
                b'|' => {
                    self.has_atom = false;
                    self.out.push('|');
                }
                b'*' | b'+' | b'?' | b'{' => self.repetition(byte, had_atom)?,
                b'.' | b'^' | b'$' => self.out.push(byte.into()),
                _ => self.literal(byte),
            }
        }
        if self.open_groups > 0 { Err(invalid("Missing ')'")) } else { Ok(self.out) }
    }

    /// Flags, as in `(?i)` and `(?:`, are written alike in both.
    fn open_group(&mut self) {
        self.open_groups += 1;
        self.has_atom = false;
        self.out.push('(');
        if self.skip(b"?") {
            self.out.push('?');
            while let Some(&flag) = self.rest.first().filter(|flag| b"iU-:".contains(flag)) {
                self.next_byte();
                self.out.push(flag.into());
                if flag == b':' {
                    return;
                }
            }
        }
    }

    fn repetition(&mut self, operator: u8, has_atom: bool) -> Result<(), Error> {
        if !has_atom {
            self.out.push_str("(?:)");
        }
        match operator {
            b'{' => self.bounds()?,
            _ => self.out.push(operator.into()),
        }
        // Taking as little as possible finds the same values.
        if !self.skip(b"?") && matches!(self.rest, [b'*' | b'+', ..]) {
            return Err(invalid("Invalid use of repetition operators"));
        }
        Ok(())
    }

    fn bounds(&mut self) -> Result<(), Error> {
        let bad_contents = || invalid("Invalid contents of {}");
        let contents = self.take_until(b"}").ok_or_else(|| invalid("Missing '}'"))?;
        let number = |digits: &[u8], default| match digits {
            [] => Ok(default),
            _ if !digits.iter().all(u8::is_ascii_digit) => Err(bad_contents()),
            _ => match digits.to_str_lossy().parse() {
                Ok(number @ ..=MAX_REPETITIONS) => Ok(Some(number)),
                _ => Err(invalid("Maximum repetition in {} larger than 255")),
            },
        };
        let (least, most) = match contents.split_once_str(",") {
            Some((least, most)) => (number(least, Some(0))?, number(most, None)?),
            None => (number(contents, None)?, number(contents, None)?),
        };
        self.out += &match (least, most) {
            (Some(least), None) => format!("{{{least},}}"),
            (Some(least), Some(most)) if least <= most => format!("{{{least},{most}}}"),
            _ => return Err(bad_contents()),
        };
        Ok(())
    }

    fn escape(&mut self) -> Result<(), Error> {
        match self.next_byte().ok_or_else(|| invalid("Trailing backslash"))? {
            b'0'..=b'9' => {
                return Err(Error::fixed(
                    "ERR regular expression backreferences are not supported",
                ));
            }
            letter if b"afnrtbBdDsSwW<>".contains(&letter) => {
                // In a group, as a brace after `\b` would mean something else.
                self.out += &format!("(?:\\{})", char::from(letter));
            }
            b'e' => self.literal(0x1B),
            b'x' => self.hexadecimal()?,
            b'Q' => {
                let quoted = self.take_until(b"\\E");
                let quoted = quoted.unwrap_or_else(|| std::mem::take(&mut self.rest));
                quoted.iter().for_each(|&byte| self.literal(byte));
            }
            other => self.literal(other),
        }
        Ok(())
    }

    /// Up to two digits, or any number of them in braces.
    fn hexadecimal(&mut self) -> Result<(), Error> {
        let digits = if self.skip(b"{") {
            self.take_until(b"}").ok_or_else(|| invalid("Missing '}'"))?
        } else {
            let len = self.rest.iter().take(2).take_while(|byte| byte.is_ascii_hexdigit()).count();
            self.rest.split_off(..len).unwrap_or_default()
        };
        let byte = u8::from_str_radix(&format!("0{}", digits.as_bstr()), 16);
        self.literal(byte.map_err(|_| invalid("Invalid regexp"))?);
        Ok(())
    }

    /// Between brackets a backslash is an ordinary byte, and so is a `]` that comes first.
    fn bracket(&mut self) -> Result<(), Error> {
        self.out.push('[');
        if self.skip(b"^") {
            self.out.push('^');
        }
        self.bracket_item()?;
        while !self.skip(b"]") {
            if matches!(self.rest, [b'-', next, ..] if *next != b']') {
                return Err(invalid("Invalid character range"));
            }
            self.bracket_item()?;
        }
        self.out.push(']');
        Ok(())
    }

    fn bracket_item(&mut self) -> Result<(), Error> {
        match *self.rest {
            [] => return Err(invalid("Missing ']'")),
            [b'[', b'.' | b'=', ..] => return Err(invalid("Unknown collating element")),
            [b'[', b':', ..] => {
                self.skip(b"[:");
                let name = self.take_until(b":]").unwrap_or_default();
                let known = CLASS_NAMES.into_iter().find(|known| known.as_bytes() == name);
                let known = known.ok_or_else(|| invalid("Unknown character class name"))?;
                self.out += &format!("[:{known}:]");
            }
            [first, b'-', last, ..] if last != b']' => {
                if first > last {
                    return Err(invalid("Invalid character range"));
                }
                self.rest = &self.rest[3..];
                self.literal(first);
                self.out.push('-');
                self.literal(last);
            }
            [byte, ..] => {
                self.next_byte();
                self.literal(byte);
            }
        }
        Ok(())
    }

    fn literal(&mut self, byte: u8) {
        self.out += &format!("\\x{byte:02X}");
    }

    fn next_byte(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    /// Tells whether `text` came next.
    fn skip(&mut self, text: &[u8]) -> bool {
        let rest = self.rest.strip_prefix(text);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    /// Takes `end` too, and leaves it out of the result.
    fn take_until(&mut self, end: &'static [u8]) -> Option<&'a [u8]> {
        let (before, after) = self.rest.split_once_str(end)?;
        self.rest = after;
        Some(before)
    }
}
