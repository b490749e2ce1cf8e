//! A log or a dump into an engine.
//!
//! The server's start-up, a replica's full sync, `aof-tools check`, `convert` and `repair` all load
//! with the one [`Replayer`]. [`amber_aof::load`] feeds it a log, and
//! [`Unloadable`](amber_rdb::support::Unloadable) is the one way in which it fails.

mod admission;
mod dataset;
mod entry;
mod refusal;
mod replayer;

pub use admission::needs_converting;
pub use dataset::{header_of, take_effects, write_snapshot, write_snapshot_with_progress};
pub use entry::apply_entry;
pub use refusal::printable;
pub use replayer::{Replayer, Tally};

fn unix_millis() -> i64 {
    let since_epoch = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    since_epoch.as_millis() as i64
}
