//! The durations that follow from `group-timeout`.

use std::time::Duration;

pub(crate) const TICKS_PER_TIMEOUT: usize = 50;
pub(crate) const TICKS_PER_HEARTBEAT: usize = 5;

#[derive(Clone, Copy)]
pub(crate) struct Timing {
    pub(crate) timeout: Duration,
}

impl Timing {
    pub(crate) fn tick(self) -> Duration {
        self.timeout / TICKS_PER_TIMEOUT as u32
    }

    /// Shorter than a follower's promise by as much as two clocks may drift apart.
    pub(crate) fn lease(self) -> Duration {
        self.timeout * 4 / 5
    }

    /// So long a follower serves reads without a leader, which is enough for an election or two.
    pub(crate) fn leaderless_reads(self) -> Duration {
        self.timeout * 3
    }

    /// So long a server has to answer, or a member to catch up for a handover.
    pub(crate) fn patience(self) -> Duration {
        self.timeout * 3
    }

    /// A leader whose entries get nowhere for so long steps down.
    pub(crate) fn longest_stall(self) -> Duration {
        self.timeout * 10
    }
}
