//! JSON text to nodes, with `serde_json`, whose messages are also Redis's.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::array::Array;
use super::node::Node;
use super::number::{ElementType, Number};
use super::object::Object;
use super::small_bytes::SmallBytes;

/// Says what is wrong, and at which line and column.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct ParseError(#[from] serde_json::Error);

pub(super) fn parse(
    text: &[u8],
    floats: Option<ElementType>,
    max_depth: usize,
) -> Result<Node, ParseError> {
    let mut reader = serde_json::Deserializer::from_slice(text);
    reader.disable_recursion_limit();
    let node = NodeReader { floats, depth_left: max_depth }.deserialize(&mut reader)?;
    reader.end()?;
    Ok(node)
}

#[derive(Clone, Copy)]
struct NodeReader {
    floats: Option<ElementType>,
    depth_left: usize,
}

impl NodeReader {
    fn for_children<E: de::Error>(self) -> Result<Self, E> {
        let depth_left = self.depth_left.checked_sub(1);
        let depth_left = depth_left.ok_or_else(|| E::custom("recursion limit exceeded"))?;
        Ok(Self { depth_left, ..self })
    }

    /// Rounding ends with the first element that is no number.
    fn push<E: de::Error>(self, array: &mut Array, item: Node) -> Result<(), E> {
        let floats = self.floats.filter(|_| array.len() == 0 || array.element_type().is_some());
        let Some((kind, number)) = floats.and_then(|kind| Some((kind, item.value().as_number()?)))
        else {
            array.push(item);
            return Ok(());
        };
        let rounded = Number::Float(kind.round(number.as_f64()));
        if !rounded.as_f64().is_finite() || !kind.holds(rounded) {
            let name = format!("{kind:?}").to_uppercase();
            return Err(E::custom(format_args!("value out of range for {name}")));
        }
        array.push_number(rounded, Some(kind));
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for NodeReader {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Node, D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for NodeReader {
    type Value = Node;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::null())
    }

    fn visit_bool<E>(self, value: bool) -> Result<Node, E> {
        Ok(Node::bool(value))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Node, E> {
        Ok(Node::number(Number::Int(number)))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Node, E> {
        Ok(Node::number(Number::unsigned(number)))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Node, E> {
        Ok(Node::number(Number::Float(number)))
    }

    fn visit_str<E>(self, text: &str) -> Result<Node, E> {
        Ok(Node::string(text))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Node, A::Error> {
        let children = self.for_children()?;
        let mut array = Array::default();
        while let Some(item) = input.next_element_seed(children)? {
            self.push(&mut array, item)?;
        }
        Ok(Node::array(array))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Node, A::Error> {
        let children = self.for_children()?;
        let mut object = Object::default();
        while let Some(name) = input.next_key_seed(NameReader)? {
            object.insert(name, input.next_value_seed(children)?);
        }
        Ok(Node::object(object))
    }
}

struct NameReader;

impl<'de> DeserializeSeed<'de> for NameReader {
    type Value = SmallBytes;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<SmallBytes, D::Error> {
        input.deserialize_str(self)
    }
}

impl Visitor<'_> for NameReader {
    type Value = SmallBytes;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a member's name")
    }

    fn visit_str<E>(self, name: &str) -> Result<SmallBytes, E> {
        Ok(name.as_bytes().into())
    }
}
