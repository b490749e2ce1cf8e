//! True time, and a machine's view of it.

use std::time::Duration;

use amber_simulated::pick;
use amber_time::{Now, Uptime};

/// True microseconds, since the schedule began or as a span.
pub(crate) type Micros = u64;

pub(crate) const MILLISECOND: Micros = 1000;
/// `group-timeout`
pub(crate) const TIMEOUT: Micros = 500 * MILLISECOND;
/// In the past, so that whatever asks the real clock finds every expiry overdue.
const UNIX_MICROS_AT_START: i64 = 1_700_000_000_000_000;

pub(crate) struct Clock {
    /// In thousandths. The slowest is not quite a fifth slower than the fastest.
    rate: u64,
    booted_at: Micros,
    wall_error: i64,
}

impl Clock {
    pub(crate) fn any() -> Self {
        let wall_error = pick(&[0, 0, -400_000, 3_000_000]);
        Self { rate: pick(&[900, 1000, 1120]), booted_at: 0, wall_error }
    }

    pub(crate) fn reboot(&mut self, now: Micros) {
        self.booted_at = now;
    }

    pub(crate) fn step_wall_clock(&mut self, ahead: Micros) {
        self.wall_error += ahead as i64;
    }

    pub(crate) fn read(&self, now: Micros) -> Now {
        let uptime = Duration::from_micros((now - self.booted_at) * self.rate / 1000);
        let unix_micros = UNIX_MICROS_AT_START + (now * self.rate / 1000) as i64 + self.wall_error;
        Now { uptime: Uptime::START + uptime, unix_micros }
    }

    /// How long it really takes this clock to count `span`.
    pub(crate) fn true_span(&self, span: Duration) -> Micros {
        (span.as_micros() as u64 * 1000).div_ceil(self.rate)
    }
}
