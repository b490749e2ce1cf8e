//! A document as the value of a key. In a dump it is one string of RedisJSON's module type.

use std::borrow::Cow;
use std::io::Write;

use amber_rdb::{Element, ModuleId, ModuleItem, ValueReader, ValueWriter, WriteError};

use super::array::Array;
use super::cbor::Head;
use super::node::Node;
use super::object::Object;
use super::typed_array::TypedArray;
use super::{ElementType, Json, MAX_LOADED_DEPTH};
use crate::compaction::{Compact, Cursor, Relocate, STEP_LEN};
use crate::digest::Digest;
use crate::types::module_fields::ModuleFields;
use crate::value::{Loaded, ValueType};
use crate::{Limits, Millis, ValueKind};

/// The encoding that we write, which is CBOR. The one before it is JSON text.
const VERSION: u16 = 4;

/// About how many bytes of a large document make one block to free.
const BYTES_PER_BLOCK: usize = 128;

impl Json {
    /// The bytes that a dump holds.
    pub fn to_cbor(&self) -> Cow<'_, [u8]> {
        if let Some(packed) = self.root().packed() {
            return packed.into();
        }
        let mut bytes = Vec::new();
        self.root().write_cbor(&mut bytes);
        bytes.into()
    }

    pub(crate) fn save_as<W: Write>(
        &self,
        encoding: u16,
        writer: ValueWriter<'_, W>,
    ) -> Result<(), WriteError> {
        let module = ModuleId::new(ValueKind::Json.name(), encoding).expect("the name is valid");
        let bytes =
            if encoding == VERSION { self.to_cbor() } else { self.root().to_exact_text().into() };
        writer.module(module, [ModuleItem::String(Element::Bytes(&bytes))])
    }

    /// `None` unless the bytes are one sound document.
    pub fn from_cbor(mut bytes: &[u8]) -> Option<Self> {
        let root = read_node(&mut bytes, MAX_LOADED_DEPTH)?;
        bytes.is_empty().then(|| Self::new(root))
    }
}

/// A plain array stays plain even if it holds only numbers, or later replies would differ from
/// those of the server that saved it.
fn read_node(input: &mut &[u8], depth_left: usize) -> Option<Node> {
    Some(match Head::read(input)? {
        Head::Null => Node::null(),
        Head::Bool(value) => Node::bool(value),
        Head::Number(number) => Node::number(number),
        Head::Text(text) => Node::string(str::from_utf8(text).ok()?),
        _ if depth_left == 0 => return None,
        Head::TypedArray(kind, bytes) => typed_array(kind, bytes),
        Head::Array(len) => {
            let mut array = Array::default();
            for _ in 0..len {
                array.push_plain(read_node(input, depth_left - 1)?);
            }
            Node::array(array)
        }
        Head::Object(len) => {
            let mut object = Object::default();
            for _ in 0..len {
                let Head::Text(name) = Head::read(input)? else { return None };
                str::from_utf8(name).ok()?;
                if object.insert(name.into(), read_node(input, depth_left - 1)?).is_some() {
                    return None;
                }
            }
            Node::object(object)
        }
    })
}

/// An infinite element becomes null, which is how Redis shows it.
fn typed_array(kind: ElementType, bytes: &[u8]) -> Node {
    let numbers = TypedArray::from_bytes(kind, bytes.to_vec());
    if numbers.len() > 0 && numbers.iter().all(|number| number.as_f64().is_finite()) {
        return Node::array(Array::Typed(numbers));
    }
    Node::array(Array::plain(numbers.iter().map(Node::number)))
}

impl Compact for Json {
    fn compact(&mut self, cursor: Cursor) -> Option<Cursor> {
        if cursor == 0 {
            self.0.relocate();
        }
        let mut room = STEP_LEN;
        self.0.compact(cursor, &mut room)
    }
}

impl ValueType for Json {
    fn size(&self) -> usize {
        self.byte_len().div_ceil(BYTES_PER_BLOCK)
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }

    fn heap_bytes(&self, _samples: usize) -> usize {
        self.byte_len()
    }

    fn digest(&self, digest: &mut Digest, _now: Millis) {
        digest.push(&self.to_cbor());
    }

    fn save<W: Write>(&self, writer: ValueWriter<'_, W>) -> Result<(), WriteError> {
        self.save_as(VERSION, writer)
    }

    fn load(reader: &mut ValueReader<&[u8]>, _limits: &Limits) -> Loaded<Self> {
        let complaint = "a JSON document is malformed, or nests over 512 deep";
        let mut fields = ModuleFields::new(reader, complaint);
        let json = match fields.encoding() {
            VERSION => fields.string(Self::from_cbor)?,
            _ => fields.string(|text| Self::from_saved_text(text).ok())?,
        };
        fields.end()?;
        Ok(Some(json))
    }
}
