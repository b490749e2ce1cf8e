//! The last entries of the log, in memory. A member that lacks earlier ones is sent a snapshot.

use std::collections::VecDeque;

use amber_aof::{EntryId, MemberLog};
use bytes::Bytes;
use raft::eraftpb::{Entry, EntryType, Snapshot};
use raft::{GetEntriesContext, RaftState, Storage, StorageError};

use crate::roster::Roster;

pub(crate) struct Backlog {
    initial_state: RaftState,
    /// The entry before the first.
    before: EntryId,
    entries: VecDeque<Entry>,
    bytes: usize,
}

pub(crate) fn entry_with(id: EntryId, content: Bytes) -> Entry {
    let mut entry = Entry { term: id.term, index: id.index, ..Entry::default() };
    if Roster::is_entry(&content) {
        entry.entry_type = EntryType::EntryConfChange;
        entry.context = content;
    } else {
        entry.data = content;
    }
    entry
}

/// What its frame holds. The library has its own use for the data of a change of members.
pub(crate) fn content_of(entry: &Entry) -> &Bytes {
    if entry.entry_type == EntryType::EntryNormal { &entry.data } else { &entry.context }
}

pub(crate) fn id_of(entry: &Entry) -> EntryId {
    EntryId { term: entry.term, index: entry.index }
}

fn size_of(entry: &Entry) -> usize {
    size_of_val(entry) + content_of(entry).len()
}

impl Backlog {
    pub(crate) fn new(log: MemberLog, initial_state: RaftState) -> Self {
        let mut backlog =
            Self { initial_state, before: log.before, entries: VecDeque::new(), bytes: 0 };
        for stored in log.entries {
            backlog.push(entry_with(stored.id, stored.content.into()));
        }
        backlog
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn last(&self) -> EntryId {
        self.entries.back().map_or(self.before, id_of)
    }

    /// `index` is that of an entry here, or of the one before them.
    pub(crate) fn id_at(&self, index: u64) -> EntryId {
        self.after(index - 1)
            .next()
            .filter(|_| index > self.before.index)
            .map_or(self.before, id_of)
    }

    pub(crate) fn after(&self, index: u64) -> impl DoubleEndedIterator<Item = &Entry> {
        let skipped = index.saturating_sub(self.before.index).min(self.entries.len() as u64);
        self.entries.range(skipped as usize..)
    }

    /// It takes the place of the entries from its index on.
    pub(crate) fn push(&mut self, entry: Entry) {
        while let Some(replaced) = self.entries.pop_back_if(|last| last.index >= entry.index) {
            self.bytes -= size_of(&replaced);
        }
        self.bytes += size_of(&entry);
        self.entries.push_back(entry);
    }

    /// Drops the entries up to `unwanted`, and more while all take over `max_bytes`. It drops none
    /// after `limit`.
    pub(crate) fn trim(&mut self, unwanted: u64, max_bytes: usize, limit: u64) {
        loop {
            let is_full = self.bytes > max_bytes;
            let may_go =
                |entry: &mut Entry| entry.index <= limit && (entry.index <= unwanted || is_full);
            let Some(oldest) = self.entries.pop_front_if(may_go) else { break };
            self.bytes -= size_of(&oldest);
            self.before = id_of(&oldest);
        }
        if self.entries.capacity() > 4 * self.entries.len().max(1024) {
            self.entries.shrink_to(2 * self.entries.len());
        }
    }
}

impl Storage for Backlog {
    fn initial_state(&self) -> raft::Result<RaftState> {
        Ok(self.initial_state.clone())
    }

    fn entries(
        &self,
        low: u64,
        high: u64,
        max_size: impl Into<Option<u64>>,
        _: GetEntriesContext,
    ) -> raft::Result<Vec<Entry>> {
        if low <= self.before.index {
            return Err(StorageError::Compacted.into());
        }
        let max_size = max_size.into().unwrap_or(u64::MAX);
        let mut size = 0;
        let mut entries = Vec::new();
        for entry in self.after(low - 1).take_while(|entry| entry.index < high) {
            size += size_of(entry) as u64;
            if size > max_size && !entries.is_empty() {
                break;
            }
            entries.push(entry.clone());
        }
        Ok(entries)
    }

    fn term(&self, index: u64) -> raft::Result<u64> {
        if index < self.before.index {
            Err(StorageError::Compacted.into())
        } else if index > self.last().index {
            Err(StorageError::Unavailable.into())
        } else {
            Ok(self.id_at(index).term)
        }
    }

    fn first_index(&self) -> raft::Result<u64> {
        Ok(self.before.index + 1)
    }

    fn last_index(&self) -> raft::Result<u64> {
        Ok(self.last().index)
    }

    /// It has no data: its recipient is invited to fetch that.
    fn snapshot(&self, _: u64, _: u64) -> raft::Result<Snapshot> {
        let mut snapshot = Snapshot::default();
        snapshot.mut_metadata().index = self.before.index;
        snapshot.mut_metadata().term = self.before.term;
        Ok(snapshot)
    }
}
