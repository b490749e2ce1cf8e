//! A file with holes in a pax archive, in the three formats of GNU tar's manual. The `tar` crate
//! fills in only the holes of the older GNU format.
//!
//! Each format lists the offset and length of the parts that are stored: 0.0 as a record for each
//! number, 0.1 as one record, and 1.0 as lines before the data.

use std::ffi::OsStr;
use std::io::{self, ErrorKind, Read};
use std::iter;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use tar::Entry;

use super::TAR_HEADER_LEN;

const MAX_DIGITS: usize = 20;

pub(super) struct Sparse {
    /// If the header has a made-up one.
    pub(super) name: Option<PathBuf>,
    pub(super) len: u64,
    /// What the entry's data fills, in order.
    pub(super) parts: Vec<Range<u64>>,
}

impl Sparse {
    pub(super) fn without_holes(len: u64) -> Self {
        Self { name: None, len, parts: iter::once(0..len).collect() }
    }

    /// `None` for any other entry. Afterwards, what is left of the entry is the data.
    pub(super) fn read(entry: &mut Entry<'_, impl Read>) -> io::Result<Option<Self>> {
        let mut name = None;
        let mut len = None;
        let mut major_version = 0;
        let mut numbers = Vec::new();
        // The crate cannot split a record whose value has a line break, as an attribute's may.
        for record in entry.pax_extensions()?.into_iter().flatten().flatten() {
            let value = record.value_bytes();
            match record.key_bytes().strip_prefix(b"GNU.sparse.") {
                Some(b"name") => name = Some(OsStr::from_bytes(value).into()),
                Some(b"size" | b"realsize") => len = Some(number(value)?),
                Some(b"major") => major_version = number(value)?,
                Some(b"offset" | b"numbytes" | b"map") => {
                    for text in value.split(|&byte| byte == b',') {
                        numbers.push(number(text)?);
                    }
                }
                _ => {}
            }
        }
        let Some(len) = len else { return Ok(None) };
        let (numbers, map_len) = match major_version {
            0 => (numbers, 0),
            1 => read_map(entry)?,
            _ => return Err(io::Error::other("a sparse file is in an unknown format")),
        };
        let parts = parts_of(&numbers, len).ok_or_else(broken)?;
        let data_len: u64 = parts.iter().map(|part| part.end - part.start).sum();
        if entry.size().checked_sub(map_len) != Some(data_len) {
            return Err(broken());
        }
        Ok(Some(Self { name, len, parts }))
    }
}

/// The numbers after the count of parts, and the length of the whole blocks that they take.
fn read_map(data: &mut impl Read) -> io::Result<(Vec<u64>, u64)> {
    let mut count = None;
    let mut numbers = Vec::new();
    let mut digits = Vec::new();
    let mut map_len = 0;
    loop {
        let mut block = [0; TAR_HEADER_LEN];
        data.read_exact(&mut block)?;
        map_len += block.len() as u64;
        for byte in block {
            if byte != b'\n' {
                digits.push(byte);
                if digits.len() > MAX_DIGITS {
                    return Err(broken());
                }
                continue;
            }
            match count {
                None => count = Some(number(&digits)?),
                Some(_) => numbers.push(number(&digits)?),
            }
            digits.clear();
            if count == Some(numbers.len() as u64 / 2) {
                return Ok((numbers, map_len));
            }
        }
    }
}

/// `None` unless they follow each other within the file.
fn parts_of(numbers: &[u64], file_len: u64) -> Option<Vec<Range<u64>>> {
    let (pairs, []) = numbers.as_chunks() else { return None };
    let mut parts = Vec::new();
    let mut reached = 0;
    for &[start, len] in pairs {
        reached = start.checked_add(len).filter(|&end| start >= reached && end <= file_len)?;
        parts.push(start..reached);
    }
    Some(parts)
}

fn number(text: &[u8]) -> io::Result<u64> {
    str::from_utf8(text).ok().and_then(|text| text.parse().ok()).ok_or_else(broken)
}

fn broken() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "the map of a sparse file is damaged")
}
