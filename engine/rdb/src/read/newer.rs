//! The types that came after Redis 8.8 and Valkey 9.1. Where a classic type holds the same data,
//! they are handed out as that.

use std::collections::HashSet;

use super::expiries::read_expiry;
use super::packed::{BAD_MEMBER_EXPIRY, Packing, Shape, Unpacker};
use super::templates::{self, Names, Templates};
use super::{MemberExpiries, Source, Strings, bitmap};
use crate::format::value_type as ty;
use crate::listpack::{ListpackBuilder, ListpackRef};
use crate::{
    Cause, Element, Error, Field, Item, Kind, Malformed, OtherKind, Packed, Part, Version,
};

/// A listpack states its size in 32 bits. This leaves room for the bytes around two elements.
const MAX_LISTPACK_LEN: usize = u32::MAX as usize - 64;

#[derive(Default)]
pub(super) struct NewerReader {
    layout: Layout,
    /// What the last part borrows.
    rebuilt: ListpackBuilder,
    string: Vec<u8>,
}

#[derive(Default)]
enum Layout {
    /// A listpack of a template's id and a value for each name. A payload has the names itself.
    PackedValues(Option<Names>),
    /// A string for each name.
    Values(Names),
    Bitmap {
        len: u64,
    },
    PackedExpiringMembers,
    /// 0, or the expiry's distance from this time, precedes each member.
    ExpiringMembers(i64),
    #[default]
    Limiter,
    Paths(PathWalk),
}

#[derive(Default)]
struct PathWalk {
    paths_left: u64,
    fields_left: u64,
    paths: HashSet<Vec<u8>>,
    fields: HashSet<Vec<u8>>,
}

impl NewerReader {
    /// Reads the start of a value, and returns its kind and how many parts are known to follow.
    pub(super) fn begin<S: Source>(
        &mut self,
        value_type: u8,
        version: Version,
        strings: &mut Strings<S>,
        templates: &Templates,
    ) -> Result<(Kind, u64), Error> {
        let offset = strings.input.offset();
        let values_for = |names: Names| (Kind::Hash, names.len() as u64, Layout::Values(names));
        let (kind, parts, layout) = match value_type {
            _ if version.limiter_type() == Some(value_type) => {
                (Kind::Other(OtherKind::Limiter), 1, Layout::Limiter)
            }
            ty::HASH_TEMPLATE_LISTPACK => (Kind::Hash, 1, Layout::PackedValues(None)),
            ty::HASH_OWN_TEMPLATE_LISTPACK => {
                (Kind::Hash, 1, Layout::PackedValues(Some(templates::read_own_names(strings)?)))
            }
            ty::HASH_TEMPLATE => {
                let names = templates.get(strings.input.length()?);
                values_for(names.map_err(|cause| Error::new(offset, cause))?.clone())
            }
            ty::HASH_OWN_TEMPLATE => values_for(templates::read_own_names(strings)?),
            ty::BITMAP => {
                let len = strings.input.length()?;
                let is_huge = len > bitmap::MAX_STRING_LEN;
                let kind = if is_huge { Kind::Other(OtherKind::HugeBitmap) } else { Kind::String };
                (kind, 1, Layout::Bitmap { len })
            }
            ty::SET_TTLS_LISTPACK => {
                let _earliest = strings.input.time()?;
                (Kind::Set, 1, Layout::PackedExpiringMembers)
            }
            ty::SET_TTLS => {
                let base = strings.input.time()?.saturating_sub(1);
                (Kind::Set, strings.input.length()?, Layout::ExpiringMembers(base))
            }
            ty::VALKEY_PATH_HASH => {
                let paths_left = strings.input.length()?;
                let walk = PathWalk { paths_left, ..PathWalk::default() };
                (Kind::Other(OtherKind::PathHash), paths_left.min(1), Layout::Paths(walk))
            }
            other => return Err(Error::new(offset, Cause::UnknownType(other))),
        };
        self.layout = layout;
        Ok((kind, parts))
    }

    /// Of a Roaring bitmap, its length as a string.
    pub(super) fn bitmap_len(&self) -> Option<u64> {
        if let Layout::Bitmap { len } = self.layout { Some(len) } else { None }
    }

