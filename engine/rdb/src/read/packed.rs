//! Validating a collection that is stored as one string.

use super::legacy;
use crate::format::MAX_FIELD_EXPIRY;
use crate::intset::IntsetRef;
use crate::listpack::{ListpackBuilder, ListpackRef};
use crate::{Element, Malformed, Packed};

pub(super) const BAD_SCORE: Malformed = Malformed("a sorted set's score is not a number");
pub(super) const BAD_FIELD_EXPIRY: Malformed = Malformed("a hash field's expiry is out of range");
pub(super) const BAD_MEMBER_EXPIRY: Malformed = Malformed("a member's expiry is out of range");

/// What a listpack's elements mean.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    List,
    Set,
    SortedSet,
    Hash,
    ExpiringHash,
    /// Member, expiry or 0, and so on. It is validated here, and never viewed.
    ExpiringSet,
}

#[derive(Clone, Copy)]
pub(super) enum Packing {
    Listpack(Shape),
    Ziplist(Shape),
    Zipmap,
    Intset,
}

/// The buffers that validation reuses.
pub(super) struct Unpacker {
    converted: ListpackBuilder,
    hasher: ahash::RandomState,
    /// An open-addressed set of names: the top half of a hash, over an offset. Zero is free.
    seen: Vec<u64>,
}

impl Unpacker {
    pub(super) fn new() -> Self {
        Self {
            converted: ListpackBuilder::new(),
            hasher: ahash::RandomState::new(),
            seen: Vec::new(),
        }
    }

    /// Checks `bytes`, and returns whether they hold anything.
    pub(super) fn validate(&mut self, packing: Packing, bytes: &[u8]) -> Result<bool, Malformed> {
        self.converted.clear();
        let (shape, pack) = match packing {
            Packing::Intset => return Ok(!IntsetRef::parse(bytes)?.is_empty()),
            Packing::Listpack(shape) => (shape, ListpackRef::parse(bytes)?),
            Packing::Ziplist(shape) => {
                legacy::convert_ziplist(bytes, &mut self.converted)?;
                (shape, self.converted.finish())
            }
            Packing::Zipmap => {
                legacy::convert_zipmap(bytes, &mut self.converted)?;
                (Shape::Hash, self.converted.finish())
            }
        };
        let stride = match shape {
            Shape::List => return Ok(!pack.is_empty()),
            Shape::Set => 1,
            Shape::SortedSet | Shape::Hash | Shape::ExpiringSet => 2,
            Shape::ExpiringHash => 3,
        };
        if !pack.len().is_multiple_of(stride) {
            return Err(Malformed("a hash or sorted set ends in the middle of an item"));
        }
        if !are_plainly_distinct(pack, stride)
            && has_repeats(pack, stride, &self.hasher, &mut self.seen)
        {
            return Err(Malformed("a member or field is repeated"));
        }
        match shape {
            Shape::SortedSet => check_scores(pack)?,
            Shape::ExpiringHash => check_expiries(pack, stride, BAD_FIELD_EXPIRY)?,
            Shape::ExpiringSet => check_expiries(pack, stride, BAD_MEMBER_EXPIRY)?,
            _ => {}
        }
        Ok(!pack.is_empty())
    }

    /// The collection that was just validated.
    #[inline]
    pub(super) fn view<'a>(&'a mut self, packing: Packing, bytes: &'a [u8]) -> Packed<'a> {
        let (shape, pack) = match packing {
            Packing::Intset => return Packed::Intset(IntsetRef::from_trusted(bytes)),
            Packing::Listpack(shape) => (shape, ListpackRef::from_trusted(bytes)),
            Packing::Ziplist(shape) => (shape, self.converted.finish()),
            Packing::Zipmap => (Shape::Hash, self.converted.finish()),
        };
        match shape {
            Shape::List => Packed::List(pack),
            Shape::Set => Packed::Set(pack),
            Shape::SortedSet => Packed::SortedSet(pack),
            Shape::Hash => Packed::Hash(pack),
            Shape::ExpiringHash => Packed::ExpiringHash(pack),
            Shape::ExpiringSet => {
                unreachable!("its members are handed out in a listpack of their own")
            }
        }
    }
}

/// Whether the names are few, and a glance at each tells it from the others.
fn are_plainly_distinct(pack: ListpackRef<'_>, stride: usize) -> bool {
    const FEW: usize = 16;
    if pack.len() > FEW * stride {
        return false;
    }
    let (mut glances, mut elements) = ([0; FEW], pack.iter());
    let (mut count, mut is_repeated) = (0, false);
    while let Some(name) = elements.next() {
        let glance = glance_at(&name.text());
        // Without an early exit, all are compared at once.
        is_repeated |= glances.iter().fold(false, |found, &other| found | (other == glance));
        glances[count] = glance;
        count += 1;
        for _ in 1..stride {
            elements.next();
        }
    }
    !is_repeated
}

/// Equal texts give equal numbers.
#[inline]
fn glance_at(text: &[u8]) -> u32 {
    let Some(last) = text.len().checked_sub(1) else { return 1 };
    let sample = [text[0], text[last / 2], text[last.saturating_sub(1)], text[last]];
    u32::from_le_bytes(sample).wrapping_add(text.len() as u32)
}

fn has_repeats(
    pack: ListpackRef<'_>,
    stride: usize,
    hasher: &ahash::RandomState,
    seen: &mut Vec<u64>,
) -> bool {
    const OFFSET: u64 = u32::MAX as u64;
    let mask = (pack.len() / stride * 3).next_power_of_two() - 1;
    seen.clear();
    seen.resize(mask + 1, 0);
    let mut entries = pack.entries();
    while let Some((offset, name)) = entries.next() {
        let hash = hasher.hash_one(name);
        let mut slot = hash as usize & mask;
        while seen[slot] != 0 {
            let same_hash = (seen[slot] ^ hash) & !OFFSET == 0;
            if same_hash && pack.get((seen[slot] & OFFSET) as usize) == Some(name) {
                return true;
            }
            slot = (slot + 1) & mask;
        }
        seen[slot] = hash & !OFFSET | offset as u64;
        for _ in 1..stride {
            entries.next();
        }
    }
    false
}

fn check_scores(pack: ListpackRef<'_>) -> Result<(), Malformed> {
    let mut elements = pack.iter();
    let mut previous: Option<(Element<'_>, f64)> = None;
    while let (Some(member), Some(score)) = (elements.next(), elements.next()) {
        let score = score.as_score().ok_or(BAD_SCORE)?;
        if let Some((previous_member, previous_score)) = previous
            && (previous_score > score
                || previous_score == score && *previous_member.text() > *member.text())
        {
            return Err(Malformed("a sorted set is out of order"));
        }
        previous = Some((member, score));
    }
    Ok(())
}

/// An expiry ends each item of `stride` elements.
fn check_expiries(pack: ListpackRef<'_>, stride: usize, fault: Malformed) -> Result<(), Malformed> {
    let mut expiries = pack.iter().skip(stride - 1).step_by(stride);
    let sound = expiries.all(|at| matches!(at.as_int(), Some(0..=MAX_FIELD_EXPIRY)));
    if sound { Ok(()) } else { Err(fault) }
}
