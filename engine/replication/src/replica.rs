//! What a server knows of one of its replicas.

use amber_rdb::Version;
use amber_resp::{HistoryId, Identity};
use amber_time::Uptime;

use crate::{Address, Features, FeedOffset};

/// What a replica has said of itself.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Handshake {
    /// It can read a snapshot whose length is not known beforehand.
    pub reads_mark: bool,
    /// It has asked with `PSYNC`, and not with `SYNC`.
    pub expects_answer: bool,
    /// It is making a backup, and wants no stream.
    pub wants_only_snapshot: bool,
    /// It wants a snapshot without the keys.
    pub filter: Option<SnapshotFilter>,
    /// Only Valkey, from version 8 on, and AmberKV tell their version.
    pub tells_version: bool,
    pub knows_valkey_9: bool,
    /// It has a capability that came with Redis 8.0.
    pub is_redis_8: bool,
    pub is_amberkv: bool,
    /// Its snapshot is to begin the log of a group's member.
    pub is_member: bool,
    pub takes_identity: bool,
    pub listening_port: u16,
}

impl Handshake {
    /// Whether field TTLs must reach it in Valkey's own format.
    pub fn is_valkey(&self) -> bool {
        self.knows_valkey_9 && !self.is_amberkv
    }

    /// Whether it reads the data and is no server, as `redis-cli --replica` is not.
    pub(crate) fn is_tool(&self) -> bool {
        self.wants_only_snapshot || (!self.expects_answer && self.listening_port == 0)
    }

    /// What it has, unless it is a Redis, which does not tell.
    pub(crate) fn told_features(&self) -> Option<Features> {
        if self.is_amberkv || self.is_tool() {
            Some(Features::all())
        } else if self.knows_valkey_9 {
            Some(Features::of_server(Version::VALKEY_9))
        } else {
            let valkey_8 = Features::of_server(Version::REDIS_7_2) | Features::SERVER_IN_LUA;
            self.tells_version.then_some(valkey_8)
        }
    }
}

/// What is left in a snapshot by `REPLCONF rdb-filter-only`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SnapshotFilter {
    Nothing,
    Functions,
}

/// A client's `SYNC` or `PSYNC`.
#[derive(Debug)]
pub struct SyncRequest {
    pub address: Address,
    pub handshake: Handshake,
    /// What it says that it holds already.
    pub held: Option<(HistoryId, FeedOffset)>,
    /// What it takes to hold the data as it is now.
    pub data_needs: Features,
}

/// The answer to a [`SyncRequest`].
#[derive(Debug, PartialEq, Eq)]
pub enum Attachment {
    /// It is sent what it lacks. The identity is left out unless it has asked for that.
    Continues {
        id: HistoryId,
        identity: Option<Identity>,
    },
    NeedsSnapshot,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    AwaitingFork,
    ReceivingSnapshot,
    /// It finds the snapshot's end by its last bytes, so nothing may follow until it has answered.
    Loading,
    Streaming,
}

#[derive(Debug)]
pub struct Replica {
    /// Where it takes connections.
    pub address: Address,
    pub handshake: Handshake,
    pub stage: Stage,
    /// How much of the feed it has, or has in its output.
    pub(crate) fed: Option<FeedOffset>,
    pub acked: Option<FeedOffset>,
    /// How much it has synced, if it keeps a log.
    pub synced: Option<FeedOffset>,
    pub(crate) heard_at: Uptime,
    /// What it has shown by loading an earlier snapshot.
    pub(crate) proven: Features,
    /// What it takes to load the snapshot of this connection.
    pub(crate) to_prove: Features,
    /// It holds no copy of this data, which a snapshot that it cannot load would destroy.
    pub(crate) is_newcomer: bool,
    /// Its snapshot has begun, and it has not yet acknowledged that.
    pub(crate) owes_proof: bool,
}

impl Replica {
    /// Whether it has been sent its snapshot, if it needed one.
    pub fn is_online(&self) -> bool {
        self.stage >= Stage::Loading
    }

    /// The seconds since it was last heard from.
    pub fn lag(&self, now: Uptime) -> i64 {
        (now - self.heard_at).as_secs() as i64
    }

    /// Whether it acknowledges what it is sent.
    pub(crate) fn is_live(&self) -> bool {
        self.stage == Stage::Streaming && self.handshake.expects_answer
    }

    pub(crate) fn is_silent(&self, timeout_seconds: i64, now: Uptime) -> bool {
        self.is_online() && self.handshake.expects_answer && self.lag(now) > timeout_seconds
    }
}
