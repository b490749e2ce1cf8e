//! What Sentinel clients ask. Each member answers as one of the group's Sentinels.

use amber_replication::group::{GroupRequest, GroupView, MemberView};
use amber_resp::Reply;

use super::NO_GROUP_NAME;
use crate::families::prelude::*;

const NO_SUCH_MASTER: Error = Error::fixed("ERR No such master with that name");

type Fields = Vec<(&'static str, String)>;

pub(super) fn rows() -> Vec<Row> {
    // An application needs these to find its server, as it needs CLUSTER SLOTS in a cluster.
    let question = |name, arity, run| {
        Row::new(name, arity, ANY_TIME | NOSCRIPT | Flags::ALLOW_BUSY, run)
            .tips(Tips::VARIES)
            .acl(Categories::CONNECTION)
    };
    vec![
        question("sentinel|get-master-addr-by-name", Exactly(3), leader_address)
            .help("<group-name>", "Give the leader's host and port."),
        question("sentinel|masters", Exactly(2), leaders)
            .help("", "Describe the leader, in a list."),
        question("sentinel|master", Exactly(3), leader)
            .help("<group-name>", "Describe the leader."),
        question("sentinel|replicas", Exactly(3), followers)
            .help("<group-name>", "Describe the followers."),
        question("sentinel|slaves", Exactly(3), followers)
            .help("<group-name>", "The same as REPLICAS."),
        question("sentinel|sentinels", Exactly(3), other_members)
            .help("<group-name>", "Describe the other members."),
        Row::new("sentinel|failover", Exactly(3), ADMIN | NOSCRIPT | STALE, failover)
            .help("<group-name>", "Have the leader hand over to another member."),
    ]
}

/// The group's name, and the view of it.
fn group(cx: &mut Context<'_>) -> Result<(String, GroupView), Error> {
    let name = cx.shared.group.as_ref().ok_or(NO_GROUP_NAME)?.name.clone();
    Ok((name, cx.host.group()))
}

fn named_group(cx: &mut Context<'_>, wanted: &[u8]) -> Result<(String, GroupView), Error> {
    Some(group(cx)?).filter(|(name, _)| name.as_bytes() == wanted).ok_or(NO_SUCH_MASTER)
}

/// A member that is not sure names nobody, so that the client asks the next.
fn sure_leader(view: &GroupView) -> Option<&MemberView> {
    view.leader().filter(|_| view.has_quorum)
}

fn leader_address(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (name, view) = group(cx)?;
    match sure_leader(&view).filter(|_| name.as_bytes() == args[2]) {
        Some(MemberView { address, .. }) => {
            cx.reply.bulks([address.host.clone(), address.port.to_string()])
        }
        None => cx.reply.null_array(),
    }
    Ok(())
}

fn leaders(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let (name, view) = group(cx)?;
    reply_list(cx.reply, sure_leader(&view).map(|leader| describe_leader(name, leader, &view)));
    Ok(())
}

fn leader(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (name, view) = named_group(cx, args[2])?;
    let no_leader = Error::fixed("MASTERDOWN This member knows of no leader now. Ask another");
    reply_fields(cx.reply, &describe_leader(name, sure_leader(&view).ok_or(no_leader)?, &view));
    Ok(())
}

fn followers(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (_, view) = named_group(cx, args[2])?;
    let leader = sure_leader(&view).map(|leader| &leader.address);
    let describe_follower = |member: &MemberView| {
        let mut fields = describe(member.address.to_string(), "slave", member, &view);
        let is_linked = leader.is_some() && member.is_reachable;
        fields.extend([
            ("role-reported", "slave".into()),
            ("master-link-status", if is_linked { "ok" } else { "err" }.into()),
            ("master-host", leader.map_or("?".into(), |leader| leader.host.clone())),
            ("master-port", leader.map_or(0, |leader| leader.port).to_string()),
            ("slave-priority", "100".into()),
            ("slave-repl-offset", member.synced_index.to_string()),
        ]);
        fields
    };
    // A learner may not have the data yet.
    reply_list(cx.reply, view.followers().filter(|member| member.is_voter).map(describe_follower));
    Ok(())
}

fn other_members(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (_, view) = named_group(cx, args[2])?;
    let others = view.voters().filter(|member| member.id != view.own_id);
    reply_list(cx.reply, others.map(|member| describe(run_id(member), "sentinel", member, &view)));
    Ok(())
}

fn failover(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    named_group(cx, args[2])?;
    super::ask(cx, args, GroupRequest::AskLeaderToHandOver)
}

fn describe_leader(name: String, leader: &MemberView, view: &GroupView) -> Fields {
    let others = view.voters().count() - 1;
    let mut fields =
        describe(name, "master", &MemberView { is_reachable: true, ..leader.clone() }, view);
    fields.extend([
        ("role-reported", "master".into()),
        ("config-epoch", view.term.to_string()),
        ("num-slaves", others.to_string()),
        ("num-other-sentinels", others.to_string()),
        ("quorum", view.majority().to_string()),
    ]);
    fields
}

fn describe(name: String, kind: &str, member: &MemberView, view: &GroupView) -> Fields {
    let flags =
        if member.is_reachable { kind.into() } else { format!("s_down,{kind},disconnected") };
    vec![
        ("name", name),
        ("ip", member.address.host.clone()),
        ("port", member.address.port.to_string()),
        ("runid", run_id(member)),
        ("flags", flags),
        ("down-after-milliseconds", view.timeout.as_millis().to_string()),
    ]
}

fn run_id(member: &MemberView) -> String {
    format!("{:040x}", member.id)
}

fn reply_list(reply: &mut Reply, items: impl IntoIterator<Item = Fields>) {
    let items = Vec::from_iter(items);
    reply.array(items.len());
    items.iter().for_each(|fields| reply_fields(reply, fields));
}

fn reply_fields(reply: &mut Reply, fields: &Fields) {
    reply.map(fields.len());
    for (name, value) in fields {
        reply.bulk(name);
        reply.bulk(value);
    }
}
