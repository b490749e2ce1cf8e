//! Random sequences go to AmberKV and to Redis 8.8. Replies, notifications and data must agree.

mod agreement;
mod arrays;
mod primaries;

use std::collections::{BTreeMap, BTreeSet};

use amberkv_tests::generator::{CommandTable, Generator, Repertoire, Step, seeds};
use amberkv_tests::{
    Connection, Launch, Peer, Server, Value, assert_same_contents, exact_contents,
};

const SEQUENCES: u64 = 130;
const STEPS: usize = 400;
const STEPS_SHOWN: usize = 12;

#[test]
fn random_sequences_are_answered_as_redis_answers_them() {
    let mut generator = generator_for_both(Peer::Redis88, Repertoire::Redis8);
    let failures: Vec<_> = seeds(SEQUENCES)
        .filter_map(|seed| {
            let mut args = generator.restart(seed);
            args.extend(["--appendonly", "no", "--notify-keyspace-events", "EAnocT"]);
            args.extend(["--enable-debug-command", "yes"]);
            let amber = Server::start(&args);
            // A high `hz` ends short waits promptly.
            args.extend(["--hz", "500", "--locale-collate", "C"]);
            let redis = Launch::new().peer(Peer::Redis88).args(&args).start();
            let protocol = if seed % 3 == 0 { 3 } else { 2 };
            let (ours, theirs) = (Side::new(&amber, protocol), Side::new(&redis, protocol));
            let difference = compare(&mut generator, ours, theirs).err()?;
            Some(format!("seed {seed}, RESP{protocol}: {difference}"))
        })
        .collect();
    assert!(failures.is_empty(), "{}\n{} sequences differ", failures.join("\n\n"), failures.len());
}

#[test]
fn commands_have_the_tips_that_they_have_in_redis() {
    let (amber, redis) = (Server::start(&[]), Launch::new().peer(Peer::Redis88).start());
    let (mut ours, mut theirs) = (amber.connect(), redis.connect());
    let tips = |server: &mut Connection, name: &[u8]| {
        let rows = server.call_words(&[b"COMMAND", &b"INFO"[..], name]);
        let tips = rows.as_items()?[0].as_items()?[7].as_items()?;
        Some(BTreeSet::from_iter(tips.iter().map(Value::to_string)))
    };
    let mut different = Vec::new();
    for name in ours.call("COMMAND LIST").as_items().expect("names") {
        let bytes = name.as_bytes().expect("a name");
        if tips(&mut theirs, bytes).is_some_and(|want| tips(&mut ours, bytes) != Some(want)) {
            different.push(name.to_string());
        }
    }
    assert!(different.is_empty(), "{different:?}");
}

