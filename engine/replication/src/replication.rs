//! The state machine.

use std::time::Duration;

use amber_resp::{HistoryId, Identity, Position};
use amber_time::{Now, Uptime};
use fastrand::Rng;

use crate::fitness::Fitness;
use crate::handover::FailoverStep;
use crate::{
    Action, Address, Attachment, ClusterPrimary, Failover, Feed, FitnessRecord, Handover, Link,
    PeerId, Phase, Provenance, Refusal, Replicas, ReplicationSettings, Resume, SyncRequest,
    ToClose, Unfit,
};

/// How late a primary's `PING` may be before its replica counts as behind.
const PING_SLACK: Duration = Duration::from_secs(2);
/// An operator's `REPLICAOF` speaks of the primary as it is then, and not of one that is wiped later.
const CHOICE_LASTS: Duration = Duration::from_secs(3);
const NO_LINK: Refusal = Refusal("NOMASTERLINK Can't SYNC while not connected with my master");
const TORN: Refusal = Refusal(
    "MASTERDOWN Replication has halted inside a transaction. This replica needs a full sync, or a \
     restart.",
);
const NO_REPLICAS: Refusal = Refusal("NOREPLICAS Not enough good replicas to write.");

/// `Exit` is the owner's note of how to shut down, which is kept while the replicas catch up.
#[derive(Debug)]
pub struct Replication<Exit> {
    settings: ReplicationSettings,
    /// `None` on a primary.
    link: Option<Link>,
    feed: Feed,
    replicas: Replicas,
    handover: Option<Handover<Exit>>,
    identity: Option<Identity>,
    /// The data set that it held before this one.
    replaced: Option<u128>,
    fitness: Fitness,
    /// A halt has left part of a transaction in the data.
    is_torn: bool,
    pinged_at: Uptime,
    rng: Rng,
}

impl<Exit: Copy> Default for Replication<Exit> {
    fn default() -> Self {
        Self::new(Rng::new())
    }
}

/// Questions.
impl<Exit: Copy> Replication<Exit> {
    #[inline]
    pub fn is_replica(&self) -> bool {
        self.link.is_some()
    }

    #[inline]
    pub fn link(&self) -> Option<&Link> {
        self.link.as_ref()
    }

    #[inline]
    pub fn feed(&self) -> &Feed {
        &self.feed
    }

    #[inline]
    pub fn handover(&self) -> Option<&Handover<Exit>> {
        self.handover.as_ref()
    }

    pub fn is_shutting_down(&self) -> bool {
        matches!(self.handover, Some(Handover::Shutdown { .. }))
    }

    /// Which data set this server holds. `None` only on a replica whose primary has given it none.
    pub fn identity(&self) -> Option<Identity> {
        self.identity
    }

    #[inline]
    pub fn replicas(&self) -> &Replicas {
        &self.replicas
    }

    #[inline]
    pub fn check_writable(&self, now: Uptime) -> Result<(), Refusal> {
        match &self.link {
            Some(_) if self.settings.is_read_only => {
                Err(Refusal("READONLY You can't write against a read only replica."))
            }
            None if self.lacks_replicas(now) => Err(NO_REPLICAS),
            _ => Ok(()),
        }
    }

    /// Refuses on a replica that is cut off, unless it may serve stale data.
    #[inline]
    pub fn check_fresh(&self) -> Result<(), Refusal> {
        if !self.is_cut_off() {
            return Ok(());
        }
        self.check_whole()?;
        if !self.settings.serves_stale_data {
            return Err(Refusal(
                "MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.",
            ));
        }
        Ok(())
    }

    /// Refuses while the data has part of a transaction. It may then be neither read nor saved,
    /// and the server may not be promoted.
    pub fn check_whole(&self) -> Result<(), Refusal> {
        if self.is_torn { Err(TORN) } else { Ok(()) }
    }

    /// Whether this replica may be promoted. Sentinel's priority, a cluster's elections, the health
    /// check and the age that backups are told all follow from it. A primary is fit.
    pub fn fitness(&self) -> Result<(), Unfit> {
        self.link.as_ref().map_or(Ok(()), |link| self.fitness.judge(link, &self.feed))
    }

    /// What the owner must have on disk before it shows anyone the outcome of a step, and hand to
    /// [`Self::restore_fitness`] after a restart.
    pub fn fitness_record(&self) -> Option<&FitnessRecord> {
        self.fitness.record()
    }

