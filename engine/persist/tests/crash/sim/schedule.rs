//! A schedule: several lives on one disk, with the workload, the faults and the turns all chosen.

use std::path::Path;
use std::time::Duration;

use amber_disk::{DiskError, Outage};
use amber_persist::{Refusal, Retention, SaveRule, Settings, SnapshotKind, SyncPolicy};

use super::redis::Folder;
use super::{Choices, FREQUENT_SCRUBS, Process, World};

const MAX_LIVES: u64 = 4;
pub(super) const MAX_TURNS: u64 = 256;
/// About how many steps a life, and a start-up, take.
pub(super) const LIFE_STEPS: u64 = 90;
const START_STEPS: u64 = 50;

pub(super) fn choose_settings(choices: &mut Choices) -> Settings {
    let rule = SaveRule { after: Duration::from_secs(2), changes: 10 };
    let age = Duration::from_secs(choices.pick(&[3600, 3, 0]));
    Settings {
        sync: choices.pick(&[SyncPolicy::Always, SyncPolicy::EverySecond, SyncPolicy::Never]),
        save_rules: choices.one_in(2).then_some(rule).into_iter().collect(),
        failed_save_stops_writes: choices.one_in(2),
        zero_fill: choices.pick(&[0, 4096]),
        headroom: choices.pick(&[0, 300]),
        rewrite_min_size: 1000 + choices.below(9000),
        history: Retention { age, max_size: choices.pick(&[0, 3000]) },
        timestamps: choices.one_in(4),
        rdb_base: !choices.one_in(4),
        scrub: FREQUENT_SCRUBS,
        ..Settings::default()
    }
}

impl World {
    pub(crate) fn run_schedule(&mut self) {
        self.disk.set_stale_sectors(self.choices.one_in(3));
        if self.choices.one_in(4) {
            let folder = self.choices.pick(&[Folder::Dump, Folder::LoneLog, Folder::Log]);
            self.inherit(folder);
        }
        if self.choices.one_in(4) {
            self.mount_archive();
        }
        for _ in 0..=self.choices.below(MAX_LIVES) {
            self.live();
            let outage = self.choices.pick(&[Outage::ProcessCrash, Outage::PowerCut]);
            self.end_process(outage);
            self.assert_nothing_is_spoilt();
            self.assert_steps_are_recorded();
            if self.choices.one_in(8) {
                self.clock_ms /= 2;
            }
            if self.choices.one_in(8) {
                self.step_the_clock();
            }
        }
        if self.choices.one_in(3) {
            return self.live_through_tampering();
        }
        if self.choices.one_in(4) {
            return self.flip_a_bit();
        }
        let log_on = !self.choices.one_in(4);
        self.start(log_on);
    }

    fn live(&mut self) {
        self.settings = choose_settings(&mut self.choices);
        let log_on = !self.choices.one_in(4);
        let process = if self.choices.one_in(3) {
            self.plan_faults(START_STEPS);
            self.try_start(log_on)
        } else {
            Some(self.start(log_on))
        };
        let Some(mut process) = process else { return };
        process.world.plan_faults(LIFE_STEPS);
        for _ in 0..process.world.choices.below(MAX_TURNS) {
            if process.world.disk.has_crashed() || process.take_turn().is_err() {
                return;
            }
        }
        // An exit on a failed sync is one more way to end.
        match process.world.choices.below(10) {
            0..2 => drop(process.shut_down()),
            2 => drop(process.shut_down_at_once()),
            _ => {}
        }
    }

    pub(super) fn plan_faults(&mut self, within_steps: u64) {
        if self.choices.one_in(2) {
            self.disk.crash_after(self.choices.below(within_steps));
        }
        match self.choices.below(8) {
            0..4 => {}
            4..7 => self.disk.fail_after(self.choices.below(within_steps)),
            _ => self.disk.fail_read_after(self.choices.below(2 * within_steps)),
        }
    }

    /// Damage gives a refusal or the right data. It strikes a log whose last sync is on record, as
    /// it is after a start or a shutdown: before that, no reader can tell it from a torn tail.
    fn flip_a_bit(&mut self) {
        let mut process = self.start(true);
        if process.world.choices.one_in(2) {
            for _ in 0..process.world.choices.below(MAX_TURNS) {
                process.take_turn().expect("no sync fails");
                // A full disk could keep the closing frame out.
                process.world.disk.set_free_space(None);
            }
            process.shut_down().expect("no sync fails");
        }
        self.end_process(Outage::PowerCut);
        let files = self.files();
        let (path, size) = &files[self.choices.below(files.len() as u64) as usize];
        let bit = self.choices.below(size * 8);
        self.survive_flip(path, bit);
    }

    pub(crate) fn survive_flip(&mut self, path: &Path, bit: u64) {
        self.disk.flip_bit(path, bit);
        for _ in 0..2 {
            let log_on = !self.choices.one_in(4);
            if let Err(refusal @ (Refusal::Disk(_) | Refusal::NoNewLog(_))) = self.recover(log_on) {
                panic!("damage is not named as such: {refusal}");
            }
            self.end_process(Outage::PowerCut);
        }
    }
}

impl Process<'_> {
    /// An error is one that a real server exits on.
    pub(super) fn take_turn(&mut self) -> Result<(), DiskError> {
        self.let_surroundings_act()?;
        match self.world.choices.below(100) {
            0..14 => self.write(),
            14..23 => drop(self.keeper.collect(&mut self.data)),
            23..35 => drop(self.advance(0)?),
            35..63 => drop(self.advance(1)?),
            63..78 => drop(self.advance(2)?),
            78..84 => {
                let is_killed = self.world.choices.one_in(10);
                self.end_child(is_killed);
            }
            84..88 => self.tick(),
            88..92 => self.world.clock_ms += self.world.choices.below(1500),
            _ => self.operate(),
        }
        self.check_exit()?;
        self.world.clock_ms += 1;
        self.note_promises();
        Ok(())
    }

    fn operate(&mut self) {
        let World { choices, disk, .. } = &mut *self.world;
        match choices.below(18) {
            0..2 => self.begin(SnapshotKind::Save),
            2..4 => self.save(),
            4..7 => self.begin(SnapshotKind::Rewrite),
            7 => choices.pick(&[Self::secure, Self::reload_dump, Self::reload_log])(self),
            8..10 => self.set_log(false),
            10..13 => self.set_log(true),
            13 => {
                let chosen = choose_settings(choices);
                self.configure(|settings| *settings = chosen);
            }
            14 => disk.set_free_space(Some(choices.below(600) as usize)),
            _ => disk.set_free_space(None),
        }
    }
}
