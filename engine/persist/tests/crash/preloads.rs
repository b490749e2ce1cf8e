//! A start with `preload-file`, with a fault at each of its steps.

use std::path::Path;

use amber_disk::{Disk, FaultyDisk, Outage};
use amber_persist::{Dataset, Keeper, Loader, Refusal, Settings, Start, recover};

use crate::sim::{Choices, Strings, World, at, start};

const INPUT: &str = "input.rdb";

fn plain(disk: &FaultyDisk, log_on: bool) -> Start {
    let settings = Settings { headroom: 0, zero_fill: 0, ..Settings::default() };
    start(disk, settings, log_on, disk.steps())
}

fn preloading(disk: &FaultyDisk, log_on: bool) -> Start {
    Start { preload: Some(format!("rdb:{INPUT}").parse().unwrap()), ..plain(disk, log_on) }
}

fn open(start: Start) -> Result<(Keeper, Strings), Refusal> {
    let mut data = Strings::default();
    recover(start, &mut data, at(0)).map(|keeper| (keeper, data))
}

fn digest(start: Start) -> Result<u128, Refusal> {
    open(start).map(|(_, mut data)| data.digest(0))
}

/// A folder with a dump, a log that is ahead of it, and the input. With the digests of both data.
fn folder(seed: u64) -> (FaultyDisk, u128, u128) {
    let disk = FaultyDisk::new(seed);
    let mut world = World::new(disk.clone(), Choices::new(1, Vec::new()));
    let mut server = world.start(true);
    server.write();
    server.save();
    server.write();
    server.settle().unwrap();
    world.end_process(Outage::ProcessCrash);
    let old = digest(plain(&disk, true)).unwrap();

    let (mut data, mut dump) = (Strings::default(), Vec::new());
    data.transact(0, &[&[b"SET", b"preloaded", b"1"]]);
    data.write_snapshot(&mut dump, None).unwrap();
    disk.create(Path::new(INPUT)).unwrap().write_at(&dump, 0).unwrap();
    disk.sync_all();
    disk.restart(Outage::ProcessCrash);
    (disk, old, data.digest(0))
}

/// Tells whether the start has that many steps.
fn run(log_on: bool, outage: Option<Outage>, step: u64, keeps_directive: bool) -> bool {
    let (disk, old, new) = folder(step);
    match outage {
        Some(_) => disk.crash_after(step),
        None => disk.fail_after(step),
    }
    drop(open(preloading(&disk, log_on)));
    let was_hit = disk.faults() > 0;
    disk.restart(outage.unwrap_or(Outage::PowerCut));
    let case = format!("log {log_on}, {outage:?} at step {step}");
    if !keeps_directive {
        match digest(plain(&disk, true)) {
            Ok(found) => assert!(found == new || (was_hit && found == old), "{case}"),
            Err(refusal) => assert!(matches!(refusal, Refusal::UnfinishedPreload { .. }), "{case}"),
        }
        return was_hit;
    }

    assert_eq!(digest(preloading(&disk, log_on)).unwrap(), new, "{case}");
    disk.restart(Outage::PowerCut);
    let (mut keeper, mut data) = open(preloading(&disk, true)).unwrap();
    data.transact(0, &[&[b"SET", b"later", b"1"]]);
    keeper.flush(&mut data);
    keeper.run_jobs(at(0)).unwrap();
    drop(keeper);
    disk.restart(Outage::PowerCut);
    assert_eq!(digest(preloading(&disk, true)).unwrap(), data.digest(0), "{case}");

    let names = disk.list(Path::new("/")).unwrap();
    let first = names.iter().find(|name| name.to_string_lossy().starts_with("replaced-")).unwrap();
    let mut aside = plain(&disk, true);
    aside.layout.folder.push(first);
    disk.restart(Outage::PowerCut);
    assert_eq!(digest(aside).unwrap(), old, "{case}");
    was_hit
}

#[test]
fn no_fault_loses_the_earlier_data_or_rolls_later_writes_back() {
    for log_on in [true, false] {
        for outage in [Some(Outage::ProcessCrash), Some(Outage::PowerCut), None] {
            let is_hit = |&step: &u64| {
                [true, false].map(|keeps| run(log_on, outage, step, keeps)).contains(&true)
            };
            let steps = (0..).take_while(is_hit).count();
            assert!(steps > 30, "{steps} steps are too few to be all");
        }
    }
}
