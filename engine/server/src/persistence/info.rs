//! `INFO persistence`, `LASTSAVE`, and the forks in `INFO stats`.

use std::time::Duration;

use amber_commands::{EngineData, Info, InfoValue};
use amber_persist::{Attempts, BackupState, Keeper, Mode, SnapshotKind, fork};
use amber_resp::Identity;

use super::driver::now;
use super::sync_times::SyncTimes;
use super::{LoadProgress, Persistence};

#[derive(Default)]
pub(super) struct Forks {
    count: u64,
    latest: Duration,
}

impl Forks {
    pub(super) fn note(&mut self, duration: Duration) {
        self.count += 1;
        self.latest = duration;
    }
}

impl Persistence {
    /// In Unix seconds.
    pub(crate) fn last_save(&self) -> i64 {
        let saved_at = match &self.open {
            Some(open) => open.workers.driver.look(|state| state.keeper.status().saved_at),
            None => self.load.began,
        };
        saved_at.unix_millis() / 1000
    }

    pub(crate) fn reset_stats(&mut self) {
        if let Some(open) = &mut self.open {
            open.workers.forks = Forks::default();
            open.workers.driver.change(|state| {
                state.keeper.reset_counts();
                state.sync_times = SyncTimes::default();
            });
        }
    }

    pub(crate) fn info(&self, data: &EngineData<'_>, section: &str, info: &mut Info) {
        match (section, &self.open) {
            ("persistence", None) => loading(&self.load, info),
            ("persistence", Some(open)) => {
                info.field("loading", 0);
                info.field("async_loading", 0);
                child_progress(info);
                if let Some(Identity { data_set, history }) = data.identity() {
                    info.field("dataset_id", format_args!("{data_set:032x}"));
                    info.field("dataset_history", format_args!("{history:016x}"));
                }
                open.workers.driver.look(|state| {
                    dump(&state.keeper, data.changes, info);
                    info.field("rdb_last_cow_size", state.copied_by_save);
                    info.field("rdb_last_load_keys_expired", open.workers.last_load.expired);
                    info.field("rdb_last_load_keys_loaded", open.workers.last_load.loaded);
                    log(&state.keeper, info);
                    let is_backing_up = state.keeper.backup_state().is_in_progress();
                    info.field("backup_in_progress", u8::from(is_backing_up));
                    info.field("aof_last_cow_size", state.copied_by_rewrite);
                    info.field(
                        "aof_fsync_usec",
                        InfoValue::Histogram(state.sync_times.in_micros()),
                    );
                });
            }
            ("stats", Some(open)) => {
                info.field("latest_fork_usec", open.workers.forks.latest.as_micros());
                info.field("total_forks", open.workers.forks.count);
            }
            _ => {}
        }
    }
}

fn loading(load: &LoadProgress, info: &mut Info) {
    let (done, total) = load.get();
    let elapsed = (now().uptime - load.began.uptime).as_secs_f64();
    let left = if done == 0 { 1.0 } else { elapsed * (total - done) as f64 / done as f64 };
    info.field("loading", 1);
    info.field("async_loading", 0);
    info.field("loading_start_time", load.began.unix_millis() / 1000);
    info.field("loading_total_bytes", total);
    info.field("loading_loaded_bytes", done);
    let percent = 100.0 * done as f64 / total.max(1) as f64;
    info.field("loading_loaded_perc", format_args!("{percent:.2}"));
    info.field("loading_eta_seconds", left as u64);
}

fn child_progress(info: &mut Info) {
    let progress = fork::child_progress();
    let percent = 100.0 * progress.keys_done as f64 / progress.keys_total.max(1) as f64;
    info.field("current_cow_peak", progress.copied_peak);
    info.field("current_cow_size", progress.copied);
    info.field("current_cow_size_age", progress.copied_age.as_secs());
    info.field("current_fork_perc", format_args!("{percent:.2}"));
    info.field("current_save_keys_processed", progress.keys_done);
    info.field("current_save_keys_total", progress.keys_total);
}

