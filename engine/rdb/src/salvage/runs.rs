//! Records in a row, and the database that they belong to.

use std::collections::BTreeSet;
use std::ops::Range;

use super::records::{Step, What};
use super::stretches::Stretch;
use super::{Findings, Guess};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Db {
    /// The run begins by selecting it.
    Selected(u32),
    /// By a block sum, or by [`assign_databases`].
    Stated(u32),
    /// That of the run before.
    Same,
    /// The run follows a gap, in which another database may have begun.
    Unknown,
}

impl Db {
    pub(super) fn number(self) -> Option<u32> {
        match self {
            Self::Selected(db) | Self::Stated(db) => Some(db),
            Self::Same | Self::Unknown => None,
        }
    }
}

/// Whole records of one stretch and one database.
#[derive(Debug)]
pub(super) struct Run {
    pub(super) stretch: usize,
    pub(super) bytes: Range<usize>,
    pub(super) db: Db,
    pub(super) keys: u64,
    pub(super) newest_type: u8,
    pub(super) has_functions: bool,
    pub(super) is_kept: bool,
    /// Where the records start that are left out all the same.
    pub(super) refused: BTreeSet<usize>,
    size_hint: Option<u64>,
}

impl Run {
    pub(super) fn new(stretch: usize, start: usize, db: Db) -> Self {
        let (bytes, size_hint) = (start..start, None);
        Self {
            stretch,
            bytes,
            db,
            keys: 0,
            newest_type: 0,
            has_functions: false,
            is_kept: true,
            refused: BTreeSet::new(),
            size_hint,
        }
    }

    pub(super) fn database(&self) -> u32 {
        self.db.number().expect("every run was assigned a database")
    }

    pub(super) fn add(&mut self, step: Step) {
        self.bytes.end = step.end;
        match step.what {
            What::Key { shape, .. } => {
                self.keys += 1;
                self.newest_type = self.newest_type.max(shape.value_type);
            }
            What::SizeHint(keys) => self.size_hint = Some(keys),
            What::Function => self.has_functions = true,
            _ => {}
        }
    }
}

/// A database starts by saying how many keys it has. The keys after a gap are still its own if there
/// is room for them. If not, another began in the gap, and servers write them in rising order.
pub(super) fn assign_databases(runs: &mut [Run], stretches: &[Stretch], findings: &mut Findings) {
    let mut next_known = vec![None; runs.len()];
    for index in (1..runs.len()).rev() {
        next_known[index - 1] = match runs[index].db {
            Db::Selected(db) => Some(db.saturating_sub(1)),
            other => other.number().or(next_known[index]),
        };
    }
    let (mut db, mut room) = (0_u32, None::<u64>);
    for (run, highest) in runs.iter_mut().zip(next_known) {
        let stretch = &stretches[run.stretch];
        let may_move_on = highest.is_none_or(|highest| highest > db);
        match run.db {
            Db::Selected(number) => (db, room) = (number, None),
            Db::Stated(number) if number != db => (db, room) = (number, None),
            Db::Unknown if may_move_on && run.keys > room.unwrap_or(0) => {
                db = db.saturating_add(u32::from(room.take().is_some()));
                let absolute = |offset| stretch.offset + offset as u64;
                let bytes = absolute(run.bytes.start)..absolute(run.bytes.end);
                findings.guesses.push(Guess { bytes, keys: run.keys, db });
            }
            _ => {}
        }
        room = run.size_hint.or(room).map(|room| room.saturating_sub(run.keys));
        run.db = Db::Stated(db);
        findings.stated_keys = findings.stated_keys.saturating_add(run.size_hint.unwrap_or(0));
        if run.is_kept && stretch.is_unverified() {
            findings.unverified_keys += run.keys;
        }
    }
}
