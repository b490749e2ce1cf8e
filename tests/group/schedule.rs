//! One schedule: what goes wrong and when, what the operator does, and what must hold at the end.

use std::collections::BTreeSet;

use amber_commands::Shutdown;
use amber_commands::group::{GroupView, Standing};
use amber_disk::Outage;
use amber_simulated::{Config, Server, address, machine_at, one_in, pick};

use crate::clock::{Micros, TIMEOUT};
use crate::connection::Connection;
use crate::flaw::Flaw;
use crate::history::{Request, Violation};
use crate::machine::{Loading, Machine, Part, Process, Task};
use crate::world::{MACHINES, World};
use crate::{Event, trace};

const MAX_FAULTS: usize = 8;
/// Once nothing goes wrong any more, the group must be whole within so long. A member whose fetches
/// have failed waits for up to half a minute.
const MAX_RECOVERY: Micros = 200 * TIMEOUT;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Fault {
    Isolation,
    Partition,
    OneWayPartition,
    /// Two members cannot reach each other, and the rest reach both.
    CutLink,
    UnreliableNetwork,
    Freeze,
    LongCommand,
    StalledDisk,
    Crash,
    CrashInDiskStep,
    PowerCut,
    PowerCutOfAll,
    DiskError,
    FullDisk,
    Shutdown,
    Wipe,
    ChangeOfMembers,
    Handover,
    Snapshot,
    /// A member is down while the others rewrite their logs and restart, so it needs a snapshot.
    LongAbsence,
    /// A new leader is cut off at once and its voters lose power, while the old one comes back.
    FailedSuccession,
}

/// An operator's commands are often refused, so they come more than once.
const FAULTS: [Fault; 25] = [
    Fault::Isolation,
    Fault::Partition,
    Fault::OneWayPartition,
    Fault::CutLink,
    Fault::UnreliableNetwork,
    Fault::Freeze,
    Fault::LongCommand,
    Fault::StalledDisk,
    Fault::Crash,
    Fault::CrashInDiskStep,
    Fault::PowerCut,
    Fault::PowerCutOfAll,
    Fault::DiskError,
    Fault::FullDisk,
    Fault::Shutdown,
    Fault::Wipe,
    Fault::ChangeOfMembers,
    Fault::ChangeOfMembers,
    Fault::ChangeOfMembers,
    Fault::ChangeOfMembers,
    Fault::Handover,
    Fault::Handover,
    Fault::Snapshot,
    Fault::LongAbsence,
    Fault::FailedSuccession,
];

/// For a machine that is in the middle of something.
const SUDDEN_FAULTS: [Fault; 8] = [
    Fault::Isolation,
    Fault::LongCommand,
    Fault::StalledDisk,
    Fault::CrashInDiskStep,
    Fault::CrashInDiskStep,
    Fault::PowerCutOfAll,
    Fault::DiskError,
    Fault::FullDisk,
];

pub(crate) struct Schedule {
    pub(crate) world: World,
    /// How many members the group is created with. They are the first machines.
    size: usize,
    /// It has been whole once.
    is_formed: bool,
    /// A disk has been wiped since it was last whole.
    is_wiped: bool,
    /// Its machines and their ids when it was last whole, unless a wipe or a command may have changed
    /// them since.
    members: Option<Vec<(usize, u64)>>,
    /// When each full disk has room again.
    full_until: [Option<Micros>; MACHINES],
}

impl Schedule {
    pub(crate) fn new(seed: u64, flaw: Option<Flaw>) -> Self {
        fastrand::seed(seed);
        let (mut world, size) = (World::new(flaw), pick(&[3, 3, 5]));
        if one_in(4) {
            write_before_group(&mut world);
        }
        (0..size).for_each(|at| world.plan(at, Task::Start, 0));
        world.events.extend((size == 5).then_some(Event::FiveMembers));
        Self {
            world,
            size,
            is_formed: false,
            is_wiped: false,
            members: None,
            full_until: [None; MACHINES],
        }
    }

