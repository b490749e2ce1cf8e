//! Changes to the engine as a whole: its settings, its role and its data. The server makes them
//! between commands, and a handler inside one.

use amber_cluster::{Cluster, Node};
use amber_replication::group::{GroupRequest, Standing};
use amber_replication::{Action, Address, ClusterPrimary, Expected, FitnessRecord};
use amber_resp::Identity;
use amber_store::{Expiring, Store};
use amber_time::{Now, Uptime};

use crate::error::Outcome;
use crate::memory::Pressure;
use crate::shared::Shared;
use crate::{
    ClientId, Error, History, Host, LoadedData, Notifications, Reconfigured, Settings, Shutdown,
    UserLine, client_eviction,
};

const ROLE_CHANGED: Error = Error::fixed(
    "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)",
);

pub struct Core<'a> {
    pub store: &'a mut Store,
    /// Inside a transaction or script.
    is_nested: bool,
    pub(crate) shared: &'a mut Shared,
}

impl<'a> Core<'a> {
    #[inline]
    pub(crate) fn new(store: &'a mut Store, shared: &'a mut Shared, is_nested: bool) -> Self {
        Self { store, is_nested, shared }
    }

    /// How many commands have run since the statistics were reset.
    pub fn commands_run(&self) -> u64 {
        self.shared.stats.total_calls()
    }

    /// Takes on what the host has just been configured with.
    pub(crate) fn reconfigure(&mut self, new: Reconfigured, host: &mut dyn Host) {
        self.configure(new.engine);
        if let (Some(cluster), Some(settings)) = (self.cluster(host), new.cluster)
            && *cluster.settings() != settings
        {
            cluster.configure(settings);
        }
        host.apply_config(self.shared.lend(self.store, self.is_nested));
    }

    pub(crate) fn configure(&mut self, settings: Settings) {
        if settings.max_memory != self.shared.settings.max_memory {
            self.shared.memory = Pressure::NEW_LIMIT;
        }
        self.store.configure(settings.store);
        self.shared.effects.set_records_writers(settings.records_writers);
        self.store.report_lookups(settings.notifications.intersects(Notifications::OF_LOOKUPS));
        if settings.password != self.shared.settings.password {
            self.shared.access.require_password(&settings.password);
        }
        self.shared.replication.configure(settings.replication.clone());
        self.shared.replication.replicas_mut().expect(Expected {
            version: settings.dump.version,
            modules: settings.replication.modules_of_replicas(),
        });
        self.shared.settings = settings;
    }

    #[inline]
    pub(crate) fn read_clocks(&mut self, host: &dyn Host) {
        let before = std::mem::replace(&mut self.shared.now, host.now());
        if let Some(step) = self.shared.now.step_since(before).filter(|_| before != Now::default())
        {
            self.store.note_clock_step(step);
        }
        if let Some(group) = &mut self.shared.group {
            group.has_lease = group.standing.leads() && host.has_lease();
        }
    }

    /// Keys are removed when they expire, unless that is the primary's decision, or in a pause.
    pub(crate) fn settle_expiring(&mut self) {
        let is_forming = self.shared.standing() == Some(Standing::Forming);
        let must_stay = self.shared.pause.is_on() || self.shared.follows() || is_forming;
        self.store.expiring = if must_stay { Expiring::Hide } else { Expiring::Remove };
    }

    /// Replaces all users, before any client has connected. The error names every bad line.
    pub fn define_users(&mut self, lines: &[UserLine]) -> Result<(), String> {
        self.shared.access.define(lines, &self.shared.settings)
    }

    /// Puts other data in place of the engine's. It leaves no effects.
    pub fn serve(&mut self, loaded: LoadedData) {
        let LoadedData { store, identity, history, changes } = loaded;
        for db in 0..self.store.databases() {
            let existed = |key: &[u8]| self.store.peek(db, key).or(store.peek(db, key)).is_some();
            self.shared.db_changed(db, existed);
        }
        self.store.replace_data(store);
        self.shared.changes += changes;
        self.shared.replication.set_torn(false);
        self.set_identity(identity);
        let outdated = match history {
            History::Continues => return,
            History::Unknown => self.shared.replication.forget_history(),
            History::At(position) => self.shared.replication.resume_at(position),
        };
        self.shared.close_peers(outdated);
    }

    /// Counts a client's memory again, and closes the largest clients if all together now hold too
    /// much. Tells whether there is a limit: then each change to its buffers needs another call.
    #[inline]
    pub fn limit_client_memory(&mut self, changed: ClientId) -> bool {
        client_eviction::enforce_limit(self.shared, changed)
    }

    /// Logs how many failed logins got no line, once their window is over.
    pub fn report_failed_logins(&mut self, now: Uptime) {
        self.shared.access.failed_logins().end_window_if_due(now);
    }
}

