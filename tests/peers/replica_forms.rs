//! A replica of each real server is sent only what it can apply.

use std::collections::BTreeMap;

use amberkv_tests::generator::{CommandTable, Generator, Repertoire, Step, seeds};
use amberkv_tests::replication::*;
use amberkv_tests::{Launch, Peer, Server, Value, settled_contents, wait_until};
use nix::sys::signal::Signal;

use crate::replication::{LIBRARY, read, read_by_way_of_a_dump, start};

const CUT_OFF: &str = "before a write reaches it";
const REFUSED: &str = "gets no snapshot. The replica is not known to support";

/// Words of the requests whose effects some servers lack.
const ARRAYS: &str = "arset armset arinsert arring";
const NACKS: &str = "xnack";
const IDEMPOTENCY: &str = "idmp idmpauto xcfgset xidmprecord";
const FIELD_TTLS: &str = "hexpire hpexpire hexpireat hpexpireat hsetex hgetex";
const FUNCTIONS: &str = "function";

fn pair(peer: Peer, rdb_version: &str) -> (Server, Server) {
    let (primary, replica) = (start(None, &["--rdb-version", rdb_version]), start(Some(peer), &[]));
    attach(&replica, primary.port());
    primary.connect().transcript("SET first 1 => OK\nWAIT 1 0 => 1");
    (primary, replica)
}

/// Redis and Valkey log each command of their primary that fails, and go on.
#[track_caller]
fn assert_nothing_failed(replica: &Server) {
    let log = replica.output();
    let failures = Vec::from_iter(log.lines().filter(|line| line.contains("CRITICAL")));
    assert!(failures.is_empty(), "{failures:#?}");
}

/// While the requests with `lacked` words and those of modules are left out, the link holds and the
/// data is equal. With them, the data is equal or the link is cut, aloud.
fn follow_random_commands(peer: Peer, rdb_version: &str, lacked: &[&str]) {
    const STEPS: usize = 80;
    let (primary, replica) = pair(peer, rdb_version);
    let mut p = primary.connect();
    let mut generator = Generator::new(CommandTable::of(&mut p), Repertoire::Everything);
    let lacked = Vec::from_iter(lacked.iter().flat_map(|words| words.split(' ')));
    let has_form = |step: &Step| {
        let mut words = step.requests.iter().flat_map(|request| &request.words);
        let is_lacked =
            |word: &[u8]| lacked.iter().any(|other| word.eq_ignore_ascii_case(other.as_bytes()));
        let is_of_a_module = step.requests.iter().any(|request| request.command.contains('.'));
        !is_of_a_module && !words.any(|word| is_lacked(word))
    };
    let mut run = |seed, keeps: &dyn Fn(&Step) -> bool| {
        eprintln!("seed {seed}");
        generator.restart(seed);
        for _ in 0..STEPS {
            let step = generator.step();
            if keeps(&step) {
                let replies = step.run(&mut p);
                generator.observe(&step, &replies);
            }
        }
        // After this reply, the feed has been handed out up to here.
        primary.connect().expect("SET last 1", "OK");
    };
    // Redis 7.0 prints scores with more digits.
    let reader =
        if matches!(peer, Peer::Redis62 | Peer::Redis70) { read_by_way_of_a_dump } else { read };
    for seed in seeds(14) {
        // It gets the writes only after their short TTLs have passed.
        replica.signal(Signal::SIGSTOP);
        run(seed, &has_form);
        settled_contents(BTreeMap::new);
        replica.signal(Signal::SIGCONT);
        assert!(!primary.output().contains(CUT_OFF), "{}", primary.output());
        assert_replicated(&replica, &primary, reader);
    }
    assert_eq!(syncs(&primary), [1, 0]);
    for seed in seeds(14) {
        run(seed, &|_| true);
    }
    if !primary.output().contains(CUT_OFF) {
        assert_replicated(&replica, &primary, reader);
    }
    assert_nothing_failed(&replica);
}

#[test]
fn redis_6_2_follows_random_commands() {
    follow_random_commands(
        Peer::Redis62,
        "9",
        &[ARRAYS, NACKS, IDEMPOTENCY, FIELD_TTLS, FUNCTIONS],
    );
}

