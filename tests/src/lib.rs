//! The harness of the end-to-end tests: binaries, servers and connections. Everything here panics
//! with the cause when it cannot do its job.

pub mod backup_command;
pub mod backup_job;
mod binaries;
pub mod bucket;
mod certificates;
mod clock;
pub mod cluster;
mod confirmations;
mod connection;
mod contents;
mod folder;
pub mod generator;
pub mod group;
mod load;
mod log_folder;
mod log_store;
pub mod log_tools;
mod network;
mod ports;
mod relay;
pub mod replication;
mod restarts;
pub mod runbook;
pub mod s3;
pub mod saved_config;
mod server;
pub mod snapshot_store;
mod waits;

pub use amber_resp::client::Value;
pub use binaries::{Outcome, Peer, binary, node_with_clients, python_with_redis, run, tool};
pub use certificates::Certificates;
pub use clock::Clock;
pub use confirmations::Writer;
pub use connection::Connection;
pub use contents::{assert_same_contents, contents, exact_contents, settled_contents};
pub use folder::{files, last_segment, wait_for_snapshots};
pub use load::Load;
pub use log_folder::{LogFolder, StampedLog};
pub use log_store::LogStore;
pub use network::in_private_network;
pub use ports::free_port;
pub use relay::Relay;
pub use restarts::assert_survives;
pub use server::{Launch, Refusal, Server};
pub use waits::{HANG_TIMEOUT, quiet_moment, unix_millis, wait_until};
