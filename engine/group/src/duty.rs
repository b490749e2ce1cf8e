//! What passes between a member and the data, which are under different locks.

use amber_replication::Address;
use amber_replication::group::Standing;
use bytes::Bytes;

/// What a member needs of the data. Each is done in the hold of the lock in which it is given.
#[must_use]
pub enum Duty {
    /// Close every client's connection. If writes were lost, nothing more may be sent on any.
    CloseClients {
        has_lost_writes: bool,
    },
    Stand(Standing),
    AnnounceLeader {
        old: Address,
        new: Address,
    },
    /// An answer, or the count of members that hold a write, may have changed.
    WakeWaiters,
    /// Have the policy catch up.
    CatchUp,
    /// Run the commands of these entries. Other clients may then have a turn.
    Apply(Vec<Bytes>),
}

/// What the data holds, for a server that is asked to join a group.
#[derive(Clone, Copy, Default)]
pub struct Holdings {
    pub has_keys: bool,
    pub data_set: Option<u128>,
}
