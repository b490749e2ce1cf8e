//! The expiries of fields and members.

use std::collections::BTreeMap;

use super::{Input, Source, Strings};
use crate::format::{MAX_FIELD_EXPIRY, opcode};
use crate::{Element, Error, Malformed};

/// KeyDB follows a key with these two aux fields for each field or member that has a TTL.
pub(crate) const KEYDB_FIELDS: [&[u8]; 2] = [b"keydb-subexpire-key", b"keydb-subexpire-when"];

/// When members of a set or sorted set expire, in Unix milliseconds.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct MemberExpiries(BTreeMap<Vec<u8>, i64>);

impl MemberExpiries {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn get(&self, member: Element<'_>) -> Option<i64> {
        if self.is_empty() { None } else { self.0.get(&*member.text()).copied() }
    }

    /// In the order of the members' bytes.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], i64)> {
        self.0.iter().map(|(member, &at)| (&member[..], at))
    }

    pub(super) fn insert(&mut self, member: Element<'_>, expires_at: i64) {
        self.0.insert(member.text().to_vec(), expires_at);
    }

    /// Those in KeyDB's aux fields at the start of `bytes`. It keeps the TTLs of removed members too.
    #[inline]
    pub(super) fn of_keydb(bytes: &[u8]) -> Option<Self> {
        if bytes.first() != Some(&opcode::AUX) {
            return None;
        }
        let mut strings = Strings::new(Input::new(bytes, 0, 0));
        let mut found = Self::default();
        while let Some(member) = aux_value(&mut strings, KEYDB_FIELDS[0])
            && let Some(time) = aux_value(&mut strings, KEYDB_FIELDS[1])
            && let Some(time) = Element::Bytes(&time).as_int()
        {
            found.0.insert(member, time.clamp(1, MAX_FIELD_EXPIRY));
        }
        Some(found).filter(|found| !found.is_empty())
    }
}

/// Reads 0 for no expiry, or an expiry's distance from `base`.
#[inline]
pub(super) fn read_expiry<S: Source>(
    input: &mut Input<S>,
    base: i64,
    fault: Malformed,
) -> Result<Option<i64>, Error> {
    let offset = input.offset();
    let distance = input.length()?;
    match base.checked_add_unsigned(distance) {
        _ if distance == 0 => Ok(None),
        Some(at @ 0..=MAX_FIELD_EXPIRY) => Ok(Some(at)),
        _ => Err(Error::new(offset, fault)),
    }
}

/// The value of the next record, if that is the aux field `name`. Faults show when it is read in turn.
fn aux_value<S: Source>(strings: &mut Strings<S>, name: &[u8]) -> Option<Vec<u8>> {
    strings.release();
    strings.input.byte().ok().filter(|&code| code == opcode::AUX)?;
    let found = strings.read().ok()?;
    if strings.element(found) != Element::Bytes(name) {
        return None;
    }
    let mut value = Vec::new();
    strings.read_into(&mut value).ok()?;
    Some(value)
}
