//! A second copy of the effects, for a backup. No reply waits for it.

use amber_resp::write_command;
use amber_time::Now;

/// With more than this waiting for the disk, the copy is given up rather than the server's memory.
const MAX_WAITING: usize = 256 << 20;

/// The content of one frame.
pub(crate) struct Commit {
    pub(crate) time_ms: u64,
    /// The database that is selected before the commands.
    pub(crate) db: u32,
    pub(crate) commands: Vec<u8>,
}

#[derive(Default)]
pub(crate) struct EffectCopy {
    waiting: Vec<Commit>,
    /// How many of them have been given their time.
    stamped: usize,
    bytes: usize,
    has_overflowed: bool,
    db: u32,
    time_ms: u64,
}

impl EffectCopy {
    /// The stream of effects has selected `db`, and need not say so again.
    pub(super) fn new(db: u32) -> Self {
        let mut select = Vec::new();
        write_command(&mut select, &["SELECT", &db.to_string()]);
        let mut copy = Self::default();
        copy.push(&select, db);
        copy
    }

    pub(super) fn push(&mut self, commands: &[u8], last_db: u32) {
        self.has_overflowed |= self.bytes > MAX_WAITING;
        if !self.has_overflowed {
            self.waiting.push(Commit { time_ms: 0, db: self.db, commands: commands.to_vec() });
            self.bytes += size_of::<Commit>() + commands.len();
            self.db = last_db;
        }
    }

    /// Ends it with a frame of no commands, after which damage cannot pass for a torn tail.
    pub(crate) fn close(&mut self) {
        self.push(&[], self.db);
    }

    /// It records no steps of the clock, so its time never goes back.
    pub(super) fn stamp(&mut self, now: Now) {
        self.time_ms = self.time_ms.max(now.unix_millis() as u64);
        for commit in &mut self.waiting[self.stamped..] {
            commit.time_ms = self.time_ms;
        }
        self.stamped = self.waiting.len();
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// What has come since the last call. `None` if some of it had to be dropped.
    pub(crate) fn take(&mut self, now: Now) -> Option<Vec<Commit>> {
        self.stamp(now);
        self.stamped = 0;
        self.bytes = 0;
        let commits = std::mem::take(&mut self.waiting);
        (!self.has_overflowed).then_some(commits)
    }
}
