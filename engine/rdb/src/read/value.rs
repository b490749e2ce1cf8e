//! Reading one value, part by part.

use super::packed::{BAD_FIELD_EXPIRY, BAD_SCORE, Packing, Shape, Unpacker};
use super::stream::StreamReader;
use super::strings::Span;
use super::{Input, Source, Strings};
use crate::format::{MAX_FIELD_EXPIRY, array_tag, container, module_tag, value_type as ty};
use crate::listpack::ListpackRef;
use crate::stream::{Idempotency, Node};
use crate::{
    ArrayValue, Cause, Element, Error, Field, Item, Kind, Malformed, ModuleId, ModuleItem, Part,
    Version,
};

/// Hands out a value's [`Part`]s, each validated. What is left unread is skipped, not validated.
pub struct ValueReader<S> {
    pub(super) strings: Strings<S>,
    pub(super) version: Version,
    value_type: u8,
    kind: Kind,
    start: u64,
    /// How the next `left` parts are stored.
    layout: Layout,
    left: u64,
    untouched: bool,
    unpacker: Unpacker,
    stream: Box<StreamReader>,
    pub(super) key_metadata: Vec<u8>,
}

#[derive(Clone, Copy)]
enum Layout {
    String,
    Element,
    TextScored,
    Scored,
    Field,
    /// Redis: 0, or the expiry's distance from this time, precedes each field.
    FieldAfterExpiry(i64),
    /// Valkey: -1, or the expiry, follows each field.
    FieldBeforeExpiry,
    Packed(Packing),
    ListNode,
    /// One more than the nodes: the last is the counters.
    StreamNode,
    /// One more than the groups: the last is the stream's end.
    StreamGroup,
    ArrayCursor {
        cursor: u64,
        slots: u64,
    },
    ArraySlot,
    /// Uncounted; a tag ends them.
    ModuleItem,
}

impl<S: Source> ValueReader<S> {
    pub(super) fn new(input: Input<S>, version: Version) -> Self {
        Self {
            strings: Strings::new(input),
            version,
            value_type: ty::STRING,
            kind: Kind::String,
            start: 0,
            layout: Layout::String,
            left: 0,
            untouched: false,
            unpacker: Unpacker::new(),
            stream: Box::default(),
            key_metadata: Vec::new(),
        }
    }

    /// Refuses a compressed string that is longer than `max_len`, before it gets any memory.
    pub fn limit_expansion(&mut self, max_len: usize) {
        self.strings.max_expanded_len = max_len;
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The type's number in the dump's dialect, which tells the encoding.
    pub fn value_type(&self) -> u8 {
        self.value_type
    }

    /// What modules attached to the key, as it is stored. It is nearly always empty.
    pub fn key_metadata(&self) -> &[u8] {
        &self.key_metadata
    }

    /// The offset of the next unread byte: once the value is read or skipped, of its end.
    pub fn offset(&self) -> u64 {
        self.strings.input.offset()
    }

    /// About how many parts remain; never more than the bytes at hand could hold.
    pub fn parts_hint(&self) -> usize {
        self.left.min(self.strings.input.ahead().len() as u64) as usize
    }

    /// The next part, or `None` at the end of the value.
    #[inline(always)]
    pub fn next_part(&mut self) -> Result<Option<Part<'_>>, Error> {
        if self.left == 0 {
            return Ok(None);
        }
        self.untouched = false;
        self.strings.release();
        self.left -= 1;
        if let Layout::String = self.layout {
            let span = self.strings.read()?;
            return Ok(Some(Part::String(self.strings.element(span))));
        }
        self.collection_part()
    }

