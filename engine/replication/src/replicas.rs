//! The clients that have asked a server for its data: its replicas, and those that make a backup.

use std::collections::BTreeMap;

use amber_rdb::Version;
use amber_resp::{Identity, Position};
use amber_time::Uptime;

use crate::past_links::PastLinks;
use crate::{
    Address, Attachment, Expected, Features, Feed, FeedOffset, Handshake, PeerId, Refusal, Replica,
    ReplicationSettings, Stage, SyncRequest, ToClose,
};

const TOO_SOON: Refusal = Refusal(
    "NOMASTERLINK The replica's last syncs came to nothing, so the next one has to wait. If it \
     is Redis 6.2 or 7.0, set rdb-version 9 or 10 on its primary",
);

#[derive(Debug, Default)]
pub struct Replicas {
    settings: ReplicationSettings,
    expected: Expected,
    past_links: PastLinks,
    attached: BTreeMap<PeerId, Replica>,
    /// A client has begun to wait for the replicas.
    wants_acks: bool,
}

/// Questions.
impl Replicas {
    /// Also finds a client that wants only a snapshot.
    pub fn get(&self, peer: PeerId) -> Option<&Replica> {
        self.attached.get(&peer)
    }

    /// Leaves out the clients that want only a snapshot, which Sentinel would remember for ever.
    pub fn iter(&self) -> impl Iterator<Item = (PeerId, &Replica)> {
        let all = self.attached.iter().map(|(&peer, replica)| (peer, replica));
        all.filter(|(_, replica)| !replica.handshake.wants_only_snapshot)
    }

    pub fn len(&self) -> usize {
        self.iter().count()
    }

    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    /// How many have acknowledged the feed up to `offset`.
    pub fn count_acked(&self, offset: FeedOffset) -> usize {
        let offset = Some(offset.max(FeedOffset::FIRST));
        self.live().filter(|replica| replica.acked >= offset).count()
    }

    /// How many have it on their disks.
    pub fn count_synced(&self, offset: FeedOffset) -> usize {
        let offset = Some(offset.max(FeedOffset::FIRST));
        self.live().filter(|replica| replica.synced >= offset).count()
    }

    /// How many count towards `min-replicas-to-write`.
    pub fn count_good(&self, now: Uptime) -> usize {
        self.live().filter(|replica| replica.lag(now) <= self.settings.max_lag_seconds).count()
    }

    /// Whether one that acknowledges what it is sent has not yet done so up to `offset`.
    pub fn any_behind(&self, offset: FeedOffset) -> bool {
        self.live().any(|replica| replica.acked < Some(offset))
    }

    pub(crate) fn at(&self, address: &Address) -> Option<&Replica> {
        self.iter().map(|(_, replica)| replica).find(|replica| replica.address == *address)
    }

    /// The addresses of those that have acknowledged the feed up to `offset`.
    pub(crate) fn caught_up(&self, offset: FeedOffset) -> impl Iterator<Item = &Address> {
        let caught_up = self.live().filter(move |replica| replica.acked >= Some(offset));
        caught_up.map(|replica| &replica.address)
    }

    fn live(&self) -> impl Iterator<Item = &Replica> {
        self.iter().map(|(_, replica)| replica).filter(|replica| replica.is_live())
    }
}

