//! `aof-tools convert`: the data as of a chosen moment, as a dump or a data folder.

mod rewind;
mod target;

use std::fmt;
use std::path::{Path, PathBuf};

use amber_cli::{Answer, DataFolder, Failure, NewFolder, Output, Terminal, print_report};
use amber_convert::{Changes, KeyMap, NameFilter, Ttl, new_history};
use amber_resp::Identity;
use amber_store::Store;
use amber_text::{Counted, Time};
use serde::Serialize;

use crate::data::key_count;
use crate::partial::Scope;
use crate::{Data, Databases, Input, PATH_HELP, Playback, Selectors, Skipped, Timeline, shown};
use rewind::rewind;
pub(crate) use rewind::{Failed, rewind_keys};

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
    #[command(flatten)]
    keys: NameFilter,
    #[command(flatten)]
    map: KeyMap,
}

/// Which data is wanted, and for which server.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub(crate) struct Options {
    #[command(flatten)]
    pub(crate) databases: Databases,
    #[command(flatten)]
    pub(crate) selectors: Selectors,
    /// Leave out the commands that are unknown, or that fail after a --skip
    #[arg(long, help_heading = "Going back")]
    skip_failing: bool,
    #[command(flatten)]
    changes: Changes,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// A dump
    Rdb,
    /// A data folder, which starts with the log on or off
    Aof,
}

/// The data as of the chosen moment, in memory.
pub(crate) struct Rewound {
    data: Data,
    as_of: Time,
    identity: Option<Identity>,
    stopped_before: Option<String>,
    skipped: Skipped,
    failed: Failed,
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
    #[serde(flatten)]
    skipped: Skipped,
    failed: Failed,
}

impl Args {
    pub fn run(self, json: bool) -> Result<Answer, Failure> {
        let input = Input::open_for(&self.path, &self.options.selectors)?;
        let (folder, dump) = self.create_output(&input)?;
        let rewound = self.options.rewind(&input, &self.keys)?;
        self.keys.note_missing_keys(&Terminal);
        self.options.write(rewound, &self.map, (folder, dump), &self.output, json)
    }

    fn create_output(&self, input: &Input) -> Result<(Option<NewFolder>, Output), Failure> {
        let files = Timeline::new(input)?.paths()?;
        let inputs: Vec<_> = files.iter().map(PathBuf::as_path).chain([input.path()]).collect();
        match self.format {
            Format::Rdb => Ok((None, Output::create(&self.output, self.force, &inputs)?)),
            Format::Aof => {
                let folder = NewFolder::create(
                    &DataFolder::new(&self.output),
                    self.force,
                    input.source().path(),
                )?;
                let dump = Output::create(&folder.dump_path(), false, &inputs)?;
                Ok((Some(folder), dump))
            }
        }
    }
}

impl Options {
    /// Whether all of the newest log is wanted, as it is.
    pub(crate) fn is_latest_state(&self) -> bool {
        let Self { selectors, skip_failing, changes, .. } = self;
        selectors.goes_to_the_end() && !selectors.skips_any() && !skip_failing && changes.are_none()
    }

    pub(crate) fn rewind(&self, input: &Input, keys: &NameFilter) -> Result<Rewound, Failure> {
        let selection = Timeline::new(input)?.select_by_key(&self.selectors)?;
        let drop = &self.changes.target.drop;
        // What is to be dropped may not load, and only a whole base can be converted first.
        let (mut data, failed) = match keys.is_active() && drop.is_empty() {
            true => {
                rewind_keys(&selection, self.databases, &Scope::matching(keys, self.databases))?
            }
            false => rewind(&selection, self.databases, drop)?,
        };
        if keys.is_active() {
            data.retain(|db, name| keys.selects(db, name));
        }
        if failed.count > 0 && !self.skip_failing {
            return Err(failed.refusal());
        }
        let as_of = selection.moment();
        let Playback { identity, stopped_before, skipped, .. } = selection;
        Ok(Rewound { data, as_of, identity, stopped_before, skipped, failed })
    }

    /// Writes the dump, and then makes the folder of it, if there is to be one.
    pub(crate) fn write(
        &self,
        rewound: Rewound,
        map: &KeyMap,
        (folder, mut dump): (Option<NewFolder>, Output),
        output: &Path,
        json: bool,
    ) -> Result<Answer, Failure> {
        let Rewound { mut data, as_of, identity, stopped_before, skipped, failed } = rewound;
        // A date in the future is a wrong clock's, and must expire no key that is still alive.
        let moment = as_of.min(Time::now());
        let expired_by_then = data.expire(moment);
        let identity = identity.map(new_history).transpose()?;
        let store = data.store();
        if let Some(folder) = &folder {
            let last_used = (0..store.databases()).rfind(|&db| store.counts(db).keys > 0);
            folder.folder().require_databases(last_used.map_or(0, |db| map.db(db as u32) + 1))?;
        }

        target::write_dump(store, moment, identity, &self.changes, map, &mut dump)?;
        dump.commit()?;
        let keys = key_count(store);
        let keeps_ttls = self.changes.ttl == Ttl::Keep;
        let expired_since = if keeps_ttls { count_expired(store, Time::now()) } else { 0 };
        folder.map(|folder| folder.commit(self.changes.target.version())).transpose()?;

        let output = shown(output);
        let converted = Converted {
            output,
            keys,
            as_of,
            expired_by_then,
            expired_since,
            stopped_before,
            skipped,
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
        self.skipped.fmt(f)?;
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
