//! The state of a log that is a group's Raft log: who fills it, and how far it is committed.

use std::collections::VecDeque;

use amber_aof::{EntryId, EntryPlace, MemberLog, MemberMark, SegmentId};
use amber_resp::write_command;

use crate::EffectOffset;

/// Effects join a proposal that waits, until it has this size.
const FULL_PROPOSAL: usize = 1 << 20;
/// With so many entries not committed, effects gather for a larger one.
const MAX_IN_FLIGHT: usize = 2;
const SELECT: &[u8] = b"*2\r\n$6\r\nSELECT\r\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    /// The data's effects only repeat entries that are committed.
    Following,
    /// The data's effects are to become entries.
    Leading,
    /// It has stopped leading, and the data may not know yet.
    Deposed { has_lost_effects: bool },
}

/// What waits for the effects before it to become entries.
pub(super) enum Staged {
    Proposal { commands: Vec<u8>, end: EffectOffset },
    Cut(SegmentId),
    DumpCut,
}

pub(crate) struct Entries {
    member: u64,
    role: Role,
    /// The last that was queued.
    last: EntryId,
    /// The index of the last that was written.
    written: u64,
    commit: u64,
    /// The highest commit index that a written frame tells.
    recorded_commit: u64,
    /// Up to here the entries are committed, and synced on this member.
    settled: u64,
    /// Up to here the entries are in the data, and committed.
    applied: EntryId,
    staged: VecDeque<Staged>,
    /// The index of each proposal that is not committed, and where its effects end.
    in_flight: VecDeque<(u64, EffectOffset)>,
    released: EffectOffset,
    /// Those of the written entries that may yet be discarded, or that follow a dump's cut.
    places: VecDeque<EntryPlace>,
    /// The index of the entry before the last cut.
    cut: u64,
}

impl Entries {
    /// For data that has the committed part of `log`, and whose effects end at `released`.
    pub(crate) fn new(log: &MemberLog, released: EffectOffset) -> Self {
        let committed = log.entries.iter().rfind(|entry| entry.id.index <= log.commit);
        Self {
            member: log.member,
            role: Role::Following,
            last: log.last(),
            written: log.last().index,
            commit: log.commit,
            recorded_commit: log.commit,
            settled: log.commit,
            applied: committed.map_or(log.before, |entry| entry.id),
            staged: VecDeque::new(),
            in_flight: VecDeque::new(),
            released,
            places: log.uncommitted().map(|entry| entry.place).collect(),
            cut: 0,
        }
    }

    pub(crate) fn last(&self) -> EntryId {
        self.last
    }

    pub(crate) fn applied(&self) -> EntryId {
        self.applied
    }

    pub(crate) fn released(&self) -> EffectOffset {
        self.released
    }

    pub(crate) fn is_leading(&self) -> bool {
        self.role == Role::Leading
    }

    pub(crate) fn is_deposed(&self) -> bool {
        matches!(self.role, Role::Deposed { .. })
    }

    /// The data has changes that may never be committed.
    pub(crate) fn has_lost_effects(&self) -> bool {
        self.role == Role::Deposed { has_lost_effects: true }
    }

    pub(crate) fn has_uncommitted_effects(&self) -> bool {
        !self.staged.is_empty() || !self.in_flight.is_empty()
    }

    /// Whether a base that is written now would have exactly the entries before the last cut.
    pub(crate) fn is_data_at_cut(&self) -> bool {
        self.is_leading() || self.applied.index == self.cut
    }

    pub(crate) fn cut(&self) -> u64 {
        self.cut
    }

    /// Whether the entries before the last cut may go to the archive.
    pub(crate) fn is_cut_committed(&self) -> bool {
        let is_staged = self.staged.iter().any(|staged| matches!(staged, Staged::Cut(_)));
        !is_staged && self.cut <= self.commit
    }

    pub(super) fn is_settled(&self, index: u64) -> bool {
        index <= self.settled
    }

    /// The entry that the data ends with, once nothing is staged.
    pub(super) fn index_of_data(&self) -> u64 {
        if self.is_leading() { self.last.index } else { self.applied.index }
    }

    pub(super) fn staged_bytes(&self) -> usize {
        let size = |staged: &Staged| match staged {
            Staged::Proposal { commands, .. } => commands.capacity(),
            _ => 0,
        };
        self.staged.iter().map(size).sum()
    }

    /// For a segment that follows the entries queued so far.
    pub(super) fn mark(&self) -> MemberMark {
        MemberMark {
            member: self.member,
            after: self.last,
            commit: self.commit.min(self.last.index),
        }
    }

    /// A commit index that no frame tells yet.
    pub(super) fn unrecorded_commit(&self) -> Option<u64> {
        Some(self.mark().commit).filter(|commit| *commit > self.recorded_commit)
    }

