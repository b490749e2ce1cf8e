//! The command table, its handlers, transactions and scripts. No sockets, files or `async`.
//!
//! The server hands an [`Engine`] a [`Batch`] of requests. Running it leaves replies in the
//! client's [`Output`], each with the log offset that it must wait for, and [`Effects`] for the log.

mod access;
mod args;
mod batch;
mod blocking;
mod buffers;
mod busy;
mod channels;
mod client;
mod client_eviction;
mod client_id;
mod client_line;
mod client_memory;
mod cluster;
mod context;
mod core;
mod data;
mod diagnostics;
mod effects;
mod engine;
mod error;
mod families;
mod host;
mod info;
mod input_block;
mod key_map;
pub mod logged;
mod membership;
mod memory;
mod notify;
mod older_forms;
mod origin;
mod output;
mod pause;
mod primary_stream;
mod registry;
mod script_runner;
mod scripts;
mod settings;
mod shared;
mod shutdown;
mod slot_feed;
mod slot_notices;
mod stats;
mod table;
mod tracking;
mod transaction;
mod watch;
mod writer_line;

pub use self::core::Core;
pub use access::UserLine;
pub use amber_replication::group;
pub use amber_replication::{
    Address, FeedOffset, FitnessRecord, Handshake, PROVENANCE_OPTION, Provenance,
    ReplicationSettings, Resume, SnapshotFilter, Unfit,
};
pub use amber_resp::Glob;
pub use batch::Batch;
pub use buffers::{BufferSizes, Buffers, OutputLimit, OutputLimits};
pub use busy::Busy;
pub use client::{ClientState, Endpoints, Status};
pub use client_id::ClientId;
pub use client_memory::ClientMemoryLimit;
pub use cluster::{ClusterSettings, Endpoint};
pub use data::{EngineData, History, LoadedData};
pub use diagnostics::{
    CommandLogLimit, CommandLogSettings, DiagnosticSettings, SlotMetrics, is_secret_directive,
};
pub use effects::{Effects, Taken};
pub use engine::replay::ReplayError;
pub use engine::{Applied, ClusterWork, Engine};
pub use error::Error;
pub use host::{
    BackupAction, BackupReport, ClockHost, ConfigHost, CpuTime, Host, MemoryHost, Migration,
    OfflineHost, PersistenceHost, ProcessHost, Reconfigured, Reload, StatsHost, Synced,
};
pub use info::{Histogram, Info, InfoValue};
pub use input_block::InputBlock;
pub use memory::MemoryReport;
pub use notify::Notifications;
pub use output::Output;
pub use primary_stream::Splitter;
pub use settings::{Permission, Settings};
pub use shutdown::{SaveOnShutdown, Shutdown};
pub use slot_notices::SnapshotMoves;
pub use table::Renames;

/// The version of Redis whose behaviour this is.
pub const REDIS_VERSION: &str = "8.8.0";
