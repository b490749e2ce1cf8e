//! Samples, rows and labels in replies.

use amber_resp::Reply;
use amber_store::types::time_series::{Label, Rows, Sample};

use super::request::ShownLabels;
use crate::families::limits::ReplyRoom;
use crate::families::prelude::*;

/// An empty array if there is none.
pub(super) fn reply_sample(reply: &mut Reply, sample: Option<Sample>) {
    match sample {
        Some(sample) => reply_row(reply, sample.time, &[sample.value]),
        None => reply.array(0),
    }
}

pub(super) fn reply_row(reply: &mut Reply, time: u64, values: &[f64]) {
    reply.array(1 + values.len());
    reply.int(time.cast_signed());
    values.iter().for_each(|&value| reply_value(reply, value));
}

/// RESP2 gets a simple string, in RedisTimeSeries's notation.
pub(super) fn reply_value(reply: &mut Reply, value: f64) {
    match value.abs() {
        _ if reply.is_resp3() => reply.double(value),
        f64::INFINITY => reply.simple(if value > 0.0 { "Infinity" } else { "-Infinity" }),
        0.0 | 1.0..1e16 => reply.simple(value.to_string()),
        _ => reply.simple(format!("{value:E}")),
    }
}

/// An array of at most `most` rows. Returns how many they were.
pub(super) fn reply_rows(
    reply: &mut Reply,
    room: ReplyRoom,
    mut rows: Rows<'_>,
    most: usize,
) -> Result<usize, Error> {
    reply_array(reply, room, most, |reply| {
        let time = rows.advance()?;
        reply_row(reply, time, rows.values());
        Some(())
    })
}

/// An array of at most `most` items, which `reply_item` writes until it gives `None`. Compression
/// and empty buckets both let it outgrow the data.
pub(super) fn reply_array(
    reply: &mut Reply,
    room: ReplyRoom,
    most: usize,
    mut reply_item: impl FnMut(&mut Reply) -> Option<()>,
) -> Result<usize, Error> {
    /// More than a row of one series takes.
    const ROW_LEN: usize = 1024;
    let header = reply.defer();
    let mut count = 0;
    while count < most {
        room.reserve(reply, ROW_LEN)?;
        if reply_item(reply).is_none() {
            break;
        }
        count += 1;
    }
    reply.finish(header, Reply::array, count);
    Ok(count)
}

/// Refuses at once if the empty buckets of these answers could not all be written out.
pub(super) fn check_promised<'a, 'b: 'a>(
    room: ReplyRoom,
    answers: impl IntoIterator<Item = &'a Rows<'b>>,
    most: usize,
) -> Outcome {
    const SHORTEST_ROW: usize = b"*2\r\n:0\r\n+0\r\n".len();
    let counts = answers.into_iter().map(|rows| rows.promised().min(most as u64) as usize);
    room.check_len(counts.fold(0, usize::saturating_add).saturating_mul(SHORTEST_ROW))
}

pub(super) fn reply_labels(reply: &mut Reply, labels: &[Label], shown: ShownLabels<'_>) {
    match shown {
        ShownLabels::None => begin_entries(reply, 0),
        ShownLabels::All => {
            begin_entries(reply, labels.len());
            for label in labels {
                reply_label(reply, &label.name, Some(&label.value));
            }
        }
        ShownLabels::Selected(names) => {
            begin_entries(reply, names.len());
            for name in names {
                reply_label(reply, name, value_of(labels, name));
            }
        }
    }
}

pub(super) fn value_of<'a>(labels: &'a [Label], name: &[u8]) -> Option<&'a [u8]> {
    labels.iter().find(|label| *label.name == *name).map(|label| &*label.value)
}

fn reply_label(reply: &mut Reply, name: &[u8], value: Option<&[u8]>) {
    if !reply.is_resp3() {
        reply.array(2);
    }
    reply.bulk(name);
    reply.bulk_or_null(value);
}

/// A map, which in RESP2 has an array for each entry.
pub(super) fn begin_entries(reply: &mut Reply, count: usize) {
    if reply.is_resp3() { reply.map(count) } else { reply.array(count) }
}

/// An entry of such a map, to be followed by so many `parts`.
pub(super) fn begin_entry(reply: &mut Reply, name: &[u8], parts: usize) {
    if reply.is_resp3() {
        reply.bulk(name);
        reply.array(parts);
    } else {
        reply.array(1 + parts);
        reply.bulk(name);
    }
}
