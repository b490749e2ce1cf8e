//! Schedules that have shown a bug, written out so that no change to the simulation loses them.

use amber_disk::Outage;
use amber_simulated::address;

use crate::Event;
use crate::clock::{MILLISECOND, Micros, TIMEOUT};
use crate::connection::Connection;
use crate::history::Request;
use crate::machine::{Loading, Part, Task};
use crate::schedule::{Fault, Schedule};
use crate::world::{MACHINES, World};

#[test]
fn a_key_that_expires_in_a_handover_does_not_come_back_by_a_slower_clock() {
    let mut schedule = Schedule::new(1, None);
    let old = schedule.await_whole_group();
    let world = &mut schedule.world;
    world.machines[old].clock.step_wall_clock(100 * TIMEOUT);
    let write = world.history.expiring_write(100);
    world.request(old, write);
    assert!(world.run_until(TIMEOUT, |world| world.connections().all(Connection::is_idle)));
    // The handover lasts until the others have synced one more write.
    let until = world.now + TIMEOUT / 2;
    for other in (0..MACHINES).filter(|at| *at != old) {
        world.machines[other].hold(Part::Disk, until);
    }
    world.operate(old, "SET other value".into());
    world.operate(old, "FAILOVER".into());
    world.run_for(150 * MILLISECOND);
    world.request(old, Request::expiring_read());
    world.run_for(TIMEOUT);

    let new = schedule.await_whole_group();
    assert_ne!(new, old);
    schedule.world.request(new, Request::expiring_read());
    assert_eq!(schedule.check_history().err(), None);
}

/// The leader can commit nothing without that member, and has only a snapshot to offer it.
#[test]
fn a_majority_goes_on_although_it_needs_a_member_that_is_far_behind() {
    for has_served in [false, true] {
        let mut schedule = Schedule::new(1, None);
        let leader = schedule.await_whole_group();
        let count = schedule.view(leader).members.len();
        let behind = (leader + 1) % count;
        schedule.world.network.isolate(behind, Micros::MAX);
        schedule.serve_for(TIMEOUT);
        (0..count).for_each(|at| schedule.world.operate(at, "BGREWRITEAOF".into()));
        schedule.world.run_for(TIMEOUT);
        (0..count).for_each(|at| schedule.world.end(at, Outage::ProcessCrash, 0));
        if has_served {
            schedule.wait_for("a write", Schedule::is_write_taken);
        }
        let leader = schedule.world.leaders().next();
        schedule.mend();
        for lost in (0..count).filter(|at| *at != behind && Some(*at) != leader).take(count / 2) {
            schedule.world.network.isolate(lost, Micros::MAX);
        }
        schedule.wait_for("a write by a majority", Schedule::is_write_taken);
        schedule.mend();
        schedule.await_agreement();
        let events = schedule.check_history().expect("the history is sound");
        assert!(events.contains(&Event::FetchByMember));
    }
}

#[test]
fn nobody_joins_a_group_that_its_founder_has_yet_to_store() {
    let mut schedule = Schedule::new(1, None);
    schedule.world.run_for(TIMEOUT / 5);
    schedule.world.machines[0].hold(Part::Disk, Micros::MAX);
    schedule.serve_for(2 * TIMEOUT);
    assert!(schedule.view(0).id.is_some());
    assert_eq!(schedule.view(1).id, None);
    schedule.world.end(0, Outage::ProcessCrash, 0);
    schedule.await_whole_group();
}

