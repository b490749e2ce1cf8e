//! The history of a log whose wall clock has stepped.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use amberkv_tests::log_tools::{aof_tools, commands_of, logged, rewrite};
use amberkv_tests::{
    Clock, Launch, LogStore, Outcome, Server, StampedLog, binary, quiet_moment, run, unix_millis,
    wait_until,
};
use serde_json::{Value, json};
use tempfile::TempDir;

/// A day in 2024.
const T: i64 = 1_735_000_000_000;
const HOUR: i64 = Clock::HOUR_MS;
const DAY: i64 = Clock::DAY_MS;

/// What `--until` gives, as numbers of keys.
#[derive(Debug, PartialEq)]
enum Answer {
    Keys(u64),
    /// With each id that the refusal names.
    Choices(Vec<u64>),
    Unreachable,
}
use Answer::{Choices, Keys, Unreachable};

fn convert(selector: &[&str], path: &Path) -> Outcome {
    let scratch = TempDir::new().unwrap();
    let dump = scratch.path().join("dump.rdb");
    aof_tools(&[&["convert", "--json", "-o", dump.to_str().unwrap()], selector].concat(), path)
}

#[track_caller]
fn keys_of(outcome: &Outcome) -> u64 {
    assert_eq!(outcome.code, 0, "{}", outcome.stderr);
    outcome.json()["keys"].as_u64().unwrap()
}

#[track_caller]
fn until(time: impl ToString, path: &Path) -> Answer {
    let outcome = convert(&["--until", &time.to_string()], path);
    if outcome.code != 2 {
        return Keys(keys_of(&outcome));
    } else if outcome.stderr.contains("cannot be reached") {
        return Unreachable;
    }
    assert!(outcome.stderr.contains("is ambiguous"), "{}", outcome.stderr);
    let ids = outcome
        .stderr
        .lines()
        .filter_map(|line| line.strip_prefix("  --before ")?.split(' ').next());
    Choices(ids.map(|id| keys_of(&convert(&["--before", id], path))).collect())
}

/// The log gives these answers from its folder, and from a backup.
#[track_caller]
fn expect_answers(data: &Path, cases: &[(i64, Answer)]) {
    let store = LogStore::default();
    assert_eq!(store.try_backup(data, &[]).code, 0);
    for (time, want) in cases {
        assert_eq!(until(time, data), *want, "{} ms after the start", time - T);
        assert_eq!(until(time, &store.path()), *want, "{} ms into the backup", time - T);
    }
}

fn new_log(time_ms: i64) -> (TempDir, StampedLog) {
    let data = TempDir::new().unwrap();
    let log = StampedLog::begin(data.path(), time_ms);
    (data, log)
}

fn steps_of(path: &Path) -> Vec<Value> {
    aof_tools(&["--json"], path).json()["clock_steps"].as_array().unwrap().clone()
}

/// One write, two while the clock is two days ahead for two seconds, a rewrite, and two more.
fn briefly_ahead() -> TempDir {
    let (data, mut log) = new_log(T);
    log.write(T + 1000).step(T + 2 * DAY + 2000, 2 * DAY);
    log.write(T + 2 * DAY + 2500).write(T + 2 * DAY + 3500).step(T + 4000, -2 * DAY);
    log.rewrite(T + 4500).write(T + 5000).write(T + 6000);
    data
}

#[test]
fn a_clock_that_was_briefly_ahead_hides_no_write() {
    let data = briefly_ahead();
    expect_answers(
        data.path(),
        &[
            (T + 1500, Keys(1)),
            (T + 2200, Keys(1)),
            (T + 3000, Choices(vec![1, 2])),
            (T + 4200, Keys(3)),
            (T + 5500, Keys(4)),
            (T - 1, Unreachable),
        ],
    );
    assert_eq!(until(T + 2 * DAY + 3000, data.path()), Keys(2));
    assert!(!matches!(until(T + 7000, data.path()), Keys(_)));
    assert_eq!(until("now", data.path()), Keys(5));
}

