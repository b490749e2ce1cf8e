//! Hash templates: lists of field names that Redis stores once for many hashes.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Reader, Source, Strings};
use crate::listpack::ListpackRef;
use crate::{Error, Malformed};

/// One or more names, in ascending order by length and then by bytes.
pub(crate) type Names = Arc<[Vec<u8>]>;

/// The templates of one dump, by their ids. A clone shares them.
#[derive(Debug, Clone, Default)]
pub struct Templates(Option<Arc<BTreeMap<u64, Names>>>);

impl Templates {
    /// Those that come before the end of `file`, or before its first fault.
    pub fn of(file: &[u8]) -> Self {
        let Ok(mut reader) = Reader::new(file) else { return Self::default() };
        while reader.version().has_templates() && matches!(reader.next_record(), Ok(Some(_))) {}
        reader.templates().clone()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (u64, &Names)> {
        self.0.iter().flat_map(|all| all.iter()).map(|(&id, names)| (id, names))
    }

    pub(super) fn get(&self, id: u64) -> Result<&Names, Malformed> {
        let names = self.0.as_ref().and_then(|all| all.get(&id));
        names.ok_or(Malformed("a hash refers to a template that the dump does not have"))
    }

    pub(super) fn add(&mut self, id: u64, names: Names) -> Result<(), Malformed> {
        if self.get(id).is_ok() {
            return Err(Malformed("two hash templates have the same id"));
        }
        Arc::make_mut(self.0.get_or_insert_default()).insert(id, names);
        Ok(())
    }
}

/// Reads a count, and that many names.
pub(super) fn read_names<S: Source>(strings: &mut Strings<S>) -> Result<Names, Error> {
    let offset = strings.input.offset();
    let mut names = Vec::new();
    for _ in 0..strings.input.length()? {
        let mut name = Vec::new();
        strings.read_into(&mut name)?;
        push(&mut names, name).map_err(|cause| Error::new(offset, cause))?;
    }
    finish(names).map_err(|cause| Error::new(offset, cause))
}

/// Reads the names with which a hash of a `DUMP` payload begins, in either of their forms.
pub(super) fn read_own_names<S: Source>(strings: &mut Strings<S>) -> Result<Names, Error> {
    let offset = strings.input.offset();
    let names = match strings.input.length()? {
        0 => {
            let span = strings.read()?;
            unpack_names(strings.blob(span))
        }
        1 => return read_names(strings),
        _ => Err(Malformed("a hash template is in no known form")),
    };
    names.map_err(|cause| Error::new(offset, cause))
}

fn unpack_names(listpack: &[u8]) -> Result<Names, Malformed> {
    let mut names = Vec::new();
    for name in ListpackRef::parse(listpack)?.iter() {
        push(&mut names, name.text().to_vec())?;
    }
    finish(names)
}

fn push(names: &mut Vec<Vec<u8>>, name: Vec<u8>) -> Result<(), Malformed> {
    if names.last().is_some_and(|last| (last.len(), last) >= (name.len(), &name)) {
        return Err(Malformed("a hash template's fields are repeated or out of order"));
    }
    names.push(name);
    Ok(())
}

fn finish(names: Vec<Vec<u8>>) -> Result<Names, Malformed> {
    if names.is_empty() {
        Err(Malformed("a hash template has no fields"))
    } else {
        Ok(names.into())
    }
}
