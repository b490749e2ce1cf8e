//! Keys that other clients never stop writing to.

use amberkv_tests::{Connection, Load, Server};

use super::{BY_DEPLOY, apply, play, undo_from, while_writing};

#[test]
fn a_counter_that_never_rests_loses_no_increment_through_rewrites() {
    let server = Server::start(&[]);
    play(&server, "!INCRBY counter 1000000000");
    let load = Load::start(&server);
    apply(&server, &BY_DEPLOY, 0);
    drop(load);
    let mut client = server.connect();
    let stats = client.info("cmdstat_incr");
    let increments = stats.strip_prefix("calls=").unwrap().split(',').next().unwrap();
    assert_eq!(client.text("GET counter"), increments);
}

/// Its transaction takes the server many reads, between which other clients have their turn.
#[test]
fn a_large_key_that_never_rests_gets_through() {
    const LEN: usize = 600_000;
    let server = Server::start(&[]);
    let noise = Vec::from_iter(std::iter::repeat_with(|| fastrand::u8(..)).take(LEN));
    server.connect().call_words(&[&b"SET"[..], b"large", &noise]);
    play(&server, "!APPEND large junk");
    let write = |app: &mut Connection, _| _ = app.int("APPEND large x");
    let appends = while_writing(&server, write, || _ = apply(&server, &BY_DEPLOY, 0));
    server.connect().expect("STRLEN large", &(LEN + appends).to_string());
}

#[test]
fn pauses_that_are_too_short_are_not_repeated_and_lose_nothing() {
    for (max_pause, most_pauses) in [("0s", 0), ("1ms", 2)] {
        let server = Server::start(&[]);
        play(&server, "SETRANGE large 2000000 x; !APPEND large junk");
        let options = ["--client-name", "deploy", "--apply", "--max-pause", max_pause];
        let mut code = 2;
        let write = |app: &mut Connection, _| _ = app.int("APPEND large x");
        let undo = || code = undo_from(server.dir(), &server, &options).code;
        let appends = while_writing(&server, write, undo);

        // By luck it may have got through.
        let junk = [0, "junk".len()][code as usize];
        let mut client = server.connect();
        client.expect("STRLEN large", &(2_000_001 + junk + appends).to_string());
        let stats = client.text("INFO commandstats");
        let calls = stats.split_once("client|pause:calls=").map(|(_, rest)| rest.split(',').next());
        let pauses: u32 = calls.flatten().map_or(0, |calls| calls.parse().unwrap());
        assert!(pauses <= most_pauses, "{pauses} pauses of {max_pause}");
    }
}

#[test]
fn a_queue_that_is_being_worked_off_loses_and_repeats_no_job() {
    let server = Server::start(&[]);
    play(&server, "!RPUSH queue junk1 junk2 junk3");
    let work = |app: &mut Connection, job| {
        app.call(&format!("RPUSH queue {job}"));
        app.call("LMOVE queue done LEFT RIGHT");
    };
    let jobs = while_writing(&server, work, || _ = apply(&server, &BY_DEPLOY, 0));
    let want = Vec::from_iter((0..jobs).map(|job| job.to_string()));
    let mut client = server.connect();
    client.expect("LRANGE done 0 -1", &format!("{want:?}"));
    client.expect("EXISTS queue", "0");
}
