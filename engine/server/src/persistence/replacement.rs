//! The primary's snapshot, while a full sync makes it ready.

use amber_commands::EngineData;
use amber_persist::{Expired, Loader, SnapshotError, StagedBase};
use amber_rdb::support::Unloadable;
use amber_replay::Replayer;

use super::data::{log_carried_data, replayer_for};
use super::driver::{Driver, now};

/// It needs no lock. Dropping it leaves nothing behind.
pub(crate) struct Replacement {
    replayer: Replayer,
    base: BaseGuard,
}

struct BaseGuard {
    base: Option<StagedBase>,
    driver: &'static Driver,
}

impl Drop for BaseGuard {
    fn drop(&mut self) {
        if let Some(base) = self.base.take() {
            self.driver.change(|state| base.hand_in(&mut state.keeper, now()));
        }
    }
}

impl Replacement {
    pub(super) fn new(driver: &'static Driver, data: &EngineData<'_>) -> Self {
        let base = driver.change(|state| StagedBase::order(&mut state.keeper, now()));
        let mut replayer = replayer_for(data);
        replayer.set_for_replica(true);
        Self { replayer, base: BaseGuard { base, driver } }
    }

    pub(crate) fn load(&mut self, dump: &[u8]) -> Result<(), Unloadable> {
        self.replayer.load_snapshot(dump, Expired::Keep)?;
        log_carried_data(self.replayer.store());
        Ok(())
    }

    pub(crate) fn write_base(&mut self) -> Result<(), SnapshotError> {
        self.base.base.as_ref().map_or(Ok(()), |base| base.write(&mut self.replayer))
    }

    pub(super) fn into_parts(mut self) -> (Replayer, Option<StagedBase>) {
        (self.replayer, self.base.base.take())
    }
}
