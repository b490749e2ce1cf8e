//! `INFO replication` and `ROLE`.

use amber_replication::group::Standing;
use amber_replication::{Address, Handover, Link, Phase, Stage, Unfit};
use amber_resp::{HistoryId, Reply};

use crate::families::group;
use crate::shared::Shared;
use crate::{Host, Info, InfoValue};

pub(super) fn describe(shared: &Shared, host: &dyn Host, info: &mut Info) {
    let (replication, feed) = (&shared.replication, shared.replication.feed());
    let mut followers = Vec::new();
    match shared.standing() {
        Some(standing) => followers = group::describe_replication(standing, &host.group(), info),
        None => info.field("role", if replication.is_replica() { "slave" } else { "master" }),
    }
    if let Some(link) = replication.link() {
        describe_link(link, shared, info);
    }
    info.field("connected_slaves", replication.replicas().len() + followers.len());
    if shared.settings.replication.needs_replicas() {
        info.field("min_slaves_good_slaves", replication.replicas().count_good(shared.now.uptime));
    }
    for (number, (_, replica)) in replication.replicas().iter().enumerate() {
        let state = match replica.stage {
            Stage::AwaitingFork => "wait_bgsave",
            Stage::ReceivingSnapshot => "send_bulk",
            Stage::Loading | Stage::Streaming => "online",
        };
        let Address { host, port } = &replica.address;
        let offset = replica.acked.unwrap_or_default();
        let lag = replica.lag(shared.now.uptime);
        info.field(
            format_args!("slave{number}"),
            format_args!("ip={host},port={port},state={state},offset={offset},lag={lag}"),
        );
    }
    for (number, follower) in (replication.replicas().len()..).zip(followers) {
        let (Address { host, port }, offset) = (follower.address, follower.synced_index);
        info.field(
            format_args!("slave{number}"),
            format_args!("ip={host},port={port},state=online,offset={offset},lag=0"),
        );
    }
    let failover = match replication.handover() {
        _ if shared.standing() == Some(Standing::HandingOver) => "waiting-for-sync",
        Some(Handover::Failover(_)) => "waiting-for-sync",
        Some(Handover::Switching) => "failover-in-progress",
        _ => "no-failover",
    };
    let is_active = feed.has_history();
    info.field("master_failover_state", failover);
    info.field("master_replid", feed.id());
    info.field("master_replid2", feed.former().map_or(HistoryId::NONE, |(id, _)| id));
    info.field("master_repl_offset", feed.end());
    info.field("second_repl_offset", feed.former().map_or(-1, |(_, end)| end.0 as i64 + 1));
    info.field("repl_backlog_active", u8::from(is_active));
    info.field("repl_backlog_size", shared.settings.replication.backlog_size);
    info.field("repl_backlog_first_byte_offset", feed.start().0 + u64::from(is_active));
    info.field("repl_backlog_histlen", feed.end().0 - feed.start().0);
}

fn describe_link(link: &Link, shared: &Shared, info: &mut Info) {
    let (settings, is_up) = (&shared.settings.replication, link.is_up());
    let age = link.data_age(shared.now.uptime).map_or(-1, |age| age.as_secs() as i64);
    info.field("master_host", &link.primary.host);
    info.field("master_port", link.primary.port);
    info.field("master_link_status", InfoValue::IsUp(is_up));
    info.field("master_last_io_seconds_ago", if is_up { age } else { -1 });
    info.field("master_sync_in_progress", u8::from(matches!(link.phase, Phase::Syncing(_))));
    info.field("slave_read_repl_offset", shared.replication.feed().end());
    info.field("slave_repl_offset", shared.replication.feed().end());
    if let Phase::Syncing(received) = link.phase {
        info.field("master_sync_read_bytes", received);
    }
    if !is_up {
        info.field("master_link_down_since_seconds", age);
    }
    info.field("master_link_halted", u8::from(link.phase == Phase::Halted));
    info.field("master_lost_dataset", u8::from(link.keeps_own_data));
    if let Some(error) = &link.error {
        info.cause("master_link_error", error);
    }
    let fitness = shared.replication.fitness();
    info.field("slave_fitness", fitness.map_or_else(Unfit::name, |()| "fit"));
    // Sentinel never promotes a replica of priority 0.
    info.field("slave_priority", if fitness.is_ok() { settings.priority } else { 0 });
    info.field("slave_read_only", u8::from(settings.is_read_only));
    info.field("replica_announced", u8::from(settings.is_announced));
}

pub(super) fn describe_role(shared: &Shared, reply: &mut Reply) {
    let offset = shared.replication.feed().end().0 as i64;
    if let Some(Link { primary, phase, .. }) = shared.replication.link() {
        reply.array(5);
        reply.bulk("slave");
        reply.bulk(&primary.host);
        reply.int(primary.port.into());
        reply.bulk(match phase {
            Phase::Down | Phase::Halted => "connect",
            Phase::Connecting => "connecting",
            Phase::Syncing(_) => "sync",
            Phase::Up => "connected",
        });
        return reply.int(if *phase == Phase::Up { offset } else { -1 });
    }
    let online = || shared.replication.replicas().iter().filter(|(_, replica)| replica.is_online());
    reply.array(3);
    reply.bulk("master");
    reply.int(offset);
    reply.array(online().count());
    for (_, replica) in online() {
        let (address, acked) = (&replica.address, replica.acked.unwrap_or_default());
        reply.bulks([address.host.clone(), address.port.to_string(), acked.to_string()]);
    }
}
