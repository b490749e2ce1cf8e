//! `aof-tools diff`: the keys that differ between two moments.

use std::fmt;
use std::path::PathBuf;

use amber_cli::{Answer, Failure};
use amber_convert::NameFilter;
use amber_text::{Count, Time};
use serde::Serialize;

use crate::content::{Transition, differences};
use crate::data::BEFORE_ANY_EXPIRY;
use crate::listing::Listing;
use crate::partial::{Action, Scope, Write, partners};
use crate::past::keys_as_of;
use crate::timeline::Window;
use crate::{Data, Databases, Entry, Input, Moment, PATH_HELP, Player, Selectors, Timeline};

/// List the keys that were added, removed or changed between two moments
///
/// A key that was changed and changed back is not listed. Exits 1 if any key differs.
#[derive(clap::Args)]
pub struct Args {
    #[arg(help = PATH_HELP)]
    path: PathBuf,
    /// The earlier moment, such as 14:02 or `10m ago`
    #[arg(long, value_name = "TIME")]
    since: Moment,
    /// The later moment. By default it is the end of the log
    #[arg(long, value_name = "TIME")]
    until: Option<Moment>,
    #[command(flatten)]
    databases: Databases,
    #[command(flatten)]
    keys: NameFilter,
}

#[derive(Serialize)]
struct Row {
    change: &'static str,
    #[serde(flatten)]
    transition: Transition,
}

#[derive(Serialize)]
struct Summary {
    since: Time,
    until: Time,
    added: u64,
    removed: u64,
    changed: u64,
}

impl Args {
    pub fn run(self, json: bool) -> Result<Answer, Failure> {
        // Exit 1 means that keys differ, so damage must not cause it.
        self.compare(json).map_err(|failure| match failure {
            Failure::No(message) => Failure::Unable(message),
            other => other,
        })
    }

    fn compare(&self, json: bool) -> Result<Answer, Failure> {
        if let Some(until) = self.until.filter(|until| until.time < self.since.time) {
            let (since, until) = (self.since.time, until.time);
            return Err(Failure::Unable(format!("--since {since} is after --until {until}")));
        }
        let input = Input::open(&self.path)?;
        let timeline = Timeline::new(&input)?;
        let up_to = |until| timeline.select(&Selectors { until, ..Selectors::default() });
        let (earlier, later) = (up_to(Some(self.since))?, up_to(self.until)?);
        let mut written = self.written_keys(&timeline)?;
        let (mut before, mut after) = loop {
            let mut before = keys_as_of(&earlier, self.databases, &written)?;
            let mut after = keys_as_of(&later, self.databases, &written)?;
            if !(add_partners(&mut before, &mut written) | add_partners(&mut after, &mut written)) {
                break (before, after);
            }
        };

        let (since, until) = (earlier.moment(), later.moment());
        let mut summary = Summary { since, until, added: 0, removed: 0, changed: 0 };
        let mut listing = Listing::new(json);
        for item in differences(&mut before, &mut after, BEFORE_ANY_EXPIRY) {
            if !item.db.map_or(!self.keys.is_active(), |db| self.keys.selects(db, &item.name)) {
                continue;
            }
            let old = item.content(&mut before, BEFORE_ANY_EXPIRY);
            let new = item.content(&mut after, BEFORE_ANY_EXPIRY);
            let (change, count) = match (old, new) {
                (None, _) => ("added", &mut summary.added),
                (_, None) => ("removed", &mut summary.removed),
                _ => ("changed", &mut summary.changed),
            };
            *count += 1;
            listing.add(&Row { change, transition: Transition::new(&item, old, new) })?;
        }
        let answer = if listing.is_empty() { Answer::Yes } else { Answer::No };
        listing.finish(&summary)?;
        Ok(answer)
    }

    /// Those that may differ.
    fn written_keys(&self, timeline: &Timeline<'_>) -> Result<Scope, Failure> {
        let window = Window::new(timeline, Some(self.since), self.until)?;
        let mut written = Written { args: self, window, scope: Scope::default(), has_gap: false };
        let mut is_first = true;
        timeline.read(&mut written, |written, generation| {
            written.window.begin_generation();
            written.has_gap |= !std::mem::take(&mut is_first) && !generation.continues;
            Ok(())
        })?;
        Ok(if written.has_gap {
            Scope::matching(&self.keys, self.databases)
        } else {
            written.scope
        })
    }
}

/// Adds the time series that those in `data` write to by their rules, and tells whether any is new.
fn add_partners(data: &mut Data, scope: &mut Scope) -> bool {
    let (store, mut has_grown) = (data.store(), false);
    for db in 0..store.databases() {
        for name in store.keys(db).flat_map(partners) {
            has_grown |= scope.add(db as u32, name);
        }
    }
    has_grown
}

struct Written<'a> {
    args: &'a Args,
    window: Window,
    scope: Scope,
    /// The history may have a gap in the window, in which anything may have happened.
    has_gap: bool,
}

impl Written<'_> {
    fn take(&mut self, write: &Write<'_>) {
        let Args { keys, databases, .. } = self.args;
        match write.action {
            Action::Flush(None) => self.scope.add_matching(keys, databases.all()),
            Action::Flush(Some(db)) => self.scope.add_matching(keys, [db]),
            Action::Swap(one, other) => self.scope.add_matching(keys, [one, other]),
            _ => {
                // A write to a time series may reach other keys, which the filter may select.
                let is_of_series = write.args[0].to_ascii_uppercase().starts_with(b"TS.");
                for key in write.written().filter(|it| is_of_series || keys.selects(it.db, it.name))
                {
                    self.scope.add(key.db, key.name);
                }
            }
        }
    }
}

impl Player for Written<'_> {
    fn commands(&mut self, entries: &[Entry<'_>]) -> Result<(), Failure> {
        for entry in entries.iter().filter(|entry| !entry.in_base) {
            if self.window.holds(entry) {
                Write::each_of(entry, |write| self.take(write));
            } else if !self.window.has_ended() {
                self.has_gap = false;
            }
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.window.has_ended()
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:7} {}", self.change, self.transition)
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [added, removed, changed] = [self.added, self.removed, self.changed].map(Count);
        let Self { since, until, .. } = self;
        write!(f, "From {since} to {until}: {added} added, {removed} removed, {changed} changed.")
    }
}
