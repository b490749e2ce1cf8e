//! The subcommands of `CLUSTER` that change it.

use std::net::IpAddr;

use amber_cluster::{BUS_PORT_DISTANCE, Cluster, FailoverKind, Place, SlotSet};
use amber_resp::parse_i64;
use bstr::ByteSlice;

use super::{cluster, refused, slot};
use crate::families::prelude::*;

pub(super) fn rows() -> Vec<Row> {
    let row = |name, arity, run| Row::new(name, arity, ADMIN | NOSCRIPT | STALE, run);
    vec![
        row("cluster|meet", AtLeast(4), meet)
            .help("<ip> <port> [<bus-port>]", "Join a node's cluster."),
        row("cluster|forget", Exactly(3), |cx, args| change(cx, |node| node.forget(args[2])))
            .help("<node-id>", "Remove a node from every node's table."),
        row("cluster|replicate", Exactly(3), replicate)
            .help("<node-id>", "Become a node's replica."),
        row("cluster|addslots", AtLeast(3), |cx, args| edit(cx, singles(args), Cluster::add_slots))
            .help("<slot> [<slot> ...]", "Take slots that have no owner."),
        row("cluster|addslotsrange", AtLeast(4), |cx, args| {
            edit(cx, ranges(args), Cluster::add_slots)
        })
        .help("<first> <last> [<first> <last> ...]", "The same for ranges."),
        row("cluster|delslots", AtLeast(3), |cx, args| {
            edit(cx, singles(args), Cluster::delete_slots)
        })
        .help("<slot> [<slot> ...]", "Forget who owns these slots."),
        row("cluster|delslotsrange", AtLeast(4), |cx, args| {
            edit(cx, ranges(args), Cluster::delete_slots)
        })
        .help("<first> <last> [<first> <last> ...]", "The same for ranges."),
        row("cluster|flushslots", Exactly(2), flush_slots).help("", "Give up all slots."),
        row("cluster|bumpepoch", Exactly(2), bump_epoch)
            .tips(Tips::VARIES)
            .help("", "Take the latest epoch."),
        row("cluster|set-config-epoch", Exactly(3), set_epoch)
            .help("<epoch>", "Give a new node its epoch."),
        row("cluster|failover", AtLeast(2), fail_over)
            .help("[FORCE|TAKEOVER]", "Take over from the primary."),
        row("cluster|reset", AtLeast(2), reset).help("[HARD|SOFT]", "Leave the cluster."),
        row("cluster|saveconfig", Exactly(2), save).help("", "Write nodes.conf again."),
    ]
}

fn change(cx: &mut Context<'_>, work: impl FnOnce(&mut Cluster) -> Result<(), String>) -> Outcome {
    work(cluster(cx.shared)?).map_err(refused)?;
    cx.reply.ok();
    Ok(())
}

fn meet(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let cluster = cluster(cx.shared)?;
    let port = |text: &[u8], what| {
        let port = parse_i64(text).and_then(|port| u16::try_from(port).ok());
        port.ok_or_else(|| refused(format!("Invalid {what} port specified: {}", text.as_bstr())))
    };
    let base = port(args[3], "base")?;
    let bus_port = match args[4..] {
        [] => base.checked_add(BUS_PORT_DISTANCE),
        [text] => Some(port(text, "bus")?),
        _ => return Err(Error::subcommand_syntax(args)),
    };
    let ip = args[2].to_str_lossy().parse::<IpAddr>().ok().filter(|_| base != 0);
    let invalid =
        || refused(format!("Invalid node address specified: {}:{base}", args[2].as_bstr()));
    let (ip, bus_port) = ip.zip(bus_port).ok_or_else(invalid)?;
    cluster.meet(Place { host: ip.to_string(), port: base, other_port: 0, bus_port });
    cx.reply.ok();
    Ok(())
}

