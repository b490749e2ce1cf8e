//! The subcommands of `CLUSTER` that show it.

use amber_cluster::packet::KIND_NAMES;
use amber_cluster::{Cluster, Flags as Marks, Node};
use amber_resp::Reply;

use super::{cluster, refused};
use crate::families::prelude::*;
use crate::{Endpoint, Info};

pub(super) fn rows() -> Vec<Row> {
    let row = |name, run| Row::new(name, Exactly(2), LOADING | STALE, run);
    let of_node = |name, run| Row::new(name, Exactly(3), ADMIN | STALE, run);
    vec![
        row("cluster|info", info)
            .tips(Tips::VARIES)
            .help("", "Give the cluster's state and counters."),
        row("cluster|myid", my_id).help("", "Give this node's id."),
        row("cluster|myshardid", my_shard).tips(Tips::VARIES).help("", "Give its shard's id."),
        row("cluster|nodes", nodes).tips(Tips::VARIES).help("", "Describe each node in a line."),
        row("cluster|slots", slots)
            .tips(Tips::VARIES)
            .help("", "Give each range of slots with its nodes."),
        row("cluster|shards", shards)
            .tips(Tips::VARIES)
            .help("", "Give each shard with its slots and nodes."),
        row("cluster|links", links).tips(Tips::VARIES).help("", "List the connections of the bus."),
        of_node("cluster|replicas", replicas)
            .tips(Tips::VARIES)
            .help("<node-id>", "Describe a primary's replicas."),
        of_node("cluster|slaves", replicas).tips(Tips::VARIES).help("<node-id>", "The same."),
        of_node("cluster|count-failure-reports", accusers)
            .tips(Tips::VARIES)
            .help("<node-id>", "Count who suspects a node."),
    ]
}

/// Writes nodes as one client is to see them.
struct View<'a> {
    cluster: &'a Cluster,
    endpoint: Endpoint,
    has_tls: bool,
    /// This node's own, which the table of nodes lacks.
    offset: u64,
}

fn view<'a>(cx: &'a mut Context<'_>) -> Result<(View<'a>, &'a mut Reply), Error> {
    let (endpoint, has_tls) = (cx.shared.settings.cluster.endpoint, cx.session.endpoints.is_tls);
    let cluster = cluster(cx.shared)?;
    Ok((View { offset: cluster.facts().offset, cluster, endpoint, has_tls }, cx.reply))
}

fn info(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let (cluster, mut info) = (cluster(cx.shared)?, Info::default());
    let slots_of = |is_counted: fn(&Node) -> bool| {
        cluster.nodes().filter(|node| is_counted(node)).map(|node| node.slots.len()).sum::<usize>()
    };
    info.field(
        "cluster_state",
        if cluster.is_up(cluster.facts().now.uptime) { "ok" } else { "fail" },
    );
    info.field("cluster_slots_assigned", slots_of(|_| true));
    info.field("cluster_slots_ok", slots_of(|node| !node.is(Marks::SUSPECTED | Marks::FAILED)));
    info.field("cluster_slots_pfail", slots_of(|node| node.is(Marks::SUSPECTED)));
    info.field("cluster_slots_fail", slots_of(|node| node.is(Marks::FAILED)));
    info.field("cluster_known_nodes", cluster.nodes().len());
    info.field("cluster_size", cluster.nodes().filter(|node| node.is_voter()).count());
    info.field("cluster_current_epoch", cluster.current_epoch());
    info.field("cluster_my_epoch", cluster.leader_of(cluster.myself()).config_epoch);
    let traffic = cluster.traffic();
    for (way, counts) in [("sent", traffic.sent), ("received", traffic.received)] {
        for (kind, count) in KIND_NAMES.iter().zip(counts).filter(|(_, count)| *count > 0) {
            info.field(format_args!("cluster_stats_messages_{kind}_{way}"), count);
        }
        info.field(format_args!("cluster_stats_messages_{way}"), counts.iter().sum::<u64>());
    }
    cx.reply.verbatim(*b"txt", info.text());
    Ok(())
}

fn my_id(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.reply.bulk(cluster(cx.shared)?.myself().id.as_bytes());
    Ok(())
}

fn my_shard(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.reply.bulk(cluster(cx.shared)?.myself().shard.as_bytes());
    Ok(())
}

fn nodes(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let (View { cluster, has_tls, .. }, reply) = view(cx)?;
    let lines: String =
        cluster.nodes().map(|node| cluster.describe(node, has_tls) + "\n").collect();
    reply.verbatim(*b"txt", lines);
    Ok(())
}

fn replicas(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (View { cluster, has_tls, .. }, reply) = view(cx)?;
    let primary = cluster.find(args[2]).map_err(refused)?;
    if primary.primary.is_some() {
        return Err(Error::fixed("ERR The specified node is not a master"));
    }
    let lines = cluster.replicas_of(primary.id).map(|node| cluster.describe(node, has_tls));
    reply.bulks(lines.collect::<Vec<_>>());
    Ok(())
}

