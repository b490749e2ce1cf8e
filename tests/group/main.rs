//! A group of three or five serves clients, from a seed, while networks, processes, disks and clocks
//! fail and an operator changes its members. The member, the engine and the durability policy are the
//! real ones. Only sockets, threads, clocks and disks are simulated.
//!
//! `SEED=N` replays one schedule, step by step. `SCHEDULES=N` runs more, from `FIRST_SEED` on.

mod clock;
mod connection;
mod directed;
mod fixture;
mod flaw;
mod history;
mod machine;
mod network;
mod schedule;
mod teeth;
mod trace;
mod world;

use amber_simulated::run_schedules;
use schedule::Schedule;

const SCHEDULES: u64 = 200;

/// What enough schedules must have, for a run to prove anything.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    FiveMembers,
    TwentyWrites,
    UnknownOutcome,
    ReadOfFollower,
    /// It took itself for the leader, after another had acknowledged a write.
    ReadOfOldLeader,
    Failover,
    ThreeFailovers,
    FailedSuccession,
    PowerCutOfAll,
    FaultInTransition,
    /// A write was taken while a minority was cut off.
    BareMajority,
    /// A deposed leader has loaded its log again.
    Reload,
    /// A snapshot has replaced the log of a server that was a member already.
    FetchByMember,
    /// Wiped members have their votes again.
    Rejoin,
    Addition,
    Removal,
    Handover,
    Rewrite,
}

impl Event {
    const ALL: [Self; 18] = [
        Self::FiveMembers,
        Self::TwentyWrites,
        Self::UnknownOutcome,
        Self::ReadOfFollower,
        Self::ReadOfOldLeader,
        Self::Failover,
        Self::ThreeFailovers,
        Self::FailedSuccession,
        Self::PowerCutOfAll,
        Self::FaultInTransition,
        Self::BareMajority,
        Self::Reload,
        Self::FetchByMember,
        Self::Rejoin,
        Self::Addition,
        Self::Removal,
        Self::Handover,
        Self::Rewrite,
    ];

    /// For an operator's command that was not refused.
    fn of_success(command: &str) -> Option<Self> {
        let rows = [
            ("GROUP ADD", Self::Addition),
            ("GROUP REMOVE", Self::Removal),
            ("FAILOVER", Self::Handover),
            ("BGREWRITEAOF", Self::Rewrite),
        ];
        rows.into_iter().find(|(words, _)| command.contains(words)).map(|(_, event)| event)
    }
}

#[test]
fn histories_are_linearizable_and_the_group_recovers() {
    run_schedules(SCHEDULES, &Event::ALL, |seed, is_traced| {
        let _trace = is_traced.then(trace::begin);
        Schedule::new(seed, None).run().expect("the history is sound")
    });
}

#[test]
fn a_seed_repeats_its_schedule() {
    // Any difference changes how many numbers are drawn.
    let run = |seed| (Schedule::new(seed, None).run(), fastrand::u64(..));
    for seed in 0..5 {
        assert_eq!(run(seed), run(seed));
    }
}