/// What a replica does, in order.
impl Replicas {
    pub(crate) fn attach(
        &mut self,
        peer: PeerId,
        request: SyncRequest,
        feed: &mut Feed,
        identity: Option<Identity>,
        now: Uptime,
    ) -> Result<Attachment, Refusal> {
        let SyncRequest { address, handshake, held, data_needs } = request;
        let held = held.filter(|_| !handshake.wants_only_snapshot);
        let is_newcomer = !held.is_some_and(|(id, _)| feed.descends_from(id));
        let past = self.past_links.of(&address);
        // It can hold what follows its last snapshot only if it has loaded that.
        if let (Some((cut, features)), Some((id, offset))) = (past.last_snapshot, held)
            && id == cut.id
            && offset.0 >= cut.offset
        {
            past.proven = features;
        }
        let mut replica = Replica {
            address,
            handshake,
            stage: Stage::AwaitingFork,
            fed: None,
            acked: None,
            synced: None,
            heard_at: now,
            // Another server may have taken the address.
            proven: past.proven.when(!is_newcomer),
            is_newcomer,
            to_prove: Features::empty(),
            owes_proof: false,
        };
        let lacked = self.expected.features_of(&replica).complement();
        let can_apply = |offset| lacked.is_empty() || !lacked.intersects(feed.needs_since(offset));
        let resumed = held.filter(|&(id, offset)| feed.continues(id, offset) && can_apply(offset));
        let address = &replica.address;
        let attachment = if let Some((_, offset)) = resumed {
            let behind = feed.end().0 - offset.0;
            tracing::info!("The replica {address} resumes, {behind} bytes behind");
            replica.stage = Stage::Streaming;
            replica.fed = Some(offset);
            let identity = identity.filter(|_| handshake.takes_identity);
            Attachment::Continues { id: feed.id(), identity }
        } else {
            let refusal = self.expected.snapshot_for(&replica, data_needs).err();
            let must_wait = past.must_wait(now) && !handshake.is_tool();
            if let Some(refusal) = refusal.or(must_wait.then_some(TOO_SOON)) {
                if past.take_turn_to_warn(now) {
                    tracing::warn!("The replica {address} gets no snapshot. {}", cause(refusal));
                }
                return Err(refusal);
            }
            tracing::info!("The replica {address} needs a snapshot");
            Attachment::NeedsSnapshot
        };
        feed.share(!handshake.wants_only_snapshot);
        self.attached.insert(peer, replica);
        Ok(attachment)
    }

    /// A replica has said more of itself since it attached.
    pub fn amend_handshake(&mut self, peer: PeerId, address: Address, handshake: Handshake) {
        if let Some(replica) = self.attached.get_mut(&peer) {
            replica.address = address;
            replica.handshake = handshake;
        }
    }

    /// The version in which a replica is to get data with these needs, if it is forked now.
    /// `None` for a tool, and for a client that has gone.
    pub fn choose_snapshot(
        &mut self,
        peer: PeerId,
        data_needs: Features,
    ) -> Result<Option<Version>, Refusal> {
        let replica = self.attached.get_mut(&peer).filter(|replica| !replica.handshake.is_tool());
        let Some(replica) = replica else { return Ok(None) };
        let version = self.expected.snapshot_for(replica, data_needs)?;
        replica.to_prove = Features::of_server(version) | (data_needs - Features::OTHER_MODULES);
        Ok(Some(version))
    }

    pub(crate) fn begin_snapshot(
        &mut self,
        peers: impl IntoIterator<Item = PeerId>,
        feed: &mut Feed,
    ) -> Position {
        let cut = feed.cut();
        for peer in peers {
            let Some(replica) = self.attached.get_mut(&peer) else { continue };
            replica.stage = Stage::ReceivingSnapshot;
            // If it cannot load the snapshot, it acknowledges nothing that follows.
            replica.proven |= replica.to_prove;
            replica.owes_proof = true;
            replica.fed = (!replica.handshake.wants_only_snapshot).then_some(feed.end());
            if !replica.handshake.is_tool() {
                self.past_links.of(&replica.address).last_snapshot = Some((cut, replica.proven));
            }
        }
        cut
    }

    pub fn snapshot_sent(&mut self, peer: PeerId, has_mark: bool, now: Uptime) {
        if let Some(replica) = self.attached.get_mut(&peer) {
            replica.stage = if has_mark { Stage::Loading } else { Stage::Streaming };
            replica.heard_at = now;
        }
    }

