//! Commit, reply release and rotation.

mod copy;
mod entries;
mod member;
mod segment;
mod stamps;

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use amber_aof::{EntryPlace, MemberMark, SegmentId};
use amber_disk::DiskError;
use amber_resp::{Identity, Position};
use amber_time::{Now, Uptime};

use crate::EffectOffset;
use crate::folder::LogFolder;
use crate::job::{DiskJob, Failure, JobResult};
use crate::{Dataset, Settings, SyncPolicy, Taken};
pub(crate) use copy::{Commit, EffectCopy};
pub(crate) use entries::Entries;
use entries::Staged;
pub use member::Ticket;
use member::Tickets;
pub(crate) use member::{Branched, MemberStep};
use segment::{Batch, Heading, Room};
pub(crate) use segment::{Segment, Write, Written};
pub use stamps::ClockSteps;
pub(crate) use stamps::Stamps;

/// Under `everysec` a sync starts when a write is this old, so that it ends within the second.
const SYNC_AFTER: Duration = Duration::from_millis(900);
/// It also starts once so many bytes are unsynced, as every reply waits for the sync at a cut.
const SYNC_AFTER_BYTES: u64 = 8 << 20;
/// Under `everysec` replies wait while an unsynced write is older than this.
const HOLD_AFTER: Duration = Duration::from_secs(2);
/// After this long without writes, an empty frame records the last sync.
const CONFIRM_AFTER: Duration = Duration::from_secs(1);
/// After this long without entries, an empty frame records the commit index.
const RECORD_COMMIT_AFTER: Duration = Duration::from_millis(5);
const RETRY_AFTER: Duration = Duration::from_millis(100);
/// A buffer that one large value has stretched beyond this is not kept.
const MAX_SPARE: usize = 4 << 20;

enum Item {
    Batch(Batch),
    /// What follows goes to a new segment: the next of this log, or, if none is open, the first of a new one.
    Cut(SegmentId, Option<MemberMark>),
    /// With a member's commit index.
    Close(Option<u64>),
    /// A close of a log whose files are harmed, which vouches for nothing.
    Abandon,
    /// Unlike a cut it cannot be given up, so it is tried until it succeeds.
    Step(MemberStep),
}

/// Why new writes are refused.
pub(crate) struct Trouble {
    pub(crate) cause: Arc<str>,
    /// Effects that were already applied could not be written either.
    pub(crate) stuck: bool,
    since: Uptime,
}

/// The cut of a dump, in the stream of effects and in the log.
#[derive(Clone, Copy)]
struct DumpCut {
    offset: EffectOffset,
    /// The segment, and where its last commands before the cut end, as far as they are written.
    place: Option<(SegmentId, u64)>,
    /// In a member's log: the last entry that the dump has, once that is known.
    index: Option<u64>,
}

/// A sync under way.
struct Syncing {
    offset: EffectOffset,
    segment_len: u64,
    oldest_write: Option<Uptime>,
    ticket: Ticket,
}

#[derive(Default)]
pub(crate) struct Log {
    segment: Option<Segment>,
    queue: VecDeque<Item>,
    writing: bool,
    syncing: Option<Syncing>,
    /// A cut or a close is under way.
    switching: bool,
    written: EffectOffset,
    pub(crate) synced: EffectOffset,
    pub(crate) released: EffectOffset,
    /// Syncs are made, whatever the policy, until this offset is synced.
    sync_wanted: EffectOffset,
    /// A frame has told an identity, and no sync has begun since.
    has_unsynced_identity: bool,
    /// When the first write was made that no sync, finished or under way, covers.
    dirty_since: Option<Uptime>,
    last_write: Uptime,
    pub(crate) stamps: Stamps,
    /// The database that is selected after the last effect.
    db: u32,
    /// Whether the log wants the effects.
    is_recording: bool,
    copy: Option<EffectCopy>,
    /// The data records them only because there is a copy, or was one.
    records_for_copy: bool,
    /// The last that was queued since the last cut.
    pub(crate) position: Option<Position>,
    pub(crate) trouble: Option<Trouble>,
    /// The size of the log's files but the live segment.
    pub(crate) closed_size: u64,
    /// How many writes have had their replies held for a slow sync under `everysec`.
    pub(crate) delays: u64,
    dump_cut: Option<DumpCut>,
    /// `Some` while it is a group's Raft log.
    entries: Option<Entries>,
    tickets: Tickets,
    /// An entry was dropped as the open log is about to close. Nothing may follow the gap.
    lacks_entry: bool,
    spare: Vec<u8>,
    scratch: Vec<u8>,
    /// The memory of the buffers that the write under way has taken.
    lent_bytes: usize,
}

