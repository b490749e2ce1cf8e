//! The library's node, with the log for its storage.

use std::collections::VecDeque;
use std::mem;

use amber_aof::{EntryId, MemberLog};
use amber_persist::{Dataset, EffectOffset, Keeper, Mode, Ticket};
use amber_time::Uptime;
use bytes::Bytes;
use fastrand::Rng;
use raft::eraftpb::{ConfChange, Entry, HardState, Message, MessageType};
use raft::{Config, RaftState, RawNode, SnapshotStatus, StateRole};

use crate::MemberId;
use crate::backlog::{Backlog, content_of, id_of};
use crate::lease::{Lease, Promise, to_micros};
use crate::record::{Record, SnapshotPoint};
use crate::roster::{Roster, Seat};
use crate::timing::{TICKS_PER_HEARTBEAT, TICKS_PER_TIMEOUT, Timing};
use crate::wire::{Body, Envelope, RaftMessage};

const MAX_MESSAGE_BYTES: u64 = 1 << 20;
const MAX_MESSAGES_IN_FLIGHT: usize = 64;
/// With so much that it has yet to write or to apply, a follower takes no more entries.
const MAX_UNAPPLIED_BYTES: usize = 64 << 20;
/// Members stand for election so many ticks apart, in the roster's order, so votes seldom split.
const TICKS_BETWEEN_CANDIDATES: usize = 4;
const MAX_REMEMBERED_PROPOSALS: usize = 4096;

/// A `Ready` of the library that waits for the disk.
struct Unstored {
    number: u64,
    ticket: Ticket,
    has_entries: bool,
    messages: Vec<Message>,
}

pub(crate) struct Consensus {
    node: RawNode<Backlog>,
    record: Record,
    timing: Timing,
    unstored: VecDeque<Unstored>,
    last_ticket: Ticket,
    /// That of the last record with a new term or vote.
    vote_ticket: Ticket,
    outbox: Vec<Message>,
    promise: Promise,
    lease: Lease,
    /// The term whose entries the data's effects become.
    serving_term: Option<u64>,
    has_stopped_serving: bool,
    is_removed: bool,
    /// The index of recent proposals, and where their effects end. The first stands for all before.
    proposals: VecDeque<(u64, EffectOffset)>,
    unapplied_bytes: usize,
    /// Every member has the entries up to here.
    common: u64,
    /// The committed entries up to here have been searched for changes of members.
    searched: u64,
    /// The commit index that the last heartbeat has told.
    told_commit: u64,
    /// When an entry was last settled, or none was waiting.
    moved_at: Uptime,
    rng: Rng,
}

impl Consensus {
    /// All of `record` and `log` is stored, or is queued before whatever follows.
    pub(crate) fn new(
        record: Record,
        log: MemberLog,
        timing: Timing,
        seed: u64,
        now: Uptime,
    ) -> Self {
        let config = Config {
            id: record.member,
            election_tick: TICKS_PER_TIMEOUT,
            heartbeat_tick: TICKS_PER_HEARTBEAT,
            applied: log.commit,
            max_size_per_msg: MAX_MESSAGE_BYTES,
            max_inflight_msgs: MAX_MESSAGES_IN_FLIGHT,
            check_quorum: true,
            pre_vote: true,
            // The next entry tells it, or else the next tick.
            skip_bcast_commit: true,
            ..Config::default()
        };
        let hard_state = HardState {
            term: record.term,
            vote: record.vote,
            commit: log.commit,
            ..HardState::default()
        };
        let unapplied_bytes = log.uncommitted().map(|entry| entry.content.len()).sum();
        let backlog = Backlog::new(log, RaftState::new(hard_state, record.roster.conf_state()));
        let logger = slog::Logger::root(slog::Discard, slog::o!());
        Self {
            node: RawNode::new(&config, backlog, &logger)
                .expect("the settings and the roster are valid"),
            record,
            timing,
            unstored: VecDeque::new(),
            last_ticket: Ticket::default(),
            vote_ticket: Ticket::default(),
            outbox: Vec::new(),
            promise: Promise::at_start(timing, now),
            lease: Lease::default(),
            serving_term: None,
            has_stopped_serving: false,
            is_removed: false,
            proposals: VecDeque::new(),
            unapplied_bytes,
            common: 0,
            searched: 0,
            told_commit: 0,
            moved_at: now,
            rng: Rng::with_seed(seed),
        }
    }
}

