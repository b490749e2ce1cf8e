//! The list of the files that make up a log.

use std::collections::HashSet;

use amber_rdb::crc64;

use crate::{SegmentId, is_plain_name};

/// Redis reads no longer line, its line end included.
const MAX_LINE: usize = 1024;

const COMMENT_PREFIX: &str = "# amberkv manifest ";
const VERSION: u32 = 1;
const ID_KEY: &str = "amber-id";

/// One file in a manifest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// A name inside the manifest's folder: see [`is_plain_name`].
    pub name: String,
    /// 1 or more. Bases and segments are numbered separately.
    pub seq: u64,
    /// The identity of a segment that we began. Lost when Redis rewrites the manifest.
    pub id: Option<SegmentId>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Manifest {
    pub base: Option<Entry>,
    /// In the order of replay, with `seq` rising.
    pub segments: Vec<Entry>,
    /// Superseded files. They are not loaded, and Redis deletes them when it starts.
    pub history: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ManifestError {
    #[error("the manifest is empty")]
    Empty,
    #[error("the manifest is larger than {} MiB", Manifest::MAX_LEN >> 20)]
    TooLarge,
    #[error("the manifest starts with a byte-order mark; save it without one")]
    ByteOrderMark,
    #[error(
        "the manifest does not match the checksum in its first line; \
         if it was edited on purpose, delete that line"
    )]
    Checksum,
    #[error("the manifest is in version {0} of the format, and this release reads {VERSION}")]
    Version(u32),
    #[error("line {line} of the manifest {problem}")]
    Line { line: usize, offset: u64, problem: &'static str },
}

impl Manifest {
    pub const MAX_LEN: u64 = 16 << 20;

    /// Accepts what Redis accepts, and verifies our checksum if there is one.
    pub fn parse(text: &[u8]) -> Result<Self, ManifestError> {
        if text.starts_with("\u{feff}".as_bytes()) {
            return Err(ManifestError::ByteOrderMark);
        }
        if Self::has_checksum(text) {
            verify(text)?;
        }
        let (mut manifest, mut loaded, mut offset) = (Self::default(), HashSet::new(), 0);
        for (index, line) in lines(text).enumerate() {
            if !line.starts_with(b"#") {
                let at_line = |problem| ManifestError::Line { line: index + 1, offset, problem };
                manifest.add(line, &mut loaded).map_err(at_line)?;
            }
            offset += line.len() as u64;
        }
        if manifest == Self::default() { Err(ManifestError::Empty) } else { Ok(manifest) }
    }

    /// The text of the manifest, under a comment with its checksum.
    pub fn encode(&self) -> Vec<u8> {
        let mut body = String::new();
        let kinds = [(self.base.as_slice(), 'b'), (&self.history, 'h'), (&self.segments, 'i')];
        for (entries, kind) in kinds {
            for Entry { name, seq, id } in entries {
                let name = amber_resp::quote_word(name.as_bytes());
                body += &format!("file {name} seq {seq} type {kind}");
                if let Some(id) = id {
                    body += &format!(" {ID_KEY} {id}");
                }
                body.push('\n');
            }
        }
        format!("{}\n{body}", comment(body.as_bytes())).into_bytes()
    }

    /// The files to load, in order.
    pub fn files(&self) -> impl Iterator<Item = &Entry> {
        self.base.iter().chain(&self.segments)
    }

    /// Whether we wrote `text`. One wrong byte in the comment does not make it someone else's.
    pub(crate) fn has_checksum(text: &[u8]) -> bool {
        let same = text.iter().zip(COMMENT_PREFIX.as_bytes()).filter(|(a, b)| a == b).count();
        same >= COMMENT_PREFIX.len() - 1
    }

    fn add(&mut self, line: &[u8], loaded: &mut HashSet<String>) -> Result<(), &'static str> {
        let (entry, kind) = parse_line(line)?;
        if kind != b'h' && !loaded.insert(entry.name.clone()) {
            return Err("lists a file for the second time");
        }
        match kind {
            b'b' if self.base.is_some() => return Err("lists a second base"),
            b'b' => self.base = Some(entry),
            b'i' if self.segments.last().is_some_and(|last| last.seq >= entry.seq) => {
                return Err("has a seq that is not above the one before");
            }
            b'i' => self.segments.push(entry),
            b'h' => self.history.push(entry),
            _ => return Err("has a type other than b, i or h"),
        }
        Ok(())
    }
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

fn parse_line(line: &[u8]) -> Result<(Entry, u8), &'static str> {
    if line.len() > MAX_LINE {
        return Err("is longer than 1024 bytes");
    }
    if !line.ends_with(b"\n") {
        return Err("has no line end");
    }
    let words = amber_resp::split_words(line).map_err(|_| "has unbalanced quotes")?;
    if words.is_empty() {
        return Err("is blank");
    }
    let (pairs, []) = words.as_chunks::<2>() else {
        return Err("has a key without a value");
    };
    let value = |key: &str| {
        let pair = pairs.iter().rfind(|[name, _]| name.eq_ignore_ascii_case(key.as_bytes()));
        pair.map(|[_, value]| value.as_slice())
    };
    let name = value("file").ok_or("names no file")?;
    let name = str::from_utf8(name).map_err(|_| "has a file name that is not UTF-8")?;
    if !is_plain_name(name) {
        return Err("names a path, where only a file in the same folder is allowed");
    }
    let seq = value("seq").and_then(amber_resp::parse_i64).filter(|&seq| seq > 0);
    let seq = seq.ok_or("has no seq of 1 or more")?.cast_unsigned();
    let kind = value("type").and_then(<[u8]>::first).ok_or("has no type")?;
    let id = value(ID_KEY).map(|id| SegmentId::parse(id).ok_or("has a malformed identity"));
    Ok((Entry { name: name.to_owned(), seq, id: id.transpose()? }, *kind))
}

/// The first line for `body`. An editor that changes the line ends does not change the checksum.
fn comment(body: &[u8]) -> String {
    let crc = lines(body).fold(0, |crc, line| match line.strip_suffix(b"\r\n") {
        Some(line) => crc64::update(crc64::update(crc, line), b"\n"),
        None => crc64::update(crc, line),
    });
    format!("{COMMENT_PREFIX}{VERSION} crc64 {crc:016x}")
}

fn verify(text: &[u8]) -> Result<(), ManifestError> {
    let first = lines(text).next().unwrap_or_default();
    if first.trim_ascii_end() == comment(&text[first.len()..]).as_bytes() {
        return Ok(());
    }
    let first = String::from_utf8_lossy(first);
    let version = first.strip_prefix(COMMENT_PREFIX).and_then(|rest| rest.split(' ').next());
    match version.and_then(|version| version.parse().ok()) {
        Some(version) if version > VERSION => Err(ManifestError::Version(version)),
        _ => Err(ManifestError::Checksum),
    }
}