fn accusers(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let cluster = cluster(cx.shared)?;
    cx.reply.count(cluster.accusers(cluster.find(args[2]).map_err(refused)?));
    Ok(())
}

fn slots(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let (view, reply) = view(cx)?;
    let owners = view.cluster.nodes();
    let mut ranges: Vec<_> = owners
        .flat_map(|owner| owner.slots.ranges().into_iter().map(move |range| (range, owner)))
        .collect();
    ranges.sort_by_key(|(range, _)| *range.start());
    reply.array(ranges.len());
    for (range, owner) in ranges {
        let replicas =
            view.cluster.replicas_of(owner.id).filter(|node| view.health(node) == "online");
        reply.array(3 + replicas.clone().count());
        reply.int((*range.start()).into());
        reply.int((*range.end()).into());
        [owner].into_iter().chain(replicas).for_each(|node| view.write_briefly(node, reply));
    }
    Ok(())
}

fn shards(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let (view, reply) = view(cx)?;
    let cluster = view.cluster;
    let members = cluster.nodes().filter(|node| !node.is(Marks::HANDSHAKE));
    // A primary that has failed and been replaced still belongs to its shard.
    let mut members: Vec<_> = members.map(|node| (cluster.leader_of(node).shard, node)).collect();
    members.sort_by_key(|(shard, node)| (*shard, !node.is_voter()));
    let shards = members.chunk_by(|one, other| one.0 == other.0 && !other.1.is_voter());
    reply.array(shards.clone().count());
    for shard in shards {
        let ranges = shard[0].1.slots.ranges();
        reply.map(2);
        reply.bulk("slots");
        reply.array(2 * ranges.len());
        ranges
            .iter()
            .flat_map(|range| [range.start(), range.end()])
            .for_each(|&slot| reply.int(slot.into()));
        reply.bulk("nodes");
        reply.array(shard.len());
        shard.iter().for_each(|(_, node)| view.write_fully(node, reply));
    }
    Ok(())
}

fn links(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let cluster = cluster(cx.shared)?;
    let links = cluster.links().filter_map(|link| Some((link.node?, link)));
    let links: Vec<_> = links.collect();
    cx.reply.array(links.len());
    for (node, link) in links {
        let direction = if link.ends.is_some() { "from" } else { "to" };
        cx.reply.map(3);
        let words = ["direction", direction, "node", &node.to_string(), "create-time"];
        words.iter().for_each(|word| cx.reply.bulk(word));
        cx.reply.int(cluster.unix_millis(link.opened_at));
    }
    Ok(())
}

impl View<'_> {
    fn offset_of(&self, node: &Node) -> u64 {
        if node.id == self.cluster.myself().id { self.offset } else { node.offset }
    }

    fn health(&self, node: &Node) -> &'static str {
        let has_no_copy =
            self.offset_of(node) == 0 && self.offset_of(self.cluster.leader_of(node)) > 0;
        match node.is(Marks::FAILED) {
            true => "fail",
            false if has_no_copy => "loading",
            false => "online",
        }
    }

    fn write_briefly(&self, node: &Node, reply: &mut Reply) {
        reply.array(4);
        reply.bulk_or_null((self.endpoint != Endpoint::Unknown).then(|| self.endpoint.of(node)));
        reply.int(self.cluster.port_of(node, self.has_tls).into());
        reply.bulk(node.id.as_bytes());
        let ip = (self.endpoint != Endpoint::Ip).then_some(["ip", &node.place.host]);
        let is_named = self.endpoint != Endpoint::Hostname && !node.hostname.is_empty();
        let others: Vec<_> =
            ip.into_iter().chain(is_named.then_some(["hostname", &node.hostname])).collect();
        reply.map(others.len());
        others.as_flattened().iter().for_each(|word| reply.bulk(word));
    }

    fn write_fully(&self, node: &Node, reply: &mut Reply) {
        let place = &node.place;
        let (port, tls_port) = match self.cluster.settings().uses_tls {
            true => (place.other_port, place.port),
            false => (place.port, place.other_port),
        };
        let ports = [("port", port), ("tls-port", tls_port)].into_iter().filter(|port| port.1 != 0);
        let hostname = (!node.hostname.is_empty()).then_some(["hostname", &node.hostname]);
        let role = if node.primary.is_some() { "replica" } else { "master" };
        reply.map(6 + ports.clone().count() + hostname.iter().len());
        reply.bulk("id");
        reply.bulk(node.id.as_bytes());
        for (name, port) in ports {
            reply.bulk(name);
            reply.int(port.into());
        }
        let names = [["ip", &place.host], ["endpoint", self.endpoint.of(node)]];
        names
            .into_iter()
            .chain(hostname)
            .chain([["role", role]])
            .flatten()
            .for_each(|word| reply.bulk(word));
        reply.bulk("replication-offset");
        reply.int(self.offset_of(node) as i64);
        ["health", self.health(node)].iter().for_each(|word| reply.bulk(word));
    }
}
