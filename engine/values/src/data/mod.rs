//! The values of Redis's modules as data: JSON documents, time series and sketches.
//!
//! The store reads, validates and writes them. Each file here says how one type is shown, exported,
//! imported and compared. A value that the store does not read is left to the code for any module.

pub mod bloom;
pub mod count_min;
pub mod cuckoo;
pub mod document;
mod float;
mod rows;
mod rule;
pub mod series;
pub mod t_digest;
pub mod top_k;

use std::io::{self, Write};

use amber_rdb::{Error, Kind, ValueReader};
use amber_store::{Object, snapshot};
use amber_text::Escaped;
use serde::Serialize;

pub use self::rows::{Row, Rows};
use crate::Digest;

/// A value that was built from a line, or what is wrong with the line.
pub type Built = serde_json::Result<Object>;

pub trait Data {
    fn elements(&self) -> u64;

    /// What a person wants to see of it.
    fn rows(&self, rows: &mut Rows<'_>) -> io::Result<()>;

    /// All of it, as the `value` of a line, and any members that follow that.
    fn write_json(&self, out: &mut dyn Write) -> io::Result<()>;

    /// Of what it means, which unless a type says otherwise is all of it.
    fn digest(&self, seed: Digest) -> Digest {
        let mut json = Vec::new();
        self.write_json(&mut json).expect("a vector takes all bytes");
        seed.bytes(&json)
    }

    fn print(&self, out: &mut dyn Write) -> io::Result<()> {
        self.rows(&mut Rows(&mut |Row { index, field, value }| {
            for part in index.map(str::as_bytes).into_iter().chain(field) {
                write!(out, "{}\t", Escaped(part))?;
            }
            writeln!(out, "{}", Escaped(value))
        }))
    }

    /// Its memory in Redis, if that holds it much unlike the store. `block` rounds an allocation.
    fn bytes_in_redis(&self, _block: &dyn Fn(u64) -> u64) -> Option<u64> {
        None
    }
}

pub struct Decoded(Object);

impl Decoded {
    /// `None` for any other type, and for a value that its type refuses. `value` stays unread.
    #[inline]
    pub fn of(value: &mut ValueReader<&[u8]>) -> Result<Option<Self>, Error> {
        let kind = value.kind();
        if !matches!(kind, Kind::Module(_)) || kind.module_type().is_none() {
            return Ok(None);
        }
        let object = snapshot::read_object(value.peek()?);
        Ok(object.filter(|object| as_data(object).is_some()).map(Self))
    }

    pub fn data(&self) -> &dyn Data {
        as_data(&self.0).expect("no other object is kept")
    }

    pub fn bytes_in_amberkv(&self) -> u64 {
        snapshot::object_bytes(&self.0) as u64
    }
}

fn as_data(object: &Object) -> Option<&dyn Data> {
    Some(match object {
        Object::Json(document) => document,
        Object::TimeSeries(series) => series,
        Object::Bloom(filter) => filter,
        Object::Cuckoo(filter) => filter,
        Object::CountMin(sketch) => sketch,
        Object::TopK(sketch) => sketch,
        Object::TDigest(digest) => digest,
        _ => return None,
    })
}

fn write_form(out: &mut dyn Write, form: &impl Serialize) -> io::Result<()> {
    Ok(serde_json::to_writer(out, form)?)
}

fn invalid(why: impl std::fmt::Display) -> serde_json::Error {
    serde::de::Error::custom(why)
}

/// The choice that has this name, in any case.
fn named<T: Copy>(what: &str, all: &[(&str, T)], name: &str) -> serde_json::Result<T> {
    let found = all.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    found.map(|&(_, choice)| choice).ok_or_else(|| {
        let names = Vec::from_iter(all.iter().map(|&(known, _)| known)).join(", ");
        invalid(format_args!("{what} is one of {names}, not {name:?}"))
    })
}