/// Questions.
impl Consensus {
    pub(crate) fn record(&self) -> &Record {
        &self.record
    }

    pub(crate) fn roster(&self) -> &Roster {
        &self.record.roster
    }

    pub(crate) fn term(&self) -> u64 {
        self.node.raft.term
    }

    pub(crate) fn last(&self) -> EntryId {
        self.node.store().last()
    }

    pub(crate) fn commit(&self) -> u64 {
        self.node.raft.raft_log.committed
    }

    /// Up to here the entries are committed, and synced on this member.
    pub(crate) fn settled(&self) -> u64 {
        self.node.raft.raft_log.applied
    }

    pub(crate) fn leader(&self) -> Option<&Seat> {
        self.roster().seat(self.node.raft.leader_id)
    }

    pub(crate) fn is_leader(&self) -> bool {
        self.node.raft.state == StateRole::Leader
    }

    pub(crate) fn is_serving(&self) -> bool {
        self.serving_term.is_some()
    }

    /// It has started, or heard from a leader, within the last time-out.
    pub(crate) fn is_bound_by_promise(&self, now: Uptime) -> bool {
        self.promise.binds(now)
    }

    pub(crate) fn is_removed(&self) -> bool {
        self.is_removed
    }

    pub(crate) fn is_transferring(&self) -> bool {
        self.node.raft.lead_transferee.is_some()
    }

    pub(crate) fn lease_end(&self) -> Option<Uptime> {
        self.lease.end(self.record.member, self.serving_term?, self.roster())
    }

    /// On a leader: how far a member has synced its log.
    pub(crate) fn matched(&self, member: MemberId) -> Option<u64> {
        let progress = self.node.raft.prs().get(member).filter(|_| self.is_leader())?;
        Some(progress.matched)
    }

    /// How many other members have synced the effects up to `offset`.
    pub(crate) fn count_holding(&self, offset: EffectOffset) -> usize {
        let place = self.proposals.partition_point(|(_, end)| *end < offset);
        let Some(&(index, _)) = self.proposals.get(place) else { return 0 };
        let others = self.roster().seats().iter().filter(|seat| seat.id != self.record.member);
        others.filter(|seat| self.matched(seat.id) >= Some(index)).count()
    }

    pub(crate) fn has_entry(&self, id: EntryId) -> bool {
        id.index <= self.commit() || self.node.raft.raft_log.match_term(id.index, id.term)
    }

    pub(crate) fn backlog_bytes(&self) -> usize {
        self.node.store().bytes()
    }

    /// A leader is ready once its data has an entry of its own term, and so all before that.
    pub(crate) fn can_serve(&self, keeper: &Keeper) -> bool {
        let is_current = keeper.applied().term == self.term() && keeper.applied() == self.last();
        self.is_leader()
            && !self.is_serving()
            && is_current
            && self.lease.end(self.record.member, self.term(), self.roster()).is_some()
    }

    pub(crate) fn can_change_roster(&self) -> bool {
        self.is_serving() && !self.is_transferring() && !self.node.raft.has_pending_conf()
    }

    /// Whether a message shows that this log was once longer than it is.
    pub(crate) fn has_gone_backwards(&self, envelope: &Envelope) -> bool {
        // A later leader may have discarded what an earlier one has seen here.
        envelope.term >= self.term() && envelope.seen > self.last().index
    }