    pub(crate) fn run(mut self) -> Result<BTreeSet<Event>, Violation> {
        if !one_in(8) {
            self.await_whole_group();
        }
        // Some schedules dwell on a few kinds of faults, so that those meet each other.
        let kinds = Vec::from_iter((0..pick(&[2, 4, 40])).map(|_| pick(&FAULTS)));
        for _ in 0..fastrand::usize(1..=MAX_FAULTS) {
            if one_in(2)
                && let Some(at) = self.await_transition()
            {
                self.inject(pick(&SUDDEN_FAULTS), at);
                continue;
            }
            let calm = TIMEOUT / pick(&[50, 5, 1, 1]);
            self.serve_for(fastrand::u64(..2 * calm));
            // So that the fault finds writes on their way.
            (0..fastrand::u32(..4)).for_each(|_| self.use_group());
            self.world.run_for(fastrand::u64(..TIMEOUT / pick(&[500, 50])));
            self.inject(pick(&kinds), self.any_machine(2));
        }
        self.serve_for(fastrand::u64(..pick(&[TIMEOUT / 20, 2 * TIMEOUT])));
        if one_in(2) {
            self.mend();
            self.go_on_without_minority();
        }
        self.mend();
        self.await_agreement();
        self.check_history()
    }

    /// A fault that was planned on a disk may strike even after this.
    pub(crate) fn mend(&mut self) {
        trace::step(self.world.now, 0, format_args!("everything is mended"));
        self.world.network.heal();
        for machine in &mut self.world.machines {
            machine.freeze(0);
            machine.disk.set_free_space(None);
        }
    }

    /// Whatever has happened, any majority must be enough to take a write.
    fn go_on_without_minority(&mut self) {
        let Some(mut members) = self.members.clone() else { return };
        fastrand::shuffle(&mut members);
        let majority = members.split_off((members.len() - 1) / 2);
        for (at, _) in members {
            trace::step(self.world.now, at, format_args!("is cut off for good"));
            self.world.network.isolate(at, Micros::MAX);
        }
        self.wait_for("a write by a majority", |schedule| {
            // One whose disk has failed while its log was being replaced is as good as wiped.
            let has_left = |(at, id): &(usize, u64)| ![0, *id].contains(&schedule.view(*at).own_id);
            majority.iter().any(has_left) || schedule.is_write_taken()
        });
        self.world.events.insert(Event::BareMajority);
    }

    pub(crate) fn is_write_taken(&mut self) -> bool {
        let leader = fastrand::choice(Vec::from_iter(self.world.leaders()));
        leader.is_some_and(|leader| self.world.write_and_wait(leader, TIMEOUT / 2))
    }

    /// Time passes until `condition` holds, which it must in the end.
    pub(crate) fn wait_for(&mut self, what: &str, condition: impl Fn(&mut Self) -> bool) {
        let deadline = self.world.now + MAX_RECOVERY;
        while !condition(self) {
            assert!(self.world.now < deadline, "there is never {what}: {}", self.describe());
            self.world.run_for(TIMEOUT / 10);
            self.look_after_group();
        }
    }

    fn describe(&self) -> String {
        let servers = self.world.machines.iter().filter_map(Machine::server);
        servers.map(|server| format!("\n{:?}, {:x?}", server.standing(), server.view())).collect()
    }

    /// Returns its leader.
    pub(crate) fn await_whole_group(&mut self) -> usize {
        self.wait_for("a whole group", |schedule| schedule.whole_group().is_some());
        self.world.leaders().next().expect("a whole group has one")
    }

    /// Waits until no client waits, and every member has applied all entries.
    pub(crate) fn await_agreement(&mut self) {
        self.wait_for("a whole group at rest", |schedule| schedule.members_at_rest().is_some());
        let digests =
            self.members_at_rest().into_iter().flatten().map(|at| {
                self.world.act(at, |process| process.server.engine.data().store.digest(0))
            });
        assert_eq!(BTreeSet::from_iter(digests).len(), 1, "the members' data differs");
    }

    fn members_at_rest(&mut self) -> Option<Vec<usize>> {
        let (leader, view) = self.whole_group()?;
        let members = Vec::from_iter(view.members.iter().map(|it| machine_at(&it.address)));
        // It may just have removed a key that has expired.
        let Server { engine, host, .. } = &mut self.world.machines[leader].process.as_mut()?.server;
        let is_at_rest = engine.effects().pending() == 0
            && !host.folder.keeper.has_uncommitted_effects()
            && self.world.connections().all(Connection::is_idle)
            && members.iter().all(|at| self.view(*at).applied_index == view.last_index);
        is_at_rest.then_some(members)
    }

