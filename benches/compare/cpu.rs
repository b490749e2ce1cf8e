//! What requests cost in CPU time when they come at their own pace.

use std::thread::sleep;
use std::time::{Duration, Instant};

use amberkv_tests::Server;

use crate::data::accept_replies;
use crate::process;
use crate::table::Unit;
use crate::trial::{Log, Trial};

const CLIENTS: usize = 16;
const TIME_FOR_EACH_RATE: Duration = Duration::from_secs(3);

pub(crate) fn at_moderate_rates(trial: &mut Trial) {
    let server = trial.start(Log::EverySecond);
    for rate in [1000, 5000, 20_000] {
        let share = share_of_a_core(&server, rate);
        trial.record(format!("CPU at {rate} requests a second"), 100.0 * share, Unit::Percent);
    }
}

/// Requests arrive at random times, and one in ten is a write.
fn share_of_a_core(server: &Server, rate: u32) -> f64 {
    let mut clients = Vec::from_iter((0..CLIENTS).map(|_| server.connect()));
    clients.iter_mut().for_each(|client| client.send("PING"));
    let mut random = fastrand::Rng::with_seed(1);
    let used_before = process::cpu_time(server);
    let began = Instant::now();
    let mut due = began;
    for number in (0..).take_while(|_| began.elapsed() < TIME_FOR_EACH_RATE) {
        due += Duration::from_secs_f64(-(1.0 - random.f64()).ln() / f64::from(rate));
        sleep(due.saturating_duration_since(Instant::now()));
        let client = &mut clients[number % CLIENTS];
        accept_replies(client, 1);
        client.send(if number % 10 == 0 { "SET key value" } else { "GET key" });
    }
    (process::cpu_time(server) - used_before).div_duration_f64(began.elapsed())
}
