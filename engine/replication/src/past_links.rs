//! What a server remembers of its replicas from one connection to the next.

use std::collections::VecDeque;
use std::time::Duration;

use amber_resp::Position;
use amber_time::Uptime;

use crate::{Address, Features};

const MAX_REMEMBERED: usize = 1024;
/// The pause before a snapshot doubles with each failure after the first, up to this.
const MAX_PAUSE: Duration = Duration::from_secs(64);
const FAILURES_FORGOTTEN_AFTER: Duration = Duration::from_secs(600);
/// A replica that is refused asks again every second.
const WARNING_PERIOD: Duration = Duration::from_secs(60);

/// By the address at which each replica takes connections.
#[derive(Debug, Default)]
pub(crate) struct PastLinks(VecDeque<(Address, PastLink)>);

#[derive(Debug, Default)]
pub(crate) struct PastLink {
    /// What it has shown that it has, by loading a snapshot.
    pub(crate) proven: Features,
    /// Where its last snapshot was cut, and what loading that would show.
    pub(crate) last_snapshot: Option<(Position, Features)>,
    /// Snapshots that it did not load, and writes that cut it off.
    failures: u32,
    failed_at: Option<Uptime>,
    warned_at: Option<Uptime>,
}

impl PastLinks {
    pub(crate) fn of(&mut self, address: &Address) -> &mut PastLink {
        if let Some(place) = self.0.iter().position(|(known, _)| known == address) {
            return &mut self.0[place].1;
        }
        self.0.truncate(MAX_REMEMBERED - 1);
        self.0.push_front((address.clone(), PastLink::default()));
        &mut self.0[0].1
    }

    /// The operator has changed what may have caused them.
    pub(crate) fn forget_failures(&mut self) {
        for (_, past) in &mut self.0 {
            past.failures = 0;
            past.failed_at = None;
            past.warned_at = None;
        }
    }
}

impl PastLink {
    pub(crate) fn note_failure(&mut self, now: Uptime) {
        let is_recent = self.failed_at.is_some_and(|at| now < at + FAILURES_FORGOTTEN_AFTER);
        self.failures = if is_recent { self.failures.saturating_add(1) } else { 1 };
        self.failed_at = Some(now);
    }

    /// Whether it is too soon to fork for it again.
    pub(crate) fn must_wait(&self, now: Uptime) -> bool {
        let pause = Duration::from_secs(2_u64.saturating_pow(self.failures)).min(MAX_PAUSE);
        self.failures > 1 && self.failed_at.is_some_and(|at| now < at + pause)
    }

    /// Tells whether a refusal is to be logged now.
    pub(crate) fn take_turn_to_warn(&mut self, now: Uptime) -> bool {
        let is_due = self.warned_at.is_none_or(|at| now >= at + WARNING_PERIOD);
        if is_due {
            self.warned_at = Some(now);
        }
        is_due
    }
}
