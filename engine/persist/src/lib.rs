//! The log writer, snapshots, rewrites and start-up recovery. `docs/durability.md` has the reasoning.
//!
//! [`recover`] loads a data folder and returns a [`Keeper`]: a state machine with no threads and no
//! clock, which hands out its I/O as [`DiskJob`]s. The [`Policy`] decides what commands and ticks ask
//! of the keeper. The server runs both on threads; a simulation runs them in any order, on a faulty
//! disk.

mod folder;
pub mod fork;
mod harm;
mod job;
mod keeper;
mod log;
mod policy;
mod recovery;
mod scrub;
mod settings;
mod snapshot_error;

pub use amber_aof::{Dataset, Expired, KeyDigest, Loader, Strictness, Taken};
pub use amber_resp::EffectOffset;
pub use folder::{Archived, FitnessFile, SavePoint, dump_ahead_of_log};
pub use job::{DiskJob, Done};
pub use keeper::{
    Attempts, BackupError, BackupState, BackupStatus, FileFaults, FoundMember, Keeper, LogReload,
    Mode, NotNow, Order, Progress, Scrubbed, SnapshotKind, Status, WriteRefusal,
};
pub use log::{ClockSteps, Ticket};
pub use policy::{
    Accepted, LoadError, Policy, ReloadError, ReloadOptions, Reloaded, Runtime, ServedData,
    ShutdownOptions, StagedBase, shut_down,
};
pub use recovery::{Refusal, Start, recover};
pub use settings::{
    Layout, Preload, PreloadKind, Retention, SaveRule, ScrubSettings, Settings, SyncPolicy,
};
pub use snapshot_error::SnapshotError;
