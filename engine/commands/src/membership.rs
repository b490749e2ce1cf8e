//! What a server with `group-name` lets its clients do.

use amber_replication::group::Standing;
use amber_store::Store;
use amber_time::Now;

use crate::error::Outcome;
use crate::table::{Categories, Command, Flags};
use crate::{Error, Shutdown};

const OUTSIDE: Error = Error::fixed(
    "READONLY This server has a group-name, and is in no group. Run GROUP CREATE, or GROUP ADD on a \
     leader",
);
const FOLLOWER: Error = Error::fixed("READONLY You can't write against a read only replica.");
/// Sentinel clients look for the leader again after a `READONLY`.
const NO_LEADER_FOR_WRITES: Error = Error::fixed(
    "READONLY The group has no leader that this member can reach. It needs a majority: see GROUP INFO",
);
const NO_LEADER: Error = Error::fixed(
    "MASTERDOWN The group has no leader that this member can reach. It needs a majority: see GROUP \
     INFO",
);
const NO_LEASE: Error = Error::fixed(
    "MASTERDOWN This leader has not heard from a majority of its group lately. See GROUP INFO",
);
const FORMING: Error = Error::fixed(
    "MASTERDOWN The group takes writes once all its members have the data. See GROUP INFO",
);

#[derive(Debug)]
pub(crate) struct Membership {
    pub(crate) name: String,
    pub(crate) standing: Standing,
    /// As of the last reading of the clocks, which comes after the requests that it serves.
    pub(crate) has_lease: bool,
    /// It waits for a handover.
    pub(crate) shutdown: Option<Shutdown>,
}

impl Membership {
    pub(crate) fn new(name: String) -> Self {
        Self { name, standing: Standing::Loading, has_lease: false, shutdown: None }
    }

    pub(crate) fn check_writable(&self) -> Outcome {
        match self.standing {
            Standing::Outside => Err(OUTSIDE),
            Standing::Loading => Err(Error::LOADING),
            Standing::CutOff => Err(NO_LEADER_FOR_WRITES),
            Standing::Following => Err(FOLLOWER),
            Standing::Forming => Err(FORMING),
            Standing::Leading | Standing::HandingOver => self.check_readable(),
        }
    }

    #[inline]
    pub(crate) fn check_readable(&self) -> Outcome {
        match self.standing {
            Standing::Loading => Err(Error::LOADING),
            Standing::CutOff => Err(NO_LEADER),
            Standing::Forming | Standing::Leading if !self.has_lease => Err(NO_LEASE),
            _ => Ok(()),
        }
    }

    /// In the last step of a handover reads wait too, as it has ended the lease. So they do once a
    /// key has expired: its removal cannot be logged, and by the next leader's clock it may still live.
    #[inline]
    pub(crate) fn holds_back(&self, command: &Command, store: &Store, now: Now) -> bool {
        self.standing == Standing::HandingOver
            && shows_data(command)
            && (!self.has_lease || store.may_have_expired(now.unix_millis()))
    }

    #[inline]
    pub(crate) fn admit(&self, command: &Command) -> Outcome {
        self.check_readable()
            .or_else(|refusal| if shows_data(command) { Err(refusal) } else { Ok(()) })
    }

    /// Why it serves no reads, or as a leader no writes.
    pub(crate) fn check_health(&self) -> Outcome {
        if self.standing == Standing::Following { Ok(()) } else { self.check_writable() }
    }
}

/// The others must work without a majority: probes, and an operator's commands.
fn shows_data(command: &Command) -> bool {
    let is_exempt = command.is(Flags::STALE | Flags::ADMIN)
        || command.categories.contains(Categories::CONNECTION);
    // `EXEC` and all ways to run a script are `STALE` too, as that depends on what they run.
    !is_exempt
        || command.is(Flags::RUNS_QUEUE | Flags::READONLY)
        || command.script_argument.is_some()
}
