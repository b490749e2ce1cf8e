//! Three stock Sentinels watch three servers of ours, and redis-py writes through them.

use std::collections::BTreeSet;
use std::process::Command;

use amberkv_tests::replication::*;
use amberkv_tests::runbook::Section;
use amberkv_tests::snapshot_store::{SnapshotStore, url};
use amberkv_tests::{Launch, Peer, Server, Writer, contents, python_with_redis, wait_until};
use nix::sys::signal::{SIGCONT, SIGSTOP};

const FAILOVERS: usize = 20;

fn start_sentinel(primary_port: u16) -> Server {
    let config = format!(
        "sentinel monitor main 127.0.0.1 {primary_port} 2
        sentinel down-after-milliseconds main 600
        sentinel failover-timeout main 1000\n"
    );
    let launch = Launch::new().peer(Peer::Redis88).config(config).args(&["--sentinel"]);
    let sentinel = launch.start_until("+monitor master").unwrap();
    // At its usual pace, one failover with the old primary's return takes a quarter of a minute.
    let pace = "info-period 200 ping-period 100 ask-period 100 publish-period 100 tilt-period 1000";
    sentinel.connect().expect(&format!("SENTINEL DEBUG {pace}"), "OK");
    sentinel
}

/// The primary's port, once all agree on it and know both replicas and each other.
fn settled_primary(sentinels: &[Server], not: u16) -> u16 {
    let mut port = not;
    wait_until("the sentinels agree", || {
        let views: BTreeSet<_> = sentinels.iter().map(|s| s.connect().info("master0")).collect();
        let settled = views.first().filter(|_| views.len() == 1).and_then(|view| {
            view.strip_prefix("name=main,status=ok,address=127.0.0.1:")?
                .strip_suffix(",slaves=2,sentinels=3")
        });
        port = settled.map_or(not, |port| port.parse().unwrap());
        port != not
    });
    port
}

#[test]
fn twenty_failovers_lose_no_write_that_every_replica_had_synced() {
    let start = || Launch::new().config("appendfsync always\n").args(&EAGER).start();
    let mut nodes = vec![start(), start(), start()];
    nodes[1..].iter().for_each(|replica| attach(replica, nodes[0].port()));
    let sentinels = [(); 3].map(|()| start_sentinel(nodes[0].port()));
    let mut python = Command::new(python_with_redis());
    let writer = Writer::start(python.args(["-c", include_str!("sentinel_writer.py")]), &sentinels);

    for round in 0..FAILOVERS {
        writer.wait_for_more();
        let port = settled_primary(&sentinels, 0);
        let old = nodes.swap_remove(nodes.iter().position(|node| node.port() == port).unwrap());
        // One that is cut off still takes itself for the primary when it comes back.
        nodes.push(if round % 4 == 3 {
            old.signal(SIGSTOP);
            settled_primary(&sentinels, port);
            old.signal(SIGCONT);
            old
        } else {
            let again = old.kill().on_port(port);
            settled_primary(&sentinels, port);
            again.start()
        });
    }
    writer.wait_for_more();
    let confirmed = writer.finish();

    let port = settled_primary(&sentinels, 0);
    let primary = nodes.swap_remove(nodes.iter().position(|node| node.port() == port).unwrap());
    let mut p = primary.connect();
    let lost: Vec<_> =
        confirmed.iter().filter(|n| p.int(&format!("SISMEMBER written {n}")) == 0).collect();
    assert!(lost.is_empty(), "lost: {lost:?}");
    eprintln!("{} confirmed writes", confirmed.len());
    for replica in &nodes {
        assert_replicated(replica, &primary, |server| contents(&mut server.connect()));
    }
}

#[test]
fn the_runbook_restores_a_primary_and_its_replicas_follow() {
    let stop = |server: Server| {
        let port = server.port();
        server.stop().on_port(port)
    };
    let (primary, store) = (Server::start(&EAGER), SnapshotStore::default());
    let replicas = [(); 2].map(|()| Server::start(&EAGER));
    replicas.iter().for_each(|replica| attach(replica, primary.port()));
    let sentinels = [(); 3].map(|()| start_sentinel(primary.port()));
    assert_eq!(settled_primary(&sentinels, 0), primary.port());
    primary.connect().expect("SET price good", "OK");
    store.backup(&url(&primary), &[]);
    primary.connect().expect("SET price bad", "OK");
    replicas.iter().for_each(|replica| catch_up(replica, &primary));

    let sentinels = sentinels.map(stop);
    let primary = stop(primary);
    replicas.iter().for_each(|replica| wait_for_link(replica, "down"));
    let place = store.path();
    let variables = [("DEST", place.to_str().unwrap())];
    Section::named("Restore under Sentinel").run(0, &primary.dir(), &variables);
    let primary = primary.start();
    replicas.iter().for_each(|replica| wait_for_link(replica, "up"));
    let sentinels = sentinels.map(|sentinel| sentinel.start_until("+monitor master").unwrap());

    assert_eq!(settled_primary(&sentinels, 0), primary.port());
    for server in replicas.iter().chain([&primary]) {
        server.connect().expect("GET price", r#""good""#);
    }
}

#[test]
fn a_flush_is_undone_on_the_primary_and_needs_no_other_step() {
    let primary = Server::start(&EAGER);
    let replicas = [(); 2].map(|()| Server::start(&EAGER));
    replicas.iter().for_each(|replica| attach(replica, primary.port()));
    let sentinel = patient_sentinel(&primary, replicas.len());
    let mut client = primary.connect();
    client.transcript("MSET visits 10 name Ada => OK\nFLUSHALL => OK\nINCR visits => 1");

    let runbook = Section::named("Somebody ran FLUSHALL or FLUSHDB");
    let listed = runbook.run(0, primary.dir(), &[]);
    let id = listed.split(' ').next().unwrap();
    runbook.run(1, primary.dir(), &[("ID", id), ("URL", &url(&primary))]);

    replicas.iter().for_each(|replica| catch_up(replica, &primary));
    for server in replicas.iter().chain([&primary]) {
        server.connect().expect("MGET visits name", r#"["11", "Ada"]"#);
    }
    let address = format!("address=127.0.0.1:{},", primary.port());
    assert!(sentinel.connect().info("master0").contains(&address));
}

/// One Sentinel, which knows `replicas` replicas and begins no failover by itself.
fn patient_sentinel(primary: &Server, replicas: usize) -> Server {
    let sentinel = start_sentinel(primary.port());
    let mut s = sentinel.connect();
    s.expect("SENTINEL SET main down-after-milliseconds 600000 failover-timeout 10000", "OK");
    wait_until("it knows the replicas", || {
        s.info("master0").contains(&format!("slaves={replicas},"))
    });
    sentinel
}

/// Returns the replica that is promoted. Sentinel closes all connections of a server whose role it
/// changes, so these tests watch the servers' logs.
fn fail_over<'a>(sentinel: &Server, replicas: &'a [Server]) -> &'a Server {
    let promoted = || replicas.iter().find(|replica| replica.output().contains("is now a primary"));
    let mut begun = 0;
    wait_until("a replica is promoted", || {
        // It is refused until Sentinel has heard from a fit replica.
        if sentinel.output().matches("-failover-abort").count() >= begun {
            let reply = sentinel.connect().call("SENTINEL FAILOVER main");
            begun += usize::from(reply.to_string() == "OK");
        }
        promoted().is_some()
    });
    promoted().unwrap()
}

