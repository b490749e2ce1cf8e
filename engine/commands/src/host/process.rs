//! The process, and its connections to clients and other servers.

use amber_replication::group::{GroupAnswer, GroupRequest, GroupView};
use amber_resp::EffectOffset;

use crate::{Address, Busy, ClientId, EngineData, Error, Shutdown};

pub trait ProcessHost {
    /// Returns only if it fails.
    fn shut_down(&mut self, _data: EngineData<'_>, _how: Shutdown) -> Error {
        Error::OFFLINE
    }

    /// Returns the target's answer to each restore, or else one error, and then no key may go.
    fn migrate(
        &mut self,
        _data: EngineData<'_>,
        _migration: &Migration<'_>,
    ) -> Vec<Result<(), Error>> {
        vec![Err(Error::OFFLINE)]
    }

    /// The server has another primary, or none. Whatever link there was has to go.
    fn primary_changed(&mut self, _primary: Option<&Address>) {}

    /// Whether this member leads its group, and no other can for now.
    fn has_lease(&self) -> bool {
        false
    }

    fn group(&self) -> GroupView {
        GroupView::default()
    }

    /// With `None` the client has to wait for [`Self::take_group_answer`], as it would for the log.
    fn ask_group(&mut self, _client: ClientId, _request: GroupRequest) -> Option<GroupAnswer> {
        Some(Err(Error::OFFLINE.text().into()))
    }

    fn take_group_answer(&mut self, _client: ClientId) -> Option<GroupAnswer> {
        None
    }

    /// How many other members have synced the effects up to there.
    fn count_members_holding(&mut self, _offset: EffectOffset) -> usize {
        0
    }

    /// Lets other clients in for a moment, while a script runs for long.
    fn serve_while_busy(&mut self, _engine: Busy<'_>) {}
}

/// What `MIGRATE` sends.
#[non_exhaustive]
pub struct Migration<'a> {
    pub target: Address,
    /// For each wait on the target.
    pub timeout: std::time::Duration,
    /// The commands that must have succeeded on the connection first.
    pub greeting: Vec<&'a [&'a [u8]]>,
    pub restores: &'a [u8],
    pub keys: &'a [&'a [u8]],
    /// The log must have secured so much, before another server sees the values.
    pub needed: EffectOffset,
    /// How long the target's replicas may take to have the keys. `None` if they need not.
    pub replica_timeout: Option<std::time::Duration>,
}
