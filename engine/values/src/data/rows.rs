//! A value as rows, which `get` prints and CSV has in its columns of the same names.

use std::fmt::Display;
use std::io;

pub struct Row<'a> {
    pub index: Option<&'a str>,
    pub field: Option<&'a [u8]>,
    pub value: &'a [u8],
}

pub struct Rows<'a>(pub &'a mut dyn FnMut(Row<'_>) -> io::Result<()>);

impl Rows<'_> {
    pub(super) fn add(&mut self, row: Row<'_>) -> io::Result<()> {
        (self.0)(row)
    }

    pub(super) fn parameter(&mut self, name: &str, value: impl Display) -> io::Result<()> {
        let value = value.to_string();
        self.add(Row { index: None, field: Some(name.as_bytes()), value: value.as_bytes() })
    }

    /// One of several things of a kind, such as a rule or a centroid.
    pub(super) fn item(&mut self, kind: &str, name: &[u8], value: impl Display) -> io::Result<()> {
        let value = value.to_string();
        self.add(Row { index: Some(kind), field: Some(name), value: value.as_bytes() })
    }
}
