//! Reading a value, however it is held.

use std::collections::VecDeque;

use super::array::Array;
use super::cbor::{Head, take_head, take_value};
use super::location::{Location, Step};
use super::node::Node;
use super::number::{ElementType, Number};
use super::object::Object;

/// A document, or any value in one. Two are equal if they are the same JSON, whatever the order of
/// their members.
#[derive(Clone, Copy)]
pub struct Value<'a>(Held<'a>);

#[derive(Clone, Copy)]
enum Held<'a> {
    Packed(&'a [u8]),
    Text(&'a String),
    Array(&'a Array),
    Object(&'a Object),
    /// In a typed array.
    Element(ElementType, &'a [u8]),
}

/// What a value is. A container gives the number of its children.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Content<'a> {
    Null,
    Bool(bool),
    Number(Number),
    String(&'a str),
    Array(usize),
    Object(usize),
}

impl<'a> Value<'a> {
    pub fn content(self) -> Content<'a> {
        if let Held::Text(text) = self.0 {
            return Content::String(text);
        }
        match self.head() {
            Head::Null => Content::Null,
            Head::Bool(value) => Content::Bool(value),
            Head::Number(number) => Content::Number(number),
            Head::Text(text) => Content::String(str::from_utf8(text).expect("it was checked")),
            Head::TypedArray(kind, bytes) => Content::Array(bytes.len() / kind.width()),
            Head::Array(len) => Content::Array(len),
            Head::Object(len) => Content::Object(len),
        }
    }

    pub fn as_number(self) -> Option<Number> {
        if let Head::Number(number) = self.head() { Some(number) } else { None }
    }

    pub fn as_str(self) -> Option<&'a str> {
        if let Content::String(text) = self.content() { Some(text) } else { None }
    }

    pub fn array_len(self) -> Option<usize> {
        match self.head() {
            Head::TypedArray(kind, bytes) => Some(bytes.len() / kind.width()),
            Head::Array(len) => Some(len),
            _ => None,
        }
    }

    pub fn object_len(self) -> Option<usize> {
        if let Head::Object(len) = self.head() { Some(len) } else { None }
    }

    /// The type of its elements, if it is a typed array.
    pub fn element_type(self) -> Option<ElementType> {
        if let Head::TypedArray(kind, _) = self.head() { Some(kind) } else { None }
    }

    /// The type of the array that holds it, if that is typed.
    pub fn stored_as(self) -> Option<ElementType> {
        if let Held::Element(kind, _) = self.0 { Some(kind) } else { None }
    }

    /// The elements of an array or the members of an object, in order.
    pub fn children(self) -> Children<'a> {
        let (len, source) = match self.0 {
            Held::Packed(mut rest) => match take_head(&mut rest) {
                Head::Array(len) => (len, Source::PackedArray(rest)),
                Head::Object(len) => (len, Source::PackedObject(rest)),
                Head::TypedArray(kind, bytes) => {
                    (bytes.len() / kind.width(), Source::Typed(kind, bytes))
                }
                _ => (0, Source::PackedArray(&[])),
            },
            Held::Array(Array::Plain { items, .. }) => (items.len(), Source::Array(items)),
            Held::Array(Array::Typed(numbers)) => {
                (numbers.len(), Source::Typed(numbers.kind(), numbers.as_bytes()))
            }
            Held::Object(object) => (object.members().len(), Source::Object(object)),
            Held::Text(_) | Held::Element(..) => (0, Source::PackedArray(&[])),
        };
        Children { source, position: 0, len }
    }

    /// The children without their names or indexes.
    pub fn elements(self) -> impl ExactSizeIterator<Item = Self> {
        self.children().map(|(_, child)| child)
    }

    pub fn child(self, step: Step<'_>) -> Option<Self> {
        let (_, child) = match (self.0, step) {
            (Held::Object(object), Step::Name(name)) => return object.get(name).map(Self::of),
            (_, Step::Name(_)) => {
                self.object_len().and_then(|_| self.children().find(|child| child.0 == step))?
            }
            (_, Step::Index(index)) => self.array_len().and_then(|_| self.children().nth(index))?,
        };
        Some(child)
    }

    pub fn at(self, location: &Location) -> Option<Self> {
        location.steps().try_fold(self, Self::child)
    }

    /// How many containers nest in it, itself included.
    pub fn depth(self) -> usize {
        match self.head() {
            Head::TypedArray(..) => 1,
            Head::Array(_) | Head::Object(_) => {
                1 + self.elements().map(Self::depth).max().unwrap_or(0)
            }
            _ => 0,
        }
    }

    /// The memory that its content takes.
    pub fn byte_len(self) -> usize {
        match self.0 {
            Held::Packed(bytes) | Held::Element(_, bytes) => bytes.len(),
            Held::Text(text) => text.capacity(),
            Held::Array(array) => array.heap_bytes(),
            Held::Object(object) => object.heap_bytes(),
        }
    }

    #[inline]
    pub(super) fn of(node: &'a Node) -> Self {
        Self(match node {
            Node::Packed(bytes) => Held::Packed(bytes),
            Node::Text(text) => Held::Text(text),
            Node::Array(array) => Held::Array(array),
            Node::Object(object) => Held::Object(object),
        })
    }

    pub(super) fn of_packed(bytes: &'a [u8]) -> Self {
        Self(Held::Packed(bytes))
    }

    pub(super) fn packed(self) -> Option<&'a [u8]> {
        if let Held::Packed(bytes) = self.0 { Some(bytes) } else { None }
    }

    pub(super) fn head(self) -> Head<'a> {
        match self.0 {
            Held::Packed(mut bytes) => take_head(&mut bytes),
            Held::Text(text) => Head::Text(text.as_bytes()),
            Held::Array(Array::Plain { items, .. }) => Head::Array(items.len()),
            Held::Array(Array::Typed(numbers)) => {
                Head::TypedArray(numbers.kind(), numbers.as_bytes())
            }
            Held::Object(object) => Head::Object(object.members().len()),
            Held::Element(kind, bytes) => Head::Number(kind.decode(bytes)),
        }
    }

    pub(super) fn to_node(self) -> Node {
        match self.0 {
            Held::Packed(bytes) => Node::Packed(bytes.into()),
            Held::Text(text) => Node::Text(Box::new(text.clone())),
            Held::Array(array) => Node::Array(Box::new(array.clone())),
            Held::Object(object) => Node::Object(Box::new(object.clone())),
            Held::Element(kind, bytes) => Node::number(kind.decode(bytes)),
        }
    }

    pub(super) fn write_cbor(self, out: &mut Vec<u8>) {
        if let Held::Packed(bytes) = self.0 {
            return out.extend_from_slice(bytes);
        }
        let head = self.head();
        head.write(out);
        if let Head::Array(_) | Head::Object(_) = head {
            for (step, child) in self.children() {
                if let Step::Name(name) = step {
                    Head::Text(name).write(out);
                }
                child.write_cbor(out);
            }
        }
    }
}

