//! A server's data folder: the real policy and keeper, whose jobs run one at a time.

use std::io;
use std::time::Duration;

use amber_aof::BaseLabel;
use amber_commands::{EngineData, Synced};
use amber_disk::FaultyDisk;
use amber_persist::{
    Dataset, FitnessFile, Keeper, Mode, Order, Runtime, ServedData, SnapshotError, Taken,
};
use amber_replay::Replayer;
use amber_resp::{Identity, Position};
use amber_time::Now;

/// A command that waits for so many jobs or ticks would wait for ever.
const MAX_WAIT: usize = 10_000;
const TICK: Duration = Duration::from_millis(25);

pub(crate) struct Folder {
    pub(crate) keeper: Keeper,
    pub(crate) now: Now,
    fitness: FitnessFile,
    disk: FaultyDisk,
    /// Each has written its file at the fork, and has yet to be reported.
    children: Vec<(Order, u32, Result<(), SnapshotError>)>,
    has_exited: bool,
}

impl Folder {
    pub(crate) fn new(keeper: Keeper, fitness: FitnessFile, disk: FaultyDisk, now: Now) -> Self {
        Self { keeper, now, fitness, disk, children: Vec::new(), has_exited: false }
    }

    pub(crate) fn with<'a>(&'a mut self, data: EngineData<'a>) -> FolderWithData<'a> {
        FolderWithData { folder: self, data: Data(data) }
    }

    /// A process that has ended still runs to the end of its command, but waits for nothing.
    pub(crate) fn has_ended(&self) -> bool {
        self.has_exited || self.disk.has_crashed()
    }

    pub(crate) fn exit(&mut self) {
        self.has_exited = true;
    }

    pub(crate) fn pass(&mut self, time: Duration) {
        self.now = self.now.moved_to(self.now.uptime + time);
    }

    pub(crate) fn synced(&self) -> Synced {
        match (self.keeper.progress().durable, self.keeper.mode()) {
            (Some(offset), _) => Synced::UpTo(offset),
            (None, Mode::Off) => Synced::LogIsOff,
            (None, _) => Synced::Nothing,
        }
    }

    /// Does one job, or reports a child. Tells whether there was any.
    pub(crate) fn work(&mut self) -> bool {
        let (keeper, now) = (&mut self.keeper, self.now);
        let job = keeper.next_log_job(now).or_else(|| keeper.next_chore(now));
        if let Some(job) = job.or_else(|| keeper.next_inspection(now)) {
            self.has_exited |= keeper.finish(job.run(), now).is_err();
        } else if let Some((order, id, result)) = self.children.pop() {
            keeper.snapshot_written(&order, id, result, now);
        } else {
            return false;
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
            } else if !self.work() {
                self.pass(TICK);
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

pub(crate) struct FolderWithData<'a> {
    folder: &'a mut Folder,
    data: Data<'a>,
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
        change(&mut self.folder.keeper, &mut self.data, self.folder.now)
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
        self.folder.children.push((order.clone(), id, result));
        Ok(())
    }

    fn await_children(&mut self) {
        self.folder.work_until(|folder| folder.children.is_empty());
    }

    fn request_commit(&mut self) {
        self.folder.keeper.collect(&mut self.data);
    }

    fn show_signs(&mut self, _: Mode) {
        self.folder.keep_fitness(&self.data.0);
    }
}
