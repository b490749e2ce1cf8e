//! Streams: nodes of entries, and the plain records that follow them.

use std::fmt;

use crate::listpack::{self, Entries, ListpackRef};
use crate::{Element, Malformed};

/// The flag of an entry that is deleted but still in its node.
pub const FLAG_DELETED: i64 = 1;
/// The flag of an entry that has the node's fields, and so lists only values.
pub const FLAG_SAME_FIELDS: i64 = 2;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId {
    pub ms: u64,
    pub seq: u64,
}

impl StreamId {
    pub const ZERO: Self = Self { ms: 0, seq: 0 };
    pub const MAX: Self = Self { ms: u64::MAX, seq: u64::MAX };

    /// The ID just after this one.
    pub fn next(self) -> Option<Self> {
        self.as_number().checked_add(1).map(Self::from_number)
    }

    /// The ID just before this one.
    pub fn previous(self) -> Option<Self> {
        self.as_number().checked_sub(1).map(Self::from_number)
    }

    pub fn from_be_bytes(bytes: [u8; 16]) -> Self {
        Self::from_number(u128::from_be_bytes(bytes))
    }

    pub fn to_be_bytes(self) -> [u8; 16] {
        self.as_number().to_be_bytes()
    }

    fn from_number(both: u128) -> Self {
        Self { ms: (both >> 64) as u64, seq: both as u64 }
    }

    fn as_number(self) -> u128 {
        u128::from(self.ms) << 64 | u128::from(self.seq)
    }
}

impl fmt::Display for StreamId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.ms, self.seq)
    }
}

/// A stream's counters. The reader derives those that an old dump lacks, as Redis does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct StreamMeta {
    /// The number of live entries.
    pub length: u64,
    pub last_id: StreamId,
    pub first_id: StreamId,
    pub max_deleted_id: StreamId,
    pub entries_added: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Group {
    pub name: Vec<u8>,
    pub last_delivered: StreamId,
    pub entries_read: Option<u64>,
    /// In ascending order. Each belongs to exactly one consumer; its entry may be gone.
    pub pending: Vec<PendingEntry>,
    /// Entries that `XNACK` released are those of a stand-in: see [`Self::add_released`].
    pub consumers: Vec<Consumer>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PendingEntry {
    pub id: StreamId,
    /// Unix milliseconds.
    pub delivered_at: i64,
    pub deliveries: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Consumer {
    pub name: Vec<u8>,
    /// Unix milliseconds.
    pub seen_at: i64,
    /// Unix milliseconds, or -1 for never.
    pub active_at: i64,
    pub pending: Vec<StreamId>,
}

impl Group {
    /// Gives the entries that `XNACK` released, in that order, to a consumer that was never seen,
    /// which every RDB version can hold. Its name is empty, or NUL bytes if that is taken.
    pub fn add_released(&mut self, pending: Vec<StreamId>) {
        if pending.is_empty() {
            return;
        }
        let taken = self.consumers.iter().filter(|consumer| consumer.is_nameless());
        let name = vec![0; taken.map(|consumer| consumer.name.len() + 1).max().unwrap_or(0)];
        self.consumers.push(Consumer { name, seen_at: 0, active_at: -1, pending });
    }
}

impl Consumer {
    fn is_nameless(&self) -> bool {
        self.name.iter().all(|&byte| byte == 0)
    }

    /// Whether it only stands for the entries that `XNACK` released.
    pub fn holds_released(&self) -> bool {
        // Before Redis 7.2 a dump has no active time, and a reader takes the other one for it.
        self.is_nameless()
            && matches!((self.seen_at, self.active_at), (0, -1 | 0))
            && !self.pending.is_empty()
    }
}

/// What a stream keeps to recognise a repeated `XADD`, from Redis 8.6 on.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Idempotency {
    pub window: Window,
    pub producers: Vec<Producer>,
}

/// For how long, and how many of, a producer's idempotency keys are remembered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Window {
    pub seconds: u64,
    pub keys: u64,
}