    /// An envelope for a member, which tells it what this one knows of it.
    pub(crate) fn envelope(
        &self,
        to: MemberId,
        settled_there: u64,
        databases: usize,
        body: Body,
        now: Uptime,
    ) -> Envelope {
        Envelope {
            group: self.record.group,
            from: self.record.member,
            to,
            term: self.term(),
            seen: settled_there.max(self.matched(to).unwrap_or(0)),
            common: self.common,
            sent_at: to_micros(now),
            lease_until: self.promise.lease_for(to, self.term()),
            databases,
            body,
        }
    }
}

/// What happens. Each of these must be followed by [`Self::settle`].
impl Consensus {
    pub(crate) fn tick(&mut self, now: Uptime) {
        if self.is_leader() {
            return self.tick_as_leader(now);
        }
        self.moved_at = now;
        // The library draws this from a generator that no seed reaches.
        let rank =
            self.roster().voters().position(|seat| seat.id == self.record.member).unwrap_or(0);
        let ticks = TICKS_PER_TIMEOUT + 1 + rank * TICKS_BETWEEN_CANDIDATES + self.rng.usize(..3);
        self.node.raft.set_randomized_election_timeout(ticks);
        let is_due = self.node.raft.election_elapsed >= TICKS_PER_TIMEOUT;
        if !is_due || (!self.promise.binds(now) && self.has_synced_entries()) {
            self.node.tick();
        }
    }

    fn tick_as_leader(&mut self, now: Uptime) {
        let was_transferring = self.is_transferring();
        self.node.tick();
        if self.settled() == self.last().index {
            self.moved_at = now;
        }
        if now - self.moved_at > self.timing.longest_stall() {
            self.step_down("its entries are not being synced, here or by a majority");
        } else if was_transferring && !self.is_transferring() {
            self.step_down("the member that it has handed over to has not taken over");
        } else if mem::replace(&mut self.told_commit, self.node.raft.raft_log.committed)
            < self.commit()
        {
            self.node.ping();
        }
    }

    pub(crate) fn step_down(&mut self, cause: &str) {
        if self.is_leader() {
            tracing::warn!("This member gives up the lead, as {cause}");
            self.node.raft.become_follower(self.term(), raft::INVALID_ID);
        }
    }

    /// For the only voter, whose log is synced.
    pub(crate) fn campaign(&mut self) {
        if self.has_synced_entries() {
            self.node.campaign().expect("a campaign is never refused");
        }
    }

    /// Tells whether the message is from the leader.
    pub(crate) fn receive(
        &mut self,
        envelope: &Envelope,
        message: RaftMessage,
        now: Uptime,
    ) -> bool {
        let Some(message) = message.into_message(envelope.from, envelope.to) else { return false };
        let (from, term, kind) = (message.from, message.term, message.msg_type);
        if self.is_leader() && envelope.term == self.term() && self.roster().seat(from).is_some() {
            self.lease.note_grant(from, envelope.term, envelope.lease_until);
        }
        // The library refuses answers from those who are no longer members.
        if !self.can_take(&message, now) || self.node.step(message).is_err() {
            return false;
        }
        let is_leaders = matches!(kind, MessageType::MsgAppend | MessageType::MsgHeartbeat);
        let is_from_leader = is_leaders && term == self.term() && self.node.raft.leader_id == from;
        if is_from_leader {
            self.promise = Promise::new(from, term, envelope.sent_at, self.timing, now);
            self.common = envelope.common;
        }
        is_from_leader
    }

    /// Raft survives the loss of any message. Some of these would make the library panic.
    fn can_take(&self, message: &Message, now: Uptime) -> bool {
        let last_index = self.last().index;
        match message.msg_type {
            _ if message.from == self.record.member => false,
            MessageType::MsgRequestVote | MessageType::MsgRequestPreVote => {
                message.context == raft::CAMPAIGN_TRANSFER || !self.promise.binds(now)
            }
            MessageType::MsgRequestVoteResponse
            | MessageType::MsgRequestPreVoteResponse
            | MessageType::MsgTimeoutNow => self.has_synced_entries(),
            MessageType::MsgHeartbeat => message.commit <= last_index || message.term < self.term(),
            MessageType::MsgAppendResponse => message.index.max(message.reject_hint) <= last_index,
            _ => self.unapplied_bytes <= MAX_UNAPPLIED_BYTES || message.entries.is_empty(),
        }
    }

