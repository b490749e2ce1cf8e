//! The machines, the network and the clients, and whose turn is next. It stands in for the threads
//! and sockets of `server/src/group`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use amber_commands::group::Standing;
use amber_disk::Outage;
use amber_group::{Envelope, Load, Member, Pong};
use amber_resp::client::Value;
use amber_simulated::{Fetch, Reload, Server, Thread, address, machine_at, one_in, pick};
use amber_time::Uptime;

use crate::Event;
use crate::clock::{MILLISECOND, Micros, TIMEOUT};
use crate::connection::{Connection, News};
use crate::flaw::Flaw;
use crate::history::{History, Outcome, Request};
use crate::machine::{Loading, Machine, Part, Process, Task};
use crate::network::{Content, Network, Packet};
use crate::trace;

pub(crate) const MACHINES: usize = 5;
/// Clients make no more connections to one server, as the checker's work grows with their number.
const MAX_CONNECTIONS: usize = 4;
const TEND_PERIOD: Micros = 100 * MILLISECOND;

enum Turn {
    /// It is void if the process has ended since.
    Task {
        task: Task,
        life: u64,
    },
    Arrival(Packet),
}

pub(crate) struct World {
    pub(crate) now: Micros,
    pub(crate) machines: [Machine; MACHINES],
    pub(crate) network: Network,
    pub(crate) history: History,
    pub(crate) events: BTreeSet<Event>,
    pub(crate) acknowledged_writes: u64,
    /// By when they are due and by their number, each with its machine.
    turns: BTreeMap<(Micros, u64), (usize, Turn)>,
    last_number: u64,
    /// How long a task that has been woken may take to run.
    task_latency: Micros,
    /// Who has served in each term.
    leaders: BTreeMap<u64, u64>,
    flaw: Option<Flaw>,
}

/// Time.
impl World {
    pub(crate) fn new(flaw: Option<Flaw>) -> Self {
        Self {
            now: 0,
            machines: std::array::from_fn(|_| Machine::any()),
            network: Network::new(TIMEOUT / pick(&[1000, 200, 40])),
            history: History::default(),
            events: BTreeSet::new(),
            acknowledged_writes: 0,
            turns: BTreeMap::new(),
            last_number: 0,
            task_latency: TIMEOUT / pick(&[5000, 500, 100]),
            leaders: BTreeMap::new(),
            flaw,
        }
    }

    pub(crate) fn run_for(&mut self, span: Micros) {
        self.run_until(span, |_| false);
    }

    /// Tells whether `condition` has come true within `span`. It is asked after every turn.
    pub(crate) fn run_until(&mut self, span: Micros, condition: impl Fn(&Self) -> bool) -> bool {
        let end = self.now + span;
        while let Some(next) = self.turns.first_entry().filter(|next| next.key().0 <= end) {
            let ((due, _), (at, turn)) = next.remove_entry();
            self.now = self.now.max(due);
            self.take_turn(at, turn);
            if condition(self) {
                return true;
            }
        }
        self.now = self.now.max(end);
        false
    }

    fn draw_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    fn add_turn(&mut self, due: Micros, at: usize, turn: Turn) {
        let number = self.draw_number();
        self.turns.insert((due, number), (at, turn));
    }

    pub(crate) fn plan(&mut self, at: usize, task: Task, delay: Micros) {
        let Machine { planned, life, .. } = &mut self.machines[at];
        if !planned.contains(&task) {
            planned.push(task);
            let turn = Turn::Task { task, life: *life };
            self.add_turn(self.now + delay, at, turn);
        }
    }

    fn take_turn(&mut self, at: usize, turn: Turn) {
        let machine = &mut self.machines[at];
        let part = match turn {
            Turn::Task { life, .. } if life != machine.life => return,
            Turn::Task { task, .. } => task.part(),
            Turn::Arrival(_) => Part::Group,
        };
        // It may be let go early, and what has waited then runs in any order.
        if machine.is_held(part, self.now) {
            let due = machine.held_until[part as usize].min(self.now + TIMEOUT / 4);
            return self.add_turn(due + fastrand::u64(..10 * MILLISECOND), at, turn);
        }
        match turn {
            Turn::Task { task, .. } => {
                machine.planned.retain(|planned| *planned != task);
                self.run_task(at, task);
            }
            Turn::Arrival(packet) => self.receive(at, packet),
        }
    }
}

/// The servers.
impl World {
    /// The machines whose servers take themselves for the leader.
    pub(crate) fn leaders(&self) -> impl Iterator<Item = usize> {
        let leads = |server: &Server| server.standing().leads();
        (0..MACHINES).filter(move |at| self.machines[*at].server().is_some_and(leads))
    }

