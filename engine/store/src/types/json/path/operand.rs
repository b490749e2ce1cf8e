//! What a part of a filter or of a computed path gives.

use crate::types::json::node::Node;
use crate::types::json::{Content, Number, Step, Value};

/// A value that a path has found or made.
#[derive(Clone)]
pub struct Item<'a>(Origin<'a>);

#[derive(Clone)]
enum Origin<'a> {
    Found(Value<'a>),
    Made(Node),
}

impl<'a> From<Value<'a>> for Item<'a> {
    fn from(value: Value<'a>) -> Self {
        Self(Origin::Found(value))
    }
}

impl<'a> Item<'a> {
    pub fn value(&self) -> Value<'_> {
        match &self.0 {
            Origin::Found(value) => *value,
            Origin::Made(node) => node.value(),
        }
    }

    pub(super) fn made(node: Node) -> Self {
        Self(Origin::Made(node))
    }

    pub(super) fn element(&self, index: usize) -> Option<Self> {
        match &self.0 {
            Origin::Found(value) => value.child(Step::Index(index)).map(Self::from),
            Origin::Made(node) => {
                node.value().child(Step::Index(index)).map(Value::to_node).map(Self::made)
            }
        }
    }

    fn into_elements(self) -> Vec<Self> {
        match self.0 {
            Origin::Found(value) => value.elements().map(Self::from).collect(),
            Origin::Made(node) => {
                node.value().elements().map(Value::to_node).map(Self::made).collect()
            }
        }
    }
}

pub(super) enum Operand<'a> {
    /// No match, or a computation without a result.
    Nothing,
    One(Item<'a>),
    /// Two or more that a query has found.
    Matches(Vec<Item<'a>>),
    /// What `keys` or `append` gave. Unlike matches, it has a length as an array has.
    List(Vec<Item<'a>>),
}

impl<'a> Operand<'a> {
    pub(super) fn of_matches(values: Vec<Value<'a>>) -> Self {
        match values[..] {
            [] => Self::Nothing,
            [value] => Self::One(value.into()),
            _ => Self::Matches(values.into_iter().map(Item::from).collect()),
        }
    }

    pub(super) fn made(node: Node) -> Self {
        Self::One(Item::made(node))
    }

    pub(super) fn number(number: Option<Number>) -> Self {
        let finite = number.filter(|number| number.as_f64().is_finite());
        finite.map_or(Self::Nothing, |number| Self::made(Node::number(number)))
    }

    pub(super) fn items(&self) -> &[Item<'a>] {
        match self {
            Self::Nothing => &[],
            Self::One(item) => std::slice::from_ref(item),
            Self::Matches(items) | Self::List(items) => items,
        }
    }

    pub(super) fn into_items(self) -> Vec<Item<'a>> {
        match self {
            Self::Nothing => Vec::new(),
            Self::One(item) => vec![item],
            Self::Matches(items) | Self::List(items) => items,
        }
    }

    pub(super) fn single(&self) -> Option<Value<'_>> {
        if let Self::One(item) = self { Some(item.value()) } else { None }
    }

    pub(super) fn as_number(&self) -> Option<Number> {
        self.single()?.as_number()
    }

    /// It read as a sequence: the elements of one array, or the several values that it is.
    pub(super) fn sequence(&self) -> impl Iterator<Item = Value<'_>> {
        let array = self.single().filter(|value| value.array_len().is_some());
        let several = if let Self::One(_) = self { &[] } else { self.items() };
        array.into_iter().flat_map(Value::elements).chain(several.iter().map(Item::value))
    }

    /// [`Self::sequence`], in which a single value that is no array stands for itself.
    pub(super) fn into_sequence(self) -> Vec<Item<'a>> {
        match self {
            Self::One(item) if item.value().array_len().is_some() => item.into_elements(),
            other => other.into_items(),
        }
    }

    /// As a filter on its own. A `false` in the document exists, and so passes.
    pub(super) fn is_true(&self) -> bool {
        match self {
            Self::One(Item(Origin::Made(node))) => node.value().content() != Content::Bool(false),
            _ => !self.items().is_empty(),
        }
    }
}
