//! `aof-tools undo`: makes a running server hold what it would if some writes had never happened.
//!
//! [`plan`] works out the affected keys with and without those writes, and [`settle`] changes the
//! keys that differ. `docs/undo.md` has the rules.

mod conflict;
mod journal;
mod mistake;
mod obstacles;
mod plan;
mod report;
mod settle;
mod survey;
mod target;
mod worlds;

use std::path::PathBuf;
use std::time::Duration;

use amber_cli::{Answer, Failure, warn};
use amber_client::ConnectArgs;
use amber_convert::NameFilter;
use amber_drafts::interrupt::{Guard, on_interrupt};
use amber_text::{Escaped, Millis, Time};

use crate::content::Transition;
use crate::input::Currency;
use crate::{Databases, Follower, Input, PATH_HELP, Selection, Timeline};
use conflict::Conflicts;
use journal::Journal;
use mistake::Choice;
use report::{Report, Status};
use settle::{Manner, Settler};
use target::Target;
use worlds::{Rules, Worlds};

/// The log is read anew if other clients tie the affected keys to further ones, so often at most.
const ROUNDS: u32 = 4;
/// How long a write may take to show in the log of a running server, and in one that seems to have
/// none. A server in another container cannot be seen.
const PATIENCE: Duration = Duration::from_secs(10);
const PATIENCE_WITHOUT_SERVER: Duration = Duration::from_secs(1);

/// Take back some writes on a running server, and keep all the others
///
/// It prints its plan, key by key, and changes nothing without --apply. Exits 1 if a key is left
/// alone for a conflict. It can be run again.
#[derive(clap::Args)]
pub struct Args {
    #[arg(help = PATH_HELP)]
    path: PathBuf,
    /// The server: redis://USER:PASSWORD@HOST:PORT, rediss://… or unix:///PATH. REDISCLI_AUTH can hold the password
    #[arg(long = "to", value_name = "URL")]
    url: Option<String>,
    /// Make the changes
    #[arg(long, requires = "url")]
    apply: bool,
    /// Select all the writes of an earlier undo, by the id that it printed
    #[arg(long, value_name = "RUN")]
    run: Option<String>,
    /// Leave out the later writes that no longer fit, instead of leaving their keys alone
    #[arg(long)]
    skip_failing: bool,
    /// Hold back the server's writes for at most this long to get a busy key through. 0s never does
    #[arg(long, value_name = "DURATION", default_value = "500ms")]
    max_pause: Millis,
    #[command(flatten)]
    databases: Databases,
    #[command(flatten)]
    connection: ConnectArgs,
    #[command(flatten)]
    selection: Selection,
}

impl Args {
    pub fn run(self, json: bool) -> Result<Answer, Failure> {
        // A wrong URL is told before the log is read, which may take long.
        self.connect()?;
        let input = Input::open(&self.path)?;
        let choice = self.choose(&Timeline::new(&input)?)?;
        let run = format!("{:012x}", fastrand::u64(..1 << 48));
        let rules = Rules { databases: self.databases, run, skips_failing: self.skip_failing };
        let mut report = Report::new(json, self.apply.then_some(&rules.run));
        match self.undo(input, &choice, &rules, &mut report) {
            Ok(()) => report.finish(),
            Err(failure) if report.is_empty() => Err(failure),
            Err(failure) => report.finish().and(Err(failure)),
        }
    }

    fn connect(&self) -> Result<Option<Target>, Failure> {
        self.url.as_ref().map(|url| Target::connect(&self.connection, url)).transpose()
    }

    fn choose(&self, timeline: &Timeline<'_>) -> Result<Choice, Failure> {
        let Some(id) = &self.run else {
            return Ok(Choice {
                selected: self.selection.find(timeline)?,
                keys: self.selection.keys(),
            });
        };
        if !self.selection.is_empty() {
            return Err(Failure::Unable("--run is a whole selection, and takes no filter".into()));
        }
        let mut journal = Journal::default();
        timeline.read(&mut journal, |_, _| Ok(()))?;
        let run = journal.runs.into_iter().find(|run| run.id.eq_ignore_ascii_case(id.trim()));
        let missing = || {
            Failure::Unable(format!(
                "the log has no undo \"{}\". `aof-tools cat --match 'aof-tools:undo*'` shows those \
                 that it has",
                Escaped(id)
            ))
        };
        Ok(Choice { selected: run.ok_or_else(missing)?.writes, keys: NameFilter::default() })
    }

    fn undo(
        &self,
        mut input: Input,
        choice: &Choice,
        rules: &Rules,
        report: &mut Report,
    ) -> Result<(), Failure> {
        for round in 1.. {
            let (mut worlds, log) = plan::work_out(&input, choice, rules)?;
            report.set_selected_writes(worlds.mistake().record().selected.count());
            let conflicts = match self.connect()? {
                Some(target) => self.settle(target, &input, &log, &mut worlds, rules, report)?,
                None => list_plan(&mut worlds, report)?,
            };
            let is_complete = !worlds.is_outdated() && worlds.escaped().next().is_none();
            if self.apply && !is_complete && round < ROUNDS {
                input = Input::open(&self.path)?;
                continue;
            } else if !self.apply && !is_complete {
                warn("aof-tools: note: writes that came meanwhile affect further keys");
            }
            for (item, reason) in conflicts {
                let [actual, wanted] = worlds.contents(&item, Time::now());
                report.add(Transition::new(&item, actual, wanted), Status::Conflict(reason))?;
            }
            report.set_left_out(worlds.take_left_out());
            break;
        }
        Ok(())
    }

    fn settle(
        &self,
        mut target: Target,
        input: &Input,
        log: &amber_aof::Report,
        worlds: &mut Worlds<'_>,
        rules: &Rules,
        report: &mut Report,
    ) -> Result<Conflicts, Failure> {
        let goes_on = target.may_continue(log.identity())? && !input.is_packed();
        let follower = goes_on.then(|| Follower::new(input, log)).transpose()?;
        let is_running = matches!(input.currency(), Currency::Running { .. });
        let manner = Manner {
            run: self.apply.then_some(&rules.run),
            max_pause: (self.apply && self.max_pause.0 > 0).then(|| self.max_pause.duration()),
            patience: if is_running { PATIENCE } else { PATIENCE_WITHOUT_SERVER },
        };
        let _farewell = manner.run.map(explain_an_interruption);
        Settler::new(worlds, &mut target, report, manner, follower).settle()
    }
}

/// A signal needs no cleaning up after, but it comes before the summary with the undo's id.
fn explain_an_interruption(run: &str) -> Guard {
    let message = format!(
        "aof-tools: interrupted. Each key is either changed or as it was. Run the same command \
         again to finish, or take back what was done with --run {run}"
    );
    on_interrupt(move || warn(format_args!("{message}")))
}

/// The plan by the log alone. Returns the conflicts.
fn list_plan(worlds: &mut Worlds<'_>, report: &mut Report) -> Result<Conflicts, Failure> {
    let now = Time::now();
    let mut conflicts = Conflicts::new();
    for item in worlds.differences(now) {
        if let Some(reason) = worlds.obstacle(&item) {
            conflicts.insert(item, reason);
        } else {
            let [actual, wanted] = worlds.contents(&item, now);
            report.add(Transition::new(&item, actual, wanted), Status::Planned)?;
        }
    }
    Ok(conflicts)
}
