//! The requests that one client has sent together, which run under one hold of the lock.

use std::ops::Range;

use amber_store::Store;

use crate::args::Args;
use crate::input_block::InputBlock;
use crate::registry;
use crate::table::Command;

/// More prefetched keys than this would push each other out of the cache.
pub(crate) const MAX_REQUESTS: usize = 64;

#[derive(Default)]
pub struct Batch<'a> {
    words: Vec<&'a [u8]>,
    requests: Vec<(Range<usize>, Option<&'static Command>)>,
    pub(crate) input_block: InputBlock,
}

impl<'a> Batch<'a> {
    pub const MAX_REQUESTS: usize = MAX_REQUESTS;

    /// With room for about as many requests as `input_len` bytes hold.
    #[inline]
    pub fn for_input(input_len: usize) -> Self {
        let requests = (input_len / 32 + 1).min(MAX_REQUESTS);
        Self {
            words: Vec::with_capacity(requests * 4),
            requests: Vec::with_capacity(requests),
            input_block: InputBlock::default(),
        }
    }

    /// Lets a large value stay in the memory that the words lie in.
    pub fn give_away(&mut self, input_block: InputBlock) {
        self.input_block = input_block;
    }

    /// Where the words of the next request are to be appended.
    #[inline]
    pub fn words(&mut self) -> &mut Vec<&'a [u8]> {
        &mut self.words
    }

    /// Makes a request of the words that were appended. One with no words is ignored when run.
    #[inline]
    pub fn end_request(&mut self) {
        let words = self.requests.last().map_or(0, |(words, _)| words.end)..self.words.len();
        let command = registry::table().find(&self.words[words.clone()]);
        self.requests.push((words, command));
    }

    #[inline]
    pub fn request_count(&self) -> usize {
        self.requests.len()
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.requests.len() >= MAX_REQUESTS
    }

    #[inline]
    pub(crate) fn requests(&self) -> impl Iterator<Item = (Option<&'static Command>, Args<'_>)> {
        self.requests.iter().map(|(words, command)| (*command, &self.words[words.clone()]))
    }

    /// Overlaps the cache misses of all the requests' first keys.
    pub(crate) fn prefetch(&self, store: &Store, db: usize) {
        if self.requests.len() > 1 {
            let mut slots = [None; MAX_REQUESTS];
            for (slot, (command, args)) in slots.iter_mut().zip(self.requests()) {
                *slot = first_key(command, args).map(|key| store.prefetch_slot(db, key));
            }
            slots.into_iter().flatten().for_each(|slot| store.prefetch_entry(slot));
        }
    }
}

/// The key that is worth prefetching for a request.
#[inline]
pub(crate) fn first_key<'a>(command: Option<&Command>, args: Args<'a>) -> Option<&'a [u8]> {
    let index = command.map(|command| command.first_key).filter(|&index| index > 0)?;
    args.get(index).copied()
}
