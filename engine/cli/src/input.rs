//! A file, a pipe or `-`, plain or compressed, as the bytes that it holds.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use amber_convert::{Compression, Unpacked};
use amber_disk::Mapping;
use amber_drafts::scratch_error;

use crate::Failure;

const CHUNK: usize = 256 << 10;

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
        Self::open_expecting(path, 0, promising)
    }

    /// The same for input that is known to hold `size` bytes.
    pub fn open_expecting(
        path: &Path,
        size: u64,
        promising: impl Fn(&[u8]) -> bool,
    ) -> Result<Self, Failure> {
        if path != Path::new("-") && path.is_file() {
            let mapped = File::open(path).and_then(|file| Mapping::of(&file));
            let bytes = mapped.map_err(|error| unreadable(path, &error))?;
            if Compression::of(&bytes).is_none() {
                return Ok(Self { bytes, damage: None });
            }
        }
        let source = Unpacked::open(path).map_err(|error| unreadable(path, &error))?;
        Self::copy(source.expecting(size), path, promising)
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
