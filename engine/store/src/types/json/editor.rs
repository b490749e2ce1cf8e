//! The changes that commands make to a document.

use std::mem;
use std::ops::Range;

use super::array::Array;
use super::location::{Location, Step, change_order};
use super::node::Node;
use super::number::{ElementType, Number};
use super::object::Object;
use super::typed_array::TypedArray;
use super::view::{Content, Value};
use super::{Json, MAX_LOADED_DEPTH};

/// A method does nothing, and returns `false` or `None`, if its location does not hold the kind of
/// value that it needs, or if the result would nest too deep to be loaded.
pub struct Editor<'a> {
    root: &'a mut Node,
    removed: Removed,
}

/// What changes have taken out of the document, apart from packed values.
#[derive(Default)]
struct Removed(Vec<Node>);

impl Removed {
    fn add(&mut self, node: Node) {
        if !matches!(node, Node::Packed(_)) {
            self.0.push(node);
        }
    }

    fn replace(&mut self, node: &mut Node, new: Node) {
        self.add(mem::replace(node, new));
    }
}

impl<'a> Editor<'a> {
    pub(super) fn new(root: &'a mut Node) -> Self {
        Self { root, removed: Removed::default() }
    }

    pub fn root(&self) -> Value<'_> {
        self.root.value()
    }

    /// Returns the large values that were removed, as one, so that another thread can free them.
    pub fn finish(self) -> Option<Json> {
        let Removed(nodes) = self.removed;
        (!nodes.is_empty()).then(|| Json::new(Node::array(Array::plain(nodes))))
    }

    pub fn replace(&mut self, location: &Location, new: Json) -> bool {
        if !is_loadable(location, 0, new.root()) {
            return false;
        }
        self.root.change(location.segments(), |node| self.removed.replace(node, *new.0)).is_some()
    }

    /// Adds a member that the object around `location` does not have yet.
    pub fn add_member(&mut self, location: &Location, new: Json) -> bool {
        let Some(Step::Name(name)) = location.last() else { return false };
        let mut steps = location.parent().iter().map(|segment| segment.as_step());
        let parent = steps.try_fold(self.root(), Value::child);
        let is_free = |object: Value<'_>| {
            object.object_len().is_some() && object.child(Step::Name(name)).is_none()
        };
        let add = |node: &mut Node, new: Json| {
            if let Node::Object(object) = node.open() {
                object.insert(name.into(), *new.0);
            }
        };
        parent.is_some_and(is_free)
            && str::from_utf8(name).is_ok()
            && is_loadable(location, 0, new.root())
            && self.root.change(location.parent(), |node| add(node, new)).is_some()
    }

    /// Applies a merge patch (RFC 7396).
    pub fn merge(&mut self, location: &Location, patch: Value<'_>) -> bool {
        let apply = |node: &mut Node| merge(node, patch, &mut self.removed);
        is_loadable(location, 0, patch) && self.root.change(location.segments(), apply).is_some()
    }

    /// Removes what is at `locations`, which [`Location::keep_outermost`] has left, and returns how
    /// many values that was. Each container is changed once. The root stays.
    pub fn remove(&mut self, locations: &[Location]) -> usize {
        let mut locations: Vec<&Location> = locations.iter().collect();
        locations.sort_by(|left, right| change_order(left.parent(), right.parent()));
        let mut count = 0;
        for siblings in locations.chunk_by(|left, right| left.parent() == right.parent()) {
            let steps = siblings.iter().filter_map(|location| location.last());
            let remove = |node: &mut Node| remove_children(node, steps, &mut self.removed);
            count += self.root.change(siblings[0].parent(), remove).unwrap_or(0);
        }
        count
    }

    /// Empties a container, or makes a number 0.
    pub fn clear(&mut self, location: &Location) -> bool {
        let cleared = match self.root().at(location).map(Value::content) {
            Some(Content::Array(_)) => Node::array(Array::default()),
            Some(Content::Object(_)) => Node::object(Object::default()),
            Some(Content::Number(_)) => Node::number(Number::Int(0)),
            _ => return false,
        };
        self.root.change(location.segments(), |node| self.removed.replace(node, cleared)).is_some()
    }

    /// Stores the result of arithmetic. Unlike [`Self::replace`], it never narrows an array's type.
    pub fn set_number(&mut self, location: &Location, number: Number) -> bool {
        let stored_as = self.root().at(location).and_then(Value::stored_as);
        let fits = number.as_f64().is_finite() && stored_as.is_some_and(|kind| kind.holds(number));
        let Some(Step::Index(index)) = location.last().filter(|_| fits) else {
            return self.replace(location, number.into());
        };
        let set = |node: &mut Node| {
            if let Node::Array(array) = node.open()
                && let Array::Typed(numbers) = &mut **array
            {
                numbers.set(index, number);
            }
        };
        self.root.change(location.parent(), set).is_some()
    }

    /// Returns the new value.
    pub fn toggle(&mut self, location: &Location) -> Option<bool> {
        let Content::Bool(old) = self.root().at(location)?.content() else { return None };
        self.root.change(location.segments(), |node| *node = Node::bool(!old))?;
        Some(!old)
    }

    /// Returns the new length in bytes.
    pub fn append_text(&mut self, location: &Location, more: &str) -> Option<usize> {
        self.root().at(location)?.as_str()?;
        self.root.change(location.segments(), |node| {
            let Node::Text(text) = node.open() else { return None };
            text.push_str(more);
            Some(text.len())
        })?
    }

    /// Returns the new length. `index` may be the old one.
    pub fn insert(&mut self, location: &Location, index: usize, new: &[Json]) -> Option<usize> {
        let fits = new.iter().all(|item| is_loadable(location, 1, item.root()));
        self.root().at(location)?.array_len().filter(|&len| fits && index <= len)?;
        self.change_array(location, |array, _| {
            array.insert(index, new.iter().map(|item| Node::clone(&item.0)).collect());
            array.len()
        })
    }

    pub fn pop(&mut self, location: &Location, index: usize) -> Option<Json> {
        let element = self.root().at(location)?.child(Step::Index(index))?;
        let mut popped = element.stored_as().map(|_| element.to_node());
        self.change_array(location, |array, _| {
            array.remove(index..index + 1, |node| popped = Some(node));
        })?;
        popped.map(Json::new)
    }

    /// Keeps the elements in `kept`, and returns how many they are.
    pub fn trim(&mut self, location: &Location, kept: Range<usize>) -> Option<usize> {
        let len = self.root().at(location)?.array_len()?;
        let end = kept.end.min(len);
        self.change_array(location, |array, removed| {
            array.remove(end..len, |node| removed.add(node));
            array.remove(0..kept.start.min(end), |node| removed.add(node));
            array.len()
        })
    }

    /// Makes an array plain, or gives it a type that holds each of its elements exactly.
    pub fn set_element_type(&mut self, location: &Location, kind: Option<ElementType>) -> bool {
        let Some(old) = self.root().at(location).filter(|old| old.array_len().is_some()) else {
            return false;
        };
        let new = match kind {
            None if old.element_type().is_none() => return true,
            None => Array::plain(old.elements().map(Value::to_node)),
            Some(kind) => {
                let held = |item: Value<'_>| item.as_number().filter(|&number| kind.holds(number));
                match old.elements().map(held).collect::<Option<Vec<_>>>() {
                    Some(all) if !all.is_empty() => Array::Typed(TypedArray::new(kind, all)),
                    _ => return false,
                }
            }
        };
        self.change_array(location, |array, _| *array = new).is_some()
    }

    fn change_array<R>(
        &mut self,
        location: &Location,
        change: impl FnOnce(&mut Array, &mut Removed) -> R,
    ) -> Option<R> {
        self.root.change(location.segments(), |node| match node.open() {
            Node::Array(array) => Some(change(array, &mut self.removed)),
            _ => None,
        })?
    }
}

