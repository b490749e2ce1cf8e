//! The keeper's lock, the threads that run its jobs, and how its progress reaches the connections.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;
use std::{io, thread};

use amber_commands::Synced;
use amber_group::Member;
use amber_persist::fork::{Child, Stopper};
use amber_persist::{Dataset, DiskJob, Keeper, Mode, Order, SnapshotKind, WriteRefusal};
use amber_time::{Now, Uptime};
use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::Notify;

use super::replies::log_failed;
use super::sync_times::SyncTimes;
use crate::gate::Gate;
use crate::group::{self, Group};
use crate::logging;
use crate::server::{self, Shared};

/// With more than this in the log's buffers, a write may take long enough to hold up clients.
const MAX_WRITTEN_IN_PLACE: usize = 8 << 20;
/// How often the threads for the log and for chores look for jobs that have fallen due with time.
const LOG_TICK: Duration = Duration::from_millis(25);
const CHORE_TICK: Duration = Duration::from_millis(500);
/// A job that takes no longer than this may hold up the serving thread.
const QUICK_JOB: Duration = Duration::from_millis(5);
/// This many quick jobs in a row have a sync among them.
const QUICK_STREAK: u32 = 4;
const MAX_READING_TIME: Duration = Duration::from_millis(20);

pub(crate) struct Driver {
    state: Mutex<DriverState>,
    log_work: Condvar,
    chores: Condvar,
    inspections: Condvar,
    /// For a command that waits with the lock on the data held.
    changed: Condvar,
    refuses_writes: AtomicBool,
    buffer_bytes: AtomicUsize,
    gate: &'static Gate,
    group: &'static Group,
    is_member: bool,
    /// The way to the thread that waits for children.
    new_children: Sender<(Order, Child)>,
    /// Something has happened that only a holder of the lock on the data can follow up.
    pub(super) news: Notify,
}

/// What the keeper's lock guards.
pub(super) struct DriverState {
    pub(super) keeper: Keeper,
    /// On a server with `group-name`.
    member: Option<Member>,
    /// The snapshots whose children have not been reported, oldest first. A child that has been
    /// killed has no stopper left.
    unreported: VecDeque<(Order, Option<Stopper>)>,
    /// What copy-on-write cost the last child of each kind, in bytes.
    pub(super) copied_by_save: u64,
    pub(super) copied_by_rewrite: u64,
    pub(super) sync_times: SyncTimes,
    /// What a `WAITAOF` last saw, if it may be waiting for a change.
    watched: Option<Synced>,
    is_stuck: bool,
    quick_jobs: u32,
}

/// A pause between the readings of the two clocks would pass for a step, which the log records.
pub(super) fn now() -> Now {
    loop {
        let before = server::uptime();
        let now = server::now();
        if now.uptime - before < MAX_READING_TIME {
            return now;
        }
    }
}

