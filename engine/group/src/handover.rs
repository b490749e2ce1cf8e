//! A leader's way of making another member the leader, with no write in doubt.

use amber_persist::Keeper;
use amber_replication::Address;
use amber_time::Uptime;

use crate::MemberId;
use crate::consensus::Consensus;
use crate::errand::not_a_member;
use crate::peers::Peers;
use crate::roster::Seat;

pub(crate) struct Handover {
    /// With none, the first member to catch up.
    target: Option<MemberId>,
    deadline: Uptime,
    /// The data takes no more writes, and the keeper has all that it has taken.
    is_paused: bool,
}

/// The voters that could take over from the leader now.
fn heirs<'a>(
    consensus: &'a Consensus,
    peers: &'a Peers,
    now: Uptime,
) -> impl Iterator<Item = &'a Seat> {
    let record = consensus.record();
    let others = consensus.roster().voters().filter(|seat| seat.id != record.member);
    others.filter(move |seat| peers.trouble(seat, record.group, now).is_none())
}

fn heir_at(
    address: &Address,
    consensus: &Consensus,
    peers: &Peers,
    now: Uptime,
) -> Result<MemberId, String> {
    let record = consensus.record();
    let seat = consensus.roster().seat_at(address).ok_or_else(|| not_a_member(address))?;
    if seat.id == record.member {
        return Err(format!("ERR {address} is the leader already"));
    } else if heirs(consensus, peers, now).any(|heir| heir == seat) {
        return Ok(seat.id);
    }
    let cause = peers.trouble(seat, record.group, now).unwrap_or("it has not caught up yet".into());
    Err(format!("ERR {address} cannot take over now: {cause}"))
}

impl Handover {
    pub(crate) fn begin(
        target: Option<Address>,
        deadline: Uptime,
        consensus: &Consensus,
        peers: &Peers,
        now: Uptime,
    ) -> Result<Self, String> {
        let target = match target {
            Some(address) => Some(heir_at(&address, consensus, peers, now)?),
            None if heirs(consensus, peers, now).next().is_some() => None,
            None => return Err("ERR No other member can take over now. See GROUP INFO".into()),
        };
        Ok(Self { target, deadline, is_paused: false })
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.is_paused
    }

    pub(crate) fn note_paused(&mut self) {
        self.is_paused = true;
    }

    /// Tells whether it goes on. Once the library has been told, it lasts until this member no
    /// longer leads.
    pub(crate) fn advance(
        &self,
        consensus: &mut Consensus,
        peers: &Peers,
        keeper: &Keeper,
        now: Uptime,
    ) -> bool {
        if !self.is_paused || consensus.is_transferring() {
            return true;
        }
        let last = consensus.last().index;
        let is_committed = !keeper.has_uncommitted_effects() && consensus.commit() == last;
        let is_ready = |seat: &&Seat| {
            is_committed
                && self.target.is_none_or(|id| id == seat.id)
                && consensus.matched(seat.id) == Some(last)
        };
        let heir = heirs(consensus, peers, now).find(is_ready).cloned();
        if let Some(heir) = heir {
            tracing::info!("Handing the lead over to {}", heir.address);
            consensus.transfer_to(heir.id);
        } else if now >= self.deadline {
            tracing::warn!("The handover is given up, as no member has caught up in time");
            return false;
        }
        true
    }
}