/// Its role, and the history of its data.
impl Core<'_> {
    pub fn is_replica(&self) -> bool {
        self.shared.replication.is_replica()
    }

    /// Whether another server decides what the data holds: a primary, or a leader.
    pub fn follows(&self) -> bool {
        self.shared.follows()
    }

    /// Why a replica is unfit or falls behind, or a primary takes no writes.
    pub fn replication_trouble(&mut self, host: &dyn Host) -> Outcome {
        self.read_clocks(host);
        if let Some(group) = &self.shared.group {
            return group.check_health();
        }
        let replication = &self.shared.replication;
        if let Err(unfit) = replication.fitness() {
            return Err(Error::new(format!("MASTERDOWN This replica is unfit, as {unfit}")));
        }
        Ok(replication.check_health(self.shared.now.uptime)?)
    }

    /// To be called at start-up, once the data is served.
    pub fn restore_fitness(&mut self, record: FitnessRecord) {
        let outdated = self.shared.replication.restore_fitness(record);
        self.shared.close_peers(outdated);
    }

    pub fn set_identity(&mut self, identity: Option<Identity>) {
        let outdated = self.shared.replication.set_identity(identity);
        self.shared.close_peers(outdated);
    }

    /// Makes one, if this is a primary that has none.
    pub fn ensure_identity(&mut self) {
        let outdated = self.shared.replication.ensure_identity();
        self.shared.close_peers(outdated);
    }

    /// Makes this server a replica, or a replica of another primary.
    pub fn follow(&mut self, primary: Address, host: &mut dyn Host) {
        let actions = self.shared.replication.follow(primary, host.uptime());
        self.carry_out(actions, host);
    }

    pub(crate) fn promote(&mut self, host: &mut dyn Host) {
        let actions = self.shared.replication.promote();
        self.carry_out(actions, host);
    }

    /// Exits, or returns `Ok` to do so once another member leads, or the replicas have caught up.
    pub fn shut_down_in_order(&mut self, how: Shutdown, host: &mut dyn Host) -> Outcome {
        let can_wait = !self.is_nested && !self.shared.scripts.is_busy();
        if let Some(group) =
            self.shared.group.as_mut().filter(|group| can_wait && group.standing.leads())
        {
            let request = GroupRequest::HandOver { target: None, limit: None };
            let is_under_way = group.standing == Standing::HandingOver;
            if is_under_way || host.ask_group(ClientId::default(), request) == Some(Ok(())) {
                group.shutdown = Some(how);
                return Ok(());
            }
        }
        if can_wait
            && let Some(actions) = self.shared.replication.delay_shutdown(how, host.uptime())
        {
            self.carry_out(actions, host);
            return Ok(());
        }
        Err(self.shut_down_now(how, host))
    }

    /// The end of a shutdown that has waited. Returns only if it fails.
    pub(crate) fn finish_shutdown(&mut self, how: Shutdown, host: &mut dyn Host) {
        let error = self.shut_down_now(how, host);
        tracing::error!("Not shutting down: {error}");
        // The clients that asked for it wait as if for the log.
        self.shared.waiters.note_log_news();
    }

    /// Returns only if it fails.
    pub fn shut_down_now(&mut self, how: Shutdown, host: &mut dyn Host) -> Error {
        self.shared.access.failed_logins().end_window();
        host.shut_down(self.shared.lend(self.store, self.is_nested), how)
    }

    pub fn cluster(&mut self, host: &dyn Host) -> Option<&mut Cluster> {
        self.read_clocks(host);
        self.shared.observed_cluster()
    }

    /// Becomes the primary or the replica that the cluster takes this node for.
    pub(crate) fn take_cluster_role(&mut self, host: &mut dyn Host) {
        let Some(cluster) = &self.shared.cluster else { return };
        let has_tls = self.shared.settings.replication.uses_tls;
        let address = |node: &Node| Address {
            host: node.place.host.clone(),
            port: cluster.port_of(node, has_tls),
        };
        let holds_writes = cluster.holds_writes();
        let primary = cluster.myself().primary.map(|id| ClusterPrimary {
            address: cluster.node(id).map(address).filter(|primary| !primary.host.is_empty()),
            node: id.to_string(),
            shard: cluster.myself().shard.to_string(),
            is_demoted: cluster.node(id).is_some_and(|node| node.primary.is_some()),
        });
        let actions = match primary {
            Some(primary) => self.shared.replication.follow_in_cluster(primary, host.uptime()),
            None => self.shared.replication.promote(),
        };
        self.carry_out(actions, host);
        let actions = self.shared.replication.hold_writes(holds_writes);
        self.carry_out(actions, host);
    }

    /// Does what a step of replication has asked for.
    pub(crate) fn carry_out(&mut self, actions: Vec<Action<Shutdown>>, host: &mut dyn Host) {
        for action in actions {
            match action {
                Action::Close(peers) => self.shared.close_peers(peers),
                Action::ChangePrimary(primary) => {
                    host.primary_changed(primary.as_ref());
                    self.settle_expiring();
                }
                Action::FailBlockedClients => self.shared.fail_all_waits(&ROLE_CHANGED),
                Action::HoldWrites => {
                    self.shared.pause.hold_writes();
                    self.settle_expiring();
                }
                Action::ShutDown(how) => self.finish_shutdown(how, host),
            }
        }
    }
}