#[test]
fn sentinel_passes_over_a_replica_with_more_of_another_primarys_data() {
    let [other, primary] = [(); 2].map(|()| Server::start(&EAGER));
    let replicas = [(); 2].map(|()| Server::start(&EAGER));
    attach(&replicas[0], other.port());
    attach(&replicas[1], primary.port());
    other.connect().transcript("SET foreign 1 => OK\nWAIT 1 0 => 1");
    other.connect().call_words(&["SET", "foreign", &"x".repeat(1_000_000)]);
    catch_up(&replicas[0], &other);
    primary.connect().transcript("SET precious 1 => OK\nWAIT 1 0 => 1");
    withhold_snapshots(&primary);
    replicas[0].connect().expect(&format!("REPLICAOF 127.0.0.1 {}", primary.port()), "OK");
    let sentinel = patient_sentinel(&primary, 2);
    drop(primary);
    fail_over(&sentinel, &replicas).connect().expect("KEYS *", r#"["precious"]"#);
}

#[test]
fn a_failover_brings_back_every_write_of_a_wiped_primary() {
    let launch = || Launch::new().config("").args(&EAGER);
    let primary = launch().start();
    let replicas = [(); 2].map(|()| launch().start());
    replicas.iter().for_each(|replica| attach(replica, primary.port()));
    let sentinel = patient_sentinel(&primary, 2);
    primary.connect().transcript("SET precious 1 => OK\nWAIT 2 0 => 2");
    let port = primary.port();
    drop(primary);
    let wiped = launch().on_port(port).start();
    wiped.connect().expect("SET stray 1", "OK");
    for replica in &replicas {
        wait_for_field(replica, "master_lost_dataset", "1");
        // Sentinel passes over a replica whose link has been down for long.
        assert_eq!(replica.connect().info("master_link_down_since_seconds"), "0");
    }

    let heir = fail_over(&sentinel, &replicas);
    for server in replicas.iter().chain([&wiped]).filter(|server| server.port() != heir.port()) {
        let follows = format!("is now a replica of 127.0.0.1:{}\n", heir.port());
        wait_until("it follows the heir", || server.output().contains(&follows));
        catch_up(server, heir);
        server.connect().expect("KEYS *", r#"["precious"]"#);
    }
}

#[test]
fn a_replica_stays_fit_while_it_waits_for_the_snapshot_of_a_promoted_redis() {
    let redis = || Launch::new().peer(Peer::Redis88).args(&EAGER).start();
    let (primary, heir, replica) = (redis(), redis(), Server::start(&EAGER));
    attach(&heir, primary.port());
    attach(&replica, primary.port());
    heir.connect().expect("REPLICAOF NO ONE", "OK");
    withhold_snapshots(&heir);
    primary.connect().transcript("SET late 1 => OK\nWAIT 1 0 => 1");
    replica.connect().expect(&format!("REPLICAOF 127.0.0.1 {}", heir.port()), "OK");
    wait_for_field(&heir, "sync_full", "1");
    assert_fitness(&replica, "fit");
}

#[test]
fn sentinel_cannot_make_a_replica_give_up_its_data_for_a_wiped_primary() {
    let (primary, replica) = (Server::start(&EAGER), Server::start(&EAGER));
    attach(&replica, primary.port());
    let _sentinel = patient_sentinel(&primary, 1);
    primary.connect().transcript("SET precious 1 => OK\nWAIT 1 0 => 1");
    let port = primary.port();
    drop(primary);
    let _wiped = Launch::new().args(&EAGER).on_port(port).start();
    wait_for_field(&replica, "master_lost_dataset", "1");
    // Sentinel takes this for a mistake, and makes it a replica again.
    replica.connect().expect("REPLICAOF NO ONE", "OK");
    wait_until("it follows again", || replica.output().matches("is now a replica").count() == 2);
    wait_for_field(&replica, "master_lost_dataset", "1");
    replica.connect().expect("KEYS *", r#"["precious"]"#);
}
