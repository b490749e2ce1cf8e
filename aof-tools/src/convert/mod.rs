//! `aof-tools convert`: the data as of a chosen moment, as a dump or a data folder.

mod rewind;
mod target;

use std::fmt;
use std::path::{Path, PathBuf};

use amber_cli::{Answer, Counted, Failure, NewFolder, Output, TargetArgs, Time, print_report};
use amber_store::Store;
use serde::Serialize;

use crate::data::key_count;
use crate::{Databases, Input, PATH_HELP, Selectors, Timeline, shown};
use rewind::{Failed, rewind};

/// Write the data, as it is or as it was, to a dump or a new data folder
#[derive(clap::Args)]
pub struct Args {
    #[arg(help = PATH_HELP)]
    path: PathBuf,
    /// The dump or the data folder to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    #[arg(long, default_value = "rdb", ignore_case = true)]
    format: Format,
    /// Replace the dump, or move the folder's data aside
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    options: Options,
}

/// Which data is wanted, and for which server.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub(crate) struct Options {
    #[command(flatten)]
    databases: Databases,
    #[command(flatten)]
    pub(crate) selectors: Selectors,
    /// Leave out the commands that are unknown, or that fail after a --skip
    #[arg(long, help_heading = "Going back")]
    skip_failing: bool,
    #[command(flatten)]
    target: TargetArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// A dump
    Rdb,
    /// A data folder, which starts with the log on or off
    Aof,
}

#[derive(Serialize)]
struct Converted {
    output: String,
    keys: u64,
    as_of: Time,
    /// The keys that were left out, and those that a server will drop as it loads the rest.
    expired_by_then: u64,
    expired_since: u64,
    stopped_before: Option<String>,
    skipped: Vec<String>,
    failed: Failed,
}

impl Args {
    pub fn run(self, json: bool) -> Result<Answer, Failure> {
        let input = Input::open_for(&self.path, &self.options.selectors)?;
        let (folder, dump) = self.create_output(&input)?;
        self.options.convert(&input, (folder, dump), &self.output, json)
    }

    fn create_output(&self, input: &Input) -> Result<(Option<NewFolder>, Output), Failure> {
        let files = Timeline::new(input)?.paths()?;
        let inputs: Vec<_> = files.iter().map(PathBuf::as_path).chain([input.path()]).collect();
        match self.format {
            Format::Rdb => Ok((None, Output::create(&self.output, self.force, &inputs)?)),
            Format::Aof => {
                let folder = NewFolder::create(&self.output, self.force, input.source().path())?;
                let dump = Output::create(&folder.dump_path(), false, &inputs)?;
                Ok((Some(folder), dump))
            }
        }
    }
}

impl Options {
    /// Writes the dump, and then makes the folder of it, if there is to be one.
    pub(crate) fn convert(
        &self,
        input: &Input,
        (folder, mut dump): (Option<NewFolder>, Output),
        output: &Path,
        json: bool,
    ) -> Result<Answer, Failure> {
        let selection = Timeline::new(input)?.select(&self.selectors)?;
        let (mut data, failed) = rewind(&selection, self.databases, &self.target.drop)?;
        if failed.count > 0 && !self.skip_failing {
            return Err(failed.refusal());
        }
        let as_of = selection.moment();
        let expired_by_then = data.expire(as_of);
        let store = data.store();

        target::write_dump(store, as_of, &self.target, &mut dump)?;
        dump.commit()?;
        folder.map(|folder| folder.commit(self.target.version())).transpose()?;

        let converted = Converted {
            output: shown(output),
            keys: key_count(store),
            as_of,
            expired_by_then,
            expired_since: count_expired(store, Time::now()),
            stopped_before: selection.stopped_before,
            skipped: selection.skipped,
            failed,
        };
        print_report(&converted, json)?;
        Ok(Answer::Yes)
    }
}

fn count_expired(store: &Store, Time(now): Time) -> u64 {
    let keys = (0..store.databases()).flat_map(|db| store.keys(db));
    keys.filter(|stored| stored.expiry().is_some_and(|expiry| expiry < now)).count() as u64
}

impl fmt::Display for Converted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Wrote {}: {} as of {}.", self.output, Counted(self.keys, "key"), self.as_of)?;
        self.stopped_before.iter().try_for_each(|first| writeln!(f, "Stopped before {first}."))?;
        self.skipped.iter().try_for_each(|command| writeln!(f, "Skipped {command}."))?;
        if self.failed.count > 0 {
            let count = Counted(self.failed.count, "command");
            writeln!(f, "Left out {count} that failed:\n  {}", self.failed.first.join("\n  "))?;
        }
        if self.expired_by_then > 0 {
            writeln!(f, "Left out {} that had expired.", Counted(self.expired_by_then, "key"))?;
        }
        if self.expired_since > 0 {
            let count = Counted(self.expired_since, "key");
            writeln!(f, "A server will drop {count} whose time has passed since.")?;
        }
        Ok(())
    }
}
