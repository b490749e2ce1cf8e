//! The items that share a hash prefix: linear probing, kept in the order of their tags.
//!
//! An item sits at its home slot or later, with no gap in between. So a lookup stops at the first
//! larger tag, and resizing is one pass that reads no key.

use std::num::NonZeroU16;
use std::ops::Range;
use std::{iter, mem};

use super::prefix::{FREE, Prefix};
use super::schedule::{Summary, Zones};
use super::{Item, KeyHash, KeyHasher};
use crate::compaction::Relocate;
use crate::entry::prefetch;

/// How far ahead a walk over the items asks for their memory.
const LOOKAHEAD: usize = 16;
/// Nine items in ten are fewer slots than this from their home.
const SEEK_WINDOW: usize = 8;

/// What a slot holds. The tag is kept inverted, so that [`FREE`] is `None` and takes no room.
#[derive(Clone)]
struct Tagged<T>(Option<(NonZeroU16, T)>);

impl<T> Tagged<T> {
    #[inline]
    fn new(tag: u16, item: T) -> Self {
        Self(Some((NonZeroU16::new(!tag).expect("no hash has the tag of a free slot"), item)))
    }

    #[inline]
    fn tag(&self) -> u16 {
        !self.0.as_ref().map_or(0, |(inverted, _)| inverted.get())
    }

    #[inline]
    fn take(&mut self) -> Option<T> {
        self.0.take().map(|(_, item)| item)
    }
}

#[derive(Clone)]
pub(super) struct Segment<T> {
    slots: Vec<Tagged<T>>,
    /// How many slots are homes. The rest take what overflows from the last ones.
    homes: u32,
    len: u32,
    pub(super) prefix: Prefix,
    zones: Zones,
}

