//! Strings that are too long for their entry, or are changed in place.

use std::io::Write;

use amber_rdb::{Element, Part, ValueReader, ValueWriter, WriteError};
use bytes::Bytes;

use crate::compaction::{Compact, Cursor, Relocate};
use crate::digest::Digest;
use crate::value::{Loaded, ValueType};
use crate::{Limits, Millis};

#[derive(Clone)]
pub struct Buffer(Storage);

#[derive(Clone)]
#[expect(clippy::box_collection, reason = "keeps `Object`, and so every collection's entry, small")]
enum Storage {
    Own(Box<Vec<u8>>),
    /// Still in the memory in which its request arrived, which spares a large value one copy.
    Received(Box<Bytes>),
}

impl Buffer {
    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        match &self.0 {
            Storage::Own(bytes) => bytes,
            Storage::Received(bytes) => bytes,
        }
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut Vec<u8> {
        if let Storage::Received(bytes) = &mut self.0 {
            *self = Vec::from(std::mem::take(&mut **bytes)).into();
        }
        let Storage::Own(bytes) = &mut self.0 else { unreachable!("it has just been made so") };
        bytes
    }
}

impl From<Vec<u8>> for Buffer {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Storage::Own(bytes.into()))
    }
}

impl From<Bytes> for Buffer {
    fn from(bytes: Bytes) -> Self {
        Self(Storage::Received(bytes.into()))
    }
}

impl Compact for Buffer {
    fn compact(&mut self, _cursor: Cursor) -> Option<Cursor> {
        if let Storage::Own(bytes) = &mut self.0 {
            bytes.relocate();
            Vec::relocate(bytes);
        }
        None
    }
}

impl ValueType for Buffer {
    fn size(&self) -> usize {
        self.bytes().len()
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }

    fn heap_bytes(&self, _samples: usize) -> usize {
        match &self.0 {
            Storage::Own(bytes) => size_of::<Vec<u8>>() + bytes.capacity(),
            Storage::Received(bytes) => size_of::<Bytes>() + bytes.len(),
        }
    }

    fn digest(&self, digest: &mut Digest, _now: Millis) {
        digest.push(self.bytes());
    }

    fn save<W: Write>(&self, writer: ValueWriter<'_, W>) -> Result<(), WriteError> {
        writer.string(Element::Bytes(self.bytes()))
    }

    fn load(reader: &mut ValueReader<&[u8]>, _limits: &Limits) -> Loaded<Self> {
        Ok(match reader.next_part()? {
            Some(Part::String(text)) => Some(text.text().to_vec().into()),
            _ => None,
        })
    }
}
