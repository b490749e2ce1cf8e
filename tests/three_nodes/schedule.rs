//! One schedule: who takes each turn, what goes wrong, and what must hold after it.

use std::collections::BTreeSet;
use std::time::Duration;

use amber_commands::{Engine, Settings, Shutdown, Unfit};
use amber_disk::Outage;
use amber_persist::{SaveRule, SyncPolicy};
use amber_resp::client::Value;
use amber_simulated::{Config, Server, address, machine_at, one_in, pick};

use crate::link::{Ended, Link, Progress};
use crate::machine::Machine;
use crate::oracle::Oracle;

const MACHINES: usize = 3;
const MAX_TURNS: usize = 700;
/// Once nothing goes wrong any more, the replicas must catch up within so many turns of everyone.
const MAX_CALM_ROUNDS: usize = 200;
const ROUND: Duration = Duration::from_millis(100);

/// What enough schedules must have, for a run to prove anything.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Event {
    Resume,
    SecondFullSync,
    Chain,
    Halt,
    HaltOutlastsRestart,
    ForeignData,
    WipedPrimary,
    CrashInFullSync,
}

impl Event {
    pub(crate) const ALL: [Self; 8] = [
        Self::Resume,
        Self::SecondFullSync,
        Self::Chain,
        Self::Halt,
        Self::HaltOutlastsRestart,
        Self::ForeignData,
        Self::WipedPrimary,
        Self::CrashInFullSync,
    ];
}

pub(crate) struct Schedule {
    machines: [Machine; MACHINES],
    /// By the replica.
    links: [Option<Link>; MACHINES],
    oracle: Oracle,
    unix_micros: i64,
    writes: u64,
    events: BTreeSet<Event>,
    is_traced: bool,
}

fn choose_config(machine: usize) -> Config {
    let rule = SaveRule { after: Duration::from_secs(2), changes: 5 };
    let persist = amber_persist::Settings {
        sync: pick(&[SyncPolicy::Always, SyncPolicy::EverySecond, SyncPolicy::Never]),
        save_rules: one_in(2).then_some(rule).into_iter().collect(),
        zero_fill: 0,
        headroom: pick(&[0, 300]),
        rewrite_min_size: pick(&[1500, 1 << 20]),
        ..Default::default()
    };
    let mut engine = Settings::default();
    engine.replication.backlog_size = pick(&[100, 1000, 1 << 20]);
    engine.replication.ping_seconds = 1;
    engine.replication.timeout_seconds = 10;
    engine.replication.shutdown_seconds = 1;
    // Now and then it begins with a data set of its own.
    let primary = (machine > 0 && !one_in(8)).then(|| address(fastrand::usize(..machine)));
    Config { primary, group_timeout: None, is_logging: !one_in(6), persist, engine }
}

impl Schedule {
    pub(crate) fn new(seed: u64, is_traced: bool) -> Self {
        fastrand::seed(seed);
        Self {
            machines: std::array::from_fn(|machine| Machine::new(choose_config(machine))),
            links: Default::default(),
            oracle: Oracle::new(Engine::new(1, Settings::default()).into_store().digest(0)),
            unix_micros: 1_700_000_000_000_000,
            writes: 0,
            events: BTreeSet::new(),
            is_traced,
        }
    }

    pub(crate) fn run(mut self) -> BTreeSet<Event> {
        // With calm stretches, links come up and carry writes before the next thing happens.
        let calm_turns = pick(&[5, 15, 40]);
        let operates_per_hundred = pick(&[0, 25, 50]);
        for _ in 0..fastrand::usize(..MAX_TURNS) {
            let at = fastrand::usize(..MACHINES);
            if self.machines[at].server.is_none() {
                self.start(at);
            } else if !one_in(calm_turns) {
                self.take_turn(at);
            } else if fastrand::u32(..100) < operates_per_hundred {
                self.operate(at);
            } else {
                self.disrupt(at);
            }
            self.check();
        }
        self.calm_down();
        self.events
    }

    fn trace(&self, at: usize, what: impl std::fmt::Debug) {
        if self.is_traced {
            let view =
                |machine: &Machine| (machine.server.is_some(), machine.state, machine.fitness());
            eprintln!("{at}: {what:?}\n      {:?}", self.machines.each_ref().map(view));
        }
    }

