//! What an undo prints: a line for each key, and a summary.

use std::collections::BTreeSet;
use std::fmt;

use amber_cli::{Answer, Failure};
use amber_text::{Count, Counted};
use serde::Serialize;

use super::conflict::Conflict;
use crate::content::Transition;
use crate::convert::Failed;
use crate::listing::Listing;

pub(super) struct Report {
    listing: Listing,
    summary: Summary,
}

#[derive(Serialize)]
#[serde(tag = "status", content = "reason", rename_all = "snake_case")]
pub(super) enum Status {
    Planned,
    Done,
    /// The server held the wanted value, though the log does not show that.
    AlreadyDone,
    Conflict(Conflict),
}

#[derive(Serialize)]
struct Row {
    action: &'static str,
    #[serde(flatten)]
    status: Status,
    #[serde(flatten)]
    transition: Transition,
}

#[derive(Default, Serialize)]
struct Summary {
    applied: bool,
    /// The id of this undo, if it has written anything.
    run: Option<String>,
    selected_writes: u64,
    restored: u64,
    replaced: u64,
    removed: u64,
    already_done: u64,
    conflicts: u64,
    /// The later writes that no longer fit, and were left out.
    failed: Failed,
    /// What to do about the conflicts.
    #[serde(skip)]
    advice: BTreeSet<&'static str>,
}

impl Report {
    /// There is a `run` if the plan is applied.
    pub(super) fn new(json: bool, run: Option<&str>) -> Self {
        let run = run.map(str::to_owned);
        let summary = Summary { applied: run.is_some(), run, ..Summary::default() };
        Self { listing: Listing::new(json), summary }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.listing.is_empty()
    }

    pub(super) fn set_selected_writes(&mut self, count: u64) {
        self.summary.selected_writes = count;
    }

    pub(super) fn set_left_out(&mut self, failed: Failed) {
        self.summary.failed = failed;
    }

    pub(super) fn add(&mut self, transition: Transition, status: Status) -> Result<(), Failure> {
        let summary = &mut self.summary;
        let (action, changes) = match (&transition.before, &transition.after) {
            (None, Some(_)) => ("restore", &mut summary.restored),
            (Some(_), None) => ("remove", &mut summary.removed),
            _ => ("replace", &mut summary.replaced),
        };
        match &status {
            Status::Planned | Status::Done => *changes += 1,
            Status::AlreadyDone => summary.already_done += 1,
            Status::Conflict(conflict) => {
                summary.conflicts += 1;
                summary.advice.insert(conflict.advice());
            }
        }
        self.listing.add(&Row { action, status, transition })
    }

    pub(super) fn flush(&mut self) -> Result<(), Failure> {
        self.listing.flush()
    }

    pub(super) fn finish(mut self) -> Result<Answer, Failure> {
        if self.summary.changes() == 0 {
            self.summary.run = None;
        }
        self.listing.finish(&self.summary)?;
        Ok(if self.summary.conflicts == 0 { Answer::Yes } else { Answer::No })
    }
}

impl Summary {
    fn changes(&self) -> u64 {
        self.restored + self.replaced + self.removed
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { action, status, transition } = self;
        match status {
            Status::Planned | Status::Done => write!(f, "{action:8} {transition}"),
            Status::AlreadyDone => write!(f, "{:8} {transition}", "already"),
            Status::Conflict(reason) => write!(f, "conflict {}  {reason}", transition.subject()),
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (writes, keys) =
            (Counted(self.selected_writes, "write"), Counted(self.changes(), "key"));
        let [restored, replaced, removed] = [self.restored, self.replaced, self.removed].map(Count);
        let parts = format!("{restored} restored, {replaced} replaced, {removed} removed");
        match (self.changes(), self.applied) {
            (0, _) if self.conflicts > 0 => write!(f, "Taking back {writes} changes no key."),
            (0, _) => {
                write!(f, "Nothing to change: taking back {writes} leaves every key as it is.")
            }
            (_, true) => write!(f, "Taking back {writes} changed {keys}: {parts}."),
            (_, false) => write!(f, "Taking back {writes} would change {keys}: {parts}."),
        }?;
        if self.failed.count > 0 {
            let count = Counted(self.failed.count, "later write");
            write!(
                f,
                "\nLeft out {count} that no longer fit:\n  {}",
                self.failed.first.join("\n  ")
            )?;
        }
        if self.conflicts > 0 {
            write!(f, "\nLeft alone for a conflict: {}.", Counted(self.conflicts, "key"))?;
            self.advice.iter().try_for_each(|advice| write!(f, "\n  {advice}"))?;
        }
        match &self.run {
            Some(run) => write!(f, "\nTo take this undo back, select it with --run {run}"),
            None if self.changes() > 0 => write!(f, "\nNothing was changed. To do it, add --apply"),
            None => Ok(()),
        }
    }
}
