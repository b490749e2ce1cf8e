//! An open object: its members in order, and an index of their names once they are many.

use std::hash::{BuildHasher, RandomState};

use hashbrown::HashTable;

use super::node::Node;
use super::small_bytes::SmallBytes;
use crate::compaction::Relocate;

const MAX_UNINDEXED: usize = 32;

type Member = (SmallBytes, Node);

#[derive(Default)]
pub(super) struct Object {
    members: Vec<Member>,
    index: Option<Box<Index>>,
    /// The sum of the members' heap bytes.
    held: usize,
}

#[derive(Clone, Default)]
struct Index {
    positions: HashTable<usize>,
    hasher: RandomState,
}

impl Index {
    fn of(members: &[Member]) -> Option<Box<Self>> {
        (members.len() > MAX_UNINDEXED).then(|| {
            let positions = HashTable::with_capacity(members.len());
            let mut index = Box::new(Self { positions, hasher: RandomState::new() });
            (0..members.len()).for_each(|position| index.add(members, position));
            index
        })
    }

    fn hash(&self, name: &[u8]) -> u64 {
        self.hasher.hash_one(name)
    }

    fn add(&mut self, members: &[Member], position: usize) {
        let hash = |position: &usize| self.hasher.hash_one(&*members[*position].0);
        self.positions.insert_unique(hash(&position), position, hash);
    }

    fn remove(&mut self, members: &[Member], position: usize) {
        let hash = self.hash(&members[position].0);
        if let Ok(entry) = self.positions.find_entry(hash, |&other| other == position) {
            entry.remove();
        }
    }
}

impl Clone for Object {
    /// Counts anew, as copies have no spare capacity.
    fn clone(&self) -> Self {
        let members = self.members.clone();
        let held = members.iter().map(|(name, node)| name.heap_bytes() + node.heap_bytes()).sum();
        Self { members, index: self.index.clone(), held }
    }
}

impl Object {
    pub(super) fn members(&self) -> &[Member] {
        &self.members
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let of_index = |index: &Index| size_of::<Index>() + index.positions.allocation_size();
        self.members.capacity() * size_of::<Member>()
            + self.index.as_deref().map_or(0, of_index)
            + self.held
    }

    pub(super) fn get(&self, name: &[u8]) -> Option<&Node> {
        Some(&self.members[self.position(name)?].1)
    }

    /// A member of that name keeps its place, and its old value is returned.
    pub(super) fn insert(&mut self, name: SmallBytes, node: Node) -> Option<Node> {
        if let Some(position) = self.position(&name) {
            let old = &mut self.members[position].1;
            return Some(old.counted_in(&mut self.held, |old| std::mem::replace(old, node)));
        }
        self.held += name.heap_bytes() + node.heap_bytes();
        self.members.push((name, node));
        match &mut self.index {
            Some(index) => index.add(&self.members, self.members.len() - 1),
            None => self.index = Index::of(&self.members),
        }
        None
    }

    pub(super) fn change<R>(
        &mut self,
        name: &[u8],
        change: impl FnOnce(&mut Node) -> R,
    ) -> Option<R> {
        let position = self.position(name)?;
        Some(self.members[position].1.counted_in(&mut self.held, change))
    }

    /// The last member takes its place, as in Redis.
    pub(super) fn remove(&mut self, name: &[u8]) -> Option<Node> {
        let position = self.position(name)?;
        let last = self.members.len() - 1;
        if let Some(index) = &mut self.index {
            index.remove(&self.members, position);
            index.remove(&self.members, last);
        }
        let (name, node) = self.members.swap_remove(position);
        self.held -= name.heap_bytes() + node.heap_bytes();
        if self.members.len() < self.members.capacity() / 4 {
            self.members.shrink_to_fit();
            self.index = Index::of(&self.members);
        } else if let Some(index) = self.index.as_mut().filter(|_| position < last) {
            index.add(&self.members, position);
        }
        Some(node)
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.members.shrink_to_fit();
    }

    /// Relocates a member's name, and lends its value for the same.
    pub(super) fn relocate_member(&mut self, position: usize) -> Option<&mut Node> {
        let (name, node) = self.members.get_mut(position)?;
        name.relocate();
        Some(node)
    }

    fn position(&self, name: &[u8]) -> Option<usize> {
        let is_named = |position: &usize| *self.members[*position].0 == *name;
        match &self.index {
            Some(index) => index.positions.find(index.hash(name), is_named).copied(),
            None => (0..self.members.len()).find(is_named),
        }
    }
}

impl Relocate for Object {
    fn relocate(&mut self) {
        self.members.relocate();
        if let Some(index) = &mut self.index {
            index.relocate();
        }
    }
}
