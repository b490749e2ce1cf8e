//! A digest of each key, by which two data sets are compared while only one of them is in memory.

use crate::digest::Digest;
use crate::types::hyperloglog::{HyperLogLog, Union};
use crate::types::stream::{Stream, StreamParts};
use crate::value::ValueType;
use crate::{Millis, Object, Store, Stored, Value};

/// How much of a value its digest covers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Coverage {
    /// As much as [`Store::digest`].
    Everything,
    /// Only what replaying a log of Redis or Valkey always gives back.
    WhatRedisLogs,
}

impl Stored<'_> {
    /// Leaves out the key's name and expiry, and the fields that have expired by `now`. `None` if
    /// all of them have.
    pub fn value_digest(self, coverage: Coverage, now: Millis) -> Option<u64> {
        let has_expired = self.expiry().is_some_and(|expiry| expiry < now);
        if self.is_gone(now) && !has_expired {
            return None;
        }
        let mut digest = Digest::default();
        digest.push(self.type_name().as_bytes());
        match (self.value(), coverage) {
            (Value::String(bytes), Coverage::WhatRedisLogs) => push_string(&mut digest, bytes),
            (Value::String(bytes), Coverage::Everything) => digest.push(bytes),
            (Value::Object(Object::Stream(stream)), Coverage::WhatRedisLogs) => {
                push_stream(&mut digest, stream);
            }
            (Value::Object(object), _) => object.digest(&mut digest, now),
        }
        Some(digest.finish() as u64)
    }
}

impl Store {
    /// The name of each function library, with a digest of its source.
    pub fn library_digests(&self) -> impl Iterator<Item = (&[u8], u64)> {
        self.libraries.iter().map(|(name, source)| {
            let mut digest = Digest::default();
            digest.push(source);
            (name.as_slice(), digest.finish() as u64)
        })
    }
}

/// A HyperLogLog counts by its registers. Its cached count depends on who has read it, and its
/// encoding on `hll-sparse-max-bytes`.
fn push_string(digest: &mut Digest, bytes: &[u8]) {
    let registers = HyperLogLog::new(bytes).and_then(|counter| {
        let mut registers = Union::default();
        registers.include(&counter).map(|()| registers)
    });
    match registers {
        Ok(registers) => {
            digest.push(b"registers");
            digest.push(registers.ranks());
        }
        Err(_) => digest.push(bytes),
    }
}

/// Covers the entries, each group's position, and which entries are pending for whom.
///
/// Redis does not log a consumer that got nothing, or a second delivery from a consumer's history.
/// It logs a first delivery as a claim, which counts differently, and before version 7 it had no
/// counters.
fn push_stream(digest: &mut Digest, stream: &Stream) {
    let StreamParts { entries, groups, .. } = stream.parts();
    digest.push(&entries.last_id.to_be_bytes());
    entries.digest_without_counters(digest);
    for (name, group) in groups {
        digest.include(|digest| {
            digest.push(name);
            digest.push(&group.progress.last_delivered.to_be_bytes());
            // No command makes a deleted entry pending, so a log of commands cannot restore one.
            for (id, delivery) in
                group.pending().iter().filter(|(id, _)| entries.get(**id).is_some())
            {
                digest.push(&id.to_be_bytes());
                digest.push(delivery.consumer().unwrap_or_default());
            }
        });
    }
}
