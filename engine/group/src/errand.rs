//! An operator's change of members, from the first ping to the answer.

use std::collections::{BTreeSet, VecDeque};

use amber_replication::Address;
use amber_replication::group::GroupAnswer;
use amber_time::Uptime;

use crate::MemberId;
use crate::consensus::Consensus;
use crate::peers::Peers;
use crate::roster::{MAX_ADDRESSES, Roster, Seat};
use crate::timing::Timing;
use crate::wire::Pong;

const MIN_ADDRESSES: usize = 2;
/// Answers are kept for so many clients, which may have gone.
const MAX_ANSWERS: usize = 16;

enum Stage {
    /// The named servers have yet to say who they are.
    Creating {
        own: Option<Address>,
    },
    Adding,
    /// They are in the roster, or on their way there, and have yet to get their votes.
    CatchingUp,
    Removing,
}

pub(crate) struct Errand {
    addresses: Vec<Address>,
    stage: Stage,
    /// When all of its servers last answered, or it began.
    heard_at: Uptime,
}

/// What a member does next for its errand.
pub(crate) enum Step {
    Wait,
    Found(Roster),
    Propose(Roster),
    Answer(GroupAnswer),
}

/// What an errand needs to know.
pub(crate) struct Surroundings<'a> {
    pub(crate) own_id: MemberId,
    pub(crate) data_set: Option<u128>,
    pub(crate) consensus: Option<&'a Consensus>,
    pub(crate) peers: &'a Peers,
    pub(crate) timing: Timing,
    pub(crate) now: Uptime,
}

impl Errand {
    pub(crate) fn create(
        mut addresses: Vec<Address>,
        own: &[Address],
        now: Uptime,
    ) -> Result<Self, String> {
        if ![3, MAX_ADDRESSES].contains(&addresses.len()) {
            return Err(
                "ERR A group has three or five members. Name them all, this server too".into()
            );
        } else if BTreeSet::from_iter(&addresses).len() < addresses.len() {
            return Err("ERR An address is named twice".into());
        }
        let place = addresses.iter().position(|address| own.contains(address));
        let own = place.map(|place| addresses.remove(place));
        Ok(Self { addresses, stage: Stage::Creating { own }, heard_at: now })
    }

    pub(crate) fn add(address: Address, roster: &Roster, now: Uptime) -> Result<Self, String> {
        if roster.seat_at(&address).is_some() {
            return Err(format!(
                "ERR {address} is a member already. A server that comes back there rejoins by itself"
            ));
        } else if roster.addresses().len() >= MAX_ADDRESSES {
            return Err("ERR A group has at most five members. Run GROUP REMOVE first".into());
        }
        Ok(Self { addresses: vec![address], stage: Stage::Adding, heard_at: now })
    }

    pub(crate) fn remove(
        address: Address,
        consensus: &Consensus,
        peers: &Peers,
        now: Uptime,
    ) -> Result<Self, String> {
        let (roster, own_id) = (consensus.roster(), consensus.record().member);
        let seat = roster.seat_at(&address).ok_or_else(|| not_a_member(&address))?;
        let staying = || roster.voters().filter(|seat| seat.address != address);
        let is_up = |seat: &&Seat| seat.id == own_id || peers.answer_of(seat, now).is_some();
        if seat.id == own_id {
            Err("ERR That member is the leader. Run FAILOVER, and then GROUP REMOVE on the new leader".into())
        } else if seat.is_voter && staying().count() < MIN_ADDRESSES {
            Err("ERR One member alone would lose acknowledged writes with its disk. Run GROUP ADD first".into())
        } else if staying().filter(is_up).count() < raft::majority(staying().count()) {
            Err("ERR Too few of the other members answer to be a majority. See GROUP INFO".into())
        } else {
            Ok(Self { addresses: vec![address], stage: Stage::Removing, heard_at: now })
        }
    }

    pub(crate) fn addresses(&self) -> &[Address] {
        &self.addresses
    }

    pub(crate) fn is_founding(&self) -> bool {
        matches!(self.stage, Stage::Creating { .. })
    }

    pub(crate) fn next_step(&mut self, around: &Surroundings<'_>) -> Step {
        let step = match (&self.stage, around.consensus) {
            (Stage::Creating { own }, _) => self.try_to_found(own.clone(), around),
            (Stage::Adding, Some(consensus)) => self.try_to_add(consensus, around),
            (Stage::CatchingUp, Some(consensus)) => self.await_votes(consensus, around),
            (Stage::Removing, Some(consensus)) => Ok(self.try_to_remove(consensus)),
            (_, None) => Err("ERR This server is no longer in the group".into()),
        };
        if let Ok(Step::Found(_) | Step::Propose(_)) = step
            && !matches!(self.stage, Stage::Removing)
        {
            self.stage = Stage::CatchingUp;
        }
        step.unwrap_or_else(|refusal| Step::Answer(Err(refusal)))
    }

