//! Writing one value, in the best encoding that the target version has.

use std::io::Write;

use super::Output;
use crate::format::{MAX_FIELD_EXPIRY, container, module_tag, opcode, value_type as ty};
use crate::listpack::ListpackRef;
use crate::{Element, Field, Item, ModuleId, ModuleItem, Packed, RawValue, Version, WriteError};

/// Writes the value of a key or of a `DUMP` payload.
#[must_use = "a key needs its value"]
pub struct ValueWriter<'a, W> {
    output: &'a mut Output<W>,
    /// In a dump the name lies between the type and the value.
    name: Option<&'a [u8]>,
}

/// A collection that is written item by item.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Collection {
    List,
    Set,
    /// Redis loads one fastest in descending order.
    SortedSet,
    Hash,
    /// No field expires before `earliest`, in Unix milliseconds.
    ExpiringHash {
        earliest: i64,
    },
    /// The same for members, which [`ItemWriter::push_member`] takes.
    ExpiringSet {
        earliest: i64,
    },
}

impl<'a, W: Write> ValueWriter<'a, W> {
    pub(crate) fn new(output: &'a mut Output<W>, name: Option<&'a [u8]>) -> Self {
        Self { output, name }
    }

    #[inline]
    pub fn string(self, value: Element<'_>) -> Result<(), WriteError> {
        Ok(self.begin(ty::STRING)?.element(value)?)
    }

    /// Exempts the key from eviction. It comes before any metadata.
    pub fn never_evicted(self) -> Result<Self, WriteError> {
        if !self.output.version.has_redis_8_12_types() {
            return Err(self.output.unrepresentable("never-evict marks"));
        }
        self.output.byte(opcode::NEVER_EVICT);
        Ok(self)
    }

    /// Writes what [`ValueReader::key_metadata`](crate::ValueReader::key_metadata) gave.
    pub fn with_key_metadata(self, stored: &[u8]) -> Self {
        self.output.pending().extend_from_slice(stored);
        self
    }

    /// Writes a value as another dump or payload stored it.
    pub fn verbatim(self, value: RawValue<'_>) -> Result<(), WriteError> {
        if !value.has_type_of(self.output.version) {
            return Err(self.output.unrepresentable("a value in this encoding"));
        }
        Ok(self.begin(value.value_type)?.verbatim(value.bytes)?)
    }

    /// Writes a small collection as it is, or item by item if the target lacks its encoding.
    pub fn packed(self, packed: Packed<'_>) -> Result<(), WriteError> {
        let (collection, pack, value_type, since) = match packed {
            Packed::List(node) => return self.list_nodes([node]),
            Packed::Intset(set) => return Ok(self.begin(ty::SET_INTSET)?.blob(set.as_bytes())?),
            Packed::Set(pack) => (Collection::Set, pack, ty::SET_LISTPACK, 11),
            Packed::SortedSet(pack) => (Collection::SortedSet, pack, ty::ZSET_LISTPACK, 10),
            Packed::Hash(pack) => (Collection::Hash, pack, ty::HASH_LISTPACK, 10),
            Packed::ExpiringHash(_) => {
                let expiries = packed.items().filter_map(Item::expires_at);
                let expiring = expiries.min().map(|earliest| Collection::ExpiringHash { earliest });
                return self.items(
                    expiring.unwrap_or(Collection::Hash),
                    packed.len(),
                    packed.items(),
                );
            }
        };
        if self.version().number() >= since && pack.is_portable() {
            return Ok(self.begin(value_type)?.blob(pack.as_bytes())?);
        }
        self.items(collection, packed.len(), packed.items())
    }

