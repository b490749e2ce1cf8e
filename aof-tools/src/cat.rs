//! `aof-tools cat`: the commands of a log, one on each line.

use std::path::PathBuf;

use amber_aof::Verdict;
use amber_cli::{Answer, Failure, warn};

use crate::line::{Lines, WHO_HELP};
use crate::selection::Matcher;
use crate::timeline::follow;
use crate::{Entry, Input, PATH_HELP, Player, Selection, Timeline, shown};

/// Print each command with its id, time, database and writer
#[derive(clap::Args)]
pub struct Args {
    #[arg(help = PATH_HELP)]
    path: PathBuf,
    /// Go on printing what the server writes
    #[arg(short, long)]
    follow: bool,
    #[arg(long, help = WHO_HELP)]
    who: bool,
    #[command(flatten)]
    selection: Selection,
}

impl Args {
    pub fn run(self, json: bool) -> Result<Answer, Failure> {
        let input = Input::open(&self.path)?;
        if self.follow && input.is_packed() {
            return Err(Failure::Unable("--follow needs the files that a server writes".into()));
        }
        let timeline = Timeline::new(&input)?;
        let matcher = self.selection.matcher(&timeline)?;
        let ambiguity = matcher
            .ambiguity()
            .map(|problem| format!("{problem}\nThe commands of every such meaning are listed"));
        let mut cat = Cat { lines: Lines::new(json).with_writers(self.who), matcher };
        let (answer, live) = timeline.read(&mut cat, |cat, _| {
            cat.matcher.begin_generation();
            cat.lines.flush()
        })?;
        cat.lines.flush()?;
        cat.matcher.finish()?;
        match live.as_ref().map(|live| (live, &live.verdict)) {
            Some((live, Verdict::Clean | Verdict::Torn(_))) if self.follow => {
                ambiguity.iter().for_each(|problem| warn(format_args!("aof-tools: {problem}")));
                cat.matcher.begin_following();
                follow(&input, live, &mut cat, |cat| cat.lines.flush())?;
            }
            Some((_, Verdict::Torn(torn))) => {
                let path = shown(&torn.path);
                warn(format_args!("aof-tools: {path} is torn at byte {}", torn.keep));
            }
            _ => {}
        }
        ambiguity.map_or(Ok(answer), |problem| Err(Failure::Unable(problem)))
    }
}

struct Cat<'a> {
    lines: Lines,
    matcher: Matcher<'a>,
}

impl Player for Cat<'_> {
    const SHOWS_PROGRESS: bool = false;

    fn commands(&mut self, entries: &[Entry<'_>]) -> Result<(), Failure> {
        self.matcher.select(entries, |entry| self.lines.command(entry))
    }

    fn is_done(&self) -> bool {
        self.matcher.has_ended()
    }
}
