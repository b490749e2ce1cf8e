//! What the engine knows of each connection.

use std::collections::BTreeMap;
use std::sync::Arc;

use amber_replication::{Address, FeedOffset, Handshake, Replica};
use amber_resp::{EffectOffset, Limits, Reply};
use amber_store::Millis;
use amber_time::{Now, Uptime};

use crate::access::Restrictions;
use crate::args::Keyword;
use crate::blocking::{Blocked, Wait};
use crate::channels::Subscriptions;
use crate::client_memory::ClientMemory;
use crate::input_block::InputBlock;
use crate::output::Piece;
use crate::table::Command;
use crate::transaction::Transaction;
use crate::writer_line::{PRIMARY, WriterLine};
use crate::{Buffers, ClientId, Output, OutputLimit, Settings};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ClientKind {
    Normal,
    PubSub,
    Replica,
    Master,
}

impl ClientKind {
    pub(crate) fn named(name: &[u8]) -> Option<Self> {
        match Keyword::new(name).as_bytes() {
            b"NORMAL" => Some(Self::Normal),
            b"PUBSUB" => Some(Self::PubSub),
            b"REPLICA" | b"SLAVE" => Some(Self::Replica),
            b"MASTER" | b"PRIMARY" => Some(Self::Master),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn output_limit(self, settings: &Settings) -> OutputLimit {
        let limits = &settings.output_limits;
        match self {
            Self::Normal | Self::Master => limits.normal,
            Self::PubSub => limits.pubsub,
            // One that resumes is handed all that it has missed at once.
            Self::Replica => limits.replica.at_least(settings.replication.backlog_size),
        }
    }
}

/// Which replies a client wants: `CLIENT REPLY`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Replies {
    #[default]
    On,
    Off,
    SkipOne,
    /// That of `CLIENT REPLY SKIP` itself, and the next.
    SkipTwo,
}

impl Replies {
    /// To be asked once for each reply.
    #[inline]
    pub(crate) fn wants_next(&mut self) -> bool {
        match self {
            Self::On => return true,
            Self::Off => {}
            Self::SkipOne => *self = Self::On,
            Self::SkipTwo => *self = Self::SkipOne,
        }
        false
    }
}

/// The two ends of a connection, as `CLIENT LIST` shows them.
#[derive(Debug, Clone, Default)]
pub struct Endpoints {
    pub remote: String,
    pub local: String,
    pub fd: i32,
    /// Whether it comes from this machine.
    pub is_local: bool,
    pub is_unix: bool,
    pub is_tls: bool,
}

impl Endpoints {
    /// The remote address without its port.
    pub(crate) fn remote_host(&self) -> &str {
        self.remote.rsplit_once(':').unwrap_or_default().0.trim_matches(['[', ']'])
    }
}

/// What a connection is to do next.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Status {
    #[default]
    Ready,
    /// Run no more requests until woken. At the deadline, call [`Engine::time_out`](crate::Engine::time_out).
    Blocked { deadline: Option<Uptime> },
    /// Send what is left, and close.
    Closing,
    /// Close at once.
    Killed,
}

#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct ClientState {
    pub status: Status,
    pub limits: Limits,
    pub output_limit: OutputLimit,
    /// The input that an open transaction holds.
    pub queued_bytes: usize,
    /// Set from when it asks for a snapshot until it has one. Meanwhile it sends no requests.
    pub wants_snapshot: Option<Handshake>,
    /// It is another member of the group. Once it is closed as a client, its socket is a link.
    pub is_member: bool,
    /// Its output has to wait.
    pub is_muted: bool,
    /// Its next request is a write, which is to be tried again once the log has secured this.
    pub awaits_log: Option<EffectOffset>,
}

/// The state that a client's commands run in.
#[derive(Default)]
pub(crate) struct Session {
    pub(crate) id: ClientId,
    pub(crate) endpoints: Endpoints,
    pub(crate) db: usize,
    /// Only [`Self::set_name`] changes it.
    pub(crate) name: Vec<u8>,
    pub(crate) library_name: Vec<u8>,
    pub(crate) library_version: Vec<u8>,
    pub(crate) connected_at: Uptime,
    pub(crate) active_at: Uptime,
    /// When its request began. Time stands still there for all of a script or transaction.
    pub(crate) request_began: Now,
    pub(crate) last_command: Option<&'static Command>,
    pub(crate) user_name: Vec<u8>,
    /// Its address, user and name, as the log gets them.
    pub(crate) writer_line: WriterLine,
    pub(crate) restrictions: Restrictions,
    pub(crate) is_authenticated: bool,
    /// [`Status::Closing`] or [`Status::Killed`].
    pub(crate) ending: Option<Status>,
    pub(crate) transaction: Option<Transaction>,
    pub(crate) blocked: Option<Blocked>,
    /// See [`ClientState::awaits_log`].
    pub(crate) awaits_log: Option<EffectOffset>,
    /// That of the running batch.
    pub(crate) input_block: InputBlock,
    pub(crate) subscriptions: Subscriptions,
    /// The newest change that it has been shown or has made. What it publishes waits for that.
    pub(crate) seen_offset: EffectOffset,
    /// The end of its newest effect.
    pub(crate) write_offset: EffectOffset,
    /// The same in the feed.
    pub(crate) feed_offset: FeedOffset,
    pub(crate) buffers: Arc<Buffers>,
    /// What it adds to the sum that `maxmemory-clients` bounds.
    pub(crate) counted_memory: usize,
    pub(crate) replies: Replies,
    pub(crate) no_evict: bool,
    /// Its commands do not count as uses of their keys.
    pub(crate) no_touch: bool,
    /// In a cluster: the slot of its request, and the modes `ASKING` and `READONLY`.
    pub(crate) slot: Option<u16>,
    pub(crate) is_asking: bool,
    pub(crate) reads_replicas: bool,
    pub(crate) handshake: Handshake,
    pub(crate) announced_host: Option<String>,
    /// It has asked for the feed.
    pub(crate) is_replica: bool,
    /// See [`ClientState::is_member`].
    pub(crate) is_member: bool,
    /// It stands for this server's primary.
    pub(crate) is_primary: bool,
}

