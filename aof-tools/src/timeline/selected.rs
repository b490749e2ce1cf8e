//! The commands that a selection has found, and the report on those that were left out.

use std::collections::BTreeMap;
use std::fmt;

use amber_text::Counted;
use serde::Serialize;

use super::{CommandId, FileTag};

/// A set of writes. It never has a `MULTI` or `EXEC`, or a command of a base.
#[derive(Debug, Clone, Default)]
pub struct Selected {
    /// Sorted, and never empty.
    offsets: BTreeMap<FileTag, Vec<u64>>,
    pub(crate) split_transactions: u64,
}

impl Selected {
    pub fn contains(&self, id: CommandId) -> bool {
        self.offsets.get(&id.file).is_some_and(|offsets| offsets.binary_search(&id.offset).is_ok())
    }

    pub fn count(&self) -> u64 {
        self.offsets.values().map(|offsets| offsets.len() as u64).sum()
    }

    /// How many transactions it has only a part of.
    pub fn split_transactions(&self) -> u64 {
        self.split_transactions
    }

    /// It is quickest in the log's order.
    pub fn insert(&mut self, id: CommandId) {
        let offsets = self.offsets.entry(id.file).or_default();
        if let Err(place) = offsets.binary_search(&id.offset) {
            offsets.insert(place, id.offset);
        }
    }

    /// File by file, though not in the files' order.
    pub fn ids(&self) -> impl Iterator<Item = CommandId> {
        let files = self.offsets.iter();
        files.flat_map(|(&file, all)| all.iter().map(move |&offset| CommandId { file, offset }))
    }

    pub(super) fn first_of_each_file(&self) -> impl Iterator<Item = CommandId> {
        self.offsets.iter().map(|(&file, offsets)| CommandId { file, offset: offsets[0] })
    }
}

/// The commands that were left out. As text, it is whole lines.
#[derive(Debug, Default, Serialize)]
pub struct Skipped {
    /// In their order: each that was named by its id, and the first of a selection.
    #[serde(rename = "skipped")]
    pub(super) described: Vec<String>,
    #[serde(rename = "skipped_count")]
    pub(super) count: u64,
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.described.iter().try_for_each(|command| writeln!(f, "Skipped {command}."))?;
        match self.count - self.described.len() as u64 {
            0 => Ok(()),
            more => writeln!(f, "Skipped {}.", Counted(more, "more command")),
        }
    }
}
