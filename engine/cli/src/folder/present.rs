//! What a data folder holds already.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use amber_aof::{FileNames, MEMBER_FILE, RestoreMark, archive};
use amber_disk::{Disk, Result};
use amber_drafts::DRAFT_PREFIX;

use super::DataFolder;

/// What the folders with earlier data are called.
pub(super) const ASIDE_PREFIX: &str = "replaced-";

/// All that has to make way for new data.
pub(super) struct Present {
    pub(super) in_data_folder: Vec<OsString>,
    pub(super) in_log_folder: Vec<OsString>,
    /// Otherwise there is only what no server would load, or what a restore into an empty folder
    /// has left unfinished.
    pub(super) has_data: bool,
    pub(super) unfinished: Option<RestoreMark>,
}

impl Present {
    /// A node's config counts only if it is named.
    pub(super) fn in_folder(
        disk: &dyn Disk,
        folder: &DataFolder,
        node_config: Option<&str>,
    ) -> Result<Self> {
        let names = &folder.names;
        let is_data = |name: &OsString| {
            *name == *names.dump
                || *name == *names.log
                || node_config.is_some_and(|node| name == node)
        };
        let dump = &names.dump;
        let records = [
            format!("{dump}.origin"),
            format!("{dump}.identity"),
            names.finished_mark(),
            MEMBER_FILE.into(),
        ]
        .map(OsString::from);
        let mut in_data_folder = list_if_there(disk, &folder.path)?;
        in_data_folder.retain(|name| is_data(name) || records.contains(name));
        let in_log_folder = log_entries(disk, folder)?;

        let has_files = in_data_folder.iter().any(is_data)
            || in_log_folder.iter().any(|name| family_of(name).is_some());
        let unfinished = RestoreMark::unfinished_in(disk, &folder.path)?;
        let has_data = match &unfinished {
            Some(mark) if mark.replaces_data => true,
            Some(mark) if mark.names == *names && mark.is_untouched(disk, &folder.path)? => false,
            _ => has_files,
        };
        Ok(Self { in_data_folder, in_log_folder, has_data, unfinished })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.in_data_folder.is_empty() && self.in_log_folder.is_empty()
    }

    pub(super) fn paths(&self, folder: &DataFolder) -> impl Iterator<Item = PathBuf> {
        let in_log = self.in_log_folder.iter().map(|name| folder.log_folder().join(name));
        self.in_data_folder.iter().map(|name| folder.path.join(name)).chain(in_log)
    }
}

/// The log goes file by file, as its folder may be a link or a mount point. The logs of other
/// servers in it stay, if this server's names are known.
fn log_entries(disk: &dyn Disk, folder: &DataFolder) -> Result<Vec<OsString>> {
    let mut entries = list_if_there(disk, &folder.log_folder())?;
    entries.retain(|name| {
        let name = name.to_string_lossy();
        let is_setting = name.ends_with(".conf") || name.ends_with(".acl");
        let is_of_tool = name.starts_with(DRAFT_PREFIX) || name.starts_with(ASIDE_PREFIX);
        !is_setting && !is_of_tool && name != "lost+found"
    });
    let own = folder.names.log.as_str();
    let is_of_other = |name: &OsString| family_of(name).is_some_and(|family| family != own);
    if folder.server.is_some() && entries.iter().any(is_of_other) {
        entries
            .retain(|name| name == own || name == archive::FOLDER || family_of(name) == Some(own));
    }
    Ok(entries)
}

fn family_of(name: &OsString) -> Option<&str> {
    Some(FileNames::of(name.to_str()?)?.0)
}

/// The dumps and logs in the folder that do not have its names.
pub(super) fn other_data(disk: &dyn Disk, folder: &DataFolder) -> Result<Vec<PathBuf>> {
    let own = [&folder.names.dump, &folder.names.log, &folder.names.log_folder];
    let mut found = Vec::new();
    for name in list_if_there(disk, &folder.path)? {
        let path = folder.path.join(&name);
        let is_manifest = |file: &OsString| file.as_encoded_bytes().ends_with(b".manifest");
        let is_data = path.extension().is_some_and(|end| end == "rdb" || end == "aof")
            || disk.list(&path).is_ok_and(|files| files.iter().any(is_manifest));
        if is_data && own.iter().all(|own| name != own.as_str()) {
            found.push(path);
        }
    }
    Ok(found)
}

fn list_if_there(disk: &dyn Disk, folder: &Path) -> Result<Vec<OsString>> {
    if disk.metadata(folder)?.is_some() { disk.list(folder) } else { Ok(Vec::new()) }
}
