//! The sockets, threads and clock of a group. The decisions are `amber-group`'s.
//!
//! Links and ticks have a thread of their own, and take only the keeper's lock. So no command, however
//! long, holds up a heartbeat. A task among the clients' does what the member needs of the data.

mod duties;
mod links;
mod loads;

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use amber_group::Member;
use amber_persist::Keeper;
use amber_time::Uptime;
use nix::time::{ClockId, clock_gettime};
use tokio::runtime::{Builder, Handle};
use tokio::sync::Notify;
use tokio::time::{MissedTickBehavior, interval};

use crate::config::Config;
use crate::persistence::Driver;
use crate::run::seed_thread;
use crate::server::Server;
pub(crate) use duties::holdings;
use links::Links;
pub(crate) use links::serve_member;

/// What the rest of the server uses of the group without a lock.
#[derive(Default)]
pub(crate) struct Group {
    /// In microseconds of [`now`].
    lease_end: AtomicU64,
    has_duty: Notify,
    has_load: Notify,
    has_user_change: Notify,
    links: Links,
    running: OnceLock<Running>,
}

#[derive(Clone)]
struct Running {
    driver: &'static Driver,
    runtime: Handle,
}

/// Unlike the monotonic clock, this one runs on while the machine sleeps.
#[inline]
pub(crate) fn now() -> Uptime {
    let since_boot = clock_gettime(ClockId::CLOCK_BOOTTIME).expect("Linux has had it since 2.6.39");
    Uptime::START + Duration::from(since_boot)
}

impl Group {
    #[inline]
    pub(crate) fn has_lease(&self) -> bool {
        now() < Uptime::START + Duration::from_micros(self.lease_end.load(Ordering::Acquire))
    }

    /// Carries out what the last change to the member or its keeper has brought about.
    pub(crate) fn publish(&self, member: &mut Member, keeper: &mut Keeper) {
        let now = now();
        member.settle(keeper, now);
        // Before any message, as one may let another member lead.
        let lease_end = member.lease_end().unwrap_or(Uptime::START) - Uptime::START;
        self.lease_end.store(lease_end.as_micros() as u64, Ordering::Release);
        let outgoing = member.take_outgoing();
        if let Some(running) = self.running.get() {
            self.links.send(outgoing, running);
        }
        if member.has_duty(keeper, now) {
            self.has_duty.notify_one();
        }
        if member.has_load() {
            self.has_load.notify_one();
        }
    }

    pub(crate) fn note_users_changed(&self) {
        self.has_user_change.notify_waiters();
    }

    /// Links that are made from now on use these passwords and certificates.
    pub(crate) fn configure(&self, config: &Config) {
        if config.is_member() {
            self.links.configure(Arc::new(config.clone()));
        }
    }
}

/// To be called once the data is loaded.
pub(crate) fn start(server: &'static Server) -> io::Result<()> {
    let driver = server.with_state(|state| state.host.persistence.loaded().driver());
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let running = Running { driver, runtime: runtime.handle().clone() };
    server.shared.group.running.get_or_init(|| running);
    thread::Builder::new().name("group".into()).spawn(move || runtime.block_on(tick(driver)))?;
    let serving = Handle::current();
    thread::Builder::new().name("group-loads".into()).spawn(move || {
        seed_thread();
        loads::keep_loading(server, driver, &serving);
    })?;
    duties::attend(server);
    tokio::spawn(duties::keep_attending(server));
    Ok(())
}

async fn tick(driver: &'static Driver) {
    let mut ticks = interval(driver.with_member(|member, _, _| member.tick_period()));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    loop {
        ticks.tick().await;
        driver.with_member(|member, keeper, now| member.tick(keeper, now));
    }
}
