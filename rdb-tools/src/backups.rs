//! `rdb-tools backups`: the snapshots in a destination.

use amber_backup::snapshot::Backup;
use amber_backup::{Kind, ListArgs};
use amber_cli::{Answer, Failure};

use crate::check::require_sound;
use crate::stored;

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
        self.list.run(Kind::Snapshot, self.json, |catalog, listed| {
            let found = Backup::read(catalog, listed)?;
            for snapshot in found.iter().filter(|_| self.list.verify).flat_map(Backup::snapshots) {
                require_sound(&stored::fetch(catalog.destination(), snapshot)?)?;
            }
            Ok(found)
        })
    }
}
