//! What a model of a server has to say. All sizes are bytes, rounded as the allocator does.

use amber_rdb::stream::{Group, StreamId};
use amber_rdb::{Element, Item, KeyHeader, Kind};

use crate::data::Decoded;

pub(super) trait Layout {
    /// The table of a database that has `keys` keys.
    fn key_table(&self, keys: u64) -> u64;

    /// What it costs beyond their entries that `keys` keys of a database have a TTL.
    fn expiry_table(&self, keys: u64) -> u64;

    /// A key with its name, its expiry and the head of its value.
    fn key(&self, key: &KeyHeader<'_>) -> u64;

    /// A key together with its string, and the string's encoding.
    fn string(&self, key: &KeyHeader<'_>, value: Element<'_>) -> (u64, &'static str);

    fn block(&self, size: u64) -> u64;

    /// What a list asks of the allocator for a listpack of `size` bytes.
    fn list_buffer(&self, size: u64) -> u64 {
        size
    }

    /// Whether a small collection is one listpack.
    fn packs(&self, kind: Kind, has_ttls: bool) -> bool;

    /// The encoding of a collection that is one listpack of `size` bytes, and its cost.
    fn packed(&self, size: u64, has_ttls: bool) -> (u64, &'static str);

    /// What links `nodes` nodes of a list.
    fn list_links(&self, nodes: u64) -> u64;

    /// One item of a large set, sorted set or hash.
    fn item(&self, item: Item<'_>) -> u64;

    /// What holds the items of a large set, sorted set or hash.
    fn index(&self, kind: Kind, items: u64, ttls: Option<Ttls>) -> u64;

    /// A document, a time series or a sketch.
    fn module_value(&self, value: &Decoded) -> u64 {
        let in_redis = value.data().bytes_in_redis(&|size| self.block(size));
        in_redis.unwrap_or_else(|| value.bytes_in_amberkv())
    }

    /// A stream, less its listpacks.
    fn stream(&self) -> Box<dyn StreamLayout + '_>;
}

pub(super) trait StreamLayout {
    fn add_node(&mut self, id: StreamId);
    fn add_group(&mut self, group: &Group);
    fn finish(&mut self) -> u64;
}

/// The fields of a hash that have a TTL.
#[derive(Clone, Copy)]
pub(super) struct Ttls {
    pub(super) count: u64,
    pub(super) earliest: i64,
    pub(super) latest: i64,
}

pub(super) fn string_encoding(value: Element<'_>, is_embedded: bool) -> &'static str {
    match value.as_int() {
        Some(_) => "int",
        None if is_embedded => "embstr",
        None => "raw",
    }
}