    /// What a replica is told before it asks for the data, which must be loaded.
    pub fn provenance(&self, is_logged: bool) -> Result<Provenance, Refusal> {
        // What it holds now may be replaced before the replica's next request.
        if self.is_cut_off() {
            return Err(NO_LINK);
        }
        let histories = self.feed.histories();
        Ok(Provenance { identity: self.identity, is_logged, replaced: self.replaced, histories })
    }

    /// Why a replica falls behind, or a primary takes no writes.
    pub fn check_health(&self, now: Uptime) -> Result<(), Refusal> {
        match &self.link {
            Some(link) if link.keeps_own_data => Err(Refusal(
                "MASTERDOWN The primary has lost the data set, and this replica keeps its own copy",
            )),
            Some(link) if !link.is_up() => {
                Err(Refusal("MASTERDOWN The link to the primary is down"))
            }
            None if self.lacks_replicas(now) => Err(NO_REPLICAS),
            _ => Ok(()),
        }
    }

    /// Whether `REPLICAOF` may run.
    pub fn check_role_can_change(&self) -> Result<(), Refusal> {
        match self.handover {
            None => Ok(()),
            Some(Handover::Shutdown { .. }) => {
                Err(Refusal("ERR REPLICAOF not allowed while shutting down."))
            }
            Some(_) => Err(Refusal("ERR REPLICAOF not allowed while failing over.")),
        }
    }

    /// `None` on a primary, and on a replica that has heard from its primary lately. Otherwise the
    /// Unix millisecond up to which it had that primary's writes, or 0 if it never had them.
    pub fn behind_since(&self, now: Now) -> Option<u64> {
        let link = self.link.as_ref()?;
        let is_copy = !matches!(self.fitness(), Err(Unfit::NeverSynced | Unfit::Foreign));
        let Some(heard_at) = link.heard_at.filter(|_| is_copy) else { return Some(0) };
        let silence = now.uptime - heard_at;
        let is_current = link.is_up() && silence <= self.settings.ping_period() + PING_SLACK;
        let since_ms = now.unix_millis() - silence.as_millis() as i64;
        (!is_current).then(|| since_ms.try_into().unwrap_or(0))
    }

    pub fn resume_point(&self) -> Resume {
        Resume { held: self.feed.held(), is_failover: self.is_switching() }
    }

    #[inline]
    fn is_cut_off(&self) -> bool {
        self.link.as_ref().is_some_and(|link| !link.is_up())
    }

    fn is_switching(&self) -> bool {
        matches!(self.handover, Some(Handover::Switching))
    }

    fn is_failing_over(&self) -> bool {
        matches!(self.handover, Some(Handover::Failover(_) | Handover::Switching))
    }

    #[inline]
    fn lacks_replicas(&self, now: Uptime) -> bool {
        self.settings.needs_replicas() && self.replicas.count_good(now) < self.settings.min_replicas
    }

    fn has_lagging_replica(&self) -> bool {
        self.replicas.any_behind(self.feed.end())
    }
}

/// What happens to the data.
impl<Exit: Copy> Replication<Exit> {
    /// A primary that has never replicated. Its ids and identities are drawn from `rng`.
    pub fn new(mut rng: Rng) -> Self {
        Self {
            settings: ReplicationSettings::default(),
            link: None,
            feed: Feed::unused(new_id(&mut rng)),
            replicas: Replicas::default(),
            handover: None,
            identity: None,
            replaced: None,
            fitness: Fitness::default(),
            is_torn: false,
            pinged_at: Uptime::START,
            rng,
        }
    }

    pub fn configure(&mut self, settings: ReplicationSettings) {
        self.replicas.configure(&settings);
        self.settings = settings;
    }

    /// A request's effects, while [`Feed::takes_effects`].
    #[inline]
    pub fn push_effects(&mut self, commands: &[u8], first_db: usize, last_db: usize) {
        self.feed.push_effects(commands, first_db, last_db);
    }

    /// What a request has published, while [`Feed::takes_effects`].
    pub fn push_messages(&mut self, commands: &[u8]) {
        self.feed.push(commands);
    }

