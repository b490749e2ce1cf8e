//! Backups amid all else that a server does, and with a fault at each of their steps.

use std::panic::{AssertUnwindSafe, catch_unwind};

use amber_disk::{DiskError, FaultyDisk, Outage};
use amber_persist::{BackupState, SnapshotKind};

use crate::schedules::number;
use crate::sim::{Choices, Process, Tampering, World};

const SCHEDULES: u64 = 200;

fn world(seed: u64) -> World {
    World::new(FaultyDisk::new(seed), Choices::new(seed, Vec::new()))
}

fn back_up(server: &mut Process) -> Result<bool, DiskError> {
    server.write();
    server.start_backup();
    server.write();
    server.settle()?;
    server.write();
    Ok(server.seal_backup())
}

#[test]
fn a_manifest_in_the_backups_folder_always_gives_the_data_at_the_seal() {
    let schedules = number("SCHEDULES").unwrap_or(SCHEDULES);
    let run = |seed| {
        let seals = catch_unwind(AssertUnwindSafe(|| world(seed).run_schedule_with_backups()));
        seals.unwrap_or_else(|_| panic!("with the seed {seed}"))
    };
    let seals: u64 = (0..schedules).map(run).sum();
    assert!(seals >= schedules, "{seals} seals prove too little");
}

#[test]
fn after_a_fault_at_any_step_the_next_backup_needs_no_help() {
    for (log_on, is_crash) in [(true, true), (true, false), (false, true), (false, false)] {
        for step in 0.. {
            let mut world = world(step);
            let disk = world.disk.clone();
            let mut server = world.start(log_on);
            if is_crash {
                disk.crash_after(step / 2);
            } else {
                disk.fail_after(step / 2);
            }
            // An error is an exit on a failed sync.
            if let Ok(true) = back_up(&mut server) {
                server.remove_backup();
            }
            let was_hit = disk.faults() > 0;
            world.end_process([Outage::ProcessCrash, Outage::PowerCut][step as usize % 2]);
            let is_sealed = world.assert_backup_is_whole_or_unsealed();

            let mut server = world.start(log_on);
            assert_eq!(server.backup_state() == BackupState::Sealed, is_sealed, "step {step}");
            if is_sealed {
                server.remove_backup();
            }
            assert!(back_up(&mut server).unwrap(), "step {step}");
            world.end_process(Outage::PowerCut);
            assert!(world.assert_backup_is_whole_or_unsealed());
            if !was_hit {
                assert!(step > 30, "{step} steps are too few to be all");
                break;
            }
        }
    }
}

#[test]
fn a_backup_goes_on_while_the_log_is_rewritten_and_mended() {
    for has_base in [false, true] {
        let mut world = world(0);
        let mut server = world.start(true);
        server.start_backup();
        if has_base {
            server.settle().unwrap();
        }
        server.write();
        server.begin(SnapshotKind::Rewrite);
        server.tamper(Tampering::MoveFolder);
        server.write();
        server.mend_all().unwrap();
        assert_eq!(server.file_faults(), 1);
        assert!(server.seal_backup());
        world.end_process(Outage::PowerCut);
        assert!(world.assert_backup_is_whole_or_unsealed());
    }
}
