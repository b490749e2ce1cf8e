//! A simulated server and the oracle for it. The `recovery` fuzz target runs this too.

mod backups;
mod choices;
mod commands;
mod inspect;
mod model;
mod process;
pub(crate) mod redis;
mod runtime;
mod schedule;
mod strings;
mod surroundings;
mod world;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use amber_aof::FileNames;
use amber_disk::FaultyDisk;
use amber_persist::{Layout, ScrubSettings, Settings, Start};
use amber_time::{Now, Uptime};

pub(crate) use choices::Choices;
pub(crate) use process::Process;
pub(crate) use strings::Strings;
pub(crate) use surroundings::Tampering;
pub(crate) use world::World;

const FOLDER: &str = "/";
const LOG_FOLDER: &str = "appendonlydir";
const LOG_NAME: &str = "appendonly.aof";
const DUMP_NAME: &str = "dump.rdb";
/// In pieces of 2 KiB, so that they end inside frames.
const FREQUENT_SCRUBS: ScrubSettings =
    ScrubSettings { interval: Duration::from_secs(3), bytes_per_second: 64 << 10 };

pub(crate) fn start(disk: &FaultyDisk, settings: Settings, log_on: bool, seed: u64) -> Start {
    let layout = Layout { folder: FOLDER.into(), ..Layout::default() };
    Start {
        disk: Arc::new(disk.clone()),
        layout,
        settings,
        log_on,
        accept_torn_tail: true,
        preload: None,
        seed,
    }
}

pub(crate) fn at(ms: u64) -> Now {
    let start = Now { uptime: Uptime::START, unix_micros: 1_700_000_000_000_000 };
    start.moved_to(Uptime::START + Duration::from_millis(ms))
}

/// The same moment, by a wall clock that is so far ahead.
pub(crate) fn at_with_lead(ms: u64, lead_ms: i64) -> Now {
    Now { unix_micros: at(ms).unix_micros + lead_ms * 1000, ..at(ms) }
}

fn manifest_path() -> PathBuf {
    Path::new(LOG_FOLDER).join(FileNames(LOG_NAME).manifest())
}