impl Log {
    pub(crate) fn new(segment: Segment, closed_size: u64, stamps: Stamps) -> Self {
        Self { segment: Some(segment), closed_size, stamps, ..Self::default() }
    }

    pub(crate) fn record_effects(&mut self, data: &mut dyn Dataset, on: bool) {
        self.is_recording = on;
        self.records_for_copy = !on && self.copy.is_some();
        data.record_effects(on || self.records_for_copy);
    }

    /// Has the effects from here on copied, also while the log is off. All before are collected.
    pub(crate) fn begin_copy(&mut self, data: &mut dyn Dataset) {
        self.copy = Some(EffectCopy::new(self.db));
        if !self.is_recording {
            self.record_effects(data, false);
        }
    }

    pub(crate) fn copy_mut(&mut self) -> Option<&mut EffectCopy> {
        self.copy.as_mut()
    }

    pub(crate) fn copied_bytes(&self) -> usize {
        self.copy.as_ref().map_or(0, EffectCopy::bytes)
    }

    pub(crate) fn end_copy(&mut self) {
        self.copy = None;
    }

    pub(crate) fn records_for_copy(&self) -> bool {
        self.records_for_copy
    }

    pub(crate) fn records_in_vain(&self) -> bool {
        self.records_for_copy && self.copy.is_none()
    }

    pub(crate) fn stop_recording_in_vain(&mut self, data: &mut dyn Dataset) {
        self.collect(data);
        self.record_effects(data, self.is_recording);
    }

    /// Queues the effects recorded so far, and returns their end. A new position is queued even
    /// without any.
    pub(crate) fn collect(&mut self, data: &mut dyn Dataset) -> EffectOffset {
        self.spare.clear();
        let Taken { first_db: db, last_db, end, position } = data.take_effects(&mut self.spare);
        if let Some(copy) = self.copy.as_mut().filter(|_| !self.spare.is_empty()) {
            copy.push(&self.spare, last_db);
        }
        if self.entries.is_some() {
            self.db = last_db;
            self.stage_effects(db, end);
            return end;
        }
        // A rewrite with the log off keeps a segment open, which the writes meanwhile need not reach.
        let position = position.filter(|_| self.is_recording);
        let has_moved = mem::replace(&mut self.position, position) != position;
        if !self.spare.is_empty() || has_moved {
            self.db = last_db;
            if let Some(Item::Batch(last @ Batch { heading: None, .. })) = self.queue.back_mut()
                && self.dump_cut.is_none_or(|cut| cut.offset != last.end)
            {
                last.commands.extend_from_slice(&self.spare);
                last.end = end;
                last.position = position;
                self.spare.clear();
                self.spare.shrink_to(MAX_SPARE);
            } else {
                let commands = mem::take(&mut self.spare);
                let batch = Batch { commands, db, end, position, ..Batch::default() };
                self.queue.push_back(Item::Batch(batch));
            }
        }
        end
    }

    /// Queues a frame that tells the identity. It is synced whatever the policy.
    pub(crate) fn tell_identity(&mut self, identity: Identity, data: &mut dyn Dataset) {
        let end = self.collect(data);
        if self.is_recording {
            let Self { db, position, .. } = *self;
            let batch =
                Batch { db, end, position, identity: Some(identity.into()), ..Batch::default() };
            self.queue.push_back(Item::Batch(batch));
        }
    }

    /// Nothing is queued or under way, and no identity waits for its sync.
    pub(crate) fn is_idle(&self) -> bool {
        let is_busy = self.writing || self.switching || self.is_syncing();
        !is_busy && self.queue.is_empty() && !self.has_unsynced_identity
    }

