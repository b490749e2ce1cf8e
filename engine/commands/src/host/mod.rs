//! What commands need of the program that runs them: clocks, files and a configuration.
//!
//! Calls run one way. The host is lent an [`EngineData`] and returns a result, which the engine
//! acts on.

mod clock;
mod config;
mod memory;
mod persistence;
mod process;

use amber_time::Now;

use crate::{BufferSizes, EngineData, Info};
pub use clock::ClockHost;
pub use config::{ConfigHost, Reconfigured};
pub use memory::MemoryHost;
pub use persistence::{BackupAction, BackupReport, PersistenceHost, Reload, Synced};
pub use process::{Migration, ProcessHost};

/// All the parts together. Their defaults are those of an [`OfflineHost`].
pub trait Host:
    ClockHost + MemoryHost + StatsHost + ConfigHost + PersistenceHost + ProcessHost
{
}

impl<T> Host for T where
    T: ClockHost + MemoryHost + StatsHost + ConfigHost + PersistenceHost + ProcessHost
{
}

/// The figures that only the server has.
pub trait StatsHost {
    /// Adds its fields to a section of `INFO`, such as `server` or `persistence`.
    fn info(&mut self, _data: EngineData<'_>, _section: &str, _info: &mut Info) {}

    /// The most that any client's buffers have grown to in the last few seconds.
    fn recent_buffer_peaks(&self) -> BufferSizes {
        BufferSizes::default()
    }

    fn reset_stats(&mut self) {}

    /// What the process has used since it started.
    fn cpu_time(&self) -> CpuTime {
        CpuTime::default()
    }
}

/// In microseconds.
#[derive(Debug, Clone, Copy, Default)]
pub struct CpuTime {
    pub system: i64,
    pub user: i64,
}

/// The host of an engine that no server runs, as in a replay. Its time stands still.
pub struct OfflineHost(pub Now);

impl ClockHost for OfflineHost {
    fn now(&self) -> Now {
        self.0
    }
}

impl MemoryHost for OfflineHost {}
impl StatsHost for OfflineHost {}
impl ConfigHost for OfflineHost {}
impl PersistenceHost for OfflineHost {}
impl ProcessHost for OfflineHost {}