    /// Reads a part. `left` is how many follow it, and grows where that was not known.
    pub(super) fn part<'a, S: Source>(
        &'a mut self,
        strings: &'a mut Strings<S>,
        left: &mut u64,
        templates: &Templates,
        unpacker: &mut Unpacker,
    ) -> Result<Option<Part<'a>>, Error> {
        let offset = strings.input.offset();
        let malformed = |cause: Malformed| Error::new(offset, cause);
        Ok(Some(match &mut self.layout {
            Layout::PackedValues(names) => {
                let span = strings.read()?;
                let joined = join(strings.blob(span), names.as_ref(), templates, &mut self.rebuilt);
                Part::Packed(Packed::Hash(joined.map_err(malformed)?))
            }
            Layout::Values(names) => {
                let name = Element::new(&names[names.len() - 1 - *left as usize]);
                let span = strings.read()?;
                let value = strings.element(span);
                Part::Item(Item::Field(Field { name, value, expires_at: None }))
            }
            &mut Layout::Bitmap { len } => {
                let span = strings.read()?;
                let offsets = bitmap::parse(strings.blob(span), len).map_err(malformed)?;
                if len > bitmap::MAX_STRING_LEN {
                    return Ok(Some(Part::String(strings.element(span))));
                } else if len as usize > strings.max_expanded_len {
                    return Err(Error::new(offset, Cause::Expands(len as usize)));
                }
                self.string = bitmap::expand(&offsets, len as usize);
                Part::String(Element::Bytes(&self.string))
            }
            Layout::PackedExpiringMembers => {
                self.rebuilt.clear();
                self.rebuilt.extend(packed_members(strings, unpacker)?.iter().step_by(2));
                if self.rebuilt.is_empty() {
                    return Ok(None);
                }
                Part::Packed(Packed::Set(self.rebuilt.finish()))
            }
            &mut Layout::ExpiringMembers(base) => {
                Part::Item(Item::Element(expiring_member(strings, base)?.0))
            }
            Layout::Limiter => Part::String(Element::Int(strings.input.length()?.cast_signed())),
            Layout::Paths(walk) => walk.part(strings, left)?,
        }))
    }

    /// Steps over a part.
    pub(super) fn skip<S: Source>(
        &mut self,
        strings: &mut Strings<S>,
        left: &mut u64,
    ) -> Result<(), Error> {
        match &mut self.layout {
            Layout::PackedValues(_)
            | Layout::Values(_)
            | Layout::Bitmap { .. }
            | Layout::PackedExpiringMembers => strings.skip(),
            Layout::ExpiringMembers(_) => strings.input.length().and_then(|_| strings.skip()),
            Layout::Limiter => strings.input.length().map(drop),
            Layout::Paths(walk) => walk.part(strings, left).map(drop),
        }
    }

    /// Reads the `parts` of an unread set, for their expiries.
    pub(super) fn member_expiries<S: Source>(
        &self,
        strings: &mut Strings<S>,
        parts: u64,
        unpacker: &mut Unpacker,
    ) -> Result<MemberExpiries, Error> {
        let mut found = MemberExpiries::default();
        if let Layout::ExpiringMembers(base) = self.layout {
            for _ in 0..parts {
                strings.release();
                if let (member, Some(at)) = expiring_member(strings, base)? {
                    found.insert(member, at);
                }
            }
            return Ok(found);
        }
        let mut elements = packed_members(strings, unpacker)?.iter();
        while let (Some(member), Some(expiry)) = (elements.next(), elements.next()) {
            if let Some(at @ 1..) = expiry.as_int() {
                found.insert(member, at);
            }
        }
        Ok(found)
    }
}

impl PathWalk {
    fn part<'a, S: Source>(
        &mut self,
        strings: &'a mut Strings<S>,
        left: &mut u64,
    ) -> Result<Part<'a>, Error> {
        let offset = strings.input.offset();
        let name = strings.read()?;
        let text = strings.element(name).text().to_vec();
        let (part, is_new) = if self.fields_left == 0 {
            self.paths_left -= 1;
            self.fields_left = strings.input.length()?;
            self.fields = HashSet::new();
            (Part::Path(strings.element(name)), self.paths.insert(text))
        } else {
            self.fields_left -= 1;
            let value = strings.read()?;
            let field = Part::PathField(strings.element(name), strings.element(value));
            (field, self.fields.insert(text))
        };
        if !is_new {
            return Err(Error::new(offset, Malformed("a path hash repeats a path or a field")));
        }
        *left = u64::from(self.paths_left > 0 || self.fields_left > 0);
        Ok(part)
    }
}

/// An ordinary hash of a template's names and the values in `listpack`.
fn join<'a>(
    listpack: &[u8],
    own_names: Option<&Names>,
    templates: &Templates,
    hash: &'a mut ListpackBuilder,
) -> Result<ListpackRef<'a>, Malformed> {
    let pack = ListpackRef::parse(listpack)?;
    let names = match own_names {
        Some(names) => names,
        None => {
            let id = pack.first().and_then(Element::as_int).and_then(|id| id.try_into().ok());
            templates.get(id.ok_or(Malformed("a hash does not begin with its template's id"))?)?
        }
    };
    if pack.len() != 1 + names.len() {
        return Err(Malformed("a hash does not have one value for each field of its template"));
    }
    hash.clear();
    for (name, value) in names.iter().zip(pack.iter().skip(1)) {
        if hash.byte_len() + name.len() + value.text_len() > MAX_LISTPACK_LEN {
            return Err(Malformed("a packed hash is too large for a listpack"));
        }
        hash.extend([Element::new(name), value]);
    }
    Ok(hash.finish())
}

/// Member, expiry or 0, and so on.
fn packed_members<'a, S: Source>(
    strings: &'a mut Strings<S>,
    unpacker: &mut Unpacker,
) -> Result<ListpackRef<'a>, Error> {
    let offset = strings.input.offset();
    let span = strings.read()?;
    let bytes = strings.blob(span);
    let validated = unpacker.validate(Packing::Listpack(Shape::ExpiringSet), bytes);
    validated.map_err(|cause| Error::new(offset, cause))?;
    Ok(ListpackRef::from_trusted(bytes))
}

fn expiring_member<S: Source>(
    strings: &mut Strings<S>,
    base: i64,
) -> Result<(Element<'_>, Option<i64>), Error> {
    let expires_at = read_expiry(&mut strings.input, base, BAD_MEMBER_EXPIRY)?;
    let span = strings.read()?;
    Ok((strings.element(span), expires_at))
}
