//! A file's way into a destination and back: compression, and checksums on either side of it.

use std::cell::Cell;
use std::io::{self, BufWriter, Read, Write};

use amber_cli::{Compression, Failure};
use amber_rdb::crc64;
use sha2::{Digest, Sha256};

use crate::{Crc, Destination};

const BUFFER: usize = 256 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Compress {
    Zstd,
    Gzip,
    None,
}

impl Compress {
    pub(crate) fn suffix(self) -> &'static str {
        match self {
            Self::Zstd => ".zst",
            Self::Gzip => ".gz",
            Self::None => "",
        }
    }

    /// A file's name without its suffix, and what that says.
    pub(crate) fn of(name: &str) -> (&str, Self) {
        let stripped = |how: Self| Some((name.strip_suffix(how.suffix())?, how));
        stripped(Self::Zstd).or(stripped(Self::Gzip)).unwrap_or((name, Self::None))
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

/// What a file holds, once it is decompressed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Content {
    pub(crate) size: u64,
    pub(crate) crc: Crc,
}

impl Content {
    fn add(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.size += bytes.len() as u64;
        self.crc = Crc(crc64::update(self.crc.0, bytes));
        Ok(())
    }
}

/// A file as it is stored.
#[derive(Default)]
pub(crate) struct Stored {
    pub(crate) size: u64,
    sha256: Sha256,
}

impl Stored {
    fn add(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.size += bytes.len() as u64;
        self.sha256.update(bytes);
        Ok(())
    }

    pub(crate) fn sha256(&self) -> String {
        hex::encode(self.sha256.clone().finalize())
    }
}

/// Compresses what `fill` writes. If that fails, the compressed data gets no end.
pub fn pack<T>(
    sink: &mut dyn Write,
    how: Compress,
    fill: impl FnOnce(&mut dyn Write) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let mut sink = BufWriter::with_capacity(BUFFER, sink);
    let filled = match how {
        Compress::None => fill(&mut sink)?,
        Compress::Zstd => {
            let mut encoder = zstd::Encoder::new(&mut sink, zstd::DEFAULT_COMPRESSION_LEVEL)?;
            encoder.include_checksum(true)?;
            let filled = fill(&mut encoder)?;
            encoder.finish().map(|_| filled)?
        }
        Compress::Gzip => {
            let mut encoder = flate2::write::GzEncoder::new(&mut sink, Default::default());
            match fill(&mut encoder) {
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

impl Destination {
    /// Stores what `fill` writes, compressed as `name` says, and reads it back. After an error
    /// nothing is left that counts.
    pub(crate) fn store<T>(
        &self,
        name: &str,
        fill: impl FnOnce(&mut dyn Write) -> Result<T, Failure>,
    ) -> Result<(T, Content, Stored), Failure> {
        let mut content = Content::default();
        let filled = self.put(name, |draft| {
            pack(draft, Compress::of(name).1, |packer| {
                fill(&mut Tap(packer, |bytes: &[u8]| content.add(bytes)))
            })
        })?;
        match self.fetch(name, content, &mut io::sink()) {
            Ok(stored) => Ok((filled, content, stored)),
            // Another run may have stored the same piece of a log under this name, and rely on it.
            Err(failure @ Failure::Unable(_)) if name.contains('/') => Err(failure),
            Err(failure) => Err(self.take_back(name, Failure::Unable(failure.into_message()))),
        }
    }

    /// Removes a file of a backup that has failed, and returns that failure.
    pub(crate) fn take_back(&self, name: &str, failure: Failure) -> Failure {
        // Without a description it counts for nothing, and is pruned in time.
        self.remove(&[name.to_owned()]).ok();
        failure
    }

    /// Writes the file's content to `sink`. The answer is no if that is not what is `expected`.
    pub(crate) fn fetch(
        &self,
        name: &str,
        expected: Content,
        sink: &mut dyn Write,
    ) -> Result<Stored, Failure> {
        let (mut stored, mut content) = (Stored::default(), Content::default());
        let source = self.open(name)?.ok_or_else(|| self.damaged(name, "it is missing"))?;
        let is_unreadable = Cell::new(false);
        let source = Watched { source, has_failed: &is_unreadable };
        let source = Tap(source, |bytes: &[u8]| stored.add(bytes));
        let decoder: Box<dyn Read> = match Compress::of(name).1 {
            Compress::Zstd => Compression::Zstd.decoder(source)?,
            Compress::Gzip => Compression::Gzip.decoder(source)?,
            Compress::None => Box::new(source),
        };
        let mut decoder = decoder.take(expected.size.saturating_add(1));
        let mut buffer = vec![0; BUFFER];
        while let piece @ [_, ..] = match decoder.read(&mut buffer) {
            Ok(count) => &buffer[..count],
            Err(error) if is_unreadable.get() => return Err(error.into()),
            Err(error) => return Err(self.damaged(name, &error.to_string())),
        } {
            content.add(piece)?;
            if content.size <= expected.size {
                sink.write_all(piece)?;
            }
        }
        drop(decoder);
        if content != expected {
            return Err(self.damaged(name, "its content is not what was stored"));
        }
        Ok(stored)
    }

    pub(crate) fn damaged(&self, name: &str, problem: &str) -> Failure {
        Failure::No(format!("{} is damaged: {problem}", self.path_of(name)))
    }
}

/// Tells a failure to read from the errors of a decoder that it is under.
struct Watched<'a, R> {
    source: R,
    has_failed: &'a Cell<bool>,
}

impl<R: Read> Read for Watched<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.source.read(buffer).inspect_err(|_| self.has_failed.set(true))
    }
}
