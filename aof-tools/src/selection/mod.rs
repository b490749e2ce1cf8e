//! The options that choose commands of a log. What `cat` lists with them is what the other
//! commands take back or leave out.

mod matcher;
mod skip;
mod writers;

use amber_aof::Kind;
use amber_cli::{Failure, warn};
use amber_convert::NameFilter;
use amber_text::Counted;

use crate::{CommandId, Entry, Moment, Player, Selected, Timeline};
pub(crate) use matcher::Matcher;
pub use skip::SkipArgs;
pub(crate) use writers::WriterFilter;

/// A command must pass every option, and any one value of a repeated one.
#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Filters", about = None, long_about = None)]
pub struct Selection {
    /// Only from this time on, such as 14:02, `2026-12-31 14:02` or `10m ago`
    #[arg(long, value_name = "TIME")]
    pub(crate) since: Option<Moment>,
    /// Only up to and including this time
    #[arg(long, value_name = "TIME")]
    pub(crate) until: Option<Moment>,
    /// Only these commands
    #[arg(long = "command", value_name = "NAME", value_delimiter = ',')]
    commands: Vec<String>,
    #[command(flatten)]
    keys: NameFilter,
    #[command(flatten)]
    writers: WriterFilter,
    /// Only the commands with these ids
    #[arg(long = "id", value_name = "ID", value_delimiter = ',')]
    ids: Vec<CommandId>,
    /// Also the other commands of a transaction or script that has a chosen one
    #[arg(long)]
    whole_transactions: bool,
}

impl Selection {
    pub(crate) fn of_times_and_writers(
        since: Option<Moment>,
        until: Option<Moment>,
        writers: WriterFilter,
    ) -> Self {
        Self { since, until, writers, ..Self::default() }
    }

    /// Whether every command passes.
    pub fn is_empty(&self) -> bool {
        !self.tests_time()
            && self.commands.is_empty()
            && !self.keys.is_active()
            && !self.writers.is_active()
            && self.ids.is_empty()
    }

    pub(crate) fn matcher(&self, timeline: &Timeline<'_>) -> Result<Matcher<'_>, Failure> {
        Matcher::new(self, timeline)
    }

    /// The keys for which a selected write counts as selected, if it has others too.
    pub fn keys(&self) -> NameFilter {
        if self.whole_transactions { NameFilter::default() } else { self.keys.clone() }
    }

    /// Reads the whole timeline for the writes to take back. It fails unless there are some, and
    /// it is beyond doubt which. A flush passes the tests of keys, so the caller must take it back
    /// for [`Self::keys`] alone.
    pub fn find(&self, timeline: &Timeline<'_>) -> Result<Selected, Failure> {
        let mut matcher = self.matcher(timeline)?;
        matcher.flushes_have_keys = !self.whole_transactions;
        self.find_by(matcher, timeline)
    }

    /// The same for a caller that takes each write whole. They are just those that `cat` lists.
    pub(crate) fn find_listed(&self, timeline: &Timeline<'_>) -> Result<Selected, Failure> {
        self.find_by(self.matcher(timeline)?, timeline)
    }

    fn find_by(&self, matcher: Matcher<'_>, timeline: &Timeline<'_>) -> Result<Selected, Failure> {
        if let Some(problem) = self.slip().or_else(|| doubt_about_times(&matcher)) {
            return Err(Failure::Unable(problem));
        }
        let mut finder = Finder { matcher, selected: Selected::default() };
        timeline.read(&mut finder, |finder, _| {
            finder.matcher.begin_generation();
            Ok(())
        })?;
        let Finder { matcher, mut selected, .. } = finder;
        matcher.finish()?;
        if let Some(id) = matcher.unselected_id() {
            return Err(Failure::Unable(format!(
                "no write that passes the other options has the id {id}. `aof-tools cat` lists \
                 those that are still kept"
            )));
        } else if selected.count() == 0 {
            return Err(Failure::Unable(
                "the selection has no writes. `aof-tools cat` takes the same filters, and lists \
                 what they select. The log has effects, such as PEXPIREAT for an EXPIRE and a \
                 script's writes for an EVAL, and its summary shows how far back it goes"
                    .into(),
            ));
        }
        selected.split_transactions = matcher.split_transactions();
        if selected.split_transactions > 0 {
            let count = Counted(selected.split_transactions, "transaction");
            warn(format_args!(
                "aof-tools: the selection has only a part of {count}. The other commands stay, \
                 unless whole transactions are asked for: see --help"
            ));
        }
        Ok(selected)
    }

    /// What is wrong with the options, whatever the log has.
    fn slip(&self) -> Option<String> {
        if self.is_empty() {
            let advice = "Say which writes are meant, such as by their time, keys, writer or ids";
            return Some(format!("the selection is empty. {advice}"));
        }
        self.keys.empty_option().map(|option| format!("{option} is empty"))
    }

    fn tests_time(&self) -> bool {
        self.since.or(self.until).is_some()
    }
}

/// Why the times may not select just the writes that were meant.
fn doubt_about_times(matcher: &Matcher<'_>) -> Option<String> {
    if let Some(problem) = matcher.ambiguity() {
        return Some(format!("{problem}\nChoose another time, or select by the writer or by ids"));
    }
    let beginning = matcher.late_beginning()?;
    Some(format!(
        "the history goes back only to {beginning}, so the selection would lack the writes before \
         that. Read a backup that has them, or begin at that time to select the later ones alone"
    ))
}

struct Finder<'a> {
    matcher: Matcher<'a>,
    selected: Selected,
}

impl Player for Finder<'_> {
    fn commands(&mut self, entries: &[Entry<'_>]) -> Result<(), Failure> {
        self.matcher.select(entries, |entry| {
            if entry.kind == Kind::Other {
                self.selected.insert(entry.id);
            }
            Ok(())
        })
    }

    fn is_done(&self) -> bool {
        self.matcher.has_ended()
    }
}