#[test]
fn steps_and_ranges_are_reported() {
    let data = briefly_ahead();
    let at = |day: u32, seconds: u32| format!("2024-12-{day}T00:26:{seconds}Z");
    let summary = aof_tools(&["--json"], data.path()).json();
    let ranges = [(24, 40, 42), (26, 42, 44), (24, 44, 46)];
    let ranges = ranges.map(|(day, from, to)| json!({"from": at(day, from), "to": at(day, to)}));
    assert_eq!(summary["reachable"], json!(ranges));
    let steps = json!([
        {"from": at(24, 42), "to": at(26, 42), "step_ms": 2 * DAY, "recorded": true},
        {"from": at(26, 44), "to": at(24, 44), "step_ms": -2 * DAY, "recorded": true},
    ]);
    assert_eq!(summary["clock_steps"], steps);

    let store = LogStore::default();
    store.backup(data.path(), &[]);
    let rows = store.verified();
    assert_eq!((&rows[0]["clock_steps"], &rows[1]["clock_steps"]), (&steps, &json!([])));
    assert_eq!(rows[0]["until"], at(24, 44));
    let text = format!("stepped back from {} to {}", at(26, 44), at(24, 44));
    assert!(aof_tools(&["backups"], &store.path()).text().contains(&text));
    assert!(aof_tools(&["--databases=16"], data.path()).text().contains(&text));
}

#[test]
fn cat_goes_by_places_and_lists_every_meaning_of_a_time() {
    let data = briefly_ahead();
    let cases: [(_, _, &[&str]); _] = [
        ("--until", T + 5500, &["k0", "k1", "k2", "k3"]),
        ("--since", T + 4200, &["k3", "k4"]),
        ("--since", T + 1500, &["k1", "k2", "k3", "k4"]),
        ("--since", T + HOUR, &[]),
        ("--until", T - HOUR, &[]),
    ];
    for (option, time, keys) in cases {
        let listed = commands_of(&logged(&["cat", option, &time.to_string()], data.path()));
        assert_eq!(listed, keys.iter().map(|key| format!("SET {key} 1")).collect::<Vec<_>>());
    }
    for (option, lines) in [("--since", 4), ("--until", 2)] {
        let outcome = aof_tools(&["cat", option, &(T + 3000).to_string()], data.path());
        assert!(outcome.code == 2 && outcome.stderr.contains("is ambiguous"), "{outcome:?}");
        assert_eq!(outcome.text().lines().count(), lines);
    }
}

#[test]
fn a_paced_replay_does_not_wait_for_a_step() {
    let (data, mut log) = new_log(T);
    log.write(T + 1).step(T + DAY + 2, DAY).rewrite(T + DAY + 3).write(T + DAY + 4);
    log.step(T + 2 * DAY + 5, DAY).write(T + 2 * DAY + 6).write(T + 2 * DAY + 7);
    let first = logged(&["cat"], data.path())[0]["id"].as_str().unwrap().to_owned();
    let server = Server::start(&[]);
    let url = format!("redis://127.0.0.1:{}", server.port());
    let line = ["replay", "--to", &url, "--speed", "1x", "--skip", &first];
    assert_eq!(aof_tools(&line, data.path()).code, 0);
    server.connect().expect("DBSIZE", "3");
}

#[test]
fn a_correction_in_a_later_generation_makes_earlier_times_ambiguous() {
    let (data, mut log) = new_log(T);
    log.write(T + 9 * HOUR + 1).write(T + 20 * HOUR).rewrite(T + 23 * HOUR);
    log.step(T + 25 * HOUR, HOUR).write(T + 26 * HOUR).idle(T + 28 * HOUR);
    expect_answers(
        data.path(),
        &[
            // The first write was truly made just after the tenth hour.
            (T + 10 * HOUR, Choices(vec![0, 1])),
            (T + 15 * HOUR, Keys(1)),
            (T + 24 * HOUR + 1, Keys(2)),
            (T + 27 * HOUR, Keys(3)),
        ],
    );
}

#[test]
fn a_clock_that_was_put_back_may_have_been_restored_between_two_runs() {
    let (data, mut log) = new_log(T);
    log.write(T + 1000).step(T - HOUR + 2000, -HOUR);
    log.write(T - HOUR + 3000).write(T - HOUR + 5000);
    log.restart(T + 6000).write(T + 7000).write(T + 9000);
    expect_answers(data.path(), &[(T + 4000, Choices(vec![2, 3])), (T + 8000, Keys(4))]);
}

#[test]
fn a_step_may_follow_the_opening_frame_that_has_its_time() {
    for step in [HOUR, -HOUR] {
        let (data, mut log) = new_log(T);
        log.write(T + 1000)
            .rewrite(T + step + 2000)
            .step(T + step + 2001, step)
            .write(T + step + 3000);
        let [reported] = &steps_of(data.path())[..] else { panic!("not one step") };
        assert_eq!((&reported["step_ms"], &reported["recorded"]), (&json!(step), &json!(true)));
        assert_eq!(until(T + 1500, data.path()), Keys(1));
        expect_answers(data.path(), &[(T + step + 2500, Keys(1))]);
    }
}

