//! Reading a stream, and checking that its pieces agree.

use std::collections::HashSet;

use super::strings::Span;
use super::{Input, Source, Strings};
use crate::format::value_type::{
    STREAM_ACTIVE_TIMES, STREAM_COUNTERS, STREAM_IDEMPOTENCY, STREAM_RELEASES,
};
use crate::listpack::ListpackRef;
use crate::stream::{
    Consumer, Group, Idempotency, Node, PendingEntry, Producer, StreamId, StreamMeta, Window,
};
use crate::{Error, Malformed};

/// What is known of the stream being read. Each type adds fields to the one before.
#[derive(Default)]
pub(super) struct StreamReader {
    value_type: u8,
    last_node: Option<StreamId>,
    live_count: u64,
    first_live: Option<StreamId>,
    last_live: Option<StreamId>,
    group_names: HashSet<Vec<u8>>,
    pub(super) meta: StreamMeta,
    pub(super) group: Group,
    pub(super) idempotency: Idempotency,
}

impl StreamReader {
    pub(super) fn new(value_type: u8) -> Self {
        Self { value_type, ..Self::default() }
    }

    /// Reads and checks a node; returns its ID and listpack.
    pub(super) fn node<S: Source>(
        &mut self,
        strings: &mut Strings<S>,
    ) -> Result<(StreamId, Span), Error> {
        let offset = strings.input.offset();
        let (id, listpack) = (strings.read()?, strings.read()?);
        let id = self.check_node(strings.blob(id), strings.blob(listpack));
        Ok((id.map_err(|cause| Error::new(offset, cause))?, listpack))
    }

    fn check_node(&mut self, id: &[u8], listpack: &[u8]) -> Result<StreamId, Malformed> {
        let id = id.try_into().map_err(|_| Malformed("a stream node's ID is not 16 bytes"))?;
        let id = StreamId::from_be_bytes(id);
        let mut ascending = self.last_node.replace(id) < Some(id);
        Node { id, listpack: ListpackRef::parse(listpack)? }.validate(|entry| {
            ascending &= entry >= id;
            ascending &= self.last_live.replace(entry) < Some(entry);
            self.first_live.get_or_insert(entry);
            self.live_count += 1;
        })?;
        if ascending { Ok(id) } else { Err(Malformed("a stream's entries are out of order")) }
    }

    pub(super) fn read_meta<S: Source>(&mut self, input: &mut Input<S>) -> Result<(), Error> {
        let meta = &mut self.meta;
        meta.length = input.length()?;
        meta.last_id = id(input)?;
        if self.value_type >= STREAM_COUNTERS {
            meta.first_id = id(input)?;
            meta.max_deleted_id = id(input)?;
            meta.entries_added = input.length()?;
        } else {
            meta.first_id = self.first_live.unwrap_or_default();
            meta.entries_added = meta.length;
        }
        Ok(())
    }

    /// Compares the counters with the nodes, all of which were read.
    pub(super) fn check_meta(&self) -> Result<(), Malformed> {
        if self.meta.length != self.live_count {
            return Err(Malformed("a stream's length is not the number of its entries"));
        }
        if self.last_live > Some(self.meta.last_id) {
            return Err(Malformed("a stream has an entry past its last ID"));
        }
        Ok(())
    }

    pub(super) fn read_group<S: Source>(&mut self, strings: &mut Strings<S>) -> Result<(), Error> {
        let offset = strings.input.offset();
        strings.read_into(&mut self.group.name)?;
        let input = &mut strings.input;
        self.group.last_delivered = id(input)?;
        self.group.entries_read = if self.value_type >= STREAM_COUNTERS {
            Some(input.length()?).filter(|&count| count != u64::MAX)
        } else {
            self.estimate_entries_read()
        };
        self.group.pending.clear();
        for _ in 0..input.length()? {
            let (id, delivered_at) = (raw_id(input)?, input.time()?);
            self.group.pending.push(PendingEntry { id, delivered_at, deliveries: input.length()? });
        }
        self.group.consumers.clear();
        for _ in 0..input.length()? {
            let consumer = self.read_consumer(strings)?;
            self.group.consumers.push(consumer);
        }
        if self.value_type >= STREAM_RELEASES {
            self.group.add_released(raw_ids(&mut strings.input)?);
        }
        self.check_group().map_err(|cause| Error::new(offset, cause))
    }

    fn read_consumer<S: Source>(&self, strings: &mut Strings<S>) -> Result<Consumer, Error> {
        let mut name = Vec::new();
        strings.read_into(&mut name)?;
        let input = &mut strings.input;
        let seen_at = input.time()?;
        let has_active_time = self.value_type >= STREAM_ACTIVE_TIMES;
        let active_at = if has_active_time { input.time()? } else { seen_at };
        Ok(Consumer { name, seen_at, active_at, pending: raw_ids(input)? })
    }

    /// A dump without counters knows of no deletions, so only the stream's two ends are certain.
    fn estimate_entries_read(&self) -> Option<u64> {
        let (meta, delivered) = (&self.meta, self.group.last_delivered);
        if meta.length == 0 || delivered == meta.last_id {
            Some(meta.length)
        } else {
            (delivered <= meta.first_id).then_some(u64::from(delivered == meta.first_id))
        }
    }

    fn check_group(&mut self) -> Result<(), Malformed> {
        let Group { name, pending, consumers, .. } = &mut self.group;
        if !self.group_names.insert(name.clone()) {
            return Err(Malformed("a stream's group is repeated"));
        }
        let mut names = HashSet::new();
        if !consumers.iter().all(|consumer| names.insert(&consumer.name)) {
            return Err(Malformed("a stream's consumer is repeated"));
        }
        pending.sort_unstable_by_key(|entry| entry.id);
        let mut owned = Vec::from_iter(consumers.iter().flat_map(|consumer| &consumer.pending));
        owned.sort_unstable();
        let distinct = owned.is_sorted_by(|left, right| left < right);
        if !distinct || !owned.into_iter().eq(pending.iter().map(|entry| &entry.id)) {
            return Err(Malformed("a group's pending entries are not those of its consumers"));
        }
        Ok(())
    }

    pub(super) fn read_idempotency<S: Source>(
        &mut self,
        strings: &mut Strings<S>,
    ) -> Result<(), Error> {
        if self.value_type < STREAM_IDEMPOTENCY {
            return Ok(());
        }
        let (seconds, keys) = (strings.input.length()?, strings.input.length()?);
        self.idempotency.window = Window { seconds, keys };
        for _ in 0..strings.input.length()? {
            let mut producer = Producer { name: Vec::new(), keys: Vec::new() };
            strings.read_into(&mut producer.name)?;
            for _ in 0..strings.input.length()? {
                let mut key = Vec::new();
                strings.read_into(&mut key)?;
                producer.keys.push((key, id(&mut strings.input)?));
            }
            self.idempotency.producers.push(producer);
        }
        let _counters = (strings.input.length()?, strings.input.length()?);
        Ok(())
    }
}

fn id<S: Source>(input: &mut Input<S>) -> Result<StreamId, Error> {
    Ok(StreamId { ms: input.length()?, seq: input.length()? })
}

fn raw_id<S: Source>(input: &mut Input<S>) -> Result<StreamId, Error> {
    input.array().map(StreamId::from_be_bytes)
}

fn raw_ids<S: Source>(input: &mut Input<S>) -> Result<Vec<StreamId>, Error> {
    (0..input.length()?).map(|_| raw_id(input)).collect()
}
