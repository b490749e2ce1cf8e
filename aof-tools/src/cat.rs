//! `aof-tools cat`: the commands of a log, one on each line.

use std::path::PathBuf;

use amber_aof::Verdict;
use amber_cli::{Answer, Failure, warn};
use amber_text::Time;

use crate::line::{Lines, WHO_HELP};
use crate::selection::Matcher;
use crate::timeline::{After, POLL, open_with, out_of_reach};
use crate::{CommandId, Entry, Follower, Input, PATH_HELP, Player, Selection, Timeline, shown};

/// A server has written a commit this long after it stamped it, unless its disk stalls.
const WRITE_DELAY_MS: i64 = 2000;

/// Print each command with its id, time, database and writer
#[derive(clap::Args)]
pub struct Args {
    #[arg(help = PATH_HELP)]
    path: PathBuf,
    /// Go on printing what the server writes
    #[arg(short, long)]
    follow: bool,
    /// Begin just after this command, and fail rather than miss a later one
    #[arg(long, value_name = "ID")]
    after: Option<CommandId>,
    #[arg(long, help = WHO_HELP)]
    who: bool,
    #[command(flatten)]
    selection: Selection,
}

impl Args {
    pub fn run(self, json: bool) -> Result<Answer, Failure> {
        let input = match self.after {
            Some(id) => open_with(&self.path, id.file, self.follow)?
                .ok_or_else(|| Failure::Unable(out_of_reach(&self.path, id)))?,
            None => Input::open(&self.path)?,
        };
        if self.follow && input.is_packed() {
            return Err(Failure::Unable("--follow needs the files that a server writes".into()));
        }
        let timeline = Timeline::new(&input)?;
        let matcher = self.selection.matcher(&timeline)?;
        let ambiguity = matcher
            .ambiguity()
            .map(|problem| format!("{problem}\nThe commands of every such meaning are listed"));
        let mut cat = Cat { lines: Lines::new(json).with_writers(self.who), matcher };
        let (answer, follower) = match self.after {
            Some(id) => (Answer::Yes, Some(Follower::of_secured(&input, id.file)?)),
            None if self.follow => timeline.read_and_follow(&mut cat, Cat::begin_generation)?,
            None => (cat.read(&timeline)?, None),
        };
        match follower {
            Some(follower) => self.read_on(follower, input, cat, ambiguity.as_deref())?,
            None => cat.finish()?,
        }
        ambiguity.map_or(Ok(answer), |problem| Err(Failure::Unable(problem)))
    }

    /// Prints what is secured, and with `--follow` goes on doing so.
    fn read_on(
        &self,
        mut follower: Follower,
        input: Input,
        mut cat: Cat<'_>,
        ambiguity: Option<&str>,
    ) -> Result<(), Failure> {
        let on_loss = |loss: Failure| match self.after {
            Some(_) => Err(loss),
            None => {
                warn(format_args!("aof-tools: {}", loss.into_message()));
                Ok(())
            }
        };
        cat.matcher.begin_following();
        let mut after = After::new(self.after, cat);
        if self.follow {
            follower.catch_up(&mut after, on_loss)?;
        } else {
            follower.poll(&mut after)?;
        }
        follower.require_no_damage(input.disk())?;
        after.require_found()?;
        after.player.finish()?;
        if !self.follow {
            return Ok(());
        }
        // It holds the base, whose space a rewrite is to free.
        drop(input);
        ambiguity.iter().for_each(|problem| warn(format_args!("aof-tools: {problem}")));
        while !after.is_done() {
            std::thread::sleep(POLL);
            // An idle server writes no later command that would show it.
            let is_over = self.is_past_until();
            if is_over {
                follower.await_commit()?;
            }
            let is_caught_up = follower.catch_up(&mut after, on_loss)?;
            after.player.lines.flush()?;
            if is_over && is_caught_up {
                break;
            }
        }
        Ok(())
    }

    fn is_past_until(&self) -> bool {
        self.selection.until.is_some_and(|until| until.time.0 < Time::now().0 - WRITE_DELAY_MS)
    }
}

struct Cat<'a> {
    lines: Lines,
    matcher: Matcher<'a>,
}

impl Cat<'_> {
    fn read(&mut self, timeline: &Timeline<'_>) -> Result<Answer, Failure> {
        let (answer, live) = timeline.read(self, |cat, _| cat.begin_generation())?;
        self.lines.flush()?;
        if let Some(Verdict::Torn(torn)) = live.map(|live| live.verdict) {
            warn(format_args!("aof-tools: {} is torn at byte {}", shown(&torn.path), torn.keep));
        }
        Ok(answer)
    }

    fn begin_generation(&mut self) -> Result<(), Failure> {
        self.matcher.begin_generation();
        self.lines.flush()
    }

    fn finish(&mut self) -> Result<(), Failure> {
        self.lines.flush()?;
        self.matcher.finish()
    }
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
