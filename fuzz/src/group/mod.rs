//! Three real members and a server outside their group, which are given messages that no member
//! would send. They may believe a lie. But nothing may panic, and their logs must stay readable.

mod forgery;

use std::collections::VecDeque;
use std::time::Duration;

use amber_commands::group::{GroupView, Standing};
use amber_disk::{FaultyDisk, Outage};
use amber_group::{Envelope, Load, Member, Pong, SNAPSHOT_FIELD};
use amber_persist::{Refusal, SyncPolicy};
use amber_simulated::{Config, Fetch, Reload, Server, address};
use amber_time::Now;

pub use forgery::{APPEND, TICKS_TO_FORM, TIMEOUT_NOW, VOTE_ANSWER, improvise};

const MEMBERS: usize = 3;
const MACHINES: usize = MEMBERS + 1;
const MAX_STEPS: usize = 64;
const MAX_PAYLOAD: usize = 1024;
const MAX_TICKS: u8 = 80;
/// Lies can make two members answer each other for ever.
const MAX_DELIVERIES: usize = 64;

/// In an input it has one byte, its machine another, and the length of its payload two.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Envelope,
    /// The payload begins with the machine that has answered.
    Pong,
    /// The payload is the aux field of a snapshot that it has fetched.
    Snapshot,
    /// It restarts with the payload as the lines of `amberkv.member`.
    Record,
    Restart,
    Write,
    Failover,
    /// It does what is due on its disk and its data. With a payload, only so many jobs on its disk.
    Work,
    /// For as many ticks as the payload says, it hears nothing and nobody hears it.
    Isolation,
    /// For as many ticks, all goes well.
    Calm,
}

const STEPS: [Step; 10] = [
    Step::Envelope,
    Step::Pong,
    Step::Snapshot,
    Step::Record,
    Step::Restart,
    Step::Write,
    Step::Failover,
    Step::Work,
    Step::Isolation,
    Step::Calm,
];

/// Takes the steps of `input` on a group that is forming.
pub fn feed(mut input: &[u8]) {
    let mut group = Group::forming();
    for _ in 0..MAX_STEPS {
        let Some(&[step, at, low, high]) = input.split_off(..4) else { break };
        let len = usize::from(u16::from_le_bytes([low, high])) % MAX_PAYLOAD;
        let payload = input.split_off(..len.min(input.len())).unwrap_or_default();
        group.take(STEPS[usize::from(step) % STEPS.len()], usize::from(at) % MACHINES, payload);
    }
    group.finish();
}

struct Machine {
    disk: FaultyDisk,
    /// `None` once it has met a committed entry that it cannot apply, as it then exits.
    server: Option<Server>,
    fetch: Option<(Fetch, Option<usize>)>,
}

pub struct Group {
    machines: [Machine; MACHINES],
    /// Each with its sender and its recipient.
    in_flight: VecDeque<(usize, usize, Envelope)>,
}

impl Machine {
    fn restart(&mut self) {
        self.server = None;
        self.fetch = None;
        self.disk.restart(Outage::ProcessCrash);
        let persist = amber_persist::Settings {
            sync: SyncPolicy::Always,
            zero_fill: 0,
            headroom: 0,
            ..Default::default()
        };
        let config = Config {
            primary: None,
            group_timeout: Some(Duration::from_secs(1)),
            is_logging: true,
            persist,
            engine: Default::default(),
        };
        match Server::start(&self.disk, &config, Now::default()) {
            Ok(server) => self.server = Some(server),
            Err(Refusal::Unsupported { .. }) => {}
            Err(refusal) => panic!("it does not start: {refusal}"),
        }
    }
}

impl Group {
    /// The first machine has just been sent `GROUP CREATE`.
    pub fn forming() -> Self {
        // So the members have the same ids for every input.
        fastrand::seed(0);
        let machine = |_| Machine { disk: FaultyDisk::new(0), server: None, fetch: None };
        let mut group = Self { machines: std::array::from_fn(machine), in_flight: VecDeque::new() };
        group.machines.iter_mut().for_each(Machine::restart);
        let addresses = Vec::from_iter((0..MEMBERS).map(|at| address(at).to_string()));
        group.act(0, |server| server.call(&[&format!("GROUP CREATE {}", addresses.join(" "))]));
        group
    }

    /// Whatever the members have taken in is stored, applied and read back.
    pub fn finish(mut self) {
        self.take(Step::Calm, 0, &[6]);
        self.machines.iter_mut().for_each(Machine::restart);
    }