fn replicate(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let has_keys = cx.db.key_count() > 0;
    change(cx, |cluster| cluster.become_replica(args[2], has_keys))?;
    let (host, mut core) = cx.host();
    core.take_cluster_role(host);
    if let Some(primary) = core.shared.replication.link().map(|link| link.primary.clone()) {
        let actions = core.shared.replication.choose_primary(primary, host.uptime());
        core.carry_out(actions, host);
    }
    Ok(())
}

fn edit(
    cx: &mut Context<'_>,
    slots: Result<SlotSet, Error>,
    work: fn(&mut Cluster, &SlotSet) -> Result<(), String>,
) -> Outcome {
    cluster(cx.shared)?;
    let slots = slots?;
    change(cx, |cluster| work(cluster, &slots))
}

fn singles(args: Args<'_>) -> Result<SlotSet, Error> {
    distinct(args[2..].iter().map(|&text| [text, text]))
}

fn ranges(args: Args<'_>) -> Result<SlotSet, Error> {
    let (pairs, []) = args[2..].as_chunks() else {
        return Err(Error::arity(&format!("cluster|{}", args[1].to_ascii_lowercase().as_bstr())));
    };
    distinct(pairs.iter().copied())
}

fn distinct<'a>(ranges: impl Iterator<Item = [&'a [u8]; 2]>) -> Result<SlotSet, Error> {
    let mut slots = SlotSet::default();
    for [first, last] in ranges {
        let (first, last) = (slot(first)?, slot(last)?);
        if first > last {
            return Err(refused(format!(
                "start slot number {first} is greater than end slot number {last}"
            )));
        } else if let Some(slot) = (first..=last).find(|&slot| !slots.set(slot, true)) {
            return Err(refused(format!("Slot {slot} specified multiple times")));
        }
    }
    Ok(slots)
}

fn flush_slots(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let has_keys = cx.db.key_count() > 0;
    change(cx, |cluster| match has_keys {
        true => Err("DB must be empty to perform CLUSTER FLUSHSLOTS.".into()),
        false => cluster.delete_slots(&cluster.myself().slots.clone()),
    })
}

fn bump_epoch(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let cluster = cluster(cx.shared)?;
    let verdict = if cluster.bump_epoch() { "BUMPED" } else { "STILL" };
    cx.reply.simple(format!("{verdict} {}", cluster.myself().config_epoch));
    Ok(())
}

fn set_epoch(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let epoch = args::int(args[2])?;
    let invalid = |_| format!("Invalid config epoch specified: {epoch}");
    change(cx, |cluster| cluster.set_config_epoch(epoch.try_into().map_err(invalid)?))
}

fn fail_over(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let kind = match args[2..] {
        [] => FailoverKind::Orderly,
        [how] if how.eq_ignore_ascii_case(b"FORCE") => FailoverKind::Force,
        [how] if how.eq_ignore_ascii_case(b"TAKEOVER") => FailoverKind::Takeover,
        _ => return Err(Error::SYNTAX),
    };
    cx.shared.replication.check_whole()?;
    change(cx, |cluster| cluster.fail_over(kind))?;
    cx.shared.replication.overrule_primary();
    Ok(())
}

fn reset(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (has_keys, cluster) = (cx.db.key_count() > 0, cluster(cx.shared)?);
    let is_hard = match args[2..] {
        [] => false,
        [how] if how.eq_ignore_ascii_case(b"SOFT") => false,
        [how] if how.eq_ignore_ascii_case(b"HARD") => true,
        _ => return Err(Error::SYNTAX),
    };
    if has_keys && cluster.myself().primary.is_none() {
        return Err(Error::fixed(
            "ERR CLUSTER RESET can't be called with master nodes containing keys",
        ));
    }
    cluster.reset(is_hard);
    let (host, mut core) = cx.host();
    core.take_cluster_role(host);
    // A replica's keys were its primary's. This gives the reply too.
    cx.call(cx.shared.table().named(b"flushall").ok_or(Error::SYNTAX)?, &[b"FLUSHALL"])
}

fn save(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cluster(cx.shared)?.save();
    cx.reply.ok();
    Ok(())
}
