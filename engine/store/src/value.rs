//! What a key can hold, and the view that a lookup gives of it.

use std::io::Write;

use amber_rdb::support::{Carried, Module, ModuleType};
use amber_rdb::{Element, ValueReader, ValueWriter, Version, WriteError};

use crate::compaction::{Compact, Cursor};
use crate::digest::Digest;
use crate::entry::{Content, Entry, Payload, prefetch};
use crate::types::carried::CarriedValue;
use crate::types::stream::Stream;
use crate::types::string::Buffer;
use crate::{Limits, Millis, NEVER, WrongType};

impl ValueKind {
    /// What an unread value in a dump becomes; `None` if we have no such type.
    #[inline]
    fn of_saved(value: &mut ValueReader<&[u8]>) -> Loaded<Self> {
        use amber_rdb::Kind as Saved;
        Ok(match value.kind() {
            Saved::String => Some(Self::String),
            Saved::List => Some(Self::List),
            Saved::Set => Some(Self::Set),
            Saved::SortedSet => Some(Self::SortedSet),
            Saved::Hash => Some(Self::Hash),
            Saved::Stream => Some(Self::Stream),
            Saved::Array => Some(Self::Array),
            Saved::Module(_) if Carried::of_value(value)?.is_some() => Some(Self::Carried),
            Saved::Module(module) => {
                ModuleType::of(module).and_then(|known| Self::named(known.name))
            }
            Saved::Other(_) => None,
        })
    }

    fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| kind.name() == name)
    }
}

pub(crate) type Loaded<T> = Result<Option<T>, amber_rdb::Error>;

/// What the keyspace asks of every type.
pub(crate) trait ValueType: Clone {
    /// Bytes for a string, else elements.
    fn size(&self) -> usize;

    /// The name that `OBJECT ENCODING` gives.
    fn encoding(&self) -> &'static str;

    /// The memory that it owns. A large value may estimate this from `samples` of its elements.
    fn heap_bytes(&self, samples: usize) -> usize;

    /// Describes its meaning, leaving out what has expired by `now`.
    fn digest(&self, digest: &mut Digest, now: Millis);

    /// Runs in a forked child too, so it takes no lock.
    fn save<W: Write>(&self, writer: ValueWriter<'_, W>) -> Result<(), WriteError>;

    /// Reads a value of this type, in the encoding that `limits` call for; `None` if it is empty.
    /// Refuses repeated members.
    fn load(reader: &mut ValueReader<&[u8]>, limits: &Limits) -> Loaded<Self>;

    /// The memory that holds it, if that is one piece. Finding it reads none of it.
    fn contiguous(&self) -> Option<&[u8]> {
        None
    }

    /// No part of it expires before this.
    fn next_expiry(&self) -> Millis {
        NEVER
    }

    /// Removes a bounded number of the parts that have expired by `now`, and names them. More may
    /// be left for as long as [`Self::next_expiry`] is before `now`, even if it names none.
    fn expire_parts(&mut self, _now: Millis) -> Vec<Box<[u8]>> {
        Vec::new()
    }
}

/// A type that a key can be looked up as.
pub trait Collection: Sized + Into<Object> {
    const KIND: ValueKind;