impl Session {
    pub(crate) fn for_replay(now: Millis) -> Self {
        let request_began = Now { unix_micros: now * 1000, ..Now::default() };
        Self { is_authenticated: true, request_began, ..Self::default() }
    }

    pub(crate) fn set_name(&mut self, name: Vec<u8>) {
        self.name = name;
        self.renew_writer_line();
    }

    /// Must follow each change of its user or name.
    pub(crate) fn renew_writer_line(&mut self) {
        self.writer_line =
            WriterLine::of_client(&self.endpoints.remote, &self.user_name, &self.name);
    }

    /// Who its writes are put down to.
    #[inline]
    pub(crate) fn writer(&self) -> &WriterLine {
        if self.is_primary { &PRIMARY } else { &self.writer_line }
    }

    /// Where it takes connections, as a replica.
    pub(crate) fn replica_address(&self) -> Address {
        let host = self.announced_host.as_deref().unwrap_or(self.endpoints.remote_host());
        Address { host: host.to_owned(), port: self.handshake.listening_port }
    }

    /// `replica` is what replication knows of it, if anything.
    #[inline]
    pub(crate) fn status(&self, replica: Option<&Replica>) -> Status {
        let blocked =
            self.blocked.as_ref().map(|blocked| Status::Blocked { deadline: blocked.timer() });
        let wants_snapshot = replica.is_some_and(|replica| !replica.is_online());
        let syncing = wants_snapshot.then_some(Status::Blocked { deadline: None });
        self.ending.or(blocked).or(syncing).unwrap_or(Status::Ready)
    }

    #[inline]
    pub(crate) fn kind(&self) -> ClientKind {
        match (self.is_replica, self.subscriptions.is_empty()) {
            _ if self.is_primary => ClientKind::Master,
            (true, _) => ClientKind::Replica,
            (false, true) => ClientKind::Normal,
            (false, false) => ClientKind::PubSub,
        }
    }

    #[inline]
    pub(crate) fn queued_bytes(&self) -> usize {
        self.transaction.as_ref().map_or(0, Transaction::bytes)
    }

    pub(crate) fn blocked_bytes(&self) -> usize {
        self.blocked.as_ref().map_or(0, |blocked| blocked.command.bytes())
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.blocked.as_ref().is_some_and(|blocked| matches!(blocked.wait, Wait::Pause))
    }
}

pub(crate) struct Client {
    pub(crate) session: Session,
    pub(crate) output: Output,
    /// Tells the connection that its output or status was changed from elsewhere.
    pub(crate) wake: Box<dyn Fn() + Send>,
}

impl Client {
    pub(crate) fn send(&mut self, offset: EffectOffset, write: impl FnOnce(&mut Reply)) {
        self.output.write_held(offset, Piece::Message, write);
        (self.wake)();
    }

    pub(crate) fn kill(&mut self) {
        self.session.ending = Some(Status::Killed);
        (self.wake)();
    }
}

/// All clients. The one whose command is running is checked out, and so is not found here.
#[derive(Default)]
pub(crate) struct Clients {
    by_id: BTreeMap<ClientId, Option<Box<Client>>>,
    last_id: u64,
    pub(crate) memory: ClientMemory,
}

impl Clients {
    pub(crate) fn add(&mut self, mut client: Client) -> ClientId {
        self.last_id += 1;
        client.session.id = ClientId(self.last_id);
        self.by_id.insert(client.session.id, Some(Box::new(client)));
        ClientId(self.last_id)
    }

    pub(crate) fn remove(&mut self, id: ClientId) -> Option<Box<Client>> {
        let client = self.check_out(id)?;
        self.by_id.remove(&id);
        self.memory.recount(client.session.counted_memory, 0);
        Some(client)
    }

    #[inline]
    pub(crate) fn check_out(&mut self, id: ClientId) -> Option<Box<Client>> {
        self.by_id.get_mut(&id)?.take()
    }

    #[inline]
    pub(crate) fn check_in(&mut self, client: Box<Client>) {
        self.by_id.insert(client.session.id, Some(client));
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, id: ClientId) -> Option<&mut Client> {
        self.by_id.get_mut(&id)?.as_deref_mut()
    }

    pub(crate) fn get(&self, id: ClientId) -> Option<&Client> {
        self.by_id.get(&id)?.as_deref()
    }

    pub(crate) fn kill(&mut self, id: ClientId) {
        if let Some(client) = self.get_mut(id) {
            client.kill();
        }
    }

    /// Also finds the checked-out client, if that is given as `running`.
    pub(crate) fn get_or_running<'a>(
        &'a mut self,
        id: ClientId,
        running: Option<&'a mut Client>,
    ) -> Option<&'a mut Client> {
        running.filter(|client| client.session.id == id).or_else(|| self.get_mut(id))
    }

    /// Counts the checked-out ones too.
    pub(crate) fn len(&self) -> usize {
        self.by_id.len()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Client> {
        self.by_id.values().flatten().map(|client| &**client)
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Client> {
        self.by_id.values_mut().flatten().map(|client| &mut **client)
    }
}
