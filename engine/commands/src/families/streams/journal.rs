//! What the log gets for commands that depend on the time, on the layout of nodes, or on a server
//! newer than Redis 7.2.

use amber_store::Millis;
use amber_store::types::stream::{Progress, StreamId};

use super::ids::IdText;
use crate::effects::CommandLog;

/// The effects on one group.
pub(super) struct Journal<'a> {
    pub(super) log: &'a mut CommandLog,
    pub(super) key: &'a [u8],
    pub(super) group: &'a [u8],
}

impl Journal<'_> {
    pub(super) fn consumer_added(&mut self, consumer: &[u8]) {
        self.log.instead(&[b"XGROUP", b"CREATECONSUMER", self.key, self.group, consumer]);
    }

    pub(super) fn progressed(&mut self, progress: Progress) {
        let (id, mut digits) = (IdText::new(progress.last_delivered), itoa::Buffer::new());
        let read = progress.entries_read.map_or("-1", |read| digits.format(read));
        let Self { key, group, .. } = *self;
        let words =
            [b"XGROUP", &b"SETID"[..], key, group, id.as_ref(), b"ENTRIESREAD", read.as_ref()];
        self.log.instead(&words);
    }

    /// `entries` are live, and each comes with its number of deliveries.
    pub(super) fn delivered(&mut self, consumer: &[u8], at: Millis, entries: &[(StreamId, u64)]) {
        self.claimed(consumer, b"0", at, entries);
    }

    /// The same for entries that now have no consumer. Any Redis takes this as a claim by the
    /// consumer "", and the negative idle time, which no other effect has, tells us otherwise.
    pub(super) fn released(&mut self, entries: &[(StreamId, u64)]) {
        self.claimed(b"", b"-1", 0, entries);
    }

    fn claimed(
        &mut self,
        consumer: &[u8],
        min_idle: &[u8],
        at: Millis,
        entries: &[(StreamId, u64)],
    ) {
        const IDS_PER_COMMAND: usize = 1024;
        let (mut at_digits, mut count_digits) = (itoa::Buffer::new(), itoa::Buffer::new());
        let at = at_digits.format(at).as_bytes();
        let alike = entries.chunk_by(|left, right| left.1 == right.1);
        for batch in alike.flat_map(|run| run.chunks(IDS_PER_COMMAND)) {
            let ids = Vec::from_iter(batch.iter().map(|&(id, _)| IdText::new(id)));
            let count = count_digits.format(batch[0].1).as_bytes();
            let mut words = vec![b"XCLAIM", self.key, self.group, consumer, min_idle];
            words.extend(ids.iter().map(IdText::as_ref));
            words.extend([b"TIME", at, b"RETRYCOUNT", count, b"FORCE", b"JUSTID"]);
            self.log.instead(&words);
        }
    }

    pub(super) fn acknowledged(&mut self, ids: &[StreamId]) {
        self.log.instead_in_batches(&[b"XACK", self.key, self.group], &texts(ids));
    }
}

pub(super) fn deleted(log: &mut CommandLog, key: &[u8], ids: &[StreamId]) {
    log.instead_in_batches(&[b"XDEL", key], &texts(ids));
}

pub(super) fn trimmed_to(log: &mut CommandLog, key: &[u8], len: usize) {
    log.instead(&[b"XTRIM", key, b"MAXLEN", itoa::Buffer::new().format(len).as_bytes()]);
}

fn texts(ids: &[StreamId]) -> Vec<IdText> {
    ids.iter().copied().map(IdText::new).collect()
}
