//! The server's life: start-up, periodic work and signals.

use std::convert::Infallible;
use std::error::Error;
use std::hash::{BuildHasher, RandomState};
use std::process::{self, ExitCode};
use std::time::Duration;

use amber_commands::ClockHost;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{MissedTickBehavior, interval, sleep};

use crate::config::{Config, OnSignal};
use crate::info::TICK;
use crate::server::{Server, State, uptime};
use crate::{
    VERSION, cluster, group, listen, logging, memory, metrics, persistence, replication, service,
    system, users,
};

/// The pause between rounds of expiry or eviction, which leaves clients most of the time.
const EXPIRY_PAUSE: Duration = Duration::from_millis(1);

/// Returns only if the server cannot start.
pub(crate) fn run(config: Config) -> ExitCode {
    abort_on_panic();
    let Err(refusal) = start(config);
    // A refusal must be seen whatever `loglevel` is.
    eprintln!("{refusal}");
    logging::copy_to_file(&refusal);
    service::end();
    ExitCode::FAILURE
}

fn start(config: Config) -> Result<Infallible, Box<dyn Error>> {
    logging::start(&config)?;
    service::begin(&config).map_err(|error| format!("Cannot go into the background: {error}"))?;
    tracing::info!("AmberKV {VERSION} is starting in {}", config.layout.folder.display());
    seed_thread();
    system::prepare(&config);
    if let Err(error) = memory::huge_pages::start(!config.disable_huge_pages) {
        tracing::warn!("Cannot control the use of huge pages: {error}");
    }
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(config.io_threads)
        .thread_name("serving")
        .on_thread_start(seed_thread)
        .enable_all()
        .build()
        .map_err(|error| format!("Cannot start the server's threads: {error}"))?;
    let refusal = runtime.block_on(serve(config));
    runtime.shutdown_background();
    refusal
}

async fn serve(config: Config) -> Result<Infallible, Box<dyn Error>> {
    let server = Server::new(config.clone());
    config.report_inert(None);
    if !config.append_only {
        tracing::warn!(
            "The log is off, so a crash loses every write since the last dump. Set appendonly to \
             yes to keep them"
        );
    }
    server.with_state(|state| users::define_at_start(&config, state.engine.core()))?;
    memory::purge_in_background();
    let reclaimer = memory::start_reclaimer()?;
    server.with_state(|state| state.engine.core().store.set_reclaimer(reclaimer));
    tokio::spawn(shut_down_on(server, signal(SignalKind::terminate())?, |c| c.on_terminate));
    tokio::spawn(shut_down_on(server, signal(SignalKind::interrupt())?, |c| c.on_interrupt));
    listen::tls::connector(&config, config.engine.replication.uses_tls)?;
    if config.is_cluster() {
        cluster::join(server, &config)?;
    } else if let Some(primary) = config.link.primary.clone() {
        server.with_state(|State { engine, host }| engine.core().follow(primary, host));
    }
    listen::start(server, &config)?;
    metrics::start(server, &config)?;
    service::note_listening(config.clone());

    persistence::start(server).await?;

    if config.is_cluster() {
        cluster::start(server, &config)?;
    } else if config.is_member() {
        group::start(server)?;
    }
    service::write_pid_file(&config);
    server.with_state(|state| state.engine.set_loading(false));
    tracing::info!("Ready to accept connections on {}", listen::describe(&config));
    service::note_ready();
    tokio::spawn(tick(server));
    tokio::spawn(memory::compactor::run(server));
    tokio::spawn(server.shared.busy_poll.run());
    replication::start(server)?;
    std::future::pending().await
}

async fn tick(server: &'static Server) {
    let mut ticks = interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        amber_persist::fork::reap_orphans();
        server.with_state(|State { engine, host }| {
            host.vitals.sample(engine.core().commands_run(), host.shared);
            engine.tend_replication(host);
            engine.core().report_failed_logins(host.uptime());
            host.migrator.close_if_idle();
            if host.config.idle_seconds > 0 {
                engine.close_idle(uptime(), Duration::from_secs(host.config.idle_seconds.into()));
            }
        });
        for _ in 0..TICK.as_millis() / (2 * EXPIRY_PAUSE.as_millis()) {
            let has_more = server.with_state(|State { engine, host }| {
                engine.expire_some(host) | engine.evict_some(host)
            });
            if !has_more {
                break;
            }
            sleep(EXPIRY_PAUSE).await;
        }
    }
}

async fn shut_down_on(
    server: &'static Server,
    mut signal: Signal,
    options: fn(&Config) -> OnSignal,
) {
    while signal.recv().await.is_some() {
        tracing::warn!("Received a signal to shut down");
        let begun = server.with_state(|State { engine, host }| match options(&host.config) {
            OnSignal { how, now: true } => Err(engine.core().shut_down_now(how, host)),
            OnSignal { how, now: false } => engine.core().shut_down_in_order(how, host),
        });
        if let Err(error) = begun {
            tracing::error!("Not shutting down: {error}");
        }
    }
}

/// After a panic memory may be half changed, and the log is not. Tokio would carry on without the task.
fn abort_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        logging::copy_to_file(panic);
        process::abort();
    }));
}

/// Hash seeds come from this generator, whose own seed could be guessed from the time.
pub(crate) fn seed_thread() {
    fastrand::seed(RandomState::new().hash_one(0));
}