    fn recycle(&mut self, buffer: Vec<u8>) {
        if (self.spare.capacity()..=MAX_SPARE).contains(&buffer.capacity()) {
            self.spare = buffer;
        }
    }

    pub(crate) fn cut(&mut self, next: SegmentId) {
        match self.entries {
            Some(_) => self.stage_cut(Staged::Cut(next)),
            None => self.queue.push_back(Item::Cut(next, None)),
        }
        self.position = None;
    }

    pub(crate) fn close(&mut self) {
        let commit = self.entries.as_ref().and_then(Entries::unrecorded_commit);
        self.queue.push_back(Item::Close(commit));
    }

    pub(crate) fn abandon(&mut self) {
        self.queue.push_back(Item::Abandon);
    }

    /// Has a frame end at `offset`, the end of all that is queued.
    pub(crate) fn mark_dump_cut(&mut self, offset: EffectOffset) {
        self.dump_cut = Some(DumpCut { offset, place: None, index: None });
        self.stage_cut(Staged::DumpCut);
        self.follow_dump_cut();
    }

    fn follow_dump_cut(&mut self) {
        if self.entries.is_some() {
            self.follow_dump_cut_among_entries();
        } else if let Some(cut) = self.dump_cut.as_mut().filter(|cut| self.written <= cut.offset) {
            cut.place = self.segment.as_ref().map(|segment| (segment.id, segment.commands_end));
        }
    }

    /// Whether a crash can take back nothing that the dump has.
    pub(crate) fn has_secured_dump_cut(&self) -> bool {
        self.dump_cut.is_some_and(|cut| match &self.entries {
            Some(entries) => cut.index.is_some_and(|index| entries.is_settled(index)),
            None => self.synced >= cut.offset,
        })
    }

    /// The segment and the offset in it of the dump's cut, once the log is synced that far.
    pub(crate) fn place_of_dump_cut(&self) -> Option<(SegmentId, u64)> {
        self.dump_cut?.place
    }

    /// No write of ours is changing the segment, or has failed to.
    pub(crate) fn is_still(&self) -> bool {
        !self.writing && !self.switching && self.trouble.is_none()
    }

    pub(crate) fn want_synced(&mut self, offset: EffectOffset) {
        self.sync_wanted = self.sync_wanted.max(offset);
    }

    pub(crate) fn segment(&self) -> Option<&Segment> {
        self.segment.as_ref()
    }

    /// A new base and the live segment are now the whole log.
    pub(crate) fn rebased(&mut self, base_size: u64) {
        self.closed_size = base_size;
        if let Some(segment) = &mut self.segment {
            segment.listed = true;
        }
    }

    pub(crate) fn size(&self) -> u64 {
        self.closed_size + self.segment.as_ref().map_or(0, |segment| segment.len)
    }

    pub(crate) fn queued_bytes(&self) -> usize {
        self.queue.iter().filter_map(Item::batch).map(|batch| batch.commands.len()).sum()
    }

    pub(crate) fn buffer_bytes(&self) -> usize {
        let queued = self.queue.iter().filter_map(Item::batch).map(|batch| &batch.commands);
        let held: usize = queued.chain([&self.spare, &self.scratch]).map(Vec::capacity).sum();
        let staged = self.entries.as_ref().map_or(0, Entries::staged_bytes);
        held + staged + self.lent_bytes + self.copied_bytes()
    }

    pub(crate) fn has_queued(&self) -> bool {
        !self.queue.is_empty()
    }

    pub(crate) fn is_syncing(&self) -> bool {
        self.syncing.is_some()
    }

    pub(crate) fn unsynced_since(&self) -> Option<Uptime> {
        self.syncing.as_ref().and_then(|sync| sync.oldest_write).or(self.dirty_since)
    }

    pub(crate) fn unsynced_bytes(&self) -> u64 {
        self.unsynced_since().map_or(0, |_| self.written.bytes_since(self.synced))
    }

    pub(crate) fn is_stuck(&self) -> bool {
        self.trouble.as_ref().is_some_and(|trouble| trouble.stuck)
    }

