//! A stretch of one of a log's files, stored as `FILE_START_END_TIME_CRC.zst`.
//!
//! `FILE` is `base` or a segment's number. A piece begins where a description ended, so those of
//! runs that overlapped may overlap too, and then hold the same bytes.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use amber_cli::{Failure, Time, no_scratch};
use amber_rdb::crc64;

use super::{File, Generation};
use crate::catalog::{is_hex, parse_stamp, stamp};
use crate::packing::Content;
use crate::{Compress, Crc, Destination};

/// Small pieces are many, and each costs a request.
const FETCHERS: usize = 8;

#[derive(Clone)]
pub(crate) struct Piece {
    /// With its folder.
    pub(crate) path: String,
    file: String,
    range: Range<u64>,
    /// The generation had no write before this past the piece's end.
    until: Time,
    crc: Crc,
}

impl Piece {
    pub(crate) fn parse(folder: &str, name: &str) -> Option<Self> {
        let [file, start, end, time, crc] = Compress::of(name).0.split('_').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        Some(Self {
            path: format!("{folder}/{name}"),
            file: file.to_owned(),
            range: Some(start.parse().ok()?..end.parse().ok()?)
                .filter(|range| !range.is_empty())?,
            until: parse_stamp(time)?,
            crc: Crc::try_from(crc.to_owned()).ok().filter(|_| is_hex(crc, 16))?,
        })
    }

    fn content(&self) -> Content {
        Content { size: self.range.end - self.range.start, crc: self.crc }
    }
}

impl File {
    fn label(&self) -> String {
        if self.is_base { "base".into() } else { format!("{:06}", self.seq) }
    }
}

impl Generation {
    /// Stores the next `size` bytes of the file at `index`, whose checksum is `crc`. Returns what
    /// that takes in the destination.
    pub fn extend(
        &mut self,
        destination: &Destination,
        index: usize,
        (size, crc): (u64, Crc),
        compress: Compress,
        source: impl Read,
    ) -> Result<u64, Failure> {
        let (folder, time, file) = (self.name(), stamp(self.until), &mut self.files[index]);
        let (label, start, end, suffix) =
            (file.label(), file.size, file.size + size, compress.suffix());
        let path = format!("{folder}/{label}_{start:012}_{end:012}_{time}_{crc}{suffix}");
        let copy = |sink: &mut dyn Write| Ok(io::copy(&mut source.take(size), sink)?);
        let (_, content, stored) = destination.store(&path, copy)?;
        if content != (Content { size, crc }) {
            let failure = Failure::Unable(format!("{} changed while it was read", file.name));
            return Err(destination.take_back(&path, failure));
        }
        (file.size, file.crc64) = (end, Crc(crc64::combine(file.crc64.0, crc.0, size)));
        Ok(stored.size)
    }

    pub fn pieces<'a>(&self, destination: &'a Destination) -> Result<Pieces<'a>, Failure> {
        let mut by_start = BTreeMap::<_, Vec<_>>::new();
        let mut pieces = destination.pieces_in(&self.name())?;
        // A stretch is sent again to replace a damaged copy, so the latest comes first.
        pieces.sort_by_key(|piece| Reverse(piece.until));
        for piece in pieces {
            by_start.entry((piece.file.clone(), piece.range.start)).or_default().push(piece);
        }
        Ok(Pieces { destination, folder: self.name(), by_start })
    }
}

/// What is in the folder of a generation.
pub struct Pieces<'a> {
    destination: &'a Destination,
    folder: String,
    by_start: BTreeMap<(String, u64), Vec<Piece>>,
}

/// Why a file could not be had whole.
pub struct Shortfall {
    pub failure: Failure,
    /// So many of its first bytes are intact, and they hold every write before that time.
    pub intact: Option<(u64, Time)>,
}

impl Pieces<'_> {
    /// Whether, going by their names, they make up the file.
    pub fn require(&self, file: &File) -> Result<(), Failure> {
        self.chain(file).1
    }

    /// Writes the file into `spool`, from `offset` on.
    pub fn fetch(&self, file: &File, spool: &fs::File, offset: u64) -> Result<(), Shortfall> {
        let (chain, whole) = self.chain(file);
        let next = AtomicUsize::new(0);
        let fetch_some = || {
            loop {
                let index = next.fetch_add(1, Relaxed);
                let piece = chain.get(index)?;
                let sink = &mut WriteAt(spool, offset + piece.range.start);
                if let Err(failure) = self.destination.fetch(&piece.path, piece.content(), sink) {
                    next.store(chain.len(), Relaxed);
                    return Some((index, failure));
                }
            }
        };
        let first_failure = thread::scope(|scope| {
            let count = FETCHERS.min(chain.len());
            let fetchers: Vec<_> = (0..count).map(|_| scope.spawn(fetch_some)).collect();
            let failures = fetchers.into_iter().filter_map(|one| one.join().expect("none panics"));
            failures.min_by_key(|(index, _)| *index)
        });
        let Some((index, failure)) = first_failure.or(whole.err().map(|gap| (chain.len(), gap)))
        else {
            return Ok(());
        };
        let intact = chain[..index].last().map(|last| (last.range.end, last.until));
        Err(Shortfall { failure, intact })
    }

    /// The pieces that lead furthest into the file, and whether that is all of it.
    fn chain(&self, file: &File) -> (Vec<&Piece>, Result<(), Failure>) {
        let label = file.label();
        let mut reached_by = BTreeMap::<u64, Option<&Piece>>::from([(0, None)]);
        for ((_, start), pieces) in self.by_start.range((label.clone(), 0)..(label, file.size)) {
            if reached_by.contains_key(start) {
                for piece in pieces.iter().filter(|piece| piece.range.end <= file.size) {
                    reached_by.entry(piece.range.end).or_insert(Some(piece));
                }
            }
        }
        let last = reached_by.last_key_value().and_then(|(_, piece)| *piece);
        let mut chain: Vec<_> =
            std::iter::successors(last, |piece| reached_by[&piece.range.start]).collect();
        chain.reverse();
        let crc = chain
            .iter()
            .fold(0, |crc, piece| crc64::combine(crc, piece.crc.0, piece.content().size));
        let (end, name) = (last.map_or(0, |piece| piece.range.end), file.name.escape_debug());
        let problem = if end < file.size {
            format!("the piece of {name} from byte {end} on is missing")
        } else if Crc(crc) != file.crc64 {
            chain.clear();
            format!("it has pieces of another {name}")
        } else {
            return (chain, Ok(()));
        };
        (chain, Err(self.destination.damaged(&self.folder, &problem)))
    }
}

struct WriteAt<'a>(&'a fs::File, u64);

impl Write for WriteAt<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.0.write_all_at(bytes, self.1);
        written.map_err(|error| io::Error::other(no_scratch(error).into_message()))?;
        self.1 += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
