//! A file, a pipe or `-`, plain or compressed, as the bytes that it holds.

use std::cell::Cell;
use std::fmt;
use std::fs::File;
use std::io::{self, Cursor, IsTerminal, Read, Write};
use std::path::Path;
use std::rc::Rc;

use amber_disk::Mapping;
use amber_drafts::scratch_error;
use amber_rdb::envelope::{FREE_EXPANSION, MAX_RATIO};
use amber_text::Size;

use crate::Failure;

const CHUNK: usize = 256 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    /// Tells by a file's first four bytes.
    pub fn of(start: &[u8]) -> Option<Self> {
        match start {
            [0x1F, 0x8B, ..] => Some(Self::Gzip),
            // The second is a skippable frame, with which `pzstd` begins.
            [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    /// It sets no limit to what `source` expands to.
    fn decoder<'a>(self, source: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::read::MultiGzDecoder::new(source)),
            Self::Zstd => Box::new(zstd::Decoder::new(source)?),
        })
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Gzip { "gzip" } else { "zstd" })
    }
}

/// Reads input once, decompressing it if need be. An error of the kind `InvalidData` is damage to
/// the compression, and `FileTooLarge` an expansion past the limit.
pub struct Unpacked {
    reader: Box<dyn Read>,
    compression: Option<Compression>,
    taken: Rc<Cell<u64>>,
    given: u64,
}

impl Unpacked {
    /// `-` is standard input.
    pub fn open(path: &Path) -> Result<Self, Failure> {
        let opened = if path != Path::new("-") {
            File::open(path).and_then(Self::new)
        } else if io::stdin().is_terminal() {
            return Err(Failure::Unable("`-` needs a pipe or a file on standard input".into()));
        } else {
            Self::new(io::stdin().lock())
        };
        opened.map_err(|error| unreadable(path, &error))
    }

    pub fn new(mut source: impl Read + 'static) -> io::Result<Self> {
        let mut start = Vec::new();
        source.by_ref().take(4).read_to_end(&mut start)?;
        let (compression, taken) = (Compression::of(&start), Rc::default());
        let source = Metered { source: Cursor::new(start).chain(source), taken: Rc::clone(&taken) };
        let reader: Box<dyn Read> = match compression {
            None => Box::new(source),
            Some(compression) => compression.decoder(source)?,
        };
        Ok(Self { reader, compression, taken, given: 0 })
    }
}

impl Read for Unpacked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(compression) = self.compression else { return self.reader.read(buffer) };
        let count = self.reader.read(buffer).map_err(|error| match error.raw_os_error() {
            Some(_) => error,
            None => {
                let message = format!("its {compression} data is damaged or cut short ({error})");
                io::Error::new(io::ErrorKind::InvalidData, message)
            }
        })?;
        self.given += count as u64;
        if self.given > FREE_EXPANSION + self.taken.get() * MAX_RATIO {
            let message = format!(
                "it expands to over {} and {MAX_RATIO} times its size. If that is as it should \
                 be, decompress it first with `{compression} -d`",
                Size(FREE_EXPANSION)
            );
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
        }
        Ok(count)
    }
}

struct Metered<R> {
    source: R,
    taken: Rc<Cell<u64>>,
}

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.taken.set(self.taken.get() + count as u64);
        Ok(count)
    }
}

/// Input that can be read many times, and by many threads. A plain file is mapped. Anything else is
/// first copied to a file with no name in `TMPDIR`.
pub struct Contents {
    pub bytes: Mapping,
    /// Why decompression stopped early, if it did. `bytes` is what came before.
    pub damage: Option<String>,
}

impl Contents {
    /// Copying stops early if the first 256 KiB are not `promising`.
    pub fn open(path: &Path, promising: impl Fn(&[u8]) -> bool) -> Result<Self, Failure> {
        if path != Path::new("-") && path.is_file() {
            let mapped = File::open(path).and_then(|file| Mapping::of(&file));
            let bytes = mapped.map_err(|error| unreadable(path, &error))?;
            if Compression::of(&bytes).is_none() {
                return Ok(Self { bytes, damage: None });
            }
        }
        Self::copy(Unpacked::open(path)?, path, promising)
    }

    /// The same for what `source` gives, which messages call `path`.
    pub fn copy(
        mut source: impl Read,
        path: &Path,
        promising: impl Fn(&[u8]) -> bool,
    ) -> Result<Self, Failure> {
        let mut copy = tempfile::tempfile().map_err(no_scratch)?;
        let (mut chunk, mut is_first, mut damage) = (Vec::with_capacity(CHUNK), true, None);
        loop {
            chunk.clear();
            match source.by_ref().take(CHUNK as u64).read_to_end(&mut chunk) {
                Ok(_) => {}
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    damage = Some(error.to_string());
                }
                Err(error) => return Err(unreadable(path, &error)),
            }
            copy.write_all(&chunk).map_err(no_scratch)?;
            if chunk.len() < CHUNK || damage.is_some() || (is_first && !promising(&chunk)) {
                return Ok(Self { bytes: Mapping::of(&copy).map_err(no_scratch)?, damage });
            }
            is_first = false;
        }
    }
}

fn unreadable(path: &Path, error: &io::Error) -> Failure {
    Failure::Unable(format!("cannot read {}: {error}", path.display()))
}

/// For an error in using a temporary file.
pub fn no_scratch(error: io::Error) -> Failure {
    scratch_error(error).into()
}