    /// The process ends, and is started again after `downtime`.
    pub(crate) fn end(&mut self, at: usize, outage: Outage, downtime: Micros) {
        trace::step(self.now, at, format_args!("{outage:?}"));
        let mut connections = self.machines[at].process.iter().flat_map(|it| &it.connections);
        if connections.any(|connection| !connection.is_idle()) {
            self.events.insert(Event::UnknownOutcome);
        }
        self.machines[at].end(outage, self.now);
        self.plan(at, Task::Start, downtime);
    }

    /// Has a running server do `work` now, and starts whatever that brings about.
    pub(crate) fn act<T>(&mut self, at: usize, work: impl FnOnce(&mut Process) -> T) -> Option<T> {
        let process = self.enter(at)?;
        let result = work(process);
        self.follow_up(at);
        Some(result)
    }

    fn enter(&mut self, at: usize) -> Option<&mut Process> {
        trace::enter(self.now, at);
        let Machine { process, clock, .. } = &mut self.machines[at];
        let process = process.as_mut()?;
        process.server.host.folder.now = clock.read(self.now);
        Some(process)
    }

    fn run_task(&mut self, at: usize, task: Task) {
        match task {
            Task::Start => self.start(at),
            Task::Tick => {
                let Machine { clock, process, .. } = &self.machines[at];
                let folder = &process.as_ref().expect("it runs").server.host.folder;
                self.plan(at, task, clock.true_span(folder.member().tick_period()));
                self.act(at, |process| process.server.host.folder.with_member(Member::tick));
            }
            Task::Tend => {
                self.plan(at, task, TEND_PERIOD);
                self.act(at, |process| tend(&mut process.server));
            }
            Task::Attend => self.attend(at),
            Task::Commit => _ = self.act(at, |process| process.server.commit()),
            Task::Load => self.load(at),
            Task::Job(thread) => {
                self.act(at, |process| process.server.host.folder.advance_job(thread));
            }
        }
    }

    fn start(&mut self, at: usize) {
        trace::step(self.now, at, format_args!("starts"));
        if !self.machines[at].start(self.flaw, self.now) {
            return self.end(at, Outage::ProcessCrash, TIMEOUT / 2);
        }
        self.plan(at, Task::Tick, 0);
        self.plan(at, Task::Tend, 0);
        self.follow_up(at);
    }

    fn attend(&mut self, at: usize) {
        let began_to_serve = self.act(at, |Process { server, .. }| {
            let has_led = server.standing().leads();
            server.attend();
            (!has_led && server.standing().leads()).then(|| server.view())
        });
        let Some(view) = began_to_serve.flatten() else { return };
        let leader = *self.leaders.entry(view.term).or_insert(view.own_id);
        assert_eq!(leader, view.own_id, "term {} has two leaders", view.term);
        self.events.extend((self.leaders.len() > 1).then_some(Event::Failover));
        self.events.extend((self.leaders.len() > 3).then_some(Event::ThreeFailovers));
        // The sooner it acknowledges a write, the likelier an old leader is to hide that.
        self.write(at);
    }

    fn load(&mut self, at: usize) {
        let Some(process) = self.enter(at) else { return };
        let server = &mut process.server;
        let next = match process.loading.take() {
            None => match server.host.folder.with_member(|it, keeper, _| it.next_load(keeper)) {
                Some(Load::Reload(reload)) => Some(Loading::Due(reload)),
                Some(Load::Fetch(source)) => {
                    let source = machine_at(&source);
                    let source_life = self.machines[source].life;
                    Some(Loading::Fetching { fetch: Fetch::default(), source, source_life })
                }
                None => None,
            },
            Some(Loading::Due(reload)) => Some(Loading::Reloaded(Reload::run(reload, server))),
            Some(Loading::Reloaded(reload)) => {
                let is_resumed = reload.finish(server);
                self.events.extend(is_resumed.then_some(Event::Reload));
                None
            }
            Some(Loading::Fetching { fetch, source, source_life }) => {
                let fetch = self.fetch(at, fetch, source, source_life);
                fetch.map(|fetch| Loading::Fetching { fetch, source, source_life })
            }
        };
        if let Some(process) = &mut self.machines[at].process {
            process.loading = next;
        }
        self.follow_up(at);
    }

