//! Reading one stretch, and deciding where each gap in it begins and ends.
//!
//! A hole of zeros and a cut have sharp edges. Other damage may have begun in a record that could
//! still be read, so it costs the key on each side.

use std::collections::VecDeque;
use std::ops::Range;

use super::names::Names;
use super::records::{Dialect, Outline, Records, Step, What};
use super::runs::{Db, Run};
use super::search::{Found, Search};
use super::stretches::{Proof, Stretch};
use super::{Findings, Gap, GapKind, Suspects};
use crate::format::{FOOTER_LEN, opcode, value_type};

/// How many records before a fault can still be taken back.
const PENDING: usize = 16;
/// A record that starts this near to an edge may have lost its name to it.
const NAME_REACH: usize = 256;
/// An expiry takes 9 bytes, and the time of last use may lie between it and its key.
const EXPIRY_LEN: usize = 9;
const EXPIRY_REACH: usize = EXPIRY_LEN + 6;

/// What the walks of all stretches add to.
pub(super) struct Shared<'s> {
    pub(super) runs: &'s mut Vec<Run>,
    pub(super) findings: &'s mut Findings,
    pub(super) names: &'s mut Names,
}

pub(super) struct Walk<'s> {
    stretches: &'s [Stretch<'s>],
    index: usize,
    suspects: Suspects,
    search: Search<'s>,
    shared: Shared<'s>,
    pending: VecDeque<Step>,
    /// How many runs there were at the end of the last gap in this stretch, if there was one.
    runs_before_resuming: Option<usize>,
    /// Set if the next record begins a run.
    next_db: Option<Db>,
}