    /// Hands `send` what is new for each replica. To be called between requests.
    pub fn flush(&mut self, send: impl FnMut(PeerId, [&[u8]; 2])) -> ToClose {
        if !self.feed.has_history() {
            return ToClose::default();
        }
        let wants_acks = self.replicas.take_wish_for_acks();
        if self.is_replica() {
            // Only now, so that the rest of a transaction with `REPLICAOF` in it still counts.
            self.feed.take_from_primary();
        } else if wants_acks && self.handover.is_none() {
            self.feed.push_command(&["REPLCONF", "GETACK", "*"]);
        }
        self.replicas.feed(&mut self.feed, send)
    }

    /// The data is that of a file or a snapshot, made at `position`.
    pub fn resume_at(&mut self, position: Position) -> ToClose {
        self.feed = Feed::at(position);
        if self.link.as_ref().is_some_and(|link| matches!(link.phase, Phase::Syncing(_))) {
            self.note_synced();
        }
        // A primary branches, as a replica may hold more of the old history than the file did.
        if self.is_replica() { self.replicas.drop_all() } else { self.begin_own_history() }
    }

    /// The last step of a start-up, once the loaded data has its identity and its position.
    pub fn restore_fitness(&mut self, record: FitnessRecord) -> ToClose {
        self.fitness.restore(record);
        // The files may be from before the halt, and have a position to resume from.
        if self.fitness.has_halted() { self.forget_history() } else { ToClose::default() }
    }

    /// Whether the disk would let the server take writes.
    pub fn set_writable(&mut self, can_write: bool) {
        self.fitness.set_writable(can_write);
    }

    /// True if a halt has left part of a transaction in the data, and false once that is replaced.
    pub fn set_torn(&mut self, is_torn: bool) {
        self.is_torn = is_torn;
    }

    /// The data is no longer what its history leads to, so nobody may resume from it.
    pub fn forget_history(&mut self) -> ToClose {
        self.feed = Feed::unused(new_id(&mut self.rng));
        let mut peers = self.replicas.drop_all();
        peers.0.extend(self.close_link().0);
        peers
    }

    pub fn set_identity(&mut self, identity: Option<Identity>) -> ToClose {
        if self.identity == identity {
            return ToClose::default();
        }
        let former = self.identity.map(|former| former.data_set);
        if former != identity.map(|new| new.data_set) {
            self.replaced = former.or(self.replaced);
        }
        self.identity = identity;
        // They resume at once, and so learn it.
        self.replicas.drop_all()
    }

    /// Makes one, if this is a primary that has none.
    pub fn ensure_identity(&mut self) -> ToClose {
        if self.identity.is_some() || self.is_replica() {
            return ToClose::default();
        }
        let new = Identity { data_set: self.rng.u128(..), history: self.rng.u64(..) };
        self.set_identity(Some(new))
    }

    fn begin_own_history(&mut self) -> ToClose {
        if self.feed.has_history() {
            self.feed.begin_own_history(new_id(&mut self.rng));
        }
        // They resume at once, and so learn the new id.
        self.replicas.drop_all()
    }
}

/// The steps of a replica that depend on the role or the feed. [`Replicas`] takes the others.
impl<Exit: Copy> Replication<Exit> {
    #[inline]
    pub fn replicas_mut(&mut self) -> &mut Replicas {
        &mut self.replicas
    }

    /// Makes a client a replica.
    pub fn attach(
        &mut self,
        peer: PeerId,
        request: SyncRequest,
        now: Uptime,
    ) -> Result<Attachment, Refusal> {
        if self.is_failing_over() {
            return Err(Refusal("NOMASTERLINK Can't SYNC while failing over"));
        } else if self.is_cut_off() {
            return Err(NO_LINK);
        }
        if !self.is_replica() && !request.handshake.wants_only_snapshot {
            self.fitness.forget_halt();
        }
        self.replicas.attach(peer, request, &mut self.feed, self.identity, now)
    }

    /// A snapshot is being forked for these replicas, and their stream begins where it ends.
    pub fn begin_snapshot(&mut self, peers: impl IntoIterator<Item = PeerId>) -> Position {
        self.replicas.begin_snapshot(peers, &mut self.feed)
    }
}

/// The steps of a link, in order. The owner takes none after [`Action::ChangePrimary`].
impl<Exit: Copy> Replication<Exit> {
    /// The server to connect to, if there is one.
    pub fn begin_link(&mut self) -> Option<Address> {
        let link = self.link.as_mut().filter(|link| link.phase != Phase::Halted)?;
        link.phase = Phase::Connecting;
        Some(link.primary.clone())
    }

