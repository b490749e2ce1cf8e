//! Keys and the pieces of values, as the reader hands them out and the writer takes them.

use crate::intset::{self, IntsetRef};
use crate::listpack::{self, ListpackRef};
use crate::stream::{Group, Node, StreamMeta};
use crate::{Element, ModuleId, ModuleItem};

/// A key's name, and what a dump keeps beside its value.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct KeyHeader<'a> {
    pub name: &'a [u8],
    /// Unix milliseconds.
    pub expires_at: Option<i64>,
    /// Written under an LRU policy.
    pub idle_seconds: Option<u64>,
    /// Written under an LFU policy.
    pub frequency: Option<u8>,
}

impl<'a> KeyHeader<'a> {
    pub fn new(name: &'a [u8]) -> Self {
        Self { name, ..Self::default() }
    }
}

/// The type of a value, whatever its encoding.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    String,
    List,
    Set,
    SortedSet,
    Hash,
    Stream,
    Array,
    Module(ModuleId),
    Other(OtherKind),
}

/// A type that only its own server holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum OtherKind {
    /// Valkey's hash of hashes.
    PathHash,
    /// Redis's GCRA rate limiter.
    Limiter,
    /// A Roaring bitmap that would be too long as a string. Any other is a [`Kind::String`].
    HugeBitmap,
}

impl OtherKind {
    pub fn plural(self) -> &'static str {
        match self {
            Self::PathHash => "path hashes",
            Self::Limiter => "GCRA rate limiters",
            Self::HugeBitmap => "Roaring bitmaps that are longer than a string of 512 MiB",
        }
    }
}

impl Kind {
    /// Whether it is made of [`Item`]s, and so does not exist without any.
    pub fn is_collection(self) -> bool {
        matches!(self, Self::List | Self::Set | Self::SortedSet | Self::Hash)
    }
}

/// The name that `TYPE` gives.
impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::String => "string",
            Self::List => "list",
            Self::Set => "set",
            Self::SortedSet => "zset",
            Self::Hash => "hash",
            Self::Stream => "stream",
            Self::Array => "array",
            Self::Other(OtherKind::PathHash) => "pathhash",
            Self::Other(OtherKind::Limiter) => "gcra",
            Self::Other(OtherKind::HugeBitmap) => "bitmap",
            Self::Module(_) if let Some(known) = self.module_type() => known.short_name,
            Self::Module(module) => return module.fmt(f),
        })
    }
}

/// A piece of a value.
///
/// | Kind | Parts |
/// |---|---|
/// | string | one `String` |
/// | list | `Item`s and `Packed` nodes, mixed |
/// | set, sorted set, hash | one `Packed`, or `Item`s, among which the reader seeks no repeats |
/// | stream | `StreamNode`s, one `StreamMeta`, `StreamGroup`s |
/// | array | perhaps an `ArrayCursor`, then `ArraySlot`s |
/// | module | `Module` items |
/// | path hash | each `Path`, followed by its `PathField`s |
/// | limiter | one `String`: its time |
/// | huge bitmap | one `String`: the bitmap in Roaring's portable form |
///
/// A list, set, sorted set or hash may have no parts. Servers leave such a key out.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Part<'a> {
    String(Element<'a>),
    Item(Item<'a>),
    Packed(Packed<'a>),
    StreamNode(Node<'a>),
    StreamMeta(&'a StreamMeta),
    StreamGroup(&'a Group),
    /// The index at which the last insertion took place.
    ArrayCursor(u64),
    ArraySlot(u64, ArrayValue<'a>),
    Module(ModuleItem<'a>),
    Path(Element<'a>),
    /// A name and a value.
    PathField(Element<'a>, Element<'a>),
}

/// One member of a collection.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Item<'a> {
    /// Of a list or set.
    Element(Element<'a>),
    Scored(Element<'a>, f64),
    Field(Field<'a>),
}

impl<'a> Item<'a> {
    /// The element, member or field name.
    #[inline]
    pub fn name(self) -> Element<'a> {
        match self {
            Self::Element(name) | Self::Scored(name, _) | Self::Field(Field { name, .. }) => name,
        }
    }

    /// A field's expiry, in Unix milliseconds.
    #[inline]
    pub fn expires_at(self) -> Option<i64> {
        match self {
            Self::Field(field) => field.expires_at,
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Field<'a> {
    pub name: Element<'a>,
    pub value: Element<'a>,
    /// Unix milliseconds.
    pub expires_at: Option<i64>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ArrayValue<'a> {
    Element(Element<'a>),
    Double(f64),
}

/// A small collection, or a node of a list, in the form that it has in memory.
///
/// From the reader it is never empty, has no repeated member or field, and has scores that are
/// numbers in ascending order. It may be of any size. Ziplists and zipmaps arrive as listpacks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Packed<'a> {
    List(ListpackRef<'a>),
    Set(ListpackRef<'a>),
    Intset(IntsetRef<'a>),
    /// Member, score, and so on.
    SortedSet(ListpackRef<'a>),
    /// Field, value, and so on.
    Hash(ListpackRef<'a>),
    /// Field, value, expiry in Unix milliseconds or 0, and so on.
    ExpiringHash(ListpackRef<'a>),
}

impl<'a> Packed<'a> {
    /// The number of items.
    pub fn len(self) -> usize {
        match self {
            Self::Intset(set) => set.len(),
            Self::List(pack) | Self::Set(pack) => pack.len(),
            Self::SortedSet(pack) | Self::Hash(pack) => pack.len() / 2,
            Self::ExpiringHash(pack) => pack.len() / 3,
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// Whether every server reads its bytes alike.
    pub fn is_portable(self) -> bool {
        match self {
            Self::Intset(_) => true,
            Self::List(pack)
            | Self::Set(pack)
            | Self::SortedSet(pack)
            | Self::Hash(pack)
            | Self::ExpiringHash(pack) => pack.is_portable(),
        }
    }

    pub fn items(self) -> Items<'a> {
        Items(match self {
            Self::Intset(set) => Walk::Integers(set.iter()),
            Self::List(pack) | Self::Set(pack) => Walk::Elements(pack.iter()),
            Self::SortedSet(pack) => Walk::Scored(pack.iter()),
            Self::Hash(pack) => Walk::Fields(pack.iter()),
            Self::ExpiringHash(pack) => Walk::ExpiringFields(pack.iter()),
        })
    }
}

/// The items of a [`Packed`].
#[derive(Debug, Clone)]
pub struct Items<'a>(Walk<'a>);

#[derive(Debug, Clone)]
enum Walk<'a> {
    Integers(intset::Iter<'a>),
    Elements(listpack::Iter<'a>),
    Scored(listpack::Iter<'a>),
    Fields(listpack::Iter<'a>),
    ExpiringFields(listpack::Iter<'a>),
}

impl<'a> Iterator for Items<'a> {
    type Item = Item<'a>;

    #[inline]
    fn next(&mut self) -> Option<Item<'a>> {
        Some(match &mut self.0 {
            Walk::Integers(members) => Item::Element(Element::Int(members.next()?)),
            Walk::Elements(pack) => Item::Element(pack.next()?),
            Walk::Scored(pack) => Item::Scored(pack.next()?, pack.next()?.as_score()?),
            Walk::Fields(pack) => {
                Item::Field(Field { name: pack.next()?, value: pack.next()?, expires_at: None })
            }
            Walk::ExpiringFields(pack) => Item::Field(Field {
                name: pack.next()?,
                value: pack.next()?,
                expires_at: pack.next()?.as_int().filter(|&at| at != 0),
            }),
        })
    }
}
