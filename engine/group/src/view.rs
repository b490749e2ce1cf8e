//! The group as commands show it.

use amber_persist::Keeper;
use amber_replication::group::{GroupView, MemberView};
use amber_time::Uptime;

use crate::consensus::Consensus;
use crate::peers::Peers;
use crate::record::Record;
use crate::roster::Seat;

/// Adds to `own` what a member knows. It has no `consensus` while it loads other data.
pub(crate) fn of_member(
    own: GroupView,
    record: &Record,
    consensus: Option<&Consensus>,
    peers: &Peers,
    keeper: &Keeper,
    now: Uptime,
) -> GroupView {
    let applied_index = keeper.applied().index;
    let commit_index = consensus.map_or(applied_index, Consensus::commit);
    let leader = consensus.and_then(Consensus::leader).map(|seat| seat.id);
    let member = |seat: &Seat| {
        let is_own = seat.id == record.member;
        let settled =
            consensus.filter(|_| is_own).map_or(peers.settled(seat.id), Consensus::settled);
        MemberView {
            id: seat.id,
            address: seat.address.clone(),
            is_voter: seat.is_voter,
            is_leader: leader == Some(seat.id),
            is_reachable: is_own || peers.answer_of(seat, now).is_some(),
            synced_index: consensus
                .and_then(|consensus| consensus.matched(seat.id))
                .unwrap_or(settled),
            trouble: if is_own {
                own.trouble.clone()
            } else {
                peers.trouble(seat, record.group, now)
            },
        }
    };
    let members = Vec::from_iter(record.roster.seats().iter().map(member));
    let known_commit = record
        .roster
        .seats()
        .iter()
        .map(|seat| peers.settled(seat.id))
        .fold(commit_index, u64::max);
    GroupView {
        id: Some(record.group),
        term: record.term,
        last_index: consensus.map_or(applied_index, |consensus| consensus.last().index),
        commit_index,
        applied_index,
        lag: known_commit.saturating_sub(applied_index),
        members,
        ..own
    }
}
