//! How `amber_store` lays out data. `tests/peers/memory.rs` keeps the two in step.

use amber_rdb::stream::{Group, StreamId};
use amber_rdb::{Element, Item, KeyHeader, Kind};

use super::allocator::fine_block as block;
use super::layout::{Layout, StreamLayout, Ttls, string_encoding};
use crate::data::Decoded;

const OBJECT: u64 = 24;
const LONGEST_INLINE_VALUE: u64 = 4096;
const SEGMENT_ITEMS: u64 = 3500;
const LEAF_MEMBERS: u64 = 64;

pub(super) struct AmberKv;

impl Layout for AmberKv {
    fn key_table(&self, keys: u64) -> u64 {
        table(keys, 8)
    }

    fn expiry_table(&self, _keys: u64) -> u64 {
        0
    }

    fn key(&self, key: &KeyHeader<'_>) -> u64 {
        object_entry(key.name.len() as u64, OBJECT, key.expires_at)
    }

    fn string(&self, key: &KeyHeader<'_>, value: Element<'_>) -> (u64, &'static str) {
        let len = value.text_len() as u64;
        let bytes = match len {
            ..=LONGEST_INLINE_VALUE => entry(key.name.len() as u64, len, key.expires_at),
            _ => self.key(key) + 32 + block(len),
        };
        (bytes, string_encoding(value, len <= 44))
    }

    fn block(&self, size: u64) -> u64 {
        block(size)
    }

    fn packs(&self, _kind: Kind, _has_ttls: bool) -> bool {
        true
    }

    fn packed(&self, size: u64, has_ttls: bool) -> (u64, &'static str) {
        if has_ttls { (block(size) + 112, "listpackex") } else { (block(size), "listpack") }
    }

    fn list_buffer(&self, size: u64) -> u64 {
        (4 + size).next_multiple_of(16)
    }

    fn list_links(&self, nodes: u64) -> u64 {
        48 + block(24 * nodes.max(4).next_power_of_two())
    }

    fn item(&self, item: Item<'_>) -> u64 {
        let name = item.name().text_len() as u64;
        match item {
            Item::Element(_) => entry(name, 0, None),
            // Members lie end to end, in blocks of which a tenth is spare.
            Item::Scored(..) => name + (name + 5) / 10,
            Item::Field(field) => match field.value.text_len() as u64 {
                len @ ..=LONGEST_INLINE_VALUE => entry(name, len, field.expires_at),
                len => object_entry(name, 16, field.expires_at) + block(len),
            },
        }
    }

    fn index(&self, kind: Kind, items: u64, _ttls: Option<Ttls>) -> u64 {
        match kind {
            Kind::SortedSet => 192 + table(items, 10) + items.div_ceil(LEAF_MEMBERS) * (896 + 72),
            _ => 112 + table(items, 8),
        }
    }

    fn module_value(&self, value: &Decoded) -> u64 {
        value.bytes_in_amberkv()
    }

    fn stream(&self) -> Box<dyn StreamLayout + '_> {
        Box::<Stream>::default()
    }
}

fn entry(key: u64, value: u64, expires_at: Option<i64>) -> u64 {
    block(entry_size(key, value, expires_at))
}

fn object_entry(key: u64, object: u64, expires_at: Option<i64>) -> u64 {
    block((object + entry_size(key, 0, expires_at)).next_multiple_of(8))
}

fn entry_size(key: u64, value: u64, expires_at: Option<i64>) -> u64 {
    let header = if key < 63 && value < 511 { 5 } else { 9 };
    header + key + value + if expires_at.is_some() { 8 } else { 0 }
}

/// Segments of equal size, each with one array of slots.
fn table(items: u64, slot_size: u64) -> u64 {
    let segments = items.div_ceil(SEGMENT_ITEMS).next_power_of_two();
    let mut slots = 8_u64;
    while (slots - (slots / 16).clamp(1, 32)) * 7 / 8 < items / segments {
        slots += (1 << slots.ilog2()) / 4;
    }
    segments * (52 + block(slot_size * slots))
}

#[derive(Default)]
struct Stream {
    nodes: u64,
    groups: u64,
    in_groups: u64,
}

impl StreamLayout for Stream {
    fn add_node(&mut self, _id: StreamId) {
        self.nodes += 1;
    }

    fn add_group(&mut self, group: &Group) {
        self.groups += 1;
        self.in_groups += block(group.name.len() as u64)
            + b_tree(group.pending.len() as u64, 48)
            + b_tree(group.consumers.len() as u64, 64);
        for consumer in &group.consumers {
            self.in_groups += block(16 + consumer.name.len() as u64);
            self.in_groups += b_tree(consumer.pending.len() as u64, 16);
        }
    }

    fn finish(&mut self) -> u64 {
        let nodes = block(64 * self.nodes.max(4).next_power_of_two());
        208 + nodes + b_tree(self.groups, 144) + self.in_groups
    }
}

/// The standard library's, whose nodes have room for eleven entries.
fn b_tree(entries: u64, entry_size: u64) -> u64 {
    entries.div_ceil(11) * block(12 + 11 * entry_size)
}
