//! JSON's strings and numbers, written by hand: values are streamed, and are mostly plain ASCII.

use std::io::{self, Write};

use amber_rdb::Element;
use amber_rdb::stream::StreamId;
use amber_resp::FloatText;
use serde::Serialize;

/// The buffer goes to the sink at about this size.
const SPILL_LEN: usize = 4 << 20;
/// A long string is written in pieces of this size.
const PIECE_LEN: usize = 64 << 10;
const ESCAPE_RUN: usize = 64;

/// Each byte as a string has it: up to six bytes, and last their number.
const ESCAPES: [[u8; 8]; 256] = {
    const HEX: &[u8; 16] = b"0123456789abcdef";
    let mut table = [[0; 8]; 256];
    let mut byte = 0;
    while byte < 256 {
        table[byte] = match byte as u8 {
            b'"' => *b"\\\"     \x02",
            b'\\' => *b"\\\\     \x02",
            b'\n' => *b"\\n     \x02",
            b'\r' => *b"\\r     \x02",
            b'\t' => *b"\\t     \x02",
            ..0x20 | 0x7F => [b'\\', b'u', b'0', b'0', HEX[byte >> 4], HEX[byte & 15], 0, 6],
            plain => [plain, 0, 0, 0, 0, 0, 0, 1],
        };
        byte += 1;
    }
    table
};

pub(super) struct JsonText<W> {
    buffer: Vec<u8>,
    sink: W,
}

impl<W: Write> JsonText<W> {
    pub(super) fn new(sink: W) -> Self {
        Self { buffer: Vec::new(), sink }
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        let written = self.sink.write_all(&self.buffer);
        self.buffer.clear();
        written
    }

    #[inline(always)]
    pub(super) fn raw(&mut self, text: &str) -> &mut Self {
        self.buffer.extend_from_slice(text.as_bytes());
        self
    }

    /// Ends a list in which a comma followed every item.
    #[inline]
    pub(super) fn end_list(&mut self) -> &mut Self {
        self.buffer.pop_if(|last| *last == b',');
        self.raw("]")
    }

    #[inline]
    pub(super) fn integer(&mut self, number: impl itoa::Integer) -> &mut Self {
        self.raw(itoa::Buffer::new().format(number))
    }

    pub(super) fn id(&mut self, id: StreamId) -> &mut Self {
        self.raw("\"").integer(id.ms).raw("-").integer(id.seq).raw("\"")
    }

    pub(super) fn score(&mut self, score: f64) -> &mut Self {
        let quote = if score.is_finite() { "" } else { "\"" };
        self.raw(quote).raw(FloatText::new(score).as_str()).raw(quote)
    }

    pub(super) fn serialized(&mut self, value: &impl Serialize) -> io::Result<&mut Self> {
        serde_json::to_writer(Harmless(&mut *self), value)?;
        Ok(self)
    }

    #[inline]
    pub(super) fn element(&mut self, element: Element<'_>) -> io::Result<&mut Self> {
        match element {
            Element::Bytes(bytes) => self.bytes(bytes),
            Element::Int(number) => Ok(self.spill()?.raw("\"").integer(number).raw("\"")),
        }
    }

    /// A string if `bytes` is UTF-8, and hex in an object otherwise.
    #[inline]
    pub(super) fn bytes(&mut self, bytes: &[u8]) -> io::Result<&mut Self> {
        self.spill()?;
        if bytes.len() > PIECE_LEN || !is_plain(bytes) {
            return self.awkward_bytes(bytes);
        }
        self.buffer.push(b'"');
        self.buffer.extend_from_slice(bytes);
        self.buffer.push(b'"');
        Ok(self)
    }