    pub(crate) fn lead(&mut self) {
        self.role = Role::Leading;
    }

    pub(crate) fn stop_leading(&mut self) {
        let is_proposal = |staged: &Staged| matches!(staged, Staged::Proposal { .. });
        let has_lost_effects = !self.in_flight.is_empty() || self.staged.iter().any(is_proposal);
        self.role = Role::Deposed { has_lost_effects };
        self.staged.clear();
        self.in_flight.clear();
    }

    pub(crate) fn follow(&mut self) {
        self.role = Role::Following;
    }

    /// `db` is selected before the `commands`.
    pub(super) fn take_effects(&mut self, commands: &[u8], db: u32, end: EffectOffset) {
        match self.role {
            Role::Following => self.released = end,
            _ if commands.is_empty() => {}
            Role::Leading => self.stage_effects(commands, db, end),
            Role::Deposed { .. } => self.role = Role::Deposed { has_lost_effects: true },
        }
    }

    fn stage_effects(&mut self, new: &[u8], db: u32, new_end: EffectOffset) {
        if let Some(Staged::Proposal { commands, end }) = self.staged.back_mut()
            && commands.len() + new.len() <= FULL_PROPOSAL
        {
            commands.extend_from_slice(new);
            *end = new_end;
            return;
        }
        // On any member, an entry may be the first of a file.
        let mut commands = Vec::with_capacity(2 * SELECT.len() + new.len());
        if !new.starts_with(SELECT) {
            write_command(&mut commands, &["SELECT", &db.to_string()]);
        }
        commands.extend_from_slice(new);
        self.staged.push_back(Staged::Proposal { commands, end: new_end });
    }

    pub(super) fn stage(&mut self, cut: Staged) {
        if let Staged::DumpCut = cut {
            // That one is of a dump which was given up.
            self.staged.retain(|staged| !matches!(staged, Staged::DumpCut));
        }
        self.staged.push_back(cut);
    }

    /// A cut whose effects have all become entries.
    pub(super) fn next_cut(&mut self) -> Option<Staged> {
        let cut = self.staged.pop_front_if(|staged| !matches!(staged, Staged::Proposal { .. }))?;
        if let Staged::Cut(_) = cut {
            self.cut = self.last.index;
        }
        Some(cut)
    }

    /// The commands that are to be the next entry, and where their effects end.
    pub(crate) fn take_proposal(&mut self, is_urgent: bool) -> Option<(Vec<u8>, EffectOffset)> {
        let may_gather = !is_urgent && self.staged.len() == 1;
        if may_gather && self.in_flight.len() >= MAX_IN_FLIGHT {
            return None;
        }
        let Staged::Proposal { commands, end } = self.staged.pop_front()? else {
            unreachable!("a cut is queued as soon as it is the first")
        };
        self.in_flight.push_back((self.last.index + 1, end));
        Some((commands, end))
    }

    /// Returns where its effects end, if it is a proposal of this member.
    pub(super) fn note_queued(&mut self, id: EntryId) -> Option<EffectOffset> {
        self.last = id;
        self.in_flight.back().filter(|(index, _)| *index == id.index).map(|(_, end)| *end)
    }

    /// The entries after `last` are queued to be discarded.
    pub(super) fn note_rewound(&mut self, last: EntryId) {
        self.last = last;
    }

    pub(super) fn note_written(&mut self, place: EntryPlace) {
        self.written = place.index;
        self.places.push_back(place);
    }

    pub(super) fn note_recorded(&mut self, commit: u64) {
        self.recorded_commit = self.recorded_commit.max(commit);
    }

    /// A segment with this mark has been opened.
    pub(super) fn note_opened(&mut self, mark: MemberMark) {
        self.written = mark.after.index;
        self.recorded_commit = mark.commit;
        self.places.retain(|place| place.index <= mark.after.index);
    }

    /// `commit` is the last entry that a majority has synced.
    pub(crate) fn note_commit(&mut self, commit: EntryId, settled: u64) {
        self.commit = commit.index;
        self.settled = settled;
        if self.is_leading() {
            self.applied = commit;
        }
        while let Some((_, end)) = self.in_flight.pop_front_if(|(index, _)| *index <= commit.index)
        {
            self.released = end;
        }
        let past = self.settled.min(self.applied.index);
        while self.places.pop_front_if(|place| place.index <= past).is_some() {}
    }

    pub(crate) fn note_applied(&mut self, applied: EntryId) {
        self.applied = applied;
    }

    pub(super) fn is_written(&self, index: u64) -> bool {
        index <= self.written
    }

    pub(super) fn place_after(&self, index: u64) -> Option<EntryPlace> {
        self.places.iter().find(|place| place.index > index).copied()
    }
}
