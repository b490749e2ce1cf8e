//! What outlives a simulated process: the disk, the clock and the oracle.

use amber_disk::{FaultyDisk, Outage};
use amber_persist::{Keeper, Refusal, Settings, recover};
use amber_time::Now;

use super::backups::Sealed;
use super::model::Model;
use super::{Choices, FREQUENT_SCRUBS, Process, Strings, at_with_lead, start};

pub(crate) struct World {
    pub(crate) disk: FaultyDisk,
    pub(crate) settings: Settings,
    pub(super) choices: Choices,
    pub(super) model: Model,
    pub(super) clock_ms: u64,
    /// How far the wall clock is ahead of the true time.
    pub(super) wall_lead_ms: i64,
    /// The log was tampered with, and is not known to be mended.
    pub(super) is_log_harmed: bool,
    /// A crash while a harmed log is set aside leaves its files where they were.
    pub(super) may_have_litter: bool,
    /// A dump of Redis's with data that its log lacks.
    pub(super) foreign_dump: Option<Vec<u8>>,
    /// What the backup's folder may hold.
    pub(super) sealed: Option<Sealed>,
    /// Since the last start-up that succeeded.
    worst_outage: Outage,
}

impl World {
    pub(crate) fn new(disk: FaultyDisk, choices: Choices) -> Self {
        Self {
            disk,
            settings: Settings {
                headroom: 300,
                zero_fill: 4096,
                scrub: FREQUENT_SCRUBS,
                ..Settings::default()
            },
            choices,
            model: Model::new(Strings::default().state()),
            clock_ms: 0,
            wall_lead_ms: 0,
            is_log_harmed: false,
            may_have_litter: false,
            foreign_dump: None,
            sealed: None,
            worst_outage: Outage::ProcessCrash,
        }
    }

    pub(super) fn now(&self) -> Now {
        at_with_lead(self.clock_ms, self.wall_lead_ms)
    }

    /// One client's command, or transaction. Tells whether it was a `FLUSHALL`.
    pub(super) fn transact(&mut self, data: &mut Strings) -> bool {
        let choices = &mut self.choices;
        let size = if choices.one_in(6) { choices.below(1200) } else { 8 };
        let text: Vec<u8> = (0..=size).map(|_| choices.rng.alphanumeric() as u8).collect();
        let (key, other) = ([choices.rng.u8(b'a'..b'e')], [choices.rng.u8(b'a'..b'e')]);
        let commands: &[&[&[u8]]] = match choices.below(16) {
            0..10 => &[&[b"APPEND", &key, &text]],
            10..15 => &[&[b"APPEND", &key, &text], &[b"APPEND", &other, b"+"]],
            _ => &[&[b"FLUSHALL"]],
        };
        data.transact(choices.below(2) as u32, commands);
        commands[0][0] == b"FLUSHALL"
    }

    pub(crate) fn end_process(&mut self, outage: Outage) {
        self.disk.restart(outage);
        self.disk.set_free_space(None);
        if outage == Outage::PowerCut {
            self.worst_outage = outage;
        }
    }

    /// Checks what is loaded, and that a refusal on account of the data changes nothing.
    pub(super) fn recover(&mut self, log_on: bool) -> Result<(Keeper, Strings), Refusal> {
        let (mut data, steps) = (Strings::default(), self.disk.steps());
        let start = start(&self.disk, self.settings.clone(), log_on, self.choices.rng.u64(..));
        let keeper = recover(start, &mut data, self.now()).inspect_err(|refusal| {
            let is_io = matches!(refusal, Refusal::Disk(_) | Refusal::NoNewLog(_));
            assert!(is_io || self.disk.steps() == steps, "changed the folder, and then: {refusal}");
        })?;
        if !self.disk.has_crashed() {
            if std::mem::take(&mut self.is_log_harmed) {
                self.model.restart_on_harmed_log(data.state());
            } else {
                self.model.restart(data.state(), self.worst_outage);
            }
            self.worst_outage = Outage::ProcessCrash;
        }
        Ok((keeper, data))
    }

    /// A start-up on a disk with a fault planned. `None` if the fault has ended it.
    pub(crate) fn try_start(&mut self, log_on: bool) -> Option<Process<'_>> {
        let faults = self.disk.faults();
        match self.recover(log_on) {
            Ok(_) if self.disk.has_crashed() => None,
            Ok((keeper, data)) => Some(Process::new(self, keeper, data)),
            Err(Refusal::LogIsAhead { .. }) if !log_on => self.try_start(true),
            Err(Refusal::Disk(_) | Refusal::NoNewLog(_)) if self.disk.faults() > faults => None,
            Err(refusal) => panic!("refused: {refusal}"),
        }
    }

    /// A start-up on a sound disk, which must succeed and tidy up.
    pub(crate) fn start(&mut self, log_on: bool) -> Process<'_> {
        let process = self.try_start(log_on).expect("no fault is planned");
        if !process.world.may_have_litter {
            process.world.assert_no_litter(process.keeper.mode());
        }
        process
    }
}
