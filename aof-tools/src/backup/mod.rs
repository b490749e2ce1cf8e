//! `aof-tools backup`: sends a destination what it lacks of a live log and its history.

mod follow;
mod judge;
mod local;
mod shipper;
mod written_keys;

use std::fmt;
use std::path::PathBuf;

use amber_aof::Source;
use amber_backup::{BackupKind, Catalog, Destination};
use amber_cli::{Answer, Failure, StoreArgs, warn};
use amber_client::ConnectArgs;
use amber_disk::RealDisk;
use amber_drafts::interrupt::Stop;
use amber_text::{Millis, Size, Time};
use serde::Serialize;

use crate::data::Databases;
use crate::input::{includes_uncommitted, require_log_on};
use crate::{Input, shown};
use follow::Ending;
use local::Local;
use shipper::{Orders, Shipper};

/// How often a run begins anew, because another has pruned the generation that it was sending.
const ATTEMPTS: u32 = 20;

const EXAMPLES: &str = "\
Exit 0 means that a verified copy of the log is stored, with every write that the server had
acknowledged before the command began. Success is silent off a terminal.

Examples:
  aof-tools backup /var/lib/redis --to /backups/db1 --keep-within 7d
  aof-tools backup /var/lib/redis --to s3://backups/db1 --follow --keep-daily 30";

/// Store what is new in a log and its history, once or continuously
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The server's data folder, or its log
    #[arg(value_name = "DATA_DIR")]
    path: PathBuf,
    /// Go on storing new writes until stopped. It stores the last ones at SIGTERM or SIGINT
    #[arg(long, conflicts_with = "dry_run")]
    follow: bool,
    /// How often --follow looks for them
    #[arg(long, value_name = "DURATION", default_value = "1s", requires = "follow")]
    interval: Millis,
    /// Send the live generation again from its start, as when its stored copy is damaged
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    store: StoreArgs,
    #[command(flatten, next_help_heading = "For a server that --with-config names")]
    connection: ConnectArgs,
}

#[derive(Serialize)]
struct Stored {
    name: String,
    as_of: Time,
    /// Of the log, and what they take in the destination.
    new_bytes: u64,
    sent_bytes: u64,
    gaps: u64,
}

impl Args {
    pub fn run(self, json: bool) -> Result<Answer, Failure> {
        if self.store.to.as_os_str() == "-" {
            return Err(Failure::Unable(
                "a log's backup is many files. Name a folder or s3://".into(),
            ));
        } else if includes_uncommitted() {
            return Err(Failure::Unable(
                "a backup has only committed writes. To keep the others too, use `aof-tools convert \
                 --include-uncommitted`".into(),
            ));
        }
        let (destination, packing) = (self.store.destination()?, self.store.packing()?);
        if self.store.dry_run {
            let upkeep = self.store.foresee(&destination, BackupKind::Log)?;
            self.store.report(&destination, None::<Stored>, &upkeep, json)?;
            return Ok(Answer::Yes);
        }
        let data_folder = Source::find(&RealDisk, &self.path)?.data_folder();
        let config = self.store.config(&data_folder, &self.connection)?;
        destination.prepare()?;
        let records = Catalog::read(&destination, BackupKind::Log)?.records()?;
        self.store.require_same_protection(&destination, BackupKind::Log, &records, &packing)?;
        let mut orders = Orders {
            store: &self.store,
            packing: &packing,
            config: config.as_ref(),
            accepts_new_history: self.store.new_history,
            resends: self.full,
        };
        let stop = self.follow.then(Stop::new);
        let mut waits_until = None;
        loop {
            let following = stop.as_ref().filter(|stop| !stop.is_requested());
            let (mut shipper, input) = self.ship(&destination, orders, waits_until)?;
            let upkeep =
                self.store.tend(&destination, BackupKind::Log, &shipper.live().name(), &packing);
            self.store.report(&destination, Some(shipper.summary()), &upkeep, json)?;
            let Some(stop) = following else { return Ok(Answer::Yes) };
            if follow::follow(&mut shipper, &input, self.interval.duration(), stop)?
                == Ending::Stopped
            {
                return Ok(Answer::Yes);
            }
            // Both are about the log as it was first found.
            orders.accepts_new_history = false;
            orders.resends = false;
            waits_until = Some(stop);
        }
    }

    fn ship<'a>(
        &self,
        destination: &'a Destination,
        orders: Orders<'a>,
        stop: Option<&Stop>,
    ) -> Result<(Shipper<'a>, Input), Failure> {
        let mut attempts = 1..ATTEMPTS;
        loop {
            // In this order, the log is never older than what is found stored, or than `began`.
            let began = self.time_with_log_on(stop)?;
            let mut shipper = Shipper::new(destination, orders)?;
            let input = Input::open_silently(&self.path)?;
            // A follower stores them once they are committed.
            if !self.follow {
                input.tell_of_uncommitted();
            }
            if input.is_packed() {
                return Err(Failure::Unable(format!("{} is no data folder", shown(&self.path))));
            } else if self.store.min_keys.is_some() {
                let keys = Local { input: &input, source: input.source() }
                    .count_keys(Databases::default())?;
                self.store.require_keys(keys, &shown(&self.path))?;
            }
            match shipper.ship_all(&input, began) {
                Ok(()) => return Ok((shipper, input)),
                Err(_) if attempts.next().is_some() && shipper.was_overtaken() => {}
                Err(failure) => return Err(failure),
            }
        }
    }

    /// A time before which every write is in the log. A follower outlasts its server's start-up,
    /// until it is to `stop`.
    fn time_with_log_on(&self, stop: Option<&Stop>) -> Result<Time, Failure> {
        let mut has_warned = false;
        loop {
            let now = Time::now();
            let Err(failure) = require_log_on(&Source::find(&RealDisk, &self.path)?) else {
                return Ok(now);
            };
            let Some(stop) = stop.filter(|stop| !stop.is_requested()) else { return Err(failure) };
            if !has_warned {
                warn(format_args!("aof-tools: waiting: {}", failure.into_message()));
                has_warned = true;
            }
            stop.sleep(self.interval.duration());
        }
    }
}

impl fmt::Display for Stored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (new, sent) = (Size(self.new_bytes), Size(self.sent_bytes));
        write!(f, "the log as of {}, with {new} that was new, in {sent}", self.as_of)
    }
}