    /// Ends the history with a write and a read, and judges it.
    pub(crate) fn check_history(mut self) -> Result<BTreeSet<Event>, Violation> {
        self.wait_for("a leader that serves", |Self { world, .. }| {
            let Some(leader) = world.leaders().next() else { return false };
            let is_written = world.write_and_wait(leader, TIMEOUT);
            world.request(leader, Request::whole_read());
            is_written && world.history.ends_with_data()
        });
        let World { mut events, history, acknowledged_writes, .. } = self.world;
        events.extend((acknowledged_writes >= 20).then_some(Event::TwentyWrites));
        history.check().map(|()| events)
    }

    /// Time passes, while clients make requests.
    pub(crate) fn serve_for(&mut self, span: Micros) {
        let end = self.world.now + span;
        while self.world.now < end {
            self.world.run_for(fastrand::u64(..TIMEOUT / 6).min(end - self.world.now));
            self.look_after_group();
            self.use_group();
        }
    }

    fn use_group(&mut self) {
        let at = self.any_machine(4);
        if self.world.machines[at].is_held(Part::Data, self.world.now) {
            return;
        }
        let is_leader = self.world.leaders().any(|leader| leader == at);
        match fastrand::u32(..10) < if is_leader { 7 } else { 1 } {
            true => self.world.write(at),
            false => self.world.request(at, Request::any_read()),
        }
    }

    /// A leader, except for one time in `odds`.
    fn any_machine(&self, odds: u32) -> usize {
        let leader = fastrand::choice(Vec::from_iter(self.world.leaders()));
        let in_use = Vec::from_iter(self.in_use());
        leader.filter(|_| !one_in(odds)).unwrap_or_else(|| pick(&in_use))
    }

    /// The machines that run, or are about to.
    fn in_use(&self) -> impl Iterator<Item = usize> {
        (0..MACHINES).filter(|at| !self.world.machines[*at].planned.is_empty())
    }
}

/// The operator.
impl Schedule {
    pub(crate) fn view(&self, at: usize) -> GroupView {
        self.world.machines[at].server().map(Server::view).unwrap_or_default()
    }

    fn look_after_group(&mut self) {
        for (machine, until) in self.world.machines.iter().zip(&mut self.full_until) {
            if until.take_if(|until| *until <= self.world.now).is_some() {
                machine.disk.set_free_space(None);
            }
        }
        if self.members.is_none()
            && let Some((_, view)) = self.whole_group()
        {
            self.members =
                Some(view.members.iter().map(|it| (machine_at(&it.address), it.id)).collect());
            self.world.events.extend(self.is_wiped.then_some(Event::Rejoin));
            self.is_formed = true;
            self.is_wiped = false;
        }
        if !self.is_formed && self.view(0).id.is_none() && !self.is_operating() {
            let addresses = Vec::from_iter((0..self.size).map(|at| address(at).to_string()));
            self.world.operate(0, format!("GROUP CREATE {}", addresses.join(" ")));
        }
    }

    fn is_operating(&self) -> bool {
        self.world.connections().any(|it| it.call.is_none() && !it.is_idle())
    }

    /// The leader and its view, if every member runs and has a vote, and has stored that all do.
    fn whole_group(&self) -> Option<(usize, GroupView)> {
        let leader = self.world.leaders().next()?;
        let view = self.view(leader);
        let seats = |view: &GroupView| {
            Vec::from_iter(view.members.iter().map(|member| (member.id, member.is_voter)))
        };
        let is_whole = view.members.iter().all(|member| {
            let Some(server) = self.world.machines[machine_at(&member.address)].server() else {
                return false;
            };
            let own = server.view();
            member.is_voter
                && matches!(server.standing(), Standing::Leading | Standing::Following)
                && (own.own_id, own.term, own.has_quorum) == (member.id, view.term, true)
                && seats(&own) == seats(&view)
                && server.host.folder.keeper.is_settled()
        });
        let may_change = view.commit_index < view.last_index || self.is_operating();
        (is_whole && !may_change).then_some((leader, view))
    }

