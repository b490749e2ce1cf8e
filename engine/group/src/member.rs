//! A server that has `group-name`: outside a group, or in one.

use std::mem;
use std::time::Duration;

use amber_aof::{EntryId, MemberLog};
use amber_disk::DiskError;
use amber_persist::{Dataset, EffectOffset, FoundMember, Keeper, Mode};
use amber_replication::Address;
use amber_replication::group::{GroupAnswer, GroupRequest, GroupView, Standing};
use amber_time::Uptime;
use bytes::Bytes;
use fastrand::Rng;

use crate::consensus::Consensus;
use crate::duty::{Duty, Holdings};
use crate::errand::{Answers, Errand, Step, Surroundings};
use crate::handover::Handover;
use crate::load::{Load, Loads};
use crate::peers::Peers;
use crate::record::{Record, SnapshotPoint};
use crate::roster::{Roster, Seat};
use crate::succession::Succession;
use crate::timing::{TICKS_PER_HEARTBEAT, Timing};
use crate::wire::{Body, Envelope, Pong};
use crate::{MemberId, takeover, view};

/// What one hold of the lock on the data applies.
const MAX_APPLIED_BYTES: usize = 64 << 10;
/// How much of the entries is kept for a member that is catching up, and for one that is away.
const BACKLOG_FOR_PRESENT: usize = 256 << 20;
const BACKLOG_FOR_ABSENT: usize = 32 << 20;
const NOT_IN_GROUP: &str =
    "ERR This server is in no group. Run GROUP CREATE, or GROUP ADD on a leader";

enum State {
    Outside,
    Active(Box<Consensus>),
    /// It takes no part while its data is replaced, as if it were restarting.
    Suspended(Record),
}

pub struct Member {
    id: MemberId,
    process: u64,
    timing: Timing,
    databases: usize,
    holdings: Holdings,
    state: State,
    peers: Peers,
    loads: Loads,
    handover: Option<Handover>,
    /// With the client that has asked for it.
    errand: Option<(u64, Errand)>,
    answers: Answers,
    outgoing: Vec<(Address, Envelope)>,
    ticks: usize,
    /// `None` if it has heard from none since it started, or has led since.
    heard_leader_at: Option<Uptime>,
    /// The leader's last message came while no answer could reach it, so no entries follow.
    is_unheard: bool,
    succession: Succession,
    /// The data has writes that may never be committed.
    is_spoiled: bool,
    owed: Owed,
    rng: Rng,
}

/// What the data's side has been told, and has yet to be.
struct Owed {
    standing: Standing,
    leader: Option<Address>,
    closing_of_clients: bool,
    /// The entries that are to be applied before the log ends, and the last one's id.
    rest_of_log: Option<(Vec<Bytes>, EntryId)>,
    end_of_log: bool,
    waking: bool,
    /// A client waits for followers to sync its writes.
    is_watched: bool,
}

impl Member {
    /// For a keeper that [`recover`](amber_persist::recover) has just returned.
    pub fn start(
        keeper: &mut Keeper,
        timeout: Duration,
        databases: usize,
        holdings: Holdings,
        seed: u64,
        now: Uptime,
    ) -> Result<Self, DiskError> {
        let (timing, mut rng) = (Timing { timeout }, Rng::with_seed(seed));
        let mut member = Self {
            id: rng.u64(1..),
            process: rng.u64(..),
            timing,
            databases,
            holdings,
            state: State::Outside,
            peers: Peers::new(timing, databases),
            loads: Loads::default(),
            handover: None,
            errand: None,
            answers: Answers::default(),
            outgoing: Vec::new(),
            ticks: 0,
            heard_leader_at: None,
            is_unheard: false,
            succession: Succession::default(),
            is_spoiled: false,
            owed: Owed {
                standing: Standing::Loading,
                leader: None,
                closing_of_clients: false,
                rest_of_log: None,
                end_of_log: false,
                waking: false,
                is_watched: false,
            },
            rng,
        };
        if let Some(FoundMember { log, record }) = keeper.take_found_member()? {
            let fits =
                |record: &Record| record.member == log.member && record.term >= log.last().term;
            match record.as_deref().and_then(Record::parse).filter(fits) {
                Some(record) => member.resume(record, log, now),
                None if record.as_deref() == Some("") => member.leave("it was leaving", keeper),
                None => member.keep_whole_log(log),
            }
        }
        Ok(member)
    }

