//! Whether a member may go on without a majority.

use amber_replication::group::Standing;
use amber_time::Uptime;

use crate::consensus::Consensus;
use crate::peers::Peers;
use crate::roster::Seat;

const HAS_MAJORITY: &str = "ERR The group has a majority, or had one moments ago. Use GROUP REMOVE \
    for a member that is lost";
const JUST_STARTED: &str =
    "ERR This member has only just started, and may yet hear from the others. Try again";

/// What going on alone may lose, or else the refusal.
pub(crate) fn risks(
    consensus: &Consensus,
    standing: Standing,
    peers: &Peers,
    now: Uptime,
) -> Result<String, String> {
    let (roster, own_id) = (consensus.roster(), consensus.record().member);
    let others = || roster.seats().iter().filter(|seat| seat.id != own_id);
    let answer = |seat: &Seat| peers.answer_of(seat, now).filter(|pong| pong.group.is_some());
    let votes = roster.voters().filter(|seat| seat.id == own_id || answer(seat).is_some()).count();
    if standing != Standing::CutOff || consensus.is_leader() || votes >= roster.majority() {
        return Err(HAS_MAJORITY.into());
    } else if consensus.is_bound_by_promise(now) {
        return Err(JUST_STARTED.into());
    }
    let is_ahead = |seat: &&Seat| answer(seat).is_some_and(|pong| pong.last() > consensus.last());
    if let Some(ahead) = others().find(is_ahead) {
        return Err(format!("ERR {} has more of the log. Run GROUP TAKEOVER there", ahead.address));
    }
    let missing = others().filter(|seat| answer(seat).is_none());
    let missing = Vec::from_iter(missing.map(|seat| seat.address.to_string()));
    Ok(format!(
        "This member has the entries up to {}. Acknowledged writes that only {} had are lost, and \
         writes that were never acknowledged may appear. If those members still run, or come \
         back, there are two groups with different data",
        consensus.last().index,
        missing.join(" and "),
    ))
}