impl Default for Window {
    fn default() -> Self {
        Self { seconds: 100, keys: 100 }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Producer {
    pub name: Vec<u8>,
    /// Each idempotency key with the entry that it added, oldest first.
    pub keys: Vec<(Vec<u8>, StreamId)>,
}

/// A run of entries, whose IDs are differences from the node's.
///
/// The listpack starts with the live count, the deleted count, a field count, those fields and 0.
/// An entry is its flags, two differences, its values (or a count and field-value pairs), and the
/// number of elements that these took.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Node<'a> {
    pub id: StreamId,
    pub listpack: ListpackRef<'a>,
}

#[derive(Debug, Clone)]
pub struct Entry<'a> {
    pub id: StreamId,
    /// The offset of the entry's flags in the node's listpack.
    pub offset: usize,
    pub fields: Fields<'a>,
}

impl<'a> Node<'a> {
    /// The live entries.
    pub fn entries(self) -> impl Iterator<Item = Entry<'a>> {
        let mut walk = Walk::start(self);
        std::iter::from_fn(move || walk.as_mut()?.next_entry())
            .filter_map(|(entry, live)| live.then_some(entry))
    }

    /// Checks the node, and shows `visit` the ID of each live entry.
    pub(crate) fn validate(self, mut visit: impl FnMut(StreamId)) -> Result<(), Malformed> {
        const BROKEN: Malformed = Malformed("a stream node has a broken header or entry");
        let mut walk = Walk::start(self).ok_or(BROKEN)?;
        let (mut live_count, mut deleted_count) = (0, 0);
        while walk.rest.offset() < self.listpack.end_offset() {
            let (entry, live) = walk.next_entry().ok_or(BROKEN)?;
            if live {
                visit(entry.id);
                live_count += 1;
            } else {
                deleted_count += 1;
            }
        }
        if (live_count, deleted_count) != (walk.live_count, walk.deleted_count) {
            return Err(Malformed("a stream node miscounts its entries"));
        }
        Ok(())
    }
}

/// Yields an entry's fields, each with its value.
#[derive(Debug, Clone)]
pub struct Fields<'a> {
    /// The node's field names, if the entry has none of its own.
    shared_names: Option<listpack::Iter<'a>>,
    own: listpack::Iter<'a>,
    left: usize,
}

impl<'a> Iterator for Fields<'a> {
    type Item = (Element<'a>, Element<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        let name = self.shared_names.as_mut().unwrap_or(&mut self.own).next()?;
        Some((name, self.own.next()?))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Fields<'_> {}

struct Walk<'a> {
    node_id: StreamId,
    live_count: usize,
    deleted_count: usize,
    field_count: usize,
    names: listpack::Iter<'a>,
    rest: Entries<'a>,
}

impl<'a> Walk<'a> {
    fn start(node: Node<'a>) -> Option<Self> {
        let mut rest = node.listpack.entries();
        let live_count = count(&mut rest)?;
        let deleted_count = count(&mut rest)?;
        let field_count = count(&mut rest)?;
        let names = take(&mut rest, field_count)?;
        let ends_with_zero = count(&mut rest)? == 0;
        let node_id = node.id;
        ends_with_zero.then_some(Self {
            node_id,
            live_count,
            deleted_count,
            field_count,
            names,
            rest,
        })
    }

    /// The next entry and whether it is live; `None` at the end, or if it is broken.
    fn next_entry(&mut self) -> Option<(Entry<'a>, bool)> {
        let rest = &mut self.rest;
        let offset = rest.offset();
        let flags = integer(rest)?;
        let id = StreamId {
            ms: self.node_id.ms.wrapping_add_signed(integer(rest)?),
            seq: self.node_id.seq.wrapping_add_signed(integer(rest)?),
        };
        let (fields, elements) = if flags & FLAG_SAME_FIELDS != 0 {
            let left = self.field_count;
            let shared_names = Some(self.names.clone());
            (Fields { shared_names, own: take(rest, left)?, left }, 3 + left)
        } else {
            let left = count(rest)?;
            let own = take(rest, left.checked_mul(2)?)?;
            (Fields { shared_names: None, own, left }, 4 + 2 * left)
        };
        let live = flags & FLAG_DELETED == 0;
        (count(rest)? == elements).then_some((Entry { id, offset, fields }, live))
    }
}

fn integer(entries: &mut Entries<'_>) -> Option<i64> {
    entries.next()?.1.as_int()
}

fn count(entries: &mut Entries<'_>) -> Option<usize> {
    integer(entries)?.try_into().ok()
}

/// Steps over `count` elements, and returns an iterator that starts with them.
fn take<'a>(entries: &mut Entries<'a>, count: usize) -> Option<listpack::Iter<'a>> {
    let start = entries.clone().elements();
    (entries.take(count).count() == count).then_some(start)
}
