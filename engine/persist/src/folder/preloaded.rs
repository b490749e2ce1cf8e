//! The record of a preload, and how the folder's earlier data makes way for one.

use std::path::{Path, PathBuf};

use amber_aof::{DataNames, is_plain_name};
use amber_disk::Result;

use super::{Fingerprint, LogFolder, free_name, move_files, replace_bytes, sealed};

const FILE: &str = "amberkv.preloaded";
const KIND: &str = "preloaded";
const VERSION: u32 = 1;
const MAX_SIZE: u64 = 64 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PreloadRecord {
    /// The value of `preload-file`, as one word of a config file.
    pub(crate) directive: String,
    pub(crate) content: Fingerprint,
    pub(crate) stage: PreloadStage,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum PreloadStage {
    /// The earlier data is on its way to the folder of this name.
    Moving(String),
    /// All of it is there, and the loaded data is being stored.
    Storing,
    Done,
}

pub(crate) enum Recorded {
    Nothing,
    Damaged,
    Intact(PreloadRecord),
}

impl PreloadRecord {
    pub(crate) fn path(folder: &LogFolder) -> PathBuf {
        folder.data_folder.join(FILE)
    }

    pub(crate) fn read(folder: &LogFolder) -> Result<Recorded> {
        let path = Self::path(folder);
        Ok(match folder.disk.metadata(&path)? {
            None => Recorded::Nothing,
            Some(file) if file.size > MAX_SIZE => Recorded::Damaged,
            Some(_) => {
                Self::parse(&folder.disk.read(&path)?).map_or(Recorded::Damaged, Recorded::Intact)
            }
        })
    }

    pub(crate) fn write(&self, folder: &LogFolder) -> Result<()> {
        replace_bytes(&*folder.disk, &Self::path(folder), "origin", self.encode().as_bytes())
    }

    fn encode(&self) -> String {
        let stage = match &self.stage {
            PreloadStage::Moving(name) => &format!("moving {name}"),
            PreloadStage::Storing => "storing",
            PreloadStage::Done => "done",
        };
        let Self { directive, content, .. } = self;
        sealed::encode(KIND, VERSION, &format!("file {directive}\ncontent {content}\n{stage}\n"))
    }

    fn parse(text: &[u8]) -> Option<Self> {
        let mut lines = sealed::lines(KIND, VERSION, text)?;
        let directive = lines.next()?.strip_prefix("file ")?.into();
        let content = Fingerprint::parse(lines.next()?.strip_prefix("content ")?)?;
        let stage = match lines.next()? {
            "done" => PreloadStage::Done,
            "storing" => PreloadStage::Storing,
            other => {
                let name = other.strip_prefix("moving ").filter(|name| is_plain_name(name))?;
                PreloadStage::Moving(name.into())
            }
        };
        Some(Self { directive, content, stage })
    }
}

/// A name for the folder that takes the earlier data, like those that a restore gives.
pub(crate) fn name_of_aside(folder: &LogFolder, unix_ms: i64) -> Result<String> {
    let path = free_name(&*folder.disk, &folder.data_folder.join(format!("replaced-{unix_ms}")))?;
    Ok(path.file_name().unwrap_or_default().to_string_lossy().into_owned())
}

/// Moves the dump and the log into `aside`, on which a server can then start. The history stays.
/// After a crash it can be called again.
pub(crate) fn move_data_aside(folder: &LogFolder, names: &DataNames, aside: &Path) -> Result<()> {
    let disk = &*folder.disk;
    let DataNames { dump, log_folder, log } = names;
    let of_dump = [dump.clone(), format!("{dump}.origin"), format!("{dump}.identity")];
    let beside_log = names_in(folder, &folder.data_folder, |name| {
        name == log || *name == names.finished_mark() || of_dump.contains(name)
    })?;
    let listed = folder.read_manifest(&folder.manifest_path())?.unwrap_or_default();
    let mut of_log = names_in(folder, &folder.path, |name| {
        name.strip_prefix(log).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
            || listed.files().any(|entry| entry.name == *name)
    })?;
    if beside_log.is_empty() && of_log.is_empty() {
        return Ok(());
    }
    // The manifest goes last, as it tells a second attempt which files are the log's.
    of_log.sort_by_key(|name| *name == folder.names().manifest());
    let mut moves = vec![(&folder.data_folder, aside.to_owned(), beside_log)];
    moves.extend((!of_log.is_empty()).then(|| (&folder.path, aside.join(log_folder), of_log)));
    for (from, into, names) in moves {
        move_files(disk, from, &into, &Vec::from_iter(names.iter().map(String::as_str)))?;
        // A file that was copied to another file system must not come back here.
        disk.sync_folder(from)?;
    }
    Ok(())
}

fn names_in(
    folder: &LogFolder,
    path: &Path,
    is_wanted: impl Fn(&String) -> bool,
) -> Result<Vec<String>> {
    if folder.disk.metadata(path)?.is_none() {
        return Ok(Vec::new());
    }
    let names = folder.disk.list(path)?.into_iter();
    Ok(names.filter_map(|name| name.into_string().ok()).filter(is_wanted).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIXTURE: &str = include_str!("../../tests/fixtures/amberkv.preloaded");

    #[test]
    fn version_1_is_read_and_written() {
        let record = PreloadRecord {
            directive: "rdb:/backups/dump.rdb".into(),
            content: Fingerprint::parse("88:0123456789abcdef").unwrap(),
            stage: PreloadStage::Done,
        };
        assert_eq!(record.encode(), FIXTURE);
        assert_eq!(PreloadRecord::parse(FIXTURE.as_bytes()), Some(record));
        assert_eq!(PreloadRecord::parse(FIXTURE.replace("88", "89").as_bytes()), None);
    }
}
