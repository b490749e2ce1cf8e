//! Shows that the simulation can fail: without any one safeguard, some history is not linearizable.

use std::panic::catch_unwind;

use crate::clock::TIMEOUT;
use crate::flaw::Flaw;
use crate::history::Violation;
use crate::schedule::{Fault, Schedule};

const MAX_SCHEDULES: u64 = 60;

/// A flaw may also stop the group for good, or trip an assertion. That does not count here.
fn assert_is_found(flaw: Flaw, fault: Fault) {
    let run = |seed, flaw| {
        let mut schedule = Schedule::new(seed, flaw);
        let leader = schedule.await_whole_group();
        schedule.serve_for(TIMEOUT / 2);
        schedule.inject(fault, leader);
        schedule.serve_for(2 * TIMEOUT);
        schedule.mend();
        schedule.check_history().map(drop)
    };
    let fails = |seed: &u64| {
        matches!(catch_unwind(|| run(*seed, Some(flaw))), Ok(Err(Violation::NotLinearizable)))
    };
    let seed = (0..MAX_SCHEDULES).find(fails).expect("some schedule fails");
    eprintln!("{flaw:?} is found with the seed {seed}");
    assert_eq!(run(seed, None), Ok(()), "it fails without the flaw too");
}

#[test]
fn without_the_sync_of_a_vote_an_acknowledged_write_is_lost() {
    assert_is_found(Flaw::VoteNotSynced, Fault::FailedSuccession);
}

#[test]
fn without_the_lease_a_read_is_stale() {
    assert_is_found(Flaw::NoLease, Fault::Freeze);
}

#[test]
fn without_the_wait_for_a_majority_an_acknowledged_write_is_lost() {
    assert_is_found(Flaw::NoMajority, Fault::Isolation);
}
