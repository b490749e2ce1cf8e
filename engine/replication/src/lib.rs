//! Replication as a state machine with no sockets, threads or clock.
//!
//! A primary's [`Feed`] takes its effects, and goes to each [`Replica`]. A replica has a [`Link`],
//! and what it applies goes into its own feed unchanged.
//!
//! [`Replication`] owns all of these. Its owner tells it, or its [`Replicas`], what has happened
//! and when, and carries out what it returns.

mod action;
mod address;
mod expected;
mod features;
mod feed;
mod fitness;
pub mod group;
mod handover;
mod link;
mod past_links;
mod provenance;
mod replica;
mod replicas;
mod replication;
mod settings;

pub use action::{Action, PeerId, Refusal, ToClose};
pub use address::Address;
pub use expected::Expected;
pub use features::Features;
pub use feed::{Feed, FeedOffset};
pub use fitness::{FitnessRecord, Unfit};
pub use handover::{Failover, Handover};
pub use link::{ClusterPrimary, Link, Phase, Resume};
pub use provenance::{PROVENANCE_OPTION, Provenance};
pub use replica::{Attachment, Handshake, Replica, SnapshotFilter, Stage, SyncRequest};
pub use replicas::Replicas;
pub use replication::Replication;
pub use settings::ReplicationSettings;

#[cfg(test)]
mod tests;
