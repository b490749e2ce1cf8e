//! What a group's member asks of its log. `amber-group` makes the decisions.

use std::sync::Arc;

use amber_aof::{EntryId, MemberLog, SegmentId};
use amber_disk::DiskError;

use super::{Keeper, Mode, SnapshotKind};
use crate::folder::{LogFolder, member};
use crate::log::{Entries, Ticket};
use crate::recovery::load_committed;
use crate::{Dataset, EffectOffset, Loader, NotNow, Refusal};

/// What a start-up has found of a member.
pub struct FoundMember {
    pub log: MemberLog,
    /// The lines that were last given to [`Keeper::keep_record`].
    pub record: Option<String>,
}

/// Loads the committed part of the log again. It needs no lock.
#[must_use]
pub struct LogReload(Arc<LogFolder>);

impl LogReload {
    /// `data` is empty. `None` if the log is no longer a member's.
    pub fn run(self, data: &mut dyn Loader) -> Result<Option<MemberLog>, Refusal> {
        load_committed(&self.0, data)
    }
}

/// Becoming a member, and ceasing to be one.
impl Keeper {
    /// `None` unless the log is a member's. To be called once, after the start-up.
    pub fn take_found_member(&mut self) -> Result<Option<FoundMember>, DiskError> {
        let Some(log) = self.found_member_log.take() else { return Ok(None) };
        let record = member::read(&*self.folder.disk, &self.folder.data_folder)?;
        Ok(Some(FoundMember { log, record }))
    }

    pub(crate) fn note_found_member(&mut self, log: MemberLog) {
        self.found_member_log = Some(log);
    }

    /// The data has the committed part of `log`, and so will the files from the next segment on.
    /// Nothing may be queued that belongs to an earlier membership.
    pub fn resume_member(&mut self, log: &MemberLog) {
        self.log.resume_member(log);
    }

    /// Makes the log as it is the beginning of a new group's.
    pub fn found_member(&mut self, log: &MemberLog) {
        // Its cut is at no entry.
        self.postpone(SnapshotKind::Save);
        self.resume_member(log);
        self.begin_branch(None);
    }

    /// Takes the entries that the data lacks off the log, which is then nobody's Raft log.
    pub fn end_member(&mut self) {
        let Some(applied) = self.log.entries().map(Entries::applied) else { return };
        self.discard_after(applied);
        self.postpone_rewrite();
        let next = SegmentId::new(self.draw_id());
        self.log.end_member(next);
    }

    /// Takes the entries after `last` off the log, if there are any.
    pub fn discard_after(&mut self, last: EntryId) {
        if self.log.entries().is_some_and(|entries| entries.last().index > last.index) {
            self.begin_branch(Some(last));
        }
    }

    fn begin_branch(&mut self, after: Option<EntryId>) {
        // Its base would belong before a segment that is no longer the last.
        self.postpone_rewrite();
        let next = SegmentId::new(self.draw_id());
        self.log.branch(after, next);
    }

    fn postpone_rewrite(&mut self) {
        if self.is_running(SnapshotKind::Rewrite) && !self.is_writing_backup_base() {
            self.postpone(SnapshotKind::Rewrite);
        }
    }
}

/// The stable storage of Raft. Each thing is stored after all that was queued before it.
impl Keeper {
    pub fn keep_record(&mut self, lines: String) -> Ticket {
        self.log.keep_record(lines)
    }

    /// `commit` is the commit index of the log that has this entry.
    pub fn append_entry(&mut self, id: EntryId, content: &[u8], commit: u64) -> Ticket {
        self.log.append_entry(id, content, commit)
    }

    /// Whether all up to `ticket` would survive a power cut.
    pub fn has_stored(&self, ticket: Ticket) -> bool {
        self.mode == Mode::On && self.log.has_stored(ticket)
    }

    /// Whether all that was queued is done and synced.
    pub fn is_at_rest(&self) -> bool {
        self.log.is_idle() && self.log.unsynced_since().is_none()
    }

    /// `commit` is the last entry that a majority has synced. The record of each change of members
    /// up to there is queued. Up to `settled` this member has synced them too.
    pub fn note_commit(&mut self, commit: EntryId, settled: u64) {
        self.log.note_commit(commit, settled);
    }
}

/// The data, and the entries in it.
impl Keeper {
    /// The last committed entry that the data has.
    pub fn applied(&self) -> EntryId {
        self.log.entries().map(Entries::applied).unwrap_or_default()
    }

    /// The data is to have the entries up to this one by the end of this hold of its lock.
    pub fn note_applied(&mut self, applied: EntryId) {
        self.log.change_entries(|entries| entries.note_applied(applied));
    }

    /// A follower's base has exactly the entries before its cut, so no later one may be applied
    /// until its child is forked.
    pub fn apply_limit(&self) -> Option<u64> {
        self.log.entries().filter(|_| self.has_unforked_base()).map(Entries::cut)
    }

    /// The effects from here on are proposals. The data has every entry that has commands.
    pub fn lead(&mut self, data: &mut dyn Dataset) {
        self.collect(data);
        self.log.change_entries(Entries::lead);
    }

    /// The commands that are to be the next entry, and where their effects end. Unless `is_urgent`,
    /// they wait for more while earlier entries are on their way.
    pub fn take_proposal(&mut self, is_urgent: bool) -> Option<(Vec<u8>, EffectOffset)> {
        self.log.change_entries(|entries| entries.take_proposal(is_urgent)).flatten()
    }

    pub fn has_uncommitted_effects(&self) -> bool {
        self.log.entries().is_some_and(Entries::has_uncommitted_effects)
    }

    /// No more effects become entries, and no more replies are released until [`Self::follow`] or
    /// [`Self::resume_member`].
    pub fn stop_leading(&mut self) {
        for kind in [SnapshotKind::Save, SnapshotKind::Rewrite] {
            self.postpone(kind);
            self.fail_in_foreground(kind, NotNow::Deposed);
        }
        self.log.change_entries(Entries::stop_leading);
    }

    /// Ends a leader's time, and tells whether the data has only committed writes. If not, it must
    /// be loaded again.
    pub fn follow(&mut self, data: &mut dyn Dataset) -> bool {
        self.collect(data);
        if self.log.entries().is_some_and(Entries::has_lost_effects) {
            self.break_backup("the server has stopped leading its group");
            return false;
        }
        self.log.change_entries(Entries::follow);
        true
    }

    /// `None` while files may yet come or go. The keeper must be given nothing more to store.
    pub fn reload(&self) -> Option<LogReload> {
        (self.is_at_rest() && !self.is_busy()).then(|| LogReload(self.folder.clone()))
    }

    /// Whether the log is sound as far as is known, and was given this as its last entry.
    pub fn has_log_until(&self, last: EntryId) -> bool {
        self.mode == Mode::On && self.log.entries().is_some_and(|entries| entries.last() == last)
    }

    /// Refuses a member's snapshot that could not wait for its entries to be committed.
    pub(super) fn require_committable(
        &self,
        kind: SnapshotKind,
        in_background: bool,
    ) -> Result<(), NotNow> {
        let Some(entries) = self.log.entries() else { return Ok(()) };
        let can_wait = match kind {
            SnapshotKind::Save => self.mode == Mode::On,
            SnapshotKind::Rewrite => {
                in_background || entries.is_leading() || entries.applied() == entries.last()
            }
        };
        if can_wait { Ok(()) } else { Err(NotNow::Uncommitted) }
    }

    /// Whether snapshots are refused, as the data may have writes that the group has not.
    pub(crate) fn is_deposed(&self) -> bool {
        self.log.entries().is_some_and(Entries::is_deposed)
    }
}
