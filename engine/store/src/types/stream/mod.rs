//! Streams: entries in the order of their IDs, and the consumer groups that read them.

mod entries;
mod group;
mod node;
mod producers;
mod progress;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io::Write;

pub use amber_rdb::stream::{Entry, StreamId, Window};
use amber_rdb::{Part, ValueReader, ValueWriter, WriteError};
pub use entries::{Entries, Keep};
pub use group::{Consumer, Delivery, Group};
pub use node::fits_in_node;
pub use producers::Producers;
pub use progress::Progress;

use crate::compaction::{Compact, Cursor, MAX_COPIED_LEN, Relocate};
use crate::digest::Digest;
use crate::value::{Loaded, ValueType};
use crate::{Limits, Millis};

/// Counters stop here, as no command could put a higher one in the log, nor a reply show it.
pub const MAX_COUNT: u64 = i64::MAX as u64;

/// Unlike other collections, it stays when it is empty.
#[derive(Clone, Default)]
pub struct Stream(Box<StreamParts>);

/// They are separate fields, so that a group can change while entries are being read.
#[derive(Clone, Default)]
pub struct StreamParts {
    pub entries: Entries,
    pub groups: BTreeMap<Box<[u8]>, Group>,
    pub producers: Producers,
}

impl Stream {
    #[inline]
    pub fn parts(&self) -> &StreamParts {
        &self.0
    }

    #[inline]
    pub fn parts_mut(&mut self) -> &mut StreamParts {
        &mut self.0
    }

    pub(crate) fn has_idempotency(&self) -> bool {
        self.0.producers.is_in_use()
    }
}

impl StreamParts {
    /// Whether some group has yet to read the entry, or to acknowledge it.
    pub fn is_awaited(&self, id: StreamId) -> bool {
        let awaits =
            |group: &Group| group.progress.last_delivered < id || group.pending().contains_key(&id);
        self.groups.values().any(awaits)
    }
}

impl Compact for Stream {
    fn compact(&mut self, cursor: Cursor) -> Option<Cursor> {
        let StreamParts { entries, groups, .. } = self.parts_mut();
        // The groups have the second step to themselves, as copying them may take a while.
        match cursor {
            0 => self.0.relocate(),
            1 => {
                let lens = groups.values().map(Group::item_count).take(MAX_COPIED_LEN + 1);
                if lens.sum::<usize>() <= MAX_COPIED_LEN {
                    *groups = groups.clone();
                }
            }
            _ => return entries.compact(cursor - 2).map(|next| next + 2),
        }
        Some(cursor + 1)
    }
}

impl ValueType for Stream {
    fn size(&self) -> usize {
        self.0.entries.len()
    }

    fn encoding(&self) -> &'static str {
        "stream"
    }

    fn heap_bytes(&self, samples: usize) -> usize {
        let StreamParts { entries, groups, producers } = self.parts();
        let sizes = groups.iter().map(|(name, group)| name.len() + group.heap_bytes(samples));
        size_of::<StreamParts>()
            + entries.heap_bytes(samples)
            + super::estimate_total(sizes, groups.len(), samples)
            + producers.heap_bytes(samples)
    }

    /// Leaves out the idempotency state, which most RDB versions have no place for.
    fn digest(&self, digest: &mut Digest, _now: Millis) {
        self.0.entries.digest(digest);
        for (name, group) in &self.0.groups {
            digest.include(|digest| {
                digest.push(name);
                group.digest(digest);
            });
        }
    }

    fn save<W: Write>(&self, writer: ValueWriter<'_, W>) -> Result<(), WriteError> {
        let StreamParts { entries, groups, producers } = self.parts();
        let groups = Vec::from_iter(groups.iter().map(|(name, group)| group.saved(name)));
        let idempotency = producers.saved();
        let mut writer = writer.begin_stream(entries.node_count(), &groups, &idempotency)?;
        entries.nodes().try_for_each(|node| writer.push(node))?;
        writer.finish(&entries.meta(), &groups, &idempotency)
    }

    fn load(reader: &mut ValueReader<&[u8]>, _limits: &Limits) -> Loaded<Self> {
        let mut stream = Self::default();
        let StreamParts { entries, groups, producers } = stream.parts_mut();
        let offset = reader.offset();
        while let Some(part) = reader.next_part()? {
            match part {
                Part::StreamNode(node) => {
                    entries
                        .load_node(node)
                        .map_err(|cause| amber_rdb::Error::new(offset, cause))?;
                }
                Part::StreamMeta(meta) => {
                    entries.last_id = meta.last_id;
                    entries.max_deleted_id = meta.max_deleted_id;
                    entries.added = meta.entries_added.min(MAX_COUNT);
                }
                Part::StreamGroup(group) => {
                    groups.insert(group.name.as_slice().into(), Group::load(group));
                }
                _ => {}
            }
        }
        *producers = Producers::load(reader.stream_idempotency());
        producers.forget_old(entries.last_id);
        Ok(Some(stream))
    }
}