#[test]
fn redis_7_0_follows_random_commands() {
    follow_random_commands(Peer::Redis70, "10", &[ARRAYS, NACKS, IDEMPOTENCY, FIELD_TTLS]);
}

#[test]
fn redis_7_2_follows_random_commands() {
    follow_random_commands(Peer::Redis72, "auto", &[ARRAYS, NACKS, IDEMPOTENCY, FIELD_TTLS]);
}

#[test]
fn redis_7_4_follows_random_commands() {
    follow_random_commands(Peer::Redis74, "12", &[ARRAYS, NACKS, IDEMPOTENCY]);
}

#[test]
fn redis_8_follows_random_commands() {
    follow_random_commands(Peer::Redis86, "13", &[ARRAYS, NACKS]);
    follow_random_commands(Peer::Redis88, "auto", &[ARRAYS, NACKS, IDEMPOTENCY]);
    follow_random_commands(Peer::Redis88, "14", &[]);
}

#[test]
fn valkey_follows_random_commands() {
    follow_random_commands(Peer::Valkey91, "12", &[ARRAYS, NACKS, IDEMPOTENCY]);
}

#[test]
fn a_write_with_no_form_cuts_a_replica_off_and_leaves_it_its_data() {
    let hexpire = ["HEXPIRE", "h", "5000", "FIELDS", "1", "f"];
    let cases: [(_, _, &[&str]); _] = [
        (Peer::Redis62, "9", &["FUNCTION", "LOAD", LIBRARY]),
        (Peer::Redis70, "10", &hexpire),
        (Peer::Redis72, "auto", &hexpire),
        (Peer::Redis74, "12", &["XADD", "s", "IDMP", "p", "1", "*", "f", "v"]),
        (Peer::Redis88, "13", &["BF.ADD", "filter", "x"]),
        (Peer::Redis86, "13", &["ARSET", "array", "0", "x"]),
        (Peer::Valkey91, "80", &["XADD", "s", "IDMPAUTO", "p", "*", "f", "v"]),
    ];
    for (peer, rdb_version, write) in cases {
        let (primary, replica) = pair(peer, rdb_version);
        let mut p = primary.connect();
        p.transcript("HSET h f v => 1\nWAIT 1 0 => 1");
        assert!(!matches!(p.call_words(write), Value::Error(_)));
        p.expect("SET later 1", "OK");
        wait_until("it is refused", || primary.output().contains(REFUSED));
        wait_until("it says why", || replica.output().contains("is not known to support"));
        p.expect("WAIT 1 1", "0");
        assert!(primary.output().contains(CUT_OFF));
        assert_eq!(syncs(&primary), [1, 0]);
        replica.connect().expect("DBSIZE", "2");
        assert_nothing_failed(&replica);
    }
}

#[test]
fn a_replica_that_was_cut_off_returns_once_it_is_named_or_the_data_fits() {
    for (peer, remedy, want_syncs) in
        [(Peer::Redis74, "CONFIG SET rdb-version 12", [1, 1]), (Peer::Redis72, "DEL h", [2, 0])]
    {
        let (primary, replica) = pair(peer, "auto");
        let mut p = primary.connect();
        p.transcript("HSET h f v => 1\nHEXPIRE h 5000 FIELDS 1 f => [1]");
        wait_until("it is refused", || primary.output().contains(REFUSED));
        p.call(remedy);
        assert_replicated(&replica, &primary, read);
        assert_eq!(syncs(&primary), want_syncs);
    }
}

#[test]
fn a_replica_of_a_replica_is_cut_off_too() {
    let (primary, middle) = (start(Some(Peer::Redis88), &[]), start(None, &[]));
    let (old, new) = (start(Some(Peer::Redis72), &[]), start(Some(Peer::Valkey91), &[]));
    attach(&middle, primary.port());
    attach(&old, middle.port());
    attach(&new, middle.port());
    primary.connect().expect("HSETEX h EX 5000 FIELDS 1 f v", "1");
    wait_until("it is refused", || middle.output().contains(REFUSED));
    assert_replicated(&new, &primary, read);
    assert_eq!(old.connect().info("master_link_status"), "down");
    assert_nothing_failed(&old);
}

