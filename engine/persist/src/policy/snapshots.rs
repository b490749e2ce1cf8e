//! Saves and rewrites: in a forked child, or on the spot while every client waits.

use std::process;

use super::Runtime;
use crate::{Keeper, NotNow, Order, SnapshotError, SnapshotKind};

pub(super) fn is_running(runtime: &impl Runtime, kind: SnapshotKind) -> bool {
    runtime.look(|keeper| keeper.is_running(kind))
}

pub(super) fn fork(runtime: &mut impl Runtime, kind: SnapshotKind) -> Result<(), SnapshotError> {
    let order = runtime.change(|keeper, data, now| keeper.begin(kind, true, data, now))?;
    if runtime.change(|keeper, _, _| keeper.hold_back_base(&order)) {
        return Ok(());
    }
    fork_for(runtime, &order)
}

pub(super) fn fork_for(runtime: &mut impl Runtime, order: &Order) -> Result<(), SnapshotError> {
    require_whole(runtime).and_then(|()| runtime.fork(order)).inspect_err(|error| {
        let result = Err(error.clone());
        runtime.change(|keeper, _, now| keeper.snapshot_written(order, 0, result, now));
    })
}

pub(super) fn require_whole(runtime: &impl Runtime) -> Result<(), SnapshotError> {
    if runtime.is_torn() { Err(SnapshotError::Torn) } else { Ok(()) }
}

/// Ends the snapshot of this kind, if one is under way, and tells whether there was one.
fn stop(runtime: &mut impl Runtime, kind: SnapshotKind) -> bool {
    let was_stopped = runtime.change(|keeper, _, _| {
        let was_running = keeper.is_running(kind);
        keeper.abort(kind);
        was_running && !keeper.is_running(kind)
    });
    runtime.wait_until(|keeper| !keeper.is_running(kind));
    was_stopped
}

pub(super) fn stop_all(runtime: &mut impl Runtime) {
    stop(runtime, SnapshotKind::Save);
    stop(runtime, SnapshotKind::Rewrite);
}

/// Ends the snapshot of this kind, if one is under way, and has it begin again later.
pub(super) fn postpone(runtime: &mut impl Runtime, kind: SnapshotKind) {
    if stop(runtime, kind) {
        runtime.change(|keeper, _, _| keeper.schedule(kind));
    }
}

/// Saves on this thread. A background save would only be overtaken, so it is stopped.
pub(super) fn save_now(runtime: &mut impl Runtime) -> Result<(), SnapshotError> {
    stop(runtime, SnapshotKind::Save);
    let mut order = begin_now(runtime, SnapshotKind::Save);
    if matches!(order, Err(NotNow::Rewriting)) {
        // The first base of a log must not be older than the dump, so it is made again.
        postpone(runtime, SnapshotKind::Rewrite);
        order = begin_now(runtime, SnapshotKind::Save);
    }
    write_now(runtime, &order?)
}

/// Gives the log a new base on this thread.
pub(super) fn rewrite_now(runtime: &mut impl Runtime) -> Result<(), SnapshotError> {
    stop_all(runtime);
    let order = begin_now(runtime, SnapshotKind::Rewrite)?;
    write_now(runtime, &order)
}

fn begin_now(runtime: &mut impl Runtime, kind: SnapshotKind) -> Result<Order, NotNow> {
    runtime.change(|keeper, data, now| keeper.begin(kind, false, data, now))
}

fn write_now(runtime: &mut impl Runtime, order: &Order) -> Result<(), SnapshotError> {
    let process = process::id();
    let written = require_whole(runtime).and_then(|()| order.write(runtime.dataset(), process));
    runtime.change(|keeper, _, now| keeper.snapshot_written(order, process, written, now));
    await_publication(runtime, order.kind())
}

pub(super) fn await_publication(
    runtime: &mut impl Runtime,
    kind: SnapshotKind,
) -> Result<(), SnapshotError> {
    // A draft that failed must be gone before the next one takes its name.
    let is_tidy = |keeper: &Keeper| keeper.is_settled() || keeper.progress().stuck;
    runtime.wait_until(|keeper| !keeper.is_running(kind) && is_tidy(keeper));
    runtime.look(|keeper| keeper.attempts(kind).error.clone()).map_or(Ok(()), Err)
}
