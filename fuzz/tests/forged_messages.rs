//! The target `group` without a fuzzer. `SEED`, `SCHEDULES` and `FIRST_SEED` work as in the simulations.

use std::collections::BTreeSet;

use amber_commands::group::GroupView;
use amber_simulated::run_schedules;
use amberkv_fuzz::group::{
    APPEND, Group, Step, TICKS_TO_FORM, TIMEOUT_NOW, VOTE_ANSWER, feed, improvise,
};
use fastrand::Rng;

const INPUTS: u64 = 100;

#[test]
fn members_in_every_role_survive_forged_and_damaged_messages() {
    let wanted = ["outside", "cut-off", "following", "leading"]
        .map(|standing| [("envelope", standing), ("pong", standing)]);
    run_schedules(INPUTS, wanted.as_flattened(), |seed, _| {
        let mut reached = BTreeSet::new();
        let mut input =
            improvise(seed, |kind, standing| _ = reached.insert((kind, standing.name())));
        let mut rng = Rng::with_seed(seed);
        for _ in 0..rng.usize(1..40) {
            let place = rng.usize(..input.len());
            input[place] = if rng.bool() { rng.u8(..) } else { input[place] ^ (1 << rng.u8(..3)) };
        }
        feed(&input);
        reached
    });
}

fn formed() -> Group {
    let mut group = Group::forming();
    group.take(Step::Calm, 0, &[TICKS_TO_FORM]);
    assert!(group.view(1).is_connected());
    group
}

#[test]
fn a_member_does_not_lead_while_an_entry_is_being_replaced_by_itself() {
    let mut group = formed();
    let (own, from) = (group.view(1), group.view(2).own_id);
    let send = |group: &mut Group, kind: u8, term: u64, entry_terms: &[u64]| {
        let head = (own.id.unwrap(), from, own.own_id, [0_u64; 5], amber_simulated::DATABASES);
        let numbers = (term, own.term, own.last_index, 0_u64, 0_u64);
        let entries = Vec::from_iter(entry_terms.iter().map(|term| (term, "")));
        let envelope = (head, 1_u8, kind, numbers, false, 0_u64, false, entries);
        group.take(Step::Envelope, 1, &postcard::to_allocvec(&envelope).unwrap());
    };
    send(&mut group, APPEND, 10, &[10]);
    send(&mut group, APPEND, 11, &[11]);
    send(&mut group, APPEND, 12, &[10]);
    // The first record, and the write and the sync of the first entry.
    group.take(Step::Work, 1, &[3]);
    send(&mut group, TIMEOUT_NOW, 12, &[]);
    send(&mut group, VOTE_ANSWER, 13, &[]);
    let after = group.view(1);
    assert_eq!((after.term, after.last_index), (12, own.last_index + 1));
    group.finish();
}

#[test]
fn a_record_with_a_term_that_cannot_grow_counts_as_missing() {
    let mut group = formed();
    let GroupView { id, own_id, .. } = group.view(1);
    for (term, is_member) in [(9, true), (u64::MAX, false)] {
        let ids = format!("group {:016x}\nmember {own_id:016x}", id.unwrap());
        let record = format!("{ids}\nterm {term}\nvote 0\nroster 4\nvoter {own_id:016x} host 2\n");
        group.take(Step::Record, 1, record.as_bytes());
        group.take(Step::Isolation, 1, &[70]);
        assert_eq!(group.view(1).id.is_some(), is_member);
    }
}