    fn resume(&mut self, record: Record, log: MemberLog, now: Uptime) {
        self.id = record.member;
        self.is_spoiled = false;
        let consensus = Consensus::new(record, log, self.timing, self.rng.u64(..), now);
        self.state = State::Active(consensus.into());
    }

    /// For a member's log without its record. Writes may have been acknowledged past the commit
    /// index that it tells, and no other member may be left to have them.
    fn keep_whole_log(&mut self, log: MemberLog) {
        tracing::warn!(
            "This server is no longer a member of its group, as amberkv.member is missing or is \
             not that of its log. It applies its whole log"
        );
        let contents = log.uncommitted().map(|entry| Bytes::copy_from_slice(&entry.content));
        self.owed.rest_of_log = Some((contents.collect(), log.last()));
        self.owed.end_of_log = true;
    }

    /// Ends its membership. If it is still wanted, the leader adds it again under its new id.
    fn leave(&mut self, cause: &str, keeper: &mut Keeper) {
        tracing::warn!("This server is no longer a member of its group, as {cause}");
        if let State::Active(mut consensus) = mem::replace(&mut self.state, State::Outside) {
            consensus.stop_serving(keeper);
            self.owed.closing_of_clients |= consensus.take_stop_of_service();
        }
        // Before the log changes: a restart must not bring the old member back with less.
        keeper.keep_record(String::new());
        self.id = self.rng.u64(1..);
        self.handover = None;
        self.heard_leader_at = None;
        self.loads.set_reload_due(false);
        self.owed.end_of_log = true;
    }

    fn consensus(&self) -> Option<&Consensus> {
        if let State::Active(consensus) = &self.state { Some(consensus) } else { None }
    }

    fn record(&self) -> Option<&Record> {
        match &self.state {
            State::Outside => None,
            State::Active(consensus) => Some(consensus.record()),
            State::Suspended(record) => Some(record),
        }
    }
}

/// Questions.
impl Member {
    /// How often [`Self::tick`] is to be called.
    pub fn tick_period(&self) -> Duration {
        self.timing.tick()
    }

    /// Until then no other member can acknowledge a write, and the data has all that were.
    pub fn lease_end(&self) -> Option<Uptime> {
        self.consensus()?.lease_end()
    }

    pub fn backlog_bytes(&self) -> usize {
        self.consensus().map_or(0, Consensus::backlog_bytes)
    }

    /// How many other members have synced the effects up to `offset`. A change is a
    /// [`Duty::WakeWaiters`].
    pub fn count_holding(&mut self, offset: EffectOffset) -> usize {
        self.owed.is_watched = true;
        self.consensus().map_or(0, |consensus| consensus.count_holding(offset))
    }

    pub fn view(&self, keeper: &Keeper, now: Uptime) -> GroupView {
        let own = GroupView {
            own_id: self.id,
            has_quorum: self.has_quorum(now),
            is_fetching: self.loads.is_fetching(),
            timeout: self.timing.timeout,
            trouble: self.trouble(keeper, now),
            ..GroupView::default()
        };
        match self.record() {
            Some(record) => {
                view::of_member(own, record, self.consensus(), &self.peers, keeper, now)
            }
            None => own,
        }
    }

    fn has_quorum(&self, now: Uptime) -> bool {
        let has_heard = self.heard_leader_at.is_some_and(|at| now - at <= self.timing.timeout);
        let knows_leader =
            self.consensus().is_some_and(|it| it.leader().is_some() && !it.is_leader());
        (has_heard && knows_leader) || self.lease_end().is_some_and(|end| now < end)
    }