    /// No cut or close is queued or under way.
    pub(crate) fn is_settled(&self) -> bool {
        !self.switching && self.queue.iter().all(|item| item.batch().is_some())
    }

    /// Writes what is queued. With `idle_work`, also an empty frame or a new try at reserving space.
    pub(crate) fn next_write(
        &mut self,
        settings: &Settings,
        now: Now,
        idle_work: bool,
    ) -> Option<DiskJob> {
        if let Some(copy) = &mut self.copy {
            copy.stamp(now);
        }
        if self.writing || self.switching {
            return None;
        }
        self.drop_unwritable();
        let time_ms = self.stamps.stamp(now);
        let mut batch = self.next_batch(now, idle_work)?;
        let segment = self.segment.as_mut()?;
        if batch.heading.is_none() {
            let step_ms = self.stamps.take_step();
            batch.heading = Some(Heading { time_ms, synced: segment.synced, step_ms });
            if settings.timestamps {
                segment.add_timestamp(&mut batch.commands, time_ms);
            }
        }
        let segment = segment.clone();
        self.writing = true;
        self.lent_bytes = batch.commands.capacity() + self.scratch.capacity();
        Some(DiskJob::write(Write {
            segment,
            batch,
            headroom: settings.headroom,
            zero_fill: if settings.sync == SyncPolicy::Always { settings.zero_fill } else { 0 },
            scratch: mem::take(&mut self.scratch),
        }))
    }

    fn next_batch(&mut self, now: Now, idle_work: bool) -> Option<Batch> {
        let segment = self.segment.as_ref()?;
        let waited = |since, delay| now.uptime - since >= delay;
        let may_retry = self.trouble.as_ref().is_some_and(|t| waited(t.since, RETRY_AFTER));
        if self.is_stuck() && !may_retry {
            return None;
        }
        if let Some(Item::Batch(batch)) = self.queue.pop_front_if(|item| item.batch().is_some()) {
            return Some(batch);
        }
        let is_idle = self.queue.is_empty();
        let confirms = is_idle && segment.can_confirm() && waited(self.last_write, CONFIRM_AFTER);
        let commit = self.entries.as_ref().filter(|_| is_idle).and_then(Entries::unrecorded_commit);
        let records_commit = commit.is_some() && waited(self.last_write, RECORD_COMMIT_AFTER);
        let is_due = match self.trouble {
            Some(_) => is_idle && may_retry,
            None => confirms || records_commit || self.stamps.has_unrecorded_step(),
        };
        let empty = || Batch { db: self.db, end: self.written, commit, ..Batch::default() };
        (idle_work && is_due).then(empty)
    }

    /// Nothing is promised for effects while no log is open, or when one that cannot take them is
    /// being turned off.
    fn drop_unwritable(&mut self) {
        let closing =
            || self.queue.iter().any(|item| matches!(item, Item::Close(_) | Item::Abandon));
        if self.segment.is_none() || self.lacks_entry || (self.is_stuck() && closing()) {
            loop {
                if self.drop_needless_step() || self.drop_cut_after_gap() {
                    continue;
                }
                let Some(Item::Batch(batch)) = self.queue.front() else { break };
                self.lacks_entry |= batch.entry.is_some() && self.segment.is_some();
                self.released = batch.end;
                // The base of the next log has it, or else no log ever counts as having it.
                self.tickets.note_written(batch.entry.map(|(_, ticket)| ticket));
                self.stamps.owe_step(batch.step_ms());
                // A sync or a cut of an open log must not vouch for what it never got.
                if self.segment.is_none() {
                    self.written = batch.end;
                }
                self.queue.pop_front();
            }
        }
    }

    /// Its segment would claim to follow an entry that the log lacks. Its rewrite is given up already.
    fn drop_cut_after_gap(&mut self) -> bool {
        self.lacks_entry && self.queue.pop_front_if(|item| matches!(item, Item::Cut(..))).is_some()
    }

