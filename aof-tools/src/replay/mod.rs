//! `aof-tools replay`: a log's base and commands into a live server.

mod client_form;
mod cluster_fit;
mod expiries;
mod follow;
mod holds;
mod later_uses;
mod mapping;
mod sender;
mod survey;

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;

use amber_cli::{Answer, Failure, Terminal, print_report};
use amber_client::ServerArgs;
use amber_convert::{KeyMap, NameFilter, ReplayRules};
use amber_text::Counted;
use serde::Serialize;

use crate::{Entry, Input, PATH_HELP, Player, Selectors, Skipped, Timeline};
use cluster_fit::ClusterFit;
use later_uses::LaterUses;
use mapping::Mapping;
use sender::Sender;

/// Send the base and the commands to a running server or cluster
#[derive(clap::Args)]
pub struct Args {
    #[arg(help = PATH_HELP)]
    path: PathBuf,
    #[command(flatten)]
    server: ServerArgs,
    /// Go on sending what is written, and resume from a checkpoint that is kept in the server
    #[arg(short, long, conflicts_with_all = ["speed", "no_pipeline", "replace"])]
    follow: bool,
    /// The key for that checkpoint, in database 0
    #[arg(
        long,
        value_name = "KEY",
        requires = "follow",
        default_value = "amberkv:replay:checkpoint"
    )]
    checkpoint: OsString,
    /// Keep to the log's own pace, as 1x, or to a multiple of it. The default is no pauses
    #[arg(long, value_name = "FACTOR", value_parser = parse_speed)]
    speed: Option<f64>,
    /// Send no command before the last is answered, so that none follows an error
    #[arg(long)]
    no_pipeline: bool,
    #[command(flatten)]
    base_rules: ReplayRules,
    #[command(flatten)]
    selectors: Selectors,
    #[command(flatten)]
    names: NameFilter,
    #[command(flatten)]
    map: KeyMap,
}

fn parse_speed(text: &str) -> Result<f64, &'static str> {
    let factor = text.trim_end_matches(['x', 'X']).parse().ok();
    factor.filter(|factor| (0.001..=1e6).contains(factor)).ok_or("give a factor such as 1x or 0.5x")
}

#[derive(Default, Serialize)]
struct Replayed {
    server: String,
    base_keys: u64,
    commands: u64,
    stopped_before: Option<String>,
    #[serde(flatten)]
    skipped: Skipped,
}

impl Args {
    pub fn run(self, json: bool) -> Result<Answer, Failure> {
        let report = if self.follow { self.follow()? } else { self.replay_once()? };
        print_report(&report, json)?;
        Ok(Answer::Yes)
    }

    fn checkpoint_key(&self) -> &[u8] {
        self.checkpoint.as_encoded_bytes()
    }

    fn follow(&self) -> Result<Replayed, Failure> {
        let Self { selectors, names, map, .. } = self;
        if !selectors.goes_to_the_end()
            || selectors.skips_any()
            || names.is_active()
            || map.is_active()
        {
            return Err(Failure::Unable(
                "--follow keeps a whole copy of the newest data, so it cannot stop early, leave \
                 anything out, or give keys other names or databases"
                    .into(),
            ));
        }
        follow::follow(self)
    }

    fn replay_once(&self) -> Result<Replayed, Failure> {
        let input = Input::open_for(&self.path, &self.selectors)?;
        let selection = Timeline::new(&input)?.select(&self.selectors)?;
        if self.speed.is_some() || self.base_rules.replace {
            selection.play(&mut DryRun(self))?;
        }
        let (server, url_db) = self.server.connect_with_database()?;
        let map = self.map.clone().with_url_database(url_db)?;
        let mapping = Mapping { names: self.names.clone(), map };
        survey::require_fit(&mapping, &selection)?;
        let mut uses = LaterUses::default();
        mapping.play(&selection, &mut uses)?;
        if server.is_cluster() {
            mapping.play(&selection, &mut ClusterFit)?;
        }
        let mut sender = Sender::new(server, self, &mapping, uses)?;
        let played = mapping.play(&selection, &mut sender);
        let report = sender.finish(played)?;
        mapping.names.note_missing_keys(&Terminal);
        let (stopped_before, skipped) = (selection.stopped_before, selection.skipped);
        Ok(Replayed { stopped_before, skipped, ..report })
    }
}

/// Finds what the options cannot be applied to, before anything is sent.
struct DryRun<'a>(&'a Args);

impl Player for DryRun<'_> {
    fn commands(&mut self, entries: &[Entry<'_>]) -> Result<(), Failure> {
        let Self(Args { speed, base_rules, .. }) = self;
        let problem = |entry: &Entry<'_>| match entry.in_base {
            true if base_rules.replace => Some(
                "the base is made of commands, so --replace cannot be honoured. Empty the server, \
                 or run `aof-tools convert` and then `rdb-tools replay`",
            ),
            false if speed.is_some() && entry.time.is_none() => {
                Some("some commands have no timestamp to pace them by. Leave out --speed")
            }
            _ => None,
        };
        let refuse = |problem| Err(Failure::Unable(format!("nothing was sent, as {problem}")));
        entries.iter().find_map(problem).map_or(Ok(()), refuse)
    }
}

impl fmt::Display for Replayed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (keys, commands) = (Counted(self.base_keys, "key"), Counted(self.commands, "command"));
        writeln!(f, "Sent a base of {keys} and {commands} to {}.", self.server)?;
        self.stopped_before.iter().try_for_each(|first| writeln!(f, "Stopped before {first}."))?;
        self.skipped.fmt(f)
    }
}
