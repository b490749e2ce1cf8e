//! The file of `--keys-from`, which has a key's name on each line.

use std::collections::HashMap;
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use amber_resp::split_words;
use amber_text::{Counted, Escaped, shown};

use crate::{Observer, Unpacked};

const MAX_NAMED: usize = 5;

#[derive(Debug, Clone)]
pub(crate) struct KeyList {
    path: PathBuf,
    /// Each name, and whether a key has had it.
    names: Arc<HashMap<Box<[u8]>, AtomicBool, ahash::RandomState>>,
}

impl KeyList {
    pub(crate) fn read(path: PathBuf) -> Result<Self, String> {
        let mut bytes = Vec::new();
        let read = Unpacked::open(&path).and_then(|mut file| file.read_to_end(&mut bytes));
        read.map_err(|error| format!("cannot read it: {error}"))?;
        let text = in_utf8(bytes)?;
        let mut names = HashMap::with_hasher(ahash::RandomState::new());
        for (index, line) in lines_of(&text).enumerate() {
            let name = name_in(line)
                .map_err(|why| format!("line {}, \"{:.60}\", {why}", index + 1, Escaped(line)))?;
            names.extend(name.map(|name| (name, AtomicBool::new(false))));
        }
        Ok(Self { path, names: Arc::new(names) })
    }

    /// Also notes that there is such a key.
    pub(crate) fn has(&self, name: &[u8]) -> bool {
        self.names.get(name).inspect(|is_met| is_met.store(true, Relaxed)).is_some()
    }

    pub(crate) fn note_missing_keys(&self, observer: &dyn Observer) {
        let missing = self.names.iter().filter(|(_, is_met)| !is_met.load(Relaxed));
        let mut missing = Vec::from_iter(missing.map(|(name, _)| Escaped(name)));
        if missing.is_empty() {
            return;
        }
        missing.sort_unstable();
        let first = missing.iter().take(MAX_NAMED).map(|name| format!("\"{name:.60}\""));
        observer.note(format_args!(
            "note: no key was found for {} in {}, such as {}",
            Counted(missing.len() as u64, "name"),
            shown(&self.path),
            Vec::from_iter(first).join(", ")
        ));
    }
}

/// PowerShell's `>` writes UTF-16. Without a byte order mark, the bytes stay as they are.
fn in_utf8(bytes: Vec<u8>) -> Result<Vec<u8>, String> {
    let unit = match bytes[..] {
        [0xFF, 0xFE, ..] => u16::from_le_bytes,
        [0xFE, 0xFF, ..] => u16::from_be_bytes,
        _ => return Ok(bytes),
    };
    let (pairs, rest) = bytes.as_chunks();
    match String::from_utf16(&Vec::from_iter(pairs.iter().copied().map(unit))) {
        Ok(text) if rest.is_empty() => Ok(text.into()),
        _ => Err("it begins as UTF-16 does, but is not that. Save it as UTF-8".into()),
    }
}

/// A line ends with LF, CRLF or CR. Files that were joined have a byte order mark each.
fn lines_of(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n')
        .flat_map(|line| line.strip_suffix(b"\r").unwrap_or(line).split(|&byte| byte == b'\r'))
        .map(|line| line.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(line))
}

/// `None` for a blank line.
fn name_in(line: &[u8]) -> Result<Option<Box<[u8]>>, &'static str> {
    let trimmed = line.trim_ascii();
    if trimmed.is_empty() {
        Ok(None)
    } else if trimmed.starts_with(b"\"")
        && let Ok([name]) = split_words(trimmed).as_deref()
    {
        Ok(Some(name.as_slice().into()))
    } else if line.contains(&0) {
        Err(r#"has a zero byte. Save the file as UTF-8, and write such a name as "a\x00b""#)
    } else if trimmed != line {
        Err("begins or ends with white space. Remove that, or if it is part of the name, put the \
             name in double quotes")
    } else {
        Ok(Some(line.into()))
    }
}
