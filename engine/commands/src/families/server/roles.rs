//! The commands that show and change who is the primary, and `WAIT`.

use std::time::Duration;

use amber_replication::Failover;
use amber_replication::group::GroupRequest;
use amber_time::Uptime;

use super::replication_info;
use crate::blocking::Wait;
use crate::families::group;
use crate::families::prelude::*;
use crate::{Address, Synced};

const NO_REPLICAOF: &str = "ERR REPLICAOF not allowed in cluster mode.";
const NO_FAILOVER: &str =
    "ERR FAILOVER not allowed in cluster mode. Use CLUSTER FAILOVER command instead.";

pub(super) fn rows() -> Vec<Row> {
    let changes_role = ADMIN | NOSCRIPT | STALE | Flags::NO_ASYNC_LOADING;
    vec![
        Row::new("role", Exactly(1), NOSCRIPT | ANY_TIME | FAST, role)
            .acl(Categories::ADMIN | Categories::DANGEROUS),
        Row::new("wait", Exactly(3), BLOCKING, wait)
            .tips(Tips::ALL_SHARDS | Tips::AGG_MIN)
            .acl(Categories::CONNECTION),
        Row::new("replicaof", Exactly(3), changes_role, replica_of).not_in_cluster(NO_REPLICAOF),
        Row::new("slaveof", Exactly(3), changes_role, replica_of).not_in_cluster(NO_REPLICAOF),
        Row::new("failover", AtLeast(1), ADMIN | NOSCRIPT | STALE, failover)
            .not_in_cluster(NO_FAILOVER),
    ]
}

fn role(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    match cx.shared.standing() {
        Some(standing) => group::describe_role(standing, &cx.host.group(), cx.reply),
        None => replication_info::describe_role(cx.shared, cx.reply),
    }
    Ok(())
}

fn wait(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    if cx.shared.follows() {
        return Err(Error::fixed("ERR WAIT cannot be used with replica instances."));
    }
    let wanted = args::int(args[1])?;
    let deadline = args::deadline_in_millis(args[2], cx.shared.now)?;
    let count = cx.shared.replication.replicas().count_acked(cx.session.feed_offset);
    let count = count + cx.host.count_members_holding(cx.session.write_offset);
    if count as i64 >= wanted || !cx.block(args, Wait::Log, deadline) {
        cx.reply.count(count);
    } else {
        cx.ask_for_acks();
    }
    Ok(())
}

fn address(host: &[u8], port: &[u8]) -> Result<Address, Error> {
    Address::parse(host, port).map_err(|cause| Error::new(format!("ERR {cause}")))
}

fn replica_of(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    if cx.shared.group.is_some() {
        return Err(Error::fixed(
            "ERR REPLICAOF not allowed with group-name. Use FAILOVER on the leader instead.",
        ));
    }
    cx.shared.replication.check_role_can_change()?;
    // Sentinel names its connections so.
    let is_sentinel =
        cx.session.name.starts_with(b"sentinel-") && cx.session.name.ends_with(b"-cmd");
    let (host, mut core) = cx.host();
    let replication = &mut core.shared.replication;
    if args[1].eq_ignore_ascii_case(b"NO") && args[2].eq_ignore_ascii_case(b"ONE") {
        replication.check_whole()?;
        core.promote(host);
    } else {
        let primary = address(args[1], args[2])?;
        let actions = match is_sentinel {
            true => replication.redirect(primary, host.uptime()),
            false => replication.choose_primary(primary, host.uptime()),
        };
        if actions.is_empty() {
            cx.reply.simple("OK Already connected to specified master");
            return Ok(());
        }
        core.carry_out(actions, host);
    }
    cx.audit_command(args);
    cx.reply.ok();
    Ok(())
}

/// `REPLCONF amber-provenance`
pub(super) fn tell_provenance(cx: &mut Context<'_>) -> Outcome {
    if cx.shared.is_loading {
        return Err(Error::LOADING);
    }
    let is_logged = !matches!(cx.host.synced(), Synced::LogIsOff);
    cx.reply.bulk(cx.shared.replication.provenance(is_logged)?.to_string());
    Ok(())
}

fn failover(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let aborts = matches!(args[1..], [option] if option.eq_ignore_ascii_case(b"ABORT"));
    if cx.shared.group.is_some() {
        let request =
            if aborts { GroupRequest::AbortHandover } else { parse_handover(cx, &args[1..])? };
        return group::ask(cx, args, request);
    }
    let (host, mut core) = cx.host();
    let actions = if aborts {
        core.shared.replication.abort_failover()?
    } else {
        let failover = parse_failover(&args[1..], core.shared.now.uptime)?;
        core.shared.replication.begin_failover(failover)?
    };
    core.carry_out(actions, host);
    cx.reply.ok();
    Ok(())
}

fn parse_handover(cx: &Context<'_>, args: Args<'_>) -> Result<GroupRequest, Error> {
    let now = cx.shared.now.uptime;
    let Failover { target, deadline, is_forced } = parse_failover(args, now)?;
    if is_forced {
        return Err(Error::fixed(
            "ERR FAILOVER FORCE would lose writes, so a group does not have it.",
        ));
    }
    Ok(GroupRequest::HandOver { target, limit: deadline.map(|deadline| deadline - now) })
}

fn parse_failover(args: Args<'_>, now: Uptime) -> Result<Failover, Error> {
    let mut failover = Failover::default();
    let mut options = Options::new(args);
    while let Some(keyword) = options.keyword() {
        match keyword.as_bytes() {
            b"TO" if failover.target.is_none() => {
                failover.target = Some(address(options.value()?, options.value()?)?);
            }
            b"TIMEOUT" if failover.deadline.is_none() => match args::int(options.value()?)? {
                millis @ 1.. => {
                    failover.deadline = Some(now + Duration::from_millis(millis.unsigned_abs()))
                }
                _ => return Err(Error::fixed("ERR FAILOVER timeout must be greater than 0")),
            },
            b"FORCE" if !failover.is_forced => failover.is_forced = true,
            _ => return Err(Error::SYNTAX),
        }
    }
    Ok(failover)
}
