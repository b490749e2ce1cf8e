//! Who answers at each address, by its last answer to a ping.

use std::collections::BTreeMap;

use amber_replication::Address;
use amber_time::Uptime;

use crate::roster::{MAX_ADDRESSES, Roster, Seat};
use crate::timing::Timing;
use crate::wire::Pong;
use crate::{GroupId, MemberId};

/// Room for all members, and for those that they have replaced.
const MAX_CALLERS: usize = 4 * MAX_ADDRESSES;

#[derive(Default)]
struct Contact {
    answer: Option<(Pong, Uptime)>,
    /// Why the last attempt to reach it has failed, unless it has answered since.
    failure: Option<String>,
}

pub(crate) struct Peers {
    timing: Timing,
    databases: usize,
    contacts: BTreeMap<Address, Contact>,
    /// The highest index that each member has had settled.
    settled: BTreeMap<MemberId, u64>,
    /// Who of the group has pinged lately, and from where. A member that was away must answer a
    /// leader or a candidate that its own roster does not have yet.
    callers: BTreeMap<MemberId, (Address, Uptime)>,
}

impl Peers {
    pub(crate) fn new(timing: Timing, databases: usize) -> Self {
        Self {
            timing,
            databases,
            contacts: BTreeMap::new(),
            settled: BTreeMap::new(),
            callers: BTreeMap::new(),
        }
    }

    pub(crate) fn note_caller(&mut self, member: MemberId, address: Address, now: Uptime) {
        if self.callers.len() < MAX_CALLERS {
            self.callers.insert(member, (address, now));
        }
    }

    pub(crate) fn caller(&self, member: MemberId) -> Option<&Address> {
        self.callers.get(&member).map(|(address, _)| address)
    }

    pub(crate) fn note_answer(&mut self, address: Address, pong: Pong, now: Uptime) {
        self.contacts.insert(address, Contact { answer: Some((pong, now)), failure: None });
    }

    pub(crate) fn note_settled(&mut self, member: MemberId, index: u64) {
        let highest = self.settled.entry(member).or_default();
        *highest = index.max(*highest);
    }

    /// Tells whether the cause is new.
    pub(crate) fn note_failure(&mut self, address: Address, cause: String) -> bool {
        let earlier =
            self.contacts.insert(address, Contact { answer: None, failure: Some(cause.clone()) });
        earlier.is_none_or(|earlier| earlier.failure != Some(cause))
    }

    pub(crate) fn forget(&mut self, address: &Address) {
        self.contacts.remove(address);
    }

    pub(crate) fn keep_only(
        &mut self,
        addresses: &[Address],
        roster: Option<&Roster>,
        now: Uptime,
    ) {
        self.callers.retain(|_, (_, called_at)| now - *called_at <= self.timing.timeout);
        self.contacts.retain(|address, _| addresses.contains(address));
        self.settled.retain(|id, _| roster.is_some_and(|roster| roster.seat(*id).is_some()));
    }

    /// The answer of the server that is there now.
    pub(crate) fn answer(&self, address: &Address, now: Uptime) -> Option<&Pong> {
        let (pong, heard_at) = self.contacts.get(address)?.answer.as_ref()?;
        (now - *heard_at <= self.timing.timeout).then_some(pong)
    }

    pub(crate) fn answer_of(&self, seat: &Seat, now: Uptime) -> Option<&Pong> {
        self.answer(&seat.address, now).filter(|pong| pong.member == seat.id)
    }

    pub(crate) fn settled(&self, member: MemberId) -> u64 {
        self.settled.get(&member).copied().unwrap_or(0)
    }

    pub(crate) fn failure(&self, address: &Address) -> Option<&str> {
        self.contacts.get(address)?.failure.as_deref()
    }

    /// Why nothing is heard from there.
    pub(crate) fn silence(&self, address: &Address) -> &str {
        self.failure(address).unwrap_or("it does not answer")
    }

    /// What keeps a member from doing its part.
    pub(crate) fn trouble(&self, seat: &Seat, group: GroupId, now: Uptime) -> Option<String> {
        let Some(pong) = self.answer(&seat.address, now) else {
            return Some(self.silence(&seat.address).into());
        };
        match pong.group {
            Some(other) if other != group => Some("the server there is in another group".into()),
            _ if pong.member == seat.id => {
                self.check_databases(pong).err().or(pong.trouble.clone())
            }
            Some(_) => Some("another member answers there".into()),
            None => Some(self.check_newcomer(pong).err().unwrap_or("it is being replaced".into())),
        }
    }

    /// Why the server that has answered so cannot become a member.
    pub(crate) fn check_newcomer(&self, pong: &Pong) -> Result<(), String> {
        if pong.group.is_some() {
            Err("it is in a group already. If that group is given up, stop it, remove its \
                 amberkv.member, and start it again"
                .into())
        } else if pong.is_founding {
            Err("it is forming another group".into())
        } else {
            self.check_databases(pong)
        }
    }

    fn check_databases(&self, pong: &Pong) -> Result<(), String> {
        if pong.databases == self.databases {
            return Ok(());
        }
        Err(format!("it has {} databases, and this server has {}", pong.databases, self.databases))
    }

    /// A server that is in no group, at the address of a member: that one's successor.
    pub(crate) fn successor<'a>(
        &self,
        roster: &'a Roster,
        leader: MemberId,
        now: Uptime,
    ) -> Option<(MemberId, &'a Address)> {
        let others = roster.seats().iter().filter(|seat| seat.id != leader);
        others.map(|seat| &seat.address).find_map(|address| {
            let pong =
                self.answer(address, now).filter(|pong| self.check_newcomer(pong).is_ok())?;
            roster.seat(pong.member).is_none().then_some((pong.member, address))
        })
    }

    /// The process at `address`, if it answers as a member that also answers at its own.
    pub(crate) fn copy_at(
        &self,
        address: &Address,
        roster: &Roster,
        (own_id, own_process): (MemberId, u64),
        now: Uptime,
    ) -> Option<u64> {
        let pong = self.answer(address, now)?;
        let seat = roster.seat(pong.member).filter(|seat| seat.address != *address)?;
        let original =
            if seat.id == own_id { own_process } else { self.answer_of(seat, now)?.process };
        (original != pong.process).then_some(pong.process)
    }
}