    pub fn take(&mut self, step: Step, at: usize, payload: &[u8]) {
        let count = payload.first().map_or(0, |count| count % MAX_TICKS);
        let text = || String::from_utf8_lossy(payload).into_owned();
        match step {
            Step::Envelope => {
                if let Ok(envelope) = Envelope::decode(payload) {
                    self.receive(at, envelope);
                }
            }
            Step::Pong => {
                if let Some((from, bytes)) = payload.split_first()
                    && let Ok(pong) = Pong::decode(bytes)
                {
                    self.hear(at, usize::from(*from) % MACHINES, pong);
                }
            }
            Step::Snapshot => {
                let snapshot = self.act(at, |server| snapshot_with(server, text()));
                self.machines[at].fetch = snapshot.map(|it| (Fetch::downloaded(it), None));
                (0..2).for_each(|_| self.work(at));
            }
            Step::Record => {
                self.act(at, |server| {
                    server.host.folder.keeper.keep_record(text());
                    while server.host.folder.work() {}
                });
                self.machines[at].restart();
            }
            Step::Restart => self.machines[at].restart(),
            Step::Write => {
                self.act(at, |server| {
                    server.call(&["APPEND key value"]);
                    server.commit();
                });
            }
            Step::Failover => _ = self.act(at, |server| server.call(&["FAILOVER"])),
            Step::Work if payload.is_empty() => self.work(at),
            Step::Work => {
                self.act(at, |server| (0..count).all(|_| server.host.folder.work()));
            }
            Step::Isolation => {
                (0..count).for_each(|_| self.tick(at));
                self.in_flight.retain(|(from, to, _)| ![*from, *to].contains(&at));
            }
            Step::Calm => (0..count).for_each(|_| self.pass_calm_tick()),
        }
    }

    fn act<T>(&mut self, at: usize, work: impl FnOnce(&mut Server) -> T) -> Option<T> {
        let server = self.machines[at].server.as_mut()?;
        let result = work(server);
        for (recipient, envelope) in server.host.folder.take_outgoing() {
            let to = (0..MACHINES).find(|to| address(*to) == recipient);
            self.in_flight.extend(to.map(|to| (at, to, envelope)));
        }
        if server.has_ended() {
            assert!(server.apply_error().is_some(), "it has exited");
            self.machines[at].server = None;
        }
        Some(result)
    }

    fn receive(&mut self, at: usize, envelope: Envelope) -> Option<Pong> {
        self.act(at, |server| {
            server.host.folder.with_member(|it, keeper, now| it.receive(envelope, keeper, now))
        })?
    }

    fn hear(&mut self, at: usize, from: usize, pong: Pong) {
        self.act(at, |server| {
            let folder = &mut server.host.folder;
            folder.with_member(|member, keeper, now| member.hear(address(from), pong, keeper, now));
        });
    }

    fn tick(&mut self, at: usize) {
        self.act(at, |server| {
            let folder = &mut server.host.folder;
            folder.pass(folder.member().tick_period());
            folder.with_member(Member::tick);
        });
    }

    fn pass_calm_tick(&mut self) {
        for at in 0..MACHINES {
            self.tick(at);
            self.work(at);
        }
        for _ in 0..MAX_DELIVERIES {
            let Some((from, to, envelope)) = self.in_flight.pop_front() else { break };
            let Ok(envelope) = Envelope::decode(&envelope.encode(Vec::new())) else { continue };
            if let Some(pong) = self.receive(to, envelope) {
                self.hear(from, to, pong);
            }
        }
    }

    fn work(&mut self, at: usize) {
        let is_fetching = self.machines[at].fetch.is_some();
        let load = self.act(at, |server| {
            while server.host.folder.work() {}
            if server.host.folder.has_duty() {
                server.attend();
            }
            let folder = &mut server.host.folder;
            let may_load = folder.member().has_load() && !is_fetching;
            may_load.then(|| folder.with_member(|member, keeper, _| member.next_load(keeper)))?
        });
        match load.flatten() {
            Some(Load::Reload(reload)) => {
                self.act(at, |server| Reload::run(reload, server).finish(server));
            }
            Some(Load::Fetch(source)) => {
                let source = (0..MACHINES).find(|other| address(*other) == source && *other != at);
                self.machines[at].fetch = Some((Fetch::default(), source));
            }
            None => self.advance_fetch(at),
        }
    }

    fn advance_fetch(&mut self, at: usize) {
        let Some((fetch, source)) = self.machines[at].fetch.take() else { return };
        let mut other = source.and_then(|source| self.machines[source].server.take());
        let fetch = self.act(at, |server| fetch.step(server, other.as_mut())).flatten();
        self.machines[at].fetch = fetch.filter(|it| !it.is_installed()).map(|it| (it, source));
        if let Some(source) = source {
            self.machines[source].server = other;
        }
    }

    /// An empty one for a server that has exited.
    pub fn view(&self, at: usize) -> GroupView {
        self.machines[at].server.as_ref().map(Server::view).unwrap_or_default()
    }

    fn standing(&self, at: usize) -> Option<Standing> {
        self.machines[at].server.as_ref().map(Server::standing)
    }
}

fn snapshot_with(server: &mut Server, field: String) -> Vec<u8> {
    let (data, field, mut bytes) =
        (server.engine.data(), Some((SNAPSHOT_FIELD, field)), Vec::new());
    amber_replay::write_snapshot_with_progress(&data, None, None, field, &mut bytes, &mut |_| {})
        .expect("a vector takes any number of bytes");
    bytes
}
