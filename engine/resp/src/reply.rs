//! Writes replies in the protocol version that the client chose.

use crate::encode::{write_bulk, write_length, write_line};
use crate::number::FloatText;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Resp2,
    Resp3,
}

/// A buffer of replies. Each RESP3 type falls back to what Redis sends for it in RESP2.
#[derive(Debug, Default)]
pub struct Reply {
    bytes: Vec<u8>,
    protocol: Protocol,
}

/// The place of an aggregate whose length is known only after its items have been written.
/// Nested ones are finished innermost first.
#[must_use]
#[derive(Debug)]
pub struct Deferred(usize);

impl Reply {
    pub fn new(protocol: Protocol) -> Self {
        Self { bytes: Vec::new(), protocol }
    }

    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    pub fn set_protocol(&mut self, protocol: Protocol) {
        self.protocol = protocol;
    }

    #[inline]
    pub fn is_resp3(&self) -> bool {
        self.protocol == Protocol::Resp3
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The buffer itself, to send from it or to add replies that are already encoded.
    #[inline]
    pub fn bytes_mut(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    #[inline]
    pub fn ok(&mut self) {
        self.bytes.extend_from_slice(b"+OK\r\n");
    }

    pub fn simple(&mut self, text: impl AsRef<[u8]>) {
        self.text_line(b'+', text.as_ref());
    }

    /// `text` begins with the error's code, such as `ERR`.
    pub fn error(&mut self, text: impl AsRef<[u8]>) {
        self.text_line(b'-', text.as_ref());
    }

    #[inline]
    pub fn int(&mut self, value: i64) {
        match usize::try_from(value) {
            Ok(count) => self.count(count),
            Err(_) => {
                write_line(&mut self.bytes, b':', itoa::Buffer::new().format(value).as_bytes())
            }
        }
    }

    /// An integer reply of a length or a number of items.
    #[inline]
    pub fn count(&mut self, count: usize) {
        write_length(&mut self.bytes, b':', count);
    }

    /// The integer 1 or 0, in both protocols.
    #[inline]
    pub fn flag(&mut self, value: bool) {
        self.count(usize::from(value));
    }

    pub fn bool(&mut self, value: bool) {
        match self.protocol {
            Protocol::Resp2 => self.flag(value),
            Protocol::Resp3 => write_line(&mut self.bytes, b'#', if value { b"t" } else { b"f" }),
        }
    }

    #[inline]
    pub fn bulk(&mut self, bytes: impl AsRef<[u8]>) {
        write_bulk(&mut self.bytes, bytes.as_ref());
    }

    #[inline]
    pub fn bulk_or_null(&mut self, bytes: Option<impl AsRef<[u8]>>) {
        match bytes {
            Some(bytes) => self.bulk(bytes),
            None => self.null(),
        }
    }

    /// An integer as a bulk string.
    pub fn bulk_int(&mut self, value: impl itoa::Integer) {
        self.bulk(itoa::Buffer::new().format(value));
    }

    pub fn double(&mut self, value: f64) {
        self.line_or_bulk(b',', &FloatText::new(value));
    }

    /// A double whose digits the caller has chosen.
    pub fn double_text(&mut self, text: &[u8]) {
        self.line_or_bulk(b',', text);
    }

    pub fn big_number(&mut self, digits: &[u8]) {
        self.line_or_bulk(b'(', digits);
    }

    /// Text to be shown as it is. `format` is `txt` or `mkd`.
    pub fn verbatim(&mut self, format: [u8; 3], text: impl AsRef<[u8]>) {
        let text = text.as_ref();
        if !self.is_resp3() {
            return self.bulk(text);
        }
        write_length(&mut self.bytes, b'=', text.len() + 4);
        self.bytes.extend_from_slice(&format);
        write_line(&mut self.bytes, b':', text);
    }

    #[inline]
    pub fn null(&mut self) {
        self.null_or(b"$-1\r\n");
    }

    pub fn null_array(&mut self) {
        self.null_or(b"*-1\r\n");
    }

    #[inline]
    pub fn array(&mut self, items: usize) {
        write_length(&mut self.bytes, b'*', items);
    }

    /// An array of bulk strings.
    pub fn bulks<I>(&mut self, items: I)
    where
        I: IntoIterator<Item: AsRef<[u8]>, IntoIter: ExactSizeIterator>,
    {
        let items = items.into_iter();
        self.array(items.len());
        items.for_each(|item| self.bulk(item));
    }

    pub fn map(&mut self, pairs: usize) {
        match self.protocol {
            Protocol::Resp2 => self.array(pairs * 2),
            Protocol::Resp3 => write_length(&mut self.bytes, b'%', pairs),
        }
    }

    pub fn set(&mut self, items: usize) {
        self.aggregate(b'~', items);
    }

    /// Begins a message that the client did not ask for.
    pub fn push(&mut self, items: usize) {
        self.aggregate(b'>', items);
    }

    pub fn defer(&self) -> Deferred {
        Deferred(self.bytes.len())
    }

    /// Puts a header before all that was written since `place`: `reply.finish(place, Reply::map, n)`.
    pub fn finish(&mut self, place: Deferred, header: fn(&mut Self, usize), length: usize) {
        let items_end = self.bytes.len();
        header(self, length);
        let width = self.bytes.len() - items_end;
        self.bytes[place.0..].rotate_right(width);
    }

    fn aggregate(&mut self, resp3_kind: u8, items: usize) {
        let kind = if self.is_resp3() { resp3_kind } else { b'*' };
        write_length(&mut self.bytes, kind, items);
    }

    #[inline]
    fn null_or(&mut self, resp2: &[u8; 5]) {
        match self.protocol {
            Protocol::Resp2 => self.bytes.extend_from_slice(resp2),
            Protocol::Resp3 => self.bytes.extend_from_slice(b"_\r\n"),
        }
    }

    fn line_or_bulk(&mut self, resp3_kind: u8, text: &[u8]) {
        match self.protocol {
            Protocol::Resp2 => self.bulk(text),
            Protocol::Resp3 => self.text_line(resp3_kind, text),
        }
    }

    /// Line ends become spaces, so that a user's text cannot pass for another reply.
    fn text_line(&mut self, kind: u8, text: &[u8]) {
        let on_one_line = |&byte| if matches!(byte, b'\r' | b'\n') { b' ' } else { byte };
        self.bytes.push(kind);
        self.bytes.extend(text.iter().map(on_one_line));
        self.bytes.extend_from_slice(b"\r\n");
    }
}