    /// Takes its next step, and returns it unless it is over.
    fn fetch(&mut self, at: usize, fetch: Fetch, source: usize, life: u64) -> Option<Fetch> {
        let is_cut = |from, to| self.network.is_cut(from, to, self.now);
        let is_reached = !is_cut(at, source)
            && !is_cut(source, at)
            && self.machines[source].life == life
            && !self.machines[source].is_held(Part::Group, self.now);
        self.enter(source);
        trace::enter(self.now, at);
        let [machine, other] = self.machines.get_disjoint_mut([at, source]).expect("they differ");
        let server = &mut machine.process.as_mut().expect("it runs").server;
        let was_member = server.view().id.is_some();
        let other = other.process.as_mut().filter(|_| is_reached);
        let fetch = fetch.step(server, other.map(|process| &mut process.server));
        self.follow_up(source);
        if fetch.as_ref().is_some_and(Fetch::is_installed) && was_member {
            self.events.insert(Event::FetchByMember);
        }
        fetch.filter(|fetch| !fetch.is_installed())
    }

    /// Does what the server's wake-ups would, after it has had a turn.
    fn follow_up(&mut self, at: usize) {
        let has_acknowledged = self.poll_connections(at);
        let Machine { process: Some(process), clock, life, disk_latency, .. } =
            &mut self.machines[at]
        else {
            return;
        };
        let Process { server, loading, .. } = process;
        // If a command has waited, then so has everyone.
        self.now += clock.true_span(server.host.folder.now.uptime - clock.read(self.now).uptime);
        if server.has_ended() {
            assert!(server.apply_error().is_none(), "{:?}", server.apply_error());
            let outage = pick(&[Outage::ProcessCrash, Outage::PowerCut]);
            return self.end(at, outage, fastrand::u64(..TIMEOUT));
        }
        let (folder, life, disk_latency) = (&mut server.host.folder, *life, *disk_latency);
        let outgoing = folder.take_outgoing();
        let has_load = loading.is_some() || folder.member().has_load();
        let tasks = [
            (folder.has_duty(), Task::Attend, self.task_latency),
            (server.engine.effects().pending() > 0, Task::Commit, self.task_latency),
            (has_load, Task::Load, TIMEOUT / 25),
        ];
        let jobs = Thread::ALL.map(|thread| {
            let is_woken = match thread {
                Thread::Serving => folder.keeper.has_queued() && one_in(4),
                Thread::Chores => folder.keeper.has_chores(),
                Thread::Inspections => folder.keeper.is_look_urgent(),
                Thread::Log | Thread::Children => true,
            };
            let has_job = folder.has_job(thread) || (is_woken && folder.take_job(thread));
            let latency = if thread < Thread::Chores { disk_latency } else { TIMEOUT / 20 };
            (has_job, Task::Job(thread), latency)
        });
        for (_, task, latency) in tasks.into_iter().chain(jobs).filter(|(is_due, ..)| *is_due) {
            self.plan(at, task, fastrand::u64(..=latency));
        }
        for (address, envelope) in outgoing {
            self.send(
                at,
                machine_at(&address),
                Content::Envelope(envelope.encode(Vec::new()), life),
            );
        }
        if has_acknowledged {
            // Even one that is frozen may wake for just this.
            let others = Vec::from_iter(self.leaders().filter(|other| *other != at));
            self.events.extend(others.first().map(|_| Event::ReadOfOldLeader));
            others.into_iter().for_each(|other| self.request(other, Request::whole_read()));
        }
    }
}

/// The network.
impl World {
    fn send(&mut self, from: usize, to: usize, content: Content) {
        for due in self.network.arrivals(self.now) {
            self.add_turn(due, to, Turn::Arrival(Packet { from, content: content.clone() }));
        }
    }

    fn receive(&mut self, at: usize, Packet { from, content }: Packet) {
        if self.network.is_cut(from, at, self.now) {
            return;
        }
        let own_life = self.machines[at].life;
        match content {
            Content::Envelope(bytes, life) => {
                let envelope = Envelope::decode(&bytes).expect("a member's message is sound");
                let number = self.draw_number();
                let answer = self.act(at, |Process { server, .. }| {
                    let folder = &mut server.host.folder;
                    folder.with_member(|member, keeper, now| member.receive(envelope, keeper, now))
                });
                match answer {
                    Some(Some(pong)) => {
                        let bytes = pong.encode(Vec::new());
                        self.send(at, from, Content::Pong { bytes, life, number });
                    }
                    None if one_in(4) => self.send(at, from, Content::Refusal { life }),
                    _ => {}
                }
            }
            Content::Pong { bytes, life, number } if life == own_life => {
                let pong = Pong::decode(&bytes).expect("a member's answer is sound");
                self.act(at, |Process { server, last_pongs, .. }| {
                    if last_pongs[from] < number {
                        last_pongs[from] = number;
                        server.host.folder.with_member(|member, keeper, now| {
                            member.hear(address(from), pong, keeper, now);
                        });
                    }
                });
            }
            Content::Refusal { life } if life == own_life => {
                self.act(at, |Process { server, .. }| {
                    server.host.folder.with_member(|member, _, _| {
                        member.note_unreachable(address(from), "it is down".into());
                    });
                });
            }
            Content::Pong { .. } | Content::Refusal { .. } => {}
        }
    }
}

