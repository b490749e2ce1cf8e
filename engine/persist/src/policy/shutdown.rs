//! Leaves the folder complete, and as Redis can start on it.

use super::{Runtime, snapshots};
use crate::{Keeper, Mode, SnapshotError};

#[derive(Clone, Copy, Debug)]
pub struct ShutdownOptions {
    /// Whether to save the dump. With `None`, it is saved if there are `save` rules, and the data
    /// is not torn.
    pub save: Option<bool>,
    /// Exit even if saving fails.
    pub force: bool,
}

/// After `Ok` the process must exit.
pub fn shut_down(runtime: &mut impl Runtime, how: ShutdownOptions) -> Result<(), SnapshotError> {
    if let Err(cause) = write_last_snapshots(runtime, how.save) {
        if !how.force {
            tracing::error!(
                "The data is not saved, so the server stays up: {cause}. To exit all the same, \
                 run SHUTDOWN NOSAVE FORCE"
            );
            return Err(cause);
        }
        tracing::error!("The data is not saved, and the server exits all the same: {cause}");
    }
    runtime.change(|keeper, data, _| {
        keeper.fail_backup("the server is shutting down");
        keeper.turn_off(data);
    });
    runtime.await_children();
    runtime.wait_until(|keeper| keeper.is_settled() && keeper.is_backup_settled());
    Ok(())
}

fn write_last_snapshots(
    runtime: &mut impl Runtime,
    save: Option<bool>,
) -> Result<(), SnapshotError> {
    snapshots::stop_all(runtime);
    // It is the last moment at which memory can mend the log.
    runtime.change(|keeper, _, _| keeper.inspect_now());
    runtime.wait_until(Keeper::is_inspected);
    // A leader without a majority could wait for ever, and its log has all that it has promised.
    let is_committed =
        runtime.look(|keeper| !keeper.has_uncommitted_effects() && !keeper.is_deposed());
    let can_save = is_committed && !runtime.is_torn();
    let saves = save.unwrap_or_else(|| runtime.look(Keeper::has_save_rules) && can_save);
    let needs_base = runtime.look(Keeper::mode) == Mode::Starting;
    if runtime.is_nested() && (saves || needs_base) {
        return Err(SnapshotError::InScript);
    }
    // If that fails, a dump is all the more needed: the exit may be forced.
    let based = if needs_base { snapshots::rewrite_now(runtime) } else { Ok(()) };
    if saves {
        tracing::info!("Saving the dump before exiting");
        snapshots::save_now(runtime)?;
    }
    based
}