    /// The library's own count takes an entry for synced that has since been replaced and put back.
    fn has_synced_entries(&self) -> bool {
        !self.unstored.iter().any(|ready| ready.has_entries)
            && self.node.raft.raft_log.persisted == self.last().index
    }

    pub(crate) fn note_unreachable(&mut self, member: MemberId) {
        self.node.report_unreachable(member);
    }

    /// For a leader that [can serve](Self::can_serve).
    pub(crate) fn serve(&mut self, keeper: &mut Keeper, data: &mut dyn Dataset) {
        let end = keeper.collect(data);
        keeper.lead(data);
        self.serving_term = Some(self.term());
        self.proposals = [(self.last().index, end)].into();
    }

    /// For a leader that [can change it](Self::can_change_roster). It differs in one member.
    pub(crate) fn propose_roster(&mut self, next: &Roster) {
        let [change]: [ConfChange; 1] =
            next.changes_since(self.roster()).try_into().expect("one member changes at a time");
        self.node.propose_conf_change(next.to_entry(), change).expect("this member leads");
    }

    pub(crate) fn transfer_to(&mut self, member: MemberId) {
        self.lease.give_up(self.term());
        self.node.transfer_leader(member);
    }

    /// Makes this member the only one of a new group, in which its whole log counts.
    pub(crate) fn go_on_alone(&mut self, group: u64, keeper: &mut Keeper) {
        let own = self.roster().seat(self.record.member).expect("a member is in its roster");
        let alone = Roster::new(vec![Seat { is_voter: true, ..own.clone() }]);
        self.node.raft.become_follower(self.term(), raft::INVALID_ID);
        self.record.group = group;
        self.adopt_roster(alone, self.last().index.max(self.record.roster_index), keeper);
        self.campaign();
    }

    /// For a member whose data has only committed entries. A new leader may be unable to commit
    /// another until some member has this snapshot.
    pub(crate) fn applied_point(&self, keeper: &Keeper) -> SnapshotPoint {
        self.point_at(keeper.applied(), self.roster().clone())
    }

    fn point_at(&self, last: EntryId, roster: Roster) -> SnapshotPoint {
        let roster_index = last.index.max(self.record.roster_index);
        SnapshotPoint { group: self.record.group, last, roster_index, roster }
    }

    /// For a leader that serves. Makes entries of all the effects that the keeper has, and returns
    /// the last. A change of members after it is left out, as the gate does not wait for that.
    pub(crate) fn proposed_point(
        &mut self,
        keeper: &mut Keeper,
        now: Uptime,
    ) -> Option<SnapshotPoint> {
        while self.propose_effects(keeper, true) {
            self.settle(keeper, now);
        }
        let (last_proposal, _) = *self.proposals.back()?;
        let index = last_proposal.max(self.commit());
        let unsettled = self.node.store().after(self.commit().max(self.record.roster_index));
        let pending = unsettled.rev().filter(|entry| entry.index <= index).find_map(roster_in);
        let roster = pending.unwrap_or_else(|| self.roster().clone());
        let point = self.point_at(self.node.store().id_at(index), roster);
        (self.is_serving() && !self.is_transferring()).then_some(point)
    }
}

/// The data's side.
impl Consensus {
    /// Whether it has done so since the last call.
    pub(crate) fn take_stop_of_service(&mut self) -> bool {
        mem::take(&mut self.has_stopped_serving)
    }

    pub(crate) fn stop_serving(&mut self, keeper: &mut Keeper) {
        if self.serving_term.take().is_some() {
            keeper.stop_leading();
            self.has_stopped_serving = true;
            self.proposals.clear();
            self.count_unapplied(keeper);
        }
    }