    /// Shows `visit` each item of a list, set, sorted set or hash, however they are stored.
    pub fn for_each_item<E: From<Error>>(
        &mut self,
        mut visit: impl FnMut(Item<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        while let Some(part) = self.next_part()? {
            match part {
                Part::Item(item) => visit(item)?,
                Part::Packed(packed) => packed.items().try_for_each(&mut visit)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// Steps over the rest of the value, without decompressing or validating it.
    #[inline(always)]
    pub fn skip(&mut self) -> Result<(), Error> {
        while self.left > 0 {
            self.untouched = false;
            self.strings.release();
            self.skip_part()?;
        }
        Ok(())
    }

    /// Steps over the value and returns it as stored. From a stream, this holds all of it in memory.
    ///
    /// # Panics
    /// If some of the value was read already.
    pub fn raw(&mut self) -> Result<RawValue<'_>, Error> {
        assert!(self.untouched, "a raw value is taken before any of its parts");
        self.untouched = false;
        while self.left > 0 {
            self.skip_part()?;
        }
        let bytes = self.strings.input.passed(self.start, (self.offset() - self.start) as usize);
        let (version, value_type, offset) = (self.version, self.value_type, self.start);
        Ok(RawValue { version, value_type, offset, bytes })
    }

    /// Like [`ValueReader::raw`], but the value can still be read afterwards.
    pub fn peek(&mut self) -> Result<RawValue<'_>, Error> {
        let len = self.raw()?.bytes.len();
        self.strings.input.rewind(self.start);
        self.begin(self.value_type)?;
        let bytes = self.strings.input.passed(self.start, len);
        let (version, value_type, offset) = (self.version, self.value_type, self.start);
        Ok(RawValue { version, value_type, offset, bytes })
    }

    /// Whether `value_type` is a type in this dialect, so that a key's name follows.
    #[inline(always)]
    pub(super) fn check_type(&self, value_type: u8, offset: u64) -> Result<(), Error> {
        let newest = if self.version.is_valkey() { ty::VALKEY_HASH_TTLS } else { ty::ARRAY };
        if value_type == ty::CANDIDATE_MODULE && self.version.had_candidates() {
            Err(Error::new(offset, Cause::Candidate("a module value")))
        } else if matches!(value_type, ty::CANDIDATE_MODULE | 8) || value_type > newest {
            Err(Error::new(offset, Cause::UnknownType(value_type)))
        } else {
            Ok(())
        }
    }

    /// Starts on a value of a checked type.
    #[inline(always)]
    pub(super) fn begin(&mut self, value_type: u8) -> Result<(), Error> {
        self.strings.release();
        self.start = self.offset();
        self.value_type = value_type;
        self.untouched = true;
        (self.kind, self.layout, self.left) = match value_type {
            ty::STRING => (Kind::String, Layout::String, 1),
            _ => self.collection_header()?,
        };
        Ok(())
    }

    /// Steps over module items that belong to no value. Their bytes stay at hand.
    pub(super) fn pass_module_items(&mut self) -> Result<(), Error> {
        self.untouched = false;
        while self.module_item()?.is_some() {}
        Ok(())
    }

    fn collection_header(&mut self) -> Result<(Kind, Layout, u64), Error> {
        use Packing::{Listpack, Ziplist};
        let input = &mut self.strings.input;
        let packed = |kind, packing| Ok((kind, Layout::Packed(packing), 1));
        let (kind, layout) = match self.value_type {
            ty::LIST => (Kind::List, Layout::Element),
            ty::LIST_ZIPLIST => return packed(Kind::List, Ziplist(Shape::List)),
            ty::LIST_ZIPLISTS => (Kind::List, Layout::Packed(Ziplist(Shape::List))),
            ty::LIST_NODES => (Kind::List, Layout::ListNode),
            ty::SET => (Kind::Set, Layout::Element),
            ty::SET_INTSET => return packed(Kind::Set, Packing::Intset),
            ty::SET_LISTPACK => return packed(Kind::Set, Listpack(Shape::Set)),
            ty::ZSET_TEXT_SCORES => (Kind::SortedSet, Layout::TextScored),
            ty::ZSET => (Kind::SortedSet, Layout::Scored),
            ty::ZSET_ZIPLIST => return packed(Kind::SortedSet, Ziplist(Shape::SortedSet)),
            ty::ZSET_LISTPACK => return packed(Kind::SortedSet, Listpack(Shape::SortedSet)),
            ty::HASH => (Kind::Hash, Layout::Field),
            ty::HASH_ZIPMAP => return packed(Kind::Hash, Packing::Zipmap),
            ty::HASH_ZIPLIST => return packed(Kind::Hash, Ziplist(Shape::Hash)),
            ty::HASH_LISTPACK => return packed(Kind::Hash, Listpack(Shape::Hash)),
            ty::VALKEY_HASH_TTLS if self.version.is_valkey() => {
                (Kind::Hash, Layout::FieldBeforeExpiry)
            }
            ty::CANDIDATE_HASH_TTLS => (Kind::Hash, Layout::FieldAfterExpiry(0)),
            ty::HASH_TTLS => {
                (Kind::Hash, Layout::FieldAfterExpiry(input.time()?.saturating_sub(1)))
            }
            ty::CANDIDATE_HASH_TTLS_LISTPACK | ty::HASH_TTLS_LISTPACK => {
                if self.value_type == ty::HASH_TTLS_LISTPACK {
                    let _earliest = input.time()?;
                }
                return packed(Kind::Hash, Listpack(Shape::ExpiringHash));
            }
            ty::STREAM
            | ty::STREAM_COUNTERS
            | ty::STREAM_ACTIVE_TIMES
            | ty::STREAM_IDEMPOTENCY
            | ty::STREAM_RELEASES => {
                *self.stream = StreamReader::new(self.value_type);
                return Ok((Kind::Stream, Layout::StreamNode, input.length()?.saturating_add(1)));
            }
            ty::MODULE => {
                return Ok((Kind::Module(ModuleId(input.length()?)), Layout::ModuleItem, 1));
            }
            ty::ARRAY => return self.array_header(),
            other => return Err(Error::new(self.start, Cause::UnknownType(other))),
        };
        Ok((kind, layout, input.length()?))
    }

    fn array_header(&mut self) -> Result<(Kind, Layout, u64), Error> {
        let input = &mut self.strings.input;
        let slots = input.length()?;
        match (slots, input.length()?) {
            (1.., 0) => Ok((Kind::Array, Layout::ArraySlot, slots)),
            (1.., 1) if let cursor @ ..=crate::MAX_ARRAY_INDEX = input.length()? => {
                Ok((Kind::Array, Layout::ArrayCursor { cursor, slots }, 1))
            }
            _ => Err(Error::new(self.start, Malformed("an array has a broken header"))),
        }
    }

    fn collection_part(&mut self) -> Result<Option<Part<'_>>, Error> {
        let item = match self.layout {
            Layout::String | Layout::Element => {
                let element = self.strings.read()?;
                Item::Element(self.strings.element(element))
            }
            Layout::TextScored | Layout::Scored => {
                let (member, score) = (self.strings.read()?, self.score()?);
                Item::Scored(self.strings.element(member), score)
            }
            Layout::Field | Layout::FieldAfterExpiry(_) | Layout::FieldBeforeExpiry => {
                Item::Field(self.field()?)
            }
            Layout::Packed(_) | Layout::ListNode => return self.packed(),
            Layout::StreamNode | Layout::StreamGroup => return self.stream_part(),
            Layout::ArrayCursor { cursor, slots } => {
                self.layout = Layout::ArraySlot;
                self.left = slots;
                return Ok(Some(Part::ArrayCursor(cursor)));
            }
            Layout::ArraySlot => return self.array_slot().map(Some),
            Layout::ModuleItem => return Ok(self.module_item()?.map(Part::Module)),
        };
        Ok(Some(Part::Item(item)))
    }

    #[inline(always)]
    fn skip_part(&mut self) -> Result<(), Error> {
        self.left -= 1;
        let strings = &mut self.strings;
        match self.layout {
            Layout::String | Layout::Element | Layout::Packed(_) => strings.skip(),
            Layout::Scored => strings.skip().and_then(|()| strings.input.take(8).map(drop)),
            Layout::Field => strings.skip().and_then(|()| strings.skip()),
            Layout::ListNode => strings.input.length().and_then(|_| strings.skip()),
            Layout::StreamNode if self.left > 0 => strings.skip().and_then(|()| strings.skip()),
            Layout::StreamNode => self.stream_meta(),
            // The rest are rare, and skipped by reading them.
            _ => self.collection_part().map(drop),
        }
    }

    fn score(&mut self) -> Result<f64, Error> {
        let input = &mut self.strings.input;
        let offset = input.offset();
        let score = match self.layout {
            Layout::TextScored => match input.byte()? {
                253 => None,
                254 => Some(f64::INFINITY),
                255 => Some(f64::NEG_INFINITY),
                len => Element::Bytes(input.take(len.into())?).as_score(),
            },
            _ => Some(f64::from_le_bytes(input.array()?)).filter(|score| !score.is_nan()),
        };
        score.ok_or_else(|| Error::new(offset, BAD_SCORE))
    }

    fn field(&mut self) -> Result<Field<'_>, Error> {
        let offset = self.offset();
        let strings = &mut self.strings;
        let mut expires_at = None;
        if let Layout::FieldAfterExpiry(base) = self.layout {
            let distance = strings.input.length()?;
            expires_at = match base.checked_add_unsigned(distance) {
                _ if distance == 0 => None,
                Some(at @ 0..=MAX_FIELD_EXPIRY) => Some(at),
                _ => return Err(Error::new(offset, BAD_FIELD_EXPIRY)),
            };
        }
        let (name, value) = (strings.read()?, strings.read()?);
        if let Layout::FieldBeforeExpiry = self.layout {
            expires_at = match strings.input.time()? {
                -1 => None,
                at @ 0.. => Some(at),
                _ => return Err(Error::new(offset, BAD_FIELD_EXPIRY)),
            };
        }
        Ok(Field { name: strings.element(name), value: strings.element(value), expires_at })
    }