    fn trouble(&self, keeper: &Keeper, now: Uptime) -> Option<String> {
        let unwritable =
            keeper.progress().trouble.map(|cause| format!("its log cannot be written: {cause}"));
        let unheard = self.failure_to_reach_leader().filter(|_| self.is_unheard);
        let unheard = unheard.map(|cause| format!("it cannot reach the leader: {cause}"));
        unwritable.or(self.loads.trouble(now).map(String::from)).or(unheard)
    }

    fn failure_to_reach_leader(&self) -> Option<&str> {
        self.peers.failure(&self.consensus()?.leader()?.address)
    }

    fn standing(&self, now: Uptime) -> Standing {
        let is_recent = |at: Uptime| now - at <= self.timing.leaderless_reads();
        match &self.state {
            _ if self.is_spoiled => Standing::Loading,
            State::Outside => Standing::Outside,
            State::Active(consensus) if consensus.is_serving() => match self.handover {
                Some(_) => Standing::HandingOver,
                None if consensus.roster().is_forming() => Standing::Forming,
                None => Standing::Leading,
            },
            _ if self.heard_leader_at.is_some_and(is_recent) => Standing::Following,
            _ => Standing::CutOff,
        }
    }

    /// The leader, once it serves or is heard from.
    fn leader(&self) -> Option<&Address> {
        let consensus = self.consensus().filter(|it| it.is_serving() || !it.is_leader())?;
        consensus.leader().map(|seat| &seat.address)
    }
}

/// Time, and the network. Each event must be followed by [`Self::settle`].
impl Member {
    /// Does all that the last event, or the keeper's progress, has made due. To be called before
    /// the keeper's lock is let go.
    pub fn settle(&mut self, keeper: &mut Keeper, now: Uptime) {
        self.settle_consensus(keeper, now);
        if self.handover.is_some() || self.errand.is_some() {
            self.advance_handover(keeper, now);
            self.advance_errand(keeper, now);
            self.settle_consensus(keeper, now);
        }
    }

    /// What is to be sent. Any of it may be lost.
    pub fn take_outgoing(&mut self) -> Vec<(Address, Envelope)> {
        mem::take(&mut self.outgoing)
    }

    pub fn tick(&mut self, keeper: &mut Keeper, now: Uptime) {
        if let State::Active(consensus) = &mut self.state {
            consensus.tick(now);
            let is_present =
                |seat: &Seat| seat.id == self.id || self.peers.answer_of(seat, now).is_some();
            let are_present = consensus.roster().seats().iter().all(is_present);
            consensus.trim_backlog(
                keeper,
                if are_present { BACKLOG_FOR_PRESENT } else { BACKLOG_FOR_ABSENT },
            );
        }
        if self.loads.is_reload_due() && keeper.mode() != Mode::On {
            self.leave("it was deposed while its log was harmed", keeper);
        }
        self.settle_consensus(keeper, now);
        self.tend_roster(now);
        self.ticks += 1;
        if self.ticks.is_multiple_of(TICKS_PER_HEARTBEAT) {
            self.succession.note_heartbeat(self.consensus().map_or(0, Consensus::commit));
            self.ping_all(now);
            self.avoid_leading_with_bad_log(keeper, now);
        }
    }

