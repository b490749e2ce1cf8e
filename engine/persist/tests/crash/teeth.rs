//! Shows that the simulation can fail: the disk ignores the syncs or cuts of one line of code at a
//! time, and that must break a promise. `TEETH=N` bounds the schedules that are tried for each.

use std::collections::BTreeSet;
use std::panic::{self, AssertUnwindSafe, catch_unwind};

use amber_disk::{CallSite, FaultyDisk};

use crate::{every_step, schedules};

const SCHEDULES: u64 = 30_000;
const ROUNDS: u64 = 6;

/// How the first failure came about, with the calls from `site` ignored.
fn first_failure(site: CallSite) -> Option<String> {
    let new_disk = |seed| {
        let disk = FaultyDisk::new(seed);
        disk.ignore_calls_from(site);
        disk
    };
    let fails = |run: &dyn Fn()| catch_unwind(AssertUnwindSafe(run)).is_err();
    let mut seeds = 0..schedules::number("TEETH").unwrap_or(SCHEDULES);
    let mut by_schedule = |count| {
        let found = |&seed: &u64| fails(&|| drop(schedules::run(new_disk(seed), seed)));
        seeds.by_ref().take(count).find(found).map(|seed| format!("schedule {seed}"))
    };
    let by_step = || {
        let found = |&round: &u64| {
            fails(&|| every_step::run_pairs(round, new_disk))
                || fails(&|| _ = every_step::run_all(round, new_disk))
        };
        (0..ROUNDS).find(found).map(|round| format!("round {round} of every step"))
    };
    by_schedule(1000).or_else(by_step).or_else(|| by_schedule(usize::MAX))
}

#[test]
#[ignore = "takes minutes"]
fn every_sync_and_cut_is_needed() {
    let run = |seed| schedules::run(FaultyDisk::new(seed), seed).call_sites();
    let sites: BTreeSet<_> = (0..1000).flat_map(run).collect();
    let report_panic = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));
    let mut unmissed = Vec::new();
    for site in sites {
        match first_failure(site) {
            Some(failure) => eprintln!("without {site}, {failure} fails"),
            None => {
                eprintln!("without {site}, nothing fails");
                unmissed.push(site.to_string());
            }
        }
    }
    panic::set_hook(report_panic);
    assert_eq!(unmissed, [""; 0], "these are needless, or the simulation is blind to them");
}
