//! The `BACKUP` commands, and what must hold of the backup's folder.

use std::path::Path;

use amber_aof::{BACKUP_FOLDER, FileNames, Source, Verdict};
use amber_disk::{Disk, Outage};
use amber_persist::{BackupState, Mode};

use super::schedule::{LIFE_STEPS, MAX_TURNS, choose_settings};
use super::strings::State;
use super::{LOG_NAME, Process, Strings, World};

const LIVES: usize = 3;

/// The data at the last `BACKUP SEAL`.
#[derive(Clone, Copy)]
pub(super) struct Sealed {
    state: State,
    /// It was answered with `OK`, and nobody has asked for its removal.
    is_promised: bool,
}

impl World {
    /// A schedule whose operator also takes backups. Returns how many were sealed.
    pub(crate) fn run_schedule_with_backups(&mut self) -> u64 {
        let mut seals = 0;
        for _ in 0..LIVES {
            self.settings = choose_settings(&mut self.choices);
            let log_on = self.choices.one_in(2);
            let mut process = self.start(log_on);
            process.world.plan_faults(4 * LIFE_STEPS);
            let mut has_ended = false;
            for _ in 0..2 * MAX_TURNS {
                has_ended = process.world.disk.has_crashed() || process.take_turn().is_err();
                if has_ended {
                    break;
                }
                match process.world.choices.below(100) {
                    0..6 => process.start_backup(),
                    6..9 => seals += u64::from(process.seal_backup()),
                    9 if process.world.choices.one_in(3) => process.abort_backup(),
                    10..12 => process.remove_backup(),
                    _ => {}
                }
            }
            if !has_ended && process.world.choices.one_in(4) {
                // An exit on a failed sync is one more way to end.
                drop(process.shut_down_at_once());
            }
            let outage = self.choices.pick(&[Outage::ProcessCrash, Outage::PowerCut]);
            self.end_process(outage);
            self.assert_backup_is_whole_or_unsealed();
        }
        self.start(true);
        seals
    }

    /// Tells whether it is sealed.
    pub(crate) fn assert_backup_is_whole_or_unsealed(&self) -> bool {
        let manifest = Path::new(BACKUP_FOLDER).join(FileNames(LOG_NAME).manifest());
        if self.disk.metadata(&manifest).unwrap().is_none() {
            assert!(self.sealed.is_none_or(|sealed| !sealed.is_promised), "the backup is gone");
            return false;
        }
        let mut data = Strings::default();
        let loaded = amber_aof::load(&self.disk, &Source::Manifest(manifest), &mut data).unwrap();
        assert_eq!(loaded.report.verdict, Verdict::Clean);
        assert_eq!(Some(data.state()), self.sealed.map(|sealed| sealed.state));
        true
    }
}

impl Process<'_> {
    pub(crate) fn backup_state(&self) -> BackupState {
        self.keeper.backup_state()
    }

    pub(crate) fn start_backup(&mut self) {
        self.hold(|policy, server| policy.start_backup(server).is_ok());
    }

    /// Tells whether the answer was `OK`, which also promises the log's part of the data.
    pub(crate) fn seal_backup(&mut self) -> bool {
        if self.backup_state() != BackupState::Incrementing || self.has_ended() {
            return false;
        }
        let state = self.data.state();
        self.world.sealed = Some(Sealed { state, is_promised: false });
        let is_sealed =
            self.hold(|policy, server| policy.seal_backup(server).is_ok()) == Some(true);
        self.world.sealed = Some(Sealed { state, is_promised: is_sealed });
        if is_sealed && self.keeper.mode() == Mode::On {
            self.world.model.promise(self.world.model.newest(), Outage::PowerCut);
        }
        is_sealed
    }

    fn abort_backup(&mut self) {
        self.hold(|policy, server| policy.abort_backup(server).is_ok());
    }

    pub(crate) fn remove_backup(&mut self) {
        if let Some(sealed) = &mut self.world.sealed {
            sealed.is_promised = false;
        }
        if self.hold(|policy, server| policy.remove_backup(server).is_ok()) == Some(true) {
            self.world.sealed = None;
        }
    }
}
