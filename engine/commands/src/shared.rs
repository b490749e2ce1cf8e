//! The parts of the engine beside the data, and the rules that involve several of them.

use std::time::Duration;

use amber_cluster::{Cluster, Facts, Freshness};
use amber_replication::group::Standing;
use amber_replication::{Replica, Replication, ToClose};
use amber_store::{Event, EventKind, Store};
use amber_time::{Now, Uptime};

use crate::access::Access;
use crate::blocking::Waiters;
use crate::channels::Channels;
use crate::client::{Client, Clients, Session};
use crate::diagnostics::Diagnostics;
use crate::effects::ForFeed;
use crate::error::Outcome;
use crate::membership::Membership;
use crate::memory::Pressure;
use crate::older_forms;
use crate::output::Piece;
use crate::pause::Pause;
use crate::scripts::Scripts;
use crate::stats::Stats;
use crate::table::Table;
use crate::tracking::Tracking;
use crate::watch::Watches;
use crate::writer_line::{EVICTION, EXPIRY, WriterLine};
use crate::{
    ClientId, ClockHost, Effects, EngineData, Error, MemoryHost, Notifications, PersistenceHost,
    Settings, Shutdown, Status,
};

/// The parts are separate fields, so that several can be borrowed at once.
pub(crate) struct Shared {
    pub(crate) settings: Settings,
    pub(crate) access: Access,
    pub(crate) effects: Effects,
    pub(crate) clients: Clients,
    pub(crate) watches: Watches,
    pub(crate) waiters: Waiters,
    pub(crate) channels: Channels,
    pub(crate) tracking: Tracking,
    pub(crate) pause: Pause,
    pub(crate) replication: Replication<Shutdown>,
    pub(crate) cluster: Option<Box<Cluster>>,
    pub(crate) group: Option<Membership>,
    pub(crate) scripts: Scripts,
    pub(crate) stats: Stats,
    pub(crate) diagnostics: Diagnostics,
    pub(crate) memory: Pressure,
    /// How many changes there have been since start-up.
    pub(crate) changes: u64,
    /// How long the commands that made them have run.
    pub(crate) write_time: Duration,
    /// Both clocks are read before each batch, and the monotonic one after each command.
    pub(crate) now: Now,
    pub(crate) is_loading: bool,
    pub(crate) is_active_expiry_off: bool,
}

impl Shared {
    pub(crate) fn new(table: &'static Table) -> Self {
        Self {
            settings: Settings::new(table),
            access: Access::default(),
            effects: Effects::default(),
            clients: Clients::default(),
            watches: Watches::default(),
            waiters: Waiters::default(),
            channels: Channels::default(),
            tracking: Tracking::default(),
            pause: Pause::default(),
            replication: Replication::default(),
            cluster: None,
            group: None,
            scripts: Scripts::default(),
            stats: Stats::new(table),
            diagnostics: Diagnostics::default(),
            memory: Pressure::default(),
            changes: 0,
            write_time: Duration::ZERO,
            now: Now::default(),
            is_loading: false,
            is_active_expiry_off: false,
        }
    }

