//! `rdb-tools backups`: the snapshots in a destination.

use amber_backup::snapshot::Backup;
use amber_backup::{BackupKind, Destination};
use amber_cli::{Answer, Failure, ListArgs, warn};
use amber_convert::require_undamaged;

use crate::input::stored;

/// List the snapshots that can be restored, verify them, or watch their age
#[derive(clap::Args)]
pub struct Command {
    #[command(flatten)]
    list: ListArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Command {
    pub fn run(self) -> Result<Answer, Failure> {
        self.list.run(BackupKind::Snapshot, self.json, |catalog, listed| {
            let found = Backup::read(catalog, listed)?;
            if let Some(backup) = found.as_ref().filter(|_| self.list.verify) {
                verify(catalog.destination(), backup)?;
            }
            Ok(found)
        })
    }
}

fn verify(destination: &Destination, backup: &Backup) -> Result<(), Failure> {
    let is_readable = backup.lineage.can_be_read();
    for snapshot in backup.contents.snapshots() {
        if !is_readable {
            snapshot.check_stored(destination)?;
        } else if let Some(undecoded) = require_undamaged(&stored::fetch(destination, snapshot)?)? {
            warn(format_args!("note: {} {}", snapshot.file, undecoded.caveat()));
        }
    }
    Ok(backup.config.iter().try_for_each(|config| config.verify(destination, is_readable))?)
}
