//! Loads the data folder, and starts all that keeps it in step with memory.

use std::error::Error;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use amber_commands::{FitnessRecord, History, LoadedData};
use amber_disk::RealDisk;
use amber_group::{Holdings, Member};
use amber_persist::{FitnessFile, Mode, Policy, Start};
use amber_time::Now;

use super::OpenFolder;
use super::commit::Commits;
use super::data::{for_each_key, log_carried_data, log_expired_keys, replayer_for};
use super::driver::{Driver, now};
use super::info::Forks;
use super::running_redis::refuse_shared_folder;
use super::runtime::Workers;
use super::signs::Signs;
use crate::config::Config;
use crate::server::{Server, State};
use crate::{group, service};

/// How often the `save` rules and the size of the log are looked at.
const SCHEDULE_TICK: Duration = Duration::from_millis(100);
const FIRST_REPORT: Duration = Duration::from_secs(1);
const LATER_REPORTS: Duration = Duration::from_secs(5);

/// In bytes of the dump or the log that is being loaded.
pub(super) struct LoadProgress {
    pub(super) began: Now,
    done: AtomicU64,
    total: AtomicU64,
}

impl Default for LoadProgress {
    fn default() -> Self {
        Self { began: now(), done: AtomicU64::new(0), total: AtomicU64::new(0) }
    }
}

impl LoadProgress {
    fn set(&self, done: u64, total: u64) {
        self.total.store(total, Ordering::Relaxed);
        self.done.store(done, Ordering::Relaxed);
    }

    /// The bytes done, and the total.
    pub(super) fn get(&self) -> (u64, u64) {
        let total = self.total.load(Ordering::Relaxed);
        (self.done.load(Ordering::Relaxed).min(total), total)
    }
}

/// Returns once the data is in place. Until then clients are answered with `LOADING`.
pub(crate) async fn start(server: &'static Server) -> Result<(), Box<dyn Error>> {
    let (start, mut replayer, key_delay) = server.with_state(|State { engine, host }| {
        let progress = Arc::clone(&host.persistence.load);
        let mut replayer = replayer_for(&engine.data());
        replayer.report_to(move |done, total| progress.set(done, total));
        replayer.set_for_replica(engine.core().is_replica());
        (
            how_to_start(&host.config),
            replayer,
            Duration::from_micros(host.config.key_load_delay_micros),
        )
    });
    let layout = start.layout.clone();
    let is_replica = server.with_state(|state| state.engine.core().is_replica());
    let group_timeout = server.with_state(|State { host, .. }| {
        host.config.is_member().then(|| host.config.group.timeout())
    });
    let recover = move || {
        refuse_shared_folder(&start)?;
        if is_replica {
            Signs::show_loading_replica(&start.layout.folder);
        }
        amber_persist::recover(start, &mut replayer, now()).map(|keeper| (keeper, replayer))
    };
    let reports = tokio::spawn(report_progress(server));
    let (mut keeper, mut replayer) = tokio::task::spawn_blocking(recover).await??;
    let history = replayer.position().map_or(History::Continues, History::At);
    let identity = replayer.identity();
    let stored_identity = replayer.stored_identity();
    let (mut store, last_load) = replayer.into_parts();
    log_expired_keys(last_load);
    log_carried_data(&mut store);
    if !key_delay.is_zero() {
        tokio::time::sleep(for_each_key(&store, key_delay)).await;
    }
    reports.abort();

    // The engine that serves has made no changes yet.
    keeper.note_saved(0, now());
    let is_logging = keeper.mode() == Mode::On;
    let policy = Policy::new(&keeper, stored_identity, now());
    let fitness = FitnessFile::open(Arc::new(RealDisk), &layout.folder)?;
    let record = fitness.lines().and_then(FitnessRecord::parse);
    let member = match group_timeout {
        Some(timeout) => {
            let holdings = Holdings {
                has_keys: store.key_count() > 0,
                data_set: identity.map(|it| it.data_set),
            };
            let seed = RandomState::new().hash_one(0);
            Some(Member::start(
                &mut keeper,
                timeout,
                store.databases(),
                holdings,
                seed,
                group::now(),
            )?)
        }
        None => None,
    };
    let driver = Driver::start(keeper, member, server.shared)?;
    let workers = Workers {
        driver,
        commits: Commits::start(server, driver),
        forks: Forks::default(),
        signs: Signs::start(&layout, is_replica)?,
        fitness,
        last_load,
        key_save_delay: Duration::ZERO,
        key_load_delay: Duration::ZERO,
    };
    server.with_state(|State { engine, host }| {
        engine.core().serve(LoadedData { store, identity, history, changes: 0 });
        // It may have become a primary while it was loading.
        engine.core().ensure_identity();
        if let Some(record) = record {
            engine.core().restore_fitness(record);
        }
        engine.effects().restart(is_logging);
        host.persistence.open = Some(OpenFolder { policy, workers });
        host.persistence.configure(engine.data(), &host.config);
    });
    tokio::spawn(follow_up(server, driver));
    Ok(())
}

async fn report_progress(server: &'static Server) {
    let mut pause = FIRST_REPORT;
    loop {
        tokio::time::sleep(std::mem::replace(&mut pause, LATER_REPORTS)).await;
        let (done, total) = server.with_state(|state| state.host.persistence.load.get());
        let report = format!("Loading: {done} of {total} bytes ({}%)", 100 * done / total.max(1));
        tracing::info!("{report}");
        service::note_loading(&report);
    }
}

fn how_to_start(config: &Config) -> Start {
    Start {
        disk: Arc::new(RealDisk),
        layout: config.layout.clone(),
        settings: config.persist.clone(),
        log_on: config.append_only,
        accept_torn_tail: config.accept_torn_tail,
        preload: config.preload.clone(),
        seed: RandomState::new().hash_one(0),
    }
}

/// Starts the snapshots that fall due, and ends the waits of `WAITAOF`.
async fn follow_up(server: &'static Server, driver: &'static Driver) {
    loop {
        tokio::time::timeout(SCHEDULE_TICK, driver.news.notified()).await.ok();
        server.with_state(|State { engine, host }| {
            if let Some(open) = &mut host.persistence.open {
                open.catch_up(engine.data());
            }
            if engine.has_log_waiters() {
                engine.log_synced(host);
            }
        });
    }
}