    /// Writes a list from its nodes, none of which is empty.
    pub fn list_nodes<'n>(
        self,
        nodes: impl IntoIterator<Item = ListpackRef<'n>, IntoIter: Clone>,
    ) -> Result<(), WriteError> {
        let nodes = nodes.into_iter();
        if self.version().number() < 10 || !nodes.clone().all(ListpackRef::is_portable) {
            let len = nodes.clone().map(ListpackRef::len).sum();
            return self.items(Collection::List, len, nodes.flatten().map(Item::Element));
        }
        let output = self.begin(ty::LIST_NODES)?;
        output.length(nodes.clone().count() as u64);
        for node in nodes {
            output.length(container::LISTPACK);
            output.blob(node.as_bytes())?;
        }
        Ok(())
    }

    /// Writes a collection of exactly `len` items.
    pub fn items<'i>(
        self,
        collection: Collection,
        len: usize,
        items: impl IntoIterator<Item = Item<'i>>,
    ) -> Result<(), WriteError> {
        let mut writer = self.begin_items(collection, len)?;
        items.into_iter().try_for_each(|item| writer.push(item))?;
        writer.finish()
    }

    /// Like [`ValueWriter::items`], for items that no iterator can yield.
    pub fn begin_items(
        self,
        collection: Collection,
        len: usize,
    ) -> Result<ItemWriter<'a, W>, WriteError> {
        let version = self.output.version;
        let value_type = match collection {
            Collection::List => ty::LIST,
            Collection::Set => ty::SET,
            Collection::SortedSet => ty::ZSET,
            Collection::Hash => ty::HASH,
            Collection::ExpiringHash { .. } if version.is_valkey() => ty::VALKEY_HASH_TTLS,
            Collection::ExpiringHash { .. } if version.has_field_ttls() => ty::HASH_TTLS,
            Collection::ExpiringHash { .. } => {
                return Err(self.output.unrepresentable("hash fields with a TTL"));
            }
            Collection::ExpiringSet { .. } if version.has_redis_8_12_types() => ty::SET_TTLS,
            Collection::ExpiringSet { .. } => {
                return Err(self.output.unrepresentable("members with a TTL"));
            }
        };
        let output = self.begin(value_type)?;
        if let (ty::HASH_TTLS, Collection::ExpiringHash { earliest })
        | (_, Collection::ExpiringSet { earliest }) = (value_type, collection)
        {
            output.array(stored_expiry(earliest).to_le_bytes());
        }
        output.length(len as u64);
        Ok(ItemWriter { output, collection, left: len })
    }

    /// Writes each path with its fields and their values.
    pub fn path_hash<B: AsRef<[u8]>>(self, paths: &[(B, Vec<(B, B)>)]) -> Result<(), WriteError> {
        if !self.output.version.has_valkey_9_2_types() {
            return Err(self.output.unrepresentable("path hashes"));
        }
        let output = self.begin(ty::VALKEY_PATH_HASH)?;
        output.length(paths.len() as u64);
        for (path, fields) in paths {
            output.element(Element::Bytes(path.as_ref()))?;
            output.length(fields.len() as u64);
            for (name, value) in fields {
                output.element(Element::Bytes(name.as_ref()))?;
                output.element(Element::Bytes(value.as_ref()))?;
            }
        }
        Ok(())
    }

    /// Writes a GCRA limiter.
    pub fn limiter(self, time: i64) -> Result<(), WriteError> {
        let Some(value_type) = self.output.version.limiter_type() else {
            return Err(self.output.unrepresentable("GCRA rate limiters"));
        };
        self.begin(value_type)?.length(time.cast_unsigned());
        Ok(())
    }

    pub fn module<'i>(
        self,
        module: ModuleId,
        items: impl IntoIterator<Item = ModuleItem<'i>>,
    ) -> Result<(), WriteError> {
        let output = self.begin(ty::MODULE)?;
        output.length(module.0);
        for item in items {
            match item {
                ModuleItem::Signed(number) => {
                    output.length(module_tag::SIGNED);
                    output.length(number.cast_unsigned());
                }
                ModuleItem::Unsigned(number) => {
                    output.length(module_tag::UNSIGNED);
                    output.length(number);
                }
                ModuleItem::Float(number) => {
                    output.length(module_tag::FLOAT);
                    output.array(number.to_le_bytes());
                }
                ModuleItem::Double(number) => {
                    output.length(module_tag::DOUBLE);
                    output.array(number.to_le_bytes());
                }
                ModuleItem::String(string) => {
                    output.length(module_tag::STRING);
                    output.element(string)?;
                }
            }
        }
        output.length(module_tag::END);
        Ok(())
    }

    pub(super) fn version(&self) -> Version {
        self.output.version
    }

    #[inline]
    pub(super) fn begin(self, value_type: u8) -> Result<&'a mut Output<W>, WriteError> {
        self.output.byte(value_type);
        if let Some(name) = self.name {
            self.output.element(Element::Bytes(name))?;
        }
        Ok(self.output)
    }
}