    /// The primary has said what it holds. An error is why it must not be asked for that, and is
    /// the cause for [`Self::link_down`].
    pub fn link_meets(&mut self, primary: &Provenance, now: Uptime) -> Result<(), String> {
        let link = self.link.as_mut().expect("the server is still a replica");
        let is_chosen = link.chosen_until.take().is_some_and(|end| now <= end);
        let is_related = self.feed.histories().iter().any(|id| primary.histories.contains(id));
        if is_related {
            self.fitness.note_successor(link, &self.feed);
        } else if self.fitness.is_lost_by(primary, link, self.identity) {
            if !is_chosen {
                self.fitness.note_kept(primary, &self.feed);
                return Err(link.keep_own_data());
            }
            self.fitness.give_up_data_set();
        } else if self.identity.zip(primary.identity).is_some_and(|(own, other)| own != other) {
            self.fitness.note_superseded(link);
        }
        link.keeps_own_data = false;
        Ok(())
    }

    /// The primary goes on from the [`Self::resume_point`], perhaps under another id. Returns
    /// `None` if there is no such point. The data keeps its identity unless one is given.
    pub fn link_continues(
        &mut self,
        id: Option<HistoryId>,
        identity: Option<Identity>,
    ) -> Option<ToClose> {
        let (held, _) = self.feed.held()?;
        let has_new_id = self.feed.continue_as(held, id.unwrap_or(held));
        self.link_accepted();
        let mut peers = self.set_identity(identity.or(self.identity));
        if has_new_id {
            peers.0.extend(self.replicas.drop_all().0);
        }
        self.note_synced();
        Some(peers)
    }

    /// So many bytes of a snapshot have come. [`Self::resume_at`] tells when it is the data.
    pub fn link_syncing(&mut self, received: u64) {
        self.expect_link().phase = Phase::Syncing(received);
        self.link_accepted();
    }

    pub fn link_up(&mut self, peer: PeerId, now: Uptime) {
        self.expect_link().come_up(peer, now);
    }

    /// Tells whether what has come from `peer` is to be applied: not once its link is closed.
    #[must_use]
    pub fn heard_from_primary(&mut self, peer: PeerId, now: Uptime) -> bool {
        let link = self.expect_link();
        let is_open = link.peer == Some(peer);
        if is_open {
            link.heard_at = Some(now);
        }
        is_open
    }

    /// This piece of the primary's stream has been applied, and leaves `db` selected.
    pub fn applied(&mut self, stream: &[u8], db: usize) {
        self.feed.push_stream(stream, db);
    }

    /// The primary has sent what cannot be applied.
    pub fn halt(&mut self, cause: String, now: Uptime) -> ToClose {
        let link = self.link.as_mut().expect("the server is still a replica");
        link.halt(cause, now);
        self.fitness.note_halt(link, &self.feed, self.identity);
        self.forget_history()
    }

    /// Ends a link at any of its steps.
    #[must_use]
    pub fn link_down(&mut self, cause: String, now: Uptime) -> Vec<Action<Exit>> {
        let link = self.expect_link();
        if link.phase == Phase::Halted {
            return Vec::new();
        }
        link.go_down(cause, now);
        if self.is_switching() { self.give_up("its target did not take over") } else { Vec::new() }
    }

    fn note_synced(&mut self) {
        let link = self.link.as_ref().expect("the server is still a replica");
        self.fitness.note_synced(link, &self.feed, self.identity);
    }

    /// The primary has agreed to be one, which ends a failover.
    fn link_accepted(&mut self) {
        if self.is_switching() {
            self.handover = None;
        }
    }

    fn close_link(&mut self) -> ToClose {
        ToClose(self.link.as_mut().and_then(|link| link.peer.take()).into_iter().collect())
    }

    fn expect_link(&mut self) -> &mut Link {
        self.link.as_mut().expect("the server is still a replica")
    }
}

