//! `rdb-tools restore`: a data folder from a snapshot.

mod cluster;

use std::fmt;
use std::path::PathBuf;

use amber_backup::BackupKind;
use amber_cli::tell_of_better_backup;
use amber_cli::{
    Answer, Failure, FolderArgs, NewFolder, Output, Unchanged, print_report, restore_config,
    tell_of_restored_config, warn,
};
use amber_convert::{Changes, Dump, Filter, Fit, is_command, require_undamaged, version_of};
use amber_rdb::support::Needs;
use amber_rdb::{Undecoded, Version};
use amber_store::snapshot::inspect;
use amber_text::{Counted, Time, shown};
use serde::Serialize;

use crate::input::stored::{self, Chosen};
use crate::input::{has_dump, open_dump};

const EXAMPLES: &str = "\
Examples:
  rdb-tools restore /backups/db1 --dir /var/lib/redis
  rdb-tools restore /backups/db1 --config /etc/redis/redis.conf --if-empty
  rdb-tools restore s3://backups/db1 --dir /var/lib/redis --at '2 days ago' --force
  rdb-tools restore /backups/cluster --dir /var/lib/redis --shard 2
  rdb-tools replay s3://backups/db1 --match 'user:42:*' --to redis://db1 --replace";

/// Verify a snapshot, and make a data folder of it that starts with the log on or off
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Command {
    /// Where backups are kept, DEST/NAME for one of them, a dump (plain, gzip or zstd), or - for standard input
    #[arg(value_name = "DEST|FILE")]
    source: PathBuf,
    #[command(flatten)]
    folder: FolderArgs,
    /// The newest snapshot that was taken by this time, instead of the newest of all
    #[arg(long, value_name = "TIME")]
    at: Option<Time>,
    /// Of a cluster's backup, only the shard with this number, into DATA_DIR itself. Without
    /// this, each shard gets a folder in DATA_DIR
    #[arg(long, value_name = "N")]
    shard: Option<u32>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    changes: Changes,
}

#[derive(Serialize)]
struct Restored {
    output: String,
    source: String,
    keys: u64,
    /// When the server saved the dump, if that says so.
    as_of: Option<Time>,
    /// Those of the keys that a server will drop.
    expired_since: u64,
    /// Why the dump could not be decoded, if so. The counts are then of the keys before that.
    #[serde(skip_serializing_if = "Option::is_none")]
    undecoded: Option<String>,
    #[serde(flatten)]
    fit: Fit,
    #[serde(skip)]
    version: Version,
}

impl Command {
    pub fn run(self) -> Result<Answer, Failure> {
        let place = self.folder.folder()?;
        if let Some(unchanged) = Unchanged::find(&self.folder, &place, &self.source)? {
            print_report(&unchanged, self.json)?;
            return Ok(Answer::Yes);
        }
        let is_stored =
            BackupKind::Snapshot.is_kept_at(&self.source) || stored::is_described(&self.source);
        if !is_stored && self.source.is_dir() && !has_dump(&self.source) {
            let source = shown(&self.source);
            return Err(Failure::No(format!(
                "{source} holds no snapshot and no dump. The backups of a log are for aof-tools"
            )));
        } else if self.at.is_some() && !is_stored {
            let source = shown(&self.source);
            return Err(Failure::Unable(format!(
                "{source} holds no backups for --at to choose from"
            )));
        }
        let chosen = is_stored.then(|| Chosen::find(&self.source, self.at)).transpose()?;
        if self.at.is_none() && is_stored && !stored::names_backup(&self.source) {
            tell_of_better_backup(&self.source, BackupKind::Snapshot)?;
        }
        if let Some(chosen) = &chosen
            && let Some(cluster) = chosen.whole_cluster()
        {
            self.restore_cluster(chosen, cluster, &place)?;
            return Ok(Answer::Yes);
        } else if self.shard.is_some() {
            return Err(Failure::Unable(format!(
                "--shard chooses from a cluster's backup, and {} stands for one dump. Leave it out, \
                 or name the destination of such backups",
                shown(&self.source)
            )));
        }
        let mut folder = NewFolder::create(&place, self.folder.force, &self.source)?;
        let dump = chosen.as_ref().map_or_else(|| open_dump(&self.source), Chosen::open)?;
        let restored = self.fill(&folder, &dump, chosen.as_ref())?;
        let config = chosen.as_ref().map(Chosen::config).transpose()?.flatten();
        let settings = config.map(|config| restore_config(&config, &mut folder)).transpose()?;
        folder.commit(Some(restored.version))?;
        print_report(&restored, self.json)?;
        tell_of_restored_config(settings);
        Ok(Answer::Yes)
    }