    #[inline]
    pub(crate) fn table(&self) -> &'static Table {
        self.settings.renames.table()
    }

    /// Reads the monotonic clock, and moves the wall time on by as much.
    #[inline]
    pub(crate) fn advance_clocks(&mut self, host: &dyn ClockHost) {
        self.now = self.now.moved_to(host.uptime());
    }

    #[inline]
    pub(crate) fn needs_password(&self) -> bool {
        !self.access.is_open()
    }

    /// For a change that no client made.
    #[inline]
    pub(crate) fn key_changed(&mut self, db: usize, key: &[u8]) {
        self.key_changed_by(None, db, key);
    }

    #[inline]
    pub(crate) fn key_changed_by(&mut self, client: Option<ClientId>, db: usize, key: &[u8]) {
        self.watches.key_changed(db, key);
        self.waiters.key_changed(db, key);
        self.tracking.key_changed(key, client);
    }

    /// For a flush or a swap: every key of `db` that `existed` before, or does after, has changed.
    pub(crate) fn db_changed(&mut self, db: usize, existed: impl Fn(&[u8]) -> bool) {
        let of_interest = self.watches.keys(db).chain(self.waiters.keys(db));
        let changed: Vec<_> = of_interest.filter(|key| existed(key)).map(<[u8]>::to_vec).collect();
        changed.iter().for_each(|key| self.key_changed(db, key));
        self.tracking.flushed();
    }

    #[inline]
    pub(crate) fn announce(&mut self, db: usize, key: &[u8], class: Notifications, event: &str) {
        if self.settings.notifications.intersects(class) {
            self.settings.notifications.announce(&mut self.channels, db, key, event);
        }
    }

    /// To follow [`Self::announce`], for an event that has touched these parts of the value.
    #[inline]
    pub(crate) fn announce_subkeys<'a>(
        &mut self,
        db: usize,
        key: &[u8],
        class: Notifications,
        event: &str,
        subkeys: impl IntoIterator<Item = &'a [u8]>,
    ) {
        let notifications = self.settings.notifications;
        if notifications.has_subkeys_of(class) {
            let subkeys = Vec::from_iter(subkeys);
            notifications.announce_subkeys(&mut self.channels, db, key, event, &subkeys);
        }
    }

    /// Announces that a whole value has taken the place of another.
    pub(crate) fn announce_overwrite(&mut self, db: usize, key: &[u8], changes_type: bool) {
        self.announce(db, key, Notifications::OVERWRITTEN, "overwritten");
        if changes_type {
            self.announce(db, key, Notifications::TYPE_CHANGED, "type_changed");
        }
    }

    /// Logs and announces what the store did by itself.
    pub(crate) fn report(&mut self, Event { db, key, kind }: Event) {
        match kind {
            EventKind::Expired => {
                self.effects.push(&EXPIRY, db, &[b"DEL", &*key]);
                self.key_changed(db, &key);
                self.announce(db, &key, Notifications::EXPIRED, "expired");
            }
            EventKind::Evicted => {
                self.effects.push(&EVICTION, db, &[b"DEL", &*key]);
                self.key_changed(db, &key);
                self.announce(db, &key, Notifications::EVICTED, "evicted");
            }
            EventKind::FieldsExpired { fields, emptied } => {
                let words = [b"HDEL", &*key].into_iter().chain(fields.iter().map(|field| &**field));
                self.effects.push(&EXPIRY, db, &words.collect::<Vec<_>>());
                self.key_changed(db, &key);
                self.announce(db, &key, Notifications::HASH, "hexpired");
                let names = fields.iter().map(|field| &**field);
                self.announce_subkeys(db, &key, Notifications::HASH, "hexpired", names);
                if emptied {
                    self.announce(db, &key, Notifications::GENERIC, "del");
                }
            }
            EventKind::Created => self.announce(db, &key, Notifications::NEW, "new"),
            EventKind::Overwritten { changes_type } => {
                self.announce_overwrite(db, &key, changes_type)
            }
            EventKind::Missed => self.announce(db, &key, Notifications::MISS, "keymiss"),
        }
    }

    /// Logs and announces the removal of a key whose slot has gone.
    pub(crate) fn note_deletion(&mut self, writer: &WriterLine, db: usize, key: &[u8]) {
        self.effects.push(writer, db, &[b"DEL", key]);
        self.changes += 1;
        self.key_changed(db, key);
        self.announce(db, key, Notifications::GENERIC, "del");
    }

    /// Ends a request's effects, and gives them to the feed if it wants them.
    #[inline]
    pub(crate) fn end_unit(&mut self) {
        self.effects.end_unit(|left| match left {
            ForFeed::Effects { commands, first_db, last_db } => {
                let commands = older_forms::for_replicas(commands, self.settings.dump);
                self.replication.push_effects(&commands, first_db, last_db);
            }
            ForFeed::Messages(commands) => self.replication.push_messages(commands),
        });
    }

    /// What the host needs for the log or a snapshot. Outside a transaction or script, that includes
    /// the effects so far.
    #[inline]
    pub(crate) fn lend<'a>(&'a mut self, store: &'a mut Store, is_nested: bool) -> EngineData<'a> {
        if !is_nested {
            self.end_unit();
        }
        let standing = self.standing();
        EngineData {
            store,
            settings: &self.settings,
            changes: self.changes,
            write_time: self.write_time,
            is_nested: is_nested || self.scripts.is_busy(),
            effects: &mut self.effects,
            replication: &self.replication,
            access: &self.access,
            cluster: self.cluster.as_deref(),
            standing,
            now: self.now,
        }
    }

    /// Must follow each step of replication that may begin or end a history.
    #[inline]
    pub(crate) fn settle_feeding(&mut self) {
        self.effects.set_feeding(self.replication.feed().takes_effects());
    }

    /// Closes the connections that a change of history has outdated.
    pub(crate) fn close_peers(&mut self, ToClose(peers): ToClose) {
        peers.into_iter().for_each(|peer| self.clients.kill(peer.into()));
        self.settle_feeding();
    }

    #[inline]
    pub(crate) fn as_replica(&self, session: &Session) -> Option<&Replica> {
        if session.is_replica { self.replication.replicas().get(session.id.into()) } else { None }
    }

    /// Why a write cannot be taken now.
    #[inline]
    pub(crate) fn write_refusal(&self, host: &dyn PersistenceHost) -> Option<Error> {
        if let Some(Err(refusal)) = self.group.as_ref().map(Membership::check_writable) {
            return Some(refusal);
        }
        match self.replication.check_writable(self.now.uptime) {
            Ok(()) => host.write_refusal(),
            Err(refusal) => Some(refusal.into()),
        }
    }

    #[inline]
    pub(crate) fn refuse_if_stale(&self) -> Outcome {
        Ok(self.replication.check_fresh()?)
    }

    /// `None` without `group-name`.
    #[inline]
    pub(crate) fn standing(&self) -> Option<Standing> {
        self.group.as_ref().map(|group| group.standing)
    }

    /// Whether another server decides what the data holds: a primary, or a leader.
    pub(crate) fn follows(&self) -> bool {
        self.replication.is_replica() || self.standing().is_some_and(|standing| !standing.leads())
    }

    pub(crate) fn is_shutting_down(&self) -> bool {
        self.replication.is_shutting_down()
            || self.group.as_ref().is_some_and(|group| group.shutdown.is_some())
    }

    /// When the pause is over. A handover keeps it up for as long as it takes.
    #[inline]
    pub(crate) fn pause_deadline(&self) -> Option<Uptime> {
        self.pause.end().filter(|_| self.replication.handover().is_none())
    }

    /// Ends a client's wait with an error.
    pub(crate) fn fail_wait(&mut self, id: ClientId, error: &Error) {
        let Some(client) = self.clients.get_mut(id) else { return };
        let Some(blocked) = client.session.blocked.take() else { return };
        self.waiters.remove(id, client.session.db, &blocked.wait);
        self.stats.count_error(error.text());
        if let Some(command) = self.settings.renames.table().find(&blocked.command.words()) {
            self.stats.count_call(command, 0, true);
        }
        if client.session.replies.wants_next() {
            client
                .output
                .write_held(blocked.needed, Piece::Reply, |reply| reply.error(error.text()));
        }
        (client.wake)();
    }

    /// Ends every wait but a pause with an error, and then its connection.
    pub(crate) fn fail_all_waits(&mut self, error: &Error) {
        let mut waiting = Vec::new();
        for session in self.clients.iter_mut().map(|client| &mut client.session) {
            if session.blocked.is_some() && !session.is_paused() {
                session.ending.get_or_insert(Status::Closing);
                waiting.push(session.id);
            }
        }
        waiting.into_iter().for_each(|id| self.fail_wait(id, error));
    }

    /// The cluster, with the facts as of now.
    pub(crate) fn observed_cluster(&mut self) -> Option<&mut Cluster> {
        let cluster = self.cluster.as_deref_mut()?;
        let (now, link) = (self.now, self.replication.link());
        let copy = match link.and_then(|link| link.data_age(now.uptime)) {
            _ if self.replication.fitness().is_err() => Freshness::Broken,
            _ if link.is_some_and(|link| link.keeps_own_data) => Freshness::LostByPrimary,
            Some(age) => Freshness::Age(age),
            None => Freshness::Unknown,
        };
        // Until a replica has synced, its offset is of another history.
        let has_synced = link.is_none_or(|link| link.heard_at.is_some() || link.keeps_own_data);
        let counts = has_synced && copy != Freshness::Broken;
        let offset = if counts { self.replication.feed().end().0 } else { 0 };
        cluster.observe(Facts { now, offset, copy });
        Some(cluster)
    }

    pub(crate) fn log_buffer_bytes(&self, host: &dyn MemoryHost) -> usize {
        self.effects.heap_bytes() + host.log_buffer_bytes()
    }

    /// What the limit leaves out: evicting fills the buffers of the log and of replicas, and a
    /// script's garbage must not cost keys.
    pub(crate) fn uncounted_memory(&self, host: &dyn MemoryHost) -> usize {
        self.log_buffer_bytes(host) + self.replication_bytes() + self.scripts.heap_bytes()
    }

    /// The memory of the backlog, and of what waits to be sent.
    fn replication_bytes(&self) -> usize {
        let ids = self.replication.replicas().iter().map(|(peer, _)| peer.into());
        let clients = ids.filter_map(|id| self.clients.get(id));
        let waiting =
            |client: &Client| client.session.buffers.output.capacity() + client.output.len();
        self.replication.feed().heap_bytes() + clients.map(waiting).sum::<usize>()
    }
}
