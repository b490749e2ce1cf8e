//! A value as it is held, packed or open, and the way to change one below another.

use std::ops::Range;

use super::array::Array;
use super::cbor::Head;
use super::location::{Segment, Step};
use super::number::Number;
use super::object::Object;
use super::small_bytes::SmallBytes;
use super::typed_array::TypedArray;
use super::view::{Content, Value};
use crate::compaction::{Cursor, Relocate};

/// The longest CBOR that is kept as it is. Finding a path in it takes a scan, and a change a copy.
const MAX_PACKED: usize = 1024;

/// Outside a change, a node is packed exactly if it is small enough.
#[derive(Clone)]
pub(super) enum Node {
    Packed(SmallBytes),
    #[expect(clippy::box_collection, reason = "keeps every node small")]
    Text(Box<String>),
    Array(Box<Array>),
    Object(Box<Object>),
}

const _: () = assert!(size_of::<Node>() == 24, "each element of an open array is one");

impl Node {
    pub(super) fn null() -> Self {
        Self::leaf(Head::Null)
    }

    pub(super) fn bool(value: bool) -> Self {
        Self::leaf(Head::Bool(value))
    }

    /// JSON has no infinity or NaN, so those become null.
    pub(super) fn number(number: Number) -> Self {
        if number.as_f64().is_finite() { Self::leaf(Head::Number(number)) } else { Self::null() }
    }

    pub(super) fn string(text: &str) -> Self {
        let head = Head::Text(text.as_bytes());
        if head.encoded_len() > MAX_PACKED {
            return Self::Text(Box::new(text.to_owned()));
        }
        Self::leaf(head)
    }

    pub(super) fn array(array: Array) -> Self {
        let mut node = Self::Array(Box::new(array));
        node.pack();
        if let Self::Array(array) = &mut node {
            array.shrink_to_fit();
        }
        node
    }

    pub(super) fn object(object: Object) -> Self {
        let mut node = Self::Object(Box::new(object));
        node.pack();
        if let Self::Object(object) = &mut node {
            object.shrink_to_fit();
        }
        node
    }

