//! A file, a pipe or `-`, plain or compressed, as a stream of the bytes that it holds.

use std::cell::Cell;
use std::fmt;
use std::fs::File;
use std::io::{self, Cursor, IsTerminal, Read};
use std::path::Path;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use amber_rdb::envelope::{FREE_EXPANSION, MAX_RATIO};
use amber_text::Size;

const MAGIC_LEN: u64 = 10;
/// The most that `zstd --long` can ask for. Only as much of a window is touched as is filled.
const MAX_ZSTD_WINDOW_LOG: u32 = 31;
/// The library tells this error from damage only by its text.
const ZSTD_OUT_OF_MEMORY: &str = "not enough memory";

static IS_STDIN_TAKEN: AtomicBool = AtomicBool::new(false);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Zstd,
    /// One that is only recognised, so that such a file is not taken for a damaged one.
    Unsupported(&'static str),
}

impl Compression {
    /// Tells by a file's first ten bytes.
    pub fn of(start: &[u8]) -> Option<Self> {
        match start {
            [0x1F, 0x8B, ..] => Some(Self::Gzip),
            // The second is a skippable frame, with which `pzstd` begins.
            [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => Some(Self::Zstd),
            [0xFD, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Unsupported("xz")),
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', b'&', b'S', b'Y', ..] => {
                Some(Self::Unsupported("bzip2"))
            }
            [0x04, 0x22, 0x4D, 0x18, ..] => Some(Self::Unsupported("lz4")),
            [b'P', b'K', 3, 4, ..] => Some(Self::Unsupported("zip")),
            [b'7', b'z', 0xBC, 0xAF, 0x27, 0x1C, ..] => Some(Self::Unsupported("7z")),
            _ => None,
        }
    }

    /// It sets no limit to what `source` expands to.
    fn decoder<'a>(self, source: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::read::MultiGzDecoder::new(source)),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::new(source)?;
                decoder.window_log_max(MAX_ZSTD_WINDOW_LOG)?;
                Box::new(decoder)
            }
            Self::Unsupported(name) => {
                return Err(io::Error::other(format!(
                    "it is packed with {name}, and only gzip and zstd are read. Unpack it first"
                )));
            }
        })
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
            Self::Unsupported(name) => name,
        })
    }
}

/// Reads input once, decompressing it if need be. An error of the kind `InvalidData` is damage to
/// the compression, and `FileTooLarge` an expansion past the limit.
pub struct Unpacked {
    reader: Box<dyn Read>,
    compression: Option<Compression>,
    taken: Rc<Cell<u64>>,
    given: u64,
    free_expansion: u64,
}

impl Unpacked {
    /// `-` is standard input.
    pub fn open(path: &Path) -> io::Result<Self> {
        if path != Path::new("-") {
            Self::new(File::open(path)?)
        } else if io::stdin().is_terminal() {
            Err(io::Error::other("`-` needs a pipe or a file on standard input"))
        } else if IS_STDIN_TAKEN.swap(true, Relaxed) {
            Err(io::Error::other("only one of the inputs can be standard input"))
        } else {
            Self::new(io::stdin().lock())
        }
    }

    pub fn new(mut source: impl Read + 'static) -> io::Result<Self> {
        let mut start = Vec::new();
        source.by_ref().take(MAGIC_LEN).read_to_end(&mut start)?;
        let (compression, taken) = (Compression::of(&start), Rc::default());
        let source = Metered { source: Cursor::new(start).chain(source), taken: Rc::clone(&taken) };
        let reader: Box<dyn Read> = match compression {
            None => Box::new(source),
            Some(compression) => compression.decoder(source)?,
        };
        Ok(Self { reader, compression, taken, given: 0, free_expansion: FREE_EXPANSION })
    }

    /// For input that is known to hold `size` bytes, however well they were compressed.
    pub fn expecting(self, size: u64) -> Self {
        Self { free_expansion: size.max(FREE_EXPANSION), ..self }
    }
}

impl Read for Unpacked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(compression) = self.compression else { return self.reader.read(buffer) };
        let count = self.reader.read(buffer).map_err(|error| match error.raw_os_error() {
            Some(_) => error,
            None if error.to_string().contains(ZSTD_OUT_OF_MEMORY) => {
                let message = "out of memory for its zstd window. Decompress it first, with \
                               `zstd -d --long=31`";
                io::Error::new(io::ErrorKind::OutOfMemory, message)
            }
            None => {
                let message = format!("its {compression} data is damaged or cut short ({error})");
                io::Error::new(io::ErrorKind::InvalidData, message)
            }
        })?;
        self.given += count as u64;
        if self.given > self.free_expansion.saturating_add(self.taken.get() * MAX_RATIO) {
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
