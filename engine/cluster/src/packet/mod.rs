//! The packets of the cluster bus, version 1. Numbers are big-endian.

mod read;
mod write;

pub use read::{BadPacket, PREFIX_LEN, frame_len};

use crate::{Flags, NodeId, Place, SlotSet};

const SIGNATURE: &[u8; 4] = b"RCmb";
const VERSION: u16 = 1;
const HEADER_LEN: usize = 2256;
const HOST_LEN: usize = 46;
const RESERVED_LEN: usize = 30;

const PAUSED: u8 = 1;
const FORCED: u8 = 1 << 1;
/// Without this in our packets, newer servers send us no extensions.
const HAS_EXTENSIONS: u8 = 1 << 2;

/// By their numbers, as `CLUSTER INFO` names them.
pub const KIND_NAMES: [&str; 11] = [
    "ping",
    "pong",
    "meet",
    "fail",
    "publish",
    "auth-req",
    "auth-ack",
    "update",
    "mfstart",
    "module",
    "publishshard",
];

mod kind {
    pub(super) const PING: u16 = 0;
    pub(super) const PONG: u16 = 1;
    pub(super) const MEET: u16 = 2;
    pub(super) const FAIL: u16 = 3;
    pub(super) const PUBLISH: u16 = 4;
    pub(super) const VOTE_REQUEST: u16 = 5;
    pub(super) const VOTE: u16 = 6;
    pub(super) const UPDATE: u16 = 7;
    pub(super) const PAUSE_REQUEST: u16 = 8;
    pub(super) const SHARD_PUBLISH: u16 = 10;
}

mod extension {
    pub(super) const HOSTNAME: u16 = 0;
    pub(super) const FORGOTTEN: u16 = 2;
    pub(super) const SHARD: u16 = 3;
    /// The length, the type and padding.
    pub(super) const HEADER_LEN: usize = 8;
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Packet {
    pub header: Header,
    pub body: Body,
}

/// What the sender says of itself.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Header {
    pub sender: NodeId,
    pub current_epoch: u64,
    /// A replica gives its primary's.
    pub claim: Claim,
    pub offset: u64,
    pub primary: Option<NodeId>,
    pub place: Place,
    pub flags: Flags,
    pub is_cluster_down: bool,
    /// It takes no writes, for a manual failover, so `offset` is final.
    pub is_paused: bool,
    /// It wants a vote though its primary has not failed.
    pub is_forced: bool,
}

/// That a primary has owned these slots since this epoch.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Claim {
    pub epoch: u64,
    pub slots: SlotSet,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Body {
    Heartbeat(Beat, News),
    Fail(NodeId),
    Publish(Message),
    VoteRequest,
    Vote,
    /// Corrects a node that has claimed another's slots.
    Update(NodeId, Claim),
    /// A replica wants a manual failover.
    PauseRequest,
    /// Of a module, or of a later version.
    Other(u16),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Beat {
    Ping,
    Pong,
    /// A ping that makes a stranger take the sender in.
    Meet,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct News {
    pub gossip: Vec<Gossip>,
    pub hostname: String,
    pub shard: Option<NodeId>,
    /// With the seconds for which each is to stay so.
    pub forgotten: Vec<(NodeId, u64)>,
}

/// What the sender knows of a third node.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Gossip {
    pub id: NodeId,
    /// In Unix seconds.
    pub pinged_at: u32,
    pub answered_at: u32,
    pub place: Place,
    pub flags: Flags,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Message {
    pub is_sharded: bool,
    pub channel: Vec<u8>,
    pub text: Vec<u8>,
}

impl Body {
    pub(crate) fn kind(&self) -> u16 {
        match self {
            Self::Heartbeat(Beat::Ping, _) => kind::PING,
            Self::Heartbeat(Beat::Pong, _) => kind::PONG,
            Self::Heartbeat(Beat::Meet, _) => kind::MEET,
            Self::Fail(_) => kind::FAIL,
            Self::Publish(Message { is_sharded: false, .. }) => kind::PUBLISH,
            Self::Publish(_) => kind::SHARD_PUBLISH,
            Self::VoteRequest => kind::VOTE_REQUEST,
            Self::Vote => kind::VOTE,
            Self::Update(..) => kind::UPDATE,
            Self::PauseRequest => kind::PAUSE_REQUEST,
            Self::Other(kind) => *kind,
        }
    }
}
