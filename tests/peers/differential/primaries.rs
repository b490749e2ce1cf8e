//! Redis 8.8 and Valkey 9.1 run every write that they have, with every option, as the primary of
//! AmberKV. A replica of their own kind runs beside it, as some state reaches no replica at all.

use std::collections::{BTreeMap, BTreeSet};

use amberkv_tests::generator::{
    CommandTable, Generator, Repertoire, Request, Step, Wrapping, seeds,
};
use amberkv_tests::replication::{EAGER, attach};
use amberkv_tests::{
    Connection, Launch, Peer, Server, Value, exact_contents, settled_contents, wait_until,
};

use super::agreement::{has_malformed_digest, without_negative_zero};

const SEQUENCES: u64 = 14;
/// While a case is missing, so many more seeds are tried, which aim at it.
const AIMED_SEQUENCES: u64 = 1400;
const ROUNDS: usize = 4;
const STEPS_PER_ROUND: usize = 50;

/// Why these commands, or these options of theirs, have no case.
const LEFT_OUT: &[(&str, &[&str])] = &[
    ("AmberKV only carries vector sets", &["vadd", "vrem", "vsetattr"]),
    ("They need a cluster", &["trimslots", "cluster|flushslot"]),
    (
        "They cannot go with `STORE`, and without it nothing is written",
        &[
            "georadius WITHCOORD",
            "georadius WITHDIST",
            "georadius WITHHASH",
            "georadiusbymember WITHCOORD",
            "georadiusbymember WITHDIST",
            "georadiusbymember WITHHASH",
        ],
    ),
];

#[test]
fn we_apply_every_write_of_redis() {
    apply_every_write(Peer::Redis88);
}

#[test]
fn we_apply_every_write_of_valkey() {
    apply_every_write(Peer::Valkey91);
}

fn apply_every_write(peer: Peer) {
    let (mut generator, mut missing) = cases_for(peer);
    let mut failures = Vec::new();
    let usual = seeds(SEQUENCES);
    for seed in usual.start..usual.end + AIMED_SEQUENCES {
        let args = generator.restart(seed);
        let is_aimed = seed >= usual.end;
        if is_aimed && !missing.iter().any(|case| generator.dwells_on(parts(case).0)) {
            continue;
        }
        let trio = Trio::start(peer, &args);
        if let Err(difference) = trio.run(&mut generator, &mut missing, is_aimed) {
            failures.push(format!("seed {seed}: {difference}"));
        }
    }
    assert!(failures.is_empty(), "{}\n{} sequences differ", failures.join("\n\n"), failures.len());
    let is_narrowed = std::env::var_os("AMBERKV_SECTION").is_some();
    assert!(
        missing.is_empty() || is_narrowed,
        "{peer:?} never replicated {missing:?}. Add to stock.grammar"
    );
}

/// The cases are each write command's name, and its name with each of its options.
fn cases_for(peer: Peer) -> (Generator, BTreeSet<String>) {
    let is_left_out = |case: &str| LEFT_OUT.iter().any(|(_, cases)| cases.contains(&case));
    let ours = CommandTable::of(&mut Server::start(&[]).connect());
    let server = Launch::new().peer(peer).start();
    let mut connection = server.connect();
    let theirs = CommandTable::of(&mut connection);
    let writes: Vec<_> = theirs.with_flag("write").filter(|name| !is_left_out(name)).collect();
    let mut cases = BTreeSet::new();
    for &name in &writes {
        let docs = connection.call_words(&["COMMAND", "DOCS", name]);
        cases.insert(name.to_owned());
        cases.extend(tokens(&docs).into_iter().map(|token| format!("{name} {token}")));
    }
    cases.retain(|case| !is_left_out(case));
    assert!(cases.contains("set KEEPTTL"), "COMMAND DOCS was not understood");
    let table = theirs
        .clone()
        .only(|name| writes.contains(&name) || ours.contains(name) && !is_left_out(name));
    (Generator::new(table, Repertoire::Stock), cases)
}

