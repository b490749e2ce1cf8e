//! `rdb-tools replay`: a dump into a live server.

use std::num::NonZeroU32;
use std::path::PathBuf;

use amber_cli::{Answer, Failure, print_report};
use amber_client::ServerArgs;
use amber_convert::{Filter, KeyMap, Replay, ReplayRules, Ttl};

use crate::input::{InputOptions, SOURCE_HELP, Tolerance, server_url};

/// Load a dump's keys into a running server or cluster of any version
#[derive(clap::Args)]
pub struct Command {
    #[arg(help = SOURCE_HELP)]
    source: PathBuf,
    #[command(flatten)]
    input: InputOptions,
    #[command(flatten)]
    server: ServerArgs,
    #[command(flatten)]
    rules: ReplayRules,
    /// Keep the server's key or library where both have one
    #[arg(long, conflicts_with = "replace")]
    skip_existing: bool,
    /// At most this many keys a second
    #[arg(long, value_name = "KEYS")]
    rate: Option<NonZeroU32>,
    /// What becomes of the TTLs of keys and fields
    #[arg(long, default_value = "keep", ignore_case = true)]
    ttl: Ttl,
    /// Say what would happen, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    map: KeyMap,
}

impl Command {
    pub fn run(mut self) -> Result<Answer, Failure> {
        let connection = match server_url(&self.source) {
            Some(url) => self.server.share_options_with(url),
            None => self.server.connection().clone(),
        };
        let dump = self.input.open(&self.source, &connection, Tolerance::None)?;
        let (mut server, database) = self.server.connect_with_database()?;
        let Self { rules, skip_existing, rate, ttl, dry_run, json, filter, map, .. } = self;
        let map = map.with_url_database(database)?;
        let replay = Replay { rules, skip_existing, rate, ttl, dry_run, filter, map };
        print_report(&replay.run(&dump, &mut server)?, json)?;
        Ok(Answer::Yes)
    }
}
