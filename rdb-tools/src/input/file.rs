//! Finds the dump that a path stands for, and unpacks it.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{Cursor, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use amber_backup::{BackupKind, encryption};
use amber_cli::{Archive, Contents, Failure, Terminal, is_tar, no_scratch, warn};
use amber_convert::{Dump, Unpacked};
use amber_disk::{Disk, DiskError, RealDisk, folder_of};
use amber_rdb::{Reader, envelope};
use amber_text::shown;

use super::{Tolerance, stored};

pub(super) const USUAL_NAME: &str = "dump.rdb";
const USUAL_LOG_NAMES: [&str; 2] = ["appendonlydir", "appendonly.aof"];

#[derive(Debug, thiserror::Error)]
enum FolderError {
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error("{0} has no dump (*.rdb). If it holds an append-only log, run `aof-tools {0}`")]
    NoDump(PathBuf),
    #[error("{folder} has several dumps ({names}). Name the one that you mean")]
    SeveralDumps { folder: PathBuf, names: String },
}

/// Opens a file, `-`, or the `dump.rdb` or only `*.rdb` of a folder or a tar archive.
pub(super) fn open(path: &Path, tolerance: Tolerance) -> Result<Dump, Failure> {
    let file = find(path)?;
    let is_dump = |start: &[u8]| {
        tolerance == Tolerance::Anything
            || Reader::new(start).is_ok()
            || envelope::is_envelope(start)
    };
    let is_dump_or_tar = |start: &[u8]| is_dump(start) || is_tar(start);
    let is_encrypted = |start: &[u8]| start.starts_with(encryption::MAGIC);
    let size = stored::described_size(&file).unwrap_or(0);
    let mut contents = Contents::open_expecting(&file, size, |start| {
        is_dump_or_tar(start) || is_encrypted(start)
    })?;
    if is_encrypted(&contents.bytes) {
        let plain = encryption::decrypt(Cursor::new(contents.bytes), &shown(&file))?;
        contents = Contents::copy(Unpacked::new(plain)?.expecting(size), &file, is_dump_or_tar)?;
    }
    if is_tar(&contents.bytes) {
        contents = dump_in_archive(&contents, &file, is_dump)?;
    }
    // The reader says what is wrong with an envelope that does not open.
    let is_in_envelope = envelope::is_envelope(&contents.bytes)
        && envelope::Decoder::new(&contents.bytes[..]).is_ok();
    if is_in_envelope {
        let decoder = envelope::Decoder::new(&contents.bytes[..]).map_err(Failure::unable)?;
        let Contents { bytes, damage } = Contents::copy(decoder, &file, is_dump)?;
        contents = Contents { bytes, damage: contents.damage.or(damage) };
    }
    let dump = Dump::from_mapping(&file, contents.bytes, &Terminal);
    dump.note_later_version();
    let dump = dump.cut_short_by(contents.damage).out_of_envelope(is_in_envelope);
    match dump.compression_problem().filter(|_| tolerance == Tolerance::None) {
        Some(problem) => Err(problem.into_error(&dump).into()),
        None => Ok(dump),
    }
}

pub(crate) fn has_dump(folder: &Path) -> bool {
    !matches!(find_in(folder), Err(FolderError::NoDump(_)))
}

fn find(path: &Path) -> Result<PathBuf, Failure> {
    if is_host_and_port(path) {
        // It is not quoted, as it may hold a password.
        let advice = "the source names no file. For a server, give redis://HOST:PORT";
        return Err(Failure::Unable(advice.into()));
    } else if path == Path::new("-") || !path.is_dir() {
        return Ok(path.to_owned());
    }
    let file = find_in(path).map_err(Failure::unable)?;
    if BackupKind::Snapshot.is_kept_at(path) {
        let file = file.display();
        warn(format_args!(
            "note: this reads {file}. For a snapshot beside it, name it or pass --at"
        ));
    }
    if let Some(log) = USUAL_LOG_NAMES.map(|name| path.join(name)).iter().find(|log| log.exists()) {
        note_log(log);
    }
    Ok(file)
}

fn is_host_and_port(path: &Path) -> bool {
    let text = path.to_string_lossy();
    let has_port = text.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let has_login = text.split_once('@').is_some_and(|(login, _)| login.contains(':'));
    (has_port || has_login) && !path.exists()
}

fn note_log(log: &Path) {
    let log = log.display();
    warn(format_args!("note: the log may have newer data than the dump; see `aof-tools {log}`"));
}

fn find_in(folder: &Path) -> Result<PathBuf, FolderError> {
    let names = RealDisk.list(folder)?;
    let dumps = names.iter().filter(|name| is_name_of_dump(name)).map(|name| folder.join(name));
    choose(folder, dumps.collect())
}

/// An archive may hold a data folder at any depth, so its outermost dumps count.
fn dump_in_archive(
    archive: &Contents,
    path: &Path,
    is_dump: impl Fn(&[u8]) -> bool,
) -> Result<Contents, Failure> {
    if let Some(damage) = &archive.damage {
        return Err(Failure::No(format!("cannot read {}: {damage}", shown(path))));
    }
    let Archive { mut file, members } = Archive::unpack(&archive.bytes[..], path)?;
    let mut by_depth = BTreeMap::<_, Vec<_>>::new();
    for member in members.keys() {
        // A log's base lacks the writes that follow it.
        let is_base = member.as_os_str().as_encoded_bytes().ends_with(b".base.rdb");
        if member.file_name().is_some_and(is_name_of_dump) && !is_base {
            by_depth.entry(member.components().count()).or_default().push(member.clone());
        }
    }
    let outermost = by_depth.into_values().next().unwrap_or_default();
    let chosen = choose(path, outermost).map_err(|error| match error {
        FolderError::SeveralDumps { .. } => Failure::Unable(format!("{error}, after `tar -x`")),
        _ => Failure::unable(error),
    })?;
    let logs = USUAL_LOG_NAMES.map(|name| folder_of(&chosen).join(name));
    if members.keys().any(|member| logs.iter().any(|log| member.starts_with(log))) {
        note_log(path);
    }
    let part = &members[&chosen];
    file.seek(SeekFrom::Start(part.start)).map_err(no_scratch)?;
    Contents::copy(Unpacked::new(file.take(part.end - part.start))?, path, is_dump)
}

fn is_name_of_dump(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_ascii_lowercase();
    [".rdb", ".rdb.gz", ".rdb.zst"].iter().any(|end| name.ends_with(end))
}

/// The one of the `dumps` in `folder` that is meant.
fn choose(folder: &Path, dumps: Vec<PathBuf>) -> Result<PathBuf, FolderError> {
    let usual = Vec::from_iter(dumps.iter().filter(|dump| dump.ends_with(USUAL_NAME)));
    match (&usual[..], &dumps[..]) {
        (&[only], _) | (_, [only]) => Ok(only.clone()),
        (_, []) => Err(FolderError::NoDump(folder.to_owned())),
        (_, several) => {
            let names = several.iter().map(|dump| shown(dump.strip_prefix(folder).unwrap_or(dump)));
            let names = Vec::from_iter(names).join(", ");
            Err(FolderError::SeveralDumps { folder: folder.to_owned(), names })
        }
    }
}