/// The command of a case, and its option.
fn parts(case: &str) -> (&str, Option<&str>) {
    case.split_once(' ').map_or((case, None), |(command, option)| (command, Some(option)))
}

/// The keywords anywhere in a reply of `COMMAND DOCS`.
fn tokens(docs: &Value) -> Vec<String> {
    let items = docs.as_items().unwrap_or_default();
    let named = items.chunks_exact(2).filter(|pair| pair[0].as_bytes() == Some(b"token"));
    let own = named.filter_map(|pair| pair[1].as_bytes()).map(uppercase);
    own.chain(items.iter().flat_map(tokens)).collect()
}

fn uppercase(word: &[u8]) -> String {
    String::from_utf8_lossy(word).to_uppercase()
}

struct Trio {
    primary: Server,
    ours: Server,
    theirs: Server,
    /// Where the fields of a group begin that are not compared.
    uncompared: &'static str,
}

impl Trio {
    fn start(peer: Peer, args: &[&str]) -> Self {
        // Only under the default does a replica give a HyperLogLog the bytes that its primary does.
        let args = [args, &EAGER, &["--hll-sparse-max-bytes", "3000"]].concat();
        // A high `hz` ends short waits promptly.
        let stock_args = [&args[..], &["--hz", "500", "--repl-diskless-sync", "no"]].concat();
        let start_stock = || Launch::new().peer(peer).args(&stock_args).start();
        // Valkey does not lower `entries-read` to the entries that were added.
        let uncompared = if peer == Peer::Valkey91 { " entries-read " } else { " lag " };
        let trio = Self {
            primary: start_stock(),
            ours: Server::start(&args),
            theirs: start_stock(),
            uncompared,
        };
        attach(&trio.ours, trio.primary.port());
        attach(&trio.theirs, trio.primary.port());
        trio
    }

    /// Runs one sequence up to its first difference, and strikes out the cases that were replicated.
    fn run(
        &self,
        generator: &mut Generator,
        missing: &mut BTreeSet<String>,
        is_aimed: bool,
    ) -> Result<(), String> {
        let mut client = self.primary.connect();
        for _ in 0..ROUNDS {
            let mut history = String::new();
            let mut reached = offset(&mut client);
            for number in 0..STEPS_PER_ROUND {
                let aims = missing.iter().map(|case| parts(case));
                let aims =
                    Vec::from_iter(aims.filter(|aim| is_aimed && generator.dwells_on(aim.0)));
                let step = match aims.get(number / 2 % aims.len().max(1)) {
                    Some(&(command, option)) if number % 2 == 1 => {
                        generator.step_with(command, option)
                    }
                    _ => generator.step(),
                };
                let is_skipped = |request| {
                    has_malformed_digest(request) || may_differ(&step, request, &mut client)
                };
                if step.requests.iter().any(is_skipped) {
                    continue;
                }
                let replies = step.run(&mut client);
                generator.observe(&step, &replies);
                let before = std::mem::replace(&mut reached, offset(&mut client));
                if reached == before {
                    continue;
                }
                history += &format!("\n    {step}");
                if step.wrapping == Wrapping::Alone && !matches!(replies[0], Value::Error(_)) {
                    let Request { command, words } = &step.requests[0];
                    missing.remove(*command);
                    for word in words {
                        missing.remove(&format!("{command} {}", uppercase(word)));
                    }
                }
            }
            self.compare().map_err(|difference| format!("{history}\n{difference}"))?;
        }
        Ok(())
    }