    fn applicable(&self, keeper: &Keeper) -> impl Iterator<Item = &Entry> {
        // A log that is being written anew counts as synced only once it has a base with them.
        let ready = if keeper.mode() == Mode::On { self.settled() } else { self.commit() };
        let limit = ready.min(keeper.apply_limit().unwrap_or(u64::MAX));
        let entries = self.node.store().after(keeper.applied().index);
        entries.take_while(move |entry| entry.index <= limit)
    }

    pub(crate) fn has_applicable(&self, keeper: &Keeper) -> bool {
        self.applicable(keeper).next().is_some()
    }

    /// The contents of the next committed entries, until they take `max_bytes`.
    pub(crate) fn take_applicable(&mut self, keeper: &mut Keeper, max_bytes: usize) -> Vec<Bytes> {
        let mut contents = Vec::new();
        let mut applied = keeper.applied();
        let mut bytes = 0;
        for entry in self.applicable(keeper) {
            if bytes >= max_bytes {
                break;
            }
            applied = id_of(entry);
            bytes += content_of(entry).len();
            contents.push(content_of(entry).clone());
        }
        keeper.note_applied(applied);
        self.unapplied_bytes = self.unapplied_bytes.saturating_sub(bytes);
        contents
    }

    fn count_unapplied(&mut self, keeper: &Keeper) {
        let unapplied = self.node.store().after(keeper.applied().index);
        self.unapplied_bytes = unapplied.map(|entry| content_of(entry).len()).sum();
    }

    /// Forgets the entries that every member has, and older ones beyond `max_bytes`.
    pub(crate) fn trim_backlog(&mut self, keeper: &Keeper, max_bytes: usize) {
        let matched = self.roster().seats().iter().filter_map(|seat| self.matched(seat.id));
        self.common = matched.min().unwrap_or(self.common);
        let limit = self.settled().min(keeper.applied().index);
        self.node.mut_store().trim(self.common, max_bytes, limit);
    }
}

/// The library's side.
impl Consensus {
    /// Does all that the last event, and the keeper's progress, have made due.
    pub(crate) fn settle(&mut self, keeper: &mut Keeper, now: Uptime) {
        while !self.is_removed {
            self.note_stored(keeper);
            if self.serving_term.is_some_and(|term| term != self.term() || !self.is_leader()) {
                self.stop_serving(keeper);
            }
            if self.node.has_ready() {
                self.take_ready(keeper, now);
                continue;
            }
            if self.adopt_committed_rosters(keeper) {
                continue;
            }
            keeper.note_commit(self.node.store().id_at(self.commit()), self.settled());
            if !self.propose_effects(keeper, false) {
                break;
            }
        }
    }

    /// The messages that may be sent, each with its recipient.
    pub(crate) fn take_outbox(&mut self) -> Vec<(MemberId, Body)> {
        let mut bodies = Vec::new();
        for message in mem::take(&mut self.outbox) {
            let body = match message.snapshot.as_ref() {
                Some(snapshot) => {
                    // The library then asks that member again and again how far it has come.
                    self.node.report_snapshot(message.to, SnapshotStatus::Finish);
                    self.invitation(snapshot.get_metadata().index)
                }
                None => RaftMessage::of(&message).map(Body::Raft),
            };
            bodies.extend(body.map(|body| (message.to, body)));
        }
        bodies
    }

    pub(crate) fn invitation(&self, index: u64) -> Option<Body> {
        let own = self.roster().seat(self.record.member).filter(|_| self.is_leader())?;
        Some(Body::Invitation { source: own.address.to_string(), index })
    }

    fn note_stored(&mut self, keeper: &Keeper) {
        while let Some(stored) = self.unstored.pop_front_if(|ready| is_stored(ready.ticket, keeper))
        {
            self.node.on_persist_ready(stored.number);
            self.outbox.extend(stored.messages);
        }
    }

