//! Tells backups, which may run as another user or in another container, that the log is off.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::PathBuf;

use amber_aof::LOG_OFF_FILE;
use amber_persist::Layout;

/// It needs no sync: it counts only while this process holds the folder.
pub(super) struct LogSign {
    file: PathBuf,
    /// Where the log would be, as a folder or as a lone file.
    logs: [PathBuf; 2],
    shows_off: Option<bool>,
}

impl LogSign {
    pub(super) fn new(Layout { folder, log_folder, log_name }: &Layout) -> Self {
        let logs = [folder.join(log_folder), folder.join(log_name)];
        Self { file: folder.join(LOG_OFF_FILE), logs, shows_off: None }
    }

    /// To be called before any write is taken that the log will lack.
    pub(super) fn show(&mut self, is_off: bool) {
        let is_needed =
            is_off && self.shows_off != Some(true) && self.logs.iter().any(|log| log.exists());
        let changed = match self.shows_off {
            _ if is_needed => File::create(&self.file).map(drop),
            None | Some(true) if !is_off => fs::remove_file(&self.file),
            _ => return,
        };
        self.shows_off = Some(is_off);
        if let Some(error) = changed.err().filter(|error| error.kind() != ErrorKind::NotFound) {
            let file = self.file.display();
            tracing::warn!(
                "A backup cannot tell whether the log is on, as {file} is wrong: {error}"
            );
        }
    }
}
