//! Holds a selection against the commands of a timeline, in their order.

use std::collections::BTreeMap;

use amber_aof::{Kind, Origin};
use amber_cli::{Failure, warn};
use amber_commands::logged;
use amber_text::Time;

use super::Selection;
use crate::timeline::Window;
use crate::{CommandId, Entry, Timeline};

pub(crate) struct Matcher<'a> {
    selection: &'a Selection,
    /// Whether a flush passes the tests of keys, although it names none.
    pub(super) flushes_have_keys: bool,
    window: Window,
    /// Those of `--id`, and whether each has passed as a write.
    ids: BTreeMap<CommandId, bool>,
    times: Coverage,
    writers: Coverage,
    split_transactions: u64,
}

/// How many commands had what an option tests, and how many not.
#[derive(Default)]
struct Coverage {
    known: u64,
    unknown: u64,
}

impl Coverage {
    fn count(&mut self, is_known: bool) -> bool {
        *(if is_known { &mut self.known } else { &mut self.unknown }) += 1;
        is_known
    }

    fn report(&self, what: &str, if_never_known: &str) -> Result<(), Failure> {
        match (self.known, self.unknown) {
            (_, 0) => {}
            (0, _) => return Err(Failure::Unable(if_never_known.into())),
            (_, count) => warn(format_args!("aof-tools: left out for lack of {what}: {count}")),
        }
        Ok(())
    }
}

impl<'a> Matcher<'a> {
    pub(super) fn new(selection: &'a Selection, timeline: &Timeline<'_>) -> Result<Self, Failure> {
        // `now` is the log's end, whatever its stamps say.
        if let Some((since, until)) = selection.since.zip(selection.until)
            && since.time > until.time
            && !since.is_now
            && !until.is_now
        {
            return Err(Failure::Unable(format!(
                "the selection would end at {}, before its start at {}. Swap the times, or give \
                 the day of each",
                until.time, since.time
            )));
        }
        Ok(Self {
            selection,
            flushes_have_keys: false,
            window: Window::new(timeline, selection.since, selection.until)?,
            ids: selection.ids.iter().map(|&id| (id, false)).collect(),
            times: Coverage::default(),
            writers: Coverage::default(),
            split_transactions: 0,
        })
    }

    /// Why its times may select too much.
    pub(crate) fn ambiguity(&self) -> Option<String> {
        self.window.ambiguity()
    }

    pub(crate) fn begin_generation(&mut self) {
        self.window.begin_generation();
    }

    /// From here on, commands come from a follower.
    pub(crate) fn begin_following(&mut self) {
        self.window.begin_following();
    }

    /// Whether no later command can be selected.
    pub(crate) fn has_ended(&self) -> bool {
        self.window.has_ended()
    }

    /// Takes in the next commands, and shows `take` those that are selected.
    pub(crate) fn select(
        &mut self,
        entries: &[Entry<'_>],
        mut take: impl FnMut(&Entry<'_>) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let judged = entries.iter().zip(self.judge(entries));
        judged.filter(|(_, is_selected)| *is_selected).try_for_each(|(entry, _)| take(entry))
    }

    /// Fails if the log lacks what an option tests, and warns if a part of it does.
    pub(crate) fn finish(&self) -> Result<(), Failure> {
        let no_times = "the log has no timestamps, so --since and --until cannot be applied";
        self.times.report("a time", no_times)?;
        let no_writers = "the log does not say who made these writes, so they cannot be selected \
                          by their writer. Only AmberKV records that, under `aof-record-writers yes`";
        self.writers.report("a writer", no_writers)
    }

    /// Takes in the next commands, and tells for each whether it is selected.
    fn judge(&mut self, entries: &[Entry<'_>]) -> Vec<bool> {
        let mut selected: Vec<_> = entries.iter().map(|entry| self.passes(entry)).collect();
        let mut start = 0;
        for (index, entry) in entries.iter().enumerate() {
            match entry.kind {
                Kind::Multi => start = index,
                Kind::Exec => {
                    self.judge_transaction(&entries[start..=index], &mut selected[start..=index]);
                }
                _ => {}
            }
        }
        selected
    }

    pub(super) fn unselected_id(&self) -> Option<CommandId> {
        self.ids.iter().find(|(_, has_passed)| !**has_passed).map(|(id, _)| *id)
    }

    pub(super) fn late_beginning(&self) -> Option<Time> {
        self.window.late_beginning
    }

    pub(super) fn split_transactions(&self) -> u64 {
        self.split_transactions
    }

    fn judge_transaction(&mut self, entries: &[Entry<'_>], selected: &mut [bool]) {
        let has_write = |wanted: bool| {
            let mut judged = entries.iter().zip(&*selected);
            judged.any(|(entry, &is_selected)| {
                is_selected == wanted && entry.kind == Kind::Other && !is_incidental(entry)
            })
        };
        if !has_write(true) {
            return;
        }
        if self.selection.whole_transactions {
            for (entry, is_selected) in entries.iter().zip(selected) {
                *is_selected |= !is_incidental(entry);
            }
        } else if has_write(false) {
            self.split_transactions += 1;
        }
    }

    fn passes(&mut self, entry: &Entry<'_>) -> bool {
        let Selection { commands, keys, .. } = self.selection;
        let has_wanted_key = || logged::keys(entry.args).any(|key| keys.selects(entry.db, key));
        let is_flush = || entry.is("FLUSHALL") || entry.is("FLUSHDB");
        !entry.in_base
            && self.is_in_time(entry)
            && (commands.is_empty() || commands.iter().any(|name| entry.is(name)))
            && (keys.selects_db(entry.db) || entry.is("FLUSHALL"))
            && (!keys.tests_names() || has_wanted_key() || (self.flushes_have_keys && is_flush()))
            && self.has_wanted_writer(entry)
            && self.has_wanted_id(entry)
    }

    fn is_in_time(&mut self, entry: &Entry<'_>) -> bool {
        !self.selection.tests_time()
            || (self.times.count(entry.time.is_some()) && self.window.holds(entry))
    }

    /// The marks of a transaction have no writer of their own, as its commands may have several.
    fn has_wanted_writer(&mut self, entry: &Entry<'_>) -> bool {
        let filter = &self.selection.writers;
        !filter.is_active()
            || (entry.kind == Kind::Other
                && self.writers.count(entry.writer.is_some())
                && entry.writer.is_some_and(|writer| filter.selects(&writer)))
    }

    fn has_wanted_id(&mut self, entry: &Entry<'_>) -> bool {
        match self.ids.get_mut(&entry.id) {
            Some(has_passed) => {
                *has_passed = entry.kind == Kind::Other;
                true
            }
            None => self.ids.is_empty(),
        }
    }
}

/// Whether the server removed something by itself, which only happened to fall into a transaction.
fn is_incidental(entry: &Entry<'_>) -> bool {
    let origin = entry.writer.map(|writer| writer.origin);
    entry.kind == Kind::Other && matches!(origin, Some(Origin::Expiry | Origin::Eviction))
}
