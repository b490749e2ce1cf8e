//! Holds a connection to its `client-output-buffer-limit`.

use std::pin::Pin;
use std::task::Context;
use std::time::Duration;

use amber_commands::OutputLimit;
use tokio::time::{Sleep, sleep};

/// As in Redis, this much is not counted, so no limit can refuse the `CONFIG` that would mend it.
const UNCOUNTED: usize = 16 * 1024;

#[derive(Default)]
pub(super) struct OutputGuard {
    /// Runs for as long as the output stays above the soft limit.
    grace: Option<Pin<Box<Sleep>>>,
}

impl OutputGuard {
    /// Whether a client with `waiting` bytes of output must go. The task is woken when that
    /// becomes so by time alone.
    #[inline]
    pub(super) fn is_exceeded(
        &mut self,
        waiting: usize,
        limit: OutputLimit,
        cx: &mut Context<'_>,
    ) -> bool {
        let waiting = waiting.saturating_sub(UNCOUNTED);
        if (1..=waiting).contains(&limit.hard) {
            return true;
        }
        if !(1..=waiting).contains(&limit.soft) {
            self.grace = None;
            return false;
        }
        // Redis counts whole seconds, and allows the last one too.
        let start = || Box::pin(sleep(Duration::from_secs(limit.soft_seconds + 1)));
        self.grace.get_or_insert_with(start).as_mut().poll(cx).is_ready()
    }
}