    fn change_members(&mut self) {
        let Some(leader) = self.world.leaders().next() else { return };
        let view = self.view(leader);
        let is_member = |at: &usize| view.members.iter().any(|it| it.address == address(*at));
        let at = fastrand::usize(..MACHINES);
        if !is_member(&at) {
            if self.world.machines[at].planned.is_empty() {
                self.world.plan(at, Task::Start, 0);
            }
            self.world.operate(leader, format!("GROUP ADD {}", address(at)));
        } else if !self.is_wiped && self.lagging(&view).all(|lagging| lagging == at) {
            self.world.operate(leader, format!("GROUP REMOVE {}", address(at)));
        }
        self.members = None;
    }

    /// The members that are down or may need a snapshot. A disk error can cost them their id.
    fn lagging(&self, leaders: &GroupView) -> impl Iterator<Item = usize> {
        let members = leaders.members.iter();
        let lagging = members.filter(|member| {
            let own = self.view(machine_at(&member.address));
            own.own_id != member.id || member.synced_index < leaders.commit_index
        });
        lagging.map(|member| machine_at(&member.address))
    }
}

/// The faults.
impl Schedule {
    /// Returns a machine that is in the middle of something, if one soon is.
    fn await_transition(&mut self) -> Option<usize> {
        let is_under_way = pick::<fn(&Process) -> bool>(&[
            |process| process.loading.is_some(),
            |process| matches!(&process.loading, Some(Loading::Fetching { fetch, .. }) if fetch.is_staged()),
            |process| !process.server.host.folder.keeper.is_settled(),
            |process| process.server.host.folder.keeper.is_busy(),
            |process| process.server.standing() == Standing::HandingOver,
        ]);
        let find = |world: &World| {
            world.machines.iter().position(|it| it.process.as_ref().is_some_and(is_under_way))
        };
        for _ in 0..10 {
            if self.world.run_until(TIMEOUT / 6, |world| find(world).is_some()) {
                self.world.events.insert(Event::FaultInTransition);
                return find(&self.world);
            }
            self.look_after_group();
            self.use_group();
        }
        None
    }

    pub(crate) fn inject(&mut self, fault: Fault, at: usize) {
        let other = self.any_machine(1);
        let span = fastrand::u64(..pick(&[TIMEOUT / 2, 2 * TIMEOUT, 4 * TIMEOUT]));
        let until = self.world.now + span;
        let steps = fastrand::u64(..pick(&[10, 50]));
        trace::step(self.world.now, at, format_args!("{fault:?}, for {} ms", span / 1000));
        let World { machines, network, .. } = &mut self.world;
        match fault {
            Fault::Isolation => network.isolate(at, until),
            Fault::Partition | Fault::OneWayPartition => {
                let sides: [bool; MACHINES] = std::array::from_fn(|_| fastrand::bool());
                for from in (0..MACHINES).filter(|from| sides[*from]) {
                    for to in (0..MACHINES).filter(|to| !sides[*to]) {
                        match fault {
                            Fault::Partition => network.cut_both_ways(from, to, until),
                            _ => network.cut(from, to, until),
                        }
                    }
                }
            }
            Fault::CutLink => network.cut_both_ways(at, other, until),
            Fault::UnreliableNetwork => network.make_unreliable(until + 2 * TIMEOUT),
            Fault::Freeze => machines[at].freeze(until),
            Fault::LongCommand => machines[at].hold(Part::Data, until),
            Fault::StalledDisk => machines[at].hold(Part::Disk, until),
            Fault::Crash => self.world.end(at, Outage::ProcessCrash, span),
            Fault::CrashInDiskStep => machines[at].disk.crash_after(steps),
            Fault::PowerCut => self.world.end(at, Outage::PowerCut, span),
            Fault::PowerCutOfAll => {
                for at in Vec::from_iter(self.in_use()) {
                    self.world.end(at, Outage::PowerCut, fastrand::u64(..=span / 2));
                }
                self.world.events.insert(Event::PowerCutOfAll);
            }
            Fault::DiskError => machines[at].disk.fail_after(steps),
            Fault::FullDisk => {
                machines[at].disk.set_free_space(Some(fastrand::usize(..400)));
                self.full_until[at] = Some(until + TIMEOUT);
            }
            Fault::Shutdown => {
                self.world.act(at, |process| {
                    process.server.hold(|engine, host| {
                        _ = engine.core().shut_down_in_order(Shutdown::default(), host);
                    });
                });
            }
            Fault::Wipe => self.wipe_minority(span),
            Fault::ChangeOfMembers => self.change_members(),
            Fault::Handover => {
                let to = format!("FAILOVER TO host {} TIMEOUT 300", address(other).port);
                let command = pick(&["FAILOVER", "SENTINEL FAILOVER main", &to]);
                self.world.operate(self.any_machine(8), command.into());
            }
            Fault::Snapshot => {
                let command = pick(&["BGREWRITEAOF", "BGREWRITEAOF", "BGSAVE", "SAVE"]);
                self.world.operate(at, command.into());
            }
            Fault::LongAbsence => self.leave_behind(other),
            Fault::FailedSuccession => self.fail_succession(),
        }
    }

