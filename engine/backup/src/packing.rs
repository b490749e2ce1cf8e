//! How a file is stored: compressed, and then perhaps encrypted. The end of its name tells both.

use std::cell::Cell;
use std::io::{self, BufWriter, Read, Write};

use amber_rdb::envelope::{FREE_EXPANSION, MAX_RATIO};

use crate::Result;
use crate::encryption::{self, Recipients};

pub(crate) const BUFFER: usize = 256 << 10;
/// A flush adds at least 4 bytes, so with one after each such piece the ratio stays within the limit.
const FLUSHED_PIECE: usize = 512;
const ENCRYPTED_SUFFIX: &str = ".age";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Compress {
    Zstd,
    Gzip,
    None,
}

impl Compress {
    fn suffix(self) -> &'static str {
        match self {
            Self::Zstd => ".zst",
            Self::Gzip => ".gz",
            Self::None => "",
        }
    }
}

/// What the end of a name says.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Format {
    compress: Compress,
    pub(crate) is_encrypted: bool,
}

impl Format {
    /// A file's name without its suffixes, and what those say.
    pub(crate) fn of(name: &str) -> (&str, Self) {
        let plain = name.strip_suffix(ENCRYPTED_SUFFIX);
        let name = plain.unwrap_or(name);
        let stripped = |how: Compress| Some((name.strip_suffix(how.suffix())?, how));
        let (stem, compress) =
            stripped(Compress::Zstd).or(stripped(Compress::Gzip)).unwrap_or((name, Compress::None));
        (stem, Self { compress, is_encrypted: plain.is_some() })
    }

    pub(crate) fn suffix(self) -> String {
        let encrypted = if self.is_encrypted { ENCRYPTED_SUFFIX } else { "" };
        format!("{}{encrypted}", self.compress.suffix())
    }

    /// The content of the stored file `path`.
    pub(crate) fn unpack<'a>(
        self,
        source: impl Read + 'a,
        path: &str,
    ) -> Result<Box<dyn Read + 'a>> {
        let source: Box<dyn Read> = match self.is_encrypted {
            true => Box::new(encryption::decrypt(source, path)?),
            false => Box::new(source),
        };
        Ok(match self.compress {
            Compress::Zstd => Box::new(zstd::Decoder::new(source)?),
            Compress::Gzip => Box::new(flate2::read::MultiGzDecoder::new(source)),
            Compress::None => source,
        })
    }
}

/// How one run stores its files.
pub struct Packing {
    compress: Compress,
    recipients: Recipients,
}

impl Packing {
    pub fn new(compress: Compress, recipients: Recipients) -> Self {
        Self { compress, recipients }
    }

    pub fn recipients(&self) -> Vec<String> {
        self.recipients.names()
    }

    pub(crate) fn format(&self) -> Format {
        Format { compress: self.compress, is_encrypted: !self.recipients.is_empty() }
    }

    /// Packs what `fill` writes. If that fails, the packed data gets no end.
    pub fn pack<T, E: From<io::Error>>(
        &self,
        sink: &mut dyn Write,
        fill: impl FnOnce(&mut dyn Write) -> Result<T, E>,
    ) -> Result<T, E> {
        if self.recipients.is_empty() {
            return compress(sink, self.compress, fill);
        }
        let mut encrypted = self.recipients.encrypt(sink)?;
        let filled = compress(&mut encrypted, self.compress, fill)?;
        encrypted.finish()?.flush()?;
        Ok(filled)
    }
}

fn compress<T, E: From<io::Error>>(
    sink: &mut dyn Write,
    how: Compress,
    fill: impl FnOnce(&mut dyn Write) -> Result<T, E>,
) -> Result<T, E> {
    let mut sink = BufWriter::with_capacity(BUFFER, sink);
    let packed_len = Cell::new(0);
    let packed = Packed { sink: &mut sink, len: &packed_len };
    let filled = match how {
        Compress::None => fill(&mut sink)?,
        Compress::Zstd => {
            let mut encoder = zstd::Encoder::new(packed, zstd::DEFAULT_COMPRESSION_LEVEL)?;
            encoder.include_checksum(true)?;
            let filled = fill(&mut WithinRatio::new(&mut encoder, &packed_len))?;
            encoder.finish().map(|_| filled)?
        }
        Compress::Gzip => {
            let mut encoder = flate2::write::GzEncoder::new(packed, Default::default());
            match fill(&mut WithinRatio::new(&mut encoder, &packed_len)) {
                Ok(filled) => encoder.finish().map(|_| filled)?,
                Err(failure) => {
                    // Dropping it would write the end.
                    std::mem::forget(encoder);
                    return Err(failure);
                }
            }
        }
    };
    sink.flush()?;
    Ok(filled)
}

/// Keeps an encoder from compressing so well that the tools would refuse the result, as they do any
/// file that expands without bound and has no description to vouch for it.
struct WithinRatio<'a> {
    encoder: &'a mut dyn Write,
    plain_len: u64,
    packed_len: &'a Cell<u64>,
}

impl<'a> WithinRatio<'a> {
    fn new(encoder: &'a mut dyn Write, packed_len: &'a Cell<u64>) -> Self {
        Self { encoder, plain_len: 0, packed_len }
    }
}

impl Write for WithinRatio<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // The margin is for what the encoder still holds.
        let allowed = FREE_EXPANSION - FREE_EXPANSION / 8 + self.packed_len.get() * MAX_RATIO;
        let is_over = self.plain_len > allowed;
        let most = if is_over { FLUSHED_PIECE } else { BUFFER };
        let count = self.encoder.write(&bytes[..bytes.len().min(most)])?;
        self.plain_len += count as u64;
        if is_over {
            self.encoder.flush()?;
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.encoder.flush()
    }
}

/// Counts an encoder's output. It passes no flush on, as the sink is flushed once, at the end.
struct Packed<'a> {
    sink: &'a mut dyn Write,
    len: &'a Cell<u64>,
}

impl Write for Packed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.sink.write(bytes)?;
        self.len.update(|len| len + count as u64);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Shows a closure all that is read or written through it.
pub struct Tap<S, F>(pub S, pub F);

impl<S: Read, F: FnMut(&[u8]) -> io::Result<()>> Read for Tap<S, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1(&buffer[..count]).map(|()| count)
    }
}

impl<S: Write, F: FnMut(&[u8]) -> io::Result<()>> Write for Tap<S, F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.0.write(bytes)?;
        self.1(&bytes[..count]).map(|()| count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
