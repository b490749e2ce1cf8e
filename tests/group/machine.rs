//! What outlives a server's process, and the tasks of that process.

use std::sync::Arc;
use std::time::Duration;

use amber_disk::{Disk, FaultyDisk, Outage};
use amber_persist::{LogReload, Refusal, SaveRule, SyncPolicy};
use amber_simulated::{Config, Fetch, Reload, Server, Thread, one_in, pick};

use crate::clock::{Clock, Micros, TIMEOUT};
use crate::connection::Connection;
use crate::flaw::{Flaw, ForgetfulDisk};
use crate::world::MACHINES;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Task {
    Start,
    Tick,
    /// What the server does every 100 ms.
    Tend,
    Attend,
    Commit,
    Load,
    Job(Thread),
}

/// What can be held up while the rest goes on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    /// All that takes only the keeper's lock.
    Group,
    /// As by a long command.
    Data,
    Disk,
}

impl Task {
    pub(crate) fn part(self) -> Part {
        match self {
            Self::Start | Self::Tick => Part::Group,
            Self::Tend | Self::Attend | Self::Commit | Self::Load => Part::Data,
            Self::Job(_) => Part::Disk,
        }
    }
}

pub(crate) enum Loading {
    Due(LogReload),
    Reloaded(Reload),
    Fetching { fetch: Fetch, source: usize, source_life: u64 },
}

pub(crate) struct Process {
    pub(crate) server: Server,
    pub(crate) connections: Vec<Connection>,
    pub(crate) loading: Option<Loading>,
    /// The number of the last pong from each machine.
    pub(crate) last_pongs: [u64; MACHINES],
}

pub(crate) struct Machine {
    pub(crate) disk: FaultyDisk,
    pub(crate) clock: Clock,
    pub(crate) config: Config,
    pub(crate) process: Option<Process>,
    /// Counts the ends of its processes.
    pub(crate) life: u64,
    /// The tasks that wait for their turn.
    pub(crate) planned: Vec<Task>,
    /// By part.
    pub(crate) held_until: [Micros; 3],
    /// How long a job on the disk may take.
    pub(crate) disk_latency: Micros,
}

impl Machine {
    pub(crate) fn any() -> Self {
        let rule = SaveRule { after: Duration::from_secs(1), changes: 10 };
        let persist = amber_persist::Settings {
            sync: SyncPolicy::Always,
            save_rules: one_in(4).then_some(rule).into_iter().collect(),
            zero_fill: pick(&[0, 0, 2048]),
            headroom: pick(&[0, 300]),
            rewrite_min_size: pick(&[3000, 1 << 20]),
            timestamps: one_in(4),
            rdb_base: !one_in(4),
            ..Default::default()
        };
        let config = Config {
            primary: None,
            group_timeout: Some(Duration::from_micros(TIMEOUT)),
            is_logging: true,
            persist,
            engine: Default::default(),
        };
        Self {
            disk: new_disk(),
            clock: Clock::any(),
            config,
            process: None,
            life: 0,
            planned: Vec::new(),
            held_until: [0; 3],
            disk_latency: TIMEOUT / pick(&[1000, 200, 50]),
        }
    }

    pub(crate) fn server(&self) -> Option<&Server> {
        self.process.as_ref().map(|process| &process.server)
    }

    /// Tells whether its disk has let it.
    pub(crate) fn start(&mut self, flaw: Option<Flaw>, now: Micros) -> bool {
        let front: Arc<dyn Disk> = match flaw {
            Some(Flaw::VoteNotSynced) => Arc::new(ForgetfulDisk::new(self.disk.clone())),
            _ => Arc::new(self.disk.clone()),
        };
        match Server::start_through(front, &self.disk, &self.config, self.clock.read(now)) {
            Ok(server) => {
                let last_pongs = [0; MACHINES];
                self.process =
                    Some(Process { server, connections: Vec::new(), loading: None, last_pongs });
                true
            }
            Err(Refusal::Disk(_) | Refusal::NoNewLog(_)) => false,
            Err(refusal) => panic!("it does not start: {refusal}"),
        }
    }

    pub(crate) fn end(&mut self, outage: Outage, now: Micros) {
        // Nothing that is dropped may tidy up.
        self.disk.crash_after(0);
        self.process = None;
        self.disk.restart(outage);
        self.life += 1;
        self.planned.clear();
        self.held_until = [0; 3];
        if outage == Outage::PowerCut {
            self.clock.reboot(now);
        }
    }

    /// For one that is down.
    pub(crate) fn wipe(&mut self) {
        self.disk = new_disk();
    }

    pub(crate) fn is_held(&self, part: Part, now: Micros) -> bool {
        now < self.held_until[part as usize]
    }

    pub(crate) fn hold(&mut self, part: Part, until: Micros) {
        self.held_until[part as usize] = until;
    }

    pub(crate) fn freeze(&mut self, until: Micros) {
        self.held_until = [until; 3];
    }
}

fn new_disk() -> FaultyDisk {
    let disk = FaultyDisk::new(fastrand::u64(..));
    disk.set_stale_sectors(one_in(3));
    disk
}
