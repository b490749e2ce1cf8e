//! The engine as the keeper sees it: data that is served, and data that is being loaded.

use std::io;
use std::time::Duration;

use amber_aof::BaseLabel;
use amber_commands::EngineData;
use amber_group::{SNAPSHOT_FIELD, SnapshotPoint};
use amber_persist::{Dataset, Taken, fork};
use amber_rdb::Version;
use amber_replay::{Replayer, Tally};
use amber_store::Store;

use crate::memory::huge_pages;

pub(super) struct Data<'a> {
    pub(super) engine: EngineData<'a>,
    pub(super) key_save_delay: Duration,
    /// In place of `rdb-version`.
    pub(super) version: Option<Version>,
    /// For the snapshot of a group's leader.
    pub(super) point: Option<SnapshotPoint>,
}

impl Dataset for Data<'_> {
    #[inline]
    fn take_effects(&mut self, buffer: &mut Vec<u8>) -> Taken {
        amber_replay::take_effects(&mut self.engine, buffer)
    }

    fn record_effects(&mut self, on: bool) {
        self.engine.record_effects(on);
    }

    fn can_be_commands(&mut self) -> bool {
        self.engine.store.module_records().is_empty()
    }

    fn changes(&mut self) -> u64 {
        self.engine.changes
    }

    fn write_time(&mut self) -> Duration {
        self.engine.write_time
    }

    fn write_snapshot(
        &mut self,
        sink: &mut dyn io::Write,
        base: Option<BaseLabel>,
    ) -> io::Result<()> {
        let total = self.engine.store.key_count() as u64;
        let mut done = 0;
        fork::report_progress(done, total);
        let mut on_written = |keys: usize| {
            // With a delay, progress shows key by key.
            let step = if self.key_save_delay.is_zero() { keys } else { 1 };
            for _ in 0..keys / step {
                std::thread::sleep(self.key_save_delay);
                done += step as u64;
                fork::report_progress(done, total);
            }
        };
        let Self { engine, version, point, .. } = self;
        let member_field = point.as_ref().map(|point| (SNAPSHOT_FIELD, point.to_string()));
        amber_replay::write_snapshot_with_progress(
            engine,
            *version,
            base,
            member_field,
            sink,
            &mut on_written,
        )
    }
}

pub(super) fn for_each_key(store: &Store, delay: Duration) -> Duration {
    delay.saturating_mul(store.key_count().try_into().unwrap_or(u32::MAX))
}

/// For data that is to take the place of the engine's.
pub(crate) fn replayer_for(engine: &EngineData<'_>) -> Replayer {
    let mut replayer = Replayer::new(engine.store.databases(), engine.settings.clone());
    replayer.announce_snapshots_to(huge_pages::expect);
    replayer
}

pub(super) fn log_expired_keys(Tally { expired, overdue, .. }: Tally) {
    if expired > 0 {
        tracing::info!("Keys that were left out because they had expired: {expired}");
    }
    if overdue > 0 {
        tracing::info!(
            "Keys that were loaded past their expiry: {overdue}. They are gone for clients, unless \
             a later command has renewed them"
        );
    }
}

pub(super) fn log_carried_data(store: &mut Store) {
    let counts = store.count_carried();
    if counts.is_empty() {
        return;
    }
    let kinds = Vec::from_iter(counts.iter().map(|(kind, count)| format!("{kind}: {count}")));
    tracing::warn!(
        "Carrying modules' data, whose commands are missing here: {}. It is saved and replicated \
         unchanged. DEL removes such a key, and MODULE DROPRECORDS what is outside keys (see \
         docs/data-types.md)",
        kinds.join("; ")
    );
}
