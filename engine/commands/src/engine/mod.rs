//! All in-memory state, and the calls by which a server drives it.

mod admission;
mod backpressure;
mod busy;
mod cluster;
mod dispatch;
mod group;
mod reclaim;
pub(crate) mod replay;
mod replication;
mod slot_moves;

use std::sync::Arc;
use std::time::Duration;

use amber_replication::Stage;
use amber_resp::Reply;
use amber_store::Store;
use amber_time::Uptime;

use crate::blocking::Wait;
use crate::client::{Client, ClientKind, Session};
use crate::context::{Context, Handler};
use crate::effects::CommandLog;
use crate::memory::Pressure;
use crate::origin::Origin;
use crate::shared::Shared;
use crate::{
    Batch, Buffers, ClientId, ClientState, Core, Effects, Endpoints, EngineData, Host, Info,
    Output, Settings, Status, families, registry,
};
pub use cluster::ClusterWork;
pub use replication::Applied;

const RETRY_IN_PAUSE: std::time::Duration = std::time::Duration::from_millis(100);

pub struct Engine {
    store: Store,
    shared: Shared,
    log: CommandLog,
    handlers: &'static [Handler],
    next_db_to_sweep: usize,
}

impl Engine {
    pub fn new(databases: usize, settings: Settings) -> Self {
        let mut engine =
            Self::from_parts(Store::new(databases, settings.store), Shared::new(registry::table()));
        engine.core().configure(settings);
        engine
    }

    fn from_parts(store: Store, shared: Shared) -> Self {
        Self {
            store,
            shared,
            log: CommandLog::default(),
            handlers: registry::handlers(),
            next_db_to_sweep: 0,
        }
    }

