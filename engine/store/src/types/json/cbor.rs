//! The part of CBOR (RFC 8949) that a document needs: definite lengths, and typed arrays.

use ciborium_ll::{Decoder, Encoder, Header, simple};

use super::number::{ElementType, Number};

/// A whole value, or the start of a container whose children follow.
#[derive(Clone, Copy)]
pub(super) enum Head<'a> {
    Null,
    Bool(bool),
    Number(Number),
    Text(&'a [u8]),
    TypedArray(ElementType, &'a [u8]),
    Array(usize),
    Object(usize),
}

/// What precedes a head's text or elements: at most a tag and a length.
#[derive(Default)]
pub(super) struct Prefix {
    bytes: [u8; 16],
    len: usize,
}

impl Prefix {
    pub(super) fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    /// The encoder picks the shortest exact form of each number.
    fn with(mut self, header: Header) -> Self {
        let mut free = &mut self.bytes[self.len..];
        let before = free.len();
        Encoder::from(&mut free).push(header).expect("a tag and a length fit");
        self.len += before - free.len();
        self
    }
}

impl<'a> Head<'a> {
    /// Takes one off the front of `input`, which need not be sound. Text is not checked.
    #[inline]
    pub(super) fn read(input: &mut &'a [u8]) -> Option<Self> {
        Some(match read_header(input)? {
            Header::Simple(simple::NULL) => Self::Null,
            Header::Simple(simple::FALSE) => Self::Bool(false),
            Header::Simple(simple::TRUE) => Self::Bool(true),
            Header::Positive(number) => Self::Number(Number::unsigned(number)),
            Header::Negative(number) => Self::Number(Number::Int(!i64::try_from(number).ok()?)),
            Header::Float(number) => Self::Number(Number::Float(number)),
            Header::Text(Some(len)) => Self::Text(input.split_off(..len)?),
            Header::Array(Some(len)) => Self::Array(len),
            Header::Map(Some(len)) => Self::Object(len),
            Header::Tag(tag) => {
                let kind = ElementType::ALL.into_iter().find(|&kind| tag_of(kind) == tag)?;
                let Header::Bytes(Some(len)) = read_header(input)? else { return None };
                let elements = input.split_off(..len).filter(|_| len % kind.width() == 0)?;
                Self::TypedArray(kind, elements)
            }
            _ => return None,
        })
    }

    /// Its bytes, in two parts.
    pub(super) fn encode(self) -> (Prefix, &'a [u8]) {
        let prefix = Prefix::default();
        let header = match self {
            Self::Text(text) => return (prefix.with(Header::Text(Some(text.len()))), text),
            Self::TypedArray(kind, elements) => {
                let tagged = prefix.with(Header::Tag(tag_of(kind)));
                return (tagged.with(Header::Bytes(Some(elements.len()))), elements);
            }
            Self::Null => Header::Simple(simple::NULL),
            Self::Bool(false) => Header::Simple(simple::FALSE),
            Self::Bool(true) => Header::Simple(simple::TRUE),
            Self::Number(Number::Int(number @ ..0)) => Header::Negative((!number).cast_unsigned()),
            Self::Number(Number::Int(number)) => Header::Positive(number.cast_unsigned()),
            Self::Number(Number::Large(number)) => Header::Positive(number),
            Self::Number(Number::Float(number)) => Header::Float(number),
            Self::Array(len) => Header::Array(Some(len)),
            Self::Object(len) => Header::Map(Some(len)),
        };
        (prefix.with(header), &[])
    }

    pub(super) fn encoded_len(self) -> usize {
        let (prefix, rest) = self.encode();
        prefix.len + rest.len()
    }

    pub(super) fn write(self, out: &mut Vec<u8>) {
        let (prefix, rest) = self.encode();
        out.extend_from_slice(prefix.as_bytes());
        out.extend_from_slice(rest);
    }
}

/// [`Head::read`] on bytes that we encoded.
#[inline]
pub(super) fn take_head<'a>(packed: &mut &'a [u8]) -> Head<'a> {
    Head::read(packed).expect("a packed value is sound")
}

/// Takes one whole value off the front of bytes that we encoded.
pub(super) fn take_value<'a>(packed: &mut &'a [u8]) -> &'a [u8] {
    let start = *packed;
    let mut heads_left = 1;
    while heads_left > 0 {
        heads_left -= 1;
        match take_head(packed) {
            Head::Array(len) => heads_left += len,
            Head::Object(len) => heads_left += 2 * len,
            _ => {}
        }
    }
    &start[..start.len() - packed.len()]
}

#[inline]
fn read_header(input: &mut &[u8]) -> Option<Header> {
    Decoder::from(input).pull().ok()
}

/// The little-endian tags of RFC 8746, and Redis's own for `bf16`.
fn tag_of(kind: ElementType) -> u64 {
    match kind {
        ElementType::U8 => 64,
        ElementType::U16 => 69,
        ElementType::U32 => 70,
        ElementType::U64 => 71,
        ElementType::I8 => 72,
        ElementType::I16 => 77,
        ElementType::I32 => 78,
        ElementType::I64 => 79,
        ElementType::F16 => 84,
        ElementType::F32 => 85,
        ElementType::F64 => 86,
        ElementType::Bf16 => 65536,
    }
}
