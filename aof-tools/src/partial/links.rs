//! Which keys of a log were made from which others. The record is kept in a scratch file, as it
//! grows with the log and not with the keys that are wanted.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use amber_cli::{Failure, no_scratch};
use amber_resp::{parse_command, write_command};

use super::{Action, Scope, Write};
use crate::{Entry, Player};

const CHUNK_LEN: usize = 256 << 10;

const WRITTEN: u8 = b'w';
const SOURCE: u8 = b's';
const SOURCE_PREFIX: u8 = b'p';

/// A link is stored as a command whose words are each a role, a database and a name.
#[derive(Default)]
pub(crate) struct Links {
    swaps: BTreeSet<(u32, u32)>,
    file: Option<File>,
    stored_chunks: Vec<Range<u64>>,
    last_chunk: Vec<u8>,
    commands: usize,
}

impl Links {
    /// How many it has been played.
    pub(crate) fn commands(&self) -> usize {
        self.commands
    }

    pub(crate) fn note(&mut self, write: &Write<'_>) {
        if let Action::Swap(one, other) = write.action {
            self.swaps.insert((one, other));
        } else if write.links_keys() {
            let word = |role, db: u32, name| [&[role][..], &db.to_le_bytes(), name].concat();
            let written = write.written().map(|key| word(WRITTEN, key.db, key.name));
            let sources = write.sources().map(|key| word(SOURCE, key.db, key.name));
            let prefixes = write.source_prefixes().map(|it| word(SOURCE_PREFIX, write.db, it));
            let words = Vec::from_iter(written.chain(sources).chain(prefixes));
            write_command(&mut self.last_chunk, &words);
        }
    }

    /// Moves what was noted out of memory, once that is worth it.
    pub(crate) fn spill(&mut self) -> Result<(), Failure> {
        if self.last_chunk.len() < CHUNK_LEN {
            return Ok(());
        }
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile().map_err(no_scratch)?),
        };
        let start = self.stored_chunks.last().map_or(0, |chunk| chunk.end);
        file.write_all_at(&self.last_chunk, start).map_err(no_scratch)?;
        self.stored_chunks.push(start..start + self.last_chunk.len() as u64);
        self.last_chunk.clear();
        Ok(())
    }

    /// Widens the scope until it has all that any key in it was made from.
    pub(crate) fn add_sources(&self, scope: &mut Scope) -> Result<(), Failure> {
        // A chain of keys is followed in one pass, if that goes its way. Most go back in time.
        let mut is_backward = true;
        while self.widen(scope, is_backward).map_err(no_scratch)? {
            is_backward = !is_backward;
        }
        Ok(())
    }

    fn widen(&self, scope: &mut Scope, is_backward: bool) -> io::Result<bool> {
        let mut has_grown = false;
        for &(one, other) in &self.swaps {
            has_grown |= scope.add_swap(one, other);
        }
        for index in in_order(Vec::from_iter(0..=self.stored_chunks.len()), is_backward) {
            let chunk = self.chunk(index)?;
            for link in in_order(parse(&chunk)?, is_backward) {
                has_grown |= follow(&link, scope);
            }
        }
        Ok(has_grown)
    }

    fn chunk(&self, index: usize) -> io::Result<Vec<u8>> {
        let Some((file, range)) = self.file.as_ref().zip(self.stored_chunks.get(index)) else {
            return Ok(self.last_chunk.clone());
        };
        let mut chunk = vec![0; (range.end - range.start) as usize];
        file.read_exact_at(&mut chunk, range.start)?;
        Ok(chunk)
    }
}

impl Player for Links {
    fn commands(&mut self, entries: &[Entry<'_>]) -> Result<(), Failure> {
        self.commands += entries.len();
        entries.iter().for_each(|entry| Write::each_of(entry, |write| self.note(write)));
        self.spill()
    }
}

fn in_order<T>(mut items: Vec<T>, is_backward: bool) -> Vec<T> {
    if is_backward {
        items.reverse();
    }
    items
}

fn parse(mut chunk: &[u8]) -> io::Result<Vec<Vec<&[u8]>>> {
    let mut links = Vec::new();
    while !chunk.is_empty() {
        let mut words = Vec::new();
        let len = parse_command(chunk, &mut words).ok().flatten();
        chunk = &chunk[len.ok_or(io::ErrorKind::InvalidData)?..];
        links.push(words);
    }
    Ok(links)
}

/// Adds the link's sources if it writes to the scope, and tells whether any was new.
fn follow(link: &[&[u8]], scope: &mut Scope) -> bool {
    let keys = link.iter().filter_map(|word| {
        let (&[role, db @ ..], name) = word.split_first_chunk::<5>()?;
        Some((role, u32::from_le_bytes(db), name))
    });
    if !keys.clone().any(|(role, db, name)| role == WRITTEN && scope.contains(db, name)) {
        return false;
    }
    let mut has_grown = false;
    for (role, db, name) in keys {
        has_grown |= match role {
            SOURCE => scope.add(db, name),
            SOURCE_PREFIX => scope.add_prefix(name),
            _ => false,
        };
    }
    has_grown
}
