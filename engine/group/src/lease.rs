//! The time in which no other member can become the leader, so that this one may serve reads.
//!
//! A follower that hears from its leader promises to vote for nobody for one time-out. It answers
//! with when that message was sent plus somewhat less, which is a time on the leader's own clock.

use std::collections::BTreeMap;
use std::time::Duration;

use amber_time::Uptime;

use crate::MemberId;
use crate::roster::Roster;
use crate::timing::Timing;

pub(crate) fn to_micros(time: Uptime) -> u64 {
    (time - Uptime::START).as_micros() as u64
}

/// A follower's side.
pub(crate) struct Promise {
    until: Uptime,
    leader: MemberId,
    term: u64,
    lease_until: u64,
}

impl Promise {
    /// A member that starts may have made one just before.
    pub(crate) fn at_start(timing: Timing, now: Uptime) -> Self {
        Self { until: now + timing.timeout, leader: raft::INVALID_ID, term: 0, lease_until: 0 }
    }

    pub(crate) fn new(
        leader: MemberId,
        term: u64,
        sent_at: u64,
        timing: Timing,
        now: Uptime,
    ) -> Self {
        let lease_until = sent_at.saturating_add(timing.lease().as_micros() as u64);
        Self { until: now + timing.timeout, leader, term, lease_until }
    }

    pub(crate) fn binds(&self, now: Uptime) -> bool {
        now < self.until
    }

    /// What a message to `member` in `term` may grant.
    pub(crate) fn lease_for(&self, member: MemberId, term: u64) -> u64 {
        if member == self.leader && term == self.term { self.lease_until } else { 0 }
    }
}

/// A leader's side.
#[derive(Default)]
pub(crate) struct Lease {
    term: u64,
    grants: BTreeMap<MemberId, Uptime>,
    /// A handover lets the followers vote despite their promises, also long after it was begun.
    is_given_up: bool,
}

impl Lease {
    pub(crate) fn note_grant(&mut self, from: MemberId, term: u64, until_micros: u64) {
        self.enter(term);
        let until = self.grants.entry(from).or_default();
        *until = (Uptime::START + Duration::from_micros(until_micros)).max(*until);
    }

    pub(crate) fn give_up(&mut self, term: u64) {
        self.enter(term);
        self.is_given_up = true;
    }

    fn enter(&mut self, term: u64) {
        if self.term != term {
            *self = Self { term, ..Self::default() };
        }
    }

    /// When the lease of `leader` in `term` ends, if it has had one.
    pub(crate) fn end(&self, leader: MemberId, term: u64, roster: &Roster) -> Option<Uptime> {
        let is_current = self.term == term;
        if is_current && self.is_given_up {
            return None;
        }
        let until = |member| match member == leader {
            true => Some(Uptime::START + Duration::MAX),
            false => self.grants.get(&member).copied().filter(|_| is_current),
        };
        let ends = || roster.voters().filter_map(|seat| until(seat.id));
        let has_majority =
            |end: &Uptime| ends().filter(|other| other >= end).count() >= roster.majority();
        ends().filter(has_majority).max()
    }
}
