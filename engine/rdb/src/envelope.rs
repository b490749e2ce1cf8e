//! Valkey's compressed envelope: seven bytes, then one LZ4 or Zstandard frame that holds a dump.

use std::borrow::Cow;
use std::io::{self, BufRead, Read};

use crate::{Cause, Error};

const MAGIC: &[u8] = b"VCS";
const HEADER_LEN: usize = 7;
const PEEK_LEN: u64 = 1 << 20;
/// What compressed input may expand to: this much, and so many times the bytes that were read.
pub const FREE_EXPANSION: u64 = 256 << 20;
pub const MAX_RATIO: u64 = 200;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Codec {
    Lz4,
    Zstd,
}

impl Codec {
    /// Validates the header with which `start` begins.
    pub(crate) fn of(start: &[u8]) -> Result<Self, Cause> {
        let Some(&[.., version, codec, flags, kind]) = start.first_chunk::<HEADER_LEN>() else {
            return Err(Cause::Truncated { len: start.len() as u64 });
        };
        match (version, codec, flags, kind) {
            (1, 1, 0, 1) => Ok(Self::Lz4),
            (1, 2, 0, 1) => Ok(Self::Zstd),
            (1, 1 | 2, 0, _) => Err(Cause::NewerEnvelope("kind of content", kind)),
            (1, 1 | 2, _, _) => Err(Cause::NewerEnvelope("flags", flags)),
            (1, _, _, _) => Err(Cause::NewerEnvelope("codec", codec)),
            _ => Err(Cause::NewerEnvelope("version", version)),
        }
    }

    /// The program that decompresses it.
    fn program(self) -> &'static str {
        match self {
            Self::Lz4 => "lz4",
            Self::Zstd => "zstd",
        }
    }
}

pub fn is_envelope(start: &[u8]) -> bool {
    start.starts_with(MAGIC)
}

#[derive(Debug, thiserror::Error)]
#[error("the {program} data in Valkey's envelope is damaged or cut short ({what})")]
struct Damage {
    program: &'static str,
    what: String,
}

/// Whether an error of a [`Decoder`] says that the envelope's content is damaged.
pub fn is_damage(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|inner| inner.is::<Damage>())
}

/// The dump that `file` is, or that its envelope holds. [`Decoder`] tells what its errors mean.
pub fn open(file: &[u8]) -> Result<Cow<'_, [u8]>, Error> {
    if !is_envelope(file) {
        return Ok(Cow::Borrowed(file));
    }
    let mut dump = Vec::new();
    match Decoder::new(file)?.read_to_end(&mut dump) {
        Ok(_) => Ok(Cow::Owned(dump)),
        Err(error) => Err(Error::new(dump.len() as u64, error)),
    }
}

/// Enough of that dump for the fields that it starts with. Faults are left for a whole reading.
pub fn peek(start: &[u8]) -> Cow<'_, [u8]> {
    let decoder = is_envelope(start).then(|| Decoder::new(start).ok()).flatten();
    let Some(decoder) = decoder else { return Cow::Borrowed(start) };
    let mut dump = Vec::new();
    decoder.take(PEEK_LEN).read_to_end(&mut dump).ok();
    Cow::Owned(dump)
}

/// Reads the dump in an envelope. An error of the kind `InvalidData` is damage, `FileTooLarge` is an
/// expansion past the limit, and any other is the source's own.
pub struct Decoder<R: BufRead> {
    frame: Frame<R>,
    codec: Codec,
    given: u64,
    has_ended: bool,
}

enum Frame<R: BufRead> {
    Lz4(Box<lz4_flex::frame::FrameDecoder<Metered<R>>>),
    Zstd(zstd::Decoder<'static, Metered<R>>),
}

impl<R: BufRead> Decoder<R> {
    /// `source` begins with an envelope, and ends with it.
    pub fn new(mut source: R) -> Result<Self, Error> {
        let unread = |error: io::Error| Error::new(0, error);
        let mut header = Vec::new();
        source.by_ref().take(HEADER_LEN as u64).read_to_end(&mut header).map_err(unread)?;
        let codec = Codec::of(&header).map_err(|cause| Error::new(0, cause))?;
        let source = Metered { source, taken: 0, has_failed: false };
        let frame = match codec {
            Codec::Lz4 => Frame::Lz4(lz4_flex::frame::FrameDecoder::new(source).into()),
            Codec::Zstd => {
                Frame::Zstd(zstd::Decoder::with_buffer(source).map_err(unread)?.single_frame())
            }
        };
        Ok(Self { frame, codec, given: 0, has_ended: false })
    }

    fn source(&mut self) -> &mut Metered<R> {
        match &mut self.frame {
            Frame::Lz4(frame) => frame.get_mut(),
            Frame::Zstd(frame) => frame.get_mut(),
        }
    }

    fn damage(&self, what: impl std::fmt::Display) -> io::Error {
        let damage = Damage { program: self.codec.program(), what: what.to_string() };
        io::Error::new(io::ErrorKind::InvalidData, damage)
    }

    fn check_end(&mut self) -> io::Result<()> {
        if self.given == 0 {
            return Err(self.damage("it holds nothing"));
        } else if !self.source().fill_buf()?.is_empty() {
            return Err(self.damage("bytes follow its frame"));
        }
        self.has_ended = true;
        Ok(())
    }
}

impl<R: BufRead> Read for Decoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.has_ended || buffer.is_empty() {
            return Ok(0);
        }
        let read = match &mut self.frame {
            Frame::Lz4(frame) => frame.read(buffer),
            Frame::Zstd(frame) => frame.read(buffer),
        };
        let count = match read {
            Ok(0) => return self.check_end().map(|()| 0),
            Ok(count) => count,
            Err(error) if self.source().has_failed => return Err(error),
            Err(error) => return Err(self.damage(error)),
        };
        self.given += count as u64;
        if self.given > FREE_EXPANSION + self.source().taken * MAX_RATIO {
            let message = format!(
                "Valkey's envelope expands to over {} MiB and {MAX_RATIO} times its size. If that \
                 is as it should be, unpack it first with `tail -c +8 FILE | {} -d > plain.rdb`",
                FREE_EXPANSION >> 20,
                self.codec.program()
            );
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
        }
        Ok(count)
    }
}

/// Counts what a decoder takes, and tells the source's errors from the decoder's.
struct Metered<R> {
    source: R,
    taken: u64,
    has_failed: bool,
}

impl<R: BufRead> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

impl<R: BufRead> BufRead for Metered<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        let filled = self.source.fill_buf();
        self.has_failed = filled.is_err();
        filled
    }

    fn consume(&mut self, count: usize) {
        self.taken += count as u64;
        self.source.consume(count);
    }
}
