//! Values outside any keyspace, for the tools that show and build them.

use std::io::Write;

use amber_rdb::support::Carried;
use amber_rdb::{RawValue, ValueWriter, WriteError};

use crate::value::ValueType;
use crate::{Limits, Object};

/// `None` if a server would refuse the value, or only carry it.
pub fn read_object(value: RawValue<'_>) -> Option<Object> {
    let mut reader = value.read().ok()?;
    if Carried::of_value(&mut reader).ok()?.is_some() {
        return None;
    }
    Object::load(&mut reader, &Limits::default()).ok()?
}

/// `encoding` is one that the type reads, for a module that is too old for the newest.
pub fn write_object<W: Write>(
    object: &Object,
    encoding: Option<u16>,
    writer: ValueWriter<'_, W>,
) -> Result<(), WriteError> {
    match (object, encoding) {
        (Object::Bloom(filter), Some(encoding)) => filter.save_as(encoding, writer),
        (Object::Json(document), Some(encoding)) => document.save_as(encoding, writer),
        (Object::TimeSeries(series), Some(encoding)) => series.save_as(encoding, writer),
        _ => object.save(writer),
    }
}

/// The memory that it owns.
pub fn object_bytes(object: &Object) -> usize {
    object.heap_bytes(0)
}
