//! What a group's member puts into the log's queue: entries, its record, and changes of direction.

use std::sync::Arc;

use amber_aof::{EntryId, EntryPlace, MemberLog, MemberMark, Predecessor, SegmentId};
use amber_disk::DiskError;
use amber_time::Now;

use super::{Batch, Entries, Item, Log, MAX_SPARE, RETRY_AFTER, Segment, Staged};
use crate::EffectOffset;
use crate::folder::{LogFolder, member};
use crate::job::{DiskJob, Failure, JobResult};

/// Stands for an entry or a record, and for all that was queued before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

#[derive(Default)]
pub(super) struct Tickets {
    issued: Ticket,
    written: Ticket,
    stored: Ticket,
}

impl Tickets {
    fn issue(&mut self) -> Ticket {
        self.issued.0 += 1;
        self.issued
    }

    pub(super) fn written(&self) -> Ticket {
        self.written
    }

    pub(super) fn note_written(&mut self, ticket: Option<Ticket>) {
        self.written = ticket.unwrap_or(self.written);
    }

    pub(super) fn note_stored(&mut self, ticket: Ticket) {
        self.stored = self.stored.max(ticket);
    }
}

#[derive(Clone)]
pub(crate) enum MemberStep {
    Record(String, Ticket),
    /// A new segment, which follows the entry `after`, or else the whole log.
    Branch {
        after: Option<u64>,
        next: SegmentId,
        mark: Option<MemberMark>,
    },
}

pub(crate) struct Branched {
    segment: Segment,
    closed_size: u64,
}

impl Log {
    pub(crate) fn entries(&self) -> Option<&Entries> {
        self.entries.as_ref()
    }

    pub(crate) fn change_entries<T>(
        &mut self,
        change: impl FnOnce(&mut Entries) -> T,
    ) -> Option<T> {
        self.entries.as_mut().map(change)
    }

    pub(crate) fn resume_member(&mut self, log: &MemberLog) {
        let released = self.entries.as_ref().map_or(self.released, Entries::released);
        self.entries = Some(Entries::new(log, released));
        self.position = None;
    }

    pub(crate) fn end_member(&mut self, next: SegmentId) {
        // Its entries' places are needed until all that is queued has been discarded.
        self.change_entries(Entries::follow);
        self.queue.push_back(Item::Step(MemberStep::Branch { after: None, next, mark: None }));
    }

    pub(crate) fn branch(&mut self, after: Option<EntryId>, next: SegmentId) {
        let Some(entries) = &mut self.entries else { return };
        entries.note_rewound(after.unwrap_or(entries.last()));
        let (after, mark) = (after.map(|id| id.index), Some(entries.mark()));
        self.queue.push_back(Item::Step(MemberStep::Branch { after, next, mark }));
    }

    pub(crate) fn keep_record(&mut self, lines: String) -> Ticket {
        let ticket = self.tickets.issue();
        self.queue.push_back(Item::Step(MemberStep::Record(lines, ticket)));
        ticket
    }

    pub(crate) fn append_entry(&mut self, id: EntryId, content: &[u8], commit: u64) -> Ticket {
        let ticket = self.tickets.issue();
        let own_end = self.change_entries(|entries| entries.note_queued(id)).flatten();
        self.queue.push_back(Item::Batch(Batch {
            commands: content.to_vec(),
            end: own_end.unwrap_or(self.written),
            entry: Some((id, ticket)),
            commit: Some(commit.min(id.index)),
            ..Batch::default()
        }));
        self.queue_staged_cuts();
        ticket
    }

    pub(crate) fn note_commit(&mut self, commit: EntryId, settled: u64) {
        self.change_entries(|entries| entries.note_commit(commit, settled));
    }

    pub(crate) fn has_stored(&self, ticket: Ticket) -> bool {
        ticket <= self.tickets.stored
    }

    /// Takes the effects in `spare`, before which `db` is selected.
    pub(super) fn stage_effects(&mut self, db: u32, end: EffectOffset) {
        let Some(entries) = &mut self.entries else { return };
        entries.take_effects(&self.spare, db, end);
        self.spare.clear();
        self.spare.shrink_to(MAX_SPARE);
        // A follower's effects repeat entries that it has synced.
        if !entries.is_leading() && !entries.is_deposed() {
            self.written = end;
            self.synced = end;
        }
    }

    pub(super) fn stage_cut(&mut self, cut: Staged) {
        self.change_entries(|entries| entries.stage(cut));
        self.queue_staged_cuts();
    }

