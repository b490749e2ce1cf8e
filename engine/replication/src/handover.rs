//! The states in which a primary holds back writes, so that its replicas can catch up.

use amber_time::Uptime;

use crate::Address;

#[derive(Debug)]
pub enum Handover<Exit> {
    Failover(Failover),
    /// This server is a replica already, and is asking the other to be the primary.
    Switching,
    /// Another server is about to take over, by the rules of a cluster or a group.
    Held,
    Shutdown {
        how: Exit,
        deadline: Uptime,
    },
}

/// The options of `FAILOVER`.
#[derive(Debug, Default)]
pub struct Failover {
    /// With none, the first replica to catch up.
    pub target: Option<Address>,
    pub deadline: Option<Uptime>,
    /// At the deadline the target takes over all the same.
    pub is_forced: bool,
}

pub(crate) enum FailoverStep {
    Wait,
    SwitchTo(Address),
    GiveUp,
}

impl Failover {
    pub(crate) fn next_step<'a>(
        &self,
        mut caught_up: impl Iterator<Item = &'a Address>,
        now: Uptime,
    ) -> FailoverStep {
        let target = self.target.as_ref();
        let chosen = caught_up.find(|&found| target.is_none_or(|wanted| wanted == found));
        let is_late = self.deadline.is_some_and(|deadline| deadline <= now);
        match (chosen, target) {
            (Some(successor), _) => FailoverStep::SwitchTo(successor.clone()),
            _ if !is_late => FailoverStep::Wait,
            (None, Some(target)) if self.is_forced => FailoverStep::SwitchTo(target.clone()),
            _ => FailoverStep::GiveUp,
        }
    }
}