#[test]
fn a_restored_hash_reaches_redis_and_valkey_at_once_with_its_field_ttls() {
    let (primary, valkey) = pair(Peer::Valkey91, "auto");
    let redis = start(Some(Peer::Redis88), &[]);
    attach(&redis, primary.port());
    let mut p = primary.connect();
    for (name, maker) in [("from-valkey", Peer::Valkey91), ("from-redis", Peer::Redis74)] {
        let maker = start(Some(maker), &[]);
        let mut m = maker.connect();
        m.transcript("HSET h a 1 b 2 c 3 => 3\nHPEXPIREAT h 9000000000000 FIELDS 1 a => [1]");
        m.expect("HPEXPIREAT h 9000000000001 FIELDS 1 b", "[1]");
        let payload = m.call("DUMP h");
        p.call_words(&[b"RESTORE", name.as_bytes(), b"0", payload.as_bytes().unwrap()]);
        p.expect("WAIT 2 0", "2");
        for server in [&primary, &valkey, &redis] {
            let ask = format!("HPEXPIRETIME {name} FIELDS 3 a b c");
            server.connect().expect(&ask, "[9000000000000, 9000000000001, -1]");
        }
    }
    assert_eq!(syncs(&primary), [2, 0]);
}

#[test]
fn valkey_gets_numbers_in_a_spelling_that_it_reads() {
    let (primary, replica) = pair(Peer::Valkey91, "auto");
    primary.connect().transcript(
        r#"ZADD z 0x10 a => 1
           ZADD z NX 1 b 0x1p3 c 40 d => 3
           ZINCRBY z 0X2 b => "3"
           ZUNIONSTORE doubled 1 z WEIGHTS 0x2 => 4
           ZRANGESTORE part z " 3" (0x10 BYSCORE => 2
           ZREMRANGEBYSCORE z 0x8 0x10 => 2
           RPUSH l 0x10 1 => 2
           SORT l STORE sorted => 2"#,
    );
    assert_replicated(&replica, &primary, read);
    assert_nothing_failed(&replica);
}

#[test]
fn a_promoted_redis_6_2_does_not_deliver_again_what_a_group_has_read() {
    let (primary, replica) = pair(Peer::Redis62, "9");
    let mut p = primary.connect();
    p.transcript(
        "XADD s 1-1 f v => \"1-1\"
         XGROUP CREATE s g 0 ENTRIESREAD 0 => OK
         XREADGROUP GROUP g c STREAMS s > => …
         XACK s g 1-1 => 1
         XSETID s 5-5 ENTRIESADDED 7 MAXDELETEDID 2-2 => OK
         WAIT 1 0 => 1",
    );
    let mut r = replica.connect();
    r.transcript("REPLICAOF NO ONE => OK\nXADD s 5-5 f v => -ERR The ID specified…");
    assert!(!r.call("XREADGROUP GROUP g c STREAMS s >").to_string().contains("1-1"));
    assert_nothing_failed(&replica);
    let logged = amberkv_tests::exact_contents(&mut p);
    assert_eq!(amberkv_tests::exact_contents(&mut primary.kill().start().connect()), logged);
}

#[test]
fn a_replica_that_cannot_load_its_snapshots_has_to_wait_for_the_next() {
    let (primary, replica) = (start(None, &[]), start(Some(Peer::Redis62), &[]));
    primary.connect().expect("SET k 1", "OK");
    replica.connect().expect(&format!("REPLICAOF 127.0.0.1 {}", primary.port()), "OK");
    wait_until("it has to wait", || primary.output().contains("last syncs came to nothing"));
    primary.connect().expect("CONFIG SET rdb-version 9", "OK");
    wait_for_link(&replica, "up");
    replica.connect().expect("GET k", "\"1\"");
}

#[test]
fn redis_cli_gets_the_functions_without_the_keys() {
    let ours = start(None, &[]);
    ours.connect().expect("SET k v", "OK");
    ours.connect().call_words(&["FUNCTION", "LOAD", LIBRARY]);
    let redis = Launch::new().peer(Peer::Redis88);
    let mut cli = std::process::Command::new(Peer::Redis88.program("redis-cli"));
    cli.args(["-p", &ours.port().to_string(), "--functions-rdb"]).arg(redis.dir().join("dump.rdb"));
    let output = cli.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    redis.start().connect().transcript("FCALL one 0 => 1\nDBSIZE => 0");
}
