//! Writing a stream. An older version leaves out the counters and times that it has no place for.

use std::borrow::Borrow;
use std::io::{self, Write};

use super::{Output, ValueWriter};
use crate::WriteError;
use crate::format::value_type::{
    STREAM, STREAM_ACTIVE_TIMES, STREAM_COUNTERS, STREAM_IDEMPOTENCY, STREAM_RELEASES,
};
use crate::stream::{Consumer, Group, Idempotency, Node, StreamId, StreamMeta};

impl<'a, W: Write> ValueWriter<'a, W> {
    /// Writes a stream from its nodes, in ascending order.
    pub fn stream<'n>(
        self,
        nodes: impl IntoIterator<Item = Node<'n>, IntoIter: ExactSizeIterator>,
        meta: &StreamMeta,
        groups: impl IntoIterator<Item: Borrow<Group>, IntoIter: ExactSizeIterator>,
    ) -> Result<(), WriteError> {
        let idempotency = &Idempotency::default();
        let nodes = nodes.into_iter();
        let mut stream = self.begin_stream(nodes.len(), &[], idempotency)?;
        for node in nodes {
            stream.push(node)?;
        }
        stream.finish(meta, groups, idempotency)
    }

    /// For nodes that no iterator can yield. `groups` and `idempotency` only decide the encoding.
    pub fn begin_stream(
        self,
        nodes: usize,
        groups: &[Group],
        idempotency: &Idempotency,
    ) -> Result<StreamWriter<'a, W>, WriteError> {
        let mut consumers = groups.iter().flat_map(|group| &group.consumers);
        let version = self.version();
        let value_type = match version.number() {
            ..=9 => STREAM,
            10 => STREAM_COUNTERS,
            _ if version.has_arrays() && consumers.any(Consumer::holds_released) => STREAM_RELEASES,
            _ if version.has_redis_8_state() && *idempotency != Idempotency::default() => {
                STREAM_IDEMPOTENCY
            }
            _ => STREAM_ACTIVE_TIMES,
        };
        let output = self.begin(value_type)?;
        output.length(nodes as u64);
        Ok(StreamWriter { output, value_type, left: nodes })
    }
}

/// Takes the announced number of nodes, in ascending order.
#[must_use = "a stream needs its nodes and counters"]
pub struct StreamWriter<'a, W> {
    output: &'a mut Output<W>,
    value_type: u8,
    left: usize,
}

impl<W: Write> StreamWriter<'_, W> {
    pub fn push(&mut self, node: Node<'_>) -> Result<(), WriteError> {
        self.left = self.left.checked_sub(1).ok_or(WriteError::Inconsistent)?;
        Ok(write_node(self.output, node)?)
    }

    pub fn finish(
        self,
        meta: &StreamMeta,
        groups: impl IntoIterator<Item: Borrow<Group>, IntoIter: ExactSizeIterator>,
        idempotency: &Idempotency,
    ) -> Result<(), WriteError> {
        let Self { output, value_type, left: 0 } = self else {
            return Err(WriteError::Inconsistent);
        };
        let groups = groups.into_iter();
        output.length(meta.length);
        write_id(output, meta.last_id);
        if value_type >= STREAM_COUNTERS {
            write_id(output, meta.first_id);
            write_id(output, meta.max_deleted_id);
            output.length(meta.entries_added);
        }
        output.length(groups.len() as u64);
        for group in groups {
            write_group(output, group.borrow(), value_type)?;
        }
        if value_type >= STREAM_IDEMPOTENCY {
            write_idempotency(output, idempotency)?;
        }
        Ok(())
    }
}

fn write_node<W: Write>(output: &mut Output<W>, node: Node<'_>) -> io::Result<()> {
    output.blob(&node.id.to_be_bytes())?;
    if node.listpack.is_portable() {
        output.blob(node.listpack.as_bytes())
    } else {
        // A stream has no plain encoding to fall back on.
        output.blob(&node.listpack.reencode(output.version.pads_trailers()))
    }
}

fn write_group<W: Write>(output: &mut Output<W>, group: &Group, value_type: u8) -> io::Result<()> {
    output.blob(&group.name)?;
    write_id(output, group.last_delivered);
    if value_type >= STREAM_COUNTERS {
        output.length(group.entries_read.unwrap_or(u64::MAX));
    }
    output.length(group.pending.len() as u64);
    for entry in &group.pending {
        output.array(entry.id.to_be_bytes());
        output.array(entry.delivered_at.to_le_bytes());
        output.length(entry.deliveries);
    }
    let (released, consumers): (Vec<_>, Vec<_>) = (group.consumers.iter())
        .partition(|consumer| value_type >= STREAM_RELEASES && consumer.holds_released());
    output.length(consumers.len() as u64);
    for consumer in consumers {
        output.blob(&consumer.name)?;
        output.array(consumer.seen_at.to_le_bytes());
        if value_type >= STREAM_ACTIVE_TIMES {
            output.array(consumer.active_at.to_le_bytes());
        }
        write_raw_ids(output, &consumer.pending);
    }
    if value_type >= STREAM_RELEASES {
        let ids = released.iter().flat_map(|holder| &holder.pending);
        write_raw_ids(output, &Vec::from_iter(ids.copied()));
    }
    Ok(())
}

fn write_raw_ids<W: Write>(output: &mut Output<W>, ids: &[StreamId]) {
    output.length(ids.len() as u64);
    ids.iter().for_each(|id| output.array(id.to_be_bytes()));
}

fn write_idempotency<W: Write>(output: &mut Output<W>, state: &Idempotency) -> io::Result<()> {
    output.length(state.window.seconds);
    output.length(state.window.keys);
    output.length(state.producers.len() as u64);
    for producer in &state.producers {
        output.blob(&producer.name)?;
        output.length(producer.keys.len() as u64);
        for (key, id) in &producer.keys {
            output.blob(key)?;
            write_id(output, *id);
        }
    }
    // Statistics, which we do not keep: the keys ever added, and the duplicates.
    output.length(state.producers.iter().map(|producer| producer.keys.len() as u64).sum());
    output.length(0);
    Ok(())
}

fn write_id<W: Write>(output: &mut Output<W>, id: StreamId) {
    output.length(id.ms);
    output.length(id.seq);
}