    /// Verifies `dump`, and writes it to the folder's draft.
    fn fill(
        &self,
        folder: &NewFolder,
        dump: &Dump,
        chosen: Option<&Chosen>,
    ) -> Result<Restored, Failure> {
        let undecoded = require_undamaged(dump)?;
        let len = match &undecoded {
            Some(undecoded) => undecoded.ending.len,
            None => inspect(dump.bytes()).map_err(|error| dump.failure(&error))?.len,
        };
        if is_command(&dump.bytes()[len as usize..]) {
            return Err(Failure::Unable(format!(
                "{0} is a log that begins with a dump, and its commands would be lost. Use \
                 `aof-tools convert {0} --format aof -o DATA_DIR`",
                shown(dump.path())
            )));
        }
        let taken_at = chosen.and_then(|chosen| chosen.time_of(dump));
        let mut output = Output::create(&folder.dump_path(), false, &[])?;
        output.make_private()?;
        match &undecoded {
            Some(undecoded) => self.changes.write_undecoded(dump, undecoded, &mut output)?,
            None => {
                self.changes.write(dump, len, moment_of(dump.saved_at(), taken_at), &mut output)?
            }
        }
        output.commit()?;

        let place = folder.folder();
        let written = open_dump(&folder.dump_path())?;
        let needs = match undecoded {
            Some(_) => Needs::default(),
            None => inspect(written.bytes()).map_err(|error| written.failure(&error))?.needs,
        };
        place.require_databases(needs.databases())?;
        let (mut keys, mut expired_since, Time(now)) = (0, 0, Time::now());
        let counted = written.for_each_key(&Filter::default(), |key, _| {
            keys += 1;
            expired_since += u64::from(key.header.expires_at.is_some_and(|at| at < now));
            Ok(())
        });
        match &undecoded {
            Some(undecoded) => warn(format_args!(
                "note: {} {}. Only the server that wrote it, or one like it, will start on it",
                shown(dump.path()),
                undecoded.caveat()
            )),
            None => counted?,
        }
        let version = version_of(&written)?;
        Ok(Restored {
            output: shown(&place.path),
            source: shown(dump.path()),
            keys,
            as_of: dump.saved_at(),
            expired_since,
            fit: Fit::new(
                &needs,
                undecoded.is_none().then_some(version),
                &place.path.join(&place.names.dump),
            ),
            undecoded: undecoded.as_ref().map(Undecoded::to_string),
            version,
        })
    }
}

/// A dump's own time is in whole seconds. That of its backup is finer, but by another clock.
fn moment_of(saved_at: Option<Time>, taken_at: Option<Time>) -> Option<Time> {
    match (saved_at, taken_at) {
        (Some(saved), Some(taken)) if taken.0.div_euclid(1000) != saved.0 / 1000 => Some(saved),
        _ => taken_at.or(saved_at),
    }
}

impl fmt::Display for Restored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bound = if self.undecoded.is_some() { "not decoded, at least " } else { "" };
        write!(f, "Wrote {}: {bound}{}", self.output, Counted(self.keys, "key"))?;
        self.as_of.iter().try_for_each(|time| write!(f, " as of {time}"))?;
        writeln!(f, ", from {}.", self.source)?;
        writeln!(
            f,
            "Expired since, for a server to drop: {}.",
            Counted(self.expired_since, "key")
        )?;
        write!(f, "{}", self.fit)
    }
}