    fn queue_staged_cuts(&mut self) {
        let Some(entries) = &mut self.entries else { return };
        while let Some(cut) = entries.next_cut() {
            match (cut, &mut self.dump_cut) {
                (Staged::Cut(next), _) => {
                    self.queue.push_back(Item::Cut(next, Some(entries.mark())))
                }
                (_, Some(dump_cut)) => dump_cut.index = Some(entries.index_of_data()),
                _ => {}
            }
        }
    }

    pub(super) fn follow_dump_cut_among_entries(&mut self) {
        let (Some(entries), Some(cut)) = (&self.entries, &mut self.dump_cut) else { return };
        if let (Some(index), None) = (cut.index, cut.place)
            && entries.is_written(index)
        {
            let next = entries.place_after(index).map(|next| (next.segment, next.commands_end));
            cut.place = next.or(self.segment.as_ref().map(|live| (live.id, live.commands_end)));
        }
    }

    /// The segments may be about to get shorter, or be so already.
    pub(crate) fn is_branch_next(&self) -> bool {
        matches!(self.queue.front(), Some(Item::Step(step)) if !matches!(step, MemberStep::Record(..)))
    }

    /// `step` is the first in the queue, and stays there until it has succeeded.
    pub(super) fn begin_step(
        &mut self,
        step: MemberStep,
        folder: &Arc<LogFolder>,
        time_ms: u64,
        now: Now,
    ) -> Option<DiskJob> {
        let has_just_failed = |trouble: &super::Trouble| now.uptime - trouble.since < RETRY_AFTER;
        if self.dirty_since.is_some() || self.trouble.as_ref().is_some_and(has_just_failed) {
            return None;
        }
        let (folder, live) = (folder.clone(), self.segment.clone());
        let place_after = |index| self.entries.as_ref()?.place_after(index);
        let from = if let MemberStep::Branch { after, .. } = step {
            after.and_then(place_after)
        } else {
            None
        };
        self.switching = true;
        Some(DiskJob::new(move || {
            JobResult::Stepped(match (step, live) {
                (MemberStep::Record(lines, _), _) => write_record(&folder, &lines).map(|()| None),
                (MemberStep::Branch { next, mark, .. }, Some(live)) => {
                    let last = end_segments(&folder, &live, from);
                    last.and_then(|last| branch(&folder, last, next, time_ms, mark)).map(Some)
                }
                // The log is being written anew, and begins with a mark of its own.
                (_, None) => Ok(None),
            })
        }))
    }

    pub(crate) fn finish_step(&mut self, branched: Option<Branched>, now: Now) {
        self.switching = false;
        if self.is_stuck() {
            self.set_trouble(None, false, now);
        }
        if let Some(Branched { segment, closed_size }) = branched {
            self.finish_cut(Some(segment));
            self.closed_size = closed_size;
        }
        self.pop_step();
    }

    /// A branch means nothing to a log that is given up, and a record nothing to a process that ends.
    pub(super) fn drop_needless_step(&mut self) -> bool {
        let is_step_next = matches!(self.queue.front(), Some(Item::Step(_)));
        if self.is_branch_next() {
            self.pop_step();
        } else if is_step_next && !self.is_recording {
            self.queue.pop_front();
        } else {
            return false;
        }
        true
    }

    fn pop_step(&mut self) {
        match self.queue.pop_front() {
            Some(Item::Step(MemberStep::Record(_, ticket))) => {
                self.tickets.note_written(Some(ticket));
                self.tickets.note_stored(ticket);
            }
            Some(Item::Step(MemberStep::Branch { mark: None, .. })) => {
                self.released = self.entries.take().map_or(self.released, |old| old.released());
            }
            _ => {}
        }
    }

    pub(crate) fn fail_step(&mut self, error: DiskError, now: Now) {
        self.switching = false;
        self.set_trouble(Some(error), true, now);
    }
}

fn write_record(folder: &LogFolder, lines: &str) -> Result<(), Failure> {
    folder.claim.confirm()?;
    Ok(member::write(&*folder.disk, &folder.data_folder, lines)?)
}

/// Ends the log before the entry at `from`, or else with the live segment.
fn end_segments(
    folder: &LogFolder,
    live: &Segment,
    from: Option<EntryPlace>,
) -> Result<Predecessor, Failure> {
    let Some(from) = from else { return live.finish() };
    // An attempt that has failed may have made it shorter.
    if live.file.size()? > live.len {
        live.file.set_len(live.len)?;
    }
    folder.discard_from(from)
}

fn branch(
    folder: &LogFolder,
    last: Predecessor,
    next: SegmentId,
    time_ms: u64,
    mark: Option<MemberMark>,
) -> Result<Branched, Failure> {
    let closed_size = folder.listed_size()?;
    let segment = folder.continue_in(next, last, time_ms, mark)?;
    Ok(Branched { segment, closed_size })
}
