//! Nodes of a cluster, ours or a peer's.

use amber_resp::SLOTS;

use crate::{Launch, Peer, Server, free_port, wait_until};

/// A node on an empty folder, which knows no other. `None` is `amberkv`.
#[track_caller]
pub fn start_node(peer: Option<Peer>, args: &[&str]) -> Server {
    let bus_port = free_port().to_string();
    let own = ["--cluster-enabled", "yes", "--cluster-node-timeout", "2000", "--cluster-port"];
    let launch = peer.map_or_else(Launch::new, |peer| Launch::new().peer(peer));
    launch.args(&[&own[..], &[&bus_port], args].concat()).start()
}

/// Tells `a` of `b`, without waiting for their handshake.
#[track_caller]
pub fn meet(a: &Server, b: &Server) {
    let nodes = b.connect().text("CLUSTER NODES");
    let own = nodes.lines().find(|line| line.contains("myself")).expect("a node lists itself");
    let bus_port = own.split(['@', ',', ' ']).nth(2).expect("the line has a bus port");
    a.connect().expect(&format!("CLUSTER MEET 127.0.0.1 {} {bus_port}", b.port()), "OK");
}

/// Makes primaries of new nodes, with even ranges of slots and config epochs from 1, in their order.
#[track_caller]
pub fn form(nodes: &[Server]) {
    let start_of = |place: usize| place * usize::from(SLOTS) / nodes.len();
    for (place, node) in nodes.iter().enumerate() {
        let (first, last) = (start_of(place), start_of(place + 1) - 1);
        let mut connection = node.connect();
        connection.expect(&format!("CLUSTER ADDSLOTSRANGE {first} {last}"), "OK");
        connection.expect(&format!("CLUSTER SET-CONFIG-EPOCH {}", place + 1), "OK");
    }
    join(nodes);
}

/// Has nodes that own all the slots meet, and waits until each is ready to serve.
#[track_caller]
pub fn join(nodes: &[Server]) {
    // Gossip would spread the news too, but later.
    for (place, node) in nodes.iter().enumerate() {
        nodes[..place].iter().for_each(|earlier| meet(earlier, node));
    }
    for node in nodes {
        let mut connection = node.connect();
        wait_until("the cluster is up", || {
            connection.text("CLUSTER INFO").contains("cluster_state:ok")
                && !connection.text("CLUSTER NODES").contains("handshake")
        });
    }
}
