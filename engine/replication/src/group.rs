//! What commands know of a group, and ask of it. `amber-group` is the group itself.

use std::time::Duration;

use crate::Address;

/// Stands in `PSYNC` for the history, to open a link between members. It names their protocol.
pub const MEMBER_PROTOCOL: &str = "amberkv-group-1";

/// What a server with `group-name` does for its clients.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// It is in no group.
    Outside,
    /// Its data is not fit to be read, until it has been loaded.
    Loading,
    /// It has not heard from a leader for some time.
    CutOff,
    Following,
    /// It leads a new group, whose other members have yet to get the data.
    Forming,
    Leading,
    /// It leads, and holds writes back for another member to take over.
    HandingOver,
}

impl Standing {
    #[inline]
    pub fn leads(self) -> bool {
        matches!(self, Self::Forming | Self::Leading | Self::HandingOver)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Outside => "outside",
            Self::Loading => "loading",
            Self::CutOff => "cut-off",
            Self::Following => "following",
            Self::Forming => "forming",
            Self::Leading => "leading",
            Self::HandingOver => "handing-over",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum GroupRequest {
    /// `own` are addresses that are known to be this server's. It may have no route to them.
    Create {
        addresses: Vec<Address>,
        own: Vec<Address>,
    },
    Add(Address),
    Remove(Address),
    /// Go on alone, without the majority.
    TakeOver {
        is_forced: bool,
    },
    /// With no target, to any member that has caught up.
    HandOver {
        target: Option<Address>,
        limit: Option<Duration>,
    },
    /// The same, which a follower passes on to its leader.
    AskLeaderToHandOver,
    AbortHandover,
}

/// The error is the text of a reply.
pub type GroupAnswer = Result<(), String>;

/// The group as one server sees it.
#[derive(Debug, Clone, Default)]
pub struct GroupView {
    /// `None` outside a group.
    pub id: Option<u64>,
    pub own_id: u64,
    pub term: u64,
    pub last_index: u64,
    pub commit_index: u64,
    pub applied_index: u64,
    /// How many committed entries the data lacks.
    pub lag: u64,
    /// Whether a leader is known that a majority follows.
    pub has_quorum: bool,
    pub is_fetching: bool,
    pub timeout: Duration,
    /// Why this server cannot keep up, or join.
    pub trouble: Option<String>,
    pub members: Vec<MemberView>,
}

#[derive(Debug, Clone)]
pub struct MemberView {
    pub id: u64,
    pub address: Address,
    pub is_voter: bool,
    pub is_leader: bool,
    pub is_reachable: bool,
    /// Up to this index it is known to have synced the entries.
    pub synced_index: u64,
    pub trouble: Option<String>,
}

impl GroupView {
    pub fn leader(&self) -> Option<&MemberView> {
        self.members.iter().find(|member| member.is_leader)
    }

    pub fn myself(&self) -> Option<&MemberView> {
        self.members.iter().find(|member| member.id == self.own_id)
    }

    pub fn followers(&self) -> impl Iterator<Item = &MemberView> {
        self.members.iter().filter(|member| !member.is_leader)
    }

    pub fn voters(&self) -> impl Iterator<Item = &MemberView> {
        self.members.iter().filter(|member| member.is_voter)
    }

    pub fn majority(&self) -> usize {
        self.voters().count() / 2 + 1
    }

    /// Whether this server is a follower with a vote, and its leader sends it entries.
    pub fn is_connected(&self) -> bool {
        self.has_quorum && !self.is_fetching && self.myself().is_some_and(|me| me.is_voter)
    }
}
