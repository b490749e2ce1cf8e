//! A digest of what a value means, whatever its encoding and the order of its members.

use std::hash::{BuildHasher, RandomState};

use amber_rdb::stream::Group;
use amber_rdb::{Error, Item, Kind, ModuleItem, Part, ValueReader};
use amber_values::Digest;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::data::Decoded;

pub(super) struct Digester {
    seed: Digest,
    with_ttls: bool,
}

impl Digester {
    /// The seed is random, so that no data can be made to collide.
    pub(super) fn new(with_ttls: bool) -> Self {
        Self { seed: Digest(RandomState::new().hash_one(0)), with_ttls }
    }

    pub(super) fn name(&self, name: &[u8]) -> u128 {
        xxh3_128_with_seed(name, self.seed.0)
    }

    /// An expiry, if those count.
    pub(super) fn compared(&self, expires_at: Option<i64>) -> Option<i64> {
        expires_at.filter(|_| self.with_ttls)
    }

    /// `None` for an empty collection, which a server leaves out.
    pub(super) fn value(&self, value: &mut ValueReader<&[u8]>) -> Result<Option<Digest>, Error> {
        let kind = value.kind();
        let mut ordered = match kind {
            Kind::String => self.seed,
            _ => self.seed.bytes(kind.to_string().as_bytes()),
        };
        if let Some(decoded) = Decoded::of(value)? {
            return Ok(Some(decoded.data().digest(ordered)));
        }
        let (mut unordered, mut parts) = (0_u64, 0);
        for (member, at) in value.member_expiries()?.iter().filter(|_| self.with_ttls) {
            ordered = ordered.bytes(member).expiry(Some(at));
        }
        let mut path = self.seed;
        while let Some(part) = value.next_part()? {
            parts += 1;
            let mut add = |item: Item<'_>| match kind {
                Kind::List => ordered = ordered.element(item.name()),
                _ => unordered = unordered.wrapping_add(self.item(item).0),
            };
            match part {
                Part::Item(item) => add(item),
                Part::Packed(packed) => packed.items().for_each(add),
                Part::StreamGroup(group) => unordered = unordered.wrapping_add(self.group(group).0),
                Part::Path(name) => {
                    path = self.seed.element(name);
                    unordered = unordered.wrapping_add(path.0);
                }
                Part::PathField(name, text) => {
                    unordered = unordered.wrapping_add(path.element(name).element(text).0);
                }
                other => ordered = in_order(ordered, other),
            }
        }
        Ok((parts > 0 || !kind.is_collection()).then(|| ordered.number(unordered)))
    }

    fn item(&self, item: Item<'_>) -> Digest {
        let name = self.seed.element(item.name());
        match item {
            Item::Element(_) => name,
            Item::Scored(_, score) => name.score(score),
            Item::Field(field) => name.element(field.value).expiry(self.compared(field.expires_at)),
        }
    }

    /// Leaves out clocks, and counters that older formats lack.
    fn group(&self, group: &Group) -> Digest {
        let head = self.seed.bytes(&group.name).id(group.last_delivered);
        let pending = group.pending.iter();
        let head = pending.fold(head, |digest, entry| digest.id(entry.id).number(entry.deliveries));
        let consumers = group.consumers.iter().map(|consumer| {
            let name = self.seed.bytes(&consumer.name);
            consumer.pending.iter().fold(name.0, |sum, &id| sum.wrapping_add(name.id(id).0))
        });
        head.number(consumers.fold(0, u64::wrapping_add))
    }
}

fn in_order(digest: Digest, part: Part<'_>) -> Digest {
    match part {
        Part::String(text) | Part::Module(ModuleItem::String(text)) => digest.element(text),
        Part::StreamNode(node) => node.entries().fold(digest, |digest, entry| {
            let head = digest.id(entry.id);
            entry.fields.fold(head, |digest, (name, value)| digest.element(name).element(value))
        }),
        Part::StreamMeta(meta) => digest.id(meta.last_id),
        Part::ArrayCursor(index) => digest.number(index),
        Part::ArraySlot(index, slot) => digest.number(index).bytes(&slot.text()),
        Part::Module(ModuleItem::Signed(number)) => digest.number(number.cast_unsigned()),
        Part::Module(ModuleItem::Unsigned(number)) => digest.number(number),
        Part::Module(ModuleItem::Float(number)) => digest.score(number.into()),
        Part::Module(ModuleItem::Double(number)) => digest.score(number),
        Part::Item(_)
        | Part::Packed(_)
        | Part::StreamGroup(_)
        | Part::Path(_)
        | Part::PathField(..) => digest,
    }
}