/// Whether `value` may lie `below` levels under `location`. Every recursion relies on this bound.
fn is_loadable(location: &Location, below: usize, value: Value<'_>) -> bool {
    let above = location.segments().len() + below;
    // Each level takes a byte at least, which spares most values the walk.
    above == 0
        || above + value.byte_len() <= MAX_LOADED_DEPTH
        || above + value.depth() <= MAX_LOADED_DEPTH
}

fn merge(node: &mut Node, patch: Value<'_>, removed: &mut Removed) {
    if patch.object_len().is_none() {
        return removed.replace(node, patch.to_node());
    }
    if node.value().object_len().is_none() {
        removed.replace(node, Node::object(Object::default()));
    }
    let Node::Object(object) = node.open() else { return };
    for (step, part) in patch.children() {
        let name = step.name();
        if part.content() == Content::Null {
            object.remove(name).into_iter().for_each(|old| removed.add(old));
            continue;
        }
        if object.get(name).is_none() {
            object.insert(name.into(), Node::null());
        }
        object.change(name, |member| merge(member, part, removed));
    }
    node.pack();
}

/// `steps` are in the order of changes. Returns how many children went.
fn remove_children<'a>(
    node: &mut Node,
    steps: impl DoubleEndedIterator<Item = Step<'a>>,
    removed: &mut Removed,
) -> usize {
    let before = node.value().children().len();
    match node.open() {
        Node::Object(object) => {
            let names = steps.filter(|step| matches!(step, Step::Name(_))).map(Step::name);
            names.filter_map(|name| object.remove(name)).for_each(|old| removed.add(old));
        }
        Node::Array(array) => {
            let index = |step| if let Step::Index(index) = step { Some(index) } else { None };
            let ascending: Vec<usize> = steps.rev().filter_map(index).collect();
            array.remove_each(&ascending, |old| removed.add(old));
        }
        _ => {}
    }
    before - node.value().children().len()
}