fn dump(keeper: &Keeper, changes: u64, info: &mut Info) {
    let (status, saves) = (keeper.status(), keeper.attempts(SnapshotKind::Save));
    info.field("rdb_changes_since_last_save", changes - status.saved_changes);
    info.field("rdb_bgsave_in_progress", u8::from(saves.running_since.is_some()));
    info.field("rdb_last_save_time", status.saved_at.unix_millis() / 1000);
    info.field("rdb_last_bgsave_status", InfoValue::IsOk(saves.failures == 0));
    info.field("rdb_last_bgsave_time_sec", seconds(saves.last_duration));
    info.field("rdb_current_bgsave_time_sec", seconds(running_for(saves)));
    info.field("rdb_saves", saves.begun);
    if let Some(error) = &saves.error {
        info.cause("rdb_last_save_error", &error.to_string());
    }
}

fn log(keeper: &Keeper, info: &mut Info) {
    let (status, rewrites) = (keeper.status(), keeper.attempts(SnapshotKind::Rewrite));
    // As in Redis, a backup can be sealed once this has ended.
    let is_rewriting =
        rewrites.running_since.is_some() || keeper.backup_state() == BackupState::Snapshotting;
    let is_scheduled = rewrites.scheduled || (keeper.mode() == Mode::Starting && !is_rewriting);
    info.field("aof_enabled", u8::from(keeper.mode() != Mode::Off));
    info.field("aof_rewrite_in_progress", u8::from(is_rewriting));
    info.field("aof_rewrite_scheduled", u8::from(is_scheduled));
    info.field("aof_last_rewrite_time_sec", seconds(rewrites.last_duration));
    info.field("aof_current_rewrite_time_sec", seconds(running_for(rewrites)));
    info.field("aof_last_bgrewrite_status", InfoValue::IsOk(rewrites.failures == 0));
    info.field("aof_rewrites", rewrites.begun);
    info.field("aof_rewrites_consecutive_failures", rewrites.failures);
    info.field("aof_last_write_status", InfoValue::IsOk(keeper.progress().trouble.is_none()));
    if let Some(trouble) = keeper.progress().trouble {
        info.cause("aof_last_write_error", &trouble);
    }
    if let Some(error) = &rewrites.error {
        info.cause("aof_last_rewrite_error", &error.to_string());
    }
    info.field("aof_history_generations", status.archived.generations);
    info.field("aof_history_size", status.archived.size);
    info.field("aof_history_max_size", status.archived.max_size);
    info.field("aof_history_oldest_time", status.archived.oldest_ms.map_or(0, |ms| ms / 1000));
    info.field("aof_history_status", InfoValue::IsOk(!status.archive_failed));
    info.field("aof_files_status", InfoValue::IsOk(status.has_lock && !status.is_mending));
    info.field("aof_file_faults", status.file_faults.count);
    if let Some(fault) = &status.file_faults.last {
        info.cause("aof_last_file_fault", fault);
    }
    info.field("aof_scrubs", status.scrubbed.passes);
    info.field("aof_last_scrub_time", status.scrubbed.ended_ms.map_or(0, |ms| ms / 1000));
    info.field("clock_steps", status.clock_steps.count);
    info.field("clock_last_step_ms", status.clock_steps.last_ms);
    if keeper.mode() != Mode::Off {
        info.field("aof_current_size", status.log_size);
        info.field("aof_base_size", status.base_size);
        info.field("aof_pending_rewrite", u8::from(is_scheduled));
        info.field("aof_buffer_length", status.queued_bytes);
        info.field("aof_pending_bio_fsync", u8::from(status.syncing));
        info.field("aof_delayed_fsync", status.delays);
        let age = status.unsynced_since.map(|since| now().uptime - since).unwrap_or_default();
        info.field("aof_unsynced_bytes", status.unsynced_bytes);
        info.field("aof_unsynced_age_ms", age.as_millis());
        if let Some(reach_ms) = status.archived.reach_ms {
            info.field("aof_history_reach_time_ms", reach_ms);
        }
    }
}

fn running_for(attempts: &Attempts) -> Option<Duration> {
    attempts.running_since.map(|since| now().uptime - since)
}

fn seconds(duration: Option<Duration>) -> i64 {
    duration.map_or(-1, |duration| duration.as_secs() as i64)
}