/// The clients.
impl World {
    pub(crate) fn write(&mut self, at: usize) {
        let request = self.history.any_write();
        self.request(at, request);
    }

    /// Tells whether some write is acknowledged within `span`.
    pub(crate) fn write_and_wait(&mut self, at: usize, span: Micros) -> bool {
        let before = self.acknowledged_writes;
        self.write(at);
        self.run_until(span, |world| world.acknowledged_writes > before)
    }

    pub(crate) fn connections(&self) -> impl Iterator<Item = &Connection> {
        self.machines.iter().flat_map(|machine| &machine.process).flat_map(|it| &it.connections)
    }

    /// It is not made if the server is down, or all its connections wait.
    pub(crate) fn request(&mut self, at: usize, request: Request) {
        let Some(place) = self.idle_connection(at) else { return };
        let Some(process) = &mut self.machines[at].process else { return };
        let connection = &mut process.connections[place];
        let call = self.history.call(&request, connection.is_to_leader);
        trace::step(self.now, at, format_args!("{call:?}: {:.60}", request.commands.join("; ")));
        connection.send(request.commands, Some(call));
        self.follow_up(at);
    }

    /// An operator's command, which has a connection of its own.
    pub(crate) fn operate(&mut self, at: usize, command: String) {
        trace::step(self.now, at, format_args!("{command}"));
        self.act(at, |Process { server, connections, .. }| {
            let mut connection = Connection::open(server);
            connection.send(vec![command], None);
            connections.push(connection);
        });
    }

    fn idle_connection(&mut self, at: usize) -> Option<usize> {
        let Process { server, connections, .. } = self.enter(at)?;
        // One that was made to a follower would never count as a leader's.
        let leads = server.standing().leads();
        connections
            .retain_mut(|it| !it.is_idle() || (it.is_open(server) && (it.is_to_leader || !leads)));
        if !connections.iter().any(Connection::is_idle) && connections.len() < MAX_CONNECTIONS {
            connections.push(Connection::open(server));
        }
        connections.iter().position(Connection::is_idle)
    }

    /// Tells whether a write was acknowledged.
    fn poll_connections(&mut self, at: usize) -> bool {
        let Some(Process { server, connections, .. }) = &mut self.machines[at].process else {
            return false;
        };
        let before = self.acknowledged_writes;
        connections.retain_mut(|connection| {
            if connection.is_idle() {
                return true;
            }
            let folder = &mut server.host.folder;
            let mut secured = None;
            match self.flaw {
                Some(Flaw::NoLease) => folder.lease_end = Uptime::START + Duration::MAX,
                Some(Flaw::NoMajority) => secured = folder.keeper.progress().durable,
                _ => {}
            }
            let secured = secured.unwrap_or_else(|| server.secured());
            let reply = match connection.poll(server, secured) {
                News::None => return true,
                News::Reply(reply) => reply,
                News::Closed => {
                    trace::step(self.now, at, format_args!("{:?} is closed", connection.call));
                    self.events.insert(Event::UnknownOutcome);
                    return false;
                }
            };
            trace::step(self.now, at, format_args!("{:?} has {reply:?}", connection.call));
            match connection.call.map(|call| self.history.answer(call, &reply)) {
                Some(Outcome::Written) => self.acknowledged_writes += 1,
                Some(Outcome::ReadWithLag) if server.standing() == Standing::Following => {
                    self.events.insert(Event::ReadOfFollower);
                }
                None if !matches!(reply, Value::Error(_)) => {
                    self.events.extend(Event::of_success(&connection.last_command));
                }
                _ => {}
            }
            true
        });
        self.acknowledged_writes > before
    }
}

fn tend(server: &mut Server) {
    server.tick(Duration::ZERO);
    server.hold(|engine, host| {
        engine.expire_some(host);
        if engine.has_log_waiters() {
            engine.log_synced(host);
        }
    });
    // These threads also look for work by the clock.
    server.host.folder.take_job(Thread::Chores);
    server.host.folder.take_job(Thread::Inspections);
}
