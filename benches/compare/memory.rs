//! What forks cost, and whether memory goes back to the system.

use std::thread::sleep;
use std::time::Duration;

use amberkv_tests::Server;

use crate::data::{self, SMALL_VALUE_LEN};
use crate::process;
use crate::tails::READ;
use crate::traffic::{Load, Waits, beside};
use crate::trial::{Log, Trial};

const VALUE_LEN: usize = 200;
const BETWEEN_SAVES: Duration = Duration::from_secs(1);
const AFTER_FORK: Duration = Duration::from_millis(20);
const BETWEEN_SAMPLES: Duration = Duration::from_millis(100);
/// jemalloc takes ten seconds to give back what is free.
const DECAY: Duration = Duration::from_secs(11);

pub(crate) fn forks(trial: &mut Trial) {
    let (server, keys) = (trial.start(Log::Off), trial.scaled(2_000_000));
    data::fill(&server, keys, VALUE_LEN);
    trial.record_memory("Resident before", process::resident(&server));
    let writes = Load::Writes { value: &data::value(VALUE_LEN) };
    let saves = [("first", "reads", Load::Reads), ("second", "writes", writes)];
    for (ordinal, load_name, load) in saves {
        let before = process::with_children(&server);
        begin_save(trial, &server, ordinal);
        let mut peak = before;
        let sample = || peak = peak.max(process::with_children(&server));
        beside(BETWEEN_SAMPLES, sample, || {
            load.during(&server, keys, || data::finish_snapshot(&mut server.connect()));
        });
        trial.record_memory(format!("Extra memory under {load_name}"), peak - before);
    }
    // Writes beside a child split huge pages, which makes the next fork dearer.
    begin_save(trial, &server, "third");
}

fn begin_save(trial: &mut Trial, server: &Server, ordinal: &str) {
    let mut connection = server.connect();
    sleep(BETWEEN_SAVES);
    let waits = Waits::during(server, READ, || {
        connection.expect("BGSAVE", "Background…");
        sleep(AFTER_FORK);
    });
    trial.record_time(format!("Longest wait at the {ordinal} fork"), waits.longest());
}

pub(crate) fn resident(trial: &mut Trial) {
    let (server, keys) = (trial.start(Log::Off), trial.scaled(2_000_000));
    data::expect_keys(&server, 0);
    trial.record_memory("Empty", process::resident(&server));
    data::fill(&server, keys, SMALL_VALUE_LEN);
    trial.record_memory("Full", process::resident(&server));
    data::in_batches(&server, keys, |connection, keys| {
        let doomed = keys.iter().filter(|key| !key.ends_with(b"0"));
        doomed.map(|key| connection.client.queue(&[&b"DEL"[..], key])).count()
    });
    data::expect_keys(&server, keys.div_ceil(10));
    sleep(DECAY);
    trial.record_memory(format!("{DECAY:?} after deleting"), process::resident(&server));
}