#[test]
fn stamps_that_stalled_in_the_future_are_not_taken_for_later_writes() {
    let now = Clock::ahead_by(0).now_ms();
    // A log of the first release, whose stamps lie in the future or once did.
    for start in [now - HOUR, T] {
        let (data, mut log) = new_log(start);
        let stalled = start + 2 * DAY;
        log.write(start + 1000).write(stalled - 1000);
        (0..999).for_each(|_| _ = log.write(stalled));
        let before = || [(start + 1000, Keys(1)), (start + 9000, Choices(vec![1, 1001]))];
        expect_answers(data.path(), &before());
        assert_eq!(until("now", data.path()), Keys(1001));

        let restart = start + 20_000;
        log.restart(restart).step(restart, restart - stalled).write(restart + 5).write(restart + 9);
        expect_answers(data.path(), &before());
        expect_answers(data.path(), &[(restart + 7, Keys(1002))]);
    }
}

#[test]
fn a_decrease_in_the_timestamps_of_redis_is_a_step() {
    let data = TempDir::new().unwrap();
    let (path, mut log) = (data.path().join("appendonly.aof"), Vec::new());
    for (key, seconds) in [100, 110, 120, 108, 115, 130, 140].into_iter().enumerate() {
        log.extend(format!("#TS:{}\r\n", T / 1000 + seconds).bytes());
        amber_resp::write_command(&mut log, &["SET", &key.to_string(), "1"]);
    }
    fs::write(&path, log).unwrap();
    assert_eq!(steps_of(&path)[0]["recorded"], false);
    assert_eq!(until(T / 1000 + 112, &path), Choices(vec![2, 4]));
    assert_eq!(until(T / 1000 + 135, &path), Keys(6));
}

#[test]
fn ranges_do_not_overlap_around_a_full_sync() {
    let (data, mut log) = new_log(T);
    log.write(T + 1000).idle(T + 3000).replace(T + 2000, T + 4000).idle(T + 5000);
    let ranges = aof_tools(&["--json"], data.path()).json()["reachable"].take();
    assert_eq!(ranges[0]["to"], "2024-12-24T00:26:43Z");
    assert_eq!(ranges[1]["from"], "2024-12-24T00:26:44Z");
    expect_answers(
        data.path(),
        &[(T + 3000, Keys(1)), (T + 3500, Unreachable), (T + 4000, Keys(0))],
    );

    log.write(T + 6000).replace(T + 5500, T + 6000);
    assert_eq!(until(T + 6000, data.path()), Choices(vec![1, 0]));
}

#[test]
fn now_is_reached_only_in_a_log_that_has_every_write() {
    let (server, clock) = (Server::start(&[]), Clock::ahead_by(0));
    let mut client = server.connect();
    client.expect("SET a 1", "OK");
    rewrite(&mut client);
    assert_eq!(until("now", server.dir()), Keys(1));
    assert_eq!(until(quiet_moment(|| clock.now_ms()), server.dir()), Keys(1));
    assert_eq!(until("in 1h", server.dir()), Unreachable);

    let (store, scratch) = (LogStore::default(), TempDir::new().unwrap());
    store.backup(server.dir(), &[]);
    let mut archived = fs::read_dir(server.dir().join("appendonlydir/archive")).unwrap();
    let archived = archived.next().unwrap().unwrap().path();
    let server = server.stop().start();
    let (launch, tar) = (server.stop(), scratch.path().join("copy.tar"));
    assert_eq!(
        run(Command::new("tar").arg("cf").arg(&tar).arg("-C").arg(launch.dir()).arg(".")).code,
        0
    );
    assert_eq!(until("now", &launch.dir()), Keys(1));
    for copy in [store.path(), archived, tar] {
        assert_eq!(until("now", &copy), Unreachable, "{copy:?}");
    }

    let server = launch.start();
    server.connect().transcript("CONFIG SET appendonly no => OK\nSET b 1 => OK");
    assert_eq!(until("now", server.dir()), Unreachable);
    assert_eq!(until("now", &server.kill().dir()), Unreachable);
}

#[test]
fn a_server_that_is_behind_does_not_seem_idle() {
    let server = Launch::new().by(&Clock::ahead_by(-HOUR)).start();
    let before = quiet_moment(unix_millis);
    server.connect().expect("SET a 1", "OK");
    assert_eq!(until(before, server.dir()), Unreachable);
    assert_eq!(until("now", server.dir()), Keys(1));
}

