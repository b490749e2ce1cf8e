//! Entries as replies.

use amber_resp::Reply;
use amber_store::Millis;
use amber_store::types::stream::{Delivery, Entry, StreamId};

use super::ids::IdText;
use crate::families::limits::FRAMING;

pub(super) fn write_id(reply: &mut Reply, id: StreamId) {
    reply.bulk(IdText::new(id));
}

pub(super) fn write_entry(reply: &mut Reply, entry: Entry<'_>) {
    write_entry_with(reply, entry, &[]);
}

/// An entry, followed by `numbers`.
#[inline]
pub(super) fn write_entry_with(reply: &mut Reply, entry: Entry<'_>, numbers: &[i64]) {
    reply.array(2 + numbers.len());
    write_id(reply, entry.id);
    reply.array(2 * entry.fields.len());
    for (field, value) in entry.fields {
        reply.bulk(field.text());
        reply.bulk(value.text());
    }
    numbers.iter().for_each(|&number| reply.int(number));
}

/// About what [`write_entry`] writes, for a command that has to be refused before it changes a group.
pub(super) fn entry_len(entry: Entry<'_>) -> usize {
    entry.fields.map(|(field, value)| field.text().len() + value.text().len() + FRAMING).sum()
}

pub(super) fn write_entries<'a>(reply: &mut Reply, entries: impl Iterator<Item = Entry<'a>>) {
    write_array(reply, entries, write_entry);
}

/// An array of `items`, whose number is not known beforehand.
pub(super) fn write_array<T>(
    reply: &mut Reply,
    items: impl Iterator<Item = T>,
    mut write: impl FnMut(&mut Reply, T),
) {
    let (place, mut count) = (reply.defer(), 0);
    for item in items {
        write(reply, item);
        count += 1;
    }
    reply.finish(place, Reply::array, count);
}

/// The time that has passed, or zero if the clock has gone back.
pub(super) fn elapsed(since: Millis, now: Millis) -> Millis {
    now.saturating_sub(since).max(0)
}

/// `None` for an entry that was released, which counts as idle for long enough.
pub(super) fn idle_time(delivery: &Delivery, now: Millis) -> Option<Millis> {
    delivery.consumer().map(|_| elapsed(delivery.at, now))
}
