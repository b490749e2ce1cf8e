//! After any sequence of commands, settings, pauses, roles and restarts, the log and a snapshot each
//! give back what was in memory.

mod cases;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::net::{Ipv4Addr, TcpListener};

use amberkv_tests::generator::{
    CommandTable, Generator, Repertoire, Request, Step, Wrapping, random_settings, seeds,
};
use amberkv_tests::{
    Connection, Launch, Server, assert_same_contents, exact_contents, settled_contents, wait_until,
};
use fastrand::Rng;

const SEQUENCES: u64 = 84;
/// While a write has changed nothing, so many more seeds are looked at, for those that dwell on it.
const FURTHER_SEQUENCES: u64 = 1000;
const STEPS: usize = 400;
const ALWAYS: [&str; 6] = ["--save", "", "--appendfsync", "no", "--replica-read-only", "no"];
/// An older version leaves out what it has no place for, and filters are compared by `DUMP`.
const USUAL_FORMAT: &str = "CONFIG SET rdb-version auto rdbcompression yes";

/// A primary that never answers, under which a server stays a replica with its own data.
struct SilentPrimary(TcpListener);

impl SilentPrimary {
    fn new() -> Self {
        Self(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap())
    }

    fn command_to_follow(&self) -> String {
        format!("REPLICAOF 127.0.0.1 {}", self.0.local_addr().unwrap().port())
    }
}

#[test]
fn the_log_and_a_snapshot_give_back_what_was_in_memory() {
    let table = CommandTable::of(&mut Server::start(&[]).connect());
    let mut idle: BTreeSet<_> = table.with_flag("write").map(str::to_owned).collect();
    let mut ordinary = Generator::new(table.clone(), Repertoire::Everything);
    let mut extreme = Generator::new(table, Repertoire::Extremes);

    let usual = seeds(SEQUENCES);
    let is_full_run = usual.end - usual.start >= SEQUENCES;
    let further = if is_full_run { FURTHER_SEQUENCES } else { 0 };
    for seed in usual.start..usual.end + further {
        // Extremes use up a stream's ids and leave few keys, so most sequences go without them.
        let generator = if seed % 3 == 2 { &mut extreme } else { &mut ordinary };
        let args = generator.restart(seed);
        if seed >= usual.end && !idle.iter().any(|command| generator.dwells_on(command)) {
            continue;
        }
        let (mut rng, primary) = (Rng::with_seed(seed), SilentPrimary::new());
        let mut server = Server::start(&[&args, &ALWAYS[..]].concat());
        let mut client = server.connect();
        let restart_at = rng.usize(..STEPS);
        for number in 0..STEPS {
            if number == STEPS / 4 && seed % 2 == 1 {
                let base_is_rdb = if seed % 4 == 1 { "yes" } else { "no" };
                client.expect(&format!("CONFIG SET aof-use-rdb-preamble {base_is_rdb}"), "OK");
                client.expect(USUAL_FORMAT, "OK");
                client.call("BGREWRITEAOF");
            }
            if number == restart_at {
                let in_memory = final_contents(&mut client);
                server = restart(server, &in_memory, &mut rng, seed);
                client = server.connect();
            }
            let mut step = generator.step();
            disturb(&mut step, &mut client, &primary, &mut rng);
            let replies = run_and_note_work(&step, &mut client, &mut idle);
            generator.observe(&step, &replies);
        }
        let in_memory = final_contents(&mut client);
        client.expect("SAVE", "OK");

        let elsewhere = Launch::new().args(&["--appendonly", "no"]);
        fs::rename(server.dir().join("dump.rdb"), elsewhere.dir().join("dump.rdb")).unwrap();
        let loaded = exact_contents(&mut elsewhere.start().connect());
        assert_same_contents(&loaded, &in_memory, &format!("the snapshot of seed {seed}"));

        restart(server, &in_memory, &mut rng, seed);
    }

    assert!(idle.is_empty() || !is_full_run, "the rules for {idle:?} never changed anything");
}

/// Now and then changes a setting or the role before a step, or pauses writes before or amid it.
fn disturb(step: &mut Step, client: &mut Connection, primary: &SilentPrimary, rng: &mut Rng) {
    const PAUSE: &str = "CLIENT PAUSE 1 WRITE";
    match rng.u8(..100) {
        0..10 => {
            let settings = random_settings(rng);
            let [name, value] = rng.choice(settings).unwrap();
            client.expect(&format!("CONFIG SET {name} '{value}'"), "OK");
        }
        10 => client.expect(&primary.command_to_follow(), "OK…"),
        11 => client.expect("REPLICAOF NO ONE", "OK"),
        12 => client.expect(PAUSE, "OK"),
        13..23 if step.wrapping != Wrapping::Script => {
            let words = PAUSE.split(' ').map(Vec::from).collect();
            let place = rng.usize(..step.requests.len());
            step.requests.insert(place, Request { command: "client|pause", words });
            step.wrapping = Wrapping::Transaction;
        }
        _ => {}
    }
}

/// Kills the server, and starts it under other settings. Its log must give back `in_memory`.
fn restart(
    server: Server,
    in_memory: &BTreeMap<String, String>,
    rng: &mut Rng,
    seed: u64,
) -> Server {
    let lines = random_settings(rng).into_iter().map(|[name, value]| format!("{name} '{value}'\n"));
    let server = server.kill().config(lines.collect::<String>()).args(&ALWAYS).start();
    let mut client = server.connect();
    client.expect(USUAL_FORMAT, "OK");
    let replayed = exact_contents(&mut client);
    assert_same_contents(&replayed, in_memory, &format!("the log of seed {seed}"));
    server
}

/// Strikes the step's command from `idle` if it changes data.
fn run_and_note_work(
    step: &Step,
    client: &mut Connection,
    idle: &mut BTreeSet<String>,
) -> Vec<amberkv_tests::Value> {
    let command = step.requests[0].command;
    if step.wrapping != Wrapping::Alone || !idle.contains(command) {
        return step.run(client);
    }
    let before = client.info("rdb_changes_since_last_save");
    let replies = step.run(client);
    if client.info("rdb_changes_since_last_save") != before {
        idle.remove(command);
    }
    replies
}

/// The contents once all that is to expire soon has gone.
fn final_contents(client: &mut Connection) -> BTreeMap<String, String> {
    client.expect("REPLICAOF NO ONE", "OK");
    client.expect(USUAL_FORMAT, "OK");
    wait_until("the rewrite ends", || client.info("aof_rewrite_in_progress") == "0");
    settled_contents(|| exact_contents(client))
}
