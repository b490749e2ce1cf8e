//! The one place in a document that a path has led to.

use std::cmp::{Ordering, Reverse};

use super::small_bytes::SmallBytes;

/// From a container to one of its children.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step<'a> {
    /// In UTF-8.
    Name(&'a [u8]),
    Index(usize),
}

impl<'a> Step<'a> {
    /// Empty for an index.
    pub fn name(self) -> &'a [u8] {
        if let Self::Name(name) = self { name } else { &[] }
    }

    /// Names ascend. Indexes descend after them, and so do names that read as one.
    fn rank(self) -> (Option<Reverse<usize>>, &'a [u8]) {
        let number = match self {
            Self::Index(index) => Some(index),
            Self::Name(name) => str::from_utf8(name).ok().and_then(|name| name.parse().ok()),
        };
        (number.map(Reverse), self.name())
    }
}

/// A [`Step`] that owns its name.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Segment {
    Name(SmallBytes),
    Index(usize),
}

impl Segment {
    pub(super) fn as_step(&self) -> Step<'_> {
        match self {
            Self::Name(name) => Step::Name(name),
            Self::Index(index) => Step::Index(*index),
        }
    }
}

/// The default is the root.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Location(Vec<Segment>);

impl<'a> FromIterator<Step<'a>> for Location {
    fn from_iter<I: IntoIterator<Item = Step<'a>>>(steps: I) -> Self {
        let owned = |step| match step {
            Step::Name(name) => Segment::Name(name.into()),
            Step::Index(index) => Segment::Index(index),
        };
        Self(steps.into_iter().map(owned).collect())
    }
}

impl Location {
    pub fn steps(&self) -> impl ExactSizeIterator<Item = Step<'_>> {
        self.0.iter().map(Segment::as_step)
    }

    /// Whether a value in which `depth` containers nest may be written here.
    pub fn has_room_for(&self, depth: usize) -> bool {
        depth == 0 || self.0.len() + depth <= super::MAX_DEPTH
    }

    /// A path that leads here and nowhere else, in any version of Redis.
    pub fn to_path(&self) -> Vec<u8> {
        let mut path = b"$".to_vec();
        for step in self.steps() {
            match step {
                Step::Index(index) => path.extend(format!("[{index}]").bytes()),
                Step::Name(name) => {
                    path.extend(b"[\"");
                    for &byte in name {
                        if matches!(byte, b'"' | b'\\') {
                            path.push(b'\\');
                        }
                        path.push(byte);
                    }
                    path.extend(b"\"]");
                }
            }
        }
        path
    }

    /// The order in which no change moves a place that is still to come: what is inside another
    /// goes first, and so do later elements. Among members it is Redis's, as removals reorder them.
    pub fn change_order(&self, other: &Self) -> Ordering {
        change_order(&self.0, &other.0)
    }

    /// Leaves those that lie inside no other, in [`Self::change_order`]. Repeats stay.
    pub fn keep_outermost(locations: &mut Vec<Self>) {
        locations.sort_by(|left, right| right.change_order(left));
        locations.dedup_by(|next, kept| next.0.len() > kept.0.len() && next.0.starts_with(&kept.0));
        locations.reverse();
    }

    pub(super) fn segments(&self) -> &[Segment] {
        &self.0
    }

    /// For the root, the root.
    pub(super) fn parent(&self) -> &[Segment] {
        &self.0[..self.0.len().saturating_sub(1)]
    }

    pub(super) fn last(&self) -> Option<Step<'_>> {
        self.0.last().map(Segment::as_step)
    }
}

pub(super) fn change_order(left: &[Segment], right: &[Segment]) -> Ordering {
    match left.iter().zip(right).find(|(left, right)| left != right) {
        Some((left, right)) => left.as_step().rank().cmp(&right.as_step().rank()),
        None => right.len().cmp(&left.len()),
    }
}