    fn of(object: &Object) -> Option<&Self>;
    fn of_mut(object: &mut Object) -> Option<&mut Self>;
}

/// Defines `ValueKind` and `Object` with one variant for each row, and passes calls on to the types.
macro_rules! objects {
    ($($kind:ident($type:ty) = $name:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum ValueKind {
            $($kind,)*
        }

        impl ValueKind {
            const ALL: &[Self] = &[$(Self::$kind,)*];

            /// The name that `TYPE` gives, but for a carried value, which has its own.
            pub fn name(self) -> &'static str {
                match self { $(Self::$kind => $name,)* }
            }
        }

        /// A value that is more than a short string.
        #[derive(Clone)]
        #[non_exhaustive]
        pub enum Object {
            $($kind($type),)*
        }

        impl Object {
            pub fn kind(&self) -> ValueKind {
                match self { $(Self::$kind(_) => ValueKind::$kind,)* }
            }
        }

        impl Compact for Object {
            fn compact(&mut self, cursor: Cursor) -> Option<Cursor> {
                match self { $(Self::$kind(value) => value.compact(cursor),)* }
            }
        }

        impl ValueType for Object {
            fn size(&self) -> usize {
                match self { $(Self::$kind(value) => value.size(),)* }
            }

            fn encoding(&self) -> &'static str {
                match self { $(Self::$kind(value) => ValueType::encoding(value),)* }
            }

            fn heap_bytes(&self, samples: usize) -> usize {
                match self { $(Self::$kind(value) => ValueType::heap_bytes(value, samples),)* }
            }

            fn digest(&self, digest: &mut Digest, now: Millis) {
                match self { $(Self::$kind(value) => ValueType::digest(value, digest, now),)* }
            }

            fn save<W: Write>(&self, writer: ValueWriter<'_, W>) -> Result<(), WriteError> {
                match self { $(Self::$kind(value) => value.save(writer),)* }
            }

            fn load(reader: &mut ValueReader<&[u8]>, limits: &Limits) -> Loaded<Self> {
                match ValueKind::of_saved(reader)? {
                    $(Some(ValueKind::$kind) => Ok(<$type>::load(reader, limits)?.map(Self::$kind)),)*
                    _ => {
                        let cause = amber_rdb::Malformed("the server cannot hold this type");
                        Err(amber_rdb::Error::new(reader.offset(), cause))
                    }
                }
            }

            #[inline]
            fn contiguous(&self) -> Option<&[u8]> {
                match self { $(Self::$kind(value) => value.contiguous(),)* }
            }

            #[inline]
            fn next_expiry(&self) -> Millis {
                match self { $(Self::$kind(value) => ValueType::next_expiry(value),)* }
            }

            fn expire_parts(&mut self, now: Millis) -> Vec<Box<[u8]>> {
                match self { $(Self::$kind(value) => value.expire_parts(now),)* }
            }
        }

        $(
            impl From<$type> for Object {
                fn from(value: $type) -> Self {
                    Self::$kind(value)
                }
            }

            impl Collection for $type {
                const KIND: ValueKind = ValueKind::$kind;

                #[inline]
                fn of(object: &Object) -> Option<&Self> {
                    if let Object::$kind(value) = object { Some(value) } else { None }
                }

                #[inline]
                fn of_mut(object: &mut Object) -> Option<&mut Self> {
                    if let Object::$kind(value) = object { Some(value) } else { None }
                }
            }
        )*
    };
}

/// Redis's own types, and then those of modules, which are listed where the tools see them too.
macro_rules! all_objects {
    ($($module:ident::$type:ident = $name:literal $details:tt)*) => {
        objects! {
            String(Buffer) = "string",
            List(crate::types::list::List) = "list",
            Set(crate::types::set::Set) = "set",
            Hash(crate::types::hash::Hash) = "hash",
            SortedSet(crate::types::sorted_set::SortedSet) = "zset",
            Stream(Stream) = "stream",
            Array(crate::types::array::Array) = "array",
            Carried(CarriedValue) = "module",
            $($type(crate::types::$module::$type) = $name,)*
        }

        impl ValueKind {
            /// The module that has this type in Redis.
            #[inline]
            pub(crate) fn module(self) -> Option<Module> {
                match self {
                    $(Self::$type => Some(Module::of_type($name.as_bytes())),)*
                    _ => None,
                }
            }
        }
    };
}

amber_rdb::module_types!(all_objects);

const _: () = assert!(size_of::<Object>() <= 24, "it is part of every collection's entry");

impl From<Vec<u8>> for Object {
    fn from(bytes: Vec<u8>) -> Self {
        Self::String(bytes.into())
    }
}

impl Payload for Object {
    fn from_bytes(bytes: &[u8]) -> Self {
        bytes.to_vec().into()
    }

    #[inline]
    fn next_expiry(&self) -> Millis {
        ValueType::next_expiry(self)
    }
}

#[derive(Clone, Copy)]
pub enum Value<'a> {
    String(&'a [u8]),
    /// Never [`Object::String`].
    Object(&'a Object),
}

/// A key that was found, with its value and expiry.
#[derive(Clone, Copy)]
pub struct Stored<'a>(pub(crate) &'a Entry<Object>);