    /// Returns the answer, which goes back on the same connection.
    pub fn receive(
        &mut self,
        mut envelope: Envelope,
        keeper: &mut Keeper,
        now: Uptime,
    ) -> Option<Pong> {
        let is_of_group = self.record().is_some_and(|record| record.group == envelope.group);
        let is_for_me = envelope.to == self.id;
        if is_of_group
            && is_for_me
            && self.consensus().is_some_and(|it| it.has_gone_backwards(&envelope))
        {
            self.leave("its log has lost entries that it once had", keeper);
            return self.receive(envelope, keeper, now);
        }
        match (mem::replace(&mut envelope.body, Body::HandOver), &mut self.state) {
            (Body::Ping { copy, source }, state) => {
                if is_of_group && copy == Some(self.process) && matches!(state, State::Active(_)) {
                    self.leave("its folder is a copy of another member's", keeper);
                } else if is_of_group && let Ok(source) = Address::parse_joined(source.as_bytes()) {
                    self.peers.note_caller(envelope.from, source, now);
                }
                return Some(self.pong(envelope.from, keeper, now));
            }
            // Whichever had fewer could not apply all the other's writes.
            _ if !is_for_me || envelope.databases != self.databases => {}
            (Body::Invitation { source, index }, state) => {
                let is_needed = match state {
                    State::Outside => self.errand.is_none(),
                    State::Active(consensus) => is_of_group && index > consensus.commit(),
                    State::Suspended(_) => false,
                };
                if let (true, Ok(source)) = (is_needed, Address::parse_joined(source.as_bytes())) {
                    self.loads.want_fetch(source, now);
                }
            }
            (Body::Raft(message), State::Active(consensus)) if is_of_group => {
                if consensus.receive(&envelope, message, now) {
                    self.note_leader(now);
                }
                self.owed.waking |= mem::take(&mut self.owed.is_watched);
            }
            (Body::HandOver, _) if is_of_group => {
                if let Err(refusal) = self.begin_handover(None, None, now) {
                    tracing::warn!("A member has asked for a handover in vain: {refusal}");
                }
            }
            _ => {}
        }
        None
    }

    fn note_leader(&mut self, now: Uptime) {
        self.is_unheard = self.failure_to_reach_leader().is_some();
        if !self.is_unheard {
            self.heard_leader_at = Some(now);
        }
    }

    /// The server at `address` has answered a ping.
    pub fn hear(&mut self, address: Address, pong: Pong, keeper: &mut Keeper, now: Uptime) {
        if let Some(record) = self.consensus().map(Consensus::record) {
            let is_listed =
                record.roster.seat_at(&address).is_some_and(|seat| seat.id == pong.member);
            let is_of_group = pong.group == Some(record.group);
            let is_dropped = pong.asker == self.id && !pong.lists_asker;
            if is_of_group && is_dropped && pong.roster_index > record.roster_index {
                self.leave("it has been removed", keeper);
            } else if is_of_group && is_listed {
                self.peers.note_settled(pong.member, pong.settled);
            } else if is_listed
                // Until it serves, a crash could take back the founding of the group.
                && let Some(leading) = self.consensus().filter(|it| it.is_serving())
                && let Some(invitation) = leading.invitation(0)
            {
                self.send(pong.member, invitation, now);
            }
        }
        self.peers.note_answer(address, pong, now);
    }

    /// A connection to `address` has failed. The cause completes "it cannot be reached: ".
    pub fn note_unreachable(&mut self, address: Address, cause: String) {
        let State::Active(consensus) = &mut self.state else {
            self.peers.note_failure(address, cause);
            return;
        };
        if let Some(id) = consensus.roster().seat_at(&address).map(|seat| seat.id) {
            consensus.note_unreachable(id);
        }
        if self.peers.note_failure(address.clone(), cause.clone()) {
            tracing::warn!("{address} cannot be reached: {cause}");
        }
    }

    fn settle_consensus(&mut self, keeper: &mut Keeper, now: Uptime) {
        let State::Active(consensus) = &mut self.state else { return };
        consensus.settle(keeper, now);
        let (bodies, is_removed) = (consensus.take_outbox(), consensus.is_removed());
        if consensus.take_stop_of_service() {
            tracing::warn!("This member no longer leads its group");
            self.owed.closing_of_clients = true;
            self.handover = None;
            self.errand = None;
        }
        bodies.into_iter().for_each(|(to, body)| self.send(to, body, now));
        if is_removed {
            self.leave("it has been removed", keeper);
        }
    }

    fn send(&mut self, to: MemberId, body: Body, now: Uptime) {
        let Some(consensus) = self.consensus() else { return };
        let listed = consensus.roster().seat(to).map(|seat| &seat.address);
        let Some(address) = listed.or_else(|| self.peers.caller(to)) else { return };
        let envelope = consensus.envelope(to, self.peers.settled(to), self.databases, body, now);
        self.outgoing.push((address.clone(), envelope));
    }

