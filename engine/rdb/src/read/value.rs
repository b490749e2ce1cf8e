//! Reading one value, part by part.

use std::sync::Arc;

use super::expiries::read_expiry;
use super::newer::NewerReader;
use super::packed::{BAD_FIELD_EXPIRY, BAD_SCORE, Packing, Shape, Unpacker};
use super::stream::StreamReader;
use super::strings::Span;
use super::{Input, MemberExpiries, RawValue, Source, Strings, Templates, bitmap};
use crate::format::{array_tag, container, module_tag, value_type as ty};
use crate::listpack::{ListpackBuilder, ListpackRef};
use crate::stream::{Idempotency, Node};
use crate::{
    ArrayValue, Cause, Element, Error, Field, Item, Kind, Malformed, ModuleId, ModuleItem, Packed,
    Part, Version,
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
    /// Made for the first value that needs it.
    newer: Option<Box<NewerReader>>,
    /// A packed hash, with the expiries that KeyDB gave its fields.
    with_expiries: Option<ListpackBuilder>,
    pub(super) surroundings: Surroundings,
    pub(super) key_metadata: Vec<u8>,
}

/// What a dump says of a value outside the value's own bytes.
#[derive(Debug, Clone, Default)]
pub(crate) struct Surroundings {
    pub(super) templates: Templates,
    /// What KeyDB put after the key.
    pub(super) expiries: Option<Arc<MemberExpiries>>,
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
    /// The [`NewerReader`] knows.
    Newer,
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
            newer: None,
            with_expiries: None,
            surroundings: Surroundings::default(),
            key_metadata: Vec::new(),
        }
    }

    /// Refuses a compressed string or a Roaring bitmap that is longer than `max_len`, before it gets any memory.
    pub fn limit_expansion(&mut self, max_len: usize) {
        self.strings.max_expanded_len = max_len;
    }

    /// That of the dump or payload.
    pub fn version(&self) -> Version {
        self.version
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

    /// Validates the rest of the value, and keeps none of it. A bitmap is not made a string.
    #[inline]
    pub fn verify(&mut self) -> Result<(), Error> {
        if let Some(len) = self.bitmap_len().filter(|_| self.left > 0) {
            self.untouched = false;
            self.left = 0;
            let offset = self.offset();
            let span = self.strings.read()?;
            let parsed = bitmap::parse(self.strings.blob(span), len);
            return parsed.map(drop).map_err(|cause| Error::new(offset, cause));
        }
        while self.next_part()?.is_some() {}
        Ok(())
    }

    /// If the value is stored as a Roaring bitmap, its length as a string.
    #[inline]
    pub fn bitmap_len(&self) -> Option<u64> {
        self.newer.as_ref().filter(|_| matches!(self.layout, Layout::Newer))?.bitmap_len()
    }

    /// The TTLs of a set's or sorted set's members, which its items do not show. It must be unread,
    /// and stays so.
    #[inline]
    pub fn member_expiries(&mut self) -> Result<MemberExpiries, Error> {
        if !self.may_have_member_expiries() {
            return Ok(MemberExpiries::default());
        }
        self.peek()?.read()?.read_member_expiries()
    }

    /// Reads all of an unread value, for those TTLs.
    pub(super) fn read_member_expiries(&mut self) -> Result<MemberExpiries, Error> {
        let mut found = MemberExpiries::default();
        if !self.may_have_member_expiries() {
            return Ok(found);
        }
        let Some(stated) = self.surroundings.expiries.clone() else {
            let newer = self.newer.get_or_insert_default();
            return newer.member_expiries(&mut self.strings, self.left, &mut self.unpacker);
        };
        self.for_each_item(|item| {
            stated.get(item.name()).into_iter().for_each(|at| found.insert(item.name(), at));
            Ok::<_, Error>(())
        })?;
        Ok(found)
    }

    #[inline]
    fn may_have_member_expiries(&self) -> bool {
        matches!(self.kind, Kind::Set | Kind::SortedSet)
            && (matches!(self.layout, Layout::Newer) || self.surroundings.expiries.is_some())
    }

    /// Takes in the TTLs that KeyDB may have put after a value that was just begun. All of the dump
    /// must be at hand. A fault in the value is left for its reading to find.
    pub(super) fn look_for_keydb_expiries(&mut self) -> Result<(), Error> {
        self.surroundings.expiries = None;
        if !matches!(self.kind, Kind::Set | Kind::SortedSet | Kind::Hash) {
            return Ok(());
        }
        if self.raw().is_ok() {
            let found = MemberExpiries::of_keydb(self.strings.input.ahead());
            self.surroundings.expiries = found.map(Arc::new);
        }
        self.strings.input.rewind(self.start);
        self.begin(self.value_type)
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
        Ok(self.stored((self.offset() - self.start) as usize))
    }

    /// Like [`ValueReader::raw`], but the value can still be read afterwards.
    pub fn peek(&mut self) -> Result<RawValue<'_>, Error> {
        let len = self.raw()?.bytes.len();
        self.strings.input.rewind(self.start);
        self.begin(self.value_type)?;
        Ok(self.stored(len))
    }

    fn stored(&self, len: usize) -> RawValue<'_> {
        RawValue {
            version: self.version,
            value_type: self.value_type,
            offset: self.start,
            bytes: self.strings.input.passed(self.start, len),
            surroundings: Some(&self.surroundings),
        }
    }

    /// Whether `value_type` is a type in this dialect, so that a key's name follows.
    #[inline(always)]
    pub(super) fn check_type(&self, value_type: u8, offset: u64) -> Result<(), Error> {
        let newest = self.version.last_type();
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
            ty::VALKEY_PATH_HASH if self.version.is_valkey() => return self.newer_header(),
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
            _ => return self.newer_header(),
        };
        Ok((kind, layout, input.length()?))
    }

    fn newer_header(&mut self) -> Result<(Kind, Layout, u64), Error> {
        let newer = self.newer.get_or_insert_default();
        let templates = &self.surroundings.templates;
        let (kind, parts) =
            newer.begin(self.value_type, self.version, &mut self.strings, templates)?;
        Ok((kind, Layout::Newer, parts))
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
            Layout::Newer => {
                let newer = self.newer.get_or_insert_default();
                let templates = &self.surroundings.templates;
                return newer.part(
                    &mut self.strings,
                    &mut self.left,
                    templates,
                    &mut self.unpacker,
                );
            }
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
            Layout::Newer => self.newer.get_or_insert_default().skip(strings, &mut self.left),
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
            expires_at = read_expiry(&mut strings.input, base, BAD_FIELD_EXPIRY)?;
        }
        let (name, value) = (strings.read()?, strings.read()?);
        if let Layout::FieldBeforeExpiry = self.layout {
            expires_at = match strings.input.time()? {
                -1 => None,
                at @ 0.. => Some(at),
                _ => return Err(Error::new(offset, BAD_FIELD_EXPIRY)),
            };
        }
        if let Some(expiries) = &self.surroundings.expiries {
            expires_at = expiries.get(strings.element(name)).or(expires_at);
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
                let packed = self.unpacker.view(packing, self.strings.blob(span));
                return Ok(Some(Part::Packed(match (packed, &self.surroundings.expiries) {
                    (Packed::Hash(hash), Some(expiries)) => {
                        add_expiries(hash, expiries, self.with_expiries.get_or_insert_default())
                    }
                    _ => packed,
                })));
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

#[cold]
fn add_expiries<'a>(
    hash: ListpackRef<'_>,
    expiries: &MemberExpiries,
    out: &'a mut ListpackBuilder,
) -> Packed<'a> {
    out.clear();
    let mut elements = hash.iter();
    while let (Some(name), Some(value)) = (elements.next(), elements.next()) {
        out.extend([name, value, Element::Int(expiries.get(name).unwrap_or(0))]);
    }
    Packed::ExpiringHash(out.finish())
}