#[test]
fn a_member_that_was_away_follows_a_leader_that_has_joined_meanwhile() {
    let (mut schedule, old) = (1..)
        .map(|seed| Schedule::new(seed, None))
        .map(|mut schedule| (schedule.await_whole_group(), schedule))
        .find_map(|(old, it)| (it.view(old).members.len() == 3).then_some((it, old)))
        .expect("some groups have three members");
    let (absent, new) = ((old + 1) % 3, 3);
    schedule.world.network.isolate(absent, Micros::MAX);
    schedule.world.plan(new, Task::Start, 0);
    schedule.world.run_for(TIMEOUT);
    schedule.world.operate(old, format!("GROUP ADD {}", address(new)));
    schedule.wait_for("a handover to the new member", |schedule| {
        schedule.world.operate(old, format!("FAILOVER TO host {}", address(new).port));
        schedule.world.leaders().any(|leader| leader == new)
    });
    schedule.mend();
    schedule.await_agreement();
    assert_eq!(schedule.await_whole_group(), new);
    assert_eq!(schedule.check_history().err(), None);
}

/// Its next segment used to begin after an entry that the one before had never taken.
#[test]
fn a_leader_that_exits_with_a_stuck_log_and_a_rewrite_queued_fetches_what_it_lacks() {
    let mut schedule = Schedule::new(1, None);
    let leader = schedule.await_whole_group();
    let world = &mut schedule.world;
    world.machines[leader].disk.set_free_space(Some(10_000));
    world.operate(leader, format!("SET missed {}", "x".repeat(100_000)));
    world.operate(leader, "BGREWRITEAOF".into());
    let id = schedule.view(leader).own_id;
    schedule.inject(Fault::Shutdown, leader);
    schedule.world.run_for(2 * TIMEOUT);
    schedule.mend();
    schedule.await_agreement();
    assert_eq!(schedule.view(leader).own_id, id);
    assert_eq!(schedule.check_history().err(), None);
}

/// Whoever installed it would take that entry for committed, and refuse what replaces it.
#[test]
fn a_snapshot_leaves_out_a_change_of_members_that_is_not_committed() {
    let mut schedule = Schedule::new(1, None);
    let leader = schedule.await_whole_group();
    for at in 0..MACHINES {
        schedule.world.machines[at].hold(Part::Disk, Micros::MAX);
    }
    let follower = address((leader + 1) % 3);
    schedule.world.operate(leader, format!("GROUP REMOVE {follower}"));
    schedule.world.run_for(TIMEOUT / 2);
    let view = schedule.view(leader);
    assert_eq!(view.last_index, view.commit_index + 1);

    let point = schedule.world.act(leader, |process| {
        process.server.hold(|engine, host| host.folder.with(engine.data()).snapshot_point())
    });
    let point = point.flatten().expect("it leads").to_string();
    assert!(point.contains(&format!(" {}:{} ", view.term, view.commit_index)), "{point}");
    assert_eq!(point.matches("voter").count(), view.members.len(), "{point}");
}

#[test]
fn a_member_keeps_its_id_if_its_log_is_stuck_when_a_snapshot_has_come() {
    let mut schedule = Schedule::new(1, None);
    let leader = schedule.await_whole_group();
    let behind = (leader + 1) % 3;
    let id = schedule.view(behind).own_id;
    schedule.world.network.isolate(behind, Micros::MAX);
    schedule.serve_for(TIMEOUT);
    (0..3).for_each(|at| schedule.world.operate(at, "BGREWRITEAOF".into()));
    schedule.world.run_for(TIMEOUT);
    (0..3).for_each(|at| schedule.world.end(at, Outage::ProcessCrash, 0));
    schedule.wait_for("a write", Schedule::is_write_taken);
    schedule.mend();
    let is_staged = |world: &World| {
        let loading = world.machines[behind].process.as_ref().and_then(|it| it.loading.as_ref());
        matches!(loading, Some(Loading::Fetching { fetch, .. }) if fetch.is_staged())
    };
    assert!(schedule.world.run_until(10 * TIMEOUT, is_staged));
    schedule.world.machines[behind].disk.set_free_space(Some(0));
    schedule.world.run_for(TIMEOUT);
    assert!(schedule.view(behind).trouble.is_some());
    schedule.mend();
    schedule.await_agreement();
    assert_eq!(schedule.view(behind).own_id, id);
    assert_eq!(schedule.check_history().err(), None);
}