#[test]
fn a_real_server_is_taken_back_across_steps_and_a_restart() {
    let clock = Clock::ahead_by(0);
    let server = Launch::new().by(&clock).start();
    server.connect().expect("SET first 1", "OK");
    let before = quiet_moment(unix_millis);
    clock.set_ahead_by(2 * DAY);
    wait_until("an idle server records the step", || steps_of(server.dir()).len() == 1);
    server.connect().expect("SET ahead 1", "OK");
    let during = quiet_moment(unix_millis);
    server.connect().expect("SET still-ahead 1", "OK");
    let launch = server.stop();
    clock.set_ahead_by(0);
    let server = launch.start();
    server.connect().expect("SET after 1", "OK");
    let after = quiet_moment(unix_millis);
    server.connect().expect("FLUSHALL", "OK");

    assert_eq!(steps_of(server.dir()).len(), 2);
    assert_eq!(until(before, server.dir()), Keys(1));
    assert_eq!(until(during, server.dir()), Choices(vec![1, 2, 3]));
    assert_eq!(until(after, server.dir()), Keys(4));
}

#[test]
fn a_backup_follows_the_clock_there_and_back() {
    let (clock, store) = (Clock::ahead_by(0), LogStore::default());
    let server = Launch::new().by(&clock).start();
    let mut backup = store.command(server.dir(), &["--follow", "--interval", "20ms"]);
    let mut cat = Command::new(binary("aof-tools"));
    let scratch = TempDir::new().unwrap();
    let listing = scratch.path().join("listing");
    cat.args(["cat", "--follow", "--since", "1m ago"]).arg(server.dir());
    cat.stdout(fs::File::create(&listing).unwrap());
    let _followers = [&mut backup, &mut cat].map(|follower| {
        Running(follower.envs(clock.environment()).stderr(Stdio::null()).spawn().unwrap())
    });

    let mut moments = Vec::new();
    for (count, lead) in (1..).zip([0, 2 * DAY, 0, 0]) {
        clock.set_ahead_by(lead);
        server.connect().expect(&format!("SET k{count} 1"), "OK");
        moments.push(quiet_moment(|| clock.now_ms()));
        wait_until("the write is stored and listed", || {
            let stored = convert(&[], &store.path());
            let listed = fs::read_to_string(&listing).unwrap().lines().count() as u64;
            stored.code == 0 && keys_of(&stored) == count && listed == count
        });
    }
    assert_eq!(until(moments[0], &store.path()), Keys(1));
    assert_eq!(until(moments[2], &store.path()), Keys(3));
    assert_eq!(until("in 1h", &store.path()), Unreachable);
    let [row] = &store.verified()[..] else { panic!("not one generation") };
    assert_eq!(row["clock_steps"].as_array().unwrap().len(), 2);
    assert!(row["time"].as_str() < row["clock_steps"][0]["to"].as_str(), "{row}");
}

/// Dropping it kills it.
struct Running(std::process::Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

/// The clock is right in the end. A moment is named by the true time, and by what the clock showed.
#[test]
fn after_random_steps_every_moment_is_right_or_among_the_choices() {
    let (mut answered, mut refused) = (0, 0);
    for seed in 8..16 {
        let mut random = fastrand::Rng::with_seed(seed);
        let leads = [-DAY, -7000, -3000, 0, 0, 2000, 5000, 2 * DAY];
        let mut lead = random.choice(leads).unwrap();
        let (data, mut log) = new_log(T + lead);
        let mut moments = Vec::new();
        for second in 1..=12 {
            let now = T + second * 1000;
            let next_lead = if second == 12 {
                0
            } else if random.u8(..3) == 0 {
                random.choice(leads).unwrap()
            } else {
                lead
            };
            if random.u8(..4) == 0 {
                log.rewrite(now + random.choice([lead, next_lead]).unwrap());
            }
            if next_lead != lead {
                log.step(now + next_lead, next_lead - lead);
            }
            lead = next_lead;
            if random.u8(..4) > 0 {
                log.write(now + lead + 100);
            }
            moments.extend([now, now + lead].map(|time| (time + 500, log.keys())));
        }
        log.idle(T + 13_000);
        moments.dedup();
        let store = LogStore::default();
        store.backup(data.path(), &[]);
        let path = if seed % 2 == 0 { data.path().to_owned() } else { store.path() };
        for (time, keys) in moments {
            match until(time, &path) {
                Keys(got) if got == keys => answered += 1,
                Choices(choices) if choices.contains(&keys) => refused += 1,
                other => panic!("seed {seed}, at {}: {other:?}, but there were {keys}", time - T),
            }
        }
    }
    assert!(answered > 20 && refused > 20, "{answered} answered, {refused} refused");
}