    /// It has sent something, if only an empty line.
    pub fn heard_from(&mut self, peer: PeerId, now: Uptime) {
        if let Some(replica) = self.attached.get_mut(&peer) {
            replica.heard_at = now;
        }
    }

    pub fn acknowledge(&mut self, peer: PeerId, acked: FeedOffset, synced: Option<FeedOffset>) {
        if let Some(replica) = self.attached.get_mut(&peer) {
            replica.stage = Stage::Streaming;
            replica.acked = Some(acked);
            replica.synced = synced;
            replica.owes_proof = false;
        }
    }

    /// A connection has ended, which may have been a replica's.
    pub fn detach(&mut self, peer: PeerId) {
        if let Some(replica) = self.attached.remove(&peer) {
            tracing::info!("The replica {} has gone", replica.address);
            // AmberKV slows down by itself.
            let Handshake { is_amberkv, expects_answer, listening_port, .. } = replica.handshake;
            if replica.owes_proof && expects_answer && listening_port != 0 && !is_amberkv {
                self.past_links.of(&replica.address).note_failure(replica.heard_at);
            }
        }
    }
}

/// What the server does to them all.
impl Replicas {
    pub(crate) fn configure(&mut self, settings: &ReplicationSettings) {
        self.settings = settings.clone();
    }

    /// Says what a replica that is Redis may be taken to be.
    pub fn expect(&mut self, expected: Expected) {
        if std::mem::replace(&mut self.expected, expected) != expected {
            self.past_links.forget_failures();
        }
    }

    /// Has the next flush ask the replicas how far they are.
    pub fn ask_for_acks(&mut self) {
        self.wants_acks |= !self.is_empty();
    }

    pub(crate) fn take_wish_for_acks(&mut self) -> bool {
        std::mem::take(&mut self.wants_acks)
    }

    /// Hands `send` what is new for each replica, and then trims the backlog. A replica that could
    /// not apply all of that is sent none of it, and is to be closed.
    pub(crate) fn feed(
        &mut self,
        feed: &mut Feed,
        mut send: impl FnMut(PeerId, [&[u8]; 2]),
    ) -> ToClose {
        let end = feed.end();
        let mut cut_off = Vec::new();
        // Most replicas are at the same offset.
        let mut examined = (end, Features::empty());
        for (&peer, replica) in &mut self.attached {
            let Some(fed) = replica.fed.filter(|&fed| fed < end) else { continue };
            let lacked = self.expected.features_of(replica).complement();
            if !lacked.is_empty() && examined.0 != fed {
                examined = (fed, feed.needs_since(fed));
            }
            let missing = lacked & examined.1;
            if !missing.is_empty() {
                let Replica { address, heard_at, .. } = replica;
                let cause = cause(missing.refusal());
                tracing::warn!("Closing the replica {address} before a write reaches it. {cause}");
                self.past_links.of(address).note_failure(*heard_at);
                cut_off.push(peer);
                continue;
            }
            send(peer, feed.since(fed));
            replica.fed = Some(end);
        }
        for peer in &cut_off {
            self.attached.remove(peer);
        }
        feed.trim(self.settings.backlog_size);
        ToClose(cut_off)
    }

    pub(crate) fn drop_silent(&mut self, now: Uptime) -> ToClose {
        let timeout = self.settings.timeout_seconds;
        let silent = self.attached.extract_if(.., |_, replica| replica.is_silent(timeout, now));
        let mut peers = Vec::new();
        for (peer, Replica { address, .. }) in silent {
            tracing::warn!("Closing the replica {address}, which is silent for over repl-timeout");
            peers.push(peer);
        }
        ToClose(peers)
    }

    pub(crate) fn drop_all(&mut self) -> ToClose {
        ToClose(std::mem::take(&mut self.attached).into_keys().collect())
    }
}

/// A refusal without its code.
fn cause(Refusal(text): Refusal) -> &'static str {
    text.split_once(' ').map_or(text, |(_, cause)| cause)
}