    /// `None` while one of them may yet answer.
    fn answers<'a>(&mut self, around: &Surroundings<'a>) -> Result<Option<Vec<&'a Pong>>, String> {
        let Surroundings { peers, timing, now, .. } = *around;
        let mut answers = Vec::new();
        for address in &self.addresses {
            match peers.answer(address, now) {
                Some(pong) => answers.push(pong),
                None if now - self.heard_at <= timing.patience() => return Ok(None),
                None => {
                    return Err(format!("{address} cannot be reached: {}", peers.silence(address)));
                }
            }
        }
        self.heard_at = now;
        Ok(Some(answers))
    }

    fn try_to_found(
        &mut self,
        own: Option<Address>,
        around: &Surroundings<'_>,
    ) -> Result<Step, String> {
        let refuse = |cause: String| format!("ERR No group was formed, as {cause}");
        let Some(answers) = self.answers(around).map_err(refuse)? else { return Ok(Step::Wait) };
        let mut seats =
            Vec::from_iter(own.map(|address| Seat { id: around.own_id, address, is_voter: true }));
        for (address, pong) in self.addresses.iter().zip(answers) {
            let is_own = pong.member == around.own_id;
            if let Some(twin) = seats.iter().find(|seat| seat.id == pong.member) {
                return Err(refuse(format!("{} and {address} are the same server", twin.address)));
            } else if !is_own {
                check_newcomer(pong, None, around)
                    .map_err(|cause| refuse(format!("{address} cannot join: {cause}")))?;
            }
            seats.push(Seat { id: pong.member, address: address.clone(), is_voter: is_own });
        }
        self.addresses =
            seats.iter().filter(|seat| !seat.is_voter).map(|seat| seat.address.clone()).collect();
        match seats.iter().any(|seat| seat.is_voter) {
            true => Ok(Step::Found(Roster::new(seats))),
            false => Err(refuse("none of the addresses is this server's".into())),
        }
    }

    fn try_to_add(
        &mut self,
        consensus: &Consensus,
        around: &Surroundings<'_>,
    ) -> Result<Step, String> {
        let answers = self.answers(around).map_err(|cause| format!("ERR {cause}"))?;
        let Some(&[pong]) = answers.as_deref() else { return Ok(Step::Wait) };
        let (address, roster) = (&self.addresses[0], consensus.roster());
        if let Some(seat) = roster.seat(pong.member) {
            return Err(format!(
                "ERR {address} is a member already, as {}. If it has moved, run GROUP REMOVE on \
                 that address, and add it once it has left",
                seat.address
            ));
        }
        check_newcomer(pong, around.data_set, around)
            .map_err(|cause| format!("ERR {address} cannot join: {cause}"))?;
        Ok(match consensus.can_change_roster() {
            true => Step::Propose(roster.with_learner(pong.member, address.clone())),
            false => Step::Wait,
        })
    }

    fn await_votes(
        &mut self,
        consensus: &Consensus,
        around: &Surroundings<'_>,
    ) -> Result<Step, String> {
        let roster = consensus.roster();
        let has_vote = |address| roster.seat_at(address).is_some_and(|seat| seat.is_voter);
        if self.addresses.iter().all(has_vote) {
            return Ok(Step::Answer(Ok(())));
        }
        let unfinished = |cause: String| {
            format!(
                "ERR Not all members have the data yet, as {cause}. The group keeps trying: mend that, or run GROUP REMOVE"
            )
        };
        let answers = self.answers(around).map_err(unfinished)?;
        for (address, pong) in self.addresses.iter().zip(answers.unwrap_or_default()) {
            if let Some(trouble) = &pong.trouble {
                return Err(unfinished(format!("{address} says: {trouble}")));
            }
        }
        Ok(Step::Wait)
    }

    fn try_to_remove(&self, consensus: &Consensus) -> Step {
        let roster = consensus.roster();
        match roster.seat_at(&self.addresses[0]) {
            None => Step::Answer(Ok(())),
            Some(seat) if consensus.can_change_roster() => Step::Propose(roster.without(seat.id)),
            Some(_) => Step::Wait,
        }
    }
}

/// How errands have ended, until their clients fetch that.
#[derive(Default)]
pub(crate) struct Answers(VecDeque<(u64, GroupAnswer)>);

impl Answers {
    pub(crate) fn keep(&mut self, client: u64, answer: GroupAnswer) {
        self.0.truncate(MAX_ANSWERS - 1);
        self.0.push_front((client, answer));
    }

    pub(crate) fn take(&mut self, client: u64) -> Option<GroupAnswer> {
        let place = self.0.iter().position(|(asker, _)| *asker == client)?;
        self.0.remove(place).map(|(_, answer)| answer)
    }
}

/// Keys of the data set `own` are an older state of the group's data.
fn check_newcomer(pong: &Pong, own: Option<u128>, around: &Surroundings<'_>) -> Result<(), String> {
    around.peers.check_newcomer(pong)?;
    if pong.has_keys && (own.is_none() || pong.data_set != own) {
        let way_out = match around.consensus {
            Some(_) => "Start it on an empty folder",
            None => "Send GROUP CREATE to the one server whose data is to be kept",
        };
        return Err(format!("it has keys, which would be replaced. {way_out}"));
    }
    Ok(())
}

pub(crate) fn not_a_member(address: &Address) -> String {
    format!("ERR {address} is not a member. GROUP INFO lists their addresses")
}