    fn wipe_minority(&mut self, downtime: Micros) {
        // The last writes reach everyone.
        self.world.run_for(TIMEOUT / 10);
        let is_safe = |(_, view): &(_, GroupView)| self.lagging(view).next().is_none();
        let Some((_, view)) = self.whole_group().filter(is_safe) else { return };
        self.members = None;
        for _ in 0..(view.members.len() - 1) / 2 {
            let at = self.any_machine(2);
            self.world.end(at, Outage::PowerCut, downtime / 2);
            self.world.machines[at].wipe();
            self.is_wiped = true;
        }
    }

    fn leave_behind(&mut self, absent: usize) {
        let others = Vec::from_iter(self.in_use().filter(|at| *at != absent));
        self.world.end(absent, Outage::ProcessCrash, TIMEOUT);
        self.serve_for(TIMEOUT / 3);
        others.iter().for_each(|at| self.world.operate(*at, "BGREWRITEAOF".into()));
        self.serve_for(TIMEOUT / 3);
        others.iter().for_each(|at| self.world.end(*at, Outage::ProcessCrash, 0));
        self.serve_for(TIMEOUT);
    }

    fn fail_succession(&mut self) {
        let Some(old) = self.world.leaders().next() else { return };
        let (term, far) = (self.view(old).term, self.world.now + 4 * TIMEOUT);
        self.world.machines[old].freeze(far);
        self.world.network.isolate(old, far);
        self.world.run_for(TIMEOUT * 3 / 4);
        let is_elected = |server: &Server| {
            let view = server.view();
            view.term > term && view.myself().is_some_and(|myself| myself.is_leader)
        };
        let elected = |world: &World| {
            world.machines.iter().position(|it| it.server().is_some_and(is_elected))
        };
        self.world.run_until(TIMEOUT, |world| elected(world).is_some());
        let Some(new) = elected(&self.world) else { return };
        self.world.events.insert(Event::FailedSuccession);
        self.world.network.isolate(old, 0);
        self.world.network.isolate(new, far);
        for voter in Vec::from_iter(self.in_use().filter(|at| ![old, new].contains(at))) {
            self.world.end(voter, Outage::PowerCut, 0);
        }
        self.world.machines[old].freeze(0);
        // It is cut off again before it can tell anyone that the write is committed.
        _ = (0..5).any(|_| self.world.write_and_wait(old, TIMEOUT / 5));
        self.world.network.isolate(new, 0);
        self.world.network.isolate(old, far);
    }
}

/// The first machine has been a lone server, and the group begins with its data.
fn write_before_group(world: &mut World) {
    let Machine { disk, config, clock, .. } = &world.machines[0];
    let config = Config { group_timeout: None, ..config.clone() };
    let mut server = Server::start(disk, &config, clock.read(0)).expect("it starts");
    let request = world.history.any_write();
    let call = world.history.call(&request, true);
    let reply = server.call(&Vec::from_iter(request.commands.iter().map(String::as_str)));
    server.commit();
    while server.host.folder.work() {}
    world.history.answer(call, &reply.expect("it answers"));
    world.machines[0].end(Outage::ProcessCrash, 0);
}
