//! What loading would make of a dump, found out without keeping any of it.

use std::collections::HashSet;

use amber_rdb::support::{Carried, Needs};
use amber_rdb::{Error, Kind, Malformed, Reader, Record, ValueReader};

use crate::value::ValueType;
use crate::{Limits, Object, library_name};

pub(super) const REPEATED_LIBRARY: Malformed = Malformed("a function library is repeated");

/// A dump that was read to its end.
pub struct Inspected {
    /// Anything may follow this many bytes.
    pub len: u64,
    pub needs: Needs,
}

/// Finds all damage that loading would but for repeated keys and members, in flat memory.
pub fn inspect(file: &[u8]) -> Result<Inspected, Error> {
    let mut reader = Reader::new(file)?;
    let mut needs = Needs::default();
    let mut libraries = Libraries::default();
    loop {
        let offset = reader.position()?.offset;
        let Some(mut record) = reader.next_record()? else {
            return Ok(Inspected { len: reader.offset(), needs });
        };
        needs.note(&mut record, offset)?;
        match record {
            Record::Key(_, value) => {
                verify_module_value(value)?;
                value.verify()?;
            }
            Record::Function(source) => libraries.add(&source.text(), offset)?,
            _ => {}
        }
    }
}

/// The reader sees only items in a module's value. If the value is of a type that we understand, this
/// reads it as loading does. Any other value stays unread.
#[inline]
pub fn verify_module_value(value: &mut ValueReader<&[u8]>) -> Result<(), Error> {
    if matches!(value.kind(), Kind::Module(_)) && Carried::of_value(value)?.is_none() {
        Object::load(value, &Limits::default())?;
    }
    Ok(())
}

/// The names of a dump's function libraries. One that does not compile is no damage: a server keeps
/// it, and tells whoever calls it.
#[derive(Debug, Default)]
pub struct Libraries(HashSet<Vec<u8>>);

impl Libraries {
    /// Refuses what loading does.
    pub fn add(&mut self, source: &[u8], offset: u64) -> Result<(), Error> {
        let name = name_of_library(source).map_err(|cause| Error::new(offset, cause))?;
        if self.0.insert(name) { Ok(()) } else { Err(Error::new(offset, REPEATED_LIBRARY)) }
    }
}

pub(super) fn name_of_library(source: &[u8]) -> Result<Vec<u8>, Malformed> {
    library_name(source).map(Vec::from).ok_or(Malformed("a function library has no name"))
}