/// Takes the announced number of items.
#[must_use = "a collection needs its items"]
pub struct ItemWriter<'a, W> {
    output: &'a mut Output<W>,
    collection: Collection,
    left: usize,
}

impl<W: Write> ItemWriter<'_, W> {
    #[inline]
    pub fn push(&mut self, item: Item<'_>) -> Result<(), WriteError> {
        self.left = self.left.checked_sub(1).ok_or(WriteError::Inconsistent)?;
        let output = &mut *self.output;
        match (self.collection, item) {
            (Collection::List | Collection::Set, Item::Element(element)) => {
                output.element(element)?;
            }
            (Collection::SortedSet, Item::Scored(member, score)) if !score.is_nan() => {
                output.element(member)?;
                output.array(score.to_le_bytes());
            }
            (Collection::Hash, Item::Field(Field { name, value, expires_at: None })) => {
                output.element(name)?;
                output.element(value)?;
            }
            (Collection::ExpiringHash { earliest }, Item::Field(field)) => {
                self.expiring_field(field, stored_expiry(earliest))?;
            }
            _ => return Err(WriteError::Inconsistent),
        }
        Ok(())
    }

    /// Adds to a [`Collection::ExpiringSet`].
    pub fn push_member(
        &mut self,
        member: Element<'_>,
        expires_at: Option<i64>,
    ) -> Result<(), WriteError> {
        self.left = self.left.checked_sub(1).ok_or(WriteError::Inconsistent)?;
        let Collection::ExpiringSet { earliest } = self.collection else {
            return Err(WriteError::Inconsistent);
        };
        self.distance(expires_at.map(stored_expiry), stored_expiry(earliest))?;
        Ok(self.output.element(member)?)
    }

    pub fn finish(self) -> Result<(), WriteError> {
        if self.left == 0 { Ok(()) } else { Err(WriteError::Inconsistent) }
    }

    fn expiring_field(&mut self, field: Field<'_>, earliest: i64) -> Result<(), WriteError> {
        let expires_at = field.expires_at.map(stored_expiry);
        if !self.output.version.is_valkey() {
            self.distance(expires_at, earliest)?;
        }
        let output = &mut *self.output;
        output.element(field.name)?;
        output.element(field.value)?;
        if output.version.is_valkey() {
            output.array(expires_at.unwrap_or(-1).to_le_bytes());
        }
        Ok(())
    }

    /// Writes an expiry as Redis does.
    fn distance(&mut self, expires_at: Option<i64>, earliest: i64) -> Result<(), WriteError> {
        let distance = match expires_at {
            None => 0,
            Some(at) if at < earliest => return Err(WriteError::Inconsistent),
            Some(at @ ..=MAX_FIELD_EXPIRY) => at.abs_diff(earliest) + 1,
            Some(_) => return Err(self.output.unrepresentable("a field TTL past the year 10889")),
        };
        self.output.length(distance);
        Ok(())
    }
}

/// Times up to 0 mean "no TTL" or are refused, and 1 is as much in the past.
fn stored_expiry(at: i64) -> i64 {
    at.max(1)
}
