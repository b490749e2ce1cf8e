//! A group's member, with no sockets, threads or clock. `docs/group.md` has the promise.
//!
//! Elections, log matching, commitment and changes of members are the `raft` crate's. [`Member`]
//! joins that to the [`Keeper`](amber_persist::Keeper), whose log is the Raft log, and lives under
//! the keeper's lock. So it goes on while a command holds the lock on the data. What it needs of the
//! data, it asks for as a [`Duty`].
//!
//! Every `now` is a reading of a clock that also runs while the machine sleeps.

mod backlog;
mod consensus;
mod duty;
mod errand;
mod handover;
mod lease;
mod load;
mod member;
mod peers;
mod record;
mod roster;
mod succession;
mod takeover;
mod timing;
mod view;
mod wire;

pub use duty::{Duty, Holdings};
pub use load::{Load, MemberRuntime, install_snapshot};
pub use member::Member;
pub use record::{SNAPSHOT_FIELD, SnapshotPoint};
pub use wire::{Envelope, Garbled, Lane, Pong};

/// Drawn at random, and never 0. A folder that was wiped, restored or repaired gets a new one.
type MemberId = u64;
/// The same for a group.
type GroupId = u64;