    fn propose_effects(&mut self, keeper: &mut Keeper, is_urgent: bool) -> bool {
        if !self.is_serving() || self.is_transferring() {
            return false;
        }
        let Some((commands, end)) = keeper.take_proposal(is_urgent) else { return false };
        self.node.propose(Vec::new(), commands).expect("this member leads");
        if self.proposals.len() == MAX_REMEMBERED_PROPOSALS {
            self.proposals.pop_front();
        }
        self.proposals.push_back((self.node.raft.raft_log.last_index(), end));
        true
    }

    fn take_ready(&mut self, keeper: &mut Keeper, now: Uptime) {
        let mut ready = self.node.ready();
        let raft = &self.node.raft;
        if raft.term != self.record.term || raft.vote != self.record.vote {
            self.record.term = raft.term;
            self.record.vote = raft.vote;
            self.keep_record(keeper);
            self.vote_ticket = self.last_ticket;
        }
        let has_entries = !ready.entries().is_empty();
        for entry in ready.take_entries() {
            self.append(entry, keeper);
        }
        // A leader sends while it syncs. A heartbeat's answer vouches for no entry either.
        let is_heartbeat =
            |message: &Message| message.msg_type == MessageType::MsgHeartbeatResponse;
        let mut messages = ready.take_persisted_messages();
        let mut early = ready.take_messages();
        early.extend(messages.extract_if(.., |message| is_heartbeat(message)));
        match is_stored(self.vote_ticket, keeper) {
            true => self.outbox.append(&mut early),
            false => messages.append(&mut early),
        }
        self.unstored.push_back(Unstored {
            number: ready.number(),
            ticket: self.last_ticket,
            has_entries,
            messages,
        });
        let committed = ready.take_committed_entries();
        self.node.advance_append_async(ready);
        if let Some(last) = committed.last() {
            self.node.advance_apply_to(last.index);
            self.moved_at = now;
        }
    }

    /// Tells whether there were any.
    fn adopt_committed_rosters(&mut self, keeper: &mut Keeper) -> bool {
        let commit = self.commit();
        let from = mem::replace(&mut self.searched, commit).max(self.record.roster_index);
        let new = self.node.store().after(from).take_while(|entry| entry.index <= commit);
        let rosters =
            Vec::from_iter(new.filter_map(|entry| Some((roster_in(entry)?, entry.index))));
        let has_any = !rosters.is_empty();
        rosters.into_iter().for_each(|(roster, index)| self.adopt_roster(roster, index, keeper));
        has_any
    }

    fn append(&mut self, entry: Entry, keeper: &mut Keeper) {
        let replaces = entry.index <= self.last().index;
        if replaces {
            keeper.discard_after(self.node.store().id_at(entry.index - 1));
        }
        self.last_ticket = keeper.append_entry(id_of(&entry), content_of(&entry), self.commit());
        if !self.is_serving() {
            self.unapplied_bytes += content_of(&entry).len();
        }
        self.node.mut_store().push(entry);
        if replaces {
            self.count_unapplied(keeper);
        }
    }

    fn adopt_roster(&mut self, roster: Roster, index: u64, keeper: &mut Keeper) {
        self.is_removed |= roster.seat(self.record.member).is_none();
        if self.is_removed {
            return;
        }
        for change in roster.changes_since(self.roster()) {
            self.node.apply_conf_change(&change).expect("each step leaves a voter");
        }
        tracing::info!(
            "The group's members are now: {}",
            Vec::from_iter(roster.lines()).join(", ")
        );
        self.record.roster = roster;
        self.record.roster_index = index;
        self.keep_record(keeper);
    }

    fn keep_record(&mut self, keeper: &mut Keeper) {
        self.last_ticket = keeper.keep_record(self.record.to_string());
    }
}

/// The first ticket stands for nothing, so it needs no log that is on.
fn is_stored(ticket: Ticket, keeper: &Keeper) -> bool {
    ticket == Ticket::default() || keeper.has_stored(ticket)
}

fn roster_in(entry: &Entry) -> Option<Roster> {
    Some(content_of(entry))
        .filter(|content| Roster::is_entry(content))
        .and_then(|content| Roster::of_entry(content))
}
