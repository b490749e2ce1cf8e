//! A first reading of a generation, which finds what the selectors name and plays nothing.

use amber_aof::Kind;
use amber_cli::Failure;
use amber_text::Time;

use super::position::{Cut, LogPosition};
use super::{CommandId, Entry, Player, Selected};

/// Of the commands that a selection skips, so many are described.
const MAX_NAMED: u64 = 10;

/// Where playing ends. It is always between two transactions.
#[derive(Debug, Clone, Copy)]
pub(super) enum Stop {
    Never,
    At(Cut),
    Before(LogPosition),
}

impl Stop {
    /// How many of `entries` come before the stop.
    pub(super) fn count_before(self, entries: &[Entry<'_>]) -> usize {
        let (mut start, mut in_transaction) = (0, false);
        for (index, entry) in entries.iter().enumerate() {
            if !in_transaction {
                start = index;
            }
            let is_reached = match self {
                Self::Never => break,
                Self::At(cut) => cut.precedes(entry),
                Self::Before(place) => entry.place >= place,
            };
            if is_reached && !entry.in_base {
                return start;
            }
            in_transaction =
                entry.kind == Kind::Multi || in_transaction && entry.kind != Kind::Exec;
        }
        entries.len()
    }
}

pub(super) struct Survey<'a> {
    stop: Stop,
    /// Sorted.
    skips: &'a [CommandId],
    /// Those that are skipped as well.
    pub(super) selected: Option<&'a Selected>,
    /// The first command that is not played, and its time.
    pub(super) stopped_at: Option<(String, Option<Time>)>,
    /// The skipped commands that come before the stop: all of `skips`, and the first of `selected`.
    pub(super) skipped: Vec<(CommandId, String)>,
    /// How many there are in all, and how many of them are selected.
    pub(super) skipped_count: u64,
    pub(super) selected_count: u64,
    /// The last time that a command before the stop has.
    pub(super) last_time: Option<Time>,
    /// The last command before the stop has no time.
    pub(super) ends_untimed: bool,
    /// The place to stop before is the start or the end of a command, or the start of a file.
    pub(super) has_found_place: bool,
}

impl<'a> Survey<'a> {
    pub(super) fn new(stop: Stop, skips: &'a [CommandId]) -> Self {
        Self {
            stop,
            skips,
            stopped_at: None,
            selected: None,
            skipped: Vec::new(),
            skipped_count: 0,
            selected_count: 0,
            last_time: None,
            ends_untimed: false,
            has_found_place: matches!(stop, Stop::Before(LogPosition { offset: 0, .. })),
        }
    }
}

impl Player for Survey<'_> {
    fn commands(&mut self, entries: &[Entry<'_>]) -> Result<(), Failure> {
        if self.stopped_at.is_some() {
            return Ok(());
        }
        if let Stop::Before(place) = self.stop {
            let touches =
                |entry: &Entry<'_>| !entry.in_base && [entry.place, entry.end()].contains(&place);
            self.has_found_place |= entries.iter().any(touches);
        }
        let (played, rest) = entries.split_at(self.stop.count_before(entries));
        for entry in played.iter().filter(|entry| !entry.in_base) {
            self.last_time = entry.time.or(self.last_time);
            self.ends_untimed = entry.time.is_none();
            let is_named = self.skips.binary_search(&entry.id).is_ok();
            let is_selected = self.selected.is_some_and(|selected| selected.contains(entry.id));
            if !is_named && !is_selected {
                continue;
            } else if entry.kind != Kind::Other {
                return Err(Failure::Unable(format!(
                    "{} only marks a transaction. Give --skip for each command inside it",
                    entry.brief()
                )));
            }
            self.skipped_count += 1;
            self.selected_count += u64::from(is_selected);
            if is_named || self.selected_count <= MAX_NAMED {
                self.skipped.push((entry.id, entry.brief()));
            }
        }
        self.stopped_at = rest.first().map(|entry| (entry.brief(), entry.time));
        Ok(())
    }
}
