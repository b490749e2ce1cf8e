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
use crate::timeline::{pass_over, time};
use crate::{Entry, Input, PATH_HELP, Player, Timeline};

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
    #[arg(long, help = WHO_HELP)]
    who: bool,
}

impl Args {
    pub fn run(self, json: bool) -> Result<Answer, Failure> {
        let (input, key) = (Input::open(&self.path)?, self.key.as_encoded_bytes());
        let (lines, holders) = (Lines::new(json).with_writers(self.who), BTreeSet::new());
        let mut history = History { key, db: self.db, lines, holders, reads_base: true };
        let (answer, _) = Timeline::new(&input)?.read(&mut history, |history, generation| {
            history.reads_base = !generation.continues;
            if history.reads_base {
                history.holders.clear();
            }
            history.lines.flush()
        })?;
        history.lines.flush()?;
        match history.lines.count {
            0 => Err(Failure::No(format!("the log knows no key \"{}\"", Escaped(key)))),
            _ => Ok(answer),
        }
    }
}

struct History<'a> {
    key: &'a [u8],
    db: Option<u32>,
    lines: Lines,
    /// The databases that may have the key.
    holders: BTreeSet<u32>,
    /// A base that continues the generation before it has nothing new.
    reads_base: bool,
}

impl History<'_> {
    fn found_in_base(&mut self, db: u32, time: Option<Time>) -> Result<(), Failure> {
        let is_shown = self.holders.insert(db) && self.db.is_none_or(|wanted| wanted == db);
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
        for entry in entries {
            if !entry.in_base {
                let changed = self.follow(entry);
                if changed.into_iter().any(|db| self.db.is_none_or(|wanted| wanted == db)) {
                    self.lines.command(entry)?;
                }
            } else if self.reads_base && logged::written_keys(entry.args).any(|key| key == self.key)
            {
                self.found_in_base(entry.db, entry.time)?;
            }
        }
        Ok(())
    }
}
