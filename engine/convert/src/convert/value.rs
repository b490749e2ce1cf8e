//! One value, for another version. It is read once to learn what it needs, and again to write it,
//! so none is held in memory. Where nothing has to change, its bytes are copied.

use std::io::Write;

use amber_rdb::stream::{Consumer, Group, Idempotency, StreamMeta};
use amber_rdb::{
    Collection, CopyError, Element, Error, Field, Item, Kind, MemberExpiries, OtherKind, Packed,
    Part, RawValue, ValueWriter, Version,
};

/// What becomes of a dump's expiries.
#[derive(Clone, Copy)]
pub struct Clock {
    pub(super) now: i64,
    /// `None` drops them.
    pub(super) shift: Option<i64>,
    /// What had expired by this time is left out.
    pub(super) gone_by: Option<i64>,
}

impl Clock {
    pub fn adjust(self, expires_at: Option<i64>) -> Option<i64> {
        Some(expires_at?.saturating_add(self.shift?))
    }

    pub(super) fn was_gone(self, expires_at: Option<i64>) -> bool {
        expires_at.zip(self.gone_by).is_some_and(|(at, gone_by)| at < gone_by)
    }

    pub fn has_passed(self, adjusted: Option<i64>) -> bool {
        adjusted.is_some_and(|at| at < self.now)
    }
}

/// Writes a value that has no items. Only a Roaring bitmap and a limiter may need another form.
pub(super) fn write_whole<W: Write>(
    raw: RawValue<'_>,
    version: Version,
    out: ValueWriter<'_, W>,
) -> Result<(), CopyError> {
    if !raw.has_type_of(version) {
        let mut reader = raw.read()?;
        match (reader.kind(), reader.next_part()?) {
            (Kind::String, Some(Part::String(string))) => return Ok(out.string(string)?),
            (Kind::Other(OtherKind::Limiter), Some(Part::String(Element::Int(time)))) => {
                return Ok(out.limiter(time)?);
            }
            _ => {}
        }
    }
    Ok(out.verbatim(raw)?)
}

/// A list, set, sorted set or hash, as it will be written.
pub(super) struct Collected<'a> {
    raw: RawValue<'a>,
    kind: Kind,
    members: MemberExpiries,
    version: Version,
    clock: Clock,
    len: usize,
    parts: usize,
    earliest: Option<i64>,
    /// Whether every server reads its listpacks.
    is_portable: bool,
    changes_ttls: bool,
    pub(super) loses_ttls: bool,
}

