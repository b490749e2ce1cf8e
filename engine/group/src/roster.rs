//! Who the members are. An entry that changes them has the whole list.

use std::collections::BTreeSet;

use amber_aof::ROSTER_PREFIX;
use amber_replication::Address;
use raft::eraftpb::{ConfChange, ConfChangeType, ConfState};

use crate::MemberId;

pub(crate) const MAX_ADDRESSES: usize = 5;
/// A member that is being replaced shares its address with the new one.
const MAX_SEATS: usize = 2 * MAX_ADDRESSES;
const FORMING: &str = "forming";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Seat {
    pub(crate) id: MemberId,
    pub(crate) address: Address,
    pub(crate) is_voter: bool,
}

/// The oldest member comes first. At least one has a vote.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Roster {
    seats: Vec<Seat>,
    /// Some of those that `GROUP CREATE` named have no vote yet, so a write could be lost with a
    /// minority of them.
    is_forming: bool,
}

impl Roster {
    pub(crate) fn new(seats: Vec<Seat>) -> Self {
        Self { is_forming: seats.iter().any(|seat| !seat.is_voter), seats }
    }

    pub(crate) fn seats(&self) -> &[Seat] {
        &self.seats
    }

    pub(crate) fn is_forming(&self) -> bool {
        self.is_forming
    }

    pub(crate) fn seat(&self, id: MemberId) -> Option<&Seat> {
        self.seats.iter().find(|seat| seat.id == id)
    }

    /// The newest member there.
    pub(crate) fn seat_at(&self, address: &Address) -> Option<&Seat> {
        self.seats.iter().rfind(|seat| seat.address == *address)
    }

    pub(crate) fn voters(&self) -> impl Iterator<Item = &Seat> {
        self.seats.iter().filter(|seat| seat.is_voter)
    }

    pub(crate) fn majority(&self) -> usize {
        raft::majority(self.voters().count())
    }

    pub(crate) fn addresses(&self) -> BTreeSet<&Address> {
        self.seats.iter().map(|seat| &seat.address).collect()
    }

    pub(crate) fn with_learner(&self, id: MemberId, address: Address) -> Self {
        let mut next = self.clone();
        next.seats.push(Seat { id, address, is_voter: false });
        next
    }

    pub(crate) fn with_voter(&self, id: MemberId) -> Self {
        self.changed(|seats| seats.iter_mut().for_each(|seat| seat.is_voter |= seat.id == id))
    }

    pub(crate) fn without(&self, id: MemberId) -> Self {
        self.changed(|seats| seats.retain(|seat| seat.id != id))
    }

    fn changed(&self, change: impl FnOnce(&mut Vec<Seat>)) -> Self {
        let mut next = self.clone();
        change(&mut next.seats);
        next.is_forming &= next.seats.iter().any(|seat| !seat.is_voter);
        next
    }

    pub(crate) fn conf_state(&self) -> ConfState {
        let ids = |is_voter| self.seats.iter().filter(move |seat| seat.is_voter == is_voter);
        ConfState::from((ids(true).map(|seat| seat.id), ids(false).map(|seat| seat.id)))
    }

    /// The steps from `earlier` to this one, in an order that always leaves a voter.
    pub(crate) fn changes_since(&self, earlier: &Self) -> Vec<ConfChange> {
        let is_new =
            |seat: &&Seat| earlier.seat(seat.id).is_none_or(|old| old.is_voter != seat.is_voter);
        let voters = self.voters().filter(is_new).map(|seat| (ConfChangeType::AddNode, seat));
        let learners = self.seats.iter().filter(|seat| !seat.is_voter).filter(is_new);
        let learners = learners.map(|seat| (ConfChangeType::AddLearnerNode, seat));
        let gone = earlier.seats.iter().filter(|seat| self.seat(seat.id).is_none());
        let gone = gone.map(|seat| (ConfChangeType::RemoveNode, seat));
        let changes = voters.chain(learners).chain(gone);
        changes
            .map(|(change_type, seat)| ConfChange {
                change_type,
                node_id: seat.id,
                ..ConfChange::default()
            })
            .collect()
    }

    pub(crate) fn lines(&self) -> impl Iterator<Item = String> {
        let seats = self.seats.iter().map(|Seat { id, address, is_voter }| {
            let role = if *is_voter { "voter" } else { "learner" };
            format!("{role} {id:016x} {} {}", address.host, address.port)
        });
        seats.chain(self.is_forming.then(|| FORMING.into()))
    }

    pub(crate) fn parse<'a>(lines: impl Iterator<Item = &'a str>) -> Option<Self> {
        let mut roster = Self { seats: Vec::new(), is_forming: false };
        for line in lines {
            match Vec::from_iter(line.splitn(4, ' '))[..] {
                [FORMING] => roster.is_forming = true,
                [role @ ("voter" | "learner"), id, host, port]
                    if roster.seats.len() < MAX_SEATS =>
                {
                    let id = parse_id(id).filter(|id| roster.seat(*id).is_none())?;
                    let address = Address::parse(host.as_bytes(), port.as_bytes()).ok()?;
                    roster.seats.push(Seat { id, address, is_voter: role == "voter" });
                }
                _ => return None,
            }
        }
        let has_voter = roster.voters().next().is_some();
        has_voter.then_some(roster)
    }

    /// The content of its entry: lines that Redis skips.
    pub(crate) fn to_entry(&self) -> Vec<u8> {
        self.lines().flat_map(|line| format!("{ROSTER_PREFIX}{line}\r\n").into_bytes()).collect()
    }

    pub(crate) fn is_entry(content: &[u8]) -> bool {
        content.starts_with(ROSTER_PREFIX.as_bytes())
    }

    pub(crate) fn of_entry(content: &[u8]) -> Option<Self> {
        let lines = str::from_utf8(content).ok()?.lines();
        Self::parse(lines.map(|line| line.strip_prefix(ROSTER_PREFIX).unwrap_or_default()))
    }
}

pub(crate) fn parse_id(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 16).ok().filter(|id| *id != raft::INVALID_ID)
}