    #[inline]
    pub(super) fn value(&self) -> Value<'_> {
        Value::of(self)
    }

    /// The memory that it owns, at any depth.
    pub(super) fn heap_bytes(&self) -> usize {
        match self {
            Self::Packed(bytes) => bytes.heap_bytes(),
            Self::Text(text) => size_of::<String>() + text.capacity(),
            Self::Array(array) => size_of::<Array>() + array.heap_bytes(),
            Self::Object(object) => size_of::<Object>() + object.heap_bytes(),
        }
    }

    /// Runs `change`, and keeps `total`, which includes this node's heap bytes, right.
    pub(super) fn counted_in<R>(
        &mut self,
        total: &mut usize,
        change: impl FnOnce(&mut Self) -> R,
    ) -> R {
        *total -= self.heap_bytes();
        let result = change(self);
        *total += self.heap_bytes();
        result
    }

    /// Lends the node at `path` to `change`, which may leave it open. `None` if there is none.
    pub(super) fn change<R>(
        &mut self,
        path: &[Segment],
        change: impl FnOnce(&mut Self) -> R,
    ) -> Option<R> {
        let Some((first, rest)) = path.split_first() else {
            let result = change(self);
            self.pack();
            return Some(result);
        };
        if self.value().element_type().is_some() {
            if !rest.is_empty() {
                return None;
            }
        } else if let Self::Packed(bytes) = self {
            let range = range_of_child(bytes, first.as_step())?;
            let mut child = Self::Packed(bytes[range.clone()].into());
            let result = child.change(rest, change)?;
            match child {
                Self::Packed(new) if bytes.len() - range.len() + new.len() <= MAX_PACKED => {
                    *bytes =
                        SmallBytes::concat(&[&bytes[..range.start], &new, &bytes[range.end..]]);
                }
                _ => self.change_child(first.as_step(), |old| *old = child)?,
            }
            return Some(result);
        }
        self.change_child(first.as_step(), |child| child.change(rest, change))?
    }

    /// Lets a string or a container be changed in place. [`Self::pack`] must follow.
    pub(super) fn open(&mut self) -> &mut Self {
        if !matches!(self, Self::Packed(_)) {
            return self;
        }
        let value = self.value();
        *self = match (value.head(), value.content()) {
            (Head::TypedArray(kind, bytes), _) => {
                Self::Array(Box::new(Array::Typed(TypedArray::from_bytes(kind, bytes.to_vec()))))
            }
            (_, Content::Array(_)) => {
                Self::Array(Box::new(Array::plain(value.elements().map(Value::to_node))))
            }
            (_, Content::Object(_)) => {
                let mut object = Object::default();
                for (step, child) in value.children() {
                    object.insert(step.name().into(), child.to_node());
                }
                Self::Object(Box::new(object))
            }
            (_, Content::String(text)) => Self::Text(Box::new(text.to_owned())),
            _ => return self,
        };
        self
    }

    /// Packs it if it is small enough. That takes a bounded time.
    pub(super) fn pack(&mut self) {
        if let Some(len) = self.len_if_packed() {
            let mut bytes = Vec::with_capacity(len);
            self.value().write_cbor(&mut bytes);
            *self = Self::Packed(bytes.into());
        }
    }

    /// Relocates blocks from `cursor` on, until `room` nodes are done. The low digits of a cursor
    /// are the position of a child, and the rest is the cursor within that.
    pub(super) fn compact(&mut self, cursor: Cursor, room: &mut usize) -> Option<Cursor> {
        if cursor == 0 {
            self.relocate();
        }
        let len = match self.value().head() {
            Head::Array(len) | Head::Object(len) if !matches!(self, Self::Packed(_)) => len,
            _ => return None,
        };
        let base = len.next_power_of_two() as Cursor;
        let mut within = cursor / base;
        for position in (cursor % base) as usize..len {
            let child = match self {
                Self::Object(object) => object.relocate_member(position),
                Self::Array(array) => match &mut **array {
                    Array::Plain { items, .. } => items.get_mut(position),
                    Array::Typed(_) => None,
                },
                _ => None,
            };
            let next = child?.compact(std::mem::take(&mut within), room);
            // What lies too deep for a cursor to name stays where it is.
            let next =
                next.and_then(|next| next.checked_mul(base)?.checked_add(position as Cursor));
            if next.is_some() {
                return next;
            }
            *room = room.saturating_sub(1);
            if *room == 0 && position + 1 < len {
                return Some(position as Cursor + 1);
            }
        }
        None
    }

    fn leaf(head: Head<'_>) -> Self {
        let (prefix, rest) = head.encode();
        Self::Packed(SmallBytes::concat(&[prefix.as_bytes(), rest]))
    }

    fn change_child<R>(
        &mut self,
        step: Step<'_>,
        change: impl FnOnce(&mut Self) -> R,
    ) -> Option<R> {
        let result = match (self.open(), step) {
            (Self::Array(array), Step::Index(index)) => array.change(index, change),
            (Self::Object(object), Step::Name(name)) => object.change(name, change),
            _ => None,
        };
        self.pack();
        result
    }

    /// `None` if it is packed already, or too large.
    fn len_if_packed(&self) -> Option<usize> {
        if matches!(self, Self::Packed(_)) {
            return None;
        }
        let head = self.value().head();
        let mut total = head.encoded_len();
        if let Head::Array(len) | Head::Object(len) = head {
            if len > MAX_PACKED {
                return None;
            }
            for (step, child) in self.value().children() {
                if let Step::Name(name) = step {
                    total += Head::Text(name).encoded_len();
                }
                total += child.packed()?.len();
                if total > MAX_PACKED {
                    return None;
                }
            }
        }
        (total <= MAX_PACKED).then_some(total)
    }
}

/// Where in a packed container, which is not typed, the bytes of a child are.
fn range_of_child(packed: &[u8], step: Step<'_>) -> Option<Range<usize>> {
    let child = Value::of_packed(packed).child(step)?.packed()?;
    let start = child.as_ptr().addr() - packed.as_ptr().addr();
    Some(start..start + child.len())
}

impl Relocate for Node {
    fn relocate(&mut self) {
        match self {
            Self::Packed(bytes) => bytes.relocate(),
            Self::Text(text) => {
                text.relocate();
                // A string cannot lend its block without being checked again afterwards.
                if text.capacity() <= 16 * MAX_PACKED {
                    let mut bytes = std::mem::take(&mut **text).into_bytes();
                    bytes.relocate();
                    **text = String::from_utf8(bytes).expect("the bytes are the same");
                }
            }
            Self::Array(array) => {
                array.relocate();
                Array::relocate(array);
            }
            Self::Object(object) => {
                object.relocate();
                Object::relocate(object);
            }
        }
    }
}
