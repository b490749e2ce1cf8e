//! Makes other data ready on the side. Until it is served, a failure changes nothing.

use amber_time::Now;

use super::{Runtime, snapshots};
use crate::{Dataset, Expired, Keeper, Loader, Mode, Order, Refusal, SnapshotError};

/// The base of the log that staged data is to begin. It must end in [`hand_in`](Self::hand_in), or
/// in a method of the [`Policy`](super::Policy).
#[must_use]
pub struct StagedBase {
    pub(super) order: Order,
    /// Names the file, in place of a process.
    tag: u32,
}

impl StagedBase {
    /// `None` if the log is off.
    pub fn order(keeper: &mut Keeper, now: Now) -> Option<Self> {
        (keeper.mode() != Mode::Off).then(|| {
            // The data is not known yet, and only RDB holds all that it may have.
            let order = keeper.order_base(true, now);
            // No process has such a number.
            let tag = keeper.draw_id() as u32 | 1 << 31;
            Self { order, tag }
        })
    }

    /// This needs no lock.
    pub fn write(&self, staged: &mut dyn Dataset) -> Result<(), SnapshotError> {
        self.order.write(staged, self.tag)
    }

    /// The keeper publishes the file if it awaits it, and otherwise removes it.
    pub fn hand_in(self, keeper: &mut Keeper, now: Now) {
        keeper.snapshot_written(&self.order, self.tag, Ok(()), now);
    }
}

/// Why a dump or a log was not loaded again.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Refused(Box<Refusal>),
    /// The served data could not be copied, or given a first base.
    #[error(transparent)]
    Snapshot(#[from] SnapshotError),
    #[error("The log lacks the last writes, as it cannot be written")]
    LogStuck,
}

impl From<Refusal> for LoadError {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal.into())
    }
}

/// Loads the dump into `staged`, after a copy of the served data if that is to be kept.
pub(super) fn load_dump<R: Runtime>(
    runtime: &mut R,
    staged: &mut R::Staged,
    keeps_data: bool,
    is_logging: bool,
) -> Result<(), LoadError> {
    if keeps_data {
        snapshots::require_whole(runtime)?;
        let mut copy = Vec::new();
        runtime.dataset().write_snapshot(&mut copy, None).map_err(SnapshotError::from)?;
        let loaded = staged.load_snapshot(&copy, Expired::Keep);
        loaded.map_err(|error| SnapshotError::Unwritten(error.to_string()))?;
    }
    // A key that left without an effect would come back with the log.
    let expired = if is_logging { Expired::Keep } else { Expired::Drop };
    runtime.when(|keeper| !keeper.is_doing_chore(), |keeper| keeper.load_dump(staged, expired))?;
    runtime.offer_identity(staged);
    Ok(())
}

/// Loads the log into `staged`, once it has every write.
pub(super) fn load_log<R: Runtime>(
    runtime: &mut R,
    staged: &mut R::Staged,
) -> Result<(), LoadError> {
    if runtime.look(Keeper::mode) == Mode::Starting {
        snapshots::rewrite_now(runtime)?;
    }
    // With the log off a transaction may be under way, whose effects must not be taken.
    let end =
        runtime.change(|keeper, data, _| (keeper.mode() != Mode::Off).then(|| keeper.flush(data)));
    let is_ready = |keeper: &Keeper| {
        let progress = keeper.progress();
        let is_behind = progress.durable.is_some_and(|durable| Some(durable) < end);
        progress.stuck || (!is_behind && !keeper.is_doing_chore() && keeper.is_settled())
    };
    runtime.when(is_ready, |keeper| match keeper.progress().stuck {
        true => Err(LoadError::LogStuck),
        false => Ok(keeper.load_log(staged)?),
    })?;
    runtime.offer_identity(staged);
    Ok(())
}
