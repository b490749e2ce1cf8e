//! The server's life: start-up, periodic work and signals.

use std::error::Error;
use std::hash::{BuildHasher, RandomState};
use std::process::{self, ExitCode};
use std::time::Duration;

use amber_commands::{Host, Shutdown};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SIGXFSZ, SigSet};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{MissedTickBehavior, interval, sleep};

use crate::config::Config;
use crate::info::TICK;
use crate::server::{Server, State};
use crate::{VERSION, listen, logging, memory, persistence, replication, users};

/// The pause between rounds of expiry or eviction, which leaves clients most of the time.
const EXPIRY_PAUSE: Duration = Duration::from_millis(1);

/// Returns only if the server cannot start.
pub(crate) fn run(config: Config) -> ExitCode {
    abort_on_panic();
    seed_thread();
    logging::start();
    if let Err(error) = memory::huge_pages::start(!config.disable_huge_pages) {
        tracing::warn!("Cannot control the use of huge pages: {error}");
    }
    outlive_file_size_limit();
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(config.io_threads)
        .thread_name("serving")
        .on_thread_start(seed_thread)
        .enable_all()
        .build();
    match runtime {
        Ok(runtime) => {
            let Err(error) = runtime.block_on(serve(config));
            // A refusal must be seen whatever `loglevel` is.
            eprintln!("{error}");
            runtime.shutdown_background();
        }
        Err(error) => eprintln!("Cannot start the server's threads: {error}"),
    }
    ExitCode::FAILURE
}

async fn serve(config: Config) -> Result<std::convert::Infallible, Box<dyn Error>> {
    let server = Server::new(config.clone());
    tracing::info!("AmberKV {VERSION} is starting in {}", config.layout.folder.display());
    config.report_inert(None);
    server.with_state(|state| users::define_at_start(&config, state.engine.core()))?;
    raise_open_file_limit();
    memory::purge_in_background();
    let reclaimer = memory::start_reclaimer()?;
    server.with_state(|state| state.engine.core().store.set_reclaimer(reclaimer));
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        tokio::spawn(shut_down_on(server, signal(kind)?));
    }
    server.shared.listeners.open(&config)?;
    tokio::spawn(listen::accept(server));

    persistence::start(server).await?;

    server.with_state(|state| state.engine.set_loading(false));
    tracing::info!("Ready to accept connections on port {}", config.port);
    tokio::spawn(tick(server));
    tokio::spawn(server.shared.linger.run());
    tokio::spawn(replication::run_transfers(server));
    std::future::pending().await
}

async fn tick(server: &'static Server) {
    let mut ticks = interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        server.with_state(|State { engine, host }| {
            host.vitals.sample(engine.core().commands_run(), host.shared);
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

async fn shut_down_on(server: &'static Server, mut signal: Signal) {
    while signal.recv().await.is_some() {
        tracing::warn!("Received a signal to shut down");
        let error = server
            .with_state(|state| state.host.shut_down(state.engine.core(), Shutdown::default()));
        tracing::error!("Not shutting down: {error}");
    }
}

/// After a panic memory may be half changed, and the log is not. Tokio would carry on without the task.
fn abort_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::abort();
    }));
}

/// Hash seeds come from this generator, whose own seed could be guessed from the time.
pub(crate) fn seed_thread() {
    fastrand::seed(RandomState::new().hash_one(0));
}

/// A write past `ulimit -f` then fails like any other. Later threads and children inherit this.
fn outlive_file_size_limit() {
    if let Err(error) = SigSet::from(SIGXFSZ).thread_block() {
        tracing::warn!("A limit on the size of files would end the server: {error}");
    }
}

fn raise_open_file_limit() {
    let raised = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
    if let Err(error) = raised {
        tracing::warn!("Cannot raise the limit on open files, which bounds the clients: {error}");
    }
}