impl<'a> Stored<'a> {
    #[inline]
    pub fn key(self) -> &'a [u8] {
        self.0.key()
    }

    #[inline]
    pub fn expiry(self) -> Option<Millis> {
        self.0.expiry()
    }

    #[inline]
    pub fn value(self) -> Value<'a> {
        match self.0.content() {
            Content::Inline(bytes) => Value::String(bytes),
            Content::Object(Object::String(buffer)) => Value::String(buffer.bytes()),
            Content::Object(object) => Value::Object(object),
        }
    }

    pub fn kind(self) -> ValueKind {
        self.0.object().map_or(ValueKind::String, Object::kind)
    }

    /// The name that `TYPE` gives.
    pub fn type_name(self) -> &'a str {
        self.as_type().map_or(self.kind().name(), CarriedValue::type_name)
    }

    #[inline]
    pub fn as_string(self) -> Result<&'a [u8], WrongType> {
        match self.value() {
            Value::String(bytes) => Ok(bytes),
            Value::Object(_) => Err(WrongType),
        }
    }

    #[inline]
    pub fn as_type<T: Collection>(self) -> Result<&'a T, WrongType> {
        self.0.object().and_then(T::of).ok_or(WrongType)
    }

    /// `None` for another type, which holds no items. But a filter that is only carried may hold
    /// any item, so it is an error.
    pub fn as_filter<T: Collection>(self) -> Result<Option<&'a T>, WrongType> {
        match self.as_type() {
            Err(error) if self.type_name() == T::KIND.name() => Err(error),
            found => Ok(found.ok()),
        }
    }

    /// Bytes for a string, else elements.
    pub fn size(self) -> usize {
        match self.0.content() {
            Content::Inline(bytes) => bytes.len(),
            Content::Object(object) => object.size(),
        }
    }

    /// The name that Redis gives to the encoding nearest to ours.
    pub fn encoding(self) -> &'static str {
        match self.0.content() {
            Content::Inline(bytes) if amber_resp::parse_i64(bytes).is_some() => "int",
            Content::Inline(bytes) if bytes.len() <= 44 => "embstr",
            Content::Inline(_) => "raw",
            Content::Object(object) => object.encoding(),
        }
    }

    /// The memory of the key and its value. A large value is estimated from `samples` elements.
    pub fn heap_bytes(self, samples: usize) -> usize {
        self.0.byte_len() + self.0.object().map_or(0, |object| object.heap_bytes(samples))
    }

    /// Starts loading the first bytes that [`Self::save`] reads.
    #[inline]
    pub(crate) fn prefetch_value(self) {
        const LINE: usize = 64;
        let bytes = match self.value() {
            Value::String(bytes) => bytes,
            Value::Object(object) => object.contiguous().unwrap_or_default(),
        };
        // The processor sees for itself that a longer value is read in order.
        let start = &bytes[..bytes.len().min(8 * LINE)];
        start.iter().step_by(LINE).chain(start.last()).for_each(|byte| prefetch(byte));
    }

    /// Writes the value, as a key of a dump or as a `DUMP` payload.
    #[inline]
    pub fn save<W: Write>(self, writer: ValueWriter<'_, W>) -> Result<(), WriteError> {
        match self.value() {
            Value::String(bytes) => writer.string(Element::Bytes(bytes)),
            Value::Object(object) => object.save(writer),
        }
    }

    pub(crate) fn digest(self, digest: &mut Digest, now: Millis) {
        digest.push(self.key());
        digest.push(self.type_name().as_bytes());
        digest.push(&self.expiry().unwrap_or(NEVER).to_le_bytes());
        match self.value() {
            Value::String(bytes) => digest.push(bytes),
            Value::Object(object) => object.digest(digest, now),
        }
    }

    /// The RDB version that holds all of the value, if the usual one does not.
    #[inline]
    pub(crate) fn newer_version(self) -> Option<Version> {
        match self.0.object()? {
            Object::Stream(stream) => stream.has_idempotency().then_some(Version::REDIS_8_6),
            Object::Array(_) => Some(Version::REDIS_8_8),
            object => (ValueType::next_expiry(object) != NEVER).then_some(Version::REDIS_7_4),
        }
    }

    /// Whether the key, or every part of its value, has expired by `now`.
    pub(crate) fn is_gone(self, now: Millis) -> bool {
        let all_parts_expire = |object: &Object| {
            let mut rest = object.clone();
            while ValueType::next_expiry(&rest) < now {
                rest.expire_parts(now);
            }
            rest.size() == 0
        };
        let with_due_parts = self.0.object().filter(|&object| ValueType::next_expiry(object) < now);
        self.expiry().is_some_and(|expiry| expiry < now)
            || with_due_parts.is_some_and(all_parts_expire)
    }
}
