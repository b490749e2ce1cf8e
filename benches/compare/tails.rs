//! How long a client waits while the server does something large.

use std::thread::sleep;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use amberkv_tests::Server;

use crate::data::{self, SMALL_VALUE_LEN};
use crate::traffic::{Load, Waits};
use crate::trial::{Log, Trial, timed};

pub(crate) const READ: &str = "GET absent";
/// Memory may be freed, and files removed, after the job is reported done.
const AFTERMATH: Duration = Duration::from_millis(500);

pub(crate) fn grow(trial: &mut Trial) {
    let (server, keys) = (trial.start(Log::Off), trial.scaled(20_000_000));
    let fill = || data::fill(&server, keys, SMALL_VALUE_LEN);
    let (waits, time) = timed(|| Waits::during(&server, READ, fill));
    waits.record(trial);
    trial.record_time_per_key("`MSET`", time, keys);
}

pub(crate) fn expire(trial: &mut Trial) {
    let (server, keys) = (trial.start(Log::EverySecond), trial.scaled(1_000_000));
    let time_to_fill = Duration::from_secs(1) + Duration::from_micros(4) * keys as u32;
    let expiry = SystemTime::now() + time_to_fill;
    let unix_ms = expiry.duration_since(UNIX_EPOCH).expect("the clock is set").as_millis();
    data::set_each(&server, keys, &["PXAT", &unix_ms.to_string()]);
    sleep(expiry.duration_since(SystemTime::now()).expect("the keys are in before they expire"));

    let (mut connection, all_gone) = (server.connect(), format!("expired_keys:{keys}\r"));
    let watch = || {
        amberkv_tests::wait_until("the keys have expired", || {
            connection.text("INFO stats").contains(&all_gone)
        });
    };
    let (waits, time) = timed(|| Waits::during(&server, READ, watch));
    waits.record(trial);
    trial.record_time("Until all are gone", time);
}

pub(crate) fn delete(trial: &mut Trial) {
    let server = trial.start(Log::Off);
    for command in ["DEL", "UNLINK"] {
        data::in_batches(&server, trial.scaled(2_000_000), |connection, members| {
            let mut words = vec![&b"SADD"[..], b"huge"];
            words.extend(members.iter().map(|member| &member[..]));
            connection.client.queue(&words);
            1
        });
        record_deletion(trial, &server, command, "set");
    }
    server.connect().int(&format!("SETRANGE huge {} x", trial.scaled(500_000_000)));
    // Otherwise a server may leave its pages untouched.
    server.connect().int("BITOP NOT huge huge");
    sleep(AFTERMATH);
    record_deletion(trial, &server, "DEL", "string");
}

fn record_deletion(trial: &mut Trial, server: &Server, command: &str, kind: &str) {
    let waits = Waits::during(server, READ, || {
        assert_eq!(server.connect().int(&format!("{command} huge")), 1);
        sleep(AFTERMATH);
    });
    trial.record_time(format!("Longest wait, `{command}` of the {kind}"), waits.longest());
}

pub(crate) fn rewrite(trial: &mut Trial) {
    let (server, keys) = (trial.start(Log::EverySecond), trial.scaled(2_000_000));
    data::fill(&server, keys, SMALL_VALUE_LEN);
    let load = Load::Writes { value: &data::value(SMALL_VALUE_LEN) };
    let waits = Waits::during(&server, "INCR counter", || {
        load.during(&server, keys, || {
            data::snapshot(&server, "BGREWRITEAOF");
            sleep(AFTERMATH);
        });
    });
    waits.record(trial);
}
