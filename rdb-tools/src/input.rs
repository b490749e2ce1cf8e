//! Finding and opening the dump that a path stands for.

use std::io::Cursor;
use std::path::{Path, PathBuf};

use amber_backup::encryption;
use amber_cli::{Contents, Failure, Terminal, Unpacked, warn};
use amber_convert::{Dump, Filter};
use amber_disk::{Disk, DiskError, RealDisk};
use amber_rdb::{Key, Reader, Record, envelope};
use amber_text::shown;
use clap::Args;

use crate::stored;

pub(crate) const USUAL_NAME: &str = "dump.rdb";
const USUAL_LOG_NAMES: [&str; 2] = ["appendonlydir", "appendonly.aof"];

/// The argument of a command that reads one dump.
#[derive(Debug, Args)]
#[command(about = None, long_about = None)]
pub(crate) struct Input {
    /// A dump (plain, gzip, zstd, age or Valkey's compressed), a data folder, a destination of backups, or - for stdin
    pub(crate) file: PathBuf,
}

impl Input {
    pub(crate) fn open(&self) -> Result<Dump, Failure> {
        open_dump(&self.file)
    }
}

#[derive(Debug, thiserror::Error)]
enum FolderError {
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error("{0} has no dump (*.rdb). If it holds an append-only log, run `aof-tools {0}`")]
    NoDump(PathBuf),
    #[error("{folder} has several dumps ({names}). Name the one that you mean")]
    SeveralDumps { folder: PathBuf, names: String },
}

/// Opens a file, `-`, a folder's `dump.rdb` or only `*.rdb`, or a destination's newest snapshot.
pub(crate) fn open_dump(path: &Path) -> Result<Dump, Failure> {
    let dump = open_with(path, has_header)?;
    match dump.compression_problem() {
        Some(problem) => Err(problem.into_error(&dump).into()),
        None => Ok(dump),
    }
}

/// Like [`open_dump`], but takes all that can be decompressed, whatever it begins with.
pub(crate) fn open_damaged(path: &Path) -> Result<Dump, Failure> {
    open_with(path, |_| true)
}

pub(crate) fn open_with(path: &Path, promising: fn(&[u8]) -> bool) -> Result<Dump, Failure> {
    if stored::is_destination(path) {
        return stored::Chosen::find(path, None)?.open();
    }
    let mut file = path.to_owned();
    if path != Path::new("-") && path.is_dir() {
        file = find_in(path).map_err(Failure::unable)?;
        if amber_backup::BackupKind::Snapshot.is_kept_at(path) {
            let file = file.display();
            warn(format_args!("note: this reads {file}. For a snapshot beside it, name its file"));
        }
        if let Some(log) =
            USUAL_LOG_NAMES.map(|name| path.join(name)).iter().find(|log| log.exists())
        {
            let log = log.display();
            warn(format_args!(
                "note: the log may have newer data than the dump; see `aof-tools {log}`"
            ));
        }
    }
    let promising = |start: &[u8]| promising(start) || envelope::is_envelope(start);
    let is_encrypted = |start: &[u8]| start.starts_with(encryption::MAGIC);
    let mut contents = Contents::open(&file, |start| promising(start) || is_encrypted(start))?;
    if is_encrypted(&contents.bytes) {
        let plain = encryption::decrypt(Cursor::new(contents.bytes), &shown(&file))?;
        contents = Contents::copy(Unpacked::new(plain)?, &file, promising)?;
    }
    // The reader says what is wrong with an envelope that does not open.
    let is_in_envelope = envelope::is_envelope(&contents.bytes)
        && envelope::Decoder::new(&contents.bytes[..]).is_ok();
    if is_in_envelope {
        let decoder = envelope::Decoder::new(&contents.bytes[..]).map_err(Failure::unable)?;
        let Contents { bytes, damage } = Contents::copy(decoder, &file, promising)?;
        contents = Contents { bytes, damage: contents.damage.or(damage) };
    }
    let dump = Dump::from_mapping(&file, contents.bytes, &Terminal);
    dump.note_later_version();
    Ok(dump.cut_short_by(contents.damage).out_of_envelope(is_in_envelope))
}

/// Shows `visit` the keys that pass `filter`, without reading their values.
pub(crate) fn for_each_name(
    dump: &Dump,
    filter: &Filter,
    mut visit: impl FnMut(&Key<'_>) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let unread = |error| dump.failure(&error);
    let mut reader = Reader::new(dump.bytes()).map_err(unread)?;
    while let Some(record) = reader.next_record().map_err(unread)? {
        if let Record::Key(key, value) = record
            && filter.selects(&key, value).map_err(unread)?
        {
            visit(&key)?;
        }
    }
    Ok(())
}

pub(crate) fn has_header(start: &[u8]) -> bool {
    Reader::new(start).is_ok()
}

pub(crate) fn has_dump(folder: &Path) -> bool {
    !matches!(find_in(folder), Err(FolderError::NoDump(_)))
}

fn find_in(folder: &Path) -> Result<PathBuf, FolderError> {
    let mut names = RealDisk.list(folder)?;
    names.retain(|name| {
        let name = name.to_string_lossy().to_ascii_lowercase();
        [".rdb", ".rdb.gz", ".rdb.zst"].iter().any(|end| name.ends_with(end))
    });
    match &names[..] {
        _ if names.iter().any(|name| name == USUAL_NAME) => Ok(folder.join(USUAL_NAME)),
        [only] => Ok(folder.join(only)),
        [] => Err(FolderError::NoDump(folder.to_owned())),
        several => Err(FolderError::SeveralDumps {
            folder: folder.to_owned(),
            names: several.join(", ".as_ref()).display().to_string(),
        }),
    }
}