    fn take_turn(&mut self, at: usize) {
        let server = self.machines[at].server.as_mut().expect("it runs");
        let is_replica = server.host.primary.is_some();
        match fastrand::u32(..100) {
            0..50 if is_replica => self.advance_link(at),
            0..30 | 50 => self.write(at),
            30..80 => {
                server.commit();
                server.host.folder.work();
            }
            80..95 => _ = server.host.folder.work(),
            _ => self.pass(Duration::from_millis(pick(&[100, 100, 600, 3000]))),
        }
    }

    fn start(&mut self, at: usize) {
        let machine = &mut self.machines[at];
        machine.start(&self.oracle, self.unix_micros);
        if machine.has_halted && machine.fitness().is_some() {
            self.events.insert(Event::HaltOutlastsRestart);
        }
        let config = &self.machines[at].config;
        self.trace(at, ("start", &config.primary, config.is_logging, config.persist.sync));
    }

    fn pass(&mut self, time: Duration) {
        self.unix_micros += time.as_micros() as i64;
        let servers = self.machines.iter_mut().filter_map(|machine| machine.server.as_mut());
        servers.for_each(|server| server.tick(time));
    }

    fn call(&mut self, at: usize, requests: &[&str]) -> Option<Value> {
        let reply = self.machines[at].server.as_mut()?.call(requests);
        self.trace(at, (requests, &reply));
        reply
    }

    fn write(&mut self, at: usize) {
        self.writes += 1;
        let [a, b] = ["a", "b"].map(|key| format!("APPEND {key} w{}", self.writes));
        match fastrand::u32(..16) {
            0..6 => self.call(at, &[&a]),
            6..9 => self.call(at, &["SELECT 1", &b]),
            9..12 => self.call(at, &["MULTI", &a, &b, "EXEC"]),
            12..15 => self.call(at, &["MULTI", &a, "SELECT 1", &b, "EXEC"]),
            _ => self.call(at, &["MULTI", "FLUSHALL", &a, "EXEC"]),
        };
        let machine = &mut self.machines[at];
        if let Some(server) = machine.server.as_mut().filter(|server| server.host.primary.is_none())
        {
            self.oracle.note_write(machine.state, server.engine.data().store.digest(0));
            machine.note_commands(&self.oracle);
        }
    }

    fn operate(&mut self, at: usize) {
        let other = (at + fastrand::usize(1..MACHINES)) % MACHINES;
        let port = address(other).port;
        match fastrand::u32(..12) {
            0..3 => self.follow(at, other),
            3..5 => _ = self.call(at, &["REPLICAOF NO ONE"]),
            5 => _ = self.call(at, &["FAILOVER TIMEOUT 2000"]),
            6 => _ = self.call(at, &[&format!("FAILOVER TO host {port} TIMEOUT 500 FORCE")]),
            7 => _ = self.call(at, &["FAILOVER ABORT"]),
            8 => _ = self.call(at, &["CLIENT KILL TYPE replica", "CLIENT KILL TYPE master"]),
            // With the log off, a start would refuse to choose between the new log and the dump.
            9 if self.machines[at].config.is_logging => _ = self.call(at, &["BGREWRITEAOF"]),
            _ => _ = self.call(at, &[pick(&["SAVE", "BGSAVE"])]),
        }
        // `CONFIG REWRITE`, which an operator may forget.
        let Machine { config, server: Some(server), .. } = &mut self.machines[at] else { return };
        if !one_in(4) {
            config.primary.clone_from(&server.host.primary);
        }
    }

    fn follow(&mut self, at: usize, primary: usize) {
        self.machines[at].synced_with = None;
        self.call(at, &[&format!("REPLICAOF host {}", address(primary).port)]);
    }