    pub(crate) fn finish_write(&mut self, written: Written, policy: SyncPolicy, now: Now) {
        let Written { write: Write { segment: copy, batch, scratch, .. }, result, shortage } =
            written;
        self.writing = false;
        self.scratch = scratch;
        self.lent_bytes = 0;
        let segment = self.segment.as_mut().expect("a segment stays open while it is written");
        segment.room = copy.room;
        segment.max_size = copy.max_size;
        let has_commands = !batch.commands.is_empty();
        match result {
            Ok(end) => {
                if let Some(entries) = &mut self.entries {
                    let Segment { id, len: offset, commands_end, .. } = *segment;
                    if let Some((entry, _)) = batch.entry {
                        let index = entry.index;
                        entries.note_written(EntryPlace {
                            index,
                            segment: id,
                            offset,
                            commands_end,
                        });
                    }
                    entries.note_recorded(batch.commit.unwrap_or(0));
                }
                self.tickets.note_written(batch.entry.map(|(_, ticket)| ticket));
                if let Some(end) = end {
                    if has_commands {
                        segment.unconfirmed = Some(end);
                    } else if copy.can_confirm() {
                        segment.unconfirmed = None;
                    }
                    segment.len = end;
                }
                if has_commands {
                    segment.commands_end = segment.len;
                    self.written = self.written.max(batch.end);
                    self.recycle(batch.commands);
                }
                if has_commands || batch.entry.is_some() {
                    self.last_write = now.uptime;
                    self.follow_dump_cut();
                    self.dirty_since.get_or_insert(now.uptime);
                }
                if batch.identity.is_some() {
                    self.has_unsynced_identity = true;
                    self.dirty_since.get_or_insert(now.uptime);
                }
                self.set_trouble(shortage, false, now);
                self.release(policy, now);
                self.delays +=
                    u64::from(policy == SyncPolicy::EverySecond && self.released < self.written);
            }
            Err(error) => {
                let is_owed = has_commands || batch.identity.is_some() || batch.entry.is_some();
                if is_owed {
                    self.queue.push_front(Item::Batch(batch));
                } else {
                    self.stamps.owe_step(batch.step_ms());
                }
                self.set_trouble(Some(error), is_owed, now);
            }
        }
    }

    fn set_trouble(&mut self, error: Option<DiskError>, stuck: bool, now: Now) {
        match (&self.trouble, &error) {
            (None, Some(error)) => tracing::warn!(
                "Writes are refused until the log can take them: {error}. Free some space or mend \
                 the disk, and they resume by themselves"
            ),
            (Some(_), None) => tracing::warn!("The log takes writes again"),
            _ => {}
        }
        self.trouble = error.map(|error| Trouble {
            cause: error.cause.to_string().into(),
            stuck,
            since: now.uptime,
        });
    }

    pub(crate) fn release(&mut self, policy: SyncPolicy, now: Now) {
        let oldest_write = self.unsynced_since();
        let waits_for_sync = match policy {
            SyncPolicy::Always => true,
            SyncPolicy::EverySecond => oldest_write.is_some_and(|at| now.uptime - at > HOLD_AFTER),
            SyncPolicy::Never => false,
        };
        self.released = self.released.max(if waits_for_sync { self.synced } else { self.written });
    }

    pub(crate) fn next_sync(&mut self, policy: SyncPolicy, now: Now) -> Option<DiskJob> {
        let (segment, dirty_since) = (self.segment.as_ref()?, self.dirty_since?);
        let due = match policy {
            _ if self.sync_wanted > self.synced || self.has_unsynced_identity => true,
            SyncPolicy::Always => true,
            SyncPolicy::EverySecond => {
                now.uptime - dirty_since >= SYNC_AFTER
                    || segment.len - segment.synced >= SYNC_AFTER_BYTES
            }
            SyncPolicy::Never => false,
        };
        // Entries are written one by one, and one sync is to cover all that have come.
        let is_entry_next =
            matches!(self.queue.front(), Some(Item::Batch(Batch { entry: Some(_), .. })));
        let gathers =
            is_entry_next && !self.is_stuck() && segment.len - segment.synced < SYNC_AFTER_BYTES;
        if !due || gathers || self.syncing.is_some() || self.switching {
            return None;
        }
        let oldest_write = self.dirty_since.take();
        self.has_unsynced_identity = false;
        let (segment_len, ticket) = (segment.len, self.tickets.written());
        self.syncing = Some(Syncing { offset: self.written, segment_len, oldest_write, ticket });
        Some(DiskJob::sync(segment.file.clone()))
    }

