//! The stream that replicas are sent, and its last bytes, from which they can resume.

use std::collections::VecDeque;

use amber_resp::{HistoryId, Position, write_command};

/// What fills the feed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    /// The data has no history that another server shares, so replication costs it nothing.
    Nothing,
    Effects,
    /// The primary's own bytes, so that offsets agree all down a chain.
    Primary,
}

#[derive(Debug)]
pub(crate) struct Feed {
    pub(crate) source: Source,
    pub(crate) id: HistoryId,
    /// The history that this one branched from, and the last offset that they share.
    pub(crate) former: Option<(HistoryId, u64)>,
    /// This server has begun the history, and has told no replica of it.
    pub(super) is_private: bool,
    pub(crate) end: u64,
    pub(crate) db: usize,
    /// A replica that begins here may not know the database.
    pub(crate) must_select: bool,
    backlog: VecDeque<u8>,
}

impl Default for Feed {
    fn default() -> Self {
        Self::at(Source::Nothing, Position { id: new_id(), offset: 0, db: 0 })
    }
}

pub(super) fn new_id() -> HistoryId {
    HistoryId::from_random(fastrand::u128(..), fastrand::u32(..))
}

impl Feed {
    pub(super) fn at(source: Source, Position { id, offset: end, db }: Position) -> Self {
        let (db, backlog) = (db as usize, VecDeque::new());
        Self { source, id, former: None, is_private: false, end, db, must_select: true, backlog }
    }

    #[inline]
    pub(crate) fn position(&self) -> Option<Position> {
        let position = || Position { id: self.id, offset: self.end, db: self.db as u32 };
        (self.source != Source::Nothing).then(position)
    }

    /// The offset before the first byte that is kept.
    pub(super) fn start(&self) -> u64 {
        self.end - self.backlog.len() as u64
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.backlog.capacity()
    }

    /// What follows belongs to `id`.
    pub(super) fn branch(&mut self, id: HistoryId) {
        self.former = Some((std::mem::replace(&mut self.id, id), self.end));
    }

    /// Whether a replica that holds `offset` bytes of `id` can be sent just the rest.
    pub(super) fn continues(&self, id: HistoryId, offset: u64) -> bool {
        let is_shared = self.former.is_some_and(|(former, end)| former == id && offset <= end);
        self.source != Source::Nothing
            && (id == self.id || is_shared)
            && (self.start()..=self.end).contains(&offset)
    }

    /// Adds effects that begin in one database, and may end in another.
    #[inline]
    pub(crate) fn push_effects(&mut self, commands: &[u8], first_db: usize, last_db: usize) {
        if std::mem::take(&mut self.must_select) || self.db != first_db {
            self.push_command(&["SELECT", itoa::Buffer::new().format(first_db)]);
        }
        self.push(commands);
        self.db = last_db;
    }

    pub(super) fn push_command(&mut self, words: &[&str]) {
        let mut command = Vec::new();
        write_command(&mut command, words);
        self.push(&command);
    }

    #[inline]
    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.backlog.extend(bytes);
        self.end += bytes.len() as u64;
    }

    pub(super) fn copy_from(&self, offset: u64, to: &mut Vec<u8>) {
        let (skipped, (older, newer)) =
            ((offset - self.start()) as usize, self.backlog.as_slices());
        to.extend_from_slice(older.get(skipped..).unwrap_or_default());
        to.extend_from_slice(&newer[skipped.saturating_sub(older.len())..]);
    }

    /// Every replica must have been handed all of it.
    pub(super) fn trim(&mut self, kept: usize) {
        self.backlog.drain(..self.backlog.len().saturating_sub(kept));
        if self.backlog.capacity() / 4 > kept.max(1 << 20) {
            self.backlog.shrink_to_fit();
        }
    }
}