#[test]
fn the_manual_lists_every_command_beyond_redis_7_4() {
    let names = |server: Server| {
        let list = server.connect().call("COMMAND LIST");
        let names = list.as_items().expect("names").iter().filter_map(Value::as_bytes);
        BTreeSet::from_iter(names.map(|name| String::from_utf8_lossy(name).to_uppercase()))
    };
    let ours = names(Server::start(&[]));
    let old = names(Launch::new().peer(Peer::Redis74).start());
    let page = include_str!("../../../docs/data-types.md");
    let is_listed = |name: &str| page.contains(&format!("`{}`", name.replace('|', " ")));
    let is_covered = |name: &&String| match name.split_once('|') {
        Some((container, _)) if !old.contains(container) => is_listed(container),
        _ => is_listed(name),
    };
    let missing = Vec::from_iter(ours.difference(&old).filter(|name| !is_covered(name)));
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn redis_loads_the_log_of_a_random_sequence() {
    load_logs(Peer::Redis74);
    load_logs(Peer::Redis88);
}

fn load_logs(peer: Peer) {
    let mut generator = generator_for_both(peer, Repertoire::Comparable);
    for seed in seeds(SEQUENCES / 10) {
        let mut args = generator.restart(seed);
        args.extend(["--appendonly", "yes"]);
        let amber = Server::start(&args);
        let mut client = amber.connect();
        for _ in 0..STEPS {
            let step = generator.step();
            generator.observe(&step, &step.run(&mut client));
        }
        let in_memory = exact_contents(&mut client);
        let redis = amber.stop().peer(peer).start();
        let loaded = exact_contents(&mut redis.connect());
        assert_same_contents(&loaded, &in_memory, &format!("what Redis loaded for seed {seed}"));
    }
}

fn generator_for_both(peer: Peer, repertoire: Repertoire) -> Generator {
    let (amber, redis) = (Server::start(&[]), Launch::new().peer(peer).start());
    let [ours, theirs] = [amber, redis].map(|server| CommandTable::of(&mut server.connect()));
    Generator::new(ours.shared_with(&theirs), repertoire)
}

/// Runs one sequence, up to its first difference.
fn compare(generator: &mut Generator, mut ours: Side, mut theirs: Side) -> Result<(), String> {
    let mut history = Vec::new();
    for _ in 0..STEPS {
        let step = generator.step();
        if !agreement::can_be_compared(&step) {
            continue;
        }
        let command = step.requests[0].command;
        // Which expired keys these meet is left to chance.
        if matches!(command, "randomkey" | "scan" | "memory|usage") {
            ours.remove_expired_keys();
            theirs.remove_expired_keys();
        }
        if step.requests.iter().any(|request| request.command.starts_with("sort")) {
            // Redis's `SORT` fails on the `errno` of an earlier number out of range. This clears it.
            theirs.client.expect("ZINCRBY key no-number member", "-ERR value is not a valid float");
        }
        let (got, want) = (step.run(&mut ours.client), step.run(&mut theirs.client));
        let differ = |what: String| format!("{}{step}\n{what}", related(&history, &step));
        if got.len() != want.len() {
            return Err(differ(format!(" got: {got:?}\nwant: {want:?}")));
        }
        for (place, (got, want)) in got.iter().zip(&want).enumerate() {
            let request = &step.requests[place.min(step.requests.len() - 1)];
            if !agreement::replies_agree(request, got, want) {
                return Err(differ(format!("  at: {request}\n got: {got}\nwant: {want}")));
            }
        }
        let (got_events, wanted_events) = (ours.events(), theirs.events());
        if got_events.iter().chain(&wanted_events).any(|event| event.contains(":expired ")) {
            // Each server may notice an expired key at a moment of its choice.
            ours.remove_expired_keys();
            theirs.remove_expired_keys();
        } else if !agreement::events_agree(&step, &got_events, &wanted_events) {
            return Err(differ(format!(" got: {got_events:?}\nwant: {wanted_events:?}")));
        }
        if command == "spop" && got != want {
            theirs.pop_instead(&step.requests[0].words[1], &want[0], &got[0]);
        }
        if step.requests.iter().any(|request| matches!(request.command, "xreadgroup" | "xclaim")) {
            theirs.cap_entries_read();
        }
        generator.observe(&step, &got);
        history.push(step);
    }
    let (mut got, want) = (ours.contents(), theirs.contents());
    agreement::align(&mut got, &want);
    match got.keys().chain(want.keys()).find(|name| got.get(*name) != want.get(*name)) {
        Some(name) => Err(format!("{name}\n got: {:?}\nwant: {:?}", got.get(name), want.get(name))),
        None => Ok(()),
    }
}

/// The last steps that name the first argument of one of `step`'s requests, each on a line.
fn related(history: &[Step], step: &Step) -> String {
    let keys: Vec<_> = step.requests.iter().filter_map(|request| request.words.get(1)).collect();
    let names_key = |earlier: &&Step| {
        earlier.requests.iter().flat_map(|request| &request.words).any(|word| keys.contains(&word))
    };
    let steps: Vec<_> = history.iter().filter(names_key).collect();
    let shown = &steps[steps.len().saturating_sub(STEPS_SHOWN)..];
    shown.iter().map(|step| format!("\n    {step}")).chain(["\n".to_owned()]).collect()
}

/// One server's connections for one sequence.
struct Side {
    client: Connection,
    listener: Connection,
}

impl Side {
    fn new(server: &Server, protocol: u8) -> Self {
        let (mut client, mut listener) = (server.connect(), server.connect());
        client.expect("DEBUG SET-ACTIVE-EXPIRE 0", "OK");
        client.call(&format!("HELLO {protocol}"));
        listener.call("PSUBSCRIBE __*keyevent@*");
        Self { client, listener }
    }

    /// The notifications since the last call.
    fn events(&mut self) -> Vec<String> {
        self.listener.send("PING");
        let event = || match self.listener.receive().as_items() {
            Some([_, _, channel, key]) => Some(format!("{channel} {key}").replace('"', "")),
            _ => None,
        };
        std::iter::from_fn(event).collect()
    }

    fn remove_expired_keys(&mut self) {
        self.client.call("SCAN 0 COUNT 1000");
        self.events();
    }

    /// Puts back what `SPOP` gave, and takes out what it gave on the other server.
    fn pop_instead(&mut self, key: &[u8], popped: &Value, wanted: &Value) {
        for (command, reply) in [("SADD", popped), ("SREM", wanted)] {
            let members = reply.as_items().unwrap_or(std::slice::from_ref(reply));
            let mut words = vec![command.as_bytes(), key];
            words.extend(members.iter().filter_map(Value::as_bytes));
            let changed = self.client.call_words(&words);
            assert_eq!(changed.as_int(), Some(members.len() as i64), "SPOP gave {wanted}");
        }
        self.events();
    }

    /// Redis lets a group read more entries than were added, until it replays its log.
    fn cap_entries_read(&mut self) {
        const SCRIPT: &str = "
            for _, key in ipairs(redis.call('KEYS', '*')) do
                for _, group in ipairs(redis.pcall('XINFO', 'GROUPS', key)) do
                    redis.call('XGROUP', 'SETID', key, group[2], group[8], 'ENTRIESREAD', group[10] or -1)
                end
            end";
        assert_eq!(self.client.call_words(&["EVAL", SCRIPT, "0"]), Value::Null);
        self.events();
    }

    fn contents(&mut self) -> BTreeMap<String, String> {
        self.client.call("HELLO 2");
        exact_contents(&mut self.client)
    }
}