    fn ping_all(&mut self, now: Uptime) {
        let roster = self.consensus().map(|consensus| consensus.roster().clone());
        let of_errand = self.errand.iter().flat_map(|(_, errand)| errand.addresses());
        let mut addresses =
            Vec::from_iter(roster.iter().flat_map(Roster::addresses).chain(of_errand).cloned());
        addresses.sort();
        addresses.dedup();
        self.peers.keep_only(&addresses, roster.as_ref(), now);
        for address in addresses {
            let seat = roster.as_ref().and_then(|roster| roster.seat_at(&address));
            match seat.zip(roster.as_ref()) {
                Some((seat, _)) if seat.id == self.id => {}
                Some((seat, roster)) => {
                    let copy = self.peers.copy_at(&address, roster, (self.id, self.process), now);
                    let source = roster.seat(self.id).map(|own| own.address.to_string());
                    self.send(
                        seat.id,
                        Body::Ping { copy, source: source.unwrap_or_default() },
                        now,
                    );
                }
                None => self.outgoing.push((address, Envelope::ping_from_stranger(self.id))),
            }
        }
    }

    fn pong(&self, asker: MemberId, keeper: &Keeper, now: Uptime) -> Pong {
        let last = self.consensus().map(Consensus::last).unwrap_or_default();
        Pong {
            member: self.id,
            process: self.process,
            asker,
            group: self.record().map(|record| record.group),
            is_founding: self.errand.as_ref().is_some_and(|(_, errand)| errand.is_founding()),
            databases: self.databases,
            has_keys: self.holdings.has_keys,
            data_set: self.holdings.data_set,
            settled: self.consensus().map_or(0, Consensus::settled),
            last_term: last.term,
            last_index: last.index,
            roster_index: self.record().map_or(0, |record| record.roster_index),
            lists_asker: self.record().is_some_and(|record| record.roster.seat(asker).is_some()),
            trouble: self.trouble(keeper, now),
        }
    }

    fn tend_roster(&mut self, now: Uptime) {
        if let State::Active(consensus) = &mut self.state
            && consensus.can_change_roster()
            && self.handover.is_none()
            && let Some(next) = self.succession.next_roster(consensus, &self.peers, now)
        {
            consensus.propose_roster(&next);
        }
    }

    fn avoid_leading_with_bad_log(&mut self, keeper: &Keeper, now: Uptime) {
        let State::Active(consensus) = &mut self.state else { return };
        let progress = keeper.progress();
        if !consensus.is_serving() && progress.stuck {
            consensus.step_down("its log cannot be written");
        } else if (progress.trouble.is_some() || keeper.mode() != Mode::On)
            && self.begin_handover(None, None, now).is_ok()
        {
            tracing::warn!("Another member is to lead, as this one's log cannot be written");
        }
    }
}

/// Operators' requests.
impl Member {
    /// With `None`, the answer comes later, from [`Self::take_answer`].
    pub fn request(
        &mut self,
        client: u64,
        request: GroupRequest,
        keeper: &mut Keeper,
        now: Uptime,
    ) -> Option<GroupAnswer> {
        // It has stopped waiting for that one.
        self.answers.take(client);
        let errand = match request {
            GroupRequest::HandOver { target, limit } => {
                return Some(self.begin_handover(target, limit, now));
            }
            GroupRequest::AskLeaderToHandOver => return Some(self.ask_leader_to_hand_over(now)),
            GroupRequest::AbortHandover => return Some(self.abort_handover()),
            GroupRequest::TakeOver { is_forced } => {
                return Some(self.take_over(is_forced, keeper, now));
            }
            _ if self.errand.is_some() => {
                Err("ERR Another change of members is under way. See GROUP INFO".into())
            }
            GroupRequest::Create { .. }
                if self.record().is_some() || self.loads.is_fetching() || self.is_spoiled =>
            {
                Err("ERR This server is in a group already. See GROUP INFO".into())
            }
            GroupRequest::Create { addresses, own } => Errand::create(addresses, &own, now),
            GroupRequest::Add(address) => {
                self.leading().and_then(|it| Errand::add(address, it.roster(), now))
            }
            GroupRequest::Remove(address) => {
                self.leading().and_then(|it| Errand::remove(address, it, &self.peers, now))
            }
        };
        match errand {
            Ok(errand) => {
                errand.addresses().iter().for_each(|address| self.peers.forget(address));
                self.errand = Some((client, errand));
                self.ping_all(now);
                None
            }
            Err(refusal) => Some(Err(refusal)),
        }
    }