/// Changes of role, and the passing of time.
impl<Exit: Copy> Replication<Exit> {
    /// An operator's `REPLICAOF`: [`Self::redirect`], whatever the primary holds.
    #[must_use]
    pub fn choose_primary(&mut self, primary: Address, now: Uptime) -> Vec<Action<Exit>> {
        let same = self.link.as_ref().filter(|link| link.primary == primary);
        let node = same.and_then(|link| link.node.clone());
        let actions = if same.is_some_and(|link| link.keeps_own_data) {
            self.fitness.give_up_data_set();
            self.follow(primary, now)
        } else {
            self.redirect(primary, now)
        };
        let link = self.expect_link();
        link.node = node;
        link.chosen_until = (!link.is_up()).then_some(now + CHOICE_LASTS);
        actions
    }

    /// An operator is promoting this replica by force. If its primary was wiped, those that have
    /// copied the wiped data meanwhile are to follow it too.
    pub fn overrule_primary(&mut self) {
        if self.link.as_ref().is_some_and(|link| link.keeps_own_data) {
            self.replaced = self.fitness.refused();
        }
    }

    /// A Sentinel's `REPLICAOF`: [`Self::follow`], unless this server is at it already. Sentinel
    /// does not know that a primary was wiped, so its word gives up no data.
    #[must_use]
    pub fn redirect(&mut self, primary: Address, now: Uptime) -> Vec<Action<Exit>> {
        match &self.link {
            Some(link) if link.primary == primary && link.phase != Phase::Halted => Vec::new(),
            _ => self.follow(primary, now),
        }
    }

    /// The cluster takes this node for a replica. It may say so any number of times.
    #[must_use]
    pub fn follow_in_cluster(&mut self, primary: ClusterPrimary, now: Uptime) -> Vec<Action<Exit>> {
        let ClusterPrimary { address, node, shard, is_demoted } = primary;
        self.fitness.set_shard(shard);
        let Some(address) = address else { return Vec::new() };
        let is_followed =
            |link: &Link| link.primary == address && link.node.as_ref() == Some(&node);
        if !self.link.as_ref().is_some_and(is_followed) {
            let actions = self.follow(address, now);
            self.expect_link().node = Some(node);
            return actions;
        }
        // The shard's id may be learned only after the link has come up.
        if let Some(link) = self.link.as_ref().filter(|link| link.is_up() && !is_demoted) {
            self.fitness.note_successor(link, &self.feed);
        }
        Vec::new()
    }

    /// Makes this server a replica, or a replica of another primary, as its config file says.
    #[must_use]
    pub fn follow(&mut self, primary: Address, now: Uptime) -> Vec<Action<Exit>> {
        tracing::info!("This server is now a replica of {primary}");
        let mut actions = vec![Action::ChangePrimary(Some(primary.clone()))];
        actions.push(match self.link {
            Some(_) => Action::Close(self.close_link()),
            None => Action::FailBlockedClients,
        });
        self.link = Some(Link::new(primary, self.link.as_ref(), now));
        actions
    }

    /// Makes this server a primary, unless it is one.
    #[must_use]
    pub fn promote(&mut self) -> Vec<Action<Exit>> {
        if !self.is_replica() {
            return Vec::new();
        }
        tracing::info!("This server is now a primary");
        let mut peers = self.close_link();
        self.link = None;
        self.is_torn = false;
        peers.0.extend(self.begin_own_history().0);
        peers.0.extend(self.ensure_identity().0);
        vec![Action::Close(peers), Action::ChangePrimary(None)]
    }

    /// The primary, whose history is `id`, asks this server to take its place.
    pub fn take_over(&mut self, id: Option<HistoryId>) -> Result<Vec<Action<Exit>>, Refusal> {
        if !self.is_replica() {
            Err(Refusal("ERR PSYNC FAILOVER can't be sent to a master."))
        } else if id != Some(self.feed.id()) {
            Err(Refusal("ERR PSYNC FAILOVER replid must match my replid."))
        } else {
            Ok(self.promote())
        }
    }

    pub fn begin_failover(&mut self, failover: Failover) -> Result<Vec<Action<Exit>>, Refusal> {
        let Failover { target, deadline, is_forced } = &failover;
        let replica = target.as_ref().and_then(|target| self.replicas.at(target));
        let obstacles = [
            (self.handover.is_some(), "ERR FAILOVER already in progress."),
            (self.is_replica(), "ERR FAILOVER is not valid when server is a replica."),
            (self.replicas.is_empty(), "ERR FAILOVER requires connected replicas."),
            (
                *is_forced && (target.is_none() || deadline.is_none()),
                "ERR FAILOVER with force option requires both a timeout and target HOST and IP.",
            ),
            (
                target.is_some() && replica.is_none(),
                "ERR FAILOVER target HOST and PORT is not a replica.",
            ),
            (
                replica.is_some_and(|replica| !replica.is_online()),
                "ERR FAILOVER target replica is not online.",
            ),
        ];
        match obstacles.into_iter().find(|&(applies, _)| applies) {
            Some((_, text)) => Err(Refusal(text)),
            None => Ok(self.begin_handover(Handover::Failover(failover))),
        }
    }