    fn disrupt(&mut self, at: usize) {
        let machine = &mut self.machines[at];
        let server = machine.server.as_mut().expect("it runs");
        let choice = fastrand::u32(..20);
        match choice {
            0..4 => self.close_link(at, "it is cut", one_in(2)),
            4..6 => machine.end(Outage::ProcessCrash),
            6..8 => machine.end(Outage::PowerCut),
            8..10 => machine.disk.crash_after(fastrand::u64(..20)),
            10 => {
                _ = server.hold(|engine, host| {
                    engine.core().shut_down_in_order(Shutdown::default(), host)
                })
            }
            11 => machine.wipe(),
            12 => machine.fill_disk(),
            13..15 => machine.disk.set_free_space(None),
            _ => {
                self.links[at].iter_mut().for_each(|link| link.spoil(pick(&[b"INCRBY", b"NOSUCH"])))
            }
        }
        self.trace(at, ("disruption", choice));
    }

    /// The replica's server, and that of the primary if the link's connection to it is there.
    fn ends<'a>(
        machines: &'a mut [Machine; MACHINES],
        at: usize,
        link: &Link,
    ) -> (Option<&'a mut Server>, Option<&'a mut Server>) {
        let [replica, primary] =
            machines.get_disjoint_mut([at, link.primary]).expect("they differ");
        let is_same_life = primary.life == link.primary_life;
        let primary = primary.server.as_mut().filter(|server| is_same_life && !server.has_ended());
        (replica.server.as_mut(), primary)
    }

    fn close_link(&mut self, at: usize, cause: Ended, does_primary_notice: bool) {
        let Some(link) = self.links[at].take() else { return };
        let (replica, primary) = Self::ends(&mut self.machines, at, &link);
        link.close(replica, primary.filter(|_| does_primary_notice), cause);
        self.trace(at, cause);
    }

    fn connect(&mut self, at: usize) {
        let Some(replica) = &mut self.machines[at].server else { return };
        let Some(to) = replica.engine.begin_link().map(|primary| machine_at(&primary)) else {
            return;
        };
        let [replica, primary] = self.machines.get_disjoint_mut([at, to]).expect("they differ");
        let replica = replica.server.as_mut().expect("it runs");
        match &mut primary.server {
            Some(server) => {
                let link = Link::connect(replica, address(at).port, (to, primary.life, server));
                self.links[at] = Some(link);
            }
            None => replica.hold(|engine, host| engine.link_down("it is down".into(), host)),
        }
    }

    fn advance_link(&mut self, at: usize) {
        let Some(link) = &mut self.links[at] else { return self.connect(at) };
        let to = link.primary;
        if let Some(digest) = link.about_to_adopt() {
            self.machines[at].adopting = Some(self.oracle.state_of(digest));
        }
        let (Some(replica), mut primary) = Self::ends(&mut self.machines, at, link) else { return };
        let is_streaming = primary.as_deref_mut().is_some_and(|primary| link.is_streaming(primary));
        let data_set = replica.data_set();
        let progress = link.step(replica, primary);
        let (has_ended, new_data_set) = (replica.has_ended(), replica.data_set());
        if progress != Ok(Progress::Nothing) {
            self.trace(at, progress);
        }
        let [machine, primary] = self.machines.get_disjoint_mut([at, to]).expect("they differ");
        match progress {
            _ if has_ended && machine.adopting.is_some() => {
                machine.has_halted = false;
                machine.synced_with = None;
                self.events.insert(Event::CrashInFullSync);
            }
            _ if has_ended => machine.synced_with = None,
            Err(cause) => {
                self.events.extend(cause.contains("lost").then_some(Event::WipedPrimary));
                self.close_link(at, cause, true);
            }
            Ok(Progress::Nothing) => {}
            // A primary that gives out its data makes that the data set, whatever its past.
            Ok(Progress::Asked) => primary.has_halted &= primary.fitness().is_some(),
            Ok(Progress::Resumed) => {
                machine.synced_with = new_data_set.map(|data_set| (to, data_set));
                self.events.insert(Event::Resume);
            }
            Ok(Progress::Adopted) => {
                let was_wiped = data_set.is_some_and(|own| {
                    machine.synced_with == Some((to, own))
                        && primary.data_sets_on_this_disk.iter().all(|held| *held != own)
                        && new_data_set
                            .is_some_and(|new| primary.data_sets_on_this_disk.contains(&new))
                });
                assert!(
                    !(was_wiped && primary.config.is_logging),
                    "a wiped primary has wiped {at}"
                );
                self.events.extend((data_set == new_data_set).then_some(Event::SecondFullSync));
                machine.note_stored(machine.adopting.expect("a snapshot was loaded"));
                machine.has_halted = false;
                machine.synced_with = new_data_set.map(|data_set| (to, data_set));
            }
            Ok(Progress::Applied) => {
                machine.note_commands(&self.oracle);
                let is_secured = self.oracle.is_prefix(machine.state, primary.shown());
                assert!(is_secured || !is_streaming, "{at} has what its primary has not secured");
                self.events.extend(primary.fitness().map(|_| Event::Chain));
            }
            Ok(Progress::Halted) => {
                machine.note_commands(&self.oracle);
                machine.has_halted = true;
                self.events.insert(Event::Halt);
                self.close_link(at, "it has halted", true);
            }
        }
    }

    fn check(&mut self) {
        self.machines.iter_mut().for_each(|machine| machine.observe(&mut self.oracle));
        for at in 0..MACHINES {
            self.check_link(at);
            self.check_fitness(at);
        }
    }

    fn check_link(&mut self, at: usize) {
        let Some(link) = &mut self.links[at] else { return };
        let is_streaming = match Self::ends(&mut self.machines, at, link) {
            (Some(replica), primary) if !link.is_superseded(replica) => {
                primary.is_some_and(|primary| link.is_streaming(primary))
            }
            _ => return self.close_link(at, "the replica has left it", one_in(2)),
        };
        let (held, primary) = (self.machines[at].state, self.machines[link.primary].state);
        let is_prefix = self.oracle.is_prefix(held, primary);
        assert!(!is_streaming || is_prefix, "{at} holds {held:?}, and its primary {primary:?}");
    }

    fn check_fitness(&mut self, at: usize) {
        match self.machines[at].fitness() {
            Some((primary, Ok(()))) => {
                let machine = &mut self.machines[at];
                assert!(!machine.has_halted, "{at} has halted, and says that it is fit");
                let data_set = machine.server.as_mut().and_then(Server::data_set);
                let is_known = |own| self.machines[primary].data_sets_ever.contains(&own);
                assert!(
                    data_set.is_some_and(is_known),
                    "{at} is fit with data that {primary} never had"
                );
            }
            Some((_, Err(Unfit::Foreign))) => _ = self.events.insert(Event::ForeignData),
            _ => {}
        }
    }

    /// An operator mends the machines, names a primary, and does what the replicas advise.
    fn calm_down(&mut self) {
        self.trace(0, "calming down");
        let primary = fastrand::usize(..MACHINES);
        for round in 0..MAX_CALM_ROUNDS {
            for at in 0..MACHINES {
                self.machines[at].disk.set_free_space(None);
                self.take_calm_turn(at, primary);
                self.check();
            }
            self.pass(ROUND * (1 + round as u32 / 20));
            self.check();
            let is_in_step = |machine: &Machine| {
                machine.state == self.machines[primary].state
                    && machine.fitness() == Some((primary, Ok(())))
            };
            let is_primary = self.machines[primary].server.is_some()
                && self.machines[primary].fitness().is_none();
            if is_primary
                && self.machines.iter().filter(|machine| is_in_step(machine)).count()
                    == MACHINES - 1
            {
                return;
            }
        }
        panic!("the replicas of {primary} never catch up");
    }

    fn take_calm_turn(&mut self, at: usize, primary: usize) {
        let Some(server) = &mut self.machines[at].server else { return self.start(at) };
        server.commit();
        while server.host.folder.work() && !server.has_ended() {}
        self.check();
        let Some(server) = &mut self.machines[at].server else { return };
        if at == primary && server.engine.data().is_torn() {
            return self.machines[at].end(Outage::ProcessCrash);
        } else if at == primary && server.host.primary.is_some() {
            self.call(at, &["REPLICAOF NO ONE"]);
        } else if at != primary
            && (self.links[at].is_none() || server.host.primary != Some(address(primary)))
        {
            self.follow(at, primary);
        }
        self.check();
        if self.machines[at].server.is_some() {
            self.advance_link(at);
        }
    }
}