    pub fn take_answer(&mut self, client: u64) -> Option<GroupAnswer> {
        self.answers.take(client)
    }

    fn leading(&self) -> Result<&Consensus, String> {
        match (self.consensus(), self.leader()) {
            (Some(consensus), _) if consensus.is_serving() => Ok(consensus),
            (_, Some(leader)) => {
                Err(format!("ERR This member is a follower. Send that to the leader, {leader}"))
            }
            _ if self.record().is_none() => Err(NOT_IN_GROUP.into()),
            _ => {
                Err("MASTERDOWN The group has no leader that this member can reach. See GROUP INFO"
                    .into())
            }
        }
    }

    fn advance_errand(&mut self, keeper: &mut Keeper, now: Uptime) {
        let Some((client, mut errand)) = self.errand.take() else { return };
        // What an earlier membership has queued must be done before a new one begins.
        let must_wait = errand.is_founding() && (self.owed.end_of_log || !keeper.is_at_rest());
        let around = Surroundings {
            own_id: self.id,
            data_set: self.holdings.data_set,
            consensus: self.consensus(),
            peers: &self.peers,
            timing: self.timing,
            now,
        };
        let step = match keeper.progress() {
            progress if progress.stuck => {
                let cause = progress.trouble.unwrap_or_default();
                Step::Answer(Err(format!("MISCONF This server's log cannot be written: {cause}")))
            }
            _ if must_wait => Step::Wait,
            _ => errand.next_step(&around),
        };
        match (step, &mut self.state) {
            (Step::Answer(answer), _) => {
                self.answers.keep(client, answer);
                self.owed.waking = true;
                return;
            }
            (Step::Found(roster), _) => self.found(roster, keeper, now),
            (Step::Propose(roster), State::Active(consensus)) => consensus.propose_roster(&roster),
            _ => {}
        }
        self.errand = Some((client, errand));
    }

    /// The data counts as the first entry, which the others get as a snapshot.
    fn found(&mut self, roster: Roster, keeper: &mut Keeper, now: Uptime) {
        let first = EntryId { term: 1, index: 1 };
        let point = SnapshotPoint {
            group: self.rng.u64(1..),
            last: first,
            roster_index: first.index,
            roster,
        };
        let record = Record::after_snapshot(self.id, None, &point);
        tracing::info!("Forming a group from this server's data");
        let log = MemberLog::after(self.id, first);
        keeper.keep_record(record.to_string());
        keeper.found_member(&log);
        self.resume(record, log, now);
        if let State::Active(consensus) = &mut self.state {
            consensus.campaign();
        }
    }

    fn begin_handover(
        &mut self,
        target: Option<Address>,
        limit: Option<Duration>,
        now: Uptime,
    ) -> GroupAnswer {
        let consensus = self.leading()?;
        if self.handover.is_some() {
            return Err("ERR FAILOVER already in progress.".into());
        }
        let deadline = now + limit.unwrap_or(self.timing.patience());
        self.handover = Some(Handover::begin(target, deadline, consensus, &self.peers, now)?);
        Ok(())
    }

    fn ask_leader_to_hand_over(&mut self, now: Uptime) -> GroupAnswer {
        match self.consensus().and_then(Consensus::leader).map(|seat| seat.id) {
            Some(leader) if leader != self.id => {
                self.send(leader, Body::HandOver, now);
                Ok(())
            }
            _ => self.begin_handover(None, None, now),
        }
    }

    fn abort_handover(&mut self) -> GroupAnswer {
        if self.consensus().is_some_and(Consensus::is_transferring) {
            return Err("ERR The other member is taking over already".into());
        }
        self.handover.take().map(drop).ok_or("ERR No failover in progress.".into())
    }

    fn advance_handover(&mut self, keeper: &Keeper, now: Uptime) {
        if let State::Active(consensus) = &mut self.state {
            self.handover
                .take_if(|handover| !handover.advance(consensus, &self.peers, keeper, now));
        }
    }