    pub fn abort_failover(&mut self) -> Result<Vec<Action<Exit>>, Refusal> {
        if !self.is_failing_over() {
            return Err(Refusal("ERR No failover in progress."));
        }
        Ok(self.give_up("a client has asked for that"))
    }

    /// Whether a cluster or a group wants writes held, for another server to take over.
    #[must_use]
    pub fn hold_writes(&mut self, holds_writes: bool) -> Vec<Action<Exit>> {
        match (&self.handover, holds_writes) {
            (None, true) => return self.begin_handover(Handover::Held),
            (Some(Handover::Held), false) => self.handover = None,
            _ => {}
        }
        Vec::new()
    }

    /// Begins to wait for the replicas before an exit. `None` if there is nothing to wait for.
    #[must_use]
    pub fn delay_shutdown(&mut self, how: Exit, now: Uptime) -> Option<Vec<Action<Exit>>> {
        let timeout = Duration::from_secs(self.settings.shutdown_seconds.unsigned_abs());
        let can_wait = !self.is_replica() && self.handover.is_none() && !timeout.is_zero();
        if !can_wait || !self.has_lagging_replica() {
            return None;
        }
        tracing::info!("Waiting for the replicas to catch up before shutting down");
        Some(self.begin_handover(Handover::Shutdown { how, deadline: now + timeout }))
    }

    pub fn abort_shutdown(&mut self) {
        if self.is_shutting_down() {
            self.handover = None;
        }
    }

    /// All that falls due with time. To be called several times a second.
    #[must_use]
    pub fn tick(&mut self, now: Uptime) -> Vec<Action<Exit>> {
        let silent = self.replicas.drop_silent(now);
        self.ping_if_due(now);
        let mut actions = self.advance_handover(now);
        if !silent.0.is_empty() {
            actions.insert(0, Action::Close(silent));
        }
        actions
    }

    fn ping_if_due(&mut self, now: Uptime) {
        // During a handover the offset must stand still, for a replica to reach it.
        if self.replicas.is_empty() || self.handover.is_some() || !self.feed.takes_effects() {
            self.pinged_at = now;
        } else if now - self.pinged_at >= self.settings.ping_period() {
            self.pinged_at = now;
            self.feed.push_command(&["PING"]);
        }
    }

    fn begin_handover(&mut self, handover: Handover<Exit>) -> Vec<Action<Exit>> {
        self.handover = Some(handover);
        vec![Action::HoldWrites]
    }

    fn advance_handover(&mut self, now: Uptime) -> Vec<Action<Exit>> {
        match &self.handover {
            Some(Handover::Failover(failover)) => {
                match failover.next_step(self.replicas.caught_up(self.feed.end()), now) {
                    FailoverStep::Wait => Vec::new(),
                    FailoverStep::SwitchTo(successor) => {
                        self.handover = Some(Handover::Switching);
                        self.follow(successor, now)
                    }
                    FailoverStep::GiveUp => self.give_up("no replica caught up in time"),
                }
            }
            &Some(Handover::Shutdown { how, deadline }) => {
                if self.has_lagging_replica() {
                    if now < deadline {
                        return Vec::new();
                    }
                    tracing::warn!("A replica has not caught up within shutdown-timeout");
                }
                self.handover = None;
                vec![Action::ShutDown(how)]
            }
            Some(Handover::Switching | Handover::Held) | None => Vec::new(),
        }
    }

    fn give_up(&mut self, cause: &str) -> Vec<Action<Exit>> {
        tracing::warn!("The failover is given up, as {cause}");
        match self.handover.take() {
            Some(Handover::Switching) => self.promote(),
            _ => Vec::new(),
        }
    }
}

fn new_id(rng: &mut Rng) -> HistoryId {
    HistoryId::from_random(rng.u128(..), rng.u32(..))
}
