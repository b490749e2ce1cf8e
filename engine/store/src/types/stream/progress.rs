//! How far a group has read. Counting its entries is cheap only where none were deleted.

use super::{Entries, StreamId};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Progress {
    pub last_delivered: StreamId,
    /// How many of the entries ever added are at or before `last_delivered`, if that is known.
    pub entries_read: Option<u64>,
}

impl Progress {
    /// Moves on to `id`, the first entry after `last_delivered`.
    pub fn advance(&mut self, id: StreamId, entries: &Entries) {
        self.entries_read = match self.counted(entries) {
            Some(read) => Some(read + 1),
            None => position(id, entries),
        };
        self.move_to(id, entries);
    }

    /// Keeps `entries_read`, but no higher than the entries ever added, as a replay would.
    pub fn move_to(&mut self, id: StreamId, entries: &Entries) {
        self.last_delivered = id;
        self.entries_read = self.entries_read.map(|read| read.min(entries.added));
    }

    /// How many entries wait to be delivered, if that is known.
    pub fn lag(&self, entries: &Entries) -> Option<i64> {
        let first = entries.first_id();
        if entries.is_empty() || self.last_delivered.max(entries.max_deleted_id) < first {
            return Some(entries.len() as i64);
        }
        let read = self.counted(entries).or_else(|| position(self.last_delivered, entries))?;
        Some(entries.added.wrapping_sub(read) as i64)
    }

    /// `entries_read`, unless an entry that is still to come may have gone.
    fn counted(&self, entries: &Entries) -> Option<u64> {
        let deleted = entries.max_deleted_id;
        let has_gap_ahead = deleted != StreamId::ZERO && deleted >= self.last_delivered;
        self.entries_read.filter(|_| !has_gap_ahead && self.last_delivered >= entries.first_id())
    }
}

/// How many of the entries ever added are at or before `id`, where the counters tell.
fn position(id: StreamId, entries: &Entries) -> Option<u64> {
    if id == entries.last_id {
        return Some(entries.added);
    }
    let first = entries.first_id();
    let trimmed = entries.added.saturating_sub(entries.len() as u64);
    (id <= first && entries.max_deleted_id < first).then_some(trimmed + u64::from(id == first))
}
