//! Three stock Sentinels watch three servers of ours, and redis-py writes through them.

use std::collections::BTreeSet;
use std::process::Command;

use amberkv_tests::replication::{EAGER, assert_replicated, attach};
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