    pub(super) fn hex(&mut self, bytes: &[u8]) -> io::Result<&mut Self> {
        self.raw(r#"{"hex":""#);
        for piece in bytes.chunks(PIECE_LEN) {
            self.spill()?.raw(&hex::encode(piece));
        }
        Ok(self.raw("\"}"))
    }

    fn awkward_bytes(&mut self, bytes: &[u8]) -> io::Result<&mut Self> {
        let Ok(text) = str::from_utf8(bytes) else { return self.hex(bytes) };
        self.raw("\"");
        let mut done = 0;
        if !text.is_ascii() {
            for (at, letter) in text.char_indices().filter(|&(_, letter)| steers(letter)) {
                self.escaped(&bytes[done..at])?;
                write!(self.spill()?.buffer, "\\u{:04x}", u32::from(letter))?;
                done = at + letter.len_utf8();
            }
        }
        self.escaped(&bytes[done..])?;
        Ok(self.raw("\""))
    }

    /// Has no branch for each byte, as JSON within JSON is full of quotes.
    fn escaped(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut scratch = [0; ESCAPE_RUN * 8];
        for run in bytes.chunks(ESCAPE_RUN) {
            let mut len = 0;
            for &byte in run {
                let escape = &ESCAPES[usize::from(byte)];
                scratch[len..len + 8].copy_from_slice(escape);
                len += usize::from(escape[7]);
            }
            self.spill()?.buffer.extend_from_slice(&scratch[..len]);
        }
        Ok(())
    }

    /// Never called between a list's last comma and its end.
    #[inline(always)]
    fn spill(&mut self) -> io::Result<&mut Self> {
        if self.buffer.len() >= SPILL_LEN {
            self.flush()?;
        }
        Ok(self)
    }
}

impl<W: Write> Write for JsonText<W> {
    fn write(&mut self, json: &[u8]) -> io::Result<usize> {
        self.spill()?.buffer.extend_from_slice(json);
        Ok(json.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        JsonText::flush(self)
    }
}

/// Passes on JSON that others wrote, with escapes for what [`steers`]. No write may split a letter.
pub struct Harmless<W>(pub W);

impl<W: Write> Write for Harmless<W> {
    fn write(&mut self, json: &[u8]) -> io::Result<usize> {
        let mut done = 0;
        if json.iter().any(|&byte| byte >= 0x7F) {
            let text = str::from_utf8(json).map_err(io::Error::other)?;
            for (at, letter) in text.char_indices().filter(|&(_, letter)| steers(letter)) {
                self.0.write_all(&json[done..at])?;
                write!(self.0, "\\u{:04x}", u32::from(letter))?;
                done = at + letter.len_utf8();
            }
        }
        self.0.write_all(&json[done..]).map(|()| json.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Looks at eight bytes at a time, some of them twice: a loop over the last few is mispredicted.
#[inline(always)]
fn is_plain(bytes: &[u8]) -> bool {
    let len = bytes.len();
    let four_at = |at: usize| {
        u64::from(u32::from_ne_bytes(bytes[at..at + 4].try_into().expect("it is four long")))
    };
    let ends_are_plain = |skipped| are_plain(four_at(skipped) << 32 | four_at(len - 4 - skipped));
    match len {
        ..4 => bytes.iter().all(|&byte| are_plain(u64::from_ne_bytes([byte; 8]))),
        4..16 => ends_are_plain(0) & ends_are_plain(len / 8 * 4),
        _ => {
            let mut words = bytes.as_chunks().0.iter().chain(bytes.last_chunk());
            words.all(|&word| are_plain(u64::from_ne_bytes(word)))
        }
    }
}

/// Whether all eight are printable ASCII, and none is a quote or a backslash. Each test sets the
/// high bit of a byte that fails it, and only such a byte carries into the next.
#[inline(always)]
fn are_plain(bytes: u64) -> bool {
    let each = |byte: u8| u64::from_ne_bytes([byte; 8]);
    let equal_to = |byte: u8| (bytes ^ each(byte)).wrapping_sub(each(1));
    let unprintable = bytes.wrapping_sub(each(b' ')) | bytes.wrapping_add(each(1)) | bytes;
    (unprintable | equal_to(b'"') | equal_to(b'\\')) & each(0x80) == 0
}

/// JSON allows these as they are, but they steer a terminal, end a line or reorder text.
fn steers(letter: char) -> bool {
    matches!(letter, '\u{7F}'..='\u{9F}' | '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_is_judged_at_every_place_of_every_length() {
        for (len, byte) in (1..40).flat_map(|len| (0..=255).map(move |byte| (len, byte))) {
            let expected = matches!(byte, b' '..=b'~') && !b"\"\\".contains(&byte);
            for at in 0..len {
                let mut text = vec![b'a'; len];
                text[at] = byte;
                assert_eq!(is_plain(&text), expected, "{byte:#x} at {at} of {len}");
            }
        }
    }
}
