//! What goes on beside the work that is measured: a client that times its waits, and a load.

use std::iter::successors;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use amberkv_tests::Server;

use crate::data::{accept_replies, key};
use crate::trial::{Trial, timed};

const TICK: Duration = Duration::from_millis(1);
const LOAD_PER_TICK: usize = 100;

/// Calls `step` on another thread every `interval`, for as long as `work` takes.
pub(crate) fn beside(interval: Duration, mut step: impl FnMut() + Send, work: impl FnOnce()) {
    let (working, ended) = mpsc::channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            loop {
                let next = Instant::now() + interval;
                step();
                let rest = next.saturating_duration_since(Instant::now());
                if ended.recv_timeout(rest) != Err(RecvTimeoutError::Timeout) {
                    break;
                }
            }
        });
        work();
        drop(working);
    });
}

/// How long a client waited for its replies, in ascending order.
pub(crate) struct Waits(Vec<Duration>);

impl Waits {
    pub(crate) fn during(server: &Server, command: &str, work: impl FnOnce()) -> Self {
        let (mut connection, mut waits) = (server.connect(), Vec::new());
        let ask = || {
            let ((), wait) = timed(|| {
                connection.send(command);
                accept_replies(&mut connection, 1);
            });
            // The commands that were due meanwhile would have waited too.
            waits.extend(successors(Some(wait), |wait| wait.checked_sub(TICK)));
        };
        beside(TICK, ask, work);
        waits.sort();
        Self(waits)
    }

    pub(crate) fn longest(&self) -> Duration {
        *self.0.last().expect("the client asks at least once")
    }

    /// The 99.9th percentile.
    pub(crate) fn nearly_longest(&self) -> Duration {
        self.0[self.0.len() * 999 / 1000]
    }

    pub(crate) fn record(&self, trial: &mut Trial) {
        trial.record_time("Wait, p99.9", self.nearly_longest());
        trial.record_time("Longest wait", self.longest());
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Load<'a> {
    Reads,
    Writes { value: &'a [u8] },
}

impl Load<'_> {
    /// Draws from the first `keys` keys.
    pub(crate) fn during(self, server: &Server, keys: usize, work: impl FnOnce()) {
        let (mut connection, mut random) = (server.connect(), fastrand::Rng::with_seed(1));
        let send_pipeline = || {
            for _ in 0..LOAD_PER_TICK {
                let key = key(random.usize(..keys));
                match self {
                    Self::Reads => connection.client.queue(&[&b"GET"[..], &key]),
                    Self::Writes { value } => connection.client.queue(&[&b"SET"[..], &key, value]),
                }
            }
            accept_replies(&mut connection, LOAD_PER_TICK);
        };
        beside(TICK, send_pipeline, work);
    }
}
