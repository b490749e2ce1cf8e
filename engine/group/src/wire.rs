//! What members send each other. Whatever decodes is in a form that the library can take.

use amber_aof::{EntryId, entry_commands};
use amber_replication::Address;
use bytes::Bytes;
use raft::eraftpb::{Message, MessageType};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::backlog::{content_of, entry_with};
use crate::roster::Roster;
use crate::{GroupId, MemberId};

/// No term or index comes near this, and none that is below it overflows.
pub(crate) const MAX_NUMBER: u64 = 1 << 62;
const MAX_TROUBLE_LEN: usize = 1000;

/// The messages that cross the network. Proposals are not among them: they are never forwarded.
const KINDS: [MessageType; 9] = [
    MessageType::MsgAppend,
    MessageType::MsgAppendResponse,
    MessageType::MsgHeartbeat,
    MessageType::MsgHeartbeatResponse,
    MessageType::MsgRequestPreVote,
    MessageType::MsgRequestPreVoteResponse,
    MessageType::MsgRequestVote,
    MessageType::MsgRequestVoteResponse,
    MessageType::MsgTimeoutNow,
];

#[derive(Debug, thiserror::Error)]
#[error("it has sent what no member would")]
pub struct Garbled;

/// Each has a connection of its own, so that no heartbeat waits behind a large entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Entries,
    Control,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Envelope {
    /// 0 from a server that is about to form a group.
    pub(crate) group: GroupId,
    pub(crate) from: MemberId,
    pub(crate) to: MemberId,
    /// The sender's own, which a pre-vote's is not.
    pub(crate) term: u64,
    /// The sender knows that the recipient's log has reached this index.
    pub(crate) seen: u64,
    /// From a leader: every member has the entries up to this index.
    pub(crate) common: u64,
    /// In microseconds on the sender's clock.
    pub(crate) sent_at: u64,
    /// To a leader: the `sent_at` of its last heartbeat, plus the length of the lease that it buys.
    pub(crate) lease_until: u64,
    pub(crate) databases: usize,
    pub(crate) body: Body,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Body {
    /// It is answered with a [`Pong`].
    Ping {
        /// That process runs on a copy of another member's folder.
        copy: Option<u64>,
        /// The sender's `HOST:PORT`, or nothing.
        source: String,
    },
    Raft(RaftMessage),
    /// The leader, at `HOST:PORT`, no longer has the entries up to `index`. It has a snapshot.
    Invitation {
        source: String,
        index: u64,
    },
    HandOver,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RaftMessage {
    kind: u8,
    term: u64,
    log_term: u64,
    index: u64,
    commit: u64,
    commit_term: u64,
    reject: bool,
    reject_hint: u64,
    is_for_handover: bool,
    /// The term and the content of each entry after `index`.
    entries: Vec<(u64, Bytes)>,
}

/// Who answers at an address.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pong {
    pub(crate) member: MemberId,
    /// Drawn at each start.
    pub(crate) process: u64,
    /// The id under which it was pinged, which the asker may have given up since.
    pub(crate) asker: MemberId,
    pub(crate) group: Option<GroupId>,
    pub(crate) is_founding: bool,
    pub(crate) databases: usize,
    pub(crate) has_keys: bool,
    pub(crate) data_set: Option<u128>,
    /// Its log is committed and synced up to this index, and so never ends before it again.
    pub(crate) settled: u64,
    pub(crate) last_term: u64,
    pub(crate) last_index: u64,
    pub(crate) roster_index: u64,
    pub(crate) lists_asker: bool,
    pub(crate) trouble: Option<String>,
}

impl Envelope {
    /// For a server whose id is not known yet.
    pub(crate) fn ping_from_stranger(from: MemberId) -> Self {
        let body = Body::Ping { copy: None, source: String::new() };
        Self {
            group: 0,
            from,
            to: 0,
            term: 0,
            seen: 0,
            common: 0,
            sent_at: 0,
            lease_until: 0,
            databases: 0,
            body,
        }
    }

    pub fn lane(&self) -> Lane {
        match &self.body {
            Body::Raft(message) if message.kind() == Some(MessageType::MsgAppend) => Lane::Entries,
            _ => Lane::Control,
        }
    }

    /// Adds its bytes to `buffer`.
    pub fn encode(&self, buffer: Vec<u8>) -> Vec<u8> {
        encode(self, buffer)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Garbled> {
        let envelope: Self = decode(bytes)?;
        let is_sound = match &envelope.body {
            Body::Raft(message) => message.is_sound(),
            Body::Invitation { source, .. } => Address::parse_joined(source.as_bytes()).is_ok(),
            Body::Ping { .. } | Body::HandOver => true,
        };
        if is_sound && envelope.from != raft::INVALID_ID { Ok(envelope) } else { Err(Garbled) }
    }
}

impl Pong {
    /// Adds its bytes to `buffer`.
    pub fn encode(&self, buffer: Vec<u8>) -> Vec<u8> {
        encode(self, buffer)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Garbled> {
        let mut pong: Self = decode(bytes)?;
        // It goes into replies, and into the server's log.
        let printable =
            |text: String| text.chars().filter(|c| !c.is_control()).take(MAX_TROUBLE_LEN).collect();
        pong.trouble = pong.trouble.map(printable);
        if pong.member == raft::INVALID_ID { Err(Garbled) } else { Ok(pong) }
    }

    pub(crate) fn last(&self) -> EntryId {
        EntryId { term: self.last_term, index: self.last_index }
    }
}

impl RaftMessage {
    /// `None` for one that does not cross the network.
    pub(crate) fn of(message: &Message) -> Option<Self> {
        let kind = KINDS.iter().position(|kind| *kind == message.msg_type)?;
        Some(Self {
            kind: kind as u8,
            term: message.term,
            log_term: message.log_term,
            index: message.index,
            commit: message.commit,
            commit_term: message.commit_term,
            reject: message.reject,
            reject_hint: message.reject_hint,
            is_for_handover: message.context == raft::CAMPAIGN_TRANSFER,
            entries: message
                .entries
                .iter()
                .map(|entry| (entry.term, content_of(entry).clone()))
                .collect(),
        })
    }

    pub(crate) fn into_message(self, from: MemberId, to: MemberId) -> Option<Message> {
        let msg_type = self.kind()?;
        let numbered = (self.index + 1..).zip(self.entries);
        let entries =
            numbered.map(|(index, (term, content))| entry_with(EntryId { term, index }, content));
        Some(Message {
            msg_type,
            from,
            to,
            term: self.term,
            log_term: self.log_term,
            index: self.index,
            commit: self.commit,
            commit_term: self.commit_term,
            reject: self.reject,
            reject_hint: self.reject_hint,
            context: if self.is_for_handover {
                raft::CAMPAIGN_TRANSFER.into()
            } else {
                Bytes::new()
            },
            entries: entries.collect(),
            ..Message::default()
        })
    }

    fn kind(&self) -> Option<MessageType> {
        KINDS.get(usize::from(self.kind)).copied()
    }

    /// The library takes a term of 0 for its own message, or for an index that it has no entry at.
    fn is_sound(&self) -> bool {
        let is_append = self.kind() == Some(MessageType::MsgAppend);
        let entry_terms = self.entries.iter().map(|(term, _)| *term);
        let terms = [1, self.log_term].into_iter().chain(entry_terms).chain([self.term]);
        (1..=MAX_NUMBER).contains(&self.term)
            && self.index <= MAX_NUMBER
            && self.reject_hint <= MAX_NUMBER
            && if is_append { terms.is_sorted() } else { self.entries.is_empty() }
            && self.entries.iter().all(|(_, content)| can_be_logged(content))
    }
}

fn can_be_logged(content: &[u8]) -> bool {
    let is_whole_roster = !Roster::is_entry(content) || Roster::of_entry(content).is_some();
    is_whole_roster && entry_commands(content).is_some()
}

fn encode(value: &impl Serialize, buffer: Vec<u8>) -> Vec<u8> {
    postcard::to_extend(value, buffer).expect("a vector takes any number of bytes")
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Garbled> {
    postcard::from_bytes(bytes).map_err(|_| Garbled)
}
