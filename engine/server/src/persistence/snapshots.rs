//! Saves and rewrites: in a forked child, or on the spot while every client waits.

use std::fs::File;
use std::sync::mpsc::{self, Sender};
use std::time::Instant;
use std::{io, process, thread};

use amber_commands::{Core, Error};
use amber_persist::fork::{self, Child};
use amber_persist::{Dataset, Kind, NotNow, Order};
use amber_rdb::Version;

use super::OpenFolder;
use super::data::Data;
use super::driver::{Driver, now};
use crate::memory::huge_pages;

const ALREADY_SAVING: Error = Error::fixed("ERR Background save already in progress");
const ALREADY_REWRITING: Error =
    Error::fixed("ERR Background append only file rewriting already in progress");
const OTHER_CHILD: Error = Error::fixed(
    "ERR Another child process is active (AOF?): can't BGSAVE right now. Use BGSAVE SCHEDULE in \
     order to schedule a BGSAVE whenever possible.",
);

/// The way to the thread that waits for children. All but the newest have ended or been killed.
pub(super) struct Children(Sender<(Order, Child)>);

impl Children {
    pub(super) fn start(driver: &'static Driver) -> io::Result<Self> {
        let (sender, children) = mpsc::channel::<(Order, Child)>();
        thread::Builder::new().name("children".into()).spawn(move || {
            for (order, child) in children {
                let (process, result) = (child.id(), wait_for(child));
                driver.change(|desk| {
                    desk.children -= 1;
                    if desk.keeper.awaits(&order) {
                        desk.child = None;
                    }
                    let result = result.map(|copied| match order.kind() {
                        Kind::Save => desk.copied_by_save = copied,
                        Kind::Rewrite => desk.copied_by_rewrite = copied,
                    });
                    desk.keeper.snapshot_written(&order, process, result, now());
                });
                driver.news.notify_one();
            }
        })?;
        Ok(Self(sender))
    }
}

/// Returns what copy-on-write has cost the child, or why it failed.
pub(crate) fn wait_for(child: Child) -> Result<u64, String> {
    let result = child.wait();
    huge_pages::child_ended();
    result
}

/// The commands.
impl OpenFolder {
    pub(crate) fn save(&mut self, core: Core<'_>) -> Result<(), Error> {
        if self.is_running(Kind::Save) {
            return Err(ALREADY_SAVING);
        }
        self.save_now(&mut self.data(core)).map_err(|cause| failed("save", &cause))
    }

    pub(crate) fn save_in_background(
        &mut self,
        core: Core<'_>,
        may_schedule: bool,
    ) -> Result<&'static str, Error> {
        let is_rewriting = self.is_running(Kind::Rewrite);
        if self.is_running(Kind::Save) {
            Err(ALREADY_SAVING)
        } else if core.is_nested || (is_rewriting && may_schedule) {
            self.schedule(Kind::Save);
            Ok("Background saving scheduled")
        } else if is_rewriting {
            Err(OTHER_CHILD)
        } else {
            self.fork(Kind::Save, &mut self.data(core)).map_err(|cause| failed("save", &cause))?;
            Ok("Background saving started")
        }
    }

    pub(crate) fn rewrite_log(&mut self, core: Core<'_>) -> Result<&'static str, Error> {
        if self.is_running(Kind::Rewrite) {
            Err(ALREADY_REWRITING)
        } else if core.is_nested || self.is_running(Kind::Save) {
            self.schedule(Kind::Rewrite);
            Ok("Background append only file rewriting scheduled")
        } else {
            let forked = self.fork(Kind::Rewrite, &mut self.data(core));
            forked.map_err(|cause| failed("rewrite", &cause))?;
            Ok("Background append only file rewriting started")
        }
    }

    /// As in Redis, a dump that is saved by rules does not outlive the data in it.
    pub(crate) fn flushed_all(&mut self) {
        self.owes_save = self.driver.change(|desk| {
            desk.keeper.abort(Kind::Save);
            !desk.keeper.settings().save_rules.is_empty()
        });
        // A snapshot inside the command would hold its effect, and not count it in its position.
        self.has_deferred = true;
    }
}

fn failed(work: &str, cause: &str) -> Error {
    Error::new(format!("ERR the {work} failed: {cause}"))
}

impl OpenFolder {
    fn is_running(&self, kind: Kind) -> bool {
        self.driver.look(|desk| desk.is_running(kind))
    }

    fn schedule(&mut self, kind: Kind) {
        self.driver.change(|desk| desk.keeper.schedule(kind));
        self.has_deferred = true;
    }

