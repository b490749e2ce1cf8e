//! `aof-tools history`: each change to one key.
//!
//! No command is run, so memory stays flat. All that is tracked is in which databases the key may
//! be, which tells whether a flush or a swap concerns it.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;

use amber_aof::{Rdb, RdbInfo};
use amber_cli::{Answer, Failure};
use amber_commands::logged;
use amber_disk::File;
use amber_rdb::Record;
use amber_text::{Escaped, Time};

use crate::line::{Lines, WHO_HELP};
use crate::selection::{Matcher, WriterFilter};
use crate::timeline::{pass_over, time};
use crate::{Entry, Input, Moment, PATH_HELP, Player, Selection, Timeline};

/// Print each change to one key, those by a rename or a flush included
#[derive(clap::Args)]
pub struct Args {
    #[arg(help = PATH_HELP)]
    path: PathBuf,
    /// The key's exact name
    key: OsString,
    /// Only in this database
    #[arg(long, value_name = "N")]
    db: Option<u32>,
    /// Only from this time on, such as 14:02, `2026-12-31 14:02` or `10m ago`
    #[arg(long, value_name = "TIME")]
    since: Option<Moment>,
    /// Only up to and including this time
    #[arg(long, value_name = "TIME")]
    until: Option<Moment>,
    #[arg(long, help = WHO_HELP)]
    who: bool,
    #[command(flatten)]
    writers: WriterFilter,
}

impl Args {
    pub fn run(self, json: bool) -> Result<Answer, Failure> {
        let (input, key) = (Input::open(&self.path)?, self.key.as_encoded_bytes());
        let timeline = Timeline::new(&input)?;
        let selection =
            Selection::of_times_and_writers(self.since, self.until, self.writers.clone());
        let mut history = History {
            args: &self,
            key,
            matcher: selection.matcher(&timeline)?,
            lines: Lines::new(json).with_writers(self.who),
            holders: BTreeSet::new(),
            reads_base: true,
        };
        let (answer, _) = timeline.read(&mut history, |history, generation| {
            history.matcher.begin_generation();
            history.reads_base = !generation.continues;
            if history.reads_base {
                history.holders.clear();
            }
            history.lines.flush()
        })?;
        history.lines.flush()?;
        history.matcher.finish()?;
        if let Some(problem) = history.matcher.ambiguity() {
            let listed = "The changes of every such meaning are listed";
            return Err(Failure::Unable(format!("{problem}\n{listed}")));
        }
        let key = Escaped(key);
        match history.lines.count {
            0 if selection.is_empty() => {
                Err(Failure::No(format!("the log knows no key \"{key}\"")))
            }
            0 if self.writers.is_active() => {
                Err(Failure::No(format!("the log has no such change to \"{key}\" by that writer")))
            }
            0 => Err(Failure::No(format!("the log has no change to \"{key}\" in that time"))),
            _ => Ok(answer),
        }
    }

    fn selects_db(&self, db: u32) -> bool {
        self.db.is_none_or(|wanted| wanted == db)
    }

    /// A base without a time is older than any command. None has a writer.
    fn selects_base_of(&self, time: Option<Time>) -> bool {
        !self.writers.is_active()
            && self.since.is_none_or(|since| time >= Some(since.time))
            && self.until.is_none_or(|until| time <= Some(until.time))
    }
}

struct History<'a> {
    args: &'a Args,
    key: &'a [u8],
    matcher: Matcher<'a>,
    lines: Lines,
    /// The databases that may have the key.
    holders: BTreeSet<u32>,
    /// A base that continues the generation before it has nothing new.
    reads_base: bool,
}

impl History<'_> {
    fn found_in_base(&mut self, db: u32, time: Option<Time>) -> Result<(), Failure> {
        let is_shown =
            self.holders.insert(db) && self.args.selects_db(db) && self.args.selects_base_of(time);
        if is_shown { self.lines.base(time, db) } else { Ok(()) }
    }

    /// Takes in a command, and returns the databases in which it changes the key.
    fn follow(&mut self, entry: &Entry<'_>) -> Vec<u32> {
        let db = entry.db;
        match entry.args[1..] {
            _ if entry.is("FLUSHALL") => std::mem::take(&mut self.holders).into_iter().collect(),
            _ if entry.is("FLUSHDB") => self.holders.take(&db).into_iter().collect(),
            [one, other] if entry.is("SWAPDB") => match (number(one), number(other)) {
                (Some(one), Some(other)) if one != other => self.swap(one, other),
                _ => Vec::new(),
            },
            _ if !logged::written_keys(entry.args).any(|key| key == self.key) => Vec::new(),
            // Naming a key that is not there changes nothing, but the base may be unknown.
            _ if entry.is("DEL") || entry.is("UNLINK") || entry.is("GETDEL") => {
                self.holders.remove(&db);
                vec![db]
            }
            [_, to] if (entry.is("RENAME") || entry.is("RENAMENX")) && to != self.key => {
                self.holders.remove(&db);
                vec![db]
            }
            [_, to] if entry.is("MOVE") => {
                self.holders.remove(&db);
                self.holders.extend(number(to));
                [db].into_iter().chain(number(to)).collect()
            }
            [_, _, ref options @ ..] if entry.is("COPY") => {
                let named = options.windows(2).find(|pair| pair[0].eq_ignore_ascii_case(b"DB"));
                self.written_in(named.and_then(|pair| number(pair[1])).unwrap_or(db))
            }
            _ => self.written_in(db),
        }
    }

    fn written_in(&mut self, db: u32) -> Vec<u32> {
        self.holders.insert(db);
        vec![db]
    }

    fn swap(&mut self, one: u32, other: u32) -> Vec<u32> {
        let moved =
            [(one, other), (other, one)].map(|(from, to)| self.holders.take(&from).and(Some(to)));
        self.holders.extend(moved.into_iter().flatten());
        if moved == [None, None] { Vec::new() } else { vec![one, other] }
    }
}

fn number(word: &[u8]) -> Option<u32> {
    amber_resp::parse_i64(word)?.try_into().ok()
}

impl Player for History<'_> {
    const SHOWS_PROGRESS: bool = false;

    fn base(&mut self, file: &dyn File) -> Result<Rdb, Failure> {
        if !self.reads_base {
            return pass_over(file);
        }
        let mut holders = BTreeSet::new();
        let read = Rdb::inspect(file, |record, _| {
            if let Record::Key(key, _) = record
                && key.header.name == self.key
            {
                holders.insert(key.db);
            }
        })?;
        let time = RdbInfo::read(file, file.size()?)?.time_ms.map(time);
        holders.into_iter().try_for_each(|db| self.found_in_base(db, time))?;
        Ok(read)
    }

    fn commands(&mut self, entries: &[Entry<'_>]) -> Result<(), Failure> {
        let mut changes = BTreeSet::new();
        for entry in entries {
            if !entry.in_base {
                if self.follow(entry).into_iter().any(|db| self.args.selects_db(db)) {
                    changes.insert(entry.id);
                }
            } else if self.reads_base && logged::written_keys(entry.args).any(|key| key == self.key)
            {
                self.found_in_base(entry.db, entry.time)?;
            }
        }
        self.matcher.select(entries, |entry| match changes.contains(&entry.id) {
            true => self.lines.command(entry),
            false => Ok(()),
        })
    }

    fn is_done(&self) -> bool {
        self.matcher.has_ended()
    }
}