impl<'s> Walk<'s> {
    pub(super) fn new(
        stretches: &'s [Stretch<'s>],
        index: usize,
        dialect: &'s Dialect,
        suspects: Suspects,
        shared: Shared<'s>,
    ) -> Self {
        let stretch = &stretches[index];
        let seek_holes = stretch.proof.is_damaged() && suspects == Suspects::LeaveOut;
        let records = Records::new(&stretch.bytes, dialect);
        let search = Search::new(records, seek_holes, index + 1 == stretches.len());
        let follows_damage = index > 0 && stretches[index - 1].proof.is_damaged();
        let db = stretch.sum.filter(|_| follows_damage).map_or(Db::Same, |sum| Db::Stated(sum.db));
        let (pending, next_db) = (VecDeque::new(), Some(db));
        Self {
            stretches,
            index,
            suspects,
            search,
            shared,
            pending,
            runs_before_resuming: None,
            next_db,
        }
    }

    /// `header_len` is 0 if the file has lost its header.
    pub(super) fn run(mut self, header_len: usize) {
        let first_run = self.shared.runs.len();
        let len = self.stretch().bytes.len();
        let mut at = match (self.index, header_len) {
            (0, 0) => self.bridge(0, 0),
            (0, _) => header_len,
            _ => 0,
        };
        while at < len {
            at = match self.search.records.read(at) {
                Ok(Step { what: What::End, end, .. }) => self.end_mark(at, end),
                Ok(step) if self.search.touches_hole(&step) => self.bridge(at, step.end),
                Ok(step) => self.accept(step),
                Err(broken) => self.bridge(at, broken.reached),
            };
        }
        self.settle();
        let last_gap = self.shared.findings.gaps.last().map(|gap| gap.bytes.end);
        match self.stretches.get(self.index + 1) {
            Some(next) => self.state_last_db(next, first_run),
            None if self.shared.findings.end.is_some() || last_gap == Some(self.absolute(len)) => {}
            None => self.note_gap(len..len, GapKind::Cut, Vec::new()),
        }
        if self.stretch().proof.is_damaged()
            && self.runs_before_resuming.is_none()
            && self.suspects == Suspects::LeaveOut
        {
            self.leave_out_all(first_run);
        }
    }

    fn stretch(&self) -> &'s Stretch<'s> {
        &self.stretches[self.index]
    }

    fn absolute(&self, offset: usize) -> u64 {
        self.stretch().offset + offset as u64
    }

    fn accept(&mut self, step: Step) -> usize {
        if let What::Key { shape, expires_at, .. } = step.what {
            self.shared.names.add(shape);
            self.shared.names.any_expires |= expires_at.is_some();
        }
        self.pending.push_back(step);
        if self.pending.len() > PENDING
            && let Some(oldest) = self.pending.pop_front()
        {
            self.commit(oldest);
        }
        step.end
    }

    fn commit(&mut self, step: Step) {
        if let What::SelectDb(db) = step.what {
            self.next_db = Some(Db::Selected(db));
        }
        let runs = &mut *self.shared.runs;
        runs.extend(self.next_db.take().map(|db| Run::new(self.index, step.start, db)));
        runs.last_mut().expect("the first record begins a run").add(step);
    }

    fn settle(&mut self) {
        while let Some(step) = self.pending.pop_front() {
            self.commit(step);
        }
    }

    fn end_mark(&mut self, at: usize, end: usize) -> usize {
        let len = self.stretch().bytes.len();
        if self.search.is_the_end(at) || !self.stretch().proof.is_damaged() {
            self.shared.findings.end = Some(self.absolute(end));
            return len;
        }
        let Some(runs) = self.runs_before_resuming else { return self.bridge(at, at) };
        if end < at + FOOTER_LEN || self.search.chain(end, self.shared.names).is_none() {
            return self.bridge(at, at);
        }
        // What was read since the gap is a dump that somebody stored in a value.
        self.pending.clear();
        self.shared.runs.truncate(runs);
        self.next_db = Some(Db::Unknown);
        let gap_end = self.absolute(end);
        self.shared.findings.gaps.last_mut().expect("there was a gap").bytes.end = gap_end;
        end
    }

    /// Notes the gap around the record at `fault`, which was read up to `reached`. Returns its end.
    fn bridge(&mut self, fault: usize, reached: usize) -> usize {
        let len = self.stretch().bytes.len();
        let hole = self.search.hole_from(fault).filter(|hole| hole.start <= reached);
        let is_cut = reached == len && self.index + 1 == self.stretches.len();
        let edge = hole.as_ref().map(|hole| hole.start).or(is_cut.then_some(len));
        let outline = self.search.records.outline(fault);
        let is_trusted = !self.stretch().proof.is_damaged();
        let is_real = |key: &Outline| {
            is_trusted
                || self.shared.names.knows(key.shape)
                || (key.shape.is_text && edge.is_some())
        };
        let outline = outline.filter(is_real);

        let mut keys = Vec::new();
        let is_at_edge = edge.is_some_and(|edge| edge <= fault + NAME_REACH);
        let begins_here = is_trusted || is_at_edge || outline.is_some();
        let (start, last_true) =
            if begins_here { (fault, fault) } else { self.take_back(fault, &mut keys) };
        self.settle();

        // The length of a string comes first, so a hole inside it leaves its end known.
        let is_around_hole = |key: &Outline| {
            key.shape.value_type == value_type::STRING
                && hole.as_ref().is_some_and(|hole| Some(hole.end) < key.end)
        };
        let stated_end = (outline.as_ref().filter(|key| is_trusted || is_around_hole(key)))
            .and_then(|key| key.end)
            .filter(|&end| is_trusted || self.search.chain(end, self.shared.names).is_some());
        // A name that runs into the hole is not the key's.
        keys.extend(
            outline.map(|key| key.name).filter(|name| !is_at_edge || !name.ends_with(&[0])),
        );
        let end = stated_end.unwrap_or_else(|| {
            let found = self.search.next_chain(last_true + 1, self.shared.names);
            found.map_or(len, |found| self.resume(&found, last_true, &mut keys))
        });
        let kind = match self.search.hole_from(start) {
            Some(hole) if hole.start < end => GapKind::Zeros,
            _ if is_cut && end == len => GapKind::Cut,
            _ => GapKind::Unreadable,
        };
        self.note_gap(start..end, kind, keys);
        self.next_db = Some(if stated_end.is_some() { Db::Same } else { Db::Unknown });
        end
    }

    /// Gives up the records before `fault`, back to a key that is like others. That one was read
    /// from its true start, but its end may be damaged. Returns where that starts, and where the last
    /// named key does: from there on, damaged lengths may have led over whole keys.
    fn take_back(&mut self, fault: usize, keys: &mut Vec<Vec<u8>>) -> (usize, usize) {
        let (mut start, mut last_true) = (fault, fault);
        while let Some(step) = self.pending.pop_back() {
            start = step.start;
            if keys.is_empty() {
                last_true = step.start;
            }
            let Some(shape) = step.shape() else { continue };
            self.shared.names.remove(shape);
            if shape.is_text || self.shared.names.knows(shape) {
                keys.splice(..0, self.name_at(start));
            }
            if self.shared.names.knows(shape) || keys.len() == 2 {
                break;
            }
        }
        (start, last_true)
    }

    /// Where to go on: at the chain's first record, or after it if that may touch the damage.
    fn resume(&self, found: &Found, fault: usize, keys: &mut Vec<Vec<u8>>) -> usize {
        let first = found.chain[0];
        if let Some(stranger) = found.stranger {
            keys.extend(self.name_at(stranger));
            return first.start;
        }
        let What::Key { shape, expires_at, .. } = first.what else { return first.start };
        let has_hole_after =
            |offset| self.search.hole_from(offset).is_some_and(|hole| hole.start < first.start);
        let has_expiry = |step: &Step| matches!(step.what, What::Key { expires_at: Some(_), .. });
        let follows_opcode = (first.start.checked_sub(EXPIRY_LEN))
            .is_some_and(|at| self.stretch().bytes[at] == opcode::EXPIRY_MS);
        let may_have_lost_expiry = expires_at.is_none()
            && (self.shared.names.any_expires || found.chain.iter().any(has_expiry))
            && (follows_opcode || has_hole_after(first.start.saturating_sub(EXPIRY_REACH)));
        if has_hole_after(fault) && shape.is_text && !may_have_lost_expiry {
            return first.start;
        }
        keys.extend(self.name_at(first.start));
        first.end
    }

    fn name_at(&self, start: usize) -> Option<Vec<u8>> {
        self.search.records.outline(start).map(|key| key.name)
    }

    fn note_gap(&mut self, bytes: Range<usize>, kind: GapKind, keys: Vec<Vec<u8>>) {
        let bytes = self.absolute(bytes.start)..self.absolute(bytes.end);
        let gaps = &mut self.shared.findings.gaps;
        match gaps.last_mut() {
            Some(last) if last.bytes.end == bytes.start && last.kind == kind => {
                last.bytes.end = bytes.end;
                last.keys.extend(keys);
            }
            _ => gaps.push(Gap { bytes, kind, keys }),
        }
        self.runs_before_resuming = Some(self.shared.runs.len());
    }

    /// The block sum that begins `next` says which database was selected before it.
    fn state_last_db(&mut self, next: &Stretch<'_>, first_run: usize) {
        let end = self.stretch().bytes.len();
        if let (Some(run), Some(sum)) = (self.shared.runs[first_run..].last_mut(), next.sum)
            && (run.db, run.bytes.end) == (Db::Unknown, end)
        {
            run.db = Db::Stated(sum.db);
        }
    }

    /// For a stretch whose checksum fails though all of it can be read.
    fn leave_out_all(&mut self, first_run: usize) {
        let len = self.stretch().bytes.len();
        let runs = &mut self.shared.runs[first_run..];
        if runs.iter().all(|run| run.keys == 0 && !run.has_functions) {
            return;
        }
        runs.iter_mut().for_each(|run| run.is_kept = false);
        let mut at = runs[0].bytes.start;
        if self.stretch().proof == Proof::BadFile {
            return self.note_gap(0..len, GapKind::Unlocated, Vec::new());
        }
        let mut keys = Vec::new();
        while at < len
            && let Ok(step) = self.search.records.read(at)
        {
            keys.extend(step.shape().and_then(|_| self.name_at(at)));
            at = step.end;
        }
        self.note_gap(0..len, GapKind::BlockSum, keys);
    }
}
