//! A stream as commands.
//!
//! `XCLAIM` makes only an existing entry pending. A pending entry that was deleted therefore gets a
//! stand-in, which is added in its place, claimed and removed. Groups follow the entries in a dump,
//! so the value is read twice.

use std::io;

use super::CommandSink;
use crate::stream::{Group, Idempotency, StreamId, StreamMeta};
use crate::{CopyError, Element, Part, RawValue, Version};

pub(super) fn has_idempotency(value: RawValue<'_>) -> Result<bool, CopyError> {
    let mut reader = value.read()?;
    while reader.next_part()?.is_some() {}
    Ok(*reader.stream_idempotency() != Idempotency::default())
}

pub(super) fn export<C: CommandSink>(
    commands: &mut C,
    key: &[u8],
    value: RawValue<'_>,
) -> Result<(), CopyError> {
    let (mut meta, mut groups) = (StreamMeta::default(), Vec::new());
    let mut reader = value.read()?;
    while let Some(part) = reader.next_part()? {
        match part {
            Part::StreamMeta(found) => meta = *found,
            Part::StreamGroup(group) => groups.push(group.clone()),
            _ => {}
        }
    }
    commands.send(&[b"DEL", key])?;
    let mut stream = Stream { commands, key, first_entry: None, stand_ins: Vec::new() };
    stream.add_entries(value, &groups)?;
    for group in &groups {
        stream.add_group(group)?;
    }
    stream.remove_stand_ins()?;
    // The dump of a server before 7.0 has no counters, and its export suits such a server.
    if value.version().number() < Version::REDIS_7_0.number() {
        return Ok(stream.commands.send(&[b"XSETID", key, &text(meta.last_id)])?);
    }
    Ok(stream.set_counters(&meta, &groups)?)
}

struct Stream<'a, C> {
    commands: &'a mut C,
    key: &'a [u8],
    first_entry: Option<StreamId>,
    stand_ins: Vec<StreamId>,
}

impl<C: CommandSink> Stream<'_, C> {
    fn add_entries(&mut self, value: RawValue<'_>, groups: &[Group]) -> Result<(), CopyError> {
        let pending = groups.iter().flat_map(|group| &group.pending);
        let mut pending = Vec::from_iter(pending.map(|entry| entry.id));
        pending.sort_unstable();
        pending.dedup();
        let mut pending = pending.into_iter().peekable();

        let mut reader = value.read()?;
        while let Some(Part::StreamNode(node)) = reader.next_part()? {
            for entry in node.entries() {
                while let Some(id) = pending.next_if(|&id| id <= entry.id) {
                    if id != entry.id {
                        self.add_stand_in(id)?;
                    }
                }
                self.first_entry.get_or_insert(entry.id);
                for (field, value) in entry.fields {
                    self.commands.gather_unlimited(&[&field.text(), &value.text()]);
                }
                self.commands.send_gathered(&[b"XADD", self.key, &text(entry.id)])?;
            }
        }
        pending.try_for_each(|id| self.add_stand_in(id))?;
        if self.first_entry.is_none() && self.stand_ins.is_empty() {
            // Only adding to a stream creates it.
            self.add_stand_in(StreamId { ms: 0, seq: 1 })?;
        }
        Ok(())
    }

    fn add_stand_in(&mut self, id: StreamId) -> io::Result<()> {
        self.stand_ins.push(id);
        self.commands.send(&[b"XADD", self.key, &text(id), b"", b""])
    }

    fn add_group(&mut self, group: &Group) -> io::Result<()> {
        let (commands, key, name) = (&mut *self.commands, self.key, &group.name[..]);
        commands.send(&[b"XGROUP", b"CREATE", key, name, &text(group.last_delivered)])?;
        for consumer in &group.consumers {
            // AmberKV reads this form as a release, and Redis as a claim by the consumer "".
            let (mut owner, mut min_idle): (&[u8], &[u8]) = (b"", b"-1");
            if !consumer.holds_released() {
                owner = &consumer.name;
                min_idle = b"0";
                commands.send(&[b"XGROUP", b"CREATECONSUMER", key, name, owner])?;
            }
            for id in &consumer.pending {
                let index = group.pending.partition_point(|entry| entry.id < *id);
                let entry = group.pending[index];
                commands.gather_unlimited(&[b"TIME", &Element::Int(entry.delivered_at).text()]);
                commands.gather_unlimited(&[b"RETRYCOUNT", &text(entry.deliveries)]);
                commands.gather_unlimited(&[b"FORCE", b"JUSTID"]);
                commands.send_gathered(&[b"XCLAIM", key, name, owner, min_idle, &text(id)])?;
            }
        }
        Ok(())
    }

    /// Those before the first entry are trimmed, since `XDEL` would leave its mark in the counters.
    fn remove_stand_ins(&mut self) -> io::Result<()> {
        let Some(first) = self.first_entry else {
            return self.commands.send(&[b"XTRIM", self.key, b"MAXLEN", b"0"]);
        };
        let leading = self.stand_ins.partition_point(|&id| id < first);
        if leading > 0 {
            self.commands.send(&[b"XTRIM", self.key, b"MINID", &text(first)])?;
        }
        let start: [&[u8]; 2] = [b"XDEL", self.key];
        for id in &self.stand_ins[leading..] {
            self.commands.gather(&start, &[&text(id)])?;
        }
        self.commands.send_gathered(&start)
    }

    fn set_counters(&mut self, meta: &StreamMeta, groups: &[Group]) -> io::Result<()> {
        let (commands, key) = (&mut *self.commands, self.key);
        commands.gather_unlimited(&[b"ENTRIESADDED", &text(meta.entries_added)]);
        // `XSETID` refuses a greater one, which Redis before 7.2 can leave.
        let max_deleted_id = meta.max_deleted_id.min(meta.last_id);
        commands.gather_unlimited(&[b"MAXDELETEDID", &text(max_deleted_id)]);
        commands.send_gathered(&[b"XSETID", key, &text(meta.last_id)])?;
        for group in groups {
            if let Some(read) = group.entries_read {
                let last = text(group.last_delivered);
                commands.gather_unlimited(&[b"ENTRIESREAD", &text(read)]);
                commands.send_gathered(&[b"XGROUP", b"SETID", key, &group.name, &last])?;
            }
        }
        Ok(())
    }
}

fn text(value: impl ToString) -> Vec<u8> {
    value.to_string().into_bytes()
}
