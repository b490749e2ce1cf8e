//! What outlives a server's process: its disk and its config, and what it has promised.

use std::collections::{HashSet, VecDeque};

use amber_commands::{Synced, Unfit};
use amber_disk::{FaultyDisk, Outage};
use amber_persist::{EffectOffset, Refusal};
use amber_resp::client::Value;
use amber_simulated::{Config, Server, machine_at};
use amber_time::{Now, Uptime};

use crate::oracle::{Oracle, State};

pub(crate) struct Machine {
    pub(crate) disk: FaultyDisk,
    pub(crate) config: Config,
    pub(crate) server: Option<Server>,
    /// Counts its starts.
    pub(crate) life: u64,
    /// What its server holds, or held last.
    pub(crate) state: State,
    /// What each outage must leave, if the log is on.
    after_kill: Promise,
    after_power_cut: Promise,
    /// The snapshot that it was taking in when it ended, which a restart may find instead.
    pub(crate) adopting: Option<State>,
    worst_outage: Outage,
    was_disk_full: bool,
    /// It has halted, and has had no full sync since.
    pub(crate) has_halted: bool,
    /// Its last sync's primary and data set, unless an operator has given it orders since.
    pub(crate) synced_with: Option<(usize, u128)>,
    pub(crate) data_sets_ever: HashSet<u128>,
    pub(crate) data_sets_on_this_disk: HashSet<u128>,
}

/// The newest state that the log has reached, and those on their way there.
#[derive(Default)]
struct Promise {
    reached: State,
    ahead: VecDeque<(EffectOffset, State)>,
}

impl Promise {
    fn of(reached: State) -> Self {
        Self { reached, ahead: VecDeque::new() }
    }

    fn reach(&mut self, log_offset: EffectOffset) {
        while let Some((_, state)) = self.ahead.pop_front_if(|(end, _)| *end <= log_offset) {
            self.reached = state;
        }
    }
}

impl Machine {
    pub(crate) fn new(config: Config) -> Self {
        Self {
            disk: FaultyDisk::new(fastrand::u64(..)),
            config,
            server: None,
            life: 0,
            state: State::default(),
            after_kill: Promise::default(),
            after_power_cut: Promise::default(),
            adopting: None,
            worst_outage: Outage::ProcessCrash,
            was_disk_full: false,
            has_halted: false,
            synced_with: None,
            data_sets_ever: HashSet::new(),
            data_sets_on_this_disk: HashSet::new(),
        }
    }

    pub(crate) fn start(&mut self, oracle: &Oracle, unix_micros: i64) {
        let now = Now { uptime: Uptime::START, unix_micros };
        let mut server = match Server::start(&self.disk, &self.config, now) {
            Ok(server) if !server.has_ended() => server,
            Ok(_) | Err(Refusal::Disk(_) | Refusal::NoNewLog(_)) if self.disk.has_crashed() => {
                return self.end(Outage::PowerCut);
            }
            Ok(_) => panic!("it has exited at once"),
            Err(refusal) => panic!("it does not start: {refusal}"),
        };
        let found = oracle.state_of(server.engine.data().store.digest(0));
        let promised = match self.worst_outage {
            Outage::ProcessCrash => self.after_kill.reached,
            Outage::PowerCut => self.after_power_cut.reached,
        };
        let is_kept = oracle.is_prefix(promised, found) || self.adopting == Some(found);
        assert!(
            is_kept || !self.config.is_logging,
            "{found:?} is back, and {promised:?} was promised"
        );
        self.server = Some(server);
        self.life += 1;
        self.worst_outage = Outage::ProcessCrash;
        self.note_stored(found);
    }

    pub(crate) fn end(&mut self, outage: Outage) {
        self.server = None;
        self.disk.restart(outage);
        self.disk.set_free_space(None);
        if outage == Outage::PowerCut {
            self.worst_outage = outage;
        }
        // It may have no record of its fitness, and then knows only that it must sync.
        if std::mem::take(&mut self.was_disk_full) {
            self.has_halted = false;
            self.synced_with = None;
        }
    }

    pub(crate) fn fill_disk(&mut self) {
        self.disk.set_free_space(Some(fastrand::usize(..300)));
        self.was_disk_full = true;
    }

    /// It comes back with a new disk.
    pub(crate) fn wipe(&mut self) {
        let data_sets_ever = std::mem::take(&mut self.data_sets_ever);
        *self = Self { life: self.life, data_sets_ever, ..Self::new(self.config.clone()) };
    }

    /// The data is that of its files: after a start or a full sync.
    pub(crate) fn note_stored(&mut self, state: State) {
        self.state = state;
        self.after_kill = Promise::of(state);
        self.after_power_cut = Promise::of(state);
        self.adopting = None;
    }

    /// Commands have run on the data.
    pub(crate) fn note_commands(&mut self, oracle: &Oracle) {
        let Some(server) = self.server.as_mut().filter(|server| !server.has_ended()) else {
            return;
        };
        if server.engine.data().is_torn() {
            let read = server.call(&["GET a"]);
            return assert!(matches!(read, Some(Value::Error(_))), "half a transaction is served");
        }
        let state = oracle.state_of(server.engine.data().store.digest(0));
        assert!(oracle.is_prefix(self.state, state), "{state:?} does not follow {:?}", self.state);
        self.state = state;
        let end = server.engine.effects().end();
        self.after_kill.ahead.push_back((end, state));
        self.after_power_cut.ahead.push_back((end, state));
    }

    /// The newest state that clients and replicas may have been shown.
    pub(crate) fn shown(&self) -> State {
        if self.config.is_logging { self.after_kill.reached } else { self.state }
    }

    /// Takes note of what the last step has brought about.
    pub(crate) fn observe(&mut self, oracle: &mut Oracle) {
        let Some(server) = &mut self.server else { return };
        if server.has_ended() {
            let outage = if fastrand::bool() { Outage::PowerCut } else { Outage::ProcessCrash };
            return self.end(outage);
        }
        self.after_kill.reach(server.secured());
        if let Synced::UpTo(offset) = server.host.folder.synced() {
            self.after_power_cut.reach(offset);
        }
        if let Some(position) = server.engine.data().position() {
            oracle.assert_position_means(position, self.state);
        }
        self.data_sets_ever.extend(server.data_set());
        self.data_sets_on_this_disk.extend(server.data_set());
    }

    /// Its primary and its own verdict, if it runs as a replica.
    pub(crate) fn fitness(&self) -> Option<(usize, Result<(), Unfit>)> {
        let server = self.server.as_ref()?;
        Some((machine_at(server.host.primary.as_ref()?), server.engine.fitness()))
    }
}