    /// The next packed collection or list node that holds anything.
    fn packed(&mut self) -> Result<Option<Part<'_>>, Error> {
        loop {
            let offset = self.offset();
            let (packing, span) = self.packed_string()?;
            let Some(packing) = packing else {
                return Ok(Some(Part::Item(Item::Element(self.strings.element(span)))));
            };
            let has_items = self.unpacker.validate(packing, self.strings.blob(span));
            if has_items.map_err(|cause| Error::new(offset, cause))? {
                return Ok(Some(Part::Packed(
                    self.unpacker.view(packing, self.strings.blob(span)),
                )));
            }
            if self.left == 0 {
                return Ok(None);
            }
            self.left -= 1;
            self.strings.release();
        }
    }

    /// A string and how it is packed; a list's large element is not.
    fn packed_string(&mut self) -> Result<(Option<Packing>, Span), Error> {
        let offset = self.offset();
        let packing = match self.layout {
            Layout::Packed(packing) => Some(packing),
            _ => match self.strings.input.length()? {
                container::LISTPACK => Some(Packing::Listpack(Shape::List)),
                container::ELEMENT => None,
                _ => return Err(Error::new(offset, Malformed("a list node is of no known kind"))),
            },
        };
        Ok((packing, self.strings.read()?))
    }

    fn stream_part(&mut self) -> Result<Option<Part<'_>>, Error> {
        let offset = self.offset();
        Ok(match (self.layout, self.left) {
            (Layout::StreamNode, 1..) => {
                let (id, listpack) = self.stream.node(&mut self.strings)?;
                let listpack = ListpackRef::from_trusted(self.strings.blob(listpack));
                Some(Part::StreamNode(Node { id, listpack }))
            }
            (Layout::StreamNode, 0) => {
                self.stream_meta()?;
                self.stream.check_meta().map_err(|cause| Error::new(offset, cause))?;
                Some(Part::StreamMeta(&self.stream.meta))
            }
            (_, 1..) => {
                self.stream.read_group(&mut self.strings)?;
                Some(Part::StreamGroup(&self.stream.group))
            }
            (_, 0) => {
                self.stream.read_idempotency(&mut self.strings)?;
                None
            }
        })
    }

    /// Of a stream whose parts have all been read.
    pub fn stream_idempotency(&self) -> &Idempotency {
        &self.stream.idempotency
    }

    fn stream_meta(&mut self) -> Result<(), Error> {
        self.stream.read_meta(&mut self.strings.input)?;
        self.layout = Layout::StreamGroup;
        self.left = self.strings.input.length()?.saturating_add(1);
        Ok(())
    }

    fn array_slot(&mut self) -> Result<Part<'_>, Error> {
        let offset = self.offset();
        let input = &mut self.strings.input;
        let index = input.length()?;
        if index > crate::MAX_ARRAY_INDEX {
            return Err(Error::new(offset, Malformed("an array's index is out of range")));
        }
        let value = match input.length()? {
            array_tag::TEXT | array_tag::SHORT_TEXT => {
                let span = self.strings.read()?;
                ArrayValue::Element(self.strings.element(span))
            }
            array_tag::INTEGER => {
                ArrayValue::Element(Element::Int(i64::from_le_bytes(input.array()?)))
            }
            array_tag::DOUBLE => ArrayValue::Double(f64::from_le_bytes(input.array()?)),
            _ => return Err(Error::new(offset, Malformed("an array's slot has an unknown tag"))),
        };
        Ok(Part::ArraySlot(index, value))
    }

    fn module_item(&mut self) -> Result<Option<ModuleItem<'_>>, Error> {
        let offset = self.offset();
        let input = &mut self.strings.input;
        let tag = input.length()?;
        self.left = u64::from(tag != module_tag::END);
        Ok(Some(match tag {
            module_tag::END => return Ok(None),
            module_tag::SIGNED => ModuleItem::Signed(input.length()?.cast_signed()),
            module_tag::UNSIGNED => ModuleItem::Unsigned(input.length()?),
            module_tag::FLOAT => ModuleItem::Float(f32::from_le_bytes(input.array()?)),
            module_tag::DOUBLE => ModuleItem::Double(f64::from_le_bytes(input.array()?)),
            module_tag::STRING => {
                let span = self.strings.read()?;
                ModuleItem::String(self.strings.element(span))
            }
            _ => return Err(Error::new(offset, Malformed("a module's item has an unknown tag"))),
        }))
    }
}

