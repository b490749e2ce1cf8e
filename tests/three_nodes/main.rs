//! Three servers replicate, from a seed, while links are cut, processes are killed, power fails and
//! an operator changes roles. The engine, replication and the durability policy are the real ones.
//! Only sockets, threads, the clock and the disk are simulated.
//!
//! `SEED=N` replays one schedule, step by step. `SCHEDULES=N` runs more, from `FIRST_SEED` on.

mod link;
mod machine;
mod oracle;
mod schedule;

use amber_simulated::run_schedules;
use schedule::{Event, Schedule};

const SCHEDULES: u64 = 2000;

#[test]
fn replicas_hold_a_prefix_of_whole_transactions_and_only_fit_ones_say_so() {
    run_schedules(SCHEDULES, &Event::ALL, |seed, is_traced| Schedule::new(seed, is_traced).run());
}