    pub(crate) fn finish_sync(&mut self) {
        let sync = self.syncing.take().expect("a sync was under way");
        let segment = self.segment.as_mut().expect("a segment stays open while it is synced");
        self.synced = self.synced.max(sync.offset);
        self.tickets.note_stored(sync.ticket);
        segment.synced = sync.segment_len;
    }

    /// The cut or the close that all earlier effects have made way for.
    pub(crate) fn next_switch(&mut self, folder: &Arc<LogFolder>, now: Now) -> Option<DiskJob> {
        if self.writing
            || self.syncing.is_some()
            || self.switching
            || self.queue.front()?.batch().is_some()
        {
            return None;
        }
        let time_ms = self.stamps.stamp(now);
        if let Some(Item::Step(step)) = self.queue.front() {
            return self.begin_step(step.clone(), folder, time_ms, now);
        }
        let item = self.queue.pop_front()?;
        // A closing frame records a step. A new log has no earlier frame to have stepped from.
        let goes_on = matches!(item, Item::Cut(..)) && self.segment.is_some();
        let step_ms = if goes_on { None } else { self.stamps.take_step() };
        let folder = folder.clone();
        let old = self.segment.clone();
        let db = self.db;
        // A log that was stuck may still have entries that were to be discarded.
        let commit =
            if let (Item::Close(commit), false) = (&item, self.is_stuck() || self.lacks_entry) {
                *commit
            } else {
                None
            };
        self.switching = true;
        Some(match (item, old) {
            (Item::Cut(id, mark), Some(old)) => DiskJob::new(move || {
                JobResult::Opened(
                    id,
                    old.finish().and_then(|last| folder.continue_in(id, last, time_ms, mark)),
                )
            }),
            (Item::Cut(id, mark), None) => DiskJob::new(move || {
                JobResult::Opened(
                    id,
                    folder.draft_segment(id, time_ms, mark).map_err(Failure::Harmless),
                )
            }),
            (Item::Abandon, old) => DiskJob::new(move || {
                // Whatever of it still reaches the disk may help, if the new log never does.
                if let Some(Err(error)) = old.map(|old| old.close(time_ms, step_ms, db, commit)) {
                    tracing::warn!("The harmed log could not be closed: {error}");
                }
                folder.abandon();
                JobResult::Abandoned
            }),
            (_, old) => DiskJob::new(move || {
                JobResult::Closed(match old {
                    Some(old) if old.listed => {
                        old.close(time_ms, step_ms, db, commit).map(|()| folder.note_superseded())
                    }
                    Some(old) => {
                        folder.discard(old.file.path());
                        Ok(())
                    }
                    None => Ok(()),
                })
            }),
        })
    }

    /// With `None` the cut has failed, and the old segment goes on.
    pub(crate) fn finish_cut(&mut self, next: Option<Segment>) {
        self.switching = false;
        if let Some(next) = next {
            self.closed_size = self.size();
            self.change_entries(|entries| next.mark.map(|mark| entries.note_opened(mark)));
            self.segment = Some(next);
            self.tickets.note_stored(self.tickets.written());
            self.synced = self.written;
            self.dirty_since = None;
            self.has_unsynced_identity = false;
        } else if let Some(old) = &mut self.segment {
            old.room = Room::default();
        }
    }

    pub(crate) fn finish_close(&mut self) {
        if !self.is_stuck() && self.segment.as_ref().is_some_and(|segment| segment.listed) {
            self.synced = self.written;
        }
        self.forget_segment();
    }

    /// The end of a close that vouches for nothing.
    pub(crate) fn forget_segment(&mut self) {
        self.closed_size = self.size();
        self.written = self.written.max(self.released);
        self.released = self.written;
        self.segment = None;
        self.lacks_entry = false;
        self.switching = false;
        self.dirty_since = None;
        self.has_unsynced_identity = false;
        self.trouble = None;
    }
}

impl Item {
    fn batch(&self) -> Option<&Batch> {
        if let Self::Batch(batch) = self { Some(batch) } else { None }
    }
}
