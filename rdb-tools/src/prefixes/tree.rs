//! Figures by prefix, in bounded memory.
//!
//! Where a prefix has too many names under it, or the tree too many nodes, the light names are
//! merged into `*`. So nothing is lost, and a prefix's figures are the sum of those within it.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::AddAssign;

use amber_text::Escaped;

use super::labels::labels;
use super::prefix::Prefix;
use crate::Tally;

/// More names than this under one prefix are taken for ids.
const MOST_NAMES: usize = 1000;
const MOST_NODES: usize = 50_000;
/// A name outlasts a merge if it has over one part in this many of the weight.
const NOTABLE_FRACTION: u64 = 250;

/// What is added up for each prefix.
pub(crate) trait Figures: Copy + Default + AddAssign {
    fn weight(&self) -> u64;

    /// Whether a name with these figures outlasts a merge.
    fn is_notable_in(&self, whole: &Self) -> bool {
        self.weight() > whole.weight() / NOTABLE_FRACTION
    }
}

impl Figures for Tally {
    fn weight(&self) -> u64 {
        self.bytes
    }
}

#[derive(Default)]
pub(crate) struct Tree<T> {
    root: Node<T>,
    /// At least as many as there are.
    nodes: usize,
    label: Vec<u8>,
}

#[derive(Default)]
struct Node<T> {
    figures: T,
    separator: Option<u8>,
    /// Whether it was made after a merge that may have taken its earlier keys.
    is_late: bool,
    has_merged: bool,
    is_crowded: bool,
    children: HashMap<Box<[u8]>, Node<T>, Hasher>,
}

type Hasher = std::hash::BuildHasherDefault<ahash::AHasher>;

impl<T: Figures> Tree<T> {
    pub(crate) fn add(&mut self, key: &[u8], figures: T) {
        let mut node = &mut self.root;
        node.figures += figures;
        for label in labels(key) {
            label.spell(&mut self.label);
            if !node.children.contains_key(&*self.label) {
                if node.children.len() >= MOST_NAMES {
                    node.is_crowded = true;
                    node.merge_light_names(node.figures);
                }
                let (separator, is_late) = (label.separator, node.has_merged);
                let child = Node { separator, is_late, ..Node::default() };
                node.children.insert(self.label[..].into(), child);
                self.nodes += 1;
            }
            node = node.children.get_mut(&*self.label).expect("it was just put there");
            node.figures += figures;
        }
        if self.nodes > MOST_NODES {
            if self.root.count() > MOST_NODES / 2 {
                self.root.thin_out(self.root.figures);
            }
            self.nodes = self.root.count();
        }
    }

    /// The root, whose prefix is empty.
    pub(crate) fn finish(self) -> Prefix<T> {
        self.root.into_prefix(Vec::new(), true)
    }
}

impl<T: Figures> Node<T> {
    fn count(&self) -> usize {
        1 + self.children.values().map(Self::count).sum::<usize>()
    }

    fn merge_light_names(&mut self, whole: T) {
        let is_light = |label: &[u8], child: &Self| {
            !child.figures.is_notable_in(&whole) && *label != *wildcard(child.separator)
        };
        let light = Vec::from_iter(self.children.extract_if(|label, child| is_light(label, child)));
        for (_, child) in light {
            self.has_merged = true;
            self.adopt(wildcard(child.separator), child);
        }
    }

    fn adopt(&mut self, label: Box<[u8]>, other: Self) {
        let blank = || Self { separator: other.separator, ..Self::default() };
        let child = self.children.entry(label).or_insert_with(blank);
        child.figures += other.figures;
        child.has_merged |= other.has_merged;
        other.children.into_iter().for_each(|(label, inner)| child.adopt(label, inner));
    }

    fn thin_out(&mut self, whole: T) {
        self.merge_light_names(whole);
        self.children.shrink_to_fit();
        self.children.values_mut().for_each(|child| child.thin_out(whole));
    }

    fn into_prefix(mut self, prefix: Vec<u8>, exact: bool) -> Prefix<T> {
        if self.is_crowded || self.children.len() > MOST_NAMES {
            self.merge_light_names(self.figures);
        }
        let mut within = Vec::from_iter(self.children.into_iter().map(|(label, child)| {
            let exact = exact && (!child.is_late || label == wildcard(child.separator));
            let mut inner = child.into_prefix([&prefix[..], &label].concat(), exact);
            // A prefix with one way to go on says nothing of its own.
            if inner.within.len() == 1 { inner.within.remove(0) } else { inner }
        }));
        within.sort_by_cached_key(|inner| (Reverse(inner.figures.weight()), inner.prefix.clone()));
        Prefix { prefix: Escaped(prefix), figures: self.figures, exact, within, others: None }
    }
}

fn wildcard(separator: Option<u8>) -> Box<[u8]> {
    [b'*'].into_iter().chain(separator).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A name that does not look like an id.
    fn name(number: usize) -> String {
        number.to_string().bytes().map(|digit| char::from(digit - b'0' + b'g')).collect()
    }

    #[test]
    fn many_names_are_merged_and_a_heavy_latecomer_stands_out() {
        let mut tree = Tree::default();
        for number in 0..5000 {
            tree.add(format!("user:{}:cart", name(number)).as_bytes(), Tally::one(20));
            tree.add(format!("user:{}:name", name(number)).as_bytes(), Tally::one(10));
        }
        tree.add(b"user:admin:log", Tally::one(9000));
        let mut rows = Vec::new();
        tree.finish().walk(&mut |row| {
            rows.push(format!("{} {} {} {}", row.depth, row.name, row.figures.keys, row.exact));
        });
        let want = [
            "0 user: 10001 true",
            "1 user:*: 10000 true",
            "2 user:*:cart 5000 true",
            "2 user:*:name 5000 true",
            "1 user:admin:log 1 false",
        ];
        assert_eq!(rows, want);
    }

    #[test]
    fn a_bushy_tree_stays_bounded_and_adds_up() {
        let mut tree = Tree::default();
        for number in 0..100_000 {
            let key = [number % 500, number / 500, number].map(name).join(":");
            tree.add(key.as_bytes(), Tally::one(1));
            assert!(number % 5000 > 0 || tree.root.count() <= MOST_NODES + 1);
        }
        fn in_leaves(prefix: &Prefix<Tally>) -> u64 {
            match &prefix.within[..] {
                [] => prefix.figures.keys,
                within => within.iter().map(in_leaves).sum(),
            }
        }
        assert_eq!(in_leaves(&tree.finish()), 100_000);
    }
}
