//! The one way in which commands get their dumps: from a file, a destination of backups, or a live
//! server. A cluster becomes one dump.

mod file;
mod server;
pub(crate) mod stored;

use std::path::{Path, PathBuf};

use amber_backup::{BackupKind, Destination};
use amber_cli::{Failure, warn};
use amber_client::ConnectArgs;
use amber_convert::Dump;
use amber_text::{Time, shown};
use clap::Args;

pub(crate) use self::file::has_dump;
use self::stored::Chosen;
use crate::capture::CaptureArgs;

pub(crate) const SOURCE_HELP: &str = "A dump (plain, compressed, encrypted or in a tar archive), a \
    data folder, - for standard input, a destination of backups, DEST/NAME for one backup in it, \
    or a server or cluster as redis://HOST:PORT[/DB]";

/// The arguments of a command that reads one source.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub(crate) struct Input {
    #[arg(value_name = "SOURCE", help = SOURCE_HELP)]
    file: PathBuf,
    #[command(flatten)]
    options: InputOptions,
    #[command(flatten)]
    connection: ConnectArgs,
}

/// How sources are read.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub(crate) struct InputOptions {
    /// From a destination of backups, the newest snapshot that was taken by this time
    #[arg(long, value_name = "TIME")]
    at: Vec<Time>,
    #[command(flatten)]
    capture: CaptureArgs,
}

/// How much damage a command can do with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tolerance {
    None,
    /// The dump may have been cut short by damage to its compression.
    BrokenCompression,
    /// All that can be decompressed is wanted, whatever it begins with.
    Anything,
}

impl Input {
    pub(crate) fn open(&self) -> Result<Dump, Failure> {
        self.open_with(Tolerance::None)
    }

    pub(crate) fn open_with(&self, tolerance: Tolerance) -> Result<Dump, Failure> {
        self.options.open(&self.file, &self.connection, tolerance)
    }
}

impl InputOptions {
    pub(crate) fn open(
        &self,
        source: &Path,
        connection: &ConnectArgs,
        tolerance: Tolerance,
    ) -> Result<Dump, Failure> {
        Ok(self.open_each(&[source], connection, tolerance)?.remove(0))
    }

    pub(crate) fn open_each(
        &self,
        sources: &[&Path],
        connection: &ConnectArgs,
        tolerance: Tolerance,
    ) -> Result<Vec<Dump>, Failure> {
        let urls = Vec::from_iter(sources.iter().filter_map(|source| server_url(source)));
        if self.capture.node_only && urls.is_empty() {
            let advice =
                "--node-only is for a server. Of a cluster's backup, name one shard's file";
            return Err(Failure::Unable(advice.into()));
        }
        let open = |(&source, at): (&&Path, Option<Time>)| {
            if let Some(url) = server_url(source) {
                server::open(url, &connection.for_one_of(url, &urls), &self.capture)
            } else if at.is_some() || stored::is_meant_by(source) {
                let chosen = Chosen::find(source, at)?;
                if at.is_some() {
                    warn(format_args!("note: this reads {}", chosen.path()));
                }
                chosen.open_whole()
            } else {
                file::open(source, tolerance)
            }
        };
        sources.iter().zip(self.times_for(sources)?).map(open).collect()
    }

    /// One `--at` holds for all destinations, and several are for each in turn. Where the one
    /// destination is named again, that stands for its newest backup.
    fn times_for(&self, sources: &[&Path]) -> Result<Vec<Option<Time>>, Failure> {
        let mut times = vec![None; sources.len()];
        if self.at.is_empty() {
            return Ok(times);
        }
        let has_backups = |&index: &usize| {
            let source = sources[index];
            server_url(source).is_none()
                && !stored::names_backup(source)
                && BackupKind::Snapshot.is_kept_at(source)
        };
        let destinations = Vec::from_iter((0..sources.len()).filter(has_backups));
        if destinations.is_empty() {
            let source = server_url(sources[0]).map_or(shown(sources[0]), |_| "a server".into());
            return Err(Failure::Unable(format!(
                "{source} holds no backups for --at to choose from. Name a destination of \
                 backups. For the past of a log, see `aof-tools convert --until`"
            )));
        } else if self.at.len() > 1 && self.at.len() != destinations.len() {
            let advice = "give --at once, or once for each destination of backups";
            return Err(Failure::Unable(advice.into()));
        }
        for (turn, index) in destinations.into_iter().enumerate() {
            times[index] = match self.at[..] {
                [at] => Some(at).filter(|_| !sources[..index].contains(&sources[index])),
                _ => Some(self.at[turn]),
            };
        }
        Ok(times)
    }
}

/// Also takes a mistyped one, so that it gets the error for that, and is never shown as a path.
pub(crate) fn server_url(source: &Path) -> Option<&str> {
    let url = source.to_str().filter(|_| Destination::is_url(source))?;
    let scheme = url.trim_start_matches(|c: char| !c.is_alphabetic()).to_ascii_lowercase();
    ["redis", "valkey", "unix"].iter().any(|known| scheme.starts_with(known)).then_some(url)
}

/// For a command that keeps a dump as it is, and so takes no server, and of a cluster only a shard.
pub(crate) fn open_dump(path: &Path) -> Result<Dump, Failure> {
    match stored::is_meant_by(path) {
        true => Chosen::find(path, None)?.open(),
        false => file::open(path, Tolerance::None),
    }
}
