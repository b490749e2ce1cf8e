//! A server's data folder: the real keeper and member. It stands in for the driver in
//! `server/src/persistence`, and for its threads.

use std::time::Duration;
use std::{io, mem};

use amber_aof::BaseLabel;
use amber_commands::{Address, EngineData, Synced};
use amber_disk::FaultyDisk;
use amber_group::{Duty, Envelope, Member, MemberRuntime, SnapshotPoint};
use amber_persist::{
    Dataset, DiskJob, Done, FitnessFile, Keeper, Mode, Order, Runtime, ServedData, SnapshotError,
    Taken,
};
use amber_replay::Replayer;
use amber_resp::{EffectOffset, Identity, Position};
use amber_time::{Now, Uptime};

/// A command that waits for so many jobs or ticks would wait for ever.
const MAX_WAIT: usize = 10_000;
const TICK: Duration = Duration::from_millis(25);

/// Each has at most one job out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Thread {
    Log,
    /// One that has other work, and writes or syncs where that is quicker than waking the log's.
    Serving,
    Chores,
    Inspections,
    Children,
}

impl Thread {
    pub const ALL: [Self; 5] =
        [Self::Log, Self::Serving, Self::Chores, Self::Inspections, Self::Children];
}

enum Job {
    Taken(Box<DiskJob>),
    Done(Box<Done>),
    /// It has written its file at the fork.
    Child(Order, u32, Result<(), SnapshotError>),
}

pub struct Folder {
    pub keeper: Keeper,
    pub now: Now,
    pub lease_end: Uptime,
    member: Option<Member>,
    outgoing: Vec<(Address, Envelope)>,
    /// It never closes again.
    gate: EffectOffset,
    fitness: FitnessFile,
    disk: FaultyDisk,
    /// By thread.
    jobs: [Option<Job>; Thread::ALL.len()],
    /// Those that nobody waits for yet.
    children: Vec<Job>,
    has_exited: bool,
}

impl Folder {
    pub(crate) fn new(
        keeper: Keeper,
        member: Option<Member>,
        fitness: FitnessFile,
        disk: FaultyDisk,
        now: Now,
    ) -> Self {
        Self {
            keeper,
            now,
            lease_end: Uptime::START,
            member,
            outgoing: Vec::new(),
            gate: EffectOffset::START,
            fitness,
            disk,
            jobs: Default::default(),
            children: Vec::new(),
            has_exited: false,
        }
    }

    pub fn with<'a>(&'a mut self, data: EngineData<'a>) -> FolderWithData<'a> {
        FolderWithData { folder: self, data: Data(data) }
    }

    /// A process that has ended still runs to the end of its command, but waits for nothing.
    pub fn has_ended(&self) -> bool {
        self.has_exited || self.disk.has_crashed()
    }

    pub(crate) fn exit(&mut self) {
        self.has_exited = true;
    }

    pub fn pass(&mut self, time: Duration) {
        self.now = self.now.moved_to(self.now.uptime + time);
    }

    pub fn synced(&self) -> Synced {
        match (self.keeper.progress().durable, self.keeper.mode()) {
            (Some(offset), _) => Synced::UpTo(offset),
            (None, Mode::Off) => Synced::LogIsOff,
            (None, _) => Synced::Nothing,
        }
    }

    /// How far replies may go.
    pub(crate) fn secured(&self) -> EffectOffset {
        self.gate.max(self.keeper.progress().released)
    }

    pub fn member(&self) -> &Member {
        self.member.as_ref().expect("the server has group-name")
    }

    pub fn with_member<T>(
        &mut self,
        change: impl FnOnce(&mut Member, &mut Keeper, Uptime) -> T,
    ) -> T {
        let member = self.member.as_mut().expect("the server has group-name");
        let result = change(member, &mut self.keeper, self.now.uptime);
        self.publish();
        result
    }

    pub fn has_duty(&self) -> bool {
        self.member().has_duty(&self.keeper, self.now.uptime)
    }

    pub fn take_outgoing(&mut self) -> Vec<(Address, Envelope)> {
        mem::take(&mut self.outgoing)
    }

    /// What follows every change, before the keeper's lock is let go.
    fn publish(&mut self) {
        if let Some(member) = &mut self.member {
            member.settle(&mut self.keeper, self.now.uptime);
            self.lease_end = member.lease_end().unwrap_or(Uptime::START);
            self.outgoing.append(&mut member.take_outgoing());
            self.gate = self.secured();
        }
    }

    pub fn has_job(&self, thread: Thread) -> bool {
        self.jobs[thread as usize].is_some()
    }

    /// Has an idle thread look for a job, and tells whether it has one.
    pub fn take_job(&mut self, thread: Thread) -> bool {
        let (keeper, now) = (&mut self.keeper, self.now);
        let taken = |job: Option<DiskJob>| job.map(|job| Job::Taken(job.into()));
        let job = &mut self.jobs[thread as usize];
        if job.is_none() {
            *job = match thread {
                Thread::Log => taken(keeper.next_log_job(now)),
                Thread::Serving => taken(keeper.next_write(now).or_else(|| keeper.next_sync(now))),
                Thread::Chores => taken(keeper.next_chore(now)),
                Thread::Inspections => taken(keeper.next_inspection(now)),
                Thread::Children => self.children.pop(),
            };
        }
        job.is_some()
    }