    pub(super) fn start_due_snapshot(&mut self, data: &mut Data<'_>) {
        let changes = data.changes();
        if let Some(kind) = self.driver.look(|desk| desk.keeper.due(changes, now())) {
            // The keeper has logged the failure, and tries again later.
            drop(self.fork(kind, data));
        }
    }

    fn fork(&mut self, kind: Kind, data: &mut Data<'_>) -> Result<(), String> {
        let order = self.driver.change(|desk| desk.keeper.begin(kind, true, data, now()));
        let order = order.map_err(|cause| cause.to_string())?;
        let child = self.spawn(data, None, |data| order.write(data, process::id()));
        let child = child.inspect_err(|cause| {
            let result = Err(cause.clone());
            self.driver.change(|desk| desk.keeper.snapshot_written(&order, 0, result, now()));
        })?;
        let work = if kind == Kind::Save { "saving" } else { "append only file rewriting" };
        tracing::info!("Background {work} started by pid {}", child.id());
        self.driver.change(|desk| {
            desk.children += 1;
            desk.child = Some((order.clone(), child.stopper()));
        });
        self.children.0.send((order, child)).expect("the thread lives as long as the process");
        Ok(())
    }

    /// Forks a child that writes a dump to `sink`, for a replica. [`wait_for`] must follow.
    pub(crate) fn fork_dump(
        &mut self,
        core: Core<'_>,
        version: Option<Version>,
        mut sink: &File,
    ) -> Result<Child, String> {
        self.spawn(&mut Data { version, ..self.data(core) }, Some(sink), |data| {
            data.write_snapshot(&mut sink, None).map_err(|error| error.to_string())
        })
    }

    fn spawn(
        &mut self,
        data: &mut Data<'_>,
        kept: Option<&File>,
        work: impl FnOnce(&mut Data<'_>) -> Result<(), String>,
    ) -> Result<Child, String> {
        let began = Instant::now();
        let child = fork::spawn_keeping(kept, || work(data));
        let child = child.map_err(|error| format!("no process could be forked: {error}"))?;
        self.forks.note(began.elapsed());
        huge_pages::child_started();
        data.core.store.set_shared(true);
        Ok(child)
    }

    /// Ends the snapshot of this kind, if one is under way, and tells whether there was one.
    pub(super) fn stop(&self, kind: Kind) -> bool {
        let was_stopped = self.driver.change(|desk| {
            let was_running = desk.is_running(kind);
            desk.keeper.abort(kind);
            was_running && !desk.is_running(kind)
        });
        self.driver.wait_until(|desk| !desk.is_running(kind));
        was_stopped
    }

    /// Saves on this thread. A background save would only be overtaken, so it is stopped.
    pub(super) fn save_now(&self, data: &mut Data<'_>) -> Result<(), String> {
        self.stop(Kind::Save);
        let mut order = self.begin_now(Kind::Save, data);
        if matches!(order, Err(NotNow::Rewriting)) {
            // The first base of a log must not be older than the dump, so it is made again.
            if self.stop(Kind::Rewrite) {
                self.driver.change(|desk| desk.keeper.schedule(Kind::Rewrite));
            }
            order = self.begin_now(Kind::Save, data);
        }
        self.write_now(&order.map_err(|cause| cause.to_string())?, data)
    }

    /// Gives the log a new base on this thread.
    pub(super) fn rewrite_now(&self, data: &mut Data<'_>) -> Result<(), String> {
        self.stop(Kind::Save);
        self.stop(Kind::Rewrite);
        let order = self.begin_now(Kind::Rewrite, data).map_err(|cause| cause.to_string())?;
        self.write_now(&order, data)
    }

    fn begin_now(&self, kind: Kind, data: &mut Data<'_>) -> Result<Order, NotNow> {
        self.driver.change(|desk| desk.keeper.begin(kind, false, data, now()))
    }

    fn write_now(&self, order: &Order, data: &mut dyn Dataset) -> Result<(), String> {
        let (kind, process) = (order.kind(), process::id());
        let written = order.write(data, process);
        self.driver.change(|desk| desk.keeper.snapshot_written(order, process, written, now()));
        self.await_publication(kind)
    }

    pub(super) fn await_publication(&self, kind: Kind) -> Result<(), String> {
        // A draft that failed must be gone before the next one takes its name.
        self.driver.wait_until(|desk| !desk.is_running(kind) && desk.is_settled());
        self.driver.look(|desk| desk.keeper.attempts(kind).error.clone()).map_or(Ok(()), Err)
    }
}