    fn take_over(&mut self, is_forced: bool, keeper: &mut Keeper, now: Uptime) -> GroupAnswer {
        let (standing, has_record) = (self.standing(now), self.record().is_some());
        let State::Active(consensus) = &mut self.state else {
            return Err(if has_record {
                "LOADING This member is loading its data"
            } else {
                NOT_IN_GROUP
            }
            .into());
        };
        let warning = takeover::risks(consensus, standing, &self.peers, now)?;
        if !is_forced {
            return Err(format!(
                "ERR {warning}. To go on with this member alone, run GROUP TAKEOVER FORCE"
            ));
        }
        tracing::warn!("Going on alone, as an operator has asked. {warning}");
        consensus.go_on_alone(self.rng.u64(1..), keeper);
        Ok(())
    }
}

/// The data's side.
impl Member {
    /// Whether [`Self::next_duty`] has anything.
    pub fn has_duty(&self, keeper: &Keeper, now: Uptime) -> bool {
        let Owed { standing, leader, closing_of_clients, end_of_log, waking, .. } = &self.owed;
        let has_work = |it: &Consensus| it.has_applicable(keeper) || it.can_serve(keeper);
        *closing_of_clients
            || *end_of_log
            || *waking
            || *standing != self.standing(now)
            || self.leader().is_some_and(|new| leader.as_ref() != Some(new))
            || self.handover.as_ref().is_some_and(|handover| !handover.is_paused())
            || keeper.has_reached_base()
            || self.consensus().is_some_and(has_work)
    }

    /// To be called until there is none, or one [applies](Duty::Apply), in one hold of the lock on
    /// the data and between two of its transactions.
    pub fn next_duty(
        &mut self,
        keeper: &mut Keeper,
        data: &mut dyn Dataset,
        now: Uptime,
    ) -> Option<Duty> {
        if mem::take(&mut self.owed.closing_of_clients) {
            return Some(self.step_down(keeper, data));
        }
        if let Some((contents, last)) = self.owed.rest_of_log.take() {
            keeper.note_applied(last);
            return Some(Duty::Apply(contents));
        }
        if mem::take(&mut self.owed.end_of_log) {
            keeper.end_member();
        }
        if keeper.has_reached_base() {
            return Some(Duty::CatchUp);
        }
        if let State::Active(consensus) = &mut self.state
            && consensus.can_serve(keeper)
        {
            tracing::info!("This member now leads its group, in term {}", consensus.term());
            consensus.serve(keeper, data);
            self.heard_leader_at = None;
        }
        let standing = self.standing(now);
        if mem::replace(&mut self.owed.standing, standing) != standing {
            return Some(Duty::Stand(standing));
        }
        if let Some(new) =
            self.leader().filter(|new| self.owed.leader.as_ref() != Some(new)).cloned()
            && let Some(old) = self.owed.leader.replace(new.clone())
        {
            return Some(Duty::AnnounceLeader { old, new });
        }
        // Also for a follower, whose readers wait until the keeper has seen the effects.
        keeper.collect(data);
        self.handover.iter_mut().for_each(Handover::note_paused);
        if mem::take(&mut self.owed.waking) {
            return Some(Duty::WakeWaiters);
        }
        let State::Active(consensus) = &mut self.state else { return None };
        let contents = consensus.take_applicable(keeper, MAX_APPLIED_BYTES);
        (!contents.is_empty()).then_some(Duty::Apply(contents))
    }

    fn step_down(&mut self, keeper: &mut Keeper, data: &mut dyn Dataset) -> Duty {
        self.is_spoiled = !keeper.follow(data);
        if let (true, Some(record)) = (self.is_spoiled, self.record()) {
            tracing::warn!("Its last writes may never be committed, so it loads its log again");
            self.state = State::Suspended(record.clone());
            self.loads.set_reload_due(true);
        }
        Duty::CloseClients { has_lost_writes: self.is_spoiled }
    }

    pub fn note_holdings(&mut self, holdings: Holdings) {
        self.holdings = holdings;
    }

