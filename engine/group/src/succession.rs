//! How a leader replaces a member whose address has a new server, one step at a time.

use amber_time::Uptime;

use crate::consensus::Consensus;
use crate::peers::Peers;
use crate::roster::{Roster, Seat};

#[derive(Default)]
pub(crate) struct Succession {
    /// A learner has caught up if it has what was committed at the last heartbeat.
    recent_commit: u64,
}

impl Succession {
    pub(crate) fn note_heartbeat(&mut self, commit: u64) {
        self.recent_commit = commit;
    }

    /// The successor joins as a learner, the old member goes, and the successor gets its vote once
    /// it has caught up.
    pub(crate) fn next_roster(
        &self,
        consensus: &Consensus,
        peers: &Peers,
        now: Uptime,
    ) -> Option<Roster> {
        let (roster, own_id) = (consensus.roster(), consensus.record().member);
        let is_replaced =
            |seat: &&Seat| seat.id != own_id && roster.seat_at(&seat.address) != Some(seat);
        let has_caught_up = |seat: &&Seat| {
            !seat.is_voter && consensus.matched(seat.id) >= Some(self.recent_commit.max(1))
        };
        if let Some(replaced) = roster.seats().iter().find(is_replaced) {
            Some(roster.without(replaced.id))
        } else if let Some((id, address)) = peers.successor(roster, own_id, now) {
            Some(roster.with_learner(id, address.clone()))
        } else {
            roster.seats().iter().find(has_caught_up).map(|learner| roster.with_voter(learner.id))
        }
    }
}