    #[inline]
    pub fn core(&mut self) -> Core<'_> {
        Core::new(&mut self.store, &mut self.shared, false)
    }

    #[inline]
    pub fn data(&mut self) -> EngineData<'_> {
        self.shared.lend(&mut self.store, false)
    }

    #[inline]
    pub fn effects(&mut self) -> &mut Effects {
        &mut self.shared.effects
    }

    pub fn into_store(self) -> Store {
        self.store
    }

    /// While this is on, commands that need the data are answered with `LOADING`.
    pub fn set_loading(&mut self, is_loading: bool) {
        self.shared.is_loading = is_loading;
        self.shared.memory = Pressure::AFTER_LOADING;
    }

    /// Whether a new client has to log in.
    pub fn needs_password(&self) -> bool {
        self.shared.needs_password()
    }

    pub fn client_count(&self) -> usize {
        self.shared.clients.len()
    }

    /// `wake` is called whenever something other than its own batch gives the client output or
    /// changes its status.
    pub fn connect(
        &mut self,
        endpoints: Endpoints,
        wake: Box<dyn Fn() + Send>,
        now: Uptime,
    ) -> ClientId {
        self.shared.stats.count_connection();
        let mut session =
            Session { endpoints, connected_at: now, active_at: now, ..Session::default() };
        session.log_out(&self.shared.access);
        self.shared.clients.add(Client { session, output: Output::default(), wake })
    }

    /// Where the client's connection is to say how much it has buffered.
    pub fn buffers(&mut self, id: ClientId) -> Arc<Buffers> {
        let client = self.shared.clients.get_mut(id);
        client.map(|client| Arc::clone(&client.session.buffers)).unwrap_or_default()
    }

    /// Returns false, having done nothing, while the client's own script is busy.
    pub fn disconnect(&mut self, id: ClientId) -> bool {
        let Some(mut client) = self.shared.clients.remove(id) else { return false };
        if let Some(blocked) = &client.session.blocked {
            self.shared.waiters.remove(id, client.session.db, &blocked.wait);
        }
        self.shared.replication.replicas_mut().detach(id.into());
        self.shared.watches.clear(id);
        self.shared.tracking.stop(id);
        self.shared.diagnostics.monitors.remove(id);
        self.shared.channels.unsubscribe_all(client.session.id, &mut client.session.subscriptions);
        true
    }

    /// Closes the clients that have been idle for `limit`, but for those that wait for something.
    pub fn close_idle(&mut self, now: Uptime, limit: Duration) {
        let monitors = &self.shared.diagnostics.monitors;
        for client in self.shared.clients.iter_mut() {
            let session = &mut client.session;
            if session.kind() != ClientKind::Normal || monitors.contains(session.id) {
                continue;
            }
            let is_waiting = session.blocked.is_some() || session.awaits_log.is_some();
            if session.buffers.take_traffic() || is_waiting {
                session.active_at = now;
            } else if now - session.active_at > limit {
                client.kill();
            }
        }
    }

    /// Runs requests for as long as the client stays ready, and returns how many that was. It may
    /// also stop early, even at the first: offer the rest again once other clients have had a turn.
    pub fn execute(&mut self, id: ClientId, batch: &Batch<'_>, host: &mut dyn Host) -> usize {
        self.enter(host, |engine, host| {
            engine.resume_if_due(host);
            let Some(mut client) = engine.shared.clients.check_out(id) else { return 0 };
            client.output.prepare_for(batch.request_count());
            let done = engine.run_batch(&mut client, batch, host);
            engine.shared.clients.check_in(client);
            engine.resume_if_due(host);
            done
        })
    }

    /// Moves the client's new output to the end of `output`.
    #[inline]
    pub fn collect(&mut self, id: ClientId, output: &mut Output) -> ClientState {
        let mut limits = self.shared.settings.request_limits(!self.shared.needs_password());
        let Shared { clients, settings, replication, .. } = &mut self.shared;
        let Some(Client { session, output: waiting, .. }) = clients.get_mut(id) else {
            // Its script had waited for a pause, and is now busy in the task that ended the pause.
            return ClientState {
                status: Status::Blocked { deadline: None },
                limits,
                output_limit: Default::default(),
                queued_bytes: 0,
                wants_snapshot: None,
                is_member: false,
                is_muted: false,
                awaits_log: None,
            };
        };
        output.append(waiting);
        limits.authenticated |= session.is_authenticated;
        let replica = if session.is_replica { replication.replicas().get(id.into()) } else { None };
        let syncing = replica.filter(|replica| !replica.is_online());
        ClientState {
            status: session.status(replica),
            limits,
            output_limit: session.kind().output_limit(settings),
            queued_bytes: session.queued_bytes(),
            wants_snapshot: syncing.map(|replica| replica.handshake),
            is_muted: replica.is_some_and(|replica| replica.stage == Stage::Loading),
            is_member: session.is_member,
            awaits_log: session.awaits_log,
        }
    }

    /// Ends the client's wait, if it is still blocked and its deadline has come.
    pub fn time_out(&mut self, id: ClientId, host: &mut dyn Host) {
        if self.shared.scripts.is_busy() {
            return;
        }
        self.enter(host, |engine, host| {
            engine.resume_if_due(host);
            let (now, pause_deadline) = (engine.shared.now.uptime, engine.shared.pause_deadline());
            let is_paused = engine.shared.pause.is_on();
            let Some(Client { session, .. }) = engine.shared.clients.get_mut(id) else { return };
            // The timer may be that of a pause, after which the command has begun a wait of its own.
            let is_due = matches!(session.status(None), Status::Blocked { deadline: Some(end) } if end <= now);
            match session.blocked.as_mut().filter(|_| is_due) {
                // The pause has been extended.
                Some(paused) if matches!(paused.wait, Wait::Pause) => paused.deadline = pause_deadline,
                Some(blocked) if blocked.deadline.is_some_and(|end| end <= now) => {
                    engine.retry(id, Origin::Timeout, None, host);
                }
                // It would write, so it looks again after the pause.
                Some(blocked) if is_paused => blocked.retry_at = Some(now + RETRY_IN_PAUSE),
                Some(_) => _ = engine.retry(id, Origin::Retry, None, host),
                None => {}
            }
        });
    }

    /// Whether anyone waits for [`Self::log_synced`].
    pub fn has_log_waiters(&self) -> bool {
        self.shared.waiters.has_log_waiters()
    }

    /// To be called when [`synced`](crate::PersistenceHost::synced) has changed.
    pub fn log_synced(&mut self, host: &mut dyn Host) {
        self.enter(host, |engine, _| engine.shared.waiters.note_log_news());
    }

    /// The fields of `INFO everything`. It needs no client, and counts as no command.
    pub fn info(&mut self, host: &mut dyn Host) -> Info {
        self.core().read_clocks(host);
        let mut cx = Context {
            db: self.store.db(0, self.shared.now.unix_millis()),
            reply: &mut Reply::default(),
            log: &mut self.log,
            session: &mut Session::default(),
            shared: &mut self.shared,
            host,
            origin: Origin::Client,
            command: &registry::table().all()[0],
            handlers: self.handlers,
        };
        families::whole_info(&mut cx)
    }

    /// Every call that may change the data or wake a client goes through here. It reads the clocks
    /// before `work`, and afterwards sends its messages and serves those whom it has unblocked.
    #[inline]
    fn enter<R>(
        &mut self,
        host: &mut dyn Host,
        work: impl FnOnce(&mut Self, &mut dyn Host) -> R,
    ) -> R {
        self.core().read_clocks(host);
        let result = work(self, host);
        // What the engine has looked up by itself must not hold up the next reply.
        self.store.take_needed_offset();
        self.follow_up(self.shared.effects.end(), None, host);
        result
    }

    /// Between requests, each event is an effect of its own.
    fn report_store_events(&mut self) {
        for event in self.store.take_events() {
            self.shared.report(event);
            self.shared.end_unit();
        }
    }
}