    /// Keys may still be expiring, so a difference counts only if the primary is unchanged meanwhile.
    fn compare(&self) -> Result<(), String> {
        let mut primary = self.primary.connect();
        loop {
            let want = settled_contents(|| read(&mut primary, self.uncompared));
            let goal = offset(&mut primary);
            let got = contents_at(&self.ours, goal, self.uncompared)?;
            if got == want {
                return Ok(());
            }
            let usual = contents_at(&self.theirs, goal, self.uncompared)?;
            let differs = |name: &&String| {
                got.get(*name) != want.get(*name) && got.get(*name) != usual.get(*name)
            };
            let Some(name) = got.keys().chain(want.keys()).find(differs) else { return Ok(()) };
            if offset(&mut primary) == goal && read(&mut primary, self.uncompared) == want {
                let [got, want, usual] = [&got, &want, &usual]
                    .map(|contents| contents.get(name).map_or("nothing", String::as_str));
                return Err(format!(
                    "{name}\n  got: {got:.2000}\n want: {want:.2000}\nusual: {usual:.2000}"
                ));
            }
        }
    }
}

/// Without the lag of streams' groups, which is not stored, and without the sign of a zero score.
fn read(server: &mut Connection, uncompared: &str) -> BTreeMap<String, String> {
    let from_consumers_on =
        |after_lag: &str| after_lag.trim_start_matches(|letter| letter != '[').to_owned();
    let simplified = |text: String| {
        let text = without_negative_zero(&text);
        let mut parts = text.split(uncompared);
        parts.next().map(str::to_owned).into_iter().chain(parts.map(from_consumers_on)).collect()
    };
    exact_contents(server).into_iter().map(|(name, text)| (name, simplified(text))).collect()
}

fn offset(server: &mut Connection) -> u64 {
    let info = server.text("INFO replication");
    let field = info.lines().find_map(|line| line.strip_prefix("master_repl_offset:"));
    field.expect("an offset").parse().expect("a number")
}

fn contents_at(
    replica: &Server,
    goal: u64,
    uncompared: &str,
) -> Result<BTreeMap<String, String>, String> {
    let mut connection = replica.connect();
    let has_halted =
        |replica: &mut Connection| replica.text("INFO replication").contains("link_halted:1");
    wait_until("the replica catches up", || {
        offset(&mut connection) >= goal || has_halted(&mut connection)
    });
    if has_halted(&mut connection) {
        return Err(connection.info("master_link_error"));
    }
    Ok(read(&mut connection, uncompared))
}

/// Whether it may meet one of the differences that `docs/compatibility.md` lists.
fn may_differ(step: &Step, request: &Request, primary: &mut Connection) -> bool {
    // The commands before it in a transaction or script may change what is asked here.
    let is_nested = step.wrapping != Wrapping::Alone;
    let mut ask = |command: &str, key: usize, rest: &str| {
        let key = request.words.get(key).map_or(&[][..], Vec::as_slice);
        let before = command.split(' ').map(str::as_bytes);
        let after = rest.split_whitespace().map(str::as_bytes);
        primary.call_words(&Vec::from_iter(before.chain([key]).chain(after))).to_string()
    };
    let mut has_mixed_scores =
        |key| is_nested || ask("ZCOUNT", key, "0 0") != ask("ZCARD", key, "");
    match request.command {
        "xsetid" => request.has_word("ENTRIESADDED") && request.has_word(&i64::MAX.to_string()),
        "hsetex" => ["NX", "XX", "FNX", "FXX"]
            .iter()
            .any(|option| request.words.get(1).is_some_and(|key| key == option.as_bytes())),
        // It may set `max-deleted-entry-id` here, if it leaves an entry that a group still needs.
        "xadd" | "xtrim" if request.has_word("ACKED") => {
            let groups = ask("XINFO GROUPS", 1, "");
            is_nested || groups.split(r#""pending", "#).skip(1).any(|count| !count.starts_with('0'))
        }
        "zremrangebylex" => has_mixed_scores(1),
        "zrangestore" if request.has_word("BYLEX") => has_mixed_scores(2),
        "sort" if request.has_word("ALPHA") && request.has_word("BY") => {
            is_nested
                || ask("TYPE", 1, "") == "zset"
                || ask("OBJECT ENCODING", 1, "").contains("hashtable")
        }
        _ => false,
    }
}