/// A value as it is stored, not yet validated.
#[derive(Debug, Clone, Copy)]
pub struct RawValue<'a> {
    pub(crate) version: Version,
    pub(crate) value_type: u8,
    /// Of `bytes` in their file or payload, for errors.
    pub(crate) offset: u64,
    pub(crate) bytes: &'a [u8],
}

impl<'a> RawValue<'a> {
    /// The version of the dump or payload that it is from.
    pub fn version(self) -> Version {
        self.version
    }

    /// Whether the server that writes `version` knows its type, and loads it without converting.
    pub fn has_type_of(self, version: Version) -> bool {
        let (number, is_redis) = (version.number(), !version.is_valkey());
        match self.value_type {
            ty::STRING | ty::LIST | ty::SET | ty::HASH | ty::ZSET => true,
            ty::MODULE | ty::SET_INTSET | ty::STREAM => true,
            ty::ZSET_ZIPLIST | ty::HASH_ZIPLIST | ty::LIST_ZIPLISTS => number <= 9,
            ty::HASH_LISTPACK..=ty::STREAM_COUNTERS => number >= 10,
            ty::SET_LISTPACK | ty::STREAM_ACTIVE_TIMES => number >= 11,
            ty::VALKEY_HASH_TTLS => self.version.is_valkey() && !is_redis,
            ty::HASH_TTLS | ty::HASH_TTLS_LISTPACK => is_redis && number >= 12,
            ty::STREAM_IDEMPOTENCY => is_redis && number >= 13,
            ty::STREAM_RELEASES | ty::ARRAY => is_redis && number >= 14,
            _ => false,
        }
    }

    /// The offset just past it.
    pub fn end(self) -> u64 {
        self.offset + self.bytes.len() as u64
    }

    /// Starts reading it, as often as needed.
    pub fn read(self) -> Result<ValueReader<&'a [u8]>, Error> {
        let mut reader = ValueReader::new(Input::new(self.bytes, self.offset, 0), self.version);
        reader.check_type(self.value_type, self.offset.saturating_sub(1))?;
        reader.begin(self.value_type)?;
        Ok(reader)
    }
}
