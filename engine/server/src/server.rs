//! What all tasks and threads share: the one lock, and the little that lives outside it.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use amber_commands::Engine;
use amber_time::{Now, Uptime};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::arrival_order::ArrivalOrder;
use crate::busy_poll::BusyPoll;
use crate::busy_script::BusyScriptLock;
use crate::cluster::{self, Bus};
use crate::config::Config;
use crate::gate::Gate;
use crate::group::Group;
use crate::host::ServerHost;
use crate::listen::Listeners;
use crate::replication::Transfers;

/// After waiting this long for the lock, a task lets another thread take over its worker, or looks
/// whether a script has become busy.
const LONGEST_STALL: Duration = Duration::from_millis(10);

pub(crate) struct Server {
    state: Mutex<State>,
    pub(crate) shared: &'static Shared,
}

pub(crate) struct State {
    pub(crate) engine: Engine,
    pub(crate) host: ServerHost,
}

/// What connections use without the lock.
#[derive(Default)]
pub(crate) struct Shared {
    pub(crate) gate: Gate,
    pub(crate) bus: Bus,
    pub(crate) group: Group,
    pub(crate) busy_script: BusyScriptLock,
    pub(crate) busy_poll: BusyPoll,
    pub(crate) listeners: Listeners,
    pub(crate) transfers: Transfers,
    /// Counts how often the server was given another primary, or none.
    pub(crate) primary_changes: watch::Sender<u64>,
    pub(crate) arrival_order: ArrivalOrder,
    pub(crate) max_query_buffer: AtomicUsize,
    pub(crate) bytes_read: Counter,
    pub(crate) bytes_written: Counter,
    pub(crate) reads: Counter,
    pub(crate) writes: Counter,
    pub(crate) input_peak: Peak,
    pub(crate) output_peak: Peak,
    pub(crate) rejected_connections: Counter,
    pub(crate) query_buffer_disconnections: Counter,
    pub(crate) output_buffer_disconnections: Counter,
}

#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub(crate) fn add(&self, amount: usize) {
        self.0.fetch_add(amount as u64, Ordering::Relaxed);
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    pub(crate) fn reset(&self) {
        self.0.store(0, Ordering::Relaxed);
    }
}

/// The largest size that was noted since it was last taken.
#[derive(Default)]
pub(crate) struct Peak(AtomicUsize);

impl Peak {
    #[inline]
    pub(crate) fn note(&self, bytes: usize) {
        if bytes > self.get() {
            self.0.fetch_max(bytes, Ordering::Relaxed);
        }
    }

    #[inline]
    pub(crate) fn get(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }

    pub(crate) fn take(&self) -> usize {
        self.0.swap(0, Ordering::Relaxed)
    }
}

impl Server {
    /// It lives as long as the process, and is never dropped: freeing the data would only slow the exit.
    pub(crate) fn new(config: Config) -> &'static Self {
        let shared = Box::leak(Box::<Shared>::default());
        let databases = if config.is_cluster() { 1 } else { config.databases };
        let mut engine = Engine::new(databases, config.engine.clone());
        engine.set_loading(true);
        if config.is_member() {
            engine.join_group(config.group.name.clone());
        }
        let host = ServerHost::new(config, shared);
        Box::leak(Box::new(Self { state: Mutex::new(State { engine, host }), shared }))
    }

    /// Takes the lock, which is never held across an `await`. Whatever effects `work` leaves are
    /// on their way to the log afterwards. It waits for the end of a script, however long.
    #[inline]
    pub(crate) fn with_state<R>(&self, work: impl FnOnce(&mut State) -> R) -> R {
        let state = self.state.try_lock_for(LONGEST_STALL);
        state.unwrap_or_else(|| tokio::task::block_in_place(|| self.state.lock())).run(work)
    }

    /// [`Self::with_state`] for work that may also be done in the middle of a busy script.
    #[inline]
    pub(crate) fn with_state_even_if_busy<R>(&self, work: impl FnOnce(&mut State) -> R) -> R {
        while !self.shared.busy_script.is_in_use() {
            if let Some(mut state) = self.state.try_lock_for(LONGEST_STALL) {
                return state.run(work);
            }
        }
        self.shared.busy_script.wait_for_state(&self.state).run(work)
    }
}

impl State {
    #[inline]
    fn run<R>(&mut self, work: impl FnOnce(&mut Self) -> R) -> R {
        let result = work(self);
        while let Some(work) = self.engine.settle_cluster(&mut self.host) {
            cluster::carry_out(self, work);
        }
        self.engine.feed_replicas();
        self.host.persistence.before_unlock(&mut self.engine);
        result
    }
}

#[inline]
pub(crate) fn uptime() -> Uptime {
    static STARTED: LazyLock<Instant> = LazyLock::new(Instant::now);
    Uptime::START + STARTED.elapsed()
}

#[inline]
pub(crate) fn now() -> Now {
    // In this order, a wall time that is derived from the two is never ahead of the next reading.
    let unix_micros = unix_micros();
    Now { uptime: uptime(), unix_micros }
}

#[inline]
pub(crate) fn unix_micros() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as i64
}