impl<'a> Collected<'a> {
    pub(super) fn of(
        raw: RawValue<'a>,
        kind: Kind,
        members: MemberExpiries,
        version: Version,
        clock: Clock,
    ) -> Result<Self, Error> {
        let mut found = Self {
            raw,
            kind,
            members,
            version,
            clock,
            len: 0,
            parts: 0,
            earliest: None,
            is_portable: true,
            changes_ttls: false,
            loses_ttls: false,
        };
        let mut reader = raw.read()?;
        while let Some(part) = reader.next_part()? {
            found.parts += 1;
            match part {
                Part::Item(item) => found.count(item),
                Part::Packed(packed) => {
                    found.is_portable &= packed.is_portable();
                    if matches!(packed, Packed::ExpiringHash(_)) || !found.members.is_empty() {
                        packed.items().for_each(|item| found.count(item));
                    } else {
                        found.len += packed.len();
                    }
                }
                _ => {}
            }
        }
        Ok(found)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(super) fn write<W: Write>(&self, out: ValueWriter<'_, W>) -> Result<(), CopyError> {
        if self.is_portable && !self.changes_ttls && self.raw.has_type_of(self.version) {
            return Ok(out.verbatim(self.raw)?);
        }
        if self.parts == 1
            && !self.changes_ttls
            && self.members.is_empty()
            && let Some(Part::Packed(packed)) = self.raw.read()?.next_part()?
        {
            return Ok(out.packed(packed)?);
        }
        let mut reader = self.raw.read()?;
        let collection = match (self.kind, self.earliest) {
            (Kind::List, _) => Collection::List,
            (Kind::Set, None) => Collection::Set,
            (Kind::Set, Some(earliest)) => Collection::ExpiringSet { earliest },
            (Kind::SortedSet, _) => Collection::SortedSet,
            (_, None) => Collection::Hash,
            (_, Some(earliest)) => Collection::ExpiringHash { earliest },
        };
        let mut items = out.begin_items(collection, self.len)?;
        reader.for_each_item(|item| {
            let Some(expires_at) = self.new_expiry(item) else { return Ok(()) };
            let pushed = match (collection, item) {
                (Collection::ExpiringSet { .. }, _) => items.push_member(item.name(), expires_at),
                (_, Item::Field(field)) => items.push(Item::Field(Field { expires_at, ..field })),
                _ => items.push(item),
            };
            pushed.map_err(CopyError::from)
        })?;
        Ok(items.finish()?)
    }

    fn count(&mut self, item: Item<'_>) {
        let Some(after) = self.new_expiry(item) else {
            self.changes_ttls = true;
            return;
        };
        let before = self.old_expiry(item);
        self.len += 1;
        self.changes_ttls |= before != after;
        self.loses_ttls |= after != self.clock.adjust(before);
        self.earliest = self.earliest.into_iter().chain(after).min();
    }

    fn old_expiry(&self, item: Item<'_>) -> Option<i64> {
        item.expires_at().or_else(|| self.members.get(item.name()))
    }

    /// `None` for an item that has expired, and would come back without its TTL.
    fn new_expiry(&self, item: Item<'_>) -> Option<Option<i64>> {
        let old = self.old_expiry(item);
        let has_place = match self.kind {
            Kind::Hash => self.version.has_field_ttls(),
            Kind::Set => self.version.has_redis_8_12_types(),
            _ => false,
        };
        match self.clock.adjust(old) {
            _ if self.clock.was_gone(old) => None,
            adjusted if has_place => Some(adjusted),
            adjusted if self.clock.has_passed(adjusted) => None,
            _ => Some(None),
        }
    }
}

/// All of a stream but its entries.
pub(super) struct StreamSurvey<'a> {
    raw: RawValue<'a>,
    nodes: usize,
    is_portable: bool,
    meta: StreamMeta,
    groups: Vec<Group>,
    idempotency: Idempotency,
}

impl<'a> StreamSurvey<'a> {
    pub(super) fn of(raw: RawValue<'a>) -> Result<Self, Error> {
        let (mut nodes, mut is_portable) = (0, true);
        let (mut meta, mut groups) = (StreamMeta::default(), Vec::new());
        let mut reader = raw.read()?;
        while let Some(part) = reader.next_part()? {
            match part {
                Part::StreamNode(node) => {
                    nodes += 1;
                    is_portable &= node.listpack.is_portable();
                }
                Part::StreamMeta(found) => meta = *found,
                Part::StreamGroup(group) => groups.push(group.clone()),
                _ => {}
            }
        }
        let idempotency = reader.stream_idempotency().clone();
        Ok(Self { raw, nodes, is_portable, meta, groups, idempotency })
    }

    /// What it has, and `version` has no place for.
    pub(super) fn simplifications(&self, version: Version) -> impl Iterator<Item = &'static str> {
        let mut consumers = self.groups.iter().flat_map(|group| &group.consumers);
        let crosses = |since: Version| {
            version.number() < since.number() && self.raw.version().number() >= since.number()
        };
        let has_active_times = consumers.clone().any(|one| one.active_at != one.seen_at);
        let is_idempotent = self.idempotency != Idempotency::default();
        let has_releases = consumers.any(Consumer::holds_released);
        let all = [
            ("stream counters", crosses(Version::REDIS_7_0)),
            ("consumers' active times", has_active_times && crosses(Version::REDIS_7_2)),
            ("idempotency state", is_idempotent && !version.has_redis_8_state()),
            ("XNACK marks", has_releases && !version.has_arrays()),
        ];
        all.into_iter().filter_map(|(what, is_lost)| is_lost.then_some(what))
    }

    pub(super) fn write<W: Write>(
        &self,
        version: Version,
        out: ValueWriter<'_, W>,
    ) -> Result<(), CopyError> {
        if self.is_portable && self.raw.has_type_of(version) {
            return Ok(out.verbatim(self.raw)?);
        }
        let mut stream = out.begin_stream(self.nodes, &self.groups, &self.idempotency)?;
        let mut reader = self.raw.read()?;
        while let Some(Part::StreamNode(node)) = reader.next_part()? {
            stream.push(node)?;
        }
        Ok(stream.finish(&self.meta, &self.groups, &self.idempotency)?)
    }
}