impl<T: Item> Segment<T> {
    pub(super) fn new(prefix: Prefix, capacity: usize) -> Self {
        let slots = slots_for(capacity);
        Self {
            slots: iter::repeat_with(|| Tagged(None)).take(slots).collect(),
            homes: homes_in(slots) as u32,
            len: 0,
            prefix,
            zones: Zones::default(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len as usize
    }

    pub(super) fn slots(&self) -> usize {
        self.slots.len()
    }

    pub(super) fn heap_bytes(&self) -> usize {
        size_of_val(&*self.slots) + size_of_val(self.zones.all())
    }

    pub(super) fn is_full(&self) -> bool {
        self.len() >= capacity_of(self.homes as usize)
    }

    pub(super) fn is_sparse(&self) -> bool {
        self.slots() > 16 && self.len() < self.slots() / 4
    }

    /// The lowest hash that the slot's tag allows.
    #[inline]
    pub(super) fn lowest_hash_at(&self, slot: usize) -> u32 {
        self.prefix.lowest_hash(self.slots[slot].tag())
    }

    /// This reads the item.
    #[inline]
    pub(super) fn hash_at(&self, slot: usize, hasher: &KeyHasher) -> u32 {
        let tail = self.get(slot).expect("the slot is in use").hash_tail(hasher);
        self.lowest_hash_at(slot) & 0xff00_0000 | tail & 0x00ff_ffff
    }

    #[inline]
    fn home(&self, tag: u16) -> usize {
        self.prefix.home(tag, self.homes)
    }

    /// The first slot at which `tag` is, or would be.
    #[inline]
    pub(super) fn seek(&self, tag: u16) -> usize {
        let is_lower = |other: &&Tagged<T>| other.tag() < tag;
        let mut slot = self.home(tag);
        // The lower tags come first, so counting them finds their end with no branch to mispredict.
        while let Some(window) = self.slots[slot..].first_chunk::<SEEK_WINDOW>() {
            let lower = window.iter().filter(is_lower).count();
            slot += lower;
            if lower < SEEK_WINDOW {
                return slot;
            }
        }
        slot + self.slots[slot..].iter().take_while(is_lower).count()
    }

    /// The slots whose items may have this hash.
    #[inline]
    pub(super) fn candidates(&self, hash: u32) -> impl Iterator<Item = usize> {
        let tag = self.prefix.tag(hash);
        (self.seek(tag)..self.slots()).take_while(move |&slot| self.slots[slot].tag() == tag)
    }

    #[inline]
    pub(super) fn find(&self, hash: u32, key: &[u8]) -> Option<usize> {
        self.candidates(hash).find(|&slot| self.get(slot).is_some_and(|item| item.key() == key))
    }

    #[inline]
    pub(super) fn get(&self, slot: usize) -> Option<&T> {
        self.slots.get(slot)?.0.as_ref().map(|(_, item)| item)
    }

    #[inline]
    pub(super) fn get_mut(&mut self, slot: usize) -> Option<&mut T> {
        self.slots.get_mut(slot)?.0.as_mut().map(|(_, item)| item)
    }

    #[inline]
    pub(super) fn prefetch_slot(&self, hash: u32) {
        let home = self.slots.as_ptr().wrapping_add(self.home(self.prefix.tag(hash)));
        prefetch(home);
        // The item is likely a few slots past its home.
        prefetch(home.wrapping_byte_add(64));
    }

    #[inline]
    pub(super) fn prefetch_item(&self, hash: u32) {
        self.candidates(hash).for_each(|slot| self.prefetch_at(slot));
    }

    #[inline]
    fn prefetch_at(&self, slot: usize) {
        if let Some(item) = self.get(slot) {
            item.prefetch();
        }
    }

    #[inline]
    pub(super) fn insert(&mut self, hash: u32, item: T) -> usize {
        self.len += 1;
        self.place(Tagged::new(self.prefix.tag(hash), item))
    }

    #[inline]
    fn place(&mut self, mut moving: Tagged<T>) -> usize {
        let slot = self.seek(moving.tag());
        for held in &mut self.slots[slot..] {
            mem::swap(held, &mut moving);
            if moving.0.is_none() {
                return slot;
            }
        }
        self.overflow(moving);
        slot
    }

    #[cold]
    fn overflow(&mut self, last: Tagged<T>) {
        if self.slots.len() == self.slots.capacity() {
            self.slots.reserve_exact(self.slots.len() / 8 + 1);
        }
        self.slots.push(last);
    }

    pub(super) fn remove(&mut self, mut slot: usize) -> Option<T> {
        let item = self.slots[slot].take()?;
        self.len -= 1;
        while let Some(next) = self.slots.get(slot + 1).map(Tagged::tag)
            && next != FREE
            && self.home(next) <= slot
        {
            self.slots.swap(slot, slot + 1);
            slot += 1;
        }
        Some(item)
    }

    /// The items from `slot` on, with their slots.
    pub(super) fn iter_from(&self, slot: usize) -> impl Iterator<Item = (usize, &T)> + Clone {
        (slot..self.slots()).filter_map(|slot| {
            self.prefetch_at(slot + LOOKAHEAD);
            Some((slot, self.get(slot)?))
        })
    }
}

/// The deadlines.
impl<T: Item> Segment<T> {
    pub(super) fn zones(&self) -> &[Summary] {
        self.zones.all()
    }

    pub(super) fn summary(&self) -> Summary {
        self.zones().iter().copied().fold(Summary::NONE, Summary::join)
    }

    /// Adds the summary of the item in `slot` to its zone's, and tells whether that changed.
    #[inline]
    pub(super) fn schedule(&mut self, slot: usize, summary: Summary) -> bool {
        let zones = self.zones.get_or_create(self.slots.len());
        let zone = self.prefix.home(self.slots[slot].tag(), zones.len() as u32);
        zones[zone].include(summary)
    }

    fn slots_in(&self, zone: usize) -> Range<usize> {
        let start_of = |zone| match self.prefix.part_start(zone, self.zones().len()) {
            end if end == self.prefix.end() => self.slots(),
            hash => self.seek(self.prefix.tag(hash as u32)),
        };
        start_of(zone)..start_of(zone + 1)
    }

    /// Shows the wanted items of a zone to `keep`, hands those that it refuses to `removed`, and
    /// corrects the zone's summary. Returns how many items the zone had.
    pub(super) fn review(
        &mut self,
        zone: usize,
        hasher: &KeyHasher,
        is_wanted: impl Fn(Summary) -> bool,
        mut keep: impl FnMut(KeyHash, &mut T) -> bool,
        mut removed: impl FnMut(T),
    ) -> usize {
        let slots = self.slots_in(zone);
        slots.clone().rev().take(LOOKAHEAD).for_each(|slot| self.prefetch_at(slot));
        let mut of_zone = Summary::NONE;
        let mut examined = 0;
        // Backwards, so that a removal shifts only items that have been seen.
        for slot in slots.clone().rev() {
            if slot >= slots.start + LOOKAHEAD {
                self.prefetch_at(slot - LOOKAHEAD);
            }
            let Some(mut summary) = self.get(slot).map(Summary::of) else { continue };
            examined += 1;
            if is_wanted(summary) {
                let hash = KeyHash(self.hash_at(slot, hasher));
                let item = self.get_mut(slot).expect("the slot is in use");
                if !keep(hash, item) {
                    removed(self.remove(slot).expect("the slot is in use"));
                    continue;
                }
                summary = Summary::of(item);
            }
            of_zone.include(summary);
        }
        self.zones.set(zone, of_zone);
        examined
    }

    fn correct_zones(&mut self, hasher: &KeyHasher) {
        for zone in 0..self.zones().len() {
            if self.zones()[zone] != Summary::NONE {
                self.review(zone, hasher, |_| false, |_, _| true, drop);
            }
        }
    }

    fn inherit_zones(&mut self, old: &Self) {
        self.zones.inherit(self.prefix, self.slots.len(), &old.zones, old.prefix);
    }
}

/// Moving the items to new segments.
impl<T: Item> Segment<T> {
    pub(super) fn resize(&mut self, capacity: usize) {
        let old = mem::replace(self, Self::new(self.prefix, capacity));
        self.inherit_zones(&old);
        self.fill(old.slots);
    }

    /// Keeps the lower half of the hashes, and returns the upper.
    pub(super) fn split(&mut self, hasher: &KeyHasher) -> Self {
        let [lower, upper] = self.prefix.halves();
        let middle = self.seek(self.prefix.tag(upper.first));
        let lower_len = self.slots[..middle].iter().filter(|held| held.0.is_some()).count();
        let mut upper = Self::new(upper, self.len() - lower_len + 1);
        let old = mem::replace(self, Self::new(lower, lower_len + 1));
        self.inherit_zones(&old);
        upper.inherit_zones(&old);
        let reads_items = lower.tag_start() != old.prefix.tag_start();
        let mut slots = old.retagged(lower, hasher).into_iter();
        self.fill(slots.by_ref().take(middle));
        upper.fill(slots);
        // Each split spreads a deadline over twice the zones. This is when undoing that is cheap.
        if reads_items {
            self.correct_zones(hasher);
            upper.correct_zones(hasher);
        }
        upper
    }

    /// Undoes a split.
    pub(super) fn merge(&mut self, upper: Self, hasher: &KeyHasher) {
        let prefix = Prefix { depth: self.prefix.depth - 1, ..self.prefix };
        let lower = mem::replace(self, Self::new(prefix, self.len() + upper.len()));
        self.inherit_zones(&lower);
        self.inherit_zones(&upper);
        self.fill([lower, upper].into_iter().flat_map(|half| half.retagged(prefix, hasher)));
    }

    /// The slots, with the tags that go with a prefix as long as `new`.
    fn retagged(mut self, new: Prefix, hasher: &KeyHasher) -> Vec<Tagged<T>> {
        if new.tag_start() != self.prefix.tag_start() {
            for slot in 0..self.slots() {
                self.prefetch_at(slot + LOOKAHEAD);
                let hash = self.get(slot).map(|_| self.hash_at(slot, hasher));
                if let Some((hash, item)) = hash.zip(self.slots[slot].take()) {
                    self.slots[slot] = Tagged::new(new.tag(hash), item);
                }
            }
        }
        self.slots
    }

    /// The items come in the order of their tags, but for those that had equal tags before.
    fn fill(&mut self, slots: impl IntoIterator<Item = Tagged<T>>) {
        let (mut next_free, mut highest) = (0, 0);
        for moving in slots.into_iter().filter(|held| held.0.is_some()) {
            self.len += 1;
            if moving.tag() < highest {
                self.place(moving);
                next_free += usize::from(self.get(next_free).is_some());
                continue;
            }
            highest = moving.tag();
            let slot = self.home(highest).max(next_free);
            match self.slots.get_mut(slot) {
                Some(free) => *free = moving,
                None => self.overflow(moving),
            }
            next_free = slot + 1;
        }
    }
}

impl<T> Relocate for Segment<T> {
    fn relocate(&mut self) {
        self.slots.relocate();
        self.zones.relocate();
    }
}

fn homes_in(slots: usize) -> usize {
    slots - (slots / 16).clamp(1, 32)
}

fn capacity_of(homes: usize) -> usize {
    homes - homes / 8
}

/// Four sizes to each doubling, as the allocator has: none of its bytes are wasted, and a segment
/// is between 70% and 88% full.
fn slots_for(capacity: usize) -> usize {
    let mut slots = 8_usize;
    while capacity_of(homes_in(slots)) < capacity {
        slots += (1 << slots.ilog2()) / 4;
    }
    slots
}