impl PartialEq for Value<'_> {
    fn eq(&self, other: &Self) -> bool {
        let content = self.content();
        content == other.content()
            && match content {
                Content::Object(_) => {
                    self.children().all(|(step, child)| other.child(step) == Some(child))
                }
                Content::Array(_) => self.elements().eq(other.elements()),
                _ => true,
            }
    }
}

/// Skipping, as with `nth`, takes a bounded time.
pub struct Children<'a> {
    source: Source<'a>,
    position: usize,
    len: usize,
}

enum Source<'a> {
    /// The bytes from the next child on.
    PackedArray(&'a [u8]),
    PackedObject(&'a [u8]),
    Typed(ElementType, &'a [u8]),
    Array(&'a VecDeque<Node>),
    Object(&'a Object),
}

impl<'a> Iterator for Children<'a> {
    type Item = (Step<'a>, Value<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        if self.position == self.len {
            return None;
        }
        let position = self.position;
        self.position += 1;
        let index = Step::Index(position);
        Some(match &mut self.source {
            Source::PackedArray(rest) => (index, Value::of_packed(take_value(rest))),
            Source::PackedObject(rest) => {
                let Head::Text(name) = take_head(rest) else { unreachable!("a name is text") };
                (Step::Name(name), Value::of_packed(take_value(rest)))
            }
            &mut Source::Typed(kind, bytes) => {
                let element = &bytes[position * kind.width()..][..kind.width()];
                (index, Value(Held::Element(kind, element)))
            }
            &mut Source::Array(items) => (index, items[position].value()),
            &mut Source::Object(object) => {
                let (name, node) = &object.members()[position];
                (Step::Name(name), node.value())
            }
        })
    }

    fn nth(&mut self, skipped: usize) -> Option<Self::Item> {
        let target = self.position.saturating_add(skipped).min(self.len);
        if let Source::PackedArray(_) | Source::PackedObject(_) = self.source {
            while self.position < target {
                self.next();
            }
        }
        self.position = target;
        self.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let left = self.len - self.position;
        (left, Some(left))
    }
}

impl ExactSizeIterator for Children<'_> {}