    /// Where the data stands in the group, if that is known. It is committed once the effects so far
    /// are released.
    pub fn snapshot_point(
        &mut self,
        keeper: &mut Keeper,
        data: &mut dyn Dataset,
        now: Uptime,
    ) -> Option<SnapshotPoint> {
        let State::Active(consensus) = &mut self.state else { return None };
        keeper.collect(data);
        if consensus.is_serving() {
            return consensus.proposed_point(keeper, now);
        }
        // Until then the data of one that was deposed may have writes that are never committed.
        (!self.owed.closing_of_clients).then(|| consensus.applied_point(keeper))
    }
}

/// Replacing the data.
impl Member {
    /// Whether [`Self::next_load`] may have something, now or as the keeper advances.
    pub fn has_load(&self) -> bool {
        self.loads.has_work()
    }

    /// Only one is out at a time.
    pub fn next_load(&mut self, keeper: &Keeper) -> Option<Load> {
        self.loads.next(keeper)
    }

    /// If this returns true, the caller must serve what was loaded in this hold of the lock on the data.
    pub fn finish_reload(
        &mut self,
        outcome: Result<MemberLog, String>,
        keeper: &mut Keeper,
        now: Uptime,
    ) -> bool {
        self.loads.finish();
        let State::Suspended(record) = &self.state else { return false };
        let is_own =
            |log: &MemberLog| log.member == record.member && keeper.has_log_until(log.last());
        match outcome {
            Ok(log) if is_own(&log) => {
                keeper.resume_member(&log);
                self.resume(record.clone(), log, now);
                return true;
            }
            Ok(_) => self.leave("its log was harmed", keeper),
            Err(cause) => self.leave(&format!("its log does not load: {cause}"), keeper),
        }
        false
    }

    pub fn fail_fetch(&mut self, cause: &str, now: Uptime) {
        self.loads.fail_fetch(cause, now);
    }

    /// Returns the log that the snapshot is to begin, unless the snapshot is no longer needed.
    pub(crate) fn begin_install(
        &mut self,
        point: &SnapshotPoint,
        keeper: &mut Keeper,
    ) -> Option<MemberLog> {
        let is_needed = match &self.state {
            State::Outside => self.errand.is_none(),
            State::Active(it) => {
                it.record().group == point.group && !it.is_leader() && !it.has_entry(point.last)
            }
            State::Suspended(_) => false,
        };
        let is_owing = self.owed.closing_of_clients || self.owed.end_of_log;
        if !is_needed || is_owing || point.roster.seat(self.id).is_none() {
            self.loads.finish();
            return None;
        }
        if self.record().is_none() && self.holdings.has_keys {
            tracing::warn!(
                "The group's data replaces this server's. What it holds now goes to its history, \
                 which aof-tools reads"
            );
        }
        let record = Record::after_snapshot(self.id, self.record(), point);
        // The roster is committed, so it also holds for the old log, which a crash may leave.
        keeper.keep_record(record.to_string());
        // The old log goes to the archive, which has only what is committed.
        keeper.discard_after(keeper.applied());
        self.state = State::Suspended(record);
        Some(MemberLog::after(self.id, point.last))
    }

    /// For a log that is stuck. It is still the member's, and is loaded again once it is at rest.
    pub(crate) fn cancel_install(&mut self, now: Uptime) {
        self.loads.fail_fetch("its log cannot be written", now);
        self.loads.set_reload_due(true);
    }

    pub(crate) fn finish_install(
        &mut self,
        outcome: Result<MemberLog, String>,
        keeper: &mut Keeper,
        now: Uptime,
    ) -> bool {
        match (outcome, self.record().cloned()) {
            (Ok(log), Some(record)) => {
                tracing::info!("The leader's snapshot has replaced the data");
                self.loads.finish();
                self.resume(record, log, now);
                true
            }
            (outcome, _) => {
                let cause = outcome.err().unwrap_or_default();
                self.loads.fail_fetch(&cause, now);
                self.leave("its log could not be replaced", keeper);
                false
            }
        }
    }
}
