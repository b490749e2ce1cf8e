//! Numbers, times and keys as people read them.

use std::fmt::{self, Display, Write};
use std::path::Path;

use indicatif::{HumanBytes, HumanCount};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Bytes, as `1.50 MiB`.
#[derive(Debug, Clone, Copy)]
pub struct Size(pub u64);

impl Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        HumanBytes(self.0).fmt(f)
    }
}

/// A number, as `1,234,567`.
#[derive(Debug, Clone, Copy)]
pub struct Count(pub u64);

impl Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        HumanCount(self.0).fmt(f)
    }
}

/// A number and a noun whose plural ends in `s`, as `1 key` or `1,200 keys`.
#[derive(Debug, Clone, Copy)]
pub struct Counted<'a>(pub u64, pub &'a str);

impl Display for Counted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}", Count(self.0), self.1, if self.0 == 1 { "" } else { "s" })
    }
}

/// Unix milliseconds, as RFC 3339 in UTC, in JSON too.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub i64);

impl Time {
    pub fn now() -> Self {
        Self(jiff::Timestamp::now().as_millisecond())
    }
}

impl Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match jiff::Timestamp::from_millisecond(self.0) {
            Ok(time) if self.0 % 1000 == 0 => write!(f, "{time}"),
            Ok(time) => write!(f, "{time:.3}"),
            Err(_) => write!(f, "{} ms after 1970", self.0),
        }
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let instant = String::deserialize(deserializer)?.parse::<jiff::Timestamp>();
        instant.map(|instant| Self(instant.as_millisecond())).map_err(serde::de::Error::custom)
    }
}

/// A path as text that is safe on a terminal.
pub fn shown(path: &Path) -> String {
    Escaped(path.as_os_str().as_encoded_bytes()).to_string()
}

/// Users' bytes as text that cannot steer a terminal, in JSON too. What is not printable UTF-8
/// becomes `\xNN`, and `\` and `"` get a backslash, so between double quotes `redis-cli` reads the
/// same bytes back. A precision, as in `{:.60}`, cuts it to that many characters and adds `…`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Escaped<B>(pub B);

impl<B: AsRef<[u8]>> Display for Escaped<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let limit = f.precision().unwrap_or(usize::MAX);
        let units = self.0.as_ref().utf8_chunks().flat_map(|chunk| {
            chunk.valid().chars().map(Ok).chain(chunk.invalid().iter().copied().map(Err))
        });
        let mut width = 0;
        let mut piece = String::new();
        for unit in units {
            piece.clear();
            match unit {
                Ok(letter @ ('\\' | '"')) => write!(piece, "\\{letter}")?,
                Ok(letter) if is_printable(letter) => piece.push(letter),
                Ok(letter) => {
                    for byte in letter.encode_utf8(&mut [0; 4]).bytes() {
                        write!(piece, "\\x{byte:02x}")?;
                    }
                }
                Err(byte) => write!(piece, "\\x{byte:02x}")?,
            }
            width += piece.chars().count();
            if width > limit {
                return f.write_char('…');
            }
            f.write_str(&piece)?;
        }
        Ok(())
    }
}

impl<B: AsRef<[u8]>> Serialize for Escaped<B> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The standard library escapes controls, and invisible or reordering characters.
fn is_printable(letter: char) -> bool {
    letter == '\'' || letter.escape_debug().len() == 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_stay_text() {
        let cases: &[(&[u8], &str)] = &[
            (b"it's user:1", "it's user:1"),
            ("größe:鍵".as_bytes(), "größe:鍵"),
            (b"\x1b[2J\r\n", r"\x1b[2J\x0d\x0a"),
            (b"\xff\\\"", r#"\xff\\\""#),
            ("\u{202e}\u{9b}".as_bytes(), r"\xe2\x80\xae\xc2\x9b"),
        ];
        for (key, want) in cases {
            assert_eq!(Escaped(key).to_string(), *want);
        }
        assert_eq!(format!("{:.5}", Escaped(b"abc\0def")), "abc…");
        assert_eq!(format!("{:.3}", Escaped(b"abc")), "abc");
    }

    #[test]
    fn any_time_can_be_shown() {
        assert_eq!(Time(1_700_000_000_000).to_string(), "2023-11-14T22:13:20Z");
        assert_eq!(Time(1_700_000_000_120).to_string(), "2023-11-14T22:13:20.120Z");
        assert_eq!(Time(i64::MAX).to_string(), "9223372036854775807 ms after 1970");
    }
}