impl Driver {
    pub(super) fn start(
        keeper: Keeper,
        member: Option<Member>,
        shared: &'static Shared,
    ) -> io::Result<&'static Self> {
        let is_member = member.is_some();
        let state = DriverState {
            keeper,
            member,
            unreported: VecDeque::new(),
            copied_by_save: 0,
            copied_by_rewrite: 0,
            sync_times: SyncTimes::default(),
            watched: None,
            is_stuck: false,
            quick_jobs: 0,
        };
        let (new_children, children) = mpsc::channel();
        let driver: &Self = Box::leak(Box::new(Self {
            state: Mutex::new(state),
            log_work: Condvar::new(),
            chores: Condvar::new(),
            inspections: Condvar::new(),
            changed: Condvar::new(),
            refuses_writes: AtomicBool::new(false),
            buffer_bytes: AtomicUsize::new(0),
            gate: &shared.gate,
            group: &shared.group,
            is_member,
            new_children,
            news: Notify::new(),
        }));
        thread::Builder::new().name("log".into()).spawn(|| driver.run_log())?;
        thread::Builder::new().name("chores".into()).spawn(|| driver.run_chores())?;
        thread::Builder::new().name("watch".into()).spawn(|| driver.run_inspections())?;
        thread::Builder::new()
            .name("children".into())
            .spawn(|| driver.report_children(children))?;
        Ok(driver)
    }

    pub(super) fn look<R>(&self, read: impl FnOnce(&DriverState) -> R) -> R {
        read(&self.state.lock())
    }

    /// Whatever jobs `change` brings about are started.
    pub(super) fn change<R>(&self, change: impl FnOnce(&mut DriverState) -> R) -> R {
        let mut state = self.state.lock();
        let result = change(&mut state);
        self.publish(&mut state);
        self.log_work.notify_one();
        if state.keeper.is_look_urgent() {
            self.inspections.notify_one();
        }
        result
    }

    pub(super) fn is_member(&self) -> bool {
        self.is_member
    }

    /// For a server with `group-name`. Whatever `change` brings about is started.
    pub(crate) fn with_member<R>(
        &self,
        change: impl FnOnce(&mut Member, &mut Keeper, Uptime) -> R,
    ) -> R {
        let mut state = self.state.lock();
        let DriverState { keeper, member, .. } = &mut *state;
        let result =
            change(member.as_mut().expect("the server has group-name"), keeper, group::now());
        self.publish(&mut state);
        if state.keeper.has_queued() {
            self.log_work.notify_one();
        }
        result
    }

    /// Waits for `condition`, and lets no job begin or end until `read` returns.
    pub(super) fn when<R>(
        &self,
        condition: impl Fn(&Keeper) -> bool,
        read: impl FnOnce(&Keeper) -> R,
    ) -> R {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| !condition(&state.keeper));
        read(&state.keeper)
    }

    /// Has the child's result reported to the keeper, and the child killed if that no longer wants it.
    pub(super) fn adopt_child(&self, order: Order, child: Child) {
        self.change(|state| state.unreported.push_back((order.clone(), Some(child.stopper()))));
        self.new_children.send((order, child)).expect("the thread lives as long as the process");
    }

    pub(super) fn await_children(&self) {
        self.changed.wait_while(&mut self.state.lock(), |state| !state.unreported.is_empty());
    }

    /// While writes are taken, this takes no lock.
    #[inline]
    pub(super) fn write_refusal(&self) -> Option<WriteRefusal> {
        if !self.refuses_writes.load(Ordering::Relaxed) {
            return None;
        }
        self.look(|state| state.keeper.write_refusal())
    }

    /// How far the log is synced. There is [`news`](Self::news) when that changes.
    pub(super) fn watch_synced(&self) -> Synced {
        let mut state = self.state.lock();
        let synced = state.synced();
        // An earlier watcher's value stays: it has not been told of this one.
        state.watched.get_or_insert(synced);
        synced
    }

    /// The first half of a commit, which needs the data.
    pub(super) fn collect(&self, data: &mut dyn Dataset) {
        let mut state = self.state.lock();
        state.keeper.collect(data);
        self.buffer_bytes.store(state.buffer_bytes(), Ordering::Relaxed);
    }

    #[inline]
    pub(super) fn buffer_bytes(&self) -> usize {
        self.buffer_bytes.load(Ordering::Relaxed)
    }

    /// The second half. A small write alone is quicker than waking a thread, and so is a quick sync
    /// when no other client would wait behind it.
    pub(super) fn commit(&self, is_alone: bool) {
        let (mut state, mut now) = (self.state.lock(), now());
        if self.is_member {
            // The effects become an entry, which is sent while it is synced here.
            self.publish(&mut state);
        }
        let syncs = state.keeper.syncs_every_commit();
        let syncs_here = syncs && is_alone && state.quick_jobs >= QUICK_STREAK;
        let mut is_done = false;
        if (!syncs || syncs_here)
            && state.keeper.buffer_bytes() <= MAX_WRITTEN_IN_PLACE
            && let Some(write) = state.keeper.next_write(now)
        {
            now = self.run(&mut state, write, now);
            is_done = !syncs;
            if syncs_here && let Some(sync) = state.keeper.next_sync(now) {
                self.run(&mut state, sync, now);
                is_done = true;
            }
        }
        if !is_done || state.keeper.has_queued() {
            self.log_work.notify_one();
        }
    }

    fn run_log(&self) {
        let mut state = self.state.lock();
        loop {
            let now = now();
            if let Some(job) = state.keeper.next_log_job(now) {
                self.run(&mut state, job, now);
            } else {
                // Effects that no log is open for are released without a job.
                let had_queued = state.keeper.has_queued();
                self.publish(&mut state);
                if had_queued || !state.keeper.has_queued() {
                    self.log_work.wait_for(&mut state, LOG_TICK);
                }
            }
        }
    }

    fn run_chores(&self) {
        let mut state = self.state.lock();
        loop {
            if let Some(job) = state.keeper.next_chore(now()) {
                let done = MutexGuard::unlocked(&mut state, || job.run());
                state.keeper.finish(done, now()).unwrap_or_else(|error| exit_unsynced(&error));
                self.publish(&mut state);
                self.log_work.notify_one();
                self.news.notify_one();
            } else {
                self.publish(&mut state);
                self.chores.wait_for(&mut state, CHORE_TICK);
            }
        }
    }

    fn run_inspections(&self) {
        let mut state = self.state.lock();
        loop {
            let Some(job) = state.keeper.next_inspection(now()) else {
                let pause = state.keeper.until_inspection(now());
                self.inspections.wait_for(&mut state, pause);
                continue;
            };
            let done = MutexGuard::unlocked(&mut state, || job.run());
            let mode = state.keeper.mode();
            state.keeper.finish(done, now()).unwrap_or_else(|error| exit_unsynced(&error));
            self.publish(&mut state);
            if state.keeper.mode() != mode {
                self.log_work.notify_one();
                self.news.notify_one();
            }
        }
    }

    /// One at a time will do: all but the newest have ended or been killed.
    fn report_children(&self, children: Receiver<(Order, Child)>) {
        for (order, child) in children {
            let process = child.id();
            let result = child.wait();
            self.change(|state| {
                state.unreported.pop_front();
                let result = result.map(|copied| match order.kind() {
                    SnapshotKind::Save => state.copied_by_save = copied,
                    SnapshotKind::Rewrite => state.copied_by_rewrite = copied,
                });
                state.keeper.snapshot_written(&order, process, result, now());
            });
            self.news.notify_one();
        }
    }

    /// Runs a job of the log with the lock let go, and returns when it ended.
    fn run(&self, state: &mut MutexGuard<'_, DriverState>, job: DiskJob, began: Now) -> Now {
        let is_sync = job.is_sync();
        let (done, ended) = MutexGuard::unlocked(state, || (job.run(), now()));
        state.keeper.finish(done, ended).unwrap_or_else(|error| exit_unsynced(&error));
        let took = ended.uptime - began.uptime;
        if is_sync {
            state.sync_times.note(took);
        }
        state.quick_jobs = if took <= QUICK_JOB { state.quick_jobs.saturating_add(1) } else { 0 };
        let released = state.keeper.progress().released;
        if released > self.gate.secured() {
            // The thread that this wakes will want the lock.
            MutexGuard::unlocked(state, || self.gate.release(released));
        }
        self.publish(state);
        ended
    }

    /// Tells everyone who waits. Where nobody does, it makes no system call.
    fn publish(&self, state: &mut DriverState) {
        if let Some(member) = &mut state.member {
            self.group.publish(member, &mut state.keeper);
        }
        let progress = state.keeper.progress();
        self.gate.release(progress.released);
        // A member's replies wait for the majority, whatever becomes of its own log.
        if std::mem::replace(&mut state.is_stuck, progress.stuck) != progress.stuck
            && !self.is_member
        {
            let cause = progress.trouble.as_deref().filter(|_| progress.stuck);
            self.gate.set_failure(cause.map(log_failed));
        }
        self.refuses_writes.store(state.keeper.write_refusal().is_some(), Ordering::Relaxed);
        self.buffer_bytes.store(state.buffer_bytes(), Ordering::Relaxed);

        if state.watched.is_some_and(|watched| watched != state.synced()) {
            state.watched = None;
            self.news.notify_one();
        }
        state.kill_unwanted_children();
        if state.keeper.has_chores() {
            self.chores.notify_one();
        }
        self.changed.notify_all();
    }
}

impl DriverState {
    fn buffer_bytes(&self) -> usize {
        self.keeper.buffer_bytes() + self.member.as_ref().map_or(0, Member::backlog_bytes)
    }

    fn synced(&self) -> Synced {
        match (self.keeper.progress().durable, self.keeper.mode()) {
            (Some(offset), _) => Synced::UpTo(offset),
            (None, Mode::Off) => Synced::LogIsOff,
            (None, _) => Synced::Nothing,
        }
    }

    fn kill_unwanted_children(&mut self) {
        for (order, stopper) in &mut self.unreported {
            if let Some(stopper) = stopper.take_if(|_| !self.keeper.awaits(order)) {
                let work = if order.kind() == SnapshotKind::Save { "save" } else { "AOF rewrite" };
                tracing::info!("Killing the {work} child, as its snapshot is no longer wanted");
                stopper.stop();
            }
        }
    }
}

fn exit_unsynced(error: &amber_disk::DiskError) -> ! {
    logging::exit_with(&format_args!(
        "{error}. Exiting, as the unsynced writes may be gone and a second sync would not tell. \
         Check the disk, and start the server again."
    ))
}