    /// Does the I/O of the thread's job, or else tells the keeper of it.
    pub fn advance_job(&mut self, thread: Thread) {
        match self.jobs[thread as usize].take() {
            None => return,
            Some(Job::Taken(job)) => {
                self.jobs[thread as usize] = Some(Job::Done(job.run().into()));
                return;
            }
            Some(Job::Done(done)) => {
                self.has_exited |= self.keeper.finish(*done, self.now).is_err()
            }
            Some(Job::Child(order, id, result)) => {
                self.keeper.snapshot_written(&order, id, result, self.now);
            }
        }
        if !self.has_exited {
            self.publish();
        }
    }

    /// Does one whole job, or reports a child. Tells whether there was any.
    pub fn work(&mut self) -> bool {
        let Some(thread) = Thread::ALL.into_iter().find(|thread| self.take_job(*thread)) else {
            return false;
        };
        while self.has_job(thread) {
            self.advance_job(thread);
        }
        true
    }

    fn keep_fitness(&mut self, data: &EngineData<'_>) {
        if let Some(record) = data.fitness_record() {
            self.fitness.keep(record.to_string(), self.now.uptime);
        }
    }

    fn work_until(&mut self, condition: impl Fn(&Self) -> bool) {
        for _ in 0..MAX_WAIT {
            if self.has_ended() || condition(self) {
                return;
            } else if self.work() {
                continue;
            }
            self.pass(self.member.as_ref().map_or(TICK, Member::tick_period));
            if self.member.is_some() {
                self.with_member(Member::tick);
            }
        }
        panic!("a command waits for ever");
    }
}

struct Data<'a>(EngineData<'a>);

impl Dataset for Data<'_> {
    fn take_effects(&mut self, buffer: &mut Vec<u8>) -> Taken {
        amber_replay::take_effects(&mut self.0, buffer)
    }

    fn record_effects(&mut self, on: bool) {
        self.0.record_effects(on);
    }

    fn changes(&mut self) -> u64 {
        self.0.changes
    }

    fn write_snapshot(
        &mut self,
        sink: &mut dyn io::Write,
        base: Option<BaseLabel>,
    ) -> io::Result<()> {
        amber_replay::write_snapshot(&self.0, None, base, sink)
    }
}

pub struct FolderWithData<'a> {
    folder: &'a mut Folder,
    data: Data<'a>,
}

impl FolderWithData<'_> {
    pub(crate) fn next_duty(&mut self) -> Option<Duty> {
        self.folder.with_member(|member, keeper, now| member.next_duty(keeper, &mut self.data, now))
    }

    pub fn snapshot_point(&mut self) -> Option<SnapshotPoint> {
        let data = &mut self.data;
        self.folder.with_member(|member, keeper, now| member.snapshot_point(keeper, data, now))
    }
}

impl MemberRuntime for FolderWithData<'_> {
    fn with_member<T>(&mut self, change: impl FnOnce(&mut Member, &mut Keeper, Uptime) -> T) -> T {
        self.folder.with_member(change)
    }
}

impl ServedData for FolderWithData<'_> {
    type Staged = Replayer;

    fn dataset(&mut self) -> &mut dyn Dataset {
        &mut self.data
    }

    fn is_nested(&self) -> bool {
        self.data.0.is_nested
    }

    fn is_torn(&self) -> bool {
        self.data.0.is_torn()
    }

    fn identity(&self) -> Option<Identity> {
        self.data.0.identity()
    }

    fn position(&self) -> Option<Position> {
        self.data.0.position()
    }

    fn offer_identity(&self, staged: &mut Replayer) {
        staged.offer_identity(self.identity());
    }

    fn stored_identity(staged: &Replayer) -> Option<Identity> {
        staged.stored_identity()
    }
}

impl Runtime for FolderWithData<'_> {
    fn now(&self) -> Now {
        self.folder.now
    }

    fn look<T>(&self, read: impl FnOnce(&Keeper) -> T) -> T {
        read(&self.folder.keeper)
    }

    fn change<T>(&mut self, change: impl FnOnce(&mut Keeper, &mut dyn Dataset, Now) -> T) -> T {
        let result = change(&mut self.folder.keeper, &mut self.data, self.folder.now);
        self.folder.publish();
        result
    }

    fn when<T>(
        &mut self,
        condition: impl Fn(&Keeper) -> bool,
        read: impl FnOnce(&Keeper) -> T,
    ) -> T {
        self.folder.work_until(|folder| condition(&folder.keeper));
        read(&self.folder.keeper)
    }

    fn fork(&mut self, order: &Order) -> Result<(), SnapshotError> {
        let id = fastrand::u32(..1 << 22);
        let result = order.write(&mut self.data, id);
        self.folder.children.push(Job::Child(order.clone(), id, result));
        Ok(())
    }

    fn await_children(&mut self) {
        self.folder
            .work_until(|folder| folder.children.is_empty() && !folder.has_job(Thread::Children));
    }

    fn request_commit(&mut self) {
        self.change(|keeper, data, _| keeper.collect(data));
    }

    fn show_signs(&mut self, _: Mode) {
        self.folder.keep_fitness(&self.data.0);
    }
}
